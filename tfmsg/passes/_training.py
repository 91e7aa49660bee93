"""Find where the network ends and its loss begins, in a graph that was built for training."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable

from tfmsg.graph import Graph, Node, Value, sorted_nodes
from tfmsg.ops import ARG_OPS, OPTIMIZER_STEP, SHAPE_OPS, VARIABLE_OPS
from tfmsg.schema import DataType

_GRADIENT_SCOPE = re.compile(r"(^|/)(gradients(_\d+)?|gradient_tape)/")
_LOSS_OPS = re.compile(r"CrossEntropy|CTCLoss|InTopK")
_LOSS_SCOPE = re.compile(r"cross_?entropy[^/]*/|(^|/|_)(loss|metrics)(_\d+)?/", re.IGNORECASE)
_LAYER_OPS = re.compile(r"MatMul|Conv|Einsum|LSTM|GRU|RNN|While")
# A hand-written loss often applies one of these ops to the predictions before it uses the labels.
_CLIP_OR_LOG_OPS = {"ClipByValue", "Log", "Maximum", "Minimum"}
_DIFFERENCE_OPS = {"SquaredDifference", "Sub"}


def is_training_step(node: Node) -> bool:
    """Return whether the node is part of a gradient, or applies one."""
    return bool(
        OPTIMIZER_STEP.match(node.op)
        or ("gradient" in node.name and _GRADIENT_SCOPE.search(node.name))
    )


class Training:
    """Finds the layers, the losses and the metrics in a graph that has variables.

    Args:
        graph: The graph.
        inputs: The tensors through which data enters it.
        auxiliary: The nodes to disregard: gradients, savers and the like.
        has_steps: Whether it has gradients or an optimizer.

    Attributes:
        learned: The nodes that follow a layer.
    """

    def __init__(
        self, graph: Graph, inputs: list[Value], auxiliary: set[Node], *, has_steps: bool
    ) -> None:
        self._graph, self._auxiliary = graph, auxiliary
        variables = [node for node in graph if _is_variable(node)]
        fed = downstream([v.producer for v in inputs] if variables else [], self._readers)
        weights = downstream(variables, lambda node: set(self._readers(node)) - fed)
        weighted = {user for node in weights for user in self._readers(node)} & fed
        self._layers = {node for node in weighted if _LAYER_OPS.search(node.op)}
        if has_steps and not self._layers:
            self._layers = weighted
        self.learned = downstream(self._layers, self._readers)
        self._before_layers = downstream(self._layers, _producers)
        roots = [n for n in self.learned if _LOSS_OPS.search(n.op) or _LOSS_SCOPE.search(n.name)]
        if has_steps or roots:
            roots += [user for value in filter(self._is_label, inputs) for user in value.consumers]
        if has_steps and self.learned.isdisjoint(downstream(roots, consumers)):
            # No loss uses labels, so look for one that compares the network's result with its
            # input, as an autoencoder's does.
            data = fed - self.learned
            differences = (node for node in self.learned if node.op in _DIFFERENCE_OPS)
            roots += [node for node in differences if not data.isdisjoint(_producers(node))]
        self._losses = downstream(set(roots) - self._before_layers, consumers) - auxiliary

    def predictions(self, unused: Collection[Node]) -> set[Node]:
        """Return the nodes that give the network's predictions, or nothing if it has no loss.

        For each final layer, these are the `unused` nodes that follow it. Failing that, they are
        the node that feeds the loss, or a Sigmoid or Softmax of that node.
        """
        found: set[Node] = set()
        if self.learned.isdisjoint(self._losses):
            return found
        order = {node: position for position, node in enumerate(sorted_nodes(self._graph))}
        for layer in filter(self._is_last, self._layers):
            tail = downstream([layer], lambda node: set(self._readers(node)) - self._losses)
            last = self._before_loss(sorted(tail, key=order.__getitem__))
            # A loss is often taken of the logits, and a metric of the probabilities.
            scores = {n for n in tail.intersection(readers(last)) if n.op in ("Sigmoid", "Softmax")}
            found |= tail.intersection(unused) or scores or {last}
        return found

    def _is_label(self, value: Value) -> bool:
        """Return whether an input looks like labels: it reaches no layer, and is not a bool."""
        is_switch = value.dtype == DataType.DT_BOOL
        return not is_switch and self._before_layers.isdisjoint(value.consumers)

    def _is_last(self, layer: Node) -> bool:
        """Return whether no other layer follows this one."""
        return self._before_layers.isdisjoint(self._readers(layer))

    def _before_loss(self, tail: list[Node]) -> Node:
        """Return the last node of `tail` that lies on every path from a layer to the loss.

        `tail` is a final layer of the network and the nodes after it, in topological order.
        """
        last, waiting = tail[0], {tail[0]}
        for node in tail:
            last = node if waiting == {node} else last
            users = self._readers(node)
            if not self._losses.isdisjoint(users) or any(u.op in _CLIP_OR_LOG_OPS for u in users):
                break
            waiting.discard(node)
            waiting.update(user for user in users if self._readers(user) or user in self._losses)
        return last

    def _readers(self, node: Node) -> list[Node]:
        """Return the nodes that use this one's values, without gradients, savers and the like."""
        return [user for user in readers(node) if user not in self._auxiliary]


def consumers(node: Node) -> list[Node]:
    """Return the nodes that take one of this node's outputs."""
    return [user for value in node.used_outputs for user in value.consumers]


def readers(node: Node) -> list[Node]:
    """Return the nodes that use this one's values, and not only their shapes."""
    return [user for user in consumers(node) if user.op not in SHAPE_OPS]


def downstream(roots: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """Return the roots, and every node that is reached by applying `step` again and again."""
    pending = list(roots)
    found = set(pending)
    for node in pending:
        for other in step(node):
            if other not in found:
                found.add(other)
                pending.append(other)
    return found


def _producers(node: Node) -> list[Node]:
    return [] if node.op in SHAPE_OPS else [value.producer for value in node.inputs]


def _is_variable(node: Node) -> bool:
    if node.op in ARG_OPS:
        return node.outputs[0].dtype == DataType.DT_RESOURCE
    return node.op in VARIABLE_OPS
