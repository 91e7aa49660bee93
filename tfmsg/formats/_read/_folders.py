"""Chooses the file that holds the model when a caller names a folder."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import NoReturn

from tfmsg._wording import listing
from tfmsg.errors import (
    DecodeError,
    Error,
    InvalidArgumentError,
    MissingFileError,
    UnimplementedError,
)
from tfmsg.files import (
    CHECKPOINT_SUFFIX,
    GRAPH_FILES,
    PACKED_SUFFIXES,
    AccessDeniedError,
    PathLike,
    Place,
    can_list,
    children,
    exists,
    locate,
    reading,
)
from tfmsg.formats._read._foreign import KERAS_MODEL

_MAIN_FILES = (*GRAPH_FILES, "model.json", "model.json.gz")
_MODEL_SUFFIXES = (".pb", ".pbtxt", ".meta", *PACKED_SUFFIXES)
_MOST_NAMES_SHOWN = 5


def main_file(
    folder: Place, notes: list[str], *, is_packed: bool = False, is_version: bool = False
) -> Place:
    """Return the file that holds the folder's model, and add to `notes` how it was chosen.

    `is_packed` says that the folder is in an archive. Then subfolders are searched too, since
    archives often wrap the model in extra folders.
    """
    if file := _named_file(folder):
        return file
    entries = [entry for entry in children(folder) if not entry.name.startswith(".")]
    _refuse_other_formats(folder, {entry.name for entry in entries})
    files = [entry for entry in entries if entry.is_file()]
    folders = [entry for entry in entries if entry.is_dir()]
    if len(entries) == len(files) == 1:
        return files[0]
    versions = [entry for entry in folders if entry.name.isascii() and entry.name.isdigit()]
    # Enter a numbered version folder, such as `1/`, but not another one inside it. A symbolic link
    # to its own folder would otherwise recurse for ever.
    if versions and not is_version:
        newest = max(versions, key=lambda entry: int(entry.name[:100]))
        if _named_file(newest) or not _misnamed(files):
            notes.append(f"version {newest.name} is the highest of {len(versions)} in {folder}")
            return main_file(newest, notes, is_packed=is_packed, is_version=True)
    models = [entry for entry in folders if _named_file(entry)]
    if is_packed and not models:
        models = [entry for entry in folders if _holds_model(entry)]
    if not models and len(misnamed := _misnamed(files)) == 1:
        notes.append(f"{misnamed[0]} was opened, though TensorFlow would not find it by that name")
        return misnamed[0]
    loose = [file for file in files if is_packed and file.suffix.lower() in _MODEL_SUFFIXES]
    if is_packed and len(choices := models or loose or folders) == 1:
        (choice,) = choices
        if others := [file.name for file in loose if file is not choice]:
            notes.append(f"{choice.name} was opened, and not {', '.join(others)} beside it")
        if choice.is_dir():
            return main_file(choice, notes, is_packed=True, is_version=is_version)
        return choice
    return _latest_meta_graph(folder, files, notes) or _refuse(folder, models or loose, entries)


def file_behind_url(place: Place) -> Place:
    """Return the model's file if an HTTP URL names its folder, and any other place unchanged.

    Many web servers answer 403 or 404 for a folder, so the usual file names are tried in it.
    """
    if not can_list(place):
        with contextlib.suppress(AccessDeniedError):
            if place.exists():
                return place
        with contextlib.suppress(AccessDeniedError):
            return _named_file(place) or place
    return place


def names_checkpoint(path: PathLike) -> bool:
    """Return whether a path that holds no model is a checkpoint's prefix, file or folder."""
    with contextlib.suppress(Error), reading(path):
        place = locate(path)
        if not place.is_dir():
            from tfmsg.checkpoint import v1_checkpoint

            if v1_checkpoint(place):
                return True
            is_part = place.name == "checkpoint" or re.search(f"{CHECKPOINT_SUFFIX}$", place.name)
            return exists(place if is_part else place.parent / f"{place.name}.index")
        if not _named_file(place):
            return (place / "checkpoint").is_file() or _has_index(children(place))
    return False


def meta_file_for(path: str) -> str:
    """Return the `.meta` file of a checkpoint's prefix on disk, and any other path as it is."""
    with contextlib.suppress(OSError):
        if Path(f"{path}.meta").is_file():
            from tfmsg.checkpoint import is_table

            # The prefix of a V1 checkpoint is itself an existing file, in LevelDB's table format.
            if not Path(path).exists() or is_table(Path(path)):
                return f"{path}.meta"
    return path


def _has_index(entries: list[Place]) -> bool:
    """Return whether one of the files is a checkpoint's index, or a V1 checkpoint."""
    from tfmsg.checkpoint import is_table

    return any(entry.suffix == ".index" for entry in entries) or any(map(is_table, entries))


def _latest_meta_graph(folder: Place, files: list[Place], notes: list[str]) -> Place | None:
    """Return the `.meta` file of the latest checkpoint, if a Saver wrote this folder."""
    if any(file.suffix == ".meta" for file in files):
        from tfmsg.checkpoint import find_index, prefix_of

        # `find_index` raises if it cannot tell which of the folder's checkpoints is the latest.
        with contextlib.suppress(InvalidArgumentError):
            index = find_index(folder)
            if (file := index.parent / f"{prefix_of(index)}.meta").is_file():
                notes.append(f"{file.name} is the graph of the latest checkpoint in {folder}")
                return file
    return None


def _refuse(folder: Place, candidates: list[Place], entries: list[Place]) -> NoReturn:
    """Raise the error for a folder without one clear model, listing what the folder holds."""
    names = listing([entry.name for entry in candidates or entries], _MOST_NAMES_SHOWN)
    found = "Name one of the models inside:" if candidates else "It holds"
    advice = ""
    if str(folder).endswith(".npz"):
        advice = ". Read an .npz file with numpy.load"
    elif _has_index(entries):
        advice = ". Open a checkpoint with load_checkpoint or `tfmsg variables`"
    elif not candidates and {".json", ".bin"} <= {entry.suffix for entry in entries}:
        advice = ". For a TensorFlow.js model, name its .json file"
    raise MissingFileError(
        f"{folder} has no saved_model.pb or saved_model.pbtxt. {found} {names or 'nothing'}{advice}"
    )


def _misnamed(files: list[Place]) -> list[Place]:
    """Return the files with names like `SAVED_MODEL.PB`, `saved_model` or `saved_model (1).pb`."""
    pattern = r"saved_model( \(\d+\))?(\..*)?|model\.json"
    return [file for file in files if re.fullmatch(pattern, file.name, re.IGNORECASE)]


def _named_file(folder: Place) -> Place | None:
    """Return the folder's file with a standard name, such as `saved_model.pb`, if it has one."""
    return next((folder / name for name in _MAIN_FILES if (folder / name).is_file()), None)


def _holds_model(folder: Place) -> bool:
    """Return whether a folder in an archive has a model's file at any depth.

    Links in archives are not followed, so the search cannot run in a cycle.
    """
    pending = [folder]
    for inner in pending:
        if _named_file(inner):
            return True
        pending += [entry for entry in children(inner) if entry.is_dir()]
    return False


def _refuse_other_formats(folder: Place, names: set[str]) -> None:
    if "saved_model.cpb" in names:
        raise UnimplementedError(
            f"{folder} holds a chunked SavedModel (saved_model.cpb), which tfmsg does not read; "
            "export it again without experimental_image_format"
        )
    if {"config.json", "metadata.json"} <= names:
        raise DecodeError(f"{folder} is {KERAS_MODEL}")
