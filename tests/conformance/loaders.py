"""Running a SavedModel's signatures under each of TensorFlow's three loaders.

They read different parts of the file, so a model can work in one and be broken, or different, in
another. `with loader(path, tags) as run` loads a model, and `run(key, feeds)` returns a
signature's outputs by key.
"""

import contextlib
import functools

import numpy as np
import tensorflow as tf
from tensorflow.python.saved_model.loader_impl import SavedModelLoader

from tests.conformance.cpp_loader import cpp_session

v1 = tf.compat.v1


def main_signature(model):
    return model.signatures.get("serving_default") or next(iter(model.signatures.values()))


def sample_inputs(signature):
    """Values that differ from one input to the next, so that a swap shows."""
    rng, feeds = np.random.default_rng(0), {}
    for key, tensor in signature.inputs.items():
        shape = [2 if dim is None else dim for dim in tensor.shape.dims or ()]
        if tensor.dtype.is_string:
            feeds[key] = np.full(shape, b"", object)
        else:
            feeds[key] = np.asarray(rng.uniform(0, 2, shape), tensor.dtype.numpy_dtype)
    return feeds


@contextlib.contextmanager
def eager(path, tags=("serve",)):
    """`tf.saved_model.load`, which reads the object graph and ignores the SignatureDefs."""
    yield functools.partial(call_signature, tf.saved_model.load(str(path), tags=list(tags)))


@contextlib.contextmanager
def session(path, tags=("serve",)):
    """The Python session loader, which reads the SignatureDefs and the saver."""
    with v1.Session(graph=tf.Graph()) as opened:
        meta_graph = v1.saved_model.load(opened, list(tags), str(path))
        yield functools.partial(_run_signature, opened.run, meta_graph)


@contextlib.contextmanager
def cpp(path, tags=("serve",), meta_graph=None):
    """The C++ loader, which servers use. A `meta_graph` spares parsing the file in Python too."""
    meta_graph = meta_graph or SavedModelLoader(str(path)).get_meta_graph_def_from_tags(tags)
    with cpp_session(path, list(tags)) as run:
        yield functools.partial(_run_signature, run, meta_graph)


LOADERS = eager, session, cpp


def _load_and_run(loader, path, tags, key, feeds):
    with loader(path, tags) as run:
        return run(key, feeds)


# For a single run. Each takes (path, tags, key, feeds).
RUNNERS = run_loaded, run_in_session, run_in_cpp = [
    functools.partial(_load_and_run, loader) for loader in LOADERS
]


def call_signature(loaded, key, feeds):
    return loaded.signatures[key](**{name: tf.constant(value) for name, value in feeds.items()})


def _run_signature(run, meta_graph, key, feeds):
    signature = meta_graph.signature_def[key]
    fetches = {name: _tensors(info) for name, info in signature.outputs.items()}
    return run(fetches, {signature.inputs[name].name: value for name, value in feeds.items()})


def _tensors(info):
    if info.HasField("coo_sparse"):
        parts = info.coo_sparse
        return [parts.indices_tensor_name, parts.values_tensor_name, parts.dense_shape_tensor_name]
    return info.name or [part.name for part in info.composite_tensor.components]


def results_by_loader(path, tags, signature):
    """From those that can run it: some models have custom ops, no weights or special inputs."""
    results = {}
    for run in RUNNERS:
        with contextlib.suppress(Exception):
            results[run] = run(path, tags, signature.key, sample_inputs(signature))
    return results


def assert_same_results(actual, expected):
    assert actual.keys() == expected.keys()
    flatten = functools.partial(tf.nest.flatten, expand_composites=True)
    for key in expected:
        for ours, theirs in zip(flatten(actual[key]), flatten(expected[key]), strict=True):
            np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), key, strict=True)
