"""Building small models with TensorFlow, and running what tfmsg makes of them."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import json_format
from numpy.testing import assert_allclose

import tfmsg
from tests.conformance import loaders

v1 = tf.compat.v1

KEY = "serving_default"
X = np.float32([[0.25, -1, 2], [3, 0.5, -4]])
SPEC = tf.TensorSpec([None, 3], name="x")


def cli(*args):
    command = [sys.executable, "-m", "tfmsg", *map(str, args)]
    return subprocess.run(command, text=True, capture_output=True)


def command(*args):
    """Return the exit status and all that the command printed."""
    done = cli(*args)
    return done.returncode, done.stdout + done.stderr


def may_refuse():
    """For a case in which a refusal is the least that will do."""
    return contextlib.suppress(tfmsg.Error)


def traced(function, *specs):
    return tf.function(function, input_signature=specs or [SPEC], autograph=False)


@contextlib.contextmanager
def old_control_flow():
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


def save_module(folder, signatures, **attributes):
    module = tf.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    tf.saved_model.save(module, folder, signatures=signatures)


def save_function(folder, function, spec, **attributes):
    """Save a module whose `f` is also its only signature."""
    f = traced(function, spec)
    save_module(folder, f, f=f, **attributes)


def save_v1(folder, build):
    """`build(x)` gives the output and the main op of a TensorFlow 1 SavedModel."""
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [], "x")
        y, main_op = build(x)
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(folder)
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": y})
        builder.add_meta_graph_and_variables(session, ["serve"], {KEY: signature}, main_op=main_op)
        builder.save()


def write_tfjs(graph_def, signature):
    Path("model.json").write_text(
        json.dumps(
            {
                "format": "graph-model",
                "signature": signature,
                "weightsManifest": [],
                "modelTopology": json_format.MessageToDict(graph_def),
            }
        )
    )


def vocabulary(path, text):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)
    return tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1), -1
    )


def lookups(files, keys, key_dtype=tf.string, value_dtype=tf.int64, **attrs):
    """Write graph.meta, whose `y` looks the keys up in a table for each file.

    Return TensorFlow's `y`.
    """
    attrs = {"key_index": -2, "value_index": -1} | attrs
    with tf.Graph().as_default(), v1.Session() as session:
        found = []
        for file in files:
            table = tf.raw_ops.HashTableV2(
                key_dtype=key_dtype, value_dtype=value_dtype, shared_name=file
            )
            fill = tf.raw_ops.InitializeTableFromTextFileV2(
                table_handle=table, filename=file, **attrs
            )
            v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, fill)
            default = tf.constant(-1, value_dtype)
            found.append(
                tf.raw_ops.LookupTableFindV2(
                    table_handle=table, keys=tf.constant(keys, key_dtype), default_value=default
                )
            )
        y = tf.stack(found, name="y")
        v1.train.export_meta_graph("graph.meta")
        session.run(v1.tables_initializer())
        return session.run(y).tolist()


def frozen_y():
    """Freeze what `lookups` wrote, and run it."""
    return run(tfmsg.freeze("graph.meta", outputs=["y"]), "y:0").tolist()


def run(graph, fetch, feeds=None, config=None):
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(v1.GraphDef.FromString(graph.SerializeToString()), name="")
        return session.run(fetch, feeds)


def run_output(frozen, key, feeds):
    return run(frozen, frozen.outputs[key], feeds)


def run_only_output(frozen, x):
    (fed,), (fetched,) = frozen.inputs.values(), frozen.outputs.values()
    return run(frozen, fetched, {fed: x})


def call_signature(folder, key, x, tags=None):
    """Call a signature that has one input and one output, under `tf.saved_model.load`."""
    model = tf.saved_model.load(folder, tags=tags)
    (result,) = model.signatures[key](tf.constant(x)).values()
    return result.numpy()


def serve_in_session(folder, inputs, key=KEY):
    """Run a signature as a server does: from its SignatureDef, after the saver has restored."""
    return loaders.run_in_session(folder, ["serve"], key, inputs)


def assert_no_kernel(folder, x, message):
    """Assert that a session cannot run the default signature, because an op lacks a kernel."""
    # After such a failure, a thread of TensorFlow's pool now and then aborts the process on one of
    # its own mutexes. With -1, ops run on the calling thread.
    config = v1.ConfigProto(allow_soft_placement=True, inter_op_parallelism_threads=-1)
    with v1.Session(graph=tf.Graph(), config=config) as session:
        signature = v1.saved_model.load(session, ["serve"], folder).signature_def[KEY]
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            session.run(signature.outputs["y"].name, {signature.inputs["x"].name: x})


def served(folder, x):
    """Return the output `y` under each of the three loaders."""
    return [
        np.asarray(runner(folder, ["serve"], KEY, {"x": x})["y"]).tolist()
        for runner in loaders.RUNNERS
    ]


def assert_simplified_alike(graph, x):
    original = graph.as_graph_def(add_shapes=True)
    want = run(original, "y:0", {"x:0": x})
    got = run(tfmsg.simplify(original, "y").message, "y:0", {"x:0": x})
    assert got.shape == want.shape
    assert_allclose(got, want, rtol=1e-4)
