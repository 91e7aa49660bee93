"""Adding, copying, renumbering and removing objects, and the checkpoint's record of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tfmsg.errors import AlreadyExistsError, InvalidArgumentError
from tfmsg.graph import retain
from tfmsg.ops import as_text
from tfmsg.saved_model._objects import ROOT, ObjectGraph
from tfmsg.saved_model._variables import StoredObject
from tfmsg.schema import pb
from tfmsg.wire import copy_of, serialize

PLAIN_OBJECT = "_generic_user_object"
SIGNATURE_MAP = "signature_map"
LISTS = "trackable_list_wrapper", "trackable_tuple_wrapper"


def plain_object(identifier: str = PLAIN_OBJECT) -> pb.SavedObject:
    """Return an object that only holds attributes."""
    version = pb.VersionDef(producer=1, min_consumer=1)
    return pb.SavedObject(user_object=pb.SavedUserObject(identifier=identifier, version=version))


def add_object(objects: ObjectGraph, parent: int, name: str, node: pb.SavedObject) -> int:
    """Add a copy of `node` as an attribute of another object, and return its index."""
    index = len(objects.nodes)
    objects.nodes.append(node)
    objects.nodes[parent].children.add(local_name=name, node_id=index)
    return index


def free_path(objects: ObjectGraph, path: str) -> list[str]:
    """Return the names in an attribute path, or raise if no new object can be put there."""
    names = as_text("a path", path).split(".")
    if not all(name and name.isprintable() for name in names):
        raise InvalidArgumentError(f"{path!r} is not an attribute path, such as 'tools.scale'")
    if names[0] == "signatures":
        raise InvalidArgumentError(f"cannot add {path!r}: use add_signature for a signature")
    parent = ROOT
    for depth, name in enumerate(names):
        node = objects.nodes[parent]
        if not node.HasField("user_object") or node.user_object.identifier in LISTS:
            owner = ".".join(names[:depth]) or "the model"
            raise InvalidArgumentError(f"cannot add {path!r}: {owner} cannot take new attributes")
        if (child := objects.child(parent, name)) is None:
            return names
        parent = child
    raise AlreadyExistsError(f"the model already has an attribute {path!r}; choose another path")


def make_parents(objects: ObjectGraph, names: Sequence[str]) -> int:
    """Return the index of the object at a path, and make any that are missing on the way."""
    parent = ROOT
    for name in names:
        child = objects.child(parent, name)
        parent = add_object(objects, parent, name, plain_object()) if child is None else child
    return parent


def renumber(objects: ObjectGraph, numbers: Mapping[int, int]) -> None:
    """Rewrite the object indexes in an object graph by `numbers`, a map from old to new.

    Links to objects that are not in `numbers` are dropped.
    """
    for node in objects.nodes:
        for references in node.children, node.dependencies:
            retain(references, lambda reference: reference.node_id in numbers)
            for reference in references:
                reference.node_id = numbers[reference.node_id]
        for slot in node.slot_variables:
            slot.original_variable_node_id = numbers[slot.original_variable_node_id]
            slot.slot_variable_node_id = numbers[slot.slot_variable_node_id]
        for saveable in node.saveable_objects.values():
            saveable.save_function = numbers[saveable.save_function]
            saveable.restore_function = numbers[saveable.restore_function]
    for trace in objects.traces.values():
        trace.bound_inputs[:] = [numbers[index] for index in trace.bound_inputs]


class _IndexesAfterRemoval(dict[int, int]):
    """Maps old object indexes to new ones after a removal. Unknown indexes map to themselves."""

    def __init__(self, count: int, removed: int) -> None:
        remaining = [index for index in range(count) if index != removed]
        super().__init__((old, new) for new, old in enumerate(remaining))

    def __missing__(self, index: int) -> int:
        return index


def remove_object(objects: ObjectGraph, index: int, *, keep_numbers: bool) -> None:
    """Remove an object that nothing refers to.

    With `keep_numbers`, an empty object takes its place, so that the others keep their indexes.
    """
    if keep_numbers and index < len(objects.nodes) - 1:
        objects.nodes[index].CopyFrom(plain_object())
    else:
        numbers = _IndexesAfterRemoval(len(objects.nodes), index)
        del objects.nodes[index]
        renumber(objects, numbers)


def encode_stored(objects: ObjectGraph, records: Mapping[int, StoredObject]) -> bytes:
    """Return a serialized TrackableObjectGraph, for a checkpoint, that mirrors `objects`.

    `records` gives the checkpoint keys of each object, by the object's index.
    """
    stored = pb.TrackableObjectGraph()
    for index, node in enumerate(objects.nodes):
        twin = copy_of(records[index]) if index in records else StoredObject()
        del twin.children[:], twin.slot_variables[:]
        twin.children.extend(node.children)
        twin.slot_variables.extend(node.slot_variables)
        stored.nodes.append(twin)
    return serialize(stored)
