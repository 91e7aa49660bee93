"""From a graph back to a FunctionDef: instantiation in reverse."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from tfmsg._wording import within
from tfmsg.errors import Error, InvalidArgumentError, NotFoundError, WrongTypeError
from tfmsg.functions._attr_uses import INTS_ON_DEVICE
from tfmsg.graph import (
    OUTPUT_SHAPES,
    Graph,
    Node,
    Value,
    advice,
    find_output,
    graph_on,
    message_of,
    reorder,
    require_op,
    spelling,
    unchecked,
    upstream,
)
from tfmsg.messages import MessageLite, NodeDef, is_message, unwrap
from tfmsg.ops import (
    ARG_OPS,
    PLACEHOLDER_OPS,
    RETURN_OPS,
    Ops,
    UniqueNames,
    as_names,
    describe_node,
    is_arg_name,
    parse_input,
    to_arg_name,
)
from tfmsg.schema import pb

Tensors: TypeAlias = str | Iterable[str] | Mapping[str, str]


class _Endpoint(NamedTuple):
    """An input or an output of the function."""

    value: Value
    name: str
    # True if the caller chose `name`. Otherwise it is a node's name, to derive an arg name from.
    is_named: bool = False


def cut_function(
    source: Any,
    name: str,
    inputs: Tensors | None,
    outputs: Tensors | None,
    control_outputs: str | Iterable[str],
    ops: Ops,
    finder: Callable[[Graph], Callable[[str, bool], Value]] | None = None,
) -> pb.FunctionDef:
    """Return the part of a graph between `inputs` and `outputs` as a FunctionDef.

    `name` may equal the name of an op, since a function read from a file can have such a name.
    `finder` takes the graph, and returns a function that looks up tensors by names other than node
    names, such as signature keys.
    """
    try:
        graph = _read(source, ops)
        if finder is not None:
            find = finder(graph)
            inputs, outputs = (
                _resolve_names(find, inputs, True),
                _resolve_names(find, outputs, False),
            )
        args = _marked_endpoints(graph, ARG_OPS) if inputs is None else _endpoints(graph, inputs)
        results = (
            _marked_endpoints(graph, RETURN_OPS) if outputs is None else _endpoints(graph, outputs)
        )
        targets = [_node(graph, name.removeprefix("^")) for name in _names(control_outputs)]
        markers = graph.find(ARG_OPS | RETURN_OPS)
        is_instantiation = hasattr(source, "_control_outputs")
        # A function without arguments or results has no `_Arg` or `_Retval` nodes, so also test
        # whether the source is an InstantiationResult.
        was_function = bool(markers) or is_instantiation
        if outputs is None and not (was_function or targets):
            raise InvalidArgumentError("the graph has no _Retval nodes, so name its outputs")
        if was_function and inputs is None and outputs is None:
            nodes = [node for node in graph if node.op not in ARG_OPS | RETURN_OPS]
            if is_instantiation:
                effects = [graph[name] for name in source._control_outputs() if name in graph]
                targets = list(dict.fromkeys([*targets, *effects]))
        else:
            args, nodes = _cut(
                graph, args if args or inputs is not None else None, results, targets
            )
        function = pb.FunctionDef(signature=pb.OpDef(name=name))
        _declare_inputs(function, args, nodes)
        _write_body(
            graph_on(function, lambda op: require_op(graph, op)), args, nodes, results, targets
        )
        function.signature.is_stateful = any(require_op(graph, n.op).is_stateful for n in nodes)
        if any(node.op.startswith("_Device") for node in markers):
            function.attr[INTS_ON_DEVICE].b = True
    except Error as error:
        raise within(f"function {name!r}", error) from None
    return function


def _resolve_names(
    find: Callable[[str, bool], Value], tensors: Tensors | None, as_input: bool
) -> Tensors | None:
    """Replace each name by its tensor's full name. An unknown name stays, to be reported later."""

    def whole(name: str) -> str:
        try:
            return name if name.startswith("^") else find(name, as_input).name
        except NotFoundError:
            return name

    if isinstance(tensors, Mapping):
        return dict(zip(tensors, map(whole, _names(tensors.values())), strict=True))
    return None if tensors is None else [whole(name) for name in _names(tensors)]


def _read(source: Any, ops: Ops) -> Graph:
    """Return the source as a Graph. It may share the source's message, so do not change it."""
    if isinstance(source, Graph) and source.name is None:
        message_of(source)
        return source
    if is_message(pb.GraphDef, source):
        return graph_on(unwrap(pb.GraphDef, source), ops)
    nodes = source.nodes() if callable(getattr(source, "nodes", None)) else source
    # tfmsg's JavaCPP-style messages are all iterable, since each can act as an array. So being
    # iterable does not prove that `nodes` is a list of nodes: test its class too.
    is_other = isinstance(nodes, MessageLite | Graph | str | bytes) and not isinstance(
        nodes, NodeDef
    )
    if is_other or not isinstance(nodes, Iterable):
        raise WrongTypeError(
            "expected a GraphDef, an InstantiationResult or a list of nodes, "
            f"not {type(source).__name__}"
        )
    return graph_on(pb.GraphDef(node=[unwrap(pb.NodeDef, node) for node in nodes]), ops)


def _names(names: object) -> list[str]:
    if not isinstance(names, Iterable):
        raise WrongTypeError(f"expected names of nodes or tensors, not {type(names).__name__}")
    return as_names(names, "the inputs and outputs")


def _node(graph: Graph, name: str) -> Node:
    if name not in graph:
        raise InvalidArgumentError(f"the graph has no node {name!r}.{advice(graph, name)}")
    return graph[name]


def _value(graph: Graph, name: str) -> Value:
    tensor = parse_input(name)
    if tensor.is_control:
        raise InvalidArgumentError(f"{name!r} is not a tensor; see control_outputs")
    _check_op(node := _node(graph, tensor.node))
    if (value := find_output(node, tensor.port)).dtype is None:
        raise InvalidArgumentError(
            f"{describe_node(node.name, node.op)} lacks an attr for its type"
        )
    return value


def _check_op(node: Node) -> None:
    try:
        require_op(node.graph, node.op)
    except Error as error:
        raise within(f"node {node.name!r}", error) from None


def _check_inputs(node: Node) -> None:
    try:
        for name in node.proto.input:
            if name.startswith("^"):
                _node(node.graph, parse_input(name).node)
            else:
                _value(node.graph, name)
    except Error as error:
        raise within(describe_node(node.name, node.op), error) from None


def _endpoints(graph: Graph, tensors: Tensors) -> list[_Endpoint]:
    if isinstance(tensors, Mapping):
        pairs = zip(_names(tensors.values()), _names(tensors), strict=True)
        return [_Endpoint(_value(graph, tensor), name, is_named=True) for tensor, name in pairs]
    values = [_value(graph, tensor) for tensor in _names(tensors)]
    return [_Endpoint(value, value.producer.name) for value in values]


def _marked_endpoints(graph: Graph, ops: frozenset[str]) -> list[_Endpoint]:
    """Return the inputs or outputs that `_Arg` or `_Retval` nodes mark, ordered by index."""
    nodes = graph.find(ops)
    by_index = {node.attrs.get("index"): node for node in nodes}
    if by_index.keys() != set(range(len(nodes))):
        raise InvalidArgumentError(
            f"the index attrs of the {min(ops, key=len)} nodes must run from 0 to {len(nodes) - 1}"
        )
    nodes = [by_index[index] for index in range(len(nodes))]
    if ops == ARG_OPS:
        return _endpoints(graph, [node.name for node in nodes])
    for node in nodes:
        _check_inputs(node)
        if len(node.inputs) != 1:
            raise InvalidArgumentError(f"{describe_node(node.name, node.op)} must have one input")
    return [_Endpoint(node.inputs[0], node.name.replace("_RetVal", "")) for node in nodes]


def _cut(
    graph: Graph, args: list[_Endpoint] | None, results: list[_Endpoint], targets: list[Node]
) -> tuple[list[_Endpoint], list[Node]]:
    """Return the function's inputs, and the nodes that `results` and `targets` need.

    If `args` is None, the inputs are the Placeholders among those nodes.
    """
    fed = {end.value for end in args or ()}
    roots = [end.value.producer for end in results if end.value not in fed]
    needed = upstream([*roots, *set(targets) - {value.producer for value in fed}], fed)
    nodes = [node for node in graph if node in needed]
    unfed = [node.name for node in nodes if node.op in PLACEHOLDER_OPS | ARG_OPS]
    if args is not None and unfed:
        raise InvalidArgumentError(f"the outputs depend on {unfed}; add them to the inputs")
    body = [node for node in nodes if node.op not in PLACEHOLDER_OPS]
    return _endpoints(graph, unfed) if args is None else args, body


def _arg_names(ends: list[_Endpoint], taken: Iterable[str]) -> list[str]:
    """Return a valid, unique arg name for each endpoint. Names that the caller chose are kept."""
    names = UniqueNames(taken)
    for end in ends:
        if end.is_named and not is_arg_name(end.name):
            raise InvalidArgumentError(f"an arg's name must be like 'x_1', unlike {end.name!r}")
        if end.is_named and names.take(end.name) != end.name:
            raise InvalidArgumentError(f"a node or an input is already named {end.name!r}")
    return [end.name if end.is_named else names.take(to_arg_name(end.name)) for end in ends]


def _declare_inputs(function: pb.FunctionDef, args: list[_Endpoint], nodes: list[Node]) -> None:
    seen = set()
    names = _arg_names(args, [node.name for node in nodes])
    for position, ((value, _, _), name) in enumerate(zip(args, names, strict=True)):
        if value in seen:
            raise InvalidArgumentError(f"{spelling(value)!r} is among the inputs twice")
        seen.add(value)
        node = value.producer.proto
        is_ref = value.is_reference and node.op in ARG_OPS
        function.signature.input_arg.add(name=name, type=value.dtype, is_ref=is_ref)
        if node.op in ARG_OPS | PLACEHOLDER_OPS:
            _write_arg_attrs(function, position, node)


def _write_arg_attrs(function: pb.FunctionDef, position: int, node: pb.NodeDef) -> None:
    """Copy the shape and the internal attrs of an input node to the function's `arg_attr`."""
    for name, value in node.attr.items():
        if name == "_resource_arg_unique_id":
            function.resource_arg_unique_id[position] = value.i % 2**32
        elif name.startswith("_"):
            function.arg_attr[position].attr[name].CopyFrom(value)
    if "shape" in node.attr and OUTPUT_SHAPES not in node.attr:
        function.arg_attr[position].attr[OUTPUT_SHAPES].list.shape.append(node.attr["shape"].shape)


def _write_body(
    body: Graph,
    args: list[_Endpoint],
    nodes: list[Node],
    results: list[_Endpoint],
    targets: list[Node],
) -> None:
    """Copy `nodes` into the function's body, and connect its arguments and results."""
    fed = {end.value: argument for end, argument in zip(args, body.arguments, strict=True)}
    copies = {node: unchecked.add(body, node.proto) for node in nodes}
    # A control edge from a node that an argument replaced now comes from that argument.
    stand_ins = {old.producer: new.producer for old, new in reversed(fed.items())} | copies

    def inside(value: Value) -> Value:
        return (
            fed[value] if value in fed else unchecked.same_output(stand_ins[value.producer], value)
        )

    for node, copy in copies.items():
        _check_inputs(node)
        _check_op(node)
        waits_for = [stand_ins[other] for other in node.control_inputs if other in stand_ins]
        unchecked.set_inputs(copy, map(inside, node.inputs), waits_for)
    reorder(body, copies.values())
    names = _arg_names(results, [argument.producer.name for argument in body.arguments])
    for end, name in zip(results, names, strict=True):
        body.add_result(name, inside(end.value))
    for node in targets:
        if node not in copies:
            raise InvalidArgumentError(f"control output {node.name!r} is an input, not in the body")
    body.control_outputs = [copies[node] for node in targets]
    message_of(body)
