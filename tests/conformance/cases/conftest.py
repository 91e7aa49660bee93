"""Small models at the edges of what a job takes, each built by TensorFlow in a scratch folder."""

from pathlib import Path

import pytest
import tensorflow as tf


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model():
    """The folder `model`: softmax(x @ w) * scale, with two signatures."""
    root, spec = tf.Module(), tf.TensorSpec([None, 2], name="x")
    root.w = tf.Variable([[1.0, 2.0], [3.0, 5.0]])
    root.score = tf.function(
        lambda x, scale=1.0: {"y": tf.nn.softmax(x @ root.w) * scale}, autograph=False
    )
    root.count = tf.function(lambda x: {"n": tf.size(x)}, autograph=False)
    signatures = {
        "serving_default": root.score.get_concrete_function(spec),
        "count": root.count.get_concrete_function(spec),
    }
    tf.saved_model.save(root, "model", signatures)
    return Path("model")
