"""One variable as a checkpoint stores it: whole, or in slices that each have their own bytes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tfmsg.checkpoint._bytes import read_strings, verify
from tfmsg.checkpoint._index import StoredSlice, VariableInfo
from tfmsg.checkpoint._slices import Region, dims_of, overlap, whole_region
from tfmsg.errors import (
    DataLossError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    MissingFileError,
)

if TYPE_CHECKING:
    from tfmsg.checkpoint._decode import Array


class SliceStorage(Protocol):
    """Holds the bytes of stored slices: a checkpoint's shard files, or a buffer in memory."""

    @property
    def is_big_endian(self) -> bool: ...
    def label(self, part: StoredSlice | None) -> str:
        """Return the name that error messages use for the file that holds the slice `part`.

        If `part` is None, return the name of the whole checkpoint.
        """

    def check(self, part: StoredSlice) -> None:
        """Raise unless the slice's bytes exist, without reading them."""

    def view(self, part: StoredSlice) -> memoryview:
        """Return the slice's bytes, without verifying their checksum."""

    def release(self, part: StoredSlice) -> None:
        """Free the memory that reading the slice took."""


class StoredVariable(NamedTuple):
    """A variable that has not been read yet. `save_checkpoint` copies it without decoding it."""

    name: str
    info: VariableInfo
    parts: list[StoredSlice]
    storage: SliceStorage

    @property
    def is_complete(self) -> bool:
        """False if only some of the variable's partitions were saved."""
        return self._held(whole_region(self.info.shape)) == math.prod(self.info.shape)

    def read(self, region: Region | None = None) -> Array:
        """Verify and return the variable, or a region of it, as a read-only array."""
        from tfmsg.checkpoint._decode import assemble

        region = whole_region(self.info.shape) if region is None else region
        parts = [part for part in self.parts if part.region == region][:1]
        if not parts:
            parts = [part for part in self.parts if _count(overlap(part.region, region))]
        with naming(f"variable {self.name!r} in {self.storage.label(None)}"):
            if (held := self._held(region)) < _count(region):
                raise FailedPreconditionError(
                    f"only some of its partitions were saved: its slices hold {held} elements of "
                    f"the {_count(region)} in the shape {dims_of(region)}. "
                    "variables.slices(name) gives those that are there"
                )
        pieces = [(part.region, self._read_part(part)) for part in parts]
        with naming(f"variable {self.name!r} in {self.storage.label(None)}"):
            array = assemble(self.info.dtype, region, pieces)
        array.flags.writeable = False
        return array

    def raw(self, region: Region | None = None) -> memoryview:
        """Return the verified bytes of a variable of numbers, as `tensor_content` holds them."""
        if not self.info.dtype.size:
            raise InvalidArgumentError(
                f"variable {self.name!r} holds {self.info.dtype.python_name} values, "
                "which have no flat bytes"
            )
        if region or not self._is_one_part or self.storage.is_big_endian:
            return memoryview(self.read(region).tobytes())
        return self.stored_bytes(self.parts[0])

    def strings(self) -> list[bytes]:
        """Return the elements of a variable of strings. NumPy is imported only if it is sliced."""
        if not self._is_one_part:
            return list(self.read().flat)
        (part,) = self.parts
        with self._reading(part):
            data = self.storage.view(part)
            return list(read_strings(data, part, is_big_endian=self.storage.is_big_endian))

    def stored_bytes(self, part: StoredSlice) -> memoryview:
        """Return a slice's undecoded bytes. The checksum is verified, except for a variant."""
        with self._reading(part):
            data = self.storage.view(part)
            if self.info.dtype.size:
                verify(part.checksum, data)
            elif self.info.dtype.is_string:
                read_strings(data, part, is_big_endian=self.storage.is_big_endian)
        return data

    def check(self) -> None:
        """Raise unless the shards are there and long enough. No data is read."""
        for part in self.parts:
            with self._reading(part):
                self.storage.check(part)

    def release(self) -> None:
        """Free the memory that reading this variable took."""
        for part in self.parts:
            self.storage.release(part)

    @property
    def _is_one_part(self) -> bool:
        return [part.region for part in self.parts] == [whole_region(self.info.shape)]

    def _held(self, region: Region) -> int:
        """Count the elements of `region` that the stored slices contain."""
        return sum(_count(overlap(part.region, region)) for part in self.parts)

    def _read_part(self, part: StoredSlice) -> Array:
        from tfmsg.checkpoint._decode import read_part

        with self._reading(part):
            data = self.storage.view(part)
            return read_part(data, part, self.info.dtype, is_big_endian=self.storage.is_big_endian)

    def _reading(self, part: StoredSlice) -> contextlib.AbstractContextManager[None]:
        return naming(f"variable {self.name!r} in {self.storage.label(part)}")


def _count(region: Region) -> int:
    return math.prod(dims_of(region))


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Prefix each tfmsg error raised in the `with` block with "cannot read <place>".

    An error about damaged data or a missing file also gets the advice to copy the model again.
    """
    try:
        yield
    except Error as error:
        is_lost = isinstance(error, DataLossError | MissingFileError)
        advice = "; copy or export the model again" if is_lost else ""
        raise type(error)(f"cannot read {place}: {error}{advice}") from None
