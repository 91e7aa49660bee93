"""Reads a node's attrs for shape rules and kernels, with the op's defaults filled in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from tfmsg.graph import Node, default_attrs
from tfmsg.schema import pb
from tfmsg.shapes._sizes import Dim, Shape, from_proto

NO_ATTRS: Mapping[str, pb.AttrValue] = MappingProxyType({})


class Undecided(Exception):
    """Raised by a shape rule or a kernel that lacks the information to infer a node's outputs."""


class NodeAttrs:
    """Typed access to the attrs of `node`.

    `stated` holds the attrs that are written in the NodeDef. In a function's body, `bound` holds
    the attrs of the call, which give placeholder attrs their values.
    """

    node: Node
    stated: Mapping[str, pb.AttrValue]
    bound: Mapping[str, pb.AttrValue]

    def find(self, name: str) -> pb.AttrValue | None:
        """Return an attr, or None if the node does not state it and its op has no default."""
        if name not in self.stated:
            return default_attrs(self.node).get(name)
        attr = self.stated[name]
        if not attr.placeholder:
            return attr
        if attr.placeholder not in self.bound:
            raise Undecided
        return self.bound[attr.placeholder]

    def attr(self, name: str) -> pb.AttrValue:
        """Return an attr. Raise Undecided if it has no value."""
        if (attr := self.find(name)) is None:
            raise Undecided
        return attr

    def flag(self, name: str, default: bool = False) -> bool:
        """Return a bool attr, or `default` if the op has none of this name."""
        return default if (attr := self.find(name)) is None else attr.b

    def text(self, name: str, default: str = "") -> str:
        """Return a string attr, or `default` if the op has none of this name."""
        return default if (attr := self.find(name)) is None else attr.s.decode(errors="replace")

    def number(self, name: str, default: int | None = None) -> int:
        """Return an int attr, or `default` if the op has none of this name."""
        if (attr := self.find(name)) is not None:
            return attr.i
        if default is None:
            raise Undecided
        return default

    def numbers(self, name: str) -> list[int]:
        """Return a list of ints. It is empty if the op has no attr of this name."""
        return [] if (attr := self.find(name)) is None else attr.list.i[:]

    def shape_attr(self, name: str, default: Shape = None) -> Shape:
        """Return a shape attr, or `default` if the op has none of this name."""
        return default if (attr := self.find(name)) is None else from_proto(attr.shape)

    def shapes_attr(self, name: str) -> list[Shape]:
        """Return a list of shapes."""
        return [from_proto(shape) for shape in self.attr(name).list.shape]


_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def strided_index(
    attrs: NodeAttrs, begin: Sequence[Dim], end: Sequence[Dim], strides: Sequence[Dim]
) -> list[Any]:
    """Convert a StridedSlice's bounds and masks to a Python index.

    The index holds numbers, slices, None for a new axis, and an Ellipsis.
    """
    from_start, to_end, ellipsis, new_axis, shrink = map(attrs.number, _MASKS)
    index: list[Any] = []
    for position, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        bit = 1 << position
        if ellipsis & bit:
            index.append(...)
        elif new_axis & bit:
            index.append(None)
        elif shrink & bit:
            if isinstance(step, int) and step <= 0:
                raise ValueError("an axis that is dropped needs a positive stride")
            index.append(start)
        else:
            index.append(
                slice(None if from_start & bit else start, None if to_end & bit else stop, step)
            )
    return index if ... in index else [*index, ...]
