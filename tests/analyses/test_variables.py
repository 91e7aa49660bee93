import json
import shutil
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import load_file

import tfmsg
from tests.checkpoint import samples
from tests.formats.test_save import EXAMPLE
from tfmsg import list_variables, load_checkpoint, save_checkpoint, save_variables
from tfmsg.cli import main

KEYS = [f"encoder/{name}/.ATTRIBUTES/VARIABLE_VALUE" for name in ("bias", "kernel")]
READERS = {
    "npz": lambda path: dict(np.load(path)),
    "safetensors": load_file,
    "ckpt": load_checkpoint,
}


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def named(tmp_path):
    names = ["a/w", "a/w/Adam", "a/b", "ab/w", "step"]
    save_checkpoint(tmp_path / "named", {name: [n] * (n + 1) for n, name in enumerate(names)})
    return tmp_path / "named"


@pytest.mark.parametrize(
    "path", ["", "variables", "variables/variables", "variables/variables.index"]
)
def test_every_way_to_name_the_checkpoint(path):
    rows = list_variables(EXAMPLE / path)
    assert [(row.key, row.shape, row.size) for row in rows] == [
        (KEYS[0], (2,), 8),
        (KEYS[1], (3, 2), 24),
    ]
    assert {row.trainable for row in rows} == {None if path else True}


def test_a_frozen_graph_lists_its_weights(tmp_path):
    frozen, original = tfmsg.freeze(EXAMPLE), tfmsg.load(EXAMPLE).variables
    assert sorted(row.shape for row in list_variables(frozen)) == [(2,), (3, 2)]
    save_variables(frozen, tmp_path / "c")
    values = sorted(load_checkpoint(tmp_path / "c").values(), key=np.size)
    assert [array.tolist() for array in values] == [original[key].tolist() for key in KEYS]


@pytest.mark.parametrize("absent", ["variables.*", "variables.data-*"])
def test_variables_without_their_values_are_listed_but_not_written(tmp_path, absent):
    folder = shutil.copytree(EXAMPLE, tmp_path / "model")
    for file in list(folder.rglob(absent)):
        file.unlink()
    with pytest.warns(UserWarning, match="checkpoint"):
        assert list_variables(folder) == list_variables(EXAMPLE)
    with pytest.warns(UserWarning, match="checkpoint"), pytest.raises(tfmsg.MissingFileError):
        save_variables(folder, tmp_path / "out.npz")


@pytest.mark.parametrize("suffix", READERS)
def test_renaming_and_dropping(named, suffix):
    output = named.with_suffix(f".{suffix}")
    options = ["--rename", "a=x/y", "--rename", "a/b=step", "--rename", "step=a/b"]
    for force in [], ["--force"]:
        result = run("variables", named, "-o", output, *options, "--drop", "*/Adam", *force)
        assert result.exit_code == 0, result.output
    found = {name: array.tolist() for name, array in READERS[suffix](output).items()}
    assert found == {"x/y/w": [0], "step": [2] * 3, "ab/w": [3] * 4, "a/b": [4] * 5}
    assert run("variables", named, "-o", output).exit_code == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--rename", "a/x=b", "-o", "out"], "Did you mean"),
        (["--rename", "a=ab", "-o", "out"], "would both be named 'ab/w'"),
        (["--drop", "nothing*", "-o", "out"], "no variable matches"),
        (["--rename", "a=b"], "give -o"),
        (["-o", "out.h5"], "safetensors"),
    ],
)
def test_mistakes_write_nothing(named, monkeypatch, options, message):
    monkeypatch.chdir(named.parent)
    result = run("variables", named, *options)
    assert (result.exit_code, len(list(named.parent.iterdir()))) == (2, 2)
    assert message in result.stderr


def test_npz_keeps_every_value(tmp_path):
    arrays = samples.every_type()
    save_checkpoint(tmp_path / "c", arrays)
    with pytest.warns(UserWarning, match="bfloat16"):
        save_variables(tmp_path / "c", tmp_path / "c.npz")
    for name, found in np.load(tmp_path / "c.npz").items():
        given = arrays.pop(name)
        given = given[name] if given.dtype.names else given
        np.testing.assert_equal(found.tolist(), given.tolist())
    assert not arrays


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
def test_what_a_format_cannot_hold_is_named(tmp_path, suffix):
    save_checkpoint(tmp_path / "c", {"words": [b"a\0"]})
    with pytest.raises(tfmsg.UnimplementedError, match=r"'words'.*--drop"):
        save_variables(tmp_path / "c", tmp_path / f"out.{suffix}")
    assert not list(tmp_path.glob("*out*")) + list(tmp_path.glob(".*"))


def test_safetensors_is_an_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(tfmsg.UnimplementedError, match=r"tfmsg\[safetensors\]"):
        save_variables(EXAMPLE, tmp_path / "w.safetensors")


def test_the_listing_and_its_totals(named):
    lines = run("variables", named, "--sort", "size").stdout.splitlines()
    assert [line.split()[0] for line in lines[1:6]] == ["step", "ab/w", "a/b", "a/w/Adam", "a/w"]
    assert lines[-1].split() == ["Total", "5", "variables", "15", "values", "60", "bytes"]
    report = json.loads(run("variables", named, "--json").stdout)
    assert [row["name"] for row in report["variables"] if row["slot"]] == ["a/w/Adam"]
    assert report["totals"]["slots"] == {"variables": 1, "values": 2, "bytes": 8}


def test_show_takes_a_checkpoint(named):
    for path in named, named.with_suffix(".index"), named.parent:
        assert "a/w/Adam" in run("show", path).stdout
        assert json.loads(run("show", path, "--json").stdout)["kind"] == "Checkpoint"
    (named.parent / "saved_model.pb").write_bytes(b"\x08\x01\x12\x7f")
    assert run("show", named.parent).exit_code == 2


def test_a_key_that_objects_cannot_have_is_refused(tmp_path):
    with pytest.raises(tfmsg.InvalidArgumentError, match="would not restore"):
        save_variables(EXAMPLE, tmp_path / "c", rename={KEYS[0]: "b"})
    assert not list(tmp_path.iterdir())
