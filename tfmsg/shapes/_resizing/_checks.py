"""The ways in which a node can hold an old size and still run."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator

from tfmsg.graph import Node, Value, source_of, unchecked
from tfmsg.ops import BATCH_NORM_OPS, BROADCASTING_OPS, RETURN_OPS, SAME_SHAPE_OPS
from tfmsg.schema import DataType
from tfmsg.shapes._attrs import Undecided
from tfmsg.shapes._facts import Elements
from tfmsg.shapes._inference import Inference
from tfmsg.shapes._resizing._comparison import TRANSPOSED_CONVOLUTIONS, Comparison, Tensor, differ
from tfmsg.shapes._sizes import UNKNOWN, Dim, Size, are_compatible, describe, product
from tfmsg.shapes._strided import strided_index

_FILLED_LIKE = re.compile(r"(^|/)(ones|zeros)_like(_\d+)*$")
_KERAS_RESIZING = re.compile(r"(^|/)resizing(_\d+)*/resize/\w+$")
_Check = Callable[[Comparison], str | None]
_CHECKS: dict[str, _Check] = {}


def find_reason(c: Comparison) -> str | None:
    """Return how the node holds an old size, or None if it does not."""
    for check in (_CHECKS.get(c.node.op, _stated_size), _trip_count, _list_elements):
        try:
            if reason := check(c):
                return reason
        except (Undecided, IndexError, ValueError):  # A malformed node, which `check` reports.
            continue
    return None


def _checks(ops: str) -> Callable[[_Check], _Check]:
    """Return a decorator that registers the check of these ops, separated by spaces."""

    def register(check: _Check) -> _Check:
        _CHECKS.update(dict.fromkeys(ops.split(), check))
        return check

    return register


@_checks("Reshape")
def _reshape(c: Comparison) -> str | None:
    source, target = c.inputs[0], c.inputs[1].fixed
    if source.new.shape is None:  # After an op without a rule, any axis may have changed.
        holds = not c.old_sizes.isdisjoint(target)
    elif _restores_axes(c):
        holds = False
    elif -1 in target:
        holds = not all(_wildcard_takes(c, axis, target.index(-1)) for axis in source.changed)
    else:  # Inference cannot count elements where other sizes are unknown.
        holds = bool(source.changed and target) and UNKNOWN not in target
    return f"reshapes to {describe(target)}" if holds else None


def _restores_axes(c: Comparison) -> bool:
    """Return whether a Reshape gives a MatMul's rows the axes that were merged to make them."""
    matmul = c.node.inputs[0].producer
    if matmul.op != "MatMul" or matmul.attrs["transpose_a"]:
        return False
    merge = matmul.inputs[0].producer
    if merge.op != "Reshape":
        return False
    pairs = zip(c.tensor(merge.inputs[0]), c.result, strict=True)
    return all(a.shape and b.shape and a.shape[:-1] == b.shape[:-1] for a, b in pairs)


def _wildcard_takes(c: Comparison, axis: int, wildcard: int) -> bool:
    """Return whether a changed axis of a Reshape's input clearly goes to a size that can change.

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

    # A size of 1 takes up no elements, so one that appears beside the axis may be the axis itself.
    was_one = 1 in c.old_sizes
    if was_one and starts_there and previous == (1,) and source[:axis][-1:] != (1,):
        return False
    if _divides(behind, after):
        has_new_one = behind == after and following == (1,) and source[axis + 1 :][:1] != (1,)
        return not (was_one and has_new_one) or (starts_there and source[axis] == 1)

    # The axis is split. The wildcard must get its leading part, and not just a leftover 1.
    is_used_up = source[axis] in c.old_sizes and result[wildcard] == 1
    return starts_there and not is_used_up and c.old_sizes.isdisjoint(following)


def _divides(divisor: Dim, size: Dim) -> bool:
    return divisor != 0 and size % divisor == 0


@_checks("Squeeze")
def _squeeze(c: Comparison) -> str | None:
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
def _slice(c: Comparison) -> str | None:
    begin, sizes = c.inputs[1].fixed, c.inputs[2].fixed
    for axis, size in c.inputs[0].changed.items():
        start, length = (each[axis] if each else UNKNOWN for each in (begin, sizes))
        part = slice(start, None if length == -1 else start + length)
        if isinstance(size, int) and (length == size or _may_rest_on_size(part, size)):
            return f"slices axis {axis} at constant places that may rest on its size, {size}"
    return None


@_checks("StridedSlice")
def _strided_slice(c: Comparison) -> str | None:
    count = product(c.inputs[1].old.shape)
    if not c.inputs[0].changed or not isinstance(count, int):
        return None
    bounds = [each.fixed or (UNKNOWN,) * count for each in c.inputs[1:]]
    parts = [part for part in strided_index(c, *bounds) if part is not None]
    at = parts.index(...)
    parts[at : at + 1] = [slice(None)] * (len(c.inputs[0].old.shape or ()) - len(parts) + 1)
    for axis, size in c.inputs[0].changed.items():
        if isinstance(size, int) and _may_rest_on_size(parts[axis], size):
            return f"slices axis {axis} at constant places that may rest on its size, {size}"
    return None


def _may_rest_on_size(part: Dim | slice, size: int) -> bool:
    """Return whether Python may have computed an index or a slice from the size of its axis.

    The first element, a margin at either end and a limit beyond the end all stand for themselves.
    Any other place counted from the front may be `n - 1`, `n // 2` or the edge of a central crop.
    """
    if not isinstance(part, slice):
        return isinstance(part, int) and (part > 0 or part == size - 1)
    start, stop = part.start, part.stop
    if isinstance(stop, int) and (stop == size or 1 < stop < size):
        return True
    return isinstance(start, int) and size > 1 and (start == -size or max(2, size // 2) <= start)


@_checks("Gather GatherV2 GatherNd")
@_checks("TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate")
def _gather(c: Comparison) -> str | None:
    source, indices = c.inputs[0], c.inputs[1].fixed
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
def _split(c: Comparison) -> str | None:
    source, count = c.inputs[1], c.number("num_split")
    for axis, size in source.changed.items():
        if size == count > 1 and (c.result.old.shape or ())[axis] == 1:
            return f"splits axis {axis} into {count} parts of size 1"
    return None


@_checks("SplitV")
def _split_by_sizes(c: Comparison) -> str | None:
    if c.inputs[0].changed.keys() & _axes(c, 2) and not c.old_sizes.isdisjoint(c.inputs[1].fixed):
        return f"splits into the sizes {describe(c.inputs[1].fixed)}"
    return None


@_checks("Roll")
def _roll(c: Comparison) -> str | None:
    changed = c.inputs[0].changed
    for axis, shift in zip(_axes(c, 2), c.inputs[1].fixed, strict=False):
        size = changed.get(axis)
        if isinstance(size, int) and isinstance(shift, int) and abs(shift) in (size - 1, size // 2):
            return f"rolls axis {axis} by {shift}, which may rest on its size, {size}"
    return None


def _axes(c: Comparison, position: int) -> list[int]:
    """Return the known axes of the first input that another input names, counted from the front."""
    rank = len(c.inputs[0].old.shape or ())
    return [axis % rank for axis in c.inputs[position].fixed if rank and isinstance(axis, int)]


@_checks("ReverseSequence")
def _reverse_sequence(c: Comparison) -> str | None:
    size = c.inputs[0].changed.get(c.number("seq_dim"))
    return f"reverses {size} steps" if isinstance(size, int) and size in c.inputs[1].fixed else None


@_checks("CropAndResize")
def _crop(c: Comparison) -> str | None:
    size = c.inputs[0].changed.get(0)
    if isinstance(size, int) and size - 1 in c.inputs[2].fixed:
        return f"has boxes for a batch of {size}"
    return None


@_checks("OneHot")
def _one_hot(c: Comparison) -> str | None:
    search = _behind_copies(c.node.inputs[0])
    if search.op in ("ArgMax", "ArgMin"):
        searched = Comparison(search, c.old, c.new, c.old_sizes)
        for axis in _axes(searched, 1):
            if c.inputs[1].fixed == (searched.inputs[0].changed.get(axis),):
                return f"has the depth {c.inputs[1].fixed[0]}, the old size of the axis searched"
    return _stated_size(c)


def _behind_copies(value: Value) -> Node:
    """Return the node that computes a tensor, looking through Identity and Cast."""
    return source_of(value, ("Cast", "Identity")).producer


@_checks("BroadcastTo Tile")
def _repeat(c: Comparison) -> str | None:
    """Find a summary of the axis, such as its mean, that is spread over the old size again."""
    dtype, shape = unchecked.output(c.node).dtype, c.result.old.shape or ()
    is_spread = dtype and dtype.is_floating and not (c.inputs[0].changed or c.result.changed)
    if is_spread and not c.old_sizes.isdisjoint(shape):
        return f"always gives the shape {describe(shape)}"
    return _stated_size(c)


@_checks("AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolV2 MaxPoolWithArgmax")
def _pool(c: Comparison) -> str | None:
    window = c.inputs[1].fixed if c.node.op == "MaxPoolV2" else c.numbers("ksize")
    for axis, size in c.inputs[0].changed.items():
        if window[axis] == size != 1 and (c.result.old.shape or ())[axis] == 1:
            return f"pools all of axis {axis} with a window of {size}"
    return None


@_checks(TRANSPOSED_CONVOLUTIONS)
def _transposed_convolution(c: Comparison) -> str | None:
    return _fixed_result(c.inputs[2], c.result)


@_checks("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ScaleAndTranslate")
def _resize(c: Comparison) -> str | None:
    """Upsampling by a factor leaves the same constant as resizing to a chosen size.

    Only Keras' Resizing layer is known to mean the latter.
    """
    if _KERAS_RESIZING.search(c.node.name):
        return None
    return _fixed_result(c.inputs[0], c.result)


def _fixed_result(source: Tensor, result: Tensor) -> str | None:
    for axis in source.changed.keys() - result.changed.keys():
        if isinstance(size := (result.new.shape or ())[axis], int):
            return f"always gives axis {axis} the size {size}"
    return None


@_checks(" ".join(BATCH_NORM_OPS))
def _batch_norm(c: Comparison) -> str | None:
    """Layer normalization reshapes a whole batch to one image, and has a channel for each row."""
    is_one_image = c.inputs[0].changed.get(0) == 1 and c.node.inputs[0].producer.op == "Reshape"
    if is_one_image and c.flag("is_training"):
        return "takes its statistics over an axis that had the size 1"
    return None


@_checks("AssignVariableOp")
def _assign(c: Comparison) -> str | None:
    variable, value = c.node.inputs
    held = c.new.held_shape(variable)
    if c.inputs[1].changed and not c.new.shape(value).is_subtype_of(held):
        return f"writes to a variable of the shape {held}"
    return None


@_checks("Assert")
def _assert(c: Comparison) -> str | None:
    condition = c.inputs[0]
    fails = condition.new.items == (False,) and condition.old.items != (False,)
    return "asserts the old size" if fails else None


@_checks("TensorArrayScatterV3 TensorListScatter TensorListScatterV2")
def _scatter(c: Comparison) -> str | None:
    rows = c.inputs[2 if c.node.op == "TensorArrayScatterV3" else 0]
    if 0 in rows.changed and c.inputs[1].fixed and not c.inputs[1].changed:
        return f"scatters {len(c.inputs[1].fixed)} rows"
    return None


@_checks(" ".join(BROADCASTING_OPS))
def _elementwise(c: Comparison) -> str | None:
    return _broadcast_positions(c) or _mean_by_hand(c) or _filled_like(c)


def _filled_like(c: Comparison) -> str | None:
    """Find the constant that `tf.zeros_like` or `tf.ones_like` made, where nothing widens it."""
    for value, operand in zip(c.node.inputs, c.inputs, strict=True):
        shape, name = operand.old.shape or (), value.producer.name
        if _FILLED_LIKE.search(name) and not (c.result.changed or c.old_sizes.isdisjoint(shape)):
            return f"gets the shape {describe(shape)} from {name!r}"
    return None


@_checks("BatchMatMulV2 BatchMatMulV3")
def _broadcast_positions(c: Comparison) -> str | None:
    """Broadcasting is right for a bias, but not for what would differ from one row to the next."""
    rank = len(c.result.old.shape or ())
    grown = [axis for axis, size in c.result.changed.items() if size == 1]
    for value, operand in zip(c.node.inputs, c.inputs, strict=True):
        offset = rank - len(operand.old.shape or ())
        if any(axis >= offset and axis - offset not in operand.changed for axis in grown):
            for origin in _origins(c, value):
                if _is_made_for_one_position(c, origin):
                    return f"broadcasts what {origin.name!r} makes for a size of 1"
    return None


def _origins(c: Comparison, value: Value) -> Iterator[Node]:
    """Yield the nodes from which a tensor gets its elements, as far as their shapes stay."""
    nodes, seen = [value.producer], {value.producer}
    for node in nodes:
        yield node
        if node.op == "Fill" or _is_random(node):  # The first input of these is a shape.
            continue
        mixes = node.op in BROADCASTING_OPS or node.op in ("Gather", "GatherV2")
        for source in node.inputs[: 2 if mixes else 1]:
            if source.producer not in seen and not c.tensor(source).changed:
                seen.add(source.producer)
                nodes.append(source.producer)


def _is_random(node: Node) -> bool:
    return "Random" in node.op or "TruncatedNormal" in node.op


def _is_made_for_one_position(c: Comparison, node: Node) -> bool:
    """Return whether a node counts, draws random numbers or cuts a table, for a size of 1."""
    made = c.tensor(unchecked.output(node))
    shape = made.old.shape or ()
    if 1 not in shape or made.changed:
        return False
    if node.op in ("Slice", "StridedSlice"):
        table = c.tensor(node.inputs[0])
        whole = table.old.shape or ()
        if table.changed or len(whole) != len(shape):
            return False
        return any(part == 1 != size for part, size in zip(shape, whole, strict=True))
    if node.op in ("Diag", "MatrixBandPart", "MatrixDiag", "MatrixDiagV2", "MatrixDiagV3"):
        return 1 in shape[-2:]
    if node.op == "Cumsum":
        axes = c.tensor(node.inputs[1]).fixed or (UNKNOWN,)
        return isinstance(axes[0], Size) or shape[axes[0]] == 1
    return _is_random(node) or node.op in ("LinSpace", "Range")


def _mean_by_hand(c: Comparison) -> str | None:
    """Find a sum over a changed axis that is then divided by its old number of terms."""
    for position in range(2):
        total = _behind_copies(c.node.inputs[position])
        while total.op == "Sum":  # A loss is summed over one axis after another.
            terms = total.inputs[0]
            if reason := _divides_by_count(c, position, c.tensor(terms), c.inputs[position]):
                return reason
            total = _behind_copies(terms)
    return None


@_checks("Sum")
def _sum_of_shares(c: Comparison) -> str | None:
    """Find a mean whose terms are divided before they are summed."""
    scaling = Comparison(_behind_copies(c.node.inputs[0]), c.old, c.new, c.old_sizes)
    return _divides_by_count(scaling, 0, c.inputs[0], c.result)


def _divides_by_count(c: Comparison, position: int, terms: Tensor, sums: Tensor) -> str | None:
    """Tell if the node divides one of its inputs by the old number of terms in each sum."""
    is_division = c.node.op in ("Div", "DivNoNan", "FloorDiv", "RealDiv") and position == 0
    if not (is_division or c.node.op == "Mul") or len(terms.changed) <= len(sums.changed):
        return None
    divisor = _behind_copies(c.node.inputs[1 - position])
    if is_division and divisor.op == "Sum":
        weights = c.tensor(divisor.inputs[0])
        if weights.old.shape == terms.old.shape and not weights.changed:
            return f"divides a sum by weights of the shape {describe(weights.old.shape)}"
    scale = c.inputs[1 - position].fixed
    count = product(terms.old.shape) // (product(sums.old.shape) or 1)
    if len(scale) != 1 or isinstance(scale[0], Size) or isinstance(count, Size):
        return None
    if math.isclose(scale[0], count if is_division else 1 / max(count, 1), rel_tol=1e-6):
        return f"divides a sum by {count}, its old number of terms"
    return None


_SIZE_ARGUMENTS = frozenset({"fft_length", "k", "num_segments", "output_shape", "shape", "size"})


def _stated_size(c: Comparison) -> str | None:
    """Find an op that is told the old size, as TopKV2 is by `tf.sort`, and so loses the new one."""
    op = c.node.op_def
    most_changed = max((each.changed for each in c.inputs), key=len, default={})
    if op is None or not op.output_arg or len(c.result.changed) >= len(most_changed):
        return None
    old_sizes = {*c.old_sizes, *most_changed.values()}
    for argument, given in zip(op.input_arg, c.inputs, strict=False):
        if argument.name in _SIZE_ARGUMENTS and not old_sizes.isdisjoint(given.fixed):
            return f"has the {argument.name} {describe(given.fixed)}"
    return None


def _trip_count(c: Comparison) -> str | None:
    """Find a loop that went through a whole axis or list, and still runs as often as before."""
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
def _initial_state(c: Comparison) -> str | None:
    """Find a loop variable that starts at the old size, and gets the new one on the first trip.

    A single row is as good as many equal ones, as long as the body keeps the rows apart.
    """
    if c.node not in c.old.calls or c.node not in c.new.calls:
        return None
    old_body, new_body = c.old.calls[c.node][-1], c.new.calls[c.node][-1]
    for start, argument in zip(c.inputs, new_body.graph.arguments, strict=True):
        state = Tensor(old_body.fact(argument), new_body.fact(argument))
        grown = {size for axis, size in state.changed.items() if axis not in start.changed}
        if grown and (grown != {1} or _mixes_rows(argument, old_body, new_body)):
            return f"starts {argument.producer.name!r} with the shape {describe(start.old.shape)}"
    return None


def _mixes_rows(state: Value, old: Inference, new: Inference) -> bool:
    """Return whether an axis that has changed is reduced in anything computed from a tensor."""
    values, seen = [state], {state}
    for value in values:
        for user in value.consumers:
            for result in user.outputs:
                if result in seen or result.dtype == DataType.DT_VARIANT:
                    continue
                if not Tensor(old.fact(result), new.fact(result)).changed:
                    return True
                seen.add(result)
                values.append(result)
    return False


def _list_elements(c: Comparison) -> str | None:
    """Find a tensor list that is read with the element shape that it used to have."""
    op, elements = c.node.op_def, c.inputs[0].new.content if c.inputs else None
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
