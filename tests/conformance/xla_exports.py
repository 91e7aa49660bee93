"""Export small JAX functions and a Keras-on-JAX model, as the fixtures of the XLA tests.

    python tests/conformance/xla_exports.py FOLDER

This needs JAX, Keras 3 and TensorFlow. Each model maps float32 [2, 4] to one result. Pack the
models as tests/fixtures/xla_exports.tar.xz, and run confirm_xla.py.
"""

import os
import sys
from pathlib import Path
from unittest import mock

os.environ["KERAS_BACKEND"] = "jax"

import jax
import jax.numpy as jnp
import keras
import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf
from jaxlib.mlir.dialects import stablehlo

WEIGHTS = np.linspace(-1, 1, 12, dtype="float32").reshape(4, 3)


def dense(x):
    return jnp.maximum(x @ WEIGHTS + WEIGHTS[0], 0)


def loop(x):
    return jax.lax.fori_loop(0, 3, lambda _, y: y * y - 1, x)


def effect(x):
    """Call TensorFlow in order, for which the module takes a token."""
    spec = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax2tf.call_tf(tf.negative, output_shape_dtype=spec, ordered=True, call_tf_graph=True)(x)


def sharded(x):
    mesh = jax.sharding.Mesh(jax.devices()[:1], ["batch"])
    rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("batch"))
    return jax.lax.with_sharding_constraint(x * 2, rows)


FUNCTIONS = {
    "dense": (dense, {}),
    "any_batch": (dense, {"polymorphic_shapes": ["(batch, 4)"]}),
    "cuda": (dense, {"native_serialization_platforms": ["cuda"]}),
    "cpu_and_cuda": (dense, {"native_serialization_platforms": ["cpu", "cuda"]}),
    "tanh": (jnp.tanh, {}),
    "tan": (jnp.tan, {}),
    "gather": (lambda x: x[jnp.array([1, 0])], {}),
    "top_k": (lambda x: jax.lax.top_k(x, 2)[0], {}),
    "erf": (jax.lax.erf, {}),
    "loop": (loop, {}),
    "qr": (lambda x: jnp.linalg.qr(x)[1], {}),
    "effect": (effect, {}),
    "sharded": (sharded, {}),
    "float8": (lambda x: x.astype(jnp.float8_e3m4).astype("float32"), {}),
}


def export_function(path, function, options):
    converted = jax2tf.convert(function, with_gradient=False, **options)
    shape = [None if "polymorphic_shapes" in options else 2, 4]
    module = tf.Module()
    module.f = tf.function(
        lambda x: {"y": converted(x)},
        input_signature=[tf.TensorSpec(shape, name="x")],
        autograph=False,
    )
    tf.saved_model.save(module, path, signatures=module.f)


def export_keras(path, *hidden):
    layers = keras.layers
    inputs = keras.Input([4], name="x")
    model = keras.Sequential([inputs, layers.Dense(3, "relu"), *hidden, layers.Dense(2)])
    model(np.ones([2, 4], "float32"))
    model.export(path, verbose=False)


def main(folder):
    # Else each module records the source lines that made it, with their paths.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    keras.utils.set_random_seed(0)
    export_keras(str(folder / "keras_dense"))
    normalization, dropout = keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)
    export_keras(str(folder / "keras_batch_norm"), normalization, dropout)
    for name, (function, options) in FUNCTIONS.items():
        export_function(str(folder / name), function, options)
    # An older JAX asks StableHLO for an older form. These have bytecode versions 0, 1, 3, 4 and 6.
    for version in "0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0":
        chooser = "get_version_from_compatibility_requirement"
        with mock.patch.object(stablehlo, chooser, return_value=version):
            export_function(str(folder / f"stablehlo_{version}"), *FUNCTIONS["any_batch"])
            if version == "0.9.0":
                export_function(str(folder / "old_loop"), *FUNCTIONS["loop"])
                export_function(str(folder / "old_two_platforms"), *FUNCTIONS["cpu_and_cuda"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
