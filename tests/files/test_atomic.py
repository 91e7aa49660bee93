"""Writes that meet another writer, Ctrl-C, a power cut or a mount point."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest

import tfmsg
from tests.formats.test_save import EXAMPLE, contents, graph_of
from tfmsg.cli import main
from tfmsg.files import _atomic

WRITERS = {
    "out.pb": lambda path, force: graph_of({"name": "a"}).save(path, force=force),
    "out": lambda path, force: tfmsg.load(EXAMPLE).save(path, force=force),
    "out.index": lambda path, force: tfmsg.save_checkpoint(path, {"a": 1}, force=force),
    "out.npz": lambda path, force: tfmsg.save_variables(EXAMPLE, path, force=force),
}


def no_links(*args):
    raise PermissionError


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("name", WRITERS)
def test_a_name_that_another_writer_takes_at_the_last_moment(
    tmp_path, monkeypatch, name, has_links
):
    output, commit = tmp_path / name, _atomic.uninterrupted
    theirs = output / "saved_model.pb" if name == "out" else output

    def after_the_rival():
        theirs.parent.mkdir(exist_ok=True)
        theirs.write_text("theirs")
        return commit()

    monkeypatch.setattr(_atomic, "uninterrupted", after_the_rival)
    if not has_links:
        monkeypatch.setattr(os, "link", no_links)
    with pytest.raises(tfmsg.AlreadyExistsError):
        WRITERS[name](output, False)
    assert [data for data in contents(tmp_path).values() if data is not True] == [b"theirs"]


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_system_without_hard_links(tmp_path, monkeypatch, name):
    monkeypatch.setattr(os, "link", no_links)
    WRITERS[name](tmp_path / name, False)
    assert (tmp_path / name).exists()
    assert not list(tmp_path.glob(".*"))


@pytest.fixture
def ctrl_c():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_waits_until_the_old_graph_and_its_fingerprint_are_gone(tmp_path, monkeypatch):
    folder, unlink = shutil.copytree(EXAMPLE, tmp_path / "model"), Path.unlink

    def interrupted(path, **options):
        if path.name == "fingerprint.pb":
            signal.raise_signal(signal.SIGINT)
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tfmsg.load(folder).save(folder, format="text", force=True)
    assert [path.name for path in folder.glob("*.*")] == ["saved_model.pbtxt"]


@pytest.mark.parametrize("name", ["out", "out.index"])
def test_new_data_is_on_the_disk_before_the_old_is_deleted(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name, False)
    synced, at_deletion, remove = set(), [], shutil.rmtree

    def removing(path, **options):
        if path.suffix == ".old":
            at_deletion.append(set(synced))
        remove(path, **options)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(shutil, "rmtree", removing)
    WRITERS[name](tmp_path / name, True)
    assert {path.stat().st_ino for path in [tmp_path, *tmp_path.rglob("*")]} <= at_deletion[0]


NEW_OUTPUTS = {
    "1": lambda path: tfmsg.load(EXAMPLE).save(path),
    "1/saved_model.pbtxt": lambda path: tfmsg.load(EXAMPLE).save(path),
    "frozen.pb": lambda path: tfmsg.freeze(EXAMPLE).save(path),
    "ckpt": lambda path: tfmsg.save_checkpoint(path, {"w": 1.0}),
    "weights.npz": lambda path: tfmsg.save_variables(EXAMPLE, path),
    "weights.safetensors": lambda path: tfmsg.save_variables(EXAMPLE, path),
    "data.tfrecord": lambda path: tfmsg.write_records(path, [b"a"]),
    "network.dot": lambda path: main(
        ["draw", str(EXAMPLE), "-o", str(path)], standalone_mode=False
    ),
}


@pytest.mark.parametrize("name", NEW_OUTPUTS)
def test_every_writer_makes_the_missing_parents(tmp_path, name):
    NEW_OUTPUTS[name](tmp_path / "models" / "name" / name)
    assert any(file.startswith(f"models/name/{name}") for file in contents(tmp_path))


@pytest.mark.parametrize("name", NEW_OUTPUTS)
def test_a_failed_write_leaves_no_parents_behind(tmp_path, monkeypatch, name):
    def fail(*args, **options):
        assert (tmp_path / "models" / "name").is_dir()
        raise OSError("the disk is full")

    (tmp_path / "models").mkdir()
    monkeypatch.setattr("tfmsg.files._atomic.uninterrupted", fail)
    with pytest.raises((tfmsg.UnavailableError, click.ClickException), match="disk is full"):
        NEW_OUTPUTS[name](tmp_path / "models" / "name" / name)
    assert list(tmp_path.rglob("*")) == [tmp_path / "models"]


def test_a_missing_parent_is_no_way_round_the_checks_of_force(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "cat.jpg").touch()
    with pytest.raises(tfmsg.InvalidArgumentError, match="leads back out"):
        tfmsg.load(EXAMPLE).save(tmp_path / "absent" / ".." / "photos", force=True)
    assert list(contents(tmp_path)) == ["photos", "photos/cat.jpg"]


@pytest.mark.parametrize("name", ["saved_model.pb", "saved_model.pbtxt", "saved_model.json"])
def test_a_bare_graph_neither_replaces_nor_hides_a_saved_model(tmp_path, name):
    tfmsg.export(tfmsg.freeze(EXAMPLE)).save(tmp_path / name)
    shutil.rmtree(tmp_path / "variables", ignore_errors=True)  # Git keeps no empty folder.
    before = contents(tmp_path)
    with pytest.raises(tfmsg.InvalidArgumentError, match="is a SavedModel"):
        tfmsg.freeze(EXAMPLE).save(tmp_path / "saved_model.pb", force=True)
    assert contents(tmp_path) == before


def test_a_bare_graph_under_a_saved_models_name(tmp_path):
    (tmp_path / "fingerprint.pb").touch()
    with pytest.warns(UserWarning, match="holds no SavedModel"):
        tfmsg.freeze(EXAMPLE).save(tmp_path / "saved_model.pb")
    assert list(contents(tmp_path)) == ["saved_model.pb"]


def test_outputs_that_are_mount_points(tmp_path):
    in_namespace = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*in_namespace, "true"]).returncode:
        pytest.skip("needs a private mount namespace")
    for name in "volume", "folder":
        (tmp_path / name).mkdir()
    for name in "host.pb", "file.pb":
        (tmp_path / name).touch()
    code = (
        "import sys, tfmsg; model = tfmsg.load(sys.argv[1]); model.save('folder', force=True); "
        "model.save('folder', format='text', force=True); model.save('file.pb', force=True)"
    )
    script = 'mount --bind volume folder && mount --bind host.pb file.pb || exit 77; exec "$@"'
    command = [*in_namespace, "sh", "-c", script, "sh", sys.executable, "-c", code, EXAMPLE]
    if (status := subprocess.run(command, cwd=tmp_path).returncode) == 77:
        pytest.skip("needs bind mounts")
    assert status == 0
    assert {path.name for path in (tmp_path / "volume").iterdir()} == {
        "saved_model.pbtxt",
        "variables",
    }
    assert not tfmsg.diff(EXAMPLE, tmp_path / "volume")
    assert tfmsg.load(tmp_path / "host.pb").kind == "SavedModel"
    assert not list(tmp_path.rglob(".*"))


UNDER_ASCII = r"""
import tfmsg

tfmsg.save_checkpoint("\xe9/\xe9", {"a": 1})
assert tfmsg.load_checkpoint("\xe9/\xe9")["a"] == 1
tfmsg.write_records("\xe9.tfrecord", [b"a"])
assert list(tfmsg.read_records("\xe9.tfrecord")) == [b"a"]
tfmsg.load("model").save("from_folder_\xe9")
tfmsg.load("model.zip").save("from_zip_\xe9")
tfmsg.slim("model").save("slim_\xe9")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, names are always UTF-8")
def test_files_are_named_in_utf8_under_an_ascii_locale(tmp_path):
    model = tfmsg.load(EXAMPLE)
    model.save(tmp_path / "model")
    (tmp_path / "model/assets.extra").mkdir()
    (tmp_path / "model/assets.extra/é.txt").write_text("kept")
    shutil.make_archive(tmp_path / "model", "zip", tmp_path / "model")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", UNDER_ASCII]
    subprocess.run(command, cwd=tmp_path, env=os.environ | locale, check=True)
    assert (tmp_path / "é/é.index").is_file()
    for copy in "from_folder_é", "from_zip_é", "slim_é":
        assert (tmp_path / copy / "assets.extra/é.txt").read_text() == "kept"


def test_a_name_that_no_file_can_have_is_refused(tmp_path):
    with pytest.raises(tfmsg.InvalidArgumentError, match="is not a path"):
        tfmsg.save_checkpoint(tmp_path / "\ud800", {"a": 1})
