"""Cutting a SavedModel down to some of its signatures."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator

from tfmsg.checkpoint import stored
from tfmsg.errors import DataLossError
from tfmsg.files import relative_name
from tfmsg.graph import Node, bodies, called_function, retain, shared_name, unchecked, upstream
from tfmsg.ops import producer
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._extract import CUSTOM_STATE, Extract, extract, shared_state, sharing
from tfmsg.saved_model._edit._objects import LISTS, encode_stored
from tfmsg.saved_model._edit._saver import serve_every_variable, write_saver
from tfmsg.saved_model._meta_graph import (
    ASSETS_COLLECTION,
    INIT_SIGNATURE,
    VARIABLE_COLLECTIONS,
    MetaGraph,
    names_in_item,
    signature_tensors,
)
from tfmsg.saved_model._objects import ROOT
from tfmsg.saved_model._origins import RestoreStep
from tfmsg.saved_model._state import ModelState
from tfmsg.saved_model._variables import (
    OBJECT_GRAPH_KEY,
    stored_keys,
    stored_records,
    stored_twice,
)
from tfmsg.schema import DataType, pb
from tfmsg.wire import parse

KERAS_METADATA = "keras_metadata.pb"
_VARIABLE_LISTS = "variables", "trainable_variables", "non_trainable_variables"


def keep_signatures(draft: Draft, keys: Collection[str]) -> None:
    """Keep these signatures, and remove every node, object and file that they do not need."""
    meta_graph, graph = draft.meta_graph, draft.graph
    state = draft.state()
    if serve_every_variable(draft, state):
        state = draft.state()
    if draft.objects and _merge_copies(draft, state, keys):
        state = draft.state()
    all_assets, all_steps = _filenames(meta_graph), state.restore_steps()
    # If a TensorFlow 1 model has no saver, as in a Hub module, the loader builds one from the
    # variable collections, and so finds the variables in the checkpoint by name.
    is_saved_by_name = not (draft.objects or state.has_saver)
    implied_steps = [] if meta_graph.init_op() else state.implied_steps
    others = set(meta_graph.proto.signature_def).union(draft.objects.signatures())
    draft.change_signatures(dict.fromkeys(sorted(others - {*keys, INIT_SIGNATURE})))
    part = _keep_objects(draft) if draft.objects.nodes else None

    all_keys = _keys(all_steps).union(draft.files.variables)
    records = part.records.values() if part else ()
    saved = {key for record in records for key in stored_keys(record, all_keys)}
    needed, steps = _needed_nodes_and_steps(draft, keys, all_steps, saved, implied_steps)
    saved |= _keys(steps)
    if has_saver := bool(steps or part) and not is_saved_by_name:
        needed |= upstream(_nodes(draft, [meta_graph.proto.saver_def.filename_tensor_name]))

    graph.remove(*(node for node in graph if node not in needed))
    _keep_collections(draft)
    _keep_assets(draft)
    objects = encode_stored(draft.objects, part.records) if part else None
    if has_saver:
        write_saver(draft, steps, objects)
    else:
        meta_graph.proto.ClearField("saver_def")
    draft.keep_functions()
    _keep_declared_ops(draft)
    _keep_files(draft, saved, objects, all_assets - _filenames(meta_graph))


def _merge_copies(draft: Draft, state: ModelState, signatures: Collection[str]) -> bool:
    """Make the signatures use one copy of each weight that Keras stored twice.

    The other copy is then unused, and is removed later. Return whether the model has such weights.
    """
    checkpoint = draft.files.variables
    pairs = stored_twice(draft.meta_graph, checkpoint) | state.copies()
    if not pairs:
        return False
    handles = {step.tensors[0].key: step.handle for step in state.restore_steps()}
    indexes = {
        tensor.checkpoint_key: index
        for index, record in stored_records(draft.meta_graph, checkpoint).items()
        for tensor in record.attributes
    }
    written = state.written_keys(_named_nodes(draft, signatures))
    captured = {index for name in draft.objects.traces for index in draft.objects.captures(name)}
    numbers = {}
    for copy, original in pairs.items():
        old, new = handles.get(copy), handles.get(original)
        if old is None or new is None or copy not in checkpoint or original not in checkpoint:
            continue
        # If functions capture both variables and one of them is written, merging them would make
        # the write visible through the other.
        are_both_used = indexes[copy] in captured and indexes[original] in captured
        if are_both_used and not written.isdisjoint([copy, original]):
            continue
        if checkpoint.info(copy) != checkpoint.info(original):
            continue
        trainable = {draft.objects.nodes[indexes[k]].variable.trainable for k in (copy, original)}
        if indexes[copy] in captured and len(trainable) > 1:
            # Merging would change whether the weight gets a gradient.
            continue
        numbers[indexes[copy]] = indexes[original]
        for user, position in old.uses:
            callee = called_function(user)
            if callee is None or callee.name in draft.objects.traces:
                # Redirect this use of the duplicate variable to the original. Calls of the saver's
                # functions do not get here, and keep the duplicate's handle.
                unchecked.set_input(user, position, new)
    for trace in draft.objects.traces.values():
        trace.bound_inputs[:] = [numbers.get(index, index) for index in trace.bound_inputs]
    return True


def _needed_nodes_and_steps(
    draft: Draft,
    signatures: Collection[str],
    steps: list[RestoreStep],
    saved: set[str],
    implied_steps: list[Node],
) -> tuple[set[Node], list[RestoreStep]]:
    """Return the nodes and the restore steps to keep.

    `saved` holds the checkpoint keys of the objects that stay in the object graph.
    """

    def is_held(step: RestoreStep) -> bool:
        return any(tensor.key in saved for tensor in step.tensors)

    # The saver must still restore each kept object, even one that no signature reads.
    needed = upstream([*_named_nodes(draft, signatures), *_handles(filter(is_held, steps))])
    needed |= upstream(_keep_init_steps(draft, needed, implied_steps))
    used = _state_of(draft, needed)
    kept = [
        s for s in steps if is_held(s) or s.handle is None or _is_among(s.handle.producer, used)
    ]
    needed |= upstream([*_handles(kept), *_variable_nodes(draft, needed)])
    if CUSTOM_STATE in used and not draft.objects.nodes:
        # A custom op that is given one asset may read the others beside it.
        assets = draft.meta_graph.assets()
        needed |= upstream(_nodes(draft, [asset.tensor_info.name for asset in assets]))
    return needed, kept


def _keys(steps: Iterable[RestoreStep]) -> set[str]:
    return {tensor.key for step in steps for tensor in step.tensors}


def _keep_objects(draft: Draft) -> Extract:
    """Remove the objects that the remaining signatures do not need, and return the rest."""
    objects, signatures = draft.objects, draft.objects.signatures().values()
    # Code that trains or wraps a loaded model looks for Keras's lists of variables.
    lists = [objects.child(ROOT, name) for name in _VARIABLE_LISTS]
    held = [index for index in (objects.child(ROOT, "signatures"), *lists) if index is not None]
    part = extract(draft.meta_graph, draft.files.variables, signatures, held)
    objects.proto.CopyFrom(part.objects.proto)
    for node in (objects.nodes[part.numbers[index]] for index in lists if index is not None):
        # Renumber the list's remaining items, since a missing index would be loaded as None.
        if node.user_object.identifier in LISTS:
            for position, child in enumerate(node.children):
                child.local_name = str(position)
    return part


def _nodes(draft: Draft, names: Iterable[str]) -> list[Node]:
    return [draft.graph[producer(name)] for name in names if name]


def _handles(steps: Iterable[RestoreStep]) -> list[Node]:
    return [step.handle.producer for step in steps if step.handle is not None]


def _named_nodes(draft: Draft, keys: Iterable[str]) -> list[Node]:
    """Return the nodes that these signatures and the remaining objects name."""
    signatures, assets = draft.meta_graph.proto.signature_def, draft.meta_graph.proto.asset_file_def
    names = [name for key in keys for name in signature_tensors(signatures[key])]
    for node in draft.objects.nodes:
        if not node.HasField("asset"):
            names.append(node.constant.operation)
        elif (
            0 <= (index := node.asset.asset_file_def_index) < len(assets)
            and assets[index].tensor_info.name
        ):
            names.append(assets[index].tensor_info.name)
        else:
            raise DataLossError(f"the model lacks its asset {index}; run `tfmsg check`")
    return _nodes(draft, names)


def _state_of(draft: Draft, nodes: Collection[Node]) -> set[Hashable]:
    """Return the resources that `nodes` use, as a set of nodes and shared names.

    The set has each node that outputs a resource handle, and each `shared_name` used by the nodes
    or by the functions that they call.
    """
    state = shared_state([node.proto for node in nodes], draft.graph_def.library)
    return state.union(n for n in nodes if any(v.dtype == DataType.DT_RESOURCE for v in n.outputs))


def _is_among(handle: Node, state: set[Hashable]) -> bool:
    return handle in state or shared_name(handle.proto) in state


def _keep_init_steps(draft: Draft, needed: set[Node], implied_steps: list[Node]) -> list[Node]:
    """Detach from the init op each initializer of a variable or table that is not needed.

    Return the nodes that loading must still run.
    """
    init = draft.meta_graph.init_op()
    roots = _nodes(draft, [init or ""]) + implied_steps
    found, queue = set(roots), list(roots)
    for node in queue:
        if node.op != "NoOp":
            continue
        for step in node.control_inputs:
            if step not in found:
                found.add(step)
                queue.append(step)
    states = {step: _state_of(draft, upstream([step])) for step in queue if step.op != "NoOp"}
    # The init op itself stays, and so does a step that touches no state, such as an assertion.
    certain = [step for step, state in states.items() if not state or (init and step in roots)]
    state = _state_of(draft, needed).union(*(states[step] for step in certain))
    dropped = states.keys() - {*certain, *sharing(state, states)}
    for group in (node for node in queue if node.op == "NoOp"):
        group.control_inputs = [step for step in group.control_inputs if step not in dropped]
    return [root for root in roots if root not in dropped]


def _variable_nodes(draft: Draft, needed: set[Node]) -> Iterator[Node]:
    """Yield the nodes named by the VariableDefs of the `needed` variables, such as initializers.

    TensorFlow looks these nodes up when it imports a TensorFlow 1 model, so they must be kept.
    """
    kept, collections = {node.name for node in needed}, draft.meta_graph.proto.collection_def
    for key in set(VARIABLE_COLLECTIONS).intersection(collections):
        for data in collections[key].bytes_list.value:
            if (names := names_in_item(key, data)) and producer(names[0]) in kept:
                yield from _nodes(draft, names)


def _keep_collections(draft: Draft) -> None:
    """Remove the items that name a node which is gone, and the collections that end up empty."""
    collections = draft.meta_graph.proto.collection_def

    def exist(*names: str) -> bool:
        return all(producer(name) in draft.graph for name in names if name)

    for key in list(collections):
        nodes, items = collections[key].node_list.value, collections[key].bytes_list.value
        if nodes:
            nodes[:] = [name for name in nodes if exist(name)]
        elif items:
            items[:] = [data for data in items if exist(*names_in_item(key, data))]
        else:
            continue
        if not (nodes or items) or key in ("savers", "queue_runners"):
            del collections[key]


def _keep_assets(draft: Draft) -> None:
    """Remove the records of assets whose nodes are gone, and renumber the others."""
    meta_graph = draft.meta_graph

    def is_kept(asset: pb.AssetFileDef) -> bool:
        return producer(asset.tensor_info.name) in draft.graph

    kept = [index for index, asset in enumerate(meta_graph.proto.asset_file_def) if is_kept(asset)]
    for node in draft.objects.nodes:
        if node.HasField("asset"):
            node.asset.asset_file_def_index = kept.index(node.asset.asset_file_def_index)
    retain(meta_graph.proto.asset_file_def, is_kept)
    if ASSETS_COLLECTION in meta_graph.proto.collection_def:
        packed = meta_graph.proto.collection_def[ASSETS_COLLECTION].any_list.value
        retain(packed, lambda item: is_kept(parse(pb.AssetFileDef, item.value)))
        if not packed:
            del meta_graph.proto.collection_def[ASSETS_COLLECTION]


def _keep_declared_ops(draft: Draft) -> None:
    """Remove the ops that the graph no longer uses from `stripped_op_list`."""
    graph = draft.graph_def
    used = {
        node.op for body in bodies(graph.node, graph.library, unused=True) for node in body.nodes
    }
    retain(draft.meta_graph.info.stripped_op_list.op, lambda op: op.name in used)


def _filenames(meta_graph: MetaGraph) -> set[str]:
    return {name for asset in meta_graph.assets() if (name := relative_name(asset.filename))}


def _keep_files(draft: Draft, keys: set[str], objects: bytes | None, assets: set[str]) -> None:
    """Keep only the checkpoint's tensors in `keys`, and remove the asset files in `assets`."""
    files, entries = draft.files, stored(draft.files.variables)
    if files.has_checkpoint:
        values = {key: entries[key] for key in keys if key in entries}
        files = files.with_variables(values | ({OBJECT_GRAPH_KEY: objects} if objects else {}))
    # Remove keras_metadata.pb too. It refers to layers by their indexes in the object graph, and
    # most of those objects were removed.
    names = [f"assets/{name}" for name in sorted(assets - {"."})] + [KERAS_METADATA]
    present = files.listing({name.partition("/")[0] for name in names})
    draft.files = files.with_files({name: None for name in names if name in present})
