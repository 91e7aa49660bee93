"""Which checkpoint a path means."""

import json
import shutil

import pytest

import tfmsg
from tests.formats.test_save import EXAMPLE
from tfmsg import load_checkpoint, save_checkpoint


@pytest.fixture
def run(tmp_path):
    for step in 9, 10, 11:
        save_checkpoint(tmp_path / f"é-{step}", {"step": step})
    return tmp_path


@pytest.mark.parametrize("recorded", ["é-10", r"\303\251-10", "/trained/here/é-10", "../x/é-10"])
def test_a_folder_means_the_latest_that_is_recorded(run, recorded):
    state = f'model_checkpoint_path: "{recorded}"\r\nall_model_checkpoint_timestamps: 1.5\r\n'
    (run / "checkpoint").write_bytes(state.encode())
    for path in run, run / "checkpoint", run / "é-10.data-00000-of-00001":
        assert load_checkpoint(path)["step"] == 10


def test_the_last_line_that_names_the_latest_wins(run):
    state = 'model_checkpoint_path: "gone"\nlast_preserved_timestamp: 1e9\nmodel_checkpoint_path: '
    (run / "checkpoint").write_bytes(f'{state}"é-10"\nall_model_checkpoint_paths: "a"'.encode())
    assert load_checkpoint(run)["step"] == 10


def test_a_savers_folder_loads_as_its_latest_graph(run):
    (run / "checkpoint").write_text('model_checkpoint_path: "é-10"', encoding="utf-8")
    for step in 10, 11:
        (run / f"é-{step}.meta").write_bytes(tfmsg.load(EXAMPLE).meta_graph.SerializeToString())
    model = tfmsg.load(run)
    assert model.variables["step"] == 10
    assert "é-10.meta" in model.notes[0]


@pytest.mark.parametrize(
    ("state", "error"),
    [('model_checkpoint_path: "gone"', tfmsg.MissingFileError), ("{{", tfmsg.DecodeError)],
)
def test_no_other_checkpoint_stands_in_for_the_latest(run, state, error):
    (run / "checkpoint").write_text(state)
    with pytest.raises(error):
        load_checkpoint(run)


def test_a_checkpoint_accepts_no_change(run):
    variables = load_checkpoint(run / "é-9")
    with pytest.raises(tfmsg.ReadOnlyError, match=r"edit\.variables"):
        variables["step"] = 1
    with pytest.raises(tfmsg.ReadOnlyError):
        del variables["step"]
    with pytest.raises(AttributeError):
        variables.path = run / "é-10.index"


def record(folder, prefix):
    (folder / "checkpoint").write_text(f"model_checkpoint_path: {json.dumps(str(prefix))}")


@pytest.mark.parametrize("root", ["/trained/here/", "gs://bucket/run/", "D:\\runs\\", "./", ""])
def test_a_checkpoint_in_a_subfolder_is_not_taken_for_its_namesake(run, root):
    (run / "best").mkdir()
    save_checkpoint(run / "best" / "é-10", {"step": 99})
    (run / "checkpoint").write_text(
        f"model_checkpoint_path: {json.dumps(f'{root}best/é-10', ensure_ascii=False)}", "utf-8"
    )
    assert load_checkpoint(run)["step"] == 99


def test_a_deleted_checkpoint_is_not_replaced_by_its_namesake(run):
    (run / "checkpoint").write_text('model_checkpoint_path: "best/é-10"', "utf-8")
    with pytest.raises(tfmsg.MissingFileError):
        load_checkpoint(run)


def test_a_copy_stands_for_the_original_only_while_they_are_equal(tmp_path):
    original, copy = tmp_path / "original", tmp_path / "copy"
    original.mkdir()
    save_checkpoint(original / "ckpt", {"step": 1})
    record(original, original / "ckpt")
    shutil.copytree(original, copy)
    assert load_checkpoint(copy).path.parent == copy
    save_checkpoint(original / "ckpt", {"step": 2}, force=True)
    with pytest.raises(tfmsg.FailedPreconditionError, match="outside its folder"):
        load_checkpoint(copy)


def test_the_state_file_leads_through_no_link_out_of_the_folder(tmp_path):
    (tmp_path / "private" / "deep").mkdir(parents=True)
    save_checkpoint(tmp_path / "private" / "deep" / "ckpt", {"step": 1})
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "link").symlink_to(tmp_path / "private")
    record(tmp_path / "run", "link/deep/ckpt")
    with pytest.raises(tfmsg.FailedPreconditionError, match="out of its folder"):
        load_checkpoint(tmp_path / "run")


@pytest.mark.parametrize("state", ['model_checkpoint_path: "old-name"', "{{", ""])
def test_a_folders_only_checkpoint_needs_no_state_file(tmp_path, state):
    save_checkpoint(tmp_path / "ckpt", {"step": 1})
    (tmp_path / "checkpoint").write_text(state)
    assert load_checkpoint(tmp_path)["step"] == 1
