"""Taking the branches whose condition is known, in both kinds of control flow."""

from __future__ import annotations

from tfmsg.graph import Node, funcs_in, unchecked
from tfmsg.ops import BRANCH_OPS, MERGE_OPS, SWITCH_OPS
from tfmsg.passes._simplify._dead import has_stray_effects
from tfmsg.passes._simplify._sweep import Sweep
from tfmsg.schema import pb
from tfmsg.wire import copy_of


def take_branches(sweep: Sweep) -> None:
    """Turn an If or a Case into a call, and remove the side of a Switch that never runs."""
    has_taken = False
    for node in sweep.nodes(BRANCH_OPS):
        branches, taken = _branches(node), sweep.facts.branch(node)
        if taken is None or not 0 <= taken < len(branches):
            continue
        function, library = copy_of(branches[taken]), sweep.graph.functions
        if function.name not in library or not has_stray_effects(sweep, library[function.name]):
            _call_branch(sweep, node, function)
            has_taken = True
        elif any(each != function for each in branches):  # The others can still go.
            for each in branches:
                each.CopyFrom(function)
            unchecked.set_op(
                node, node.op, keep=list(node.proto.attr)
            )  # This notes whom it calls now.
            has_taken = True
    if has_taken:  # Until here, the old guards only asked for more edges than are needed.
        sweep.forget_guards()
    if sweep.facts.dead:
        _remove_switches(sweep)


def _branches(node: Node) -> list[pb.NameAttrList]:
    attrs, names = node.proto.attr, ("then_branch", "else_branch", "branches")
    return [function for name in names if name in attrs for function in funcs_in(attrs[name])]


def _call_branch(sweep: Sweep, node: Node, function: pb.NameAttrList) -> None:
    attrs, (condition, *inputs) = node.proto.attr, node.inputs
    unchecked.set_inputs(node, inputs, [*node.control_inputs, *sweep.anchors([condition])])
    op = "PartitionedCall" if node.op.startswith("Stateless") else "StatefulPartitionedCall"
    for name in "_lower_using_switch_merge", "_read_only_resource_inputs":
        attrs.pop(name, None)
    attrs["f"].func.CopyFrom(function)
    unchecked.set_op(node, op, keep=["f", "Tin", "Tout"])
    sweep.release([condition.producer])
    sweep.has_new_calls = True


def _remove_switches(sweep: Sweep) -> None:
    graph, dead = sweep.graph, sweep.facts.dead
    gone = [node for node in graph if node in dead]
    live = [node for node in graph if node not in dead]
    switches = [n for n in live if n.op in SWITCH_OPS and not dead.isdisjoint(n.outputs)]
    merges = [
        n for n in live if n.op in MERGE_OPS and not dead.isdisjoint([*n.inputs, *n.predecessors])
    ]
    if not _can_remove(sweep, gone, switches, merges):
        return
    before = [source for node in (*switches, *merges) for source in node.predecessors]
    waits = {node: sweep.anchors(node.inputs[1:]) for node in switches}
    for node in merges:
        _keep_live_inputs(sweep, node)
    sweep.remove(*gone)
    for node in filter(graph.__contains__, switches):
        data, dtype = node.inputs[0], unchecked.output(node).dtype
        for value in node.used_outputs:
            if value.port:
                unchecked.replace_all_uses_with(value, unchecked.output(node))
        unchecked.set_inputs(node, [data])
        unchecked.add_control_inputs(node, filter(graph.__contains__, waits[node]))
        _pass_on(node, dtype or 0)
    sweep.release(before)
    sweep.forget_guards()


def _can_remove(sweep: Sweep, gone: list[Node], switches: list[Node], merges: list[Node]) -> bool:
    """Return False if a loop would lose a part, or if something that must stay would go."""
    dead = sweep.facts.dead
    results = [value.producer for value in sweep.graph.results] + [*sweep.graph.control_outputs]
    return not (
        any(sweep.must_stay(node) or node.op == "ControlTrigger" for node in gone + switches)
        or not dead.isdisjoint([*results, *sweep.graph.results])
        or any(node.inputs[-1].producer.op == "LoopCond" for node in switches)
        or any(node in sweep.pinned or unchecked.output(node, 1).uses for node in merges)
    )


def _keep_live_inputs(sweep: Sweep, merge: Node) -> None:
    dead = sweep.facts.dead
    inputs = [value for value in merge.inputs if value not in dead]
    unchecked.set_inputs(merge, inputs, [node for node in merge.control_inputs if node not in dead])
    if len(inputs) > 1 or merge.control_inputs:  # A Merge runs even after a node that did not.
        merge.proto.attr["N"].i = len(inputs)
    else:
        _pass_on(merge, unchecked.output(merge).dtype or 0)


def _pass_on(node: Node, dtype: int) -> None:
    is_reference = node.op.startswith("Ref")
    node.proto.attr.pop("_output_shapes", None)
    unchecked.make_identity(node, [dtype])
    if is_reference:
        unchecked.set_op(node, "RefIdentity", T=dtype)
