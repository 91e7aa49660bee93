"""Replace a Placeholder with a constant, and compute a tensor that depends only on constants."""

from __future__ import annotations

import ast
import contextlib
from typing import Any

from tfmsg import shapes, tensors
from tfmsg._wording import brief, within
from tfmsg.errors import Error, InvalidArgumentError
from tfmsg.graph import Node, Value, recorded_shape, sorted_nodes, unchecked, upstream
from tfmsg.passes._record import check_shapes_after
from tfmsg.schema import DataType, pb

_WORDS = {"true": True, "false": False}


def fix_value(placeholder: Node, value: Any) -> None:
    """Turn a Placeholder into a Const that holds `value`.

    A scalar is repeated to fill a fully known shape. Text such as "[1, 2]" is parsed as a Python
    literal.
    """
    output = unchecked.output(placeholder)
    dtype, shape = output.dtype, recorded_shape(output)
    tensor = pb.TensorProto()
    try:
        if dtype == DataType.DT_RESOURCE:
            raise InvalidArgumentError("it is a variable's handle; set the tensor that reads it")
        if isinstance(value, str) and dtype and not (dtype.is_string and value[:1] != "["):
            value = _literal(value)
        tensors.write_tensor(value, tensor, dtype)
        if not tensor.tensor_shape.dim and shape.is_fully_defined():
            tensors.write_shape(shape, tensor.tensor_shape)
        if not shape.is_compatible_with(given := tensors.read_shape(tensor.tensor_shape)):
            raise InvalidArgumentError(f"it has the shape {shape}, and the value has {given}")
    except Error as error:
        raise within(f"cannot set {placeholder.name!r}", error) from None
    placeholder.proto.attr.clear()
    unchecked.set_op(placeholder, "Const", dtype=tensor.dtype)
    placeholder.proto.attr["value"].tensor.CopyFrom(tensor)
    # A bool needs no shape check: it only chooses between branches that were both valid.
    if dtype != DataType.DT_BOOL:
        try:
            check_shapes_after(placeholder.graph, [placeholder])
        except InvalidArgumentError as error:
            raise within(f"cannot set {placeholder.name!r}", error) from None


def _literal(text: str) -> Any:
    """Parse text from the command line as a number, a bool or a list of them."""
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    raise InvalidArgumentError(f"{brief(text)} is not a number, True, False or a list of them")


def evaluate_upstream(value: Value) -> pb.TensorProto | None:
    """Return a tensor's value, if cheap ops compute it from constants."""
    needed = upstream([value.producer])
    facts = shapes.infer(value.producer.graph, recorded=False)
    known: dict[Value, Any] = {}
    for node in filter(needed.__contains__, sorted_nodes(value.producer.graph)):
        inputs = [known.get(each) for each in node.inputs]
        arrays = [
            each.constant if node.op == "Const" else facts.array(each) for each in node.outputs
        ]
        if all(each is not None for each in inputs) and any(each is None for each in arrays):
            arrays = [*(shapes.evaluate(node, inputs) or ())]  # type: ignore[arg-type]
        known.update(zip(node.outputs, arrays, strict=False))
    if known.get(value) is None:
        return None
    tensor = pb.TensorProto()
    tensors.write_tensor(known[value], tensor, value.dtype)
    return tensor
