"""Calling a function of the model, or a whole frozen graph, from a function being traced."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tfmsg._wording import count, within
from tfmsg.errors import DataLossError, Error, InvalidArgumentError, WrongTypeError
from tfmsg.functions import cut_function
from tfmsg.graph import OUTPUT_SHAPES, Value, graph_on, message_of, retain
from tfmsg.ops import FunctionRef, parse_input
from tfmsg.passes import import_into
from tfmsg.schema import pb
from tfmsg.specs import structure_text
from tfmsg.tensors import write_shape
from tfmsg.tracing._scope import Scope, Workspace, current_scope
from tfmsg.tracing._structures import specs_of
from tfmsg.wire import copy_of

_COMPILED = "_XlaMustCompile"


def call_function(
    scope: Scope, name: str, inputs: Sequence[tuple[str, Any]], objects: Sequence[int] = ()
) -> tuple[Value, ...]:
    """Add a call of a function of the model that is being traced into, and return its results.

    Args:
        scope: The caller.
        name: The function's name in the library.
        inputs: A label for errors, and a Value or data, for each of its first arguments.
        objects: The objects of the model, such as variables, that its other arguments stand for.
    """
    callee = scope.workspace.callee(name)
    proto: pb.FunctionDef = message_of(callee)
    arguments = callee.arguments
    if len(inputs) + len(objects) != len(arguments):
        raise DataLossError(
            f"{name!r} takes {count(len(arguments), 'tensor')}, but the model records "
            f"{len(inputs) + len(objects)}; run `tfmsg check`"
        )
    values = []
    for (label, given), argument in zip(inputs, arguments, strict=False):
        try:
            values.append(_fitted(scope, given, argument))
        except Error as error:
            raise within(label, error) from None
    owner = scope.outermost
    for position, index in enumerate(objects, len(inputs)):
        if index not in owner.bound:
            declared, shape = proto.signature.input_arg[position], arguments[position].shape
            owner.bound[index] = owner.add_argument(f"capture_{index}", declared, shape)
        values.append(owner.bound[index])
    attrs: dict[str, Any] = {"f": FunctionRef(name)}
    if _COMPILED in proto.attr:
        attrs[_COMPILED] = proto.attr[_COMPILED].b
    op = "StatefulPartitionedCall" if proto.signature.is_stateful else "PartitionedCall"
    return scope.add(op, [values], attrs).outputs


def _fitted(scope: Scope, given: Any, argument: Value) -> Value:
    """Convert a call's input to a Value with the type and shape of the callee's `argument`."""
    value, shape = scope.tensor(given, argument.dtype), argument.shape
    if value.dtype != argument.dtype or not value.shape.is_compatible_with(shape):
        wanted, actual = (structure_text(specs_of(each)) for each in (argument, value))
        raise InvalidArgumentError(f"expected {wanted}, got {actual}")
    if value.shape.is_subtype_of(shape):
        return value
    # TensorFlow optimizes the callee for the shapes that it records, and never checks them.
    return scope.apply("EnsureShape", value, shape=shape)


def call_graph(
    identity: Hashable,
    read: Callable[[], pb.GraphDef],
    ends: tuple[Mapping[str, str], Mapping[str, str]],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> dict[str, Value]:
    """Add a call of a graph without variables, and return its outputs by key.

    Args:
        identity: Tells the graph from others, so that two calls share one copy of it.
        read: Returns a copy of the graph.
        ends: The names of its inputs, and those of its outputs, by key.
        args: The first inputs, in order.
        kwargs: The others, by key.
    """
    scope, (inputs, outputs) = current_scope("calling a FrozenGraph"), ends
    given = dict(zip(inputs, args, strict=False)) | dict(kwargs)
    if given.keys() != inputs.keys() or len(args) + len(kwargs) != len(inputs):
        raise WrongTypeError(
            f"the graph takes the inputs {list(inputs)}, but got {len(args)} by position and "
            f"{list(kwargs)} by key"
        )
    tensors = {key: name for key, name in outputs.items() if ":" in name}
    known = scope.workspace.graph_functions
    if identity not in known:
        targets = [name for key, name in outputs.items() if key not in tensors]
        names = list(inputs.values()), list(tensors.values()), targets
        known[identity] = _add_as_function(scope.workspace, read(), *names)
    labelled = [(f"the input {key!r}", given[key]) for key in inputs]
    return dict(zip(tensors, call_function(scope, known[identity], labelled), strict=True))


def _add_as_function(
    workspace: Workspace,
    graph_def: pb.GraphDef,
    inputs: list[str],
    outputs: list[str],
    targets: list[str],
) -> str:
    """Convert a frozen GraphDef to a function of the model being traced into; return its name."""
    # The graph is imported into a copy of the model's GraphDef (`host`), which renames any
    # functions and tables that would collide. Empty functions reserve the names of the functions
    # that are still being traced.
    host, ops = copy_of(workspace.host), workspace.graph.ops
    for reserved in workspace.scopes:
        host.library.function.add(signature={"name": reserved}).attr["_reserved"].b = True
    joined, imported = graph_on(host, ops), graph_on(graph_def, ops)
    shapes = [imported.value(name).shape for name in inputs]
    renames, _ = import_into(joined, imported, "frozen")

    def renamed(names: list[str]) -> list[str]:
        return [f"{renames[end.node]}:{end.port}" for end in map(parse_input, names)]

    name = workspace.free_function_name("__inference_frozen_graph")
    while name in joined.functions:
        name = workspace.free_function_name(f"{name}_1")
    controls = [renames[parse_input(target).node] for target in targets]
    function = cut_function(joined, name, renamed(inputs), renamed(outputs), controls, ops)
    for position, shape in enumerate(shapes):
        recorded = function.arg_attr[position].attr[OUTPUT_SHAPES].list
        recorded.Clear()
        write_shape(shape, recorded.shape.add())

    library = message_of(joined).library
    retain(library.function, lambda each: each.signature.name not in workspace.scopes)
    library.function.append(function)
    workspace.host = pb.GraphDef(node=workspace.host.node, library=library, versions=host.versions)
    return name
