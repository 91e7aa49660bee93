"""From the nodes of an instantiation to a graph that TensorFlow imports and runs."""

from collections.abc import Iterable
from itertools import chain

from tfmsg.errors import NotFoundError
from tfmsg.functions._contents import Contents
from tfmsg.functions._specialize import specialize
from tfmsg.graph import FIRST_WITH_FUNCTIONS, PRODUCER, move_colocation, node_references
from tfmsg.ops import ARG_OPS, RETURN_OPS, UniqueNames, base_type, is_ref
from tfmsg.schema import DataType, pb
from tfmsg.wire import parse


def make_runnable(graph: pb.GraphDef, function: pb.FunctionDef, contents: Contents) -> None:
    """Turn the instantiated nodes of `function` into a graph that TensorFlow imports, in place."""
    names = {node.name for node in graph.node}
    effects = _gather_effects(graph, function, names)
    shapes = function.attr["_input_shapes"].list.shape if "_input_shapes" in function.attr else []
    kept = {name: name for name in names}
    for node in graph.node:
        if node.op in ARG_OPS:
            index = node.attr["index"].i
            _make_source(node, shapes[index] if 0 <= index < len(shapes) else None)
        elif node.op in RETURN_OPS:
            _make_sink(node, effects)
        # Drop colocation with nodes outside the function, which TensorFlow's import would refuse.
        move_colocation(node, kept.get)
    _require_functions(graph.node, contents, function.signature.name)
    if (needed := specialize(graph.node, contents)).functions:
        graph.library.CopyFrom(parse(pb.FunctionDefLibrary, needed.to_bytes()))
        for callee in graph.library.function:
            _require_functions(callee.node_def, needed, callee.signature.name)
        graph.versions.min_consumer = FIRST_WITH_FUNCTIONS
    graph.versions.producer = _latest_version(graph, contents)


def _gather_effects(graph: pb.GraphDef, function: pb.FunctionDef, names: set[str]) -> list[str]:
    """Add a NoOp that depends on all of the function's control outputs, and return `[its name]`.

    Each result then needs only one control edge. Without control outputs, add nothing and return
    [].
    """
    effects = sorted(names.intersection(function.control_ret.values()))
    if not effects:
        return []
    name = UniqueNames(names).take("control_outputs")
    graph.node.add(name=name, op="NoOp", input=[f"^{effect}" for effect in effects])
    return [name]


def _make_source(node: pb.NodeDef, declared: pb.TensorShapeProto | None) -> None:
    """Turn an `_Arg` node into a Placeholder with the argument's recorded shape."""
    dtype = node.attr["T"].type
    shape = pb.TensorShapeProto(unknown_rank=True)
    # What is recorded for a resource is the shape of the variable, not of the handle.
    if dtype != DataType.DT_RESOURCE:
        recorded = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else []
        shape.CopyFrom(next(iter(recorded), None) or declared or shape)
    for name in list(node.attr):
        is_kept = name.startswith("_") and name != "_output_shapes"
        if not is_kept or node.attr[name].WhichOneof("value") in (None, "placeholder"):
            del node.attr[name]
    # A Placeholder cannot output a reference type such as DT_FLOAT_REF, but a VariableV2 can.
    node.op = "VariableV2" if is_ref(dtype) else "Placeholder"
    node.attr["dtype"].type = base_type(dtype)
    node.attr["shape"].shape.CopyFrom(shape)


def _make_sink(node: pb.NodeDef, effects: list[str]) -> None:
    """Turn a `_Retval` node into an Identity that waits for the control outputs, as a call does."""
    node.op = "Identity"
    node.attr.pop("index", None)
    node.attr["T"].type = base_type(node.attr["T"].type)
    node.input.extend(f"^{name}" for name in effects)


def _require_functions(nodes: Iterable[pb.NodeDef], contents: Contents, owner: str) -> None:
    """Raise if an attr of one of the nodes names a function that the library lacks."""
    for node in nodes:
        for reference in node_references(node):
            name = reference.name
            is_call = reference.field == "name" and not str(reference.path[0]).startswith("_")
            if is_call and name and name not in contents.functions and name not in contents.ops:
                raise NotFoundError(
                    f"function {owner!r}, node {node.name!r}: attr {reference.path[0]!r} names the "
                    f"function {name!r}; pass to_graph() a library that has it"
                )


def _latest_version(graph: pb.GraphDef, contents: Contents) -> int:
    """Return the newest GraphDef version in which none of the graph's ops has been removed."""
    nodes = chain(graph.node, *(function.node_def for function in graph.library.function))
    ops = [contents.ops.lookup(op) for op in {node.op for node in nodes} if op in contents.ops]
    return min([PRODUCER, *(op.deprecation.version - 1 for op in ops if op.deprecation.version)])
