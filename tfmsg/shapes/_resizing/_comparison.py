"""Pairs two inferences of a graph: one at the old input sizes, and one at the new."""

from __future__ import annotations

from typing import NamedTuple

from tfmsg.graph import Node, Value, unchecked
from tfmsg.shapes._attrs import NO_ATTRS, NodeAttrs
from tfmsg.shapes._facts import Fact
from tfmsg.shapes._inference import Inference
from tfmsg.shapes._sizes import UNKNOWN, Dim, Dims, Size

TRANSPOSED_CONVOLUTIONS = (
    "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput"
)


class TensorComparison(NamedTuple):
    """One tensor's inferred shape and value, before and after the graph's inputs are resized."""

    old: Fact
    new: Fact

    @property
    def changed(self) -> dict[int, Dim]:
        """Maps each axis of this tensor that the resize changed to its size before the resize."""
        old, new = self.old.shape, self.new.shape
        if old is None or new is None or len(old) != len(new):
            return {}
        return {axis: size for axis, size in enumerate(old) if differ(size, new[axis])}

    @property
    def fixed(self) -> Dims:
        """The elements of a small tensor, with UNKNOWN for each that the resize changed."""
        pairs = zip(self.old.items or (), self.new.items or (), strict=False)
        return tuple(old if old == new else UNKNOWN for old, new in pairs)


def differ(old: Dim, new: Dim) -> bool:
    """Return whether a size differs between the inferences before and after a resize.

    An unknown size is a number times a symbol, as in 49 * batch. The two inferences use different
    symbols, so only the numbers are compared.
    """
    if isinstance(old, Size) and isinstance(new, Size):
        return old.factor != new.factor
    return old != new


class NodeComparison(NodeAttrs):
    """A node's attrs, inputs and result at the old input sizes and at the new ones.

    `old_sizes` holds the former size of every input axis that was changed.
    """

    def __init__(self, node: Node, old: Inference, new: Inference, old_sizes: set[int]) -> None:
        self.node = node
        self.stated = node.proto.attr
        self.bound = NO_ATTRS
        self.old = old
        self.new = new
        self.old_sizes = old_sizes
        self.inputs = [self.tensor(value) for value in node.inputs]

    def tensor(self, value: Value) -> TensorComparison:
        """Return a tensor's inferred shape and value both before and after the resize."""
        return TensorComparison(self.old.fact(value), self.new.fact(value))

    @property
    def result(self) -> TensorComparison:
        """The node's first output."""
        return self.tensor(unchecked.output(self.node))
