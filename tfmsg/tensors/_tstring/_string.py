"""TF_TString: C's operations, and conversions to lists, arrays and tensors."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from tfmsg import limits
from tfmsg._integers import checked_range
from tfmsg._wording import brief
from tfmsg.errors import Error, WrongTypeError
from tfmsg.messages import TensorProto
from tfmsg.schema import DataType
from tfmsg.tensors import _convert
from tfmsg.tensors._shape import listed
from tfmsg.tensors._strings import as_bytes
from tfmsg.tensors._tstring import _memory
from tfmsg.tensors._tstring._element import StringSlot
from tfmsg.tensors._tstring._layout import EMPTY, OFFSET, SIZE, VIEW, TF_TString_Type
from tfmsg.tensors._tstring._memory import Memory
from tfmsg.tensors._tstring._memory_pointer import as_byte, memory_of
from tfmsg.tensors._tstring._pointer import BytePointer
from tfmsg.tensors._tstring._storage import Storage
from tfmsg.tensors._tstring._structs import StringUnion
from tfmsg.wire import BytesLike, StringLike

if TYPE_CHECKING:
    from google.protobuf.message import Message
    from numpy.typing import NDArray

    from tfmsg.tensors._shape import ShapeLike

Text: TypeAlias = "TF_TString | BytesLike | str | NDArray[Any]"


class TF_TString(StringUnion):
    """TensorFlow's string, in its C layout.

    The members that mirror C act on the string at the pointer's position.

    Args:
        source: Bytes, text or another string to copy, or the length of an array of empty strings.
            By default this is one empty string.

    >>> s = TF_TString(b"abc")
    >>> s.Append(b"d" * 30)
    >>> s.GetType().name, s.GetSize(), s.GetCapacity(), bytes(s)[:5]
    ('TF_TSTR_LARGE', 33, 47, b'abcdd')
    """

    __slots__ = ()

    def __init__(self, source: int | Text | None = None, /) -> None:
        if source is None or isinstance(source, int | Integral):
            super().__init__(source)
        elif isinstance(source, list | tuple) or _is_string_array(source):
            raise WrongTypeError(
                "TF_TString takes one string or a size; use TF_TString.from_list or from_numpy"
            )
        else:
            super().__init__()
            self.put(source)

    def _string(self) -> StringSlot:
        storage, start = self._element()
        return StringSlot(storage, start // SIZE)

    def _strings(self) -> tuple[Storage, range]:
        """Return the storage and the indices of all strings up to the limit, from index 0."""
        (storage, start), cursor = self._here(), self._cursor()
        first = start // SIZE - cursor.position
        return storage, range(first, first + cursor.limit)

    def GetType(self) -> TF_TString_Type:
        """Return the string's representation: SMALL, LARGE, OFFSET or VIEW."""
        return self._string().fields().type

    def GetSize(self) -> int:
        """Return the number of bytes in the string."""
        return self._string().read()[0].size

    def GetCapacity(self) -> int:
        """Return how many bytes fit without a new allocation: 0 for a VIEW or OFFSET string."""
        return self._string().read()[0].capacity

    def GetDataPointer(self) -> BytePointer:
        """Return a read-only pointer to the bytes, which keeps them alive."""
        data = self._string().read()[1]
        return _pointer_to(Memory(data.address, data.view.toreadonly()))

    def GetMutableDataPointer(self) -> BytePointer:
        """Return a pointer to the bytes. A VIEW or OFFSET string first gets a copy of its own."""
        string = self._string()
        string.storage.check_writable()
        fields, data = string.read()
        return _pointer_to(string.resize(fields.size) if fields.type in (VIEW, OFFSET) else data)

    def Init(self) -> None:
        """Make this an empty string, whatever its fields held before."""
        self._string().store(EMPTY)

    def Dealloc(self) -> None:
        """Release a LARGE string's buffer or a VIEW's `owner_ref`, and empty that string.

        As in C, a string that has neither stays as it is.
        """
        self._string().dealloc()

    def Copy(self, data: Text, size: int | None = None) -> None:
        """Hold a copy of `data`, or of its first `size` bytes."""
        copy = _source(data, size).view.tobytes()
        self._string().resize(len(copy)).view[:] = copy

    def AssignView(self, data: Text, size: int | None = None) -> None:
        """Refer to `data`, or to its first `size` bytes, without a copy, and keep it alive."""
        self._string().view(_source(data, size))

    def Append(self, data: Text, size: int | None = None) -> None:
        """Append a copy of `data`, or of its first `size` bytes."""
        string, added = self._string(), _source(data, size).view.tobytes()
        old = self.GetSize()
        if added:
            string.reserve_amortized(old + len(added))
            string.resize(old + len(added)).view[old:] = added

    def Resize(self, size: int, fill: int | bytes = 0) -> None:
        """Cut the string to `size` bytes, or pad it with the byte `fill`."""
        old, byte = self.GetSize(), as_byte(fill)
        added = self._string().resize(checked_range("size", size, 0, sys.maxsize)).view[old:]
        added[:] = byte * len(added)

    def ResizeUninitialized(self, size: int) -> BytePointer:
        """Make the string `size` bytes long, and return a pointer to them for you to fill."""
        return _pointer_to(self._string().resize(checked_range("size", size, 0, sys.maxsize)))

    def Reserve(self, capacity: int) -> None:
        """Make room for at least `capacity` bytes."""
        self._string().reserve(checked_range("capacity", capacity, 0, sys.maxsize))

    def ReserveAmortized(self, capacity: int) -> None:
        """Make room for at least `capacity` bytes, and at least double the room if it must grow."""
        self._string().reserve_amortized(checked_range("capacity", capacity, 0, sys.maxsize))

    def Assign(self, source: TF_TString) -> None:
        """Assign `source` to this string.

        The bytes of a SMALL or LARGE source are copied. For a VIEW or OFFSET source, this string
        becomes a VIEW of the same bytes.
        """
        self._string().assign(_other(source))

    def Move(self, source: TF_TString) -> None:
        """Move `source` into this string.

        A LARGE or VIEW source hands over its pointer and becomes empty. Any other source is treated
        as in `Assign`.
        """
        self._string().move(_other(source))

    def put(self, other: Text, /) -> Self:
        """Set the string to `other`, by `Assign` for a TF_TString or else `Copy`. Return self."""
        if isinstance(other, TF_TString):
            self.Assign(other)
        else:
            self.Copy(other)
        return self

    def adopt(self) -> Self:
        """Take ownership of the buffers that C code stored in these strings, so they can be read.

        This covers every string of an array, and tfmsg frees the buffers when they are no longer
        used. The pointers cannot be checked, so an invalid one can crash the process, as with
        ctypes.
        """
        storage, indices = self._strings()
        first_bytes = storage.memory.view[::SIZE]
        for index in indices:
            if first_bytes[index] & 3:  # Type 0 is SMALL, which has no pointer to adopt.
                StringSlot(storage, index).adopt()
        return self

    @classmethod
    def from_address(cls, address: int, count: int | None = None, owner: object = None) -> Self:
        """Return a pointer to strings that C code owns and will release. See `adopt` for risks.

        Args:
            address: Where the first string is.
            count: The length of the array. By default there is a single string.
            owner: Any object that must stay alive for as long as something refers to the memory.
        """
        length = 1 if count is None else checked_range("count", count, 0, limits.MAX_ARRAY_LENGTH)
        address = checked_range("address", address, 1, 2**64 - 1)
        storage = Storage(_memory.at(address, length * SIZE, owner=owner), is_foreign=True)
        return cls._over(storage, 0, count, owns=True).adopt()

    @classmethod
    def _packed(cls, strings: Any) -> Self:
        array = cls(len(strings))
        array._here()[0].pack(strings)
        return array

    @classmethod
    def from_list(cls, strings: Iterable[StringLike | TF_TString]) -> Self:
        """Return an array with a copy of each of the `strings`. Text is stored as UTF-8."""
        if isinstance(strings, bytes | str | BytePointer) or not isinstance(strings, Iterable):
            raise WrongTypeError(f"expected a list of strings, not {brief(strings)}")
        if isinstance(strings, TF_TString):
            return cls._packed(strings.to_list())
        return cls._packed(strings if type(strings) is list else listed(strings))

    def to_list(self) -> list[bytes]:
        """Return the bytes of each string up to the limit."""
        storage, indices = self._strings()
        return storage.unpack(indices, lambda index: StringSlot(storage, index).data())

    @classmethod
    def from_numpy(cls, array: _convert.TensorLike) -> Self:
        """Return a flat array of the strings in a NumPy `array`, in row-major order."""
        from tfmsg.tensors._coerce import coerce

        return cls._packed(coerce(array, DataType.DT_STRING)[0].ravel())

    def to_numpy(self) -> NDArray[Any]:
        """Return the strings as a flat NumPy array of `bytes` objects."""
        import numpy as np

        strings = self.to_list()
        return np.fromiter(strings, object, len(strings))

    @classmethod
    def from_tensor(cls, tensor: TensorProto | Message) -> Self:
        """Return a flat array of the strings in `tensor`, a TensorProto."""
        return cls.from_numpy(_convert.to_numpy(tensor))

    def to_tensor(self, shape: ShapeLike = None) -> TensorProto:
        """Return a TensorProto of `shape`: by default a vector for an array, and else a scalar."""
        strings = self.to_numpy() if self._cursor().is_array else bytes(self)
        return _convert.from_numpy(strings, shape=shape)

    @classmethod
    def from_block(cls, block: BytesLike | NDArray[Any], count: int | None = None) -> Self:
        """Return a read-only array of the strings in a buffer from `to_block`, without a copy.

        Args:
            block: A buffer, such as a memory map, that holds what `to_block` returned.
            count: The number of strings, for a block whose first string does not record it.
        """
        from tfmsg.tensors._tstring._block import check_block

        if count is not None:
            count = checked_range("count", count, 0, limits.MAX_ARRAY_LENGTH)
        count, memory = check_block(block, count), _memory.of(block)
        storage = Storage(Memory(memory.address, memory.view.toreadonly()))
        return cls._over(storage, 0, count, owns=True)

    def to_block(self) -> bytes:
        """Return the strings as OFFSET structs and then their bytes, valid at any address."""
        from tfmsg.tensors._tstring._block import write_block

        return write_block(self.to_list())

    def __bytes__(self) -> bytes:
        return self._string().data()

    def _value(self) -> bytes | list[bytes]:
        return self.to_list() if self._cursor().is_array else bytes(self)

    def __eq__(self, other: object) -> bool:
        """Compare a single string with `bytes`, or an array of strings with a list of `bytes`."""
        if isinstance(other, TF_TString):
            return self._value() == other._value()
        is_comparable = isinstance(other, bytes | bytearray | list)
        return self._value() == other if is_comparable else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        value = self._value()
        return (type(self).from_list if isinstance(value, list) else type(self)), (value,)

    def __repr__(self) -> str:
        try:
            value = self._value()
        except Error as error:
            return f"<TF_TString: {error}>"
        constructor = "TF_TString.from_list" if isinstance(value, list) else "TF_TString"
        return f"{constructor}({brief(value)})"


def _is_string_array(value: Any) -> bool:
    """Return whether `value` is a NumPy string array, whose padded buffer is not one string."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    return kind in ("S", "U") and not isinstance(value, bytes | str)


def _other(source: object) -> StringSlot:
    if not isinstance(source, TF_TString):
        raise WrongTypeError(f"expected a TF_TString, not {type(source).__name__}; see Copy")
    return source._string()


def _source(data: object, size: int | None) -> Memory:
    """Return the memory of `data`, or of its first `size` bytes. Text is encoded as UTF-8."""
    if isinstance(data, TF_TString):
        memory = data._string().read()[1]
    else:
        memory = memory_of(as_bytes(data) if isinstance(data, str) else data)
    return memory if size is None else memory.part(0, checked_range("size", size, 0, memory.size))


def _pointer_to(data: Memory) -> BytePointer:
    return BytePointer._over(Storage(data), 0, data.size, owns=False)
