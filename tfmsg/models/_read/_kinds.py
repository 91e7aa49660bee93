"""The message classes that a file can hold, and their names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tfmsg import messages
from tfmsg._suggest import suggestion
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.messages import (
    FunctionDefLibrary,
    GraphDef,
    MessageLite,
    MetaGraphDef,
    SavedModel,
)

Kind = type[MessageLite[Any]]

MODEL_KINDS: list[Kind] = [SavedModel, MetaGraphDef, GraphDef, FunctionDefLibrary]
ALL_KINDS: list[Kind] = [getattr(messages, name) for name in messages._classes.__all__]
_SHORT_NAMES = {"metagraph": MetaGraphDef, "graph": GraphDef, "library": FunctionDefLibrary}


def resolve_kind(kind: object) -> Kind:
    """A message class, from itself or from its name in any case, with or without underscores."""
    if isinstance(kind, type) and issubclass(kind, MessageLite):
        return kind
    name = getattr(getattr(kind, "DESCRIPTOR", None), "full_name", kind)
    if not isinstance(name, str):
        raise WrongTypeError(f"kind must be a message class or its name, not {kind!r}")
    key = re.sub(r"^tensorflow\.|[-_]", "", name).lower()
    known = {each.__qualname__: each for each in _with_nested(ALL_KINDS)}
    by_key = {full_name.lower(): each for full_name, each in known.items()} | _SHORT_NAMES
    if key not in by_key:
        raise InvalidArgumentError(f"no message is called {name!r}.{suggestion(name, known)}")
    return by_key[key]


def _with_nested(kinds: Iterable[Kind]) -> Iterator[Kind]:
    for kind in kinds:
        yield kind
        types = [inner for inner in kind.GetDescriptor().nested_types if not _is_entry(inner)]
        yield from _with_nested(getattr(kind, inner.name) for inner in types)


def _is_entry(descriptor: Any) -> bool:
    return bool(descriptor.GetOptions().map_entry)
