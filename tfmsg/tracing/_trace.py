"""Tracing a whole Python function: its parameters become arguments, and its results outputs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any, NamedTuple

from tfmsg import messages
from tfmsg._wording import brief
from tfmsg.errors import Error, WrongTypeError
from tfmsg.graph import (
    FIRST_WITH_FUNCTIONS,
    PRODUCER,
    Graph,
    Node,
    Value,
    drop_unused_functions,
    message_of,
    unchecked,
)
from tfmsg.ops import OpRegistry, UniqueNames, to_arg_name, to_node_name
from tfmsg.schema import pb
from tfmsg.specs import (
    Arguments,
    Structure,
    TensorSpec,
    TypeSpec,
    decode_structure,
    encode_structure,
    function_spec,
    python_signature,
    spec_of,
    tensor_paths,
)
from tfmsg.tracing._scope import Scope, Workspace
from tfmsg.tracing._structures import (
    Path,
    component_specs,
    from_tensors,
    map_leaves,
    specs_of,
    tensors_in,
)


class Traced(NamedTuple):
    """What tracing made of a Python function.

    Attributes:
        name: The name of its FunctionDef.
        library: The host's library, with that function and those that it needs.
        spec: Its FunctionSpec.
        arguments: The specs and Python values that it was called with.
        outputs: The structure that it returned, with specs.
        objects: The objects of the model that its last arguments stand for.
        input_keys: A name for each of its other arguments.
    """

    name: str
    library: pb.FunctionDefLibrary
    spec: pb.FunctionSpec
    arguments: Arguments
    outputs: Any
    objects: list[int]
    input_keys: list[str]


def trace(
    function: Callable[..., Any],
    input_signature: Sequence[Structure] = (),
    *,
    ops: OpRegistry | None = None,
) -> Graph:
    """Call a Python function once on Values, and return the graph of what it computes.

    The graph's `inputs` are named after the specs or the parameters. Its `outputs` are named by the
    dict that the function returns, or else "output_0", "output_1" and so on.

    Args:
        function: Computes with `raw_ops`, operators, `cond`, `while_loop`, `map_fn` and calls of
            FrozenGraphs.
        input_signature: A spec, or a structure of specs, for each parameter without a default.
        ops: A registry with any custom ops that it uses.

    >>> graph = trace(lambda x: {"y": x[:, :2] * 2}, [TensorSpec([None, 3])])
    >>> graph.outputs["y"].shape
    TensorShape([None, 2])
    """
    if ops is not None and not isinstance(ops, OpRegistry):
        raise WrongTypeError(f"ops must be an OpRegistry, not {type(ops).__name__}")
    ops, versions = OpRegistry(ops), pb.VersionDef(producer=PRODUCER)
    workspace = Workspace(pb.GraphDef(versions=versions), ops)
    traced = trace_function(workspace, function, input_signature, is_saved=False)
    graph = Graph(pb.GraphDef(versions=versions, library=traced.library), ops=ops)
    _copy_body(graph.functions[traced.name], graph, traced.input_keys, _output_keys(traced.outputs))
    drop_unused_functions(graph)
    if graph.functions:
        message_of(graph).versions.min_consumer = FIRST_WITH_FUNCTIONS
    return graph


def trace_function(
    workspace: Workspace,
    function: Callable[..., Any],
    input_signature: Sequence[Any],
    *,
    is_saved: bool = True,
) -> Traced:
    """Trace a Python function into a FunctionDef, as `tf.function` would.

    With `is_saved=False`, the FunctionSpec will not be written to a model, so the function may have
    default values that a SavedModel cannot store.
    """
    if not callable(function):
        raise WrongTypeError(f"only a Python function can be traced, not {brief(function)}")
    described = function if is_saved else _without_unstorable_defaults(function)
    spec = messages.unwrap(pb.FunctionSpec, function_spec(described, input_signature))
    names, arguments = trace_arguments(spec)
    stem = to_arg_name(getattr(function, "__name__", "function").strip("<>"))
    scope = Scope(workspace, f"__inference_{stem}")
    keys = _add_arguments(scope, names, arguments)
    arguments = Arguments(
        tuple(_named(specs, name) for name, specs in zip(names, arguments.args, strict=True)),
        {name: _named(specs, name) for name, specs in arguments.kwargs.items()},
    )

    values = from_tensors(arguments, scope.graph.arguments)
    signature = inspect.signature(function)
    call = signature.bind(*values.args, **values.kwargs)
    for name, value in call.arguments.items():
        default = signature.parameters[name].default
        if default is not Parameter.empty and not tensors_in(value):
            # Pass the function's original default object, and not the copy that was decoded from
            # the FunctionSpec.
            call.arguments[name] = default
    result = scope.run(function, *call.args, **call.kwargs)
    outputs = _named(specs_of(result))
    scope.add_results(tensors_in(result))
    return Traced(scope.name, workspace.finish(), spec, arguments, outputs, [*scope.bound], keys)


def _without_unstorable_defaults(
    function: Callable[..., Any],
) -> Callable[..., Any] | inspect.Signature:
    """Return the function, or its signature if a FunctionSpec cannot store one of its defaults.

    In that signature, each such default value is replaced by None.
    """
    try:
        signature = inspect.signature(function)
    except ValueError:
        # Python cannot read this callable's signature. `function_spec` raises a clear error for
        # that later.
        return function
    parameters = dict(signature.parameters)
    unstorable = [each for each in parameters.values() if not _can_store_default(each)]
    if not unstorable:
        return function
    for parameter in unstorable:
        parameters[parameter.name] = parameter.replace(default=None)
    return signature.replace(parameters=list(parameters.values()))


def _can_store_default(parameter: Parameter) -> bool:
    if parameter.default is not Parameter.empty:
        try:
            encode_structure(parameter.default)
        except Error:
            return False
    return True


def trace_arguments(spec: pb.FunctionSpec) -> tuple[list[str], Arguments]:
    """Return the positional parameters' names, and the argument specs to trace with."""
    specs = list(decode_structure(spec.input_signature) or ())
    names, args, kwargs = [], [], {}
    for name, parameter in python_signature(spec).parameters.items():
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            continue
        value = specs.pop(0) if specs else spec_of(parameter.default)
        if parameter.kind is Parameter.KEYWORD_ONLY:
            kwargs[name] = value
        else:
            names.append(name)
            args.append(value)
    names += [f"args_{index}" for index in range(len(specs))]
    return names, Arguments((*args, *specs), kwargs)


def _named(specs: Any, *stem: str) -> Any:
    """Name each unnamed TensorSpec after its place in the structure, as TensorFlow does."""

    def name(path: Path, leaf: Any) -> Any:
        if type(leaf) is not TensorSpec or leaf.name:
            return leaf
        text = "_".join(map(str, path)).lower() or "unknown"
        text = "".join(char if char.isalnum() else "_" for char in text)
        return TensorSpec(leaf.shape, leaf.dtype, text if text[0].isalpha() else f"tensor_{text}")

    return map_leaves(name, specs, stem)


def _add_arguments(scope: Scope, names: list[str], arguments: Arguments) -> list[str]:
    """Add a function argument for each tensor in the nested `arguments`; return their names."""
    keys: list[str] = []
    unique = UniqueNames()

    def add(path: Path, leaf: Any) -> None:
        if not isinstance(leaf, TensorSpec | TypeSpec):
            return
        for spec in component_specs(leaf):
            key = unique.take(spec.name or "_".join(map(str, path)))
            scope.add_argument(key, pb.OpDef.ArgDef(type=spec.dtype), spec.shape)
            scope.proto.arg_attr[len(keys)].attr["_user_specified_name"].s = key.encode()
            keys.append(key)

    for name, specs in [
        *zip(names, arguments.args, strict=True),
        *sorted(arguments.kwargs.items()),
    ]:
        map_leaves(add, specs, (name,))
    return keys


def _output_keys(outputs: Any) -> list[str]:
    """Return a name for each tensor in a function's nested result: a dict key or `output_0`."""
    keys: list[str] = []
    unique = UniqueNames()

    def add(path: Path, leaf: Any) -> None:
        for _ in tensor_paths(leaf):
            stem = "_".join(map(str, path)) if isinstance(outputs, dict) else f"output_{len(keys)}"
            keys.append(unique.take(stem))

    map_leaves(add, outputs)
    return keys


def _copy_body(body: Graph, graph: Graph, input_keys: list[str], output_keys: list[str]) -> None:
    """Copy a function's nodes into an empty graph, between Placeholders and named outputs."""
    copies: dict[Node, Node] = {}
    ends = UniqueNames()
    for key, argument in zip(input_keys, body.arguments, strict=True):
        name = ends.take(to_node_name(key))
        node = graph.add("Placeholder", dtype=argument.dtype, shape=argument.shape, name=name)
        copies[argument.producer], graph.inputs[key] = node, node.outputs[0]
    # Each result comes from its own Identity. Copy those nodes first, so that they can be named
    # after the output keys before other nodes take those names.
    for key, result in zip(output_keys, body.results, strict=True):
        node = result.producer
        copies[node] = unchecked.add(graph, node.proto, name=ends.take(to_node_name(key)))
    for node in body:
        if node not in copies:
            copies[node] = unchecked.add(graph, node.proto)

    def copied(value: Value) -> Value:
        return unchecked.same_output(copies[value.producer], value)

    for node in body:
        waits_for = [copies[other] for other in node.control_inputs]
        unchecked.set_inputs(copies[node], map(copied, node.inputs), waits_for)
    graph.outputs.update(zip(output_keys, map(copied, body.results), strict=True))
    if output_keys:
        graph.cleanup()
