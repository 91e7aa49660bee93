"""List the nodes that run for some outputs, looking into functions without inlining them."""

from __future__ import annotations

import functools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tfmsg.graph import Node, Value, output_dtypes
from tfmsg.ops import ARG_OPS, BRANCH_OPS, CALL_SCOPE, LOOP_OPS, PIPELINE_OPS, PLACEHOLDER_OPS
from tfmsg.schema import DataType
from tfmsg.shapes import Dim, Inference
from tfmsg.specs import TensorSpec

_WRAPPER = re.compile(f"{CALL_SCOPE.pattern}|import")
_DEEPEST_SCOPE = 32

shared_spec = functools.lru_cache(1024)(TensorSpec)
"""Makes a TensorSpec. A model has few different ones, and they cannot change."""


class Frame:
    """The graph, or one call of a function.

    Attributes:
        shapes: The shapes inferred from the inputs as declared.
        sizes: The shapes inferred with the sizes assumed for counting FLOPs. None if the frame
            does not run with those sizes.
        caller: The step that calls this function. None for the graph.
        outermost: The step of the top-level graph at which the chain of calls starts.
        scope: The name scope that is put before the names of its nodes.
        times: How often it runs.
        children: The frames of the functions that its nodes run.
    """

    def __init__(
        self, shapes: Inference, sizes: Inference | None, caller: Step | None = None
    ) -> None:
        self.shapes, self.sizes, self.caller = shapes, sizes, caller
        self.outermost: Step | None = caller and (caller.frame.outermost or caller)
        self.scope = caller.path if caller else ()
        self.times: Dim = 0
        if sizes is not None:
            self.times = caller.times if caller else 1
        if caller and caller.node.op in LOOP_OPS and caller.frame.sizes:
            self.times *= caller.frame.sizes.trips.get(caller.node, 0)
        self.children: list[Frame] = []
        self.positions = {value: index for index, value in enumerate(shapes.graph.arguments)}


class Step:
    """A node that runs, in one frame.

    Attributes:
        path: The parts of its full name, without scopes such as `StatefulPartitionedCall`.
        inputs: The tensors that it takes. A branch or a loop takes the results of its functions.
        frames: The functions that it runs.
        fed: For an input of the network, the tensor that is fed.
    """

    __slots__ = ("fed", "frame", "frames", "inputs", "node", "path")

    def __init__(self, frame: Frame, node: Node, fed: Value | None = None) -> None:
        self.frame, self.node, self.fed = frame, node, fed
        name = node.name
        # Nodes in a loop body or a branch are often prefixed with the calling node's name. The
        # frame's scope already accounts for that name, so drop the prefix.
        if frame.caller:
            name = name.removeprefix(f"{frame.caller.node.name}/")
        own = [part for part in name.split("/", _DEEPEST_SCOPE) if not _WRAPPER.fullmatch(part)]
        self.path: tuple[str, ...] = (*frame.scope[:_DEEPEST_SCOPE], *own)
        self.inputs: list[StepOutput] = []
        self.frames: list[Frame] = []

    @property
    def name(self) -> str:
        return "/".join(self.path) or self.node.name

    @property
    def times(self) -> Dim:
        """How many times the node runs in one run of the network, counting loop iterations."""
        sizes = self.frame.sizes
        if sizes is None or self.node in sizes.dead:
            return 0
        return self.frame.times * (1 if self.node.op in LOOP_OPS else sizes.trips.get(self.node, 1))


class StepOutput(NamedTuple):
    """An output of a step."""

    step: Step
    value: Value

    @property
    def spec(self) -> TensorSpec:
        dtype = dict(output_dtypes(self.step.node)).get(self.value, 0)
        return shared_spec(self.step.frame.shapes.shape(self.value).dims, dtype)


class StepFinder:
    """Finds the nodes that must run to compute some tensors, and makes a Step for each.

    A plain function call is represented by the nodes of the function's body.

    Args:
        root: The frame of the graph.
        fed: Tensors of the graph at which to stop. It also stops at placeholders and pipelines.
    """

    def __init__(self, root: Frame, fed: Iterable[Value]) -> None:
        self._root, self._fed = root, set(fed)
        self._steps: dict[tuple[Frame, Node | Value], Step] = {}
        self._wanted: set[tuple[Step, int]] = set()
        self._effects: list[Step] = []
        # A queue, and not recursion, since a graph may be far deeper than Python's stack.
        self._pending: deque[tuple[Step | None, Frame, Value | Node]] = deque()

    def trace(self, outputs: Mapping[str, Value]) -> tuple[dict[str, StepOutput], list[Step]]:
        """Return the source of each output, and all the nodes that run, in topological order."""
        ends = {name: self._tensor(self._root, value) for name, value in outputs.items()}
        self._wait_for(self._root, self._root.shapes.graph.control_outputs)
        while self._pending:
            user, frame, needed = self._pending.popleft()
            if isinstance(needed, Node):
                self._effects.append(self._step(frame, needed))
            elif user:
                user.inputs.append(self._tensor(frame, needed))
        effects = [step for step in self._effects if not _is_call(step)]
        return ends, list(_in_order([*(end.step for end in ends.values()), *effects]))

    def _tensor(self, frame: Frame, value: Value) -> StepOutput:
        """Return the node output that `value` comes from, tracing it through function calls."""
        while True:
            if frame is self._root and self._is_input(value):
                step = Step(frame, value.producer, value)
                return StepOutput(self._steps.setdefault((frame, value), step), value)
            if frame.caller and (position := frame.positions.get(value)) is not None:
                caller = frame.caller
                if caller.node.op in LOOP_OPS:
                    self._want(caller, position)
                # The first input of an If or a Case chooses the branch, and is not an argument of
                # the branch functions.
                first = 1 if caller.node.op in BRANCH_OPS else 0
                frame, value = caller.frame, caller.node.inputs[first + position]
                continue
            step, port = self._step(frame, value.producer), value.port
            results = step.frames[-1].shapes.graph.results if step.frames else ()
            if port is None or port >= len(results):
                return StepOutput(step, value)
            if not _is_call(step):
                self._want(step, port)
                return StepOutput(step, value)
            frame, value = step.frames[0], results[port]

    def _is_input(self, value: Value) -> bool:
        op = value.producer.op
        is_source = op in PLACEHOLDER_OPS or op in PIPELINE_OPS or op in ARG_OPS
        return value in self._fed or (is_source and value.dtype != DataType.DT_RESOURCE)

    def _step(self, frame: Frame, node: Node) -> Step:
        """Return the step for a node. On the first visit, queue the inputs that it needs."""
        if step := self._steps.get((frame, node)):
            return step
        step = self._steps[frame, node] = Step(frame, node)
        counted = {b.graph: b for b in frame.sizes.calls.get(node, ())} if frame.sizes else {}
        for body in frame.shapes.calls.get(node, ()):
            step.frames.append(Frame(body, counted.get(body.graph), step))
            self._wait_for(step.frames[-1], body.graph.control_outputs)
        frame.children += step.frames
        self._wait_for(frame, node.control_inputs)
        if not step.frames:
            self._take(step, frame, node.inputs)
        elif node.op in BRANCH_OPS:
            self._take(step, frame, node.inputs[:1])
        elif node.op in LOOP_OPS:
            self._take(step, step.frames[0], step.frames[0].shapes.graph.results)
        return step

    def _want(self, step: Step, port: int) -> None:
        """Mark output `port` of an If, Case or While as needed, and queue what computes it."""
        if (step, port) not in self._wanted:
            self._wanted.add((step, port))
            frames = step.frames
            if step.node.op in LOOP_OPS:
                self._take(step, step.frame, step.node.inputs[port : port + 1])
                # Skip a While's condition function: only the body returns the loop variables.
                frames = frames[1:]
            for frame in frames:
                self._take(step, frame, frame.shapes.graph.results[port : port + 1])

    def _take(self, user: Step, frame: Frame, values: Iterable[Value]) -> None:
        """Queue the values as inputs of `user`, except those in a branch that never runs."""
        self._pending += [(user, frame, v) for v in values if v not in frame.shapes.dead]

    def _wait_for(self, frame: Frame, nodes: Iterable[Node]) -> None:
        """Queue nodes that must run for their side effects."""
        for node in nodes:
            is_given = node.op in PLACEHOLDER_OPS or node.op in ARG_OPS
            if not is_given and node not in frame.shapes.dead:
                self._pending.append((None, frame, node))


def _is_call(step: Step) -> bool:
    return bool(step.frames) and step.node.op not in LOOP_OPS and step.node.op not in BRANCH_OPS


def _in_order(ends: list[Step]) -> Iterator[Step]:
    """Yield each step right after its inputs, so that the steps of one branch stay together."""
    seen: set[Step] = set()
    stack = [(step, False) for step in reversed(ends)]
    while stack:
        step, is_ready = stack.pop()
        if is_ready:
            yield step
        elif step not in seen:
            seen.add(step)
            stack += [(step, True), *((tensor.step, False) for tensor in reversed(step.inputs))]
