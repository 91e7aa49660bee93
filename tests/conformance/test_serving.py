"""Examples, records, requests and warmup files, judged by TensorFlow and the official stubs."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    predict_pb2,
    prediction_log_pb2,
    prediction_service_pb2_grpc,
)

import tfmsg
from tests.conformance import corpus, loaders

EXAMPLES = Path(__file__).parents[2] / "examples"
FILE = "assets.extra/tf_serving_warmup_requests"

SPECS = {
    "age": tf.io.FixedLenFeature([], tf.int64),
    "grid": tf.io.FixedLenFeature([2, 2], tf.float32, [[1, 2], [3, 4]]),
    "name": tf.io.FixedLenFeature([1], tf.string, "nobody"),
    "pairs": tf.io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True, default_value=-1),
    "tags": tf.io.VarLenFeature(tf.string),
    "times": tf.io.RaggedFeature(tf.float32),
}
EXPECTED = {
    "age": ("dense", "int64", [], True, None),
    "grid": ("dense", "float32", [2, 2], False, [[1, 2], [3, 4]]),
    "name": ("dense", "string", [1], False, [b"nobody"]),
    "pairs": ("dense", "int64", [None, 2], False, -1),
    "tags": ("sparse", "string", [None], False, None),
    "times": ("ragged", "float32", [None], False, None),
}


def age(serialized):
    return tf.io.parse_example(serialized, SPECS)["age"]


def one_age(serialized):
    return tf.io.parse_single_example(serialized, SPECS)["age"]


WAYS = {
    "batch": age,
    "single": lambda x: one_age(x[0]),
    "nested": lambda x: tf.function(age)(tf.function(tf.identity)(tf.reshape(x, [-1]))),
    "mapped": lambda x: tf.map_fn(one_age, x, fn_output_signature=tf.int64),
    "branch": lambda x: tf.cond(tf.size(x) > 0, lambda: age(x), lambda: tf.zeros([0], tf.int64)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    module, strings = tf.Module(), [tf.TensorSpec([None], tf.string, "examples")]
    module.calls = tf.Variable(0)
    ways = WAYS | {
        "encoded": lambda x: age(tf.io.decode_base64(x)),
        "text": tf.strings.length,
        "counting": lambda x: module.calls.assign_add(tf.size(x)),
    }
    signatures = {key: tf.function(way, strings, autograph=False) for key, way in ways.items()}
    tf.saved_model.save(module, path := tmp_path_factory.mktemp("parsing"), signatures)
    return path


def described(features):
    return {
        name: (kind, dtype.python_name, shape, required, default and default.numpy().tolist())
        for name, (kind, dtype, shape, required, default) in features.items()
    }


def test_features_are_those_given_to_the_parser(folder):
    signatures = tfmsg.load(folder).signatures
    found = {key: described(signature.features) for key, signature in signatures.items()}
    assert found == dict.fromkeys(WAYS, EXPECTED) | {"encoded": {}, "text": {}, "counting": {}}


def test_features_of_the_older_ops(tmp_path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.string, name="x")
        defaults = [tf.constant([], tf.int64), tf.constant([b"nobody"])]
        shared = {
            "sparse_keys": ["tags"],
            "dense_keys": ["age", "name"],
            "dense_defaults": defaults,
        }
        shared |= {"serialized": x, "sparse_types": [tf.string], "dense_shapes": [[], [1]]}
        for name, parsed in {
            "batch": tf.raw_ops.ParseExample(names=[], **shared),
            "single": tf.raw_ops.ParseSingleExample(num_sparse=1, **shared),
        }.items():
            outputs = {"age": parsed.dense_values[0]}
            tf.compat.v1.saved_model.simple_save(session, str(tmp_path / name), {"x": x}, outputs)
            features = tfmsg.load(tmp_path / name).signatures["serving_default"].features
            assert described(features) == {key: EXPECTED[key] for key in ("age", "name", "tags")}


def test_examples_parse_as_in_tensorflow(folder):
    signature, rng, accepted = tfmsg.load(folder).signatures["single"], random.Random(0), 0
    for _ in range(400):
        features = {}
        for name, (_, dtype, shape, *_) in EXPECTED.items():
            is_odd = rng.random() < 0.1
            size = rng.randrange(5) if is_odd else int(np.prod([dim or 3 for dim in shape]))
            dtype = rng.choice(["int64", "float32", "string"]) if rng.random() < 0.05 else dtype
            values = np.arange(size).astype("S" if dtype == "string" else dtype)
            features[name] = rng.choices([values, None, []], [8, 1, 1])[0]
        data = tfmsg.make_example(features).SerializeToString()
        try:
            theirs = tf.io.parse_single_example(data, SPECS)
        except tf.errors.InvalidArgumentError:
            with pytest.raises(tfmsg.InvalidArgumentError):
                tfmsg.read_example(data, signature)
            continue
        theirs["tags"], accepted = theirs["tags"].values, accepted + 1
        loaders.assert_same_results(tfmsg.read_example(data, signature), theirs)
    assert 100 < accepted < 350


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_records_cross_both_ways(tmp_path, compression):
    records = [random.Random(size).randbytes(size) for size in (0, 1, 120, 70_000, 5_000_000)]
    option = (compression or "").upper()
    tfmsg.write_records(tmp_path / "ours", records, compression=compression)
    assert list(tf.data.TFRecordDataset(tmp_path / "ours", option).as_numpy_iterator()) == records
    with tf.io.TFRecordWriter(str(tmp_path / "theirs"), option) as writer:
        for record in records:
            writer.write(record)
    assert list(tfmsg.read_records(tmp_path / "theirs")) == records
    assert compression or (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


def replay(path, tags=("serve",)):
    """Run the warmup requests under the loader that servers use. Return their signatures."""
    keys = []
    with loaders.cpp(path, tags) as run:
        for record in tf.data.TFRecordDataset(str(path / FILE)).as_numpy_iterator():
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            keys.append(request.model_spec.signature_name)
            run(keys[-1], {key: tf.make_ndarray(value) for key, value in request.inputs.items()})
    return keys


def test_warmup_requests_run_before_and_after_a_rename(folder, tmp_path):
    with pytest.warns(UserWarning, match="'counting'.*AssignAddVariableOp|'encoded'.*DecodeBase64"):
        tfmsg.warmup(folder, batch_size=2).save(tmp_path / "warm")
    assert replay(tmp_path / "warm") == sorted([*WAYS, "text"])
    keys = {"input_keys": {"examples": "x"}, "signature_keys": {"text": "batch", "batch": "text"}}
    tfmsg.rename_signature(tmp_path / "warm", **keys).save(tmp_path / "renamed")
    assert replay(tmp_path / "renamed") == ["text", *sorted(WAYS)[1:], "batch"]


# For each model that gets no request without more input: what the refusal must name.
REFUSALS = {
    **dict.fromkeys(["tf-cyclic-module", "tf-optimizer-slots"], "without signatures"),
    "tfx-tfma-eval": "changes a variable",
    **dict.fromkeys(["hub-v1-mini", "hub-v2-mini", "java-python-functions"], "needs a shape"),
    "tf-batch-function": "needs the Placeholder",
    "tf-hashtable-module": "needs a shape",
    "tfx-tft-tf1": "cannot be sent",
    "tfx-tft-tf2": "sparse tensor",
}
# The C++ loader lacks their ops or their device, or their files are incomplete.
UNLOADABLE = {"keras3-chili", "serving-hp2-trt", "text-segmenter-hub"}
UNLOADABLE |= {"tf-bert", "tf-trt2", "tf-uninit-variable", "tfdf-adult-rf"}


@pytest.mark.filterwarnings("ignore:no warmup request")
@corpus.every(corpus.items(["savedmodel"]))
def test_warmup_requests_of_real_models_run(item, tmp_path):
    model = tfmsg.load(item.path, tags=item.meta_graph().meta_info_def.tags)
    if item.name in REFUSALS:
        with pytest.raises(tfmsg.InvalidArgumentError, match=REFUSALS[item.name]):
            tfmsg.warmup(model)
        return
    tfmsg.warmup(model).save(tmp_path / "warm")
    findings = tfmsg.check(tfmsg.load(tmp_path / "warm", tags=model.tags)).findings
    assert "warmup" not in {finding.kind for finding in findings}
    assert item.name in UNLOADABLE or replay(tmp_path / "warm", model.tags)


class Server(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, path, run):
        self._signatures = tfmsg.load(path).meta_graph.to_proto(tf.compat.v1.MetaGraphDef)
        self._run = run

    def GetModelMetadata(self, request, context):
        assert (request.model_spec.name, request.metadata_field) == ("demo", ["signature_def"])
        response = get_model_metadata_pb2.GetModelMetadataResponse()
        signatures = self._signatures.signature_def
        response.metadata["signature_def"].Pack(
            get_model_metadata_pb2.SignatureDefMap(signature_def=signatures)
        )
        return response

    def Predict(self, request, context):
        feeds = {key: tf.make_ndarray(tensor) for key, tensor in request.inputs.items()}
        results = self._run(request.model_spec.signature_name, feeds)
        outputs = {key: tf.make_tensor_proto(array) for key, array in results.items()}
        return predict_pb2.PredictResponse(outputs=outputs)


def test_the_client_calls_a_server_without_tensorflow():
    without_tensorflow = (
        "import runpy, sys; sys.modules['tensorflow'] = None; del sys.argv[0]; "
        "runpy.run_path(sys.argv[0])"
    )
    with loaders.session(EXAMPLES / "model") as run, ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool)
        servicer = Server(EXAMPLES / "model", run)
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(servicer, server)
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            arguments = [EXAMPLES / "serving_client.py", address, "demo", '{"features": [[1,2,3]]}']
            output = subprocess.check_output(
                [sys.executable, "-c", without_tensorflow, *arguments],
                env=os.environ | {"no_grpc_proxy": "127.0.0.1"},
                text=True,
            )
        finally:
            server.stop(None)
        expected = run("serving_default", {"features": [[1, 2, 3]]})
    lines = [f"{key} {array.dtype} {array.tolist()}" for key, array in sorted(expected.items())]
    assert output.splitlines() == lines
