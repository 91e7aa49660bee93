"""The real TensorFlow.js runs what `save_tfjs` writes, and must give TensorFlow's numbers."""

import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tfmsg
from tests.conformance import corpus, gpu_export, judge_subjects, loaders, networks, tfjs_runtime
from tests.conformance.cases.support import old_control_flow
from tests.conformance.judge_answers import Failure, ask_graph
from tests.conformance.random_programs import random_graph
from tests.conformance.tfjs_cases import BIAS, CASES, IMAGE, KERNEL, OLD_LOOPS, REFUSED, TABLES, X
from tests.conformance.tfjs_runtime import assert_same, run_in_browser, run_in_node

pytestmark = pytest.mark.skipif(not tfjs_runtime.HOME.exists(), reason="run `make conformance`")

KEY = "serving_default"
PROGRAMS = int(os.environ.get("TFMSG_TFJS_PROGRAMS", 40))
NETWORKS = "convolutional mobile unet modern temporal recurrent attention transformer embeddings"


def run(saved, *feeds, runner=run_in_node):
    return runner(saved.path / "model.json", feeds, saved.is_async)


def save_case(folder, function, *arrays):
    """Save a case as a SavedModel. Return its feeds, and TensorFlow's outputs."""
    feeds = {f"x{index}": array for index, array in enumerate(arrays)}
    specs = [tf.TensorSpec([None, *x.shape[1:]], tf.as_dtype(x.dtype), k) for k, x in feeds.items()]

    def by_key(*inputs):
        return {f"y{index}": y for index, y in enumerate(tf.nest.flatten(function(*inputs)))}

    module = tf.Module()
    module.f = tf.function(by_key, input_signature=specs, autograph=False)
    if "table" in folder.name:
        module.tables = list(TABLES.values())
    tf.saved_model.save(module, str(folder), module.f)
    return feeds, {key: np.asarray(value) for key, value in module.f(*arrays).items()}


def test_the_list_of_ops_is_the_runtimes():
    subprocess.run([sys.executable, "-m", "tools.extract_tfjs_ops", "--check"], check=True)


@pytest.mark.parametrize("name", CASES)
def test_case(name, tmp_path):
    feeds, expected = save_case(tmp_path / name, *CASES[name])
    saved = tfmsg.save_tfjs(tmp_path / name, tmp_path / "web")
    for answer in run(saved, feeds, feeds):  # The first call must not free what the second needs.
        assert_same(answer, expected)

    tfmsg.export(saved.path).save(tmp_path / "back")
    needed = {key: feeds[key] for key in tfmsg.load(tmp_path / "back").signatures[KEY].inputs}
    assert_same(loaders.run_in_session(tmp_path / "back", ["serve"], KEY, needed), expected)


@pytest.mark.parametrize("words", REFUSED)
def test_refusal(words, tmp_path):
    function, *arrays = REFUSED[words]
    specs = [tf.TensorSpec([None, *x.shape[1:]], tf.as_dtype(x.dtype)) for x in arrays]
    module = tf.Module()
    module.f = tf.function(function, input_signature=specs, autograph=False)
    tf.saved_model.save(module, str(tmp_path / "model"), module.f)
    with pytest.raises(tfmsg.UnimplementedError) as caught:
        tfmsg.save_tfjs(tmp_path / "model", tmp_path / "web")
    assert any(words in line for line in caught.value.details), caught.value
    assert not (tmp_path / "web").exists()


@pytest.mark.parametrize("name", OLD_LOOPS)
def test_tensorflow_1_loop(name, tmp_path):
    with old_control_flow(), tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4], "x")
        expected = session.run({"y": tf.identity(OLD_LOOPS[name](x), "y")}, {x: X})
    saved = tfmsg.save_tfjs(graph.as_graph_def(), tmp_path, outputs=["y"])
    assert_same(run(saved, {"x": X})[0], expected)


def test_a_model_for_a_gpu(tmp_path):
    def layers(x, layout):
        y = tf.nn.bias_add(tf.nn.conv2d(x, KERNEL, 2, "SAME", layout), BIAS, layout)
        return tf.nn.avg_pool2d(tf.nn.relu(y), 2, 1, "SAME", layout)

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4, 7, 6], "x")
        tf.identity(layers(x, "NCHW"), "y")
    saved = tfmsg.save_tfjs(graph.as_graph_def(), tmp_path, outputs=["y"])
    (answer,) = run(saved, {"x": IMAGE.transpose(0, 3, 1, 2)})
    assert_same(answer, {"y": tf.transpose(layers(IMAGE, "NHWC"), [0, 3, 1, 2])})


def test_recurrent_layers_that_were_exported_on_a_gpu(tmp_path):
    x = keras.Input((None, 4), name="x")
    y = keras.layers.Bidirectional(keras.layers.LSTM(3, return_sequences=True))(x)
    model = keras.Model(x, keras.layers.GRU(2, bias_initializer="random_normal")(y))
    expected = model(IMAGE[0])
    gpu_export.export(model, tmp_path / "model")
    assert "CudnnRNNV3" in tfmsg.load(tmp_path / "model").ops
    (answer,) = run(tfmsg.save_tfjs(tmp_path / "model", tmp_path / "web"), {"x": IMAGE[0]})
    assert_same(answer, {"output_0": expected})


def test_exposed_state(tmp_path):
    module = tf.Module()
    module.total = tf.Variable(BIAS, name="total")
    module.f = tf.function(
        lambda x: {"y": module.total.assign_add(x) * 2}, [tf.TensorSpec([6], name="x")]
    )
    tf.saved_model.save(module, str(tmp_path / "model"), module.f)
    saved = tfmsg.save_tfjs(tmp_path / "model", tmp_path / "web", writes="expose")
    (before,), (after,) = saved.inputs.keys() - {"x"}, saved.outputs.keys() - {"y"}
    (answer,) = run(saved, {"x": BIAS**2, before: BIAS})
    assert_same(answer, {"y": module.f(BIAS**2)["y"], after: module.total.numpy()})


def export_network(name, library, folder):
    """Export a network without its last Softmax. Return two feeds, and TensorFlow's outputs."""
    library.utils.set_random_seed(0)
    model = getattr(networks, name)(library)
    if isinstance(model.layers[-1], library.layers.Softmax):
        model = library.Model(model.input, model.layers[-1].input)
    networks.export(model, folder)
    feeds = loaders.sample_inputs(tfmsg.load(folder).signatures[KEY])
    both = [feeds, {key: value[:1] for key, value in feeds.items()}]
    with loaders.session(folder) as call:
        return both, [call(KEY, each) for each in both]


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
@pytest.mark.parametrize("name", NETWORKS.split())
def test_network(name, library, tmp_path):
    feeds, expected = export_network(name, library, tmp_path / "model")
    saved = tfmsg.save_tfjs(tmp_path / "model", tmp_path / "web")
    runners = [run_in_node]
    if library is keras and name in ("mobile", "recurrent"):
        assert tfjs_runtime.CHROMIUM, "install Chromium, which judges the WebGL backend"
        runners.append(run_in_browser)
    for runner in runners:
        for answer, wanted in zip(run(saved, *feeds, runner=runner), expected, strict=True):
            assert_same(answer, wanted)


@pytest.mark.parametrize(("quantize", "tolerance"), [("float16", 0.01), ("uint8", 0.3)])
def test_quantized(quantize, tolerance, tmp_path):
    feeds, expected = export_network("mobile", keras, tmp_path / "model")
    saved = tfmsg.save_tfjs(tmp_path / "model", tmp_path / "web", quantize=quantize)
    (answer,) = run(saved, feeds[0])
    assert saved.rounding_error > 0
    assert_same(answer, expected[0], tolerance)
    # The runtime and tfmsg restore the same weights.
    tfmsg.export(saved.path).save(tmp_path / "back")
    assert_same(answer, loaders.run_in_session(tmp_path / "back", ["serve"], KEY, feeds[0]))


@pytest.mark.parametrize("quantize", ["float16", "uint8"])
def test_quantizing_spares_what_is_cast_or_compared_later(quantize, tmp_path):
    ids = np.arange(3000, 3200, dtype=np.float32) * 7

    def look_up(positions):
        limits = tf.constant(ids + 1)

        def is_below(position):
            return tf.cast(position, tf.float32) + 21000 < limits

        found = tf.cast(tf.gather(ids, positions), tf.int32)
        return found, tf.map_fn(is_below, positions, fn_output_signature=tf.bool)

    feeds, expected = save_case(tmp_path / "model", look_up, np.arange(20, dtype=np.int32))
    saved = tfmsg.save_tfjs(tmp_path / "model", tmp_path / "web", quantize=quantize)
    assert_same(run(saved, feeds)[0], expected)


def portable_program(seed):
    """Return a random program, with an Identity where it hides a shape behind serializing."""
    graph_def = random_graph(seed)
    functions = graph_def.library.function
    for nodes in graph_def.node, *(function.node_def for function in functions):
        for node in nodes:
            if node.op in ("SerializeTensor", "ParseTensor", "InplaceAdd"):
                node.op = "Identity"
                node.input[:] = [node.input[0], *(n for n in node.input if n.startswith("^"))]
                node.ClearField("attr")
                node.attr["T"].type = tf.float32.as_datatype_enum
            node.input[:] = [_as_output_of_identity(name) for name in node.input]
    for function in functions:
        function.ret.update({key: _as_output_of_identity(n) for key, n in function.ret.items()})
    return graph_def


def _as_output_of_identity(name):
    if "InplaceAdd" in name:
        return name.replace(":y:", ":output:")
    return name.replace(":serialized:", ":output:")


@pytest.mark.parametrize("seed", [seed for seed in range(PROGRAMS) if seed % 5])  # No variables.
def test_random_program(seed, tmp_path):
    graph_def, rng = portable_program(seed), np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (3, 4)).astype(np.float32)
    feeds = {flag: {"x": x, "flag": np.bool_(flag)} for flag in (False, True)}
    names = {"x": "x:0", "flag": "flag:0"}, {"y": "y:0", "z": "z:0"}
    calls = {flag: judge_subjects.Call(*names, feed) for flag, feed in feeds.items()}
    answers = ask_graph(graph_def, [], calls)
    try:
        saved = tfmsg.save_tfjs(graph_def, tmp_path, outputs=["y", "z"], inputs=["x", "flag"])
    except tfmsg.UnimplementedError as error:
        if all("TensorFlow 1 loop within" in line for line in error.details):
            return
        raise
    for flag, feed in feeds.items():
        if not isinstance(answers[flag], Failure):  # An assertion may fail.
            expected = {key: arrays[0] for key, arrays in answers[flag].items()}
            assert_same(run(saved, feed)[0], expected, 1e-3)


# The shared models that are refused, with words from the refusal.
REFUSED_MODELS = {
    **dict.fromkeys(["serving-hp2-config", "serving-hp2-tf2", "serving-hp2-trt"], "ParseExample"),
    **dict.fromkeys(["sts-estimator", "tf-empty-tags", "tf-hp2-pbtxt"], "ParseExample"),
    **dict.fromkeys(["serving-counter", "tfx-tfma-eval"], "it writes the variable"),
    **dict.fromkeys(["mlnet-cifar-ckpt", "onnx-regression-ckpt"], "BroadcastGradientArgs"),
    **dict.fromkeys(["kws-crnn", "kws-dscnn"], "Mfcc"),
    "meta-tfnet-lstm-crf": "BroadcastGradientArgs",
    "gd-gradient-def": "SymbolicGradient",
    "jax2tf-call-tf": "XlaCallModule",
    "tf-asset-module": "the path of the asset",
}
# This one takes text under a key that suggests serialized Examples.
FEEDS = {"guesslang-estimator": {"inputs": np.array([b"def f(x): return x", b"int a;"], object)}}


@corpus.every_model
def test_shared_model(item, tmp_path):
    subject = judge_subjects.subject(item.name)
    feeds = FEEDS.get(item.name, {})
    calls = {key: call._replace(feeds=call.feeds | feeds) for key, call in subject.calls.items()}
    answers = ask_graph(item.meta_graph().graph_def, subject.startup, calls)
    refusals = []
    for index, (key, call) in enumerate(calls.items()):
        if isinstance(answer := answers.get(key, answers["load"]), Failure):
            continue
        if item.kind == "savedmodel":
            choice = {"signature": key, "tags": subject.tags}
        else:
            choice = {"inputs": list(call.inputs), "outputs": list(call.outputs)}
        try:
            saved = tfmsg.save_tfjs(item.path, tmp_path / str(index), **choice)
        except tfmsg.Error as error:
            refusals.append(str(error))
            continue
        (found,) = run(saved, call.feeds)
        assert_same(found, {name: arrays[0] for name, arrays in answer.items()}, 1e-3)
    assert bool(refusals) == (item.name in REFUSED_MODELS), refusals
    assert not refusals or REFUSED_MODELS[item.name] in "".join(refusals)


@corpus.every([item for item in corpus.items(["tfjs"]) if any(item.file.parent.glob("*.bin"))])
def test_reading_a_tensorflow_js_model(item, tmp_path):
    """The runtime's own answers for the original judge `freeze`, `export` and `save_tfjs`."""
    frozen = tfmsg.freeze(item.path)
    signature = tfmsg.load(item.path).signatures[KEY]
    feeds = {
        key: judge_subjects.sample(key, int(spec.dtype), [size or 1 for size in spec.shape.dims])
        for key, spec in signature.inputs.items()
    }
    (expected,) = run_in_node(item.file, [feeds], outputs=list(signature.outputs))

    call = judge_subjects.Call(frozen.inputs, frozen.outputs, feeds)
    graph_def = tf.compat.v1.GraphDef.FromString(frozen.SerializeToString())
    answer = ask_graph(graph_def, [], {KEY: call})[KEY]
    assert_same({key: arrays[0] for key, arrays in answer.items()}, expected, 1e-3)
    tfmsg.export(item.path).save(tmp_path / "model")
    exported = loaders.run_in_session(tmp_path / "model", ["serve"], KEY, _without_ports(feeds))
    assert_same(_without_ports(exported), _without_ports(expected), 1e-3)
    assert_same(run(tfmsg.save_tfjs(item.path, tmp_path / "web"), feeds)[0], expected, 1e-3)


def _without_ports(arrays):
    """`export` turns the keys of old converters, such as `input:0`, into plain names."""
    return {key.removesuffix(":0"): array for key, array in arrays.items()}
