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
    tfmsg.rename_signature(model, signature_keys={"count": "size"}).save("out")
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
