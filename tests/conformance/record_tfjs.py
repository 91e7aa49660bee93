"""Have TensorFlow.js's converter write tests/fixtures/tfjs.zip, and read the weights back."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

FIXTURE = Path(__file__).parents[1] / "fixtures" / "tfjs"
QUANTIZATIONS = {"plain": None, **{name: {name: True} for name in ("uint8", "uint16", "float16")}}

# The converter imports these for kinds of model that are not made here.
for name in (
    "tensorflow_decision_forests",
    "tensorflow_hub",
    "tensorflowjs.converters.jax_conversion",
):
    sys.modules[name] = mock.MagicMock()


class Model(tf.Module):
    def __init__(self):
        random = np.random.default_rng(0)
        self.kernel = tf.Variable(random.normal(size=(3, 5)).astype(np.float32))
        self.bias = tf.Variable(random.normal(size=5).astype(np.float32))

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def __call__(self, x):
        scores = tf.nn.relu(tf.nn.bias_add(x @ self.kernel, self.bias))
        best = tf.argmax(scores, 1)
        return {
            "scores": tf.where([True, False, True, True, False], scores, -scores),
            "label": tf.gather(["cat", "", "émeu", "dog", "eel"], best),
            "code": tf.gather(tf.constant([7, -1, 300, 0, 2], tf.int64), best),
        }


def plain(array):
    return [value.decode() for value in array] if array.dtype == object else array.tolist()


def main():
    from tensorflowjs import converters, read_weights

    with tempfile.TemporaryDirectory() as saved, tempfile.TemporaryDirectory() as scratch:
        tf.saved_model.save(Model(), saved)
        for name, quantization in QUANTIZATIONS.items():
            folder = Path(scratch, name)
            converters.convert_tf_saved_model(
                saved, str(folder), quantization_dtype_map=quantization, weight_shard_size_bytes=50
            )
            manifest = json.loads((folder / "model.json").read_text())["weightsManifest"]
            weights = read_weights.read_weights(manifest, str(folder), flatten=True)
            expected = {weight["name"]: plain(weight["data"]) for weight in weights}
            (folder / "expected.json").write_text(json.dumps(expected))
        shutil.make_archive(FIXTURE, "zip", scratch)


if __name__ == "__main__":
    main()
