"""Find the tensor that a user means by a name. Every job resolves names here.

The first of these that fits is taken:

1. a key of the inputs or outputs, such as `scores`;
2. a node's whole name, with or without scopes such as `StatefulPartitionedCall/`;
3. a layer's name as `summary` prints it, which stands for the layer's output;
4. the end of a name, such as `dense/Relu`, if only one node has it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from tfmsg._wording import listing, suggestion
from tfmsg.errors import Error, InvalidArgumentError, NotFoundError
from tfmsg.graph import (
    CallFrame,
    Graph,
    NestedNode,
    NestedValue,
    Node,
    Value,
    advice,
    find_output,
    find_target,
    upstream,
)
from tfmsg.ops import CALL_SCOPE, CONTROL_FLOW_OPS, parse_input

if TYPE_CHECKING:
    from tfmsg.network._layers import LayerGroup
    from tfmsg.network._steps import StepOutput

_MOST_CANDIDATES = 8


class TensorNames:
    """The names of a graph's tensors, those inside its plain calls included.

    Args:
        graph: The graph, or a function's body.
        inputs: Its inputs by key.
        outputs: Its outputs by key. Only the calls that they need are searched. Without any, all
            calls are, and the layers are those of the likely outputs.
        other_keys: The tensors of keys that count only if neither `inputs` nor `outputs` has them.
        prefer_needed: Let an ending mean a node that the outputs need, if it fits one.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, Value],
        outputs: Mapping[str, Value | Node],
        other_keys: Mapping[str, Sequence[Value | Node]] | None = None,
        *,
        prefer_needed: bool = False,
    ) -> None:
        self._graph, self.inputs, self.outputs = graph, inputs, outputs
        self._other_keys = other_keys or {}
        self._prefer_needed = prefer_needed
        self._root = CallFrame(graph)

    def is_key(self, name: str) -> bool:
        """Return whether the name is the key of an input or an output."""
        return name in self.inputs or name in self.outputs or name in self._other_keys

    def is_whole(self, name: str) -> bool:
        """Return whether `name` is the full name that a node or tensor has after inlining."""
        whole = f"/{parse_input(name).node}"
        return any(spellings[0] == whole for spellings in self._spellings.values())

    def is_layer(self, name: str) -> bool:
        """Return whether `find` would resolve `name` as the name of a layer."""
        return not self.is_key(name) and self._layer(name) is not None

    def __contains__(self, name: str) -> bool:
        """Return whether `name` matches at least one tensor, even if it is ambiguous."""
        try:
            self.find(name)
        except NotFoundError:
            return False
        except Error:
            return True
        return True

    def find_tensor(self, name: str, *, as_input: bool = False) -> NestedValue:
        """Find a name as `find` does, and raise unless it means a tensor."""
        found = self.find(name, as_input=as_input)
        if isinstance(found, NestedValue):
            return found
        if name.startswith("^"):
            raise InvalidArgumentError(f"{name!r} is a control input, not a tensor")
        return NestedValue(found.frame, find_output(found.node, 0))

    def find_outside_calls(self, name: str, *, as_input: bool = False) -> Value | Node:
        """Find a name as `find` does, and raise if it is inside a called function."""
        frame, target = self.find(name, as_input=as_input)
        _refuse_inside_call(name, frame)
        return target

    def find_tensor_outside_calls(self, name: str, as_input: bool) -> Value:
        """Find a name as `find_tensor` does, and raise if it is inside a called function."""
        frame, value = self.find_tensor(name, as_input=as_input)
        _refuse_inside_call(name, frame)
        return value

    def find(self, name: str, *, as_input: bool = False) -> NestedValue | NestedNode:
        """Return a tensor, or for `^node` and a node without outputs, the node.

        Args:
            name: A key, a layer's name, or the whole name or the ending of a node or a tensor.
            as_input: If an input and an output have the same key, take the input.

        Raises:
            NotFoundError: Nothing has this name.
            InvalidArgumentError: Several tensors have it.
        """
        if self.is_key(name):
            return self._in_root(self._by_key(name, as_input))
        node_name = parse_input(name).node
        if self._is_in_graph(node_name):
            return self._in_root(find_target(self._graph, name))
        if layer := self._layer(name):
            return self._output_of(layer)
        frame, node = self._only(name, self._matches(node_name))
        target = find_target(frame.body, name.replace(node_name, node.name, 1))
        return (
            NestedValue(frame, target) if isinstance(target, Value) else NestedNode(frame, target)
        )

    def _by_key(self, key: str, as_input: bool) -> Value | Node:
        if key in self.inputs and (as_input or key not in self.outputs):
            return self.inputs[key]
        if key in self.outputs:
            return self.outputs[key]
        found = list(dict.fromkeys(self._other_keys[key]))
        if len(found) > 1:
            names = " or ".join(sorted(repr(target.name) for target in found))
            raise InvalidArgumentError(
                f"several signatures have the key {key!r}; give {names}, or choose a signature"
            )
        return found[0]

    def _in_root(self, target: Value | Node) -> NestedValue | NestedNode:
        if isinstance(target, Value):
            return NestedValue(self._root, target)
        return NestedNode(self._root, target)

    def _is_in_graph(self, name: str) -> bool:
        arguments = self._graph.arguments
        return name in self._graph or any(value.producer.name == name for value in arguments)

    # Looking up nodes by their full name, or by its last parts such as `dense/Relu`.

    @functools.cached_property
    def _needed(self) -> set[Node]:
        """The nodes that the outputs need, or all nodes if there are no outputs."""
        roots = [end.producer if isinstance(end, Value) else end for end in self.outputs.values()]
        return upstream(roots, self.inputs.values()) if roots else set(self._graph)

    @functools.cached_property
    def _spellings(self) -> dict[NestedNode, tuple[str, str]]:
        """Map each node to two forms of its full name, each with a leading slash.

        The first form keeps scopes such as `StatefulPartitionedCall/`, and the second omits them.
        """
        nodes = [NestedNode(self._root, node) for node in self._graph]
        if self._graph.functions:
            nodes += self._root.walk(node for node in self._graph if node in self._needed)
        return {node: (f"/{node.name}", _without_call_scopes(node.name)) for node in nodes}

    def _matches(self, name: str) -> list[NestedNode]:
        """Return the nodes that have this whole name, or else those whose names end in it."""
        ending = f"/{name}"
        found = {
            node: spellings
            for node, spellings in self._spellings.items()
            if spellings[0].endswith(ending) or spellings[1].endswith(ending)
        }
        for position in 0, 1:
            if whole := [node for node in found if found[node][position] == ending]:
                return whole
        needed = [node for node in found if node.frame.caller or node.node in self._needed]
        return needed if self._prefer_needed and needed else list(found)

    def _only(self, name: str, matches: list[NestedNode]) -> NestedNode:
        """Return the single match for a name, or raise an error that lists candidates or hints."""
        if len(matches) == 1:
            return matches[0]
        if matches:
            candidates = _listed(node.name for node in matches)
            raise InvalidArgumentError(f"{name!r} could be {candidates}; give more of the name")
        node_name = parse_input(name).node
        place = "the graph" if self._graph.name is None else f"the function {self._graph.name!r}"
        raise NotFoundError(f"{place} has no node named {node_name!r}.{self._advice(node_name)}")

    def _advice(self, name: str) -> str:
        depth = name.count("/") + 1
        inner = (spellings[1] for node, spellings in self._spellings.items() if node.frame.caller)
        endings = {"/".join(spelling[1:].split("/")[-depth:]) for spelling in inner}
        others = [*self.inputs, *self.outputs, *self._layers, *sorted(endings)]
        return advice(self._graph, name) or suggestion(name, dict.fromkeys(others))

    # Looking up layers by the names that `summary` prints.

    def _layer(self, name: str) -> LayerGroup | None:
        """Return the layer that the name means, or None. A node's full name wins over a layer's."""
        if self._is_in_graph(parse_input(name).node):
            return None
        matches = self._matches(parse_input(name).node)
        if len(matches) == 1 and f"/{name}" in self._spellings[matches[0]]:
            return None
        # Finding the layers needs shape inference, so skip it if `name` matches exactly one node
        # and is not a name scope. A layer of that name would be named after that same node.
        is_scope = any(f"/{name}/" in short for _, short in self._spellings.values())
        if len(matches) == 1 and not is_scope:
            return None
        return self._layers.get(name)

    @functools.cached_property
    def _layers(self) -> dict[str, LayerGroup]:
        from tfmsg.network._network import read_network
        from tfmsg.passes import likely_outputs

        outputs = {key: end for key, end in self.outputs.items() if isinstance(end, Value)}
        try:
            outputs = outputs or {value.name: value for value in likely_outputs(self._graph)}
            network = read_network(self._graph, self.inputs, outputs)
        except Error:
            # If the graph is too damaged to group into layers, its tensors can still be found by
            # their node names.
            return {}
        return {layer.name: layer for layer in network.layers}

    def _output_of(self, layer: LayerGroup) -> NestedValue:
        found = [self._nested(tensor, layer) for tensor in layer.outputs]
        if len(found) != 1:
            names = _listed(each.frame.scope + each.value.name for each in found)
            raise InvalidArgumentError(
                f"the layer {layer.name!r} has {len(found)} outputs; name one of them: {names}"
            )
        return found[0]

    def _nested(self, tensor: StepOutput, layer: LayerGroup) -> NestedValue:
        """Convert a layer's output to a NestedValue. Raise if it is inside a loop or a branch."""
        calls, step = [], tensor.step
        while step.frame.caller is not None:
            step = step.frame.caller
            calls.append(step.node)
        frame = self._root
        for call in reversed(calls):
            if call.op in CONTROL_FLOW_OPS or (inner := frame.enter(call)) is None:
                raise InvalidArgumentError(
                    f"the layer {layer.name!r} is inside the loop or branch {call.name!r}, where "
                    "nothing can be fed or fetched"
                )
            frame = inner
        return NestedValue(frame, tensor.value)


def _without_call_scopes(name: str) -> str:
    *scopes, last = name.split("/")
    return "/".join(["", *(scope for scope in scopes if not CALL_SCOPE.fullmatch(scope)), last])


def _listed(names: Iterable[str]) -> str:
    return listing([repr(name) for name in names], _MOST_CANDIDATES)


def _refuse_inside_call(name: str, frame: CallFrame) -> None:
    if frame.caller is not None:
        raise InvalidArgumentError(f"{name!r} is inside a call; freeze or inline the model first")
