"""Turning a path, a Model or a message into a Graph, either as an editable copy or to read."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from tfmsg._wording import a
from tfmsg.checkpoint import Variables
from tfmsg.errors import Error, WrongTypeError
from tfmsg.functions import FunctionLibrary
from tfmsg.graph import Graph, Kept, Node, Value, checked_message, graph_on, set_keeper
from tfmsg.models._parts import ModelParts
from tfmsg.models._source import Source, parts_of
from tfmsg.ops import OpRegistry
from tfmsg.saved_model import MetaGraph, ModelState, default_signature, signature_values
from tfmsg.schema import pb
from tfmsg.wire import copy_of


def read_into(graph: Graph, source: Source, ops: OpRegistry | None) -> None:
    """Copy the nodes and functions of `source` into the empty `graph`.

    `graph.inputs` and `graph.outputs` are set to the tensors of the source's default signature.
    """
    ops = given_ops(source, ops)
    if isinstance(source, Graph):  # `to_message` would copy the graph a second time.
        parts = parts_of(checked_message(source))
        if source.name is None:
            parts.set_interface(*(_names(side) for side in (source.inputs, source.outputs)))
    else:
        parts = parts_of(source)
    message = parts.root if parts.kind == "FunctionDef" else graph_message(parts)
    graph_on(copy_of(message), parts.op_registry(ops), graph)
    if parts.format == "tfjs":
        # Imported here, so that other formats do not have to load the graph passes.
        from tfmsg.models._tfjs import add_table_initializer

        add_table_initializer(graph, parts)
    set_keeper(graph, lambda body, needed: Kept(table_setup(body, needed)))
    signatures = parts.signatures
    if (key := default_signature(list(signatures))) is not None:
        # Ignore a broken signature, so that the user can still open the graph and repair it.
        with contextlib.suppress(Error):
            set_interface(graph, *signature_values(graph, signatures[key]))


def _names(values: Mapping[str, Value]) -> dict[str, str]:
    return {key: value.name for key, value in values.items()}


def set_interface(
    graph: Graph, inputs: Mapping[str, Value], outputs: Mapping[str, Value | Node]
) -> None:
    """Set `graph.inputs` and `graph.outputs`, leaving out outputs that are ops, not tensors."""
    graph.inputs.update(inputs)
    graph.outputs.update({key: end for key, end in outputs.items() if isinstance(end, Value)})


def given_ops(source: Source, ops: object) -> OpRegistry | None:
    """Return `ops` if given, or else the OpRegistry of a Graph or FunctionLibrary source."""
    if ops is None and isinstance(source, Graph | FunctionLibrary):
        ops = source.ops
    if ops is not None and not isinstance(ops, OpRegistry):
        raise WrongTypeError(f"ops must be an OpRegistry, not {type(ops).__name__}")
    return ops


def graph_message(parts: ModelParts) -> pb.GraphDef:
    """Return a model's GraphDef without copying it, or wrap a function or library in a new one."""
    if parts.has_graph:
        return parts.graph
    if parts.kind in ("FunctionDefLibrary", "FunctionDef"):
        return pb.GraphDef(library=parts.library)
    raise WrongTypeError(f"expected a GraphDef, a model or a library, not {a(parts.kind)}")


def graph_of(source: Source, ops: OpRegistry | None = None) -> Graph:
    """Return a Graph of a copy of any source. A lone function goes into the graph's library."""
    parts = parts_of(source)
    return graph_on(copy_of(graph_message(parts)), parts.op_registry(given_ops(source, ops)))


def table_setup(graph: Graph, needed: set[Node], meta_graph: MetaGraph | None = None) -> list[Node]:
    """Return the initializers of the tables that `needed` uses, and the init ops that run them.

    This also edits those init ops: their control edges from other tables' initializers are removed.
    """
    if graph.name is not None:
        return []
    state = ModelState(meta_graph or MetaGraph(), graph, Variables())
    kept = dict.fromkeys(state.table_setup(node for node in needed if node in graph))
    all_steps = set(state.implied_steps)
    pending = list(kept)
    for node in pending:
        for group in node.control_consumers:
            is_init_op = group.op == "NoOp" and all(
                step in all_steps or step.op == "NoOp" for step in group.control_inputs
            )
            if is_init_op and group not in kept:
                kept[group] = None
                pending.append(group)
    for group in kept:
        if group not in all_steps:
            group.control_inputs = [step for step in group.control_inputs if step in kept]
    return list(kept)
