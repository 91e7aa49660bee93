"""Importing one graph into another: names of nodes, loops, state and functions are kept apart."""

from collections.abc import Mapping

from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.functions import FunctionLibrary, OnConflict, import_functions, refuse_clashes
from tfmsg.graph import (
    Graph,
    Node,
    Value,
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
    PLACEHOLDER_OPS,
    UniqueNames,
    as_names,
    as_text,
    is_node_name,
    parse_input,
    type_name,
)
from tfmsg.passes._debug_info import merge_debug_info
from tfmsg.passes._versions import merge_versions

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

    It uses up `other`, and a failure may leave `graph` half done.
    """
    prefix = as_text("the prefix", prefix).rstrip("/")
    if prefix and not is_node_name(prefix):
        raise InvalidArgumentError(
            f"the prefix {prefix!r} cannot start a node's name: use letters, digits, '.', and "
            "after the first character '_', '-' and '/'"
        )
    values, controls = _resolve({} if input_map is None else input_map, graph, other)
    ours, theirs = message_of(graph), message_of(other)

    wishes = {node.name: f"{prefix}/{node.name}" if prefix else node.name for node in other}
    if on_conflict == "error":
        refuse_clashes("a node", [name for name in wishes.values() if name in graph])
    # A new name must not be one that an input or a colocation has in vain.
    taken = [node.name for node in (*graph, *missing_nodes(graph), *missing_nodes(other))]
    taken += [name for node in (*ours.node, *theirs.node) for name in colocated_with(node)]
    unique = UniqueNames([*taken, *wishes.values()])
    names = {old: unique.take(new) if new in graph else new for old, new in wishes.items()}

    keep_apart(ours, theirs, names)
    libraries = [FunctionLibrary(side.library, ops=graph.ops) for side in (ours, theirs)]
    renames = import_functions(libraries[0], libraries[1], on_conflict)
    renames.apply(theirs.node)
    merge_versions(ours, theirs, graph.ops)
    if data := libraries[0].SerializeToString():
        edit_library(graph, lambda message: message.library.ParseFromString(data))
    _copy_nodes(graph, other, names, values, controls)
    if theirs.HasField("debug_info"):
        merge_debug_info(ours.debug_info, theirs.debug_info, names, renames.functions)
    for field in "node", "library", "versions", "version", "debug_info":
        theirs.ClearField(field)
    ours.MergeFrom(theirs)  # Any fields that tfmsg does not know.
    return {old: new for old, new in names.items() if old != new}, renames.functions


def _resolve(
    input_map: Mapping[str, str], graph: Graph, other: Graph
) -> tuple[dict[Value, Value], dict[Node, Node]]:
    """Return what `input_map` says of tensors, and what it says of control inputs."""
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
        if old.producer not in other:  # What waits for a missing node waits for its stand-in.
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

    def copy_of(source: Node, user: Node) -> Node:
        # An input may be missing, as where weights were stripped, but must not meet a namesake.
        if source not in copies and source.name in graph:
            raise InvalidArgumentError(
                f"the imported node {user.name!r} has the input {source.name!r}, which its graph "
                "lacks; to connect it, name it in input_map (--input-map)"
            )
        return copies.get(source) or source_named(graph, source.name)

    places = {old.name: new.name for old, new in controls.items()} | names
    for node, copy in copies.items():
        inputs = [
            values[v] if v in values else unchecked.same_output(copy_of(v.producer, node), v)
            for v in node.inputs
        ]
        if (
            node.op in PLACEHOLDER_OPS
            and (new := values.get(old := unchecked.output(node))) is not None
            and old.dtype
        ):
            # Or else whatever fetches it, or waits for it, would still ask for it to be fed.
            unchecked.make_identity(copy, [old.dtype])
            copy.proto.attr[MAPPED_INPUT].b = True
            inputs = [new]
        unchecked.set_inputs(
            copy, inputs, [controls.get(n) or copy_of(n, node) for n in node.control_inputs]
        )
        unchecked.set_colocation(copy, lambda name: places.get(name, name))
    for old, new in values.items():
        uses = [(copies[node], position) for node, position in old.uses]
        for copy, position in uses:
            copy.proto.input[position] = ""  # Or the new input would keep a ":0" of the old one.
        if not old.shape.is_compatible_with(new.shape):
            is_input = old.producer.op in PLACEHOLDER_OPS
            forget_inputs([*uses, *([(copies[old.producer], 0)] if is_input else [])])
    reorder(graph, list(graph))
    by_name = {names[node.name]: copy for node, copy in copies.items()}
    for node in supplied:
        if node.name in by_name:  # The imported graph has an input that the first one lacks.
            graph.replace(node, by_name[node.name])
