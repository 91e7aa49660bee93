"""Decide which name scopes are single layers, and which are containers of several layers."""

from __future__ import annotations

import collections
import re
from collections.abc import Mapping

from tfmsg.network._flops import PRODUCT_OPS
from tfmsg.network._steps import Step

Path = tuple[str, ...]

# An attention layer has this many weights. A scope with more is taken for a block of layers.
_MOST_WEIGHTS = 8
_LOOP = re.compile(r"while(_\d+)?")


def scopes_of(path: Path) -> list[Path]:
    """Return the name scopes that enclose a node, outermost first.

    For the path ("a", "b", "MatMul"), they are (), ("a",) and ("a", "b").
    """
    return [path[:depth] for depth in range(len(path))]


class LayerScopes:
    """The name scopes of a network.

    Args:
        weight_counts: For each step of the data flow, how many weights it is the first to use.
        inside: A scope to split in any case. It may be given without the scope of the model.
    """

    def __init__(self, weight_counts: Mapping[Step, int], inside: Path = ()) -> None:
        steps = [step for step in weight_counts if step.fed is None]
        self._children: dict[Path, set[str]] = {(): set()}
        for step in steps:
            for scope in scopes_of(step.path)[1:]:
                self._children.setdefault(scope, set())
                self._children[scope[:-1]].add(scope[-1])
        self._weights = collections.Counter[Path]()
        # For each name scope, the names of its direct children that use weights: child scopes, and
        # nodes such as MatMul or Conv2D.
        self._holders: dict[Path, set[str]] = collections.defaultdict(set)
        self._with_own_weights: set[Path] = set()
        for step in filter(weight_counts.get, steps):
            *outer, own = self._around(step)
            self._weights.update(dict.fromkeys([*outer, own], weight_counts[step]))
            for scope in outer:
                self._holders[scope].add(own[len(scope)])
            if step.node.op in PRODUCT_OPS:
                self._holders[own].add(step.name)
            self._with_own_weights.add(own)
        self._containers = {scope for scope in self._children if self._holds_layers(scope)}
        self._model: Path = ()
        while main := [name for name in self._children[self._model] if self._is_main(name)]:
            self._model += (main[0],)
        for scope in (self._model[:depth] + inside for depth in range(len(self._model) + 1)):
            if scope in self._children:
                self._containers.update([*scopes_of(scope), scope])

    def layer_of(self, step: Step) -> Path:
        """Return the name scope of the layer that a node belongs to, or () if it is in no layer."""
        closed = (scope for scope in self._around(step) if scope not in self._containers)
        return () if step.fed is not None else next(closed, ())

    def shortened(self, path: Path) -> Path:
        """Return a name without the scope of the whole model."""
        shared = max(n for n in range(len(path)) if path[:n] == self._model[:n])
        return path[shared:]

    def _is_main(self, name: str) -> bool:
        """Return whether this child of the model's scope holds nearly all of the network."""
        scope, is_alone = (*self._model, name), len(self._children[self._model]) == 1
        return scope in self._containers and (
            is_alone or self._weights[scope] > 0.75 * self._weights[()]
        )

    def _around(self, step: Step) -> list[Path]:
        """Return the name scopes that enclose a node, outermost first.

        A node named `a` also counts as inside the scope `a/`, if other nodes have that scope.
        """
        scopes = scopes_of(step.path)
        if step.path in self._children:
            scopes.append(step.path)
        return scopes

    def _holds_layers(self, scope: Path) -> bool:
        """Return whether a scope is a container of layers, and not a single layer."""
        weights = self._weights[scope]
        if not scope or weights > _MOST_WEIGHTS:
            return True
        if weights == self._weights[()] and len(self._holders[scope]) > 1:
            return True
        # Keras puts all layers in a scope with the model's name.
        is_alone = len(scope) == 1 and len(self._children[()]) == 1
        has_parts = not all(map(_LOOP.fullmatch, self._children[scope]))
        return is_alone and has_parts and scope not in self._with_own_weights
