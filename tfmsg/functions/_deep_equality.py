"""Deciding which functions of two libraries are equal, together with all that they call.

Two functions are equal if their bodies are, and so are their callees and gradients, pair by pair.
The search first finds the pairs that each pair depends on. It then marks as different whatever
depends on a pair that differs. This also works for functions that call themselves.
"""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from tfmsg.functions._contents import Contents
from tfmsg.graph import (
    GRADIENT_OP_TYPE,
    function_references,
    gradients_of,
    node_references,
    registered_gradients_of,
    string_attr,
)
from tfmsg.wire import serialize

Pair = tuple[str, str]


class _NormalForm(NamedTuple):
    """A function in a form that can be compared regardless of function names.

    `text` is the serialized function with its own name and its callees' names blanked out.
    `callees` and `gradients` list the functions that it depends on, in a fixed order.
    """

    text: bytes
    callees: list[str]
    gradients: list[str | None]


class _NormalForms(dict[str, _NormalForm]):
    """The normal forms of one library's functions, each made on first use."""

    def __init__(self, contents: Contents, all_names: set[str]) -> None:
        self._contents, self._all_names = contents, all_names
        self._gradients = gradients_of(contents.rest)
        self._registered = registered_gradients_of(contents.rest)

    def __missing__(self, name: str) -> _NormalForm:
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
        form = _NormalForm(serialize(function, deterministic=True), callees, gradients)
        return self.setdefault(name, form)


def equal_pairs(ours: Contents, theirs: Contents, pairs: Iterable[Pair]) -> set[Pair]:
    """Return the pairs of functions that are equal, as (our name, their name).

    The result covers `pairs`, and the pairs of callees and gradients that they depend on.
    """
    all_names = ours.functions.keys() | theirs.functions.keys()
    left, right = _NormalForms(ours, all_names), _NormalForms(theirs, all_names)
    dependents: dict[Pair, list[Pair]] = {pair: [] for pair in pairs}
    pending, different = list(dependents), []
    while pending:
        a, b = pair = pending.pop()
        if a not in ours.functions or b not in theirs.functions:
            # At least one of the two callees is not defined in its library, so only their names can
            # be compared.
            if a != b:
                different.append(pair)
        elif (dependencies := _dependencies(left[a], right[b])) is None:
            different.append(pair)
        else:
            for dependency in dependencies:
                if dependency not in dependents:
                    pending.append(dependency)
                dependents.setdefault(dependency, []).append(pair)
    while different:
        different += dependents.pop(different.pop(), ())
    return set(dependents)


def _dependencies(a: _NormalForm, b: _NormalForm) -> list[Pair] | None:
    """Return the pairs of callees and gradients that must be equal for two functions to be equal.

    Return None if the two bodies differ. As in TensorFlow, a gradient that only one of the
    functions has is no conflict.
    """
    if a.text != b.text or len(a.callees) != len(b.callees):
        return None
    gradients = [(x, y) for x, y in zip(a.gradients, b.gradients, strict=True) if x and y]
    return [*zip(a.callees, b.callees, strict=True), *gradients]
