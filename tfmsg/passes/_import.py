"""Import one graph into another, with its functions, versions and stack traces.

The names of nodes, loops, resources and functions are kept apart: where both graphs use one, the
imported graph's is renamed.
"""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.functions import FunctionLibrary, OnConflict, import_functions, refuse_clashes
from tfmsg.graph import (
    OUTPUT_SHAPES,
    Graph,
    Node,
    Value,
    bodies,
    colocated_with,
    edit_library,
    find_node,
    find_output,
    find_value,
    forget_inputs,
    keep_apart,
    message_of,
    missing_nodes,
    reorder,
    source_named,
    unchecked,
    wanted_dtype,
)
from tfmsg.ops import (
    FIRST_WITH_SCALAR_SHAPES,
    PLACEHOLDER_OPS,
    OpRegistry,
    UniqueNames,
    as_names,
    as_text,
    is_node_name,
    knows_scalars,
    parse_input,
    type_name,
)
from tfmsg.schema import pb
from tfmsg.wire import copy_of

MAPPED_INPUT = "_mapped_input"
"""Marks the Identity that is left of a mapped Placeholder. Nothing uses it, yet it is no output."""


def import_into(
    graph: Graph,
    other: Graph,
    prefix: str = "",
    input_map: Mapping[str, str] | None = None,
    on_conflict: OnConflict = "rename",
) -> tuple[dict[str, str], dict[str, str]]:
    """Do `import_graph` in place, and return the renames of nodes and those of functions.

    `other` is left unusable, and a failure may leave `graph` half done.
    """
    prefix = as_text("the prefix", prefix).rstrip("/")
    if prefix and not is_node_name(prefix):
        raise InvalidArgumentError(
            f"the prefix {prefix!r} cannot start a node's name: use letters, digits, '.', and "
            "after the first character '_', '-' and '/'"
        )
    values, controls = _resolve({} if input_map is None else input_map, graph, other)
    ours, theirs = message_of(graph), message_of(other)

    preferred = {node.name: f"{prefix}/{node.name}" if prefix else node.name for node in other}
    if on_conflict == "error":
        refuse_clashes("a node", [name for name in preferred.values() if name in graph])
    # Also avoid the names that inputs refer to but no node has. A new node with such a name would
    # be connected to those inputs by accident.
    taken = [node.name for node in (*graph, *missing_nodes(graph), *missing_nodes(other))]
    taken += [name for node in (*ours.node, *theirs.node) for name in colocated_with(node)]
    unique = UniqueNames([*taken, *preferred.values()])
    names = {old: unique.take(new) if new in graph else new for old, new in preferred.items()}

    keep_apart(ours, theirs, names)
    libraries = [FunctionLibrary(side.library, ops=graph.ops) for side in (ours, theirs)]
    renames = import_functions(libraries[0], libraries[1], on_conflict)
    renames.apply(theirs.node)
    _merge_versions(ours, theirs, graph.ops)
    if data := libraries[0].SerializeToString():
        edit_library(graph, lambda message: message.library.ParseFromString(data))
    _copy_nodes(graph, other, names, values, controls)
    if theirs.HasField("debug_info"):
        _merge_debug_info(ours.debug_info, theirs.debug_info, names, renames.functions)
    for field in "node", "library", "versions", "version", "debug_info":
        theirs.ClearField(field)
    ours.MergeFrom(theirs)  # Copy the remaining fields, which tfmsg does not know.
    return {old: new for old, new in names.items() if old != new}, renames.functions


def _resolve(
    input_map: Mapping[str, str], graph: Graph, other: Graph
) -> tuple[dict[Value, Value], dict[Node, Node]]:
    """Look up the names in `input_map`. Return its tensors, and its control inputs, as dicts."""
    if not isinstance(input_map, Mapping):
        raise WrongTypeError(
            f"input_map must map names to names, unlike {type(input_map).__name__}"
        )
    values: dict[Value, Value] = {}
    controls: dict[Node, Node] = {}
    missing, label = {node.name: node for node in missing_nodes(other)}, "the imported graph"
    keys, texts = as_names(input_map, "input_map"), as_names(input_map.values(), "input_map")
    for key, text in zip(keys, texts, strict=True):
        given = parse_input(key)
        node = missing.get(given.node) or find_node(other, given.node, label, endings=True)
        if given.is_control != text.startswith("^"):
            raise InvalidArgumentError(
                f"cannot map {key!r} to {text!r}: both must be tensors, or both control inputs"
            )
        if given.is_control:
            controls[node] = find_node(graph, text[1:], endings=True)
            continue
        old = find_output(node, given.port) if node in other else unchecked.output(node, given.port)
        new = find_value(graph, text, endings=True)
        wanted = old.dtype or next(filter(None, (wanted_dtype(*use) for use in old.uses)), None)
        if wanted and new.dtype and wanted != new.dtype:
            raise InvalidArgumentError(
                f"cannot map {key!r}, which is {type_name(wanted)}, "
                f"to {text!r}, which is {type_name(new.dtype)}"
            )
        if (first := values.setdefault(old, new)) is not new:
            both = " and ".join(repr(value.name.removesuffix(":0")) for value in (first, new))
            raise InvalidArgumentError(f"cannot map {key!r} to both {both}")
    for old, new in values.items():
        # If `input_map` replaces a tensor whose node the imported graph lacks, control edges from
        # that node come from the replacement's node instead.
        if old.producer not in other:
            controls.setdefault(old.producer, new.producer)
    return values, controls


def _copy_nodes(
    graph: Graph,
    other: Graph,
    names: dict[str, str],
    values: dict[Value, Value],
    controls: dict[Node, Node],
) -> None:
    """Add the nodes of `other` under their new names, with the inputs that were mapped."""
    supplied = missing_nodes(graph)
    copies = {node: unchecked.add(graph, node.proto, name=names[node.name]) for node in other}

    def counterpart(source: Node, user: Node) -> Node:
        # An imported node may name an input that its own graph lacks, as where weights were
        # stripped. A node of the destination graph with that name must not become the input by
        # accident.
        if source not in copies and source.name in graph:
            raise InvalidArgumentError(
                f"the imported node {user.name!r} has the input {source.name!r}, which its graph "
                "lacks; to connect it, name it in input_map (--input-map)"
            )
        return copies.get(source) or source_named(graph, source.name)

    places = {old.name: new.name for old, new in controls.items()} | names
    for node, copy in copies.items():
        inputs = [
            values[v] if v in values else unchecked.same_output(counterpart(v.producer, node), v)
            for v in node.inputs
        ]
        old = unchecked.output(node) if node.op in PLACEHOLDER_OPS else None
        if old is not None and old in values and old.dtype:
            # A mapped Placeholder becomes an Identity. Otherwise fetching it, or a control edge
            # from it, would still need a feed.
            unchecked.make_identity(copy, [old.dtype])
            copy.proto.attr[MAPPED_INPUT].b = True
            inputs = [values[old]]
        unchecked.set_inputs(
            copy, inputs, [controls.get(n) or counterpart(n, node) for n in node.control_inputs]
        )
        unchecked.set_colocation(copy, lambda name: places.get(name, name))
    for old, new in values.items():
        uses = [(copies[node], position) for node, position in old.uses]
        for copy, position in uses:
            # Clear the old input string. If it was written "x:0", the new one would get a ":0" too.
            copy.proto.input[position] = ""
        if not old.shape.is_compatible_with(new.shape):
            is_input = old.producer.op in PLACEHOLDER_OPS
            forget_inputs([*uses, *([(copies[old.producer], 0)] if is_input else [])])
    reorder(graph, list(graph))
    by_name = {names[node.name]: copy for node, copy in copies.items()}
    for node in supplied:
        # `graph` referred to a node that it lacked, and an imported node now has that name.
        if node.name in by_name:
            graph.replace(node, by_name[node.name])


def _merge_versions(graph: pb.GraphDef, other: pb.GraphDef, ops: OpRegistry) -> None:
    """Give `graph` versions that suit the nodes of both graphs, editing Placeholders if needed.

    The older producer wins, since TensorFlow refuses a retired op in a newer graph.
    """
    ours, theirs = graph.versions, other.versions
    sides = [side for side in (graph, other) if side.node or side.library.function] or [graph]
    old = min(sides, key=lambda side: side.versions.producer)
    new = max(sides, key=lambda side: side.versions.producer)
    producer = old.versions.producer
    # In the oldest GraphDef versions, a Placeholder with `shape=[]` has an unknown shape. In newer
    # ones it is a scalar, and the merged graph must keep that meaning.
    if not knows_scalars(producer) and knows_scalars(new.versions.producer):
        scalars = _with_empty_shape(new)
        if scalars and _can_raise_version(old, ops):
            producer = FIRST_WITH_SCALAR_SHAPES
            for node in _with_empty_shape(old):
                node.attr["shape"].shape.unknown_rank = True
        else:
            # An old GraphDef version reads `shape=[]` as unknown. Record these scalars in
            # `_output_shapes`, which TensorFlow trusts in every version.
            for node in scalars:
                node.attr[OUTPUT_SHAPES].list.Clear()
                node.attr[OUTPUT_SHAPES].list.shape.add()
    ours.producer = producer
    ours.min_consumer = max(ours.min_consumer, theirs.min_consumer)
    ours.bad_consumers[:] = sorted({*ours.bad_consumers, *theirs.bad_consumers})


def _with_empty_shape(graph: pb.GraphDef) -> list[pb.NodeDef]:
    """Return the Placeholders whose `shape` attr is empty: a scalar, or in old graphs, unknown."""
    inputs = [node for node in graph.node if node.op == "Placeholder" and "shape" in node.attr]
    return [node for node in inputs if not node.attr["shape"].shape.ListFields()]


def _can_raise_version(graph: pb.GraphDef, ops: OpRegistry) -> bool:
    """Return whether no op of the graph is deprecated by version `FIRST_WITH_SCALAR_SHAPES`.

    From that GraphDef version on, a Placeholder's empty shape means a scalar.
    """
    used = {n.op for body in bodies(graph.node, graph.library, unused=True) for n in body.nodes}
    retirements = (ops.lookup(op).deprecation.version for op in used if op in ops)
    return not any(0 < version <= FIRST_WITH_SCALAR_SHAPES for version in retirements)


def _merge_debug_info(
    ours: pb.GraphDebugInfo,
    theirs: pb.GraphDebugInfo,
    nodes: Mapping[str, str],
    functions: Mapping[str, str],
) -> None:
    """Move the stack traces of `theirs` into `ours`, renumbering files, frames and traces.

    `nodes` gives the new name of every imported node, and `functions` that of each renamed
    function.
    """
    frame_ids = _free_ids(theirs.frames_by_id, ours.frames_by_id)
    trace_ids = _free_ids(theirs.traces_by_id, ours.traces_by_id)
    traces = [*theirs.traces_by_id.values(), *theirs.traces.values()]
    frames = [*theirs.frames_by_id.values(), *(f for t in traces for f in t.file_line_cols)]
    for frame in frames:
        if 0 <= frame.file_index < len(theirs.files):
            frame.file_index += len(ours.files)
    for trace in traces:
        trace.frame_id[:] = [frame_ids.get(old, old) for old in trace.frame_id]

    def new_key(key: str) -> str | None:
        """Rename a trace's key: "node@function", or in the graph "node" or "node@"."""
        node, at, function = key.partition("@")
        if not function:
            return nodes[node] + at if node in nodes else None
        key = f"{node}@{functions.get(function, function)}"
        # A function that both graphs have is kept once, with the first graph's stack traces.
        return None if key in ours.traces or key in ours.name_to_trace_id else key

    moved = copy_of(theirs)
    for field in "frames_by_id", "traces_by_id", "traces", "name_to_trace_id":
        moved.ClearField(field)
    _move(theirs.frames_by_id, moved.frames_by_id, frame_ids)
    _move(theirs.traces_by_id, moved.traces_by_id, trace_ids)
    _move(theirs.traces, moved.traces, {old: new for old in theirs.traces if (new := new_key(old))})
    for old, trace_id in theirs.name_to_trace_id.items():
        if new := new_key(old):
            moved.name_to_trace_id[new] = trace_ids.get(trace_id, trace_id)
    ours.MergeFrom(moved)


def _free_ids(ids: Iterable[int], taken: Iterable[int]) -> dict[int, int]:
    """Map each id to itself, or to an unused one if it is taken."""
    ids, taken = set(ids), set(taken)
    free = (new for new in itertools.count(1) if new not in ids and new not in taken)
    return {old: next(free) if old in taken else old for old in sorted(ids)}


def _move(source: Any, target: Any, keys: Mapping[Any, Any]) -> None:
    """Copy the messages of one map field into another, under new keys."""
    for old, new in keys.items():
        target[new].CopyFrom(source[old])
