"""Parsing the arguments of a call for `tfmsg match`. They are read as Python, and never run."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import Any

from tfmsg import specs
from tfmsg.errors import Error, InvalidArgumentError
from tfmsg.specs import TensorArgument, named_tuple
from tfmsg.tensors import as_data_type, types_by_name

_KEYWORD = re.compile(r"([^\s=()\[\]{}'\"]+)=(.*)", re.DOTALL)
_UNKNOWN_SIZE = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|\?""")
_CONSTANTS = {"true": True, "false": False, "null": None, "nan": float("nan"), "inf": float("inf")}
_ADVICE = "write a tensor as float32[2,3], and quote a string twice, as in \"'text'\""


def parse_call(words: Iterable[str]) -> tuple[list[Any], dict[str, Any]]:
    """Return the positional and keyword arguments in words such as `3` and `training=True`."""
    args, kwargs = [], {}
    for word in words:
        keyword = _KEYWORD.fullmatch(word)
        if not keyword:
            args.append(parse_value(word))
        elif keyword[1] in kwargs:
            raise InvalidArgumentError(f"the keyword {keyword[1]} is given twice")
        else:
            kwargs[keyword[1]] = parse_value(keyword[2])
    return args, kwargs


def parse_value(text: str) -> Any:
    """Parse a Python literal, in which tensors and specs are written as `tfmsg show` does.

    >>> parse_value("{'x': float32[?, 3], 'k': (1, None)}")
    {'x': TensorSpec([None, 3], 'float32'), 'k': (1, None)}
    """
    source = _UNKNOWN_SIZE.sub(lambda found: found[1] or "None", text.strip())
    # `float32[]` is not Python, so a scalar's brackets get an empty tuple.
    source = re.sub(r"""('[^']*'|"[^"]*")|(?<=\w)\[\s*\]""", lambda m: m[1] or "[()]", source)
    try:
        return _value(ast.parse(source, mode="eval").body)
    except Error as error:
        raise InvalidArgumentError(f"cannot read the argument {text!r}: {error}") from None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InvalidArgumentError(f"cannot read the argument {text!r}: {_ADVICE}") from None


def _value(node: ast.expr | None) -> Any:
    """Return the value of a literal, a dtype, a tensor such as `float32[2]`, or a call."""
    match node:
        case ast.List(items):
            return [_value(item) for item in items]
        case ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.Dict(keys, values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.Name(name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.Name(name) if name in types_by_name():
            return as_data_type(name)
        case ast.Subscript(ast.Name(name), _):
            return specs.TensorSpec(specs.parse_spec(ast.unparse(node)).shape, name)
        case ast.Call(ast.Name(name), args, keywords):
            return _call(name, list(map(_value, args)), {k.arg: _value(k.value) for k in keywords})
        case _:
            return ast.literal_eval(node or "")


def _call(name: str, args: list[Any], kwargs: dict[Any, Any]) -> Any:
    """Evaluate a parsed call: `array(...)`, a spec such as `TensorSpec(...)`, or a namedtuple."""
    if name == "array" and len(args) == 1 and isinstance(args[0], specs.TensorSpec):
        return TensorArgument(args[0], "array")
    if name in dir(specs) and name.endswith("Spec"):
        return getattr(specs, name)(*args, **kwargs)
    if args:
        raise InvalidArgumentError(f"{name} is no spec; a namedtuple is written {name}(field=...)")
    return named_tuple(name, tuple(kwargs), tuple(kwargs.values()))
