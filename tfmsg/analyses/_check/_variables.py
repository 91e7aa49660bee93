"""Check that a model's checkpoint has each of its variables. No variable's values are read."""

from __future__ import annotations

import contextlib
import re
from pathlib import PurePath

from tfmsg.analyses._check._report import Findings, Place
from tfmsg.analyses._check._structures import dtype_fault, python_shape_fault
from tfmsg.analyses._check._usage import OpUsage
from tfmsg.checkpoint import ShortShardError, Variables, stored
from tfmsg.errors import Error, UnimplementedError
from tfmsg.files import on_disk
from tfmsg.graph import Graph
from tfmsg.models import ModelParts
from tfmsg.ops import producer, type_name
from tfmsg.saved_model import (
    OBJECT_GRAPH_KEY,
    MetaGraph,
    ModelState,
    checkpoint_objects,
    match_objects,
    walk_objects,
)
from tfmsg.schema import pb
from tfmsg.specs import tensor_text
from tfmsg.tensors import TensorShape, lacks_weights, read_shape

# Matches a RestoreV2 `shape_and_slices` string, such as "4 2 0,2:-": the variable's whole shape,
# and then the slice's start and length along each axis ("-" for all of the axis).
_SLICE = re.compile(rb"(?:(?:\d+ )+(?:-|\d+,\d+)(?::(?:-|\d+,\d+))*)?")
_LACKING = "the checkpoint lacks what the model restores."
_UNSERVED = (
    "sessions and servers find no value for a variable that a signature reads, because the saver "
    "restores another handle, as when Keras 3 is saved in a tf.Module. Only tf.saved_model.load "
    "runs the model; `tfmsg slim` or `tfmsg convert --target` mends it."
)


def check_variables(parts: ModelParts, graph: Graph | None, out: Findings) -> bool:
    """Check the model's checkpoint, and return whether it could be checked.

    The result is False if its format is too new for tfmsg, or if it is absent and the model is not
    a SavedModel.
    """
    meta_graph = parts.meta_graph
    try:
        variables = parts.files.variables
    except UnimplementedError:  # TensorFlow may read a newer format than tfmsg does.
        return False
    except Error as error:
        out.error("variable", f"{error}.")
        return True
    # Only the index of a remote checkpoint is fetched, so its object graph cannot be read. Pass on
    # an empty checkpoint, so that the copy of the object graph in the model's saver is used.
    at_hand = variables if variables.path is None or on_disk(variables.path) else Variables()
    wanted = (
        {} if graph is None else _check_saver(parts, ModelState(meta_graph, graph, at_hand), out)
    )
    if not parts.files.has_checkpoint:
        if parts.kind != "SavedModel":
            return False
        # Without a checkpoint, the C++ loader skips restoring, but `tf.saved_model.load` fails on
        # any model with an object graph, even one without variables.
        if (keys := wanted.keys() - {OBJECT_GRAPH_KEY}) or meta_graph.objects.nodes:
            message = "the checkpoint is absent: there is no variables/variables.index."
            out.error("variable", message, *map(_variable, keys))
        return True
    faults = dict.fromkeys(wanted.keys() - variables.keys(), _LACKING)
    # Messages name a checkpoint shard by its path within the model.
    folder = "variables/" if parts.kind == "SavedModel" else ""
    for key in variables:
        if fault := _fault(variables, key, wanted.get(key), folder):
            faults[key] = fault
    if meta_graph.objects.nodes:
        # If the checkpoint's object graph is unreadable, `faults` already says so.
        with contextlib.suppress(Error):
            faults = _check_objects(meta_graph, variables, at_hand, out) | faults
    for key, fault in faults.items():
        out.error("variable", fault, _variable(key))
    return True


def _check_saver(parts: ModelParts, state: ModelState, out: Findings) -> dict[str, int]:
    """Report the variables that the model's saver does not restore.

    Return the dtype of each checkpoint key that the saver reads.
    """
    wanted: dict[str, int] = {}
    # A malformed graph raises here. Other checks report its faults.
    with contextlib.suppress(Error):
        if state.has_saver:
            wanted = {tensor.key: tensor.dtype for tensor in state.restored_tensors}
        if parts.kind == "SavedModel" and (unserved := state.unserved_variables()):
            out.error("variable", _UNSERVED, *(Place(node=node.name) for node in unserved))
    return wanted


def _variable(key: str) -> Place:
    return Place(item=f"variable {key!r}")


def _fault(variables: Variables, key: str, dtype: int | None, folder: str) -> str | None:
    try:
        _, info, parts, storage = stored(variables)[key]
    except Error as error:
        return f"{error}."
    for part in parts:
        try:
            storage.check(part)
        except Error as error:
            # A ShortShardError's text differs for each variable. Use one fixed text, so that the
            # findings for one truncated file are merged.
            cause = "the file is cut short" if isinstance(error, ShortShardError) else error
            return f"{folder}{PurePath(storage.label(part)).name}: {cause}."
    if dtype and dtype != info.dtype:
        return f"the checkpoint has {type_name(info.dtype)} for a variable of {type_name(dtype)}."
    return None


def _check_objects(
    meta_graph: MetaGraph, variables: Variables, at_hand: Variables, out: Findings
) -> dict[str, str]:
    """Report the objects of the object graph for which the checkpoint has no value.

    Return an error message for each checkpoint key whose tensor does not fit its variable.
    """
    objects, theirs = meta_graph.objects, checkpoint_objects(meta_graph, at_hand)
    nodes, twins = objects.nodes[:], match_objects(objects.proto, theirs)
    faults, unmatched = {}, set()
    for index, node in enumerate(nodes):
        if not (node.HasField("variable") or node.saveable_objects):
            continue
        if index not in twins:
            unmatched.add(index)
            continue
        for tensor in theirs.nodes[twins[index]].attributes:
            key = tensor.checkpoint_key
            if tensor.name == "VARIABLE_VALUE" and (fault := _misfit(node, variables, key)):
                faults[key] = fault
    if unmatched and theirs.nodes and (lost := unmatched & _restored_objects(nodes)):
        paths = objects.paths()
        message = "the checkpoint has no value at this object's path, so tf.saved_model.load fails."
        out.error("variable", message, *(Place(item=f"object {paths[index]!r}") for index in lost))
    return faults


def _restored_objects(nodes: list[pb.SavedObject]) -> set[int]:
    """Return the objects that the loader restores, which are those reachable from the root."""

    def held_by(index: int) -> list[tuple[str, int]]:
        node = nodes[index]
        slots = [(slot.slot_name, slot.slot_variable_node_id) for slot in node.slot_variables]
        return [(child.local_name, child.node_id) for child in node.children] + slots

    return {child for _, _, child, _ in walk_objects([("", 0)], held_by, len(nodes))}


def _misfit(node: pb.SavedObject, variables: Variables, key: str) -> str | None:
    if key not in variables:
        return _LACKING
    variable = node.variable
    if dtype_fault(variable.dtype) or python_shape_fault(variable.shape):
        # Either the object is not a variable, or its dtype or shape is invalid, which `_objects.py`
        # reports.
        return None
    info, shape = variables.info(key), read_shape(variable.shape)
    if info.dtype == variable.dtype and shape.is_compatible_with(info.shape):
        return None
    held = tensor_text(info.dtype, TensorShape(info.shape))
    return f"the checkpoint has {held} for a variable of {tensor_text(variable.dtype, shape)}."


def check_restores(usage: OpUsage, out: Findings) -> None:
    """Check the constants that say which variables, and which slices of them, a saver restores."""
    restoring = {name for use in usage.uses if use.op == "RestoreV2" for name, _ in use.nodes}
    for body in (body for body in usage.bodies if body.name in restoring):
        strings = {
            name: tensor.string_val
            for name, use, node in body.nodes
            if use.op == "Const" and "value" in use.attrs
            if not (tensor := node.attr["value"].tensor).tensor_content
        }
        for name, use, node in body.nodes:
            if use.op != "RestoreV2" or len(node.input) < 3:
                continue
            keys, slices = (strings.get(producer(reference)) for reference in node.input[1:3])
            if keys is not None and use.outputs and not any(keys):
                out.error("variable", "the saver names no variable.", Place(body.name, name))
            for text in (text for text in slices or () if not _SLICE.fullmatch(text)):
                message = f"{text.decode(errors='replace')!r} is not a slice of a variable."
                out.error("variable", message, Place(body.name, name))


def check_weights(usage: OpUsage, out: Findings) -> None:
    """Report constants without values, as in a TensorFlow.js model that lacks its shards."""
    for body in usage.bodies:
        for name, use, node in body.nodes:
            if use.op == "Const" and lacks_weights(node):
                message = "the weights of a constant are absent."
                out.error("variable", message, Place(body.name, name))
