"""Reading the network between some inputs and outputs: its shapes, steps and layers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import Graph, Value, recorded_shape, unchecked
from tfmsg.network._flow import is_dropout_rate
from tfmsg.network._layers import LayerGroup, group_layers
from tfmsg.network._scopes import Path
from tfmsg.network._steps import Frame, Step, StepFinder, StepOutput
from tfmsg.network._weights import find_weights
from tfmsg.ops import PLACEHOLDER_OPS
from tfmsg.shapes import Inference, infer
from tfmsg.tensors import TensorShape


class Network(NamedTuple):
    """The part of a graph that runs between chosen inputs and outputs.

    Attributes:
        steps: The nodes that run, each after its inputs.
        layers: The steps grouped into layers, in data-flow order.
        outputs: The tensor and the layer behind each output, by name.
        notes: Sentences for the user about assumptions made and problems found.
    """

    steps: list[Step]
    layers: list[LayerGroup]
    outputs: dict[str, tuple[StepOutput, LayerGroup]]
    notes: list[str]


def read_network(
    graph: Graph,
    inputs: Mapping[str, Value],
    outputs: Mapping[str, Value],
    given_shapes: Mapping[Value, TensorShape] | None = None,
    *,
    for_counting: bool = False,
    inside: Path = (),
) -> Network:
    """Infer shapes, follow the outputs back to the inputs, and group what runs into layers.

    Args:
        graph: A graph, or a function's body.
        inputs: Where the network begins, by key. It also begins at placeholders and pipelines.
        outputs: Where it ends, by key.
        given_shapes: The shapes that the caller gives some of the inputs.
        for_counting: Also find the sizes that follow if an unknown batch size is 1.
        inside: A name scope to split into its parts.
    """
    fed = dict(given_shapes or {})
    cuts = [*inputs.values(), *fed]
    for value in cuts:
        # A Const that is fed may get any value, so its stored shape does not hold.
        if value.producer.op == "Const":
            fed.setdefault(value, TensorShape(None))
    rates = [v for v in _dropout_rates(graph) if v not in fed]
    fed |= dict.fromkeys(rates, TensorShape([]))
    shapes = infer(graph, fed)
    ends, steps = StepFinder(Frame(shapes, shapes), cuts).trace(outputs)
    notes = [f"{s.name} has no shape, and is taken for a scalar." for s in steps if s.fed in rates]
    if problem := _shape_error(steps):
        if given_shapes:
            raise problem
        notes.append(f"The shapes contradict each other: {problem}.")
    elif for_counting and (batches := _batches_of_one(steps)):
        counted = StepFinder(Frame(shapes, infer(graph, fed | batches)), cuts).trace(outputs)
        if not _shape_error(counted[1]) and not any(map(_becomes_empty, counted[1])):
            ends, steps = counted
            notes.append("The batch size is unknown, and counts as 1.")
    keys = {value: key for key, value in inputs.items()}
    for step in steps:
        if step.fed is not None:
            step.path = (keys.get(step.fed) or step.fed.name.removesuffix(":0"),)
    layers, results = group_layers(steps, find_weights(steps), ends.values(), inside)
    return Network(steps, layers, dict(zip(ends, results, strict=True)), notes)


def _shape_error(steps: Iterable[Step]) -> InvalidArgumentError | None:
    """Return the error for the first step whose input shapes contradict each other, or None."""
    for step in dict.fromkeys(step.frame.outermost or step for step in steps if step.fed is None):
        if (sizes := step.frame.sizes) and (found := sizes.contradiction_at(step.node)):
            return found.error()
    return None


def _dropout_rates(graph: Graph) -> list[Value]:
    """Return the Placeholders that hold a dropout rate and have an unknown rank.

    Such a rate is broadcast against the activations, which makes all later shapes unknown.
    """
    inputs = [node.outputs[0] for node in graph if node.op in PLACEHOLDER_OPS]
    return [v for v in inputs if is_dropout_rate(v) and recorded_shape(v).rank is None]


def _batches_of_one(steps: Iterable[Step]) -> dict[Value, TensorShape]:
    """Map each network input with an unknown batch size to its shape with a batch size of 1."""
    shapes = {
        step.fed: step.frame.shapes.shape(step.fed).dims for step in steps if step.fed is not None
    }
    return {
        v: TensorShape([1, *dims[1:]]) for v, dims in shapes.items() if dims and dims[0] is None
    }


def _becomes_empty(step: Step) -> bool:
    """Return whether assuming a batch of 1 makes the step's output empty.

    That happens when the first dimension is no batch, but for example the length of a sound.
    """
    shapes, sizes = step.frame.shapes, step.frame.sizes
    value = unchecked.output(step.node)
    return bool(sizes and 0 in (sizes.fact(value).shape or ()) and _has_elements(shapes, value))


def _has_elements(shapes: Inference, value: Value) -> bool:
    """Return whether the value is a float tensor that is not known to be empty."""
    is_real = value.dtype is not None and value.dtype.is_floating
    return is_real and 0 not in (shapes.fact(value).shape or ())
