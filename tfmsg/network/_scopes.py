"""Which name scopes are layers, and which hold layers."""

from __future__ import annotations

import collections
import re
from collections.abc import Mapping

from tfmsg.network._flops import PRODUCT_OPS
from tfmsg.network._steps import Step

Path = tuple[str, ...]

_MOST_WEIGHTS = 8  # Those of an attention layer. A scope with more is a block of layers.
_LOOP = re.compile(r"while(_\d+)?")


def scopes_of(path: Path) -> list[Path]:
    """Return the scopes around a name, from the empty one inwards."""
    return [path[:depth] for depth in range(len(path))]


class Scopes:
    """The name scopes of a network.

    Args:
        held: Each step that data flows through, with the number of weights that it uses first.
        inside: A scope to split in any case. It may be given without the scope of the model.
    """

    def __init__(self, held: Mapping[Step, int], inside: Path = ()) -> None:
        steps = [step for step in held if step.fed is None]
        self._inner: dict[Path, set[str]] = {(): set()}
        for step in steps:
            for scope in scopes_of(step.path)[1:]:
                self._inner.setdefault(scope, set())
                self._inner[scope[:-1]].add(scope[-1])
        self._weights = collections.Counter[Path]()
        self._holders: dict[Path, set[str]] = collections.defaultdict(set)
        self._with_own_weights: set[Path] = set()
        for step in filter(held.get, steps):
            *outer, own = self._around(step)
            self._weights.update(dict.fromkeys([*outer, own], held[step]))
            for scope in outer:
                self._holders[scope].add(own[len(scope)])
            self._holders[own].update([step.name] * (step.node.op in PRODUCT_OPS))
            self._with_own_weights.add(own)
        self._open = {scope for scope in self._inner if self._holds_layers(scope)}
        self._model: Path = ()
        while main := [name for name in self._inner[self._model] if self._is_main(name)]:
            self._model += (main[0],)
        for scope in (self._model[:depth] + inside for depth in range(len(self._model) + 1)):
            self._open.update([*scopes_of(scope), scope] if scope in self._inner else [])

    def layer_of(self, step: Step) -> Path:
        """Return the scope that is the step's layer. It is empty if the step stands alone."""
        closed = (scope for scope in self._around(step) if scope not in self._open)
        return () if step.fed is not None else next(closed, ())

    def shortened(self, path: Path) -> Path:
        """Return a name without the scope of the whole model."""
        shared = max(n for n in range(len(path)) if path[:n] == self._model[:n])
        return path[shared:]

    def _is_main(self, name: str) -> bool:
        """Return whether the next scope within the model's holds nearly all of the network."""
        scope, is_alone = (*self._model, name), len(self._inner[self._model]) == 1
        return scope in self._open and (is_alone or self._weights[scope] > 0.75 * self._weights[()])

    def _around(self, step: Step) -> list[Path]:
        """Return a step's scopes. A node `a` belongs to the scope `a/`, if there is one."""
        return scopes_of(step.path) + [step.path] * (step.path in self._inner)

    def _holds_layers(self, scope: Path) -> bool:
        weights = self._weights[scope]
        if not scope or weights > _MOST_WEIGHTS:
            return True
        if weights == self._weights[()] and len(self._holders[scope]) > 1:
            return True
        # Keras puts all layers in a scope with the model's name.
        is_alone = len(scope) == 1 and len(self._inner[()]) == 1
        has_parts = not all(map(_LOOP.fullmatch, self._inner[scope]))
        return is_alone and has_parts and scope not in self._with_own_weights
