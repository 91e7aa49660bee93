"""Specs as short text, such as `float32[?, 3]`: reading what people type, and printing it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tfmsg.errors import InvalidArgumentError
from tfmsg.schema import DataType
from tfmsg.specs._encode import is_named_tuple
from tfmsg.specs._values import TensorSpec, dtype_name
from tfmsg.tensors import TensorShape, as_data_type

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tfmsg.tensors import DataTypeLike, ShapeLike

_SIZE = r"[0-9]++|\?|-1|None"
_TEXT = re.compile(rf"(\w*)(?:\[(\.\.\.|\(\)|(?:[ ,]*+(?:{_SIZE})(?=[ ,\]]))*+)[ ,]*\])?")


class GivenSpec(NamedTuple):
    """The type and shape that a caller gave for a tensor. Either is None if it was left out."""

    dtype: DataType | None = None
    shape: TensorShape | None = None


SpecLike: TypeAlias = "TensorSpec | NDArray[Any] | DataTypeLike | ShapeLike | GivenSpec"
"""A description of a tensor: its type, its shape, both, or None for neither."""


def parse_spec(text: str) -> GivenSpec:
    """Read `float32[?,3]`, `float32` or `[?,3]`. A scalar has `[]`, and an unknown rank `[...]`.

    >>> parse_spec("int32[?, 3]").shape
    TensorShape([None, 3])
    """
    if not text or not (match := _TEXT.fullmatch(text)):
        raise InvalidArgumentError(f"{text!r} is not a type such as float32 or float32[?,3]")
    dtype = as_data_type(match[1]) if match[1] else None
    if match[2] is None:
        return GivenSpec(dtype)
    sizes = [int(size) if size.isdigit() else None for size in re.findall(_SIZE, match[2])]
    return GivenSpec(dtype, TensorShape(None if match[2] == "..." else sizes))


def given_spec(spec: Any) -> GivenSpec:
    """Read a TensorSpec or an array, a data type, a shape, text for `parse_spec`, or None."""
    if spec is None or isinstance(spec, GivenSpec):
        return spec or GivenSpec()
    if isinstance(spec, str):
        return parse_spec(spec)
    if isinstance(spec, list | tuple | TensorShape):
        return GivenSpec(None, TensorShape(spec))
    if hasattr(spec, "shape") and hasattr(spec, "dtype") and not isinstance(spec, type):
        return GivenSpec(as_data_type(spec.dtype), TensorShape(spec.shape))
    return GivenSpec(as_data_type(spec))


def tensor_text(dtype: int | None, shape: TensorShape) -> str:
    """Return text such as `float32[?, 3]`. A scalar has `[]`, and an unknown rank `[...]`."""
    name = "?" if dtype is None else dtype_name(dtype)
    if shape.dims is None:
        return f"{name}[...]"
    dims = ["?" if size is None else str(size) for size in shape.dims]
    return f"{name}[{', '.join(dims)}]"


def structure_text(value: Any) -> str:
    """Return a `repr` on one line, with tensor specs and types written short."""
    if type(value) is TensorSpec:
        return tensor_text(value.dtype, value.shape)
    if isinstance(value, DataType):
        return value.python_name
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{k!r}: {structure_text(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(structure_text, value))}]"
    if is_named_tuple(value):
        pairs = zip(value._fields, map(structure_text, value), strict=True)
        return f"{type(value).__name__}({', '.join(map('='.join, pairs))})"
    if isinstance(value, tuple):
        items = ", ".join(map(structure_text, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    return " ".join(line.strip() for line in repr(value).splitlines())
