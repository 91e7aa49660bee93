"""A pass of your own, which fuses each dense layer into one node: custom_pass.py MODEL [OUTPUT]

TensorFlow has no gradient for the fused op, so the result is for serving.
"""

import sys

import tfmsg
from tfmsg import Value, raw_ops as op


def fuse_dense(value: Value) -> Value | None:
    """Relu(MatMul(x, w) + bias)  ->  _FusedMatMul(x, w, bias)"""
    match value:
        case Value(
            "Relu", [Value("AddV2" | "BiasAdd", [Value("MatMul") as product, bias]) as sum_]
        ):
            is_shared = len(product.uses) > 1 or len(sum_.uses) > 1
            columns = product.shape[1]
            if is_shared or value.dtype != tfmsg.DataType.DT_FLOAT or columns is None:
                return None
            if bias.shape != [columns]:  # AddV2 may broadcast in ways that a bias cannot.
                return None
            x, weights = product.inputs
            fused: Value = op._FusedMatMul(
                x,
                weights,
                [bias],
                fused_ops=["BiasAdd", "Relu"],
                transpose_a=product.attrs["transpose_a"],
                transpose_b=product.attrs["transpose_b"],
            )
            return fused
    return None


model = tfmsg.load(sys.argv[1])
with model.edit() as edit:
    count = edit.graph.rewrite(fuse_dense)  # A TensorFlow 2 model computes in its functions.
print(f"Fused {count} layers. The ops are now:", *model.ops)
if len(sys.argv) > 2:
    model.save(sys.argv[2])
