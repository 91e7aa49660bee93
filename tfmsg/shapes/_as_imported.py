"""Inference as TensorFlow does it while it imports a graph, to tell what it will refuse.

It takes each function alone, with the shapes that are recorded for its arguments. It does not ask
which branch is taken, or go round a loop.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import Graph, Node, Value, sorted_nodes
from tfmsg.ops import CALL_OPS
from tfmsg.shapes._engine import Budget, Run
from tfmsg.shapes._functions import FUNCTION_OPS
from tfmsg.shapes._inference import NOTHING, Inference
from tfmsg.shapes._operands import Output
from tfmsg.shapes._sizes import from_tensor_shape, without_symbols
from tfmsg.tensors import TensorShape


def infer_as_imported(
    graph: Graph, functions: Mapping[str, str], inputs: Mapping[Value, TensorShape] | None = None
) -> dict[str | None, Inference]:
    """Return the inference of a graph, under None, and of its functions that can be read.

    Args:
        graph: The graph.
        functions: The names of functions, each after those that it calls. Each leads to itself, or
            to an earlier one that is the same, whose inference it then shares.
        inputs: Tensors of the graph that are fed, with their shapes.
    """
    found: dict[str | None, Inference] = {}
    for name, same in functions.items():
        with contextlib.suppress(InvalidArgumentError):
            found[name] = found.get(same) or _infer(graph.functions[name], found, {})
    found[None] = _infer(graph, found, inputs or {})
    return found


def _infer(
    body: Graph, functions: Mapping[str | None, Inference], inputs: Mapping[Value, TensorShape]
) -> Inference:
    run = _Import(body, functions)
    run.fed = {value: from_tensor_shape(shape) for value, shape in inputs.items()}
    # Most arguments are variables that are only handed on to a call, and calls are not followed.
    for value in body.arguments:
        if not all(user.op in CALL_OPS for user in value.consumers):
            run.bind_one(value, NOTHING)
    with contextlib.suppress(InvalidArgumentError):  # Nothing is known of a body with a cycle.
        run.visit_all(sorted_nodes(body))
    return run.result


class _Import(Run):
    def __init__(self, graph: Graph, functions: Mapping[str | None, Inference]) -> None:
        super().__init__(graph, Budget())
        self._functions = functions

    def apply_rule(self, op: str) -> list[Output]:
        if op in CALL_OPS and "f" in self.stated:
            body = self._functions.get(self.stated["f"].func.name)
            return [without_symbols(body.fact(v).shape) for v in body.graph.results] if body else []
        if op in FUNCTION_OPS or op in self.node.graph.functions:
            return []
        return super().apply_rule(op)

    def note_dead(self, node: Node) -> None:
        """Take every node for one that runs."""
