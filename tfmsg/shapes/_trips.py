"""Counts the iterations of a loop whose condition is like `i < n`, with a constant step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tfmsg.graph import Value, source_of
from tfmsg.ops import ADD_OPS
from tfmsg.shapes._facts import Fact
from tfmsg.shapes._inference import Inference
from tfmsg.shapes._sizes import UNKNOWN, Dim, Size, ceil_div, smaller

_PASSING_OPS = frozenset({"Identity", "LoopCond", "NextIteration", "Switch"})
_MAX_CONDITIONS = 4  # How deeply comparisons may be nested in LogicalAnd nodes.

# For each comparison op in a loop's condition: the index of the input that must be the smaller one
# for the loop to go on, and 1 if equality also lets it go on.
_COMPARISONS = {"Less": (0, 0), "LessEqual": (0, 1), "Greater": (1, 0), "GreaterEqual": (1, 1)}


class Counter(NamedTuple):
    """A loop variable's initial value, and the constant that each iteration adds, if any."""

    start: Fact
    step: int | None


def step_of(before: Value, after: Value, body: Inference) -> int | None:
    """Return the constant that an iteration adds to a variable, or None if there is none.

    `before` and `after` are the variable's tensors at the start and at the end of the body.
    """
    if (after := _origin(after)) is before:
        return 0
    op = after.producer.op
    operands = [_origin(value) for value in after.producer.inputs]
    if op in ADD_OPS and operands[1:] == [before]:
        operands.reverse()
    if op not in ("Add", "AddV2", "Sub") or len(operands) != 2 or operands[0] is not before:
        return None
    step = _scalar(body.fact(operands[1]))
    if isinstance(step, Size):
        return None
    return -step if op == "Sub" else step


def count_trips(
    condition: Value, counters: Mapping[Value, Counter], body: Inference, depth: int = 0
) -> Dim:
    """Return for how many iterations a loop's condition is true, or UNKNOWN."""
    node = _origin(condition).producer
    operands = node.inputs
    if body.fact(condition).items == (False,):
        return 0
    if len(operands) != 2 or depth > _MAX_CONDITIONS:
        return UNKNOWN
    if node.op == "LogicalAnd":
        return smaller(*(count_trips(each, counters, body, depth + 1) for each in operands))
    if node.op not in _COMPARISONS:
        return UNKNOWN
    position, allows_equal = _COMPARISONS[node.op]
    low, high = (_as_counter(operands[i], counters, body) for i in (position, 1 - position))
    if low.step is None or high.step is None or low.step <= high.step:
        return UNKNOWN
    trips = ceil_div(_scalar(high.start) - _scalar(low.start) + allows_equal, low.step - high.step)
    return max(trips, 0) if isinstance(trips, int) else trips


def _as_counter(value: Value, counters: Mapping[Value, Counter], body: Inference) -> Counter:
    # A tensor that is not a loop variable is treated like one to which each iteration adds 0: if
    # its value is known after inferring the loop, it is the same in every iteration.
    return counters.get(_origin(value)) or Counter(body.fact(value), 0)


def _scalar(fact: Fact) -> Dim:
    return fact.items[0] if fact.items and fact.shape == () and "int" in fact.dtype else UNKNOWN


def _origin(value: Value) -> Value:
    return source_of(value, _PASSING_OPS)
