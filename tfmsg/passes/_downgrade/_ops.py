"""The exact older forms of newer ops, as rewrite rules.

BatchMatMulV3(x, y)                   ->  BatchMatMulV2(Cast(x), Cast(y))
TopKV2 with other index types         ->  TopKV2 in int32, between casts
TensorListSetItem that grows a list   ->  TensorListResize, then TensorListSetItem
DisableCopyOnRead(handle)             ->  Identity(handle)
StatelessRandom*V2(key, counter)      ->  StatelessRandom*(seed), which draws the same numbers
CheckNumericsV2, StatelessCase, MatrixDiag*V3, ImageProjectiveTransformV3  ->  the version before
"""

from __future__ import annotations

import functools

from tfmsg import raw_ops as op
from tfmsg.graph import Node, Replacement, Rule, Value, unchecked
from tfmsg.schema import DataType

_INT32 = DataType.DT_INT32
# Values of a stateless random op's `alg` input. Outside XLA, "auto-select" (3) means Philox (1).
_PHILOX, _ANY_ALGORITHM = 1, 3
_SEED_OPS = ("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")

GENERATOR_OPS = (
    "StatelessRandomNormalV2",
    "StatelessRandomUniformFullIntV2",
    "StatelessRandomUniformIntV2",
    "StatelessRandomUniformV2",
    "StatelessTruncatedNormalV2",
)
"""Their inputs are the shape, the key, the counter, the algorithm, and any others."""


def _with_attrs_of(value: Value, name: str, *inputs: Value) -> Node:
    """Add a node with this op and these inputs, and all attrs of the value's node."""
    node = value.producer
    return unchecked.add_variant(node, name, inputs, keep=list(node.proto.attr))


def _cast(value: Value, dtype: DataType) -> Value:
    return value if value.dtype == dtype else op.Cast(value, DstT=dtype)


def _rename(name: str, value: Value) -> Node:
    return _with_attrs_of(value, name, *value.inputs)


def _disable_copy_on_read(value: Value) -> Node:
    """Replace DisableCopyOnRead, which only saves memory, by an Identity with the same edges."""
    return unchecked.add_variant(value.producer, "Identity", value.inputs, T=DataType.DT_RESOURCE)


def _batch_matmul(value: Value) -> Node | None:
    """Replace BatchMatMulV3 by BatchMatMulV2 of operands that are cast to the result's type."""
    dtype = value.attrs["Tout"]
    if not isinstance(dtype, DataType):
        return None
    operands = [_cast(operand, dtype) for operand in value.inputs]
    keep = ["adj_x", "adj_y"]
    return unchecked.add_variant(value.producer, "BatchMatMulV2", operands, keep, T=dtype)


def _top_k(value: Value) -> Replacement | None:
    """Cast `k` to int32 and the indices back, since an older TopKV2 knows no other type."""
    (rows, k), attrs = value.inputs, value.attrs
    index_type = attrs["index_type"]
    are_types_known = isinstance(attrs["T"], DataType) and isinstance(index_type, DataType)
    if k.dtype == index_type == _INT32 or not are_types_known:
        return None
    best, indices = op.TopKV2(rows, _cast(k, _INT32), sorted=attrs["sorted"])
    return best, _cast(indices, index_type)


def _set_item(value: Value) -> Node | None:
    """Replace a TensorListSetItem that grows its list by a TensorListResize and a plain set."""
    if value.attrs["resize_if_index_out_of_bounds"] is not True:
        return None
    items, index, *rest = value.inputs
    size = op.Maximum(op.TensorListLength(items), op.AddV2(index, op.OnesLike(index)))
    older = _with_attrs_of(value, value.op, op.TensorListResize(items, size), index, *rest)
    del older.proto.attr["resize_if_index_out_of_bounds"]
    return older


def _diagonal(value: Value, position: int) -> Node | None:
    """Replace a MatrixDiag*V3 by V2, unless its `align` attr changes the result.

    `position` is the index of the input `k`, which selects the diagonals.
    """
    band = value.inputs[position].constant
    if value.attrs["align"] != b"LEFT_LEFT" and (band is None or len(set(band.flat)) != 1):
        return None
    return unchecked.add_variant(value.producer, value.op.replace("V3", "V2"), value.inputs, ["T"])


def _projective_transform(value: Value) -> Node | None:
    """Replace ImageProjectiveTransformV3 by V2, if it fills with +0 as V2 does."""
    *inputs, fill = value.inputs
    filling = fill.constant
    if filling is None or any(filling.tobytes()) or value.attrs["fill_mode"] == b"NEAREST":
        return None
    return _with_attrs_of(value, "ImageProjectiveTransformV2", *inputs)


def name_the_algorithm(value: Value) -> Node | None:
    """Make a stateless random op ask for Philox, since older releases fail on "auto-select"."""
    match value.inputs:
        case [shape, key, counter, algorithm, *rest] if _number(algorithm) == _ANY_ALGORITHM:
            philox = op.Const(value=_PHILOX)
            return _with_attrs_of(value, value.op, shape, key, counter, philox, *rest)
    return None


def _number(value: Value) -> int | None:
    """Return the value of a scalar Const as an int, or None for anything else."""
    constant = value.constant
    return None if constant is None or constant.shape else int(constant)


def _with_seed(value: Value) -> Node | None:
    """Replace a stateless random op that takes a key and a counter by the one that takes a seed."""
    shape, key, counter, algorithm, *rest = value.inputs
    source = key.producer
    is_philox = algorithm.producer is source or _number(algorithm) in (_PHILOX, _ANY_ALGORITHM)
    if source.op not in _SEED_OPS or [key, counter] != [*source.outputs[:2]] or not is_philox:
        return None
    (seed,) = source.inputs
    if shape.dtype is None or seed.dtype is None:
        return None
    name, inputs = value.op.removesuffix("V2"), [shape, seed, *rest]
    return unchecked.add_variant(
        value.producer, name, inputs, keep=["dtype"], T=shape.dtype, Tseed=seed.dtype
    )


def _key_and_counter(value: Value) -> Node:
    """Replace StatelessRandomGetKeyCounter by the older op that also returns the algorithm."""
    return _with_attrs_of(value, "StatelessRandomGetKeyCounterAlg", *value.inputs)


def _algorithm(value: Value) -> Node:
    """Replace StatelessRandomGetAlg by the constant for Philox."""
    return value.producer.graph.constant(_PHILOX)


OLDER_FORMS: dict[tuple[str, str | None], Rule] = {
    # The order of the random ops' rules matters: each works on the graph that the earlier ones
    # left.
    ("StatelessRandomGetAlg", None): _algorithm,
    **{(name, None): _with_seed for name in GENERATOR_OPS},
    ("StatelessRandomGetKeyCounter", None): _key_and_counter,
    ("BatchMatMulV3", None): _batch_matmul,
    ("CheckNumericsV2", None): functools.partial(_rename, "CheckNumerics"),
    ("DisableCopyOnRead", None): _disable_copy_on_read,
    ("ImageProjectiveTransformV3", None): _projective_transform,
    ("MatrixDiagPartV3", None): functools.partial(_diagonal, position=1),
    ("MatrixDiagV3", None): functools.partial(_diagonal, position=1),
    ("MatrixSetDiagV3", None): functools.partial(_diagonal, position=2),
    ("StatelessCase", None): functools.partial(_rename, "Case"),
    ("TensorListSetItem", "resize_if_index_out_of_bounds"): _set_item,
    ("TopKV2", "index_type"): _top_k,
}
"""Rules by an op and an attr. One applies if the release lacks that op, or else that attr."""
