"""Small SavedModels that the installed TensorFlow makes for the standing judge.

Each function writes one to a folder. Weights are random, because zeros and ones hide a mix-up.
"""

import functools
import shutil
import tempfile

import numpy as np
import tensorflow as tf

from tests import xla_models
from tests.conformance import gpu_export


def _random(*shape):
    return np.random.default_rng(shape).uniform(0.2, 0.9, shape).astype(np.float32)


def _save(folder, compute, spec=None, **children):
    root = tf.Module()
    for name, child in children.items():
        setattr(root, name, child)
    root.f = tf.function(compute, input_signature=[spec or tf.TensorSpec([None, 3])])
    tf.saved_model.save(root, str(folder), root.f)


def swish(folder):
    w, inner = tf.Variable(_random(3, 3)), tf.function(tf.nn.silu)
    _save(folder, lambda x: inner(inner(x @ w)), w=w)


def custom_gradient(folder):
    """The gradient is not the true one, so that its loss shows, and it captures a tensor."""

    @tf.custom_gradient
    def square(x):
        slope = tf.cos(x)
        return x * x, lambda upstream: upstream * slope * 7

    w, inner = tf.Variable(_random(3)), tf.function(square)
    _save(folder, lambda x: inner(inner(x * w)) + square(x), w=w)


def recompute_grad(folder):
    w = tf.Variable(_random(3, 3))
    block = tf.function(tf.recompute_grad(lambda x: tf.tanh(x @ w)))
    _save(folder, lambda x: block(block(x)), w=w)


def shared_control_flow(folder):
    """One loop and one branch, each in a function that is called twice."""
    w = tf.Variable(_random(3))
    loop = tf.function(lambda x: tf.map_fn(lambda row: tf.sin(row * w), x))
    branch = tf.function(lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: x * w, lambda: -x))
    _save(folder, lambda x: branch(loop(branch(loop(x)))), w=w)


def state(folder):
    """A running total, which a loop adds to, and a count of calls that nothing reads."""
    total, calls = tf.Variable(_random(3), trainable=False, name="total"), tf.Variable(0)

    def compute(x):
        calls.assign_add(1)
        return tf.map_fn(lambda row: row * total.assign_add(row), x)

    _save(folder, compute, total=total, calls=calls)


def tables(folder):
    fixed = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [2, 1]), 0)
    mutable = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.5)
    mutable.insert(["a", "c"], [3.0, 4.0])
    w, find = tf.Variable(_random(3)), tf.function(fixed.lookup)

    def compute(x):
        return tf.gather(w, find(x)) * mutable.lookup(x)

    _save(folder, compute, tf.TensorSpec([None], tf.string), fixed=fixed, mutable=mutable, w=w)


def assets(folder):
    (words := folder.with_name("words.txt")).write_text("c\nb\na\n")
    (note := folder.with_name("note.txt")).write_text("from a file")
    lines = tf.lookup.TextFileIndex
    initializer = tf.lookup.TextFileInitializer(
        str(words), tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER
    )
    table, asset = tf.lookup.StaticHashTable(initializer, -1), tf.saved_model.Asset(str(note))

    def compute(x):
        return {"ids": table.lookup(x), "note": tf.io.read_file(asset)}

    _save(folder, compute, tf.TensorSpec([None], tf.string), table=table, asset=asset)
    words.unlink()
    note.unlink()


def channels_first(folder):
    """A CPU runs a bias and a batch norm in NCHW, so the original can answer."""
    kernel, bias = tf.Variable(_random(1, 2, 2, 2)), tf.Variable(_random(2))

    def compute(x):
        y = tf.nn.conv2d(tf.transpose(x, [0, 2, 3, 1]), kernel, 1, "SAME")
        y = tf.nn.bias_add(tf.transpose(y, [0, 3, 1, 2]), bias, "NCHW")
        y = tf.tanh(y + x) * tf.reshape(bias, [2, 1, 1])
        y, _, _ = tf.compat.v1.nn.fused_batch_norm(
            y, bias, bias, bias, tf.exp(bias), data_format="NCHW", is_training=False
        )
        return {"y": tf.concat([y, x], 1), "mean": tf.reduce_mean(y, [2, 3])}

    _save(folder, compute, tf.TensorSpec([None, 2, 3, 4]), kernel=kernel, bias=bias)


def float16(folder):
    """Its numbers are small integers, which float16 and float32 compute alike."""
    scale = tf.Variable(np.float16([1, 2, 3]))
    twice = tf.function(lambda x: x + x, autograph=False)

    def compute(x):
        y = twice(tf.cast(tf.sign(x), tf.float16) * scale)
        return {"y": y, "sum": tf.cast(tf.reduce_sum(y), tf.float32) * x}

    _save(folder, compute, tf.TensorSpec([None, 3]), scale=scale, twice=twice)


def _convolutional(k):
    x = k.Input((6, 6, 2))
    y = k.layers.BatchNormalization()(k.layers.Conv2D(3, 3, activation="swish")(x))
    return k.Model(x, k.layers.Dense(2)(k.layers.GlobalAveragePooling2D()(y)))


def _recurrent(k):
    x = k.Input((None, 3))
    return k.Model(x, k.layers.GRU(2)(k.layers.LSTM(3, return_sequences=True)(x)))


def _masked(k):
    """It has dropout, whose seed Keras 3 advances even at inference."""
    k.backend.clear_session()  # So that its twin for a GPU gets the same names.
    x = k.Input((4, 3), name="x")
    y = k.layers.Bidirectional(k.layers.LSTM(2, return_sequences=True))(k.layers.Masking()(x))
    return k.Model(x, k.layers.GRU(2, dropout=0.5)(y))


def _trained(k):
    x = k.Input((3,))
    model = k.Model(x, k.layers.Dense(1)(k.layers.Dense(4, activation="tanh")(x)))
    model.compile("adam", "mse")
    model.train_on_batch(_random(8, 3), _random(8, 1))
    return model


def _keras(package, build, folder, on_gpu=False):
    k = __import__(package)
    model, rng = build(k), np.random.default_rng(0)
    for weight in model.weights:
        weight.assign(rng.uniform(0.1, 0.6, tuple(weight.shape)).astype(np.float32))
    if on_gpu:
        gpu_export.export(model, folder)
    elif package == "keras":
        model.export(str(folder), verbose=False)
    elif build is _recurrent:  # A trace of each layer would take longer to load than all else here.
        serve = tf.function(model).get_concrete_function(tf.TensorSpec(model.input_shape))
        model.save(str(folder), signatures=serve, save_traces=False)
    else:
        model.save(str(folder))


def _keras_on_jax(folder):
    """Take a recorded export, so that JAX need not be installed."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(xla_models.unpack(scratch)["keras_dense"], folder)


_MODULES = swish, custom_gradient, recompute_grad, shared_control_flow, tables, assets
_MODULES += channels_first, float16, state
EXPORTS = {f"module_{save.__name__}": save for save in _MODULES} | {
    package + build.__name__: functools.partial(_keras, package, build)
    for package in ("tf_keras", "keras")
    for build in (_convolutional, _recurrent, _trained)
}
EXPORTS["keras_on_jax"] = _keras_on_jax
EXPORTS["keras_masked"] = functools.partial(_keras, "keras", _masked)
