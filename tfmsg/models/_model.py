"""`load`, and the Model that it returns."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from google.protobuf.message import Message

from tfmsg import messages, saved_model
from tfmsg._progress import Progress, as_progress
from tfmsg._read_only import ReadOnly, ReadOnlyDict
from tfmsg._wording import count, warn
from tfmsg.files import PathLike, Place
from tfmsg.formats import ModelSource
from tfmsg.messages import Handle, view
from tfmsg.models._parts import ModelParts, count_ops
from tfmsg.models._source import HoldsParts, Source, parts_of, read_parts
from tfmsg.saved_model import (
    Function,
    Functions,
    Signature,
    read_signatures,
)
from tfmsg.schema import pb
from tfmsg.wire import copy_of, parse, serialize

if TYPE_CHECKING:
    from tfmsg.checkpoint import Variables
    from tfmsg.functions import FunctionLibrary
    from tfmsg.models._edit import Edit
    from tfmsg.ops import OpRegistry

T = TypeVar("T")


def load(
    source: ModelSource,
    *,
    kind: type[Any] | str | None = None,
    tags: str | Iterable[str] | None = None,
    follow_links: bool = False,
) -> Model:
    """Open a SavedModel, MetaGraphDef, GraphDef, FunctionDefLibrary or any single message.

    Args:
        source: A path, a URL, bytes or a file object. The content may be binary, text or JSON,
            and may be in an archive.
        kind: A message class or its name, for when the content does not tell.
        tags: Chooses among a SavedModel's graphs: a list, or a string with commas.
        follow_links: Whether symbolic links may lead out of the model's folder, as those of DVC
            and Bazel do. The model keeps this choice for every job, and for saving.

    Returns:
        The model. Large weights and variables stay in their files until they are asked for.

    Raises:
        NotFoundError: There is no such file, or no graph with these tags.
        DecodeError: The content is damaged, or is no TensorFlow message.
        InvalidArgumentError: `kind` or `tags` is needed, and was not given.
    """
    return Model(read_parts(source, kind, tags, follow_links=follow_links))


def load_whole(
    source: ModelSource, kind: type[Any] | str | None = None, *, follow_links: bool = False
) -> Model:
    """Open a file for work on all of its graphs, where there is no need to choose one by tags."""
    return Model(read_parts(source, kind, any_graph=True, follow_links=follow_links))


def as_model(source: Source, tags: str | Iterable[str] | None = None) -> Model:
    """Return any source as a Model. A Model is returned as it is, and a message is copied."""
    parts = parts_of(source, tags)
    if isinstance(source, Model):
        return source
    is_borrowed = isinstance(source, Handle | Message)
    return Model(parts.with_root(copy_of(parts.root)) if is_borrowed else parts)


def _cached(compute: Callable[[Model], T]) -> Callable[[Model], T]:
    """Cache a Model method's result until `Model.message` is accessed or the model is edited."""

    @functools.wraps(compute)
    def get(model: Model) -> T:
        root, results = model._parts.as_read, model._results
        known = results.get(compute)
        if known is None or known[0] is not root:
            known = results[compute] = root, compute(model)
        result: T = known[1]
        return result

    return get


class Model(HoldsParts, ReadOnly):
    """What `load` opened. Whatever a kind of file does not hold is empty, or None.

    `message` is the whole file. The rest is read-only, and is worked out from it when asked for.
    Change a model with `edit`.
    """

    def __init__(self, parts: ModelParts) -> None:
        super().__init__(parts)
        self._results: dict[object, tuple[object, Any]] = {}
        # A Keras model's serialized graph from the first access to `message`, kept to detect later
        # edits. It is b"" for other models, and None before that access.
        self._keras_graph: bytes | None = None

    @property
    def kind(self) -> str:
        """The class of the file's message, such as "SavedModel" or "GraphDef"."""
        return self._parts.kind

    @property
    def format(self) -> str:
        """How the file was written: "binary", "text", "json" or "tfjs"."""
        return self._parts.format

    @property
    def notes(self) -> tuple[str, ...]:
        """Remarks from `load` for the user: defaults that it chose, and things it did not find."""
        return self._parts.notes

    @property
    def path(self) -> Place | None:
        """The main file. None for a model that came from bytes or a stream."""
        return self._parts.path

    @property
    def message(self) -> Any:
        """The file's root message, such as a SavedModel, which may be edited in place.

        Accessing it clears cached properties such as `functions`, since an edit would outdate them.
        """
        self._results, parts = {}, self._parts
        if self._keras_graph is None:
            is_keras = parts.kind == "SavedModel" and parts.meta_graph.objects.has_keras_objects()
            self._keras_graph = serialize(parts.graph) if is_keras else b""
        return parts.facade()

    @property
    def meta_graph(self) -> messages.MetaGraphDef | None:
        """The chosen MetaGraphDef, read-only."""
        parts = self._parts
        return view(messages.MetaGraphDef, parts.meta_graph.proto) if parts.has_meta_graph else None

    @property
    def graph(self) -> messages.GraphDef | None:
        """The GraphDef, read-only."""
        return view(messages.GraphDef, self._parts.graph) if self._parts.has_graph else None

    @property
    @_cached
    def library(self) -> FunctionLibrary:
        """The graph's functions, read-only, with the model's custom ops.

        `FunctionLibrary(model.library)` is a copy that can be changed. The model's own functions
        are changed through `edit`.
        """
        from tfmsg.functions import read_only_library

        return read_only_library(serialize(self._parts.library), self._parts.op_registry())

    @property
    def tags(self) -> tuple[str, ...]:
        """The tags of the chosen graph."""
        return tuple(self._parts.outline.meta_graph.info.tags)

    @property
    def tensorflow_version(self) -> str | None:
        """The release that wrote the file, if it says."""
        return self._parts.outline.meta_graph.info.tensorflow_version or None

    @property
    def producer(self) -> int | None:
        """The GraphDef version that wrote the graph, if it says."""
        return self._parts.outline.graph.versions.producer or None

    @property
    @_cached
    def functions(self) -> Mapping[str, Function]:
        """Every tf.function, by attribute path."""
        outline = self._parts.outline
        root, objects = outline.root, outline.meta_graph.objects.proto
        return Functions(root if isinstance(root, pb.SavedObjectGraph) else objects)

    @property
    @_cached
    def signatures(self) -> Mapping[str, Signature]:
        """Every serving signature, by key."""
        label = str(self.path or "the data")
        return read_signatures(self._parts.outline.meta_graph, self.functions, label)

    @property
    def variables(self) -> Variables:
        """The checkpoint of a SavedModel, or the one beside a `.meta` file, as NumPy arrays."""
        return self._parts.files.variables

    @property
    @_cached
    def ops(self) -> Mapping[str, int]:
        """How many nodes run each op, in the graph and all functions. Calls are left out."""
        outline = self._parts.outline
        return ReadOnlyDict(count_ops(outline.graph.node, outline.library))

    def edit(self, *, ops: OpRegistry | None = None) -> Edit:
        """Return an Edit for a `with` block, whose changes the model takes when the block ends.

        They are checked first. After an exception, or if they would break something that the
        model names, it stays as it was. `save` then writes them to disk.

        Args:
            ops: A registry with any custom ops that the model does not declare itself.
        """
        from tfmsg.models._edit import Edit

        return Edit(self._parts, ops)

    def save(
        self,
        path: PathLike,
        *,
        format: str | None = None,
        force: bool = False,
        strip_default_attrs: bool = False,
        drop_unknown_fields: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Write the model, whole or not at all.

        Args:
            path: Where to write. A SavedModel becomes a folder with its variables, assets and
                other files, unless the path is named as a file.
            format: "binary", "text" or "json". By default the path's suffix tells, or else it is
                binary.
            force: Replace an output that exists.
            strip_default_attrs: Leave out attrs that have their op's default value.
            drop_unknown_fields: Leave out fields that the schema does not know. Text and JSON
                cannot hold them.
            progress: Called with the bytes copied so far, and the bytes in all.

        Raises:
            AlreadyExistsError: The output exists, and `force` is false.
            FailedPreconditionError: The path names one file, which has no place for the variables
                or assets that were changed.
        """
        from tfmsg.formats import prepared, save_model
        from tfmsg.models._tfjs import with_table_initializer

        parts = self._parts
        root = prepared(
            with_table_initializer(parts),
            strip=strip_default_attrs,
            drop_unknown=drop_unknown_fields,
        )
        files = parts.files
        if self._is_keras_metadata_outdated():
            root = copy_of(root)
            files = saved_model.drop_keras_metadata(parts.meta_graph_of(root).objects, files)
        files, dropped = saved_model.follow_signatures(files, root)
        parts.files = save_model(root, files, path, format, force, as_progress(progress))
        if dropped:
            warn(f"dropped {count(dropped, 'warmup request')} that the signatures no longer take")

    def _is_keras_metadata_outdated(self) -> bool:
        """Return whether a Keras model's computation was changed through `message`."""
        if not self._keras_graph:
            return False
        before = parse(pb.GraphDef, self._keras_graph)
        return saved_model.computes_differently(before, self._parts.meta_graph)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_results": {}}

    def _repr_html_(self) -> str:
        from tfmsg.analyses import model_html

        return model_html(self)

    def __repr__(self) -> str:
        return f"<Model {self.kind}{f' {self.path}' if self.path else ''}>"
