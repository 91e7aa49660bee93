"""Reads V1 checkpoints, the format from before TensorFlow 0.12 and of TF-Slim's model zoo.

A V1 checkpoint is one or more LevelDB tables that hold the values themselves, so it is decoded
whole when it is opened. Importing this module imports NumPy.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tfmsg.checkpoint._encode import InMemory, encode
from tfmsg.checkpoint._find import v1_files
from tfmsg.checkpoint._index import VariableInfo
from tfmsg.checkpoint._slices import dims_of, extents_of, region_of, whole_region
from tfmsg.checkpoint._stored import StoredVariable, naming
from tfmsg.checkpoint._table import read_table
from tfmsg.errors import DataLossError, MissingFileError
from tfmsg.files import Place, check_inside, content, exists, reading
from tfmsg.schema import pb
from tfmsg.tensors import as_data_type, full_dims, read_shape, read_tensor, write_shape
from tfmsg.wire import parse


def read_v1(first_file: Place, main_file: Place) -> dict[str, StoredVariable]:
    """Return the variables of a V1 checkpoint by name.

    Symbolic links must stay within the folder of `main_file`.
    """
    slices: dict[str, list[StoredVariable]] = defaultdict(list)
    for file in v1_files(first_file):
        check_inside(file, main_file)
        with naming(f"the checkpoint {file}"):
            if not exists(file):
                raise MissingFileError("the file is missing")
            with reading(file):
                for piece in _read_slices(file):
                    slices[piece.name].append(piece)
    with naming(f"the checkpoint {first_file}"):
        return {name: _joined(slices.pop(name)) for name in sorted(slices)}


def _read_slices(file: Place) -> Iterator[StoredVariable]:
    """Yield each slice in one file, as a StoredVariable that has only that slice."""
    entries = read_table(content(file))
    key, header = next(entries, (None, b""))
    if key != b"":
        raise DataLossError("it has no header")
    listed = {tensor.name: tensor for tensor in parse(pb.SavedTensorSlices, header).meta.tensor}
    unread = sum(len(tensor.slice) for tensor in listed.values())
    for _, value in entries:
        saved = parse(pb.SavedTensorSlices, value).data
        if saved.name not in listed:
            raise DataLossError(f"its header does not list {saved.name!r}")
        yield _decode(saved, listed[saved.name])
        unread -= 1
    if unread > 0:
        raise DataLossError("it lacks some of the slices that its header lists")


def _decode(saved: pb.SavedSlice, listed: pb.SavedSliceMeta) -> StoredVariable:
    """Convert one saved slice to a StoredVariable, with the type and shape from the header."""
    dtype = as_data_type(listed.type)
    dims = full_dims(read_shape(listed.shape))
    region = region_of(saved.slice, dims)
    saved.data.dtype = dtype
    saved.data.ClearField("tensor_shape")
    write_shape(dims_of(region), saved.data.tensor_shape)
    # Count the stored values, because too few of them mean a damaged checkpoint, and `read_tensor`
    # would hide that by repeating the last value.
    # damage.
    held = sum(
        len(values) for field, values in saved.data.ListFields() if field.name.endswith("_val")
    )
    if held != math.prod(dims_of(region)) * (2 if dtype.is_complex else 1):
        raise DataLossError(f"{saved.name!r} has {held:,} values for the shape {dims_of(region)}")
    piece = encode(saved.name, read_tensor(saved.data))
    extents = None if region == whole_region(dims) else extents_of(saved.slice)
    part = piece.parts[0]._replace(region=region, extents=extents)
    return piece._replace(info=piece.info._replace(dtype=dtype, shape=dims), parts=[part])


def _joined(slices: list[StoredVariable]) -> StoredVariable:
    """Combine the separately read slices of a variable into one StoredVariable."""
    first = slices[0]
    if len(slices) == 1:
        return first
    if any(each.info[:2] != first.info[:2] for each in slices):
        raise DataLossError(f"the slices of {first.name!r} differ in their type or whole shape")
    offsets = itertools.accumulate((each.info.size for each in slices), initial=0)
    parts = [each.parts[0]._replace(offset=at) for each, at in zip(slices, offsets, strict=False)]
    data = np.concatenate([np.asarray(each.storage.view(each.parts[0])) for each in slices])
    checksums = tuple(part.checksum for part in parts)
    info = VariableInfo(first.info.dtype, first.info.shape, data.size, checksums)
    return StoredVariable(first.name, info, parts, InMemory(data))
