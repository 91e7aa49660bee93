"""Finding the value that loading gives a variable or a table: in the checkpoint, or a constant."""

from __future__ import annotations

import math
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmsg import tensors
from tfmsg.checkpoint import Region, Variables, dims_of, region_of, stored as stored_variables
from tfmsg.errors import (
    DataLossError,
    Error,
    FailedPreconditionError,
    MissingFileError,
    UnimplementedError,
)
from tfmsg.graph import NestedNode, NestedValue, Node, Value, graph_on, unchecked
from tfmsg.passes import evaluate_upstream
from tfmsg.saved_model import AssetPath, Computed, ConstValue, Origin, Restored
from tfmsg.schema import DataType, pb
from tfmsg.transforms._freeze._passing import VariableHandle

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Stored(NamedTuple):
    """A tensor of the checkpoint, or a region of one."""

    key: str
    dtype: DataType
    shape: tuple[int, ...]
    region: Region | None


def locate(handle: VariableHandle, source: Restored, checkpoint: Variables) -> Stored:
    """Find a variable in the checkpoint. Raise if it is missing or does not fit."""
    variable = f"the variable {handle.variable!r}"
    _require_key(variable, source.key, checkpoint)
    dtype, dims, _, _ = checkpoint.info(source.key)
    if not dtype.size and not dtype.is_string:
        raise UnimplementedError(f"{variable} holds a {dtype.python_name}, which no constant can")
    region = _region(source.part, dims, variable) if source.part else None
    dims = dims_of(region) if region else dims
    if source.new_shape is not None:
        declared = tuple(dim or 0 for dim in handle.shape.dims or ())
        dims = declared if math.prod(declared) == math.prod(dims) else dims
    if dtype != handle.dtype:
        raise DataLossError(
            f"{variable} is {handle.dtype.python_name}, but {dtype.python_name} in "
            f"{checkpoint.path}. Is that another model's checkpoint?"
        )
    if not handle.shape.is_compatible_with(dims):
        raise DataLossError(
            f"{variable} has the shape {handle.shape}, but {dims} in {checkpoint.path}. "
            "Is that another model's checkpoint?"
        )
    return Stored(source.key, dtype, dims, region)


def read_array(stored: Stored, checkpoint: Variables) -> NDArray[Any]:
    """Return a read-only view of a stored tensor. Its mapped pages are freed with the array."""
    entry = stored_variables(checkpoint)[stored.key]
    array = entry.read(stored.region).reshape(stored.shape)
    weakref.finalize(array, entry.release)
    return array


def read_tensor(source: Restored, checkpoint: Variables) -> pb.TensorProto:
    """Return a whole tensor of the checkpoint."""
    _require_key("it", source.key, checkpoint)
    tensor = pb.TensorProto()
    tensors.write_tensor(checkpoint[source.key], tensor)
    return tensor


def constant_of(origin: Origin, subject: str) -> pb.TensorProto:
    """Return a value that the init op assigns, or raise if it cannot be computed ahead of time."""
    if isinstance(origin, ConstValue):
        return origin.tensor
    if isinstance(origin, AssetPath):
        raise needs_asset(origin.filename)
    # The caller has already handled values from the checkpoint and tables' contents.
    assert isinstance(origin, Computed)
    tensor = None if origin.value is None else evaluate_upstream(_flattened(origin.value))
    if tensor is None:
        raise FailedPreconditionError(
            f"{subject} {origin.reason}. Export the model with that content in its checkpoint or "
            "in constants"
        )
    return tensor


def needs_asset(filename: str) -> Error:
    """Return the error for a graph that uses this asset's path."""
    return FailedPreconditionError(
        f"it uses the path of the asset {filename!r}, and a frozen graph has no files beside it. "
        "Export a signature that holds the file's content"
    )


def _flattened(value: NestedValue) -> Value:
    """Copy the nodes that compute a value into a new graph without calls, and return the copy."""
    graph = graph_on(pb.GraphDef())
    copies: dict[NestedNode, Node] = {}
    pending = [value.producer]
    for node in pending:
        if node not in copies:
            copies[node] = unchecked.add(graph, node.node.proto)
            pending += [each.source().producer for each in node.inputs]
    for node, copy in copies.items():
        inputs = [each.source() for each in node.inputs]
        unchecked.set_inputs(
            copy, [unchecked.output(copies[each.producer], each.value.port or 0) for each in inputs]
        )
    return unchecked.output(copies[value.producer], value.value.port or 0)


def _require_key(subject: str, key: str, checkpoint: Variables) -> None:
    """Raise unless the checkpoint has this key. `subject` names the tensor in the message."""
    if checkpoint.path is None and not checkpoint:
        raise MissingFileError(
            f"{subject} has no value, because variables/variables.index is missing, or the .index "
            "beside a .meta file. Open a SavedModel's whole folder, by its path, or give "
            "checkpoint= (--checkpoint)"
        )
    if key not in checkpoint:
        raise DataLossError(
            f"{subject} has no value: {checkpoint.path} lacks {key!r}. "
            "Save the model again, with that variable initialized"
        )


def _region(part: str, dims: tuple[int, ...], variable: str) -> Region:
    """Parse a restore op's `shape_and_slice`, such as "4 6 0,2:-", for a tensor of shape `dims`."""
    *whole, extents = part.split(" ")
    piece = pb.TensorSliceProto()
    try:
        for extent in extents.split(":"):
            start, length = (0, -1) if extent == "-" else map(int, extent.split(","))
            piece.extent.add(start=start, length=length)
        if tuple(map(int, whole)) == dims:
            return region_of(piece, dims)
    except ValueError:
        pass
    raise DataLossError(f"{variable} is the slice {part!r}, which does not fit the shape {dims}")
