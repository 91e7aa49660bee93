"""Whether functions of two libraries are equal: they read alike, and so does all that they call.

A pair is equal unless a difference can be reached from it. So the search lists the pairs that each
pair leads to, then carries the differences back, and recursion needs no case of its own.
"""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from tfmsg.functions._contents import Contents
from tfmsg.functions._references import (
    GRADIENT_OP_TYPE,
    function_references,
    gradients_of,
    node_references,
    registered_gradients_of,
    string_attr,
)
from tfmsg.wire._parse import serialize

Pair = tuple[str, str]


class _Reading(NamedTuple):
    """A function without its own name and those of its callees, which follow in a fixed order."""

    text: bytes
    callees: list[str]
    gradients: list[str | None]


class _Side(dict[str, _Reading]):
    def __init__(self, contents: Contents, all_names: set[str]) -> None:
        self._contents, self._all_names = contents, all_names
        self._gradients = gradients_of(contents.rest)
        self._registered = registered_gradients_of(contents.rest)

    def __missing__(self, name: str) -> _Reading:
        function = self._contents.function(name)
        function.signature.name = ""
        function.node_def.sort(key=lambda node: node.name)
        gradients = [self._gradients.get(name)]
        for node in function.node_def:
            node.ClearField("experimental_debug_info")
            node.input.sort(key=lambda text: text if text.startswith("^") else "")
            if op_type := string_attr(node.attr, GRADIENT_OP_TYPE):
                gradients.append(self._registered.get(op_type))
        callees = []
        in_nodes = chain.from_iterable(map(node_references, function.node_def))
        for reference in chain(in_nodes, function_references(function)):
            if reference.name in self._all_names:
                callees.append(reference.name)
                reference.rename("?")
        reading = _Reading(serialize(function, deterministic=True), callees, gradients)
        return self.setdefault(name, reading)


def equal_pairs(ours: Contents, theirs: Contents, pairs: Iterable[Pair]) -> set[Pair]:
    """The equal ones among `pairs`, each of our name and theirs, and among those they lead to."""
    all_names = ours.functions.keys() | theirs.functions.keys()
    left, right = _Side(ours, all_names), _Side(theirs, all_names)
    dependents: dict[Pair, list[Pair]] = {pair: [] for pair in pairs}
    pending, different = list(dependents), []
    while pending:
        a, b = pair = pending.pop()
        if a not in ours.functions or b not in theirs.functions:
            if a != b:  # A library may call what only the other defines.
                different.append(pair)
        elif (successors := _successors(left[a], right[b])) is None:
            different.append(pair)
        else:
            for successor in successors:
                if successor not in dependents:
                    pending.append(successor)
                dependents.setdefault(successor, []).append(pair)
    while different:
        different += dependents.pop(different.pop(), ())
    return set(dependents)


def _successors(a: _Reading, b: _Reading) -> list[Pair] | None:
    """As in TensorFlow, a gradient that only one side has is no conflict."""
    if a.text != b.text or len(a.callees) != len(b.callees):
        return None
    gradients = [(x, y) for x, y in zip(a.gradients, b.gradients, strict=True) if x and y]
    return [*zip(a.callees, b.callees, strict=True), *gradients]
