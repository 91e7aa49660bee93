"""Detects nodes that still run after an input is resized, but give wrong results.

Such a node "holds" the old size: tracing turned the size into one of its constants. Each check
takes a node's NodeComparison, and returns a phrase that says how the node holds the size, or None.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from tfmsg.graph import Value, unchecked
from tfmsg.ops import BATCH_NORM_OPS, BROADCASTING_OPS, RETURN_OPS, SAME_SHAPE_OPS
from tfmsg.schema import DataType
from tfmsg.shapes._attrs import Undecided, strided_index
from tfmsg.shapes._facts import Elements
from tfmsg.shapes._inference import Inference
from tfmsg.shapes._resizing._arithmetic import (
    behind_copies,
    check_broadcast,
    check_elementwise,
    check_sum,
)
from tfmsg.shapes._resizing._comparison import (
    TRANSPOSED_CONVOLUTIONS,
    NodeComparison,
    TensorComparison,
    differ,
)
from tfmsg.shapes._sizes import UNKNOWN, Dim, are_compatible, describe, product

_KERAS_RESIZING = re.compile(r"(^|/)resizing(_\d+)*/resize/\w+$")
_Check = Callable[[NodeComparison], str | None]
_CHECKS: dict[str, _Check] = {}


def find_reason(c: NodeComparison) -> str | None:
    """Return a phrase that says how the node hard-codes an input's size before the resize.

    Return None if the node does not.
    """
    for check in (_CHECKS.get(c.node.op, _stated_size), _trip_count, _list_elements):
        try:
            if reason := check(c):
                return reason
        except (Undecided, IndexError, ValueError):
            # The node is malformed, which `tfmsg.check` reports.
            continue
    return None


def _checks(ops: str) -> Callable[[_Check], _Check]:
    """Return a decorator that registers the check of these ops, separated by spaces."""

    def register(check: _Check) -> _Check:
        _CHECKS.update(dict.fromkeys(ops.split(), check))
        return check

    return register


@_checks("Reshape")
def _reshape(c: NodeComparison) -> str | None:
    """Report a Reshape whose constant target shape hard-codes a size from before the resize.

    For example, a Reshape to [1,-1,3] would fold a batch that has grown into a single row.
    """
    source = c.inputs[0]
    target = c.inputs[1].fixed
    if source.new.shape is None:
        # The rank of the Reshape's input is unknown, as after an op without a shape rule. So
        # suspect any size in the target shape that equals a size from before the resize.
        holds = not c.old_sizes.isdisjoint(target)
    elif _restores_axes(c):
        holds = False
    elif -1 in target:
        holds = not all(_wildcard_takes(c, axis, target.index(-1)) for axis in source.changed)
    else:
        # A fully constant target cannot fit a resized input. Inference misses that mismatch if
        # other sizes of the input are unknown, so it is reported here.
        holds = bool(source.changed and target) and UNKNOWN not in target
    return f"reshapes to {describe(target)}" if holds else None


def _restores_axes(c: NodeComparison) -> bool:
    """Return whether a Reshape after a MatMul restores the axes that an earlier one flattened."""
    matmul = c.node.inputs[0].producer
    if matmul.op != "MatMul" or matmul.attrs["transpose_a"]:
        return False
    merge = matmul.inputs[0].producer
    if merge.op != "Reshape":
        return False
    pairs = zip(c.tensor(merge.inputs[0]), c.result, strict=True)
    return all(a.shape and b.shape and a.shape[:-1] == b.shape[:-1] for a, b in pairs)


def _wildcard_takes(c: NodeComparison, axis: int, wildcard: int) -> bool:
    """Return whether a Reshape's resized input `axis` clearly ends up in output axis `wildcard`.

    `wildcard` is the position of the -1, or of a size computed at run time, in the target shape.
    Axes are matched by how many elements lie before and after them.
    """
    source, result = c.inputs[0].old.shape or (), c.result.old.shape or ()
    before, after = product(source[:axis]), product(source[axis + 1 :])
    computed = [index for index in c.result.changed if index != wildcard]
    if any(_divides(product(result[:index]), before) for index in computed):
        return True
    ahead, behind = product(result[:wildcard]), product(result[wildcard + 1 :])
    if not _divides(ahead, before):
        return False
    starts_there = ahead == before
    previous, following = result[:wildcard][-1:], result[wildcard + 1 :][:1]

    # Counting elements cannot locate an axis whose old size was 1. A new 1 next to the -1 in the
    # target shape may therefore be the resized axis, hard-coded.
    was_one = 1 in c.old_sizes
    if was_one and starts_there and previous == (1,) and source[:axis][-1:] != (1,):
        return False
    if _divides(behind, after):
        has_new_one = behind == after and following == (1,) and source[axis + 1 :][:1] != (1,)
        return not (was_one and has_new_one) or (starts_there and source[axis] == 1)

    # The Reshape splits the resized axis into several axes. That is safe only if the first of them
    # is the target's -1, and the target does not still contain the old size. For example, with an
    # old size of 8, a target of [-1,8] hard-codes it, and its -1 was just 1.
    is_used_up = source[axis] in c.old_sizes and result[wildcard] == 1
    return starts_there and not is_used_up and c.old_sizes.isdisjoint(following)


def _divides(divisor: Dim, size: Dim) -> bool:
    return divisor != 0 and size % divisor == 0


@_checks("Squeeze")
def _squeeze(c: NodeComparison) -> str | None:
    """Find a Squeeze without axes whose output rank changes, since a size was 1 or becomes 1."""
    source = c.inputs[0]
    new_sizes = [(source.new.shape or ())[axis] for axis in source.changed]
    if c.numbers("squeeze_dims") or 1 not in (*source.changed.values(), *new_sizes):
        return None
    users = list(unchecked.output(c.node).consumers)
    for user in users:
        if user.op not in SAME_SHAPE_OPS | RETURN_OPS:
            return f"drops every axis of size 1, and {user.name!r} counts on the rank that is left"
        if user.op in SAME_SHAPE_OPS:
            users += unchecked.output(user).consumers
    return None


@_checks("Slice")
def _slice(c: NodeComparison) -> str | None:
    begin, sizes = c.inputs[1].fixed, c.inputs[2].fixed
    for axis, size in c.inputs[0].changed.items():
        start, length = (each[axis] if each else UNKNOWN for each in (begin, sizes))
        part = slice(start, None if length == -1 else start + length)
        if isinstance(size, int) and (length == size or _may_depend_on_size(part, size)):
            return f"slices axis {axis} at constant places that may rest on its size, {size}"
    return None


@_checks("StridedSlice")
def _strided_slice(c: NodeComparison) -> str | None:
    count = product(c.inputs[1].old.shape)
    if not c.inputs[0].changed or not isinstance(count, int):
        return None
    bounds = [each.fixed or (UNKNOWN,) * count for each in c.inputs[1:]]
    parts = [part for part in strided_index(c, *bounds) if part is not None]
    at = parts.index(...)
    parts[at : at + 1] = [slice(None)] * (len(c.inputs[0].old.shape or ()) - len(parts) + 1)
    for axis, size in c.inputs[0].changed.items():
        if isinstance(size, int) and _may_depend_on_size(parts[axis], size):
            return f"slices axis {axis} at constant places that may rest on its size, {size}"
    return None


def _may_depend_on_size(part: Dim | slice, size: int) -> bool:
    """Return whether a constant index or slice may have been computed from the axis's `size`.

    Index 0, a small margin at either end and a stop beyond the end are assumed not to depend on the
    size. Any other position may have been traced from `n - 1`, `n // 2` or a central crop.
    """
    if not isinstance(part, slice):
        return isinstance(part, int) and (part > 0 or part == size - 1)
    start, stop = part.start, part.stop
    if isinstance(stop, int) and (stop == size or 1 < stop < size):
        return True
    return isinstance(start, int) and size > 1 and (start == -size or max(2, size // 2) <= start)


@_checks("Gather GatherV2 GatherNd")
@_checks("TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate")
def _gather(c: NodeComparison) -> str | None:
    """Report a gather or a scatter whose constant indices assume the size before the resize.

    The sign of that is an index of the last element that the resized axis used to have.
    """
    source = c.inputs[0]
    indices = c.inputs[1].fixed
    if not (source.changed and indices):
        return None
    if c.node.op not in ("Gather", "GatherV2"):
        depth = (c.inputs[1].old.shape or (1,))[-1]
        taken = {i: indices[i::depth] for i in range(depth)} if isinstance(depth, int) else {}
    else:
        along = c.inputs[2].fixed[0] if c.node.op == "GatherV2" else 0
        taken = {along % len(source.old.shape or ()): indices} if isinstance(along, int) else {}
    for axis, size in source.changed.items():
        if isinstance(size, int) and size - 1 in taken.get(axis, ()):
            return f"indexes axis {axis} as if it ended at {size}"
    return None


@_checks("Split")
def _split(c: NodeComparison) -> str | None:
    source = c.inputs[1]
    count = c.number("num_split")
    for axis, size in source.changed.items():
        if size == count > 1 and (c.result.old.shape or ())[axis] == 1:
            return f"splits axis {axis} into {count} parts of size 1"
    return None


@_checks("SplitV")
def _split_by_sizes(c: NodeComparison) -> str | None:
    if c.inputs[0].changed.keys() & _axes(c, 2) and not c.old_sizes.isdisjoint(c.inputs[1].fixed):
        return f"splits into the sizes {describe(c.inputs[1].fixed)}"
    return None


@_checks("Roll")
def _roll(c: NodeComparison) -> str | None:
    changed = c.inputs[0].changed
    for axis, shift in zip(_axes(c, 2), c.inputs[1].fixed, strict=False):
        size = changed.get(axis)
        if isinstance(size, int) and isinstance(shift, int) and abs(shift) in (size - 1, size // 2):
            return f"rolls axis {axis} by {shift}, which may rest on its size, {size}"
    return None


def _axes(c: NodeComparison, position: int) -> list[int]:
    """Return the constant axes in input `position`, as non-negative axes of the first input."""
    rank = len(c.inputs[0].old.shape or ())
    return [axis % rank for axis in c.inputs[position].fixed if rank and isinstance(axis, int)]


@_checks("ReverseSequence")
def _reverse_sequence(c: NodeComparison) -> str | None:
    size = c.inputs[0].changed.get(c.number("seq_dim"))
    return f"reverses {size} steps" if isinstance(size, int) and size in c.inputs[1].fixed else None


@_checks("CropAndResize")
def _crop(c: NodeComparison) -> str | None:
    size = c.inputs[0].changed.get(0)
    if isinstance(size, int) and size - 1 in c.inputs[2].fixed:
        return f"has boxes for a batch of {size}"
    return None


@_checks("OneHot")
def _one_hot(c: NodeComparison) -> str | None:
    """Report a OneHot of an ArgMax or ArgMin whose `depth` is a size from before the resize.

    That size is the former length of the axis that the ArgMax or ArgMin reduces.
    """
    search = behind_copies(c.node.inputs[0])
    if search.op in ("ArgMax", "ArgMin"):
        searched = NodeComparison(search, c.old, c.new, c.old_sizes)
        for axis in _axes(searched, 1):
            if c.inputs[1].fixed == (searched.inputs[0].changed.get(axis),):
                return f"has the depth {c.inputs[1].fixed[0]}, the old size of the axis searched"
    return _stated_size(c)


@_checks("BroadcastTo Tile")
def _repeat(c: NodeComparison) -> str | None:
    """Report a value, such as a mean, that is still tiled or broadcast to an input's old size."""
    dtype = unchecked.output(c.node).dtype
    shape = c.result.old.shape or ()
    is_spread = dtype and dtype.is_floating and not (c.inputs[0].changed or c.result.changed)
    if is_spread and not c.old_sizes.isdisjoint(shape):
        return f"always gives the shape {describe(shape)}"
    return _stated_size(c)


@_checks("AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolV2 MaxPoolWithArgmax")
def _pool(c: NodeComparison) -> str | None:
    window = c.inputs[1].fixed if c.node.op == "MaxPoolV2" else c.numbers("ksize")
    for axis, size in c.inputs[0].changed.items():
        if window[axis] == size != 1 and (c.result.old.shape or ())[axis] == 1:
            return f"pools all of axis {axis} with a window of {size}"
    return None


@_checks(TRANSPOSED_CONVOLUTIONS)
def _transposed_convolution(c: NodeComparison) -> str | None:
    return _fixed_result(c.inputs[2], c.result)


@_checks("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ScaleAndTranslate")
def _resize(c: NodeComparison) -> str | None:
    """Find an image resize whose output size is constant although its input size changed.

    Upsampling by a factor leaves the same constant as resizing to a chosen size. Only Keras'
    Resizing layer is known to mean a chosen size.
    """
    if _KERAS_RESIZING.search(c.node.name):
        return None
    return _fixed_result(c.inputs[0], c.result)


def _fixed_result(source: TensorComparison, result: TensorComparison) -> str | None:
    """Report an axis that the resize changed in a node's input, but not in its output."""
    for axis in source.changed.keys() - result.changed.keys():
        if isinstance(size := (result.new.shape or ())[axis], int):
            return f"always gives axis {axis} the size {size}"
    return None


@_checks(" ".join(BATCH_NORM_OPS))
def _batch_norm(c: NodeComparison) -> str | None:
    """Find a layer normalization that was traced for a batch of one.

    Keras reshapes the whole batch to one image with a channel for each row, and applies a batch
    norm to that image.
    """
    is_one_image = c.inputs[0].changed.get(0) == 1 and c.node.inputs[0].producer.op == "Reshape"
    if is_one_image and c.flag("is_training"):
        return "takes its statistics over an axis that had the size 1"
    return None


@_checks("AssignVariableOp")
def _assign(c: NodeComparison) -> str | None:
    variable, value = c.node.inputs
    held = c.new.held_shape(variable)
    if c.inputs[1].changed and not c.new.shape(value).is_subtype_of(held):
        return f"writes to a variable of the shape {held}"
    return None


@_checks("Assert")
def _assert(c: NodeComparison) -> str | None:
    condition = c.inputs[0]
    fails = condition.new.items == (False,) and condition.old.items != (False,)
    return "asserts the old size" if fails else None


@_checks("TensorArrayScatterV3 TensorListScatter TensorListScatterV2")
def _scatter(c: NodeComparison) -> str | None:
    rows = c.inputs[2 if c.node.op == "TensorArrayScatterV3" else 0]
    if 0 in rows.changed and c.inputs[1].fixed and not c.inputs[1].changed:
        return f"scatters {len(c.inputs[1].fixed)} rows"
    return None


_checks(" ".join(BROADCASTING_OPS))(check_elementwise)
_checks("BatchMatMulV2 BatchMatMulV3")(check_broadcast)
_checks("Sum")(check_sum)

_SIZE_ARGUMENTS = frozenset({"fft_length", "k", "num_segments", "output_shape", "shape", "size"})


def _stated_size(c: NodeComparison) -> str | None:
    """Report an op whose size argument equals an axis's size before the resize.

    An example is the `k` of the TopKV2 that `tf.sort` makes.
    """
    op = c.node.op_def
    most_changed = max((each.changed for each in c.inputs), key=len, default={})
    if op is None or not op.output_arg or len(c.result.changed) >= len(most_changed):
        return None
    old_sizes = {*c.old_sizes, *most_changed.values()}
    for argument, given in zip(op.input_arg, c.inputs, strict=False):
        if argument.name in _SIZE_ARGUMENTS and not old_sizes.isdisjoint(given.fixed):
            return f"has the {argument.name} {describe(given.fixed)}"
    return None


def _trip_count(c: NodeComparison) -> str | None:
    """Report a loop over a resized axis or list whose iteration count is still the old size."""
    trips = c.old.trips.get(c.node)
    if not isinstance(trips, int) or c.new.trips.get(c.node) != trips:
        return None
    for each in c.inputs:
        old, new = each.old.content, each.new.content
        is_list = isinstance(old, Elements) and isinstance(new, Elements)
        if trips in each.changed.values() or (is_list and differ(old.length, new.length)):  # type: ignore[union-attr]
            return f"belongs to a loop whose number of trips is fixed at {trips}"
    return None


@_checks("While StatelessWhile")
def _initial_state(c: NodeComparison) -> str | None:
    """Report a loop variable whose initial value keeps the size from before the resize.

    The variable gets the new size only in the first iteration. An initial size of 1 is accepted,
    since it broadcasts, unless the body combines rows, as a sum over the axis does.
    """
    if c.node not in c.old.calls or c.node not in c.new.calls:
        return None
    old_body, new_body = c.old.calls[c.node][-1], c.new.calls[c.node][-1]
    for start, argument in zip(c.inputs, new_body.graph.arguments, strict=True):
        state = TensorComparison(old_body.fact(argument), new_body.fact(argument))
        grown = {size for axis, size in state.changed.items() if axis not in start.changed}
        if grown and (grown != {1} or _mixes_rows(argument, old_body, new_body)):
            return f"starts {argument.producer.name!r} with the shape {describe(start.old.shape)}"
    return None


def _mixes_rows(state: Value, old: Inference, new: Inference) -> bool:
    """Return whether a loop body reduces away the resized axis of the loop variable `state`.

    `old` and `new` are the body's inferred shapes before and after the resize.
    """
    values = [state]
    seen = {state}
    for value in values:
        for user in value.consumers:
            for result in user.outputs:
                if result in seen or result.dtype == DataType.DT_VARIANT:
                    continue
                if not TensorComparison(old.fact(result), new.fact(result)).changed:
                    return True
                seen.add(result)
                values.append(result)
    return False


def _list_elements(c: NodeComparison) -> str | None:
    """Report a TensorList that is read with its `element_shape` from before the resize."""
    op = c.node.op_def
    elements = c.inputs[0].new.content if c.inputs else None
    if op is None or not isinstance(elements, Elements):
        return None
    stated = [elements.declared, c.shape_attr("element_shape")]
    for argument, given in zip(op.input_arg, c.inputs, strict=False):
        if argument.name == "element_shape" and given.new.shape and given.fixed:
            stated.append(tuple(UNKNOWN if size == -1 else size for size in given.fixed))
    for shape in stated:
        if not all(are_compatible(shape, written) for written in elements.written):
            return f"expects elements of the shape {describe(shape)}"
    return None
