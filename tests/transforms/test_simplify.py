"""What each pass of `simplify` does and leaves. TensorFlow judges the numbers in conformance."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

import tfmsg
from tests.graph import graphs

EXAMPLE = Path(__file__).parents[2] / "examples" / "model"
W = np.array([[1, 2], [3, 4]], np.float32)


@pytest.fixture
def g():
    graph = tfmsg.Graph()
    graph.add("Placeholder", dtype="float32", shape=[None, 2], name="x")
    return graph


def simplified(graph, *args, **options):
    return tfmsg.Graph(tfmsg.simplify(graph, *args, **options))


def ops(graph):
    return sorted(node.op for node in graph if node.op not in ("Const", "Placeholder"))


def test_constants_and_known_sizes_are_folded(g):
    columns = g.add("StridedSlice", g.add("Shape", g["x"]), [1], [2], [1], shrink_axis_mask=1)
    g.add("Mul", g["x"], g.add("Cast", g.add("AddV2", columns, 3), DstT="float32"), name="y")
    result = simplified(g)
    assert ops(result) == ["Mul"]
    assert result["y"].inputs[1].constant == 5


def test_a_fixed_batch_size_and_a_value_are_folded(g):
    n = g.add("Placeholder", dtype="int32", shape=[], name="n")
    g.add("Mul", g.add("Identity", g.add("Shape", g["x"])), n, name="y")
    result = simplified(g, "y", {"x": [7, 2]}, {"n": 3})
    assert result.value("y").constant.tolist() == [21, 6]
    assert result.value("x").shape == [7, 2]


def test_steps_after_a_layer_go_into_its_weights(g):
    y = g.add("Mul", g.add("AddV2", g.add("MatMul", g["x"], W), [1, 2]), [10, -1])
    g.add("Sub", y, 1, name="y")
    result = simplified(g)
    assert ops(result) == ["BiasAdd", "MatMul"]
    product, bias = result["y"].inputs
    assert bias.constant.tolist() == [9, -3]
    assert product.producer.inputs[1].constant.tolist() == [[10, -2], [30, -4]]
    assert ops(simplified(g, skip="weights")) == ops(g)


@pytest.mark.parametrize("factor", [np.inf, np.nan, 3e38, [[2], [3]]])
def test_a_factor_that_the_weights_cannot_take_stays(g, factor):
    g.add("Mul", g.add("MatMul", g["x"], W), factor)
    assert ops(simplified(g)) == ["MatMul", "Mul"]


def test_a_negative_scale_is_folded_only_with_an_addition_after_it(g):
    negated = g.add("Mul", g.add("MatMul", g["x"], W), -2, name="negated")
    g.add("AddV2", negated, 0, name="y")
    assert ops(simplified(g, "negated")) == ["MatMul", "Mul"]  # A zero would lose its sign.
    assert ops(simplified(g, "y")) == ["BiasAdd", "MatMul"]


def test_weights_that_are_zero_do_not_count_as_an_underflow(g):
    g.add("Mul", g.add("MatMul", g["x"], np.triu(W)), 0.5)
    assert ops(simplified(g)) == ["MatMul"]


def test_a_checked_shape_is_folded_and_a_recorded_one_is_not(g):
    x = g.add("Placeholder", dtype="float32")
    recorded = g.add("Neg", x)
    recorded.proto.attr["_output_shapes"].list.shape.add().dim.add(size=4)
    g.add("Size", recorded, name="recorded")
    g.add("Size", g.add("EnsureShape", x, shape=[4]), name="checked")
    result = tfmsg.Graph(tfmsg.freeze(g, outputs=["recorded", "checked"], simplify=True))
    assert (result["recorded"].op, result["checked"].op) == ("Size", "Const")


def test_equal_nodes_merge_unless_they_are_random(g):
    noise = [g.add("RandomUniform", [2], dtype="float32") for _ in range(2)]
    g.add("AddN", [*(g.add("Mul", g["x"], 2) for _ in range(2)), *noise])
    assert ops(simplified(g)) == ["AddN", "Mul", "RandomUniform", "RandomUniform"]


def test_zero_and_minus_zero_differ(g):
    g.add("AddN", [g.add("RealDiv", g.add("AddV2", g["x"], zero), zero) for zero in (0.0, -0.0)])
    assert ops(simplified(g)) == ops(g)


def test_an_assertion_stays_unless_it_holds_or_is_stripped(g):
    shape = g.add("Shape", g["x"])
    checks = [
        g.add("Assert", g.add("Less", g.add("GatherV2", shape, axis, 0), 3), [shape], name=name)
        for axis, name in enumerate(["rows", "columns"])
    ]
    g.add("Neg", g.add("Identity", g["x"], control_inputs=checks), name="y")
    assert [node.name for node in simplified(g)["y"].control_inputs] == ["rows"]
    assert ops(simplified(g, strip_asserts=True)) == ["Neg"]


def test_a_reference_variable_is_copied_and_read_before_it_is_written(g):
    variable = g.add("VariableV2", dtype="int32", shape=[2])
    read = g.add("Identity", variable)
    readers = [g.add("AddV2", read, 0, name="copy"), g.add("Neg", read, name="negative")]
    g.add("AssignAdd", variable, g.add("Abs", read), name="write", control_inputs=readers)
    result = simplified(g, ["copy", "negative", "write"])
    assert result["copy"].op == "AddV2"
    assert {node.name for node in result["write"].control_inputs} == {"copy", "negative"}


def test_an_identity_after_a_switch_can_be_an_output(g):
    flag = g.add("Placeholder", dtype="bool", shape=[], name="flag")
    g.add("Identity", g.add("Switch", g["x"], flag).outputs[1], name="y")
    g.add("Identity", g.add("Switch", flag, flag).outputs[1], name="switch_t")
    result = simplified(g)
    assert ("y" in result, "switch_t" in result) == (True, False)


@pytest.mark.parametrize(("mode", "op"), [("train", "Neg"), ("eval", "Abs")])
def test_a_string_chooses_a_branch(g, mode, op):
    is_training = g.add("Equal", g.add("Placeholder", dtype="string", name="mode"), "train")
    no, yes = g.add("Switch", g["x"], is_training).outputs
    g.add("Merge", [g.add("Abs", no), g.add("Neg", yes)], name="y")
    assert ops(simplified(g, "y", values={"mode": mode})) == [op]


def test_convolutions_with_groups_get_no_bias(g):
    image = g.add("Placeholder", dtype="float32", shape=[1, 2, 2, 4])
    weights, attrs = np.ones([1, 1, 1, 4], np.float32), {"strides": [1] * 4, "padding": "SAME"}
    g.add("AddV2", g.add("Conv2DBackpropInput", [1, 2, 2, 2], weights, image, **attrs), 1)
    g.add("AddV2", g.add("Conv2D", image, weights, **attrs), 1)
    assert ops(simplified(g)) == ops(g)


@pytest.mark.parametrize(
    ("factor", "steps", "op"),
    [
        (0.5**0.5, ["half of x"], "Erf"),
        (0.5**0.5, ["x", "half"], "Erf"),
        (0.5**0.5, ["half", "x"], "Erf"),
        (0.5**0.5, ["half"], "Erfc"),
        (0.5**0.5, ["half", "half"], "Erfc"),
        (2, ["half of x"], "Erfc"),
    ],
)
def test_only_the_erfc_of_a_gelu_becomes_erf(g, factor, steps, op):
    factors = {"x": g["x"], "half": 0.5, "half of x": g.add("Mul", g["x"], 0.5)}
    y = g.add("Erfc", g.add("Mul", g.add("Neg", g["x"]), factor))
    for step in steps:
        y = g.add("Mul", y, factors[step])
    assert op in tfmsg.freeze(g, outputs=y.name, simplify=True).ops


@pytest.mark.parametrize(("first", "resizes"), [([1, 1, 2, 1, 1], 1), ([2, 1, 2, 1, 1], 0)])
def test_repeated_rows_and_columns_become_a_resize(g, first, resizes):
    image = g.add("Reshape", g["x"], [-1, 3, 4, 2])
    rows = g.add("Tile", g.add("ExpandDims", g.add("Neg", image), 2), first)
    columns = g.add("Tile", g.add("Reshape", rows, [-1, 6, 4, 1, 2]), [1, 1, 1, 3, 1])
    g.add("Reshape", columns, [-1, 6, 12, 2], name="y")
    assert ops(simplified(g)).count("ResizeNearestNeighbor") == resizes


def test_control_edges_do_not_pile_up_along_a_chain(g):
    y, last, flag = g["x"], [], g.add("Placeholder", dtype="bool", shape=[])
    for _ in range(200):
        y = g.add("Identity", y, control_inputs=[g.add("Assert", flag, [flag])])
        last = [g.add("NoOp", control_inputs=[*last, g.add("Assert", flag, [flag])])]
    g.add("Neg", y, name="y", control_inputs=last)
    result = simplified(g, "y")
    assert ops(result).count("Assert") == 400
    assert max(len(node.control_inputs) for node in result) < 100


def test_weights_that_are_stored_as_one_element_are_not_spelled_out(g):
    weights = g.add("Fill", [2, 100_000], 3.0)
    g.add("Mul", g.add("MatMul", g["x"], weights), 2, name="y")
    assert tfmsg.freeze(g, outputs="y", simplify=True).size < 1000


def test_a_large_result_is_stored_as_one_element_or_not_at_all(g):
    g.add("Fill", [1000, 1000], 2.0, name="twos")
    g.add("Range", 0, 100_000, 1, name="count")
    result = simplified(g)
    assert ops(result) == ["Range"]
    assert result.value("twos").constant.shape == (1000, 1000)
    assert result.to_message().ByteSizeLong() <= g.to_message().ByteSizeLong()


def test_calls_stay_if_their_copies_would_be_larger():
    lines = [f"n{i + 1} = Tanh(n{i}:y:0)" for i in range(20)]
    function = graphs.function("F(a) -> b=n20:y:0", "n0 = Neg(a)", *lines)
    calls = [f"c{i + 1} = F(c{i})" for i in range(5)]
    original = graphs.graph("c0 = Placeholder()", *calls, function)
    assert ops(simplified(original)) == ["F"] * 5


def test_wrapper_scopes_go_from_all_names_but_those_of_the_ends(g):
    inner = g.add("Neg", g["x"], name="StatefulPartitionedCall/dense/PartitionedCall_1/Neg")
    g.add("Tanh", inner, name="PartitionedCall/y")
    assert [node.name for node in simplified(g)] == ["x", "dense/Neg", "PartitionedCall/y"]


def test_a_saved_model_keeps_its_variables_and_signatures(tmp_path):
    original = tfmsg.load(EXAMPLE)
    tfmsg.simplify(original).save(tmp_path / "model")
    model = tfmsg.load(tmp_path / "model")
    assert (model.variables, model.functions.keys()) == (
        original.variables,
        original.functions.keys(),
    )
    assert sum(model.ops.values()) < sum(original.ops.values())
    assert tfmsg.check(model).ok
    with pytest.raises(tfmsg.InvalidArgumentError, match="freeze --simplify"):
        tfmsg.simplify(original, values={"features": 1})


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"skip": "foldd"}, "Did you mean 'fold'"),
        ({"outputs": "z"}, "no node named 'z'"),
        ({"values": {"x": [1, 2, 3]}}, "cannot set 'x': it has the shape"),
        ({"values": {"x": "yes"}}, "cannot set 'x': 'yes' is not a number"),
        ({"values": {"x": 1}, "inputs": "x"}, "cannot be an input and have a value"),
        ({"values": ["x"]}, "must be a dict"),
    ],
)
def test_mistakes(g, options, complaint):
    g.add("Neg", g["x"])
    with pytest.raises(tfmsg.Error, match=complaint):
        tfmsg.simplify(g, **options)


@pytest.mark.parametrize(
    "line",
    [
        "y = Switch()",
        "y = Case(c)",
        "y = MatMul(short, w)",
        "y = BatchToSpaceND(product)",
        "y = FusedBatchNorm(product, b, b, b, b) epsilon=text",
        "y = Reshape(c, true)",
    ],
)
def test_a_damaged_node_raises_no_foreign_error(g, line):
    for name, value in {"c": 0, "true": True, "w": W, "b": W[0]}.items():
        g.add("Const", value=value, name=name)
    g.add("MatMul", g["x"], W, name="product")
    source = g.to_message().proto
    more = "short = Mul(x)", line, "z = Identity(y, ^c)"
    source.node.extend(map(graphs.node, more))
    if "BatchNorm" in line:
        source.node[-2].attr["is_training"].b = False
    with contextlib.suppress(tfmsg.Error):
        assert "z" in simplified(source, "z")


def test_a_control_output_that_orders_nothing_is_dropped():
    f = tfmsg.FunctionBuilder("F", ["x: float"], ["y: float"])
    idle = f.node("Neg", f.inputs[0], name="idle")
    library = tfmsg.FunctionLibrary()
    library.add(f.build(f.node("Relu", f.inputs[0]), control_outputs=idle))
    graph = tfmsg.Graph(tfmsg.GraphDef(library={"function": [library["F"]]}))
    graph.add("F", graph.add("Placeholder", dtype="float32", name="x"), name="y")
    assert ops(simplified(graph, "y", skip=["inline"]).functions["F"]) == ["Relu"]


def test_a_folded_weight_is_no_view_of_its_checkpoint(tmp_path):
    weights, graph = np.arange(1024, dtype="float32"), tfmsg.Graph()
    variable = graph.add("VariableV2", name="w", dtype="float32", shape=[1024])
    x = graph.add("Placeholder", name="x", dtype="float32", shape=[1, 32])
    graph.add("MatMul", x, graph.add("Reshape", variable, [32, 32]), name="y")
    tfmsg.save_checkpoint(tmp_path / "ckpt", {"w": weights})
    frozen = tfmsg.freeze(graph, outputs=["y"], checkpoint=tmp_path / "ckpt", simplify=True)
    with next(tmp_path.glob("*.data-*")).open("r+b") as shard:
        shard.write(bytes(weights.nbytes))
    assert (tfmsg.Graph(frozen)["y"].inputs[1].constant.ravel() == weights).all()
