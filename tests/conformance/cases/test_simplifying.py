"""Simplifying and inlining keep what a model computes, at the edges of each rewrite's condition."""

import contextlib
import sys

import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow.python.framework import function as legacy

import tfmsg
from tests.conformance.cases.support import (
    assert_simplified_alike,
    call_signature,
    may_refuse,
    run,
    v1,
)


def test_simplify_makes_a_float16_gelu_convertible():
    """With mixed_float16, the `keras` pass leaves Erfc, for which ONNX has no op."""
    import keras
    import onnxruntime
    import tf2onnx

    dense = keras.layers.Dense(8, activation="gelu", dtype="mixed_float16")
    model = keras.Sequential([keras.Input((4,), name="x"), dense, keras.layers.Dense(2)])
    model.export("m", verbose=False)
    frozen = tfmsg.freeze("m", simplify=True)
    graph = v1.GraphDef.FromString(frozen.SerializeToString())
    onnx, _ = tf2onnx.convert.from_graph_def(
        graph, input_names=["x:0"], output_names=["output_0:0"], opset=17
    )
    x = np.ones((2, 4), "float32")
    (got,) = onnxruntime.InferenceSession(onnx.SerializeToString()).run(None, {"x:0": x})
    np.testing.assert_allclose(got, call_signature("m", "serving_default", x), atol=2e-2)


def test_the_log_of_a_normal_distribution_keeps_its_tail():
    with tf.Graph().as_default() as graph:
        tf.math.log(0.5 * tf.math.erfc(-v1.placeholder(tf.float32, [None], "x") * 0.70710678), "y")
    want = run(graph.as_graph_def(), "y:0", {"x:0": [-6, -5, 0]})
    assert_allclose(
        run(
            tfmsg.freeze(graph.as_graph_def(), outputs="y", simplify=True),
            "y:0",
            {"x:0": [-6, -5, 0]},
        ),
        want,
        rtol=1e-4,
    )


def test_freezing_keeps_a_custom_gradient_that_the_graph_uses():
    gradient = legacy.Defun(tf.float32, tf.float32, func_name="Hundredfold")(lambda a, dy: dy * 100)
    inner = legacy.Defun(tf.float32, func_name="Inner", grad_func=gradient)(lambda a: a * a)
    outer = legacy.Defun(tf.float32, func_name="Outer")(lambda a: inner(a) + a)
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [], "x")
        tf.identity(tf.gradients(outer(x), x)[0], "y")
    want = run(graph.as_graph_def(), "y:0", {"x:0": 3})
    with may_refuse():
        assert run(tfmsg.freeze(graph.as_graph_def(), outputs="y"), "y:0", {"x:0": 3}) == want


def test_simplifying_keeps_a_stop_gradient_that_the_graph_uses():
    f = legacy.Defun(tf.float32, func_name="Half")(lambda a: a * tf.stop_gradient(a))
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [], "x")
        tf.identity(tf.gradients(f(x), x)[0], "y")
    with may_refuse():
        assert_simplified_alike(graph, 3)


def test_a_convolution_that_may_have_groups_still_runs():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None] * 4, "x")
        tf.identity(
            tf.nn.conv2d(x, np.ones((1, 1, 2, 4), "f"), 1, "SAME") * 2.0 + np.arange(4, dtype="f"),
            "y",
        )
    assert_simplified_alike(graph, np.ones((1, 3, 3, 4)))


def test_a_bias_keeps_its_axis_after_a_product_of_unknown_rank():
    with tf.Graph().as_default() as graph:
        product = tf.matmul(v1.placeholder(tf.float32, None, "x"), np.eye(2, dtype="f"))
        tf.identity(tf.nn.bias_add(product, [10.0, 20.0], "NCHW") * 2, "y")
    assert_simplified_alike(graph, np.ones((1, 2, 2)))


def test_folded_weights_do_not_underflow():
    with tf.Graph().as_default() as graph:
        tf.matmul(
            v1.placeholder(tf.float32, [None, 2], "x") * 1e-30,
            np.eye(2, dtype="f") * np.float32(1e-10),
            name="y",
        )
    assert_simplified_alike(graph, [[1e30, 1e35]])


def test_an_op_in_place_keeps_a_tensor_of_its_own():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [1, 2], "x")
        tf.add(tf.raw_ops.InplaceAdd(x=x * tf.ones([1, 2]), i=[0], v=[[1.0, 1.0]]), x, "y")
    assert_simplified_alike(graph, np.ones((1, 2)))


def test_simplifying_does_not_rest_on_a_shape_that_nothing_checks():
    with tf.Graph().as_default() as graph:
        rows = tf.nn.relu(v1.placeholder(tf.float32, [None, None], "x"))
        rows.set_shape([None, 4])
        tf.identity(tf.reduce_sum(rows, 1) / tf.cast(tf.shape(rows)[1], tf.float32), "y")
    with contextlib.suppress(
        tfmsg.Error, tf.errors.InvalidArgumentError
    ):  # It may check the shape as it runs.
        assert_simplified_alike(graph, np.ones((1, 8)))


def test_simplify_of_a_chain_of_branches_is_not_quadratic():
    """Each condition is known only once the branch before it is taken. This counts calls."""

    def calls(count):
        with tf.Graph().as_default() as graph:
            x = v1.placeholder(tf.float32, [2, 2], "x")
            for _ in range(count):
                rank = tf.raw_ops.Rank(input=x)
                x = tf.cond(
                    tf.equal(rank, 2), lambda x=x: tf.tanh(x), lambda x=x: tf.expand_dims(x, 0)
                )
        model, seen = tfmsg.load(graph.as_graph_def().SerializeToString()), [0]
        tfmsg.simplify(model)
        sys.setprofile(lambda *_: seen.__setitem__(0, seen[0] + 1))
        try:
            tfmsg.simplify(model)
        finally:
            sys.setprofile(None)
        return seen[0]

    assert calls(10) * 14 >= calls(80)  # Eight times the branches.
