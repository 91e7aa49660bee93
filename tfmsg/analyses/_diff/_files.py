"""The files beside a model in canonical form: its variables and its assets."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tfmsg.analyses._diff._entries import Entry, Part, hash_text
from tfmsg.analyses._diff._values import flat_bytes
from tfmsg.checkpoint import stored
from tfmsg.errors import Error
from tfmsg.files import check_inside, children, content, reading
from tfmsg.models import Model, parts_of
from tfmsg.saved_model import OBJECT_GRAPH_KEY, has_variables
from tfmsg.schema import DataType, pb
from tfmsg.specs import tensor_text
from tfmsg.tensors import TensorShape

if TYPE_CHECKING:
    from tfmsg.checkpoint import VariableInfo, Variables

_ASSET_FOLDERS = ("assets", "assets.extra")
_CHUNK = 2**16


def only_one_has_files(a: Model, b: Model) -> bool:
    """Return whether exactly one of two SavedModels came from bytes or a stream."""
    folders = [parts_of(model).files.folder for model in (a, b)]
    return a.kind == b.kind == "SavedModel" and folders.count(None) == 1


def unread_files(a: Model, b: Model, *, variables: bool) -> Iterator[str]:
    """Yield a note for each kind of file that `diff` could not compare."""
    if only_one_has_files(a, b):
        yield "one model has no folder, so its assets could not be read"
    elif variables and all(_lacks_checkpoint(model) for model in (a, b)):
        yield "neither model has its checkpoint, so no variables were compared"


def _lacks_checkpoint(model: Model) -> bool:
    root = parts_of(model).root
    return (
        isinstance(root, pb.SavedModel)
        and not parts_of(model).files.has_checkpoint
        and has_variables(root)
    )


def variable_parts(
    model: Model, objects_text: Callable[[bytes], str], skip: Container[str]
) -> Iterator[Part]:
    """Yield the type and the hash of each variable in the checkpoint, except those in `skip`."""
    with _advice_on_errors():
        variables = model.variables
        for name in variables:
            if name in skip:
                continue
            info = variables.info(name)
            if (name, info.dtype, info.shape) == (OBJECT_GRAPH_KEY, DataType.DT_STRING, ()):
                values = objects_text(stored(variables)[name].strings()[0])
            else:
                values = hash_text(_stored(variables, name, info))
            variables.release(name)
            fields = {"type": tensor_text(info.dtype, TensorShape(info.shape)), "values": values}
            yield Part("variable", name, Entry(fields, {}))


def equal_variables(a: Model, b: Model) -> set[str]:
    """Return the variables with equal bytes in both. Comparing is quicker than hashing."""
    equal = set()
    with _advice_on_errors():
        ours, theirs = a.variables, b.variables
        for name in ours:
            # Equal 32-bit checksums do not prove that the values are equal, so compare the bytes.
            if name in theirs and (info := ours.info(name)) == theirs.info(name):
                if _same_bytes(_stored(ours, name, info), _stored(theirs, name, info)):
                    equal.add(name)
                ours.release(name)
                theirs.release(name)
    return equal


def _stored(variables: Variables, name: str, info: VariableInfo) -> memoryview:
    """Return bytes that identify a variable's value, without a copy where possible."""
    # The variable is partitioned, and the checkpoint has only some of its partitions.
    if not stored(variables)[name].is_complete:
        pieces = [
            (repr(at), hash_text(flat_bytes(values))) for at, values in variables.slices(name)
        ]
        return memoryview(repr(sorted(pieces)).encode())
    if info.dtype.is_string:
        return memoryview(flat_bytes(stored(variables)[name].strings()))
    return variables.raw(name) if info.dtype.size else memoryview(flat_bytes(variables[name]))


def _same_bytes(a: memoryview, b: memoryview) -> bool:
    """Compare two buffers in chunks of `bytes`, which is much faster than comparing views."""
    spans = (slice(start, start + _CHUNK) for start in range(0, len(a), _CHUNK))
    return len(a) == len(b) and all(a[span].tobytes() == b[span].tobytes() for span in spans)


@contextlib.contextmanager
def _advice_on_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        advice = "To leave the checkpoint out, pass variables=False (--no-variables)"
        raise type(error)(f"{error}. {advice}") from None


def asset_parts(model: Model) -> Iterator[Part]:
    """Yield the hash of each file in a SavedModel's asset folders."""
    files = parts_of(model).files
    if model.kind != "SavedModel" or (folder := files.folder) is None:
        return
    pending = [(name, folder / name) for name in _ASSET_FOLDERS]
    for name, place in pending:
        check_inside(place, files.main_file or place)
        with reading(place):
            if place.is_file():
                yield Part("asset", name, Entry({"content": hash_text(content(place))}, {}))
            # Links to folders are not followed, since they can form a cycle.
            elif name in _ASSET_FOLDERS or not (isinstance(place, Path) and place.is_symlink()):
                pending += [(f"{name}/{child.name}", child) for child in children(place)]
