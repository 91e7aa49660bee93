"""Reading files, wherever they are, with as little in memory as possible."""

from __future__ import annotations

import contextlib
import io
import itertools
import mmap
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

from tfmsg.errors import FailedPreconditionError, UnavailableError
from tfmsg.files._paths import reading
from tfmsg.files._place import Place, Sliceable, StorePath, size_of

Content: TypeAlias = bytes | mmap.mmap

CHUNK_SIZE = 2**22

_MOST_IN_MEMORY = 2**25

LFS_POINTER = b"version https://git-lfs"
_LFS_POINTER_SIZES = range(120, 200)

PACKED_SUFFIXES = (".gz", ".tar", ".tgz", ".zip")
# Matches the first bytes of an empty zip, a zip with members, a gzip file or a tar.
_PACKED = re.compile(rb"PK\x05\x06|PK\x03\x04|\x1f\x8b\x08|.{257}ustar(\x0000|  \x00)", re.DOTALL)
_HEAD_SIZE = 265


@contextlib.contextmanager
def opened(file: Place) -> Iterator[IO[bytes]]:
    """Open a file for reading. Failures in the block become tfmsg's errors."""
    with (
        reading(file),
        file.open("rb") if isinstance(file, Path) else file.store.open(file.parts) as stream,
    ):
        yield stream


def head(file: Place) -> bytes:
    """Return a file's first bytes, enough to recognize its format."""
    with opened(file) as stream:
        return stream.read(_HEAD_SIZE)


def is_packed(data: Content) -> bool:
    """Return whether the data begins as a zip, a tar or a gzip file does."""
    return bool(_PACKED.match(data[:_HEAD_SIZE]))


def is_lfs_pointer(file: Place) -> bool:
    """Return whether a file is the small stub that Git LFS leaves in place of the real data."""
    return size_of(file) in _LFS_POINTER_SIZES and head(file).startswith(LFS_POINTER)


def refuse_lfs_pointer(file: Place) -> None:
    """Raise for a Git LFS pointer, which would otherwise pass for data that is cut short."""
    if is_lfs_pointer(file):
        raise FailedPreconditionError(f"{file.name} is a Git LFS pointer: run `git lfs pull`")


def chunks(file: Place) -> Iterator[bytes]:
    """Yield a file's content, a few megabytes at a time."""
    with opened(file) as stream:
        yield from chunks_of(stream)


def chunks_of(stream: IO[bytes]) -> Iterator[bytes]:
    while chunk := stream.read(CHUNK_SIZE):
        yield chunk


def content(file: Place) -> Content:
    """Return the whole file. A large one is mapped, and takes memory only where it is read."""
    with opened(file) as stream:
        if isinstance(file, StorePath) or not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            return gather(chunks_of(stream))
        return _map(stream) if size_of(file) > _MOST_IN_MEMORY else stream.read()


def view(file: Place) -> Sliceable:
    """Return the file as bytes to slice. Where possible, only the slices are read or fetched."""
    if isinstance(file, StorePath):
        return file.store.view(file.parts)
    with opened(file) as stream:
        return memoryview(_map(stream) if size_of(file) else b"")  # mmap refuses 0 bytes.


def gather(pieces: Iterable[bytes]) -> Content:
    """Concatenate chunks of bytes: in memory, or in a mapped temporary file if they are large."""
    held = []
    size = 0
    rest = iter(pieces)
    for piece in rest:
        held.append(piece)
        size += len(piece)
        if size > _MOST_IN_MEMORY:
            return _spill(itertools.chain(held, rest))
    return b"".join(held)


def _spill(pieces: Iterable[bytes]) -> mmap.mmap:
    """Write chunks to a nameless temporary file, and return a memory map of that file."""
    import tempfile

    with _spilling():
        file = tempfile.TemporaryFile()  # noqa: SIM115 - closed below, outside _spilling
    with file:
        for piece in pieces:
            with _spilling():
                file.write(piece)
                file.flush()
        return _map(file)


@contextlib.contextmanager
def _spilling() -> Iterator[None]:
    """Turn a failure to write a temporary file into an UnavailableError."""
    try:
        yield
    except OSError as error:
        raise UnavailableError(
            f"cannot write a temporary file: {error.strerror}; set TMPDIR to a folder with room"
        ) from None


def _map(stream: IO[bytes]) -> mmap.mmap:
    return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


def release(data: object, start: int, stop: int) -> None:
    """Free the memory pages of `data[start:stop]` if `data` is a memory map. It stays readable."""
    if isinstance(data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        start -= start % mmap.PAGESIZE
        if start < len(data):
            data.madvise(mmap.MADV_DONTNEED, start, min(stop, len(data)) - start)


def as_stream(data: memoryview) -> IO[bytes]:
    """Return a binary file object that reads `data` without copying it."""
    return io.BufferedReader(_Buffer(data))


class _Buffer(io.RawIOBase):
    """A buffer as a file, without the copy that BytesIO would make."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._offset = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR:
            offset += self._offset
        elif whence == io.SEEK_END:
            offset += len(self._data)
        self._offset = max(0, offset)
        return self._offset

    def readinto(self, buffer: Any) -> int:
        piece = self._data[self._offset : self._offset + len(buffer)]
        buffer[: len(piece)] = piece
        self._offset += len(piece)
        return len(piece)
