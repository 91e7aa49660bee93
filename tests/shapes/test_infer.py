"""`infer_shapes`, and the shapes that `prune` and `check` go by.

Each rule is held against TensorFlow in tests/conformance. These are about the engine.
"""

import random

import numpy as np
import pytest

import tfmsg
from tfmsg import Graph, TensorSpec, infer_shapes, limits, shapes
from tfmsg.schema import pb

EXAMPLE = "examples/model"


def source(g, shape, name="x", dtype="float32"):
    return g.add("Placeholder", dtype=dtype, shape=shape, name=name)


def dense(shape=(None, 3)):
    g = Graph()
    product = g.add("MatMul", source(g, shape), np.ones((3, 4), "f"), name="product")
    g.add("Relu", product, name="y")
    return g


def dims(g, name="y", **inputs):
    return infer_shapes(g, inputs)[f"{name}:0"].shape.dims


def function(g, name, *types):
    """Add an empty function with arguments of these types, and return it with them."""
    body = g.functions.add(pb.FunctionDef(signature={"name": name}))
    return body, *(body.add_argument(f"a{i}", dtype) for i, dtype in enumerate(types))


def loop(step, shape=(2, 3)):
    """Return a graph whose While applies `step` five times."""
    g = Graph()
    test, i, _ = function(g, "test", "int32", "float32")
    test.add_result("go", test.add("Less", i, 5))
    body, i, x = function(g, "body", "int32", "float32")
    body.add_result("i", body.add("AddV2", i, 1))
    body.add_result("x", step(body, x))
    node = g.add("While", g.constant(0), source(g, shape), cond="test", body="body", name="loop")
    g.add("Identity", node.outputs[1], name="y")
    return g


def test_every_tensor_gets_a_spec():
    assert infer_shapes(dense(), {"x": [8, 3]}) == {
        "x:0": TensorSpec([8, 3]),
        f"{dense()['product'].inputs[1].name}": TensorSpec([3, 4]),
        "product:0": TensorSpec([8, 4]),
        "y:0": TensorSpec([8, 4]),
    }


@pytest.mark.parametrize("given", [(8, 3), "[8,3]", "float32[8,3]", np.ones((8, 3), "f")])
def test_an_input_is_given_in_any_form(given):
    assert dims(dense(), x=given) == (8, 4)


def test_an_input_may_be_a_signatures_key_or_an_inner_tensor():
    model = tfmsg.load(EXAMPLE)
    signature = model.signatures["serving_default"]
    width = signature.inputs["features"].shape[1]
    inferred = infer_shapes(model, {"features": [7, width]})
    assert {inferred[output.name].shape[0] for output in signature.outputs.values()} == {7}
    assert dims(dense(), product=[2, 9]) == (2, 9)


@pytest.mark.parametrize(
    ("inputs", "error", "text"),
    [
        ({"x": [8, 5]}, tfmsg.InvalidArgumentError, r"'product'.*\[8,5\], \[3,4\]"),
        ({"z": [1]}, tfmsg.NotFoundError, "no node named 'z'"),
        ({"x": "int32[1,3]"}, tfmsg.InvalidArgumentError, "is float32, not int32"),
        ({"x": "float32"}, tfmsg.InvalidArgumentError, "give a shape"),
        ([1], tfmsg.WrongTypeError, "must be a str"),
    ],
)
def test_a_bad_input_is_refused(inputs, error, text):
    with pytest.raises(error, match=text):
        infer_shapes(dense(), inputs)


def test_an_unknown_batch_size_is_one_symbol():
    g = Graph()
    x = source(g, [None, 7, 6])
    batch = g.add("GatherV2", g.add("Shape", x), 0, 0)
    target = g.add("Pack", batch, -1, 2)
    y = g.add("Reshape", g.add("Tanh", x), target, name="y")
    assert dims(g) == (None, 21, 2)
    # From these rows, TensorFlow makes [0,3,2] of an empty batch.
    rows = g.add("Reshape", g.add("Reshape", y, [-1, 6]), target)
    assert rows.outputs[0].shape.dims == (None, None, 2)


def test_a_tensor_takes_the_shape_that_its_users_need_unless_they_disagree():
    g = dense(None)
    assert dims(g, "x") == (None, 3)
    assert g.value("x").shape.dims is None  # No rewrite may rest on it.
    g.add("MatMul", g["x"], np.ones((5, 4), "f"))
    assert dims(g, "x") == (None, None)


def test_a_branch_needs_nothing_of_a_tensor():
    g = Graph()
    switch = g.add("Switch", source(g, [None, None]), source(g, [], "p", "bool"))
    g.add("MatMul", switch.outputs[1], np.ones((3, 4), "f"), name="y")
    assert (dims(g, "x"), dims(g)) == ((None, None), (None, 4))


def test_a_loop_keeps_the_sizes_that_do_not_change():
    g = loop(lambda body, x: body.add("ConcatV2", x, x, 0))
    assert dims(g) == (None, 3)
    assert shapes.infer(g).trips[g["loop"]] == 5
    assert dims(loop(lambda body, x: body.add("ExpandDims", x, 0))) is None


def test_a_fault_on_a_loops_first_trip_is_not_hidden_by_the_later_ones():
    g = loop(lambda body, x: body.add("MatMul", x, np.ones((3, 3), "f"), name="step"))
    with pytest.raises(tfmsg.InvalidArgumentError, match=r"'step'.* in the function 'body'"):
        infer_shapes(g, {"x": [2, 4]})


def test_recursion_and_calls_without_end_stay_unknown(monkeypatch):
    g = Graph()
    for depth in range(40):  # Each calls the one before twice.
        body, x = function(g, f"f{depth}", "float32")
        op = f"f{depth - 1}" if depth else "Neg"
        body.add_result("y", body.add(op, body.add(op, x)))
    g.add("f3", source(g, [2]), name="near")
    g.add("f39", g["x"], name="y")
    monkeypatch.setattr(limits, "MAX_INFERENCE_VISITS", 2)
    assert (dims(g, "near"), dims(g)) == ((2,), None)


def custom(recorded=None):
    message = dense().to_message().proto
    node = message.node.add(name="odd", op="Odd", input=["y"])
    if recorded:
        node.attr["_output_shapes"].list.shape.append(tfmsg.TensorShape(recorded).as_proto().proto)
    return message


def test_an_op_without_a_rule_is_reported_and_keeps_its_record_while_that_holds():
    assert infer_shapes(custom()).ops_without_rule == {"Odd": ["odd"]}
    assert dims(custom(), "odd") is None
    assert dims(custom([None, 9]), "odd", x=[5, 3]) == (None, 9)
    assert dims(custom([None, 9]), "odd", y=[5, 2]) is None


@pytest.fixture
def register():
    yield lambda rule: tfmsg.register_shape_rule("Odd", rule)
    tfmsg.register_shape_rule("Odd", None)


@pytest.mark.parametrize("rule", ["[B,n] -> [B,n,n]", lambda node, s: [s[0] + s[0][-1:]]])
def test_a_custom_op_can_be_given_a_rule(register, rule):
    g = Graph(custom())
    assert g.value("odd").shape.dims is None
    register(rule)
    assert dims(g, "odd") == g.value("odd").shape.dims == (None, 4, 4)
    assert not infer_shapes(g).ops_without_rule


def test_a_custom_rule_can_refuse_and_its_own_faults_are_not_swallowed(register):
    register("[?,5] -> []")
    with pytest.raises(tfmsg.InvalidArgumentError, match=r"'odd'.*\[\?,4\]"):
        infer_shapes(custom())
    register(lambda node, shapes: shapes[3])
    with pytest.raises(IndexError):
        infer_shapes(custom())
    with pytest.raises(tfmsg.InvalidArgumentError, match="not a shape rule"):
        register("n -> n")


def test_prune_records_the_shapes_after_a_new_one_or_names_the_node():
    pruned = Graph(tfmsg.prune(dense([1, 3]), "y", {"x": [8, 3]}))
    assert list(pruned["y"].attrs["_output_shapes"]) == [tfmsg.TensorShape([8, 4])]
    with pytest.raises(tfmsg.InvalidArgumentError, match=r"'product'.*\[8,5\], \[3,4\]"):
        tfmsg.prune(dense(), "y", {"x": [8, 5]})


def test_check_finds_a_contradiction_that_rests_on_a_value_in_any_order_of_nodes():
    g = dense([2, 3])
    g.add("Reshape", g["y"], g.add("Pack", 3, -1), name="odd")
    message = pb.GraphDef(node=g.to_message().proto.node[::-1], versions={"producer": 27})
    (finding,) = tfmsg.check(message).findings
    assert (finding.kind, finding.places[0].node) == ("shape", "odd")


def test_evaluate_keeps_to_its_limit(monkeypatch):
    g = Graph()
    fill, inputs = g.add("Fill", [4, 4], 1.0), [np.array([4, 4], "i"), np.array(1, "f")]
    assert shapes.evaluate(fill, inputs)[0].sum() == 16
    monkeypatch.setattr(limits, "MAX_FOLDED_BYTES", 63)
    assert shapes.evaluate(fill, inputs) is None


@pytest.mark.parametrize("seed", range(4))
def test_any_attrs_and_inputs_give_a_result_or_an_error(seed):
    from tfmsg.shapes._operands import RULES

    infer_shapes(Graph())  # This loads the rules.
    rng, registry = random.Random(seed), tfmsg.OpRegistry()
    numbers = [-(2**40), -2, -1, 0, 0, 1, 1, 2, 2, 3, 4, 2**40]
    g = Graph()
    for shape in (None, [], [None], [2], [2, 2], [None, 3, 2], [1, 4, 4, None], [0, 2]):
        source(g, shape, None, "int32")
    for shape in ([], [], [], [1], [2], [2], [4], [2, 2], [0]):
        g.constant(np.resize(rng.choices(numbers, k=4), shape), "int64")
    message, names = g.to_message().proto, [node.name for node in g]
    for op in sorted(op for op in RULES if op in registry):
        definition = registry[op].proto
        count = len(definition.input_arg) + rng.choice([0, 0, 0, 1, -1])
        node = message.node.add(name=op + "_", op=op, input=rng.choices(names, k=max(count, 0)))
        for attr in definition.attr:
            if attr.type == "int":
                node.attr[attr.name].i = rng.choice(numbers)
            elif attr.type == "list(int)":
                node.attr[attr.name].list.i.extend(rng.choices(numbers, k=rng.choice([0, 2, 4, 4])))
            elif attr.type == "type":
                node.attr[attr.name].type = rng.choice([0, 1, 3, 7, 9, 20, 77])
    inference = shapes.infer(Graph(message))
    assert inference.failures
    for node in inference.graph:
        for value in node.outputs:
            assert all(size is None or size >= 0 for size in inference.shape(value).dims or ())


def test_an_empty_constant_has_no_elements():
    graph = b"""
      node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
      node { name: "shape" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
             attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape { dim {} } } } } }
      node { name: "y" op: "Reshape" input: "x" input: "shape"
             attr { key: "T" value { type: DT_FLOAT } } }"""
    assert tfmsg.infer_shapes(graph)["y:0"].shape.dims == ()
