"""Rewritten graphs compute what TensorFlow computes, in loops and branches and with state."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import tfmsg
from tests.conformance import converters, loaders
from tests.conformance.cases.support import (
    command,
    old_control_flow,
    run,
    save_function,
    served,
    v1,
)
from tfmsg import Value, raw_ops as op

EXAMPLES = Path(__file__).parents[3] / "examples"
X = np.array([[0.5, -1, 2], [-0.0, 3, -4]], "float32")


def spell_out_tanh(value):
    match value:
        case Value("Tanh", [x]):
            return 2 * op.Sigmoid(x * (op.Const(value=1.0) + 1)) - 1


def cancel_negations(value):
    match value:
        case Value("Neg", [Value("Neg", [x])]):
            return x


def zero_difference(value):
    """The replacement takes no value from the loop or the branch that it must be in."""
    match value:
        case Value("Sub", [x, y]) if x is y:
            return op.Fill([2, 3], 0.0)


@pytest.mark.parametrize("seed", range(20))
def test_rules_keep_tensorflow_1_loops_and_branches(seed):
    rng = np.random.default_rng(seed)

    def program(x, outer, depth):
        for step in rng.integers(6 if depth else 4, size=3):
            if step < 4:
                x = [tf.tanh(x), -tf.negative(x), x - x, x + tf.tanh(outer)][step]
            elif step == 4:
                side = lambda x=x: program(x, outer, depth - 1)  # noqa: E731
                x = tf.cond(tf.reduce_sum(x) > 0, side, side)
            else:
                body = lambda i, y: (i + 1, program(y, outer, depth - 1))  # noqa: E731
                x = tf.while_loop(lambda i, _: i < 2, body, [0, x])[1]
        return x

    with tf.Graph().as_default() as original, old_control_flow():
        x = v1.placeholder(tf.float32, [2, 3], name="x")
        tf.add(program(program(x, x, 2), x, 2), x, name="y")
    graph = tfmsg.Graph(original.as_graph_def(add_shapes=True))
    assert graph.rewrite(spell_out_tanh, cancel_negations, zero_difference)
    assert not graph.find("Tanh")
    for x in X, -X:
        want = run(original.as_graph_def(), "y:0", {"x:0": x})
        assert_allclose(run(graph.to_message(), "y:0", {"x:0": x}), want, atol=1e-5)


@pytest.mark.parametrize("is_declared", [False, True])
def test_nodes_that_are_inserted_after_outputs_are_fetched_by_the_old_names(is_declared):
    def build(double):
        with tf.Graph().as_default() as graph, old_control_flow():
            x = v1.placeholder(tf.float32, [2, 3], name="x")
            body = lambda i, y: (i + 1, double(tf.tanh(y)))  # noqa: E731
            y = tf.while_loop(lambda i, _: i < 2, body, [0, x])[1]
            best, indices = tf.math.top_k(x, 2, name="top")
            outputs = double(tf.tanh(y, name="y")), double(best), double(indices)
        return graph.as_graph_def(add_shapes=True), [each.name for each in outputs]

    def double(value):
        return value * 2 if value.op == "Tanh" else [each * 2 for each in value.producer.outputs]

    original, names = build(lambda x: x)
    graph = tfmsg.Graph(original)
    if is_declared:
        graph.outputs.update({name: graph.value(name) for name in names})
    graph.rewrite(double, op=["Tanh", "TopKV2"], once=True)
    wanted = run(*build(lambda x: x * 2), {"x:0": X})
    for got, want in zip(run(graph.to_message(), names, {"x:0": X}), wanted, strict=True):
        assert_allclose(got, want, rtol=1e-6)


def test_a_new_random_op_in_a_loop_draws_on_each_trip():
    with tf.Graph().as_default() as original, old_control_flow():
        _, *last_two = tf.while_loop(
            lambda i, *_: i < 2, lambda i, _, b: (i + 1, b, tf.sin(b)), [0, 0.0, 0.0]
        )
        tf.stack(last_two, name="y")
    graph = tfmsg.Graph(original.as_graph_def())
    shape = np.zeros(0, "int32")
    graph.rewrite(lambda _: op.RandomUniform(shape, dtype="float32", seed=1) + 1, op="Sin")
    first, second = run(graph.to_message(), "y:0")
    assert first != second


def test_reads_and_writes_keep_their_order():
    v = tf.Variable(1.0)

    def function(x):
        v.assign(2.0)
        before = tf.tanh(-tf.negative(v))
        v.assign(x)
        return {"y": before + tf.tanh(v)}

    save_function("m", function, tf.TensorSpec([], name="x"), v=v)
    model = tfmsg.load("m")
    with model.edit() as edit:
        assert edit.graph.rewrite(spell_out_tanh, cancel_negations) >= 3
    model.save("new")
    assert_allclose(served("new", np.float32(0.5)), served("m", np.float32(0.5)), rtol=1e-5)


def test_the_example_pass_keeps_the_results():
    subprocess.run(
        [sys.executable, EXAMPLES / "custom_pass.py", EXAMPLES / "model", "m"], check=True
    )
    key, feeds = "serving_default", {"features": X}
    for runner in loaders.RUNNERS:
        want = runner(EXAMPLES / "model", ["serve"], key, feeds)
        for name, got in runner("m", ["serve"], key, feeds).items():
            assert_allclose(got, want[name], rtol=1e-5)


def floor_dropout(x, keep_prob):
    """As TensorFlow wrote it up to 1.12."""
    noise = tf.random.uniform(tf.shape(x)) * 1.0 + 0.0
    return x / keep_prob * tf.floor(keep_prob + noise)


def cast_dropout(x, keep_prob):
    """As TensorFlow 1.15 wrote it."""
    mask = tf.random.uniform(tf.shape(x)) >= 1 - keep_prob
    return x * (1 / keep_prob) * tf.cast(mask, x.dtype)


DROPOUTS = [
    floor_dropout,
    cast_dropout,
    lambda x, keep_prob: tf.nn.dropout(x, 1 - keep_prob),
    lambda x, keep_prob: tf.nn.experimental.stateless_dropout(x, 1 - keep_prob, [1, 2]),
]


def frozen_dropout(dropout, shape, keep_prob):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, shape, name="x")
        tf.negative(dropout(x, v1.placeholder(tf.float32, [], name="keep_prob")), name="y")
    return tfmsg.simplify(graph.as_graph_def(), "y", values={"keep_prob": keep_prob})


@pytest.mark.parametrize("shape", [[2, 3], [None, 3], None])
@pytest.mark.parametrize("dropout", DROPOUTS)
def test_dropout_that_is_off_goes(dropout, shape):
    result = frozen_dropout(dropout, shape, 1)
    assert set(result.ops) == {"Placeholder", "Neg"}
    assert_array_equal(run(result.message, "y:0", {"x:0": X}), -X)


@pytest.mark.parametrize("dropout", DROPOUTS)
def test_dropout_that_is_on_stays(dropout):
    assert any("RandomUniform" in name for name in frozen_dropout(dropout, [None, 3], 0.999).ops)


@pytest.mark.parametrize("dropout", DROPOUTS)
def test_opencv_runs_a_frozen_graph_whose_dropout_is_off(dropout):
    rng = np.random.default_rng(0)
    images = rng.normal(size=(2, 6, 6, 3)).astype("float32")
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 6, 6, 3], name="x")
        keep_prob = v1.placeholder(tf.float32, [], name="keep_prob")
        first, second = (tf.Variable(rng.normal(size=(3, 3, 3, 3)).astype("f")) for _ in range(2))
        hidden = dropout(tf.nn.relu(tf.nn.conv2d(x, first, 1, "SAME")), keep_prob)
        y = tf.nn.conv2d(hidden, second, 1, "SAME", name="y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, "./model")
        want = session.run(y, {x: images, keep_prob: 1})

    options = "--to", "y", "--set", "keep_prob=1", "--simplify"
    status, printed = command("freeze", "model.meta", *options, "-o", "frozen.pb")
    assert status == 0, printed
    (got,) = converters.run_opencv(tfmsg.load("frozen.pb").message, {"x:0": images}, ["y:0"])
    assert_allclose(got, want, atol=1e-4)


def test_a_mask_that_broadcasts_keeps_its_shape():
    def dropout(x, keep_prob):
        return x * tf.floor(keep_prob + tf.random.uniform([4, 1, 1]))

    result = frozen_dropout(dropout, [None, 3], 1)
    assert "RandomUniform" not in result.ops
    assert_array_equal(run(result.message, "y:0", {"x:0": X}), np.broadcast_to(-X, [4, 2, 3]))
