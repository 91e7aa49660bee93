"""Computes the conditions of If, Case and Switch nodes that depend only on constants.

Inference tracks the values of small tensors only. Constant folding handles more, but sees a
branch's result only after inlining it, so a chain of branches would take one round each. Instead,
inference records a Recipe for every other constant tensor, and evaluates only the recipes that a
condition needs.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from tfmsg.errors import Error
from tfmsg.graph import Node, unchecked
from tfmsg.shapes._facts import Fact, Recipe, fact_of
from tfmsg.shapes._operands import Output
from tfmsg.shapes._sizes import is_known

if TYPE_CHECKING:
    from numpy.typing import NDArray

Arrays: TypeAlias = "dict[Fact, NDArray[Any] | None]"
_Evaluate: TypeAlias = "Callable[[Node, Sequence[NDArray[Any]]], list[NDArray[Any]] | None]"


def with_recipes(node: Node, inputs: Sequence[Fact], outputs: list[Output]) -> list[Output]:
    """Return a node's outputs, with a note of how to compute each one later from constants.

    The note is a Recipe. It is added only if a NumPy kernel gives exactly TensorFlow's result.
    """
    if not (inputs and all(map(_is_computable, inputs))):
        return outputs

    from tfmsg.shapes._kernels import can_evaluate, is_exact

    if not (can_evaluate(node.op) and is_exact(node.op)):
        return outputs
    results: list[Output] = []
    for port, each in enumerate(outputs):
        fact = each if isinstance(each, Fact) else Fact(each)
        if not _is_computable(fact):
            fact.recipe = Recipe(node, port, inputs)
        results.append(fact)
    return results


def _is_computable(fact: Fact) -> bool:
    return bool(fact.constant or fact.recipe) or is_known(fact.items)


def compute(wanted: Fact, arrays: Arrays, evaluate: _Evaluate) -> Fact:
    """Compute the value of the tensor `wanted` from the constants that it depends on.

    Return a Fact with the value, or `wanted` itself if that fails. `arrays` caches the value of
    each intermediate tensor, with None for one that cannot be computed.
    """
    pending = [wanted]
    while pending:
        fact = pending[-1]
        inputs = fact.recipe.inputs if fact.recipe else ()
        if missing := [each for each in inputs if each not in arrays]:
            pending += missing
        elif pending.pop() not in arrays:
            arrays[fact] = _array_of(fact, arrays, evaluate)
    array = arrays[wanted]
    return wanted if array is None else fact_of(array)


def _array_of(fact: Fact, arrays: Arrays, evaluate: _Evaluate) -> NDArray[Any] | None:
    """Return a tensor's value, or None. Its inputs' values must already be in `arrays`."""
    import numpy as np

    if recipe := fact.recipe:
        inputs = [array for each in recipe.inputs if (array := arrays[each]) is not None]
        results = evaluate(recipe.node, inputs) if len(inputs) == len(recipe.inputs) else None
        return results[recipe.port] if results and recipe.port < len(results) else None
    shape: Any = fact.shape
    # Reading the constant fails only in a damaged graph, which `tfmsg.check` reports.
    with contextlib.suppress(Error, TypeError, ValueError):
        if fact.constant:
            return unchecked.output(fact.constant).constant
        return np.array(fact.items, fact.dtype).reshape(shape)
    return None
