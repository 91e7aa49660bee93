"""The checkpoint, assets and other files that go with a model's graph, and changes to them."""

from __future__ import annotations

import contextlib
import copy
import functools
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from tfmsg.errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    MissingFileError,
    UnimplementedError,
)
from tfmsg.files import (
    CHECKPOINT_SUFFIX,
    FINGERPRINT,
    GRAPH_FILES,
    AccessDeniedError,
    Place,
    can_list,
    children,
    content,
    depends_on_link,
    exists,
    is_scratch,
    reading,
    relative_name,
    tree,
    virtual_folder,
)
from tfmsg.saved_model._needs import asset_names, has_variables, needs_checkpoint
from tfmsg.saved_model._tags import served_signature_bytes
from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg.checkpoint import Values, Variables

STANDARD_FOLDERS = ("assets", "assets.extra", "variables")
CHECKPOINT_PREFIX = "variables/variables"
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
# A saved graph outdates them all. The fingerprint's hashes depend on TensorFlow's own serializer.
GRAPH_RECORDS = (FINGERPRINT, *GRAPH_FILES, "saved_model.cpb")

# Files that TensorFlow and its tools look for, though the graph does not name them.
_USUAL_FILES = (
    WARMUP_FILE,
    "debug/saved_model_debug_info.pb",
    "keras_metadata.pb",
    "tfhub_module.pb",
)


class ModelFiles:
    """The files that go with a model's graph, as `Model.save` will write them.

    It never changes: each `with_` method returns a new one, and copies no file. A name is a path
    in the SavedModel's folder, such as "assets/vocab.txt". `ModelFiles()` has no files, and is the
    start for a SavedModel that is built in memory.

    Args:
        main_file: The absolute path of the file that the graph was read from.
        message: That file's content. Only a SavedModel and a MetaGraphDef have files beside them.

    Attributes:
        changed: The entries of the folder, such as "assets", that are no longer as they were read.
        warmup_signatures: The signatures for which the warmup requests were made.
    """

    def __init__(self, main_file: Place | None = None, message: object = None) -> None:
        self.main_file = main_file
        self.changed: frozenset[str] = frozenset()
        self.warmup_signatures = served_signature_bytes(message)
        self._changes: dict[str, Place | None] = {}
        self._index = _index_beside(main_file, message)
        # All that can be found in a folder that cannot be listed, and whether loaders need it.
        self._named: dict[str, bool] = {}
        if main_file and not can_list(main_file) and isinstance(message, pb.SavedModel):
            self._named = {f"{CHECKPOINT_PREFIX}.index": needs_checkpoint(message)}
            self._named |= dict.fromkeys(_USUAL_FILES, False)
            self._named |= {f"assets/{name}": True for name in asset_names(message)}

    @functools.cached_property
    def variables(self) -> Variables:
        """The checkpoint. It is empty if there is none."""
        from tfmsg.checkpoint import Variables

        index = self._index
        if index is None:
            return Variables()
        with reading(index):
            is_present = self._exists(index, f"{CHECKPOINT_PREFIX}.index") or _has_remains(index)
        if not is_present and (notes := self.notes()):
            raise UnimplementedError(notes[0])
        return Variables(index, self.main_file) if is_present else Variables()

    def notes(self) -> tuple[str, ...]:
        """Return what `load` should say: that a `.meta` file's checkpoint is too old to read."""
        index, main = self._index, self.main_file
        if not index or not main or index.parent != main.parent:
            return ()
        from tfmsg.checkpoint import v1_checkpoint, v1_notice

        with contextlib.suppress(Error):  # The graph can be read without its neighbours.
            if not exists(index) and (old := v1_checkpoint(index.parent / index.stem)):
                return (v1_notice(old),)
        return ()

    @property
    def has_checkpoint(self) -> bool:
        """Whether there is a checkpoint, in a file or in memory."""
        return self.variables.path is not None or len(self.variables) > 0

    @property
    def folder(self) -> Place | None:
        """A folder in which to look for assets. None if the model came without its files."""
        if self.main_file and not self._changes and not self._named:
            return self.main_file.parent
        if not self.main_file and not self.changed:
            return None
        label = str(self.main_file.parent) if self.main_file else "the model"
        return virtual_folder(self.listing({"assets", "assets.extra", *self.changed}), label)

    def with_variables(self, values: Values) -> ModelFiles:
        """Return these files with another checkpoint.

        Args:
            values: The whole checkpoint, by key. A value is an array, which is copied, or an entry
                of `stored(variables)` for any checkpoint, which is not read until it is needed.
                With no values, there is no checkpoint.
        """
        from tfmsg.checkpoint import compose

        other = copy.copy(self)
        other.variables, other.changed = compose(values), self.changed | {"variables"}
        return other

    def with_files(self, changes: Mapping[str, Place | bytes | None]) -> ModelFiles:
        """Return these files with some added, replaced or dropped.

        Args:
            changes: By name: the new content, a file to copy, or None to drop a file or a folder.
        """
        other = copy.copy(self)
        for given, file in changes.items():
            name = _changeable(given)
            kept = {old: it for old, it in other._changes.items() if not _is_within(old, name)}
            if isinstance(file, bytes):
                file = virtual_folder({name: file}, "the model") / name
            other._changes = kept | {name: file and file.absolute()}
            other.changed |= {_entry(name)}
        return other

    def with_copy(self, source: ModelFiles, name: str, new_name: str) -> ModelFiles:
        """Return these files, with the file or folder `name` of another model as `new_name`."""
        found = source.find(name)
        if not found:
            raise MissingFileError(f"{source.folder or 'the model'} has no file {name!r}")
        return self.with_files({new_name + rest: file for rest, file in found.items()})

    def read(self, name: str) -> bytes | None:
        """Return the content of an asset or another file, or None if there is no such file."""
        file = self.find(name).get("")
        return content(file)[:] if file and file.is_file() else None

    def listing(
        self, entries: Collection[str] | None = None, skip: Path | None = None
    ) -> dict[str, Place]:
        """Return each file and folder to copy, by name: all, or those in some entries.

        The graph is not among them, and nor is a checkpoint from `with_variables`. `skip` is
        an output that may lie inside the folder.
        """
        found = dict(self._as_read(entries, skip))
        if "variables" in self.changed:
            is_outdated = re.compile(CHECKPOINT_PREFIX + CHECKPOINT_SUFFIX).fullmatch
            found = {name: file for name, file in found.items() if not is_outdated(name)}
        for name, file in self._changes.items():
            found = {old: it for old, it in found.items() if not _is_within(old, name)}
            if file is not None and (entries is None or _entry(name) in entries):
                found[name] = file
        return found

    def linked_entries(self) -> set[str]:
        """Return the entries that may be read only because the graph's file is a link too.

        Their links lead into the store where that file really lies. See `check_inside`.
        """
        main = self.main_file
        if main is None or not main.is_symlink():
            return set()
        entries = set()
        for entry in children(main.parent):
            with contextlib.suppress(FailedPreconditionError):  # It cannot be read now either.
                files = self.listing([entry.name]).values()
                if any(depends_on_link(file, main) for file in files):
                    entries.add(entry.name)
        return entries

    def unseen(self) -> list[str] | None:
        """Return the needed files that a server did not have, or None if folders can be listed."""
        if not self._named:
            return None
        named, found = dict(self._with_shards()), self.listing()
        return [
            name
            for name, is_needed in named.items()
            if is_needed and name not in found and _entry(name) not in self.changed
        ]

    def checkpoint_fault(self, model: pb.SavedModel) -> str | None:
        """Return why the variables could not be restored, as far as sizes tell, or else None."""
        from tfmsg.checkpoint import stored

        try:
            for variable in stored(self.variables).values():
                variable.check()
        except Error as error:
            return str(error)
        is_absent = not self.has_checkpoint and has_variables(model)
        return f"it has no {CHECKPOINT_PREFIX}.index" if is_absent else None

    def find(self, name: str) -> dict[str, Place]:
        """Return a file, or a folder and all in it, by the rest of each name after `name`."""
        name = relative_name(name) or ""
        listing = self.listing([_entry(name)])
        return {key[len(name) :]: file for key, file in listing.items() if _is_within(key, name)}

    def _as_read(
        self, entries: Collection[str] | None, skip: Path | None
    ) -> Iterator[tuple[str, Place]]:
        if (main := self.main_file) is None:
            return
        if not can_list(main):
            for name, _ in self._with_shards():
                is_wanted, file = entries is None or _entry(name) in entries, main.parent / name
                if is_wanted and self._exists(file, name) and file.is_file():
                    yield name, file
            return
        # A file under another name does not own the folder around it.
        is_owner = main.name.lower() in GRAPH_RECORDS
        roots = [
            root
            for root in children(main.parent)
            if (is_owner or root.name in STANDARD_FOLDERS)
            and root.name.lower() not in GRAPH_RECORDS
            and not is_scratch(root.name)
            and (entries is None or root.name in entries)
        ]
        yield from ((name.as_posix(), place) for place, name in tree(roots, main, skip))

    def _with_shards(self) -> Iterator[tuple[str, bool]]:
        from tfmsg.checkpoint import shard_files

        yield from self._named.items()
        yield from ((f"variables/{file.name}", True) for file in shard_files(self.variables))

    def _exists(self, file: Place, name: str) -> bool:
        # A bucket that may not be listed refuses a request for a file that it does not have.
        # That passes for an absence only if the model can do without the file.
        try:
            return exists(file)
        except AccessDeniedError:
            if self._named.get(name, True):
                raise
            return False


def _index_beside(file: Place | None, message: object) -> Place | None:
    """Find the checkpoint by the main file's place alone, never by a path that the file holds."""
    if file is None or not isinstance(message, pb.SavedModel | pb.MetaGraphDef):
        return None
    if isinstance(message, pb.SavedModel):
        return file.parent / f"{CHECKPOINT_PREFIX}.index"
    return file.parent / f"{PurePosixPath(file.name.removesuffix('.gz')).stem}.index"


def _has_remains(index: Place) -> bool:
    """Shards without their index are a damaged checkpoint, not a model without variables."""
    return can_list(index) and any(
        entry.name == index.name or entry.name.startswith(f"{index.stem}.data-")
        for entry in children(index.parent)
    )


def _changeable(given: str) -> str:
    name = relative_name(given)
    if name is None or _entry(name).lower() in (".", "variables", *GRAPH_RECORDS):
        raise InvalidArgumentError(f"{given!r} cannot name an asset; use a name like assets/a.txt")
    return name


def _entry(name: str) -> str:
    return name.partition("/")[0]


def _is_within(name: str, folder: str) -> bool:
    return name == folder or name.startswith(f"{folder}/")
