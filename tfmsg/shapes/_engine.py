"""The driver of shape inference: applies each node's rule, in topological order."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfmsg import limits
from tfmsg._wording import listing
from tfmsg.errors import Error
from tfmsg.graph import (
    OUTPUT_SHAPES,
    Graph,
    Node,
    Value,
    find_value,
    recorded_shape,
    sorted_nodes,
    unchecked,
)
from tfmsg.ops import BRANCH_OPS, CONTROL_FLOW_OPS, INPUT_OPS, MERGE_OPS, SWITCH_OPS
from tfmsg.shapes import _functions, _loops, _recorded, _rules  # noqa: F401 (it fills RULES)
from tfmsg.shapes._attrs import NO_ATTRS, Undecided
from tfmsg.shapes._conditions import Arrays, compute, with_recipes
from tfmsg.shapes._custom import CUSTOM_RULES, RuleFailed
from tfmsg.shapes._facts import Fact, fact_of, with_shape
from tfmsg.shapes._inference import NOTHING, Contradiction, Inference
from tfmsg.shapes._operands import RULES, Operands, Output, ShapeMismatch
from tfmsg.shapes._sizes import (
    MAX_RANK,
    MAX_SIZE,
    UNKNOWN,
    Shape,
    Size,
    common,
    describe,
    from_proto,
    from_tensor_shape,
    product,
    to_tensor_shape,
)
from tfmsg.shapes._values import FOLLOWED_OPS, follow_values

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tfmsg.schema import pb
    from tfmsg.tensors import TensorShape

# The exceptions that a rule raises for a node with too few inputs or invalid attrs.
_MALFORMED = (IndexError, ValueError, TypeError, ArithmeticError)
# The deepest nesting of calls that is followed. Each level takes a few frames of Python's stack.
_MAX_DEPTH = 64


def infer(
    graph: Graph, inputs: Mapping[Value, TensorShape] | None = None, *, recorded: bool = True
) -> Inference:
    """Infer the shapes and small values of a graph's tensors, also in the functions that it calls.

    A node that cannot take its inputs raises nothing here. See `Inference.contradiction`.

    Args:
        graph: A graph, or a function's body. It is not changed.
        inputs: Tensors that are fed, with their shapes. They need not be placeholders.
        recorded: Whether to believe the shapes that the file records, as long as they hold. Nothing
            checks those when the graph runs.

    Raises:
        InvalidArgumentError: The graph has a cycle that is not a loop.
    """
    run = InferenceRun(graph, Budget(), is_stale=not recorded)
    run.fed = {value: from_tensor_shape(shape) for value, shape in (inputs or {}).items()}
    run.bind([NOTHING] * len(graph.arguments))
    run.visit_all(run.budget.plan(graph))
    return run.result


def evaluate(node: Node, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]] | None:
    """Compute a node's outputs from these inputs with NumPy. The outputs may be read-only views.

    The result is None if the op has no kernel here, if TensorFlow would fail, if its answer might
    differ (see `is_exact`), or if the outputs could take more than `limits.MAX_FOLDED_BYTES`.
    """
    from tfmsg.shapes._kernels import can_evaluate, run_kernel

    if not (inputs and can_evaluate(node.op)):
        return None
    run = InferenceRun(node.graph, Budget())
    run.node = node
    run.stated = node.proto.attr
    run.inputs = list(map(fact_of, inputs))
    # The op's shape rule tells how large the outputs are before they take any memory.
    shapes = [each.shape if isinstance(each, Fact) else each for each in run.apply_rule(node.op)]
    count = sum(map(product, shapes))
    width = 8 if node.op == "Cast" else max(inputs[-1].itemsize, inputs[0].itemsize)
    if not shapes or not isinstance(count, int) or count * width > limits.MAX_FOLDED_BYTES:
        return None
    return run_kernel(run, inputs)


def signature_feeds(
    graph: Graph, signatures: Iterable[pb.SignatureDef]
) -> dict[Value, TensorShape]:
    """Return the tensors other than placeholders that signatures feed, as inputs for `infer`.

    A constant that a signature feeds is no constant. Each tensor gets a shape that covers what the
    signatures declare, and what the graph itself records for it.
    """
    shapes: dict[Value, Shape] = {}
    for signature in signatures:
        for name, declared in _fed_tensors(signature.inputs.values()):
            # Skip a signature input that is not in the graph. `tfmsg.check` reports it.
            with contextlib.suppress(Error):
                value = find_value(graph, name)
                if value.producer.op not in INPUT_OPS:
                    own = from_tensor_shape(recorded_shape(value))
                    shapes[value] = common(shapes.get(value, own or declared), declared)
    return {value: to_tensor_shape(shape) for value, shape in shapes.items()}


def _fed_tensors(infos: Iterable[pb.TensorInfo]) -> Iterator[tuple[str, Shape]]:
    """Yield the name and the declared shape of each tensor, and of each part of a composite one."""
    for info in infos:
        if info.HasField("coo_sparse"):
            yield info.coo_sparse.indices_tensor_name, (UNKNOWN, UNKNOWN)
            yield info.coo_sparse.values_tensor_name, (UNKNOWN,)
            yield info.coo_sparse.dense_shape_tensor_name, (UNKNOWN,)
        elif info.HasField("composite_tensor"):
            yield from _fed_tensors(info.composite_tensor.components)
        else:
            is_declared = info.HasField("tensor_shape")
            yield info.name, from_proto(info.tensor_shape) if is_declared else None


class Budget:
    """Limits the number of node visits, which nested calls and loops could make exponential.

    It also caches what all bodies of one inference share: visiting orders and computed arrays.
    """

    def __init__(self, nodes: int = 0) -> None:
        self._plans: dict[Graph, Sequence[_loops.Step]] = {}
        # Constant tensors that were computed to decide an If, Case or Switch condition. They are
        # cached because later conditions may need them too.
        self.arrays: Arrays = {}
        # The name of every function that inference looked up, even if the library lacks it.
        self.called: set[str] = set()
        self.left = limits.MAX_INFERENCE_VISITS * (nodes + 1000)

    def plan(self, graph: Graph) -> Sequence[_loops.Step]:
        """Return the order in which to visit a body's nodes."""
        if graph not in self._plans:
            self._plans[graph] = _loops.schedule(sorted_nodes(graph), {})
            self.left += limits.MAX_INFERENCE_VISITS * len(graph)
        return self._plans[graph]


class InferenceRun(Operands):
    """Infers one graph or function body. It also serves as the Operands of the current node.

    Attributes:
        result: The inference so far.
        fed: The shapes of the tensors that are fed.
        stale: The nodes whose recorded shapes no longer hold, because an input has changed.
        is_stale: Whether recorded shapes are ignored in the whole body.
    """

    def __init__(
        self,
        graph: Graph,
        budget: Budget,
        *,
        is_stale: bool = False,
        bound: Mapping[str, pb.AttrValue] = NO_ATTRS,
        callers: tuple[Graph, ...] = (),
    ) -> None:
        self.result = Inference(graph)
        self.budget = budget
        self.bound = bound
        self.demands = self.result.demands
        self.unimportable = self.result.unimportable
        self.fed: Mapping[Value, Shape] = {}
        self.stale: set[Node] = set()
        self.is_stale = is_stale
        self._callers = (*callers, graph)

    def bind(self, arguments: Sequence[Fact]) -> None:
        """Set the shapes and known values with which the function's arguments are inferred."""
        for value, fact in zip(self.result.graph.arguments, arguments, strict=True):
            self.bind_one(value, fact)

    def bind_one(self, argument: Value, fact: Fact) -> None:
        """Set a function argument's inferred shape and value, refined by its recorded shape."""
        if not self.is_stale:
            fact, holds = _recorded.refine_argument(argument, fact)
            if not holds:
                self.stale.add(argument.producer)
        self.result.facts[argument] = with_symbols(fact)
        if argument in self.fed:
            self._feed(argument)

    def call(
        self, function: Graph, arguments: Sequence[Fact], attrs: Mapping[str, pb.AttrValue]
    ) -> Inference | None:
        """Infer the shapes in a function that the current node calls with these arguments.

        Return None if the call is recursive, is nested too deeply or has the wrong number of
        arguments, or if the limit on node visits has been reached.
        """
        is_too_far = len(self._callers) > _MAX_DEPTH or self.budget.left < 0
        if is_too_far or function in self._callers or len(arguments) != len(function.arguments):
            return None
        is_stale = self.is_stale or self.node in self.stale
        run = InferenceRun(
            function, self.budget, is_stale=is_stale, bound=attrs, callers=self._callers
        )
        run.bind(arguments)
        run.visit_all(self.budget.plan(function))
        return run.result

    def visit_all(self, steps: Sequence[_loops.Step]) -> None:
        """Infer these nodes and TensorFlow 1 loops, in this order."""
        self.budget.left -= len(steps) + 1
        for step in steps:
            if isinstance(step, Node):
                self.visit(step)
            else:
                _loops.run_loop(self, step)

    def visit(self, node: Node, given: list[Output] | None = None) -> None:
        """Infer a node's output shapes from its inputs, or take them from `given` if set."""
        result, op = self.result, node.op
        facts = result.facts
        self.node = node
        self.stated = node.proto.attr
        self.inputs = [facts.get(value, NOTHING) for value in node.inputs]
        if self.stale and not self.stale.isdisjoint(node.predecessors):
            self.stale.add(node)
        if self.is_stale and (op in BRANCH_OPS or op in SWITCH_OPS):
            self._compute_condition(0 if op in BRANCH_OPS else 1)
        if result.dead or op in SWITCH_OPS:
            self.note_dead(node)
        outputs = self.apply_rule(op) if given is None else given
        has_records = OUTPUT_SHAPES in self.stated or op in CONTROL_FLOW_OPS
        if has_records and not (self.is_stale or node in self.stale):
            outputs = _recorded.refine_outputs(self, outputs)
        if self.is_stale:
            outputs = with_recipes(node, self.inputs, outputs)
        if len(outputs) == 1:
            facts[unchecked.output(node)] = with_symbols(outputs[0])
        else:
            facts.update({value: Fact(None) for value in unchecked.known_outputs(node)})
            facts.update(
                {
                    unchecked.output(node, port): with_symbols(each)
                    for port, each in enumerate(outputs)
                }
            )
        if self.fed:
            for value in self.fed.keys() & node.outputs:
                self._feed(value)

    def _compute_condition(self, position: int) -> None:
        """Compute the current If, Case or Switch's predicate, if only constants decide it."""
        if position < len(self.inputs) and self.inputs[position].recipe:
            fact = compute(self.inputs[position], self.budget.arrays, evaluate)
            self.inputs[position] = self.result.facts[self.node.inputs[position]] = fact

    def apply_rule(self, op: str) -> list[Output]:
        """Run the shape rule for the current node. Outputs missing from the result are unknown."""
        rule = CUSTOM_RULES.get(op) or RULES.get(op) or _functions.default_rule
        try:
            found: Any = rule(self)
            if type(found) is Fact:
                return [found]
            outputs: list[Output] = found if type(found) is list else [found]
            if not (self.inputs and found is self.inputs[0].shape):
                _check_sizes(outputs)
            return follow_values(self, outputs) if op in FOLLOWED_OPS else outputs
        except Undecided:
            pass
        except ShapeMismatch as mismatch:
            shapes = listing([describe(shape) for shape in self.shapes()], 6)
            taken = f"cannot take {shapes}" if shapes else "cannot run"
            self.result.failures[self.node] = Contradiction(self.node, f"{taken}: {mismatch}")
        except RuleFailed as failure:
            if len(self._callers) > 1:
                raise
            raise failure.__cause__ or failure from None
        except _MALFORMED:
            self.result.without_rule[self.node] = None
        return []

    def _feed(self, value: Value) -> None:
        """Replace the inferred shape and value of a fed tensor with the shape of the feed."""
        shape = self.fed[value]
        facts = self.result.facts
        before = self.result.fact(value)
        fits = to_tensor_shape(shape).is_subtype_of(to_tensor_shape(before.shape))
        # Recorded shapes downstream may depend on the value that the feed replaces.
        if not fits or before.items or before.constant:
            self.stale.add(value.producer)
        facts[value] = with_symbols(shape)
        facts[value].content = before.content
        self.result.failures.pop(value.producer, None)

    def note_dead(self, node: Node) -> None:
        """Mark a node as dead if it depends on an output of a Switch that is never taken."""
        dead, inputs = self.result.dead, node.inputs
        if node.op in MERGE_OPS:
            is_dead = dead.issuperset(_loops.forward_inputs(node))
        else:
            is_dead = not (dead.isdisjoint(inputs) and dead.isdisjoint(node.predecessors))
        if is_dead:
            dead.update([node, *node.outputs])
        elif node.op in SWITCH_OPS and (taken := self.result.branch(node)) is not None:
            dead.update(value for value in node.outputs if value.port != taken)

    def forget(self, nodes: Iterable[Node]) -> None:
        """Discard the results for these nodes, so that they can be visited again."""
        result = self.result
        for node in nodes:
            for notes in (result.calls, result.trips, result.failures, result.misrecorded):
                notes.pop(node, None)
            result.unimportable.pop(node, None)
            result.without_rule.pop(node, None)
            result.dead.discard(node)
            for value in unchecked.known_outputs(node):
                result.facts.pop(value, None)
                result.dead.discard(value)


def with_symbols(output: Output) -> Fact:
    """Convert a shape rule's output to a Fact, giving each unknown size a new symbol."""
    fact = output if isinstance(output, Fact) else Fact(output)
    shape = fact.shape
    if shape is None or UNKNOWN not in shape:
        return fact
    return with_shape(fact, tuple([Size() if size is UNKNOWN else size for size in shape]))


def _check_sizes(outputs: list[Output]) -> None:
    """Raise if a rule returned a negative or overflowing size, or too high a rank."""
    for shape in outputs:
        if type(shape) is tuple:
            for size in shape:
                if type(size) is int and not 0 <= size <= MAX_SIZE:
                    raise ShapeMismatch(f"an output would have the size {size}")
            if len(shape) > MAX_RANK:
                raise Undecided
