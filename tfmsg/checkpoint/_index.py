"""Parses a checkpoint's index, which gives each variable's type, shape and place in the shards."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from tfmsg.checkpoint._slices import (
    SLICE_PREFIX,
    Extents,
    Region,
    dims_of,
    extents_of,
    region_of,
    slice_key,
    whole_region,
)
from tfmsg.checkpoint._table import read_table
from tfmsg.errors import DataLossError, UnimplementedError
from tfmsg.schema import DataType, pb
from tfmsg.wire import parse

VERSION = 1
_BIG_ENDIAN = 1
_HIGHEST_RANK = 254


class VariableInfo(NamedTuple):
    """A variable's description in the checkpoint's index.

    Attributes:
        dtype: The type of its elements.
        shape: Its whole shape, even if it is stored in slices.
        size: The bytes that it takes in the shards.
        checksums: The stored CRC-32C, masked; for a sliced variable, that of each slice.
    """

    dtype: DataType
    shape: tuple[int, ...]
    size: int
    checksums: tuple[int, ...]


class StoredSlice(NamedTuple):
    """A range of bytes in a shard, and the region of a variable that those bytes fill.

    A variable that is not partitioned has one StoredSlice, which covers all of it.
    """

    shard: int
    offset: int
    size: int
    checksum: int
    region: Region
    extents: Extents | None = None
    """The region as the index writes it. None if the variable is not partitioned."""


class Index:
    """The entries of an index file. Each entry is decoded when it is asked for."""

    def __init__(self, data: bytes) -> None:
        self._entries = dict(read_table(data))
        if b"" not in self._entries:
            raise DataLossError("it has no header")
        header = parse(pb.BundleHeaderProto, self._entries.pop(b""))
        if header.version.min_consumer > VERSION or VERSION in header.version.bad_consumers:
            raise UnimplementedError(
                f"its format has version {header.version.producer}, and tfmsg reads {VERSION}"
            )
        self.shard_count = header.num_shards
        self.is_big_endian = header.endianness == _BIG_ENDIAN
        self.keys = {
            key.decode(errors="surrogateescape"): key
            for key in self._entries
            if not key.startswith(SLICE_PREFIX)
        }

    def describe(self, name: str) -> tuple[VariableInfo, list[StoredSlice]]:
        """Return a variable's description and stored slices. Raise if they are inconsistent."""
        key = self.keys[name]
        entry = parse(pb.BundleEntryProto, self._entries[key])
        dtype = _dtype(entry)
        dims = _dims(entry)
        if entry.slices:
            parts = [self._slice(key, piece, dtype, dims) for piece in entry.slices]
            _check_slices(parts, dims)
        else:
            parts = [self._part(entry, dtype, whole_region(dims))]
        size = sum(part.size for part in parts)
        checksums = tuple(part.checksum for part in parts)
        return VariableInfo(dtype, dims, size, checksums), parts

    def _slice(
        self, key: bytes, piece: pb.TensorSliceProto, dtype: DataType, dims: tuple[int, ...]
    ) -> StoredSlice:
        """Look up one partition of the variable `key`, which has an index entry of its own."""
        region = region_of(piece, dims)
        data = self._entries.get(slice_key(key, piece))
        if data is None:
            raise DataLossError("one of its slices is not listed")
        entry = parse(pb.BundleEntryProto, data)
        if entry.dtype != dtype or _dims(entry) != dims_of(region):
            raise DataLossError("one of its slices has another type or shape than it should")
        return self._part(entry, dtype, region)._replace(extents=extents_of(piece))

    def _part(self, entry: pb.BundleEntryProto, dtype: DataType, region: Region) -> StoredSlice:
        """Return the bytes that an entry points to, after checking that they can fill `region`."""
        if not 0 <= entry.shard_id < self.shard_count or entry.offset < 0:
            raise DataLossError(
                f"it lies at byte {entry.offset} of shard {entry.shard_id} of {self.shard_count}"
            )
        dims = dims_of(region)
        count = math.prod(dims)
        # Strings and variants have no fixed size, but each takes at least one byte.
        size_fits = entry.size == count * dtype.size if dtype.size else entry.size >= count
        if not size_fits:
            raise DataLossError(f"{entry.size} bytes cannot hold {dtype.python_name} {dims}")
        return StoredSlice(entry.shard_id, entry.offset, entry.size, entry.crc32c, region)


def _check_slices(parts: list[StoredSlice], dims: tuple[int, ...]) -> None:
    """Raise if a variable's slices hold too many elements, or share bytes of a shard."""
    held = sum(math.prod(dims_of(part.region)) for part in parts)
    # Only an excess is an error. The slices may cover less than the whole variable, since a Saver
    # may be given only some of its partitions.
    if held > math.prod(dims):
        raise DataLossError(f"its slices hold {held} elements, but its shape is {dims}")
    runs = sorted((part.shard, part.offset, part.size) for part in parts if part.size)
    for (shard, offset, size), following in itertools.pairwise(runs):
        if following < (shard, offset + size):
            raise DataLossError("two of its slices are stored in the same bytes")


def _dtype(entry: pb.BundleEntryProto) -> DataType:
    try:
        dtype = DataType(entry.dtype)
    except ValueError:
        raise UnimplementedError(f"its data type, number {entry.dtype}, is unknown") from None
    if not dtype or dtype.is_ref:
        raise DataLossError(f"its data type is {dtype.name}")
    return dtype


def _dims(entry: pb.BundleEntryProto) -> tuple[int, ...]:
    dims = tuple(dim.size for dim in entry.shape.dim)
    if entry.shape.unknown_rank or len(dims) > _HIGHEST_RANK or min(dims, default=0) < 0:
        raise DataLossError("its shape is not that of any tensor")
    return dims
