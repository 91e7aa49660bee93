import json

import tfmsg
from tests.cli.test_show import EXAMPLE, run
from tests.transforms.frozen_models import models  # noqa: F401
from tfmsg.schema import pb

# ruff: noqa: F811


def test_the_file_and_the_summary(tmp_path):
    result = run("freeze", EXAMPLE, "-o", str(output := tmp_path / "frozen.pb"))
    assert output.read_bytes() == tfmsg.freeze(EXAMPLE).SerializeToString()
    assert "2 variables" in result.stdout
    assert ["out", "scores", "scores:0"] in map(str.split, result.stdout.splitlines())
    assert result.stderr == ""


def test_json(tmp_path):
    result = run("freeze", EXAMPLE, "-o", str(tmp_path / "frozen.pb"), "--json")
    assert json.loads(result.stdout) == {
        "inputs": {"features": "features:0"},
        "outputs": {"label": "label:0", "scores": "scores:0"},
    }


def test_standard_output_holds_only_the_graph():
    text = run("freeze", EXAMPLE, "--signature", "count", "-o", "-").stdout
    assert tfmsg.load(text.encode()).message == tfmsg.freeze(EXAMPLE, "count").graph
    assert run("freeze", EXAMPLE, "-o", "-", "--json").exit_code == 2


def test_an_existing_file_needs_force(tmp_path):
    (output := tmp_path / "frozen.pb").write_text("old")
    assert run("freeze", EXAMPLE, "-o", str(output)).exit_code == 2
    assert output.read_text() == "old"
    assert run("freeze", EXAMPLE, "-o", str(output), "--force").exit_code == 0
    assert tfmsg.load(output).kind == "GraphDef"


def test_a_refusal_is_one_line_and_no_file(models, tmp_path):
    result = run("freeze", str(models / "random_state"), "-o", str(tmp_path / "frozen.pb"))
    (line,) = result.stderr.splitlines()
    assert "writes the variable 'StateVar'" in line
    assert "--writes expose" in line
    assert "--writes drop" in line
    assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (2, "", [])


def test_calls_that_stay_are_noted(models):
    arguments = "freeze", str(models / "shared_function"), "-o", "-"
    assert "--ignore-noinline" in run(*arguments).stderr
    assert run(*arguments, "--ignore-noinline").stderr == ""


def test_a_prefix_finds_the_meta_file_and_a_switch_is_pointed_out(tmp_path):
    graph = tfmsg.Graph()
    flag = graph.add("PlaceholderWithDefault", False, shape=[], name="training")
    x = graph.add("Placeholder", dtype="float32", name="x")
    graph.add("SelectV2", flag, graph.add("Neg", x), x, name="y")
    meta_graph = pb.MetaGraphDef(graph_def=graph.to_message().proto)
    (tmp_path / "model.ckpt.meta").write_bytes(meta_graph.SerializeToString())
    command = "freeze", str(tmp_path / "model.ckpt"), "--to", "x,y", "-o", str(tmp_path / "out.pb")
    result = run(*command, "--json")
    assert json.loads(result.stdout)["inputs"] == {"x": "x:0"}
    assert "--set training=False" in result.stderr
    assert run(*command, "--force", "--set", "training=False").stderr == ""
