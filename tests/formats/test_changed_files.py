"""Saving a model whose checkpoint or assets were changed in memory."""

import pickle
import shutil

import numpy as np
import pytest

import tfmsg
from tests.formats.test_save import EXAMPLE, companions, contents, fail_at_step
from tfmsg.checkpoint import VALUE_SUFFIX, stored
from tfmsg.models import Model, as_model, parts_of
from tfmsg.saved_model import ModelFiles


@pytest.fixture
def folder(tmp_path):
    path = shutil.copytree(EXAMPLE, tmp_path / "model")
    (path / "assets" / "deep").mkdir(parents=True)
    for name in "a.txt", "b.txt", "deep/c.txt":
        (path / "assets" / name).write_text(name)
    return path


def with_files(model, files):
    return Model(parts_of(model).with_root(parts_of(model).root, files))


def edited(model):
    """Return the model with one variable set to ones and other assets, and that variable's key."""
    files = parts_of(model).files
    key = next(key for key in model.variables if key.endswith(VALUE_SUFFIX))
    files = files.with_variables(
        {**stored(files.variables), key: np.ones_like(files.variables[key])}
    )
    files = files.with_copies(files, {"assets/deep": "assets/copy"})
    changes = {"assets/a.txt": b"new", "assets/deep": None, "assets.extra/x": b""}
    return with_files(model, files.with_files(changes)), key


@pytest.mark.parametrize("output", ["out", "model", "model/saved_model.pb"])
def test_changes_are_seen_and_saved(folder, tmp_path, output):
    before = {key: array.copy() for key, array in tfmsg.load(folder).variables.items()}
    model, key = edited(tfmsg.load(folder))
    model = pickle.loads(pickle.dumps(model))
    assert (model.variables[key] == 1).all()
    assert tfmsg.check(model).ok
    assert tfmsg.diff(folder, model)
    model.save(tmp_path / output, force=True)
    saved = tmp_path / output.partition("/")[0]
    assert tfmsg.load(saved).variables == before | {key: np.ones_like(before[key])}
    assert {n: data for n, data in contents(saved).items() if n.startswith("assets")} == {
        **dict.fromkeys(["assets", "assets/copy", "assets.extra"], True),
        "assets/a.txt": b"new",
        "assets/b.txt": b"b.txt",
        "assets/copy/c.txt": b"deep/c.txt",
        "assets.extra/x": b"",
    }
    assert not (saved / "fingerprint.pb").exists()
    assert not tfmsg.diff(saved, model)
    model.save(tmp_path / "again")
    assert companions(tmp_path / "again") == companions(saved)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError("No space left")])
def test_a_failure_in_place_leaves_the_old_or_the_new(folder, tmp_path, error):
    outcomes = []
    for step in range(1, 100):
        copy = shutil.copytree(folder, tmp_path / str(step))
        with pytest.MonkeyPatch.context() as patch:
            fail_at_step(patch, step, error)
            try:
                edited(tfmsg.load(copy))[0].save(copy, force=True)
                break
            except (KeyboardInterrupt, tfmsg.UnavailableError):
                outcomes.append(contents(copy))
    assert outcomes[0] == contents(folder) != contents(copy)
    assert all(outcome in (contents(folder), contents(copy)) for outcome in outcomes)


def test_a_model_that_exists_only_in_memory(folder, tmp_path):
    source = tfmsg.load(folder)
    bare = as_model(source.message)
    files = ModelFiles().with_files({"assets/a.txt": folder / "assets/b.txt"})
    with pytest.raises(tfmsg.FailedPreconditionError, match="has variables"):
        with_files(bare, files).save(tmp_path / "out")
    model = with_files(bare, files.with_variables(source.variables))
    assert tfmsg.check(model).ok
    model.save(tmp_path / "out")
    assert tfmsg.load(tmp_path / "out").variables == source.variables
    assert (tmp_path / "out/assets/a.txt").read_text() == "b.txt"


def test_an_array_is_copied_when_it_is_given():
    array = np.zeros(2)
    files = ModelFiles().with_variables({"a": array})
    array += 1
    assert files.variables["a"].tolist() == [0, 0]


def test_a_meta_graph_gets_its_checkpoint_beside_it(tmp_path):
    model = as_model(tfmsg.load(EXAMPLE).meta_graph)
    with_files(model, ModelFiles().with_variables({"a": 7})).save(tmp_path / "m.ckpt-1.meta")
    assert tfmsg.load(tmp_path / "m.ckpt-1.meta").variables["a"] == 7


def test_the_graph_alone_is_refused_if_it_would_lose_changes(folder, tmp_path):
    with pytest.raises(tfmsg.FailedPreconditionError, match="without the changes to assets"):
        edited(tfmsg.load(folder))[0].save(tmp_path / "graph.pb")


@pytest.mark.parametrize("name", ["../a", "/a", "", "variables/a", "saved_model.pb"])
def test_names_that_are_no_assets(name):
    with pytest.raises(tfmsg.InvalidArgumentError):
        ModelFiles().with_files({name: b""})
