"""Places: paths to files on disk, in an archive, or behind a URL.

A Place is either a `pathlib.Path` or a `StorePath`, which has the same methods for reading. The
functions here take both kinds.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Protocol, TypeAlias

from tfmsg.errors import FailedPreconditionError, UnavailableError
from tfmsg.files._paths import PathLike, reading

Parts: TypeAlias = tuple[str, ...]

FOLDER = -1

# Matches the hidden entries of a Kubernetes volume: the timestamped folder that really holds the
# files, and the link `..data` that points to it.
_VOLUME_INTERNALS = re.compile(r"\.\.(data(_tmp)?|\d{4}_\d\d_\d\d_[\d_.]+)")


class AccessDeniedError(UnavailableError):
    """A server denied access. Some servers also do that for a file that does not exist."""


class Sliceable(Protocol):
    """Bytes that are read when they are sliced."""

    def __len__(self) -> int: ...
    def __getitem__(self, span: slice, /) -> memoryview: ...


class Store(Protocol):
    """A tree of files other than the local disk, such as an archive or a bucket.

    A file is named by the components of its path. The methods raise only tfmsg's errors.
    """

    origin: Path | None
    """The file on disk that holds the tree, if one does."""

    can_list: bool
    """Whether `names` works. If not, a file is found only by asking for its name."""

    def label(self, parts: Parts) -> str:
        """Return the full name of a file or folder, as error messages show it."""

    def size(self, parts: Parts) -> int | None:
        """Return a file's size, or FOLDER, or None if nothing is there."""

    def names(self, parts: Parts) -> Iterable[str]:
        """Return the names of a folder's entries."""

    def open(self, parts: Parts) -> contextlib.AbstractContextManager[IO[bytes]]:
        """Open a file as a binary stream."""

    def view(self, parts: Parts) -> Sliceable:
        """Return a file's content as bytes that are read when they are sliced."""


class StorePath:
    """The path of a file or folder in a Store. Its `str` is a name that `tfmsg.load` accepts."""

    def __init__(self, store: Store, parts: Parts = ()) -> None:
        self.store = store
        self.parts = parts

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else ""

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> StorePath:
        return StorePath(self.store, self.parts[:-1])

    def __truediv__(self, name: PathLike) -> StorePath:
        return StorePath(self.store, self.parts + Path(name).parts)

    def absolute(self) -> StorePath:
        return self

    def exists(self) -> bool:
        return self.store.size(self.parts) is not None

    def is_dir(self) -> bool:
        return self.store.size(self.parts) == FOLDER

    def is_file(self) -> bool:
        return self.store.size(self.parts) not in (None, FOLDER)

    def is_symlink(self) -> bool:
        return False

    def iterdir(self) -> Iterator[StorePath]:
        for name in self.store.names(self.parts):
            if name == ".." or Path(name).name != name or "\0" in name:
                raise FailedPreconditionError(f"{self} holds {name!r}, which leads out of it")
            yield self / name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StorePath) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return self.store.label(self.parts)

    def __repr__(self) -> str:
        return f"<StorePath {self}>"


Place: TypeAlias = Path | StorePath


def on_disk(place: Place) -> Path | None:
    """Return the local file that holds a place: itself or its archive. None if it is remote."""
    return place if isinstance(place, Path) else place.store.origin


def exists(place: Place) -> bool:
    """Return whether a place exists. Unlike `Path.exists`, this accepts a name that is too long."""
    return place.exists() if isinstance(place, StorePath) else os.path.exists(place)  # noqa: PTH110


def can_list(place: Place) -> bool:
    """Return whether the folders around this place can be listed, which over HTTP they cannot."""
    return isinstance(place, Path) or place.store.can_list


def children(folder: Place) -> list[Place]:
    """Return a folder's entries in order of name, or nothing if it is not a folder.

    The hidden entries of a Kubernetes volume are left out, since they repeat the visible ones.
    """
    with reading(folder):
        found: list[Place] = [*folder.iterdir()] if folder.is_dir() else []
    visible = [child for child in found if not _VOLUME_INTERNALS.fullmatch(child.name)]
    return sorted(visible, key=lambda child: child.name)


def size_of(file: Place) -> int:
    """Return a file's size in bytes."""
    if isinstance(file, StorePath):
        return file.store.size(file.parts) or 0
    with reading(file):
        return file.stat().st_size
