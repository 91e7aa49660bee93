"""What is known of a node and its tensors at the old sizes, and at the new ones."""

from __future__ import annotations

from typing import NamedTuple

from tfmsg.graph import Node, Value, unchecked
from tfmsg.shapes._attrs import NO_ATTRS, Attributes
from tfmsg.shapes._facts import Fact
from tfmsg.shapes._inference import Inference
from tfmsg.shapes._sizes import UNKNOWN, Dim, Dims, Size

TRANSPOSED_CONVOLUTIONS = (
    "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput"
)


class Tensor(NamedTuple):
    """What is known of one tensor at the old sizes, and at the new ones."""

    old: Fact
    new: Fact

    @property
    def changed(self) -> dict[int, Dim]:
        """The old size of each axis that has changed."""
        old, new = self.old.shape, self.new.shape
        if old is None or new is None or len(old) != len(new):
            return {}
        return {axis: size for axis, size in enumerate(old) if differ(size, new[axis])}

    @property
    def fixed(self) -> Dims:
        """The elements of a small tensor, with UNKNOWN for each that is not the same both times."""
        pairs = zip(self.old.items or (), self.new.items or (), strict=False)
        return tuple(old if old == new else UNKNOWN for old, new in pairs)


def differ(old: Dim, new: Dim) -> bool:
    """Compare sizes from two inferences. Each has symbols of its own, so only factors compare."""
    if isinstance(old, Size) and isinstance(new, Size):
        return old.factor != new.factor
    return old != new


class Comparison(Attributes):
    """One node at the old sizes and at the new ones."""

    def __init__(self, node: Node, old: Inference, new: Inference, old_sizes: set[int]) -> None:
        self.node, self.stated, self.bound = node, node.proto.attr, NO_ATTRS
        self.old, self.new, self.old_sizes = old, new, old_sizes
        self.inputs = [self.tensor(value) for value in node.inputs]

    def tensor(self, value: Value) -> Tensor:
        return Tensor(self.old.fact(value), self.new.fact(value))

    @property
    def result(self) -> Tensor:
        return self.tensor(unchecked.output(self.node))
