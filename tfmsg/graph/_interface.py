"""`graph.inputs`, `graph.outputs` and `graph.cleanup`, which drops what the outputs do not need."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import TYPE_CHECKING, NamedTuple

from tfmsg._wording import alternatives
from tfmsg.errors import FailedPreconditionError, NotFoundError
from tfmsg.graph import _edits, _signature, unchecked
from tfmsg.graph._node import Node, Result
from tfmsg.graph._order import reorder, sorted_nodes, upstream
from tfmsg.graph._walk import bodies, keep_functions
from tfmsg.graph._write import edit_library
from tfmsg.ops import as_text, has_effect

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._value import Value


class GraphInputs(MutableMapping[str, "Value"]):
    """The mapping `graph.inputs`. Replacing a node updates its entry; removing it deletes it."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._values: dict[str, Value] = {}

    def _current(self) -> dict[str, Value]:
        graph = self._graph
        if graph._function is not None:
            return {value.producer.name: value for value in graph.arguments}
        found = {}
        for key, value in self._values.items():
            if value.producer in graph:
                found[key] = value
            elif value.producer.name in graph:
                found[key] = unchecked.same_output(graph[value.producer.name], value)
        return found

    def __getitem__(self, key: str) -> Value:
        if key not in (current := self._current()):
            raise NotFoundError(f"the graph has no input {key!r}.{alternatives(key, current)}")
        return current[key]

    def __setitem__(self, key: str, value: Value | Node) -> None:
        if self._graph._function is not None:
            raise FailedPreconditionError("a function's inputs are its arguments; use add_argument")
        self._values[as_text("an input's key", key)] = self._graph._own_value(value)

    def __delitem__(self, key: str) -> None:
        value = self[key]
        if self._graph._function is not None:
            self._graph.remove_argument(value)
        else:
            del self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._current())

    def __len__(self) -> int:
        return len(self._current())

    def __repr__(self) -> str:
        return repr(self._current())


class Outputs(MutableMapping[str, "Value"]):
    """The mapping `graph.outputs`. Each output is a use of its value, and so follows every edit.

    A model that is being edited has one of these for each of its signatures.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._results: dict[str, Result] = {}

    def _current(self) -> dict[str, Result]:
        if self._graph._function is None:
            return self._results
        return {result._name: result for result in self._graph._results}

    def __getitem__(self, key: str) -> Value:
        if key not in (current := self._current()):
            raise NotFoundError(f"the graph has no output {key!r}.{alternatives(key, current)}")
        return current[key]._inputs[0]

    def __setitem__(self, key: str, value: Value | Node) -> None:
        graph, key = self._graph, as_text("an output's key", key)
        value = graph._own_value(value)
        if graph._function is None:
            result = self._results.setdefault(key, Result(graph, key))
            graph._held_results[result] = None
            unchecked.set_inputs(result, [value])
        elif key in self:
            _edits.set_input(self._current()[key], 0, value)
        else:
            _signature.add_result(graph, key, value)

    def __delitem__(self, key: str) -> None:
        self[key]  # The lookup raises if the graph has no output with this key.
        if self._graph._function is not None:
            self._graph.remove_result(key)
        else:
            result = self._results.pop(key)
            unchecked.set_inputs(result, ())
            del self._graph._held_results[result]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._current()))

    def __len__(self) -> int:
        return len(self._current())

    def __repr__(self) -> str:
        return repr(dict(self))


class Kept(NamedTuple):
    """The nodes, functions and tensors that a SavedModel refers to by name, so edits keep them.

    Attributes:
        nodes: The nodes that must stay, under their names.
        functions: The functions that must stay.
        fed: The tensors that a caller may feed.
    """

    nodes: Iterable[Node] = ()
    functions: Iterable[str] = ()
    fed: Iterable[Value] = ()


Keeper = Callable[["Graph", set[Node]], Kept]
"""Given a body and the nodes that its outputs need, returns what else `cleanup` must keep."""


def set_keeper(graph: Graph, keeper: Keeper) -> None:
    """Register a callback that tells `cleanup` and `rewrite` which nodes the model names."""
    graph._library._keeper = keeper


def cleanup(graph: Graph) -> None:
    """Remove the nodes and functions that no output needs, and sort the rest."""
    if graph._function is None:
        roots: list[Node] = [*graph._held_results]
        roots += [value.producer for value in graph.inputs.values()]
    else:
        roots = [*graph._results, graph._control_result]
        roots += [node for node in graph if has_effect(node.op_def)]
    needed, keeper = upstream(roots), graph._library._keeper
    kept = Kept() if keeper is None else keeper(graph, needed)
    needed |= upstream(kept.nodes)
    if graph._function is None and not (graph._held_results or kept.functions):
        raise FailedPreconditionError(
            "the graph does not know its outputs, so nothing would be left. Name them first, as in "
            "graph.outputs['scores'] = graph.value('Softmax')"
        )
    in_order = sorted_nodes(node for node in graph if node in needed)
    unchecked.remove(graph, [node for node in graph if node not in needed])
    reorder(graph, in_order)
    if graph._function is None:
        drop_unused_functions(graph, [name for name in kept.functions if name in graph.functions])


def drop_unused_functions(graph: Graph, keep: Iterable[str] = ()) -> None:
    """Remove the functions that neither the nodes nor `keep` lead to, even through gradients."""
    if graph.functions:
        edit_library(graph, lambda g: keep_functions(g.library, bodies(g.node, g.library, keep)))
