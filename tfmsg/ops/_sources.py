"""Where custom ops come from: messages, files and a loaded TensorFlow."""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from google.protobuf.message import Message

from tfmsg import messages
from tfmsg.errors import (
    DecodeError,
    FailedPreconditionError,
    WrongTypeError,
)
from tfmsg.messages import is_message, parse_text, unwrap
from tfmsg.schema import pb
from tfmsg.wire import BytesLike, parse

OpDefs: TypeAlias = (
    "messages.OpDef | messages.OpList | Message | BytesLike | Iterable[messages.OpDef | Message]"
)
"""An OpDef, an OpList or its bytes, or several OpDefs."""


def op_defs(source: OpDefs) -> Sequence[pb.OpDef]:
    """Return the ops of an OpDef, an OpList, its bytes or an iterable, without copying them."""
    if is_message(pb.OpDef, source):
        return [unwrap(pb.OpDef, source)]
    if isinstance(source, BytesLike):
        return parse(pb.OpList, source).op
    if isinstance(source, str | os.PathLike):
        raise WrongTypeError("expected ops, not a name or a path: add_file() reads a file")
    if isinstance(source, Iterable) and not hasattr(source, "SerializeToString"):
        return [unwrap(pb.OpDef, op) for op in source]
    return unwrap(pb.OpList, source).op


def read_file(path: str | os.PathLike[str]) -> pb.OpList:
    from tfmsg.files import as_path, reading

    with reading(path):
        data = as_path(path).read_bytes()
    try:
        ops = parse_text(pb.OpList, data) if _is_text(data) else parse(pb.OpList, data)
    except DecodeError as error:
        raise DecodeError(f"{path}: not an OpList, binary or text: {error}") from error
    if not ops.op or not all(op.name.isprintable() and op.name for op in ops.op):
        raise DecodeError(f"{path}: holds no list of named ops; is it another kind of file?")
    return ops


def _is_text(data: bytes) -> bool:
    # A binary OpList starts with the byte 0x0A, a newline, and contains control characters.
    return not data.startswith(b"\n") or not re.search(rb"[\x00-\x08\x0e-\x1f]", data)


def loaded_tensorflow_ops() -> pb.OpList:
    if sys.modules.get("tensorflow") is None:
        raise FailedPreconditionError(
            "TensorFlow is not loaded, and tfmsg never loads it: import it and the libraries "
            "of the custom ops first"
        )
    # TensorFlow has no public way to list its ops from Python.
    c_api = importlib.import_module("tensorflow.python.client.pywrap_tf_session")
    buffer = c_api.TF_GetAllOpList()
    try:
        return parse(pb.OpList, c_api.TF_GetBuffer(buffer))
    finally:
        c_api.TF_DeleteBuffer(buffer)
