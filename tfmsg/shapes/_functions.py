"""The rules of the ops that run functions: calls, If, Case and While."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfmsg.errors import InvalidArgumentError
from tfmsg.ops import CALLING_OPS
from tfmsg.schema import DataType, pb
from tfmsg.shapes._attrs import NO_ATTRS, Undecided
from tfmsg.shapes._facts import Fact, either, widened
from tfmsg.shapes._inference import Inference
from tfmsg.shapes._operands import Outputs, run_rule
from tfmsg.shapes._trips import Counter, count_trips, step_of

if TYPE_CHECKING:
    from tfmsg.shapes._engine import InferenceRun

FUNCTION_OPS = CALLING_OPS | {"BatchFunction", "TPUPartitionedCall"}
# Matches the names of the hundreds of tf.data ops, which all output one scalar handle.
_DATASET_OP = re.compile(r"\w+Dataset(V\d+)?")


def default_rule(run: Any) -> Outputs:
    """Infer the output shapes of a node whose op has no registered shape rule.

    This covers ops without outputs, tf.data dataset ops, and direct calls of library functions.
    """
    node = run.node
    if node.op not in node.graph.functions and (op := node.op_def):
        if not op.output_arg:
            return []
        if _DATASET_OP.fullmatch(node.op) and op.output_arg[0].type == DataType.DT_VARIANT:
            return ()
    return _finish(run, [_infer(run, node.op, node.proto.attr, run.inputs)])


@run_rule("PartitionedCall StatefulPartitionedCall TPUPartitionedCall")
def _call(run: InferenceRun) -> Outputs:
    arguments = run.inputs[:-1] if run.node.op == "TPUPartitionedCall" else run.inputs
    return _finish(run, [_infer_attr(run, run.attr("f").func, arguments)])


@run_rule("BatchFunction")
def _batch_function(run: InferenceRun) -> Outputs:
    # The function runs on several requests batched together, so only the shapes of its results are
    # kept. Their values need not be this node's outputs.
    return [fact.shape for fact in _finish(run, [_infer_attr(run, run.attr("f").func, run.inputs)])]


@run_rule("If StatelessIf XlaIf Case StatelessCase")
def _branches(run: InferenceRun) -> Outputs:
    if run.node.op.endswith("If"):
        branches = [run.attr("then_branch").func, run.attr("else_branch").func]
    else:
        branches = run.attr("branches").list.func[:]
    if (taken := run.result.branch(run.node)) is not None:
        branches = [branches[taken]]
    return _finish(run, [_infer_attr(run, branch, run.inputs[1:]) for branch in branches])


@run_rule("While StatelessWhile XlaWhile")
def _while(run: InferenceRun) -> Outputs:
    """Infer a While: generalize its variables until another iteration changes nothing."""
    state = run.inputs
    first = None
    while True:
        body = _infer_attr(run, run.attr("body").func, state)
        first = first or body
        wider = [widened(*each) for each in zip(run.inputs, state, _results(body), strict=True)]
        if all(map(operator.is_, state, wider)):
            break
        state = wider
    condition = _infer_attr(run, run.attr("cond").func, state)
    run.result.calls[run.node] = [condition, body]
    counters = {
        tested: Counter(start, step_of(argument, result, body))
        for tested, start, argument, result in zip(
            condition.graph.arguments,
            run.inputs,
            body.graph.arguments,
            body.graph.results,
            strict=True,
        )
    }
    trips = count_trips(condition.graph.results[0], counters, condition)
    run.result.trips[run.node] = trips
    # A failure in the first iteration makes the variables unknown, so later iterations miss it.
    if trips != 0 and first is not body and (found := first.contradiction()):
        run.result.failures[run.node] = found
    return list(state)


def _finish(run: InferenceRun, bodies: list[Inference]) -> list[Fact]:
    """Return the outputs of a call, If or Case, given the inferred functions that it may run.

    Each output keeps only what the matching results of all `bodies` have in common. `bodies` is
    also recorded in the inference's `calls`.
    """
    run.result.calls[run.node] = bodies
    return [functools.reduce(either, each) for each in zip(*map(_results, bodies), strict=True)]


def _results(body: Inference) -> list[Fact]:
    return [body.fact(value) for value in body.graph.results]


def _infer_attr(
    run: InferenceRun, function: pb.NameAttrList, arguments: Sequence[Fact]
) -> Inference:
    return _infer(run, function.name, function.attr, arguments)


def _infer(
    run: InferenceRun, name: str, attrs: Mapping[str, pb.AttrValue], arguments: Sequence[Fact]
) -> Inference:
    """Infer one call of a function. Raise Undecided if that cannot be done."""
    library = run.node.graph.functions
    run.budget.called.add(name)
    body = None
    if name in library:
        given = {
            key: run.bound.get(attr.placeholder) if attr.placeholder else attr
            for key, attr in attrs.items()
        }
        bound = {key: attr for key, attr in given.items() if attr is not None} or NO_ATTRS
        try:
            body = run.call(library[name], arguments, bound)
        except InvalidArgumentError:  # The body has a cycle, or two nodes of one name.
            body = None
    if body is None:
        run.result.without_rule[run.node] = None
        raise Undecided
    return body
