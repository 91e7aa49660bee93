"""A folder that exists only as a list of names, whose files are in memory or in other places."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import IO

from tfmsg.errors import MissingFileError
from tfmsg.files._content import as_stream, opened, view
from tfmsg.files._place import FOLDER, Parts, Place, Sliceable, StorePath, size_of


def virtual_folder(files: Mapping[str, Place | bytes], label: str) -> StorePath:
    """Return a read-only folder that holds `files`, which are keyed by their relative paths.

    Error messages call the folder `label`. A value that is itself a folder appears as an empty
    folder.
    """
    return StorePath(_Virtual(files, label))


class _Virtual:
    """The Store behind `virtual_folder`."""

    origin: Path | None = None
    can_list = True

    def __init__(self, files: Mapping[str, Place | bytes], label: str) -> None:
        self._label = label
        self._files: dict[Parts, Place | bytes] = {}
        self._folders: dict[Parts, set[str]] = {(): set()}
        for name, file in files.items():
            parts = PurePosixPath(name).parts
            for depth, part in enumerate(parts):
                self._folders.setdefault(parts[:depth], set()).add(part)
            if isinstance(file, bytes) or not file.is_dir():
                self._files[parts] = file
            else:
                self._folders.setdefault(parts, set())

    def label(self, parts: Parts) -> str:
        return "/".join([self._label, *parts])

    def size(self, parts: Parts) -> int | None:
        if parts not in self._files:
            return FOLDER if parts in self._folders else None
        file = self._files[parts]
        return len(file) if isinstance(file, bytes) else size_of(file)

    def names(self, parts: Parts) -> Iterable[str]:
        return self._folders[parts]

    def open(self, parts: Parts) -> contextlib.AbstractContextManager[IO[bytes]]:
        file = self._file(parts)
        return as_stream(memoryview(file)) if isinstance(file, bytes) else opened(file)

    def view(self, parts: Parts) -> Sliceable:
        file = self._file(parts)
        return memoryview(file) if isinstance(file, bytes) else view(file)

    def _file(self, parts: Parts) -> Place | bytes:
        if parts not in self._files:
            raise MissingFileError(f"{self.label(parts)}: no such file")
        return self._files[parts]
