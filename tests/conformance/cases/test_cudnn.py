"""With `device="cpu"`, cuDNN's recurrent ops become loops. Keras's own layers are the judge."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras import layers
from numpy.testing import assert_allclose

import tfmsg
from tests.conformance import gpu_export, loaders
from tests.conformance.cases.support import (
    KEY,
    X,
    assert_no_kernel,
    command,
    run,
    run_only_output,
    save_module,
    serve_in_session,
    traced,
    v1,
)
from tests.conformance.converters import run_onnx

SEQUENCES = np.random.default_rng(0).normal(size=(3, 5, 3)).astype(np.float32)
SEQUENCES[1, 3:] = SEQUENCES[2, 1:] = 0  # For a Masking layer, these two end early.
SPEC = tf.TensorSpec([None, None, 3], name="x")


def randomize(model):
    rng = np.random.default_rng(1)
    for weight in model.trainable_weights:
        weight.assign(rng.uniform(-0.7, 0.7, tuple(weight.shape)).astype(np.float32))
    return model


def with_initial_states(x):
    h, c = (layers.Dense(4)(layers.GlobalAveragePooling1D()(x)) for _ in range(2))
    _, h, c = layers.LSTM(4, return_state=True)(x, initial_state=[h, c])
    return layers.GRU(4, return_sequences=True)(x, initial_state=h * c)


def masked_both_ways(x):
    x = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(layers.Masking()(x))
    return layers.Bidirectional(layers.GRU(3, return_sequences=True))(x)


NETWORKS = {
    "stacked": lambda x: layers.GRU(2)(layers.LSTM(4, return_sequences=True)(x)),
    "initial_states": with_initial_states,
    "masked_both_ways": masked_both_ways,
    "masked_backwards": lambda x: layers.LSTM(4, go_backwards=True)(layers.Masking()(x)),
}


def ops_of(source):
    return {node.op for body in tfmsg.Graph(source).bodies() for node in body}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_gpu_export_runs_on_a_cpu(name):
    x = keras.Input((None, 3), name="x")
    model = randomize(keras.Model(x, NETWORKS[name](x)))
    expected = model(SEQUENCES).numpy()
    gpu_export.export(model, "gpu")
    assert "CudnnRNNV3" in ops_of("gpu")

    tfmsg.retarget("gpu", device="cpu").save("cpu")
    assert not tfmsg.check("cpu", device="cpu").findings
    assert tfmsg.load("cpu").variables.keys() == tfmsg.load("gpu").variables.keys()
    for runner in loaders.RUNNERS:
        (found,) = runner("cpu", ["serve"], KEY, {"x": SEQUENCES}).values()
        assert_allclose(found, expected, atol=2e-6)

    for simplify in (False, True) if name == "masked_both_ways" else (False,):
        frozen = tfmsg.freeze("gpu", device="cpu", simplify=simplify)
        assert_allclose(run_only_output(frozen, SEQUENCES), expected, atol=2e-6)
        graph_def = v1.GraphDef.FromString(frozen.SerializeToString())
        (found,) = run_onnx(graph_def, {"x:0": SEQUENCES}, [*frozen.outputs.values()])
        assert_allclose(found, expected, atol=1e-5)


def test_the_result_can_be_trained():
    x = keras.Input((None, 3), name="x")
    model = randomize(keras.Model(x, NETWORKS["stacked"](x)))
    gpu_export.export(model, "gpu")
    assert command("convert", "gpu", "--device", "cpu", "-o", "cpu")[0] == 0
    loaded = tf.saved_model.load("cpu")
    with tf.GradientTape(persistent=True) as tape:
        ours, theirs = loaded.serve(SEQUENCES), model(SEQUENCES)
    found = tape.gradient(ours, list(loaded.trainable_variables))
    for pair in zip(found, tape.gradient(theirs, model.trainable_weights), strict=True):
        assert_allclose(*pair, atol=1e-5)


def test_a_stateful_gpu_export_streams():
    layer = layers.GRU(4, stateful=True)
    model = randomize(keras.Sequential([keras.Input((5, 3), batch_size=3), layer]))
    gpu_export.export(model, "gpu")
    options = "--device", "cpu", "--writes", "expose"
    assert command("freeze", "gpu", *options, "-o", "frozen.pb")[0] == 0
    frozen = tfmsg.freeze("gpu", device="cpu", writes="expose")
    ((fed, fetched),), state = frozen.state.values(), {}
    x, y = next(iter(frozen.inputs.values())), next(iter(frozen.outputs.values()))
    for _ in range(2):
        found, state[fed] = run(frozen, [y, fetched], {x: SEQUENCES, **state})
        assert_allclose(found, model(SEQUENCES), atol=2e-6)


def test_several_layers_and_both_directions_in_one_op():
    stack = [layers.Bidirectional(layers.LSTM(2, return_sequences=True)) for _ in range(2)]
    model = randomize(keras.Sequential([keras.Input((None, 3)), *stack]))
    cells = [
        cell.get_weights() for each in stack for cell in (each.forward_layer, each.backward_layer)
    ]
    matrices = [matrix.T.ravel() for cell in cells for matrix in cell[:2]]
    biases = [bias * share for _, _, bias in cells for share in (0.25, 0.75)]

    def lstm(x):
        state = tf.zeros([4, tf.shape(x)[0], 2])
        y = tf.raw_ops.CudnnRNN(
            input=tf.transpose(x, [1, 0, 2]),
            input_h=state,
            input_c=state,
            params=np.concatenate(matrices + biases),
            direction="bidirectional",
        )[0]
        return {"y": tf.transpose(y, [1, 0, 2])}

    save_module("gpu", traced(lstm, SPEC))
    frozen = tfmsg.freeze("gpu", device="cpu")
    assert_allclose(run_only_output(frozen, SEQUENCES), model(SEQUENCES), atol=2e-6)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_simple_cell_whose_sizes_only_a_run_tells(activation):
    layer = layers.SimpleRNN(2, activation=activation)
    model = randomize(keras.Sequential([keras.Input((None, 3)), layer]))
    kernel, recurrent_kernel, bias = layer.get_weights()
    params = np.concatenate([kernel.T.ravel(), recurrent_kernel.T.ravel(), bias * 2, -bias])

    def rnn(x):
        inputs = {"input_h": tf.zeros([1, tf.shape(x)[0], tf.shape(x)[2] - 1]), "input_c": 0.0}
        outputs = tf.raw_ops.CudnnRNNV2(
            input=tf.transpose(x, [1, 0, 2]), **inputs, params=params, rnn_mode=f"rnn_{activation}"
        )
        return {"y": outputs[1][0]}

    save_module("gpu", traced(rnn, tf.TensorSpec([None, None, None], name="x")))
    frozen = tfmsg.freeze("gpu", device="cpu")
    assert_allclose(run_only_output(frozen, SEQUENCES), model(SEQUENCES), atol=2e-6)


def test_a_model_with_a_plain_implementation_keeps_both():
    model = tf_keras.Sequential([tf_keras.Input((None, 3)), tf_keras.layers.LSTM(2)])
    save_module("model", traced(lambda x: {"y": model(x)}, SPEC), weights=model.weights)
    result = tfmsg.retarget("model", device="cpu")
    assert not [note for note in result.notes if "cuDNN" in note]


def save_raw_lstm(**attrs):
    def lstm(x):
        state = tf.zeros([1, 1, 2])
        inputs = {"input_h": state, "input_c": state, "params": tf.ones([56])}
        outputs = tf.raw_ops.CudnnRNNV3(
            input=x[:, None], **inputs, sequence_lengths=[2], is_training=False, **attrs
        )
        return {"y": outputs[0]}

    save_module("model", traced(lstm))


def test_an_op_that_only_a_gpu_runs_is_found_and_mended():
    save_raw_lstm()
    assert_no_kernel("model", X, "No OpKernel")
    assert tfmsg.check("model").findings
    tfmsg.retarget("model", device="cpu").save("cpu")
    assert serve_in_session("cpu", {"x": X})["y"].shape == (2, 1, 2)


@pytest.mark.parametrize("job", [tfmsg.retarget, tfmsg.freeze])
def test_a_projection_is_refused_by_name(job):
    save_raw_lstm(num_proj=1)
    with pytest.raises(tfmsg.UnimplementedError, match="CudnnRNNV3"):
        job("model", device="cpu")
