"""Check that each node accepts its input shapes, and produces the shapes recorded for it.

TensorFlow's importer refuses a graph otherwise.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping

from tfmsg._wording import count
from tfmsg.analyses._check._literals import shape_fault
from tfmsg.analyses._check._report import Findings, Place
from tfmsg.analyses._check._usage import OpUsage, TypedBody
from tfmsg.errors import Error
from tfmsg.graph import INPUT_SHAPES, OUTPUT_SHAPES, Graph, find_value
from tfmsg.models import ModelParts
from tfmsg.ops import CALL_OPS
from tfmsg.schema import DataType, pb
from tfmsg.shapes import Inference, infer_as_imported, signature_feeds
from tfmsg.tensors import TensorShape


def check_shapes(
    parts: ModelParts, graph: Graph | None, usage: OpUsage, twins: Mapping[str, str], out: Findings
) -> Callable[[str], TensorShape]:
    """Check the graph's shapes, and return a function from a tensor's name to its shape."""
    for body in (usage.graph, *(usage.functions[name] for name in set(twins.values()))):
        _check_records(body, out)
    if graph is None:
        return lambda name: TensorShape()
    try:
        inferences = infer_as_imported(graph, twins)
    # Two nodes of a function have the same name. The checks in `_wiring.py` report that.
    except Error:
        return lambda name: TensorShape()
    # Skip nodes whose attrs or inputs were already reported as wrong. Their shape errors would only
    # be consequences of that.
    broken = out.places_of("attr-value", "missing-attr", "input-count")
    for inference in set(inferences.values()):
        for place, message in _faults(inference):
            if place not in broken:
                out.error("shape", message, place)
    # The importer trusts a constant's shape. But a signature that feeds the constant replaces it
    # with a placeholder, so infer again for the signatures.
    if fed := signature_feeds(graph, parts.meta_graph.signatures().values()):
        inferences = infer_as_imported(graph, twins, fed)
    return functools.partial(_shape_of, inferences[None])


def _shape_of(inference: Inference, name: str) -> TensorShape:
    try:
        return inference.shape(find_value(inference.graph, name))
    # A signature that names a missing tensor is reported by the signature checks.
    except Error:
        return TensorShape()


def _faults(inference: Inference) -> Iterator[tuple[Place, str]]:
    refused = inference.unimportable | inference.failures
    faults = {node: found.reason for node, found in refused.items()}
    for node, fault in (faults | inference.misrecorded).items():
        subject = "its function" if node.op in CALL_OPS else repr(node.op)
        yield Place(inference.graph.name, node.name), f"{subject} {fault}."


def _check_records(body: TypedBody, out: Findings) -> None:
    """Check that each `_output_shapes` attr is well formed and has a shape for every output."""
    if body.function:
        _check_arguments(body.function, out)
    for name, use, node in body.nodes:
        if OUTPUT_SHAPES in (attrs := node.attr):
            record = attrs[OUTPUT_SHAPES].SerializeToString()
            if fault := _record_fault(use.op, len(use.outputs or ()), record):
                out.error("shape", f"{fault}.", Place(body.name, name))


# Cached, because many nodes have the same op and the same `_output_shapes` attr.
@functools.lru_cache(1024)
def _record_fault(op: str, needed: int, record: bytes) -> str | None:
    shapes = pb.AttrValue.FromString(record).list.shape[:]
    if len(shapes) < needed:
        has = count(len(shapes), "shape")
        return f"{OUTPUT_SHAPES} has {has} for the {count(needed, 'output')} of {op!r}"
    fault = next(filter(None, map(shape_fault, shapes[:needed])), None)
    return fault and f"in {OUTPUT_SHAPES}, {fault}"


def _check_arguments(function: pb.FunctionDef, out: Findings) -> None:
    """Check the shapes recorded for a function's arguments.

    A shape in `arg_attr` takes precedence over one in the `_input_shapes` attr.
    """
    args, place = function.signature.input_arg[:], Place(function.signature.name)
    attrs = function.attr
    shapes = attrs[INPUT_SHAPES].list.shape[:] if INPUT_SHAPES in attrs else []
    if 0 < len(shapes) < len(args):
        has = f"{count(len(shapes), 'shape')} for {count(len(args), 'argument')}"
        out.error("shape", f"{INPUT_SHAPES} has {has}.", place)
    pairs = enumerate(zip(args, shapes, strict=False))
    stated = {i: shape for i, (arg, shape) in pairs if arg.type != DataType.DT_RESOURCE}
    for index, holder in function.arg_attr.items():
        if index < len(args) and (record := holder.attr.get(OUTPUT_SHAPES)) is not None:
            if listed := record.list.shape:
                stated[index] = listed[0]
            elif not record.HasField("shape"):
                out.error("shape", f"an argument's {OUTPUT_SHAPES} has no shape.", place)
    different = {shape.SerializeToString(): shape for shape in stated.values()}
    for fault in filter(None, map(shape_fault, different.values())):
        out.error("shape", f"among the arguments, {fault}.", place)
