"""Models whose files are symbolic links: DVC, Bazel, Hugging Face and Kubernetes."""

import hashlib
import pickle
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import tfmsg
from tfmsg.cli import PURPOSES, main

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    files = [file for file in Path(folder).rglob("*") if file.is_file()]
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def link_to_store(folder, stored_as):
    """Lay the example out in `folder`, as links to the files that `stored_as(hash)` names."""
    for name, data in contents(EXAMPLE).items():
        link, stored = Path(folder, name), Path(stored_as(hashlib.sha1(data).hexdigest()))
        link.parent.mkdir(parents=True, exist_ok=True)
        stored.parent.mkdir(parents=True, exist_ok=True)
        stored.write_bytes(data)
        link.symlink_to(stored.absolute())
    return Path(folder)


@pytest.fixture
def dvc():
    return link_to_store("model", lambda digest: f"cache/{digest[:2]}/{digest[2:]}")


def run(*args):
    return CliRunner().invoke(main, list(map(str, args)))


def renamed(source):
    return tfmsg.rename_signature(source, signature_keys={"count": "size"})


def set_a_variable(source):
    model = tfmsg.load(source)
    with model.edit() as edit:
        name = next(name for name in edit.variables if edit.variables[name].dtype == "float32")
        edit.variables[name] = edit.variables[name] + 1
    return model


@pytest.mark.parametrize("change", [renamed, set_a_variable])
@pytest.mark.parametrize("output", ["", "saved_model.pb"], ids=["folder", "file"])
def test_a_save_in_a_hugging_face_snapshot_changes_that_snapshot_alone(change, output):
    snapshot = link_to_store("repo/snapshots/new", "repo/blobs/{}".format)
    other = link_to_store("repo/snapshots/old", "repo/blobs/{}".format)
    blobs, expected = contents("repo/blobs"), change(EXAMPLE)
    assert tfmsg.load_checkpoint(snapshot) == tfmsg.load(EXAMPLE).variables
    change(snapshot).save(snapshot / output, force=True)
    assert tfmsg.check(snapshot).ok
    saved = tfmsg.load(snapshot)
    assert (saved.message, saved.variables) == (expected.message, expected.variables)
    assert (contents("repo/blobs"), contents(other)) == (blobs, contents(EXAMPLE))


def test_a_snapshot_may_link_only_to_true_blobs():
    snapshot = link_to_store("repo/snapshots/new", "private/{}".format)
    (snapshot / "saved_model.pb").unlink()
    shutil.copy(EXAMPLE / "saved_model.pb", snapshot)
    Path("repo/blobs").symlink_to("../private")
    assert not tfmsg.check(snapshot).ok


def test_a_folder_of_links_into_any_store_stays_readable_after_a_save_in_place():
    folder = link_to_store("model", lambda digest: f"store/{digest[:8]}")
    store = contents("store")
    renamed(folder).save(folder, force=True)
    saved = tfmsg.load(folder)
    assert "size" in saved.signatures
    assert saved.variables == tfmsg.load(EXAMPLE).variables
    assert contents("store") == store


def test_a_single_file_in_a_cache_is_not_written_through_its_link(dvc):
    cache = contents("cache")
    Path("graph.pb").symlink_to((dvc / "saved_model.pb").resolve())
    tfmsg.freeze(EXAMPLE).save("graph.pb", force=True)
    assert (tfmsg.load("graph.pb").kind, contents("cache")) == ("GraphDef", cache)


def mount_as_kubernetes_does(source, folder):
    shutil.copytree(source, f"{folder}/..2027_01_02_10_00_00.123")
    Path(folder, "..data").symlink_to("..2027_01_02_10_00_00.123")
    for entry in Path(source).iterdir():
        Path(folder, entry.name).symlink_to(f"..data/{entry.name}")


@pytest.mark.parametrize("volume", ["", "variables"], ids=["model", "subfolder"])
def test_a_kubernetes_volume_is_copied_once(volume):
    shutil.copytree(EXAMPLE, "model")
    shutil.rmtree(Path("model", volume))
    mount_as_kubernetes_does(EXAMPLE / volume, Path("model", volume))
    tfmsg.load("model").save("out")
    assert contents("out").keys() == contents(EXAMPLE).keys() - {"fingerprint.pb"}


def test_the_refusal_names_the_option(dvc):
    with pytest.raises(tfmsg.FailedPreconditionError, match=r"follow_links=True \(--follow-links"):
        tfmsg.load(dvc).save("out")
    with pytest.raises(tfmsg.FailedPreconditionError, match="follow_links=True"):
        tfmsg.load_checkpoint(dvc)


def test_a_model_remembers_that_it_follows_links(dvc):
    model, original = tfmsg.load(dvc, follow_links=True), tfmsg.load(EXAMPLE)
    assert tfmsg.check(model).ok
    assert tfmsg.freeze(model).to_message() == tfmsg.freeze(original).to_message()
    assert pickle.loads(pickle.dumps(model)).variables == original.variables
    assert tfmsg.load_checkpoint(dvc, follow_links=True) == original.variables
    renamed(model).save("out")
    assert tfmsg.load("out").variables == original.variables
    assert not any(file.is_symlink() for file in Path("out").rglob("*"))


def test_a_models_path_does_not_pass_its_trust_to_another_load(dvc):
    assert not tfmsg.check(tfmsg.load(dvc, follow_links=True).path).ok


def test_nested_links_are_followed_on_request_but_not_in_a_circle():
    shutil.copytree(EXAMPLE, "model")
    Path("outer").mkdir()
    Path("inner").mkdir()
    Path("inner/words.txt").write_text("a")
    Path("model/assets").symlink_to("../outer")
    Path("outer/more").symlink_to("../inner")
    tfmsg.load("model", follow_links=True).save("out")
    assert contents("out/assets") == {"more/words.txt": b"a"}
    Path("inner/back").symlink_to("../outer")
    with pytest.raises(tfmsg.FailedPreconditionError, match="circle"):
        tfmsg.load("model", follow_links=True).save("again")


@pytest.mark.parametrize("name", [name for group in PURPOSES.values() for name in group])
def test_every_command_has_the_option(name):
    assert "--follow-links" in run(name, "--help").output


@pytest.mark.parametrize(
    "args",
    [
        ["check", "model"],
        ["convert", "model", "-o", "out"],
        ["diff", "model", EXAMPLE],
        ["variables", "model/variables/variables", "-o", "out.npz"],
        ["freeze", EXAMPLE, "--checkpoint", "model/variables/variables", "-o", "out.pb"],
    ],
    ids=lambda args: args[0],
)
def test_commands_follow_links_only_on_request(dvc, args):
    refused = run(*args)
    assert refused.exit_code != 0
    assert "--follow-links" in refused.output
    assert run(*args, "--follow-links").exit_code == 0
