"""Makes the Python function for an op: how it binds its arguments, and what `help` shows."""

from __future__ import annotations

import collections
import functools
import inspect
import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tfmsg._wording import suggestion
from tfmsg.errors import WrongTypeError
from tfmsg.graph import Builder, Node, Value, builder_for, packed, require_op
from tfmsg.ops import (
    OpRegistry,
    arg_ports,
    attrs_with_defaults,
    is_list_arg,
    read_attr,
    type_name,
)
from tfmsg.schema import pb

OpFunction = Callable[..., Any]

# `tf.raw_ops` renames a few inputs and attrs. For each op, this maps the names in `tf.raw_ops` to
# those in the OpDef.
_TENSORFLOW_NAMES = {
    **{
        op: {"axis": "reduction_indices"}
        for op in ("All", "Any", "EuclideanNorm", "Max", "Mean", "Min", "Prod", "Sum")
    },
    "ExpandDims": {"axis": "dim"},
    "Select": {"x": "t", "y": "e"},
    "Split": {"axis": "split_dim"},
    "SplitV": {"axis": "split_dim"},
    "Squeeze": {"axis": "squeeze_dims"},
    "Where": {"condition": "input"},
}


def op_names() -> list[str]:
    """Return the names of the built-in ops."""
    return list(OpRegistry())


@functools.cache
def op_function(name: str) -> OpFunction:
    """Return the function that adds a node with this op."""
    # Accept any name that looks like an op's. It may be a custom op, which only a graph's registry
    # knows, and the graph is not known until the function is called.
    if not re.fullmatch(r"_*[A-Z]\w*", name):
        raise AttributeError(f"no op is named {name!r}.{suggestion(name, op_names())}")

    def function(*args: Any, **kwargs: Any) -> Any:
        return _call(name, args, kwargs)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "tfmsg.raw_ops"
    built_in = OpRegistry()
    if name in built_in:
        op = built_in.lookup(name)
        function.__doc__ = _describe(op)
        function.__signature__ = _signature(op)  # type: ignore[attr-defined]
    return function


def _call(op_name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Add a node to the graph of the arguments, and return its outputs."""
    first = next(_values_in([*args, *kwargs.values()]), None)
    builder = builder_for(None if first is None else first.producer.graph)
    op = require_op(builder.graph, op_name)
    name = kwargs.pop("name", None)
    inputs, attrs = _bind(op, args, kwargs)
    if op.name == "Const" and "value" in attrs:
        return builder.constant(attrs["value"], attrs.get("dtype"), name)
    if len(inputs) == len(op.input_arg):
        pairs = zip(op.input_arg, inputs, strict=True)
        inputs = [_input(builder, arg, given) for arg, given in pairs]
    return _results(op, builder.add(op.name, inputs, attrs, name))


def _is_list(given: object) -> bool:
    return isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray)


def _values_in(given: Any) -> Iterator[Value]:
    if isinstance(given, Value):
        yield given
    elif isinstance(given, Node):
        yield from given.outputs
    elif _is_list(given):
        for item in given:
            yield from _values_in(item)


def _bind(
    op: pb.OpDef, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Return a call's inputs in the op's order, and its attrs by name."""
    input_names = [arg.name for arg in op.input_arg]
    in_order = input_names + [attr.name for attr in _free_attrs(op)]
    real_names = {_parameter(name): name for name in input_names + [a.name for a in op.attr]}
    real_names |= _TENSORFLOW_NAMES.get(op.name, {})

    def mistake(problem: str) -> WrongTypeError:
        return WrongTypeError(f"{op.name}{_signature(op)} {problem}")

    given = {real_names.get(name, name): value for name, value in kwargs.items()}
    if len(given) < len(kwargs):
        raise mistake(f"got one argument under two names, among {list(kwargs)}")
    optional = {attr.name for attr in op.attr if attr.HasField("default_value")}
    given = {k: v for k, v in given.items() if v is not None or k not in optional}

    pairs = zip(op.input_arg, args, strict=False)
    is_spread = any(is_list_arg(arg) and not _is_list(value) for arg, value in pairs)
    if is_spread and not given.keys() & set(input_names):
        # A list input may be given as separate arguments, as in `AddN(x, y, z)`. `Graph.add` groups
        # them.
        return list(args), given

    if len(args) > len(in_order):
        raise mistake(f"got {len(args)} arguments by position")
    for name, value in zip(in_order, args, strict=False):
        if name in given:
            raise mistake(f"got {name!r} twice")
        given[name] = value
    for name in given:
        if name not in real_names.values() and not name.startswith("_"):
            raise mistake(f"has no input or attr {name!r}.{suggestion(name, list(real_names))}")
    if missing := [name for name in input_names if name not in given]:
        raise mistake(f"needs the input {missing[0]!r}")
    return [given.pop(name) for name in input_names], given


def _input(builder: Builder, arg: pb.OpDef.ArgDef, given: Any) -> Any:
    """Return an op's input, with each Python list like `[batch, -1]` packed into one tensor."""
    if is_list_arg(arg) and _is_list(given):
        return [packed(builder, item) for item in given]
    return packed(builder, given)


def _results(op: pb.OpDef, node: Node) -> Any:
    """Return a node's outputs in the form that `tf.raw_ops` gives."""
    outputs = node.outputs
    if not op.output_arg:
        return node
    if len(op.output_arg) == 1:
        return list(outputs) if is_list_arg(op.output_arg[0]) else outputs[0]
    results: list[Value | list[Value]] = []
    for arg, ports, _ in arg_ports(op.output_arg, attrs_with_defaults(node.proto, op)):
        values = [outputs[port] for port in ports or ()]
        results.append(values if is_list_arg(arg) else values[0])
    return _result_class(op.name, *(_parameter(arg.name) for arg in op.output_arg))(*results)


@functools.cache
def _result_class(op_name: str, *fields: str) -> Any:
    return collections.namedtuple(op_name, fields, rename=True)


# The signatures and docstrings that `help()` shows for the op functions.


def _parameter(name: str) -> str:
    """Return the Python name of an input or an attr."""
    return f"{name}_" if keyword.iskeyword(name) or name == "name" else name


def _free_attrs(op: pb.OpDef) -> list[pb.OpDef.AttrDef]:
    """Return the attrs that do not follow from the inputs, the required ones first."""
    implied = {
        name
        for arg in op.input_arg
        for name in (arg.type_attr, arg.type_list_attr, arg.number_attr)
    }
    free = [attr for attr in op.attr if attr.name not in implied]
    return sorted(free, key=lambda attr: attr.HasField("default_value"))


def _signature(op: pb.OpDef) -> inspect.Signature:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(_parameter(arg.name), kind) for arg in op.input_arg]
    for attr in _free_attrs(op):
        has_default = attr.HasField("default_value")
        default = read_attr(attr.default_value) if has_default else inspect.Parameter.empty
        parameters.append(inspect.Parameter(_parameter(attr.name), kind, default=default))
    parameters.append(inspect.Parameter("name", inspect.Parameter.KEYWORD_ONLY, default=None))
    return inspect.Signature(parameters)


def _describe(op: pb.OpDef) -> str:
    sections = {
        "Inputs": [_describe_arg(arg) for arg in op.input_arg],
        "Attrs": [_describe_attr(attr) for attr in op.attr],
        "Outputs": [_describe_arg(arg) for arg in op.output_arg],
    }
    lines = [f"Add a node with the op {op.name}."]
    for title, entries in sections.items():
        if entries:
            lines += ["", f"{title}:", *(f"    {entry}" for entry in entries)]
    return "\n".join(lines)


def _describe_arg(arg: pb.OpDef.ArgDef) -> str:
    dtype = arg.type_attr or arg.type_list_attr or type_name(arg.type)
    return f"{arg.name}: {arg.number_attr} * {dtype}" if arg.number_attr else f"{arg.name}: {dtype}"


def _describe_attr(attr: pb.OpDef.AttrDef) -> str:
    allowed = attr.allowed_values.list
    choices = [*map(type_name, allowed.type), *(repr(text.decode()) for text in allowed.s)]
    if choices:
        return f"{attr.name}: {attr.type}, one of {', '.join(choices)}"
    return f"{attr.name}: {attr.type}"
