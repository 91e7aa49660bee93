"""The argument of a job on a whole model."""

from __future__ import annotations

from typing import Any

from tfmsg.functions import FunctionLibrary
from tfmsg.messages import MessageLite
from tfmsg.models._model import Model, from_message, load


def as_model(source: Any) -> Model:
    """From a Model, a library, a message of any family, or whatever `load` takes."""
    if isinstance(source, Model):
        return source
    if isinstance(source, FunctionLibrary):
        source = source.to_message()
    if isinstance(source, MessageLite):
        source = source.proto
    if hasattr(source, "DESCRIPTOR") and not isinstance(source, type):
        return from_message(source)
    return load(source)
