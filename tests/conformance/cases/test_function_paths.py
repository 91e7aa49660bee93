"""Models without signatures, whose tf.functions are named by their paths or their traces."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tfmsg
from tests.conformance import loaders
from tests.conformance.cases.support import SPEC, X, command, run_only_output, save_module, traced


def encoder():
    module = tf.Module()
    module.w = tf.Variable(3.0)
    module.embed = traced(lambda x: {"y": x * module.w})
    return module


@pytest.fixture
def traces():
    """Save `model`, and return the name of each trace of its `scale` by the factor."""
    scale = tf.function(lambda x, factor: {"y": x * factor}, autograph=False)
    factors = 5.0, 7.0
    for factor in factors:
        scale.get_concrete_function(SPEC, factor)
    save_module("model", {}, encoder=encoder(), scale=scale)
    saved = tfmsg.load("model").functions["scale"].traces
    return {factor: trace.name for factor, trace in zip(factors, saved, strict=True)}


def assert_every_job_computes(name, expected):
    assert_allclose(run_only_output(tfmsg.freeze("model", name), X), expected)
    for folder, model in {
        "exported": tfmsg.export("model", signature=name),
        "slim": tfmsg.slim("model", name),
    }.items():
        model.save(folder)
        (key,) = model.signatures
        for runner in loaders.RUNNERS:
            assert_allclose(np.asarray(runner(folder, ["serve"], key, {"x": X})["y"]), expected)
    selected = tfmsg.select("model", name)
    assert (list(selected.inputs), list(selected.outputs)) == (["x"], ["y"])
    assert tfmsg.summary("model", signature=name).flops == 3


def test_a_path(traces):
    assert_every_job_computes("encoder.embed", X * 3)


def test_a_trace(traces):
    assert_every_job_computes(traces[7.0], X * 7)
    assert command("draw", "model", "--signature", traces[7.0], "-o", "picture.dot") == (0, "")


def test_the_only_function_is_the_default_however_deep_it_lies():
    save_module("model", {}, encoder=encoder())
    assert_every_job_computes(None, X * 3)


@pytest.mark.parametrize("name", ["scale", None])
def test_no_job_chooses_among_traces(traces, name):
    for job in tfmsg.freeze, tfmsg.export, tfmsg.summary, tfmsg.prune, tfmsg.select:
        with pytest.raises(tfmsg.InvalidArgumentError, match="2 traces"):
            job("model", signature=name)
    with pytest.raises(tfmsg.InvalidArgumentError, match="2 traces"):
        tfmsg.slim("model", name)


def test_a_misspelled_path_gets_a_suggestion(traces):
    for job in tfmsg.freeze, tfmsg.slim:
        with pytest.raises(tfmsg.NotFoundError, match=r"Did you mean 'encoder\.embed'"):
            job("model", "encoder.embd")
