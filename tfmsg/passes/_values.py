"""Replace a Placeholder with a constant."""

from __future__ import annotations

import ast
import contextlib
from typing import Any

from tfmsg import tensors
from tfmsg._wording import brief, within
from tfmsg.errors import Error, InvalidArgumentError
from tfmsg.graph import Node, recorded_shape, unchecked
from tfmsg.passes._record import check_shapes_after
from tfmsg.schema import DataType, pb

_WORDS = {"true": True, "false": False}


def fix_value(placeholder: Node, value: Any) -> None:
    """Turn a Placeholder into a Const. A scalar fills a known shape, and text is read as Python."""
    dtype, shape = (
        unchecked.output(placeholder).dtype,
        recorded_shape(unchecked.output(placeholder)),
    )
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
    if dtype != DataType.DT_BOOL:  # A flag only chooses between branches that were both valid.
        try:
            check_shapes_after(placeholder.graph, [placeholder])
        except InvalidArgumentError as error:
            raise within(f"cannot set {placeholder.name!r}", error) from None


def _literal(text: str) -> Any:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    raise InvalidArgumentError(f"{brief(text)} is not a number, True, False or a list of them")
