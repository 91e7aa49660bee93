"""Hold the values of constants while a graph is simplified, and budget the bytes for new ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from tfmsg import tensors
from tfmsg.errors import Error
from tfmsg.graph import OUTPUT_SHAPES, Graph, Node, unchecked
from tfmsg.schema import DataType, pb

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"

LARGE_BYTES = 2048
"""Shape inference reads no constant larger than this, so larger ones can be held aside."""


class Constants:
    """Reads and writes Const nodes, and keeps the main graph's large values outside the GraphDef.

    protobuf frees no memory until a whole message is freed, so writing each new version of a weight
    into the graph would keep all the versions. The node of such a Const has only a type and a
    shape, and `aside` maps it to its value or to a function that reads the value.

    `room` is the budget for new constants: the bytes by which the graph has shrunk so far.
    """

    def __init__(self) -> None:
        self.aside: dict[Node, Array | Callable[[], Array]] = {}
        self.room = 0

    def read(self, node: Node) -> Array | None:
        """Return the value of a Const, or None if it is another node or cannot be an array."""
        if node.op != "Const":
            return None
        if (held := self.aside.get(node)) is not None:
            return held() if callable(held) else held
        try:
            return unchecked.output(node).constant
        except Error:  # An invalid Const is left unchanged, for TensorFlow to report.
            return None

    def size(self, node: Node) -> int:
        """Return about how many bytes a node takes in the file."""
        size = node.proto.ByteSize()
        if node in self.aside:
            attrs = node.proto.attr
            count = math.prod(dim.size for dim in attrs[OUTPUT_SHAPES].list.shape[0].dim)
            size += count * DataType(attrs["dtype"].type).size
        return size

    def forget(self, node: Node) -> None:
        """Account for a node that is about to be removed or changed.

        Its size is added to `room`, the number of bytes that new constants may take without making
        the file larger. If it is a Const whose array is kept in `aside`, that array is dropped.
        """
        self.room += self.size(node)
        self.aside.pop(node, None)

    def hand_over(self, new: Node, node: Node) -> None:
        """Account for `node` taking over the op and attrs of `new`, which is about to happen.

        A Const value that is held outside the GraphDef moves from `new` to `node`. If `new` is not
        a Const, its size is taken from `room`, the number of bytes left for new constants.
        """
        if new in self.aside:
            self.aside[node] = self.aside.pop(new)
        elif new.op != "Const":  # `add` already took a Const's bytes from the budget.
            self.room -= self.size(new)

    def add(
        self,
        graph: Graph,
        name: str,
        array: Array,
        after: Iterable[Node] = (),
        *,
        compact: bool = False,
    ) -> Node:
        """Add a Const that waits for the nodes in `after`, under this name or the next free one."""
        node = unchecked.add(graph, pb.NodeDef(name=name))
        self.room -= self.size(node)
        self.write(node, array, after, compact=compact)
        return node

    def write(
        self, node: Node, array: Array, after: Iterable[Node] = (), *, compact: bool = False
    ) -> None:
        """Turn a node into a Const. With `compact`, all elements are equal and one is stored."""
        self.forget(node)
        dtype = tensors.as_data_type(array.dtype)
        _make_empty_constant(node, dtype)
        unchecked.set_inputs(node, (), after)
        if not compact and dtype.size and array.nbytes > LARGE_BYTES and node.graph.name is None:
            # A read-only array may be a view of a checkpoint's file, which can change later.
            self.hold(node, dtype, array.shape, array if array.flags.writeable else array.copy())
        else:
            value = array.reshape(-1)[:1] if compact else array
            tensors.write_tensor(value, node.proto.attr["value"].tensor, dtype, array.shape)
        self.room -= self.size(node)

    def hold(
        self, node: Node, dtype: DataType, shape: Iterable[int], value: Array | Callable[[], Array]
    ) -> None:
        """Turn a node of the main graph into a Const whose value is kept outside the GraphDef.

        The value stays in the dict `aside` until `write_all` puts it into the node.
        """
        _make_empty_constant(node, dtype)
        tensors.write_shape(tuple(shape), node.proto.attr[OUTPUT_SHAPES].list.shape.add())
        self.aside[node] = value

    def write_all(self) -> None:
        """Write each value that was kept outside the GraphDef into its Const node."""
        while self.aside:
            node, held = self.aside.popitem()
            del node.proto.attr[OUTPUT_SHAPES]
            value = held() if callable(held) else held
            tensors.write_tensor(value, node.proto.attr["value"].tensor)


def _make_empty_constant(node: Node, dtype: DataType) -> None:
    node.proto.attr.clear()
    unchecked.set_op(node, "Const", dtype=dtype)
