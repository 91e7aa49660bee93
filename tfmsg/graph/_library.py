"""The functions of a graph, and the one place where its ops are looked up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from google.protobuf.message import Message

from tfmsg import messages
from tfmsg._wording import suggestion
from tfmsg.errors import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
)
from tfmsg.graph._op_layout import OpLayout
from tfmsg.graph._references import node_references
from tfmsg.graph._walk import retain
from tfmsg.graph.unchecked import note_change
from tfmsg.ops import OpRegistry, Ops, describe_node, find_op
from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._interface import Keeper
    from tfmsg.graph._node import Node
    from tfmsg.shapes import ShapeTracker


PRODUCER = 2474
"""The GraphDef version of the TensorFlow whose ops are built in."""

FIRST_WITH_FUNCTIONS = 12
"""The first GraphDef version whose readers know functions."""


class Library(Mapping[str, "Graph"]):
    """The mapping `graph.functions`: each function's body by name, read on first use."""

    def __init__(self, root: Graph, message: pb.GraphDef | pb.FunctionDef, ops: Ops) -> None:
        self._root, self._ops = root, ops
        # A FunctionDef that is opened on its own has no GraphDef, so it gets an empty one.
        empty = pb.GraphDef(versions=pb.VersionDef(producer=PRODUCER))
        self._graph_def = message if isinstance(message, pb.GraphDef) else empty
        self._bodies: dict[str, Graph] = {}
        # Call nodes that were edited, or whose function was. Before the graph is written, each is
        # checked against its function's signature.
        self._unchecked_calls: dict[Node, None] = {}
        # Edited stateful nodes, to which `connect_effects` has yet to add control edges.
        self._new_state: dict[Node, None] = {}
        self._shapes: ShapeTracker | None = None
        self._keeper: Keeper | None = None
        self._index()

    def _index(self) -> None:
        """Index the functions in the library's message, and clear the caches built on them."""
        functions = {f.signature.name: f for f in self._graph_def.library.function}
        bodies = self._bodies.items()
        self._bodies = {name: body for name, body in bodies if functions.get(name) is body._message}
        self._functions = functions
        self._signatures: dict[str, pb.OpDef | None] = {}
        self._layouts: dict[str, OpLayout] = {}
        self._callers: dict[str, dict[Node, None]] | None = None
        # The nodes edited since the last call of `take_changes`, or None if any node may have
        # changed.
        self._changed: dict[Node, None] | None = None

    def __len__(self) -> int:
        return len(self._functions)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._functions))

    def __contains__(self, name: object) -> bool:
        return name in self._functions

    def __getitem__(self, name: str) -> Graph:
        if name not in self._bodies:
            if name not in self._functions:
                advice = suggestion(str(name), self._functions)
                raise NotFoundError(f"the library has no function named {name!r}.{advice}")
            body = object.__new__(type(self._root))
            body._read(self._functions[name], self)
            # If another thread has read this function meanwhile, keep that thread's Graph.
            self._bodies.setdefault(name, body)
        return self._bodies[name]

    def add(self, function: messages.FunctionDef | Message) -> Graph:
        """Add a copy of a function, and return its body.

        Args:
            function: A FunctionDef, such as one from a FunctionBuilder.
        """
        given = messages.unwrap(pb.FunctionDef, function)
        name = given.signature.name
        if self._root._function is not None:
            raise FailedPreconditionError("a lone function has no library; add both to a Graph()")
        if not name:
            raise InvalidArgumentError("a function needs a name")
        if name in self._functions or name in OpRegistry():
            raise AlreadyExistsError(f"a function or an op is already named {name!r}")
        # Build a throwaway Graph from the function, which raises if the function is malformed.
        object.__new__(type(self._root))._read(given, self)
        self._graph_def.library.function.append(given)
        self._functions[name] = self._graph_def.library.function[-1]
        self._signatures.pop(name, None)
        self._layouts.pop(name, None)
        body = self[name]
        for node in body._nodes:
            self._note_calls(node)
        # Invalidate cached shapes: an existing node may already name the function that was just
        # added.
        note_change(body._control_result)
        versions = self._graph_def.versions
        versions.min_consumer = max(versions.min_consumer, FIRST_WITH_FUNCTIONS)
        return body

    def __delitem__(self, name: str) -> None:
        """Remove a function that no node names, and the gradient entries that mention it."""
        body = self[name]
        for node in self._calls_of(name):
            if node._graph is not body:
                place = describe_node(node._name, node._op)
                raise FailedPreconditionError(f"cannot remove {name!r}: {place} names it")
        library = self._graph_def.library
        retain(library.function, lambda function: function.signature.name != name)
        retain(
            library.gradient, lambda entry: name not in (entry.function_name, entry.gradient_func)
        )
        retain(library.registered_gradients, lambda entry: entry.gradient_func != name)
        self._index()

    def __repr__(self) -> str:
        return f"<functions {list(self)}>"

    def _signature(self, op: str) -> pb.OpDef | None:
        """Return the signature of a function or an op, or None if it is unknown."""
        if op not in self._signatures:
            try:
                self._signatures[op] = self._require(op)
            except NotFoundError:
                self._signatures[op] = None
        return self._signatures[op]

    def _layout(self, op: str) -> OpLayout:
        """Return the OpLayout (attr defaults and output types) of an op or a function.

        An op's is cached. A function's is rebuilt each time, since its signature may be edited.
        """
        if op in self._layouts:
            return self._layouts[op]
        layout = OpLayout(self._signature(op))
        return layout if op in self._functions else self._layouts.setdefault(op, layout)

    def _require(self, op: str) -> pb.OpDef:
        """Return the signature of a function or an op, or raise."""
        if op in self._functions:
            return self._functions[op].signature
        known = self._signatures.get(op)
        if known is not None and self._ops is None:  # The built-in ops never change.
            return known
        if (signature := find_op(op, self._ops)).name != op:
            raise NotFoundError(f"no op is named {op!r}: the one given is {signature.name!r}")
        if signature is not known:
            self._signatures[op] = signature
            self._layouts.pop(op, None)
        return signature

    def _calls_of(self, name: str) -> list[Node]:
        """Return the nodes, in the graph or any function, that refer to the function `name`.

        The first call loads every function, to build an index of callers.
        """
        if name not in self._functions:
            return []
        if self._callers is None:
            nodes = [node for body in self._root.bodies() for node in body._nodes]
            self._callers = {}
            for node in nodes:
                self._note_calls(node)
        return [
            node
            for node in self._callers.get(name, ())
            if node in node._graph and any(r.name == name for r in node_references(node._proto))
        ]

    def _note_calls(self, node: Node) -> None:
        """Add a new or changed node to the index of each function's callers."""
        if self._callers is not None:
            for reference in node_references(node._proto):
                self._callers.setdefault(reference.name, {})[node] = None
