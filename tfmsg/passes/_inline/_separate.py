"""Giving each copy of a loop or a branch functions of its own.

To take a gradient, TensorFlow rewrites those functions under a name made from theirs, and fails
if two nodes need different rewrites of one.
"""

from collections.abc import Iterable

from tfmsg.graph import Graph, Node, edit_library, node_references
from tfmsg.ops import CONTROL_FLOW_OPS, OpRegistry, UniqueNames
from tfmsg.passes._inline._plan import check_size
from tfmsg.schema import pb


def separate_bodies(graph: Graph, copies: Iterable[Node]) -> None:
    """Duplicate each function that one of the `copies` shares with another loop or branch."""
    places = {(node.graph.name, node.name) for node in copies if node.op in CONTROL_FLOW_OPS}
    if places:
        edit_library(graph, lambda message: _separate(message, places, graph.ops))


def _separate(graph: pb.GraphDef, copies: set[tuple[str | None, str]], ops: OpRegistry) -> None:
    functions = {function.signature.name: function for function in graph.library.function}
    names, used = UniqueNames([*functions, *ops]), set[str]()
    pending: list[tuple[pb.NodeDef, tuple[str | None, ...]]] = []  # With the functions around it.
    for owner, nodes in (None, graph.node), *((name, f.node_def) for name, f in functions.items()):
        for node in (node for node in nodes if node.op in CONTROL_FLOW_OPS):
            if (owner, node.name) in copies:
                pending.append((node, (owner,)))
            else:
                used.update(reference.name for reference in node_references(node))
    node_count = byte_count = 0
    for node, around in pending:
        for reference in list(node_references(node)):
            function = functions.get(reference.name)
            # Duplicating a function that runs itself would never end.
            if function and reference.name in used and function.signature.name not in around:
                node_count += len(function.node_def)
                check_size(node_count, byte_count := byte_count + function.ByteSize())
                graph.library.function.append(function)
                twin, name = graph.library.function[-1], function.signature.name
                twin.signature.name = names.take(name)
                functions[twin.signature.name] = function
                reference.rename(twin.signature.name)
                used.add(twin.signature.name)
                pending += [(n, (*around, name)) for n in twin.node_def if n.op in CONTROL_FLOW_OPS]
            used.add(reference.name)
