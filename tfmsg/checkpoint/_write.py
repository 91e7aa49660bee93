"""Writing a checkpoint: one shard, filled a variable at a time, and then its index."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

from tfmsg._progress import Progress, as_progress
from tfmsg._wording import brief, within
from tfmsg.checkpoint._index import VERSION, StoredSlice
from tfmsg.checkpoint._shards import shard_name
from tfmsg.checkpoint._slices import dims_of, slice_key, slice_message
from tfmsg.checkpoint._stored import StoredVariable
from tfmsg.checkpoint._table import write_table
from tfmsg.checkpoint._variables import Variables, stored
from tfmsg.errors import (
    AlreadyExistsError,
    Error,
    InvalidArgumentError,
    WrongTypeError,
)
from tfmsg.files import (
    CHECKPOINT_SUFFIX,
    PathLike,
    as_path,
    check_free,
    check_not_archive,
    names_folder,
    new_entries,
    write_new,
    writing,
)
from tfmsg.schema import DataType, pb
from tfmsg.wire import serialize

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Value: TypeAlias = "ArrayLike | StoredVariable"
Values: TypeAlias = "Mapping[str, Value] | Iterable[tuple[str, Value]]"


def save_checkpoint(
    prefix: PathLike, mapping: Values, *, force: bool = False, progress: Progress | None = None
) -> None:
    """Write a checkpoint that TensorFlow reads, whole or not at all.

    Tensors are fetched, written and freed one at a time, so a lazy mapping or a generator needs
    memory for one tensor only.

    Args:
        prefix: The path without a suffix, such as `training/ckpt-7`, in a folder that exists.
        mapping: Values by name, or pairs of a name and a value. A value is an array or a Python
            value. The result of `load_checkpoint` is copied as it is stored, so its partitions
            and its entries of the type `variant` are kept.
        force: Whether to replace a checkpoint of this prefix, which may be the one being read.
        progress: Called with the bytes written so far and the bytes in all, after each variable.
            The total is 0 unless `mapping` is a checkpoint, since other values are not read ahead.

    Raises:
        AlreadyExistsError: The checkpoint exists, and `force` is false.
        InvalidArgumentError: A name or a value cannot be stored.
        UnavailableError: The files cannot be written.
    """
    report = as_progress(progress)
    with new_checkpoint(prefix, force=force) as hidden:
        write_checkpoint(hidden, mapping, report)


@contextlib.contextmanager
def new_checkpoint(prefix: PathLike, *, force: bool) -> Iterator[Path]:
    """Yield a temporary prefix to write to. On success, move the files written to `prefix`."""
    path = as_path(prefix)
    if names_folder(prefix):
        raise InvalidArgumentError(
            f"{prefix} is a folder, but a checkpoint is named by a prefix, such as {path / 'ckpt'}"
        )
    check_not_archive(path)
    name = path.name.removesuffix(".index")
    index = f"{name}.index"
    is_old_file = re.compile(re.escape(name) + CHECKPOINT_SUFFIX).fullmatch
    with writing(path):
        check_free(path.parent / index, force=force)
        with new_entries(path.parent, is_old_file, [index], force=force) as folder:
            yield folder / name


def write_checkpoint(prefix: Path, values: Values, progress: Progress) -> None:
    """Write a checkpoint's data shard and index file at `prefix`. Neither may exist yet.

    The write is not atomic, so `prefix` should be in a temporary folder.
    """
    header = pb.BundleHeaderProto(num_shards=1, version=pb.VersionDef(producer=VERSION))
    entries = {b"": serialize(header)}
    total = sum(values.info(name).size for name in values) if isinstance(values, Variables) else 0
    with (prefix.parent / shard_name(prefix.name, 0, 1)).open("xb") as shard:
        for name, value in _pairs(values):
            entries |= _write_variable(_key(name, entries), _as_stored(name, value), shard)
            del value  # Free this tensor before the next one is produced.
            progress(shard.tell(), total)
    write_new(prefix.parent / f"{prefix.name}.index", write_table(sorted(entries.items())))


def compose(values: Values) -> Variables:
    """Build an in-memory checkpoint. Arrays are copied, and StoredVariables stay in their files."""
    entries: dict[bytes, tuple[str, StoredVariable]] = {}
    for name, value in _pairs(values):
        entries[_key(name, entries)] = name, _as_stored(name, value, copy=True)
    return Variables(entries=dict(entries[key] for key in sorted(entries)))


def _pairs(values: Values) -> Iterator[tuple[str, Value]]:
    """Iterate over the names and values of any input that `save_checkpoint` accepts."""
    if isinstance(values, Variables):
        return iter(stored(values).items())
    if isinstance(values, Mapping):
        return ((name, values[name]) for name in values)
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise WrongTypeError(f"expected a mapping from names to arrays, not {brief(values)}")
    return map(_pair, values)


def _pair(item: tuple[str, Value]) -> tuple[str, Value]:
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise WrongTypeError(f"expected a pair of a name and an array, not {brief(item)}")
    return item


def _key(name: str, taken: Container[bytes]) -> bytes:
    """Encode a variable's name as a key of the index. Raise if it is reserved or already taken."""
    if not isinstance(name, str):
        raise WrongTypeError(f"a variable's name must be a str, not {brief(name)}")
    # The index reserves the empty key for its header, and keys that begin with a zero byte for
    # slices.
    if name and name[0] != "\0":
        with contextlib.suppress(UnicodeEncodeError):
            if (key := name.encode(errors="surrogateescape")) in taken:
                raise AlreadyExistsError(f"two variables are named {name!r}")
            return key
    raise InvalidArgumentError(f"{brief(name)} cannot be the name of a variable")


def _as_stored(name: str, value: Value, *, copy: bool = False) -> StoredVariable:
    if isinstance(value, StoredVariable):
        return value
    from tfmsg.checkpoint._encode import encode

    try:
        return encode(name, value, copy=copy)
    except Error as error:
        raise within(f"variable {name!r}", error) from None


def _write_variable(key: bytes, variable: StoredVariable, shard: IO[bytes]) -> dict[bytes, bytes]:
    """Append a variable's data to the shard, and return its entries for the index."""
    whole = _entry(variable.info.dtype, variable.info.shape)
    entries = {key: whole}
    for part in variable.parts:
        entry = whole
        if part.extents is not None:
            whole.slices.append(piece := slice_message(part.extents))
            entry = _entry(variable.info.dtype, dims_of(part.region))
            entries[slice_key(key, piece)] = entry
        data, entry.crc32c = _little_endian(variable, part)
        entry.offset = shard.tell()
        entry.size = len(data)
        shard.write(data)
        variable.storage.release(part)
    return {name: serialize(entry) for name, entry in entries.items()}


def _little_endian(variable: StoredVariable, part: StoredSlice) -> tuple[memoryview, int]:
    """Return a slice's bytes in little-endian order, and the checksum of those bytes."""
    if not variable.storage.is_big_endian:
        return variable.stored_bytes(part), part.checksum
    swapped = _as_stored(variable.name, variable.read(part.region))
    return _little_endian(swapped, swapped.parts[0])


def _entry(dtype: DataType, dims: tuple[int, ...]) -> pb.BundleEntryProto:
    shape = pb.TensorShapeProto(dim=[pb.TensorShapeProto.Dim(size=size) for size in dims])
    return pb.BundleEntryProto(dtype=dtype, shape=shape)
