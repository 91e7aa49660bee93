"""The checkpoint, assets and other files that go with a model's graph, and changes to them."""

from __future__ import annotations

import contextlib
import copy
import functools
import re
from collections.abc import Collection, Container, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeVar

from tfmsg.errors import (
    DecodeError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    MissingFileError,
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
from tfmsg.saved_model._meta_graph import MetaGraph
from tfmsg.saved_model._tags import served_signature_bytes
from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg.checkpoint import Values, Variables

STANDARD_FOLDERS = ("assets", "assets.extra", "variables")
CHECKPOINT_PREFIX = "variables/variables"
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
# The files that describe the old graph, and so are not copied when a model is saved. The
# fingerprint cannot be recomputed, since that takes TensorFlow's own serializer.
GRAPH_RECORDS = (FINGERPRINT, *GRAPH_FILES, "saved_model.cpb")

# Files that TensorFlow and its tools look for, though the graph does not name them.
_USUAL_FILES = (
    WARMUP_FILE,
    "debug/saved_model_debug_info.pb",
    "keras_metadata.pb",
    "tfhub_module.pb",
)


T = TypeVar("T")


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
        self._index_version = _size_and_time(self._index)
        # For a folder that cannot be listed: the files to look for, and whether loaders need each.
        self._named: dict[str, bool] = {}
        if main_file and not can_list(main_file) and isinstance(message, pb.SavedModel):
            self._named = {f"{CHECKPOINT_PREFIX}.index": needs_checkpoint(message)}
            self._named |= dict.fromkeys(_USUAL_FILES, False)
            self._named |= {f"assets/{name}": True for name in asset_names(message)}

    @functools.cached_property
    def variables(self) -> Variables:
        """The checkpoint. It is empty if there is none."""
        from tfmsg.checkpoint import Variables, v1_checkpoint

        index = self._index
        if index is None:
            return Variables()
        self._check_checkpoint_is_ours()
        with reading(index):
            is_present = self._exists(index, f"{CHECKPOINT_PREFIX}.index") or _has_checkpoint_files(
                index
            )
            if not is_present and can_list(index):
                index = v1_checkpoint(index.parent / index.stem) or index
                is_present = index != self._index
        return Variables(index, self.main_file) if is_present else Variables()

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
        new: dict[str, Place | None] = {}
        for given, file in changes.items():
            name = _asset_name(given)
            if isinstance(file, bytes):
                file = virtual_folder({name: file}, "the model") / name
            new[name] = file and file.absolute()
        other = copy.copy(self)
        other._changes = _outside(self._changes, new) | new
        other.changed |= {_top_entry(name) for name in new}
        return other

    def with_copies(self, source: ModelFiles, new_names: Mapping[str, str]) -> ModelFiles:
        """Return these files with some files or folders of another model, under their new names."""
        listing = source.listing({_top_entry(name) for name in new_names})
        if absent := [name for name in new_names if name not in listing]:
            raise MissingFileError(f"{source.folder or 'the model'} has no file {absent[0]!r}")
        return self.with_files(
            {
                new_names[holder] + name[len(holder) :]: file
                for name, file in listing.items()
                for holder in _with_parents(name)
                if holder in new_names
            }
        )

    def read(self, name: str) -> bytes | None:
        """Return the content of an asset or another file, or None if there is no such file."""
        file = self.find(name).get("")
        return content(file)[:] if file and file.is_file() else None

    def listing(
        self, entries: Collection[str] | None = None, skip: Path | None = None
    ) -> dict[str, Place]:
        """Return the files and folders to copy, by name. `entries` limits them to top-level names.

        The graph's file is left out, and so is a checkpoint from `with_variables`. `skip` is an
        output that may lie inside the folder.
        """
        found = dict(self._original_files(entries, skip))
        if "variables" in self.changed:
            is_outdated = re.compile(CHECKPOINT_PREFIX + CHECKPOINT_SUFFIX).fullmatch
            found = {name: file for name, file in found.items() if not is_outdated(name)}
        found = _outside(found, self._changes)
        for name, file in self._changes.items():
            if file is not None and (entries is None or _top_entry(name) in entries):
                found[name] = file
        return found

    def linked_entries(self) -> set[str]:
        """Return the top-level entries that may be read only because the graph's file is a symlink.

        These entries hold symlinks that leave the model's folder, for the folder where the graph's
        file really lies, as in a download cache. `check_inside` has the rule.
        """
        main = self.main_file
        if main is None or not main.is_symlink():
            return set()
        entries = set()
        for entry in children(main.parent):
            with contextlib.suppress(FailedPreconditionError):  # Skip an unreadable entry.
                files = self.listing([entry.name]).values()
                if any(depends_on_link(file, main) for file in files):
                    entries.add(entry.name)
        return entries

    def unseen(self) -> list[str] | None:
        """Return the required files that are missing from a model read from a URL.

        Return None if the model's folder can be listed, as on a local disk.
        """
        if not self._named:
            return None
        named, found = dict(self._with_shards()), self.listing()
        return [
            name
            for name, is_needed in named.items()
            if is_needed and name not in found and _top_entry(name) not in self.changed
        ]

    def checkpoint_fault(self, model: pb.SavedModel) -> str | None:
        """Return what is wrong with the checkpoint's files, or None if they look complete.

        The index is read, and the shards must exist and be long enough. No tensor data is read.
        """
        from tfmsg.checkpoint import stored

        try:
            for variable in stored(self.variables).values():
                variable.check()
        except Error as error:
            return str(error)
        is_absent = not self.has_checkpoint and has_variables(model)
        return f"it has no {CHECKPOINT_PREFIX}.index" if is_absent else None

    def find(self, name: str) -> dict[str, Place]:
        """Return the file or folder `name` and all that it contains.

        Keys are the rest of each path: `find("assets")` has "assets/vocab.txt" under "/vocab.txt".
        """
        name = relative_name(name) or ""
        listing = self.listing([_top_entry(name)])
        return {key[len(name) :]: file for key, file in listing.items() if _is_within(key, name)}

    def _original_files(
        self, entries: Collection[str] | None, skip: Path | None
    ) -> Iterator[tuple[str, Place]]:
        """Yield the names and places of the files beside the graph, before any change."""
        if (main := self.main_file) is None:
            return
        if "variables" not in self.changed and (entries is None or "variables" in entries):
            self._check_checkpoint_is_ours()
        if not can_list(main):
            for name, _ in self._with_shards():
                is_wanted, file = entries is None or _top_entry(name) in entries, main.parent / name
                if is_wanted and self._exists(file, name) and file.is_file():
                    yield name, file
            return
        # Other files in the folder count as the model's only if the graph file has a standard name,
        # such as saved_model.pb. Otherwise the folder may hold unrelated files.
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

    def _check_checkpoint_is_ours(self) -> None:
        """Raise if the checkpoint's index file was replaced after the model was loaded."""
        now = _size_and_time(self._index)
        if self._index_version and now and now != self._index_version:
            raise FailedPreconditionError(
                f"{self._index} was replaced after the model was loaded, and may hold another "
                "model's variables; load the model again"
            )

    def _with_shards(self) -> Iterator[tuple[str, bool]]:
        """Yield the known file names and the checkpoint's shards, and whether each is needed."""
        from tfmsg.checkpoint import shard_files

        yield from self._named.items()
        yield from ((f"variables/{file.name}", True) for file in shard_files(self.variables))

    def _exists(self, file: Place, name: str) -> bool:
        # A cloud storage bucket that forbids listing answers "access denied" for a missing file. So
        # that error counts as "absent", but only for a file that the model can do without.
        # So a refusal counts as "absent", but only for an optional file.
        try:
            return exists(file)
        except AccessDeniedError:
            if self._named.get(name, True):
                raise
            return False


def _index_beside(file: Place | None, message: object) -> Place | None:
    """Return the path of the checkpoint's index for a SavedModel or a .meta file.

    The path is derived from the location of `file`, never from a path stored in the model.
    """
    if file is None or not isinstance(message, pb.SavedModel | pb.MetaGraphDef):
        return None
    if isinstance(message, pb.SavedModel):
        return file.parent / f"{CHECKPOINT_PREFIX}.index"
    return file.parent / f"{PurePosixPath(file.name.removesuffix('.gz')).stem}.index"


def _size_and_time(file: Place | None) -> tuple[int, int] | None:
    """Return the size and the time of a file on disk, or None for any other."""
    if not isinstance(file, Path):
        return None
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def _has_checkpoint_files(index: Place) -> bool:
    """Return whether an index or a shard exists. Shards alone are a damaged checkpoint."""
    return can_list(index) and any(
        entry.name == index.name or entry.name.startswith(f"{index.stem}.data-")
        for entry in children(index.parent)
    )


def _asset_name(given: str) -> str:
    """Return the name in normal form, or raise if it would replace the graph or the variables."""
    name = relative_name(given)
    if name is None or _top_entry(name).lower() in (".", "variables", *GRAPH_RECORDS):
        raise InvalidArgumentError(f"{given!r} cannot name an asset; use a name like assets/a.txt")
    return name


def _top_entry(name: str) -> str:
    return name.partition("/")[0]


def _with_parents(name: str) -> Iterator[str]:
    """Yield the name of a file, and of each folder around it."""
    while name:
        yield name
        name = name.rpartition("/")[0]


def _outside(files: Mapping[str, T], names: Container[str]) -> dict[str, T]:
    """Return the files that have none of these names, and lie in no folder that has one."""
    return {
        name: file
        for name, file in files.items()
        if not any(h in names for h in _with_parents(name))
    }


def _is_within(name: str, folder: str) -> bool:
    return name == folder or name.startswith(f"{folder}/")


def has_variables(model: pb.SavedModel) -> bool:
    """Return whether a graph has variables, and a saver that restores them."""
    from tfmsg.ops import VARIABLE_OPS

    return any(
        graph.HasField("saver_def") and node.op in VARIABLE_OPS
        for graph in model.meta_graphs
        for node in graph.graph_def.node
    )


def needs_checkpoint(model: pb.SavedModel) -> bool:
    """Return whether a loader fails without a checkpoint. An object graph always has one."""
    return any(graph.object_graph_def.nodes for graph in model.meta_graphs) or has_variables(model)


def asset_names(model: pb.SavedModel) -> list[str]:
    """Return the paths within assets/ that the graphs name, without any that lead out of it."""
    names = set()
    for graph in model.meta_graphs:
        # Skip a damaged list of assets. Reporting the damage is left to `tfmsg check`.
        with contextlib.suppress(DecodeError):
            names |= {relative_name(asset.filename) for asset in MetaGraph(graph).assets()}
    return sorted(name for name in names if name and name != ".")
