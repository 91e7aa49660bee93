"""What the TensorFlow.js runtime has: its ops, the attrs that it reads, and its five types."""

from __future__ import annotations

import functools
import json
from importlib import resources
from typing import Any

from tfmsg.ops import OpRegistry
from tfmsg.schema import DataType as T

NARROW_FLOATS = frozenset({T.DT_HALF, T.DT_BFLOAT16})
NARROW_INTEGERS = frozenset({T.DT_INT8, T.DT_UINT8, T.DT_INT16, T.DT_UINT16})

RUNTIME_TYPES: dict[T | None, str] = {
    **dict.fromkeys([T.DT_FLOAT, T.DT_DOUBLE, *NARROW_FLOATS], "float32"),
    **dict.fromkeys([T.DT_INT32, T.DT_INT64, *NARROW_INTEGERS], "int32"),
    T.DT_BOOL: "bool",
    T.DT_COMPLEX64: "complex64",
    T.DT_STRING: "string",
}
"""The type in which the runtime holds each of TensorFlow's."""

UNNAMED_TYPES: dict[int, T] = {
    T.DT_BFLOAT16: T.DT_FLOAT,
    T.DT_INT16: T.DT_INT32,
    T.DT_UINT16: T.DT_INT32,
}
"""The types whose names the runtime does not know, and the wider type to write for each."""


@functools.cache
def _package() -> Any:
    """Return what `tools/extract_tfjs_ops.py` found in the TensorFlow.js package."""
    return json.loads((resources.files(__package__) / "runtime_ops.json").read_bytes())


def runtime_version() -> str:
    return str(_package()["version"])


def attrs_read(op: str) -> list[str] | None:
    """Return the attrs of an op that TensorFlow.js reads, or None if it lacks the op."""
    ops = _package()["ops"]
    return ops[op]["attrs"] if op in ops else None


def is_asynchronous(op: str) -> bool:
    """Return whether a model with this op must be called with `executeAsync`."""
    return _package()["ops"][op]["category"] in ("control", "dynamic", "hash_table")


def with_runtime_ops(ops: OpRegistry | None) -> OpRegistry:
    """Return a registry that also has the ops that only TensorFlow.js defines."""
    registry = OpRegistry(ops)
    registry.define("Prelu", inputs=["x: T", "alpha: T"], outputs=["y: T"], attrs=["T: type"])
    registry.define(
        "FusedDepthwiseConv2dNative",
        inputs=["input: T", "filter: T", "args: num_args * T"],
        outputs=["output: T"],
        attrs=[
            *("T: type", "num_args: int >= 0", "fused_ops: list(string)"),
            *("strides: list(int)", "dilations: list(int)", "data_format: string"),
            *("padding: string", "explicit_paddings: list(int) = []"),
        ],
    )
    return registry
