"""Spans of real memory. A span lives for as long as any Python object can reach it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from tfmsg.errors import InvalidArgumentError, ResourceExhaustedError, WrongTypeError
from tfmsg.tensors._tstring._layout import owned_pointer
from tfmsg.wire import BytePointerBase

_TENSOR_ALIGNMENT = 64


class Allocation:
    """A C resource that must be released exactly once: a buffer, or a view's `owner_ref`.

    C code that is handed a TF_TString may release the resource itself, and then changes the
    string's pointer too. So tfmsg releases the resource only if every string that held its pointer
    still does.
    """

    def __init__(self, pointer: int, release: Callable[[int], object]) -> None:
        self.pointer = pointer
        self.release = release
        self.is_ours = True
        # The structs that hold the pointer, by address. None stands for a struct in memory that C
        # code owns; that code then releases the pointer.
        self.holders: dict[int, memoryview | None] = {}

    def __del__(self) -> None:
        if self.is_ours and all(
            string is not None and owned_pointer(string) == self.pointer
            for string in self.holders.values()
        ):
            self.release(self.pointer)


class Memory(NamedTuple):
    """A range of bytes and its address. Holding `view`, or a slice of it, keeps them allocated."""

    address: int
    view: memoryview
    allocation: Allocation | None = None

    @property
    def size(self) -> int:
        return len(self.view)

    def part(self, start: int, size: int) -> Memory:
        """Return the `size` bytes from offset `start`, without a copy.

        The result's `allocation` is None unless `start` is 0.
        """
        allocation = self.allocation if start == 0 else None
        return Memory(self.address + start, self.view[start : start + size], allocation)

    def find(self, address: int, size: int) -> Memory | None:
        """Return the `size` bytes at `address`, or None unless they all lie within this memory."""
        start = address - self.address
        return self.part(start, size) if 0 <= start <= self.size - size else None


@functools.cache
def libc() -> Any:
    """Return the C allocator, which TensorFlow also uses for the buffers of strings."""
    import ctypes

    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    library.malloc.restype, library.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
    library.free.restype, library.free.argtypes = None, [ctypes.c_void_p]
    return library


@functools.cache
def _window() -> Any:
    """Return one huge ctypes array type that serves every size, because making a type is slow."""
    import ctypes

    return ctypes.c_ubyte * (sys.maxsize // 2)


def at(
    address: int, size: int, allocation: Allocation | None = None, owner: object = None
) -> Memory:
    """Return the `size` bytes at `address`, unchecked, and keep `allocation` and `owner` alive."""
    window = _window().from_address(address)
    window.keep = allocation, owner
    return Memory(address, memoryview(window).cast("B")[:size], allocation)


def take(address: int, size: int, owner: object = None) -> Memory:
    """Return the memory of a buffer from `malloc`, which is freed when nothing refers to it."""
    return at(address, size, Allocation(address, libc().free), owner)


def malloc(size: int) -> Memory:
    """Allocate `size` bytes on C's heap, which are freed when nothing refers to them."""
    address = libc().malloc(max(size, 1)) if size <= sys.maxsize else None
    if not address:
        raise out_of_memory(size)
    return take(address, size)


def unref(owner_ref: int) -> None:
    """Drop a VIEW string's reference to the C++ object that owns its bytes.

    `owner_ref` points to a table of two function pointers, of which the second drops a reference.
    """
    import ctypes

    function = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)
    (function * 2).from_address(owner_ref)[1](owner_ref)


def zeroed(size: int) -> Memory:
    """Return `size` zero bytes, aligned like a tensor's buffer.

    NumPy allocates them, because its huge pages are quick to fill.
    """
    import numpy as np

    try:
        whole = of(np.zeros(size + _TENSOR_ALIGNMENT, np.uint8))
    except (MemoryError, ValueError):
        raise out_of_memory(size) from None
    return whole.part(-whole.address % _TENSOR_ALIGNMENT, size)


def of(buffer: object) -> Memory:
    """Return a Python buffer as a Memory, and keep it from being resized while that is in use."""
    import numpy as np

    view = byte_view(buffer)
    return Memory(np.frombuffer(view, np.uint8).ctypes.data, view)


def byte_view(buffer: Any) -> memoryview:
    """Return a contiguous buffer or a BytePointer as flat bytes, without ever copying it."""
    try:
        view = buffer.asByteBuffer() if isinstance(buffer, BytePointerBase) else memoryview(buffer)
    except (TypeError, ValueError):
        name = type(buffer).__name__
        raise WrongTypeError(f"expected bytes, a buffer or a pointer, not {name}") from None
    # Look for the type code "O" (Python object). A structured array's format has field names
    # between colons, as in "T{i:a:O:b:}", so every second piece is skipped.
    if any("O" in codes for codes in view.format.split(":")[::2]):
        raise WrongTypeError("an array of Python objects is not raw memory; use `from_numpy`")
    if not view.c_contiguous:
        raise InvalidArgumentError("the buffer is not contiguous; pass a copy")
    return view.cast("B") if view.nbytes else memoryview(bytearray())


def out_of_memory(size: int) -> ResourceExhaustedError:
    return ResourceExhaustedError(f"cannot allocate {size:,} bytes")
