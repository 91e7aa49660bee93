"""Turning channels-first (NCHW) ops into channels-last (NHWC) ones, which every CPU runs.

Each op is first put between two transposes. The second one is then moved past the ops that follow,
until it meets the first transpose of the next layer, and the two cancel. Every tensor that keeps
its name keeps its layout.

Below, `first(x)` is a Transpose that moves the channels from the last axis to the second, and
`last(x)` is its inverse. The rules:

    Conv2D(x, NCHW)               -> first(Conv2D(last(x), NHWC)), and so for all in `_LAYOUT_OPS`
    last(first(x))                -> x, and other transposes of `first(x)` merge with it
    last(x), twice                -> last(x), once
    Relu(first(x))                -> first(Relu(x)), and so for every elementwise op
    Add(first(x), y)              -> first(Add(x, last(y))), if `last(y)` takes no new Transpose
    ConcatV2, Split, Pad, Mean, Squeeze, ExpandDims and their kin likewise, with their axes moved
    Slice, StridedSlice, and the SpaceToBatchND and BatchToSpaceND of a dilated layer likewise
    Shape(first(x))               -> the sizes of Shape(x), in the other order
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfmsg.errors import Error
from tfmsg.graph import GRADIENT_OP_TYPE, OUTPUT_SHAPES, Graph, Node, Value, bodies_with, unchecked
from tfmsg.ops import (
    BATCH_NORM_OPS,
    BROADCASTING_OPS,
    PAD_OPS,
    REDUCTION_OPS,
    UNARY_OPS,
)
from tfmsg.wire import copy_of


class _Ports(NamedTuple):
    """Which inputs of an op depend on `data_format`, and whether its first output does."""

    images: tuple[int, ...] = (0,)
    # The positions of the inputs that hold one number per image axis, such as a shape.
    sizes: tuple[int, ...] = ()
    gives_image: bool = True


def _each(ops: str, ports: _Ports) -> dict[str, _Ports]:
    return dict.fromkeys(ops.split(), ports)


_LAYOUT_OPS = {
    **dict.fromkeys(BATCH_NORM_OPS, _Ports()),
    **_each("Conv Conv2D Conv3D DepthwiseConv2dNative BiasAdd DepthToSpace SpaceToDepth", _Ports()),
    **_each("AvgPool AvgPool3D MaxPool MaxPool3D", _Ports()),
    "MaxPoolV2": _Ports(sizes=(1, 2)),
    # Conv2DBackpropInput and its kin also serve as transposed convolutions. The other gradient ops
    # below appear only in training graphs.
    **_each(
        "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput",
        _Ports(images=(2,), sizes=(0,)),
    ),
    **_each(
        "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter",
        _Ports(images=(0, 2), gives_image=False),
    ),
    **_each("AvgPoolGrad AvgPool3DGrad", _Ports(images=(1,), sizes=(0,))),
    **_each("MaxPoolGrad MaxPoolGradGrad MaxPool3DGrad MaxPool3DGradGrad", _Ports((0, 1, 2))),
    **_each("MaxPoolGradV2 MaxPoolGradGradV2", _Ports(images=(0, 1, 2), sizes=(3, 4))),
    **_each("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", _Ports((0, 1))),
    "BiasAddGrad": _Ports(gives_image=False),
}
_CHANNELS_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC", b"CHANNELS_FIRST": b"CHANNELS_LAST"}
_ELEMENTWISE_OPS = (UNARY_OPS | BROADCASTING_OPS) - {"UniformQuantizedAdd"} | {
    *("AddN", "ClipByValue", "FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars"),
    *("Identity", "StopGradient"),
    *("EluGrad", "LeakyReluGrad", "ReluGrad", "Relu6Grad", "SigmoidGrad", "TanhGrad"),
}
_OPS_WITH_AXES = {"ConcatV2", "ExpandDims", "Shape", "Split", "SplitV", "Squeeze"}
_OPS_WITH_AXES |= {"Slice", "StridedSlice", "SpaceToBatchND", "BatchToSpaceND"}
_PASSED_OPS = _ELEMENTWISE_OPS | _OPS_WITH_AXES | PAD_OPS | REDUCTION_OPS


def to_channels_last(graph: Graph) -> Counter[str]:
    """Convert the NCHW ops of a graph and its functions to NHWC, and count each kind of change."""
    rules = _Rules()
    converted = graph.rewrite(rules.convert, op=_LAYOUT_OPS, exact=True)
    # Move transposes only in a graph or function where one follows an op that has a `data_format`.
    for body in bodies_with(graph, {"Transpose"}):
        sources = [_before_first(node.outputs[0]) for node in body if node.op == "Transpose"]
        if any(source and source.value.op in _LAYOUT_OPS for source in sources):
            rules.bodies.add(body)
    moved = 0
    if rules.bodies:
        moved = graph.rewrite(rules.move_transpose, op={"Transpose", *_PASSED_OPS}, exact=True)
    return +Counter({"changed NCHW to NHWC": converted, "moved or cancelled a transpose": moved})


class _Image(NamedTuple):
    """A tensor in channels-last (NHWC) layout, and its rank."""

    value: Value
    rank: int


class _Rules:
    """The rewrite rules from NCHW to NHWC, with a cache of the Transposes that they have added.

    Attributes:
        bodies: The graph and the functions in which transposes are to be moved.
    """

    def __init__(self) -> None:
        self.bodies: set[Graph] = set()
        self._transposed: dict[Value, Value | None] = {}

    def convert(self, value: Value) -> Sequence[Value] | None:
        """Put a channels-first op between transposes."""
        node, ports = value.producer, _LAYOUT_OPS[value.producer.op]
        layout = _CHANNELS_LAST.get(node.attrs["data_format"])
        rank = _rank_of_images(node) if layout else None
        inputs = list(node.inputs)
        if layout is None or rank is None or len(inputs) <= max(ports.images + ports.sizes):
            return None
        order = _to_last(rank)
        for position in ports.sizes:
            # Conv2DBackpropInput's `input_sizes` may be just [height, width], which needs no
            # reordering.
            length = _length(inputs[position]) if node.op == "Conv2DBackpropInput" else rank
            if length is None:
                return None
            if length == rank:
                inputs[position] = _reordered(inputs[position], order)
        for position in ports.images:
            inputs[position] = self._transpose_to_last(inputs[position], rank)

        new = _copy_with(node, inputs)
        attrs = new.proto.attr
        attrs["data_format"].s = layout
        for name in ("strides", "ksize", "dilations", "explicit_paddings"):
            numbers = attrs[name].list.i if name in attrs else None
            if numbers and len(numbers) % rank == 0:
                numbers[:] = np.reshape(numbers, (rank, -1))[order].ravel().tolist()
        main, *others = new.outputs
        if ports.gives_image:
            main = _transpose_to_first(main, rank)
        return main, *others

    def move_transpose(self, value: Value) -> Value | Sequence[Value] | None:
        """Move a channels-first Transpose past the node that uses it, or merge two Transposes."""
        node = value.producer
        if node.graph not in self.bodies or GRADIENT_OP_TYPE in node.proto.attr:
            return None
        image = next(filter(None, map(_before_first, node.inputs)), None)
        if image is None:
            return self._share_transpose(value)
        if node.op == "Transpose":
            return _merge_transposes(node, image)
        if node.op in _ELEMENTWISE_OPS:
            return self._pass_elementwise(value, image.rank)
        if node.op == "ConcatV2":
            return self._pass_concat(node, image.rank)
        return _pass_op_with_axes(node, image)

    def _share_transpose(self, value: Value) -> Value | None:
        """Replace a channels-last Transpose with an equal one that the graph already has."""
        match value:
            case Value("Transpose", [source, order]):
                rank = len(_integers(order) or ())
                if _is_last_of(value, source, rank):
                    known = self._known_transpose(source, rank)
                    return None if known is value else known
        return None

    def _pass_elementwise(self, value: Value, rank: int) -> Value | None:
        """Move a channels-first Transpose from an elementwise op's inputs to its output."""
        node = value.producer
        if node.op == "Identity" and all(user.op == "_Retval" for user in value.consumers):
            return None  # This Identity only names a function's result.
        inputs = self._all_last(node.inputs, rank)
        return (
            None
            if inputs is None
            else _transpose_to_first(_copy_with(node, inputs).outputs[0], rank)
        )

    def _pass_concat(self, node: Node, rank: int) -> Value | None:
        """Move a channels-first Transpose from a ConcatV2's inputs to its output."""
        *parts, axis = node.inputs
        new_axis, inputs = _moved_axes(axis, rank), self._all_last(parts, rank)
        if new_axis is None or inputs is None:
            return None
        return _transpose_to_first(_copy_with(node, [*inputs, new_axis]).outputs[0], rank)

    def _all_last(self, values: Sequence[Value], rank: int) -> list[Value] | None:
        """Return the values with their channels last, or None if that takes a new Transpose."""
        found = []
        for value in values:
            if (last := self._without_new_transpose(value, rank)) is None:
                return None
            found.append(last)
        return found

    def _without_new_transpose(self, value: Value, rank: int) -> Value | None:
        """Return the value with its channels last, or None if that takes a new Transpose."""
        if image := _before_first(value):
            return image.value if image.rank == rank else None
        # Reuse an existing Transpose only above rank 3. At rank 3, to and from channels-last are
        # both [0, 2, 1], so the rewrite would match its own result again.
        if rank > 3 and (known := self._known_transpose(value, rank)) is not None:
            return known
        dims = _dims(value)
        if dims is None or len(dims) > rank:
            return None
        if all(size == 1 for size in dims):
            return value
        graph, order = value.producer.graph, _to_last(rank)
        dims = [1] * (rank - len(dims)) + dims
        if (array := _constant(value)) is not None:
            array = array.reshape([size or 0 for size in dims]).transpose(order)
            return graph.constant(array, value.dtype).outputs[0]
        keeps_order = dims[1] == 1 or all(size == 1 for size in dims[2:])
        if not keeps_order or dims.count(None) > 1 or 0 in dims:
            return None
        return graph.add("Reshape", value, [dims[axis] or -1 for axis in order]).outputs[0]

    def _transpose_to_last(self, value: Value, rank: int) -> Value:
        """Return the value with its channels last, adding a Transpose only if necessary."""
        image = _before_first(value)
        if image and image.rank == rank:
            return image.value
        if rank == 2:  # A matrix is the same in both layouts.
            return value
        known = self._known_transpose(value, rank)
        if known is None:
            node = value.producer.graph.add("Transpose", value, _to_last(rank))
            known = self._transposed[value] = node.outputs[0]
        return known

    def _known_transpose(self, value: Value, rank: int) -> Value | None:
        """Return an existing channels-last Transpose of the value that any node may use."""
        # Cache the search for a Transpose among the value's consumers, since there may be many.
        if value not in self._transposed:
            found = (user.outputs[0] for user in value.consumers if user.op == "Transpose")
            usable = (each for each in found if _is_last_of(each, value, rank))
            self._transposed[value] = next(filterfalse(_may_be_fed, usable), None)
        known = self._transposed[value]
        return known if known is not None and _is_last_of(known, value, rank) else None


def _may_be_fed(value: Value) -> bool:
    """Return whether a signature may feed this tensor.

    While rules run, each tensor that a signature feeds is marked by a PlaceholderWithDefault.
    """
    return any(user.op == "PlaceholderWithDefault" for user in value.consumers)


def _is_last_of(candidate: Value, value: Value, rank: int) -> bool:
    """Return whether `candidate` is the value's channels-last Transpose, with no control input."""
    match candidate:
        case Value("Transpose", [source, order]) if source is value:
            waits = candidate.producer.control_inputs or order.producer.control_inputs
            return _integers(order) == _to_last(rank) and not waits
    return False


def _merge_transposes(node: Node, image: _Image) -> Value | None:
    """Merge a Transpose with the channels-first Transpose of `image` that feeds it."""
    order = _integers(node.inputs[1])
    if order is None or sorted(order) != list(range(image.rank)):
        return None
    merged = [_to_first(image.rank)[axis] for axis in order]
    if merged == sorted(merged):
        return image.value
    return node.graph.add("Transpose", image.value, merged).outputs[0]


def _pass_op_with_axes(node: Node, image: _Image) -> Value | Sequence[Value] | None:
    """Move a channels-first Transpose past an op that takes one image and refers to its axes."""
    x, rank = image
    inputs = list(node.inputs)
    if node.op == "Shape":
        return _reordered(_copy_with(node, [x]).outputs[0], _to_first(rank))
    if node.op in PAD_OPS:
        paddings = _reordered(inputs[1], _to_last(rank))
        return _transpose_to_first(_copy_with(node, [x, paddings, *inputs[2:]]).outputs[0], rank)
    if node.op in ("Split", "SplitV"):
        axis = _moved_axes(inputs[0 if node.op == "Split" else 2], rank)
        if axis is None:
            return None
        new = _copy_with(node, [axis, x] if node.op == "Split" else [x, inputs[1], axis])
        return [_transpose_to_first(part, rank) for part in new.outputs]
    if node.op in REDUCTION_OPS:
        return _pass_reduction(node, image)
    if node.op in ("Slice", "StridedSlice"):
        return _pass_slice(node, image)
    if node.op in ("SpaceToBatchND", "BatchToSpaceND"):
        return _pass_blocks(node, image)
    return _pass_change_of_rank(node, image)


def _pass_slice(node: Node, image: _Image) -> Value | None:
    """Move a channels-first Transpose past a slice that bounds every axis and drops none."""
    x, rank = image
    order = _to_last(rank)
    _, *bounds = node.inputs
    changes_axes = any(node.attrs.get(f"{m}_mask") for m in ("ellipsis", "new_axis", "shrink_axis"))
    if changes_axes or any(_length(vector) != rank for vector in bounds):
        return None
    new = _copy_with(node, [x, *(_reordered(vector, order) for vector in bounds)])
    for name in "begin_mask", "end_mask":
        if mask := node.attrs.get(name):
            bits = [(mask >> axis) & 1 for axis in order]
            new.proto.attr[name].i = sum(bit << axis for axis, bit in enumerate(bits))
    return _transpose_to_first(new.outputs[0], rank)


def _pass_blocks(node: Node, image: _Image) -> Value | None:
    """Move a channels-first Transpose past a SpaceToBatchND or BatchToSpaceND of spatial axes."""
    x, rank = image
    _, block_shape, margins = node.inputs
    blocks = _integers(block_shape)
    if not blocks or len(blocks) != rank - 1 or blocks[0] != 1:
        return None
    # `block_shape` and the paddings or crops have no row for the batch axis.
    order = [*range(1, rank - 1), 0]
    inputs = [_reordered(block_shape, order), _reordered(margins, order)]
    return _transpose_to_first(_copy_with(node, [x, *inputs]).outputs[0], rank)


def _pass_reduction(node: Node, image: _Image) -> Value | None:
    """Move a channels-first Transpose past a reduction over constant axes."""
    x, rank = image
    axes = _moved_axes(node.inputs[1], rank)
    if axes is None:
        return None
    result = _copy_with(node, [x, axes]).outputs[0]
    if node.attrs["keep_dims"]:
        return _transpose_to_first(result, rank)
    remaining = [axis for axis in _to_first(rank) if axis not in (_integers(axes) or ())]
    if remaining == sorted(remaining):
        return result
    return _transpose_to_first(result, len(remaining)) if 0 in remaining else None


def _pass_change_of_rank(node: Node, image: _Image) -> Value | None:
    """Move a channels-first Transpose past a Squeeze or an ExpandDims of a spatial axis.

    These surround a 1-D layer, which adds a spatial axis, works in 2-D, and removes the axis again.
    """
    x, rank = image
    if node.op == "Squeeze":
        axes = {axis % rank for axis in node.attrs["squeeze_dims"]}
        if not axes or min(axes) < 2:
            return None
        new = _copy_with(node, [x])
        new.proto.attr["squeeze_dims"].list.i[:] = sorted(axis - 1 for axis in axes)
        return _transpose_to_first(new.outputs[0], rank - len(axes))
    added = _integers(node.inputs[1])
    if not added or (axis := added[0] % (rank + 1)) < 2:
        return None
    new_axis = node.graph.constant(axis - 1, node.inputs[1].dtype).outputs[0]
    return _transpose_to_first(_copy_with(node, [x, new_axis]).outputs[0], rank + 1)


def _rank_of_images(node: Node) -> int | None:
    """Return the rank of the images that a layer takes, or None if it cannot be converted."""
    if node.op == "Conv":
        return len(node.attrs["strides"]) if node.attrs["batch_dims"] == 1 else None
    if node.op not in ("BiasAdd", "BiasAddGrad"):
        return 5 if node.attrs["data_format"] == b"NCDHW" else 4
    # BiasAdd and BiasAddGrad have `data_format="NCHW"` at any rank, so the rank must come from
    # their input. If it is unknown they stay unconverted, which is fine: a CPU can run them in
    # NCHW.
    if image := _before_first(node.inputs[0]):
        return image.rank
    dims = _dims(node.inputs[0])
    return len(dims) if dims and len(dims) >= 2 else None


def _to_last(rank: int) -> list[int]:
    """Return the permutation that moves the channels from the second axis to the last."""
    return [0, *range(2, rank), 1]


def _to_first(rank: int) -> list[int]:
    """Return the permutation that moves the channels from the last axis to the second."""
    return [0, rank - 1, *range(1, rank - 1)]


def _transpose_to_first(value: Value, rank: int) -> Value:
    """Transpose a channels-last tensor to channels-first."""
    if rank == 2:
        return value
    return value.producer.graph.add("Transpose", value, _to_first(rank)).outputs[0]


def _before_first(value: Value) -> _Image | None:
    """Return the input of a channels-first Transpose with no control input, or else None."""
    match value:
        case Value("Transpose", [source, permutation]) if not value.producer.control_inputs:
            order = _integers(permutation) or []
            if len(order) > 2 and order == _to_first(len(order)):
                return _Image(source, len(order))
    return None


def _copy_with(node: Node, inputs: Sequence[Value]) -> Node:
    """Add a node like this one, with other inputs."""
    proto = copy_of(node.proto)
    proto.attr.pop(OUTPUT_SHAPES, None)
    proto.ClearField("input")
    return unchecked.add(node.graph, proto, inputs, name=node.op)


def _reordered(value: Value, order: list[int]) -> Value:
    """Permute the rows of a tensor that has one row for each axis, such as paddings or sizes."""
    graph, array = value.producer.graph, _constant(value)
    if array is not None and array.shape[:1] == (len(order),):
        return graph.constant(array[order], value.dtype).outputs[0]
    return graph.add("GatherV2", value, order, 0).outputs[0]


def _moved_axes(axes: Value, rank: int) -> Value | None:
    """Renumber channels-first axes for channels-last. Return None if they are not constant."""
    array = _constant(axes)
    if array is None or np.any(array >= rank) or np.any(array < -rank):
        return None
    return axes.producer.graph.constant(np.take(_to_first(rank), array), axes.dtype).outputs[0]


def _constant(value: Value) -> NDArray[Any] | None:
    try:
        return value.constant
    except Error:  # The Const's value was stripped, or it repeats one element over a huge shape.
        return None


def _integers(value: Value) -> list[int] | None:
    array = _constant(value)
    return None if array is None else array.ravel().tolist()


def _dims(value: Value) -> list[int | None] | None:
    try:
        dims = value.shape.dims
    except Error:  # Shape inference failed. Reporting that is left to `check`.
        return None
    return None if dims is None else list(dims)


def _length(vector: Value) -> int | None:
    dims = _dims(vector)
    return dims[0] if dims else None
