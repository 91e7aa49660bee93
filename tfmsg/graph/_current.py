"""The current graph: where `raw_ops` and the operators of Values put the nodes that they make."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfmsg.errors import FailedPreconditionError
from tfmsg.ops import as_text, free_name

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value


class Builder:
    """Adds nodes to one graph. Tracing extends it, to capture outer values and to check shapes."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def accepts(self, graph: Graph) -> bool:
        """Return whether this builder should add the ops whose inputs are values of `graph`."""
        return graph is self.graph

    def add(
        self, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str | None = None
    ) -> Node:
        """Add a node as `Graph.add` does, except that a name that is taken gets a number."""
        return self.graph.add(op, *inputs, attrs=attrs, name=self._free_name(name))

    def constant(self, value: Any, dtype: Any = None, name: str | None = None) -> Value:
        """Add a Const, and return its output."""
        return self.graph.constant(value, dtype, name=self._free_name(name)).outputs[0]

    def apply(self, op: str, /, *inputs: Any, **attrs: Any) -> Value:
        """Add a node, and return its first output."""
        return self.add(op, inputs, attrs).outputs[0]

    def _free_name(self, name: str | None) -> str | None:
        if name is None:
            return None
        return free_name(as_text("a node's name", name), self.graph._named, self.graph._counters)


_current: contextvars.ContextVar[Builder | None] = contextvars.ContextVar("builder", default=None)


@contextlib.contextmanager
def building(target: Graph | Builder) -> Iterator[None]:
    """Make `target` the current graph during a `with` block.

    An op that has no Value among its inputs, such as a Const, is added to the current graph.
    """
    token = _current.set(target if isinstance(target, Builder) else Builder(target))
    try:
        yield
    finally:
        _current.reset(token)


def current_builder() -> Builder | None:
    """Return the builder of the current graph, if there is one."""
    return _current.get()


def builder_for(graph: Graph | None) -> Builder:
    """Return the Builder that adds an op whose inputs are values of `graph`.

    `graph` is None if all of the op's inputs are plain data. The current graph is then used.
    """
    current = _current.get()
    if current is not None and (graph is None or current.accepts(graph)):
        return current
    if graph is None:
        raise FailedPreconditionError(
            "no input is a Value, so there is no graph to add the node to. Call this in a traced "
            "function or a rewrite rule, or use graph.add()"
        )
    return Builder(graph)
