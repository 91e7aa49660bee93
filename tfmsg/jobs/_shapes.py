"""`infer_shapes`: the type and shape of every tensor of a graph."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from tfmsg import models
from tfmsg._wording import a
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.graph import Graph, Value, output_dtypes
from tfmsg.models import Source
from tfmsg.ops import OpRegistry, type_name
from tfmsg.saved_model import DEFAULT_SIGNATURE
from tfmsg.schema import pb
from tfmsg.shapes import Demands, Inference, Shape, infer, signature_feeds
from tfmsg.specs import SpecLike, TensorSpec, given_spec
from tfmsg.tensors import TensorShape


class InferredShapes(dict[str, TensorSpec]):
    """The TensorSpec of each tensor, by a name such as `dense/Relu:0`.

    Attributes:
        ops_without_rule: The ops whose outputs could not be inferred, in functions too, each with
            the names of its nodes. `register_shape_rule` gives an op a rule.
    """

    ops_without_rule: dict[str, list[str]]


def infer_shapes(
    source: Source, inputs: Mapping[str, SpecLike] | None = None, *, ops: OpRegistry | None = None
) -> InferredShapes:
    """Return the type and shape of every tensor of a graph.

    Inference goes through calls, branches and loops. The shapes that the file records add to it
    for as long as they hold.

    Args:
        source: A model, a graph or a function, in any form.
        inputs: The shapes of tensors that are fed, such as `{"x": [1, 224, 224, 3]}`. A key is a
            tensor's name or a signature's input. A value may also be a TensorSpec, an array, or
            text such as `"float32[?,3]"`.
        ops: A registry with any custom ops that the source does not declare itself.

    Raises:
        InvalidArgumentError: A node cannot take the shapes that it gets.
        NotFoundError: The graph has no such input.

    >>> g = models.Graph()
    >>> x = g.add("Placeholder", dtype="float32", shape=[None, 7, 7], name="x")
    >>> _ = g.add("Reshape", x, [-1, 49], name="flat")
    >>> infer_shapes(g, {"x": [8, 7, 7]})["flat:0"]
    TensorSpec([8, 49], 'float32')
    """
    if not isinstance(inputs, Mapping | None):
        raise WrongTypeError(f"inputs must map names to shapes, not be {a(type(inputs).__name__)}")
    graph, signatures = borrow_graph(source, ops)
    fed = signature_feeds(graph, signatures.values())
    for name, spec in (inputs or {}).items():
        value = _find_input(graph, signatures, name)
        fed[value] = fed_shape(value, spec)
    inference = infer(graph, fed)
    if found := inference.contradiction():
        raise found.error()
    return _listed(inference)


def borrow_graph(
    source: Source, ops: OpRegistry | None
) -> tuple[Graph, Mapping[str, pb.SignatureDef]]:
    """Return a Graph to read, without copying any weights if that can be helped."""
    if isinstance(source, Graph):
        return source if ops is None else models.Graph(source, ops=ops), {}
    parts = models.parts_of(source).for_shapes
    if not parts.has_graph or not isinstance(ops, OpRegistry | None):
        return models.Graph(source, ops=ops), {}
    return Graph(parts.graph, parts.op_registry(ops)), parts.meta_graph.signature_def


def _find_input(graph: Graph, signatures: Mapping[str, pb.SignatureDef], name: str) -> Value:
    """Return the tensor of this name, or the one that a signature takes under this key."""
    tensors = {each.inputs[name].name for each in signatures.values() if name in [*each.inputs]}
    if DEFAULT_SIGNATURE in signatures and name in [*signatures[DEFAULT_SIGNATURE].inputs]:
        tensors = {signatures[DEFAULT_SIGNATURE].inputs[name].name}
    if name in graph or not tensors - {""}:
        return graph.value(name)
    if len(tensors) > 1:
        names = " or ".join(map(repr, sorted(tensors)))
        raise InvalidArgumentError(f"several signatures have the input {name!r}; give {names}")
    return graph.value(tensors.pop())


def fed_shape(value: Value, spec: object) -> TensorShape:
    """Return the shape that a caller gave for an input, in any form."""
    dtype, shape = given_spec(spec)
    if dtype is not None and value.dtype not in (None, dtype):
        actual, given = type_name(value.dtype or 0), type_name(dtype)
        raise InvalidArgumentError(f"the input {value.name!r} is {actual}, not {given}")
    if shape is None and spec is not None:
        raise InvalidArgumentError(f"give a shape for the input {value.name!r}, as in [1, 3]")
    return TensorShape(shape)


def _listed(inference: Inference) -> InferredShapes:
    graph, result, demands = inference.graph, InferredShapes(), Demands(inference)
    spec = functools.cache(TensorSpec)  # A model has few different ones, and they cannot change.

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
