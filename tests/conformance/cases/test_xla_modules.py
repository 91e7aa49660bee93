"""`check`, `summary` and `retarget` on XLA modules, with TensorFlow as the judge."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.compiler.tf2xla.python import xla

import tfmsg
from tests import xla_models
from tests.conformance.cases.support import (
    KEY,
    call_signature,
    cli,
    save_function,
    save_module,
    serve_in_session,
    served,
    traced,
)

X = np.float32([[0.25, -1, 2], [3, 0.5, -4]])
ONES = np.ones(4, "float32")


def save_xla(path, version=10, platforms=("CPU",)):
    """What jax2tf writes for a function with its 4 weights closed over, but as text."""
    module = """module @jit_f { func.func public @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %w = stablehlo.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
      %y = stablehlo.multiply %x, %w : tensor<4xf32>
      return %y : tensor<4xf32> } }"""
    attrs = {"version": version, "module": module, "platforms": list(platforms)}

    def call(x):
        return {"y": gen_xla_ops.xla_call_module([x], Sout=[[4]], Tout=[tf.float32], **attrs)[0]}

    save_function(path, call, tf.TensorSpec([4], name="x"))


def mentions(report, *words):
    texts = [*(finding.message for finding in report.findings), *report.unchecked]
    return any(word in " ".join(texts).lower() for word in words)


def test_check_warns_of_an_xla_module_that_only_a_gpu_runs():
    text = """module @m { func.func public @main(%a: tensor<3xf32>) -> tensor<3xf32> {
        %0 = stablehlo.negate %a : tensor<3xf32>
        return %0 : tensor<3xf32> } }"""
    module = stablehlo.serialize_portable_artifact_str(text, stablehlo.get_minimum_version())
    attrs = {"version": 9, "module": module, "Tout": [tf.float32], "Sout": [[3]]}
    save_module(
        "model", traced(lambda x: {"y": xla.call_module([x[0]], platforms=["CUDA"], **attrs)[0]})
    )
    with pytest.raises(tf.errors.NotFoundError, match="not among the platforms"):
        serve_in_session("model", {"x": X})
    assert tfmsg.check("model").findings


def test_check_does_not_pass_an_xla_module_that_is_too_new():
    save_xla("good")
    assert call_signature("good", KEY, ONES).tolist() == [1, 2, 3, 4]
    save_xla("m", version=99)
    with pytest.raises(tf.errors.OpError, match="version"):
        call_signature("m", KEY, ONES)
    for report in tfmsg.check("m"), tfmsg.check("good", "2.15"):
        assert not report.ok
        assert mentions(report, "xla", "stablehlo"), report


def test_summary_does_not_state_zero_parameters_for_weights_inside_an_xla_module():
    save_xla("m")
    assert call_signature("m", KEY, ONES).tolist() == [1, 2, 3, 4]
    done = cli("summary", "m")
    assert done.returncode == 0
    assert ["Parameters", "0"] not in [line.split() for line in done.stdout.splitlines()]


def test_a_module_that_names_no_platform_is_an_error():
    save_xla("m", platforms=())
    with pytest.raises(tf.errors.InvalidArgumentError, match="non-empty platforms"):
        call_signature("m", KEY, ONES)
    assert not tfmsg.check("m").ok


@pytest.mark.parametrize(
    ("version", "platform", "target"), [(10, "CPU", "2.19"), (10, "CUDA", "2.15"), (5, "TPU", None)]
)
def test_a_retargeted_module_runs_under_every_loader(version, platform, target):
    save_xla("m", version, [platform])
    tfmsg.retarget("m", target, device="cpu").save("out")
    for result in served("out", ONES):
        assert np.ravel(result).tolist() == [1, 2, 3, 4]


def test_a_lowered_keras_model_keeps_its_results_and_its_gradients():
    def answers(path):
        model, x = tf.saved_model.load(str(path)), tf.constant([[0.25, -1, 2, 0.5]])
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = model.serve(x)
        return y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()

    original = xla_models.unpack("exports")["keras_dense"]
    older = tfmsg.retarget(original, "2.19")
    assert "lowered the version of XlaCallModule (2 times)" in older.notes
    older.save("older")
    assert answers("older") == answers(original)


@pytest.mark.parametrize("is_bytecode", [True, False])
@pytest.mark.parametrize("inner", ["f64", "f16", "bf16"])
def test_float32_refuses_only_a_module_with_a_16_bit_type(inner, is_bytecode):
    module = f"""module @m {{ func.func public @main(%a: tensor<3xf32>) -> tensor<3xf32> {{
        %0 = stablehlo.convert %a : (tensor<3xf32>) -> tensor<3x{inner}>
        %1 = stablehlo.convert %0 : (tensor<3x{inner}>) -> tensor<3xf32>
        return %1 : tensor<3xf32> }} }}"""
    if is_bytecode:
        module = stablehlo.serialize_portable_artifact_str(module, stablehlo.get_minimum_version())
    attrs = {"version": 9, "Tout": [tf.float32], "Sout": [[3]], "platforms": ["CPU"]}
    save_module(
        "model", traced(lambda x: {"y": xla.call_module([x[0]], module=module, **attrs)[0]})
    )
    if inner == "f64":
        tfmsg.retarget("model", float32=True).save("out")
        assert served("out", X) == [X[0].tolist()] * 3
    else:
        with pytest.raises(tfmsg.UnimplementedError, match="inside an XLA module"):
            tfmsg.retarget("model", float32=True)
