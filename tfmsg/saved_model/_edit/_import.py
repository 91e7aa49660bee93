"""Bringing a tf.function of another model into this one, with all that it needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tfmsg.checkpoint import StoredVariable, stored
from tfmsg.errors import DataLossError, FailedPreconditionError, UnimplementedError
from tfmsg.files import relative_name
from tfmsg.graph import Value, nodes_by_name, unchecked
from tfmsg.ops import free_name
from tfmsg.saved_model._edit._draft import Draft, Imported
from tfmsg.saved_model._edit._extract import STATE_KINDS, Extract, extract
from tfmsg.saved_model._edit._handles import Handles
from tfmsg.saved_model._edit._import_library import add_library, merged_library
from tfmsg.saved_model._edit._objects import encode_stored, free_path, make_parents, renumber
from tfmsg.saved_model._edit._saver import (
    ASSIGN_VARIABLE,
    IMPORT_TABLE,
    check_writable,
    write_saver,
)
from tfmsg.saved_model._files import ModelFiles
from tfmsg.saved_model._function_index import Functions
from tfmsg.saved_model._meta_graph import MetaGraph
from tfmsg.saved_model._objects import ROOT
from tfmsg.saved_model._origins import Restored, RestoreStep
from tfmsg.saved_model._resolve import find_function
from tfmsg.saved_model._variables import OBJECT_GRAPH_KEY, StoredObject, stored_keys, stored_records
from tfmsg.schema import pb
from tfmsg.wire import copy_of, serialize


def import_function(
    draft: Draft, source: MetaGraph, files: ModelFiles, name: str, path: str | None
) -> None:
    """Add the function `name` of the model with this meta graph and these files, at `path`."""
    draft.require_objects("import a function")
    functions = Functions(source.objects.proto)
    index = functions.index_of(find_function(functions, name))
    names = free_path(draft.objects, name if path is None else path)
    # The same model may be loaded twice, so identify an unchanged one by its path.
    identity = files if files.changed or not files.main_file else str(files.main_file)
    key = identity, serialize(source.objects.proto, deterministic=True)
    earlier = draft.imported.get(key) or Imported({}, {})
    part = extract(source, files.variables, [index], known=earlier.objects)

    # Do every step that can fail first, so that a failure leaves the model unchanged.
    tensors = _saved_tensors(part, stored(files.variables))
    saved = _CheckpointExtender(draft) if tensors else None
    constants = _constants(part, source)
    filenames, new_files = _copy_assets(part, source, files, draft.files, names[-1])
    shared_names = dict(earlier.shared_names)
    library, ops = merged_library(draft, part, source, shared_names)

    draft.files = new_files
    draft.meta_graph.info.stripped_op_list.op.extend(ops)
    draft.ops.add(ops)
    add_library(draft, library)
    _add_nodes(draft, part, constants, filenames)
    numbers = _add_objects(draft, part, names, part.numbers[index], earlier.objects)
    handles = _add_state(draft, [numbers[i] for i in range(len(part.objects.nodes))])
    if saved:
        prefix = _free_folder("/".join(names), draft.files.variables)
        for i, entries in tensors.items():
            saved.add(numbers[i], part.records[i], handles[numbers[i]], prefix, entries)
        saved.write()
    state = {old: numbers[i] for old, i in part.numbers.items() if numbers[i] in handles}
    draft.imported[key] = Imported(earlier.objects | state, shared_names)


def _saved_tensors(
    part: Extract, entries: Mapping[str, StoredVariable]
) -> dict[int, list[StoredVariable]]:
    """Return the checkpoint's entries for each variable and each table that is saved."""
    found = {}
    for index, node in enumerate(part.objects.nodes):
        is_variable, record = node.HasField("variable"), part.records.get(index)
        if not (is_variable or record):
            continue
        keys = sorted(stored_keys(record, entries)) if record else []
        if not keys:
            raise DataLossError(
                f"the other model has no value for {part.objects.paths()[index]}; load it by "
                "the path of its folder, with its checkpoint"
            )
        is_table = [key.rpartition("-")[2] for key in keys] == ["keys", "values"]
        if not (len(keys) == 1 if is_variable else is_table and node.HasField("resource")):
            raise UnimplementedError(
                f"{part.objects.paths()[index]} is saved in a way of its own, and tfmsg can "
                "import only variables and lookup tables"
            )
        found[index] = [entries[key] for key in keys]
        for entry in found[index]:
            entry.check()
    return found


def _constants(part: Extract, source: MetaGraph) -> dict[str, pb.NodeDef]:
    """Return the source's Const nodes that the extracted objects refer to, by name."""
    nodes = nodes_by_name(source.graph_def.node)
    names = [node.constant.operation for node in part.objects.nodes if node.HasField("constant")]
    if absent := [name for name in names if name not in nodes]:
        raise DataLossError(f"the other model lacks its constant {absent[0]!r}; run `tfmsg check`")
    return {name: nodes[name] for name in names}


def _copy_assets(
    part: Extract, source: MetaGraph, theirs: ModelFiles, ours: ModelFiles, folder: str
) -> tuple[dict[int, str], ModelFiles]:
    """Copy the imported function's assets from the source model to the edited model's files.

    Return each asset's new file name by its index in the source, and the extended files.
    """
    indexes = {n.asset.asset_file_def_index for n in part.objects.nodes if n.HasField("asset")}
    names = {
        i: relative_name(a.filename)
        for i, a in enumerate(source.proto.asset_file_def)
        if i in indexes
    }
    if len(names) < len(indexes) or not all(names.values()):
        raise DataLossError("the other model's list of assets is damaged; run `tfmsg check`")
    # An op may derive one asset's file name from another's. So on a name clash, all imported assets
    # go into one new subfolder and keep their file names.
    taken = {name.removeprefix("/") for name in ours.find("assets")} if names else set()
    is_clash = any(name in taken for name in names.values())
    prefix = _free_folder(folder.replace("/", "_"), taken) if is_clash else ""
    if names:
        ours = ours.with_copies(
            theirs, {f"assets/{n}": f"assets/{prefix}{n}" for n in names.values()}
        )
    return {index: f"{prefix}{name}" for index, name in names.items()}, ours


def _free_folder(stem: str, names: Iterable[str]) -> str:
    """Return a folder name based on `stem`, ending in "/", that no path in `names` begins with."""
    depth = stem.count("/") + 1
    return free_name(stem, {"/".join(name.split("/")[:depth]) for name in names}, {}) + "/"


def _add_nodes(
    draft: Draft, part: Extract, constants: Mapping[str, pb.NodeDef], filenames: Mapping[int, str]
) -> None:
    """Add a main-graph node for each imported constant and asset, and link its object to it."""
    assets = draft.meta_graph.proto.asset_file_def
    for node in part.objects.nodes:
        if node.HasField("constant"):
            node.constant.operation = unchecked.add(
                draft.graph, constants[node.constant.operation]
            ).name
            draft.own_nodes.add(node.constant.operation)
        elif node.HasField("asset"):
            fed = draft.add("Placeholder", "asset_path_initializer", dtype="string", shape=[])
            filename = filenames[node.asset.asset_file_def_index]
            node.asset.asset_file_def_index = len(assets)
            assets.add(filename=filename, tensor_info={"name": f"{fed.name}:0"})


def _add_objects(
    draft: Draft, part: Extract, path: list[str], function: int, known: Mapping[int, int]
) -> dict[int, int]:
    """Append the extracted objects, with the function at `path`. Return their new indexes."""
    objects, parent = draft.objects, make_parents(draft.objects, path[:-1])
    offset, children = len(objects.nodes), objects.nodes[parent].children
    numbers = {new: known.get(old, offset + new) for old, new in part.numbers.items()}
    renumber(part.objects, numbers)
    objects.proto.MergeFrom(part.objects.proto)
    children.add(local_name=path[-1], node_id=numbers[function])
    # Imported variables need an attribute path to be restored, and a function object cannot hold
    # them. So the source model's root object is attached beside the function.
    name = free_name(f"_{path[-1]}_captures", {child.local_name for child in children}, {})
    children.add(local_name=name, node_id=numbers[ROOT])
    return numbers


def _add_state(draft: Draft, indexes: list[int]) -> dict[int, Value]:
    """Give the variables and resources among these objects their handles in the main graph."""
    handles, nodes = Handles(draft), draft.objects.nodes
    variables, resources = ([i for i in indexes if nodes[i].HasField(k)] for k in STATE_KINDS)
    created = {index: handles.create(index) for index in variables + resources}
    for index in resources:
        handles.initialize(index)
    return created


class _CheckpointExtender:
    """Adds imported variables and tables to the model's checkpoint and saver."""

    def __init__(self, draft: Draft) -> None:
        if not draft.files.has_checkpoint:
            raise FailedPreconditionError(
                "cannot add variables to a model that was opened without its checkpoint; load it "
                "by the path of its folder"
            )
        self._draft, self._steps = draft, draft.state().restore_steps()
        check_writable(self._steps)
        self._records = stored_records(draft.meta_graph, draft.files.variables)
        self._values: dict[str, Any] = dict(stored(draft.files.variables))

    def add(
        self,
        index: int,
        record: StoredObject,
        handle: Value,
        prefix: str,
        entries: list[StoredVariable],
    ) -> None:
        """Add one imported object's tensors to the checkpoint, with `prefix` before each key."""
        self._records[index] = copy_of(record)
        for attribute in self._records[index].attributes:
            attribute.checkpoint_key = prefix + attribute.checkpoint_key
        self._values |= {prefix + entry.name: entry for entry in entries}
        tensors = tuple(Restored(prefix + entry.name, entry.info.dtype) for entry in entries)
        op = (
            ASSIGN_VARIABLE
            if self._draft.objects.nodes[index].HasField("variable")
            else IMPORT_TABLE
        )
        self._steps.append(RestoreStep(handle, op, tensors))

    def write(self) -> None:
        """Replace the checkpoint and the saver."""
        draft, saver = self._draft, self._draft.meta_graph.proto.saver_def
        old_saver = [saver.save_tensor_name, saver.restore_op_name]
        objects = encode_stored(draft.objects, self._records)
        write_saver(draft, self._steps, objects)
        draft.drop_unneeded(old_saver)
        draft.files = draft.files.with_variables(self._values | {OBJECT_GRAPH_KEY: objects})
