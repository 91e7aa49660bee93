"""Reads and writes the LevelDB table format, in which a checkpoint's index is stored.

The footer points to the index block, whose values point to the data blocks. A block is a list of
entries, each of which shares a prefix with the previous key. It ends with the offsets of its
restart points, which only a binary search needs.
"""

from __future__ import annotations

import itertools
import os.path
import struct
from collections.abc import Iterable, Iterator

from tfmsg import limits
from tfmsg.errors import DataLossError, ResourceExhaustedError
from tfmsg.files import Content, Place, checksum, view
from tfmsg.wire import encode_varint, read_varint

MAGIC = bytes.fromhex("57fb808b247547db")

_FOOTER_SIZE = 48
_TRAILER_SIZE = 5  # After each block: how it is compressed, and its checksum.
_RAW, _SNAPPY = 0, 1
_MAX_SNAPPY_RATIO = 22  # Snappy's densest instruction makes 64 bytes out of 3.
_MAX_KEY_EXPANSION = 64
_BLOCK_SIZE = 2**18
_KEYS_PER_RESTART = 16


def is_table(file: Place) -> bool:
    """Return whether a file ends with the magic number of a LevelDB table."""
    return file.is_file() and view(file)[-len(MAGIC) :] == MAGIC


def read_table(data: Content) -> Iterator[tuple[bytes, bytes]]:
    """Yield every key and value of a table, in the order of the keys."""
    if len(data) < _FOOTER_SIZE or data[-len(MAGIC) :] != MAGIC:
        raise DataLossError("it is cut short or is another kind of file")
    footer = data[-_FOOTER_SIZE:]
    _, _, after_metaindex = _location(footer, 0)
    offset, size, _ = _location(footer, after_metaindex)
    floor, previous = 0, None
    for _, location in _entries(_block(data, offset, size)):
        offset, size, _ = _location(location, 0)
        # Overlapping blocks would let a small file list the same data again and again.
        if offset < floor:
            raise DataLossError(f"the block at byte {offset} overlaps the one before it")
        floor = offset + size + _TRAILER_SIZE
        for key, value in _entries(_block(data, offset, size)):
            if previous is not None and key <= previous:
                raise DataLossError(f"the keys in the block at byte {offset} are out of order")
            yield key, value
            previous = key


def _location(data: bytes, start: int) -> tuple[int, int, int]:
    """Read a block handle at `start`. Return the block's offset and size, and the handle's end."""
    offset, start = read_varint(data, start)
    size, start = read_varint(data, start)
    return offset, size, start


def _block(data: Content, offset: int, size: int) -> bytes:
    """Return the content of a block, verified and decompressed."""
    end = offset + size
    if end + _TRAILER_SIZE > len(data) - _FOOTER_SIZE:
        raise DataLossError(f"the block at byte {offset} runs past the end")
    if checksum(data[offset : end + 1]) != int.from_bytes(data[end + 1 : end + 5], "little"):
        raise DataLossError(f"the block at byte {offset} fails its checksum")
    if data[end] == _RAW:
        return data[offset:end]
    if data[end] == _SNAPPY:
        return _decompress(data[offset:end], offset)
    raise DataLossError(f"the block at byte {offset} has the unknown compression {data[end]}")


def _decompress(block: bytes, offset: int) -> bytes:
    import cramjam

    damaged = DataLossError(f"the block at byte {offset} is not valid Snappy data")
    size, _ = read_varint(block, 0)
    if size > _MAX_SNAPPY_RATIO * len(block):
        raise damaged
    _check_unpacked(size)
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError:
        raise damaged from None


def _check_unpacked(size: int) -> None:
    if size > limits.MAX_DECOMPRESSED_BYTES:
        raise ResourceExhaustedError(
            f"a block unpacks to over {limits.MAX_DECOMPRESSED_BYTES:,} bytes "
            "(tfmsg.limits.MAX_DECOMPRESSED_BYTES)"
        )


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the keys and values of one block, restoring the prefixes that the keys share."""
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    if end < 0:
        raise DataLossError("a block is shorter than its own list of offsets")
    key = b""
    start = 0
    key_bytes = 0
    while start < end:
        shared, start = read_varint(block, start, end)
        added, start = read_varint(block, start, end)
        size, start = read_varint(block, start, end)
        middle, stop = start + added, start + added + size
        if shared > len(key) or stop > end:
            raise DataLossError("an entry does not fit its block")
        key = key[:shared] + block[start:middle]
        # Shared prefixes could make memory grow quadratically. TensorFlow writes every 16th key in
        # full, so its files stay far below this bound.
        key_bytes += len(key)
        if key_bytes > _MAX_KEY_EXPANSION * len(block):
            raise DataLossError("a block's keys share more bytes than any writer makes them")
        yield key, block[middle:stop]
        start = stop


def write_table(entries: Iterable[tuple[bytes, bytes]]) -> Iterator[bytes]:
    """Yield the bytes of a table of these entries, which are sorted by key, without compression."""
    blocks = [_BlockBuilder(_KEYS_PER_RESTART)]
    for key, value in entries:
        if blocks[-1].size >= _BLOCK_SIZE:
            blocks.append(_BlockBuilder(_KEYS_PER_RESTART))
        blocks[-1].add(key, value)
    index, metaindex = _BlockBuilder(1), _BlockBuilder(1)
    offset, footer = 0, b""
    for block, following in itertools.zip_longest([*blocks, metaindex, index], blocks[1:]):
        location = encode_varint(offset) + encode_varint(block.size)
        if block is metaindex or block is index:
            footer += location
        else:
            index.add(
                _separator(block.last_key, following.first_key if following else None), location
            )
        yield block.stored()
        offset += block.size + _TRAILER_SIZE
    yield footer.ljust(_FOOTER_SIZE - len(MAGIC), b"\0") + MAGIC


def _separator(last: bytes, following: bytes | None) -> bytes:
    """Return a short key that separates two data blocks in the table's index block.

    The key is at least `last`, the last key of one block, and less than `following`, the first key
    of the next block, if there is one.
    """
    if following:
        at = _shared_length(last, following)
        limit = following[at]
    else:
        # Skip the leading bytes that cannot be incremented.
        at = len(last) - len(last.lstrip(b"\xff"))
        limit = 256
    if at < len(last) and last[at] + 1 < limit:
        return last[:at] + bytes([last[at] + 1])
    return last


def _shared_length(a: bytes, b: bytes) -> int:
    return len(os.path.commonprefix([a, b]))  # noqa: RUF071 - these are keys, not paths


class _BlockBuilder:
    """A block that is being written. At each restart point, a key is written in full."""

    def __init__(self, keys_per_restart: int) -> None:
        self.first_key = self.last_key = b""
        self._keys_per_restart = keys_per_restart
        self._count = 0
        self._data = bytearray()
        self._restarts = [0]

    @property
    def size(self) -> int:
        return len(self._data) + 4 * (len(self._restarts) + 1)

    def add(self, key: bytes, value: bytes) -> None:
        shared = 0
        if not self._count:
            self.first_key = key
        elif self._count % self._keys_per_restart:
            shared = _shared_length(self.last_key, key)
        else:
            self._restarts.append(len(self._data))
        sizes = shared, len(key) - shared, len(value)
        self._data += b"".join([*map(encode_varint, sizes), key[shared:], value])
        self.last_key = key
        self._count += 1

    def stored(self) -> bytes:
        """Return the block's bytes: entries, restart offsets, compression type and checksum."""
        numbers = [*self._restarts, len(self._restarts)]
        data = bytes(self._data) + struct.pack(f"<{len(numbers)}IB", *numbers, _RAW)
        return data + struct.pack("<I", checksum(data))
