"""Decides which symbolic links in a model's folder may be followed, and walks such a folder."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from tfmsg.errors import FailedPreconditionError
from tfmsg.files._paths import reading, real
from tfmsg.files._place import Place, StorePath, children

if sys.platform == "win32":
    from pathlib import WindowsPath as _LocalPath
else:
    from pathlib import PosixPath as _LocalPath


class TrustedPath(_LocalPath):
    """A path that was opened with `follow_links=True`: symbolic links may leave its folder.

    Paths derived from it with `parent`, `/` or `absolute()` have this class too, as do pickled
    copies. So the option applies to every file of the model, even one that is read much later.
    """


def check_inside(place: Place, main_file: Place) -> None:
    """Raise if `place` is a symbolic link that leads out of the folder of `main_file`.

    `main_file` is the model file that the caller named. If it is itself a link, the folder of its
    target is allowed too, since download caches and build tools make every file such a link.
    """
    if isinstance(place, StorePath) or isinstance(main_file, StorePath | TrustedPath):
        return
    target = real(place)
    if not _belongs_to(main_file.parent, target) and not _is_in_store(main_file, target):
        raise FailedPreconditionError(
            f"{place} leads out of its folder, to {target}, and is not followed. If you trust the "
            "link, load with follow_links=True (--follow-links)"
        )


def depends_on_link(place: Place, main_file: Place) -> bool:
    """Return whether `place` may be read only because `main_file` is a symbolic link.

    That is the case if `place` resolves into the folder that `main_file` points into, and not into
    the folder that contains the link. Replacing the link makes `check_inside` refuse `place`.
    """
    if isinstance(place, StorePath) or isinstance(main_file, StorePath):
        return False
    target = real(place)
    return _is_in_store(main_file, target) and not _belongs_to(main_file.parent, target)


def leads_into_cache(path: Path) -> bool:
    """Return whether `path` links into a cache, such as Hugging Face's, DVC's or git-annex's.

    A cache names a file by the hash of its content, and shares it among all who have that content.
    """
    if not path.is_symlink():
        return False
    target = real(path)
    return target.parent.name == "blobs" or bool(re.search("[0-9a-f]{30}", target.name))


def _belongs_to(folder: Path, target: Path) -> bool:
    """Return whether `target` lies in the folder, or among the blobs of its Hugging Face cache."""
    folder = real(folder)
    blobs = [above.parent / "blobs" for above in folder.parents if above.name == "snapshots"]
    return target.is_relative_to(folder) or target.parent in blobs


def _is_in_store(main_file: Path, target: Path) -> bool:
    """Return whether `target` lies in the folder that `main_file` is in once links are resolved."""
    return target.is_relative_to(real(main_file).parent)


def tree(
    roots: Iterable[Place], main_file: Place, skip: Path | None = None
) -> Iterator[tuple[Place, PurePosixPath]]:
    """Yield each of `roots` and everything below it, parents first, with its relative name.

    Links must stay within the folder of `main_file`. The path `skip` is left out.
    """
    pending = [(root, PurePosixPath(_stored_name(root)), False) for root in roots]
    for place, name, is_behind_link in pending:
        if isinstance(place, Path) and real(place) == skip and not place.is_symlink():
            continue
        check_inside(place, main_file)
        with reading(place):
            if place.exists() and not place.is_file() and not place.is_dir():
                raise FailedPreconditionError(f"{place} is no file or folder; take it out")
            is_link = place.is_symlink() and place.is_dir()
        if is_link and is_behind_link:
            _check_nested_link(place)
        yield place, name
        for child in children(place):
            pending.append((child, name / _stored_name(child), is_link or is_behind_link))


def _stored_name(place: Place) -> str:
    """Return a file's name decoded as UTF-8, as TensorFlow stores names, in any locale."""
    if isinstance(place, StorePath):
        return place.name
    return os.fsencode(place.name).decode(errors="surrogateescape")


def _check_nested_link(link: Place) -> None:
    """Raise for a symbolic link to a folder that was reached through another such link.

    With `follow_links=True`, raise only if the link forms a cycle. Nested links are refused by
    default because, even without a cycle, a few of them can multiply into billions of files.
    """
    if not isinstance(link, TrustedPath):
        raise FailedPreconditionError(
            f"{link} is a link to a folder inside another such link, which could go on for ever. "
            "If you trust the links, load with follow_links=True (--follow-links)"
        )
    if real(link) in map(real, link.parents):
        raise FailedPreconditionError(f"{link} is a link that leads in a circle; take it out")
