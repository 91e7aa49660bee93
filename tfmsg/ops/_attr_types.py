"""Check an AttrValue against its op's declaration, compare two of them, and describe one.

An attr's declared type is a kind, such as `int` or `shape`, or a list of one, as in `list(int)`.
"""

from collections.abc import Sequence
from typing import Any

from tfmsg._wording import suggestion
from tfmsg.errors import Error, InvalidArgumentError, UnimplementedError, WrongTypeError
from tfmsg.ops._dtypes import is_value_type, type_name
from tfmsg.schema import pb
from tfmsg.wire import serialize

FIELDS = {
    "string": "s",
    "int": "i",
    "float": "f",
    "bool": "b",
    "type": "type",
    "shape": "shape",
    "tensor": "tensor",
    "func": "func",
}
"""For each kind of attr, its field in AttrValue and in AttrValue.ListValue."""

_KINDS = {field: kind for kind, field in FIELDS.items()}
_TYPES = {kind: (kind, False) for kind in FIELDS} | {f"list({k})": (k, True) for k in FIELDS}


def split_type(declared: str) -> tuple[str, bool]:
    """Split a declared type such as `list(int)` into its kind and whether it is a list."""
    if not isinstance(declared, str):
        raise WrongTypeError(f"an attr type is a str such as 'int', not {type(declared).__name__}")
    if declared not in _TYPES:
        hint = suggestion(declared, _TYPES)
        raise InvalidArgumentError(f"{declared!r} is not an attr type.{hint}")
    return _TYPES[declared]


def filled_fields(values: pb.AttrValue.ListValue) -> list[str]:
    """Return the names of a list value's non-empty fields. A valid list has at most one."""
    return [field.name for field, _ in values.ListFields()]


def check_attr_type(attr: pb.AttrValue, declared: str) -> None:
    """Raise unless the value has the declared type. An empty list suits every list type."""
    field = attr.WhichOneof("value")
    if field == "list":
        held = [f"list({_KINDS[name]})" for name in filled_fields(attr.list)]
    else:
        held = [] if field is None else [_KINDS.get(field, field)]
    if held != [declared] and (held or not declared.startswith("list(")):
        found = " and ".join(held) or ("an empty list" if field else "no value")
        raise InvalidArgumentError(f"expected {declared}, got {found}")
    if declared in ("type", "list(type)"):
        for dtype in _elements(attr, "type"):
            if not is_value_type(dtype):
                raise InvalidArgumentError(f"a type attr cannot be {type_name(dtype)}")


def check_attr(attr: pb.AttrValue, definition: pb.OpDef.AttrDef) -> None:
    """Check an attr's type, minimum and allowed values, as TensorFlow's ValidateAttrValue does."""
    check_attr_type(attr, definition.type)
    if definition.has_minimum:
        _check_minimum(attr, definition)
    if definition.HasField("allowed_values"):
        _check_allowed(attr, definition)


def _elements(attr: pb.AttrValue, field: str) -> Sequence[Any]:
    if attr.WhichOneof("value") == field:
        return [getattr(attr, field)]
    values: Sequence[Any] = getattr(attr.list, field)
    return values


def _check_minimum(attr: pb.AttrValue, definition: pb.OpDef.AttrDef) -> None:
    kind, is_list = split_type(definition.type)
    if is_list:
        what, size = "the length", len(getattr(attr.list, FIELDS[kind]))
    elif kind == "int":
        what, size = "the value", attr.i
    else:
        raise InvalidArgumentError(f"the op gives a minimum, which a {kind} cannot have")
    if size < definition.minimum:
        raise InvalidArgumentError(f"{what} must be at least {definition.minimum}, not {size}")


def _check_allowed(attr: pb.AttrValue, definition: pb.OpDef.AttrDef) -> None:
    kind, _ = split_type(definition.type)
    if kind not in ("type", "string"):
        raise UnimplementedError(f"the op lists allowed values, which a {kind} cannot have")
    allowed = getattr(definition.allowed_values.list, FIELDS[kind])
    show = type_name if kind == "type" else _quoted
    for value in _elements(attr, FIELDS[kind]):
        if value not in allowed:
            raise InvalidArgumentError(
                f"{show(value)} is not allowed; choose from {', '.join(map(show, allowed))}"
            )


def _quoted(value: Any) -> str:
    return repr(value.decode(errors="backslashreplace"))


def attrs_equal(a: pb.AttrValue, b: pb.AttrValue) -> bool:
    """Compare two attrs as TensorFlow's AreAttrValuesEqual does.

    NaN equals NaN, 0 differs from -0, and tensors are compared by value, whatever their encoding.
    """
    field = a.WhichOneof("value")
    if field != b.WhichOneof("value"):
        return False
    if field in ("type", "i", "s", "b"):
        return bool(getattr(a, field) == getattr(b, field))
    if field == "func":
        return _funcs_equal(a.func, b.func)
    if serialize(a, deterministic=True) == serialize(b, deterministic=True):
        return True
    return field == "tensor" and _tensors_equal(a.tensor, b.tensor)


def _funcs_equal(a: pb.NameAttrList, b: pb.NameAttrList) -> bool:
    if a.name != b.name or set(a.attr) != set(b.attr):
        return False
    return all(attrs_equal(a.attr[name], b.attr[name]) for name in a.attr)


def _tensors_equal(a: pb.TensorProto, b: pb.TensorProto) -> bool:
    from tfmsg.tensors import read_tensor

    if a.dtype != b.dtype:
        return False
    try:
        x, y = read_tensor(a), read_tensor(b)
    except Error:
        return False
    if x.shape != y.shape:
        return False
    return bool(x.tolist() == y.tolist() if x.dtype.hasobject else x.tobytes() == y.tobytes())


def describe_attr(attr: pb.AttrValue) -> str:
    """Return a short description of an attr's value, for an error message."""
    field = attr.WhichOneof("value")
    if field == "type":
        return type_name(attr.type)
    if field == "placeholder":
        return f"${attr.placeholder}"
    if field == "tensor":
        dims = [dim.size for dim in attr.tensor.tensor_shape.dim]
        text = f"a tensor of {type_name(attr.tensor.dtype)} {dims}"
    elif field == "list" and attr.list.type:
        text = f"[{', '.join(map(type_name, attr.list.type))}]"
    elif field in ("i", "b", "s"):
        text = repr(getattr(attr, field)).removeprefix("b")
    else:
        text = " ".join(str(attr).split()) or "unset"
    return text if len(text) <= 80 else text[:77] + "..."
