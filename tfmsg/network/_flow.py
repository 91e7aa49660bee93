"""Find the nodes (as Steps) that a network's data flows through, from inputs to outputs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from tfmsg.graph import Value, output_dtypes
from tfmsg.network._flops import PRODUCT_OPS
from tfmsg.network._scopes import scopes_of
from tfmsg.network._steps import Step, StepOutput
from tfmsg.ops import LOOKUP_OPS, SHAPE_OPS
from tfmsg.schema import DataType

_RATE = re.compile(r"keep|drop(out|_?rate|_?prob)", re.IGNORECASE)


class Flow:
    """The path of a network's data. Weights, shapes and flags such as `training` are not data.

    Attributes:
        inputs: Each step on the path, in order, with its inputs that are on the path too.
        ends: The tensor that each output of the network comes from.
    """

    def __init__(self, steps: list[Step], ends: Iterable[StepOutput]) -> None:
        ends = list(ends)
        users: dict[Step, list[Step]] = {step: [] for step in steps}
        for step in steps:
            for source in _sources(step):
                users[source].append(step)
        data = _reached(filter(_begins_a_flow, steps), users.__getitem__)
        data &= _reached([end.step for end in ends], _sources)
        # An Identity node counts as a layer only if no other op is in its name scope, as for a
        # Dropout layer in inference. So collect the scopes that hold other ops.
        shared = {scope for s in data if s.node.op != "Identity" for scope in scopes_of(s.path)}
        self._origins: dict[Step, StepOutput] = {}
        for step in steps:
            is_identity = step.node.op == "Identity" and step in data and step.inputs
            if is_identity and (step.path[:-1] in shared or step.path[0:1] in ((), ("Func",))):
                self._origins[step] = step.inputs[0]
        self.ends = [self._origin(end) for end in ends]
        data = (data - self._origins.keys()) | {end.step for end in self.ends}
        self.inputs = {
            step: [each for each in map(self._origin, step.inputs) if each.step in data]
            for step in steps
            if step in data
        }

    def _origin(self, tensor: StepOutput) -> StepOutput:
        """Return the tensor's source, skipping Identity nodes that do not count as layers."""
        passed = []
        while tensor.step in self._origins:
            passed.append(tensor.step)
            tensor = self._origins[tensor.step]
        self._origins |= dict.fromkeys(passed, tensor)
        return tensor


def is_dropout_rate(value: Value) -> bool:
    """Return whether an input looks like a dropout rate, judging by its name or its use."""
    divides = (
        user.op in ("Div", "RealDiv") and position == 1 and "dropout" in user.name
        for user, position in value.uses
    )
    return value.dtype == DataType.DT_FLOAT and (bool(_RATE.search(value.name)) or any(divides))


def gives_floats(step: Step) -> bool:
    """Return whether any of a step's outputs holds floating-point numbers."""
    return any(dtype and DataType(dtype).is_floating for _, dtype in output_dtypes(step.node))


def _begins_a_flow(step: Step) -> bool:
    """Return whether a node is a source of activations, as opposed to weights or flags.

    The sources are network inputs, lookups that give floats, and matrix products.
    """
    if step.fed is not None:
        is_switch = step.fed.dtype == DataType.DT_BOOL or is_dropout_rate(step.fed)
        return not is_switch or bool(step.frame.shapes.fact(step.fed).shape)
    # A lookup can yield activations without any network input, as a position embedding does.
    if step.node.op in LOOKUP_OPS:
        return gives_floats(step)
    return step.node.op in PRODUCT_OPS


def _sources(step: Step) -> list[Step]:
    """Return the steps whose values a step reads. An op like Shape reads no values."""
    return [] if step.node.op in SHAPE_OPS else [tensor.step for tensor in step.inputs]


def _reached(starts: Iterable[Step], neighbours: Callable[[Step], list[Step]]) -> set[Step]:
    """Return `starts`, and every step that `neighbours` leads to from them."""
    pending = list(starts)
    found = set(pending)
    for step in pending:
        fresh = set(neighbours(step)) - found
        found |= fresh
        pending += fresh
    return found
