import json
from pathlib import Path

import pytest

import tfmsg
from tests.cli.test_show import EXAMPLE, run

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def graph():
    graph = tfmsg.Graph()
    x = graph.add("Placeholder", dtype="float32", shape=[None, 4], name="x")
    factor = graph.add("Placeholder", dtype="float32", shape=[], name="string")
    halves = graph.add("Split", 1, x, num_split=2, name="net/split", device="/device:GPU:0")
    graph.add("Mul", graph.add("AddV2", *halves.outputs, name="net/sum"), factor, name="net/y")
    return graph


def ends(model):
    (signature,) = model.signatures.values()
    sides = signature.inputs, signature.outputs
    return [{key: (t.name, t.shape.dims) for key, t in side.items()} for side in sides]


X, FACTOR, Y = ("x:0", (None, 4)), ("string:0", ()), ("net/y:0", (None, 2))


@pytest.mark.parametrize(
    ("outputs", "inputs", "expected"),
    [
        (None, None, [{"x": X, "string": FACTOR}, {"net/y": Y}]),
        ("split:1", None, [{"x": X}, {"net/split_1": ("net/split:1", (None, 2))}]),
        ({"out": "y"}, {"a": "x", "b": "string"}, [{"a": X, "b": FACTOR}, {"out": Y}]),
        (["out=y"], ["b=string", "x=float32"], [{"x": X, "b": FACTOR}, {"out": Y}]),
        ("x", {"a=x": [5, 4]}, [{"a": ("x:0", (5, 4))}, {"x": ("x_1:0", (5, 4))}]),
        (
            None,
            "h=sum=float32[1,2]",
            [{"h": ("net/sum:0", (1, 2)), "string": FACTOR}, {"net/y": ("net/y:0", (1, 2))}],
        ),
    ],
)
def test_inputs_outputs_and_keys(graph, outputs, inputs, expected):
    model = tfmsg.export(graph, outputs, inputs)
    assert ends(model) == expected
    assert (model.kind, model.tags) == ("SavedModel", ("serve",))
    assert not tfmsg.check(model).findings
    assert graph["net/split"].device
    assert not any(node.device for node in tfmsg.Graph(model))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"outputs": "net/z"}, "no node named 'net/z'"),
        ({"outputs": ["a=y", "a=sum"]}, "two outputs would have the key 'a'"),
        ({"outputs": "y=float32"}, "cannot be given a type"),
        ({"outputs": "=y"}, "expected"),
        ({"inputs": ["a=x", "b=x"]}, "only once"),
        ({"inputs": ["a=x", "a=string"]}, "cannot have the key 'a'"),
        ({"inputs": "class=x"}, "cannot have the key 'class'"),
        ({"inputs": "x=int32"}, "is float32, not int32"),
        ({"inputs": "x=float32[2"}, "not a type"),
        ({"inputs": "x=[1,3]"}, "net/split"),
        ({"signature": ""}, "cannot be named"),
    ],
)
def test_refusals(graph, options, complaint):
    with pytest.raises(tfmsg.Error, match=complaint):
        tfmsg.export(graph, **options)


def test_what_cannot_be_served(graph):
    variable = graph.add("VariableV2", dtype="float32", shape=[], name="w")
    graph.add("Neg", variable, name="z")
    for source, outputs, complaint in [
        (graph, "z", "needs the variable 'w', and it has no checkpoint"),
        (EXAMPLE, None, "TensorFlow 2 model"),
        (tfmsg.NodeDef(), None, "not a NodeDef"),
        (tfmsg.Graph(), None, "no evident output"),
    ]:
        with pytest.raises(tfmsg.Error, match=complaint):
            tfmsg.export(source, outputs)


def test_a_sparse_output_is_not_dropped_in_silence(graph):
    model = tfmsg.export(graph)
    outputs = model.message.proto.meta_graphs[0].signature_def["serving_default"].outputs
    parts = "indices", "values", "dense_shape"
    for part in parts:
        setattr(outputs["s"].coo_sparse, f"{part}_tensor_name", "net/y:0")
    exported = tfmsg.export(model, inputs="a=x").signatures["serving_default"]
    assert {f"s/{part}" for part in parts} <= set(exported.outputs)


def test_a_vocabulary_outside_the_folder_is_not_copied(tmp_path):
    graph = tfmsg.Graph()
    table = graph.add("HashTableV2", key_dtype="string", value_dtype="int64", shared_name="t")
    (words := tmp_path / "words.txt").write_text("a\n")
    graph.add("InitializeTableFromTextFileV2", table, str(words), key_index=-2, value_index=-1)
    x = graph.add("Placeholder", dtype="string")
    graph.add("LookupTableFindV2", table, x, graph.constant(0, "int64"))
    (folder := tmp_path / "graph").mkdir()
    graph.save(folder / "graph.pb")
    with pytest.raises(tfmsg.MissingFileError, match=r"put words\.txt beside"):
        tfmsg.export(folder / "graph.pb")
    (folder / "words.txt").symlink_to(words)
    with pytest.raises(tfmsg.FailedPreconditionError, match="leads out of its folder"):
        tfmsg.export(folder / "graph.pb")


def test_the_command(graph, tmp_path):
    graph.save(path := tmp_path / "graph.pb")
    options = ["--from", "a=x=float32[2,4],string", "--to", "out=y", "--signature", "s"]
    result = run("export", str(path), *options, "-o", str(tmp_path / "out"), "--json")
    signature = json.loads(result.output)["signatures"]["s"]
    assert (list(signature["inputs"]), signature["outputs"]["out"]["shape"]) == (
        ["a", "string"],
        [2, 2],
    )
    assert list(tfmsg.load(tmp_path / "out").signatures) == ["s"]
