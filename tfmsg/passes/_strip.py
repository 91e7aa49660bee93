"""Remove the attrs that equal their defaults, so that older releases can load a graph."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping

from tfmsg.errors import InvalidArgumentError
from tfmsg.ops import OpRegistry, strip_defaults
from tfmsg.schema import pb


def strip_graph_defaults(root: object, declared: Iterable[pb.OpDef] = ()) -> None:
    """Remove, in place, the attrs at their defaults from a graph, library, function or node.

    Nodes of unknown ops are left unchanged. `declared` are the model's own OpDefs.
    """
    match root:
        case pb.GraphDef():
            _strip(root.node, root.library.function, declared)
        case pb.FunctionDefLibrary():
            _strip([], root.function)
        case pb.FunctionDef():
            _strip([], [root])
        case pb.NodeDef():
            _strip([root], [])
        case _:
            raise InvalidArgumentError(f"a {type(root).__name__} has no nodes to strip attrs from")


def default_attrs(name: str, producers: Mapping[str, pb.OpDef]) -> pb.OpDef:
    """Return an OpDef with only those attrs of an op that have defaults.

    `producers` are the ops that the model declares, which add custom ops and newer attrs.
    """
    built_in = OpRegistry()
    attrs = {attr.name: attr for attr in producers.get(name, pb.OpDef()).attr}
    if name in built_in:
        attrs |= {attr.name: attr for attr in built_in.lookup(name).attr}
    return pb.OpDef(attr=[attr for attr in attrs.values() if attr.HasField("default_value")])


def _strip(
    nodes: Iterable[pb.NodeDef],
    functions: Iterable[pb.FunctionDef],
    declared: Iterable[pb.OpDef] = (),
) -> None:
    producers = {op.name: op for op in declared}
    defaults = functools.cache(lambda name: default_attrs(name, producers))
    called = {function.signature.name for function in functions}
    for body in nodes, *(function.node_def for function in functions):
        for node in body:
            if node.op not in called:
                strip_defaults(node, defaults(node.op))
