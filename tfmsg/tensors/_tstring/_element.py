"""Operations on one TF_TString in memory: reading it with validation, and editing it as C does."""

from __future__ import annotations

from typing import NamedTuple

from tfmsg.errors import FailedPreconditionError
from tfmsg.tensors._tstring import _memory
from tfmsg.tensors._tstring._layout import (
    EMPTY,
    LARGE,
    OFFSET,
    OFFSET_FIELDS,
    SIZE,
    SMALL,
    SMALL_CAPACITY,
    SMALL_FIELDS,
    VIEW,
    WORD_FIELDS,
    TF_TString_Type,
    owned_pointer,
    rounded_capacity,
)
from tfmsg.tensors._tstring._memory import Memory
from tfmsg.tensors._tstring._storage import Storage


class Fields(NamedTuple):
    """The fields of a TF_TString as they stand in memory, not yet validated."""

    type: TF_TString_Type
    size: int
    capacity: int
    address: int
    owner_ref: int = 0


class StringSlot(NamedTuple):
    """One TF_TString struct: the one at index `slot` in `storage`, an array of such structs."""

    storage: Storage
    slot: int

    def fields(self) -> Fields:
        """Decode the struct's fields, whichever member of the union it holds."""
        string = self.storage.string(self.slot)
        size, second, third = WORD_FIELDS.unpack(string.view)
        if size & 3 == SMALL:
            return Fields(SMALL, string.view[0] >> 2, SMALL_CAPACITY, string.address + 1)
        if size & 3 == LARGE:
            return Fields(LARGE, size >> 2, second, third)
        if size & 3 == VIEW:
            return Fields(VIEW, size >> 2, 0, second, third)
        size, offset, _ = OFFSET_FIELDS.unpack_from(string.view)
        return Fields(OFFSET, size >> 2, 0, string.address + offset)

    def read(self) -> tuple[Fields, Memory]:
        """Return the string's fields and its bytes, or raise if the fields are invalid."""
        fields = self.fields()
        self._check_size(fields)
        data = self._locate(fields)
        if data is None:
            raise self._unsound(
                fields,
                f"{fields.size:,} bytes at {fields.address:#x}, which is not memory that it holds; "
                "if C code wrote the string, call adopt()",
            )
        return fields, data

    def _check_size(self, fields: Fields) -> None:
        if fields.type in (SMALL, LARGE) and fields.size > fields.capacity:
            raise self._unsound(
                fields, f"{fields.size:,} bytes with a capacity of {fields.capacity:,}"
            )

    def _unsound(self, fields: Fields, claim: str) -> FailedPreconditionError:
        return FailedPreconditionError(
            f"the {fields.type.name} at index {self.slot} claims {claim}. Init() empties it"
        )

    def _locate(self, fields: Fields) -> Memory | None:
        """Return the bytes that the fields point to, or None if the string may not point there."""
        own = self.storage.memory
        if fields.type in (SMALL, OFFSET) and (data := own.find(fields.address, fields.size)):
            return data
        held = self.storage.held(self.slot)
        allocated = held.allocation.pointer if held and held.allocation else None
        if fields.type == LARGE:
            is_sound = held and fields.address == allocated and fields.capacity < held.size
        else:
            is_sound = fields.owner_ref in (0, allocated)
        if is_sound and fields.type == VIEW and not fields.size:
            return Memory(fields.address, memoryview(b""))
        return held.find(fields.address, fields.size) if held and is_sound else None

    def data(self) -> bytes:
        return self.read()[1].view.tobytes()

    def store(self, raw: bytes, held: Memory | None = None) -> None:
        """Overwrite the struct with `raw`, and keep `held`, the memory it points into, alive."""
        self.storage.write(self.slot * SIZE, raw, {self.slot: held})

    def resize(self, size: int) -> Memory:
        """Resize the string, copying any borrowed bytes. Added bytes are not initialized."""
        old, data = self.read()
        if size <= SMALL_CAPACITY:
            self.store(SMALL_FIELDS.pack(size << 2, data.view[:size].tobytes()))
        elif size > old.capacity:
            self._store_large(size, rounded_capacity(size))
        elif size < min(old.size, old.capacity // 2):
            self._store_large(size, rounded_capacity(old.capacity // 2))
        else:
            self._store_large(size, old.capacity)
        return self.read()[1]

    def reserve(self, capacity: int) -> None:
        old, _ = self.read()
        if capacity > max(old.capacity, SMALL_CAPACITY):
            self._store_large(old.size, rounded_capacity(max(capacity, old.size)))

    def reserve_amortized(self, capacity: int) -> None:
        old, _ = self.read()
        if capacity > old.capacity:
            self.reserve(max(capacity, 2 * old.capacity))

    def _store_large(self, size: int, capacity: int) -> None:
        """Make this a LARGE string of that size and capacity, keeping the bytes that fit."""
        self.storage.check_writable()
        old, data = self.read()
        buffer = self.storage.held(self.slot)
        # Allocate a new buffer instead of calling `realloc`, because a VIEW string or a BytePointer
        # may still be using the old buffer.
        if buffer is None or old.type != LARGE or capacity != old.capacity:
            buffer, kept = _memory.malloc(capacity + 1), min(size, old.size)
            buffer.view[:kept] = data.view[:kept]
        buffer.view[size] = 0
        self.store(WORD_FIELDS.pack(size << 2 | LARGE, capacity, buffer.address), buffer)

    def _overlaps_struct(self, data: Memory) -> bool:
        """Return whether `data` lies in this struct, where a VIEW's fields would overwrite it."""
        return -data.size < data.address - self.storage.string(self.slot).address < SIZE

    def view(self, data: Memory) -> None:
        """Make this a VIEW string of `data`."""
        if self._overlaps_struct(data):
            data = _memory.of(data.view.tobytes())
        self.store(WORD_FIELDS.pack(data.size << 2 | VIEW, data.address, 0), data)

    def assign(self, source: StringSlot) -> None:
        """Assign `source` to this string, as `TF_TString_Assign` does.

        The bytes of a SMALL or LARGE source are copied. For a VIEW or OFFSET source, this string
        becomes a VIEW of the same bytes.
        """
        if source == self:
            return
        fields, data = source.read()
        if fields.type in (VIEW, OFFSET):
            self.view(data)
        elif fields.size <= SMALL_CAPACITY:
            self.store(SMALL_FIELDS.pack(fields.size << 2, data.view.tobytes()))
        else:
            buffer = _memory.malloc(rounded_capacity(fields.size) + 1)
            buffer.view[: fields.size], buffer.view[fields.size] = data.view, 0
            raw = WORD_FIELDS.pack(fields.size << 2 | LARGE, buffer.size - 1, buffer.address)
            self.store(raw, buffer)

    def move(self, source: StringSlot) -> None:
        """Move `source` into this string, as `TF_TString_Move` does.

        A LARGE or VIEW source hands over its pointer and becomes empty. Any other source is treated
        as in `assign`.
        """
        if source == self or source.read()[0].type in (SMALL, OFFSET):
            self.assign(source)
            return
        source.storage.check_writable()
        if self._overlaps_struct(data := source.read()[1]):
            self.view(data)
        else:
            raw = source.storage.string(source.slot).view.tobytes()
            self.store(raw, source.storage.held(source.slot))
        source.store(EMPTY)

    def dealloc(self) -> None:
        if owned_pointer(self.storage.string(self.slot).view):
            self.store(EMPTY)

    def adopt(self) -> None:
        """Take ownership of the buffer or `owner_ref` that C code stored in this TF_TString.

        The struct's pointers cannot be checked, so they are trusted.
        """
        fields = self.fields()
        self._check_size(fields)
        held = self.storage.held(self.slot)
        if self._locate(fields):
            return
        if not fields.address:
            raise self._unsound(fields, "bytes at a null pointer")
        pointer = fields.address if fields.type == LARGE else fields.owner_ref
        allocation: _memory.Allocation | None
        if held and held.allocation and held.allocation.pointer == pointer:
            # C code resized the buffer in place, so it is still the allocation that is already
            # tracked.
            allocation = held.allocation
        else:
            release = _memory.libc().free if fields.type == LARGE else _memory.unref
            allocation = _memory.Allocation(pointer, release) if pointer else None
        size = fields.capacity + 1 if fields.type == LARGE else fields.size
        owner = self.storage.memory.view
        self.storage.hold(self.slot, _memory.at(fields.address, size, allocation, owner))
