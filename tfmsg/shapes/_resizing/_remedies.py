"""Proposes new shape inputs for nodes that hard-code an old size, where the intent is clear."""

from __future__ import annotations

import math
from typing import NamedTuple

from tfmsg.graph import INTERFACE, Node, Value, message_of, unchecked
from tfmsg.schema import DataType
from tfmsg.shapes._resizing._comparison import TRANSPOSED_CONVOLUTIONS, NodeComparison
from tfmsg.shapes._sizes import Dims


class FreeShape(NamedTuple):
    """A replacement for a node's shape input that hard-codes an old size.

    Attributes:
        node: The node.
        position: Which of its inputs is the shape.
        sizes: The new shape.
        batch_of: If the op takes no -1, the tensor whose first size goes in front of `sizes`.
    """

    node: Node
    position: int
    sizes: tuple[int, ...]
    batch_of: Value | None = None


def find_remedy(c: NodeComparison, failing: Node) -> list[FreeShape]:
    """Return new shape inputs that make `c.node` work after a resize, or an empty list.

    `failing` is `c.node` itself, or the node that fails in a function that `c.node` calls.
    """
    if c.node.op == "Reshape":
        return _free_tensordot(c) or _free_rows(c)
    if c.node.op in TRANSPOSED_CONVOLUTIONS.split():
        return _free_batch(c)
    return free_lists(c) if failing.op.startswith("TensorList") else []


def _positive(sizes: Dims | None) -> tuple[int, ...]:
    """Return the sizes if all are known and positive, or else an empty tuple."""
    known = tuple(size for size in sizes or () if isinstance(size, int) and size > 0)
    return known if known == sizes else ()


def _free_rows(c: NodeComparison) -> list[FreeShape]:
    """Change a Reshape's target from `[rows, ...]` to `[-1, ...]`, if `rows` is the old batch size.

    Each row is then reshaped just as before, which is how Keras flattens a batch.
    """
    target = _positive(c.inputs[1].fixed)
    if len(target) < 2:
        return []
    rows, *rest = target
    keeps_rows = c.inputs[0].changed == {0: rows} and rows in c.old_sizes
    return [FreeShape(c.node, 1, (-1, *rest))] if keeps_rows and rest[0] != rows else []


def _free_tensordot(c: NodeComparison) -> list[FreeShape]:
    """Put -1 for the changed axis in both Reshapes of a Reshape, MatMul, Reshape chain.

    `tf.tensordot` applies a Dense layer to the last axis in this way. Rows are multiplied
    independently, so their number may change.
    """
    source = c.inputs[0]
    matrix = unchecked.output(c.node)
    shape = _positive(source.old.shape)
    if not shape or len(source.changed) != 1 or len(shape) - 1 in source.changed:
        return []
    *outer, depth = shape
    if c.inputs[1].fixed != (math.prod(outer), depth) or not matrix.uses:
        return []
    free_outer = [-1 if axis in source.changed else size for axis, size in enumerate(outer)]
    remedy = [FreeShape(c.node, 1, (-1, depth))]
    for user, position in matrix.uses:
        if user.op != "MatMul" or position != 0 or user.attrs["transpose_a"]:
            return []
        if c.tensor(user.inputs[-1]).changed or not unchecked.output(user).uses:
            return []
        for reshape in unchecked.output(user).consumers:
            if reshape.op != "Reshape":
                return []
            target = _positive(c.tensor(reshape.inputs[-1]).fixed)
            if not target or list(target[:-1]) != outer:
                return []
            remedy.append(FreeShape(reshape, 1, (*free_outer, target[-1])))
    return remedy


def _free_batch(c: NodeComparison) -> list[FreeShape]:
    """Take a transposed convolution's output batch size from its input, which it must equal."""
    sizes = _positive(c.inputs[0].fixed)
    if len(sizes) < 4 or c.inputs[2].changed != {0: sizes[0]}:
        return []
    return [FreeShape(c.node, 0, sizes[1:], batch_of=c.node.inputs[2])]


def free_lists(c: NodeComparison) -> list[FreeShape]:
    """Propose -1 for each size from before the resize in a TensorList op's `element_shape`.

    The nodes that produce the op's input lists get the same change. That is safe because an element
    that has been written keeps its own shape, whatever `element_shape` says.
    """
    graph = c.node.graph
    if graph.name is not None and INTERFACE in message_of(graph).attr:
        # Leave a function with `api_implements` alone: Grappler may swap in another implementation,
        # such as cuDNN's, which would not have the edit.
        return []
    lists = [value.producer for value in c.node.inputs if value.dtype == DataType.DT_VARIANT]
    remedy = []
    for node in dict.fromkeys([c.node, *lists]):
        op = node.op_def
        names = [argument.name for argument in op.input_arg] if op else []
        if "element_shape" not in names[: len(node.inputs)]:
            continue
        position = names.index("element_shape")
        stated = c.tensor(node.inputs[position]).fixed
        sizes = [size if isinstance(size, int) else -1 for size in stated]
        if not c.old_sizes.isdisjoint(sizes):
            free = tuple(-1 if size in c.old_sizes else size for size in sizes)
            remedy.append(FreeShape(node, position, free))
    return remedy
