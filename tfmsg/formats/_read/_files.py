"""Reads the bytes of a model's main file from a path, a URL, bytes or a file object."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

from tfmsg import limits
from tfmsg.errors import (
    InvalidArgumentError,
    ResourceExhaustedError,
    WrongTypeError,
)
from tfmsg.files import (
    CHUNK_SIZE,
    Content,
    Place,
    StorePath,
    content,
    gather,
    head,
    is_packed,
    locate,
    opened,
    reading,
    size_of,
)
from tfmsg.formats._read._folders import file_behind_url, main_file
from tfmsg.formats._read._resemblance import could_begin_message
from tfmsg.wire import too_large

ModelSource: TypeAlias = (
    str | os.PathLike[str] | StorePath | bytes | bytearray | memoryview | IO[Any]
)

# A file up to this size is read whole, since reading its start first would cost a second request.
_READ_AT_ONCE = 2**20


class File(NamedTuple):
    """The content of a model's main file, and where it came from."""

    data: Content
    label: str  # The file's name in error messages.
    path: Place | None = None
    # Messages for the user about choices made while loading, such as which file of a folder was
    # read.
    notes: tuple[str, ...] = ()


def read_file(source: ModelSource, *, follow_links: bool = False) -> File:
    """Find a source's main file, unpack it if need be, and return its content."""
    if isinstance(source, bytes | bytearray | memoryview):
        return _read_content(bytes(source), "the data")
    if isinstance(source, str | os.PathLike | StorePath):
        if not isinstance(source, StorePath) and (not os.fspath(source) or "\0" in str(source)):
            raise InvalidArgumentError(f"{source!r:.60} is not a path; content is passed as bytes")
        with reading(source):
            place = file_behind_url(locate(source, follow_links=follow_links))
            nesting = 0
            while (
                nesting < limits.MAX_ARCHIVE_NESTING
                and not place.exists()
                and (inner := _in_archive(place))
            ):
                place = inner
                nesting = nesting + 1
            return _read_place(place, [], nesting=nesting)
    if hasattr(source, "read"):
        name = getattr(source, "name", None)
        label = name if isinstance(name, str) else "the file"
        with reading(label):
            return _read_content(gather(_stream_chunks(source, label)), label)
    raise WrongTypeError(f"expected a path, bytes or a file object, not {type(source).__name__}")


def _stream_chunks(stream: IO[Any], label: str) -> Iterator[bytes]:
    """Yield a file object's content as bytes. Raise if it exceeds the limit on size."""
    size = 0
    try:
        while chunk := stream.read(CHUNK_SIZE):
            yield chunk.encode() if isinstance(chunk, str) else chunk
            size += len(chunk)
            if size > limits.MAX_DECOMPRESSED_BYTES:
                break
    except UnicodeDecodeError:
        raise WrongTypeError(f"{label} is binary but open as text; use mode 'rb'") from None
    except ValueError as error:
        raise InvalidArgumentError(f"cannot read {label}: {error}") from None
    if size > limits.MAX_DECOMPRESSED_BYTES:
        raise ResourceExhaustedError(f"{label} goes on past {size:,} bytes; pass a path instead")


def _read_content(data: Content, label: str) -> File:
    if is_packed(data):
        return _unpacked(data, label, [], nesting=1)
    _check_size(len(data), label)
    return File(data, label)


def _read_place(place: Place, notes: list[str], *, nesting: int) -> File:
    """Read a file or a folder's model. `nesting` is how many archives lie around the place."""
    if place.is_dir():
        place = main_file(place, notes, is_packed=nesting > 0)
    label = str(place)
    if isinstance(place, Path) and not place.is_file():  # A pipe can be read only once.
        with opened(place) as stream:
            return _read_content(gather(_stream_chunks(stream, label)), label)
    size = size_of(place)
    is_small = size <= _READ_AT_ONCE
    start = content(place) if is_small else head(place)
    if is_packed(start):
        return _unpacked(place, label, notes, nesting=nesting + 1)
    _check_size(size, label)
    return File(start if is_small else content(place), label, place, tuple(notes))


def _unpacked(source: Place | Content, label: str, notes: list[str], *, nesting: int) -> File:
    """Read the model inside a zip, a tar or a gzip file."""
    from tfmsg.files import gunzip, unpack

    if nesting > limits.MAX_ARCHIVE_NESTING:
        raise ResourceExhaustedError(
            f"{label} is packed over and over: its archives are nested too deeply. Unpack the "
            "outer ones, or raise tfmsg.limits.MAX_ARCHIVE_NESTING"
        )
    if archive := unpack(source, label):
        return _read_place(StorePath(archive), notes, nesting=nesting)
    data = gunzip(source, label, could_begin_message)
    if is_packed(data):
        return _unpacked(data, label, notes, nesting=nesting + 1)
    return File(data, label, source if isinstance(source, Place) else None, tuple(notes))


def _in_archive(place: Place) -> Place | None:
    """Resolve a path that leads into an archive, such as `models.zip/small`. Else return None."""
    outer = place
    names = list[str]()
    while outer.name and not outer.exists():
        outer, names = outer.parent, [outer.name, *names]
    if not outer.name or not outer.is_file() or not is_packed(head(outer)):
        return None
    from tfmsg.files import unpack

    archive = unpack(outer, str(outer))
    return StorePath(archive, tuple(names)) if archive else None


def _check_size(size: int, label: str) -> None:
    if size > limits.MAX_MESSAGE_BYTES:
        raise ResourceExhaustedError(f"{label}: {too_large(size)}")
