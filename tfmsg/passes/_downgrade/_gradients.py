"""Drop the custom gradients that equal what differentiating the graph would give.

Swish has one in order to save memory, and it is the only one that Keras' layers bring.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping

from tfmsg.graph import GRADIENT_OP_TYPE, Graph, Node, Value, edit_library, retain, string_attr
from tfmsg.schema import pb

_SIGMOID = "Sigmoid(Mul(beta, x))"
_SWISH = f"Mul(x, {_SIGMOID})"
# The formula of swish's gradient: first as TensorFlow writes it up to 2.21, then from 2.22.
_SWISH_GRADIENTS = (
    f"Mul(dy, Mul({_SIGMOID}, AddV2(1, Mul(Mul(beta, x), Sub(1, {_SIGMOID})))))",
    f"Mul(dy, AddV2({_SIGMOID}, Mul(Mul(beta, x), Mul({_SIGMOID}, Sub(1, {_SIGMOID})))))",
)
_DEEPEST = 8


def drop_redundant_gradients(graph: Graph) -> set[str]:
    """Unregister each gradient that is swish's or is never used, and return their functions."""
    marked: dict[str, list[Node]] = collections.defaultdict(list)
    for body in graph.bodies():
        for node in body:
            marked[string_attr(node.proto.attr, GRADIENT_OP_TYPE)].append(node)

    def unregister(message: pb.GraphDef) -> set[str]:
        entries, kept = message.library.registered_gradients, set()
        functions = {entry.gradient_func for entry in entries}
        for entry in entries:
            nodes, gradient = (
                marked[entry.registered_op_type],
                graph.functions.get(entry.gradient_func),
            )
            if nodes and not (all(map(_is_swish, nodes)) and _is_swish_gradient(gradient)):
                kept.add(entry.gradient_func)
        for entry in entries:
            if entry.gradient_func in kept:
                continue
            for node in marked[entry.registered_op_type]:
                node.proto.attr.pop(GRADIENT_OP_TYPE, None)
        retain(entries, lambda entry: entry.gradient_func in kept)
        return functions - kept

    return edit_library(graph, unregister)


def _is_swish(node: Node) -> bool:
    """Return whether the node is the IdentityN(y, x, beta) that carries swish's custom gradient."""
    if node.op != "IdentityN" or len(node.inputs) != 3:
        return False
    y, x, beta = node.inputs
    return _formula(y, {x: "x", beta: "beta"}) == _SWISH


def _is_swish_gradient(function: Graph | None) -> bool:
    """Return whether the function computes swish's gradient.

    Its five arguments are the gradients of the IdentityN's three outputs, then beta and x.
    """
    if function is None or len(function.arguments) != 5 or not function.results:
        return False
    dy, _, _, beta, x = function.arguments
    return _formula(function.results[0], {dy: "dy", beta: "beta", x: "x"}) in _SWISH_GRADIENTS


def _formula(value: Value, names: Mapping[Value, str], depth: int = 0) -> str:
    """Return text such as `Mul(x, Sigmoid(x))` for how a value is computed from the named ones."""
    node = value.producer
    if value in names or depth > _DEEPEST:
        return names.get(value, "...")
    if node.op == "Const":
        constant = value.constant
        return "1" if constant is not None and not constant.shape and constant == 1 else "..."
    inputs = ", ".join(_formula(each, names, depth + 1) for each in node.inputs[:2])
    return inputs if node.op == "Identity" else f"{node.op}({inputs})"
