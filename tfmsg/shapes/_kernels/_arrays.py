"""Kernels that move elements without computing with them. They take arrays of any type."""

from typing import Any

import numpy as np

from tfmsg.shapes._attrs import NodeAttrs, strided_index
from tfmsg.shapes._kernels._table import Array, kernel, require, scalar, type_attr, vector


@kernel("Reshape")
def _reshape(_: NodeAttrs, x: Array, shape: Array) -> Array:
    sizes = vector(shape)
    require(min(sizes, default=0) >= -1)
    return x.reshape(sizes)


@kernel("ExpandDims")
def _expand_dims(_: NodeAttrs, x: Array, axis: Array) -> Array:
    return np.expand_dims(x, axis.item())


@kernel("Squeeze")
def _squeeze(attrs: NodeAttrs, x: Array) -> Array:
    axes = attrs.numbers("squeeze_dims")
    require(x.ndim or not axes)
    return x.squeeze(tuple(axes) or None)


@kernel("Transpose")
def _transpose(_: NodeAttrs, x: Array, order: Array) -> Array:
    require(np.all(order >= 0))
    return x.transpose(vector(order))


@kernel("ReverseV2")
def _reverse(_: NodeAttrs, x: Array, axes: Array) -> Any:
    return np.flip(x, tuple(vector(axes)))


@kernel("Pack")
def _pack(attrs: NodeAttrs, *inputs: Array) -> Array:
    return np.stack(inputs, attrs.number("axis"))


@kernel("Unpack")
def _unpack(attrs: NodeAttrs, x: Array) -> list[Array]:
    moved = np.moveaxis(x, attrs.number("axis"), 0)
    require(len(moved) == attrs.number("num"))
    return [moved[index, ...] for index in range(len(moved))]


@kernel("ConcatV2")
def _concat_v2(_: NodeAttrs, *inputs: Array) -> Array:
    return np.concatenate(inputs[:-1], scalar(inputs[-1]))


@kernel("Concat")
def _concat(attrs: NodeAttrs, axis: Array, *inputs: Array) -> Array:
    return _concat_v2(attrs, *inputs, axis)


@kernel("Split")
def _split(attrs: NodeAttrs, axis: Array, x: Array) -> list[Array]:
    return list(np.split(x, attrs.number("num_split"), scalar(axis)))


@kernel("SplitV")
def _split_v(attrs: NodeAttrs, x: Array, lengths: Array, axis: Array) -> list[Array]:
    sizes = vector(lengths)
    total = x.shape[scalar(axis)]
    if -1 in sizes and len(sizes) > 1:
        sizes[sizes.index(-1)] = total - sum(sizes) - 1
    require(min(sizes) >= 0 and sum(sizes) == total and len(sizes) == attrs.number("num_split"))
    return list(np.split(x, np.cumsum(sizes[:-1], dtype=int), scalar(axis)))


@kernel("Slice")
def _slice(_: NodeAttrs, x: Array, begin: Array, size: Array) -> Any:
    index: list[Any] = []
    for total, start, length in zip(x.shape, vector(begin), vector(size), strict=True):
        stop = total if length == -1 else start + length
        require(0 <= start <= stop <= total)
        index.append(slice(start, stop))
    return x[(*index, ...)]


@kernel("StridedSlice")
def _strided_slice(attrs: NodeAttrs, x: Array, begin: Array, end: Array, strides: Array) -> Any:
    return x[tuple(strided_index(attrs, vector(begin), vector(end), vector(strides)))]


@kernel("Gather GatherV2")
def _gather(attrs: NodeAttrs, x: Array, indices: Array, axis: Array | None = None) -> Any:
    along = 0 if axis is None else scalar(axis)
    require(
        attrs.number("batch_dims", 0) == 0 and np.all((indices >= 0) & (indices < x.shape[along]))
    )
    return np.take(x, indices, along)


@kernel("TensorScatterUpdate")
def _scatter(_: NodeAttrs, x: Array, indices: Array, updates: Array) -> Array:
    require(indices.ndim == 2 and updates.shape == (len(indices), *x.shape[indices.shape[1] :]))
    require(
        indices.size and np.all(indices >= 0) and len(np.unique(indices, axis=0)) == len(indices)
    )
    result = x.copy()
    result[tuple(indices.T)] = updates
    return result


@kernel("Fill")
def _fill(_: NodeAttrs, shape: Array, value: Array) -> Array:
    require(value.ndim == 0)
    return np.broadcast_to(value, vector(shape))


@kernel("BroadcastTo")
def _broadcast_to(_: NodeAttrs, x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, vector(shape))


@kernel("Tile")
def _tile(_: NodeAttrs, x: Array, multiples: Array) -> Array:
    require(len(multiples) == x.ndim)
    return np.tile(x, vector(multiples))


@kernel("Pad PadV2")
def _pad(_: NodeAttrs, x: Array, paddings: Array, value: Array | None = None) -> Array:
    is_text = x.dtype == object and (not x.size or isinstance(x.flat[0], bytes))
    require(paddings.shape == (x.ndim, 2) and not is_text)
    return np.pad(x, paddings.tolist(), constant_values=0 if value is None else value.reshape(()))


@kernel("ZerosLike OnesLike")
def _fill_like(attrs: NodeAttrs, x: Array) -> Array:
    require(x.dtype.kind in "biuf")
    return np.full_like(x, attrs.node.op == "OnesLike")


@kernel("SelectV2")
def _select_v2(_: NodeAttrs, condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


@kernel("Select")
def _select(_: NodeAttrs, condition: Array, x: Array, y: Array) -> Array:
    require(x.shape == y.shape and condition.shape in ((), x.shape[:1], x.shape))
    return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


@kernel("Where")
def _where(_: NodeAttrs, condition: Array) -> Array:
    require(condition.dtype.kind in "biu" and condition.ndim)
    return np.argwhere(condition).astype(np.int64)


@kernel("InvertPermutation")
def _invert_permutation(_: NodeAttrs, order: Array) -> Array:
    require(sorted(vector(order)) == list(range(len(order))))
    return np.argsort(order).astype(order.dtype)


@kernel("ListDiff")
def _list_diff(attrs: NodeAttrs, x: Array, y: Array) -> list[Array]:
    require(x.dtype.kind in "iu" and x.ndim == y.ndim == 1)
    kept = np.flatnonzero(~np.isin(x, y))
    return [x[kept], kept.astype(type_attr(attrs, "out_idx"))]


@kernel("Unique")
def _unique(attrs: NodeAttrs, x: Array) -> list[Array]:
    require(x.dtype.kind in "iu")
    places = {item: place for place, item in enumerate(dict.fromkeys(vector(x)))}
    found = [places[item] for item in vector(x)]
    return [np.array(list(places), x.dtype), np.array(found, type_attr(attrs, "out_idx"))]


@kernel("MatrixBandPart")
def _band_part(_: NodeAttrs, x: Array, below: Array, above: Array) -> Array:
    (rows, columns) = x.shape[-2:]
    lower = scalar(below)
    upper = scalar(above)
    require(x.dtype.kind in "biuf" and lower <= rows and upper <= columns)
    offset = np.arange(columns) - np.arange(rows)[:, None]
    is_kept = ((lower < 0) | (-offset <= lower)) & ((upper < 0) | (offset <= upper))
    return np.where(is_kept, x, np.zeros((), x.dtype))


@kernel("Identity Snapshot StopGradient")
def _identity(_: NodeAttrs, x: Array) -> Array:
    return x


@kernel("Shape")
def _shape(attrs: NodeAttrs, x: Array) -> Array:
    return np.array(x.shape, type_attr(attrs, "out_type"))


@kernel("BroadcastArgs")
def _broadcast_args(_: NodeAttrs, a: Array, b: Array) -> Array:
    return np.array(np.broadcast_shapes(tuple(vector(a)), tuple(vector(b))), a.dtype)


@kernel("DynamicStitch")
def _dynamic_stitch(_: NodeAttrs, *inputs: Array) -> Array:
    indices, data = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    rows: dict[int, Any] = {}
    for index, values in zip(indices, data, strict=True):
        require(values.shape[: index.ndim] == index.shape)
        flat = values.reshape(index.size, *values.shape[index.ndim :])
        rows.update(zip(index.ravel().tolist(), flat, strict=True))
    # DynamicStitch leaves an output row uninitialized if no index names it, so compute the result
    # only if the indices cover every row.
    require(rows and sorted(rows) == list(range(len(rows))))
    return np.array([rows[row] for row in sorted(rows)], data[0].dtype)
