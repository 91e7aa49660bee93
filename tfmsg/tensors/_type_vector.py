"""A list of data types with the members of a C++ vector."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, MutableSequence
from typing import Any, Self, overload

from tfmsg import limits
from tfmsg._integers import checked_integer, checked_range, checked_slice
from tfmsg._wording import brief
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.schema import DataType
from tfmsg.tensors._shape import listed
from tfmsg.tensors._types import DataTypeLike, as_data_type
from tfmsg.wire import BytePointerBase


class DataTypeVector(MutableSequence[DataType]):
    """A list of data types, which also has the members of a C++ vector.

    Args:
        types: The first elements. Here and in each method, an element is anything that
            `as_data_type` takes.

    >>> types = DataTypeVector(["float32"]).push_back("int64")
    >>> types, types.size(), types == [DataType.DT_FLOAT, DataType.DT_INT64]
    (DataTypeVector([DT_FLOAT, DT_INT64]), 2, True)
    """

    __slots__ = ("_types",)

    def __init__(self, types: Iterable[DataTypeLike] = ()) -> None:
        if isinstance(types, str | bytes | BytePointerBase) or not isinstance(types, Iterable):
            raise WrongTypeError(f"expected a list of data types, not {brief(types)}")
        self._types = [as_data_type(item) for item in listed(types)]

    def _index(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return checked_slice(index)
        return checked_range("index", index, -len(self), len(self) - 1)

    @overload
    def __getitem__(self, index: int) -> DataType: ...
    @overload
    def __getitem__(self, index: slice) -> DataTypeVector: ...
    def __getitem__(self, index: int | slice) -> DataType | DataTypeVector:
        found: Any = self._types[self._index(index)]
        return DataTypeVector(found) if isinstance(index, slice) else found

    def __setitem__(self, index: int | slice, value: Any) -> None:
        new: Any = DataTypeVector(value) if isinstance(index, slice) else as_data_type(value)
        index = self._index(index)
        try:
            self._types[index] = new
        except ValueError:
            raise InvalidArgumentError(
                "a slice with a step takes as many types as it has"
            ) from None

    def __delitem__(self, index: int | slice) -> None:
        del self._types[self._index(index)]

    def __len__(self) -> int:
        return len(self._types)

    def __iter__(self) -> Iterator[DataType]:
        return iter(self._types)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DataTypeVector | list | tuple):
            return NotImplemented
        return self._types == list(other)

    def __add__(self, other: Iterable[DataTypeLike]) -> DataTypeVector:
        return DataTypeVector([*self, *DataTypeVector(other)])

    def __reduce__(self) -> tuple[Any, ...]:
        return DataTypeVector, (self._types,)

    def __repr__(self) -> str:
        return f"DataTypeVector([{', '.join(item.name for item in self)}])"

    def insert(self, index: int, value: DataTypeLike) -> None:
        """Insert `value` before `index`."""
        index = checked_integer("index", index)
        self._types[index:index] = [as_data_type(value)]

    def extend(self, values: Iterable[DataTypeLike]) -> None:
        """Append `values`: all of them, or none if one is not a data type."""
        self._types += DataTypeVector(values)

    def size(self) -> int:
        """Return the number of types."""
        return len(self)

    def empty(self) -> bool:
        """Return whether there are no types."""
        return not self

    def get(self, index: int) -> DataType:
        """Return the type at `index`."""
        return self[index]

    def put(self, index: int, value: DataTypeLike) -> Self:
        """Set the type at `index` to `value`, and return self."""
        self[index] = value
        return self

    def push_back(self, value: DataTypeLike) -> Self:
        """Append `value`, and return self."""
        self.insert(len(self), value)
        return self

    def pop_back(self) -> DataType:
        """Remove the last type and return it."""
        return self.pop()

    def resize(self, size: int) -> None:
        """Drop the types from `size` on, or pad with DT_INVALID."""
        size = checked_range("size", size, 0, limits.MAX_ARRAY_LENGTH)
        self._types[size:] = [DataType.DT_INVALID] * (size - len(self))
