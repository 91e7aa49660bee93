"""Find the weights of a network: its variables, and the constants that act as weights."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tfmsg.graph import string_attr
from tfmsg.network._flops import PRODUCT_OPS
from tfmsg.network._steps import Step, StepOutput
from tfmsg.ops import ARG_OPS, VALUE_READ_OPS, VARIABLE_OPS, XLA_MODULE_OP
from tfmsg.schema import DataType
from tfmsg.specs import TensorSpec

_READER = re.compile(r"(read|ReadVariableOp)(_\d+)?")
# The suffix that freezing adds to the constant for a variable without a name.
_READ_SUFFIX = re.compile(r"/ReadVariableOp(_\d+)?/resource$")
_BYTES = DataType.DT_INT8, DataType.DT_UINT8


class Weight(NamedTuple):
    """A variable, or a constant that stands for one.

    Attributes:
        name: The name of the variable, or of its node.
        spec: Its type and shape.
        is_variable: Whether its value is in a checkpoint, and not in the graph.
    """

    name: str
    spec: TensorSpec
    is_variable: bool

    @property
    def parameters(self) -> int | None:
        """The number of elements in the weight, or None if its shape is not known."""
        return self.spec.shape.num_elements()


def find_weights(steps: list[Step]) -> dict[Step, list[Weight]]:
    """Return the weights that each step holds. A shared weight is listed only once."""
    found: dict[object, tuple[Step, Weight]] = {}
    for user in steps:
        if user.node.op == XLA_MODULE_OP and user.fed is None:
            for key, weight in _weights_in_module(user):
                found.setdefault(key, (user, weight))
        for tensor in user.inputs:
            step, node = tensor.step, tensor.step.node
            if node.op == "Const":
                if node not in found and step.fed is None and _is_weight(tensor, user):
                    name = _READ_SUFFIX.sub("", step.name)
                    found[node] = step, Weight(name, tensor.spec, False)
            elif variable := _variable(tensor, user):
                found.setdefault(variable[1].name, variable)
    by_step: dict[Step, list[Weight]] = {}
    for step, weight in found.values():
        by_step.setdefault(step, []).append(weight)
    return by_step


def _weights_in_module(step: Step) -> Iterator[tuple[object, Weight]]:
    """Yield (key, weight) for each constant of an XLA module. Equal constants have equal keys."""
    # Imported here, since few models contain an XLA module.
    from tfmsg.ops import XlaModule

    for index, constant in enumerate(XlaModule(step.node.proto.attr).weights):
        spec = TensorSpec(constant.shape, constant.dtype)
        yield constant, Weight(f"{step.name}/constant_{index}", spec, False)


def _is_weight(constant: StepOutput, user: Step) -> bool:
    """Return whether a constant holds weights, and not sizes, an epsilon or an empty state."""
    if user.node.op == "Identity" and _READER.fullmatch(user.node.name.rpartition("/")[2]):
        return True
    dtype = constant.value.dtype
    if dtype is None or not constant.step.frame.shapes.fact(constant.value).shape:
        return False
    is_real = dtype.is_floating or dtype.is_complex or dtype.is_quantized or dtype in _BYTES
    takes_kernel = user.node.op in PRODUCT_OPS or user.node.op == "BiasAdd"
    is_kernel = takes_kernel and user.inputs[1:2] == [constant]
    return is_real and (is_kernel or not _is_filled(constant))


def _is_filled(constant: StepOutput) -> bool:
    """Return whether a constant repeats one stored number over its shape, as `tf.zeros` does."""
    tensor = constant.step.node.proto.attr["value"].tensor
    listed = (len(value) for field, value in tensor.ListFields() if field.name.endswith("_val"))
    is_short = not tensor.tensor_content and sum(listed) <= 1
    return is_short and constant.spec.shape.num_elements() != 1


def _variable(tensor: StepOutput, user: Step) -> tuple[Step, Weight] | None:
    """Return the step and Weight of the variable that `user` reads through `tensor`, or None."""
    step, op = tensor.step, user.node.op
    if step.node.op in ("Variable", "VariableV2") and step.fed is None:
        is_written = op.startswith("Assign") and tensor is user.inputs[0]
        return None if is_written else (step, Weight(step.name, tensor.spec, True))
    if op not in VALUE_READ_OPS or tensor is not user.inputs[0]:
        return None
    seen = set()
    # Walk back through ops such as Identity and Enter to the variable's own node.
    while step.inputs and step not in seen:
        seen.add(step)
        tensor = step.inputs[0]
        step = tensor.step
    if step.node.op not in VARIABLE_OPS and step.node.op not in ARG_OPS:
        return None
    proto = user.node.proto
    dtype = proto.attr["dtype"].type if "dtype" in proto.attr else 0
    shape = step.frame.shapes.held_shape(tensor.value)
    if shape.rank is None and op == "ReadVariableOp":
        shape = user.frame.shapes.shape(user.node.outputs[0])
    name = string_attr(step.node.proto.attr, "shared_name") or step.name
    return step, Weight(name, TensorSpec(shape, dtype), True)
