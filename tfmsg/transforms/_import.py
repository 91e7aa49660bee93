"""`import_graph`: two graphs as one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tfmsg.functions import OnConflict
from tfmsg.messages import GraphDef, wrap
from tfmsg.models import Source, graph_of, transforming
from tfmsg.ops import OpRegistry
from tfmsg.passes import import_into


class ImportedGraph(NamedTuple):
    """The merged graph, and the new name of each imported node and function that got one."""

    graph: GraphDef
    node_renames: dict[str, str]
    function_renames: dict[str, str]


def import_graph(
    graph: Source,
    other: Source,
    *,
    prefix: str = "",
    input_map: Mapping[str, str] | None = None,
    on_conflict: OnConflict = "rename",
    ops: OpRegistry | None = None,
) -> ImportedGraph:
    """Return a new graph with the nodes and functions of two.

    Args:
        graph: A model, a graph or a library, in any form. Its names stay.
        other: The one to import.
        prefix: A scope for the nodes of `other`.
        input_map: Connects the two. What used a tensor of `other` (a key) uses one of `graph` (its
            value), and likewise for `^node`. A key may be an input that `other` lacks. A unique
            ending of a name will do.
        on_conflict: What to do when a name is taken by something different: "rename" or "error".
        ops: A registry with any custom ops that the sources do not declare themselves.

    Raises:
        AlreadyExistsError: A name is taken, and `on_conflict` is "error".
        NotFoundError: `input_map` names a node that does not exist.
        InvalidArgumentError: `input_map` joins tensors of different types.
    """
    imported = graph_of(other, ops)
    with transforming(graph, imported.ops, result="GraphDef") as draft:
        renames = import_into(draft.graph, imported, prefix, input_map, on_conflict)
    return ImportedGraph(wrap(GraphDef, draft.graph_def), *renames)
