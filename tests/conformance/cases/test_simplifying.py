"""Simplifying and inlining keep what a model computes, at the edges of each rewrite's condition."""

import contextlib
import sys

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow.python.framework import function as legacy

import tfmsg
from tests.conformance.cases.support import (
    assert_simplified_alike,
    call_signature,
    old_control_flow,
    run,
    serve_in_session,
    served,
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
    assert run(tfmsg.freeze(graph.as_graph_def(), outputs="y"), "y:0", {"x:0": 3}) == want


def test_simplifying_keeps_a_stop_gradient_that_the_graph_uses():
    f = legacy.Defun(tf.float32, func_name="Half")(lambda a: a * tf.stop_gradient(a))
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [], "x")
        tf.identity(tf.gradients(f(x), x)[0], "y")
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


def branch_on_rank(x):
    rank = tf.raw_ops.Rank(input=x)
    return tf.cond(tf.equal(rank, 2), lambda: tf.tanh(x), lambda: tf.expand_dims(x, 0))


def case_on_rank(x):
    index = tf.raw_ops.Rank(input=x) - 2
    return tf.switch_case(index, [lambda: tf.tanh(x), lambda: tf.expand_dims(x, 0)])


def branch_on_int16(x):
    rank = tf.cast(tf.raw_ops.Rank(input=x), tf.int16)
    return tf.cond(tf.equal(rank, 2), lambda: tf.tanh(x), lambda: tf.expand_dims(x, 0))


def branch_on_a_table(x):
    entry = tf.gather(np.arange(1000), tf.raw_ops.Rank(input=x))
    return tf.cond(tf.equal(entry, 2), lambda: tf.tanh(x), lambda: tf.expand_dims(x, 0))


@pytest.mark.parametrize("style", [contextlib.nullcontext, old_control_flow])
def test_a_condition_in_a_loop_is_not_computed_from_the_first_trip(style):
    def step(i, x):
        return i + 1, tf.cond(tf.equal(i, 0), lambda: x + 1, lambda: x * 3)

    def build(x):
        with style():
            start = tf.cast(tf.constant(0), tf.int16)
            return tf.while_loop(lambda i, _: i < 3, step, (start, x))[1]

    assert_jobs_keep(build, np.float32([1, 2]))


def test_a_condition_is_not_computed_through_a_tensor_that_is_fed():
    with tf.Graph().as_default() as graph:
        level = tf.cast(tf.constant(0), tf.int16, "level")
        tf.identity(tf.cond(tf.equal(level, 0), lambda: 1.0, lambda: 2.0), "y")
        v1.saved_model.simple_save(
            v1.Session(), "m", {"x": level}, {"y": graph.get_tensor_by_name("y:0")}
        )
    tfmsg.simplify("m").save("simple")
    assert serve_in_session("simple", {"x": np.int16(1)})["y"] == 2


@pytest.mark.parametrize(
    ("step", "style"),
    [
        (branch_on_rank, contextlib.nullcontext),
        (case_on_rank, contextlib.nullcontext),
        (branch_on_rank, old_control_flow),
        (branch_on_int16, contextlib.nullcontext),
        (branch_on_a_table, contextlib.nullcontext),
        (branch_on_int16, old_control_flow),
    ],
    ids=["If", "Case", "Switch", "If on int16", "If on a table", "Switch on int16"],
)
def test_simplify_of_a_chain_of_branches_is_not_quadratic(step, style):
    """Each condition is known only once the branch before it is taken. This counts calls."""

    def calls(count):
        with style(), tf.Graph().as_default() as graph:
            x = v1.placeholder(tf.float32, [2, 2], "x")
            for _ in range(count):
                x = step(x)
        model, seen = tfmsg.load(graph.as_graph_def().SerializeToString()), [0]
        assert "ExpandDims" not in tfmsg.simplify(model).ops
        sys.setprofile(lambda *_: seen.__setitem__(0, seen[0] + 1))
        try:
            tfmsg.simplify(model)
        finally:
            sys.setprofile(None)
        return seen[0]

    assert calls(10) * 14 >= calls(80)  # Eight times the branches.


def run_as_written(graph_def, feeds):
    """Return `y` without TensorFlow's optimizer, which takes the liberties that are tested for."""
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    return run(graph_def, "y:0", feeds, config)


def assert_jobs_keep(build, x, shape=None):
    """Compare `build(x)` before and after freezing and simplifying, and return the last graph."""
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(tf.float32, shape or np.shape(x), "x")), "y")
    original = graph.as_graph_def(add_shapes=True)
    want = run_as_written(original, {"x:0": x})
    for simplify in False, True:
        frozen = tfmsg.freeze(original, outputs="y", simplify=simplify)
        assert_allclose(run_as_written(frozen, {"x:0": x}), want, rtol=1e-5, strict=True)
    return frozen


EYE = np.eye(2, dtype="f")
AFTER_A_LAYER = {
    "negated zero": (lambda x: 1 / (x @ EYE * -1), [[0, 1]]),
    "negated sum": (lambda x: 1 / ((x @ EYE + 1) * -1), [[-1, 1]]),
    "times zero": (lambda x: 1 / (x @ EYE * 0), [[-1, 1]]),
    "plus zero": (lambda x: 1 / (x @ EYE * -1 + 0), [[0, 1]]),
    "underflow": (lambda x: x @ (EYE * 1e-30) * 1e-10, [[1e30, 1e35]]),
    "subnormal weight": (lambda x: x @ (EYE * 1e-40) * 1e5, [[1e30, 1e35]]),
    "overflow": (lambda x: x @ (EYE * 1e30) * 1e-30, [[1, 1e10]]),
    "cancelled sum": (lambda x: x @ np.ones((2, 2), "f") * 1e30, [[1e10, -1e10]]),
    "rounding": (lambda x: x @ EYE + 12582912 - 12582912, [[0.3, 1.7]]),
}


@pytest.mark.parametrize("case", AFTER_A_LAYER)
def test_folding_into_weights_changes_only_the_rounding(case):
    assert_jobs_keep(*AFTER_A_LAYER[case])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_a_gelu_of_any_float_type_uses_erf(dtype):
    with tf.Graph().as_default() as graph:
        x = tf.cast(v1.placeholder(tf.float32, [None], "x"), dtype)
        tf.identity(tf.cast(tf.nn.gelu(x), tf.float32), "y")
    frozen = tfmsg.freeze(graph.as_graph_def(), outputs="y", simplify=True)
    feeds = {"x:0": np.linspace(-6, 6, 49)}
    assert "Erfc" not in frozen.ops
    assert_allclose(
        run(frozen, "y:0", feeds), run(graph.as_graph_def(), "y:0", feeds), rtol=1e-2, atol=1e-6
    )


def add_in_place(x):
    return tf.raw_ops.InplaceAdd(x=x, i=[0], v=[[1.0, 1.0]])


def after(first, build):
    with tf.control_dependencies([first]):
        return build()


def twins_behind_views(x):
    written = add_in_place(tf.reshape(tf.reshape(tf.tanh(x), [2]), [1, 2]))
    return after(written, lambda: tf.tanh(x)) + written


def twins_of_which_one_is_read_later(x):
    first, second = tf.tanh(x), tf.tanh(x)
    written = add_in_place(tf.identity(tf.stop_gradient(first)))
    return after(written, lambda: second + written)


def copy_before_the_write(x):
    own = tf.tanh(x)
    copy = own * 1
    return after(tf.identity(copy), lambda: add_in_place(own)) + copy


def write_within_a_branch(x):
    own = x * tf.ones([1, 2])
    return tf.cond(x[0, 0] > 0, lambda: add_in_place(own), lambda: own) + x


def write_to_the_result_of_a_branch(x):
    own = tf.cond(x[0, 0] > 0, lambda: x * tf.ones([1, 2]), lambda: -x)
    return add_in_place(own) + x


def write_to_a_computed_constant(x):
    return add_in_place(tf.fill([1, 2], 2.0) * 3) + tf.constant([[6.0, 6.0]]) * x


@pytest.mark.parametrize(
    "build",
    [
        twins_behind_views,
        twins_of_which_one_is_read_later,
        copy_before_the_write,
        write_within_a_branch,
        write_to_the_result_of_a_branch,
        write_to_a_computed_constant,
    ],
)
def test_no_other_tensor_sees_a_write_in_place(build):
    assert_jobs_keep(build, [[0.5, 2]])


def with_shape(x, shape):
    x = tf.nn.relu(x)
    x.set_shape(shape)
    return x


def columns(x):
    return tf.raw_ops.Shape(input=x)[1]


def shape_of_an_argument(x):
    x = with_shape(x, [None, 4])
    return tf.cond(x[0, 0] > 0, lambda: columns(x), lambda: -columns(x))


def shape_of_a_loop_variable(x):
    def body(z):
        return [with_shape(tf.tile(z, tf.stack([1, tf.cast(x[0, 0], tf.int32)])), [None, 4])]

    start = tf.ones([1, 4])
    (grown,) = tf.while_loop(
        lambda z: tf.reduce_sum(z) < 10, body, [start], [tf.TensorShape([None, 4])]
    )
    return columns(grown)


def shape_that_a_branch_refutes(x):
    wide = tf.cond(tf.constant(True), lambda: tf.ones([1, 8]) * x[0, 0], lambda: x)
    return tf.reduce_sum(with_shape(wide, [None, 4]))


@pytest.mark.parametrize(
    "build", [shape_of_an_argument, shape_of_a_loop_variable, shape_that_a_branch_refutes]
)
def test_a_false_recorded_shape_changes_nothing(build):
    assert_jobs_keep(build, np.full((1, 8), 2), [None, None])


def test_a_variable_may_outgrow_its_shape():
    with tf.Graph().as_default() as graph:
        variable = tf.raw_ops.VariableV2(shape=[1, 2], dtype=tf.float32)
        x = v1.placeholder(tf.float32, [None, None], "x")
        write = tf.raw_ops.Assign(ref=variable, value=x, validate_shape=False)
        tf.identity(after(write, lambda: columns(variable)), "y")
    simplified, feeds = tfmsg.simplify(graph.as_graph_def(), "y").message, {"x:0": np.ones((1, 5))}
    assert run_as_written(simplified, feeds) == run_as_written(graph.as_graph_def(), feeds)


def test_a_constant_that_a_signature_feeds_has_neither_its_value_nor_its_shape():
    with tf.Graph().as_default(), v1.Session() as session:
        x = tf.constant([1.0, 1.0])
        y = tf.reduce_sum(x * 3) / tf.cast(tf.raw_ops.Size(input=x), tf.float32)
        v1.saved_model.simple_save(session, "m", {"x": x}, {"y": y})
    tfmsg.simplify("m").save("out")
    assert served("out", np.float32([2, 5])) == served("m", np.float32([2, 5]))
    assert tfmsg.load("out").ops["Size"] == 1  # A server takes a tensor of any shape.


def test_an_assertion_still_runs_when_a_tensor_after_it_is_fed():
    with tf.Graph().as_default(), v1.Session() as session:
        limit = v1.placeholder(tf.float32, [], "limit")
        check = tf.raw_ops.Assert(condition=limit > 0, data=[limit])
        x = after(check, lambda: tf.identity(1.0))
        y = after(check, lambda: tf.add(x, limit, "y"))
        v1.saved_model.simple_save(session, "m", {"x": x, "limit": limit}, {"y": y})
    tfmsg.simplify("m").save("out")
    for folder in "m", "out":
        with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
            run_as_written(tfmsg.load(folder).graph, {x.name: 2, "limit:0": -1})


def test_freezing_keeps_a_check_that_only_a_control_edge_leads_to():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None], "x")
        after(tf.identity(tf.ensure_shape(x, [2])), lambda: tf.negative(x, "y"))
    for graph_def in graph.as_graph_def(), tfmsg.freeze(graph.as_graph_def(), outputs="y"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="not compatible"):
            run_as_written(graph_def, {"x:0": [1, 2, 3]})


@pytest.mark.parametrize("job", ["inline", "freeze", "simplify"])
def test_gradients_hold_at_any_depth_of_calls(job):
    gradient = legacy.Defun(tf.float32, tf.float32, func_name="Tenfold")(lambda a, dy: dy * 10)
    inner = legacy.Defun(tf.float32, func_name="Squared", grad_func=gradient)(lambda a: a * a)
    middle = legacy.Defun(tf.float32, func_name="Middle")(lambda a: inner(a) * a)
    outer = legacy.Defun(tf.float32, func_name="Top")(lambda a: middle(a) + a)
    slope = legacy.Defun(tf.float32, func_name="Slope")(lambda a: tf.gradients(outer(a), a)[0])
    with tf.Graph().as_default() as graph:
        tf.identity(slope(v1.placeholder(tf.float32, [], "x")), "y")
    original = graph.as_graph_def()
    result = {
        "inline": lambda: tfmsg.inline(original),
        "freeze": lambda: tfmsg.freeze(original, outputs="y", simplify=True),
        "simplify": lambda: tfmsg.simplify(original, "y").message,
    }[job]()
    assert run_as_written(result, {"x:0": 3}) == run_as_written(original, {"x:0": 3}) == 40
