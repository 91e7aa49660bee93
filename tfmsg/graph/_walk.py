"""The one walker. It goes breadth first and enters each function once, by a shortest path."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tfmsg import messages
from tfmsg._wording import suggestion
from tfmsg.errors import NotFoundError
from tfmsg.graph._leads import Leads
from tfmsg.graph._references import INTERFACE, string_attr
from tfmsg.messages import view
from tfmsg.ops import producer
from tfmsg.schema import pb


class Call(NamedTuple):
    """One step of a call path: `node`, in the function `caller`, leads to `callee`.

    `caller` is None in the graph, and `node` where a function as a whole leads on. `via` is "op",
    "gradient", "implementation", or an attr's path such as "branches[1]" or "f.key_func".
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
        """Worked out on demand: to store each path would be quadratic in the depth."""
        calls, body = [], self
        while body.call and body.parent:
            calls.append(body.call)
            body = body.parent
        return tuple(reversed(calls))


class Visit:
    """A node's `name` and `op`, its `function` (None in the graph), and the `path` there."""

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
        """Read-only. If a model left the node's weights in its file, this reads them."""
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
    """`walk` over generated messages: first the body of `nodes`, then one for each function.

    A body is searched only after it was yielded, so a pass may edit its nodes, or set `nodes` to
    others, and the walk follows what is there then.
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
    """Remove the functions of all other bodies, and the gradient entries that mention them."""
    names = {body.name for body in found}
    retain(library.function, lambda function: function.signature.name in names)
    retain(library.gradient, lambda entry: {entry.function_name, entry.gradient_func} <= names)
    retain(library.registered_gradients, lambda entry: entry.gradient_func in names)


def nodes_by_name(nodes: Iterable[pb.NodeDef]) -> dict[str, pb.NodeDef]:
    return {node.name: node for node in nodes}


def take_upstream(nodes: dict[str, pb.NodeDef], references: Iterable[str]) -> list[pb.NodeDef]:
    """Remove and return the nodes that run for the references. Dangling inputs are passed over."""
    found, queue = [], list(references)
    for reference in queue:
        if (node := nodes.pop(producer(reference), None)) is not None:
            found.append(node)
            queue += node.input
    return found


def retain(messages: Any, is_wanted: Callable[[Any], bool]) -> None:
    """Filter a repeated field in place. Sorting copies no message, and one deletion is linear."""
    if (wanted := sum(map(is_wanted, messages))) < len(messages):
        messages.sort(key=lambda message: not is_wanted(message))
        del messages[wanted:]


class _Walker:
    def __init__(self, library: pb.FunctionDefLibrary, gradients: bool) -> None:
        self.functions = {function.signature.name: function for function in library.function}
        self.queue: deque[Body] = deque()
        self._unseen = dict(self.functions)
        self._leads = Leads(library if gradients else None, self._by_interface)

    def enter(self, name: str, parent: Body | None = None, call: Call | None = None) -> None:
        if (function := self._unseen.pop(name, None)) is not None:
            self.queue.append(Body(function.node_def, function, parent, call))

    def run(self, unused: bool) -> Iterator[Body]:
        yield from self._drain()
        for name in list(self._unseen) if unused else ():
            self.enter(name)
            yield from self._drain()

    def _drain(self) -> Iterator[Body]:
        while self.queue:
            yield (body := self.queue.popleft())
            leads = self._leads.of(body.nodes, body.function, self._unseen)
            for node, path, callee in leads if self._unseen else ():
                self.enter(callee, body, Call(body.name, node, via_text(path), callee))

    def _by_interface(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name, function in self.functions.items():
            groups.setdefault(string_attr(function.attr, INTERFACE), []).append(name)
        return groups


def via_text(path: tuple[str | int, ...]) -> str:
    """The path of a reference, as `Call.via` spells it."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".") or "op"
