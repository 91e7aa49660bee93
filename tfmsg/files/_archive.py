"""Reads zip and tar archives as trees of files, and gzip files. No named file is created.

A zip's members are unpacked when they are asked for. A tar has no index, so it is read once.
"""

from __future__ import annotations

import contextlib
import gzip
import io
import re
import stat
import tarfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple, cast

from tfmsg import limits
from tfmsg.errors import (
    DecodeError,
    Error,
    FailedPreconditionError,
    MissingFileError,
    ResourceExhaustedError,
    UnavailableError,
    UnimplementedError,
)
from tfmsg.files._content import Content, as_stream, chunks_of, gather, opened
from tfmsg.files._place import FOLDER, Parts, Place, on_disk

_GZIP = b"\x1f\x8b\x08"
_SAMPLE_SIZE = 2**22
_USUAL_RATIO = 20  # A compression ratio that real model weights stay far below.


class _Member(NamedTuple):
    size: int
    # Where the member's data is: a ZipInfo for a zip, or an offset for a tar. None if the member is
    # a link or a device file.
    where: Any


def unpack(source: Place | Content, label: str) -> Archive | None:
    """Open a zip or a tar, which may be gzipped. Return None for a gzip file that holds no tar."""
    with contextlib.ExitStack() as stack, _unpacking(label):
        stream = stack.enter_context(_stream(source))
        archive = Archive(source, label)
        # A tar begins with its first member's name, which may begin as a zip does.
        if _head(stream).startswith(b"PK") and not _is_tar(stream):
            archive.list_zip(_open_zip(stream))
            weakref.finalize(archive, stack.pop_all().close)
            return archive
        if _head(stream).startswith(_GZIP):
            stream = _bounded(stream, label)
            if _head(stream)[257:262] != b"ustar":
                return None
        archive.read_tar(stream)
        return archive


def _is_tar(stream: IO[bytes]) -> bool:
    return tarfile.is_tarfile(io.BytesIO(_head(stream)))


def _open_zip(stream: IO[bytes]) -> zipfile.ZipFile:
    """Open a zip. Info-ZIP and macOS write names in UTF-8 without setting the flag that says so."""
    try:
        return zipfile.ZipFile(stream, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        # The names are not UTF-8, so use the zip format's default code page, as Windows does.
        return zipfile.ZipFile(stream)


def gunzip(source: Place | Content, label: str, is_wanted: Callable[[bytes], bool]) -> Content:
    """Decompress a gzip file that holds one message.

    A small gzip file can expand enormously. So if its first megabytes are compressed far better
    than model weights can be, they must pass the test `is_wanted`, and the whole decompressed size
    is checked before any data is stored.
    """
    with _unpacking(label), _stream(source) as packed:
        stream = _bounded(packed, label)
        start = stream.read(_SAMPLE_SIZE)
        if len(start) == _SAMPLE_SIZE > _USUAL_RATIO * packed.tell():
            if not is_wanted(start):
                raise DecodeError(f"{label} unpacks to no message: it begins {start[:8].hex(' ')}")
            while stream.read(2**18):  # A block of this size fits the processor's cache.
                _check_message_size(stream.tell(), label)
        stream.seek(0)
        data = gather(chunks_of(stream))
    _check_message_size(len(data), label)
    return data


def _check_message_size(size: int, label: str) -> None:
    if size > limits.MAX_MESSAGE_BYTES:
        raise ResourceExhaustedError(
            f"{label} unpacks to over {limits.MAX_MESSAGE_BYTES:,} bytes, "
            "which is more than any message"
        )


def _stream(source: Place | Content) -> contextlib.AbstractContextManager[IO[bytes]]:
    return opened(source) if isinstance(source, Place) else as_stream(memoryview(source))


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(tarfile.BLOCKSIZE)
    stream.seek(0)
    return head


def _bounded(packed: IO[bytes], label: str) -> IO[bytes]:
    return cast("IO[bytes]", _Bounded(gzip.GzipFile(fileobj=packed, mode="rb"), label))


def _check_size(size: int, label: str) -> None:
    _check_limit(size, "MAX_DECOMPRESSED_BYTES", label, "unpacks to over {:,} bytes")


def _check_limit(amount: int, limit: str, label: str, fault: str) -> None:
    """Raise if `amount` exceeds the setting named `limit` in `tfmsg.limits`.

    `fault` is the text of the error, with a replacement field for the limit's value.
    """
    if amount > (most := getattr(limits, limit)):
        raise ResourceExhaustedError(
            f"{label} {fault.format(most)}; unpack it yourself, or raise tfmsg.limits.{limit}"
        )


@contextlib.contextmanager
def _unpacking(label: str) -> Iterator[None]:
    """Turn the errors of zipfile, tarfile and the decompressors into tfmsg's errors."""
    try:
        yield
    except Error:
        raise
    # The zip needs a password, or a compression method that zipfile lacks.
    except RuntimeError as error:
        raise UnimplementedError(f"cannot unpack {label}: {error}; unpack it yourself") from None
    except (
        EOFError,
        ValueError,
        OverflowError,
        gzip.BadGzipFile,
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise DecodeError(
            f"{label} is a truncated or damaged archive ({error}); copy or download it again"
        ) from None
    except Exception as error:
        # Other errors come from a rarer decompressor, or from the storage that holds the archive.
        raise UnavailableError(f"cannot read {label}: {error}") from error


class _Bounded:
    """A gzip stream that raises once it has given more than `limits.MAX_DECOMPRESSED_BYTES`."""

    def __init__(self, stream: gzip.GzipFile, label: str) -> None:
        self._stream = stream
        self._label = label
        self.tell = stream.tell

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        _check_size(self.tell(), self._label)
        return data

    def seek(self, offset: int) -> int:
        _check_size(offset, self._label)
        return self._stream.seek(offset)


class _TarStream:
    """A stream that limits the size of tar headers, which tarfile would read at any size."""

    def __init__(self, stream: IO[bytes], label: str) -> None:
        self._stream = stream
        self._label = label
        self.tell = stream.tell
        self.seek = stream.seek
        self.is_at_header = True

    def read(self, size: int) -> bytes:
        if self.is_at_header:
            fault = "has a header of over {:,} bytes"
            _check_limit(size, "MAX_ARCHIVE_HEADER_BYTES", self._label, fault)
        return self._stream.read(size)


class Archive:
    """A zip or a tar file as a Store. Symbolic links inside the archive are never followed."""

    can_list = True

    def __init__(self, source: Place | Content, label: str) -> None:
        self._source = source.absolute() if isinstance(source, Place) else source
        self.origin = on_disk(self._source) if isinstance(self._source, Place) else None
        self._label = label
        self._files: dict[Parts, _Member] = {}
        self._folders: dict[Parts, set[str]] = {(): set()}
        self._total = self._count = 0
        self._zip: zipfile.ZipFile | None = None
        self._data: Content = b""

    def list_zip(self, archive: zipfile.ZipFile) -> None:
        """Register a zip's members, without unpacking any."""
        self._zip = archive
        for info in archive.infolist():
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            member = _Member(info.file_size, None if is_link else info)
            self._add(info.filename, None if info.filename.endswith(("/", "\\")) else member)

    def read_tar(self, stream: IO[bytes]) -> None:
        """Register a tar's members, and keep their contents end to end in one buffer."""
        self._data = gather(self._tar_contents(stream))

    def _tar_contents(self, stream: IO[bytes]) -> Iterator[bytes]:
        """Yield the data of each file in a tar, and register each member with its offset."""
        offset = 0
        headers = _TarStream(stream, self._label)
        with tarfile.open(fileobj=cast("IO[bytes]", headers), mode="r:") as archive:
            for info in archive:
                if info.isfile():
                    self._add(info.name, _Member(info.size, offset))
                    headers.is_at_header = False
                    yield from chunks_of(cast("IO[bytes]", archive.extractfile(info)))
                    headers.is_at_header = True
                    offset += info.size
                elif info.islnk() and (target := self._files.get(self._parts(info.linkname))):
                    self._add(info.name, target)
                else:
                    self._add(info.name, None if info.isdir() else _Member(0, None))
        # Read to the end: tarfile does not notice a truncation between two members, and gzip
        # verifies its checksum only there.
        if not sum(map(len, chunks_of(stream))):
            raise EOFError("it has no end marker")

    def _parts(self, name: str) -> Parts:
        """Split a member's name into path components. Raise if it leads out of the archive."""
        parts = tuple(part for part in re.split(r"[/\\]", name) if part not in ("", "."))
        if ".." in parts:
            raise FailedPreconditionError(
                f"{self._label} holds {name!r:.80}, which leads out of it"
            )
        _check_limit(
            len(parts), "MAX_ARCHIVE_PATH_DEPTH", self._label, "has a path of over {:,} parts"
        )
        return parts

    def _add(self, name: str, member: _Member | None) -> None:
        """Register a file, or a folder if `member` is None, together with its parent folders."""
        parts = self._parts(name)
        self._count += 1
        _check_limit(self._count, "MAX_ARCHIVE_MEMBERS", self._label, "has over {:,} members")
        # Skip the metadata files that the macOS Finder adds to archives.
        if "__MACOSX" in parts or (parts and parts[-1].startswith("._")):
            return
        for depth, part in enumerate(parts):
            self._folders.setdefault(parts[:depth], set()).add(part)
        if member is None:
            self._folders.setdefault(parts, set())
        else:
            self._files[parts] = member
            self._total += member.size
            _check_size(self._total, self._label)

    def label(self, parts: Parts) -> str:
        return "/".join([self._label, *parts])

    def size(self, parts: Parts) -> int | None:
        if parts in self._folders:
            return FOLDER
        return self._files[parts].size if parts in self._files else None

    def names(self, parts: Parts) -> Iterable[str]:
        return self._folders[parts]

    def _member(self, parts: Parts) -> _Member:
        if parts not in self._files:
            raise MissingFileError(f"{self.label(parts)}: no such file in the archive")
        if self._files[parts].where is None:
            raise FailedPreconditionError(
                f"{self.label(parts)} is a link or a device, and is not followed; pack the file "
                "that it names instead (tar -h)"
            )
        return self._files[parts]

    @contextlib.contextmanager
    def open(self, parts: Parts) -> Iterator[IO[bytes]]:
        member = self._member(parts)
        if self._zip is None:
            yield as_stream(self.view(parts))
            return
        with _unpacking(self.label(parts)), self._zip.open(member.where) as stream:
            yield stream

    def view(self, parts: Parts) -> memoryview:
        size, where = self._member(parts)
        if self._zip is None:
            return memoryview(self._data)[where : where + size]
        with self.open(parts) as stream:
            return memoryview(gather(chunks_of(stream)))

    def __reduce__(self) -> tuple[object, ...]:
        source = self._source
        return unpack, (source if isinstance(source, Place) else bytes(source), self._label)
