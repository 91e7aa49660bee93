"""Pure-Python versions of the kernels that nearly every model applies to shape vectors.

For a vector of four numbers, NumPy's overhead exceeds the work. Each function here receives a node
whose inputs all have `items` and passed its shape rule. It returns the output's items, or None to
leave the node to the NumPy kernel.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from tfmsg.shapes._attrs import strided_index
from tfmsg.shapes._facts import followed_type
from tfmsg.shapes._operands import Operands
from tfmsg.shapes._sizes import Size, is_known, may_wrap

Items: TypeAlias = tuple[Any, ...]

_INTEGERS = ("int32", "int64")
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "Mul": operator.mul,
    "Sub": operator.sub,
}


def unless_wrapped(items: Items) -> Items | None:
    """Return integers that Python computed, or None if int32 arithmetic would have overflowed."""
    return items if all(type(x) is Size or abs(x) < 2**31 for x in items) else None


def _unchanged(n: Operands, items: Items, *_: Items) -> Items:
    return items


def _cast(n: Operands, items: Items) -> Items | None:
    is_exact = n.inputs[0].dtype in _INTEGERS and followed_type(n.attr("DstT").type) in _INTEGERS
    return unless_wrapped(items) if is_exact and not any(map(may_wrap, items)) else None


def _arithmetic(n: Operands, a: Items, b: Items) -> Items | None:
    op, (x, y) = n.node.op, n.inputs
    if x.dtype not in _INTEGERS:
        return None
    if op in ("FloorDiv", "FloorMod") and (0 in b or not is_known(a + b)):
        return None
    if len(a) == 1 or len(b) == 1:
        return unless_wrapped(tuple([_ARITHMETIC[op](i, j) for i in a for j in b]))
    return unless_wrapped(tuple(map(_ARITHMETIC[op], a, b))) if x.shape == y.shape else None


def _pack(n: Operands, *parts: Items) -> Items | None:
    return sum(parts, ()) if n.shape(0) == () or n.number("axis") == 0 else None


def _concat(n: Operands, *parts: Items) -> Items | None:
    return sum(parts[:-1], ()) if parts[-1] == (0,) or len(n.dims(0)) == 1 else None


def _strided_slice(n: Operands, items: Items, *bounds: Items) -> Items | None:
    if len(n.dims(0)) != 1 or len(bounds[0]) != 1 or not is_known(sum(bounds, ())):
        return None
    part = strided_index(n, *bounds)[0]
    if type(part) is int:
        return (items[part],)
    return items[part] if type(part) is slice else None


def _gather(n: Operands, items: Items, indices: Items, *_: Items) -> Items | None:
    is_plain = len(n.dims(0)) == 1 and all(type(i) is int and 0 <= i < len(items) for i in indices)
    return tuple([items[index] for index in indices]) if is_plain else None


def _product(n: Operands, items: Items, axes: Items) -> Items | None:
    is_plain = len(n.dims(0)) == 1 and axes == (0,) and n.inputs[0].dtype in _INTEGERS
    return unless_wrapped((math.prod(items),)) if is_plain else None


SHORT_CUTS: dict[str, Callable[..., Items | None]] = {
    **dict.fromkeys(["ExpandDims", "Reshape", "Squeeze"], _unchanged),
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
    "Cast": _cast,
    "ConcatV2": _concat,
    "GatherV2": _gather,
    "Pack": _pack,
    "Prod": _product,
    "StridedSlice": _strided_slice,
}
