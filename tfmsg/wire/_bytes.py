"""Arguments that hold bytes: Python's buffers, and JavaCPP's BytePointer."""

from __future__ import annotations

from mmap import mmap
from typing import Self, TypeAlias, TypeVar

from tfmsg._wording import brief
from tfmsg.errors import InvalidArgumentError, WrongTypeError

T = TypeVar("T")


class BytePointerBase:
    """The base of `tfmsg.BytePointer`, which lets lower layers accept one without importing it.

    They cannot treat it as a buffer: a Python class has no buffer protocol before Python 3.12.
    """

    __slots__ = ()

    def asByteBuffer(self) -> memoryview:
        """Return the memory from the position to the limit."""
        raise NotImplementedError

    def getStringBytes(self) -> bytes:
        """Return a copy of the string that the pointer holds."""
        raise NotImplementedError

    def _string_size(self) -> int:
        """Return the length of the string that the pointer holds."""
        raise NotImplementedError

    def _replace_tail(self, start: int, data: memoryview) -> None:
        """Replace the string's bytes from `start` on, which changes its length."""
        raise NotImplementedError

    def _after(self, size: int) -> Self:
        """Return a pointer to what follows the first `size` bytes, which may be nothing."""
        raise NotImplementedError


BytesLike: TypeAlias = bytes | bytearray | memoryview | mmap | BytePointerBase
"""The types that a parameter for bytes accepts."""

StringLike: TypeAlias = str | bytes | bytearray | memoryview | BytePointerBase
"""The types that stand for a C++ string. Text and bytes convert to each other as UTF-8."""

OutString: TypeAlias = bytearray | BytePointerBase
"""The types that stand for C++'s `std::string*`: bytes that the callee can resize."""


def pointer_as_bytes(value: T | BytePointerBase) -> T | bytes:
    """Return the bytes of a BytePointer, and any other value as it is."""
    return value.getStringBytes() if isinstance(value, BytePointerBase) else value


def pointer_as_text(value: T | BytePointerBase) -> T | str:
    """Return the text of a BytePointer, and any other value as it is."""
    if not isinstance(value, BytePointerBase):
        return value
    data = value.getStringBytes()
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"expected text, but {brief(data)} is not UTF-8") from None


def pointer_after(pointer: BytePointerBase, size: int) -> BytePointerBase:
    """Return a BytePointer to what follows the first `size` bytes, like C's `pointer + size`."""
    return pointer._after(size)


def checked_out_string(out: object) -> OutString:
    """Return `out`, or raise unless it is a bytearray or a BytePointer.

    Those two types stand for a C++ output parameter of type `std::string*`.
    """
    if not isinstance(out, OutString):
        raise WrongTypeError(
            f"expected a bytearray or a BytePointer to write to, not {type(out).__name__}"
        )
    return out


def string_size(string: OutString) -> int:
    """Return how many bytes the string has."""
    return len(string) if isinstance(string, bytearray) else string._string_size()


def replace_tail(string: OutString, start: int, data: bytes | memoryview) -> None:
    """Do `string[start:] = data`."""
    if not isinstance(string, bytearray):
        string._replace_tail(start, memoryview(data))
    elif start == len(string):
        string += data  # Assigning to a slice would copy the data twice.
    else:
        string[start:] = data
