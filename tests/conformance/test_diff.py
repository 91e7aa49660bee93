"""`diff`, `digest` and `draw` on what TensorFlow saves, and on the corpus."""

import random

import keras
import pytest
import tensorflow as tf
import tf_keras

import tfmsg
from tests.analyses.diff_cases import COSMETIC, copy_of, real_edit
from tests.conformance import corpus
from tfmsg.schema import pb


def _build(factor=2.0):
    """Has each thing that TensorFlow names with a counter or a UUID."""
    tf_keras.backend.clear_session()
    tf_keras.utils.set_random_seed(0)
    ids = tf_keras.Input([None], dtype="int32")
    model = tf_keras.Model(ids, tf_keras.layers.LSTM(2)(tf_keras.layers.Embedding(5, 3)(ids)))
    model.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), -1)
    model.scale = tf.Variable([1.0, 2.0])
    inner = tf.function(lambda x: tf.sin(x) * factor * tf.reduce_sum(model.scale), autograph=False)
    custom = tf.custom_gradient(lambda x: (x * 3, lambda gradient: gradient))

    @tf.function(input_signature=[tf.TensorSpec([])], autograph=False)
    def run(x):
        x = tf.cond(x > 0, lambda: inner(x), lambda: custom(x))
        return inner(x), model.table.lookup(tf.constant("a"))

    model.run = run
    return model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("saved"), _build()
    model.save(folder / "first")
    model.save(folder / "again")
    model = _build(factor=5.0)
    model.scale.assign([1.0, 2.5])
    model.save(folder / "edited")
    return folder


def test_saving_twice_changes_only_bytes(saved):
    first, again = saved / "first", saved / "again"
    assert (first / "saved_model.pb").read_bytes() != (again / "saved_model.pb").read_bytes()
    assert tfmsg.diff(first, again) == []
    assert tfmsg.digest(first) == tfmsg.digest(again)


def test_building_again_shows_just_the_edits(saved):
    constant, variable = tfmsg.diff(saved / "first", saved / "edited")
    assert (constant.before, constant.after) == ("float32[] = 2.0", "float32[] = 5.0")
    assert variable.name.startswith("scale/")
    assert variable.note == "1 of 2 values differ, by at most 0.5"


def test_keras_3_exports_differ_only_by_their_edits(tmp_path):
    for name, activation in ("first", "relu"), ("again", "relu"), ("edited", "tanh"):
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Dense(2) for _ in range(5)] + [keras.layers.Activation(activation)]
        keras.Sequential([keras.Input([3]), *layers]).export(tmp_path / name, verbose=False)
    assert tfmsg.diff(tmp_path / "first", tmp_path / "again") == []
    assert tfmsg.digest(tmp_path / "first") == tfmsg.digest(tmp_path / "again")
    assert [c.kind for c in tfmsg.diff(tmp_path / "first", tmp_path / "edited")] == ["node"] * 3


@corpus.every_item
def test_edits_of_real_models(item):
    meta = pb.MetaGraphDef.FromString(item.meta_graph().SerializeToString())
    edited, rng, digest = copy_of(meta), random.Random(item.name), tfmsg.digest(meta)
    for edit in COSMETIC:
        edit(edited, rng)
    assert tfmsg.digest(edited) == digest, tfmsg.diff(meta, edited)
    what = real_edit(edited, rng)
    assert tfmsg.diff(meta, edited), what


@corpus.every_item
def test_real_models_fold_to_a_readable_size(item):
    model = tfmsg.load(item.meta_graph().SerializeToString(), kind="MetaGraphDef")
    drawings = [tfmsg.draw(model), tfmsg.draw(model, graph=True)]
    drawings += [tfmsg.draw(model, name) for name in list(model.library)[:3]]
    assert all(len(drawing.boxes) <= 50 for drawing in drawings)
    assert "<svg" in drawings[0].svg()


def test_arrows_have_tensorflows_types_and_shapes():
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4], name="x")
        values, indices = tf.math.top_k(x, 2, name="top")
        parts = tf.split(values, 2, axis=1, name="parts")
        tensors = [x, values, indices, parts[1], tf.shape(x, tf.int64), x > 0]
        for index, tensor in enumerate(tensors):
            tf.identity(tensor, name=f"use{index}")
    drawing = tfmsg.draw(graph.as_graph_def(add_shapes=True))
    labels = {drawing.boxes[arrow.target].lines[0]: arrow.label for arrow in drawing.arrows}
    for index, tensor in enumerate(tensors):
        shape = str(tensor.shape.as_list()).replace("None", "?")
        assert labels[f"use{index}"] == tensor.dtype.name + shape
