"""Walk a GraphDef's messages, from the graph through every function that it can reach.

The walk is breadth first, so it enters each function once, by a shortest call path. It needs no
Graph, which makes it the cheap way to read a whole model.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tfmsg import messages
from tfmsg._wording import suggestion
from tfmsg.errors import NotFoundError
from tfmsg.graph._references import INTERFACE, Reachability, string_attr
from tfmsg.messages import view
from tfmsg.ops import producer
from tfmsg.schema import pb


class Call(NamedTuple):
    """One step of a call path: `node`, in the function `caller`, leads to `callee`.

    `caller` is None for the top-level graph. `node` is None if the function itself refers to
    `callee`, for example as its gradient. `via` is "op", "gradient", "implementation", or an attr's
    path such as "branches[1]" or "f.key_func".
    """

    caller: str | None
    node: str | None
    via: str
    callee: str

    def __str__(self) -> str:
        return f"{self.node or self.caller} ({self.via}) -> {self.callee}"


class Body:
    """The nodes of the graph, if `function` is None, or else of a function."""

    __slots__ = ("call", "function", "name", "nodes", "parent")

    def __init__(
        self,
        nodes: Sequence[pb.NodeDef],
        function: pb.FunctionDef | None = None,
        parent: Body | None = None,
        call: Call | None = None,
    ) -> None:
        self.nodes, self.function, self.parent, self.call = nodes, function, parent, call
        self.name = None if function is None else function.signature.name

    @property
    def path(self) -> tuple[Call, ...]:
        """The chain of calls from the graph to this body, computed on demand to save memory."""
        calls, body = [], self
        while body.call and body.parent:
            calls.append(body.call)
            body = body.parent
        return tuple(reversed(calls))


class Visit:
    """A node found by the walk, with its `function` (None in the graph) and call `path`."""

    __slots__ = ("_body", "_node", "_with_weights", "function")

    def __init__(
        self, node: pb.NodeDef, body: Body, with_weights: Callable[[pb.NodeDef], pb.NodeDef] | None
    ) -> None:
        self._node, self._with_weights = node, with_weights
        self.function, self._body = body.name, body

    @property
    def name(self) -> str:
        """The node's name."""
        return self._node.name

    @property
    def op(self) -> str:
        """The node's op."""
        return self._node.op

    @property
    def node(self) -> messages.NodeDef:
        """The NodeDef, read-only. Weights that were left in the model's file are read now."""
        return view(
            messages.NodeDef, self._with_weights(self._node) if self._with_weights else self._node
        )

    @property
    def path(self) -> tuple[Call, ...]:
        """The calls that lead from the graph to the node's function."""
        return self._body.path

    def __repr__(self) -> str:
        place = "" if self.function is None else f" in {self.function!r}"
        return f"<Visit {self.name!r} ({self.op}){place}>"


def bodies(
    nodes: Sequence[pb.NodeDef],
    library: pb.FunctionDefLibrary,
    roots: Iterable[str] = (),
    *,
    gradients: bool = True,
    unused: bool = False,
) -> Iterator[Body]:
    """Yield a Body for `nodes`, then one for each function that they or `roots` can reach.

    A Body is searched for calls only after it was yielded. So the caller may edit or replace its
    `nodes`, and the walk follows the calls in the edited nodes.
    """
    walker = _Walker(library, gradients)
    walker.queue.append(Body(nodes))
    for name in roots:
        if name not in walker.functions:
            advice = suggestion(name, walker.functions)
            raise NotFoundError(f"the library has no function named {name!r}.{advice}")
        walker.enter(name)
    return walker.run(unused)


def keep_functions(library: pb.FunctionDefLibrary, found: Iterable[Body]) -> None:
    """Remove each function that is not among `found`, and the gradient entries that name it."""
    names = {body.name for body in found}
    retain(library.function, lambda function: function.signature.name in names)
    retain(library.gradient, lambda entry: {entry.function_name, entry.gradient_func} <= names)
    retain(library.registered_gradients, lambda entry: entry.gradient_func in names)


def nodes_by_name(nodes: Iterable[pb.NodeDef]) -> dict[str, pb.NodeDef]:
    """Return a dict of the NodeDefs by name."""
    return {node.name: node for node in nodes}


def take_upstream(nodes: dict[str, pb.NodeDef], references: Iterable[str]) -> list[pb.NodeDef]:
    """Pop and return the nodes that these input strings depend on. Missing nodes are skipped."""
    found, queue = [], list(references)
    for reference in queue:
        if (node := nodes.pop(producer(reference), None)) is not None:
            found.append(node)
            queue += node.input
    return found


def retain(messages: Any, is_wanted: Callable[[Any], bool]) -> None:
    """Remove the unwanted messages from a repeated field, in place.

    They are sorted to the end and deleted together, which copies no message.
    """
    if (wanted := sum(map(is_wanted, messages))) < len(messages):
        messages.sort(key=lambda message: not is_wanted(message))
        del messages[wanted:]


class _Walker:
    """The queue of a breadth-first walk, and the functions that it has not entered yet."""

    def __init__(self, library: pb.FunctionDefLibrary, gradients: bool) -> None:
        self.functions = {function.signature.name: function for function in library.function}
        self.queue: deque[Body] = deque()
        self._unseen = dict(self.functions)
        self._reachability = Reachability(library if gradients else None, self._by_interface)

    def enter(self, name: str, parent: Body | None = None, call: Call | None = None) -> None:
        """Queue a function, unless it was queued before."""
        if (function := self._unseen.pop(name, None)) is not None:
            self.queue.append(Body(function.node_def, function, parent, call))

    def run(self, unused: bool) -> Iterator[Body]:
        """Yield the graph and each function it reaches; with `unused`, the other functions too."""
        yield from self._drain()
        if not unused:
            return
        for name in list(self._unseen):
            self.enter(name)
            yield from self._drain()

    def _drain(self) -> Iterator[Body]:
        """Yield the queued bodies, and queue the functions that each one names."""
        while self.queue:
            body = self.queue.popleft()
            yield body
            if not self._unseen:
                continue
            edges = self._reachability.edges_from(body.nodes, body.function, self._unseen)
            for node, path, callee in edges:
                self.enter(callee, body, Call(body.name, node, via_text(path), callee))

    def _by_interface(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name, function in self.functions.items():
            groups.setdefault(string_attr(function.attr, INTERFACE), []).append(name)
        return groups


def via_text(path: tuple[str | int, ...]) -> str:
    """Spell a Reference's path as text, such as "branches[1]", for `Call.via`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".") or "op"
