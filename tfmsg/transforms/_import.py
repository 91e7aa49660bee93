"""`import_graph`: two graphs as one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tfmsg.errors import InvalidArgumentError
from tfmsg.functions import OnConflict
from tfmsg.graph import Graph
from tfmsg.messages import GraphDef, wrap
from tfmsg.models import (
    Model,
    ModelParts,
    Request,
    Source,
    add_table_initializer,
    given_ops,
    graph_of,
    names_in,
    parts_of,
    transforming,
)
from tfmsg.ops import OpRegistry, as_names
from tfmsg.passes import import_into
from tfmsg.saved_model import default_signature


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
            value), and likewise for `^node`. Tensors are named as for `select`. A key may also be
            an input that `other` lacks.
        on_conflict: What to do when a name is taken by something different: "rename" or "error".
        ops: A registry with any custom ops that the sources do not declare themselves.

    Raises:
        AlreadyExistsError: A name is taken, and `on_conflict` is "error".
        NotFoundError: `input_map` names a node that does not exist.
        InvalidArgumentError: `input_map` joins tensors of different types.
    """
    parts = parts_of(other)
    imported = graph_of(Model(parts), given_ops(other, ops))
    add_table_initializer(imported, parts)
    with transforming(graph, imported.ops, result="GraphDef") as draft:
        add_table_initializer(draft.graph, draft.source)
        if isinstance(input_map, Mapping) and input_map:
            old = _tensor_names(imported, parts, input_map.keys(), as_input=True)
            new = _tensor_names(draft.graph, draft.source, input_map.values(), as_input=False)
            if len(set(old.values())) < len(old):
                raise InvalidArgumentError("input_map names one tensor twice; keep one of the two")
            input_map = {old[name]: new[target] for name, target in input_map.items()}
        renames = import_into(draft.graph, imported, prefix, input_map, on_conflict)
    return ImportedGraph(wrap(GraphDef, draft.graph_def), *renames)


def _tensor_names(
    graph: Graph, parts: ModelParts, given: Iterable[str], *, as_input: bool
) -> dict[str, str]:
    """Map each given name to a tensor's name, resolving signature keys and layer names.

    Any other name maps to itself.
    """
    given = as_names(given, "input_map")
    key = default_signature(list(parts.signatures))
    names = names_in(graph, parts, key, Request.of(outputs=given))
    found = {name: name for name in given}
    for name in given:
        if names.is_key(name) or names.is_layer(name):
            found[name] = names.find_outside_calls(name, as_input=as_input).name
    return found
