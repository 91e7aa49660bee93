"""Memory that holds TF_TString structs, with a record of the buffer that each may point into.

A user can write any bytes to a struct, so its pointer is followed only if it leads into the buffer
recorded for that string. All of tfmsg's own writes go through `Storage.write`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import Any

from tfmsg.errors import ReadOnlyError
from tfmsg.messages import Unusable
from tfmsg.tensors._tstring import _bulk, _memory
from tfmsg.tensors._tstring._layout import SIZE, owned_pointer
from tfmsg.tensors._tstring._memory import Memory


class Storage:
    """A span of memory, and for each string in it the buffer that the string may point into.

    `is_foreign` says that C code owns the memory, and will free the strings' buffers itself.
    """

    _CLOSED: Any = Unusable("the memory behind this pointer was closed or deallocated")
    _MOVING = threading.RLock()

    def __init__(self, memory: Memory, *, is_foreign: bool = False) -> None:
        self.memory = memory
        self._is_foreign = is_foreign
        self._held: dict[int, Memory] = {}
        # The address and size of each string's heap buffer that the method `pack` allocated. For
        # speed, a buffer gets a Memory object in `_held` only when its string is first accessed
        # individually.
        self._packed: memoryview | None = None

    @property
    def is_closed(self) -> bool:
        return self.memory is self._CLOSED

    def close(self) -> None:
        if self._packed is not None:
            _bulk.release(self.memory.view, self._packed)
        self.memory, self._packed = self._CLOSED, None
        self._held.clear()

    __del__ = close

    def pack(self, strings: Any) -> None:
        """Fill this new Storage with one TF_TString for each item of a list or object array."""
        self._packed = _memory.zeroed(16 * len(strings)).view
        try:
            if not _bulk.pack(strings, self.memory.view, self._packed):
                self._packed = None
        except MemoryError:
            raise _memory.out_of_memory(sum(map(len, strings))) from None

    def unpack(self, indices: range, read: Callable[[int], bytes]) -> list[bytes]:
        """Return the strings' bytes. `read(index)` is called for those that need a full check."""
        packed = b"" if self._packed is None else self._packed
        return _bulk.unpack(self.memory.view, packed, indices.start, indices.stop, read)

    def string(self, index: int) -> Memory:
        """Return the 24 bytes of the struct at `index`."""
        return self.memory.part(index * SIZE, SIZE)

    def held(self, index: int) -> Memory | None:
        """Return the buffer that is recorded for the TF_TString at `index`, or None.

        The string's data pointer is followed only if it points into that buffer.
        """
        if self._packed is not None:
            words = self._packed.cast("Q")
            # Lock, so that two reading threads do not both take ownership of the buffer and free it
            # twice.
            with self._MOVING:
                if address := words[2 * index]:
                    words[2 * index] = 0
                    memory = self._held[index] = _memory.take(address, words[2 * index + 1])
                    self._watch(index, memory)
        return self._held.get(index)

    def held_in(self, start: int, size: int) -> dict[int, Memory]:
        """Return, by index, the memory held for each string that overlaps this range of bytes."""
        indices = range(start // SIZE, -(-(start + size) // SIZE))
        is_sparse = self._packed is None and len(self._held) < len(indices)
        candidates = [i for i in self._held if i in indices] if is_sparse else indices
        return {i: memory for i in candidates if (memory := self.held(i)) is not None}

    def check_writable(self) -> None:
        if self.memory.view.readonly:
            raise ReadOnlyError("this memory is read-only; change a copy of it")

    def write(
        self, start: int, data: bytes | memoryview, hold: Mapping[int, Memory | None] | None = None
    ) -> None:
        """Write `data` at offset `start`.

        `hold` gives, by index, the memory that a string may point into from now on. Other strings
        keep the memory that they had.
        """
        self.check_writable()
        hold = hold or {}
        touched = self.held_in(start, len(data))
        kept: dict[int, Memory | None] = {i: self._let_go(i) for i in touched}
        self.memory.view[start : start + len(data)] = data
        for index, memory in {**kept, **hold}.items():
            self.hold(index, memory)

    def hold(self, index: int, memory: Memory | None) -> None:
        """Keep `memory` alive as the buffer of the string at `index`. The struct is not written."""
        self._let_go(index)
        if memory is not None:
            self._held[index] = memory
            allocation = memory.allocation
            if allocation and owned_pointer(self.string(index).view) == allocation.pointer:
                self._watch(index, memory)

    def _watch(self, index: int, memory: Memory) -> None:
        """Record that the string at `index` points to `memory`, to notice if C code frees it."""
        assert memory.allocation
        string = self.string(index)
        memory.allocation.holders[string.address] = None if self._is_foreign else string.view

    def _let_go(self, index: int) -> Memory | None:
        """Forget the buffer of the string at `index`, and return it, or None if C code freed it."""
        memory, string = self.held(index), self.string(index)
        self._held.pop(index, None)
        allocation = memory and memory.allocation
        if allocation and string.address in allocation.holders:
            del allocation.holders[string.address]
            if owned_pointer(string.view) != allocation.pointer:
                allocation.is_ours = False
                return None
        return memory
