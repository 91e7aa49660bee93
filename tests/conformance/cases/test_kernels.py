"""`check` earns its verdicts on kernels and layouts, and `retarget` fits a model to a CPU."""

from collections import Counter
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from numpy.testing import assert_allclose
from tensorflow.python.ops.control_flow_switch_case import execute_fn_for_device

import tfmsg
from tests.conformance import loaders
from tests.conformance.cases.support import (
    KEY,
    SPEC,
    X,
    assert_no_kernel,
    command,
    old_control_flow,
    run,
    save_function,
    save_module,
    serve_in_session,
    served,
    traced,
    v1,
)

IMAGES = np.random.default_rng(0).normal(size=(2, 3, 8, 6)).astype(np.float32)
IMAGE_SPEC = tf.TensorSpec([None, 3, 8, 6], name="x")


def kinds(source, **options):
    return [(each.severity, each.kind) for each in tfmsg.check(source, **options).findings]


def buckets(x):
    return tf.raw_ops.BoostedTreesBucketize(float_values=[x[0]], bucket_boundaries=[[0.0, 1.0]])[0]


def test_check_finds_an_op_that_has_lost_every_kernel():
    save_module("model", traced(lambda x: {"y": buckets(x)}))
    assert_no_kernel("model", X, "no registered kernels")
    assert tfmsg.check("model").findings
    assert kinds("model") == [("warning", "kernel")]
    assert kinds("model", device="cpu") == [("error", "kernel")]
    assert "The last release that accepts it is 2.8" in tfmsg.check("model").findings[0].message
    status, text = command("convert", "model", "-o", "out", "--device", "cpu")
    assert status != 0
    assert "BoostedTreesBucketize" in text


def test_check_warns_of_an_op_that_only_a_gpu_runs():
    def lstm(x):
        state = tf.zeros([1, 1, 2])
        outputs = tf.raw_ops.CudnnRNNV3(
            input=x[:, None],
            input_h=state,
            input_c=state,
            params=tf.ones([56]),
            sequence_lengths=[2],
            is_training=False,
        )
        return {"y": outputs[0]}

    save_module("model", traced(lstm))
    assert_no_kernel("model", X, "No OpKernel")
    assert tfmsg.check("model").findings


def pool(x):
    return tf.nn.max_pool2d(tf.reshape(x, [1, 1, 2, 3]), 1, 1, "VALID", "NCHW")


def segment_sum(x):
    return tf.raw_ops.SegmentSumV2(data=x, segment_ids=[0, 0], num_segments=1)


def inverse_of_bytes(x):
    return tf.raw_ops.Inv(x=tf.cast(x, tf.int8))


def by_device(x):
    branches = {"CPU": lambda: x, "GPU": lambda: segment_sum(x)}
    return execute_fn_for_device(branches, lambda: x)


RUNS = {
    "unused layout": lambda x: [pool(x), x][1],
    "compiled": tf.function(segment_sum, jit_compile=True, autograph=False),
    "compiled layout": tf.function(pool, jit_compile=True, autograph=False),
    "bias": lambda x: tf.nn.bias_add(x[:, :, None, None], [1.0, 2, 3], "NCHW"),
    "branch for a GPU": by_device,
}
FAILS = {
    "layout": pool,
    "only under XLA": segment_sum,
    "type": inverse_of_bytes,
    "unused op": lambda x: [buckets(x), x][1],
    "branch that is not taken": lambda x: tf.cond(x[0, 0] > 9, lambda: segment_sum(x), lambda: x),
}


@pytest.mark.parametrize("name", [*RUNS, *FAILS])
def test_an_alarm_means_that_a_loader_fails(name):
    save_module("model", traced(lambda x: {"y": (RUNS | FAILS)[name](x)}))
    if name in RUNS:
        served("model", X)
    else:
        with pytest.raises(tf.errors.OpError):
            served("model", X)
    assert tfmsg.check("model", device="cpu").ok == (name in RUNS)


def test_the_default_of_a_type_counts():
    graph = b"""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_COMPLEX128 } } }
        node { name: "y" op: "Angle" input: "x" attr { key: "T" value { type: DT_COMPLEX128 } } }"""
    with pytest.raises(tf.errors.InvalidArgumentError, match="No OpKernel"):
        run(tfmsg.load(graph).message, "y:0", {"x:0": 1j})
    assert kinds(graph) == [("warning", "kernel")]


def test_an_op_that_tensorflow_rewrites_away_is_no_alarm():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [2, 3], "x")
        tf.raw_ops.AccumulateNV2(inputs=[x, x], shape=[2, 3], name="y")
    assert_allclose(run(graph.as_graph_def(), "y:0", {"x:0": X}), 2 * X)
    assert not kinds(graph.as_graph_def().SerializeToString(), device="cpu")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: tf.raw_ops.AccumulateNV2(inputs=[x, x], shape=[2, 3]), 2 * X),
        (lambda x: tf.raw_ops.ParallelConcat(values=[x[1:], x[:1]], shape=[2, 3]), X[::-1]),
    ],
    ids=["AccumulateNV2", "ParallelConcat"],
)
def test_an_op_that_a_function_hides_from_rewriting_is_found_and_replaced(function, expected):
    save_module("model", traced(lambda x: {"y": function(x)}, tf.TensorSpec([2, 3], name="x")))
    with pytest.raises(tf.errors.OpError):
        served("model", X)
    assert kinds("model") == [("warning", "kernel")]
    tfmsg.retarget("model", device="cpu").save("out")
    assert served("out", X) == [expected.tolist()] * 3


@pytest.mark.parametrize("job", [tfmsg.inline_model, tfmsg.simplify])
@pytest.mark.filterwarnings("ignore:.*no CPU kernel")
def test_an_op_without_a_kernel_stays_in_its_function(job):
    def in_branch(x):
        return tf.cond(x[0, 0] > 0, lambda: buckets(x), lambda: tf.constant([1]))

    sound = traced(lambda x: {"y": x * 2})
    save_module("model", {KEY: sound, "bare": traced(buckets), "branch": traced(in_branch)})
    job("model").save("out")
    assert served("out", X) == served("model", X)


def randomized(model):
    rng = np.random.default_rng(0)
    for weight in model.weights:
        values = rng.uniform(0.1, 0.6, tuple(weight.shape))
        weight.assign(values.astype(np.asarray(weight).dtype))
    return model


def network(k, data_format):
    """It takes and gives channels first, in either layout."""
    layers, is_first = k.layers, data_format == "channels_first"
    axis, layout = 1 if is_first else 3, {"data_format": data_format}
    x = k.Input((3, 8, 6))
    start = x if is_first else layers.Permute((2, 3, 1))(x)
    y = layers.Conv2D(3, (3, 2), padding="same", **layout)(start)
    y = layers.ReLU()(layers.BatchNormalization(axis)(y)) + start
    gate = layers.GlobalAveragePooling2D(keepdims=True, **layout)(y)
    y = y * layers.Conv2D(3, 1, activation="sigmoid", **layout)(gate)
    y = layers.Concatenate(axis)([y, layers.DepthwiseConv2D(3, padding="same", **layout)(start)])
    y = layers.MaxPool2D((2, 1), **layout)(layers.ZeroPadding2D(((1, 1), (0, 2)), **layout)(y))
    y = layers.Conv2DTranspose(2, (2, 3), (2, 1), activation="tanh", **layout)(y * 0.01)
    y = layers.AveragePooling2D((1, 2), **layout)(y)
    return randomized(k.Model(x, y if is_first else layers.Permute((3, 1, 2))(y)))


def save_keras(folder, model, spec):
    variables = [getattr(weight, "_value", weight) for weight in model.weights]
    save_module(folder, traced(lambda x: {"y": model(x)}, spec), weights=variables)


def ops_of(model):
    return Counter(node.op for node in tfmsg.Graph(tfmsg.freeze(model)))


@pytest.mark.parametrize("k", [tf_keras, keras], ids=["tf_keras", "keras"])
def test_a_channels_first_network_keeps_one_transpose_at_each_end(k):
    # Keras 3 writes bare NCHW ops only if it sees a GPU.
    with mock.patch("keras.src.backend.tensorflow.ops.nn._cpu_only", return_value=False):
        save_keras("model", network(k, "channels_first"), IMAGE_SPEC)
    assert ("error", "layout") in kinds("model", device="cpu")
    assert command("convert", "model", "-o", "out", "--device", "cpu")[0] == 0
    assert not kinds("out", device="cpu")
    for found in served("out", IMAGES):
        assert_allclose(found, network(k, "channels_last")(IMAGES), 1e-4, 1e-6)
    assert ops_of("out")["Transpose"] == 2


def weights(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def conv(x, layout):
    def ordered(*values):
        return list(values) if layout == "NCHW" else [values[axis] for axis in (0, 2, 3, 1)]

    padding = ordered([0, 0], [0, 0], [1, 2], [0, 1])
    return tf.nn.conv2d(x, weights(3, 2, 3, 4), ordered(1, 1, 2, 1), padding, layout)


def conv1d(x, layout):
    y, layout = (x[:, :, 0], "NCW") if layout == "NCHW" else (x[:, 0], "NWC")
    for _ in range(2):
        y = tf.nn.conv1d(y, weights(2, 3, 3), 1, "SAME", layout)
        y = tf.nn.relu(tf.nn.bias_add(y, weights(3), layout))
    return y[:, :, None] if layout == "NCW" else y[:, None]


def conv3d(x, layout):
    y, layout = (x[:, :, None], "NCDHW") if layout == "NCHW" else (x[:, None], "NDHWC")
    strides = [1, 1, 1, 2, 1] if layout == "NCDHW" else [1, 1, 2, 1, 1]
    y = tf.nn.conv3d(y, weights(1, 2, 3, 3, 2), strides, "SAME", layout)
    y = tf.nn.avg_pool3d(tf.nn.bias_add(y, weights(2), layout), [1, 2, 1], 1, "VALID", layout)
    return y[:, :, 0] if layout == "NCDHW" else y[:, 0]


def shuffle(x, layout):
    y = tf.nn.space_to_depth(x, 2, data_format=layout)
    first, second, third = tf.split(y, 3, layout.index("C"))
    return tf.nn.depth_to_space(first * second - third, 2, data_format=layout)


def dilated_and_cropped(x, layout):
    y = tf.nn.depthwise_conv2d(x, weights(2, 3, 3, 2), [1] * 4, "SAME", layout, [2, 3])
    if layout == "NCHW":
        y = tf.slice(y[:, 1:, :-2, ::-1], [0, 1, 2, 0], [-1, 3, -1, 5])
    else:
        y = tf.slice(y[:, :-2, ::-1, 1:], [0, 2, 0, 1], [-1, -1, 5, 3])
    return conv(y, layout)


def gradient(x, layout):
    y = v1.nn.fused_batch_norm(conv(x, layout), weights(4), weights(4), data_format=layout)[0]
    y = tf.nn.avg_pool2d(tf.nn.max_pool2d(y, [2, 1], 1, "SAME", layout), 2, 2, "VALID", layout)
    return tf.gradients(tf.sin(tf.nn.bias_add(y, weights(4), layout)), x)[0]


def in_a_loop(x, layout):
    def step(i, y):
        y = tf.cond(i > 0, lambda: tf.nn.avg_pool2d(y, [2, 1], 1, "SAME", layout), lambda: -y)
        return i + 1, tf.tanh(tf.nn.conv2d(y, weights(1, 2, 3, 3), 1, "SAME", layout)) * 2

    return tf.while_loop(lambda i, _: i < 3, step, (0, x))[1]


def in_an_old_loop(x, layout):
    with old_control_flow():
        return in_a_loop(x, layout)


@pytest.mark.parametrize(
    "layer",
    [conv, conv1d, conv3d, shuffle, dilated_and_cropped, gradient, in_a_loop, in_an_old_loop],
)
def test_a_channels_first_op_computes_what_its_twin_does(layer):
    with tf.Graph().as_default() as graph:
        tf.identity(layer(v1.placeholder(tf.float32, [None, 3, 8, 6], "x"), "NCHW"), "y")
    with tf.Graph().as_default() as twin:
        x = tf.transpose(v1.placeholder(tf.float32, [None, 3, 8, 6], "x"), [0, 2, 3, 1])
        tf.transpose(layer(x, "NHWC"), [0, 3, 1, 2], name="y")
    original = graph.as_graph_def(add_shapes=True)
    with pytest.raises(tf.errors.OpError):
        run(original, "y:0", {"x:0": IMAGES})
    assert ("error", "layout") in kinds(original.SerializeToString(), device="cpu")
    converted = tfmsg.retarget(original.SerializeToString(), device="cpu").message
    expected = run(twin.as_graph_def(), "y:0", {"x:0": IMAGES})
    assert_allclose(run(converted, "y:0", {"x:0": IMAGES}), expected, 1e-4, 1e-5)
    if layer in (conv, conv1d, conv3d, shuffle, dilated_and_cropped):
        assert len(tfmsg.Graph(converted).find("Transpose")) == 2


def test_device_pins_go():
    def pinned(x):
        with tf.device("/GPU:0"):
            return {"y": x * 2}

    save_module("model", traced(pinned))
    assert kinds("model", device="cpu") == [("error", "device")]
    tfmsg.retarget("model", device="cpu").save("out")
    assert not kinds("out", device="cpu")
    assert served("out", X) == [(X * 2).tolist()] * 3


def mixed_network(k, policy):
    x = k.Input((3,))
    y = k.layers.BatchNormalization(dtype=policy)(k.layers.Dense(6, "swish", dtype=policy)(x))
    y = k.layers.LSTM(2, dtype=policy)(k.layers.Reshape((3, 2), dtype=policy)(y))
    return randomized(k.Model(x, k.layers.Dense(2, dtype="float32")(y)))


def gradients(model):
    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nest.flatten(model(x))[0]
    return tape.gradient(y, x)


@pytest.mark.parametrize(
    ("k", "policy"), [(tf_keras, "mixed_float16"), (keras, "mixed_bfloat16")], ids=["2", "3"]
)
def test_a_mixed_precision_model_becomes_its_float32_twin(k, policy):
    model, twin = mixed_network(k, policy), mixed_network(k, "float32")
    save_keras("model", model, SPEC)
    assert np.abs(serve_in_session("model", {"x": X})["y"] - twin(X)).max() > 1e-5
    assert command("convert", "model", "-o", "out", "--float32")[0] == 0
    for found in served("out", X):
        assert_allclose(found, twin(X), 2e-6)
    assert not ops_of("out")["Cast"]
    loaded = tf.saved_model.load("out")
    assert_allclose(gradients(loaded.signatures[KEY]), gradients(twin), 1e-3, 1e-7)


def test_signatures_functions_and_variables_keep_their_types_under_float32():
    spec, variable = tf.TensorSpec([None, 3], tf.float16, "x"), tf.Variable(np.float16(2048))
    offset = tf.constant(np.float16([1, 2, 3]))
    add = traced(lambda x: x + variable + offset, spec)  # This loses x in float16.

    def serve(x):
        y = add(x) - variable
        return {"y": y, "bits": tf.bitcast(y, tf.int16), "text": tf.io.serialize_tensor(y)}

    save_module("model", traced(serve, spec), add=add, variable=variable, offset=offset)
    tfmsg.retarget("model", float32=True).save("out")
    assert not kinds("out")
    x = X.astype(np.float16)
    expected = x + offset.numpy()
    for runner in loaders.RUNNERS:
        found = runner("out", ["serve"], KEY, {"x": x})
        np.testing.assert_array_equal(np.asarray(found["y"]), expected, strict=True)
        assert np.asarray(found["bits"]).tolist() == expected.view(np.int16).tolist()
    loaded = tf.saved_model.load("out")
    assert (loaded.add(x).dtype, loaded.variable.dtype) == (tf.float16, tf.float16)
    frozen = tfmsg.freeze("out")
    assert_allclose(run(frozen, frozen.outputs["y"], {frozen.inputs["x"]: x}), expected)


def test_a_dataset_keeps_its_types_under_float32():
    def total(x):
        rows = tf.data.Dataset.from_tensor_slices(tf.cast(x, tf.float16)).map(lambda row: row * 2)
        return {"y": rows.reduce(np.float16(0), lambda sum_, row: sum_ + tf.reduce_sum(row))}

    save_function("model", total, tf.TensorSpec([2, 3], name="x"))
    tfmsg.retarget("model", float32=True).save("out")
    assert served("out", X) == [X.sum() * 2] * 3


def through_ragged_rows(x):
    return tf.map_fn(tf.sin, tf.RaggedTensor.from_tensor(x, [1, 3])).flat_values


def gradient_of_a_branch(x):
    return tf.gradients(tf.cond(x[0, 0] > 0, lambda: tf.sin(tf.sin(x)), lambda: x), x)[0]


@pytest.mark.parametrize("function", [through_ragged_rows, gradient_of_a_branch])
def test_what_loops_and_branches_pack_into_variants_is_not_rounded(function):
    def mixed(x):
        return {"y": tf.cast(function(tf.cast(x, tf.float16)), tf.float32)}

    save_module("model", traced(mixed))
    tfmsg.retarget("model", float32=True).save("out")
    for found in served("out", X):
        assert_allclose(found, traced(function)(X), 2e-6)


def test_an_optional_from_a_dataset_keeps_its_types_under_float32():
    def first_row(x):
        rows = iter(tf.data.Dataset.from_tensor_slices(tf.cast(x, tf.float16)))
        return {"y": rows.get_next_as_optional().get_value() * 2}

    save_module("model", traced(first_row))
    tfmsg.retarget("model", float32=True).save("out")
    assert served("out", X) == [(X[0] * 2).tolist()] * 3


def test_a_bare_graph_keeps_its_ends_under_float32():
    with tf.Graph().as_default() as graph, old_control_flow():
        x = v1.placeholder(tf.float16, [2, 3], "x")
        rows = tf.map_fn(lambda row: row + np.float16(2048), x)
        tf.unstack(rows - tf.constant(2048, tf.float16, [2, 3]), name="y")
    converted = tfmsg.retarget(graph.as_graph_def().SerializeToString(), float32=True).message
    found = run(converted, ["y:0", "y:1"], {"x:0": X})
    np.testing.assert_array_equal(found, X.astype(np.float16), strict=True)
