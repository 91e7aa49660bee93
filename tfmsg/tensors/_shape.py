"""TensorShape, whose rank or dimensions can be unknown, and checks on the length of lists."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any, SupportsIndex, TypeAlias, TypeVar, overload

from google.protobuf.message import Message

from tfmsg import limits, messages
from tfmsg._integers import checked_slice
from tfmsg._wording import brief
from tfmsg.errors import (
    InvalidArgumentError,
    OutOfRangeError,
    ResourceExhaustedError,
    WrongTypeError,
)
from tfmsg.messages import is_message, unwrap, wrap
from tfmsg.schema import pb
from tfmsg.wire import BytePointerBase

Dims = tuple[int | None, ...]

ShapeLike: TypeAlias = (
    "Iterable[SupportsIndex | None] | SupportsIndex | messages.TensorShapeProto | Message | None"
)
"""A TensorShape, or anything else that its constructor takes."""


T = TypeVar("T")


def checked_length(values: object) -> int:
    """Return an iterable's length, or 0 if it is unknown. Raise if no message could hold it."""
    try:
        if (length := operator.length_hint(values)) <= limits.MAX_MESSAGE_BYTES:
            return length
    except OverflowError:
        pass
    raise ResourceExhaustedError(
        f"this {type(values).__name__} has more values than fit the "
        f"{limits.MAX_MESSAGE_BYTES:,} bytes that a message holds; split it"
    )


def listed(values: Iterable[T]) -> list[T]:
    """Return the values as a list, unless they are too many for a message."""
    checked_length(values)
    return list(values)


def _dim(value: Any) -> int | None:
    """Return one checked dimension, with None for an unknown one."""
    if value is None:
        return None
    try:
        size = operator.index(value)
    except TypeError:
        raise WrongTypeError(
            f"a dimension must be an integer or None, not {brief(value)}"
        ) from None
    if not -1 <= size < 2**63:
        raise InvalidArgumentError(
            f"{brief(size)} is not a dimension; None or -1 means an unknown one"
        )
    return None if size == -1 else size


def _dims(value: Any) -> Dims | None:
    """Return the dimensions of anything that TensorShape takes, or None for an unknown rank."""
    if isinstance(value, list | tuple):
        return tuple(map(_dim, value))
    if value is None:
        return None
    if isinstance(value, TensorShape):
        return value.dims
    if is_message(pb.TensorShapeProto, value):
        return read_shape(unwrap(pb.TensorShapeProto, value)).dims
    if hasattr(value, "as_list"):  # The value is a tf.TensorShape.
        return None if value.rank is None else _dims(value.as_list())
    if isinstance(value, str | bytes | BytePointerBase | Mapping | Set):
        raise WrongTypeError(f"a shape must be a list of dimensions or None, not {brief(value)}")
    try:
        sizes = listed(value)
    except TypeError:
        sizes = [value]
    return _dims(sizes)


class TensorShape:
    """An immutable shape, whose rank or dimensions can be unknown.

    Wherever a method takes another shape, it takes anything that the constructor does.

    Args:
        dims: The dimensions, with None or -1 for an unknown one; None for an unknown rank; or a
            TensorShapeProto or a `tf.TensorShape`.

    >>> shape = TensorShape([None, 3])
    >>> shape.is_compatible_with([8, 3]), shape.merge_with([8, None])
    (True, TensorShape([8, 3]))
    """

    __slots__ = ("_dims",)

    def __init__(self, dims: ShapeLike = None) -> None:
        self._dims = _dims(dims)

    @property
    def dims(self) -> Dims | None:
        """The dimensions, with None for each unknown one. None if the rank is unknown."""
        return self._dims

    @property
    def rank(self) -> int | None:
        """The number of dimensions, or None if it is unknown."""
        return None if self._dims is None else len(self._dims)

    def _known(self) -> Dims:
        if self._dims is None:
            raise InvalidArgumentError("this shape has an unknown rank; check `rank` first")
        return self._dims

    def as_list(self) -> list[int | None]:
        """Return the dimensions as a new list. The rank must be known."""
        return list(self._known())

    def as_proto(self) -> messages.TensorShapeProto:
        """Return the shape as a TensorShapeProto."""
        message = pb.TensorShapeProto()
        write_shape(self, message)
        return wrap(messages.TensorShapeProto, message)

    def is_fully_defined(self) -> bool:
        """Return whether the rank and every dimension are known."""
        return self._dims is not None and None not in self._dims

    def num_elements(self) -> int | None:
        """Return the number of elements, or None unless the shape is fully defined."""
        return math.prod(dim or 0 for dim in self) if self.is_fully_defined() else None

    def is_compatible_with(self, other: ShapeLike) -> bool:
        """Return whether some tensor has both this shape and `other`."""
        ours, theirs = self._dims, _dims(other)
        if ours is None or theirs is None:
            return True
        return len(ours) == len(theirs) and all(
            a is None or b is None or a == b for a, b in zip(ours, theirs, strict=True)
        )

    def is_subtype_of(self, other: ShapeLike) -> bool:
        """Return whether every tensor of this shape has the shape `other` too."""
        return self.is_compatible_with(other) and self.merge_with(other) == self

    def merge_with(self, other: ShapeLike) -> TensorShape:
        """Return a shape with the known dimensions of this one and of `other`, which must fit."""
        shape = TensorShape(other)
        if not self.is_compatible_with(shape):
            raise InvalidArgumentError(f"the shapes {self} and {shape} are not compatible")
        if not (self and shape):
            return self or shape
        return TensorShape([b if a is None else a for a, b in zip(self, shape, strict=True)])

    def most_specific_compatible_shape(self, other: ShapeLike) -> TensorShape:
        """Return a shape with only the dimensions on which this one and `other` agree."""
        shape = TensorShape(other)
        if self.rank is None or self.rank != shape.rank:
            return TensorShape(None)
        return TensorShape([a if a == b else None for a, b in zip(self, shape, strict=True)])

    def concatenate(self, other: ShapeLike) -> TensorShape:
        """Return these dimensions followed by those of `other`."""
        shape = TensorShape(other)
        return TensorShape([*self, *shape] if self and shape else None)

    __add__ = concatenate

    def __radd__(self, other: Iterable[int | None]) -> TensorShape:
        return TensorShape(other).concatenate(self)

    @overload
    def __getitem__(self, index: int) -> int | None: ...
    @overload
    def __getitem__(self, index: slice) -> TensorShape: ...
    def __getitem__(self, index: int | slice) -> int | TensorShape | None:
        if isinstance(index, slice):
            return TensorShape(self._dims and self._dims[checked_slice(index)])
        try:
            return None if self._dims is None else self._dims[index]
        except IndexError:
            raise OutOfRangeError(f"the shape {self} has no dimension {brief(index)}") from None
        except TypeError:
            raise WrongTypeError(f"an index must be an integer, not {brief(index)}") from None

    def __iter__(self) -> Iterator[int | None]:
        return iter(self._known())

    def __len__(self) -> int:
        return len(self._known())

    def __bool__(self) -> bool:
        """Return whether the rank is known."""
        return self._dims is not None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, TensorShape):
            return self._dims == other._dims
        return self._dims == tuple(other) if isinstance(other, list | tuple) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._dims,)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self._dims)})"

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(self._dims)


def read_shape(message: pb.TensorShapeProto) -> TensorShape:
    """Return the shape that a TensorShapeProto describes."""
    return TensorShape(None if message.unknown_rank else [dim.size for dim in message.dim[:]])


def write_shape(shape: object, out: pb.TensorShapeProto) -> None:
    """Write a shape to `out`, and mark `out` as set even for a scalar, which has no fields."""
    dims = _dims(shape)
    out.Clear()
    out.SetInParent()
    out.unknown_rank = dims is None
    for size in dims or ():
        out.dim.add(size=-1 if size is None else size)
