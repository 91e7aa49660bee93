"""The TF_TString union and its five structs, whose fields are read and written unvalidated.

As in JavaCPP, `x.size()` gets a field, and `x.size(value)` sets it and returns `x`.
"""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self, overload

from tfmsg._integers import checked_range
from tfmsg.tensors._tstring._layout import SIZE
from tfmsg.tensors._tstring._memory_pointer import MemoryLike, as_byte, memory_of
from tfmsg.tensors._tstring._pointer import BytePointer, RawPointer


class _Struct(RawPointer):
    __slots__ = ()
    _SIZE_WIDTH: ClassVar[int] = 8

    def _field(self, name: str, width: int, value: int | None) -> Any:
        """Return the unsigned field `name` of `width` bytes, or set it and return self."""
        storage, start = self._element()
        start += self._MEMBERS[name]
        if value is None:
            return int.from_bytes(storage.memory.view[start : start + width], "little")
        storage.write(
            start, checked_range(name, value, 0, 256**width - 1).to_bytes(width, "little")
        )
        return self

    def _pointer_field(self, value: Any) -> Any:
        """Return the `ptr` field, or set it to an address or to a buffer that is kept alive."""
        if value is None or isinstance(value, Integral):
            return self._field("ptr", 8, None if value is None else int(value))
        (storage, start), memory = self._element(), memory_of(value)
        address = memory.address.to_bytes(8, "little")
        storage.write(start + self._MEMBERS["ptr"], address, {start // SIZE: memory})
        return self

    def _bytes_field(self, name: str, index: int | None, value: int | bytes | None) -> Any:
        """Return a pointer to an array field or its byte at `index`, or set that byte."""
        (storage, start), offset = self._element(), self._MEMBERS[name]
        field = BytePointer._over(storage, start + offset, SIZE - offset, owns=False)
        if index is None:
            return field
        index = checked_range("index", index, 0, len(field) - 1)
        if value is None:
            return field[index]
        field[index] = as_byte(value)
        return self

    def __repr__(self) -> str:
        content = "null" if self.isNull() else self.asByteBuffer()[: self._SIZE].hex(" ", -4)
        return f"<{type(self).__name__} {content}>"


class _Sized(_Struct):
    __slots__ = ()

    @overload
    def size(self, /) -> int: ...
    @overload
    def size(self, value: int, /) -> Self: ...
    def size(self, value: int | None = None, /) -> Any:
        """Return the size field, or set it to `value`. It holds 4 * the size + the type."""
        return self._field("size", self._SIZE_WIDTH, value)


class _Pointing(_Sized):
    __slots__ = ()

    @overload
    def ptr(self, /) -> int: ...
    @overload
    def ptr(self, value: int | MemoryLike, /) -> Self: ...
    def ptr(self, value: int | MemoryLike | None = None, /) -> Any:
        """Return the address of the string's bytes, or set it to `value`.

        If `value` is a pointer or a buffer, it is kept alive and the string can be read at once. If
        it is an integer address, the string cannot be read until `adopt` is called. A LARGE string
        needs memory from `malloc`.
        """
        return self._pointer_field(value)


class TF_TString_Small(_Sized):
    """A string whose bytes lie in the struct: `uint8_t size; char str[23]`."""

    __slots__ = ()
    _MEMBERS: ClassVar = {"size": 0, "str": 1}
    _SIZE_WIDTH = 1

    @overload
    def str(self, /) -> BytePointer: ...
    @overload
    def str(self, index: int, /) -> int: ...
    @overload
    def str(self, index: int, value: int | bytes, /) -> Self: ...
    def str(self, index: int | None = None, value: int | bytes | None = None, /) -> Any:
        """Return a pointer to all 23 bytes or the byte at `index`, or set that to `value`."""
        return self._bytes_field("str", index, value)


class TF_TString_Large(_Pointing):
    """A string that owns a buffer: `size_t size; size_t cap; char *ptr`."""

    __slots__ = ()
    _MEMBERS: ClassVar = {"size": 0, "cap": 8, "ptr": 16}

    @overload
    def cap(self, /) -> int: ...
    @overload
    def cap(self, value: int, /) -> Self: ...
    def cap(self, value: int | None = None, /) -> Any:
        """Return the buffer's size less one for the final NUL, or set it to `value`."""
        return self._field("cap", 8, value)


class TF_TString_Offset(_Sized):
    """A string whose bytes lie `offset` bytes after the struct: `uint32_t size, offset, count`."""

    __slots__ = ()
    _MEMBERS: ClassVar = {"size": 0, "offset": 4, "count": 8}
    _SIZE = 12
    _SIZE_WIDTH = 4

    @overload
    def offset(self, /) -> int: ...
    @overload
    def offset(self, value: int, /) -> Self: ...
    def offset(self, value: int | None = None, /) -> Any:
        """Return the distance from this struct to the bytes, or set it to `value`."""
        return self._field("offset", 4, value)

    @overload
    def count(self, /) -> int: ...
    @overload
    def count(self, value: int, /) -> Self: ...
    def count(self, value: int | None = None, /) -> Any:
        """Return the `count` field, or set it to `value`.

        `to_block` stores the number of strings there. TensorFlow ignores the field.
        """
        return self._field("count", 4, value)


class TF_TString_View(_Pointing):
    """A string that borrows bytes: `size_t size; const char *ptr; TStringOwnerCApi *owner_ref`."""

    __slots__ = ()
    _MEMBERS: ClassVar = {"size": 0, "ptr": 8, "owner_ref": 16}

    @overload
    def owner_ref(self, /) -> int: ...
    @overload
    def owner_ref(self, value: int, /) -> Self: ...
    def owner_ref(self, value: int | None = None, /) -> Any:
        """Return the address of a C++ owner's reference count or 0, or set it to `value`."""
        return self._field("owner_ref", 8, value)


class TF_TString_Raw(_Struct):
    """A string's struct as plain bytes: `uint8_t raw[24]`."""

    __slots__ = ()
    _MEMBERS: ClassVar = {"raw": 0}

    @overload
    def raw(self, /) -> BytePointer: ...
    @overload
    def raw(self, index: int, /) -> int: ...
    @overload
    def raw(self, index: int, value: int | bytes, /) -> Self: ...
    def raw(self, index: int | None = None, value: int | bytes | None = None, /) -> Any:
        """Return a pointer to all 24 bytes or the byte at `index`, or set that to `value`."""
        return self._bytes_field("raw", index, value)


class StringUnion(RawPointer):
    """The C union. `u_large()` is a live view, and `u_large(struct)` copies a struct in."""

    __slots__ = ()
    _MEMBERS: ClassVar = dict.fromkeys(("u_smll", "u_large", "u_offset", "u_view", "u_raw"), 0)

    def _member(self, struct: type[RawPointer], setter: RawPointer | None) -> Any:
        member = struct._over(*self._element(), None, owns=False)
        if setter is None:
            return member
        member.put(setter)
        return self

    @overload
    def u_smll(self, /) -> TF_TString_Small: ...
    @overload
    def u_smll(self, setter: TF_TString_Small, /) -> Self: ...
    def u_smll(self, setter: TF_TString_Small | None = None, /) -> Any:
        """Return the bytes as a live SMALL struct, or copy `setter` in and return self."""
        return self._member(TF_TString_Small, setter)

    @overload
    def u_large(self, /) -> TF_TString_Large: ...
    @overload
    def u_large(self, setter: TF_TString_Large, /) -> Self: ...
    def u_large(self, setter: TF_TString_Large | None = None, /) -> Any:
        """Return the bytes as a live LARGE struct, or copy `setter` in and return self."""
        return self._member(TF_TString_Large, setter)

    @overload
    def u_offset(self, /) -> TF_TString_Offset: ...
    @overload
    def u_offset(self, setter: TF_TString_Offset, /) -> Self: ...
    def u_offset(self, setter: TF_TString_Offset | None = None, /) -> Any:
        """Return the bytes as a live OFFSET struct, or copy `setter` in and return self."""
        return self._member(TF_TString_Offset, setter)

    @overload
    def u_view(self, /) -> TF_TString_View: ...
    @overload
    def u_view(self, setter: TF_TString_View, /) -> Self: ...
    def u_view(self, setter: TF_TString_View | None = None, /) -> Any:
        """Return the bytes as a live VIEW struct, or copy `setter` in and return self."""
        return self._member(TF_TString_View, setter)

    @overload
    def u_raw(self, /) -> TF_TString_Raw: ...
    @overload
    def u_raw(self, setter: TF_TString_Raw, /) -> Self: ...
    def u_raw(self, setter: TF_TString_Raw | None = None, /) -> Any:
        """Return the bytes as a live raw struct, or copy `setter` in and return self."""
        return self._member(TF_TString_Raw, setter)
