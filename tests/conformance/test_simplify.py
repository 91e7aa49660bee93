"""TensorFlow, OpenCV and ONNX Runtime compute from a simplified graph what the original gives."""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tfmsg
from tests.conformance import networks
from tests.conformance.converters import run_onnx, run_opencv
from tests.conformance.random_programs import input_shape, random_graph
from tests.conformance.test_freeze import assert_computes, eager_runs
from tfmsg import raw_ops
from tfmsg.ops import OLD_CONTROL_FLOW_OPS

v1 = tf.compat.v1
SEEDS = range(*map(int, os.environ.get("TFMSG_SEEDS", "40").split(":")))


def results(graph_def, feeds):
    """Return the outputs of each run, or None where an assertion fails. The optimizer is off."""
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    for node in graph_def.node:  # Lowering would cut the assertions before unused inputs.
        node.attr.pop("_lower_using_switch_merge", None)
    for nodes in graph_def.node, *(function.node_def for function in graph_def.library.function):
        for node in nodes:
            if node.op.endswith("PartitionedCall"):  # A call has an optimizer of its own.
                node.attr["config_proto"].s = config.SerializeToString()
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(graph_def, name="")
        session.run("start")
        for feed in feeds:
            try:
                yield session.run(["y:0", "z:0"], feed)
            except tf.errors.InvalidArgumentError as error:
                if "assertion failed" not in error.message:
                    raise
                yield None
                session.run("start")


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    original, rng = random_graph(seed), np.random.default_rng(seed)
    flag = [None, False, True, None][seed // 3 % 4]
    feeds = [
        {
            "x:0": rng.normal(size=[3 if input_shape(seed) == [3, 4] else rows, 4]),
            "flag:0": rows == 2 if flag is None else flag,
        }
        for rows in (2, 3, 3, 0)
    ]
    feeds[2]["x:0"][1, 2] = np.nan
    feeds[2]["x:0"][2] = -0.0, 1e-30, np.inf, 0.0
    expected = list(results(original, feeds))
    values = None if flag is None else {"flag": flag}
    model = tfmsg.simplify(original, ["y", "z", "start"], ["x"] + ["flag"] * (not values), values)
    simplified = model.graph.to_proto(v1.GraphDef)
    assert simplified.ByteSize() <= original.ByteSize()
    assert len(simplified.node) < len(original.node) or len(simplified.library.function) < len(
        original.library.function
    )
    for feed in feeds if values else ():
        del feed["flag:0"]
    for found, wanted in zip(results(simplified, feeds), expected, strict=True):
        assert (found is None) == (wanted is None)
        for ours, theirs in zip(found or (), wanted or (), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-3, strict=True)


def rebuild(value):
    """Replace any node by a copy that has an Identity after each output."""
    node = value.producer
    if node.op in OLD_CONTROL_FLOW_OPS or node.op.startswith(("Placeholder", "Var", "Identity")):
        return None
    if any(each.is_reference for each in (*node.inputs, *node.outputs)):
        return None
    copy = node.graph.add(node.op, *node.inputs, attrs=dict(node.attrs))
    return [raw_ops.Identity(output) for output in copy.outputs] or copy


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_rules_that_replace_every_node_of_a_random_program(seed):
    original = random_graph(seed)
    graph = tfmsg.Graph(original)
    graph.outputs.update({name: graph.value(name) for name in ("y", "z")})
    assert graph.rewrite(rebuild, once=True) > len(original.node) / 4
    graph.rewrite(lambda value: value.inputs, op=["Identity", "IdentityN"])
    x = np.random.default_rng(seed).normal(size=[3, 4])
    feeds = [{"x:0": x, "flag:0": flag} for flag in (True, False, True)]
    rewritten = graph.to_message().to_proto(v1.GraphDef)
    np.testing.assert_equal(list(results(rewritten, feeds)), list(results(original, feeds)))


CONVOLUTIONAL = networks.convolutional, networks.mobile, networks.unet, networks.modern
OTHERS = networks.temporal, networks.recurrent, networks.attention, networks.transformer


@pytest.mark.parametrize("build", [*CONVOLUTIONAL, *OTHERS, networks.embeddings])
@pytest.mark.parametrize("k", [tf_keras, keras], ids=["tf_keras", "keras3"])
def test_keras_through_the_converters(k, build, tmp_path):
    folder = networks.export(build(k), tmp_path / "model")
    frozen = tfmsg.freeze(folder, "serving_default", simplify=True)
    runs = eager_runs(folder, "serving_default")
    assert frozen.size < tfmsg.freeze(folder, "serving_default").size
    assert_computes(frozen, runs)
    feeds, expected = runs[0]

    def assert_converts(run, frozen):
        graph_def = v1.GraphDef.FromString(frozen.SerializeToString())
        fed = {frozen.inputs[key]: value for key, value in feeds.items()}
        found = run(graph_def, fed, [frozen.outputs[key] for key in expected])
        for ours, theirs in zip(found, expected.values(), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)

    assert_converts(run_onnx, frozen)
    if build in CONVOLUTIONAL:
        if build is networks.unet:  # OpenCV needs a transposed convolution's shape as a constant.
            shapes = {key: value.shape for key, value in feeds.items()}
            frozen = tfmsg.freeze(folder, "serving_default", inputs=shapes, simplify=True)
        assert_converts(run_opencv, frozen)
