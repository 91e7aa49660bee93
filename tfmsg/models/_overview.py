"""A model as plain data: what `tfmsg show --json` prints. docs/loading.md describes it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from inspect import Parameter
from typing import Any, TypeVar

from tfmsg.errors import Error
from tfmsg.models._functions import Function, Trace
from tfmsg.models._model import Model
from tfmsg.models._signatures import Signature, SignatureTensor, named_arguments
from tfmsg.schema import pb
from tfmsg.specs import decode_structure
from tfmsg.specs._describe import structure_text
from tfmsg.specs._encode import is_named_tuple
from tfmsg.specs._values import dtype_name, stored_dtype
from tfmsg.tensors import TensorShape
from tfmsg.tensors._shape import read_shape

T = TypeVar("T")

_WIDEST_STRUCTURE = 100

_STARS: dict[object, str] = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}


def in_order(named: Mapping[str, T]) -> list[tuple[str, T]]:
    """The items by name, with inputs_2 before inputs_10."""

    def padded(item: tuple[str, T]) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), item[0])

    return sorted(named.items(), key=padded)


def _laid_out(value: Any, indent: str = "", label: str = "") -> str:
    """`structure_text`, with one item a line wherever a line would be too long."""
    line = indent + label + structure_text(value)
    if len(line) <= _WIDEST_STRUCTURE or not isinstance(value, Mapping | list | tuple) or not value:
        return line
    if isinstance(value, Mapping):
        start, items, end = "{", [(f"{key!r}: ", item) for key, item in value.items()], "}"
    elif is_named_tuple(value):
        names = [f"{name}=" for name in value._fields]  # type: ignore[union-attr]
        start, items, end = f"{type(value).__name__}(", list(zip(names, value, strict=True)), ")"
    else:
        start, end = ("[", "]") if isinstance(value, list) else ("(", ")")
        items = [("", item) for item in value]
    body = [f"{_laid_out(item, indent + '  ', name)}," for name, item in items]
    return "\n".join([indent + label + start, *body, indent + end])


def signature_text(function: Function) -> str:
    """The Python signature, annotated with the input signature."""
    try:
        parameters = function.python_signature.parameters.values()
    except Error:
        return "(<unreadable spec>)"
    specs = iter(function.input_signature or ())
    # Keyword-only specs are stored in an order that varies by version, so the trace gives them.
    keywords = function.traces[0].kwargs if len(function.traces) == 1 else {}
    parts, starred = [], False
    for parameter in parameters:
        kind, spec = parameter.kind, None
        if kind is Parameter.POSITIONAL_OR_KEYWORD:
            spec = next(specs, None)
        elif kind is Parameter.KEYWORD_ONLY:
            spec = keywords.get(parameter.name) if next(specs, None) is not None else None
            parts += [] if starred else ["*"]
        starred = starred or kind in (Parameter.VAR_POSITIONAL, Parameter.KEYWORD_ONLY)
        text = _STARS.get(kind, "") + parameter.name
        if spec is not None:
            text += f": {structure_text(spec)}"
        if parameter.default is not Parameter.empty:
            text += ("=" if spec is None else " = ") + structure_text(parameter.default)
        parts.append(text)
    return f"({', '.join(parts)})"


def message_text(model: Model) -> str | None:
    """A single message in its most readable form. None for a graph or a library."""
    message = model._as_read
    if model._has_graph or isinstance(message, pb.FunctionDefLibrary):
        return None
    if isinstance(message, pb.StructuredValue):
        return _laid_out(decode_structure(message))
    if isinstance(message, pb.FunctionSpec) and message.HasField("fullargspec"):
        saved = pb.SavedObject(function=pb.SavedFunction(function_spec=message))
        function = Function("", saved, pb.SavedObjectGraph())
        jit = "" if function.jit_compile is None else f"\njit_compile={function.jit_compile}"
        return signature_text(function) + jit
    return str(model.message)


def placeholders(model: Model) -> dict[str, SignatureTensor]:
    """The graph's Placeholder nodes, by name."""
    found = {}
    for node in model._graph.node:
        if node.op in ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault"):
            dtype, shape = node.attr.get("dtype"), node.attr.get("shape")
            # Before GraphDef version 22, an empty shape meant an unknown one.
            is_known = shape and (shape.shape.dim or (model.producer or 0) > 21)
            found[node.name] = SignatureTensor(
                "dense",
                stored_dtype(dtype.type) or None if dtype else None,
                read_shape(shape.shape) if shape and is_known else TensorShape(None),
                (f"{node.name}:0",),
            )
    return found


def overview(model: Model, *, traces: bool) -> dict[str, Any]:
    return {
        "kind": model.kind,
        "format": model.format,
        "file": str(model.path) if model.path else None,
        "notes": list(model.notes),
        "tags": list(model.tags),
        "tensorflow_version": model.tensorflow_version,
        "producer": model.producer,
        "nodes": len(model._graph.node),
        "library": [function.signature.name for function in model._library.function],
        "ops": model.ops,
        "message": message_text(model),
        "signatures": {key: _signature(signature) for key, signature in in_order(model.signatures)},
        "functions": {path: _function(f, traces) for path, f in model.functions.items()},
    }


def _tensor(tensor: SignatureTensor) -> dict[str, Any]:
    return {
        "dtype": None if tensor.dtype is None else dtype_name(tensor.dtype),
        "shape": None if tensor.shape.dims is None else list(tensor.shape.dims),
        "kind": tensor.kind,
        "tensors": list(tensor.tensors),
        "type_spec": tensor.type_spec and tensor.type_spec.name,
        "argument": tensor.argument,
        "optional": tensor.default is not None,
    }


def _signature(signature: Signature) -> dict[str, Any]:
    return {
        "method_name": signature.method_name,
        "function": signature.function and signature.function.path,
        "inputs": {name: _tensor(tensor) for name, tensor in in_order(signature.inputs)},
        "outputs": {name: _tensor(tensor) for name, tensor in in_order(signature.outputs)},
    }


def trace_overview(function: Function, trace: Trace) -> dict[str, Any]:
    arguments = named_arguments(function, trace)
    return {
        "name": trace.name,
        "arguments": {name: structure_text(value) for name, value in arguments.items()},
        "returns": structure_text(trace.outputs),
    }


def _function(function: Function, traces: bool) -> dict[str, Any]:
    described: dict[str, Any] = {
        "signature": signature_text(function),
        "aliases": function.aliases,
        "jit_compile": function.jit_compile,
        "trace_count": len(function.traces),
    }
    if traces:
        described["traces"] = [trace_overview(function, trace) for trace in function.traces]
    return described
