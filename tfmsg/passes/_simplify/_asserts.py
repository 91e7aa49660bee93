"""Removing the assertions that cannot fail, or on request all of them."""

from tfmsg.graph import Node, unchecked
from tfmsg.ops import CHECK_OPS
from tfmsg.passes._simplify._sweep import Sweep
from tfmsg.tensors import read_shape


def remove_asserts(sweep: Sweep) -> None:
    """Turn an Assert into a NoOp, and a check that passes its input on into an Identity."""
    for node in sweep.nodes({"Assert", *CHECK_OPS}):
        inputs = list(node.inputs)
        if not inputs or not (sweep.strip_asserts or _holds(sweep, node)):
            continue
        if node.op == "Assert":
            unchecked.set_inputs(node, [], [*node.control_inputs, *sweep.anchors(inputs)])
            unchecked.make_identity(node, [])
        elif dtype := unchecked.output(node).dtype:
            unchecked.make_identity(node, [dtype])
        sweep.release(value.producer for value in inputs)
    if sweep.has_changed:
        sweep.forget_guards()


def _holds(sweep: Sweep, node: Node) -> bool:
    checked = node.inputs[0]
    if node.op == "Assert":
        return sweep.facts.fact(checked).items == (True,)
    if node.op == "EnsureShape" and "shape" in node.proto.attr:
        return sweep.facts.shape(checked).is_subtype_of(read_shape(node.proto.attr["shape"].shape))
    return False
