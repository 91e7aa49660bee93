"""Turning a path, a message or a Graph into `ModelParts`: a model's messages and files."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias, runtime_checkable

from google.protobuf.message import Message

from tfmsg.errors import InvalidArgumentError
from tfmsg.formats import ModelSource, Reading, read_file, read_message, resolve_kind
from tfmsg.messages import Handle, unwrap
from tfmsg.models._parts import ModelParts
from tfmsg.saved_model import as_tags, choices, choose_graph
from tfmsg.schema import pb


class HoldsParts:
    """The base class of Model. It lets `parts_of` accept a Model without importing that class."""

    def __init__(self, parts: ModelParts) -> None:
        self._parts = parts


@runtime_checkable
class HasMessage(Protocol):
    """A FunctionLibrary, a Graph or a FrozenGraph."""

    def to_message(self) -> Handle:
        """Return the content as a new message."""


Source: TypeAlias = ModelSource | HoldsParts | HasMessage | Handle | Message
"""What every job takes: a path, a URL, bytes, a file object, a Model, a message of tfmsg or of
any generated class, a FunctionLibrary, a Graph or a FrozenGraph."""


def parts_of(source: Source, tags: str | Iterable[str] | None = None) -> ModelParts:
    """Return the `ModelParts` (messages and files) of a path, a Model, a message or a Graph.

    The messages of a Model, or a message given directly, are shared and not copied.
    """
    if isinstance(source, HoldsParts):
        if tags is not None:
            raise InvalidArgumentError("this model's graph is already chosen; give tags= to load()")
        return source._parts
    if isinstance(source, HasMessage) and not isinstance(source, type):
        parts = parts_of(source.to_message(), tags)
        if parts.has_graph:
            parts.set_interface(*(_tensor_names(source, side) for side in ("inputs", "outputs")))
        return parts
    if isinstance(source, Handle | Message):
        root = unwrap(resolve_kind(type(source)), source)
        choice = choose_graph(root, as_tags(tags), "the data")
        return ModelParts(Reading(root, "binary"), choice, None)
    return read_parts(source, tags=tags)  # type: ignore[arg-type]


def _tensor_names(source: object, side: str) -> dict[str, str]:
    """Return {key: tensor name} for `source.inputs` or `source.outputs`.

    `side` is the attribute to read: "inputs" or "outputs".
    """
    ends = getattr(source, side, {})
    return {key: end if isinstance(end, str) else end.name for key, end in ends.items()}


def read_parts(
    source: ModelSource,
    kind: type[Any] | str | None = None,
    tags: str | Iterable[str] | None = None,
    *,
    any_graph: bool = False,
    follow_links: bool = False,
) -> ModelParts:
    """Read a file. With `any_graph`, take a SavedModel's first graph instead of asking for tags."""
    wanted, cls = as_tags(tags), None if kind is None else resolve_kind(kind)
    file = read_file(source, follow_links=follow_links)
    reading = read_message(file, cls)
    root = reading.message
    if any_graph and isinstance(root, pb.SavedModel) and root.meta_graphs:
        wanted = choices(root)[0].tags
    choice = choose_graph(root, wanted, file.label)
    parts = ModelParts(reading, choice, file.path)
    parts.notes = file.notes + reading.notes
    return parts
