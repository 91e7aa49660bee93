"""Infers shapes as TensorFlow's graph importer does, to predict which graphs it will refuse.

Each function is inferred once, with the shapes recorded for its arguments. Both branches of a
condition count as live, and While bodies are not followed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import Graph, Node, Value, sorted_nodes
from tfmsg.ops import CALL_OPS
from tfmsg.shapes._engine import Budget, InferenceRun
from tfmsg.shapes._functions import FUNCTION_OPS
from tfmsg.shapes._inference import NOTHING, Inference
from tfmsg.shapes._operands import Output
from tfmsg.shapes._sizes import from_tensor_shape, without_symbols
from tfmsg.tensors import TensorShape


def infer_as_imported(
    graph: Graph, functions: Mapping[str, str], inputs: Mapping[Value, TensorShape] | None = None
) -> dict[str | None, Inference]:
    """Infer a graph and its readable functions. The keys are function names, and None for `graph`.

    Args:
        graph: The graph.
        functions: The functions to infer, callees first. Each name maps to itself, or to an
            earlier, identical function whose inference is then reused.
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
    # To save time, skip the function arguments that are only passed on to other function calls.
    # Most arguments are variable handles of that kind, and this inference does not pass shapes into
    # called functions.
    for value in body.arguments:
        if not all(user.op in CALL_OPS for user in value.consumers):
            run.bind_one(value, NOTHING)
    # Sorting raises if the nodes form a cycle. All of their shapes then stay unknown.
    with contextlib.suppress(InvalidArgumentError):
        run.visit_all(sorted_nodes(body))
    return run.result


class _Import(InferenceRun):
    """An inference run that takes a call's output shapes from the callee's earlier inference."""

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
        """Do nothing: the importer checks both branches of a Switch, so no node is unreachable."""
