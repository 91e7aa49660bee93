"""What all the commands that write a model have in common."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import tfmsg
from tfmsg.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
KEEP_THE_MODEL = [
    "slim model",
    "simplify model",
    "inline model",
    "convert model --target 2.15",
    "export model --signature count",
    "rename model --output-key scores=y",
]
GIVE_A_GRAPH = ["freeze model", "prune model", "merge model model"]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLE, "model")


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize("line", KEEP_THE_MODEL + GIVE_A_GRAPH)
def test_the_report_goes_to_standard_output_as_text_or_json(line):
    has_report = not line.startswith("rename")
    assert bool(run(f"{line} -o first").stdout) == has_report
    assert isinstance(json.loads(run(f"{line} -o second --json").stdout), dict)


@pytest.mark.parametrize("line", KEEP_THE_MODEL)
def test_a_text_model_stays_text(line):
    shutil.rmtree("model")
    tfmsg.load(EXAMPLE).save("model", format="text")
    run(f"{line} -o result")
    assert [file.name for file in Path("result").glob("saved_model.*")] == ["saved_model.pbtxt"]
    assert tfmsg.check("result").ok


@pytest.mark.parametrize("output", ["result.pb", "-"])
@pytest.mark.parametrize("line", KEEP_THE_MODEL + GIVE_A_GRAPH[1:])
def test_variables_are_never_left_behind_in_silence(line, output):
    result = CliRunner().invoke(main, f"{line} -o {output}".split(), catch_exceptions=False)
    assert ("must be a folder" if result.exit_code else "variables") in result.stderr


def test_prune_tells_the_tensor_to_fetch():
    result = run("prune model --to hidden=Relu -o result.pb --json")
    (name,) = json.loads(result.stdout)["outputs"]
    assert tfmsg.Graph("result.pb").value(name).producer.op == "Relu"
    assert f"Fetch {name!r} in place of 'hidden'." in result.stderr
