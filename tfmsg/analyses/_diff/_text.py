"""Messages as canonical text: equal for equal content, on any protobuf runtime, and readable.

The same text is hashed for a digest and shown in a diff, which is why the two always agree.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.unknown_fields import UnknownFieldSet

from tfmsg.analyses._diff._entries import Entry
from tfmsg.analyses._diff._generated_names import stem
from tfmsg.analyses._diff._values import elements_text, float32_text
from tfmsg.errors import Error
from tfmsg.saved_model import quoted
from tfmsg.schema import is_map, is_repeated, pb
from tfmsg.specs import dtype_name

_OFTEN_REPEATED = {pb.AttrValue, pb.StructuredValue, pb.OpDef.ArgDef, pb.SavedUserObject}
# The size in bytes of the largest message whose text is cached. Larger ones seldom repeat.
LARGEST_SHARED = 4096

_is_map, _is_repeated = functools.cache(is_map), functools.cache(is_repeated)


class TextWriter:
    """Writes messages as text for `diff`, and records which library functions each field names.

    `tensors` maps the text written for a tensor to its TensorProto. `specs` maps the text written
    for a `fullargspec` to its FunctionSpec.
    """

    def __init__(self, functions: Container[str]) -> None:
        self.functions = functions
        self.tensors: dict[str, pb.TensorProto] = {}
        self.specs: dict[str, pb.FunctionSpec] = {}
        self._calls: list[str] = []
        self._texts: dict[tuple[type, bytes], tuple[str, list[str]]] = {}

    def entry(self, message: Any, skip: Container[str] = ()) -> Entry:
        """Return an entry with one field for each of the message's fields and map items."""
        entry = Entry(_unknown(message), {})
        for field, value in message.ListFields():
            if field.name in skip:
                continue
            if _is_map(field):
                for key in value:
                    self.put(entry, f"{field.name} {key}", value[key])
            else:
                self._put(entry, field.name, self._field(field, value))
        if isinstance(message, pb.FunctionSpec) and "fullargspec" in entry.fields:
            self.specs[entry.fields["fullargspec"]] = message
        return entry

    def put(self, entry: Entry, name: str, value: Any) -> None:
        """Set a field of the entry to the text of a value."""
        self._put(entry, name, self.text(value))

    def put_call(self, entry: Entry, name: str, *functions: str) -> None:
        """Set a field of the entry to a list of functions, and record them as its callees."""
        self._put(entry, name, ", ".join(map(self._callee, functions)))

    def _put(self, entry: Entry, name: str, text: str) -> None:
        entry.fields[name] = text
        if self._calls:
            entry.calls[name] = tuple(self._calls)
            self._calls = []

    def _callee(self, name: str) -> str:
        if name not in self.functions:
            return name
        self._calls.append(name)
        return f"@{stem(name)}"

    def text(self, value: Any) -> str:
        if type(value) in _OFTEN_REPEATED:
            return self._remembered(value)
        if isinstance(value, str | bytes):
            return quoted(value)
        return repr(value) if isinstance(value, int | float) else self._message(value)

    def _remembered(self, value: Any) -> str:
        """Return a message's text from the cache, and record the functions that it names."""
        key = type(value), value.SerializePartialToString()
        if found := self._texts.get(key):
            self._calls += found[1]
            return found[0]
        start, text = len(self._calls), self._message(value)
        if len(key[1]) <= LARGEST_SHARED:
            self._texts[key] = text, self._calls[start:]
        return text

    def _message(self, message: Any) -> str:
        short = _SHORT_FORMS.get(type(message))
        text = short(self, message) if short else None
        unknown = [f"{name}: {value}" for name, value in _unknown(message).items()]
        if text is not None:
            return " ".join([text, *unknown])
        parts = [f"{f.name}: {self._field(f, value)}" for f, value in message.ListFields()]
        return f"{{{', '.join(parts + unknown)}}}"

    def _field(self, field: Any, value: Any) -> str:
        if _is_map(field):
            return self._map(value)
        if _is_repeated(field):
            return f"[{', '.join([self._element(field, item) for item in value])}]"
        return self._element(field, value)

    def _map(self, entries: Any) -> str:
        items = [f"{self.text(key)}: {self.text(entries[key])}" for key in sorted(entries)]
        return f"{{{', '.join(items)}}}"

    def _element(self, field: Any, value: Any) -> str:
        if field.enum_type is None:
            is_single = field.type == FieldDescriptor.TYPE_FLOAT
            return float32_text(value) if is_single else self.text(value)
        if field.enum_type.name == "DataType":
            return dtype_name(value)
        member = field.enum_type.values_by_number.get(value)
        return member.name if member else str(value)

    def _only_field(self, message: Any) -> str | None:
        """Return the text of a wrapper message's single field, or None if it has several."""
        match message.ListFields():
            case []:
                return "[]" if isinstance(message, pb.AttrValue.ListValue | pb.ListValue) else None
            case [(field, value)] if field.name == "placeholder":
                return f"${value}"
            case [(field, value)] if field.name == "numpy_value":
                return f"array({self.text(value)})"
            case [(field, value)]:
                return self._field(field, value)
        return None

    def _tuple(self, message: pb.TupleValue) -> str:
        items = ", ".join(map(self.text, message.values))
        return f"({items},)" if len(message.values) == 1 else f"({items})"

    def _named_tuple(self, message: pb.NamedTupleValue) -> str | None:
        if any(_unknown(pair) for pair in message.values):
            return None
        pairs = [f"{pair.key}={self.text(pair.value)}" for pair in message.values]
        return f"{message.name}({', '.join(pairs)})"

    def _func(self, func: pb.NameAttrList) -> str:
        return self._callee(func.name) + (self._map(func.attr) if func.attr else "()")

    def _shape(self, shape: pb.TensorShapeProto) -> str:
        dims = [self._dim(dim) for dim in shape.dim]
        if shape.unknown_rank:
            dims.append("...")
        return f"shape[{', '.join(dims)}]"

    def _dim(self, dim: pb.TensorShapeProto.Dim) -> str:
        if dim.name:
            return self._message(dim)
        return "?" if dim.size == -1 else str(dim.size)

    def typed(self, dtype: int, shape: pb.TensorShapeProto) -> str:
        return dtype_name(dtype) + self.text(shape).removeprefix("shape")

    def _spec(self, spec: pb.TensorSpecProto) -> str:
        return self.typed(spec.dtype, spec.shape) + (f" {quoted(spec.name)}" if spec.name else "")

    def _tensor(self, tensor: pb.TensorProto) -> str | None:
        try:
            text = f"{self.typed(tensor.dtype, tensor.tensor_shape)} = {elements_text(tensor)}"
        # The elements of a variant, a resource or a malformed tensor cannot be read. The caller
        # then writes every field.
        except Error:
            return None
        self.tensors[text] = tensor
        return text


_SHORT_FORMS: dict[type, Callable[[TextWriter, Any], str | None]] = {
    pb.AttrValue: TextWriter._only_field,
    pb.AttrValue.ListValue: TextWriter._only_field,
    pb.DictValue: TextWriter._only_field,
    pb.ListValue: TextWriter._only_field,
    pb.NameAttrList: TextWriter._func,
    pb.NamedTupleValue: TextWriter._named_tuple,
    pb.NoneValue: lambda writer, message: "None",
    pb.StructuredValue: TextWriter._only_field,
    pb.TensorProto: TextWriter._tensor,
    pb.TensorShapeProto: TextWriter._shape,
    pb.TensorSpecProto: TextWriter._spec,
    pb.TupleValue: TextWriter._tuple,
}


def _unknown(message: Any) -> dict[str, str]:
    fields = UnknownFieldSet(message)
    return _unknown_fields(fields) if len(fields) else {}


def _unknown_fields(fields: Any) -> dict[str, str]:
    values: dict[int, list[str]] = {}
    for field in fields:
        data = field.data
        if isinstance(data, bytes | memoryview):
            data = bytes(data)
        # The unknown field is a protobuf group, which holds further unknown fields.
        elif not isinstance(data, int):
            data = _unknown_fields(data)
        values.setdefault(field.field_number, []).append(ascii(data))
    return {f"field {number}": ", ".join(values[number]) for number in sorted(values)}
