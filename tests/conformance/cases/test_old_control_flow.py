"""Edits at the odd places of TensorFlow 1 loops: their conditions, their starts and their ends."""

import pytest
import tensorflow as tf

import tfmsg
from tests.conformance.cases.support import run, v1
from tests.conformance.cases.test_graph_edits import nested_flow, old_graph, plain_loop

CONFIG = v1.ConfigProto(operation_timeout_in_ms=20_000)


def branch_in_condition(x):
    def condition(i, a):
        return tf.cond(i < 1, lambda: tf.abs(a, "seen") < 100, lambda: i < 3)

    return tf.while_loop(condition, lambda i, a: (i + 1, a * 2), (0, x))[1]


@pytest.mark.parametrize(
    ("tensor", "values"),
    [
        ("while/Enter_1", [3]),
        ("while/Merge_1:0", [3, 6, 12, 24]),
        ("while/Switch_1:0", [24]),
        ("while/Switch_1:1", [3, 6, 12]),
        ("seen", [3]),
    ],
)
def test_an_assertion_sees_each_value_of_its_tensor_and_no_other(tensor, values):
    original = old_graph(branch_in_condition)
    graph = tfmsg.Graph()
    body = graph.functions.add(tfmsg.graph_to_function(original, "f", ["x"], ["y"]))
    value, banned = body.value(tensor), body.add_argument("banned", "float32")
    body.add("Assert", body.add("NotEqual", value, banned), [value])
    fed = graph.add("Placeholder", dtype="float32", shape=[], name="banned")
    graph.add("PartitionedCall", [graph.constant(3.0), fed], f="f", name="y")
    for number in 3, 6, 12, 24, 48:
        if number in values:
            with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
                run(graph.to_message(), "y:0", {"banned:0": number}, CONFIG)
        else:
            assert run(graph.to_message(), "y:0", {"banned:0": number}, CONFIG) == 24


def test_a_node_that_could_never_run_is_refused():
    graph = tfmsg.Graph(old_graph(nested_flow))
    before, act, other_side = graph.to_message(), graph.value("act"), graph.value("sub")
    with pytest.raises(tfmsg.InvalidArgumentError, match="another branch"):
        graph.add("Mul", act, other_side)
    with pytest.raises(tfmsg.InvalidArgumentError, match="another branch"):
        graph.add("Neg", act, control_inputs=[graph["cond/Neg"]])
    with pytest.raises(tfmsg.InvalidArgumentError, match="another branch"):
        act.producer.control_inputs.append(other_side.producer)
    assert graph.to_message() == before


def test_the_start_of_a_loop_variable_cannot_be_used_on_later_trips():
    graph = tfmsg.Graph(old_graph(plain_loop))
    before, act, start = graph.to_message(), graph.value("act"), graph.value("while/Enter_1")
    with pytest.raises(tfmsg.InvalidArgumentError, match="first trip"):
        graph.add("Mul", act, start)
    with pytest.raises(tfmsg.InvalidArgumentError, match="first trip"):
        act.replace_all_uses_with(start)
    assert graph.to_message() == before
    start.replace_all_uses_with(graph.add("Mul", start, 2.0))
    assert run(graph.to_message(), "y:0", {"x:0": 1}, CONFIG) == 2 + 3
