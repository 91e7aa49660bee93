"""Finding the files that a graph's initializers read, such as vocabularies.

A path may be one of another machine, and may lead anywhere, so it is never followed out of the
model's folder. For "/a/b/c.txt", that folder and its assets/ are searched for "a/b/c.txt", then
"b/c.txt", then "c.txt".
"""

from __future__ import annotations

import functools
import ntpath
import os
from pathlib import Path, PureWindowsPath

from tfmsg.errors import MissingFileError
from tfmsg.files import Place, check_inside, exists, relative_name
from tfmsg.graph import NestedValue
from tfmsg.saved_model._files import ModelFiles
from tfmsg.saved_model._state import ModelState

# How many subfolders deep to look for a file. Each level costs a disk access or an HTTP request.
_DEEPEST_SUBFOLDER = 8

_Parts = tuple[str, ...]


class Vocabularies:
    """The files that one model reads as it loads. Each folder is searched once for all of them."""

    def __init__(
        self, state: ModelState, files: ModelFiles, main_file: Place | None = None
    ) -> None:
        self._state, self._files = state, files
        self._main_file = main_file or files.main_file

    def asset(self, filename: str) -> Place:
        """Return the file of an asset. Beside a `.meta` file, it may lie outside assets/."""
        return self._assets.get(f"/{relative_name(filename)}") or self.file(filename)

    def is_in_assets(self, filename: str) -> bool:
        """Return whether assets/ has a file or a folder of this name."""
        return f"/{relative_name(filename)}" in self._assets

    def file(self, path: str) -> Place:
        """Return the file that a path in the graph stands for.

        Raises:
            MissingFileError: The file is absent, or two different paths would lead to it.
        """
        parts = self._parts(path)
        if (found := self._longest_suffix(parts)) is None:
            raise MissingFileError(
                f"its file {path!r} is missing; put {PureWindowsPath(path).name} beside the "
                "graph's file or into assets/, and open the model by its path"
            )
        file, depth = found
        others = {
            other: text
            for other, text in self._paths_by_file.get(file, {}).items()
            if other != parts
        }
        if others and depth < len(parts):
            raise MissingFileError(
                f"its files {path!r} and {min(others.values())!r} cannot both be {file}; put each "
                "beside the graph's file, in a folder of the name that its path has"
            )
        return file

    @functools.cached_property
    def _assets(self) -> dict[str, Place]:
        return self._files.find("assets")

    @functools.cached_property
    def _paths_by_file(self) -> dict[Place, dict[_Parts, str]]:
        """All the paths in the graph that lead to each file."""
        claims: dict[Place, dict[_Parts, str]] = {}
        for value in self._state.file_paths():
            is_asset = value.producer.name in self._state.assets
            if not is_asset and (path := constant_path(value)) is not None:
                parts = self._parts(path)
                if found := self._longest_suffix(parts):
                    claims.setdefault(found[0], {})[parts] = path
        return claims

    def _parts(self, path: str) -> _Parts:
        """Return the parts of a path, relative to the model's folder if it lies in that."""
        # PureWindowsPath is used on every system, because it splits at both "/" and backslashes.
        whole = PureWindowsPath(ntpath.normpath(path))
        if isinstance(self._main_file, Path):
            folder = self._main_file.parent.as_posix()
            if whole.is_relative_to(folder):
                return whole.relative_to(folder).parts
        return whole.parts

    def _longest_suffix(self, parts: _Parts) -> tuple[Place, int] | None:
        """Return the file for the longest suffix of a path that exists, and the suffix's length."""
        if (main := self._main_file) is None:
            return None
        for depth in range(min(len(parts), _DEEPEST_SUBFOLDER), 0, -1):
            if (name := relative_name("/".join(parts[-depth:]))) and "\\" not in name:
                for place in main.parent / name, main.parent / "assets" / name:
                    if exists(place) and place.is_file():
                        check_inside(place, main)
                        return place, depth
        return None


def constant_path(value: NestedValue) -> str | None:
    """Return the path that a Const holds, or None if the value is anything else."""
    array = value.value.constant
    if array is None or array.size != 1 or array.dtype != object:
        return None
    return os.fsdecode(array.flat[0])
