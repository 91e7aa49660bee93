"""Guess the inputs and outputs of a graph that has no signature."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from tfmsg.graph import Graph, Node, Value, source_of, upstream
from tfmsg.ops import (
    ARG_OPS,
    BACK_EDGE_OPS,
    EXIT_OPS,
    INPUT_OPS,
    LOOP_OPS,
    PIPELINE_OPS,
    PLACEHOLDER_OPS,
    RETURN_OPS,
    SWITCH_OPS,
    VARIABLE_OPS,
)
from tfmsg.passes._import import MAPPED_INPUT
from tfmsg.passes._training import Training, consumers, downstream, is_training_step, readers
from tfmsg.schema import DataType

_HOUSEKEEPING_OPS = re.compile(
    r"Assign.*|Save(V2|Slices)?|Restore(V2|Slice)?|Sharded(Filename|Filespec)|.*Summary(V2)?"
    r"|(Var)?Is(Variable)?Initialized(Op)?|InitializeTable.*|LookupTable(Import|Export).*"
    r"|Queue(Close|Enqueue|Size).*|MakeIterator|.*Dataset(V\d)?|IteratorToStringHandle"
)
_SAVER_INPUT = re.compile(r"(^|/)(save(_\d+)?/(Const|filename)|saver_filename(_\d+)?)$")
# Nodes of these ops often end up with no consumer, yet are seldom meant as the graph's outputs.
_LEFTOVER_OPS = EXIT_OPS | SWITCH_OPS | BACK_EDGE_OPS | INPUT_OPS
_SOURCE_OPS = INPUT_OPS | PIPELINE_OPS | ARG_OPS
_COUNT_OPS = {"Cast", "ExpandDims", "Minimum", "Pack", "Reshape", "Size", "StridedSlice"}
_HANDLES = DataType.DT_RESOURCE, DataType.DT_VARIANT


def likely_outputs(graph: Graph) -> list[Value]:
    """Guess which tensors are the graph's outputs, and return them in the graph's order.

    They are computed from an input, and only savers, initializers, summaries and training ops use
    them.
    """
    steps = [node for node in graph if is_training_step(node)]
    if not steps and (results := [node for node in graph if node.op in RETURN_OPS]):
        return list(dict.fromkeys(value for node in results for value in node.inputs))
    auxiliary = downstream([*steps, *filter(_is_housekeeping, graph)], _followers)
    starts = [node for node in graph if node.op in _SOURCE_OPS and node not in auxiliary]
    inputs = [value for node in starts for value in _results(node)]
    ends = [node for node in graph if node not in auxiliary and _is_end(node, auxiliary)]
    preferences: list[Callable[[Node], bool]] = [
        downstream([value.producer for value in inputs], readers).__contains__,
        lambda node: not _is_leftover(node),
    ]
    training = Training(graph, inputs, auxiliary, has_steps=bool(steps))
    # An unused Transpose is no sign of an output: a recurrent layer transposes its sequence of
    # outputs even if nothing uses that sequence.
    unused = {n for n in ends if not (n.successors or _is_leftover(n) or n.op == "Transpose")}
    if predictions := training.predictions(unused):
        ends = [node for node in graph if node in predictions]
        # Prefer the outputs that depend on a Placeholder. A graph may also hold copies of the
        # network for training and validation, which read from input pipelines.
        fed = [node for node in starts if node.op in PLACEHOLDER_OPS]
        preferences.append(downstream(fed, readers).__contains__)
    else:
        preferences += [training.learned.__contains__, lambda node: not node.successors]
    # Follow Shape ops here too: an output such as `num_detections` may be computed from nothing but
    # the shape of another result.
    sized = downstream(training.learned or [value.producer for value in inputs], consumers)
    counts = {node for node in ends if node in sized and node in unused and _may_be_count(node)}
    for is_preferred in preferences:
        ends = list(filter(is_preferred, ends)) or ends
    chosen = counts.union(ends)
    return [value for node in graph if node in chosen for value in _results(node)]


def likely_inputs(
    graph: Graph, outputs: Iterable[Value | Node] | None = None, *, optional: bool = False
) -> list[Value]:
    """Return the placeholders that the outputs need, in the graph's order.

    Args:
        graph: Where to look.
        outputs: By default, the likely ones.
        optional: Also return the placeholders that have a default.
    """
    ends = likely_outputs(graph) if outputs is None else outputs
    needed = upstream(end.producer if isinstance(end, Value) else end for end in ends)
    ops = INPUT_OPS if optional else PLACEHOLDER_OPS
    return [node.outputs[0] for node in graph if node.op in ops and node in needed]


def _is_housekeeping(node: Node) -> bool:
    """Return whether the node belongs to a saver, an initializer, a summary or a pipeline."""
    if _HOUSEKEEPING_OPS.fullmatch(node.op):
        # An op that usually belongs to a saver or an initializer is still part of the model if the
        # outputs wait for it, as with an AssignAdd that counts the model's calls.
        return not _leads_to_a_result(node)
    return "save" in node.name and bool(_SAVER_INPUT.search(node.name))


def _followers(node: Node) -> list[Node]:
    """Return the node's successors, but leave out While loops if the node is a TensorList op."""
    # Taking a gradient adds tensor lists to the forward loop, to keep each iteration's values. That
    # must not make the forward loop count as part of the training.
    return [user for user in node.successors if user.op not in LOOP_OPS or "List" not in node.op]


def _leads_to_a_result(node: Node) -> bool:
    """Return whether the node seems to be part of the model's own computation.

    It is if it is a dataset op, or a control input of a node that computes on non-string tensors.
    """
    return "Dataset" in node.op or any(
        waiter.inputs and waiter.inputs[0].dtype not in (None, DataType.DT_STRING)
        for waiter in node.control_consumers
        if not _HOUSEKEEPING_OPS.fullmatch(waiter.op)
    )


def _is_end(node: Node, auxiliary: set[Node]) -> bool:
    """Return whether the node has a result that only savers, summaries and training use."""
    if not auxiliary.issuperset(consumers(node)) or MAPPED_INPUT in node.proto.attr:
        return False
    if _reads_variable(node):
        return False
    waiters = [waiter for waiter in node.control_consumers if waiter.successors]
    return auxiliary.issuperset(waiters) and bool(_results(node))


def _reads_variable(node: Node) -> bool:
    """Return whether the node is a variable, or gives nothing but the value of one."""
    if node.op == "Identity" and node.inputs:
        node = source_of(node.inputs[0]).producer
    return node.op in VARIABLE_OPS or node.op == "ReadVariableOp"


def _may_be_count(node: Node) -> bool:
    """Return whether the node may be an output such as `num_detections`.

    That is an Identity, or an op such as Size or Cast that has a name chosen by its author.
    """
    if node.op == "Identity":
        return True
    stem = node.name.rstrip("_0123456789").replace("_", "").lower()
    is_default_name = "/" in stem or stem in node.op.lower() or stem == "stack"
    return node.op in _COUNT_OPS and not is_default_name


def _is_leftover(node: Node) -> bool:
    """Return whether the node looks like an unused part of a loop, a branch or an assertion."""
    if "/AssertGuard/" in node.name:
        return True
    passes_on = {each.op for each in node.predecessors} if node.op == "Identity" else set()
    return bool(passes_on & (SWITCH_OPS | LOOP_OPS)) or node.op in _LEFTOVER_OPS or not node.inputs


def _results(node: Node) -> list[Value]:
    """Return the outputs that a user may want: no handles, batch statistics or Merge index."""
    outputs = node.outputs[:1] if "BatchNorm" in node.op or "Merge" in node.op else node.outputs
    return [value for value in outputs if value.dtype not in _HANDLES]
