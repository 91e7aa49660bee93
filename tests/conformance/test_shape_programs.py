"""Whole models against a real run, and against both of TensorFlow's engines."""

import functools

import pytest
import tensorflow as tf
from tensorflow.python.framework import convert_to_constants

import tfmsg
from tests.conformance import corpus, shapes_oracle
from tests.conformance.shape_cases import UP_TO_THE_KERNEL
from tests.conformance.shape_programs import PROGRAMS

_RANDOM = {"keras_augmenting", "tf_keras_augmenting"}  # Their state keeps them from being frozen.
_LOOPING = ["control_flow", "keras_recurrent", "tf_keras_recurrent"]
# TensorFlow cannot import these.
_NOT_COMPARED = [
    "gd-generic-func",
    "gd-legacy-call",
    "gd-op-is-function",
    "gd-opencv-ssd",
    "gd-splitter-function",
    "text-segmenter-hub",
    "tf-batch-function",
    "tf-trt2",
    "tfdf-adult-rf",
]
# Every tensor of which TensorFlow knows more than we do, by program or model.
_VAGUER = {
    "arrays": ["transpose_2:0", "Identity_21:0"],  # A Transpose whose order is only partly known.
    "gd-keras-imagenet": ["input_1_1:0"],  # An argument of unknown rank, used only by a Transpose.
}


@functools.cache
def _traced(name):
    build, example = PROGRAMS[name]
    steps = build()

    def run(x):
        return tf.nest.flatten([step(x) for step in steps], expand_composites=True)

    spec = tf.TensorSpec([None, *example.shape[1:]], tf.constant(example).dtype, name="x")
    return tf.function(run, autograph=False).get_concrete_function(spec), steps  # They own weights.


@functools.cache
def graph_of(name, *, lowered=False):
    """Return a program's GraphDef as bytes, with an unknown batch size."""
    function, _ = _traced(name)
    if name not in _RANDOM:
        freeze = convert_to_constants.convert_variables_to_constants_v2
        function = freeze(function, lower_control_flow=lowered)
    return function.graph.as_graph_def().SerializeToString()


def assert_as_exact(data, inputs=None, known_vaguer=()):
    """Infer a graph without its records, compare that with TensorFlow, and return it."""
    graph = shapes_oracle.prepare(data)
    ours = tfmsg.infer_shapes(graph, inputs)
    theirs = shapes_oracle.static(data, inputs)
    assert ours.keys() == theirs.keys()
    assert not ours.ops_without_rule
    assert not [name for name in ours if not ours[name].shape.is_compatible_with(theirs[name])]
    for node in graph.node:
        theirs |= {f"{node.name}:{index}": None for index in UP_TO_THE_KERNEL.get(node.op, ())}
    vaguer = [name for name in ours if not ours[name].shape.is_subtype_of(theirs[name])]
    assert vaguer == list(known_vaguer)
    return ours


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_inferred_rightly_and_as_exactly_as_by_tensorflow(name):
    data, example = graph_of(name), PROGRAMS[name][1]
    vaguer = _VAGUER.get(name, ())
    results = [assert_as_exact(data, inputs, vaguer) for inputs in (None, {"x": example.shape})]
    actual = {} if name in _RANDOM else shapes_oracle.actual(data, {"x:0": example})
    for ours in results:
        assert not [key for key in actual if not ours[key].shape.is_compatible_with(actual[key])]


@pytest.mark.parametrize("name", _LOOPING)
def test_the_loops_of_tensorflow_1_give_what_those_of_2_give(name):
    inputs = {"x": PROGRAMS[name][1].shape}
    lowered = assert_as_exact(graph_of(name, lowered=True), inputs)
    plain = tfmsg.infer_shapes(shapes_oracle.prepare(graph_of(name)), inputs)
    results = [key for key in plain if key.startswith("Identity")]
    assert results
    assert [lowered[key] for key in results] == [plain[key] for key in results]


@pytest.mark.parametrize("name", _LOOPING[1:])
def test_a_recurrent_model_is_fully_known_at_a_fixed_batch_size(name):
    ours = tfmsg.infer_shapes(shapes_oracle.prepare(graph_of(name)), {"x": [5, 6, 4]})
    assert not [key for key, spec in ours.items() if not spec.shape.is_fully_defined()]


@pytest.mark.parametrize("name", ["keras_convolutional", "signals", "tf_keras_recurrent"])
def test_tensorflow_takes_the_shapes_that_prune_records(name):
    data, shape = graph_of(name), [3, *PROGRAMS[name][1].shape[1:]]
    outputs = [node.name for node in tfmsg.Graph(data).find("Identity", "Identity*")]
    pruned = tfmsg.prune(data, outputs, {"x": shape}).SerializeAsString()
    believed = shapes_oracle.refiner(pruned, strip=False)
    example = tf.random.stateless_uniform(shape, [1, 2]).numpy()
    actual = shapes_oracle.actual(pruned, {"x:0": example})
    assert [believed[f"{key}:0"] for key in outputs] == [actual[f"{key}:0"] for key in outputs]
    if name in _LOOPING:
        pruned = tfmsg.prune(graph_of(name, lowered=True), outputs, {"x": shape})
        believed = shapes_oracle.refiner(pruned.SerializeAsString(), strip=False)
        assert [believed[f"{key}:0"] for key in outputs] == [actual[f"{key}:0"] for key in outputs]


@corpus.every([item for item in corpus.items() if item.name not in _NOT_COMPARED])
def test_a_real_model_is_inferred_as_exactly_as_by_tensorflow(item):
    data = item.meta_graph().graph_def.SerializeToString()
    assert_as_exact(data, known_vaguer=_VAGUER.get(item.name, ()))
