import json
import shutil
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner
from hypothesis import given

import tfmsg
from tests.random_messages import random_messages
from tests.serving.serving_models import shop
from tfmsg.cli import main

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "model")


def run(*arguments, stdin=None):
    return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)


def test_the_overview():
    lines = run("show", EXAMPLE).stdout.splitlines()
    assert lines[0].split() == ["SavedModel", EXAMPLE, "(binary)"]
    assert "TensorFlow 2.21" in lines[1]
    assert "    in   features  float32[?, 3]  as x" in lines
    assert "  predict(x: float32[?, 3])  [1 trace]" in lines


def test_all_adds_traces_with_their_values():
    text = run("show", EXAMPLE, "--all").stdout
    assert "  encoder.call(x, training=False, *, scale=1.0)  [2 traces]" in text
    assert "(x=float32[?, 3], training=True, scale=1.0) -> float32[?, 2]" in text


def test_json():
    overview = json.loads(run("show", EXAMPLE, "--json").stdout)
    assert overview["kind"] == "SavedModel"
    assert overview["signatures"]["serving_default"]["inputs"] == {
        "features": {
            "dtype": "float32",
            "shape": [None, 3],
            "kind": "dense",
            "tensors": ["serving_default_features:0"],
            "type_spec": None,
            "argument": "x",
            "optional": False,
        }
    }


def test_a_function_spec_from_standard_input():
    spec = tfmsg.function_spec(lambda x, k=1: x, [tfmsg.TensorSpec([2])])
    assert "(x: float32[2], k=1)" in run("show", "-", stdin=spec.SerializeToString()).stdout


def test_control_characters_are_made_visible():
    graph = b'node { name: "a\\033[2J" op: "Placeholder" }'
    text = run("show", "-", stdin=graph).stdout
    assert "a\\x1b[2J" in text
    assert "\x1b" not in text


def test_bad_input_is_one_message_and_status_2():
    result = run("show", "absent")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == "Error: absent: no such file or folder\n"


@given(random_messages(tfmsg.MetaGraphDef, depth=5))
def test_any_meta_graph_is_shown(message):
    for options in ["--all"], ["--all", "--json"]:
        data = message.SerializeToString() + b"\x12\x00"
        result = run("show", "-", "--kind", "MetaGraphDef", *options, stdin=data)
        assert result.exit_code == 0 or result.stderr.startswith("Error: ")


def test_version_and_help():
    command = [sys.executable, "-m", "tfmsg", "--version"]
    assert subprocess.check_output(command, text=True) == f"tfmsg {tfmsg.__version__}\n"
    assert "Examples:" in run("--help").stdout


def test_a_long_structure_is_laid_out_over_lines():
    value = {"a": [tfmsg.TensorSpec([None, 128])] * 9, "b": (1, 2)}
    data = tfmsg.encode_structure(value).to_text()
    lines = run("show", "-", "--kind", "StructuredValue", stdin=data).stdout.splitlines()
    assert lines[2:] == [
        "{",
        "  'a': [",
        *["    float32[?, 128],"] * 9,
        "  ],",
        "  'b': (1, 2),",
        "}",
    ]


def test_keys_are_in_natural_order():
    keys = ["inputs", "inputs_2", "inputs_10"]
    signature = {"inputs": {key: {"name": "x:0"} for key in keys}}
    data = tfmsg.MetaGraphDef(signature_def={"s": signature}).to_text()
    assert [
        line.split()[1] for line in run("show", "-", stdin=data).stdout.splitlines()[-3:]
    ] == keys


def modules_loaded_to_show(path):
    code = (
        "import sys; from tfmsg.cli import main\n"
        "main(['show', '--all', sys.argv[1]], standalone_mode=False); print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    return output.splitlines()[-1].split()


def test_features_are_shown_without_numpy_or_the_facade(tmp_path):
    shop().save(tmp_path / "shop")
    assert "default" in run("show", str(tmp_path / "shop")).stdout
    assert not {"numpy", "tfmsg.messages._classes"} & set(modules_loaded_to_show(tmp_path / "shop"))


def test_nothing_is_imported_before_it_is_needed():
    layers = "ops", "functions", "graph", "checkpoint", "models._save", "messages._classes"
    heavy = ("numpy", "fsspec", "tarfile", *(f"tfmsg.{layer}" for layer in layers))
    assert [name for name in modules_loaded_to_show(EXAMPLE) if name.startswith(heavy)] == []


def test_many_paths_give_json_lines_and_go_on_past_a_bad_file():
    result = run("show", EXAMPLE, "absent", EXAMPLE, "--json")
    first, bad, last = map(json.loads, result.stdout.splitlines())
    alone = json.loads(run("show", EXAMPLE, "--json").stdout)
    assert first == last == alone
    assert (alone["ok"], alone["path"]) == (True, EXAMPLE)
    assert bad == json.loads(run("show", "absent", "--json").stdout)
    assert bad == {"path": "absent", "ok": False, "error": "absent: no such file or folder"}
    assert result.exit_code == 2


def test_many_paths_as_text():
    alone = run("show", EXAMPLE).stdout
    result = run("show", "absent", EXAMPLE, EXAMPLE)
    assert (result.exit_code, result.stdout) == (2, f"{alone}\n{alone}")


def test_the_version_that_was_chosen_is_told(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "3")
    note = f"version 3 is the highest of 1 in {tmp_path}"
    assert run("show", str(tmp_path)).stderr == f"Note: {note}.\n"
    for command in "show", "check":
        assert json.loads(run(command, str(tmp_path), "--json").stdout)["notes"] == [note]


def test_a_graph_without_signatures_has_likely_inputs_and_outputs():
    g = tfmsg.Graph()
    g.add("Placeholder", dtype="string", shape=[], name="spare")
    x = g.add("Placeholder", dtype="float32", shape=[None, 3], name="x")
    g.add("Sum", x, 1, name="total")
    data = g.to_message().SerializeToString()
    assert [line.split() for line in run("show", "-", stdin=data).stdout.splitlines()[4:10]] == [
        ["Placeholders"],
        ["x", "float32[?,", "3]"],
        ["spare", "string[]", "not", "needed"],
        [],
        ["Likely", "outputs"],
        ["total", "float32[?]"],
    ]
    overview = json.loads(run("show", "-", "--json", stdin=data).stdout)
    assert (list(overview["inputs"]), overview["outputs"]["total"]["shape"]) == (["x"], [None])
