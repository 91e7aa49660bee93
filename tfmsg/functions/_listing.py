"""Nodes as text, one line each: `sum = AddN(x_0, x_1) N=2 T=float32`."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfmsg._wording import count
from tfmsg.errors import Error
from tfmsg.ops import filled_fields, type_name
from tfmsg.schema import pb

_MOST_ELEMENTS = 8
_MOST_CHARACTERS = 60


def listing(graph: pb.GraphDef) -> str:
    return "\n".join(map(_line, graph.node))


def _line(node: pb.NodeDef) -> str:
    """Return a node's line. It leaves out attrs like `_class`, which are for the runtime."""
    call = f"{_name(node.name)} = {_name(node.op)}({', '.join(map(_name, node.input))})"
    attrs = {name: value for name, value in node.attr.items() if not name.startswith("_")}
    device = [f"@{_name(node.device)}"] if node.device else []
    return " ".join([call, *_assignments(attrs), *device])


def _name(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _assignments(attrs: Mapping[str, pb.AttrValue]) -> list[str]:
    return [f"{_name(name)}={_value(attrs[name])}" for name in sorted(attrs)]


def _value(value: pb.AttrValue) -> str:
    member = value.WhichOneof("value")
    if member is None:
        return "<unset>"
    if member != "list":
        return _FORMATS[member](getattr(value, member))
    fields = filled_fields(value.list)
    return "".join(_list(getattr(value.list, field), _FORMATS[field]) for field in fields) or "[]"


def _list(items: Sequence[Any], form: Callable[[Any], str]) -> str:
    shown = list(map(form, items[:_MOST_ELEMENTS]))
    if len(items) > _MOST_ELEMENTS:
        shown.append(f"+{len(items) - _MOST_ELEMENTS} more")
    return f"[{','.join(shown)}]"


def _string(value: bytes) -> str:
    """Format a string attr: text in quotes, and binary data as its size alone."""
    text = value[: 4 * _MOST_CHARACTERS + 4].decode(errors="replace")[: _MOST_CHARACTERS + 1]
    if len(value) > 2 and ("\ufffd" in text or not text.isprintable()):
        return f"<{count(len(value), 'byte')}>"
    if len(text) > _MOST_CHARACTERS:
        return f"{text[:_MOST_CHARACTERS]!r}..."
    return repr(text)


def _float(value: float) -> str:
    return repr(float(f"{value:.7g}"))


def _shape(shape: pb.TensorShapeProto) -> str:
    if shape.unknown_rank:
        return "<unknown>"
    return f"[{','.join('?' if dim.size < 0 else str(dim.size) for dim in shape.dim)}]"


def _tensor(tensor: pb.TensorProto) -> str:
    """Return the type and the shape, and the values if there are few: `int32[2]{1,3}`."""
    head = type_name(tensor.dtype) + _shape(tensor.tensor_shape)
    sizes = [dim.size for dim in tensor.tensor_shape.dim]
    if len(sizes) > _MOST_ELEMENTS or not 0 < math.prod(sizes) <= _MOST_ELEMENTS:
        return head
    from tfmsg.tensors import read_tensor

    try:
        values = read_tensor(tensor).ravel()
    except Error:
        return head
    shown = (_string(v) if isinstance(v, bytes) else " ".join(str(v).split()) for v in values)
    return f"{head}{{{','.join(shown)}}}"


def _func(func: pb.NameAttrList) -> str:
    return _name(func.name) + (f"<{','.join(_assignments(func.attr))}>" if func.attr else "")


_FORMATS: dict[str, Callable[[Any], str]] = {
    "s": _string,
    "i": str,
    "f": _float,
    "b": lambda value: str(value).lower(),
    "type": type_name,
    "shape": _shape,
    "tensor": _tensor,
    "func": _func,
    "placeholder": lambda name: f"${_name(name)}",
}
