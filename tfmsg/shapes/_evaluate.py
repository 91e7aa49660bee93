"""Evaluating one node on arrays, for constant folding."""

from __future__ import annotations

from collections.abc import Sequence

from tfmsg import limits
from tfmsg.graph import Node
from tfmsg.shapes._engine import Budget, Run
from tfmsg.shapes._facts import MAX_ITEMS, Fact, with_items
from tfmsg.shapes._kernels import can_evaluate, run_kernel
from tfmsg.shapes._kernels._table import Array
from tfmsg.shapes._sizes import product


def evaluate(node: Node, inputs: Sequence[Array]) -> list[Array] | None:
    """Return a node's outputs for these inputs. They may be read-only views.

    The result is None if the op has no kernel here, if TensorFlow would fail, if its answer might
    differ (see `is_exact`), or if the outputs could take more than `limits.MAX_FOLDED_BYTES`.
    """
    if not (inputs and can_evaluate(node.op)):
        return None
    run = Run(node.graph, Budget())
    run.node, run.stated, run.inputs = node, node.proto.attr, list(map(fact_of, inputs))
    # The op's shape rule tells how large the outputs are before they take any memory.
    shapes = [each.shape if isinstance(each, Fact) else each for each in run.apply_rule(node.op)]
    count = sum(map(product, shapes))
    width = 8 if node.op == "Cast" else max(inputs[-1].itemsize, inputs[0].itemsize)
    if not shapes or not isinstance(count, int) or count * width > limits.MAX_FOLDED_BYTES:
        return None
    return run_kernel(run, inputs)


def fact_of(array: Array) -> Fact:
    """Return what inference can hold of an array."""
    is_small = array.size <= MAX_ITEMS.get(array.dtype.name, -1)
    items = tuple(array.ravel().tolist()) if is_small else None
    return with_items(array.shape, items, array.dtype.name)
