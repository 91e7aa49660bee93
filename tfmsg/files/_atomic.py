"""Files and folders that appear whole or not at all.

Each is built under a hidden name, and then renamed into place. What it replaces is deleted only
once the new data and the new names are on the disk. Missing parent folders are made, and are
removed again if the write fails.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from tfmsg._wording import warn
from tfmsg.files._commit import locked, move_all, move_to_free_name, sync, uninterrupted
from tfmsg.files._links import leads_into_cache
from tfmsg.files._outputs import (
    FINGERPRINT,
    GRAPH_FILES,
    already_exists,
    check_file_output,
    is_stream,
    missing_folders,
    preferred_to,
    writing,
)
from tfmsg.files._paths import PathLike, as_path, real

Chunks: TypeAlias = Iterable[bytes | memoryview]

_HIDDEN = ".tfmsg-"
_CANNOT_LEAVE_FOLDER = (errno.EXDEV, errno.EACCES, errno.EPERM, errno.EROFS)


def write_atomically(
    path: PathLike,
    chunks: Chunks,
    *,
    force: bool,
    is_saved_model: bool = False,
    is_records: bool = False,
) -> None:
    """Write a file. If anything fails, `chunks` included, what was at `path` stays as it was."""
    with (
        new_file(path, force=force, is_saved_model=is_saved_model, is_records=is_records) as file,
        file.open("wb") as out,
    ):
        out.writelines(chunks)


@contextlib.contextmanager
def new_file(
    path: PathLike,
    *,
    force: bool,
    is_saved_model: bool = False,
    is_records: bool = False,
    follow_link: bool = True,
    outdates: Collection[str] = (),
) -> Iterator[Path]:
    """Yield an empty temporary file, which replaces `path` if the block raises no exception.

    If `path` is the graph file of a SavedModel, the old graph's fingerprint is deleted.

    Args:
        path: The file to write.
        force: Whether to replace a file that exists.
        is_saved_model: Whether the content is a SavedModel, as a name like `saved_model.pb` says.
        is_records: Whether the content is a TFRecord file. Such a file may be gzipped, so the
            checks that protect archives are left to its writer.
        follow_link: If `path` is a link, whether to replace its target rather than the link.
            A file in a cache is never replaced, since other models share it.
        outdates: The names of files beside it that are deleted if, and only if, it is written.
    """
    check_file_output(path, force=force, is_saved_model=is_saved_model, is_records=is_records)
    path = as_path(path)
    with writing(path), contextlib.ExitStack() as stack:
        if is_stream(path):
            yield path
            return
        target = real(path) if follow_link and not leads_into_cache(path) else path
        stack.enter_context(_made_if_missing(target.parent))
        partial = _hidden(target.parent, "partial")
        try:
            write_new(partial, [])
            # Copy the old file's permissions before any data is written, so that other users can
            # never read the new content of a private file.
            if target.exists():
                partial.chmod(stat.S_IMODE(target.stat().st_mode) | stat.S_IWUSR)
            yield partial
            if target.exists():
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            check_file_output(
                path, force=force, is_saved_model=is_saved_model, is_records=is_records
            )
            graphs = [f for f in (path, target) if f.name in GRAPH_FILES and not preferred_to(f)]
            outdated = [graph.parent / FINGERPRINT for graph in graphs]
            outdated += [path.parent / name for name in outdates]
            _commit_file(partial, target, outdated, force=force)
        finally:
            partial.unlink(missing_ok=True)
    if path.name in GRAPH_FILES and not is_saved_model:
        warn(
            f"{path} has a SavedModel's name but holds no SavedModel, so TensorFlow cannot load "
            "its folder as one. Choose another name, or make a SavedModel with `tfmsg export`"
        )


def _commit_file(partial: Path, target: Path, outdated: list[Path], *, force: bool) -> None:
    """Rename the finished file `partial` to `target`, and then delete the `outdated` files."""
    is_replacing = any(map(os.path.lexists, [target, *outdated]))
    if is_replacing:
        sync(partial)
    with uninterrupted():
        try:
            if force:
                _replace_file(partial, target)
            else:
                move_to_free_name(partial, target)
        finally:
            if is_replacing and not partial.exists():
                sync(target.parent)
                for file in outdated:
                    file.unlink(missing_ok=True)


def _replace_file(partial: Path, target: Path) -> None:
    try:
        partial.replace(target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        _write_over(partial, target)


def _write_over(partial: Path, target: Path) -> None:
    """Replace the content of a file that is a mount point, and so cannot be renamed over."""
    import shutil

    old = shutil.copyfile(target, _hidden(target.parent, "old"))
    try:
        shutil.copyfile(partial, target)
        sync(target)
    except OSError:
        # Restore the backup. If that fails too, the backup file `old` is left on disk.
        shutil.copyfile(old, target)
        old.unlink()
        raise
    old.unlink()
    partial.unlink()


def write_new(path: Path, chunks: Chunks) -> None:
    """Write a file that does not exist yet."""
    with path.open("xb") as file:
        file.writelines(chunks)


@contextlib.contextmanager
def new_folder(path: Path, *, force: bool) -> Iterator[Path]:
    """Yield an empty temporary folder, which replaces `path` if the block raises no exception.

    Without `force`, `path` must be absent or empty at that moment.
    """
    import shutil

    target = real(path)
    if target.is_dir() and not _can_be_renamed(target):
        with new_entries(target, lambda name: True, GRAPH_FILES, force=force) as partial:
            yield partial
        return
    with _made_if_missing(target.parent), _scratch_folder(target.parent) as partial:
        yield partial
        old = _hidden(target.parent, "old")
        if force and target.exists():
            _sync_tree(partial)
        with locked(target.parent), uninterrupted():
            moves = [(partial, target)]
            if target.exists():
                shutil.copymode(target, partial)
                if force or not any(target.iterdir()):
                    moves.insert(0, (target, old))
            move_all(moves)
            if old.exists():
                sync(target.parent)
                shutil.rmtree(old, ignore_errors=True)


@contextlib.contextmanager
def new_entries(
    folder: Path, is_outdated: Callable[[str], object], keys: Collection[str], *, force: bool
) -> Iterator[Path]:
    """Yield an empty temporary folder, whose entries move into `folder` if the block succeeds.

    Args:
        folder: The folder to write to. It keeps its other entries.
        is_outdated: Takes the name of an old entry, and returns whether to delete that entry even
            if no new one replaces it.
        keys: The names that a reader opens first. They leave first and arrive last, so that a
            process that is killed midway leaves no mix of old and new that looks whole.
        force: Whether any entry may be replaced or removed.
    """
    import shutil

    with _made_if_missing(folder), _scratch_folder(folder) as partial:
        yield partial
        if force:
            _sync_tree(partial)
        new = sorted((entry.name for entry in partial.iterdir()), key=keys.__contains__)
        with locked(folder), uninterrupted():
            names = [name for name in own_names(folder) if name in new or is_outdated(name)]
            names.sort(key=keys.__contains__, reverse=True)
            if names and not force:
                raise already_exists(folder / names[0])
            old = _hidden(folder, "old")
            try:
                old.mkdir()
                leaving = [(folder / name, old / name) for name in names]
                move_all(leaving + [(partial / name, folder / name) for name in new])
                sync(folder)
                shutil.rmtree(old, ignore_errors=True)
            finally:
                # After a failed rollback, the backup folder still holds the user's old files, so it
                # must not be deleted.
                with contextlib.suppress(OSError):
                    old.rmdir()


def own_names(folder: Path) -> list[str]:
    """Return the names in a folder, without those of unfinished writes or of the file system."""
    return [entry.name for entry in folder.iterdir() if not is_scratch(entry.name)]


def is_scratch(name: str) -> bool:
    """Return whether a name is that of tfmsg's temporary files, or `lost+found`."""
    return name.startswith(_HIDDEN) or name == "lost+found"


def _can_be_renamed(folder: Path) -> bool:
    """Return False for a mount point, or a folder whose parent is read-only.

    `os.path.ismount` misses a bind mount, which is how containers are given folders.
    """
    with contextlib.ExitStack() as stack:
        try:
            probe = stack.enter_context(_scratch_folder(folder))
        except PermissionError:
            # The folder is read-only, so replacing it by a rename is the only option left.
            return True
        outside = folder.parent / probe.name
        try:
            probe.rename(outside)
        except OSError as error:
            if error.errno not in _CANNOT_LEAVE_FOLDER:
                raise
            return False
        finally:
            if outside.exists():
                outside.rmdir()
    return True


@contextlib.contextmanager
def _made_if_missing(folder: Path) -> Iterator[None]:
    """Make a folder and its parents. If the block fails, remove those that were missing."""
    missing = missing_folders(folder)
    try:
        for new in missing:
            new.mkdir(exist_ok=True)  # Another writer may be making the same folders.
        yield
    except BaseException:
        for new in reversed(missing):
            # A folder stays if another writer has put files in it.
            with contextlib.suppress(OSError):
                new.rmdir()
        raise


@contextlib.contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a new hidden folder in `parent`, and delete it when the block ends."""
    import shutil

    folder = _hidden(parent, "partial")
    try:
        folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _sync_tree(folder: Path) -> None:
    for path in *folder.rglob("*"), folder:
        sync(path)


def _hidden(folder: Path, role: str) -> Path:
    """Return a random hidden path in `folder`, with `role` as its suffix."""
    return folder / f"{_HIDDEN}{os.urandom(6).hex()}.{role}"
