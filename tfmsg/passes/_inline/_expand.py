"""The second half of inlining: copying templates into a graph or a function.

A call is one step: it starts when all its inputs are there, and ends when all its work is done.
The call's node stays, as an Identity of the results that also waits for the effects, so its
consumers and those who fetch it notice nothing. Where the start could be observed, a NoOp stands
for it, and the first nodes of the body wait for that.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tfmsg._wording import count
from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import COLOCATION, Graph, Node, Value, frame_name, named_values, reorder, unchecked
from tfmsg.ops import ARG_OPS, ENTER_OPS, FLOW_OPS, HANDLE_OPS, UniqueNames, merge_devices
from tfmsg.passes._inline._plan import place_of
from tfmsg.passes._inline._template import Template
from tfmsg.schema import pb

_LONGEST_SCOPE = 400  # Beyond it names start afresh, or their length would grow with the depth.


class _Site(NamedTuple):
    node: Node
    template: Template
    is_ordered: bool  # Something around the call could tell if its body started early.
    in_flow: bool  # The call may be in a TensorFlow 1 loop or branch.


class Expander:
    """Expands the calls of one graph or function, and tells `advance` how many nodes it copied."""

    def __init__(self, graph: Graph, advance: Callable[[int], None]) -> None:
        self._graph, self._advance, self._nodes = graph, advance, list(graph)
        self._frames = UniqueNames(frame_name(n.proto) for n in self._nodes if n.op in ENTER_OPS)
        self._scopes = UniqueNames()

    def run(self, calls: Mapping[str, Template], is_ordered: bool) -> set[Node]:
        """Expand these calls, given by their nodes' names, and return the new nodes."""
        in_flow = any(node.op in FLOW_OPS for node in self._nodes)
        pending: list[_Site | Node] = [
            _Site(node, calls[node.name], is_ordered, in_flow) if node.name in calls else node
            for node in reversed(self._nodes)
        ]
        in_order = []
        while pending:
            if isinstance(item := pending.pop(), _Site):
                pending += item.node, *reversed(self._expand(item))
            else:
                in_order.append(item)
        # Each body goes where its call was, which keeps a sorted graph sorted.
        reorder(self._graph, in_order)
        return set(in_order).difference(self._nodes)

    def _expand(self, site: _Site) -> list[_Site | Node]:
        call, template = site.node, site.template
        scope = call.name if len(call.name) < _LONGEST_SCOPE else self._scopes.take("inlined")
        added: list[_Site | Node] = []
        args, gate = self._start(site, scope, added)
        copies = {arg.producer: value.producer for arg, value in args.items()}
        for node, proto in zip(template.nodes, template.protos, strict=True):
            copies[node] = unchecked.add(self._graph, proto, name=f"{scope}/{node.name}")

        def wire(node: Node, inputs: Sequence[Value], controls: Sequence[Node]) -> None:
            values = [
                args[v] if v in args else unchecked.same_output(copies[v.producer], v)
                for v in inputs
            ]
            after = [copies[other] for other in controls]
            if gate and all(n.op in ARG_OPS for n in (*controls, *(v.producer for v in inputs))):
                after += gate
            unchecked.set_inputs(node, values, after)

        frames: dict[str, str] = {}
        names = {node.name: copy.name for node, copy in copies.items()}
        is_ordered, in_flow = bool(gate) or template.has_effect, site.in_flow or template.has_flow
        for node in template.nodes:
            wire(copy := copies[node], node.inputs[:], node.control_inputs[:])
            if COLOCATION in copy.proto.attr:
                unchecked.set_colocation(copy, names.get)
            if call.device:
                copy.device = merge_devices(copy.device, call.device)
            if node.op in ENTER_OPS:  # Two copies of a loop must not share a frame.
                if (frame := frame_name(node.proto)) not in frames:
                    frames[frame] = self._frames.take(f"{scope}/{frame}")
                copy.proto.attr["frame_name"].s = frames[frame].encode()
            inner = template.calls.get(node.name)
            added.append(_Site(copy, inner, is_ordered, in_flow) if inner else copy)
        if call.op == template.name:
            self._keep_lists(call, template.ret_types, added)
        unchecked.make_identity(call, template.ret_types)
        wire(call, template.returns, template.awaited)
        self._advance(len(template.nodes))
        return added

    def _keep_lists(self, call: Node, types: Sequence[int], added: list[_Site | Node]) -> None:
        """Give a node of its own to each list of the call's outputs that is returned whole."""
        for whole in (value for value in call.used_outputs if value.port is None):
            values = named_values(call, arg := whole.name.partition(":")[2])
            if whole in values:
                raise InvalidArgumentError(
                    f"{place_of(self._graph.name, call.name)} has no output {arg!r}"
                )
            added.append(
                node := unchecked.add(self._graph, pb.NodeDef(name=f"{call.name}/{arg}"), values)
            )
            unchecked.make_identity(node, [types[value.port or 0] for value in values])
            unchecked.replace_all_uses_with(whole, unchecked.output(node, "output"))

    def _start(
        self, site: _Site, scope: str, added: list[_Site | Node]
    ) -> tuple[dict[Value, Value], list[Node]]:
        """Return the value for each argument, and the node that stands for the start, if any."""
        call, template = site.node, site.template
        values, controls = list(call.inputs), list(call.control_inputs)
        if len(values) != len(template.args):
            raise InvalidArgumentError(
                f"{place_of(self._graph.name, call.name)} has {count(len(values), 'input')}, "
                f"but the function {template.name!r} takes {len(template.args)}"
            )

        def add(name: str, inputs: list[Value], types: list[int], after: list[Node]) -> Node:
            proto = pb.NodeDef(name=f"{scope}/{name}", device=call.device)
            unchecked.make_identity(node := unchecked.add(self._graph, proto, inputs, after), types)
            added.append(node)
            return node

        if site.in_flow:  # A control edge from a Switch would not tell which branch was taken.
            typed = zip(template.args, values, template.arg_types, strict=True)
            values = [
                unchecked.output(add(arg.producer.name, [v], [dtype], []))
                for arg, v, dtype in typed
            ]
        if site.in_flow or site.is_ordered:
            controls += [v.producer for v in values if not _is_always_ready(v.producer)]
        gate = [add("start", [], [], controls)] if controls else []
        return dict(zip(template.args, values, strict=True)), gate


def _is_always_ready(node: Node) -> bool:
    """Return whether waiting for the node would order nothing."""
    return (node.op in HANDLE_OPS or node.op in ARG_OPS) and not node.predecessors
