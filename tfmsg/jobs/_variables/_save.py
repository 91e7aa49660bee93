"""`save_variables`: choosing each variable's name in the output, and the output's format."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from tfmsg import limits
from tfmsg._progress import Progress, as_progress
from tfmsg._wording import suggestion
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
from tfmsg.jobs._variables._list import Found, find_variables
from tfmsg.jobs._variables._objects import updated_objects
from tfmsg.models import Source
from tfmsg.saved_model import OBJECT_GRAPH_KEY
from tfmsg.schema import pb
from tfmsg.tensors import to_numpy
from tfmsg.wire import serialize

if TYPE_CHECKING:
    from tfmsg.checkpoint import Array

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
            objects = [(OBJECT_GRAPH_KEY, serialize(updated_objects(checkpoint, names, scopes)))]
        save_checkpoint(path, itertools.chain(values, objects), force=force)
    return names


def _default_names(found: list[Found], keeps_keys: bool) -> dict[str, str]:
    """Return the authors' names by key. Variables that share a name get their paths instead."""
    if keeps_keys:
        return {each.listed.key: each.listed.key for each in found}
    sharing = collections.defaultdict(list)
    for each in found:
        sharing[each.listed.name].append(each)
    names = {each.listed.key: each.listed.key.removesuffix(VALUE_SUFFIX) for each in found}
    for name, group in sharing.items():
        # Keras 3 exports each weight twice. The name then means one value, and one copy gets it.
        contents = {v.info if isinstance(v, StoredVariable) else listed for listed, v in group}
        if len(contents) == 1:
            names[group[0].listed.key] = name
    return names


def _renamed(found: list[Found], scopes: dict[str, str], keeps_keys: bool) -> dict[str, str]:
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
    for old in unused:
        near = suggestion(old, [each.listed.name for each in found])
        raise NotFoundError(f"there is no variable or scope {old!r} to rename.{near}")
    return result


def _each_value(
    found: list[Found], names: dict[str, str], progress: Progress
) -> Iterator[tuple[str, StoredVariable | Array]]:
    done, total = 0, sum(each.listed.size for each in found)
    for listed, value in found:
        if value is None:
            raise MissingFileError(f"{listed.name!r} has no value, since the checkpoint is absent")
        if isinstance(value, StoredVariable):
            yield names[listed.key], value
            value.release()
        else:
            yield names[listed.key], _constant_array(listed.name, value)
        progress(done := done + listed.size, total)


def _constant_array(name: str, tensor: pb.TensorProto) -> Array:
    """Return a Const's value. It may repeat one element over a huge shape, so cap that."""
    array = to_numpy(tensor, writable=False)
    is_repeated = array.size > 1 and not any(array.strides)
    if is_repeated:  # The view takes no memory, but the output holds every element.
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
