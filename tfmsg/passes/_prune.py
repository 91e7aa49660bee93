"""Prune a graph: search backwards from the outputs, stop at the inputs, and drop the rest."""

from collections.abc import Collection, Mapping

from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import (
    OUTPUT_SHAPES,
    Graph,
    Node,
    Value,
    drop_unused_functions,
    forget_shapes,
    move_colocation,
    recorded_shape,
    refuse_missing,
    reorder,
    spelling,
    unchecked,
    upstream,
)
from tfmsg.ops import (
    BACK_EDGE_OPS,
    ENTER_OPS,
    EXIT_OPS,
    PLACEHOLDER_OPS,
    takes_reference,
    type_name,
)
from tfmsg.schema import pb
from tfmsg.specs import GivenSpec
from tfmsg.tensors import write_shape


def prune_graph(
    graph: Graph,
    outputs: Collection[Value | Node],
    inputs: Mapping[Value, GivenSpec] | None = None,
) -> dict[Value, Node]:
    """Remove the nodes and functions that the outputs do not need.

    Each input becomes a Placeholder, and these are returned. One has the name of the node that it
    replaces, or `node_1` for `node:1` and for a node that is still needed.
    """
    inputs = inputs or {}
    fed_nodes = {value.producer for value in inputs}
    roots = [end for end in outputs if end not in inputs and end not in fed_nodes]
    needed = upstream([end.producer if isinstance(end, Value) else end for end in roots], inputs)
    refuse_missing(needed)
    protos = {value: _placeholder(value, spec) for value, spec in inputs.items()}
    for value in inputs:
        _check_cut(value, needed, is_output=value in outputs)

    reshaped = [value for value, spec in inputs.items() if _outdates_shapes(value, spec)]
    kept = [node for node in graph if node in needed]
    dropped = {node: None for node in graph if node not in needed}
    placeholders = {value: _cut(value, proto, needed) for value, proto in protos.items()}
    unchecked.remove(graph, [node for node in dropped if node in graph])
    # Put the Placeholders first, where a reader of the graph looks for them.
    reorder(graph, [*placeholders.values(), *kept])
    # Drop each colocation constraint that names a missing node, even one that was missing before
    # pruning.
    for node in graph:
        move_colocation(node.proto, lambda name: name if name in graph else None)
    drop_unused_functions(graph)
    forget_shapes(placeholders[value] for value in reshaped)
    return placeholders


def _cut(value: Value, proto: pb.NodeDef, needed: set[Node]) -> Node:
    """Put a Placeholder in the place of a value."""
    old = value.producer
    placeholder = unchecked.add(old.graph, proto, name=f"{old.name}_{value.port}")
    unchecked.replace_all_uses_with(value, unchecked.output(placeholder))
    if old not in needed:
        unchecked.replace_control_uses(old, [placeholder])
        if value.port == 0:
            unchecked.hand_over_name(old, placeholder)
    return placeholder


def _check_cut(value: Value, needed: set[Node], *, is_output: bool) -> None:
    """Raise if a Placeholder cannot take the place of this value."""
    name = spelling(value)
    if is_output and (value.port or value.producer in needed):
        raise InvalidArgumentError(
            f"{name!r} is both an input and an output, but its Placeholder cannot keep that name; "
            "leave it out of the outputs"
        )
    for node, position in value.uses:
        if node in needed and takes_reference(node.op_def, position):
            raise InvalidArgumentError(
                f"node {node.name!r} needs {name!r} as a reference to a variable, which a "
                "Placeholder cannot give; cut where the variable is read"
            )
    if _loop_depth(value.producer) > 0:
        raise InvalidArgumentError(
            f"{name!r} is inside a TensorFlow 1 loop, where nothing can be fed; "
            "cut before the loop's Enter nodes or at its Exit nodes"
        )


def _placeholder(value: Value, spec: GivenSpec) -> pb.NodeDef:
    """Return the NodeDef of the Placeholder for a value, with any given type and shape."""
    node, name, dtype = value.producer, spelling(value), value.dtype or spec.dtype
    if dtype is None:
        raise InvalidArgumentError(
            f"the type of the input {name!r} does not follow from its op, {node.op!r}; "
            f"give it, as in inputs={{{name!r}: 'float32'}} (--from {name}=float32)"
        )
    if spec.dtype not in (None, dtype):
        given = type_name(spec.dtype or 0)
        raise InvalidArgumentError(f"the input {name!r} is {type_name(dtype)}, not {given}")
    placeholder = pb.NodeDef(op="Placeholder", device=node.device)
    if node.op == "Placeholder":
        placeholder.CopyFrom(node.proto)
    else:
        placeholder.attr["dtype"].type = dtype
        write_shape(recorded_shape(value), placeholder.attr["shape"].shape)
    if spec.shape is not None:
        placeholder.attr.pop(OUTPUT_SHAPES, None)
        write_shape(spec.shape, placeholder.attr["shape"].shape)
    return placeholder


def _outdates_shapes(value: Value, spec: GivenSpec) -> bool:
    """Return whether feeding this tensor may make the `_output_shapes` of later nodes wrong."""
    old, new = recorded_shape(value), spec.shape
    if value.producer.op not in PLACEHOLDER_OPS:
        # Later shapes may have been inferred from this tensor's contents, if it holds sizes or a
        # scale factor, or from its own shape, if that was not recorded.
        is_size = value.dtype is None or value.dtype.is_integer
        if is_size or old.rank is None or (old.rank <= 1 and old.is_fully_defined()):
            return True
    return new is not None and new != old and not (old and new.is_subtype_of(old))


def _loop_depth(node: Node) -> int:
    """Count the TensorFlow 1 loops around a node, from the Enter and Exit nodes on one path."""
    depth, seen = 0, set()
    while node not in seen:
        seen.add(node)
        if node.op in ENTER_OPS:
            depth += 1
        elif node.op in EXIT_OPS:
            depth -= 1
        sources = (source for source in node.predecessors if source.op not in BACK_EDGE_OPS)
        node = next(sources, node)
    return depth
