import io
import pickle
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import tfmsg
from tfmsg import GraphDef, SavedModel, TensorSpec

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
DATA = (EXAMPLE / "saved_model.pb").read_bytes()


def test_signatures():
    signatures = tfmsg.load(EXAMPLE).signatures
    assert list(signatures) == ["count", "serving_default"]
    features = signatures["serving_default"].inputs["features"]
    assert (features.dtype, features.shape, features.argument) == (tfmsg.DT_FLOAT, [None, 3], "x")
    assert features.name == "serving_default_features:0"
    count = signatures["count"]
    assert count.function.path == "count"
    assert count.arguments == {"batch": {"tokens": tfmsg.RaggedTensorSpec([None, None], "int32")}}
    assert {tensor.dtype: tensor.argument for tensor in count.inputs.values()} == {
        tfmsg.DT_INT32: "batch['tokens'].flat_values",
        tfmsg.DT_INT64: "batch['tokens'].nested_row_splits[0]",
    }
    ragged = count.outputs["next"]
    assert (ragged.kind, ragged.shape, len(ragged.tensors)) == ("composite", [None, None], 2)


def test_sparse_tensors():
    parts = {"indices_tensor_name": "i", "values_tensor_name": "v", "dense_shape_tensor_name": "s"}
    signature = {"inputs": {"x": {"coo_sparse": parts, "dtype": "DT_STRING"}}}
    data = tfmsg.MetaGraphDef(signature_def={"key": signature}).SerializeToString()
    tensor = tfmsg.load(data).signatures["key"].inputs["x"]
    assert (tensor.kind, tensor.tensors, tensor.name) == ("sparse", ("i", "v", "s"), None)


def test_functions_by_attribute_path():
    functions = tfmsg.load(EXAMPLE).functions
    assert {"predict", "count", "encoder.call", "signatures.count"} <= set(functions)
    call = functions["encoder.call"]
    assert call is functions["encoder.owner.encoder.call"]
    assert str(call.python_signature) == "(x, training=False, *, scale=1.0)"
    assert {trace.args for trace in call.traces} == {
        (TensorSpec([None, 3]), t) for t in (True, False)
    }
    assert (call.traces[0].kwargs, call.traces[0].outputs) == (
        {"scale": 1.0},
        TensorSpec([None, 2]),
    )
    assert functions["predict"].spec == tfmsg.function_spec(
        lambda x: x, [TensorSpec([None, 3], name="features")]
    )
    with pytest.raises(KeyError, match=r"Did you mean 'encoder\.call'"):
        functions["encoder.cal"]


def test_library_and_ops_and_that_reading_changes_nothing():
    model = tfmsg.load(EXAMPLE)
    assert model.functions["predict"].traces[0].name in model.library
    assert {"Softmax", "Relu", "Placeholder"} <= set(model.ops)
    assert model.signatures
    assert model.message == SavedModel.FromString(DATA)


@pytest.mark.parametrize("form", ["binary", "text", "json"])
def test_kinds_are_told_by_content(form):
    model = tfmsg.load(io.BytesIO(DATA))
    parts = [model.message, model.meta_graph, model.graph, model.graph.library()]
    for part in [*parts, model.functions["predict"].spec]:
        write = {"binary": part.SerializeToString, "text": part.to_text, "json": part.to_json}[form]
        loaded = tfmsg.load(write() if form == "binary" else write().encode())
        assert (loaded.kind, loaded.format, loaded.message) == (type(part).__name__, form, part)


@pytest.mark.parametrize("kind", ["NodeDef", "node_def", "tensorflow.NodeDef", tfmsg.NodeDef])
@pytest.mark.parametrize("data", [b'name: "abcdefghij"', b"\n\nabcdefghij"])
def test_single_messages(kind, data):
    assert tfmsg.load(data, kind=kind).message == tfmsg.NodeDef(name="abcdefghij")


def test_tags_choose_a_graph():
    graphs = [
        {"meta_info_def": {"tags": tags}, "graph_def": {"node": [{"name": "n", "op": op}]}}
        for tags, op in [(["serve"], "A"), (["serve", "gpu"], "B"), ([], "C")]
    ]
    data = SavedModel(saved_model_schema_version=1, meta_graphs=graphs).SerializeToString()
    chosen = [list(tfmsg.load(data, tags=tags).ops) for tags in ("serve", ["gpu", "serve"], "")]
    assert chosen == [["A"], ["B"], ["C"]]
    for tags in None, "train":
        with pytest.raises(tfmsg.Error, match="'serve', 'gpu,serve', ''"):
            tfmsg.load(data, tags=tags)


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        (b"", None, "is empty"),
        (b"# nothing\n", None, "is empty but for"),
        (DATA[:5000], None, "is a truncated SavedModel"),
        (DATA, "GraphDef", "not a GraphDef: it looks like a SavedModel"),
        (DATA, "SavedModle", "Did you mean 'SavedModel'"),
        (b"node {\n  name: 3\n}", None, "line 2, column 9"),
        (b'name: "a"', None, "could be a .* kind="),
        (b"Dear reader, hello", None, "text, but no TensorFlow message"),
        (bytes(range(256)), None, "binary and begins 00 01"),
        (b"version https://git-lfs.github.com/spec/v1\n", None, "Git LFS pointer"),
        (b"<!DOCTYPE html><html>", None, "HTML"),
        (b"\x1c\0\0\0TFL3\0\0", None, "TensorFlow Lite"),
        (b"\x89HDF\r\n\x1a\n\0", None, r"\.h5"),
        (b"\x08\x08\x12\x07pytorch\x1a\x032.1:\x04\x12\x02ab", None, "ONNX"),
        ((EXAMPLE / "variables/variables.index").read_bytes(), None, "checkpoint's index"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_say_what_the_file_is(data, kind, message):
    with pytest.raises(tfmsg.Error, match=message):
        tfmsg.load(data, kind=kind)


def test_a_folder_with_a_renamed_tfjs_model_says_to_name_the_file(tmp_path):
    (tmp_path / "face.json").write_text("{}")
    (tmp_path / "face.bin").touch()
    with pytest.raises(tfmsg.MissingFileError, match=r"name its \.json file"):
        tfmsg.load(tmp_path)


def test_missing_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="no such file"):
        tfmsg.load(tmp_path / "absent")
    with pytest.raises(tfmsg.NotFoundError, match=r"has no saved_model\.pb"):
        tfmsg.load(tmp_path)
    (tmp_path / "saved_model.cpb").touch()
    with pytest.raises(tfmsg.UnimplementedError, match="chunked"):
        tfmsg.load(tmp_path)


def test_a_graph_has_empty_signatures_and_functions():
    model = tfmsg.load(GraphDef(node=[{"name": "a", "op": "Custom"}]).SerializeToString())
    assert (dict(model.signatures), dict(model.functions), model.ops) == ({}, {}, {"Custom": 1})


@given(
    st.binary(max_size=40) | st.integers(0, 600).map(lambda size: DATA[:size]),
    st.binary(max_size=3),
)
def test_any_bytes_load_or_raise_our_error(start, end):
    try:
        kind = tfmsg.load(start + end).kind
    except tfmsg.Error as error:
        kind = str(error)
    assert kind.startswith("the data") or hasattr(tfmsg.messages, kind)


def answers(model):
    return (
        model.graph.node_size(),
        model.tags,
        dict(model.ops),
        list(model.signatures),
        list(model.functions),
        list(model.library),
        tfmsg.digest(model),
    )


OTHER = SavedModel(
    saved_model_schema_version=1,
    meta_graphs=[{"graph_def": {"node": [{"name": "n", "op": "NoOp"}]}}],
)


@pytest.mark.parametrize("is_held", [False, True])
def test_answers_follow_a_message_that_is_replaced(is_held):
    model = tfmsg.load(DATA)
    held = model.message
    answers(model)
    (held if is_held else model.message).CopyFrom(OTHER)
    assert answers(model) == answers(tfmsg.load(OTHER.SerializeToString()))
    (held if is_held else model.message).Clear()
    assert answers(model)[:-1] == (0, (), {}, [], [], [])


def test_answers_follow_an_edit():
    model = tfmsg.load(DATA)
    assert model.signatures is model.signatures
    del model.message.mutable_meta_graphs(0).mutable_signature_def()["count"]
    assert answers(model) == answers(tfmsg.load(model.message.SerializeToString()))
    assert list(pickle.loads(pickle.dumps(model)).signatures) == ["serving_default"]


def test_the_chosen_graph_is_found_after_it_moves():
    graphs = [{"meta_info_def": {"tags": [tag]}} for tag in "abc"]
    model = tfmsg.load(
        SavedModel(meta_graphs=graphs).SerializeToString(), kind=SavedModel, tags="b"
    )
    del model.message.proto.meta_graphs[0]
    assert model.tags == ("b",)


def test_a_folder_needs_the_files_that_bytes_lack(tmp_path):
    with pytest.raises(tfmsg.FailedPreconditionError, match="has variables, but came from bytes"):
        tfmsg.load(DATA).save(tmp_path / "out")
    assert not list(tmp_path.iterdir())
    tfmsg.load(DATA).save(tmp_path / "graph.pb")
    tfmsg.load(OTHER.SerializeToString()).save(tmp_path / "out")
    assert tfmsg.load(tmp_path / "out").message == OTHER


def test_a_binary_name_of_any_length_is_not_taken_for_text():
    for length in range(1, 140):
        info = tfmsg.messages.TensorInfo(name="x" * length)
        assert tfmsg.load(info.SerializeToString(), kind="TensorInfo").message == info
    assert tfmsg.load(b"\n# Nothing is set.\n", kind="TensorInfo").format == "text"


def test_nested_kinds():
    values = tfmsg.AttrValue.ListValue(i=[1, 2])
    for kind in "AttrValue.ListValue", type(values), type(values.proto):
        assert tfmsg.load(values.SerializeToString(), kind=kind).message == values


def test_mistakes_are_named(tmp_path):
    with pytest.raises(tfmsg.NotFoundError, match="Did you mean 'serving_default'"):
        tfmsg.load(DATA).signatures["serving_defualt"]
    for tags in 3, b"serve", [3]:
        with pytest.raises(tfmsg.WrongTypeError, match="tags must be"):
            tfmsg.load(DATA, tags=tags)
    with pytest.raises(tfmsg.InvalidArgumentError, match="a GraphDef, which has no tags"):
        tfmsg.load(b"node {}", tags="serve")
    with pytest.raises(tfmsg.DecodeError, match=r"binary and begins .* kind="):
        tfmsg.load(bytes(9))
    (file := tmp_path / "m.pbtxt").write_text(
        'signature_def { key: "s" value { inputs { key: "x" '
        "value { tensor_shape { dim { size: -2 } } } } } }"
    )
    with pytest.raises(tfmsg.Error, match=r"m\.pbtxt, signature 's', input 'x': .*-2"):
        tfmsg.load(file).signatures  # noqa: B018


@pytest.mark.parametrize("kind", tfmsg.messages._classes.__all__)
def test_a_wrong_kind_is_not_called_damage(kind):
    model = tfmsg.load(DATA)
    for part in model.message, model.meta_graph, model.graph, model.graph.node(0):
        try:
            outcome = tfmsg.load(part.SerializeToString(), kind=kind).kind
        except tfmsg.Error as error:
            outcome = str(error)
        assert "damaged" not in outcome
        assert "copy or export" not in outcome


def test_a_model_in_a_notebook():
    assert "<code>serving_default</code>" in tfmsg.load(DATA)._repr_html_()
