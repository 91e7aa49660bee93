"""Implements `Model.save`: chooses between a file and a folder, and refuses to lose data."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tfmsg._progress import Progress
from tfmsg.errors import FailedPreconditionError
from tfmsg.files import (
    SAVED_MODEL_FILES,
    PathLike,
    as_path,
    check_file_output,
    check_not_archive,
    content,
    names_folder,
    own_names,
    write_new,
    writing,
)
from tfmsg.formats._write._folder import (
    check_folder_output,
    check_same_neighbours,
    is_source_folder,
    write_folder,
)
from tfmsg.formats._write._message import encode, format_of, lossy_payloads, save_message
from tfmsg.saved_model import (
    STANDARD_FOLDERS,
    ModelFiles,
    asset_names,
    has_variables,
    strip_default_attrs,
)
from tfmsg.schema import pb
from tfmsg.wire import copy_of, try_parse


def prepared(root: Any, *, strip: bool, drop_unknown: bool) -> Any:
    """Return the message to save, without default attrs or unknown fields if that is asked for.

    `root` is never changed. It is copied only if something is to be removed.
    """
    result = copy_of(root) if strip or drop_unknown else root
    if strip:
        strip_default_attrs(result)
    if drop_unknown:
        result.DiscardUnknownFields()
        for packed, known in lossy_payloads(result):
            packed.value = known
    return result


def folder_for(root: object, output: PathLike, files: ModelFiles | None = None) -> Path | None:
    """Return the SavedModel folder that `output` asks for, or None if it asks for one file."""
    path = as_path(output)
    if not isinstance(root, pb.SavedModel):
        return None
    with writing(path):
        if path.name in SAVED_MODEL_FILES.values():
            needs_its_files = (
                files and files.changed and is_source_folder(path.parent, files.main_file)
            )
            if needs_its_files or _is_vacant(path.parent):
                return path.parent
        is_file = format_of(path) or path.exists()
        return path if names_folder(output) or not is_file else None


def _is_vacant(folder: Path) -> bool:
    """Return whether a folder is absent, or is empty and not the working directory."""
    return not folder.exists() or not (own_names(folder) or folder.samefile("."))


def save_model(
    root: Any,
    files: ModelFiles,
    output: PathLike,
    format: str | None,
    force: bool,
    progress: Progress,
) -> ModelFiles:
    """Write a message with its variables and assets. Return the model's files after the save."""
    path = as_path(output)
    folder = folder_for(root, output, files)
    if not names_folder(output):
        check_not_archive(path)
    if folder is None:
        _save_file(root, files, output, format, force, progress)
        is_in_place = isinstance(root, pb.MetaGraphDef) and files.main_file == path.absolute()
    else:
        _check_has_files(root, files, folder)
        names_graph_file = folder != path
        is_in_place = is_source_folder(folder, files.main_file)
        # If the path names a graph file in another folder, `folder_for` has made sure that this
        # folder is empty or absent. Writing there needs no `force`.
        is_vacant = names_graph_file and not is_in_place
        check_folder_output(folder, files.main_file, force=force or is_vacant)
        format = format or (format_of(path) if names_graph_file else None) or "binary"
        write_folder(folder, encode(root, format), format, files, force, progress)
    return ModelFiles(files.main_file, root) if is_in_place else files


def _check_has_files(root: pb.SavedModel, files: ModelFiles, folder: Path) -> None:
    """Raise if a model that was loaded from bytes needs variables or assets that it lacks."""
    if files.main_file is not None:
        return
    missing = []
    if has_variables(root) and not files.has_checkpoint:
        missing.append("variables")
    if any(not files.find(f"assets/{name}") for name in asset_names(root)):
        missing.append("assets")
    if missing:
        needs = " and ".join(missing)
        raise FailedPreconditionError(
            f"cannot write the folder {folder}: the model has {needs}, but came from bytes or a "
            "stream, so there is no folder to copy them from. Load it by its path, or save the "
            "graph alone under a file's name, such as graph.pb"
        )


def _save_file(
    root: Any,
    files: ModelFiles,
    output: PathLike,
    format: str | None,
    force: bool,
    progress: Progress,
) -> None:
    """Write a message as one file. A MetaGraphDef's edited checkpoint is written beside it."""
    path = as_path(output)
    _check_no_change_is_left_behind(root, files, path)
    if isinstance(root, pb.MetaGraphDef) and "variables" in files.changed:
        from tfmsg.checkpoint import new_checkpoint, write_checkpoint

        check_file_output(output, force=force)
        data = encode(root, format or format_of(path) or "binary")
        with new_checkpoint(path.with_suffix(""), force=force) as prefix:
            write_checkpoint(prefix, files.variables, progress)
            write_new(prefix.parent / path.name, [data])
        return
    if isinstance(root, pb.SavedModel) and path.name in SAVED_MODEL_FILES.values():
        check_file_output(output, force=force, is_saved_model=True)
        _check_not_hidden(root, path)
        check_same_neighbours(files, path)
    save_message(root, output, format=format, force=force)


def _check_not_hidden(root: pb.SavedModel, path: Path) -> None:
    """Raise if TensorFlow would load another graph from the folder, and ignore this file."""
    binary = path.with_name(SAVED_MODEL_FILES["binary"])
    if path.name != SAVED_MODEL_FILES["text"] or not binary.is_file():
        return
    loaded = try_parse(pb.SavedModel, content(binary)[:])
    if loaded is None or encode(loaded, "binary") != encode(root, "binary"):
        raise FailedPreconditionError(
            f"TensorFlow would ignore {path} and load {binary.name}, which holds another graph. "
            f"To replace that, save to the folder {path.parent} in text format; or choose "
            "another name, such as graph.pbtxt"
        )


def _check_no_change_is_left_behind(root: Any, files: ModelFiles, path: Path) -> None:
    """Raise if writing the graph as one file would lose changes to the files beside it."""
    left_behind = set(files.changed)
    if path.name not in SAVED_MODEL_FILES.values():
        # A file that is not named like `saved_model.pb` is not loaded as part of a SavedModel, so
        # only changes to the standard folders, such as `variables`, count as lost.
        left_behind.intersection_update(STANDARD_FOLDERS)
        if not files.has_checkpoint:
            left_behind.discard("variables")
    # A MetaGraphDef's edited variables are not lost: they are saved as a checkpoint beside it.
    if isinstance(root, pb.MetaGraphDef):
        left_behind.discard("variables")
    if left_behind:
        raise FailedPreconditionError(
            f"{path} would hold the graph alone, without the changes to "
            f"{' and '.join(sorted(left_behind))}. Save the model as a folder"
        )
