"""Keeping a checkpoint's object graph in step with variables that are renamed or dropped."""

from __future__ import annotations

from collections.abc import Mapping

from tfmsg._wording import listing
from tfmsg.checkpoint import Variables
from tfmsg.errors import AlreadyExistsError, InvalidArgumentError
from tfmsg.saved_model import checkpoint_objects, edges
from tfmsg.schema import pb

_ATTRIBUTES = "/.ATTRIBUTES/"  # TensorFlow fails on a key in an object graph that lacks this.


def updated_objects(
    source: Variables, new_keys: Mapping[str, str], scopes: Mapping[str, str]
) -> pb.TrackableObjectGraph:
    """Return the object graph for a copy of the checkpoint `source`.

    Args:
        source: The checkpoint.
        new_keys: The key in the copy, for each key that is kept.
        scopes: What was renamed. If that is an attribute's path, the attribute is moved.

    Raises:
        InvalidArgumentError: A value would get a key that no object can refer to.
    """
    objects = checkpoint_objects(pb.MetaGraphDef(), source)
    unreachable: list[str] = []
    for node in objects.nodes:
        for index, tensor in reversed(list(enumerate(node.attributes))):
            old = tensor.checkpoint_key
            # A table's attribute is the start of several keys, which must be renamed alike.
            keys = [old] if old in source else [key for key in source if key.startswith(old)]
            if not keys or any(key not in new_keys for key in keys):
                del node.attributes[index]
            elif new := _renamed_attribute(old, keys, new_keys):
                tensor.checkpoint_key = new
            else:
                unreachable += keys
    if unreachable:
        raise InvalidArgumentError(
            f"after this rename, tf.train.Checkpoint would not restore {listing(unreachable, 3)}. "
            "To move an attribute, rename its path, which is the start of its key. For other "
            "names, write a .npz or .safetensors file"
        )
    _move_attributes(objects, scopes)
    return objects


def _renamed_attribute(old: str, keys: list[str], new_keys: Mapping[str, str]) -> str | None:
    """Return the attribute's key that leads to all of its renamed tensors, if there is one."""
    endings = {key: key.removeprefix(old) for key in keys}
    new = new_keys[keys[0]].removesuffix(endings[keys[0]])
    leads_to_all = all(new_keys[key] == new + ending for key, ending in endings.items())
    return new if leads_to_all and (new == old or _ATTRIBUTES in new) else None


def _move_attributes(objects: pb.TrackableObjectGraph, scopes: Mapping[str, str]) -> None:
    found = [(_edge_at(objects, old), new) for old, new in scopes.items() if new]
    moves = [(*edge, new) for edge, new in found if edge]
    for parent, name, _, _ in moves:  # All leave before any arrives, so that two can swap.
        children = objects.nodes[parent].children
        del children[[child.local_name for child in children].index(name)]
    for _, _, moved, new in sorted(moves, key=lambda move: move[3]):
        *way, last = new.split("/")
        parent = 0
        for name in way:
            if name not in _children(objects, parent):
                objects.nodes[parent].children.add(local_name=name, node_id=len(objects.nodes))
                objects.nodes.add()
            parent = _children(objects, parent)[name]
        if last in _children(objects, parent):
            raise AlreadyExistsError(f"the checkpoint already has an object at {new!r}")
        objects.nodes[parent].children.add(local_name=last, node_id=moved)


def _edge_at(objects: pb.TrackableObjectGraph, path: str) -> tuple[int, str, int] | None:
    """Return the parent, the name and the child of the last step of a path, if it exists."""
    parent = child = 0
    for name in path.split("/"):
        if name not in (children := _children(objects, child)):
            return None
        parent, child = child, children[name]
    return parent, name, child


def _children(objects: pb.TrackableObjectGraph, index: int) -> dict[str, int]:
    found = edges(objects.nodes[index]) if objects.nodes else []
    return {name: child for name, child in found if 0 <= child < len(objects.nodes)}
