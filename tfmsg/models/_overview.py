"""Describing a model for `tfmsg show`: as plain data for --json, and a lone message as text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from tfmsg.errors import Error
from tfmsg.models._model import Model
from tfmsg.models._source import parts_of
from tfmsg.saved_model import (
    FeatureSpec,
    Function,
    Signature,
    SignatureTensor,
    Trace,
    named_arguments,
    signature_text,
)
from tfmsg.schema import pb
from tfmsg.specs import decode_structure, dtype_name, is_named_tuple, stored_dtype, structure_text
from tfmsg.tensors import TensorShape, read_shape

if TYPE_CHECKING:
    from tfmsg.graph import Value
    from tfmsg.ops import XlaModule

T = TypeVar("T")

_WIDEST_STRUCTURE = 100


def in_order(named: Mapping[str, T]) -> list[tuple[str, T]]:
    """Return the items sorted by name, with inputs_2 before inputs_10."""

    def padded(item: tuple[str, T]) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), item[0])

    return sorted(named.items(), key=padded)


def placeholders(model: Model) -> dict[str, SignatureTensor]:
    """Return the graph's Placeholder nodes, by name."""
    found = {}
    for node in parts_of(model).graph.node:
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


def likely_ends(model: Model) -> tuple[dict[str, SignatureTensor], dict[str, SignatureTensor]]:
    """Return the likely inputs and outputs of a graph without signatures, by name."""
    parts = parts_of(model)
    if model.signatures or not parts.graph.node:
        return {}, {}
    from tfmsg.graph import graph_on  # Imported late, so that `show` starts quickly.
    from tfmsg.passes import likely_inputs, likely_outputs
    from tfmsg.shapes import infer

    try:
        graph = graph_on(parts.graph, parts.op_registry())
        outputs = likely_outputs(graph)
        inputs, shapes = likely_inputs(graph, outputs, optional=True), infer(graph)
    except Error:  # Still show a damaged graph. Reporting the damage is left to `tfmsg check`.
        return {}, {}

    def by_name(values: list[Value]) -> dict[str, SignatureTensor]:
        tensors = (SignatureTensor("dense", v.dtype, shapes.shape(v), (v.name,)) for v in values)
        return {tensor.tensors[0].removesuffix(":0"): tensor for tensor in tensors}

    return by_name(inputs), by_name(outputs)


def xla_modules(model: Model) -> Iterator[tuple[str | None, str, XlaModule]]:
    """Yield (function name, node name, module) for each XlaCallModule node of a model.

    The function name is None for a node of the main graph.
    """
    parts = parts_of(model)
    functions = [(each.signature.name, each.node_def) for each in parts.library.function]
    for function, nodes in (None, parts.graph.node), *functions:
        for node in nodes:
            if node.op == "XlaCallModule":
                from tfmsg.ops import XlaModule  # Imported late, for a quick start.

                yield function, node.name, XlaModule(node.attr)


def _wrapped_structure(value: Any, indent: str = "", label: str = "") -> str:
    """Return a structure as text, with one item a line wherever a line would be too long."""
    line = indent + label + structure_text(value)
    if len(line) <= _WIDEST_STRUCTURE or not isinstance(value, Mapping | list | tuple) or not value:
        return line
    if isinstance(value, Mapping):
        start, end = "{", "}"
        items = [(f"{key!r}: ", item) for key, item in value.items()]
    elif is_named_tuple(value):
        names = [f"{name}=" for name in value._fields]  # type: ignore[union-attr]
        start, end = f"{type(value).__name__}(", ")"
        items = list(zip(names, value, strict=True))
    else:
        start, end = ("[", "]") if isinstance(value, list) else ("(", ")")
        items = [("", item) for item in value]
    body = [f"{_wrapped_structure(item, indent + '  ', name)}," for name, item in items]
    return "\n".join([indent + label + start, *body, indent + end])


def message_text(model: Model) -> str | None:
    """Return a single message in its most readable form, or None for a graph or a library."""
    message = parts_of(model).as_read
    if parts_of(model).has_graph or isinstance(message, pb.FunctionDefLibrary):
        return None
    if isinstance(message, pb.StructuredValue):
        return _wrapped_structure(decode_structure(message))
    if isinstance(message, pb.FunctionSpec) and message.HasField("fullargspec"):
        saved = pb.SavedObject(function=pb.SavedFunction(function_spec=message))
        function = Function("", saved, pb.SavedObjectGraph())
        jit = "" if function.jit_compile is None else f"\njit_compile={function.jit_compile}"
        return signature_text(function) + jit
    return str(model.message)


def overview(model: Model, *, traces: bool) -> dict[str, Any]:
    """Return the model as plain data. With `traces`, each function lists its traces."""
    inputs, outputs = likely_ends(model)
    return {
        "kind": model.kind,
        "format": model.format,
        "file": str(model.path) if model.path else None,
        "notes": list(model.notes),
        "tags": list(model.tags),
        "tensorflow_version": model.tensorflow_version,
        "producer": model.producer,
        "nodes": len(parts_of(model).graph.node),
        "library": [function.signature.name for function in parts_of(model).library.function],
        "ops": model.ops,
        "xla_modules": [_xla_module(*found) for found in xla_modules(model)],
        "message": message_text(model),
        "signatures": {key: _signature(signature) for key, signature in in_order(model.signatures)},
        "inputs": {name: _tensor(tensor) for name, tensor in inputs.items()},
        "outputs": {name: _tensor(tensor) for name, tensor in outputs.items()},
        "functions": {path: _function(f, traces) for path, f in model.functions.items()},
    }


def _xla_module(function: str | None, node: str, module: XlaModule) -> dict[str, Any]:
    code = module.bytecode
    return {
        "function": function,
        "node": node,
        "version": module.version,
        "platforms": module.platforms,
        "producer": code and code.producer,
        "ops": code and dict(sorted(code.ops.items())),
        "custom_calls": code and sorted(code.custom_calls),
        "parameters": code and sum(weight.size for weight in code.weights),
        "error": module.problem and str(module.problem),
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
        "features": {name: _feature(spec) for name, spec in in_order(signature.features)},
    }


def _feature(spec: FeatureSpec) -> dict[str, Any]:
    default = spec.default and structure_text(spec.default.numpy().tolist())
    described = {"dtype": dtype_name(spec.dtype), "shape": spec.shape.as_list(), "kind": spec.kind}
    return described | {"required": spec.required, "default": default}


def trace_overview(function: Function, trace: Trace) -> dict[str, Any]:
    """Return a trace's name, arguments and result as plain data."""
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
