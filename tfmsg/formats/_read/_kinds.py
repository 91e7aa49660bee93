"""The kinds of message that a file can hold, and the names by which `kind=` selects them."""

from __future__ import annotations

import functools
import re
from typing import Any, TypeAlias

from google.protobuf.descriptor import Descriptor
from google.protobuf.message_factory import GetMessageClass

from tfmsg._wording import suggestion
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.schema import (
    CLASSES,
    is_map_entry,
    local_name,
    pb,
    serving_messages,
    top_level_messages,
    with_nested,
)

Kind: TypeAlias = type[Any]

MODEL_KINDS: list[Kind] = [pb.SavedModel, pb.MetaGraphDef, pb.GraphDef, pb.FunctionDefLibrary]
ALL_KINDS: list[Kind] = [CLASSES[name] for name in sorted(CLASSES)]

_SHORT_NAMES = {"metagraph": "MetaGraphDef", "graph": "GraphDef", "library": "FunctionDefLibrary"}


def kind_name(kind: Kind) -> str:
    """Return the name of a generated class, such as "GraphDef" or "AttrValue.ListValue"."""
    return local_name(kind.DESCRIPTOR.full_name)


def resolve_kind(kind: object) -> Kind:
    """Return the generated protobuf class for a `kind=` argument: a message class or its name.

    In a name, letter case, hyphens and underscores are ignored.
    """
    descriptor = getattr(getattr(kind, "_generated", kind), "DESCRIPTOR", None)
    name = descriptor.full_name if descriptor else kind
    if not isinstance(name, str):
        raise WrongTypeError(f"kind must be a message class or its name, not {kind!r}")
    known, spellings = _names()
    found = spellings.get(re.sub("[-_]", "", local_name(name)).lower())
    if found is None:
        raise InvalidArgumentError(f"no message is called {name!r}.{suggestion(name, known)}")
    return GetMessageClass(known[found])


@functools.cache
def _names() -> tuple[dict[str, Descriptor], dict[str, str]]:
    """Return two tables: descriptors by message name, and message names by lower-case spelling."""
    top_level = [*top_level_messages(), *serving_messages()]
    messages = [each for each in with_nested(top_level) if not is_map_entry(each)]
    known = {local_name(message.full_name): message for message in messages}
    return known, {name.lower(): name for name in known} | _SHORT_NAMES
