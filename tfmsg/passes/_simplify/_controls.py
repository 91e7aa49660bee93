"""Removing the control edges that order nothing."""

from __future__ import annotations

from tfmsg.graph import Guards, Node, unchecked
from tfmsg.ops import ENTER_OPS, MERGE_OPS
from tfmsg.passes._simplify._sweep import Sweep


def remove_idle_controls(sweep: Sweep) -> None:
    """Drop control edges that order no side effect, or that other edges already imply."""
    graph = sweep.graph
    if not (graph.control_outputs or any(node.control_inputs for node in graph)):
        return
    guards, released = sweep.guards, []
    # A constant needs its edge to be in a TensorFlow 1 loop at all.
    has_loops = any(node.op in ENTER_OPS for node in graph)
    for node in sweep.nodes():
        if not (controls := list(node.control_inputs)):
            continue
        kept = _needed(guards, node, controls)
        if kept and node.op == "Const" and not has_loops and _users_wait(sweep, node):
            kept = []
        if len(kept) < len(controls):
            unchecked.set_inputs(node, node.inputs, kept)
            guards.update(node)
            released += controls
    if idle := {node for node in graph.control_outputs if not guards.of(node)}:
        released += idle
        graph.control_outputs = [node for node in graph.control_outputs if node not in idle]
    if released:
        sweep.release(released)


def _needed(guards: Guards, node: Node, controls: list[Node]) -> list[Node]:
    if node.op in MERGE_OPS:  # It does not wait for all of its inputs.
        return [other for other in controls if guards.of(other)]
    kept, covered = [], guards.of(*node.inputs)
    for other in reversed(controls):  # Later nodes tend to come after the earlier ones.
        if not guards.covers(covered, own := guards.of(other)):
            kept.append(other)
            covered = covered | own if len(kept) < 32 else covered
    return kept[::-1]


def _users_wait(sweep: Sweep, constant: Node) -> bool:
    """Return whether each user waits anyway for all that the constant does."""
    if sweep.must_stay(constant) or constant.control_consumers:
        return False
    if constant in sweep.graph.control_outputs:
        return False
    guards, value = sweep.guards, unchecked.output(constant)
    for user in value.consumers:
        others = [each for each in user.inputs if each is not value]
        is_plain = user in sweep.graph and user.op not in MERGE_OPS
        if not (is_plain and guards.covers(guards.of(*others), guards.of(constant))):
            return False
    return True
