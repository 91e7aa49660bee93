"""`save_variables`: write a model's variables to a checkpoint, a .safetensors or an .npz file."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from tfmsg import limits
from tfmsg._progress import Progress, as_progress
from tfmsg._wording import listing, suggestion
from tfmsg.analyses import FoundVariable, find_variables
from tfmsg.checkpoint import VALUE_SUFFIX, StoredVariable, Variables, save_checkpoint
from tfmsg.errors import (
    AlreadyExistsError,
    InvalidArgumentError,
    MissingFileError,
    NotFoundError,
    ResourceExhaustedError,
)
from tfmsg.files import PathLike, as_path
from tfmsg.formats import format_of, write_npz, write_safetensors
from tfmsg.models import Source
from tfmsg.saved_model import OBJECT_GRAPH_KEY, MetaGraph, checkpoint_objects, edges
from tfmsg.schema import pb
from tfmsg.tensors import to_numpy
from tfmsg.wire import serialize

if TYPE_CHECKING:
    from tfmsg.checkpoint import Array

# TensorFlow fails to restore an object graph in which a checkpoint key lacks this text.
_ATTRIBUTES = "/.ATTRIBUTES/"
_WRITERS = {".npz": write_npz, ".safetensors": write_safetensors}
_OTHER_FORMATS = (".bin", ".h5", ".hdf5", ".keras", ".npy", ".onnx", ".pkl", ".pt", ".pth")


def save_variables(
    source: Source | Variables,
    path: PathLike,
    *,
    tags: str | Iterable[str] | None = None,
    rename: Mapping[str, str] | None = None,
    drop: str | Iterable[str] = (),
    force: bool = False,
    progress: Progress | None = None,
) -> dict[str, str]:
    """Write the variables that `list_variables` lists to a file, whole or not at all.

    Args:
        source: A SavedModel, a `.meta` file, a checkpoint or a frozen graph.
        path: A `.safetensors` or `.npz` file, which gets the authors' names. Anything else is the
            prefix of a checkpoint, which keeps the source's keys so that TensorFlow restores it.
        tags: Chooses among a SavedModel's graphs.
        rename: New names, by a variable's name or key. A scope such as "dense" renames all in it.
            In a checkpoint of `tf.train.Checkpoint`, renaming a path moves that attribute.
        drop: Patterns of variables to leave out, as for `list_variables`.
        force: Whether to replace an output that exists.
        progress: Called with the bytes written so far, and the bytes in all.

    Returns:
        The name of each variable in the output, by its key in the source.

    Raises:
        MissingFileError: The checkpoint, or a shard of it, is absent.
        NotFoundError: An old name or a pattern matches nothing.
        AlreadyExistsError: Two variables would get one name, or the output exists.
        InvalidArgumentError: After a rename, `tf.train.Checkpoint` would not restore a variable,
            or the format cannot hold a name.
        UnimplementedError: The format cannot hold a variable's type, or its package is missing.
    """
    suffix, report = as_path(path).suffix.lower(), as_progress(progress)
    if suffix in _OTHER_FORMATS or format_of(path):
        raise InvalidArgumentError(
            f"cannot write variables as {suffix}; name a .safetensors or .npz file, or a "
            "checkpoint's prefix such as out/model.ckpt"
        )
    found, checkpoint = find_variables(source, tags, drop)
    writer = _WRITERS.get(suffix)
    keeps_keys = writer is None and len(checkpoint) > 0
    scopes = {old.removesuffix("/"): new.removesuffix("/") for old, new in (rename or {}).items()}
    names = _renamed(found, scopes, keeps_keys)
    values = _each_value(found, names, report)
    if writer:
        writer(path, ((name, _array(value)) for name, value in values), force=force)
    else:
        objects = []
        if OBJECT_GRAPH_KEY in checkpoint:
            objects = [(OBJECT_GRAPH_KEY, serialize(_updated_objects(checkpoint, names, scopes)))]
        save_checkpoint(path, itertools.chain(values, objects), force=force)
    return names


def _default_names(found: list[FoundVariable], keeps_keys: bool) -> dict[str, str]:
    """Return each variable's name in the output before any renaming, by its checkpoint key.

    That is the key itself if `keeps_keys`. Otherwise it is the name that the model's author gave,
    such as "dense/kernel", or the object path if different variables share that name.
    """
    if keeps_keys:
        return {each.listed.key: each.listed.key for each in found}
    sharing = collections.defaultdict(list)
    for each in found:
        sharing[each.listed.name].append(each)
    names = {each.listed.key: each.listed.key.removesuffix(VALUE_SUFFIX) for each in found}
    for name, group in sharing.items():
        # Keras 3 exports each weight twice. If all variables of one name hold the same value, the
        # first gets the name, and the others keep their paths.
        contents = {v.info if isinstance(v, StoredVariable) else listed for listed, v in group}
        if len(contents) == 1:
            names[group[0].listed.key] = name
    return names


def _renamed(
    found: list[FoundVariable], scopes: dict[str, str], keeps_keys: bool
) -> dict[str, str]:
    """Return each variable's name in the output, by key. The longest scope that fits it applies."""
    names = _default_names(found, keeps_keys)
    result: dict[str, str] = {}
    keys: dict[str, str] = {}
    unused = dict.fromkeys(scopes)
    for listed, _ in found:
        new = names[listed.key]
        matches = [
            (name[len(old) :], old)
            for name in (new, listed.name, listed.key)
            for old in scopes
            if name == old or name.startswith(f"{old}/")
        ]
        if matches:
            rest, old = min(matches, key=lambda match: len(match[0].removesuffix(VALUE_SUFFIX)))
            rest = rest if keeps_keys else rest.removesuffix(VALUE_SUFFIX)
            new = (scopes[old] + rest).removeprefix("/")
            unused.pop(old, None)
        if keys.setdefault(new, listed.key) != listed.key:
            raise AlreadyExistsError(
                f"{keys[new]!r} and {listed.key!r} would both be named {new!r}; rename one by "
                "its key, or drop it"
            )
        result[listed.key] = new
    if unused:
        old = next(iter(unused))
        near = suggestion(old, [each.listed.name for each in found])
        raise NotFoundError(f"there is no variable or scope {old!r} to rename.{near}")
    return result


def _each_value(
    found: list[FoundVariable], names: dict[str, str], progress: Progress
) -> Iterator[tuple[str, StoredVariable | Array]]:
    """Yield each variable's new name and its value, one at a time, and report the progress."""
    done, total = 0, sum(each.listed.size for each in found)
    for listed, value in found:
        if value is None:
            raise MissingFileError(f"{listed.name!r} has no value, since the checkpoint is absent")
        if isinstance(value, StoredVariable):
            yield names[listed.key], value
            value.release()
        else:
            yield names[listed.key], _constant_array(listed.name, value)
        done += listed.size
        progress(done, total)


def _constant_array(name: str, tensor: pb.TensorProto) -> Array:
    """Return a Const's value. It may repeat one element over a huge shape, so cap that."""
    array = to_numpy(tensor, writable=False)
    is_repeated = array.size > 1 and not any(array.strides)
    # The array is a broadcast view of one element and takes no memory, but the saved file would
    # hold every element, so check its size.
    if is_repeated:
        text_bytes = len(array.flat[0]) if array.dtype == object else 0
        added = (array.size - 1) * (array.itemsize + text_bytes)
        if added > limits.MAX_TENSOR_FILL_BYTES:
            raise ResourceExhaustedError(
                f"{name!r} repeats one value over the shape {array.shape}, which would take "
                f"{added:,} bytes; leave it out with drop= (--drop), or raise "
                "tfmsg.limits.MAX_TENSOR_FILL_BYTES"
            )
    return array


def _array(value: StoredVariable | Array) -> Array:
    return value.read() if isinstance(value, StoredVariable) else value


def _updated_objects(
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
    objects = checkpoint_objects(MetaGraph(), source)
    unreachable: list[str] = []
    for node in objects.nodes:
        for index, tensor in reversed(list(enumerate(node.attributes))):
            old = tensor.checkpoint_key
            # A lookup table's `checkpoint_key` is only a prefix of its tensors' keys, which must
            # all be renamed in the same way.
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
    """Return the new `checkpoint_key` for an attribute whose tensors were renamed.

    It must be a prefix of all their new keys, as `old` was of `keys`. Return None if there is none.
    """
    endings = {key: key.removeprefix(old) for key in keys}
    new = new_keys[keys[0]].removesuffix(endings[keys[0]])
    leads_to_all = all(new_keys[key] == new + ending for key, ending in endings.items())
    return new if leads_to_all and (new == old or _ATTRIBUTES in new) else None


def _move_attributes(objects: pb.TrackableObjectGraph, scopes: Mapping[str, str]) -> None:
    """Move each object whose path was renamed to its new path, adding parents as needed."""
    found = [(_edge_at(objects, old), new) for old, new in scopes.items() if new]
    moves = [(*edge, new) for edge, new in found if edge]
    # Detach every moved object from its old parent before attaching any, so that two objects can
    # swap paths.
    for parent, name, _, _ in moves:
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
    """Return the indices of an object's children, by name."""
    found = edges(objects.nodes[index]) if objects.nodes else []
    return {name: child for name, child in found if 0 <= child < len(objects.nodes)}
