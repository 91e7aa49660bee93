"""The last step of a write: renaming finished files into place, all of them or none."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfmsg.files._outputs import already_exists

_NAME_IS_TAKEN = (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR)


def move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Rename each path to a free name, in order. After a failure, rename all of them back."""
    try:
        for source, target in moves:
            move_to_free_name(source, target)
    except BaseException:
        # Ctrl-C can arrive between any two steps, so look at the disk to see which moves were made.
        for source, target in reversed(moves):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        raise


def move_to_free_name(source: Path, target: Path) -> None:
    """Rename `source`, but raise if `target` exists. An empty folder counts as a free name."""
    try:
        if source.is_dir() or source.is_symlink():
            source.rename(target)
        else:
            _move_file(source, target)
    except OSError as error:
        if error.errno in _NAME_IS_TAKEN:
            raise already_exists(target) from None
        raise


def _move_file(source: Path, target: Path) -> None:
    """Move a file with a hard link, which fails if `target` exists. A rename would replace it."""
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:  # The file system has no hard links, so an empty file reserves the name.
        target.touch(exist_ok=False)
        with contextlib.ExitStack() as undo:
            undo.callback(target.unlink)
            source.replace(target)
            undo.pop_all()
    else:
        source.unlink()


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM until the block ends. Keep the block short."""
    received: list[int] = []
    try:
        with contextlib.ExitStack() as restore:
            # Outside the main thread no handler can be set, and Ctrl-C raises nothing.
            with contextlib.suppress(ValueError):
                for number in signal.SIGINT, signal.SIGTERM:
                    # `getsignal` returns None for a handler installed from C, which cannot be
                    # restored.
                    if signal.getsignal(number) is not None:
                        before = signal.signal(number, lambda sent, _: received.append(sent))
                        restore.callback(signal.signal, number, before)
            yield
    finally:
        for sent in received:
            signal.raise_signal(sent)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make other tfmsg writers of this folder wait, where the file system has locks."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def sync(path: Path) -> None:
    """Flush a file's data, or a folder's list of names, to the disk."""
    if sys.platform == "win32" and path.is_dir():
        return
    try:
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some file systems cannot sync a folder, and a write-only folder cannot be opened.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):
            raise
