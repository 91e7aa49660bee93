"""Remove the branches that never run, from If and Case and from Switch and Merge."""

from __future__ import annotations

from tfmsg.graph import Node, Value, funcs_in, unchecked
from tfmsg.ops import BRANCH_OPS, MERGE_OPS, SWITCH_OPS
from tfmsg.passes._simplify._cleanup import has_stray_effects
from tfmsg.passes._simplify._simplifier import Simplifier
from tfmsg.schema import pb
from tfmsg.wire import copy_of


def take_branches(body: Simplifier) -> None:
    """Keep only the branch that runs.

    If(True, then_branch=f, ...)              ->  PartitionedCall(f=f)
    Merge(f(x), g(x)) after Switch(x, True)   ->  g(x)
    """
    if body.rewrite(_take_branch, BRANCH_OPS):
        # Drop the cached analysis of which side effects and branch conditions each node waits for.
        # It went out of date during the rewrite, which at worst kept some needless control edges.
        body.forget_guards()
    if body.facts.dead:
        _remove_switches(body)


def _take_branch(body: Simplifier, value: Value) -> Node | None:
    """Replace an If or a Case whose condition is known by a call of the branch that runs."""
    node, library = value.producer, body.graph.functions
    branches, taken = _branches(node), body.facts.branch(node)
    if taken is None or not 0 <= taken < len(branches):
        return None
    function = copy_of(branches[taken])
    if function.name not in library or not has_stray_effects(body, library[function.name]):
        body.has_new_calls = True
        return _call_of(node, function)
    if all(each == function for each in branches):
        return None
    # The branch has side effects that no result waits for, which a call might treat differently. So
    # keep the If or Case, but point all its branches at the one that runs.
    same = unchecked.add_variant(node, node.op, node.inputs, keep=list(node.proto.attr))
    for each in _branches(same):
        each.CopyFrom(function)
    return same


def _branches(node: Node) -> list[pb.NameAttrList]:
    attrs, names = node.proto.attr, ("then_branch", "else_branch", "branches")
    return [function for name in names if name in attrs for function in funcs_in(attrs[name])]


def _call_of(branch: Node, function: pb.NameAttrList) -> Node:
    """Add a call of `function`, a branch of an If or a Case, to take the place of that node.

    The call has the node's outputs, and its inputs except the one that chooses the branch.
    """
    op = "PartitionedCall" if branch.op.startswith("Stateless") else "StatefulPartitionedCall"
    call = unchecked.add_variant(branch, op, branch.inputs[1:], keep=["Tin", "Tout"])
    for name in "_lower_using_switch_merge", "_read_only_resource_inputs":
        call.proto.attr.pop(name, None)
    call.proto.attr["f"].func.CopyFrom(function)
    return call


def _remove_switches(body: Simplifier) -> None:
    """Remove the nodes on dead sides of Switches, and turn Switch and Merge into Identity."""
    graph, dead = body.graph, body.facts.dead
    gone = [node for node in graph if node in dead]
    live = [node for node in graph if node not in dead]
    switches = [n for n in live if n.op in SWITCH_OPS and not dead.isdisjoint(n.outputs)]
    merges = [
        n for n in live if n.op in MERGE_OPS and not dead.isdisjoint([*n.inputs, *n.predecessors])
    ]
    if not _can_remove(body, gone, switches, merges):
        return
    before = [source for node in (*switches, *merges) for source in node.predecessors]
    waits = {node: body.anchors(node.inputs[1:]) for node in switches}
    for node in merges:
        _keep_live_inputs(body, node)
    body.remove(*gone)
    for node in filter(graph.__contains__, switches):
        data, dtype = node.inputs[0], unchecked.output(node).dtype
        for value in node.used_outputs:
            if value.port:
                unchecked.replace_all_uses_with(value, unchecked.output(node))
        unchecked.set_inputs(node, [data])
        unchecked.add_control_inputs(node, filter(graph.__contains__, waits[node]))
        _pass_on(node, dtype or 0)
    body.release(before)
    body.forget_guards()


def _can_remove(
    body: Simplifier, gone: list[Node], switches: list[Node], merges: list[Node]
) -> bool:
    """Return whether the dead branches can be removed.

    They cannot if that would break a TensorFlow 1 loop, or remove a node that is fed or fetched.
    """
    dead = body.facts.dead
    results = [value.producer for value in body.graph.results] + [*body.graph.control_outputs]
    return not (
        any(body.must_stay(node) or node.op == "ControlTrigger" for node in gone + switches)
        or not dead.isdisjoint([*results, *body.graph.results])
        or any(node.inputs[-1].producer.op == "LoopCond" for node in switches)
        or any(node in body.pinned or unchecked.output(node, 1).uses for node in merges)
    )


def _keep_live_inputs(body: Simplifier, merge: Node) -> None:
    """Drop a Merge's dead inputs. If only one is left, the Merge becomes an Identity."""
    dead = body.facts.dead
    inputs = [value for value in merge.inputs if value not in dead]
    unchecked.set_inputs(merge, inputs, [node for node in merge.control_inputs if node not in dead])
    # Unlike an Identity, a Merge runs even if a control input is dead.
    if len(inputs) > 1 or merge.control_inputs:
        merge.proto.attr["N"].i = len(inputs)
    else:
        _pass_on(merge, unchecked.output(merge).dtype or 0)


def _pass_on(node: Node, dtype: int) -> None:
    """Turn a Switch or a Merge with one input into an Identity, or a RefIdentity."""
    is_reference = node.op.startswith("Ref")
    node.proto.attr.pop("_output_shapes", None)
    unchecked.make_identity(node, [dtype])
    if is_reference:
        unchecked.set_op(node, "RefIdentity", T=dtype)
