"""TensorFlow 1 loops: finding the nodes of each, and inferring them to a fixed point."""

from __future__ import annotations

import functools
import graphlib
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tfmsg.graph import Node, Value, frame_name, unchecked
from tfmsg.ops import BACK_EDGE_OPS, ENTER_OPS, EXIT_OPS, MERGE_OPS
from tfmsg.shapes._facts import Fact, either, widened
from tfmsg.shapes._sizes import UNKNOWN, Dim
from tfmsg.shapes._trips import Counter, count_trips, step_of

if TYPE_CHECKING:
    from tfmsg.shapes._engine import InferenceRun

# Loops nested deeper than this are not inferred as loops, so their variables' shapes stay unknown.
_MAX_DEPTH = 16


class V1Loop(NamedTuple):
    """The nodes of one loop.

    Attributes:
        before: Its Enter nodes.
        merges: The Merge node of each variable.
        body: The other nodes, and the loops within it.
        nodes: All but `before`, with those of the inner loops.
    """

    before: Sequence[Node]
    merges: Sequence[Node]
    body: Sequence[Step]
    nodes: Sequence[Node]


Step: TypeAlias = Node | V1Loop
Frames: TypeAlias = dict[Node, tuple[str, ...]]


def forward_inputs(merge: Node) -> list[Value]:
    """Return the inputs of a Merge that do not come from the previous trip of a loop."""
    return [value for value in merge.inputs if value.producer.op not in BACK_EDGE_OPS]


def schedule(nodes: list[Node], frames: Frames) -> Sequence[Step]:
    """Return the order of inference: the sorted nodes, with each TensorFlow 1 loop as one step.

    Args:
        nodes: Nodes, each after its inputs but for the back edges of loops.
        frames: The names of the loops around each node that was scheduled before. It is added to.
    """
    if not frames and ENTER_OPS.isdisjoint([node.op for node in nodes]):
        return nodes
    for node in nodes:
        around = [
            frames.get(source, ())[: -1 if source.op in EXIT_OPS else None]
            for source in node.predecessors
            if source.op not in BACK_EDGE_OPS
        ]
        frame = max(around, key=len, default=())
        frames[node] = (*frame, frame_name(node.proto)) if node.op in ENTER_OPS else frame
    try:
        return _grouped(nodes, frames, 0)
    except graphlib.CycleError:
        # A loop's input depends on that loop's output. Fall back on the plain node order, which
        # leaves the shapes of loop variables unknown.
        return nodes


def _grouped(nodes: list[Node], frames: Frames, depth: int) -> list[Step]:
    """Sort the nodes at loop nesting `depth`, and collapse each deeper loop into one step."""
    is_inner = {node: depth < min(len(frames[node]), _MAX_DEPTH) for node in nodes}
    units = {node: frames[node][depth] if is_inner[node] else node for node in nodes}
    members: dict[Node | str, list[Node]] = {}
    sorter: graphlib.TopologicalSorter[Node | str] = graphlib.TopologicalSorter()
    for node, unit in units.items():
        members.setdefault(unit, []).append(node)
        needed = [units[s] for s in node.predecessors if s in units and s.op not in BACK_EDGE_OPS]
        sorter.add(unit, *(other for other in needed if other != unit))
    return [
        unit if isinstance(unit, Node) else _loop(members[unit], frames, depth + 1)
        for unit in sorter.static_order()
    ]


def _loop(nodes: list[Node], frames: Frames, depth: int) -> V1Loop:
    """Split the nodes of one loop into its Enter nodes, its variables' Merge nodes and its body."""
    own = [node for node in nodes if len(frames[node]) == depth]
    before = [node for node in own if node.op in ENTER_OPS]
    merges = [n for n in own if n.op in MERGE_OPS and forward_inputs(n) not in ([], n.inputs)]
    first = {*before, *merges}
    rest = [node for node in nodes if node not in first]
    return V1Loop(before, merges, _grouped(rest, frames, depth), merges + rest)


def run_loop(run: InferenceRun, loop: V1Loop) -> None:
    """Infer a TensorFlow 1 loop: generalize its variables until an iteration changes nothing."""
    result = run.result
    run.visit_all(loop.before)
    starts = [functools.reduce(either, map(result.fact, forward_inputs(m))) for m in loop.merges]
    unknown = [Fact(None) for _ in starts]
    state = starts if run.budget.left >= 0 else unknown
    failures = {}
    while True:
        stale = len(run.stale)
        for merge, fact in zip(loop.merges, state, strict=True):
            run.visit(merge, [fact, ()])
        run.visit_all(loop.body)
        # Keep the first iteration's failures, which vanish once the variables become unknown.
        if state is starts and result.failures:
            failures = {n: found for n in loop.nodes if (found := result.contradiction_at(n))}
        wider = [_after_trip(run, *each) for each in zip(loop.merges, starts, state, strict=True)]
        if all(map(operator.is_, state, wider)) and stale == len(run.stale):
            break
        state = wider if run.budget.left >= 0 else unknown
        run.forget(loop.nodes)
    result.failures.update(failures)
    trips = _count(run, loop, starts)
    for node in loop.nodes:
        if node.op not in EXIT_OPS or node in result.trips:
            result.trips[node] = result.trips.get(node, 1) * trips


def _after_trip(run: InferenceRun, merge: Node, start: Fact, before: Fact) -> Fact:
    """Return what is known of a loop variable, relaxed to cover its NextIteration input."""
    back = [value for value in merge.inputs if value.producer.op in BACK_EDGE_OPS]
    return widened(start, before, functools.reduce(either, map(run.result.fact, back)))


def _count(run: InferenceRun, loop: V1Loop, starts: list[Fact]) -> Dim:
    """Return how many iterations a TensorFlow 1 loop runs, or UNKNOWN."""
    counters = {
        unchecked.output(merge): Counter(
            start, step_of(unchecked.output(merge), merge.inputs[-1], run.result)
        )
        for merge, start in zip(loop.merges, starts, strict=True)
    }
    for step in loop.body:
        if isinstance(step, Node) and step.op == "LoopCond":
            return count_trips(unchecked.output(step), counters, run.result)
    return UNKNOWN
