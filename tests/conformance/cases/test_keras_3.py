"""The ways in which Keras 3 stores a weight: where a server misses it, and twice."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tfmsg
from tests.conformance import loaders
from tests.conformance.cases.support import (
    KEY,
    X,
    run_only_output,
    save_module,
    served,
    traced,
)


@pytest.fixture
def network():
    keras.utils.set_random_seed(0)
    dense = keras.layers.Dense(2, bias_initializer="uniform", name="dense")
    return keras.Sequential([keras.Input((3,)), dense], name="net")


@pytest.fixture
def in_module(network):
    save_module("model", traced(lambda x: {"y": network(x)}), network=network)
    with pytest.raises(tf.errors.FailedPreconditionError):
        loaders.run_in_session("model", ["serve"], KEY, {"x": X})
    return "model"


def assert_served(folder, expected):
    assert_allclose(served(folder, X), [expected] * 3, rtol=1e-5)


def test_check_fails_a_model_in_a_module_and_freeze_finds_its_weights(network, in_module):
    assert not tfmsg.check(in_module).ok
    assert_allclose(run_only_output(tfmsg.freeze(in_module), X), network(X), rtol=1e-5)


@pytest.mark.parametrize(
    "mend",
    [
        tfmsg.slim,
        lambda source: tfmsg.retarget(source, "2.15"),
        lambda source: tfmsg.export(source, signature=KEY),
        tfmsg.inline_model,
        lambda source: tfmsg.slim(tfmsg.simplify(source)),
    ],
    ids=["slim", "retarget", "export", "inline", "simplify_and_slim"],
)
def test_a_model_in_a_module_is_mended(network, in_module, mend):
    mend(in_module).save("mended")
    assert_served("mended", network(X))
    assert tfmsg.check("mended").ok


def test_a_function_of_a_module_without_signatures(network):
    save_module("model", {}, network=network, serving_default=traced(lambda x: {"y": network(x)}))
    assert_allclose(run_only_output(tfmsg.freeze("model", KEY), X), network(X), rtol=1e-5)
    tfmsg.slim("model", KEY).save("slim")
    assert_served("slim", network(X))


def save_twice(network):
    """The function captures copies, and the list `variables` holds the originals."""
    copies = [tf.Variable(w.numpy(), name=w.path) for w in network.weights]
    originals = [tf.Variable(w.numpy(), name=w.path) for w in network.weights]
    serve = traced(lambda x: {"y": x @ copies[0] + copies[1]})
    root = tf.__internal__.tracking.AutoTrackable()
    root.variables, root._all_variables, root.serve = originals, copies, serve
    tf.saved_model.save(root, "model", serve)


def kernels(folder):
    reader = tf.train.load_checkpoint(f"{folder}/variables/variables")
    shapes = reader.get_variable_to_shape_map()
    return [reader.get_tensor(key) for key in shapes if shapes[key] == [3, 2]]


def test_slim_stores_a_doubled_weight_once(network):
    save_twice(network)
    tfmsg.slim("model").save("slim")
    assert (len(kernels("model")), len(kernels("slim"))) == (2, 1)
    assert_served("slim", network(X))
    assert len(tf.saved_model.load("slim").variables) == 2


def test_an_edit_reaches_both_copies(network):
    save_twice(network)
    model, ones = tfmsg.load("model"), np.ones((3, 2), np.float32)
    with model.edit() as edit:
        edit.variables["net/dense/kernel"] = ones
    model.save("edited")
    assert_allclose(kernels("edited"), [ones, ones])
    assert_served("edited", X @ ones + network.weights[1].numpy())


@pytest.mark.parametrize("is_written", [False, True])
def test_copies_that_are_both_used_are_merged_only_if_nothing_writes_one(is_written):
    original, copy = tf.Variable(1.0, name="w"), tf.Variable(1.0, name="w")
    root = tf.__internal__.tracking.AutoTrackable()
    root.variables, root._all_variables = [original], [copy]
    serve = traced(lambda x: {"y": x * (copy.assign_add(1.0) if is_written else copy) + original})
    tf.saved_model.save(root, "model", serve)
    tfmsg.slim("model").save("slim")
    assert served("slim", X) == served("model", X)
    assert len(tfmsg.list_variables("slim")) == (2 if is_written else 1)
