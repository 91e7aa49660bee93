"""Which paths may be written, and the errors of writing them."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfmsg.errors import (
    AlreadyExistsError,
    Error,
    InvalidArgumentError,
    UnavailableError,
)
from tfmsg.files._content import PACKED_SUFFIXES, head, is_packed
from tfmsg.files._paths import PathLike, as_path, names_folder

# The name of a SavedModel's graph file in each format, in the order of search. TensorFlow reads
# only the first two.
SAVED_MODEL_FILES = {
    "binary": "saved_model.pb",
    "text": "saved_model.pbtxt",
    "json": "saved_model.json",
}

GRAPH_FILES: tuple[str, ...] = (
    *SAVED_MODEL_FILES.values(),
    "saved_model.pb.gz",
    "saved_model.pbtxt.gz",
)

FINGERPRINT = "fingerprint.pb"

CHECKPOINT_SUFFIX = r"\.(index|data-\d{5}-of-\d{5})"

# How a SavedModel begins: in binary, with schema version 1 and a meta graph; in text or JSON, with
# the name of one of these fields.
_SAVED_MODEL_START = re.compile(
    rb"\A\x08\x01\x12|saved_?model_?schema_?version|meta_?graphs\b", re.IGNORECASE
)


def check_file_output(
    path: PathLike, *, force: bool, is_saved_model: bool = False, is_records: bool = False
) -> None:
    """Raise now if `write_atomically` would refuse the path, so that no work is wasted."""
    file = as_path(path)
    with writing(file):
        if names_folder(path):
            raise InvalidArgumentError(f"{path} is a folder, but the result is one file; name it")
        if not is_records:
            check_not_archive(file)
        if not is_stream(file):
            check_free(file, force=force)
            _check_replaceable(file, is_records)
            if not is_saved_model:
                _check_spoils_no_model(file)


def check_not_archive(path: Path) -> None:
    """Raise if an output has an archive's suffix, such as `.zip`. tfmsg writes no archives."""
    if path.suffix.lower() in PACKED_SUFFIXES:
        raise InvalidArgumentError(
            f"cannot write {path}: tfmsg packs nothing into archives; name a plain file or folder"
        )


def _check_replaceable(file: Path, is_records: bool) -> None:
    """Raise if the existing file is an archive, a TensorFlow.js model or part of a checkpoint."""
    name = file.name.lower()
    if not file.is_file():
        return
    if is_packed(head(file)) and not name.endswith(".npz") and not is_records:
        what = "an archive"
    elif name == "model.json" and b'"weightsManifest"' in file.read_bytes():
        what = "a TensorFlow.js model"
    elif re.search(f"{CHECKPOINT_SUFFIX}$", name):
        what = "part of a checkpoint"
    else:
        return
    raise InvalidArgumentError(f"{file} is {what}, and is not replaced even by force")


def _check_spoils_no_model(file: Path) -> None:
    """Raise if writing something other than a SavedModel here would break a SavedModel.

    That happens if `file` would replace the model's graph file, or be loaded in its place.
    """
    if file.name.lower() not in GRAPH_FILES:
        return
    has_variables = (file.parent / "variables").is_dir()
    for graph in file, *(file.parent / name for name in GRAPH_FILES):
        if graph.is_file() and (has_variables or _SAVED_MODEL_START.search(head(graph))):
            raise InvalidArgumentError(
                f"{graph} is a SavedModel, unlike the result, and is not replaced even by force; "
                f"choose another folder, or another name than {file.name}"
            )


def check_free(path: Path, *, force: bool) -> None:
    """Raise unless the path is free or may be replaced, and its folder exists or can be made."""
    if not force and os.path.lexists(path):
        raise already_exists(path)
    missing = missing_folders(path.parent)
    existing = missing[0].parent if missing else path.parent
    if not existing.is_dir():
        raise InvalidArgumentError(f"cannot write {path}: {existing} is no folder")
    # A path like `missing/../x` does not exist now, but may name an existing file once the folder
    # `missing` is made.
    if missing and ".." in path.relative_to(existing).parts:
        raise InvalidArgumentError(
            f"cannot write {path}: it leads back out of {missing[0]}, which does not exist; "
            "name it without `..`"
        )


def missing_folders(folder: Path) -> list[Path]:
    """Return `folder` and the folders above it that do not exist, the outermost first."""
    upwards = [folder, *folder.parents]
    return list(itertools.takewhile(lambda path: not os.path.lexists(path), upwards))[::-1]


def preferred_to(file: Path) -> str | None:
    """Return the name of a graph file beside `file` that loaders would read instead, if any."""
    earlier = GRAPH_FILES[: GRAPH_FILES.index(file.name)] if file.name in GRAPH_FILES else ()
    return next((name for name in earlier if (file.parent / name).exists()), None)


def already_exists(path: Path) -> AlreadyExistsError:
    """Return the error for an output whose name is taken."""
    return AlreadyExistsError(f"{path} exists; replace it with force=True (--force)")


def is_stream(path: Path) -> bool:
    """Return whether a path is a pipe or a device like /dev/null, which must not be replaced."""
    return path.is_fifo() or path.is_char_device()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError in the block into an UnavailableError that says "cannot write `path`"."""
    try:
        yield
    except (Error, BrokenPipeError):
        raise
    except OSError as error:
        raise UnavailableError(f"cannot write {path}: {error.strerror or error}") from error
