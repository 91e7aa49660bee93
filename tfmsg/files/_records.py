"""TFRecord files. A record is its length, the length's checksum, its bytes and their checksum."""

from __future__ import annotations

import functools
import io
import itertools
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, Protocol

from tfmsg import limits
from tfmsg._wording import brief
from tfmsg.errors import DataLossError, InvalidArgumentError, ResourceExhaustedError, WrongTypeError
from tfmsg.files._atomic import write_atomically
from tfmsg.files._checksum import checksum
from tfmsg.files._content import CHUNK_SIZE, chunks, head, is_packed, refuse_lfs_pointer
from tfmsg.files._locate import locate
from tfmsg.files._outputs import check_not_archive, writing
from tfmsg.files._paths import PathLike, as_path, reading

_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_FRAME_SIZE = _HEADER.size + _CHECKSUM.size
_BATCH_SIZE = 2**16
_WINDOW_BITS = {"zlib": zlib.MAX_WBITS, "gzip": zlib.MAX_WBITS + 16}
_EITHER_FORMAT = zlib.MAX_WBITS + 32


class Serializable(Protocol):
    """A message of tfmsg or of any generated class."""

    def SerializeToString(self) -> bytes:
        """Return the message's bytes."""


def read_records(path: PathLike) -> Iterator[bytes]:
    """Yield the records of a TFRecord file one at a time, each after checking its checksums.

    Args:
        path: A path or a URL. The file may be compressed with gzip or zlib.

    Raises:
        DataLossError: A record is damaged or cut short. Those before it have been yielded.
    """
    with reading(path):
        file = locate(path)
        refuse_lfs_pointer(file)
    return decode_records(_uncompressed_pieces(chunks(file), str(file)), str(file))


def write_records(
    path: PathLike,
    records: Iterable[bytes | Serializable],
    *,
    compression: Literal["gzip", "zlib"] | None = None,
    force: bool = False,
) -> None:
    """Write a TFRecord file, whole or not at all.

    Args:
        path: The file to write.
        records: Each is bytes, or a message such as an Example. They are taken one at a time.
        compression: "gzip" or "zlib", to compress the whole file.
        force: Whether to replace a file that exists.
    """
    if isinstance(records, bytes | str) or hasattr(records, "SerializeToString"):
        raise WrongTypeError("expected a list of records; for a single one, pass [record]")
    if not isinstance(records, Iterable):
        raise WrongTypeError(f"expected a list of records, not {brief(records)}")
    pieces = encode_records(records)
    if compression:
        bits = _WINDOW_BITS.get(str(compression).lower())
        if bits is None:
            raise InvalidArgumentError(f"compression is 'gzip' or 'zlib', not {brief(compression)}")
        pieces = _compressed(pieces, bits)
    _check_packing(as_path(path), is_gzip=str(compression).lower() == "gzip", force=force)
    write_atomically(path, pieces, force=force, is_records=True)


def _check_packing(file: Path, *, is_gzip: bool, force: bool) -> None:
    """Raise if the file's name implies another compression, or an archive would be replaced."""
    name = file.name.lower()
    if not name.endswith(".gz") or name.endswith(".tar.gz"):
        check_not_archive(file)
    elif not is_gzip:
        raise InvalidArgumentError(f"{file} is named as a gzip file; pass compression='gzip'")
    with writing(file):
        if force and file.is_file() and is_packed(head(file)) and not _holds_records(file):
            raise InvalidArgumentError(f"{file} is an archive, and is not replaced even by force")


def _holds_records(file: Path) -> bool:
    """Return whether the file, once decompressed, is empty or starts with a record's header."""
    try:
        start = _stream(_uncompressed_pieces(chunks(file), str(file))).read(_HEADER.size)
    except DataLossError:
        return False
    return not start or _is_header(start)


def encode_records(records: Iterable[bytes | Serializable]) -> Iterator[bytes]:
    """Yield the pieces of an uncompressed TFRecord file."""
    batch: list[bytes] = []
    size = 0
    for index, record in enumerate(records):
        data = record if type(record) is bytes else _as_bytes(record, index)
        batch += _header(len(data)), data, _CHECKSUM.pack(checksum(data))
        size += len(data) + _FRAME_SIZE
        if size >= _BATCH_SIZE:
            # Small records are quicker to write together, and a large one is not worth copying.
            if len(data) >= _BATCH_SIZE:
                yield from batch
            else:
                yield b"".join(batch)
            batch, size = [], 0
    yield b"".join(batch)


def _as_bytes(record: object, index: int) -> bytes:
    data = record.SerializeToString() if hasattr(record, "SerializeToString") else record
    if not isinstance(data, bytes | bytearray | memoryview):
        raise WrongTypeError(f"record {index} must be bytes or a message, not {brief(record)}")
    return bytes(data)


def decode_records(pieces: Iterable[bytes], label: str) -> Iterator[bytes]:
    """Yield the records of an uncompressed TFRecord file, which errors call `label`."""
    # Copy methods and sizes to local variables, which are faster to look up in the loop.
    read, pack = _stream(pieces).read, _CHECKSUM.pack
    header_size, checksum_size = _HEADER.size, _CHECKSUM.size
    index = offset = 0

    def damaged(problem: str) -> DataLossError:
        return DataLossError(f"{label}: record {index}, at byte {offset:,}, {problem}")

    while header := read(header_size):
        length = _length_in(header)
        if length is None:
            if len(header) < header_size:
                raise damaged("is cut short")
            advice = "; is this a TFRecord file?" if index == 0 else ""
            raise damaged(f"has a damaged length{advice}")
        if length > limits.MAX_MESSAGE_BYTES:
            raise ResourceExhaustedError(
                f"{label}: record {index} has {length:,} bytes, more than "
                "tfmsg.limits.MAX_MESSAGE_BYTES"
            )
        data = read(length) if length <= CHUNK_SIZE else _read_large(read, length)
        stored = read(checksum_size)
        if stored != pack(checksum(data)):
            is_short = len(stored) < checksum_size
            raise damaged("is cut short" if is_short else "does not match its checksum")
        yield data
        index += 1
        offset += length + _FRAME_SIZE


# The cache saves time in files of many small records, which have few distinct lengths.
@functools.lru_cache(maxsize=4096)
def _header(length: int) -> bytes:
    """Return the header of a record of `length` bytes: the length and its checksum."""
    return _HEADER.pack(length, checksum(length.to_bytes(8, "little")))


@functools.lru_cache(maxsize=4096)
def _length_in(header: bytes) -> int | None:
    """Return the length that a header gives, or None if it is cut short or damaged."""
    length = int.from_bytes(header[:8], "little")
    return length if header == _header(length) else None


def _is_header(data: bytes) -> bool:
    return _length_in(bytes(data[: _HEADER.size])) is not None


def _is_compressed(start: bytes) -> bool:
    """Return whether a file that starts with these bytes is in the gzip or the zlib format."""
    if len(start) < 2 or _is_header(start):  # A record's length can look like a magic number.
        return False
    # A zlib header (RFC 1950) has method 8 and a window of up to 32 KiB, and is a multiple of 31.
    is_zlib = start[0] & 0x8F == 8 and int.from_bytes(start[:2], "big") % 31 == 0
    return is_zlib or start.startswith(b"\x1f\x8b")


def _uncompressed_pieces(pieces: Iterator[bytes], label: str) -> Iterator[bytes]:
    """Yield the pieces of a TFRecord file, decompressed if need be."""
    first = next(pieces, b"")
    pieces = itertools.chain([first], pieces)
    if _is_compressed(first):
        pieces = _decompressed(pieces, label)
    yield from pieces


def _compressed(pieces: Iterable[bytes], bits: int) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=bits)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _decompressed(pieces: Iterable[bytes], label: str) -> Iterator[bytes]:
    """Yield gzip or zlib data decompressed in bounded pieces. Joined streams are read as one."""
    decompressor = zlib.decompressobj(_EITHER_FORMAT)
    try:
        for piece in pieces:
            while piece:
                if decompressor.eof:
                    decompressor = zlib.decompressobj(_EITHER_FORMAT)
                yield decompressor.decompress(piece, CHUNK_SIZE)
                piece = decompressor.unused_data or decompressor.unconsumed_tail
        yield decompressor.flush()
    except zlib.error as error:
        raise DataLossError(f"{label}: the compressed data is damaged ({error})") from None
    if not decompressor.eof:
        raise DataLossError(f"{label}: the compressed data is cut short")


def _stream(pieces: Iterable[bytes]) -> io.BufferedReader:
    """Return a binary file whose content is the pieces, end to end."""
    return io.BufferedReader(_Pieces(pieces), _BATCH_SIZE)


class _Pieces(io.RawIOBase):
    """A raw stream that reads from an iterable of bytes."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = iter(pieces)
        self._piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._piece.readinto(buffer)):
            if (piece := next(self._pieces, None)) is None:
                break
            self._piece = io.BytesIO(piece)
        return size


def _read_large(read: Callable[[int], bytes], size: int) -> bytes:
    """Read in steps, so that nothing is allocated for bytes that a file only claims to have."""
    parts = []
    while size and (part := read(min(size, CHUNK_SIZE))):
        parts.append(part)
        size -= len(part)
    return b"".join(parts)
