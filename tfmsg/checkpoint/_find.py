"""Finds the checkpoint that a path means. The path is a prefix, one of its files, or a folder.

In a folder, the "state file" named `checkpoint` records which checkpoint is the latest.
"""

from __future__ import annotations

import filecmp
import functools
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from tfmsg.checkpoint._table import is_table
from tfmsg.errors import (
    DecodeError,
    FailedPreconditionError,
    InvalidArgumentError,
    MissingFileError,
)
from tfmsg.files import (
    CHECKPOINT_SUFFIX,
    Place,
    can_list,
    check_inside,
    children,
    content,
    exists,
    reading,
    real,
    relative_name,
)

_STATE_FILE = "checkpoint"
_V1_SHARD = re.compile(r"-[\d?]{5}-of-(\d{5})$")
# How many subfolders deep to look for a checkpoint that was moved. The depth is limited because
# each level can cost an HTTP request.
_DEEPEST_SUBFOLDER = 8
_STATE_FIELDS = {
    "model_checkpoint_path": "TYPE_STRING",
    "all_model_checkpoint_paths": "TYPE_STRING",
    "all_model_checkpoint_timestamps": "TYPE_DOUBLE",
    "last_preserved_timestamp": "TYPE_DOUBLE",
}


def find_index(place: Place) -> Place:
    """Return the index file of the checkpoint that `place` names. The file may not exist.

    A V1 checkpoint has no index, so its first file is returned instead.
    """
    with reading(place):
        # A folder and a prefix can have one name. TensorFlow then goes by the folder's state file.
        if _index_of(place).exists() and not (place.is_dir() and exists(place / _STATE_FILE)):
            return _index_of(place)
        if place.is_dir():
            return _index_in_folder(place)
        if place.name == _STATE_FILE and (latest := latest_checkpoint(place.parent)):
            return index_for(latest)
        prefix = re.sub(rf"({CHECKPOINT_SUFFIX}|\.meta)$", "", place.name)
        return index_for(place.parent / prefix)


def index_for(prefix: Place) -> Place:
    """Return the index for a prefix, or else the first file of a V1 checkpoint if there is one."""
    index = _index_of(prefix)
    return index if exists(index) else v1_checkpoint(prefix) or index


def prefix_of(index: Place) -> str:
    """Return the checkpoint's prefix, such as "ckpt-1" for the index file "ckpt-1.index"."""
    return index.stem if index.suffix == ".index" else _V1_SHARD.sub("", index.name)


def _index_of(prefix: Place) -> Place:
    return prefix.parent / f"{prefix.name}.index"


def _index_in_folder(folder: Place) -> Place:
    """Return the index that the folder's state file names, or else the folder's only index."""
    if can_list(folder):
        files = [*children(folder), *children(folder / "variables")]
    else:
        files = list(filter(exists, [folder / "variables" / "variables.index"]))
    found = [file for file in files if file.suffix == ".index" and not file.name.startswith("._")]
    try:
        latest = latest_checkpoint(folder)
    except DecodeError:
        if len(found) != 1:
            raise
        latest = None
    if latest is not None and exists(index := index_for(latest)):
        return index
    if not found and can_list(folder):
        found = [file for file in files if is_table(file) and v1_files(file)[0] == file]
    # Take the only checkpoint even if the `checkpoint` state file names another: people often
    # rename a checkpoint's files without updating the state file.
    if len(found) == 1:
        return found[0]
    names = ", ".join(prefix_of(file) for file in found) or "it holds no .index file"
    if latest is None:
        raise InvalidArgumentError(f"{folder} is a folder; name one checkpoint in it: {names}")
    raise MissingFileError(
        f"the latest checkpoint in {folder}, {latest.name}, is missing; name another: {names}"
    )


def latest_checkpoint(folder: Place) -> Place | None:
    """Return the prefix that a CheckpointManager or a Saver last recorded in `folder`, or None."""
    from tfmsg.wire import parse, text_to_wire

    if not (file := folder / _STATE_FILE).is_file():
        return None
    check_inside(file, file)
    cls = _state_class()
    try:
        state = parse(cls, text_to_wire(cls.DESCRIPTOR, content(file)[:]))
    except DecodeError as error:
        raise DecodeError(f"{file} is damaged ({error}); name one checkpoint beside it") from None
    recorded = state.model_checkpoint_path[-1] if state.model_checkpoint_path else ""
    prefix = _recorded_prefix(folder, recorded)
    if prefix is not None:
        check_inside(prefix.parent, file)
    return prefix


def _recorded_prefix(folder: Place, recorded: str) -> Place | None:
    """Return the prefix in `folder` that a path in its state file stands for, if any.

    A Saver often records an absolute path, which stays as it is when the folder is moved or copied.
    """
    path = PureWindowsPath(recorded)  # PureWindowsPath accepts both kinds of slash.
    if not relative_name(path.name) or not path.name:
        return None
    if "://" not in recorded and (name := relative_name(recorded)):
        return folder / name
    moved = _moved_prefix(folder, path)
    if not isinstance(folder, Path):
        return moved
    if not (files := _identifying_files(folder / recorded)):
        return moved
    original = real((folder / recorded).parent) / path.name
    if original.is_relative_to(real(folder)):
        return folder / original.relative_to(real(folder))
    copies = {file: Path(str(moved.parent), file.name) for file in files}
    if all(copy.is_file() and filecmp.cmp(file, copy, False) for file, copy in copies.items()):
        return moved
    raise FailedPreconditionError(
        f"{folder / _STATE_FILE} names {original}, which is outside its folder; "
        "name that checkpoint, or one in the folder"
    )


def _identifying_files(prefix: Path) -> list[Path]:
    """Return the readable files whose content identifies a checkpoint.

    That is the index, which holds the checksum of every tensor, or all files of a V1 checkpoint.
    """
    if _is_accessible_file(index := Path(f"{prefix}.index")):
        return [index]
    files = (prefix.parent / file.name for file in v1_files(prefix))
    return list(filter(_is_accessible_file, files))


def _is_accessible_file(file: Path) -> bool:
    """Return whether a file exists. A path in a folder that may not be read counts as absent."""
    try:
        return file.is_file()
    except OSError:
        return False


def _moved_prefix(folder: Place, path: PureWindowsPath) -> Place:
    """Find a checkpoint that was recorded as `path` and has since moved into `folder`.

    For `/old/run/ckpt`, this tries `old/run/ckpt` and `run/ckpt` below `folder`, and falls back on
    `ckpt`.
    """
    for start in range(max(0, len(path.parts) - _DEEPEST_SUBFOLDER), len(path.parts) - 1):
        name = relative_name("/".join(path.parts[start:]))
        if name and not path.parts[start].endswith(":") and exists(index_for(folder / name)):
            return folder / name
    return folder / path.name


@functools.cache
def _state_class() -> Any:
    """Return a protobuf message class for parsing TensorFlow's CheckpointState text format.

    Every field is declared `repeated`, because TensorFlow accepts a field that occurs twice in the
    text, and takes the later value.
    """
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="state.proto", syntax="proto3")
    fields = file.message_type.add(name="CheckpointState").field
    for number, (name, kind) in enumerate(_STATE_FIELDS.items(), 1):
        fields.add(name=name, number=number, type=kind, label="LABEL_REPEATED")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["CheckpointState"]


def v1_checkpoint(prefix: Place) -> Place | None:
    """Return the first file of a checkpoint in the format from before TensorFlow 0.12, or None.

    The prefix may also be one of its shards, or the pattern for them that a Saver records.
    """
    # Try the exact shard set that `prefix` names first. A folder can hold several sets, such as
    # "-of-00002" and "-of-00004", if the checkpoint was saved again on another number of devices.
    if exists(first := v1_files(prefix)[0]) and first.is_file() and is_table(first):
        return first
    if _V1_SHARD.search(prefix.name) or not can_list(prefix):
        return None
    pattern = re.escape(prefix.name) + r"-00000-of-\d{5}"
    found = [f for f in children(prefix.parent) if re.fullmatch(pattern, f.name) and is_table(f)]
    if len(found) > 1:
        names = ", ".join(sorted(file.name for file in found))
        raise InvalidArgumentError(f"{prefix} has several sets of shards; name one: {names}")
    return found[0] if found else None


def v1_files(file: Place) -> list[Place]:
    """Return the path of every shard of the V1 checkpoint that has `file`, even if absent."""
    if (shard := _V1_SHARD.search(file.name)) is None:
        return [file]
    prefix = prefix_of(file)
    count = shard[1]
    return [file.parent / f"{prefix}-{index:05}-of-{count}" for index in range(int(count) or 1)]
