"""Inference, and what rests on it, claims only what holds in every run."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tfmsg
from tests.conformance.cases.support import (
    assert_simplified_alike,
    command,
    may_refuse,
    old_control_flow,
    run,
    serve_in_session,
    v1,
    write_tfjs,
)


@pytest.mark.parametrize("option", ["from", "set"])
def test_a_cut_at_a_computed_size_leaves_no_stale_shapes(option):
    with tf.Graph().as_default() as graph:
        x, n = v1.placeholder(tf.float32, [2], "x"), tf.identity(tf.constant(3), "n")
        tiled = tf.tile(x, [n])
        tf.identity(tf.reduce_sum(tiled) / tf.cast(tf.raw_ops.Size(input=tiled), tf.float32), "y")
    original, feeds = graph.as_graph_def(add_shapes=True), {"x:0": [1, 3]}
    want = run(original, "y:0", feeds | {"n:0": 5})
    if option == "from":
        frozen = tfmsg.freeze(original, outputs="y", inputs=["n"], simplify=True)
        assert run(frozen, "y:0", feeds | {"n:0": 5}) == want
    else:
        assert run(tfmsg.freeze(original, outputs="y", values={"n": 5}), "y:0", feeds) == want


def test_a_cut_at_a_scale_leaves_no_stale_shapes():
    with tf.Graph().as_default() as graph:
        tf.identity(tf.range(0.0, tf.identity(3.0, "limit")), "y")
    frozen = tfmsg.freeze(graph.as_graph_def(add_shapes=True), outputs="y", values={"limit": 5.0})
    assert run(frozen, "y:0").tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "compute",
    [
        lambda n: n * 1103515245 % 5,
        lambda n: n * 1103515245 // 1103515245 - n,
        lambda n: tf.cast(n * 1103515245 >= 0, tf.int32),
        lambda n: tf.minimum(n * 1103515245, 0),
        lambda n: tf.cast(n * 1103515245, tf.int64) - tf.cast(n, tf.int64) * 1103515245,
    ],
)
def test_a_product_of_sizes_may_wrap(compute):
    with tf.Graph().as_default() as graph:
        tf.identity(compute(tf.shape(v1.placeholder(tf.float32, [None], "x"))[0]), "y")
    assert_simplified_alike(graph, np.ones(3))


def test_a_reshape_of_an_empty_batch_keeps_its_shape():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        tf.reshape(tf.concat([x, x], 0), [tf.shape(x)[0], -1], "y")
    assert_simplified_alike(graph, np.ones((0, 3)))


@pytest.mark.parametrize("shape", [(0, 0, 4), (0, 2, 4), (2, 0, 4), (2, 3, 4)])
def test_a_wildcard_is_inferred_rightly_for_empty_tensors(shape):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, None, 4], "x")
        a, b = tf.shape(x)[0], tf.shape(x)[1]
        shapes = [tf.shape(tf.reshape(x, to)) for to in ([a, -1], [a * b, -1], [b, a, -1])]
        tf.concat([*shapes, [shapes[0][1] - 4 * b]], 0, "y")
    assert_simplified_alike(graph, np.ones(shape))


def test_a_list_does_not_check_the_shape_that_a_read_states():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [2, None], "x")
        rows = tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=[-1])
        row = tf.raw_ops.TensorListGetItem(
            input_handle=rows, index=0, element_shape=[4], element_dtype=tf.float32
        )
        tf.raw_ops.Size(input=row, name="y")
    plain = tf.compat.v1.ConfigProto()
    plain.graph_options.optimizer_options.opt_level = -1
    plain.graph_options.rewrite_options.disable_meta_optimizer = True
    simple = tfmsg.simplify(graph.as_graph_def(), "y").message
    for each in (graph.as_graph_def(), simple):
        assert run(each, "y:0", {"x:0": np.ones((2, 8))}, plain) == 8


def test_a_number_of_columns_that_is_fed_may_make_a_matrix_square():
    with tf.Graph().as_default() as graph:
        columns = v1.placeholder(tf.int32, [], "x")
        tf.linalg.diag([1.0, 2.0, 3.0], "y", k=1, num_cols=columns)
    got = run(graph.as_graph_def(), "y:0", {"x:0": -1})
    assert tfmsg.infer_shapes(graph.as_graph_def())["y:0"].shape.is_compatible_with(got.shape)


def _branch(p, a, b):
    return tf.cond(p, lambda: a, lambda: b)


def _loop(p, a, b):
    return tf.while_loop(lambda done, _: ~done, lambda *_: (True, b), (p, a))[1]


@pytest.mark.parametrize("choose", [_branch, _loop])
@pytest.mark.parametrize("is_old", [False, True])
def test_the_user_of_a_branchs_result_tells_nothing_of_one_side(choose, is_old):
    with tf.Graph().as_default() as graph, old_control_flow() if is_old else graph.as_default():
        a, b = (v1.placeholder(tf.float32, None, name) for name in "ab")
        chosen = choose(v1.placeholder(tf.bool, [], "p"), a, b)
        tf.raw_ops.MatMul(a=chosen, b=tf.ones([3, 2]), name="y")
    feeds = {"a:0": np.ones(5), "b:0": np.ones((1, 3)), "p:0": False}
    got, _ = run(graph.as_graph_def(), ["a:0", "y:0"], feeds)
    assert tfmsg.infer_shapes(graph.as_graph_def())["a:0"].shape.is_compatible_with(got.shape)


def _convolution():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, None, None, 1], "x")
        tf.nn.conv2d(x, np.ones((3, 3, 1, 1), "f"), 1, "VALID", name="y")
    return graph.as_graph_def()


@pytest.mark.parametrize(
    "option",
    [
        {"inputs": {"x": tfmsg.TensorSpec([1, 2, 2, 1], "float32")}},
        {"values": {"x": np.ones((1, 2, 2, 1), "f")}},
    ],
)
def test_an_input_shape_that_is_too_small_for_a_window_is_refused(option):
    with pytest.raises(tfmsg.InvalidArgumentError, match="a window of 3 does not fit in 2"):
        tfmsg.freeze(_convolution(), outputs="y", **option)


def test_check_finds_a_window_that_the_importer_refuses():
    graph = _convolution()
    graph.node[0].attr["shape"].shape.dim[1].size = 2
    with pytest.raises(ValueError, match="Negative dimension"):
        run(graph, "y:0")
    report = tfmsg.check(graph)
    assert [finding.kind for finding in report.errors] == ["shape"]
    assert "shapes" not in report.unchecked


def test_retargeting_does_not_rest_on_a_constant_that_a_signature_feeds():
    with tf.Graph().as_default(), v1.Session() as session:
        band, matrix = tf.constant([0, 0]), np.arange(9, dtype="f").reshape(3, 3)
        y = tf.raw_ops.MatrixDiagPartV3(input=matrix, k=band, padding_value=0.0)
        v1.saved_model.simple_save(session, "m", {"x": band}, {"y": y})
    with may_refuse():
        tfmsg.retarget("m", "1.15").save("out")
        got, want = (serve_in_session(folder, {"x": [0, 1]})["y"] for folder in ("out", "m"))
        assert_allclose(got, want)


def test_inference_does_not_rest_on_a_constant_that_a_signature_feeds():
    with tf.Graph().as_default(), v1.Session() as session:
        n = tf.constant(3)
        v1.saved_model.simple_save(session, "m", {"n": n}, {"y": tf.fill([n], 1.0, "y")})
    served = serve_in_session("m", {"n": 5})["y"]
    assert tfmsg.infer_shapes("m")["y:0"].shape.is_compatible_with(served.shape)


def test_convert_admits_that_it_spelled_out_fused_ops():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        tf.add(x, v1.placeholder(tf.float32, [3], "alpha"), "y")
    graph_def = graph.as_graph_def()
    graph_def.node[-1].op = "Prelu"
    graph_def.node[-1].ClearField("attr")
    with tf.Graph().as_default(), pytest.raises(tf.errors.NotFoundError):
        tf.import_graph_def(graph_def)
    write_tfjs(graph_def, {"outputs": {"y": {"name": "y:0", "dtype": "DT_FLOAT"}}})
    status, text = command("convert", "model.json", "--target", "2.22", "-o", "plain.pb")
    assert status == 0, text
    with tf.Graph().as_default():
        tf.import_graph_def(v1.GraphDef.FromString(Path("plain.pb").read_bytes()))
    assert "needs no change" not in text
