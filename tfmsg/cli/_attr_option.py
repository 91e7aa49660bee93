"""`--attr NAME=VALUE`: text to attr values, guided by the types that the function declares."""

import contextlib
import re
from collections.abc import Callable, Sequence

import click

from tfmsg._wording import suggestion
from tfmsg.errors import Error, InvalidArgumentError
from tfmsg.functions import attr_types
from tfmsg.messages import AttrValue
from tfmsg.ops import AttrLike, split_type
from tfmsg.schema import pb
from tfmsg.tensors import as_data_type


def read_attr_options(options: Sequence[str], function: pb.FunctionDef) -> dict[str, AttrLike]:
    """Parse each NAME=VALUE for a function. An unknown name is refused as a likely typo."""
    attrs: dict[str, AttrLike] = {}
    types = attr_types(function) if options else {}
    for option in options:
        name, equals, text = option.partition("=")
        name = name.strip()
        if not equals:
            raise _refusal(f"{option!r} is not NAME=VALUE, such as T=float32")
        if name in attrs:
            raise _refusal(f"{name} is given twice")
        if name not in types:
            advice = suggestion(name, types) or f" It takes {', '.join(types)}."
            raise _refusal(f"{function.signature.name} has no attr {name!r}.{advice}")
        try:
            attrs[name] = _read(text, types[name])
        except Error as error:
            raise _refusal(f"{name}: {error}") from None
        except ValueError:
            raise _refusal(f"{name} takes a value of type {types[name]}, unlike {text!r}") from None
    return attrs


def _refusal(message: str) -> click.BadParameter:
    return click.BadParameter(message, param_hint="--attr")


def _read(text: str, declared: str | None) -> AttrLike:
    """Parse one value as its declared type. Text in braces is an AttrValue in text format."""
    if declared != "string" and text.startswith("{") and text.endswith("}"):
        return AttrValue.from_text(text[1:-1])
    if declared is None:
        return _guess(text)
    kind, is_list = split_type(declared)
    return [_READERS[kind](item) for item in _items(text)] if is_list else _READERS[kind](text)


def _guess(text: str) -> AttrLike:
    """Parse the value of an attr whose type is not declared, as the first type that fits."""
    for kind in "int", "float", "bool", "type":
        with contextlib.suppress(ValueError):
            return _READERS[kind](text)
    return [_guess(item) for item in _items(text)] if re.fullmatch(r"\[[^\[]*]", text) else text


def _items(text: str) -> list[str]:
    """Split `a,b` or `[a, b]` into items. Commas within inner brackets do not split."""
    text = text.strip()
    if re.fullmatch(r"\[([^\[\]]|\[[^\[\]]*])*]", text):
        text = text[1:-1]
    return [item.strip() for item in re.split(r",(?![^\[]*])", text)] if text.strip() else []


def _bool(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("true", "false"):
        raise ValueError(f"not a bool: {text!r}")
    return word == "true"


def _shape(text: str) -> list[int | None] | None:
    if text.strip() in ("unknown", "<unknown>"):
        return None
    return [None if item in ("?", "None", "-1") else int(item) for item in _items(text)]


def _tensor(text: str) -> AttrLike:
    raise InvalidArgumentError(
        "write a tensor as an AttrValue: {tensor {dtype: DT_INT32 int_val: 1}}"
    )


_READERS: dict[str, Callable[[str], AttrLike]] = {
    "string": str,
    "int": int,
    "float": float,
    "bool": _bool,
    "type": lambda text: as_data_type(text.strip()),
    "shape": _shape,
    "tensor": _tensor,
    "func": str,
}
