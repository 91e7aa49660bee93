"""Propagates the elements of small tensors through ops, even if only some elements are known.

The NumPy kernels do the computing. A kernel that only moves elements gets object arrays, in which
an unknown element is a Size.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tfmsg.ops import JOINING_OPS
from tfmsg.shapes._facts import MAX_ITEMS, Fact, followed_type, with_items
from tfmsg.shapes._operands import Operands, Output
from tfmsg.shapes._sizes import UNKNOWN, Size, is_known, may_wrap
from tfmsg.shapes._vectors import SHORT_CUTS, unless_wrapped

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Ops that only move elements, and so can be evaluated on a partly known tensor such as the shape
# vector [?, 3]. Each maps to the slice of its inputs in which elements may be unknown.
_MOVED = {
    "Pack": slice(None),
    "ConcatV2": slice(-1),
    **dict.fromkeys(["PadV2", "TensorScatterUpdate"], slice(0, None, 2)),
    **dict.fromkeys(["Concat", "Fill", "Select", "SelectV2", "Split"], slice(1, None)),
    **dict.fromkeys(["BroadcastTo", "ExpandDims", "Gather", "GatherV2", "Pad", "Prod"], slice(1)),
    **dict.fromkeys(["Reshape", "ReverseV2", "Slice", "SplitV", "Squeeze", "Tile"], slice(1)),
    **dict.fromkeys(["StridedSlice", "Transpose", "Unpack"], slice(1)),
}
_MOST_ITEMS = max(MAX_ITEMS.values())
# The output shapes of these ops depend on their input values.
_SEARCHING_OPS = frozenset({"ListDiff", "Unique", "Where"})


def _is_size(x: object) -> bool:
    return isinstance(x, Size) and x is not UNKNOWN


def _at_least(a: Any, b: Any) -> Any:
    """Return whether a >= b, or UNKNOWN. A symbolic size is known not to be negative."""
    if a is b and _is_size(a):
        return True
    if may_wrap(a) or may_wrap(b):
        return UNKNOWN
    if _is_size(a) and isinstance(b, int) and b <= 0:
        return True
    return False if _is_size(b) and isinstance(a, int) and a < 0 else UNKNOWN


def _negate(truth: Any) -> Any:
    return truth if truth is UNKNOWN else not truth


def _equal(a: Any, b: Any) -> Any:
    if False in (_at_least(a, b), _at_least(b, a)):
        return False
    return True if a is b and _is_size(a) else UNKNOWN


def _pick(a: Any, b: Any, larger: bool) -> Any:
    """Return the larger or the smaller of two sizes, or UNKNOWN if their order is unknown."""
    for x, y in ((a, b), (b, a)):
        if _at_least(x, y) is True:
            return x if larger else y
    return UNKNOWN


# For each elementwise op, a function that computes one output element when an input element is a
# symbolic size and not a number. Only integers and bools are handled.
_SYMBOLIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["Add", "AddV2"], operator.add),
    "Sub": operator.sub,
    "Mul": operator.mul,
    # Only division by 1 is simplified. Otherwise the result depends on whether the symbolic size
    # overflowed, or on whether the divisor is 0.
    "FloorDiv": lambda a, b: a if b == 1 else UNKNOWN,
    "FloorMod": lambda a, b: 0 if b == 1 else UNKNOWN,
    "Maximum": lambda a, b: _pick(a, b, True),
    "Minimum": lambda a, b: _pick(a, b, False),
    "Equal": _equal,
    "NotEqual": lambda a, b: _negate(_equal(a, b)),
    "GreaterEqual": _at_least,
    "LessEqual": lambda a, b: _at_least(b, a),
    "Less": lambda a, b: _negate(_at_least(a, b)),
    "Greater": lambda a, b: _negate(_at_least(b, a)),
    "LogicalAnd": lambda a, b: False if False in (a, b) else UNKNOWN,
    "LogicalOr": lambda a, b: True if True in (a, b) else UNKNOWN,
    "Cast": lambda a: UNKNOWN if may_wrap(a) else a,
}
_ELEMENTWISE_OPS = {*_SYMBOLIC, "Abs", "Ceil", "Floor", "LogicalNot", "Neg", "RealDiv", "Round"}
_ELEMENTWISE_OPS |= {"Pow", "Sign", "Square", "TruncateDiv"}

FOLLOWED_OPS = frozenset(
    {*_MOVED, *_ELEMENTWISE_OPS, "All", "Any", "Cumsum", "Div", "DynamicStitch"}
    | {"InvertPermutation", "Max", "Min", "Mod", "Range", "Sum", "TopKV2"}
    | _SEARCHING_OPS
)


def follow_values(n: Operands, outputs: list[Output]) -> list[Output]:
    """Compute the values of a node's small outputs, such as shape vectors, where possible.

    `outputs` has the shapes from the node's shape rule. The result has the values as well.
    """
    op = n.node.op
    given = [fact.items for fact in n.inputs]
    if None in given and op in ("Equal", "NotEqual") and len(texts := _texts(n)) == 2:
        return [with_items((), ((texts[0] == texts[1]) == (op == "Equal"),), "bool")]
    if None in given and (op not in JOINING_OPS or not any(given[_MOVED[op]])):
        return outputs
    if op not in _SEARCHING_OPS and not all(map(_is_small, outputs)):
        return outputs
    if op in SHORT_CUTS and None not in given and (items := SHORT_CUTS[op](n, *given)) is not None:
        dtype = followed_type(n.attr("DstT").type) if op == "Cast" else n.inputs[0].dtype
        return [with_items(outputs[0], items, dtype)]  # type: ignore[arg-type]
    arrays = _evaluate(n, op)
    if arrays is None or (op not in _SEARCHING_OPS and [a.shape for a, _ in arrays] != outputs):
        return outputs
    return [
        with_items(array.shape, tuple(array.ravel().tolist()), dtype)
        if array.size <= MAX_ITEMS.get(dtype, -1)
        else array.shape
        for array, dtype in arrays
    ]


def _texts(n: Operands) -> list[bytes]:
    """Return the values of the inputs that are constant scalar strings, such as a mode's name."""
    nodes = [fact.constant for fact in n.inputs if fact.constant and fact.shape == ()]
    return [text for node in nodes for text in node.proto.attr["value"].tensor.string_val[:1]]


def _is_small(shape: Output) -> bool:
    return type(shape) is tuple and Size not in map(type, shape) and math.prod(shape) <= _MOST_ITEMS  # type: ignore[operator]


def _evaluate(n: Operands, op: str) -> list[tuple[NDArray[Any], str]] | None:
    """Run the op's kernel on partly known inputs. Return each output and its dtype, or None."""
    from tfmsg.shapes._kernels import run_kernel

    partial = [not is_known(fact.items) for fact in n.inputs]
    if not any(partial):
        arrays = run_kernel(n, [_as_array(fact, fact.dtype) for fact in n.inputs])
        return [(array, array.dtype.name) for array in arrays] if arrays else None
    if op in _ELEMENTWISE_OPS:
        return _evaluate_elementwise(n, op)
    half = slice(len(partial) // 2, None) if op == "DynamicStitch" else slice(0)
    moved = range(len(partial))[_MOVED.get(op, half)]
    if any(is_partial and index not in moved for index, is_partial in enumerate(partial)):
        return None
    if not all(_is_small(n.shape(i)) for i in moved):
        return None
    dtype = next(n.inputs[i].dtype for i in moved if n.inputs[i].items is not None)
    if op == "Prod" and "int" not in dtype:
        return None
    given = [_as_array(f, "object" if i in moved else f.dtype) for i, f in enumerate(n.inputs)]
    arrays = run_kernel(n, given)
    if not arrays or (op == "Prod" and unless_wrapped(tuple(arrays[0].flat)) is None):
        return None
    return [(array, dtype) for array in arrays]


def _evaluate_elementwise(n: Operands, op: str) -> list[tuple[NDArray[Any], str]] | None:
    """Evaluate an elementwise op on inputs in which some elements are unknown sizes.

    The NumPy kernel runs with 1 in place of each unknown element. The output elements that depend
    on an unknown one are then computed again as symbolic sizes.
    """
    import numpy as np

    from tfmsg.shapes._kernels import run_kernel

    given = [_as_array(fact, "object") for fact in n.inputs]
    known = np.frompyfunc(lambda x: 1 if isinstance(x, Size) else x, 1, 1)
    filled = [np.asarray(known(x), fact.dtype) for x, fact in zip(given, n.inputs, strict=True)]
    if not (arrays := run_kernel(n, filled)):
        return None
    dtype = arrays[0].dtype.name
    types = {n.inputs[0].dtype}
    if op == "Cast":
        types.add(followed_type(n.attr("DstT").type))
    is_exact = types <= {"int32", "int64"} or types == {"bool"}
    symbolic = _SYMBOLIC.get(op) if is_exact else None

    def correct(result: Any, *operands: Any) -> Any:
        if is_known(operands):
            return result
        return symbolic(*operands) if symbolic else UNKNOWN

    corrected = np.frompyfunc(correct, len(given) + 1, 1)(arrays[0], *given)
    return [(np.asarray(corrected, object), dtype)]


def _as_array(fact: Fact, dtype: str) -> NDArray[Any]:
    import numpy as np

    shape: Any = fact.shape
    if fact.items is None:
        return np.full(shape, UNKNOWN, object)
    return np.array(fact.items, dtype).reshape(shape)
