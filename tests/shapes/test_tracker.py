"""`Value.shape` follows every edit, and infers no more than it has to."""

import contextlib
import random

import numpy as np
import pytest

import tfmsg
from tests.shapes.test_infer import dense, function, loop, source
from tfmsg import Graph, shapes
from tfmsg.schema import pb
from tfmsg.shapes._engine import InferenceRun


def test_a_shape_follows_attrs_constants_ops_and_inputs():
    g = dense()
    y = g.value("y")
    assert y.shape == [None, 4]
    g["x"].attrs["shape"] = [5, 3]
    assert y.shape == [5, 4]
    g["product"].inputs[1].constant = np.ones((3, 6))
    assert y.shape == [5, 6]
    g["y"].op = "Shape"
    assert y.shape == [2]
    g["y"].inputs[0] = g.constant([[[1.0]]])
    assert y.shape == [3]


def test_a_shape_follows_an_edit_in_a_function():
    g = loop(lambda body, x: body.add("Tile", x, [1, 1], name="tile"))
    assert g.value("y").shape == [2, 3]
    g.functions["body"]["tile"].inputs[1].constant = [1, 2]
    assert g.value("y").shape == [2, None]


def test_a_function_goes_by_the_shapes_of_its_arguments():
    body, _ = function(Graph(), "f", "int32")
    assert body.add("Neg", body.add_argument("x", "float32", [None, 2])).outputs[0].shape == [
        None,
        2,
    ]


def test_only_what_follows_a_contradiction_raises_and_only_until_it_is_mended():
    g = dense([2, 5])
    with pytest.raises(tfmsg.InvalidArgumentError, match=r"'product'.*\[2,5\], \[3,4\]"):
        _ = g.value("y").shape
    assert g.value("x").shape == [2, 5]
    g["x"].attrs["shape"] = [2, 3]
    assert g.value("y").shape == [2, 4]


@pytest.mark.parametrize("seed", range(20))
def test_after_any_edits_the_shapes_are_those_of_a_fresh_inference(seed):
    rng, g = random.Random(seed), Graph()
    g.add("Shape", source(g, [None, 2]))

    def pick():
        return rng.choice([node for node in g if node.outputs[0].dtype == tfmsg.DT_FLOAT])

    edits = [
        lambda: g.add(rng.choice(["Neg", "Softmax", "L2Loss"]), pick()),
        lambda: g.add("ExpandDims", pick(), rng.choice([0, -1])),
        lambda: g.add("Fill", g.add("Shape", pick()), 1.0),
        lambda: g.add("AddV2", pick(), pick()),
        lambda: pick().outputs[0].replace_all_uses_with(pick()),
        lambda: g.replace(pick(), source(g, rng.choice([[2], [3, 1]]), None)),
        lambda: g.bypass(pick()),
        lambda: setattr(pick(), "op", "L2Loss"),
    ]
    for _ in range(60):
        with contextlib.suppress(tfmsg.Error):
            rng.choice(edits)()
        fresh = shapes.infer(Graph(g))
        for node in rng.choices(list(g), k=3):
            try:
                assert node.outputs[0].shape == fresh.shape(fresh.graph.value(node.name))
            except tfmsg.InvalidArgumentError:
                assert fresh.contradiction()


@pytest.mark.parametrize("order", [1, -1])
def test_asking_and_editing_at_each_node_visits_each_a_few_times(order, monkeypatch):
    g, visits, visit = Graph(), [], InferenceRun.visit
    last = source(g, [2])
    for _ in range(200):
        last = g.add("Neg", last)
    monkeypatch.setattr(
        InferenceRun, "visit", lambda run, node: (visits.append(node), visit(run, node))
    )
    for node in g.find("Neg")[::order]:
        assert node.outputs[0].shape == [2]
        g.replace(node, g.add("Tanh", node.inputs[0]))
    assert len(visits) < 3 * len(g)


def test_a_shape_follows_an_edit_in_a_function_that_another_calls():
    g = Graph()
    inner, outer = (g.functions.add(pb.FunctionDef(signature={"name": name})) for name in "fg")
    inner.add_result("y", inner.add("Tile", inner.add_argument("x", "float32"), [1], name="tile"))
    outer.add_result("y", outer.add("f", outer.add_argument("x", "float32")))
    y = g.add("g", source(g, [2])).outputs[0]
    for times in 1, 2, 3:
        inner["tile"].inputs[1].constant = [times]
        assert y.shape == [2 * times]


def test_a_shape_follows_a_function_that_is_added_after_its_call():
    whole = Graph()
    body = whole.functions.add(pb.FunctionDef(signature={"name": "f"}))
    body.add_result("y", body.add("Tile", body.add_argument("x", "float32"), [3]))
    whole.add("PartitionedCall", [source(whole, [2])], f="f", name="y")
    g = Graph(pb.GraphDef(node=whole.to_message().proto.node, versions={"producer": 2000}))
    assert g.value("y").shape.rank is None
    g.functions.add(body.to_message())
    assert g.value("y").shape == [6]


def test_each_argument_is_bound_once_while_more_are_added(monkeypatch):
    body, _ = function(Graph(), "f", "int32")
    bound, bind_one = [], InferenceRun.bind_one
    monkeypatch.setattr(
        InferenceRun, "bind_one", lambda *args: (bound.append(args[1]), bind_one(*args))
    )
    added = []
    for size in range(20):
        added.append(body.add_argument(f"x{size}", "float32", [size]))
        assert body.add("Neg", added[-1]).outputs[0].shape == [size]
    assert bound == added


def test_tracing_many_branches_visits_each_node_a_few_times(monkeypatch):
    def branches(x, flag):
        for _ in range(50):
            x = tfmsg.cond(flag, lambda x=x: x + x, lambda x=x: x * x)
        return x

    visits, visit = [], InferenceRun.visit
    monkeypatch.setattr(
        InferenceRun, "visit", lambda run, node: (visits.append(node), visit(run, node))
    )
    g = tfmsg.trace(branches, [tfmsg.TensorSpec([2]), tfmsg.TensorSpec([], "bool")])
    assert len(visits) < 5 * sum(len(body) for body in g.bodies())
