"""Handle the names that link nodes at run time without an edge.

Enter nodes with one `frame_name` form one loop, and resources with one `shared_name` or `var_name`
are one resource. When two graphs are merged, such names must not collide.
"""

from collections.abc import Callable, Mapping

from tfmsg.graph._references import string_attr
from tfmsg.graph._walk import bodies
from tfmsg.ops import UniqueNames
from tfmsg.schema import pb

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # TensorFlow's name for "not shared".


def frame_name(node: pb.NodeDef) -> str:
    """Return the name of the loop that an Enter node leads into, or "" for any other node."""
    return string_attr(node.attr, "frame_name")


def shared_name(node: pb.NodeDef) -> str:
    """Return the name under which a variable, a table or another resource is shared, or ""."""
    if name := string_attr(node.attr, "shared_name"):
        return "" if name == _ANONYMOUS else name
    by_node = "use_node_name_sharing" in node.attr and node.attr["use_node_name_sharing"].b
    return node.name if by_node or node.op in ("Variable", "VariableV2") else ""


def _temporary_name(node: pb.NodeDef) -> str:
    """Return the name of the temporary variable that the node makes or destroys, or ""."""
    if node.op not in ("TemporaryVariable", "DestroyTemporaryVariable"):
        return ""
    return string_attr(node.attr, "var_name") or node.name


def keep_apart(graph: pb.GraphDef, other: pb.GraphDef, names: Mapping[str, str]) -> None:
    """Rename the loops and resources of `other` that would collide with those of `graph`.

    `names` gives the name that each node of `other` will have after the merge.
    """
    _keep_apart("frame_name", frame_name, graph, other, names)
    _keep_apart("shared_name", shared_name, graph, other, names)
    _keep_apart("var_name", _temporary_name, graph, other, names)


def _keep_apart(
    attr: str,
    name_of: Callable[[pb.NodeDef], str],
    graph: pb.GraphDef,
    other: pb.GraphDef,
    names: Mapping[str, str],
) -> None:
    """Rename the colliding values of one attr, such as `frame_name`, in the graph `other`.

    `name_of` returns the name that a node uses, even if it leaves the attr empty.
    """

    def in_functions(side: pb.GraphDef) -> list[pb.NodeDef]:
        return [node for body in bodies([], side.library, unused=True) for node in body.nodes]

    holders = [node for node in other.node if name_of(node)]
    inner = [node for node in in_functions(other) if name_of(node)]
    if not holders and not inner:
        return
    ours = set(map(name_of, [*graph.node, *in_functions(graph)]))
    stated = {*map(name_of, inner), *(string_attr(node.attr, attr) for node in holders)}
    # A resource with an empty `shared_name` is shared under its node's name, so renaming the node
    # also renames the resource.
    olds = sorted(map(name_of, holders + inner))
    preferred = {old: old if old in stated else names[old] for old in olds}
    unique = UniqueNames([*ours, *preferred.values()])
    finals = {old: unique.take(new) if new in ours else new for old, new in preferred.items()}
    for node in holders:
        final = finals[name_of(node)]
        if final != (string_attr(node.attr, attr) or names[node.name]):
            node.attr[attr].s = final.encode()
    # Inside functions only `shared_name` can collide: frame names and temporary variables are local
    # to each call.
    if attr == "shared_name":
        for node in inner:
            if (final := finals[name_of(node)]) != name_of(node):
                node.attr[attr].s = final.encode()
