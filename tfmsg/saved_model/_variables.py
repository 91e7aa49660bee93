"""Matching a variable's records in the object graph, the checkpoint and the main graph.

The object graph has its type and its author's name. The checkpoint has its value, under a key that
the checkpoint's own object graph gives. The main graph has a node for it, which the saver restores.
A TensorFlow 1 model has a VariableDef in a collection in place of the object.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple, TypeAlias

from tfmsg.checkpoint import Variables, stored as stored_variables
from tfmsg.graph import nodes_by_name
from tfmsg.ops import OPTIMIZER_STEP, producer
from tfmsg.saved_model._meta_graph import MetaGraph
from tfmsg.saved_model._objects import NO_PARENT, ROOT, Edge, edges, walk_objects
from tfmsg.schema import DataType, pb
from tfmsg.wire import try_parse

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
"""The key under which a checkpoint keeps its own object graph."""

VALUE_ATTRIBUTE = "VARIABLE_VALUE"
_KERAS_COPIES = "_all_variables"


class VariableRecord(NamedTuple):
    """What a model says of one variable of its checkpoint.

    Attributes:
        key: Its key in the checkpoint.
        name: The name that its author gave it, such as "dense/kernel". Several may share one.
        trainable: Whether training changes it. None if only a checkpoint was there to ask.
        is_slot: Whether the object graph lists it as a slot of an optimizer.
        saved: Its record in the SavedModel's object graph, if it has one.
    """

    key: str
    name: str
    trainable: bool | None
    is_slot: bool = False
    saved: pb.SavedVariable | None = None


class Namesakes(NamedTuple):
    """The checkpoint keys of variables that have the same name and the same value.

    Older Keras 3 releases export each weight twice, which produces such groups.

    Attributes:
        copies: Those in the list `_all_variables`.
        originals: Those in the model's own lists, such as `weights`.
    """

    copies: list[str]
    originals: list[str]


def variable_records(meta_graph: MetaGraph, checkpoint: Variables) -> list[VariableRecord]:
    """Return a record for each variable. Give an empty meta graph for a checkpoint on its own."""
    objects, stored = meta_graph.objects, checkpoint_objects(meta_graph, checkpoint)
    saved = {
        twin: objects.nodes[index].variable
        for index, twin in match_objects(objects.proto, stored).items()
        if objects.nodes[index].HasField("variable")
    }
    records = {record.key: record for record in _collected_records(meta_graph)}
    nodes = stored.nodes[:]
    slots = {slot.slot_variable_node_id for node in nodes for slot in node.slot_variables}
    for index, node in enumerate(nodes):
        variable = saved.get(index)
        for tensor in node.attributes:
            if tensor.name == VALUE_ATTRIBUTE:
                key = tensor.checkpoint_key
                name = (variable and variable.name) or tensor.full_name or key
                trainable = variable.trainable if variable else None
                records[key] = VariableRecord(key, name, trainable, index in slots, variable)
    return list(records.values())


def _collected_records(meta_graph: MetaGraph) -> Iterator[VariableRecord]:
    """Yield a record for each variable in the collections of a TensorFlow 1 model."""
    if meta_graph.objects.nodes:
        return
    trainable = {v.variable_name for v in meta_graph.variable_defs("trainable_variables")}
    for variable in meta_graph.variable_defs():
        name = variable.save_slice_info_def.full_name or producer(variable.variable_name)
        yield VariableRecord(name, name, variable.variable_name in trainable)


def checkpoint_objects(meta_graph: MetaGraph, checkpoint: Variables) -> pb.TrackableObjectGraph:
    """Return the checkpoint's object graph, or else the saver's copy of it, or an empty one."""
    if OBJECT_GRAPH_KEY in checkpoint:
        data = b"".join(stored_variables(checkpoint)[OBJECT_GRAPH_KEY].strings())
    else:
        _, data = savers_objects(meta_graph) or ("", b"")
    return try_parse(pb.TrackableObjectGraph, data) or pb.TrackableObjectGraph()


def match_objects(objects: pb.SavedObjectGraph, stored: pb.TrackableObjectGraph) -> dict[int, int]:
    """Map the index of each of the model's objects to that of its match in the checkpoint.

    As in a restore, the two are found by following the same attribute names from both roots.
    """
    ours, theirs = objects.nodes[:], stored.nodes[:]
    twins: dict[int, int] = {}
    steps: dict[int, dict[str, int]] = {NO_PARENT: {"": ROOT}}

    def shared_edges(index: int) -> list[Edge]:
        steps[index] = {n: i for n, i in edges(theirs[twins[index]]) if 0 <= i < len(theirs)}
        return [edge for edge in edges(ours[index]) if edge[0] in steps[index]]

    starts = [("", ROOT)] if theirs else []
    for parent, name, child, is_new in walk_objects(starts, shared_edges, len(ours)):
        if is_new:
            twins[child] = steps[parent][name]
    for index, twin in list(twins.items()):
        slots = {
            (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
            for slot in theirs[twin].slot_variables
        }
        for slot in ours[index].slot_variables:
            found = slots.get((twins.get(slot.original_variable_node_id, -1), slot.slot_name), -1)
            if 0 <= found < len(theirs) and 0 <= slot.slot_variable_node_id < len(ours):
                twins.setdefault(slot.slot_variable_node_id, found)
    return twins


def savers_objects(meta_graph: MetaGraph) -> tuple[str, bytes] | None:
    """Return the name and bytes of the Const that the saver writes as the object graph, if any."""
    if not meta_graph.objects.nodes:
        return None
    nodes = nodes_by_name(meta_graph.graph_def.node[:])
    save = nodes.get(producer(meta_graph.proto.saver_def.save_tensor_name))
    node = nodes.get(producer(save.input[-1])) if save and save.input else None
    if node is None or node.op != "Const" or "value" not in node.attr:
        return None
    tensor = node.attr["value"].tensor
    if tensor.dtype != DataType.DT_STRING or tensor.tensor_shape.dim or len(tensor.string_val) != 1:
        return None
    return node.name, tensor.string_val[0]


StoredObject: TypeAlias = pb.TrackableObjectGraph.TrackableObject
"""The checkpoint's record of an object, whose `attributes` have the keys of its tensors."""


def stored_records(meta_graph: MetaGraph, checkpoint: Variables) -> dict[int, StoredObject]:
    """Return the checkpoint's record of each object that has something saved, by index."""
    stored = checkpoint_objects(meta_graph, checkpoint)
    twins = match_objects(meta_graph.objects.proto, stored)
    found = {index: stored.nodes[twin] for index, twin in twins.items()}
    return {i: node for i, node in found.items() if node.attributes or node.registered_saver.name}


def stored_keys(record: StoredObject, keys: Collection[str]) -> Iterator[str]:
    """Yield those of a checkpoint's keys that hold the object's tensors."""
    for tensor in record.attributes:
        if (key := tensor.checkpoint_key) in keys:
            yield key
        else:
            # Older checkpoints record one key for a table, and store its tensors under that key
            # plus "-keys" and "-values".
            yield from (other for other in keys if other.startswith(f"{key}-"))


# A TensorFlow 1 optimizer names a slot "<variable>/<optimizer>", as in "dense/kernel/Adam".
_SLOT_NAME = re.compile(
    r"(.+)/(Ada(m|mW|Max|delta|grad|gradDA)|Ftrl|Momentum|ProximalAdagrad|RMSProp|adam_[mv])(_\d+)?"
)


def slot_keys(meta_graph: MetaGraph, checkpoint: Variables) -> set[str]:
    """Return the checkpoint's keys for the slots of Keras's and TensorFlow 1's optimizers."""
    named = (_SLOT_NAME.fullmatch(key) for key in checkpoint)
    return {
        *(found[0] for found in named if found and found[1] in checkpoint),
        *_slots_of_apply_ops(meta_graph),
        *_slots_of_keras(checkpoint_objects(meta_graph, checkpoint)),
    }


def _slots_of_apply_ops(meta_graph: MetaGraph) -> Iterator[str]:
    """Yield the checkpoint keys of the slot variables that ops such as ApplyAdam use.

    The first input of such an op is the trained variable. Its other variable inputs count as slots.
    """
    keys = {
        producer(variable.variable_name): variable.save_slice_info_def.full_name
        for variable in meta_graph.variable_defs()
    }
    for node in meta_graph.graph_def.node:
        if OPTIMIZER_STEP.fullmatch(node.op):
            yield from (keys[name] or name for name in node.input[1:] if name in keys)


def _slots_of_keras(objects: pb.TrackableObjectGraph) -> Iterator[str]:
    """Yield the keys of the slots of Keras optimizers.

    Since Keras 2.11, an optimizer keeps its slots, its step and its rate in one list. The step and
    the rate are also its attributes, which tells them from the slots.
    """
    nodes = dict(enumerate(objects.nodes))
    for node in nodes.values():
        own = dict(edges(node))
        if own.keys() & {"_iterations", "iterations"} and own.get("_variables") in nodes:
            for _, index in edges(nodes[own["_variables"]]):
                if index in nodes and index not in own.values():
                    yield from (tensor.checkpoint_key for tensor in nodes[index].attributes)


def namesakes(meta_graph: MetaGraph, checkpoint: Variables) -> list[Namesakes]:
    """Return the groups of variables that have the same name and value.

    Older Keras 3 releases export each weight twice, with the copy under `_all_variables`. Only
    groups that have both such a copy and an original are returned.
    """
    groups: dict[object, Namesakes] = {}
    for record in variable_records(meta_graph, checkpoint):
        if record.key in checkpoint:
            identity = record.name, checkpoint.info(record.key)
            group = groups.setdefault(identity, Namesakes([], []))
            is_copy = _KERAS_COPIES in record.key.split("/")
            (group.copies if is_copy else group.originals).append(record.key)
    return [group for group in groups.values() if group.copies and group.originals]


def stored_twice(meta_graph: MetaGraph, checkpoint: Variables) -> dict[str, str]:
    """For weights that Keras 3 exported twice, map the copy's checkpoint key to the original's.

    A weight is left out if other weights have the same name and value, so that pairing is
    ambiguous.
    """
    if not any(_KERAS_COPIES in key for key in checkpoint):
        return {}
    return {
        group.copies[0]: group.originals[0]
        for group in namesakes(meta_graph, checkpoint)
        if len(group.copies) == len(group.originals) == 1
    }
