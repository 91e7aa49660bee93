"""The files that hold a checkpoint's data, opened when first needed."""

from __future__ import annotations

from tfmsg.checkpoint._index import StoredSlice
from tfmsg.errors import DataLossError, MissingFileError
from tfmsg.files import (
    Place,
    Sliceable,
    check_inside,
    reading,
    refuse_lfs_pointer,
    release,
    size_of,
    view,
)


class ShortShardError(DataLossError):
    """A shard ends before the data that the index places in it."""


def shard_name(prefix: str, shard: int, count: int) -> str:
    return f"{prefix}.data-{shard:05}-of-{count:05}"


class ShardFiles:
    """A checkpoint's data files, as a SliceStorage.

    A file is memory-mapped on first use, and stays mapped while this object or a view of it lives.
    """

    def __init__(self, index: Place, count: int, main_file: Place, is_big_endian: bool) -> None:
        self.is_big_endian = is_big_endian
        self._index = index
        self._count = count
        self._main_file = main_file
        self._sizes: dict[int, int] = {}
        self._views: dict[int, Sliceable] = {}

    def path(self, shard: int) -> Place:
        return self._index.parent / shard_name(self._index.stem, shard, self._count)

    def label(self, part: StoredSlice | None) -> str:
        return str(self._index if part is None else self.path(part.shard))

    def check(self, part: StoredSlice) -> None:
        if part.shard not in self._sizes:
            check_inside(path := self.path(part.shard), self._main_file)
            with reading(path):
                if not path.is_file():  # Opening a pipe would wait for ever.
                    raise MissingFileError("the file is missing")
            refuse_lfs_pointer(path)
            self._sizes[part.shard] = size_of(path)
        _check_length(self._sizes[part.shard], part)

    def view(self, part: StoredSlice) -> memoryview:
        data = self._views.get(part.shard)
        if data is None:
            self.check(part)
            # If two threads map the file at once, both go on with the first mapping.
            data = self._views.setdefault(part.shard, view(self.path(part.shard)))
        _check_length(len(data), part)
        return data[part.offset : part.offset + part.size]

    def release(self, part: StoredSlice) -> None:
        data = self._views.get(part.shard)
        if not isinstance(data, memoryview):
            return
        mapped = memoryview(data.obj).nbytes
        # If the shard is a member of a tar, the memory map covers the whole tar and the shard's
        # offset in it is unknown here. The whole map is then released.
        span = (part.offset, part.offset + part.size) if len(data) == mapped else (0, mapped)
        release(data.obj, *span)

    def __reduce__(self) -> tuple[object, ...]:
        return ShardFiles, (self._index, self._count, self._main_file, self.is_big_endian)


def _check_length(length: int, part: StoredSlice) -> None:
    if (end := part.offset + part.size) > length:
        raise ShortShardError(f"the file is cut short: it has {length:,} bytes and needs {end:,}")
