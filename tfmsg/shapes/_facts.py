"""Facts: the knowledge that inference has of one tensor.

A Fact has a shape, the elements of a small tensor, and the content of a handle or a tensor list.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmsg.schema import DataType, pb
from tfmsg.shapes._sizes import UNKNOWN, Dim, Shape, common, from_proto, product

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tfmsg.graph import Node

# For each dtype whose values inference tracks: its name in NumPy, its format code in `struct`, and
# the TensorProto field that holds its values.
_TYPES: dict[int, tuple[str, str, str]] = {
    DataType.DT_INT32: ("int32", "i", "int_val"),
    DataType.DT_INT64: ("int64", "q", "int64_val"),
    DataType.DT_BOOL: ("bool", "?", "bool_val"),
    DataType.DT_FLOAT: ("float32", "f", "float_val"),
    DataType.DT_DOUBLE: ("float64", "d", "double_val"),
}

MAX_ITEMS = {"int32": 256, "int64": 256, "bool": 256, "float32": 8, "float64": 8}
"""The largest tensors whose elements are followed. Floats give shapes only as scales and limits."""


class Resource(NamedTuple):
    """The target of a handle, such as a variable or a queue: its node, and the shapes it stores."""

    node: Node | None
    shapes: tuple[Shape, ...]


class Elements(NamedTuple):
    """The content of a tensor list or a TensorArray.

    Attributes:
        length: How many elements it has.
        declared: The shape that every element must have.
        written: The shape that all elements written so far share. Empty if there are none.
        node: For a TensorArray, the node that made it.
    """

    length: Dim
    declared: Shape
    written: tuple[Shape, ...] = ()
    node: Node | None = None

    def with_written(self, *shapes: Shape) -> Elements:
        """Return this description of a tensor list, updated for writes of elements of `shapes`."""
        every = self.written + shapes
        return self._replace(written=(functools.reduce(common, every),) if every else ())


class Recipe(NamedTuple):
    """How to compute a constant tensor: as output `port` of `node`, from these inputs."""

    node: Node
    port: int
    inputs: Sequence[Fact]


class Fact:
    """The inferred properties of a tensor. An op such as Identity outputs its input's own Fact.

    Attributes:
        shape: Its sizes, each an int or a Size. None if the rank is unknown.
        items: If it is small, maybe its elements in row-major order, each a number or a Size.
        dtype: NumPy's name for the type of `items`.
        content: What it refers to, if it is a handle or a list.
        constant: The Const node that makes it, if one does.
        recipe: How to compute it, if it follows from constants but its `items` are not known.
    """

    items: tuple[Any, ...] | None = None
    dtype = ""
    content: Resource | Elements | None = None
    constant: Node | None = None
    recipe: Recipe | None = None

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def __repr__(self) -> str:
        return f"Fact({self.shape}, items={self.items}, content={self.content})"


def constant_fact(node: Node, tensor: pb.TensorProto) -> Fact:
    """Return the shape of a Const node's tensor, and its elements if it is small, as a Fact."""
    # `read_tensor` is avoided, because it needs NumPy and takes ten times as long.
    shape, count = _shape_and_count(tensor.tensor_shape.SerializeToString())
    fact = Fact(shape)
    fact.constant = node
    if count is None or (dtype := tensor.dtype) not in _TYPES:
        return fact
    name, code, field = _TYPES[dtype]
    if count > MAX_ITEMS[name]:
        return fact
    if content := tensor.tensor_content:
        layout = f"<{count}{code}"
        if len(content) != struct.calcsize(layout):
            return fact
        fact.items = struct.unpack(layout, content)
    else:
        # In a TensorProto, no values mean zeros, and a short list repeats its last value.
        listed = getattr(tensor, field)[:count]
        if len(listed) < count:
            filler = listed[-1] if listed else struct.unpack_from(code, bytes(8))[0]
            listed += [filler] * (count - len(listed))
        fact.items = tuple(listed)
    fact.dtype = name
    return fact


@functools.lru_cache(4096)
def _shape_and_count(data: bytes) -> tuple[Shape, int | None]:
    """Parse a TensorShapeProto. Return the shape, and its number of elements if that is small."""
    count = product(shape := from_proto(pb.TensorShapeProto.FromString(data)))
    return shape, count if isinstance(count, int) and count <= max(MAX_ITEMS.values()) else None


def followed_type(dtype: int) -> str:
    """Return NumPy's name for a dtype, or "" if inference does not track values of that dtype."""
    return _TYPES[dtype][0] if dtype in _TYPES else ""


def with_items(shape: Shape, items: tuple[Any, ...] | None, dtype: str) -> Fact:
    """Return a Fact (what inference knows of a tensor) with this shape and these elements."""
    fact = Fact(shape)
    if items is not None and dtype:
        fact.items = items
        fact.dtype = dtype
    return fact


def holding(content: Resource | Elements | None, shape: Shape = ()) -> Fact:
    """Describe a resource handle or a TensorList tensor that refers to `content`."""
    fact = Fact(shape)
    fact.content = content
    return fact


def with_shape(fact: Fact, shape: Shape) -> Fact:
    """Return a copy of `fact` (what inference knows of a tensor) with its shape set to `shape`."""
    if shape == fact.shape:
        return fact
    result = with_items(shape, fact.items, fact.dtype)
    result.content = fact.content
    return result


def either(a: Fact, b: Fact) -> Fact:
    """Return what is known of a tensor that may be `a` or `b`: only what the two share."""
    if a is b:
        return a
    shape = common(a.shape, b.shape)
    content = _either_content(a.content, b.content)
    items = None
    # Float values are not merged, because == cannot tell 0.0 from -0.0 and fails for NaN.
    if a.shape == b.shape and a.items and b.items and not a.dtype.startswith("float"):
        items = common(a.items, b.items)
    result = with_items(shape, items, a.dtype)
    result.content = content
    return result


def widened(start: Fact, before: Fact, after: Fact) -> Fact:
    """Relax what is known of a loop variable, to cover it `before` and `after` one iteration.

    Return `before` itself if nothing changed, which is how callers detect the fixed point.

    `start` describes the variable's initial value. If the loop changes the variable, and `start`
    has an unknown rank or is a constant, the result is never the object `start`: two tensors that
    share one Fact object are taken to have the same shape or value.
    """
    joined = either(before, after)
    if before is start and (before.shape is None or before.constant or before.recipe):
        return joined
    known = before.shape, before.items, before.content
    return before if (joined.shape, joined.items, joined.content) == known else joined


def _either_content(
    a: Resource | Elements | None, b: Resource | Elements | None
) -> Resource | Elements | None:
    if isinstance(a, Elements) and isinstance(b, Elements) and a.node is b.node:
        length = a.length if a.length == b.length else UNKNOWN
        declared = common(a.declared, b.declared)
        return a.with_written(*b.written)._replace(length=length, declared=declared)
    if isinstance(a, Resource) and isinstance(b, Resource) and len(a.shapes) == len(b.shapes):
        return Resource(
            a.node if a.node is b.node else None, tuple(map(common, a.shapes, b.shapes))
        )
    return None


def fact_of(array: NDArray[Any]) -> Fact:
    """Return the Fact of an array: its shape, and its elements if the array is small."""
    is_small = array.size <= MAX_ITEMS.get(array.dtype.name, -1)
    items = tuple(array.ravel().tolist()) if is_small else None
    return with_items(array.shape, items, array.dtype.name)
