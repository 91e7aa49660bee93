"""Writes a SavedModel's folder: a new graph file, and copies of the files that go with it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from tfmsg._progress import Progress
from tfmsg._wording import listing, warn
from tfmsg.errors import FailedPreconditionError, InvalidArgumentError, MissingFileError
from tfmsg.files import (
    GRAPH_FILES,
    SAVED_MODEL_FILES,
    PathLike,
    Place,
    check_free,
    chunks,
    name_on_disk,
    new_entries,
    new_file,
    new_folder,
    on_disk,
    own_names,
    real,
    size_of,
    write_new,
    writing,
)
from tfmsg.saved_model import CHECKPOINT_PREFIX, GRAPH_RECORDS, STANDARD_FOLDERS, ModelFiles

_MOST_NAMES_SHOWN = 5


def check_folder_output(path: Path, source: Place | None, *, force: bool) -> None:
    """Raise unless a SavedModel that was read from `source` may be written to the folder `path`.

    `force` deletes what is there, so it applies only to a model or an empty folder.
    """
    with writing(path):
        check_free(path, force=force)
        if not path.exists() or is_source_folder(path, source):
            return
        if not path.is_dir():
            raise InvalidArgumentError(f"{path} is a file, but a SavedModel is a folder")
        graphs = [path / name for name in (*GRAPH_FILES, "saved_model.cpb")]
        if own_names(path) and not any(graph.is_file() for graph in graphs):
            raise FailedPreconditionError(
                f"{path} holds something other than a SavedModel, and is not replaced even by "
                "force; name a new folder"
            )
        if source and (file := on_disk(source)) and real(file).is_relative_to(real(path)):
            raise FailedPreconditionError(f"replacing {path} would delete the input, {source}")
        if Path.cwd().is_relative_to(real(path)):
            raise FailedPreconditionError(f"replacing {path} would delete the working folder")


def write_folder(
    path: Path, graph: bytes, format: str, files: ModelFiles, force: bool, progress: Progress
) -> None:
    """Write a SavedModel's folder. In the folder that it came from, write only what changed.

    When saving in place, a graph file that is a symbolic link becomes a plain file. Other links
    that were allowed only because of that link become copies, so that the model stays readable.
    """
    name = SAVED_MODEL_FILES[format]
    with writing(path):
        if not is_source_folder(path, files.main_file):
            unseen = _check_unseen(files, path)
            copies = files.listing(skip=real(path))
            with new_folder(path, force=force) as folder:
                write_new(folder / name, [graph])
                _write_files(folder, copies, files, progress)
            if unseen:
                warn(unseen)
        elif entries := files.changed | files.linked_entries():
            outdated = {*GRAPH_RECORDS, *entries}
            with new_entries(path, outdated.__contains__, GRAPH_RECORDS, force=True) as folder:
                write_new(folder / name, [graph])
                _write_files(folder, files.listing(entries), files, progress)
        else:
            others = [other for other in GRAPH_RECORDS if other != name]
            # If the graph file is a symbolic link, replace the link and not its target. The target
            # may be in a download cache, where other models share it.
            with new_file(
                path / name, force=True, is_saved_model=True, follow_link=False, outdates=others
            ) as file:
                file.write_bytes(graph)


def _check_unseen(files: ModelFiles, output: Path) -> str | None:
    """Return a warning if the source folder cannot be listed, as over HTTP, or else None.

    Raise if a file that the model needs was not found there. It may exist all the same: an asset
    can be a folder, which cannot be fetched.
    """
    if files.main_file is None or (absent := files.unseen()) is None:
        return None
    source = files.main_file.parent
    if absent:
        raise MissingFileError(
            f"cannot write {output}: {source} cannot be listed, and these files that the model "
            f"needs were not found: {listing(absent, _MOST_NAMES_SHOWN)}. Download the folder by "
            "other means, or load an archive of it"
        )
    return (
        f"{source} cannot be listed, so {output} has only the files that the model names or that "
        "TensorFlow looks for. Any others, such as those in assets.extra/, could not be seen"
    )


def _write_files(
    folder: Path, copies: dict[str, Place], files: ModelFiles, progress: Progress
) -> None:
    """Copy the files in `copies` into `folder`, and write the checkpoint anew if it was edited."""
    sizes = {name: size_of(file) for name, file in copies.items() if not file.is_dir()}
    is_new_checkpoint = "variables" in files.changed and files.has_checkpoint
    total = sum(sizes.values())
    done = 0
    if is_new_checkpoint:
        total += sum(files.variables.info(name).size for name in files.variables)

    def counted(file: Place) -> Iterator[bytes]:
        nonlocal done
        for chunk in chunks(file):
            yield chunk
            done += len(chunk)
            progress(done, total)

    for name, file in copies.items():
        copy = folder / name_on_disk(name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if name in sizes:
            write_new(copy, counted(file))
        else:
            copy.mkdir(exist_ok=True)
    if is_new_checkpoint:
        from tfmsg.checkpoint import write_checkpoint

        prefix = folder / CHECKPOINT_PREFIX
        prefix.parent.mkdir(exist_ok=True)
        write_checkpoint(prefix, files.variables, lambda size, _: progress(done + size, total))


def leaves_files_behind(files: ModelFiles, output: PathLike) -> bool:
    """Return whether saving only the graph to `output` separates it from variables or assets."""
    if is_source_folder(Path(output).parent, files.main_file):
        return False
    return any("/" in name for name in files.listing(STANDARD_FOLDERS))


def check_same_neighbours(files: ModelFiles, graph_file: Path) -> None:
    """Raise if the folder of `graph_file` has variables or assets that differ from the model's.

    TensorFlow would load those files with the graph, if only the graph were written there.
    """
    folder = graph_file.parent
    if is_source_folder(folder, files.main_file):
        return
    for name, ours in files.listing(("variables", "assets")).items():
        theirs = folder / name_on_disk(name)
        if ours.is_file() and theirs.is_file() and _digest(ours) != _digest(theirs):
            raise FailedPreconditionError(
                f"{graph_file} would be loaded with {theirs}, which differs from this model's "
                f"own. To replace both, save to the folder {folder}. To pair them on purpose, "
                "save the graph under another name, and rename it"
            )


def _digest(file: Place) -> bytes:
    import hashlib

    digest = hashlib.sha256()
    for chunk in chunks(file):
        digest.update(chunk)
    return digest.digest()


def is_source_folder(folder: Path, source: Place | None) -> bool:
    """Return whether `folder` is the local folder that holds the file `source`."""
    return isinstance(source, Path) and real(source.parent) == real(folder)
