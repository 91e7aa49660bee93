"""From a path, a URL, bytes or a file object to the content of a model's main file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

from tfmsg import limits
from tfmsg._paths import reading
from tfmsg._paths._content import CHUNK_SIZE, Content, content, gather, opened
from tfmsg._paths._place import Entry, Place, locate, size_of
from tfmsg.errors import (
    InvalidArgumentError,
    ResourceExhaustedError,
    WrongTypeError,
)
from tfmsg.models._read._folders import main_file
from tfmsg.wire._parse import too_large

ModelSource: TypeAlias = str | os.PathLike[str] | Entry | bytes | bytearray | memoryview | IO[Any]

_PACKED = re.compile(rb"PK\x03\x04|PK\x05\x06|\x1f\x8b\x08|.{257}ustar(\x0000|  \x00)", re.DOTALL)
_HEAD_SIZE = 265
_READ_AT_ONCE = 2**20  # To look at its head first would cost a second request.


class File(NamedTuple):
    data: Content
    label: str  # What errors call it.
    path: Place | None = None
    notes: tuple[str, ...] = ()  # What was chosen on the caller's behalf.


def read_file(source: ModelSource) -> File:
    if isinstance(source, bytes | bytearray | memoryview):
        return _unpacked(bytes(source), "the data", [])
    if isinstance(source, str | os.PathLike | Entry):
        if not isinstance(source, Entry) and (not os.fspath(source) or "\0" in str(source)):
            raise InvalidArgumentError(f"{source!r:.60} is not a path; content is passed as bytes")
        with reading(source):
            return _read_place(locate(source))
    if hasattr(source, "read"):
        name = getattr(source, "name", None)
        label = name if isinstance(name, str) else "the file"
        with reading(label):
            return _unpacked(gather(_stream_chunks(source, label)), label, [])
    raise WrongTypeError(f"expected a path, bytes or a file object, not {type(source).__name__}")


def _stream_chunks(stream: IO[Any], label: str) -> Iterator[bytes]:
    size = 0
    try:
        while chunk := stream.read(CHUNK_SIZE):
            yield chunk.encode() if isinstance(chunk, str) else chunk
            if (size := size + len(chunk)) > limits.MAX_DECOMPRESSED_BYTES:
                break
    except UnicodeDecodeError:
        raise WrongTypeError(f"{label} is binary but open as text; use mode 'rb'") from None
    except ValueError as error:
        raise InvalidArgumentError(f"cannot read {label}: {error}") from None
    if size > limits.MAX_DECOMPRESSED_BYTES:
        raise ResourceExhaustedError(f"{label} goes on past {size:,} bytes; pass a path instead")


def _read_place(place: Place) -> File:
    notes: list[str] = []
    if not place.exists() and (inner := _in_archive(place)):
        return _read_packed(inner, notes)
    if place.is_dir():
        place = main_file(place, notes)
    if isinstance(place, Path) and not place.is_file():  # A pipe can be read only once.
        with opened(place) as stream:
            return _unpacked(gather(_stream_chunks(stream, str(place))), str(place), notes)
    if size_of(place) <= _READ_AT_ONCE:
        data = content(place)
        if not _PACKED.match(data[:_HEAD_SIZE]):
            _check_size(len(data), str(place))
            return File(data, str(place), place, tuple(notes))
    return _unpacked(place, str(place), notes) if _is_packed(place) else _read_plain(place, notes)


def _is_packed(file: Place) -> bool:
    with opened(file) as stream:
        return bool(_PACKED.match(stream.read(_HEAD_SIZE)))


def _read_plain(file: Place, notes: list[str]) -> File:
    _check_size(size_of(file), str(file))
    return File(content(file), str(file), file, tuple(notes))


def _read_packed(place: Place, notes: list[str]) -> File:
    file = main_file(place, notes, is_packed=True) if place.is_dir() else place
    return _read_plain(file, notes)


def _unpacked(source: Place | Content, label: str, notes: list[str]) -> File:
    path = source if isinstance(source, Place) else None
    if isinstance(source, Place) or _PACKED.match(source[:_HEAD_SIZE]):
        from tfmsg._paths._archive import Archive, unpack

        inside = unpack(source, label)
        if isinstance(inside, Archive):
            return _read_packed(Entry(inside), notes)
        source = inside
    _check_size(len(source), label)
    return File(source, label, path, tuple(notes))


def _in_archive(place: Place) -> Place | None:
    """What a path such as `models.zip/small` names."""
    outer, names = place, list[str]()
    while outer.name and not outer.exists():
        outer, names = outer.parent, [outer.name, *names]
    if not outer.name or not outer.is_file() or not _is_packed(outer):
        return None
    from tfmsg._paths._archive import Archive, unpack

    archive = unpack(outer, str(outer))
    return Entry(archive, tuple(names)) if isinstance(archive, Archive) else None


def _check_size(size: int, label: str) -> None:
    if size > limits.MAX_MESSAGE_BYTES:
        raise ResourceExhaustedError(f"{label}: {too_large(size)}")
