"""`summary`: a model's layers, with their shapes, parameters and operations."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from tfmsg.analyses._shapes import network_of
from tfmsg.analyses._summary._result import Layer, Summary, Uncounted
from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import output_dtypes
from tfmsg.models import InputsLike, OutputsLike, Request, Source, read_interface
from tfmsg.network import (
    Frame,
    LayerGroup,
    Network,
    Step,
    Uncountable,
    count_flops,
    shared_spec,
)
from tfmsg.ops import BRANCH_OPS, MERGE_OPS, XLA_MODULE_OP, OpRegistry, UniqueNames, XlaModule
from tfmsg.specs import TensorSpec

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_MOST_MODULES = 5


def summary(
    source: Source,
    signature: str | None = None,
    inputs: InputsLike | None = None,
    *,
    outputs: OutputsLike | None = (),
    values: Mapping[str, ArrayLike] | None = None,
    ops: OpRegistry | None = None,
) -> Summary:
    """Return a model's layers, its parameters, and the operations that one run of it takes.

    It needs no weights, and reads none that it can leave in the file. Print the result for a table.

    Args:
        source: A model, a graph or a function, in any form.
        signature: A signature's key, or the path of a tf.function. By default "serving_default",
            or the only one. Of a graph that has neither, the likely outputs are taken.
        inputs: The tensors that are fed, with their shapes, as for `select`. An unknown batch size
            counts as 1.
        outputs: The tensors to compute, in place of the signature's or the likely ones.
        values: A value for each tensor that is to count as a constant.
        ops: A registry with any custom ops that the source does not declare itself.

    Raises:
        InvalidArgumentError: A node cannot take the shapes in `inputs`.
        NotFoundError: The model has no such signature or tensor.

    >>> summary("examples/model").parameters
    8
    """
    interface = read_interface(source, Request.of(signature, outputs, inputs, values), ops)
    if not interface.outputs:
        raise InvalidArgumentError("found no outputs in the graph; name them with outputs= (--to)")
    return _count(interface.key, network_of(interface, for_counting=True))


def _count(title: str | None, network: Network) -> Summary:
    flops: dict[Step, int] = {}
    reasons: dict[Step, str] = {}
    for step in network.steps:
        try:
            flops[step] = _flops_of(step)
        except Uncountable as problem:
            reasons[step] = str(problem)
    flops |= dict.fromkeys(_on_cheaper_branches(flops), 0)
    uncounted = [
        Uncounted(step.name, step.node.op, group.name, reasons[step])
        for group in network.layers
        for step in group.steps
        if step in reasons
    ]
    weights = [(weight, group) for group in network.layers for weight in group.weights]
    uncounted += [
        Uncounted(weight.name, "Variable", group.name, "its shape is unknown")
        for weight, group in weights
        if weight.parameters is None
    ]
    ops = collections.Counter(step.node.op for step in network.steps if step.fed is None)
    return Summary(
        title,
        tuple(_layer(group, flops) for group in network.layers),
        sum(group.parameters for group in network.layers),
        sum(flops.values()),
        dict(sorted(ops.items(), key=lambda item: (-item[1], item[0]))),
        tuple(sorted((weight for weight, _ in weights), key=lambda w: -(w.parameters or 0))),
        dict(_tensors(network.steps)),
        tuple(uncounted),
        (*network.notes, *_notes_on_branches(network.steps), *_notes_on_modules(network.steps)),
    )


def _flops_of(step: Step) -> int:
    """Return the FLOPs of one node, times the number of times that the node runs."""
    times, sizes = step.times, step.frame.sizes
    if step.fed is not None or times == 0 or sizes is None:
        return 0
    once = count_flops(step.node, sizes)
    if not isinstance(total := times * once, int):
        raise Uncountable("its loop runs an unknown number of times")
    return total


def _on_cheaper_branches(flops: Mapping[Step, int]) -> Iterator[Step]:
    """For each If and Case, yield the nodes of every branch but the one with the most FLOPs."""
    members: dict[Frame, list[Step]] = collections.defaultdict(list)
    for step in flops:
        members[step.frame].append(step)
    frames = list({(frame.outermost or members[frame][0]).frame for frame in members})
    for frame in frames:
        frames += frame.children
    costs: dict[Frame, int] = {}
    cheaper: list[Frame] = []
    for frame in reversed(frames):
        callers = dict.fromkeys(child.caller for child in frame.children if child.caller)
        costs[frame] = sum(flops[step] for step in members[frame])
        for caller in callers:
            ranked = sorted(caller.frames, key=costs.__getitem__)
            skipped = len(ranked) - 1 if caller.node.op in BRANCH_OPS else 0
            cheaper += ranked[:skipped]
            costs[frame] += sum(costs[each] for each in ranked[skipped:])
    for frame in cheaper:
        cheaper += frame.children
        yield from members[frame]


def _notes_on_branches(steps: list[Step]) -> Iterator[str]:
    if any(step.node.op in BRANCH_OPS and len(step.frames) > 1 for step in steps):
        yield "Where data chooses between functions, the costliest counts."
    for step in steps:
        is_choice = step.node.op in MERGE_OPS and len(step.inputs) > 1
        if is_choice and not any("NextIteration" in each.step.node.op for each in step.inputs):
            yield "Where data chooses the way through a Switch, both ways count."
            return


def _notes_on_modules(steps: list[Step]) -> Iterator[str]:
    modules = [step for step in steps if step.node.op == XLA_MODULE_OP and step.fed is None]
    for step in modules[:_MOST_MODULES]:
        yield f"{step.name} is an XLA module, {XlaModule(step.node.proto.attr).describe()}."
    if modules:
        yield "Of a module's constants, scalars and arrays of one repeated value do not count."


def _layer(group: LayerGroup, flops: Mapping[Step, int]) -> Layer:
    is_counted = all(step in flops for step in group.steps)
    return Layer(
        group.name,
        tuple(group.ops),
        tuple(dict.fromkeys(source.name for source in group.inputs.values())),
        tuple(tensor.spec for tensor in group.outputs),
        group.parameters,
        sum(flops[step] for step in group.steps) if is_counted else None,
    )


def _tensors(steps: list[Step]) -> Iterator[tuple[str, TensorSpec]]:
    names = UniqueNames()
    for step in steps:
        name = names.take(step.name)
        for value, dtype in output_dtypes(step.node):
            if step.fed in (None, value):
                key = name if step.fed is not None and ":" in name else f"{name}:{value.port or 0}"
                yield key, shared_spec(step.frame.shapes.shape(value).dims, dtype)
