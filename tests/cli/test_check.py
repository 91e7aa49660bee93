import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.analyses.check_cases import CASES, graph, neg
from tfmsg.cli import main

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "model")


def run(*arguments, stdin=None):
    return CliRunner().invoke(main, [*map(str, arguments)], input=stdin, catch_exceptions=False)


def write(path, *parts):
    path.write_bytes(graph(*parts).SerializeToString())
    return path


def test_a_sound_model_says_what_was_not_checked():
    result = run("check", EXAMPLE)
    assert result.exit_code == 0
    assert result.stdout.splitlines()[0] == f"{EXAMPLE}: no errors for TensorFlow 2.22"
    assert "Oldest release whose ops cover the model: 2." in result.stdout
    assert "Not checked: GPU kernels." in result.stdout


def test_a_denied_op_fails_with_its_path():
    result = run("check", EXAMPLE, "--deny", "ReadFile,Softmax")
    assert result.exit_code == 1
    assert "      from signature 'serving_default'" in result.stdout.splitlines()


def test_the_advice_to_convert_works(tmp_path):
    path, mended = write(tmp_path / "a.pb", *CASES["newer attr"][1]), tmp_path / "b.pb"
    result = run("check", path, "--target", "2.4")
    assert result.exit_code == 1
    assert "`tfmsg convert --strip-default-attrs` mends 1 of 1 finding." in result.stdout
    assert run("convert", path, "-o", mended, "--strip-default-attrs").exit_code == 0
    assert run("check", mended, "--target", "2.4").exit_code == 0


def test_many_paths_give_json_lines_and_go_on_past_a_bad_file(tmp_path):
    broken = write(tmp_path / "cycle.pb", *CASES["cycle"][1])
    result = run("check", tmp_path / "absent", broken, EXAMPLE, "--json")
    unread, failed, passed = map(json.loads, result.stdout.splitlines())
    assert result.exit_code == 2
    assert unread["error"] in result.stderr
    assert [row["ok"] for row in (unread, failed, passed)] == [False, False, True]
    assert failed["findings"][0]["places"][0]["node"] == "a"
    assert passed["path"] == EXAMPLE
    result = run("check", broken, EXAMPLE)
    assert result.exit_code == 1
    assert result.stdout.endswith("1 passed, 1 failed, 0 could not be read.\n")


@pytest.mark.parametrize("option", ["--target", "--ops", "--ignore"])
def test_a_bad_option_is_told_once(option):
    result = run("check", EXAMPLE, EXAMPLE, option, "nonsense")
    assert (result.exit_code, result.stdout, result.stderr.count("Error:")) == (2, "", 1)


def test_custom_ops_from_a_text_file(tmp_path):
    (tmp_path / "ops.pbtxt").write_text('op { name: "Mine" }')
    text = 'node { name: "n" op: "Mine" }'
    assert run("check", "-", stdin=text).exit_code == 1
    assert run("check", "-", "--ops", tmp_path / "ops.pbtxt", stdin=text).exit_code == 0


def test_long_lists_are_cut_unless_all_is_asked_for(tmp_path):
    path = write(tmp_path / "a.pb", *(neg(f"n{i}", f"gone{i // 5}") for i in range(110)))
    short = run("check", path).stdout
    assert "... and 2 more (--all)" in short
    assert "... and 2 more of the kind dangling-input" in short
    assert run("check", path, "--all").stdout.count("at node") == 110


def test_control_characters_do_not_reach_the_terminal():
    text = r'node { name: "a\033[2J" op: "Evil\033[2J" input: "b\nerror" }'
    output = run("check", "-", "--kind", "GraphDef", "--deny", "Evil\033[2J", stdin=text).stdout
    assert r"a\x1b[2J" in output
    assert r"b\nerror" in output
