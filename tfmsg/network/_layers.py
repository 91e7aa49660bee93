"""Group the nodes that a network runs, called steps, into layers by their name scopes.

Only the steps that data flows through decide what the layers are. A weight, or a step computed from
weights and shapes alone, joins the first layer that uses it, whatever its own name is.
"""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Iterable, Mapping

from tfmsg.network._flops import is_free
from tfmsg.network._flow import Flow, gives_floats
from tfmsg.network._scopes import LayerScopes, Path
from tfmsg.network._steps import Step, StepOutput
from tfmsg.network._weights import Weight
from tfmsg.ops import ACTIVATION_OPS, ADD_OPS, IDENTITY_OPS, LOOKUP_OPS, LOOP_OPS, UniqueNames

# The name that TensorFlow's freezer gives a variable of a loaded model.
_NAMELESS = re.compile(r"unknown(_\d+)?")
# An op of these kinds that has no name scope joins the layer that feeds it.
_FINISHING_OPS = ACTIVATION_OPS | ADD_OPS | {"BiasAdd"}
# Ops that are left out of a layer's description if the layer also has a more informative op, such
# as Conv2D.
_MINOR_OPS = {"Add", "AddV2", "BiasAdd", "Floor", "Mul", "Neg", "RealDiv", "Sub"}


class LayerGroup:
    """The steps of one layer.

    Attributes:
        path: Its name's parts, without the scope of the whole model.
        flow: The steps that data flows through.
        steps: All its steps: `flow`, and those that compute its weights and shapes.
        weights: The weights that it is the first to use.
        inputs: The tensors that it takes from other layers.
        outputs: Its tensors that other layers take, or that the network returns.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.flow: list[Step] = []
        self.steps: list[Step] = []
        self.weights: list[Weight] = []
        self.inputs: dict[StepOutput, LayerGroup] = {}
        self.outputs: dict[StepOutput, None] = {}

    @property
    def name(self) -> str:
        return "/".join(self.path)

    @property
    def is_input(self) -> bool:
        return self.flow[0].fed is not None

    @property
    def parameters(self) -> int:
        return sum(weight.parameters or 0 for weight in self.weights)

    @functools.cached_property
    def ops(self) -> list[str]:
        """The op types that describe the layer best, such as Conv2D and Relu, each listed once."""
        if self.is_input:
            return ["Input"]
        every = list(dict.fromkeys(step.node.op for step in self.flow))
        has_loop = any(op in LOOP_OPS or op == "NextIteration" for op in every)
        telling = [op for op in every if op in LOOKUP_OPS or not is_free(op)]
        real = {step.node.op for step in self.flow if gives_floats(step)} - _MINOR_OPS - LOOP_OPS
        main = [op for op in telling if op in real]
        moves = [op for op in every if op not in IDENTITY_OPS]
        chosen = main or telling or moves or every
        return ["While", *chosen] if has_loop else chosen


def group_layers(
    steps: list[Step],
    weights: Mapping[Step, list[Weight]],
    ends: Iterable[StepOutput],
    inside: Path = (),
) -> tuple[list[LayerGroup], list[tuple[StepOutput, LayerGroup]]]:
    """Group the executed nodes into layers, and return the layers in data-flow order.

    Also return a (tensor, layer) pair for each network output in `ends`. The name scope `inside` is
    split into its parts, even if it would be one layer.
    """
    flow = Flow(steps, ends)
    supporting = _supporting_steps(flow)
    weight_counts = {
        step: sum(each in weights for each in [step, *supporting[step]]) for step in supporting
    }
    owners = _owners(flow, LayerScopes(weight_counts, inside))
    layers = _in_flow_order(flow, owners)
    if not layers:
        return [], []
    for step, tensors in flow.inputs.items():
        layer = owners[step]
        owners |= dict.fromkeys(supporting[step], layer)
        for tensor in tensors:
            if (source := owners[tensor.step]) is not layer:
                layer.inputs[tensor] = source
                source.outputs[tensor] = None
    for end in flow.ends:
        owners[end.step].outputs[end] = None
    for step in steps:
        # A step that only forwards a result or has a side effect joins a layer that feeds it.
        if step not in owners:
            near = (owners[tensor.step] for tensor in step.inputs if tensor.step in owners)
            owners[step] = next((layer for layer in near if not layer.is_input), layers[-1])
        owners[step].steps.append(step)
        for weight in weights.get(step, ()):
            is_nameless = _NAMELESS.fullmatch(weight.name)
            name = f"{owners[step].name}/{weight.name}" if is_nameless else weight.name
            owners[step].weights.append(weight._replace(name=name))
    return layers, [(end, owners[end.step]) for end in flow.ends]


def _in_flow_order(flow: Flow, owners: Mapping[Step, LayerGroup]) -> list[LayerGroup]:
    """Sort the layers: the inputs first, and then each layer before the layers that use it.

    A layer takes the position of its last step, unless another layer needs it earlier. A cycle of
    layers is broken at an arbitrary point.
    """
    positions = {step: position for position, step in enumerate(flow.inputs)}
    ends = {layer: (not layer.is_input, positions[step]) for step, layer in owners.items()}
    sources: dict[LayerGroup, set[LayerGroup]] = {layer: set() for layer in ends}
    for step, tensors in flow.inputs.items():
        # Ignore inputs from nodes later in the order: they are back edges of TensorFlow 1 loops.
        earlier = [tensor.step for tensor in tensors if positions[tensor.step] < positions[step]]
        sources[owners[step]].update(owners[each] for each in earlier)
    ordered: dict[LayerGroup, None] = {}
    pending = sorted(ends, key=ends.__getitem__, reverse=True)
    visited: set[LayerGroup] = set()
    while pending:
        layer = pending[-1]
        if layer in visited:
            ordered[pending.pop()] = None
        else:
            visited.add(layer)
            pending += sorted(sources[layer] - visited, key=ends.__getitem__, reverse=True)
    return list(ordered)


def _supporting_steps(flow: Flow) -> dict[Step, list[Step]]:
    """Map each node on the data path to the nodes that compute its weights, shapes and the like.

    A supporting node that several nodes need is assigned to the first of them.
    """
    seen = set(flow.inputs)
    supporting = {}
    for step in flow.inputs:
        found = [step]
        for each in found:
            fresh = [tensor.step for tensor in each.inputs if tensor.step not in seen]
            found += dict.fromkeys(fresh)
            seen.update(fresh)
        supporting[step] = found[1:]
    return supporting


def _owners(flow: Flow, scopes: LayerScopes) -> dict[Step, LayerGroup]:
    """Map each node on the network's data path to the layer that it belongs to."""
    users = collections.Counter(tensor.step for each in flow.inputs.values() for tensor in each)
    users.update(end.step for end in flow.ends)
    named: dict[Path, LayerGroup] = {}
    owners: dict[Step, LayerGroup] = {}
    loose: set[Step] = set()
    names = UniqueNames()

    def new_layer(path: Path) -> LayerGroup:
        *scope, name = scopes.shortened(path)
        prefix = "".join(f"{part}/" for part in scope)
        return LayerGroup((*scope, names.take(prefix + name).removeprefix(prefix)))

    for step, tensors in flow.inputs.items():
        before = tensors[0].step if len(tensors) == 1 else None
        if scope := scopes.layer_of(step):
            layer = named.get(scope) or named.setdefault(scope, new_layer(scope))
        elif before in loose and users[before] == 1 and step.node.op in _FINISHING_OPS:
            layer = owners[before]
        else:
            layer = new_layer(step.path or (step.name,))
        if not scope and step.fed is None:
            loose.add(step)
        layer.flow.append(step)
        owners[step] = layer
    return owners
