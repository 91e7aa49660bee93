"""Naming tensors, and the inputs and outputs that a Graph knows."""

from pathlib import Path

import numpy as np
import pytest

import tfmsg
from tests.graph.graphs import function, graph, lines
from tfmsg.schema import pb

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
TABLE = Path(__file__).parents[1] / "fixtures" / "tfjs-table"


def network():
    """Two dense layers, `net/first` and `net/second`."""
    built = tfmsg.Graph()
    value = built.add("Placeholder", name="x", dtype="float32", shape=[None, 2]).outputs[0]
    built.inputs["features"] = value
    for scope in "net/first", "net/second":
        kernel = built.constant(np.eye(2, dtype=np.float32), name=f"{scope}/kernel")
        product = built.add("MatMul", value, kernel, name=f"{scope}/MatMul")
        value = built.add("Relu", product, name=f"{scope}/Relu").outputs[0]
    built.outputs["scores"] = value
    return built


def names(ends):
    return {key: value.name for key, value in ends.items()}


@pytest.mark.parametrize("name", ["net/first/Relu", "net/first/Relu:0", "first/Relu", "first"])
def test_a_tensor_has_a_name_an_ending_and_a_layer(name):
    assert names(tfmsg.select(network(), outputs=name).outputs) == {name: "net/first/Relu:0"}
    assert lines(tfmsg.prune(network(), "scores", name))[0] == "net/first/Relu = Placeholder()"


def test_every_layer_that_summary_prints_can_be_selected():
    called = function("f(x) -> y=Identity:output:0", "Identity = Identity(x)")
    outer = function(
        "g(x) -> y=Identity:output:0",
        "PartitionedCall = f(x)",
        "Identity = Identity(PartitionedCall:y:0)",
    )
    for source in (
        network(),
        EXAMPLE,
        graph("x = Placeholder()", "PartitionedCall = g(x)", called, outer),
    ):
        for layer in tfmsg.summary(source).layers:
            assert list(tfmsg.select(source, outputs=layer.name).outputs) == [layer.name]


@pytest.mark.parametrize(
    "job", [tfmsg.select, tfmsg.prune, tfmsg.freeze, tfmsg.export, tfmsg.simplify, tfmsg.summary]
)
def test_an_ambiguous_ending_lists_the_candidates(job):
    with pytest.raises(tfmsg.InvalidArgumentError, match="'net/first/Relu', 'net/second/Relu'"):
        job(network(), outputs="Relu")


def test_a_key_wins_over_a_node_but_not_over_a_tensor():
    source = network()
    source.outputs["x"] = source.value("net/first/Relu")
    assert tfmsg.select(source, outputs="x").outputs["x"].name == "net/first/Relu:0"
    assert tfmsg.select(source, outputs="x:0").outputs["x:0"].name == "x:0"


def test_the_path_of_a_signature_is_not_its_key():
    exported = tfmsg.export(EXAMPLE, signature="signatures.count")
    assert list(exported.signatures) == ["count"]


def test_an_output_follows_an_edit_and_cleanup_drops_the_rest():
    source = network()
    logits = source.outputs["scores"]
    softmax = source.add("Softmax", logits, name="softmax")
    logits.replace_all_uses_with(softmax.outputs[0])
    source.add("Neg", logits, name="unused")
    source.add("Neg", source.inputs["features"], name="late")
    source["net/first/MatMul"].inputs[0] = source.value("late")
    source.cleanup()
    order = [node.name for node in source]
    assert "unused" not in order
    assert order.index("late") < order.index("net/first/MatMul")
    assert names(tfmsg.Graph(source).outputs) == {"scores": "softmax:0"}
    assert list(tfmsg.export(source).signatures["serving_default"].outputs) == ["scores"]


def test_cleanup_needs_outputs():
    with pytest.raises(tfmsg.FailedPreconditionError, match="does not know its outputs"):
        tfmsg.Graph(graph("x = Placeholder()")).cleanup()


def test_an_edit_writes_its_outputs_back_to_every_signature():
    model = tfmsg.export(network())
    with model.edit() as edit:
        edit.add_signature("other", like="serving_default")
    with model.edit() as edit:
        logits = edit.graph.outputs["scores"]
        logits.replace_all_uses_with(edit.graph.add("Softmax", logits, name="softmax").outputs[0])
        edit.graph.outputs["hidden"] = edit.graph.value("net/first/Relu")
        edit.graph.cleanup()
    main, other = model.signatures["serving_default"], model.signatures["other"]
    assert names(main.outputs) == {"scores": "softmax:0", "hidden": "net/first/Relu:0"}
    assert names(other.outputs) == {"scores": "softmax:0"}
    assert names(main.inputs) == names(other.inputs) == {"features": "x:0"}


@pytest.mark.parametrize("outputs", [None, "scores", "net/second/Relu"])
def test_simplify_does_not_fold_a_constant_that_is_an_input(outputs):
    source = network()
    source.inputs["kernel"] = source.value("net/first/kernel")
    result = tfmsg.Graph(tfmsg.simplify(source, outputs))
    assert result.inputs["kernel"].producer.op == "Placeholder"
    assert result.inputs["kernel"].consumers


def test_an_input_keeps_a_default_that_constants_decide():
    source = tfmsg.Graph()
    default = source.add("Neg", source.constant(np.float32(2)))
    source.inputs["rate"] = source.add("PlaceholderWithDefault", default, shape=[]).outputs[0]
    source.outputs["y"] = source.add("Tanh", source.inputs["rate"]).outputs[0]
    rate = tfmsg.Graph(tfmsg.simplify(source)).inputs["rate"].producer
    assert (rate.op, rate.inputs[0].constant) == ("PlaceholderWithDefault", -2)


@pytest.mark.parametrize(("name", "tensor"), [("scores", "second"), ("first", "first")])
def test_merge_takes_keys_and_layers(name, tensor):
    merged = tfmsg.import_graph(network(), network(), prefix="b", input_map={"features": name})
    assert tfmsg.Graph(merged.graph)["b/net/first/MatMul"].inputs[0].name == f"net/{tensor}/Relu:0"


def test_an_input_that_merge_mapped_is_no_likely_output():
    merged = tfmsg.import_graph(network(), network(), prefix="b", input_map={"x": "scores"}).graph
    assert names(tfmsg.export(merged).signatures["serving_default"].outputs) == {
        "b/net/second/Relu": "b/net/second/Relu:0"
    }


def saved(folder):
    tfmsg.load(TABLE).save(folder / "graph.pb")
    return folder / "graph.pb"


@pytest.mark.parametrize(
    "job",
    [
        saved,
        lambda _: tfmsg.prune(TABLE),
        lambda _: tfmsg.inline(TABLE),
        lambda _: tfmsg.simplify(TABLE),
        lambda _: tfmsg.Graph(TABLE),
        lambda _: tfmsg.import_graph(TABLE, pb.GraphDef()).graph,
        lambda _: tfmsg.import_graph(pb.GraphDef(), TABLE).graph,
    ],
    ids=["save", "prune", "inline", "simplify", "Graph", "merge_first", "merge_second"],
)
def test_a_tensorflow_js_table_is_still_filled(job, tmp_path):
    needed = tfmsg.select(job(tmp_path), outputs="Identity")
    assert len(needed.find("LookupTableImportV2")) == 1
    assert [node.name for node in needed.find("Placeholder")] == ["x"]
