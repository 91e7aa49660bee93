"""The spec strings of REGISTER_OP, such as `x: N * T` and `T: {float, int32} = DT_FLOAT`."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from tfmsg._wording import suggestion, within
from tfmsg.errors import Error, InvalidArgumentError, WrongTypeError
from tfmsg.messages import parse_text
from tfmsg.ops._attr_types import FIELDS, check_attr, split_type
from tfmsg.ops._dtypes import is_value_type
from tfmsg.ops._names import as_text
from tfmsg.schema import DataType, pb
from tfmsg.wire import StringLike

_NAME = "[A-Za-z_][A-Za-z0-9_./>-]*"
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_ARG = r"""(?x) \s* (?P<name>[a-z][a-z0-9_]*) \s*:\s* (?P<ref>Ref\s*\(\s*)?
    (?:(?P<number>[A-Za-z]\w*) \s*\*\s*)? (?P<type>[A-Za-z]\w*) \s* (?(ref)\)\s*)"""
_ATTR = rf"""(?xs) \s* (?P<name>[A-Za-z]\w*) \s*:\s* (?P<list>list\s*\(\s*)?
    (?: (?P<kind>\w+) | \{{ (?P<choices>(?:{_QUOTED}|[\w\s,])*) \}} ) \s* (?(list)\)\s*)
    (?: >= \s* (?P<minimum>-?[0-9]+) \s*)? (?: = (?P<default>.*))?"""

# The dtypes that each shorthand in a spec stands for. They are listed in TensorFlow's order,
# because that order shows in the OpDef's `allowed_values`.
_TYPE_FAMILIES = {
    "numbertype": "float double int32 uint8 int16 int8 complex64 int64 qint8 quint8 qint32 "
    "bfloat16 qint16 quint16 uint16 complex128 half uint32 uint64",
    "realnumbertype": "float double int32 uint8 int16 int8 int64 bfloat16 uint16 half uint32 "
    "uint64",
    "quantizedtype": "qint8 quint8 qint32 qint16 quint16",
}
_TYPE_FAMILIES["numerictype"] = _TYPE_FAMILIES["numbertype"]


def parse_signature(
    name: StringLike,
    inputs: Iterable[StringLike],
    outputs: Iterable[StringLike],
    attrs: Iterable[StringLike],
) -> pb.OpDef:
    """Return the OpDef that TensorFlow's OpDefBuilder makes of these specs."""
    op = pb.OpDef(name=as_text("the name", name))
    if not re.fullmatch(_NAME, op.name):
        raise InvalidArgumentError(f"{op.name!r} cannot name an op or function: use {_NAME}")
    for role, specs in ("attr", attrs), ("input", inputs), ("output", outputs):
        for spec in _each(role, specs):
            try:
                if role == "attr":
                    _parse_attr(spec, op.attr.add())
                else:
                    _parse_arg(spec, op, getattr(op, f"{role}_arg").add())
            except Error as error:
                raise InvalidArgumentError(f"{op.name!r}, {role} {spec!r}: {error}") from None
    _check_signature(op)
    return op


def _each(role: str, specs: Iterable[StringLike]) -> Iterator[str]:
    if isinstance(specs, StringLike):
        specs = [specs]
    if isinstance(specs, dict) or not isinstance(specs, Iterable):
        raise WrongTypeError(f"{role}s must be a list of spec strings, such as ['x: float']")
    return (as_text(f"an {role} spec", spec) for spec in specs)


def _type_names() -> dict[str, DataType]:
    """Return the data types by name, under both C++'s names (half) and Python's (float16)."""
    types = [dtype for dtype in DataType if is_value_type(dtype)]
    return {name: t for t in types for name in (t.name[3:].lower(), t.python_name)}


def _parse_attr(spec: str, attr: pb.OpDef.AttrDef) -> None:
    match = re.fullmatch(_ATTR, spec, re.ASCII)
    if not match:
        raise InvalidArgumentError("expected 'name: type', then perhaps '>= 1' and '= default'")
    attr.name, kind = match["name"], match["kind"]
    if kind is None or kind in _TYPE_FAMILIES:
        kind = _parse_choices(kind or match["choices"], attr.allowed_values.list)
    attr.type = f"list({kind})" if match["list"] else kind
    kind, is_list = split_type(attr.type)
    if match["minimum"] is not None:
        attr.has_minimum, attr.minimum = True, _parse_minimum(match["minimum"])
        if not is_list and kind != "int":
            raise InvalidArgumentError("only an int or a list can have a minimum")
        if is_list and attr.minimum < 0:
            raise InvalidArgumentError("a list's minimum length cannot be negative")
    if match["default"] is not None:
        attr.default_value.CopyFrom(_parse_value(match["default"].strip(), kind, is_list))


def _parse_minimum(text: str) -> int:
    """Return a decimal integer, which must fit in int64."""
    number = Decimal(text)  # Unlike int, it reads any number of digits.
    if not -(2**63) <= number < 2**63:
        raise InvalidArgumentError("the minimum must fit in a signed 64-bit integer")
    return int(number)


def _parse_choices(text: str, allowed: pb.AttrValue.ListValue) -> str:
    """Fill `allowed` from what is between braces, and return the kind of attr."""
    text = text.strip().removesuffix(",")
    if text.startswith(("'", '"')):
        allowed.CopyFrom(_parse_value(f"[{text}]", "string", is_list=True).list)
        return "string"
    types = _type_names()
    for choice in map(str.strip, text.split(",")):
        for name in _TYPE_FAMILIES.get(choice, "").split() or [choice]:
            if name not in types:
                hint = suggestion(name, [*types, *_TYPE_FAMILIES])
                raise InvalidArgumentError(f"{name!r} is not a data type.{hint}")
            allowed.type.append(types[name])
    return "type"


def _parse_value(text: str, kind: str, is_list: bool) -> pb.AttrValue:
    """Parse an attr's default value, which is written in protobuf's text format."""
    if is_list and not (text.startswith("[") and text.endswith("]")):
        raise InvalidArgumentError("a list is written in brackets, such as [1, 2]")
    field = f"{FIELDS[kind]}: {text}\n"
    try:
        value = parse_text(pb.AttrValue, f"list {{ {field} }}" if is_list else field)
    except Error:
        example = _EXAMPLES[kind]
        example = f"[{example}]" if is_list else example
        raise InvalidArgumentError(f"cannot read {text!r}; write it like {example}") from None
    return value


_EXAMPLES = {
    "string": "'text'",
    "int": "1",
    "float": "0.5",
    "bool": "true",
    "type": "DT_FLOAT",
    "shape": "{ dim { size: 2 } }",
    "tensor": "{ dtype: DT_INT32 int_val: 5 }",
    "func": "{ name: 'f' }",
}


def _parse_arg(spec: str, op: pb.OpDef, arg: pb.OpDef.ArgDef) -> None:
    match = re.fullmatch(_ARG, spec, re.ASCII)
    if not match:
        raise InvalidArgumentError(
            "expected 'name: type', 'name: N * type' or 'name: Ref(type)', with a lower-case name"
        )
    arg.name, arg.is_ref = match["name"], bool(match["ref"])
    attrs = {attr.name: attr for attr in op.attr}
    types = _type_names()
    name = match["type"]
    if name in types:
        arg.type = types[name]
        op.is_stateful |= arg.type == DataType.DT_RESOURCE
    elif name not in attrs:
        hint = suggestion(name, [*attrs, *types]) or f" Add '{name}: type' to the attrs."
        raise InvalidArgumentError(f"{name!r} is neither a data type nor an attr.{hint}")
    elif attrs[name].type == "type":
        arg.type_attr = name
    elif attrs[name].type == "list(type)" and not match["number"]:
        arg.type_list_attr = name
    else:
        raise InvalidArgumentError(f"attr {name!r} is {attrs[name].type}, where a type is needed")
    if number := match["number"]:
        if number not in attrs or attrs[number].type != "int" or attrs[number].minimum < 0:
            raise InvalidArgumentError(f"the length needs an attr such as '{number}: int >= 0'")
        arg.number_attr = number
    # As in TensorFlow, the attr that gives a list's length has the minimum 1 unless it states one.
    length = attrs.get(arg.number_attr or arg.type_list_attr)
    if length is not None and not length.has_minimum:
        length.has_minimum, length.minimum = True, 1


def _check_signature(op: pb.OpDef) -> None:
    seen, types = set(), _type_names()
    for name in (part.name for parts in (op.attr, op.input_arg, op.output_arg) for part in parts):
        if name in seen:
            raise InvalidArgumentError(f"{op.name!r}: two args or attrs are named {name!r}")
        seen.add(name)
    for attr in op.attr:
        if attr.name in types:
            raise InvalidArgumentError(f"{op.name!r}: attr {attr.name!r} has a data type's name")
        if attr.HasField("default_value"):
            try:
                check_attr(attr.default_value, attr)
            except Error as error:
                raise within(f"{op.name!r}, the default of attr {attr.name!r}", error) from None
