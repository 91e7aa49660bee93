"""The loops over whole arrays of strings. `_speedups/strings.c` has the same loops in C.

`packed` has two 64-bit words for each string: the address and size of its buffer, or zeros.
"""

from collections.abc import Callable, Iterable
from typing import Any

from tfmsg import _speedups
from tfmsg.tensors._strings import as_bytes
from tfmsg.tensors._tstring import _memory
from tfmsg.tensors._tstring._layout import (
    LARGE,
    OFFSET,
    OFFSET_FIELDS,
    SIZE,
    SMALL,
    SMALL_CAPACITY,
    SMALL_FIELDS,
    WORD_FIELDS,
    owned_pointer,
    rounded_capacity,
)

_native: Any = _speedups.load("strings")


def pack(strings: Iterable[object], structs: memoryview, packed: memoryview) -> bool:
    """Write the strings to zeroed `structs`, and return whether any needed a heap buffer."""
    if _native:
        return bool(_native.pack(strings, structs, packed, as_bytes))
    import ctypes

    words, any_large = packed.cast("Q"), False
    for index, item in enumerate(strings):
        data = item if type(item) is bytes else as_bytes(item)
        size = len(data)
        if size <= SMALL_CAPACITY:
            SMALL_FIELDS.pack_into(structs, index * SIZE, size << 2, data)
            continue
        any_large = True
        capacity = rounded_capacity(size)
        if not (address := _memory.libc().malloc(capacity + 1)):
            raise MemoryError
        # Copy one extra byte: CPython stores a NUL after the content of every `bytes` object.
        ctypes.memmove(address, data, size + 1)
        WORD_FIELDS.pack_into(structs, index * SIZE, size << 2 | LARGE, capacity, address)
        words[2 * index], words[2 * index + 1] = address, capacity + 1
    return any_large


def unpack(
    structs: memoryview,
    packed: memoryview | bytes,
    start: int,
    stop: int,
    read: Callable[[int], bytes],
) -> list[bytes]:
    """Return the bytes of each string from index `start` to `stop`.

    A string whose fields cannot be validated here is passed to `read(index)`, which may raise.
    """
    if _native:
        found: list[bytes] = _native.unpack(structs, packed, start, stop, read)
        return found
    import ctypes

    words = memoryview(packed).cast("Q")

    def one(index: int) -> bytes:
        at = index * SIZE
        kind, size = structs[at] & 3, structs[at] >> 2
        if kind == SMALL and size <= SMALL_CAPACITY:
            return structs[at + 1 : at + 1 + size].tobytes()
        if kind == OFFSET:
            size, offset, _ = OFFSET_FIELDS.unpack_from(structs, at)
            if (end := at + offset + (size >> 2)) <= len(structs):
                return structs[at + offset : end].tobytes()
        if kind == LARGE and words:
            size, capacity, address = WORD_FIELDS.unpack_from(structs, at)
            is_our_buffer = address != 0 and address == words[2 * index]
            if is_our_buffer and size >> 2 <= capacity < words[2 * index + 1]:
                return ctypes.string_at(address, size >> 2)
        return read(index)

    return list(map(one, range(start, stop)))


def release(structs: memoryview, packed: memoryview) -> None:
    """Free the heap buffers listed in `packed` that their TF_TString structs still point to.

    If a struct no longer points to its buffer, C code has already freed that buffer.
    """
    if _native:
        _native.release(structs, packed)
        return
    for index, address in enumerate(packed.cast("Q")[::2]):
        if address and owned_pointer(structs[index * SIZE : (index + 1) * SIZE]) == address:
            _memory.libc().free(address)
