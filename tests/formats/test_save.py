import errno
import os
import shutil
import stat
from pathlib import Path

import pytest

import tfmsg
from tfmsg.files import _atomic
from tfmsg.files._atomic import write_atomically
from tfmsg.formats._write import _folder
from tfmsg.schema import pb

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
UNKNOWN_FIELD = b"\xf8\x7f\x01"
FORMATS = {"binary": "pb", "text": "pbtxt", "json": "json"}


@pytest.fixture
def folder(tmp_path):
    path = shutil.copytree(EXAMPLE, tmp_path / "model")
    (path / "assets" / "empty").mkdir(parents=True)
    (path / "assets" / "words.txt").write_text("a\nb\n")
    (path / "keras_metadata.pb").write_bytes(b"opaque")
    return path


def contents(path):
    return {p.relative_to(path).as_posix(): p.is_dir() or p.read_bytes() for p in path.rglob("*")}


def companions(path):
    graph_files = ("saved_model.", "fingerprint.")
    return {name: data for name, data in contents(path).items() if not name.startswith(graph_files)}


def graph_of(*nodes, **fields):
    return tfmsg.load(tfmsg.GraphDef(node=nodes, **fields).SerializeToString(), kind="GraphDef")


@pytest.mark.parametrize(("format", "suffix"), FORMATS.items())
def test_a_folder_in_each_format_and_back(folder, tmp_path, format, suffix):
    model = tfmsg.load(folder)
    model.save(tmp_path / "out", format=format)
    assert contents(tmp_path / "out").keys() - companions(folder).keys() == {
        f"saved_model.{suffix}"
    }
    assert companions(tmp_path / "out") == companions(folder)
    again = tfmsg.load(tmp_path / "out")
    assert again.format == format
    again.save(tmp_path / "back")
    expected = model.message.SerializeToString(deterministic=True)
    assert (tmp_path / "back" / "saved_model.pb").read_bytes() == expected


@pytest.mark.parametrize(("format", "suffix"), [*FORMATS.items(), ("binary", "graph")])
def test_the_suffix_chooses_the_format(tmp_path, format, suffix):
    model = graph_of(
        {"name": "a", "op": "NoOp", "attr": {"zero": {"f": -0.0}, "s": {"s": b"\xff"}}}
    )
    model.save(tmp_path / f"g.{suffix}")
    again = tfmsg.load(tmp_path / f"g.{suffix}")
    assert again.format == format
    assert again.message.SerializeToString(deterministic=True) == model.message.SerializeToString(
        deterministic=True
    )


@pytest.mark.parametrize("format", FORMATS)
def test_the_order_of_maps_leaves_no_trace(tmp_path, format):
    names = [f"attr{n}" for n in range(20)]
    for file, order in ("a", names), ("b", names[::-1]):
        graph_of({"attr": {name: {"i": 1} for name in order}}).save(tmp_path / file, format=format)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_progress_must_be_callable(folder, tmp_path):
    with pytest.raises(tfmsg.WrongTypeError, match="progress"):
        tfmsg.load(folder).save(tmp_path / "out", progress=True)


def test_edits_are_saved(folder, tmp_path):
    model = tfmsg.load(folder)
    model.message.mutable_meta_graphs(0).mutable_meta_info_def().add_tags("gpu")
    model.save(tmp_path / "out")
    assert tfmsg.load(tmp_path / "out").tags == ("serve", "gpu")


def test_naming_the_graph_file_of_a_new_folder(folder, tmp_path):
    (tmp_path / "empty").mkdir()
    for name in "new", "empty":
        tfmsg.load(folder).save(tmp_path / name / "saved_model.pbtxt")
        assert tfmsg.load(tmp_path / name).format == "text"
        assert companions(tmp_path / name) == companions(folder)


def test_a_lone_file_takes_only_the_standard_folders(folder, tmp_path):
    (folder / "saved_model.pb").rename(folder / "edited.pb")
    tfmsg.load(folder / "edited.pb").save(tmp_path / "out")
    assert {p.name for p in (tmp_path / "out").iterdir()} == {
        "saved_model.pb",
        "assets",
        "variables",
    }


def test_an_output_inside_the_input(folder):
    expected = companions(folder)
    for force in False, True:
        tfmsg.load(folder).save(folder / "out", force=force)
        assert companions(folder / "out") == expected


def test_in_place(folder):
    expected = companions(folder)
    tfmsg.load(folder).save(folder, format="text", force=True)
    assert contents(folder).keys() - expected.keys() == {"saved_model.pbtxt"}
    assert companions(folder) == expected


def test_in_place_leaves_a_shared_store_alone(folder):
    graph = folder / "saved_model.pb"
    graph.symlink_to(graph.rename(folder.parent / "blob"))
    tfmsg.load(folder).save(folder, force=True, drop_unknown_fields=True)
    assert not graph.is_symlink()
    assert (folder.parent / "blob").read_bytes() == (EXAMPLE / graph.name).read_bytes()


def test_the_fingerprint_goes_only_with_the_graph_that_it_describes(folder):
    model = tfmsg.load(folder)
    model.save(folder / "saved_model.pbtxt")
    assert (folder / "fingerprint.pb").exists()
    model.save(folder / "saved_model.pb", force=True)
    assert not (folder / "fingerprint.pb").exists()


@pytest.mark.parametrize("name", ["out", "out.pb"])
def test_an_existing_output_needs_force(folder, tmp_path, name):
    model = tfmsg.load(folder)
    model.save(tmp_path / name, format="text")
    with pytest.raises(tfmsg.AlreadyExistsError, match="--force"):
        model.save(tmp_path / name)
    model.save(tmp_path / name, force=True)
    assert tfmsg.load(tmp_path / name).format == "binary"
    assert not list(tmp_path.rglob(".*")) + list(tmp_path.rglob("*.pbtxt"))


def test_force_deletes_nothing_but_a_model(folder, tmp_path, monkeypatch):
    inner = shutil.copytree(EXAMPLE, folder / "inner")
    monkeypatch.chdir(inner)
    before = contents(tmp_path)
    for source, output, cause in [
        (folder, tmp_path, "other than a SavedModel"),
        (folder, folder / "variables", "other than a SavedModel"),
        (inner, folder, "delete the input"),
        (EXAMPLE, inner, "working folder"),
    ]:
        with pytest.raises(tfmsg.FailedPreconditionError, match=cause):
            tfmsg.load(source).save(output, force=True)
    with pytest.raises(tfmsg.InvalidArgumentError, match="is a folder"):
        graph_of({"name": "a"}).save(folder, force=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "path", ["", "a\0b", None, "saved_model.pb/out", "absent/../out.pb", "x" * 5000]
)
def test_bad_paths(folder, monkeypatch, path):
    monkeypatch.chdir(folder)
    with pytest.raises(tfmsg.Error):
        tfmsg.load(folder).save(path)


def test_a_closing_slash_means_a_folder(tmp_path):
    tfmsg.load(EXAMPLE).save(f"{tmp_path}/v1.pb/")
    assert (tmp_path / "v1.pb" / "saved_model.pb").exists()
    with pytest.raises(tfmsg.InvalidArgumentError, match="is a folder"):
        graph_of({"name": "a"}).save(f"{tmp_path}/graph/")


def test_a_bad_format(tmp_path):
    with pytest.raises(tfmsg.InvalidArgumentError, match="'yaml'"):
        tfmsg.load(EXAMPLE).save(tmp_path / "out", format="yaml")


@pytest.mark.parametrize("format", ["text", "json"])
def test_unknown_fields_stop_a_conversion(tmp_path, format):
    node = pb.NodeDef.FromString(pb.NodeDef(name="a").SerializeToString() + UNKNOWN_FIELD)
    model = graph_of(node)
    with pytest.raises(tfmsg.DataLossError, match="--drop-unknown-fields"):
        model.save(tmp_path / "g", format=format)
    assert not contents(tmp_path)
    model.save(tmp_path / "g", format=format, drop_unknown_fields=True)
    assert tfmsg.load(tmp_path / "g").message.proto == pb.GraphDef(node=[{"name": "a"}])
    model.save(tmp_path / "g.pb")
    assert UNKNOWN_FIELD in (tmp_path / "g.pb").read_bytes()


def test_unknown_fields_inside_an_any(tmp_path):
    value = pb.NodeDef(name="a").SerializeToString() + UNKNOWN_FIELD
    info = {"any_info": {"type_url": "type.googleapis.com/tensorflow.NodeDef", "value": value}}
    model = tfmsg.load(pb.MetaGraphDef(meta_info_def=info).SerializeToString(), kind="metagraph")
    model.save(tmp_path / "m.pbtxt")
    assert tfmsg.load(tmp_path / "m.pbtxt").message == model.message
    with pytest.raises(tfmsg.DataLossError):
        model.save(tmp_path / "m.json")
    model.save(tmp_path / "m.json", drop_unknown_fields=True)
    assert '"name": "a"' in (tmp_path / "m.json").read_text()


def fail_at_step(monkeypatch, failing_step, error):
    """Make the nth step that changes the disk raise; an interrupt comes after the step is done."""
    steps = []

    def failing(function):
        def step(*args, **kwargs):
            steps.append(function)
            is_failing = len(steps) == failing_step
            if not is_failing or error is KeyboardInterrupt:
                function(*args, **kwargs)
            if is_failing:
                raise error

        return step

    for name in "rename", "replace", "mkdir":
        monkeypatch.setattr(Path, name, failing(getattr(Path, name)))
    for module in _atomic, _folder:
        monkeypatch.setattr(module, "write_new", failing(module.write_new))


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError(errno.ENOSPC, "No space left")])
@pytest.mark.parametrize("output", ["new", "other", "model", "model/saved_model.pb"])
def test_a_failure_at_any_step_leaves_the_old_or_the_new(folder, tmp_path, error, output):
    graph = pb.SavedModel(meta_graphs=[{"meta_info_def": {"tags": ["serve"]}}])
    (folder / "saved_model.pb").write_bytes(graph.SerializeToString())
    shutil.copytree(EXAMPLE, tmp_path / "other")
    old, outcomes = contents(tmp_path), []
    for step in range(1, 100):
        root = tmp_path / str(step)
        for name in "model", "other":
            shutil.copytree(tmp_path / name, root / name)
        model = tfmsg.load(root / "model", kind="SavedModel")
        with pytest.MonkeyPatch.context() as patch:
            fail_at_step(patch, step, error)
            try:
                model.save(root / output, format="text", force=True)
                break
            except (KeyboardInterrupt, tfmsg.UnavailableError):
                outcomes.append(contents(root))
    assert outcomes[0] == old != contents(root)
    assert all(outcome in (old, contents(root)) for outcome in outcomes)


def test_chunks_that_fail_leave_the_old_file(tmp_path):
    def chunks():
        yield b"new"
        raise tfmsg.DataLossError("bad variable")

    (tmp_path / "f").write_bytes(b"old")
    with pytest.raises(tfmsg.DataLossError, match="bad variable"):
        write_atomically(tmp_path / "f", chunks(), force=True)
    assert contents(tmp_path) == {"f": b"old"}


@pytest.mark.skipif(os.name != "posix", reason="needs modes and named pipes")
def test_links_modes_and_pipes_stay_what_they_are(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    write_atomically(tmp_path / "link", [b"a", memoryview(b"b")], force=True)
    assert (tmp_path / "file").read_bytes() == b"ab"
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o600
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(tmp_path / "pipe", [b"through"], force=False)
        assert reader.read() == b"through"


@pytest.mark.parametrize(
    ("target", "cause"),
    [("../../outside", "leads out"), ("..", "for ever"), ("absent", "no such"), ("link", "link")],
)
def test_links_that_are_not_copied(folder, tmp_path, target, cause):
    (tmp_path / "outside").write_text("private")
    (folder / "assets" / "link").symlink_to(target)
    with pytest.raises(tfmsg.Error, match=cause):
        tfmsg.load(folder).save(tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {"model", "outside"}


def test_links_within_the_model_become_copies(folder, tmp_path):
    (folder / "assets.extra").symlink_to("assets")
    tfmsg.load(folder).save(tmp_path / "out")
    assert contents(tmp_path / "out")["assets.extra/words.txt"] == b"a\nb\n"


def test_progress_ends_at_the_total(folder, tmp_path):
    reports = []
    tfmsg.load(folder).save(tmp_path / "out", progress=lambda *report: reports.append(report))
    total = sum(len(data) for data in companions(folder).values() if data is not True)
    assert reports[-1] == (total, total)


def test_stripping_covers_every_graph_and_function(tmp_path):
    def nodes(**defaults):
        kept = {"transpose_b": {"b": True}, "_note": {"b": False}}
        return [
            {"op": "MatMul", "attr": kept | defaults},
            {"op": "Custom", "attr": {"future": defaults["future"]} if defaults else {}},
            {"op": "Unknown", "attr": {"future": {"i": 1}}},
        ]

    def saved_model(body, is_stripped):
        future = {"name": "future", "type": "int", "default_value": {"i": 1}}
        ops = {"op": [{"name": name, "attr": [future]} for name in ("MatMul", "Custom")]}
        info = {"stripped_op_list": ops, "stripped_default_attrs": is_stripped}
        graph = {"node": body, "library": {"function": [{"node_def": body}]}}
        graphs = [{"meta_info_def": info | {"tags": [tag]}, "graph_def": graph} for tag in "ab"]
        return tfmsg.SavedModel(meta_graphs=graphs).proto

    full = saved_model(nodes(transpose_a={"b": False}, future={"i": 1}), False)
    model = tfmsg.load(full.SerializeToString(), kind="SavedModel", tags="a")
    model.save(tmp_path / "m.pb", strip_default_attrs=True)
    assert pb.SavedModel.FromString((tmp_path / "m.pb").read_bytes()) == saved_model(nodes(), True)
    assert model.message.proto == full


@pytest.mark.parametrize("name", ["assets/words.txt", "variables/variables.data-00000-of-00001"])
def test_a_graph_is_not_paired_with_the_files_of_another_model(folder, tmp_path, name):
    other = shutil.copytree(folder, tmp_path / "other")
    model = tfmsg.rename_signature(folder, output_keys={"label": "winner"})
    model.save(other / "saved_model.pb", force=True)
    assert "winner" in tfmsg.load(other).signatures["serving_default"].outputs
    (other / name).write_bytes((other / name).read_bytes()[::-1])
    before = contents(other)
    with pytest.raises(tfmsg.FailedPreconditionError, match=f"{name}, which differs"):
        tfmsg.load(folder).save(other / "saved_model.pb", force=True)
    assert contents(other) == before


def test_an_edit_is_not_saved_where_the_old_graph_would_hide_it(folder):
    model = tfmsg.rename_signature(folder, output_keys={"label": "winner"})
    with pytest.raises(tfmsg.FailedPreconditionError, match="TensorFlow would ignore"):
        model.save(folder / "saved_model.pbtxt")
    assert not (folder / "saved_model.pbtxt").exists()
