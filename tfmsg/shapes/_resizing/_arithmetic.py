"""Detects arithmetic that is wrong after an input is resized.

Examples are a broadcast of a mask made for the old size, and a mean written as a sum divided by the
old size. `_checks` registers these functions with its own checks.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from tfmsg.graph import Node, Value, source_of, unchecked
from tfmsg.ops import BROADCASTING_OPS
from tfmsg.shapes._resizing._comparison import (
    NodeComparison,
    TensorComparison,
)
from tfmsg.shapes._sizes import UNKNOWN, Size, describe, product

_FILLED_LIKE = re.compile(r"(^|/)(ones|zeros)_like(_\d+)*$")


def check_elementwise(c: NodeComparison) -> str | None:
    """Report a broadcasting op, such as Add, whose operand assumes the size before the resize."""
    return check_broadcast(c) or _mean_by_hand(c) or _filled_like(c)


def _filled_like(c: NodeComparison) -> str | None:
    """Report a `tf.zeros_like` or `tf.ones_like` operand frozen at a size before the resize."""
    for value, operand in zip(c.node.inputs, c.inputs, strict=True):
        shape = operand.old.shape or ()
        name = value.producer.name
        if _FILLED_LIKE.search(name) and not (c.result.changed or c.old_sizes.isdisjoint(shape)):
            return f"gets the shape {describe(shape)} from {name!r}"
    return None


def check_broadcast(c: NodeComparison) -> str | None:
    """Report an operand built for an axis of size 1 that is broadcast now that the axis grew.

    Broadcasting is right for a bias, but wrong for positions, masks or random numbers, which should
    differ from row to row.
    """
    rank = len(c.result.old.shape or ())
    grown = [axis for axis, size in c.result.changed.items() if size == 1]
    for value, operand in zip(c.node.inputs, c.inputs, strict=True):
        offset = rank - len(operand.old.shape or ())
        if any(axis >= offset and axis - offset not in operand.changed for axis in grown):
            for origin in _origins(c, value):
                if _is_made_for_one_position(c, origin):
                    return f"broadcasts what {origin.name!r} makes for a size of 1"
    return None


def _origins(c: NodeComparison, value: Value) -> Iterator[Node]:
    """Yield the nodes that `value` is computed from, up to any tensor that the resize changed."""
    nodes = [value.producer]
    seen = {value.producer}
    for node in nodes:
        yield node
        # Do not look past a Fill or a random op: its first input is a shape, not data.
        if node.op == "Fill" or _is_random(node):
            continue
        mixes = node.op in BROADCASTING_OPS or node.op in ("Gather", "GatherV2")
        for source in node.inputs[: 2 if mixes else 1]:
            if source.producer not in seen and not c.tensor(source).changed:
                seen.add(source.producer)
                nodes.append(source.producer)


def _is_random(node: Node) -> bool:
    return "Random" in node.op or "TruncatedNormal" in node.op


def _is_made_for_one_position(c: NodeComparison, node: Node) -> bool:
    """Return whether a node makes a range, mask, random tensor or table slice of size 1."""
    made = c.tensor(unchecked.output(node))
    shape = made.old.shape or ()
    if 1 not in shape or made.changed:
        return False
    if node.op in ("Slice", "StridedSlice"):
        table = c.tensor(node.inputs[0])
        whole = table.old.shape or ()
        if table.changed or len(whole) != len(shape):
            return False
        return any(part == 1 != size for part, size in zip(shape, whole, strict=True))
    if node.op in ("Diag", "MatrixBandPart", "MatrixDiag", "MatrixDiagV2", "MatrixDiagV3"):
        return 1 in shape[-2:]
    if node.op == "Cumsum":
        axes = c.tensor(node.inputs[1]).fixed or (UNKNOWN,)
        return isinstance(axes[0], Size) or shape[axes[0]] == 1
    return _is_random(node) or node.op in ("LinSpace", "Range")


def _mean_by_hand(c: NodeComparison) -> str | None:
    """Report a mean written as `sum(x) / n`, where `n` is the axis's size before the resize."""
    for position in range(2):
        total = behind_copies(c.node.inputs[position])
        # Follow a chain of Sum nodes, since a loss is often summed over one axis at a time.
        while total.op == "Sum":
            terms = total.inputs[0]
            if reason := _divides_by_count(c, position, c.tensor(terms), c.inputs[position]):
                return reason
            total = behind_copies(terms)
    return None


def check_sum(c: NodeComparison) -> str | None:
    """Report a mean written as `sum(x / n)`, where `n` is the axis's size before the resize."""
    scaling = NodeComparison(behind_copies(c.node.inputs[0]), c.old, c.new, c.old_sizes)
    return _divides_by_count(scaling, 0, c.inputs[0], c.result)


def _divides_by_count(
    c: NodeComparison, position: int, terms: TensorComparison, sums: TensorComparison
) -> str | None:
    """Report a node that divides input `position` by an element count from before the resize.

    `terms` is the tensor that is summed, and `sums` is the result of summing it.
    """
    is_division = c.node.op in ("Div", "DivNoNan", "FloorDiv", "RealDiv") and position == 0
    if not (is_division or c.node.op == "Mul") or len(terms.changed) <= len(sums.changed):
        return None
    divisor = behind_copies(c.node.inputs[1 - position])
    if is_division and divisor.op == "Sum":
        weights = c.tensor(divisor.inputs[0])
        if weights.old.shape == terms.old.shape and not weights.changed:
            return f"divides a sum by weights of the shape {describe(weights.old.shape)}"
    scale = c.inputs[1 - position].fixed
    count = product(terms.old.shape) // (product(sums.old.shape) or 1)
    if len(scale) != 1 or isinstance(scale[0], Size) or isinstance(count, Size):
        return None
    if math.isclose(scale[0], count if is_division else 1 / max(count, 1), rel_tol=1e-6):
        return f"divides a sum by {count}, its old number of terms"
    return None


def behind_copies(value: Value) -> Node:
    """Return the node that computes a tensor, looking through Identity and Cast."""
    return source_of(value, ("Cast", "Identity")).producer
