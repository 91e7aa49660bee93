"""`check` fails what TensorFlow cannot load, and `diff` sees what changes a result."""

import shutil

import pytest
import tensorflow as tf

import tfmsg
from tests.analyses.damage_cases import ERRORS, EXAMPLE, Damaged
from tests.analyses.test_diff import COUNTERS_THAT_COUNT
from tests.conformance import loaders


def load_and_run(folder):
    for loader in loaders.LOADERS:
        with loader(folder) as run:
            run("serving_default", {"features": [[1.0, 2.0, 3.0]]})


def damaged(tmp_path, edit):
    folder = shutil.copytree(EXAMPLE, tmp_path / "model")
    model = Damaged(folder)
    edit(model)
    (folder / "saved_model.pb").write_bytes(model.message.SerializeToString())
    return folder


def test_the_undamaged_model_runs():
    load_and_run(EXAMPLE)


@pytest.mark.parametrize("name", ERRORS)
def test_tensorflow_refuses_each_damaged_model(name, tmp_path):
    folder = damaged(tmp_path, ERRORS[name].edit)
    with pytest.raises(Exception):  # noqa: B017, PT011 (Each loader has its own errors.)
        load_and_run(folder)


def test_a_call_fails_on_a_default_that_no_trace_has(tmp_path):
    root = tf.Module()
    root.score = tf.function(lambda x, scale=3.0: x * scale, autograph=False)
    root.score(tf.ones(2), 1.0)
    tf.saved_model.save(root, tmp_path)
    with pytest.raises(ValueError, match="matching concrete function"):
        tf.saved_model.load(tmp_path).score(tf.ones(2))
    (finding,) = tfmsg.check(tmp_path).warnings
    assert "scale=3.0" in finding.message


def value_of_y(text):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        data = tfmsg.GraphDef.from_text(text).SerializeToString()
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(data), name="")
        return session.run("y:0")


@pytest.mark.parametrize("name", COUNTERS_THAT_COUNT)
def test_these_counters_change_the_result(name):
    a, b = map(value_of_y, COUNTERS_THAT_COUNT[name])
    assert a != b
