"""Changing or freeing an input's size gives what tracing at the new size gives, or is refused."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from numpy.testing import assert_allclose

import tfmsg
from tests.conformance.cases.support import (
    may_refuse,
    old_control_flow,
    run,
    run_only_output,
    save_function,
    v1,
)

TABLE = np.random.default_rng(0).random((64, 6), "float32")


@pytest.mark.parametrize("last", ["pool", "flatten"])
def test_widening_a_batch_of_one_is_right_or_refused(last):
    layers = keras.layers
    pool = [layers.Reshape((-1, 3)), layers.GlobalAveragePooling1D()]
    tail, steps = (pool, None) if last == "pool" else ([layers.Flatten()], 5)
    model = keras.Sequential([keras.Input((steps, 4)), layers.Dense(6), *tail])
    model.export("m", verbose=False, input_signature=[tf.TensorSpec([1, steps, 4], name="x")])
    x = np.random.default_rng(0).random((3, 5, 4), "float32")
    with may_refuse():
        frozen = tfmsg.freeze("m", inputs={"x": tfmsg.TensorSpec([None, steps, 4], "float32")})
        assert_allclose(run_only_output(frozen, x), model(x).numpy(), atol=1e-5)


def test_a_convolutional_network_takes_any_batch():
    layers = keras.layers
    stack = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.MaxPool2D(), layers.Flatten()]
    model = keras.Sequential([keras.Input((8, 8, 3)), *stack, layers.Dense(2, "softmax")])
    model.export("m", verbose=False, input_signature=[tf.TensorSpec([1, 8, 8, 3], name="x")])
    x = np.random.default_rng(0).random((3, 8, 8, 3), "float32")
    frozen = tfmsg.freeze("m", inputs={"x": [None, 8, 8, 3]}, simplify=True)
    assert_allclose(run_only_output(frozen, x), model(x).numpy(), atol=1e-5)


def _export(library, layer, shape):
    """Save a model of one layer for a batch of one, and return that model."""
    model = library.Sequential([library.Input(shape), layer])
    for weight in model.weights:
        weight.assign(np.random.default_rng(0).random(weight.shape, "float32") - 0.5)
    spec = tf.TensorSpec([1, *shape], name="x")
    variables = [each.value if library is keras else each for each in model.variables]
    save_function("m", lambda x: model(x), spec, weights=variables)
    return model


LAYERS = {
    "Dense": lambda layers: layers.Dense(6),
    "LSTM": lambda layers: layers.LSTM(3),
    "GRU": lambda layers: layers.GRU(1, return_sequences=True),
    "Bidirectional": lambda layers: layers.Bidirectional(layers.SimpleRNN(3)),
    "UpSampling1D": lambda layers: layers.UpSampling1D(),
    "Conv1DTranspose": lambda layers: layers.Conv1DTranspose(3, 3, 2),
}


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_that_was_exported_for_one_example_takes_any_batch(name, library):
    model = _export(library, LAYERS[name](library.layers), (5, 4))
    x = np.random.default_rng(0).random((3, 5, 4), "float32")
    for simplify in False, True:
        frozen = tfmsg.freeze("m", inputs={"x": [None, 5, 4]}, simplify=simplify)
        assert_allclose(run_only_output(frozen, x), model(x).numpy(), atol=1e-5, strict=True)


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_a_resizing_layer_takes_any_image(library):
    layer = library.layers.Resizing(8, 8)
    _export(library, layer, (4, 4, 3))
    x = np.random.default_rng(0).random((1, 7, 9, 3), "float32")
    frozen = tfmsg.freeze("m", inputs={"x": [1, None, None, 3]})
    assert_allclose(run_only_output(frozen, x), layer(x).numpy(), atol=1e-5, strict=True)


def test_layer_normalization_is_not_spread_over_the_batch():
    """Simplifying leaves a Reshape to [1,5,4,1], in which the 1 is not the batch size."""
    _export(tf_keras, tf_keras.layers.LayerNormalization(), (5, 4))
    frozen = tfmsg.freeze("m", simplify=True)
    with pytest.raises(tfmsg.InvalidArgumentError, match="takes its statistics"):
        tfmsg.prune(frozen.to_message(), list(frozen.outputs.values()), {"x": [None, 5, 4]})


def test_a_variable_holds_the_size_of_what_is_written_to_it():
    with tf.Graph().as_default() as graph:
        state, x = tf.Variable(tf.zeros([1, 3])), v1.placeholder(tf.float32, [1, 3], "x")
        tf.identity(state.assign(state + x), "y")
    with pytest.raises(tfmsg.InvalidArgumentError, match="holds the old size"):
        tfmsg.prune(graph.as_graph_def(), "y", {"x": [None, 3]})


def _sum_in_a_loop(x, n):
    return tf.while_loop(lambda i, _: i < n, lambda i, s: (i + 1, s + x[i]), (0, TABLE[:4]))[1]


def _old_loop(x, n):
    with old_control_flow():
        return _sum_in_a_loop(x, n)


def _upsample(x, n):
    return tf.image.resize(x[None], [2 * n, 8])


def _transposed(x, n):
    return tf.nn.conv2d_transpose(x[None], np.ones((2, 2, 1, 6), "f"), [1, 2 * n, 8, 1], 2)


def _by_offsets(x, n):
    best = tf.argmax(x[:, 0], 1, tf.int32)
    return tf.gather(tf.reshape(x, [-1]), tf.range(n) * 24 + best)


def _reshape_twice(x, n):
    shape = tf.constant([n, 24])
    return tf.reshape(x, shape) + tf.reshape(x * x, shape) + tf.fill(shape, 1.0)[0]


def _two_calls(x, n):
    @tf.function(
        input_signature=[tf.TensorSpec(None), tf.TensorSpec([4], tf.int32)], autograph=False
    )
    def enlarge(images, shape):
        return tf.nn.conv2d_transpose(images, np.ones((2, 2, 1, 6), "f"), shape, 2)

    return enlarge(x[:, None], [n, 2, 8, 1]) + enlarge(x[:, None, :1], [n, 2, 1, 1])


def _flatten_in_an_old_loop(x, n):
    def step(i, rows):
        return i + 1, rows + tf.reshape(x, [n, 24])

    with old_control_flow():
        return tf.while_loop(lambda i, _: i < 3, step, (0, tf.reshape(x, [n, 24])))[1]


def _time_major(x):
    return tf.transpose(x, [1, 0, 2])


# Each takes x of the shape [n,4,6], and n as Python knows it while tracing.
HOLDING = {
    "reshape to an inner size": lambda x, n: tf.reshape(_time_major(x), [4, n, 3, 2]),
    "reshape to a row": lambda x, n: tf.reshape(x, [1, 1, n * 24]),
    "reshape with a wildcard": lambda x, n: tf.reshape(x, [n, -1, 3]),
    "reshape of merged axes": lambda x, n: tf.reshape(tf.reshape(x, [-1, 6]), [n, -1, 6]),
    "reshape to a product": lambda x, n: tf.reshape(x, [n * 4, -1]),
    "reshape of an inner axis": lambda x, n: tf.reshape(_time_major(x), [-1, n, 6]),
    "reshape of an inner merged axis": lambda x, n: tf.reshape(
        tf.reshape(_time_major(x), [-1, 6]), [-1, n, 6]
    ),
    "reshape after an unknown op": lambda x, n: tf.reshape(
        tf.numpy_function(np.negative, [x], tf.float32), [n, -1]
    ),
    "fill": lambda x, n: tf.concat([x, tf.fill([n, 1, 6], 2.0)], 1),
    "tile": lambda x, n: tf.concat([x, tf.tile(TABLE[None, :1], [n, 1, 1])], 1),
    "broadcast": lambda x, n: tf.broadcast_to(x, [n, 4, 6]),
    "positions": lambda x, n: x + tf.constant(TABLE)[:n][:, None],
    "range": lambda x, n: x * tf.cast(tf.range(n), tf.float32)[:, None, None],
    "offsets": _by_offsets,
    "noise": lambda x, n: x + tf.random.stateless_normal([n, 4, 6], [1, 2]),
    "slice": lambda x, n: tf.slice(x, [0, 0, 0], [n, 2, 6]),
    "strided slice": lambda x, n: x[:n, 1],
    "last row": lambda x, n: x[n - 1],
    "gather": lambda x, n: tf.gather(x, tf.range(n)[::-1]),
    "gather_nd": lambda x, n: tf.gather_nd(x, [[i, 0] for i in range(n)]),
    "unstack": lambda x, n: tf.add_n(tf.unstack(x)),
    "sort": lambda x, n: tf.math.top_k(tf.transpose(x), n).values,
    "mean": lambda x, n: tf.reduce_sum(x, 0) / n,
    "scatter": lambda x, n: tf.scatter_nd(tf.where(x > 0.5), x[x > 0.5], [n, 4, 6]),
    "mean by a factor": lambda x, n: (1 / n) * tf.reduce_sum(x, 0),
    "mean of a copy": lambda x, n: tf.identity(tf.reduce_sum(x, 0)) / n,
    "sum of shares": lambda x, n: tf.reduce_sum(x / n, 0),
    "loss": lambda x, _: v1.losses.mean_squared_error(x, x * 2),
    "one_hot": lambda x, n: tf.one_hot(tf.argmax(x, 0), n),
    "eye": lambda x, n: (x[:, 0] @ tf.transpose(x[:, 0])) * (1 - tf.eye(n)),
    "roll": lambda x, n: tf.roll(x, n - 1, 0),
    "split by sizes": lambda x, n: tf.split(tf.concat([x, x * 2], 0), [n, -1])[1],
    "tiled mean": lambda x, n: tf.tile(tf.reduce_mean(x, 0, True), [n, 1, 1]),
    "broadcast mean": lambda x, n: tf.broadcast_to(tf.reduce_mean(x, 0), [n, 4, 6]),
    "zeros_like": lambda x, _: tf.reduce_sum(x) + tf.zeros_like(x),
    "reversed sequence": lambda x, n: tf.reverse_sequence(x, [n] * 4, 0, 1),
    "boxes": lambda x, n: tf.image.crop_and_resize(
        x[..., None], [[0, 0, 1, 1.0]] * n, tf.range(n), [2, 2]
    ),
    "updates": lambda x, n: tf.tensor_scatter_nd_update(
        x[:, 0], [[i, 0] for i in range(n)], [9.0] * n
    ),
    "random matrices": lambda x, n: x @ tf.random.stateless_uniform([n, 6, 2], [1, 2]),
    "state that is summed": lambda x, n: tf.scan(
        lambda state, row: row + tf.reduce_sum(state), _time_major(x), tf.ones([n, 6])
    ),
    "function that is given two shapes": _two_calls,
    "loop": _sum_in_a_loop,
    "old loop": _old_loop,
    "map": lambda x, n: tf.map_fn(tf.tanh, x),
    "rows that meet between two reshapes": lambda x, n: tf.reshape(
        tf.nn.softmax(tf.reshape(x, [n * 4, 6]) @ TABLE[:6], 0), [n, 4, 6]
    ),
    "product of rows with each other": lambda x, n: tf.matmul(
        *[tf.reshape(x, [n * 4, 6])] * 2, transpose_b=True
    ),
    "upsampling": _upsample,
    "transposed convolution": _transposed,
    "function": lambda x, n: tf.function(lambda x: tf.reshape(x, [n, -1]), autograph=False)(x),
    "branch": lambda x, n: tf.cond(
        tf.reduce_sum(x) > 0, lambda: tf.reshape(x, [n, -1]), lambda: x[:, 0]
    ),
}
FREE = {
    "bias": lambda x, _: tf.nn.relu(x + TABLE[None, :4]),
    "product": lambda x, _: x @ TABLE[:6],
    "flatten": lambda x, _: tf.reshape(x, [-1, 24]),
    "flatten to a constant": lambda x, n: tf.reshape(x, [n, 24]),
    "flatten in a function": lambda x, n: tf.function(tf.reshape, autograph=False)(x, [n, 8, 3]),
    "one constant for two": _reshape_twice,
    "merge and split": lambda x, _: tf.reshape(tf.reshape(x, [-1, 6]) * 2, [-1, 4, 6]),
    "new axes": lambda x, _: tf.reshape(x, [-1, 1, 1, 24]),
    "computed shape": lambda x, _: tf.reshape(x, [tf.raw_ops.Shape(input=x)[0], -1, 3]),
    "slices": lambda x, _: x[:, -1, :3] + x[..., 0, 3:],
    "mask": lambda x, _: x * tf.linalg.band_part(tf.ones([1, 4, 6]), -1, 0),
    "part of a table": lambda x, _: x + tf.constant(TABLE[None])[:, :4],
    "reductions": lambda x, _: x - tf.reduce_mean(x, 0) + tf.reduce_sum(x, 1, keepdims=True) / 4,
    "top": lambda x, _: tf.math.top_k(x, 1).values,
    "squeezed output": lambda x, _: tf.squeeze(x),
    "resize": lambda x, _: tf.raw_ops.ResizeBilinear(images=x[..., None], size=[2, 2]),
    "scan": lambda x, _: tf.scan(tf.add, _time_major(x)),
    "tensordot": lambda x, _: tf.tensordot(x, TABLE[:6], 1),
    "tensordot with an inner batch": lambda x, _: tf.tensordot(_time_major(x), TABLE[:6], 1),
    "batch of transposed convolutions": lambda x, n: tf.nn.conv2d_transpose(
        x[:, None], np.ones((2, 2, 1, 6), "f"), [n, 2, 8, 1], 2
    ),
    "classes": lambda x, _: tf.one_hot(tf.argmax(x, 2) % 5, 5),
    "zeros that are widened": lambda x, _: x + tf.zeros_like(TABLE[None, :4]),
    "roll within rows": lambda x, _: tf.roll(x, 1, 1),
    "flatten in an old loop": _flatten_in_an_old_loop,
    "repeat within rows": lambda x, _: tf.repeat(x, 3, 1),
    "counted loop": lambda x, _: _sum_in_a_loop(x, tf.raw_ops.Shape(input=x)[0]),
}
CHANGES = [(1, None), (1, 3), (2, None), (5, 10)]


def _traced_at(program, n):
    with tf.Graph().as_default() as graph:
        tf.identity(program(v1.placeholder(tf.float32, [n, 4, 6], "x"), n), "y")
    return graph.as_graph_def(add_shapes=True)


@pytest.mark.parametrize(("old", "new"), CHANGES)
@pytest.mark.parametrize("name", HOLDING)
def test_a_node_that_holds_the_old_size_is_named(name, old, new):
    with pytest.raises(tfmsg.InvalidArgumentError, match=r"holds the old size: node '"):
        tfmsg.prune(_traced_at(HOLDING[name], old), "y", {"x": [new, 4, 6]})


@pytest.mark.parametrize(("old", "new"), CHANGES)
@pytest.mark.parametrize("name", FREE)
def test_a_graph_without_the_old_size_takes_the_new_one(name, old, new):
    feeds = {"x:0": np.random.default_rng(0).random((new or 7, 4, 6), "float32")}
    frozen = tfmsg.freeze(_traced_at(FREE[name], old), outputs="y", inputs={"x": [new, 4, 6]})
    want = run(_traced_at(FREE[name], new or 7), "y:0", feeds)
    assert_allclose(run(frozen, "y:0", feeds), want, rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    "part", [np.s_[:9], np.s_[:5], np.s_[5:], np.s_[3:7], np.s_[5], np.s_[-10:]], ids=str
)
def test_a_slice_that_may_be_computed_from_the_size_holds_it(part):
    with pytest.raises(tfmsg.InvalidArgumentError, match="may rest on its size, 10"):
        tfmsg.prune(_traced_at(lambda x, _: x[part], 10), "y", {"x": [None, 4, 6]})


@pytest.mark.parametrize(
    "part", [np.s_[0], np.s_[-1], np.s_[1:], np.s_[2:-2], np.s_[::2], np.s_[:12]], ids=str
)
def test_a_margin_stands_for_itself(part):
    pruned = tfmsg.prune(_traced_at(lambda x, _: x[part], 10), "y", {"x": [None, 4, 6]})
    x = np.random.default_rng(0).random((15, 4, 6), "float32")
    assert_allclose(run(pruned, "y:0", {"x:0": x}), x[part], strict=True)


def test_export_names_the_node_too():
    graph = _traced_at(HOLDING["reshape with a wildcard"], 1)
    with pytest.raises(tfmsg.InvalidArgumentError, match="holds the old size"):
        tfmsg.export(graph, inputs={"x": [None, 4, 6]}, outputs="y")


def test_a_pool_over_the_whole_image_holds_its_size():
    graph = _traced_at(lambda x, n: tf.nn.avg_pool2d(x[None], [n, 4], 1, "VALID"), 5)
    with pytest.raises(tfmsg.InvalidArgumentError, match="with a window of 5"):
        tfmsg.prune(graph, "y", {"x": [None, 4, 6]})


def test_an_inner_tensor_has_an_old_size_without_a_record():
    with tf.Graph().as_default() as graph:
        hidden = tf.nn.relu(v1.placeholder(tf.float32, [1, 6], "x"), "hidden")
        tf.reshape(hidden, [1, -1, 3], "y")
    with pytest.raises(tfmsg.InvalidArgumentError, match=r"'y' \(Reshape\) reshapes to \[1,-1,3\]"):
        tfmsg.prune(graph.as_graph_def(), "y", {"hidden": [None, 6]})
    with pytest.raises(ValueError, match="Cannot feed value of shape"):
        run(tfmsg.prune(graph.as_graph_def(), "y", "hidden"), "y:0", {"hidden:0": np.ones((3, 6))})
