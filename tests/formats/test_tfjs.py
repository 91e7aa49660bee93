"""Models from the converter, and shards written here as the format lays them out."""

import json
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

import tfmsg
from tests.formats.test_sources import LFS_POINTER


def affine(dtype, scale, minimum):
    return {"quantization": {"dtype": dtype, "scale": scale, "min": minimum}}


# The node's type, the manifest's entry, the stored bytes, and the values.
WEIGHTS = {
    "floats": ("DT_FLOAT", {"dtype": "float32"}, struct.pack("<2f", 1.5, -2), [1.5, -2]),
    "words": ("DT_STRING", {"dtype": "string"}, b"\2\0\0\0ab\0\0\0\0", [b"ab", b""]),
    "narrowed": ("DT_INT64", {"dtype": "int32"}, struct.pack("<2i", 7, -1), [7, -1]),
    "flags": ("DT_BOOL", {"dtype": "bool"}, b"\1\0", [True, False]),
    "complex": (
        "DT_COMPLEX64",
        {"dtype": "complex64"},
        struct.pack("<4f", 1, 2, 0, 0),
        [1 + 2j, 0],
    ),
    "bytes": ("DT_FLOAT", {"dtype": "float32", **affine("uint8", 0.5, -1)}, b"\0\5", [-1, 1.5]),
    "rounded": ("DT_INT32", {"dtype": "int32", **affine("uint16", 0.3, 0)}, b"\2\0\0\1", [1, 77]),
    "halves": (
        "DT_FLOAT",
        {"dtype": "float32", "quantization": {"dtype": "float16"}},
        struct.pack("<2e", 0.25, 3),
        [0.25, 3],
    ),
}
STORED = b"".join(stored for _, _, stored, _ in WEIGHTS.values())


def constant(name, dtype, count=2):
    tensor = {"dtype": dtype, "tensorShape": {"dim": [{"size": str(count)}]}}
    return {"name": name, "op": "Const", "attr": {"value": {"tensor": tensor}}}


def document(paths=("one.bin", "two.bin")):
    *nodes, last = [constant(name, dtype) for name, (dtype, *_) in WEIGHTS.items()]
    weights = [{"name": name, "shape": [2], **entry} for name, (_, entry, *_) in WEIGHTS.items()]
    library = {"function": [{"signature": {"name": "f"}, "nodeDef": [last]}]}
    return {
        "format": "graph-model",
        "signature": {"outputs": {"y": {"name": "floats:0", "dtype": "DT_FLOAT"}}},
        "modelTopology": {"node": nodes, "library": library},
        "weightsManifest": [{"paths": list(paths), "weights": weights}],
    }


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "web").mkdir()
    (path / "model.json").write_text(json.dumps(document()))
    (path / "one.bin").write_bytes(STORED[:5])
    (path / "two.bin").write_bytes(STORED[5:])
    return path


def tensors(source):
    visits = tfmsg.walk(source, unused=True)
    return {v.node.name(): v.node.attr()["value"].tensor() for v in visits}


def test_weights_come_from_the_shards(folder, tmp_path):
    model = tfmsg.load(folder)
    assert (model.kind, model.format, model.notes) == ("GraphDef", "tfjs", ())
    assert model.signatures["serving_default"].outputs["y"].name == "floats:0"
    tfmsg.load(folder).save(tmp_path / "graph.pb")
    archive = shutil.make_archive(tmp_path / "web", "zip", folder)
    for source in model, model.graph, tfmsg.load(tmp_path / "graph.pb"), tfmsg.load(archive):
        arrays = {name: tfmsg.to_numpy(tensor) for name, tensor in tensors(source).items()}
        assert {k: v.tolist() for k, v in arrays.items()} == {k: v[3] for k, v in WEIGHTS.items()}
        assert arrays["narrowed"].dtype == np.int64


@pytest.mark.parametrize("name", ["plain", "uint8", "uint16", "float16"])
def test_weights_are_those_that_the_converter_reads_back(name):
    archive = Path(__file__).parents[1] / "fixtures" / "tfjs.zip"
    expected = json.loads(zipfile.Path(archive, f"{name}/expected.json").read_bytes())
    model = tfmsg.load(archive / name)
    constants = {v.name: v.node.attr()["value"] for v in tfmsg.walk(model) if v.op == "Const"}
    assert (constants.keys(), model.notes) == (expected.keys(), ())
    assert set(model.signatures["serving_default"].outputs) == {"scores", "label", "code"}
    for key, value in constants.items():
        array = tfmsg.to_numpy(value.tensor())
        found = [text.decode() for text in array] if array.dtype == object else array.tolist()
        assert found == expected[key]


def test_absent_weights_are_never_zeros(folder, tmp_path):
    (folder / "two.bin").unlink()
    model = tfmsg.load(folder)
    assert model.notes == ("8 of 8 weights are absent, without two.bin",)
    model.save(tmp_path / "graph.pb")
    for source in tfmsg.load(folder), tfmsg.load(tmp_path / "graph.pb"):
        for tensor in tensors(source).values():
            with pytest.raises(tfmsg.NotFoundError, match="weights are absent"):
                tfmsg.to_numpy(tensor)


@pytest.mark.parametrize("dtype", ["DT_BOOL", "DT_HALF", "DT_FLOAT", "DT_STRING"])
def test_the_mark_of_absence_fits_no_shape(dtype):
    nodes = [constant(str(count), dtype, count) for count in range(1, 50)]
    for tensor in tensors(
        tfmsg.load(json.dumps({"modelTopology": {"node": nodes}}).encode())
    ).values():
        with pytest.raises(tfmsg.Error):
            tfmsg.to_numpy(tensor)


@pytest.mark.parametrize(
    ("rest", "amount"), [(STORED[5:-1], "fewer"), (STORED[5:] + b"x", "more")], ids=["cut", "long"]
)
def test_shards_of_the_wrong_size(folder, rest, amount):
    (folder / "two.bin").write_bytes(rest)
    model = tfmsg.load(folder)
    assert model.ops == {"Const": 8}
    with pytest.raises(tfmsg.DataLossError, match=rf"model\.json.*two\.bin\) hold {amount} bytes"):
        model.graph  # noqa: B018


@pytest.mark.parametrize("path", ["../x.bin", "/x.bin", "C:x.bin", "a\\..\\..\\x.bin"])
def test_shards_lie_in_the_folder(path):
    with pytest.raises(tfmsg.DecodeError, match="outside its folder"):
        tfmsg.load(json.dumps(document([path])).encode())


def test_a_git_lfs_pointer_for_a_shard(folder):
    (folder / "two.bin").write_text(LFS_POINTER)
    with pytest.raises(tfmsg.FailedPreconditionError, match=r"two\.bin is a Git LFS pointer"):
        tfmsg.load(folder).graph  # noqa: B018


def test_bytes_as_arrays_of_numbers():
    attrs = {"a": {"s": [104, 105]}, "b": {"list": {"s": [[104]]}}, "c": {"list": {"s": []}}}
    data = json.dumps({"modelTopology": {"node": [{"attr": attrs}]}}).encode()
    expected = {"a": {"s": b"hi"}, "b": {"list": {"s": [b"h"]}}, "c": {"list": {}}}
    assert tfmsg.load(data).graph.node(0) == tfmsg.NodeDef(attr=expected)


@pytest.mark.parametrize("field", ['"op"', '"outputs"'])
def test_an_error_gives_its_place_in_the_file(field):
    before, _, after = json.dumps(document(), indent=1).rpartition(field)
    line, column = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
    with pytest.raises(tfmsg.DecodeError, match=f"line {line}, column {column}: .*typo"):
        tfmsg.load(f'{before}"typo"{after}'.encode())


def test_a_layers_model_is_named():
    data = json.dumps({"modelTopology": {"model_config": {"class_name": "Sequential"}}}).encode()
    with pytest.raises(tfmsg.DecodeError, match=r"layers model.*tfjs_graph_model"):
        tfmsg.load(data)


@given(
    st.lists(st.integers(0, 20), min_size=1, max_size=7),
    st.sampled_from([None, -1, "x", [], {}, [300], 1.5]),
)
def test_any_value_in_any_place_loads_or_raises_our_error(steps, value):
    inner = whole = document()
    for step in steps:
        if isinstance(inner, dict | list) and inner:
            keys = list(inner) if isinstance(inner, dict) else range(len(inner))
            outer, key = inner, keys[step % len(keys)]
            inner = outer[key]
    outer[key] = value
    try:
        outcome = tfmsg.load(json.dumps(whole).encode()).message.GetTypeName()
    except tfmsg.Error as error:
        outcome = str(error)
    assert outcome.startswith(("tensorflow.GraphDef", "the data"))


def test_check_and_freeze_refuse_absent_weights(folder):
    def absent():
        findings = tfmsg.check(folder).errors
        return [place for f in findings if f.kind == "variable" for place in f.places]

    assert not absent()
    (folder / "two.bin").unlink()
    assert len(absent()) == len(WEIGHTS)
    with pytest.raises(tfmsg.NotFoundError, match="'floats' are absent"):
        tfmsg.freeze(folder)


def test_the_manifest_is_never_written_over(folder):
    with pytest.raises(tfmsg.InvalidArgumentError, match="not replaced"):
        tfmsg.load(folder).save(folder / "model.json", force=True)


@pytest.mark.parametrize("surplus", [b"\0\0", b"a weight that is no longer listed"])
def test_padding_and_unlisted_weights_are_ignored(folder, surplus):
    expected = tfmsg.load(folder).graph
    (folder / "two.bin").write_bytes(STORED[5:] + surplus)
    assert tfmsg.load(folder).graph == expected


def test_the_signature_in_the_metadata_wins():
    newer = {"signature": {"outputs": {"z": {"name": "flags:0"}}}}
    model = tfmsg.load(json.dumps(document() | {"userDefinedMetadata": newer}).encode())
    assert list(model.signatures["serving_default"].outputs) == ["z"]


def test_a_table_is_no_input_of_the_signature():
    model = tfmsg.load(Path(__file__).parents[1] / "fixtures" / "tfjs-table")
    assert list(model.signatures["serving_default"].inputs) == ["x"]
    assert "modelInitializer" in model.notes[0]
    assert tfmsg.check(model).ok


def test_the_shards_win_over_a_constants_own_values_and_shape(folder):
    changed = document()
    tensor = changed["modelTopology"]["node"][0]["attr"]["value"]["tensor"]
    tensor |= {"floatVal": [9], "tensorShape": {"dim": [{"size": "2"}, {"size": "1"}]}}
    (folder / "model.json").write_text(json.dumps(changed))
    assert tfmsg.to_numpy(tensors(tfmsg.load(folder))["floats"]).tolist() == [1.5, -2]


@pytest.mark.parametrize("initializer", [None, {}, {"node": None}, {"versions": {}}])
def test_an_initializer_without_nodes_is_none(folder, initializer):
    (folder / "model.json").write_text(json.dumps(document() | {"modelInitializer": initializer}))
    assert tfmsg.load(folder).notes == ()


def test_an_input_with_a_null_resource_id_is_no_table():
    signature = {"inputs": {"x": {"name": "flags:0", "resourceId": None}}}
    model = tfmsg.load(json.dumps(document() | {"signature": signature}).encode())
    assert list(model.signatures["serving_default"].inputs) == ["x"]


def test_a_size_may_be_written_with_a_point(folder):
    expected = tfmsg.load(folder).graph
    (folder / "model.json").write_text(json.dumps(document()).replace("[2]", "[2.0]"))
    assert tfmsg.load(folder).graph == expected


def test_freeze_leaves_no_table_for_the_caller_to_feed(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "tfjs-table", tmp_path / "m")
    changed = json.loads((folder / "model.json").read_bytes())
    changed["signature"]["inputs"]["unknown:0"]["name"] = "absent:0"
    (folder / "model.json").write_text(json.dumps(changed))
    with pytest.raises(tfmsg.DecodeError, match="no table from modelInitializer"):
        tfmsg.freeze(folder)
