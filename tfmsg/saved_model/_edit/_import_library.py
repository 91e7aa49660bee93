"""Merging another model's functions into the library, so that each keeps its own state."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from tfmsg.functions import FunctionLibrary
from tfmsg.graph import (
    GRADIENT_OP_TYPE,
    bodies,
    function_references,
    keep_functions,
    node_references,
    registered_gradients_of,
    shared_name,
    string_attr,
)
from tfmsg.ops import OpRegistry, UniqueNames
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._extract import Extract
from tfmsg.saved_model._edit._messages import rename_keys
from tfmsg.saved_model._meta_graph import MetaGraph
from tfmsg.saved_model._objects import ObjectGraph, rename_traces
from tfmsg.schema import pb
from tfmsg.wire import copy_of, parse


def merged_library(
    draft: Draft, part: Extract, source: MetaGraph, shared_names: dict[str, str]
) -> tuple[pb.FunctionDefLibrary, list[pb.OpDef]]:
    """Return the draft's library with the source's functions, and the source's new custom ops.

    The draft is not changed. Renamed functions are renamed in `part` too, and `shared_names` gains
    the new shared name of each table.
    """
    ours, theirs = draft.graph_def.library, copy_of(source.graph_def.library)
    keep_functions(theirs, bodies([], theirs, sorted(part.functions)))
    _keep_resources_apart(draft.graph_def, theirs, shared_names)
    _keep_captures_apart(ours, theirs, part.objects)
    merged = FunctionLibrary(ours, ops=OpRegistry(draft.ops))
    renames = merged.import_library(theirs)
    _rename_traces(part.objects, renames)
    used = {node.op for function in theirs.function for node in function.node_def}
    declared = source.info.stripped_op_list.op
    ops = [op for op in declared if op.name in used and op.name not in draft.ops]
    return parse(pb.FunctionDefLibrary, merged.SerializeToString()), ops


def _keep_resources_apart(
    ours: pb.GraphDef, theirs: pb.FunctionDefLibrary, renames: dict[str, str]
) -> None:
    """Rename imported resources whose shared names the model uses, so that they stay separate."""
    holders = [node for f in theirs.function for node in f.node_def if shared_name(node)]
    every_body = bodies(ours.node, ours.library, unused=True) if holders else ()
    taken = {shared_name(node) for body in every_body for node in body.nodes}
    names = UniqueNames([*taken, *map(shared_name, holders)])
    for node in holders:
        if (old := shared_name(node)) not in renames:
            renames[old] = names.take(old) if old in taken else old
        if renames[old] != old:
            node.attr["shared_name"].s = renames[old].encode()


def _keep_captures_apart(
    ours: pb.FunctionDefLibrary, theirs: pb.FunctionDefLibrary, objects: ObjectGraph
) -> None:
    """Rename imported traces and gradients whose names are taken, even if they are equal.

    `import_library` keeps equal functions once. But captures are recorded by a function's name, and
    the imported function captures other objects.
    """
    our_names = {function.signature.name for function in ours.function}
    unique = UniqueNames(our_names | {function.signature.name for function in theirs.function})
    owners = {node.captured_tensor.concrete_function for node in objects.nodes}
    clashes = our_names & owners.union(objects.traces)
    renames = {name: unique.take(name) for name in sorted(clashes)}
    our_types, their_types = registered_gradients_of(ours), registered_gradients_of(theirs)
    unique = UniqueNames([*our_types, *their_types])
    types = {name: unique.take(name) for name in their_types if name in our_types}
    for function in theirs.function:
        function.signature.name = renames.get(function.signature.name, function.signature.name)
        in_nodes = map(node_references, function.node_def)
        for reference in itertools.chain(function_references(function), *in_nodes):
            if reference.name in renames:
                reference.rename(renames[reference.name])
        for node in function.node_def:
            if new := types.get(string_attr(node.attr, GRADIENT_OP_TYPE)):
                node.attr[GRADIENT_OP_TYPE].s = new.encode()
    for entry in theirs.gradient:
        entry.function_name = renames.get(entry.function_name, entry.function_name)
        entry.gradient_func = renames.get(entry.gradient_func, entry.gradient_func)
    for known in theirs.registered_gradients:
        known.registered_op_type = types.get(known.registered_op_type, known.registered_op_type)
        known.gradient_func = renames.get(known.gradient_func, known.gradient_func)
    _rename_traces(objects, renames)


def _rename_traces(objects: ObjectGraph, renames: Mapping[str, str]) -> None:
    rename_keys(objects.traces, renames)
    for node in objects.nodes:
        rename_traces(node, renames)


def add_library(draft: Draft, merged: pb.FunctionDefLibrary) -> None:
    """Add the functions and gradients of `merged` that the draft's library lacks."""

    def add(library: pb.FunctionDefLibrary) -> None:
        present = {function.signature.name for function in library.function}
        library.function.extend(f for f in merged.function if f.signature.name not in present)
        library.gradient.extend(merged.gradient[len(library.gradient) :])
        known = library.registered_gradients
        known.extend(merged.registered_gradients[len(known) :])

    draft.change_library(add)
