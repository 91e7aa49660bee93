"""Finding the node that still holds an input's old size, after that size is changed or freed.

TensorFlow turns every size that it knows while tracing into a constant. Many such constants make a
node fail at another size. Others let it run and give wrong numbers: a Reshape to [1,-1,3] folds a
whole batch into one row.

So the graph is inferred twice, at the old sizes and at the new ones, and each node is compared
with itself. Where a constant may be the old size, it is taken for that.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tfmsg.graph import Graph, Node, Value, inputs_of, op_of, output, sorted_nodes, sources
from tfmsg.ops import RETURN_OPS, SAME_SHAPE_OPS
from tfmsg.shapes._attrs import NO_ATTRS, Attributes, Undecided
from tfmsg.shapes._engine import infer
from tfmsg.shapes._facts import Elements, Fact
from tfmsg.shapes._inference import Contradiction, Inference
from tfmsg.shapes._rules.elementwise import BROADCASTING_OPS
from tfmsg.shapes._sizes import UNKNOWN, Dim, Dims, Size, are_compatible, describe, product
from tfmsg.shapes._strided import strided_index
from tfmsg.tensors import TensorShape

# A freed size is tried at this multiple of the old one, which keeps it divisible by every stride.
_GROWTH = 11


class HeldSize(NamedTuple):
    """A node that holds an old size.

    Attributes:
        found: The node, and how it holds the size.
        free_target: For a Reshape that keeps the rows of its input, a shape that does so for any
            number of rows.
    """

    found: Contradiction
    free_target: tuple[int, ...] | None = None


def find_held_size(
    graph: Graph, changes: Mapping[Value, tuple[TensorShape, TensorShape]]
) -> HeldSize | None:
    """Return the first node that holds a size which an input no longer has, and the reason.

    Args:
        graph: The graph. Its recorded shapes are ignored.
        changes: The old and the new shape of each input whose shape changes.
    """
    before, after, old_sizes = {}, {}, set()
    for value, (old, new) in changes.items():
        if old.dims is None or new.rank not in (None, old.rank):
            continue
        pairs = list(zip(old.dims, new.dims or [None] * len(old.dims), strict=True))
        old_sizes |= {was for was, now in pairs if was is not None and was != now}
        before[value] = TensorShape([now if was is None else was for was, now in pairs])
        after[value] = TensorShape([_trial_size(was, now) for was, now in pairs])
    if not old_sizes:
        return None
    runs = infer(graph, before, recorded=False), infer(graph, after, recorded=False)
    return _search(*runs, old_sizes, {value.producer for value in before})


def _trial_size(old: int | None, new: int | None) -> int | None:
    return max(old, 1) * _GROWTH if new is None and old is not None else new


def _search(
    old: Inference, new: Inference, old_sizes: set[int], affected: set[Node]
) -> HeldSize | None:
    """Compare what follows from the `affected` nodes in one body, and in the functions it runs."""
    for node in sorted_nodes(new.graph):
        if affected.isdisjoint(sources(node)) or node in new.dead:
            continue
        affected.add(node)
        if node in old.dead or node in old.failures:
            continue
        comparison = _Comparison(node, old, new, old_sizes)
        if failure := new.failures.get(node):
            tried = Contradiction(failure.node, f"{failure.reason} (in a trial at another size)")
            return HeldSize(tried, _free_target(comparison) if node.op == "Reshape" else None)
        if reason := comparison.find_reason():
            return HeldSize(Contradiction(node, reason))
        old_bodies = {body.graph: body for body in old.calls.get(node, ())}
        for body in new.calls.get(node, ()):
            arguments = {value.producer for value in body.graph.arguments}
            old_body = old_bodies.get(body.graph)
            if old_body and (found := _search(old_body, body, old_sizes, arguments)):
                return found
    return None


class _Tensor(NamedTuple):
    """What is known of one tensor at the old sizes, and at the new ones."""

    old: Fact
    new: Fact

    @property
    def changed(self) -> dict[int, Dim]:
        """The old size of each axis that has changed."""
        old, new = self.old.shape, self.new.shape
        if old is None or new is None or len(old) != len(new):
            return {}
        return {axis: size for axis, size in enumerate(old) if _differ(size, new[axis])}

    @property
    def fixed(self) -> Dims:
        """The elements of a small tensor, with UNKNOWN for each that is not the same both times."""
        pairs = zip(self.old.items or (), self.new.items or (), strict=False)
        return tuple(old if old == new else UNKNOWN for old, new in pairs)


def _differ(old: Dim, new: Dim) -> bool:
    """Compare sizes from two inferences. Each has symbols of its own, so only factors compare."""
    if isinstance(old, Size) and isinstance(new, Size):
        return old.factor != new.factor
    return old != new


class _Comparison(Attributes):
    """One node at the old sizes and at the new ones."""

    def __init__(self, node: Node, old: Inference, new: Inference, old_sizes: set[int]) -> None:
        self.node, self.stated, self.bound = node, node.proto.attr, NO_ATTRS
        self.old, self.new, self.old_sizes = old, new, old_sizes
        self.inputs = [self.tensor(value) for value in inputs_of(node)]

    def tensor(self, value: Value) -> _Tensor:
        return _Tensor(self.old.fact(value), self.new.fact(value))

    @property
    def result(self) -> _Tensor:
        return self.tensor(output(self.node))

    def find_reason(self) -> str | None:
        """Return how the node holds an old size, or None if it does not."""
        for check in (_CHECKS.get(self.node.op, _stated_size), _trip_count, _list_elements):
            try:
                if reason := check(self):
                    return reason
            except (Undecided, IndexError, ValueError):  # A malformed node, which `check` reports.
                continue
        return None


_Check = Callable[[_Comparison], str | None]
_CHECKS: dict[str, _Check] = {}


def _checks(ops: str) -> Callable[[_Check], _Check]:
    """Return a decorator that registers the check of these ops, separated by spaces."""

    def register(check: _Check) -> _Check:
        _CHECKS.update(dict.fromkeys(ops.split(), check))
        return check

    return register


@_checks("Reshape")
def _reshape(c: _Comparison) -> str | None:
    source, target = c.inputs[0], c.inputs[1].fixed
    if source.new.shape is None:  # After an op without a rule, any axis may have changed.
        holds = not c.old_sizes.isdisjoint(target)
    elif -1 in target:
        holds = not all(_wildcard_takes(c, axis, target.index(-1)) for axis in source.changed)
    else:  # Inference cannot count elements where other sizes are unknown.
        holds = bool(source.changed and target) and UNKNOWN not in target
    return f"reshapes to {describe(target)}" if holds else None


def _wildcard_takes(c: _Comparison, axis: int, wildcard: int) -> bool:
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


def _free_target(c: _Comparison) -> tuple[int, ...] | None:
    """Return a Reshape's target with -1 for the number of rows, if only that can be the old size.

    Each row is then reshaped just as before, which is how Keras flattens a batch.
    """
    target = c.inputs[1].fixed
    sizes = [size for size in target if isinstance(size, int) and size > 0]
    if len(sizes) != len(target) or len(sizes) < 2:
        return None
    rows, *rest = sizes
    keeps_rows = c.inputs[0].changed == {0: rows} and rows in c.old_sizes
    return (-1, *rest) if keeps_rows and rest[0] != rows else None


def _divides(divisor: Dim, size: Dim) -> bool:
    return divisor != 0 and size % divisor == 0


@_checks("Squeeze")
def _squeeze(c: _Comparison) -> str | None:
    source = c.inputs[0]
    new_sizes = [(source.new.shape or ())[axis] for axis in source.changed]
    if c.numbers("squeeze_dims") or 1 not in (*source.changed.values(), *new_sizes):
        return None
    users = list(output(c.node).consumers)
    for user in users:
        if user.op not in SAME_SHAPE_OPS | RETURN_OPS:
            return f"drops every axis of size 1, and {user.name!r} counts on the rank that is left"
        if user.op in SAME_SHAPE_OPS:
            users += output(user).consumers
    return None


@_checks("Slice")
def _slice(c: _Comparison) -> str | None:
    begin, sizes = c.inputs[1].fixed, c.inputs[2].fixed
    for axis, size in c.inputs[0].changed.items():
        start, length = (each[axis] if each else UNKNOWN for each in (begin, sizes))
        part = slice(start, None if length == -1 else start + length)
        if isinstance(size, int) and (length == size or _may_rest_on_size(part, size)):
            return f"slices axis {axis} at constant places that may rest on its size, {size}"
    return None


@_checks("StridedSlice")
def _strided_slice(c: _Comparison) -> str | None:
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
def _gather(c: _Comparison) -> str | None:
    source, indices = c.inputs[0], c.inputs[1].fixed
    if not (source.changed and indices):
        return None
    if c.node.op == "GatherNd":
        depth = (c.inputs[1].old.shape or (1,))[-1]
        taken = {i: indices[i::depth] for i in range(depth)} if isinstance(depth, int) else {}
    else:
        along = c.inputs[2].fixed[0] if c.node.op == "GatherV2" else 0
        taken = {along % len(source.old.shape or ()): indices} if isinstance(along, int) else {}
    for axis, size in source.changed.items():
        if isinstance(size, int) and size - 1 in taken.get(axis, ()):
            return f"gathers along axis {axis} as if it ended at {size}"
    return None


@_checks("Split")
def _split(c: _Comparison) -> str | None:
    source, count = c.inputs[1], c.number("num_split")
    for axis, size in source.changed.items():
        if size == count > 1 and (c.result.old.shape or ())[axis] == 1:
            return f"splits axis {axis} into {count} parts of size 1"
    return None


@_checks("AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolV2 MaxPoolWithArgmax")
def _pool(c: _Comparison) -> str | None:
    window = c.inputs[1].fixed if c.node.op == "MaxPoolV2" else c.numbers("ksize")
    for axis, size in c.inputs[0].changed.items():
        if window[axis] == size != 1 and (c.result.old.shape or ())[axis] == 1:
            return f"pools all of axis {axis} with a window of {size}"
    return None


@_checks("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def _transposed_convolution(c: _Comparison) -> str | None:
    return _fixed_result(c.inputs[2], c.result)


@_checks("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ScaleAndTranslate")
def _resize(c: _Comparison) -> str | None:
    """Upsampling by a factor leaves the same constant as resizing to a chosen size."""
    return _fixed_result(c.inputs[0], c.result)


def _fixed_result(source: _Tensor, result: _Tensor) -> str | None:
    for axis in source.changed.keys() - result.changed.keys():
        if isinstance(size := (result.new.shape or ())[axis], int):
            return f"always gives axis {axis} the size {size}"
    return None


@_checks("Assert")
def _assert(c: _Comparison) -> str | None:
    condition = c.inputs[0]
    fails = condition.new.items == (False,) and condition.old.items != (False,)
    return "asserts the old size" if fails else None


@_checks("TensorArrayScatterV3 TensorListScatter TensorListScatterV2")
def _scatter(c: _Comparison) -> str | None:
    rows = c.inputs[2 if c.node.op == "TensorArrayScatterV3" else 0]
    if 0 in rows.changed and c.inputs[1].fixed and not c.inputs[1].changed:
        return f"scatters {len(c.inputs[1].fixed)} rows"
    return None


@_checks(" ".join(BROADCASTING_OPS))
def _elementwise(c: _Comparison) -> str | None:
    return _broadcast_positions(c) or _mean_by_hand(c)


def _broadcast_positions(c: _Comparison) -> str | None:
    """Broadcasting is right for a bias, but not for what would differ from one row to the next."""
    rank = len(c.result.old.shape or ())
    grown = [axis for axis, size in c.result.changed.items() if size == 1]
    for value, operand in zip(inputs_of(c.node), c.inputs, strict=True):
        offset = rank - len(operand.old.shape or ())
        if any(axis >= offset and axis - offset not in operand.changed for axis in grown):
            for origin in _origins(c, value):
                if _is_made_for_one_position(c, origin):
                    return f"broadcasts what {origin.name!r} makes for a size of 1"
    return None


def _origins(c: _Comparison, value: Value) -> Iterator[Node]:
    """Yield the nodes from which a tensor gets its elements, as far as their shapes stay."""
    nodes, seen = [value.producer], {value.producer}
    for node in nodes:
        yield node
        if node.op == "Fill" or _is_random(node):  # The first input of these is a shape.
            continue
        mixes = node.op in BROADCASTING_OPS or node.op in ("Gather", "GatherV2")
        for source in inputs_of(node)[: 2 if mixes else 1]:
            if source.producer not in seen and not c.tensor(source).changed:
                seen.add(source.producer)
                nodes.append(source.producer)


def _is_random(node: Node) -> bool:
    return "Random" in node.op or "TruncatedNormal" in node.op


def _is_made_for_one_position(c: _Comparison, node: Node) -> bool:
    """Return whether a node counts, draws random numbers or cuts a table, for a size of 1."""
    made = c.tensor(output(node))
    shape = made.old.shape or ()
    if 1 not in shape or made.changed:
        return False
    if node.op in ("Slice", "StridedSlice"):
        table = c.tensor(inputs_of(node)[0])
        whole = table.old.shape or ()
        if table.changed or len(whole) != len(shape):
            return False
        return any(part == 1 != size for part, size in zip(shape, whole, strict=True))
    if node.op == "MatrixBandPart":
        return 1 in shape[-2:]
    if node.op == "Cumsum":
        axes = c.tensor(inputs_of(node)[1]).fixed or (UNKNOWN,)
        return isinstance(axes[0], Size) or shape[axes[0]] == 1
    return _is_random(node) or node.op in ("LinSpace", "Range")


def _mean_by_hand(c: _Comparison) -> str | None:
    total = inputs_of(c.node)[0].producer
    if total.op != "Sum" or c.node.op not in ("Div", "DivNoNan", "FloorDiv", "Mul", "RealDiv"):
        return None
    terms, sums, scale = c.tensor(inputs_of(total)[0]), c.inputs[0], c.inputs[1].fixed
    if len(scale) != 1 or isinstance(scale[0], Size) or len(terms.changed) <= len(sums.changed):
        return None
    count = product(terms.old.shape) // (product(sums.old.shape) or 1)
    if isinstance(count, Size):
        return None
    scale_of_mean = 1 / max(count, 1) if c.node.op == "Mul" else count
    if math.isclose(scale[0], scale_of_mean, rel_tol=1e-6):
        return f"divides a sum by {count}, its old number of terms"
    return None


_SIZE_ARGUMENTS = frozenset({"fft_length", "k", "num_segments", "output_shape", "shape", "size"})


def _stated_size(c: _Comparison) -> str | None:
    """Find an op that is told the old size, as TopKV2 is by `tf.sort`, and so loses the new one."""
    op = op_of(c.node)
    most_changed = max((each.changed for each in c.inputs), key=len, default={})
    if op is None or not op.output_arg or len(c.result.changed) >= len(most_changed):
        return None
    old_sizes = {*c.old_sizes, *most_changed.values()}
    for argument, given in zip(op.input_arg, c.inputs, strict=False):
        if argument.name in _SIZE_ARGUMENTS and not old_sizes.isdisjoint(given.fixed):
            return f"has the {argument.name} {describe(given.fixed)}"
    return None


def _trip_count(c: _Comparison) -> str | None:
    """Find a loop that went through a whole axis or list, and still runs as often as before."""
    trips = c.old.trips.get(c.node)
    if not isinstance(trips, int) or c.new.trips.get(c.node) != trips:
        return None
    for each in c.inputs:
        old, new = each.old.content, each.new.content
        is_list = isinstance(old, Elements) and isinstance(new, Elements)
        if trips in each.changed.values() or (is_list and _differ(old.length, new.length)):  # type: ignore[union-attr]
            return f"belongs to a loop whose number of trips is fixed at {trips}"
    return None


def _list_elements(c: _Comparison) -> str | None:
    """Find a tensor list that is read with the element shape that it used to have."""
    op, elements = op_of(c.node), c.inputs[0].new.content if c.inputs else None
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
