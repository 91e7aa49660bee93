"""Ops that reshape, join, split, pad or repeat tensors."""

from tfmsg.schema import DataType
from tfmsg.shapes._operands import Operands, Outputs, ShapeMismatch, axis_of, divided, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import (
    UNKNOWN,
    Dim,
    Dims,
    Shape,
    Size,
    describe,
    is_known,
    of_rank,
    product,
    replaced,
)


@rule("Reshape")
def _reshape(n: Operands) -> Shape:
    target = n.sizes(1)
    total = product(n.shape(0))
    if target is None:
        return None
    if target.count(-1) > 1:
        raise ShapeMismatch(f"only one size of {describe(target)} may be -1")
    unknown = [axis for axis, size in enumerate(target) if isinstance(size, Size)]
    if -1 in target:
        axis = target.index(-1)
    elif len(unknown) == 1:
        axis = unknown[0]
    else:
        _check_count(total, product(target), target)
        return target
    others = product(replaced(target, axis))
    if isinstance(others, Size) or others == 0:
        return replaced(target, axis, _size_left_over(n.shape(0), replaced(target, axis)))
    if isinstance(total, int) and total % others:
        raise ShapeMismatch(f"{total} elements do not fill the shape {describe(target)}")
    size = total // others
    is_more_specific = target[axis] in (-1, UNKNOWN) or isinstance(size, int)
    return replaced(target, axis, size) if is_more_specific else target


def _size_left_over(shape: Shape, others: Dims) -> Dim:
    """Return the size that -1 stands for in a Reshape whose other sizes may be 0.

    If one is 0, TensorFlow leaves out the zeros on both sides before it divides. So the quotient
    is the same for an empty tensor only if each unknown size cancels a whole axis of the input.
    """
    left = list(shape or [UNKNOWN])
    for size in others:
        if isinstance(size, Size):
            if size is UNKNOWN or size not in left:
                return UNKNOWN
            left.remove(size)
    total, divisor = product(left), product(size for size in others if isinstance(size, int))
    if isinstance(total, Size) or 0 in (total, divisor) or total % divisor:
        return UNKNOWN
    return total // divisor


def _check_count(total: Dim, wanted: Dim, target: Dims) -> None:
    if isinstance(total, int) and isinstance(wanted, int) and total != wanted:
        raise ShapeMismatch(f"{total} elements do not fill the shape {describe(target)}")


@rule("ExpandDims")
def _expand_dims(n: Operands) -> Shape:
    shape = n.dims(0)
    axis = n.integer(1)
    if axis is None:
        return of_rank(len(shape) + 1)
    axis = axis_of(axis, len(shape) + 1)
    return (*shape[:axis], 1, *shape[axis:])


@rule("Squeeze")
def _squeeze(n: Operands) -> Shape:
    shape = n.dims(0)
    axes = {axis_of(axis, len(shape)) for axis in n.numbers("squeeze_dims")}
    if not axes:
        return tuple(size for size in shape if size != 1) if is_known(shape) else None
    for axis in axes:
        n.merge(shape[axis], 1)
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


@rule("Transpose ConjugateTranspose")
def _transpose(n: Operands) -> Shape:
    shape = n.shape(0)
    order = n.sizes(1, None if shape is None else len(shape))
    if order is None or shape is None:
        return None if order is None else of_rank(len(order))
    if not is_known(order):
        return shape if len(set(shape)) == 1 else of_rank(len(shape))
    return tuple([shape[axis_of(axis, len(shape))] for axis in order])  # type: ignore[arg-type]


@rule("Pack")
def _pack(n: Operands) -> Shape:
    shape = n.alike(n.inputs)
    if not isinstance(shape, tuple):
        return None
    axis = axis_of(n.number("axis"), len(shape) + 1)
    return (*shape[:axis], len(n.inputs), *shape[axis:])


@rule("Unpack")
def _unpack(n: Operands) -> Outputs:
    shape = n.dims(0)
    count = n.number("num")
    axis = axis_of(n.number("axis"), len(shape))
    n.merge(shape[axis], count)
    return [replaced(shape, axis)] * n.output_count()


@rule("Concat ConcatV2")
def _concat(n: Operands) -> Shape:
    if n.node.op == "Concat":
        axis = n.integer(0)
        parts = range(1, len(n.inputs))
    else:
        axis = n.integer(-1)
        parts = range(len(n.inputs) - 1)
    rank = next((len(shape) for shape in map(n.shape, parts) if shape is not None), None)
    if rank is None or axis is None:
        return of_rank(rank)
    axis = axis_of(axis, rank)
    shapes = [n.ranked(index, rank) for index in parts]
    merged = n.merge_shapes([replaced(shape, axis, UNKNOWN) for shape in shapes])
    return merged and replaced(merged, axis, sum(shape[axis] for shape in shapes))


@rule("Split")
def _split(n: Operands) -> Outputs:
    axis = n.integer(0)
    shape = n.dims(1)
    count = n.output_count()
    if axis is None:
        return [shape if count == 1 else of_rank(len(shape))] * count
    axis = axis_of(axis, len(shape))
    return [replaced(shape, axis, divided(shape[axis], count))] * count


@rule("SplitV")
def _split_v(n: Operands) -> Outputs:
    shape = n.dims(0)
    axis = n.integer(2)
    count = n.output_count()
    if axis is None and len(shape) > 1:
        return [shape if count == 1 else of_rank(len(shape))] * count
    axis = axis_of(axis or 0, len(shape))
    sizes = list(n.exactly(1, count))
    if -1 in sizes:
        sizes[sizes.index(-1)] = shape[axis] - sum(size for size in sizes if size != -1)
    total = n.merge(shape[axis], sum(sizes))
    return [replaced(shape, axis, size if count > 1 else total) for size in sizes]


@rule("Tile")
def _tile(n: Operands) -> Shape:
    shape = n.shape(0)
    multiples = n.sizes(1, None if shape is None else len(shape))
    if multiples is None:
        return None
    sizes = n.ranked(0, len(multiples))
    return tuple([size * times for size, times in zip(sizes, multiples, strict=True)])


@rule("Pad PadV2 MirrorPad MirrorPadGrad")
def _pad(n: Operands) -> Shape:
    shape = n.shape(0)
    rows = n.ranked(1, 2)[0]
    if shape is None and not isinstance(rows, int):
        return None
    shape = n.ranked(0, rows) if isinstance(rows, int) else n.dims(0)
    added = paired_sums(n.exactly(1, 2 * len(shape)))
    if n.node.op == "MirrorPadGrad":
        return tuple([size - more for size, more in zip(shape, added, strict=True)])
    return tuple([size + more for size, more in zip(shape, added, strict=True)])


def paired_sums(paddings: Dims) -> list[Dim]:
    """Return the total padding of each axis, from a flat list of (before, after) pairs."""
    return [before + after for before, after in zip(paddings[::2], paddings[1::2], strict=True)]


@rule("BroadcastTo")
def _broadcast_to(n: Operands) -> Shape:
    shape = n.shape(0) or ()
    target = n.sizes(1)
    if target is None:
        return None
    if len(shape) > len(target):
        raise ShapeMismatch(f"it cannot be broadcast to {describe(target)}")
    padded = (1,) * (len(target) - len(shape)) + shape
    return tuple(
        n.merge(wanted, size) if isinstance(size, int) and size != 1 else wanted
        for size, wanted in zip(padded, target, strict=True)
    )


@rule("Bitcast")
def _bitcast(n: Operands) -> Shape:
    shape = n.dims(0)
    before, after = (DataType(n.attr(name).type).size for name in ("T", "type"))
    if before >= after:
        return shape if before == after else (*shape, before // after)
    n.merge(n.dims(0, 1)[-1], after // before)
    return shape[:-1]


@rule("OneHot")
def _one_hot(n: Operands) -> Shape:
    shape = n.dims(0)
    axis = axis_of(n.number("axis"), len(shape) + 1)
    return (*shape[:axis], n.size(1), *shape[axis:])


@rule("AccumulateNV2 ParallelConcat")
def _stated(n: Operands) -> Shape:
    return n.shape_attr("shape")


@rule("ReverseSequence")
def _reverse_sequence(n: Operands) -> Shape:
    shape = n.dims(0, 2)
    axis = axis_of(n.number("batch_dim"), len(shape))
    return replaced(shape, axis, n.merge(shape[axis], n.ranked(1, 1)[0]))


patterns({"[S] -> [S]": "Reverse ReverseV2 Roll"})
