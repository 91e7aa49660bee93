"""The second half of inlining: copy each callee's body (a `Template`) to where it is called.

A call starts when all its inputs are ready, and ends when all its work is done. Inlining keeps that
order. The call's node stays, as an Identity of the results that also waits for the side effects, so
its consumers and fetches notice nothing. If it matters when the body starts, because of side
effects, control edges or TensorFlow 1 control flow, a NoOp named "start" waits for the call's
inputs, and the first nodes of the body wait for that NoOp.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tfmsg._wording import count
from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import (
    COLOCATION,
    Graph,
    Node,
    Value,
    edit_library,
    frame_name,
    named_values,
    node_references,
    reorder,
    unchecked,
)
from tfmsg.ops import (
    ARG_OPS,
    CONTROL_FLOW_OPS,
    ENTER_OPS,
    FLOW_OPS,
    HANDLE_OPS,
    OpRegistry,
    UniqueNames,
    merge_devices,
)
from tfmsg.passes._inline._plan import Template, check_size, place_of
from tfmsg.schema import pb

# Inlined nodes are named "call/node". If the call's name is this long, they get a short new scope
# instead, so that names do not grow without limit as calls nest.
_LONGEST_SCOPE = 400


class _Site(NamedTuple):
    """A function call node that is waiting to be inlined."""

    node: Node
    template: Template
    # Whether the inlined nodes must wait for all of the call's inputs, because side effects or
    # control edges around the call make the order matter.
    is_ordered: bool
    in_flow: bool  # The call may be in a TensorFlow 1 loop or branch.


class Expander:
    """Inlines the function calls in one graph or function.

    It reports progress by calling `advance` with the number of nodes that it copied.
    """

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
        # Put each call's inlined nodes where the call was, so a topologically sorted graph stays
        # sorted.
        reorder(self._graph, in_order)
        return set(in_order).difference(self._nodes)

    def _expand(self, site: _Site) -> list[_Site | Node]:
        """Copy the callee's nodes into the graph for one call, and return the new nodes.

        A new node that is itself a call to inline is returned as a `_Site`.
        """
        call, template = site.node, site.template
        scope = call.name if len(call.name) < _LONGEST_SCOPE else self._scopes.take("inlined")
        added: list[_Site | Node] = []
        args, gate = self._start(site, scope, added)
        copies = {arg.producer: value.producer for arg, value in args.items()}
        for node, proto in zip(template.nodes, template.protos, strict=True):
            copies[node] = unchecked.add(self._graph, proto, name=f"{scope}/{node.name}")

        def wire(node: Node, inputs: Sequence[Value], controls: Sequence[Node]) -> None:
            """Connect `node` to the copies of these inputs and control inputs of the callee.

            A node that depends only on arguments also waits for the call's "start" NoOp, if there
            is one.
            """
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
            copy = copies[node]
            wire(copy, node.inputs[:], node.control_inputs[:])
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
        """Add an IdentityN for each list-valued output of the call that is used as a whole list."""
        for whole in (value for value in call.used_outputs if value.port is None):
            arg = whole.name.partition(":")[2]
            values = named_values(call, arg)
            if whole in values:
                raise InvalidArgumentError(
                    f"{place_of(self._graph.name, call.name)} has no output {arg!r}"
                )
            node = unchecked.add(self._graph, pb.NodeDef(name=f"{call.name}/{arg}"), values)
            added.append(node)
            unchecked.make_identity(node, [types[value.port or 0] for value in values])
            unchecked.replace_all_uses_with(whole, unchecked.output(node, "output"))

    def _start(
        self, site: _Site, scope: str, added: list[_Site | Node]
    ) -> tuple[dict[Value, Value], list[Node]]:
        """Return the tensor for each of the callee's arguments, and the "start" NoOp, if any.

        That NoOp runs once the call's inputs and control inputs are ready. It is returned in a
        list, which is empty if the inlined nodes need not wait.
        """
        call, template = site.node, site.template
        values, controls = list(call.inputs), list(call.control_inputs)
        if len(values) != len(template.args):
            raise InvalidArgumentError(
                f"{place_of(self._graph.name, call.name)} has {count(len(values), 'input')}, "
                f"but the function {template.name!r} takes {len(template.args)}"
            )

        def add(name: str, inputs: list[Value], types: list[int], after: list[Node]) -> Node:
            proto = pb.NodeDef(name=f"{scope}/{name}", device=call.device)
            node = unchecked.add(self._graph, proto, inputs, after)
            unchecked.make_identity(node, types)
            added.append(node)
            return node

        # Pass each argument through an Identity, which can serve as a control input. A control edge
        # straight from a Switch would fire whichever branch is taken.
        if site.in_flow:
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
    """Return whether the node is an argument or a resource handle, and has no inputs.

    A control edge from such a node would have no effect.
    """
    return (node.op in HANDLE_OPS or node.op in ARG_OPS) and not node.predecessors


def separate_bodies(graph: Graph, copies: Iterable[Node]) -> None:
    """Duplicate each function that one of the `copies` shares with another loop or branch.

    To take a gradient, TensorFlow rewrites such a function under a name made from its own, and
    fails if two nodes need different rewrites of one function.
    """
    places = {(node.graph.name, node.name) for node in copies if node.op in CONTROL_FLOW_OPS}
    if places:
        edit_library(graph, lambda message: _separate(message, places, graph.ops))


def _separate(graph: pb.GraphDef, copies: set[tuple[str | None, str]], ops: OpRegistry) -> None:
    """Do the work of `separate_bodies` on a GraphDef.

    `copies` has a pair (function name or None, node name) for each inlined loop or branch node.
    """
    functions = {function.signature.name: function for function in graph.library.function}
    names, used = UniqueNames([*functions, *ops]), set[str]()
    # Each node is listed with the names of the functions around it.
    pending: list[tuple[pb.NodeDef, tuple[str | None, ...]]] = []
    for owner, nodes in (None, graph.node), *((name, f.node_def) for name, f in functions.items()):
        for node in (node for node in nodes if node.op in CONTROL_FLOW_OPS):
            if (owner, node.name) in copies:
                pending.append((node, (owner,)))
            else:
                used.update(reference.name for reference in node_references(node))
    node_count = byte_count = 0
    for node, around in pending:
        for reference in list(node_references(node)):
            function = functions.get(reference.name)
            # Duplicating a function that runs itself would never end.
            if function and reference.name in used and function.signature.name not in around:
                node_count += len(function.node_def)
                byte_count += function.ByteSize()
                check_size(node_count, byte_count)
                graph.library.function.append(function)
                twin, name = graph.library.function[-1], function.signature.name
                twin.signature.name = names.take(name)
                functions[twin.signature.name] = function
                reference.rename(twin.signature.name)
                used.add(twin.signature.name)
                pending += [(n, (*around, name)) for n in twin.node_def if n.op in CONTROL_FLOW_OPS]
            used.add(reference.name)
