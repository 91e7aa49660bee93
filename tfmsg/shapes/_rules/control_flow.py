"""The ops from which TensorFlow 1 builds its branches and loops."""

import functools
from typing import TYPE_CHECKING

from tfmsg.graph import unchecked
from tfmsg.ops import BACK_EDGE_OPS, ENTER_OPS, EXIT_OPS, FLOW_OPS, MERGE_OPS, SWITCH_OPS
from tfmsg.shapes._facts import Fact, Resource, either, holding, with_items, with_shape
from tfmsg.shapes._inference import NOTHING
from tfmsg.shapes._operands import Operands, Outputs, rule, run_rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import without_symbols

if TYPE_CHECKING:
    from tfmsg.shapes._engine import InferenceRun


@rule(" ".join(ENTER_OPS | EXIT_OPS | BACK_EDGE_OPS))
def _pass_on(n: Operands) -> Fact:
    return n.inputs[0]


@rule("LoopCond")
def _loop_condition(n: Operands) -> Fact:
    return with_shape(n.inputs[0], n.ranked(0, 0))


@rule(" ".join(SWITCH_OPS))
def _switch(n: Operands) -> Outputs:
    return n.inputs[:1] * (n.output_count() if n.node.op == "_SwitchN" else 2)


@run_rule(" ".join(MERGE_OPS))
def _merge(run: "InferenceRun") -> Outputs:
    pairs = zip(run.node.inputs, run.inputs, strict=True)
    live = [fact for value, fact in pairs if value not in run.result.dead]
    return [functools.reduce(either, live or run.inputs), ()]


@run_rule("StackPop StackPopV2")
def _pop(run: "InferenceRun") -> Outputs:
    """Infer a StackPop from all the tensors that the forward loop pushes onto the same stack."""
    stack = run.result.resource(run.node.inputs[0])
    handles = [*stack.outputs] if stack else []
    pushed = []
    for handle in handles:
        for user, _ in handle.uses:
            if user.op in FLOW_OPS:
                handles += user.outputs
            elif user.op.startswith("StackPush"):
                pushed.append(run.result.fact(unchecked.output(user)))
            elif not user.op.startswith("Stack"):
                return None
    fact = functools.reduce(either, pushed or [NOTHING])
    # Drop symbolic sizes: one stands for a size in a single forward iteration, which may not be the
    # iteration whose value is popped here.
    items = without_symbols(fact.items) if "int" in fact.dtype else None
    return with_items(without_symbols(fact.shape), items, fact.dtype)


@rule("Stack StackV2")
def _stack(n: Operands) -> Fact:
    return holding(Resource(n.node, ()), (2,))


@rule("StackPush StackPushV2")
def _push(n: Operands) -> Fact:
    return n.inputs[1]


patterns({"-> []": "ToBool"})
