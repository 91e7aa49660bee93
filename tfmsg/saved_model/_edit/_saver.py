"""Writing a new saver for a list of variables and tables.

Sessions and servers restore variables with the saver, and ignore the object graph.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tfmsg.errors import UnimplementedError
from tfmsg.graph import Node, Value, unchecked
from tfmsg.ops import producer
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._origins import Restored, RestoreStep
from tfmsg.saved_model._state import ModelState
from tfmsg.saved_model._variables import OBJECT_GRAPH_KEY, savers_objects
from tfmsg.schema import CheckpointFormatVersion, DataType, pb

ASSIGN_VARIABLE, IMPORT_TABLE = "AssignVariableOp", "LookupTableImportV2"

# Maps each op that restores a variable or a table to the op that reads its value for saving.
_READERS = {
    ASSIGN_VARIABLE: "ReadVariableOp",
    "Assign": "Identity",
    IMPORT_TABLE: "LookupTableExportV2",
    "LookupTableImport": "LookupTableExport",
}
# The names of the dtype attrs of each op that restores or reads a variable or a table.
_TYPE_ATTRS = {
    **dict.fromkeys([ASSIGN_VARIABLE, "ReadVariableOp"], ("dtype",)),
    **dict.fromkeys(["Assign", "Identity"], ("T",)),
    **dict.fromkeys([IMPORT_TABLE, "LookupTableImport"], ("Tin", "Tout")),
    **dict.fromkeys(["LookupTableExportV2", "LookupTableExport"], ("Tkeys", "Tvalues")),
}


def check_writable(restores: Iterable[RestoreStep]) -> None:
    """Raise unless `write_saver` supports the op of each restore step."""
    for step in restores:
        if step.handle is None or step.op not in _READERS:
            raise UnimplementedError(
                f"the saver restores {step.tensors[0].key!r} with the op {step.op}, and tfmsg "
                "can write a saver only for variables and lookup tables"
            )


def write_saver(draft: Draft, restores: Sequence[RestoreStep], objects: bytes | None) -> None:
    """Give the model a new saver. `objects` is the object graph that it writes to checkpoints.

    The nodes of the old saver stay, for the caller to remove.
    """
    check_writable(restores)
    saver = draft.meta_graph.proto.saver_def
    if producer(saver.filename_tensor_name) not in draft.graph:
        path = draft.add("Placeholder", "saver_filename", dtype="string", shape=[])
        saver.filename_tensor_name = f"{path.name}:0"
    filename = draft.graph.value(saver.filename_tensor_name)
    tensors = [tensor for restore in restores for tensor in restore.tensors]

    assignments = []
    if tensors:
        dtypes = [tensor.dtype for tensor in tensors]
        lists = _names_and_slices(draft, "save/RestoreV2", tensors)
        values = iter(
            draft.add("RestoreV2", "save/RestoreV2", filename, *lists, dtypes=dtypes).outputs
        )
        for restore in restores:
            restored = [_reshaped(draft, next(values), tensor) for tensor in restore.tensors]
            assignments.append(_add_step(draft, restore.op, restore, restored))
    saver.restore_op_name = draft.add("NoOp", "save/restore_all", control_inputs=assignments).name

    current = [value for restore in restores for value in _read_out(draft, restore)]
    if objects is not None:
        tensors.append(Restored(OBJECT_GRAPH_KEY, DataType.DT_STRING))
        current += draft.add_strings("save/object_graph", objects).outputs
    lists = _names_and_slices(draft, "save/SaveV2", tensors)
    save = draft.add("SaveV2", "save/SaveV2", filename, *lists, current)
    done = draft.add("Identity", "save/control_dependency", filename, control_inputs=[save])
    saver.save_tensor_name, saver.sharded = f"{done.name}:0", False
    saver.version = CheckpointFormatVersion.V2


def _reshaped(draft: Draft, value: Value, tensor: Restored) -> Value:
    if tensor.new_shape is None:
        return value
    shape = draft.add_constant("save/Reshape/shape", list(tensor.new_shape), "int64")
    return draft.add("Reshape", "save/Reshape", value, shape).outputs[0]


def _names_and_slices(draft: Draft, scope: str, tensors: Sequence[Restored]) -> list[Node]:
    """Add the two Consts that tell SaveV2 or RestoreV2 the keys and slices of its tensors."""
    keys = [tensor.key.encode(errors="surrogateescape") for tensor in tensors]
    return [
        draft.add_strings(f"{scope}/tensor_names", keys),
        draft.add_strings(f"{scope}/shape_and_slices", [t.part.encode() for t in tensors]),
    ]


def _read_out(draft: Draft, restore: RestoreStep) -> list[Value]:
    """Add an op that reads a variable or a table for saving, and return its outputs."""
    node = _add_step(draft, _READERS[restore.op], restore, [])
    return [unchecked.output(node, port) for port in range(len(restore.tensors))]


def _add_step(draft: Draft, op: str, restore: RestoreStep, values: list[Value]) -> Node:
    """Add a node that reads or restores a variable or a table.

    The node is not validated against its OpDef, for speed: a model may need thousands.
    """
    # `check_writable` has already refused restore steps without a handle.
    assert restore.handle is not None
    proto = pb.NodeDef(name=f"save/{op}", op=op)
    for attr, tensor in zip(_TYPE_ATTRS[op], restore.tensors, strict=False):
        proto.attr[attr].type = tensor.dtype
    node = unchecked.add(draft.graph, proto, [restore.handle, *values])
    draft.own_nodes.add(node.name)
    return node


def replace_saver(draft: Draft, restores: Sequence[RestoreStep]) -> None:
    """Give the model a new saver for the same checkpoint, and remove the nodes of the old one."""
    saver = draft.meta_graph.proto.saver_def
    old_saver = [saver.save_tensor_name, saver.restore_op_name]
    _, objects = savers_objects(draft.meta_graph) or ("", None)
    write_saver(draft, restores, objects)
    draft.drop_unneeded(old_saver)


def serve_every_variable(draft: Draft, state: ModelState) -> int:
    """Let sessions and servers compute with the variables that only `tf.saved_model.load` restores.

    Keras 3 inside a tf.Module gives each weight two handles. The saver restores one, and the
    signatures read the other. Return how many variables had to be mended.
    """
    if not (unserved := state.unserved_variables()):
        return 0
    steps = state.restore_steps()
    handles = {step.tensors[0].key: step.handle for step in steps if step.op == ASSIGN_VARIABLE}
    unsaved = []
    for node, origin in unserved.items():
        handle = node.outputs[0]
        if (restored := handles.get(origin.key)) is not None:
            unchecked.replace_all_uses_with(handle, restored)
        else:
            handles[origin.key] = handle
            unsaved.append(RestoreStep(handle, ASSIGN_VARIABLE, (origin,)))
    if unsaved:
        replace_saver(draft, steps + unsaved)
    return len(unserved)
