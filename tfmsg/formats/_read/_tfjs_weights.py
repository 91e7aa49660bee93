"""Reads the weights of a TensorFlow.js model from its shard files.

The shards of a weight group are concatenated, so one weight may span two files.

If a constant's weights are missing, leaving it empty would make TensorFlow read zeros. It gets a
`tensor_content` of the wrong length instead, which both TensorFlow and tfmsg refuse to read.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from tfmsg._wording import listing
from tfmsg.errors import DataLossError, DecodeError, Error, UnimplementedError
from tfmsg.files import (
    Place,
    check_inside,
    chunks,
    exists,
    gather,
    refuse_lfs_pointer,
    relative_name,
)
from tfmsg.schema import pb
from tfmsg.tensors import ABSENT
from tfmsg.wire import copy_of

_SIZES = {
    "float32": 4,
    "int32": 4,
    "bool": 1,
    "complex64": 8,
    "uint8": 1,
    "uint16": 2,
    "float16": 2,
}
# The fields of a TensorProto that hold no elements.
_NOT_VALUES = {"dtype", "tensor_shape", "version_number"}


class _ManifestWeight(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    # The dtype of the bytes in the shard, which is narrower than `dtype` for a quantized weight.
    stored: str
    scale: float
    minimum: float


class _Group:
    def __init__(self, entry: dict[str, Any], file: Place | None) -> None:
        self.weights = [_weight(each) for each in entry["weights"]]
        self.paths = [_relative(path) for path in entry["paths"]]
        self.absent = [p for p in self.paths if not (file and exists(file.parent / p))]
        self._file = file and file.absolute()
        self._stored: dict[str, Any] | None = None

    def stored(self, name: str) -> Any:
        """Return the bytes or the strings of the weight `name`.

        The first call splits the shards into all the group's weights, because the manifest gives no
        byte size for strings, so offsets cannot be computed in advance.
        """
        if self._stored is None:
            self._stored = self._cut(memoryview(gather(self._chunks())))
        return self._stored[name]

    def _chunks(self) -> Iterator[bytes]:
        for path in self.paths:
            if self._file:
                check_inside(self._file.parent / path, self._file)
                if not (self._file.parent / path).is_file():  # Opening a pipe would wait for ever.
                    raise DataLossError(f"its shard {path} is no file")
                refuse_lfs_pointer(self._file.parent / path)
                yield from chunks(self._file.parent / path)

    def _cut(self, data: memoryview) -> dict[str, Any]:
        start = 0

        def take(size: int) -> memoryview:
            nonlocal start
            if (start := start + size) > len(data):
                raise self._wrong_size("fewer")
            return data[start - size : start]

        stored: dict[str, Any] = {}
        for weight in self.weights:
            count = math.prod(weight.shape)
            if weight.stored == "string":
                sizes = (int.from_bytes(take(4), "little") for _ in range(count))
                stored[weight.name] = [bytes(take(size)) for size in sizes]
            else:
                stored[weight.name] = take(count * _SIZES[weight.stored])
        # TensorFlow.js ignores bytes after the last weight, which may be zero padding or weights
        # that the manifest no longer lists. But one to three non-zero bytes can be neither. They
        # suggest that bytes were inserted earlier, shifting the values.
        if len(data) - start < _SIZES["float32"] and any(data[start:]):
            raise self._wrong_size("more")
        return stored

    def _wrong_size(self, amount: str) -> DataLossError:
        return DataLossError(
            f"its shards ({listing(self.paths, 2)}) hold {amount} bytes than the manifest lists; "
            "copy or download them again"
        )


class Shards:
    """Fills a graph's Const nodes with the weights in a TensorFlow.js model's shard files."""

    def __init__(self, manifest: list[dict[str, Any]], file: Place | None) -> None:
        self._label = file or "the data"
        self._groups = [_Group(entry, file) for entry in manifest]
        self._weights = {w.name: (w, group) for group in self._groups for w in group.weights}

    def adopt(self, graph: pb.GraphDef) -> None:
        """Clear the values of each Const that the manifest lists, and give it the listed shape.

        The values are read from the shards later. TensorFlow.js finds a weight by its node's name
        and ignores the node's own tensor, where early converters left values that may be out of
        date.
        """
        for node in _nodes(graph):
            if node.op != "Const" or "value" not in node.attr or not self._has(node.name):
                continue
            tensor, shape = node.attr["value"].tensor, self._weights[node.name][0].shape
            for field, _ in tensor.ListFields():
                if field.name not in _NOT_VALUES:
                    tensor.ClearField(field.name)
            dims = tuple(dim.size for dim in tensor.tensor_shape.dim)
            if dims != shape and math.prod(dims) == math.prod(shape):
                tensor.tensor_shape.Clear()
                for size in shape:
                    tensor.tensor_shape.dim.add(size=size)

    def absences(self, graph: pb.GraphDef) -> list[str]:
        """Return a note on the constants whose weights cannot be found, if there are any."""
        names = [node.name for node in _nodes(graph) if _lacks_values(node)]
        count = sum(not self._has(name) for name in names)
        paths = [path for group in self._groups for path in group.absent]
        cause = f"without {listing(paths, 2)}" if paths else "as the manifest does not list them"
        return [f"{count:,} of {len(names):,} weights are absent, {cause}"] if count else []

    def whole(self, outline: pb.GraphDef) -> pb.GraphDef:
        graph: pb.GraphDef = copy_of(outline)
        for node in filter(_lacks_values, _nodes(graph)):
            self._fill(node)
        return graph

    def node(self, node: pb.NodeDef) -> pb.NodeDef:
        if _lacks_values(node):
            self._fill(node := copy_of(node))
        return node

    def _has(self, name: str) -> bool:
        return name in self._weights and not self._weights[name][1].absent

    def _fill(self, node: pb.NodeDef) -> None:
        tensor = node.attr["value"].tensor
        dims = tuple(dim.size for dim in tensor.tensor_shape.dim)
        if not self._has(node.name):
            # The weight is missing, so store content whose length cannot match the tensor. The
            # length is odd, which rules out types wider than a byte, and differs from the element
            # count.
            tensor.tensor_content = ABSENT + b" " * (3 if math.prod(dims) == len(ABSENT) + 1 else 1)
            return
        weight, group = self._weights[node.name]
        try:
            if math.prod(weight.shape) != math.prod(dims):
                raise DataLossError(f"its shape is {dims}, but {weight.shape} in the manifest")
            _write(weight, group.stored(node.name), tensor)
        except Error as error:
            raise type(error)(f"{self._label}, weight {node.name!r}: {error}") from None


def _write(weight: _ManifestWeight, stored: Any, tensor: pb.TensorProto) -> None:
    import numpy as np

    from tfmsg.tensors import as_data_type

    dtype = as_data_type(tensor.dtype)
    if dtype.is_string != (weight.stored == "string") or not dtype.is_numpy_compatible:
        raise DataLossError(f"it is {dtype.python_name}, but {weight.dtype} in the manifest")
    if dtype.is_string:
        tensor.string_val.extend(stored)
        return
    values: Any = np.frombuffer(stored, np.dtype(weight.stored).newbyteorder("<"))
    if weight.stored in ("uint8", "uint16") and weight.stored != weight.dtype:
        values = values * weight.scale + weight.minimum
        values = np.floor(values + 0.5) if weight.dtype == "int32" else values
    # Cast to the node's dtype: the converter stores 64-bit constants as 32-bit values in the
    # shards, but the nodes still declare 64 bits.
    tensor.tensor_content = values.astype(dtype.numpy_dtype).tobytes()


def _weight(entry: dict[str, Any]) -> _ManifestWeight:
    packing = entry.get("quantization") or {"dtype": entry["dtype"]}
    name, stored = str(entry["name"]), packing["dtype"]
    if stored != "string" and stored not in _SIZES:
        raise UnimplementedError(f"a TensorFlow.js model with {name!r} of unknown type {stored!r}")
    if not all(map(_is_size, entry["shape"])):
        raise DecodeError(f"a damaged TensorFlow.js model: {name!r} has no valid shape")
    shape = tuple(map(int, entry["shape"]))
    is_affine = stored in ("uint8", "uint16") and stored != entry["dtype"]
    scale, minimum = (float(packing["scale"]), float(packing["min"])) if is_affine else (1.0, 0.0)
    return _ManifestWeight(name, shape, entry["dtype"], stored, scale, minimum)


def _is_size(value: object) -> bool:
    """Return whether a JSON value is a dimension's size. To JavaScript, 2.0 is 2."""
    return isinstance(value, int | float) and 0 <= value < 2**63 and value == int(value)


def _relative(path: str) -> str:
    if (name := relative_name(path)) is None:
        raise DecodeError(f"a TensorFlow.js model whose shard {path!r} lies outside its folder")
    return name


def _nodes(graph: pb.GraphDef) -> list[pb.NodeDef]:
    return [*graph.node, *(node for f in graph.library.function for node in f.node_def)]


def _lacks_values(node: pb.NodeDef) -> bool:
    value = node.attr.get("value") if node.op == "Const" else None
    if value is None or not value.HasField("tensor"):
        return False
    present = {field.name for field, _ in value.tensor.ListFields()}
    has_elements = all(dim.size for dim in value.tensor.tensor_shape.dim)
    return has_elements and present <= _NOT_VALUES
