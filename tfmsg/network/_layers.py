"""Grouping the steps of a network into layers, by their name scopes.

Only the steps that data flows through have a say. Weights, and what is computed from weights and
shapes alone, join the first layer that uses them, whatever their own names are.
"""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Iterable, Mapping

from tfmsg.network._flops import is_free
from tfmsg.network._flow import Flow, gives_floats
from tfmsg.network._scopes import Path, Scopes
from tfmsg.network._steps import Step, Tensor
from tfmsg.network._weights import Weight
from tfmsg.ops import ACTIVATION_OPS, ADD_OPS, IDENTITY_OPS, LOOKUP_OPS, LOOP_OPS, UniqueNames

_NAMELESS = re.compile(r"unknown(_\d+)?")  # As TensorFlow's freezer calls a loaded variable.
# Without a scope of their own, these finish the layer before them.
_FINISHING_OPS = ACTIVATION_OPS | ADD_OPS | {"BiasAdd"}
# These say little of a layer that has others.
_MINOR_OPS = {"Add", "AddV2", "BiasAdd", "Floor", "Mul", "Neg", "RealDiv", "Sub"}


class Group:
    """The steps of one layer.

    Attributes:
        path: Its name's parts, without the scope of the whole model.
        flow: The steps that data flows through.
        steps: Those, and the steps that serve them.
        weights: The weights that it is the first to use.
        inputs: The tensors that it takes from other layers.
        outputs: Its tensors that other layers take, or that the network returns.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.flow: list[Step] = []
        self.steps: list[Step] = []
        self.weights: list[Weight] = []
        self.inputs: dict[Tensor, Group] = {}
        self.outputs: dict[Tensor, None] = {}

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
        """The ops that tell best what the layer does, each once."""
        if self.is_input:
            return ["Input"]
        every = list(dict.fromkeys(step.node.op for step in self.flow))
        loops = ["While"] * any(op in LOOP_OPS or op == "NextIteration" for op in every)
        telling = [op for op in every if op in LOOKUP_OPS or not is_free(op)]
        real = {step.node.op for step in self.flow if gives_floats(step)} - _MINOR_OPS - LOOP_OPS
        main = [op for op in telling if op in real]
        moves = [op for op in every if op not in IDENTITY_OPS]
        return loops + (main or telling or moves or every)


def group_layers(
    steps: list[Step],
    weights: Mapping[Step, list[Weight]],
    ends: Iterable[Tensor],
    inside: Path = (),
) -> tuple[list[Group], list[tuple[Tensor, Group]]]:
    """Return the layers in the order of the flow, and the tensor and the layer behind each end.

    The scope `inside` is split into its parts, even if it is one layer.
    """
    flow = Flow(steps, ends)
    served = _served(flow)
    held = {step: sum(each in weights for each in [step, *served[step]]) for step in served}
    owners = _owners(flow, Scopes(held, inside))
    layers = _in_flow_order(flow, owners)
    for step, tensors in flow.inputs.items():
        layer = owners[step]
        owners |= dict.fromkeys(served[step], layer)
        for tensor in tensors:
            if (source := owners[tensor.step]) is not layer:
                layer.inputs[tensor], source.outputs[tensor] = source, None
    for end in flow.ends:
        owners[end.step].outputs[end] = None
    for step in steps if layers else ():
        if step not in owners:  # It passes a result on, or only has an effect.
            near = (owners[tensor.step] for tensor in step.inputs if tensor.step in owners)
            owners[step] = next((layer for layer in near if not layer.is_input), layers[-1])
        owners[step].steps.append(step)
        for weight in weights.get(step, ()):
            is_nameless = _NAMELESS.fullmatch(weight.name)
            name = f"{owners[step].name}/{weight.name}" if is_nameless else weight.name
            owners[step].weights.append(weight._replace(name=name))
    return layers, [(end, owners[end.step]) for end in flow.ends]


def _in_flow_order(flow: Flow, owners: Mapping[Step, Group]) -> list[Group]:
    """Return the inputs, and then each layer before those that use it.

    A layer stands where its last step is, unless a user needs it earlier. Of layers that use each
    other, one has to come first all the same.
    """
    positions = {step: position for position, step in enumerate(flow.inputs)}
    ends = {layer: (not layer.is_input, positions[step]) for step, layer in owners.items()}
    sources: dict[Group, set[Group]] = {layer: set() for layer in ends}
    for step, tensors in flow.inputs.items():
        # What comes from a later step is the back edge of a TensorFlow 1 loop.
        earlier = [tensor.step for tensor in tensors if positions[tensor.step] < positions[step]]
        sources[owners[step]].update(owners[each] for each in earlier)
    ordered: dict[Group, None] = {}
    pending = sorted(ends, key=ends.__getitem__, reverse=True)
    visited: set[Group] = set()
    while pending:
        layer = pending[-1]
        if layer in visited:
            ordered[pending.pop()] = None
        else:
            visited.add(layer)
            pending += sorted(sources[layer] - visited, key=ends.__getitem__, reverse=True)
    return list(ordered)


def _served(flow: Flow) -> dict[Step, list[Step]]:
    """Return for each step of the flow the other steps that it is the first to need."""
    seen = set(flow.inputs)
    served = {}
    for step in flow.inputs:
        found = [step]
        for each in found:
            fresh = [tensor.step for tensor in each.inputs if tensor.step not in seen]
            found += dict.fromkeys(fresh)
            seen.update(fresh)
        served[step] = found[1:]
    return served


def _owners(flow: Flow, scopes: Scopes) -> dict[Step, Group]:
    """Return the layer of each step of the flow."""
    users = collections.Counter(tensor.step for each in flow.inputs.values() for tensor in each)
    users.update(end.step for end in flow.ends)
    named: dict[Path, Group] = {}
    owners: dict[Step, Group] = {}
    loose: set[Step] = set()
    names = UniqueNames()

    def new_layer(path: Path) -> Group:
        *scope, name = scopes.shortened(path)
        prefix = "".join(f"{part}/" for part in scope)
        return Group((*scope, names.take(prefix + name).removeprefix(prefix)))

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
