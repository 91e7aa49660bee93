"""The terms in which `ModelState` tells where a variable, a table or an asset gets its value.

An `Origin` is a checkpoint's tensor, an asset's path, a constant, a table's writes, or the result
of ops. `LoaderGraph` and `written_by` tell which nodes a loader runs, and what those nodes change.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from tfmsg.graph import (
    CallFrame,
    Graph,
    NestedNode,
    NestedValue,
    Node,
    Value,
    refuse_missing,
    shared_name,
    string_attr,
    upstream,
)
from tfmsg.ops import (
    IDENTITY_OPS,
    TABLE_OPS,
    TABLE_READ_OPS,
    VARIABLE_OPS,
    VARIABLE_READ_OPS,
    producer,
    takes_reference,
)
from tfmsg.schema import pb


class Restored(NamedTuple):
    """A tensor of the checkpoint.

    Attributes:
        key: Its key.
        dtype: The type that it is read as.
        part: Empty, or its whole shape and the slice that is read, as in "6 2 0,3:-".
        new_shape: The shape that `Saver(reshape=True)` gives it after reading.
    """

    key: str
    dtype: int
    part: str = ""
    new_shape: tuple[int, ...] | None = None


class AssetPath(NamedTuple):
    """The path of a file in assets/, which a loader feeds."""

    filename: str


class ConstValue(NamedTuple):
    """The value of a Const."""

    tensor: pb.TensorProto


class Computed(NamedTuple):
    """A value that ops compute, which cannot be known without running them.

    Attributes:
        reason: Why the value is unknown, worded to follow a name: "gets its value from ...".
        value: The tensor that the variable or the table is given, if there is just one.
    """

    reason: str
    value: NestedValue | None = None


class TableWrite(NamedTuple):
    """A node that fills a table or inserts into it, and the origins of its other inputs."""

    node: pb.NodeDef
    origins: tuple[Origin, ...]


class TableContent(NamedTuple):
    """The writes that loading makes to a table, in their order."""

    writes: tuple[TableWrite, ...]


Origin: TypeAlias = Restored | AssetPath | ConstValue | Computed | TableContent


class StateItem(NamedTuple):
    """A variable, a table or an asset.

    Attributes:
        kind: Which of the three it is.
        node: The node that makes its handle, or that is fed its path.
        origin: What it holds after loading, or None if loading gives it nothing.
        is_served: False if sessions and servers leave a variable without a value. Its origin is
            then what `tf.saved_model.load` gives it.
    """

    kind: Literal["variable", "table", "asset"]
    node: Node
    origin: Origin | None
    is_served: bool = True


class RestoreStep(NamedTuple):
    """A variable or a table, and the tensors that `op` restores it from.

    `handle` is its tensor in the main graph, or None if the op takes no such tensor first.
    """

    handle: Value | None
    op: str
    tensors: tuple[Restored, ...]


ResourceId: TypeAlias = tuple[str, str]
"""A resource's container and shared name. Nodes that have the same one make the same resource."""


class LoaderGraph:
    """The main graph as a loader runs it. `root` is the call frame of the main graph itself."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.root = CallFrame(graph)

    def nodes_run_for(self, targets: Iterable[Node]) -> list[NestedNode]:
        """Return the nodes that run to compute `targets`, including those in called functions."""
        needed = upstream(targets)
        refuse_missing(needed)
        return list(self.root.walk(sorted(needed, key=self._positions.__getitem__)))

    @functools.cached_property
    def _positions(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self._graph)}

    def producers(self, names: Iterable[str]) -> list[Node]:
        """Return the nodes behind these names of tensors or ops. Empty names are skipped."""
        return [self._graph[producer(name)] for name in names if name]


def resource_id(node: NestedNode) -> ResourceId:
    """Return the container and the shared name of the resource that a node makes."""
    attrs = node.node.proto.attr
    name = string_attr(attrs, "shared_name") and shared_name(node.node.proto)
    return string_attr(attrs, "container"), name or node.name


def written_by(node: NestedNode) -> Iterator[NestedNode]:
    """Yield the variables and tables that a node may change."""
    is_reader = node.op in VARIABLE_READ_OPS or node.op in TABLE_READ_OPS
    if is_reader or node.op in IDENTITY_OPS or node.frame.enter(node.node):
        return
    op = node.node.op_def
    for position, value in enumerate(node.inputs):
        is_reference = takes_reference(op, position)
        # Assign outputs the variable reference that it takes, so follow it back to the variable.
        # Any other op that takes a reference is assumed to write to it.
        holder = value.source(IDENTITY_OPS | {"Assign"} if is_reference else IDENTITY_OPS).producer
        is_handle = holder.op == "VarHandleOp" or holder.op in TABLE_OPS
        if is_handle or (is_reference and holder.op in VARIABLE_OPS):
            yield holder
