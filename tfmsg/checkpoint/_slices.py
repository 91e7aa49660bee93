"""The geometry and the index keys of partitioned variables, which are stored in slices."""

from __future__ import annotations

from tfmsg.errors import DataLossError
from tfmsg.schema import pb

SLICE_PREFIX = b"\0"

Region = tuple[slice, ...]
# The start and length in each dimension. A length of -1 means all of it.
Extents = tuple[tuple[int, int], ...]


def slice_key(name: bytes, part: pb.TensorSliceProto) -> bytes:
    """Return a slice's key in the index: its name, rank and extents in TensorFlow's OrderedCode."""
    escaped = b"\0\xff".join(run.replace(b"\xff", b"\xff\0") for run in name.split(b"\0"))
    rank = len(part.extent)
    size = (rank.bit_length() + 7) // 8
    key = [SLICE_PREFIX, escaped, b"\0\1", bytes([size]), rank.to_bytes(size, "big")]
    for start, length in extents_of(part):
        key += _signed(start), _signed(length)
    return b"".join(key)


def _signed(value: int) -> bytes:
    """Encode a signed integer in OrderedCode, whose bytes sort as the numbers do.

    The code is the two's complement in n bytes, with the first n bits inverted.
    """
    size = (~value if value < 0 else value).bit_length() // 7 + 1
    marker = ((1 << size) - 1) << 7 * size
    return (value % (1 << 8 * size) ^ marker).to_bytes(size, "big")


def extents_of(part: pb.TensorSliceProto) -> Extents:
    """Return a slice's start and length in each dimension. The length -1 means the whole axis."""
    return tuple((e.start, e.length if e.HasField("length") else -1) for e in part.extent)


def slice_message(extents: Extents) -> pb.TensorSliceProto:
    message = pb.TensorSliceProto()
    for start, length in extents:
        message.extent.add(start=start, length=None if length == -1 else length)
    return message


def region_of(part: pb.TensorSliceProto, dims: tuple[int, ...]) -> Region:
    """Return where a slice lies in a variable of the shape `dims`, or raise if it does not fit."""
    if len(part.extent) != len(dims):
        raise DataLossError(f"a slice has rank {len(part.extent)}, but the shape is {dims}")
    region = []
    for (start, length), dim in zip(extents_of(part), dims, strict=True):
        stop = start + (dim if length == -1 else length)
        if not 0 <= start <= stop <= dim:
            raise DataLossError(f"a slice lies outside the shape {dims}")
        region.append(slice(start, stop))
    return tuple(region)


def whole_region(dims: tuple[int, ...]) -> Region:
    return tuple(slice(0, dim) for dim in dims)


def dims_of(region: Region) -> tuple[int, ...]:
    """Return the shape of a region."""
    return tuple(side.stop - side.start for side in region)


def overlap(a: Region, b: Region) -> Region:
    """Return the intersection of two regions, relative to the start of `a`. It may be empty."""
    starts = [max(x.start, y.start) for x, y in zip(a, b, strict=True)]
    return tuple(
        slice(start - x.start, max(start, min(x.stop, y.stop)) - x.start)
        for start, x, y in zip(starts, a, b, strict=True)
    )
