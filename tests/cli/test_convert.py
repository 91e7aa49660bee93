import json
import shutil
import subprocess
import sys

import pytest

import tfmsg
from tests.cli.test_show import EXAMPLE, run
from tfmsg.schema import pb

GRAPH = 'node { name: "m" op: "MatMul" attr { key: "transpose_a" value { b: false } } }'


def test_a_folder(tmp_path):
    output = str(tmp_path / "out")
    result = run("convert", EXAMPLE, "-o", output, "--format", "text")
    assert (result.exit_code, result.output) == (0, "")
    assert tfmsg.load(output).variables == tfmsg.load(EXAMPLE).variables
    refused = run("convert", output, "-o", output)
    assert refused.exit_code == 2
    assert "--force" in refused.stderr
    assert run("convert", output, "-o", output, "--force").exit_code == 0
    assert tfmsg.load(output).format == "binary"


@pytest.mark.parametrize(
    ("pattern", "fault"), [("*", "no variables/variables.index"), ("*.data*", "file is missing")]
)
def test_an_incomplete_folder_is_told(tmp_path, pattern, fault):
    for file in (shutil.copytree(EXAMPLE, tmp_path / "in") / "variables").glob(pattern):
        file.unlink()
    result = run("convert", str(tmp_path / "in"), "-o", str(tmp_path / "out"))
    assert result.exit_code == 0
    assert fault in result.stderr


def test_a_graph_file_that_loaders_pass_over_is_told(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "model")
    result = run("convert", str(folder), "-o", str(folder / "saved_model.pbtxt"))
    assert "takes saved_model.pb, which is unchanged" in result.stderr


def test_one_file_says_what_it_lacks(tmp_path):
    assert "graph alone" in run("convert", EXAMPLE, "-o", str(tmp_path / "m.json")).stderr
    assert run("convert", str(tmp_path / "m.json"), "-o", str(tmp_path / "m.pb")).stderr == ""
    assert tfmsg.load(tmp_path / "m.pb").message == tfmsg.load(EXAMPLE).message


def test_standard_input_and_output():
    result = run(
        "convert", "-", "-o", "-", "--format", "json", "--strip-default-attrs", stdin=GRAPH
    )
    assert json.loads(result.stdout) == {"node": [{"name": "m", "op": "MatMul"}]}
    binary = run("convert", "-", "-o", "-", "--format", "binary", stdin=GRAPH).stdout_bytes
    assert run("convert", "-", "-o", "-", stdin=binary).stdout.split() == GRAPH.split()


def test_unknown_fields():
    data = pb.NodeDef(name="a").SerializeToString() + b"\xf8\x7f\x01"
    command = "convert", "-", "-o", "-", "--kind", "NodeDef"
    assert run(*command, stdin=data).exit_code == 2
    assert run(*command, "--drop-unknown-fields", stdin=data).stdout == 'name: "a"\n'


def test_several_tag_sets_need_no_choice():
    text = "".join(f'meta_graphs {{ meta_info_def {{ tags: "{tag}" }} }} ' for tag in "ab")
    assert run("convert", "-", "-o", "-", stdin=text).stdout.split() == text.split()


def test_a_write_that_the_system_cuts_short(tmp_path):
    resource = pytest.importorskip("resource")
    result = subprocess.run(
        [sys.executable, "-B", "-m", "tfmsg", "convert", EXAMPLE, "-o", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert result.stderr.startswith(f"Error: cannot write {tmp_path / 'out'}")
    assert not list(tmp_path.iterdir())


def test_a_target(tmp_path):
    output = tmp_path / "out"
    result = run("convert", EXAMPLE, "-o", str(output), "--target", "2.4")
    assert "rewrote DisableCopyOnRead" in result.stdout
    assert tfmsg.check(output, "2.4").ok
    again = run("convert", str(output), "-o", str(output), "--force", "--target", "2.4")
    assert again.stdout == "TensorFlow 2.4 needs no change.\n"
    refused = run("convert", EXAMPLE, "-o", str(tmp_path / "no"), "--target", "1.4")
    assert refused.exit_code == 2
    assert not (tmp_path / "no").exists()
