"""`infer_shapes`: the type and shape of every tensor of a graph."""

from __future__ import annotations

import functools

from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import Graph, Value, graph_on, output_dtypes
from tfmsg.models import (
    InputsLike,
    Interface,
    Model,
    Request,
    Source,
    given_ops,
    graph_message,
    graph_of,
    parts_of,
)
from tfmsg.network import Network, read_network
from tfmsg.ops import OpRegistry, type_name
from tfmsg.saved_model import default_signature
from tfmsg.shapes import Demands, Inference, Shape, infer, signature_feeds
from tfmsg.specs import TensorSpec
from tfmsg.tensors import TensorShape


class InferredShapes(dict[str, TensorSpec]):
    """The TensorSpec of each tensor, by a name such as `dense/Relu:0`.

    Attributes:
        ops_without_rule: The ops whose outputs could not be inferred, in functions too, each with
            the names of its nodes. `register_shape_rule` gives an op a rule.
    """

    ops_without_rule: dict[str, list[str]]


def infer_shapes(
    source: Source, inputs: InputsLike | None = None, *, ops: OpRegistry | None = None
) -> InferredShapes:
    """Return the type and shape of every tensor of a graph.

    Inference goes through calls, branches and loops. Shapes recorded in the file, such as
    `_output_shapes`, refine the result as long as they are still valid.

    Args:
        source: A model, a graph or a function, in any form.
        inputs: The shapes of tensors that are fed, such as `{"x": [1, 224, 224, 3]}`. They are
            named as for `select`. A value may also be a TensorSpec, an array, or
            text such as `"float32[?,3]"`.
        ops: A registry with any custom ops that the source does not declare itself.

    Raises:
        InvalidArgumentError: A node cannot take the shapes that it gets.
        NotFoundError: The graph has no such input.

    >>> g = Graph()
    >>> x = g.add("Placeholder", dtype="float32", shape=[None, 7, 7], name="x")
    >>> _ = g.add("Reshape", x, [-1, 49], name="flat")
    >>> infer_shapes(g, {"x": [8, 7, 7]})["flat:0"]
    TensorSpec([8, 49], 'float32')
    """
    request, parts = Request.of(inputs=inputs), parts_of(source).for_shapes
    ops = parts.op_registry(given_ops(source, ops))
    # A function's body is used as it is, because its callees are in its own library.
    if isinstance(source, Graph) and source.name is not None:
        graph = source
    elif parts.kind == "FunctionDef":
        graph = graph_on(parts.root, ops)
    # Looking up the named inputs may inline the graph's function calls, so work on a copy.
    elif request.inputs and parts.library.function:
        graph = graph_of(Model(parts), ops)
    else:
        graph = graph_on(graph_message(parts), ops)
    fed = signature_feeds(graph, parts.signatures.values())
    if request.inputs:
        key = default_signature(list(parts.signatures))
        fed |= given_shapes(Interface(graph, parts, key, request, keep=graph))
    inference = infer(graph, fed)
    if found := inference.contradiction():
        raise found.error()
    return _listed(inference)


def network_of(
    interface: Interface, *, for_counting: bool = False, inside: tuple[str, ...] = ()
) -> Network:
    """Group the nodes between a graph's chosen inputs and outputs into a Network of layers."""
    outputs = {key: end for key, end in interface.outputs.items() if isinstance(end, Value)}
    inputs = interface.inputs if interface.graph.name is None else {}
    names = {
        key if key in interface.keys else value.name.removesuffix(":0"): value
        for key, value in inputs.items()
    }
    shapes = given_shapes(interface)
    return read_network(
        interface.graph, names, outputs, shapes, for_counting=for_counting, inside=inside
    )


def given_shapes(interface: Interface) -> dict[Value, TensorShape]:
    """Return the shape of each input that the caller named: the given one, or else the inferred."""
    own = functools.cache(lambda: infer(interface.graph))
    shapes = {}
    for key, (dtype, shape) in interface.specs.items():
        value = interface.inputs[key]
        if dtype is not None and value.dtype not in (None, dtype):
            actual, given = type_name(value.dtype or 0), type_name(dtype)
            raise InvalidArgumentError(f"the input {value.name!r} is {actual}, not {given}")
        if dtype is not None and shape is None:
            raise InvalidArgumentError(f"give a shape for the input {value.name!r}, as in [1, 3]")
        shapes[value] = own().shape(value) if shape is None else shape
    return shapes


def _listed(inference: Inference) -> InferredShapes:
    """Collect the TensorSpec of every tensor, and the ops that have no shape rule."""
    graph, result, demands = inference.graph, InferredShapes(), Demands(inference)
    # Tensors can share TensorSpecs, which are immutable. A model has few distinct ones.
    spec = functools.cache(TensorSpec)

    @functools.cache
    def spec_of(shape: Shape, dtype: int) -> TensorSpec:
        return spec(demands.dims(shape), dtype)

    for node in (*(value.producer for value in graph.arguments), *graph):
        for value, dtype in output_dtypes(node):
            fact = inference.fact(value)
            shape = demands.ranked(fact) if fact.shape is None else fact.shape
            result[value.name] = spec_of(shape, dtype)
    names: dict[str, dict[str, None]] = {}
    for each in inference.walk():
        for node in each.without_rule:
            names.setdefault(node.op, {})[node.name] = None
    result.ops_without_rule = {op: list(names[op]) for op in sorted(names)}
    return result
