"""Reads a FunctionSpec, from any version of TensorFlow, as an `inspect.Signature`."""

from __future__ import annotations

import keyword
from collections.abc import Iterable
from inspect import Parameter, Signature
from typing import Any

from google.protobuf.message import Message

from tfmsg import messages
from tfmsg.errors import InvalidArgumentError
from tfmsg.messages import unwrap
from tfmsg.schema import pb
from tfmsg.specs._decode import decode_structure
from tfmsg.specs._encode import is_named_tuple
from tfmsg.wire import serialize

# A cache for speed, because models repeat a few signatures hundreds of times. Its keys are a
# FunctionSpec's serialized `fullargspec` and its `is_method`.
_shared: dict[tuple[bytes, bool], Signature] = {}
_MOST_SHARED = 256
_SEQUENCES = (list, tuple)


def python_signature(spec: messages.FunctionSpec | Message) -> Signature:
    """Return the Python signature of a saved function: without `self`, and with its defaults.

    Args:
        spec: A FunctionSpec from any version of TensorFlow.

    Raises:
        InvalidArgumentError: The spec holds no valid argument list.

    >>> from tfmsg.specs import function_spec
    >>> python_signature(function_spec(lambda x, *rest, training=False: x))
    <Signature (x, *rest, training=False)>
    """
    message = unwrap(pb.FunctionSpec, spec, "the spec")
    key = serialize(message.fullargspec), message.is_method
    signature = _shared.get(key)
    if signature is None:
        signature = _read(message.fullargspec, message.is_method)
        _share(key, signature)
    return signature


def _share(key: tuple[bytes, bool], signature: Signature) -> None:
    """Cache a signature, unless it has a mutable default, which callers must not share."""
    for parameter in signature.parameters.values():
        if not _is_immutable(parameter.default):
            return
    if len(_shared) >= _MOST_SHARED:
        _shared.clear()
    _shared[key] = signature


def _is_immutable(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_immutable, value))
    return type(value).__hash__ is not None


def _read(fullargspec: pb.StructuredValue, is_method: bool) -> Signature:
    """Return the signature that an encoded FullArgSpec describes, without `self`."""
    argspec = decode_structure(fullargspec)
    if not is_named_tuple(argspec) or "args" not in argspec._fields:
        raise InvalidArgumentError(f"the spec's fullargspec is not a FullArgSpec: {argspec!r}")

    def part(name: str, expected: Any) -> Any:
        value = getattr(argspec, name, None)
        if value is not None and not isinstance(value, expected):
            raise InvalidArgumentError(f"the spec's fullargspec.{name} cannot be {value!r}")
        return value or ()

    args, defaults = part("args", _SEQUENCES), part("defaults", _SEQUENCES)
    if is_method or (args and args[0] == "self"):
        args = args[1:]
    # Give each argument a default or `empty`. The stored defaults belong to the last arguments.
    padded = [*[Parameter.empty] * len(args), *defaults][len(defaults) :]
    keyword_defaults = dict(part("kwonlydefaults", dict))
    parameters: list[tuple[Any, Any, Any]] = [
        (name, Parameter.POSITIONAL_OR_KEYWORD, default)
        for name, default in zip(args, padded, strict=True)
    ]
    if varargs := part("varargs", str):
        parameters.append((varargs, Parameter.VAR_POSITIONAL, Parameter.empty))
    for name in part("kwonlyargs", _SEQUENCES):
        default = keyword_defaults.get(str(name), Parameter.empty)
        parameters.append((name, Parameter.KEYWORD_ONLY, default))
    if varkw := part("varkw", str):
        parameters.append((varkw, Parameter.VAR_KEYWORD, Parameter.empty))
    return make_signature(parameters)


def parameter_name(key: str) -> str:
    """Return the parameter name that TensorFlow makes of a key: `image_0` for `image:0`."""
    name = "".join(char if char.isalnum() else "_" for char in key)
    return name if name[:1].isalpha() else f"arg_{name}"


def make_signature(parameters: Iterable[tuple[str, Any, Any]]) -> Signature:
    """Return a signature of (name, kind, default) triples, with names that Python accepts."""
    named: dict[str, Parameter] = {}
    for stored, kind, default in parameters:
        if not isinstance(stored, str):
            raise InvalidArgumentError(f"the spec's fullargspec has {stored!r} for a name")
        name = stored
        if not name.isidentifier():
            name = "".join(char if f"_{char}".isidentifier() else "_" for char in name)
            name = name if name[:1].isalpha() and name.isidentifier() else f"arg_{name}"
        while name in named or keyword.iskeyword(name):
            name += "_"
        named[name] = Parameter(name, kind, default=default)
    return Signature(list(named.values()))
