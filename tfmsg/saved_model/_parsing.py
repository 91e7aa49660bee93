"""Finding the nodes that parse a signature's input as tf.Example, and the features they read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tfmsg._read_only import ReadOnlyDict
from tfmsg.errors import Error
from tfmsg.graph import Graph, Node, Value, callees, graph_on, passings_of, upstream
from tfmsg.ops import BACK_EDGE_OPS, FLOW_OPS, MERGE_OPS, PARSE_OPS, RESHAPE_OPS, RETURN_OPS
from tfmsg.saved_model._features import VALUE_LISTS, FeatureSpec
from tfmsg.schema import DataType, pb
from tfmsg.specs import tensor_value
from tfmsg.tensors import TensorShape, flat_values, write_shape
from tfmsg.wire import copy_of

if TYPE_CHECKING:
    from tfmsg.saved_model._signatures import Signature

_RESHAPING_OPS = RESHAPE_OPS | {"EnsureShape", "Identity"}
# These ops pass strings on unchanged. The output of any other op may no longer be an Example.
_MOVING_OPS = frozenset(
    {*_RESHAPING_OPS, *FLOW_OPS, *MERGE_OPS, *BACK_EDGE_OPS, "PlaceholderWithDefault"}
    | {"ConcatV2", "GatherV2", "Pack", "Slice", "Split", "StridedSlice", "Unpack"}
    | {"TensorArrayReadV3", "TensorArrayScatterV3", "TensorListFromTensor", "TensorListGetItem"}
)
_ANY_LENGTH = TensorShape([None])


def with_features(signatures: list[Signature], message: pb.GraphDef) -> list[Signature]:
    """Return the signatures, with `features` for each input that is parsed as a tf.Example."""
    try:
        graph = graph_on(message)
    # The graph is damaged, so report no features. `tfmsg check` explains the damage.
    except Error:
        return signatures
    return [_with_features(signature, graph) for signature in signatures]


def _with_features(signature: Signature, graph: Graph) -> Signature:
    outputs = [name for tensor in signature.outputs.values() for name in tensor.tensors]
    inputs = dict(signature.inputs)
    for key, tensor in signature.inputs.items():
        name = tensor.name if tensor.dtype is DataType.DT_STRING else None
        if name and (features := _parsed_features(graph, name, outputs)):
            inputs[key] = tensor._replace(features=ReadOnlyDict(features))
    return signature._replace(inputs=ReadOnlyDict(inputs))


def _parsed_features(graph: Graph, tensor: str, outputs: Iterable[str]) -> dict[str, FeatureSpec]:
    """Return the features that are parsed from a tensor on the way to the outputs, by name."""
    features: dict[str, FeatureSpec] = {}
    try:
        search = _ParserSearch(graph, upstream(graph.value(name).producer for name in outputs))
        for node in search.parsers(graph.value(tensor)):
            for name, spec in search.features_of(node):
                if name not in features or spec.required:
                    features[name] = spec
    except (Error, LookupError, ValueError):
        # The graph is damaged, or the feature names are computed at run time.
        return {}
    return dict(sorted(features.items()))


class _ParserSearch:
    """Follows a tensor through the main graph's `needed` nodes, and into the functions it calls."""

    def __init__(self, graph: Graph, needed: set[Node]) -> None:
        self._main, self._needed = graph, needed
        self._calls: dict[Graph, Node] = {}
        # Maps each argument of a called function to the tensor that the caller passes for it.
        self._passed: dict[Value, Value] = {}

    def parsers(self, start: Value) -> list[Node]:
        """Return the parsing nodes that get their serialized examples from `start`."""
        found, pending, seen = [], [start], set()
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            for node, position in value.uses:
                if node.graph is self._main and node not in self._needed:
                    continue
                if node.op not in PARSE_OPS:
                    pending += self._onward(node, position)
                elif position == 0:
                    found.append(node)
        return found

    def _onward(self, node: Node, position: int) -> Iterator[Value]:
        """Yield the tensors to which a node passes on its input at `position` unchanged.

        These are outputs of ops such as Identity, or arguments and results of called functions.
        """
        if node.op in _MOVING_OPS:
            yield from node.outputs
        elif node.op == "IdentityN":
            yield node.outputs[position]
        elif node.op in RETURN_OPS and node.graph in self._calls:
            pairs = zip(node.graph.results, self._calls[node.graph].outputs, strict=False)
            yield from (output for result, output in pairs if result is node.inputs[0])
        for passing in passings_of(node):
            if position not in passing.inputs:
                continue
            given = [node.inputs[index] for index in passing.inputs]
            self._calls |= dict.fromkeys(callees(node, passing.results), node)
            for function in callees(node, passing.functions):
                arguments = function.arguments[-len(given) :]
                self._passed |= zip(arguments, given, strict=True)
                yield arguments[passing.inputs.index(position)]

    def _constant(self, value: Value) -> pb.TensorProto | None:
        """Return the tensor of a value that is a constant, perhaps reshaped or passed in."""
        seen = set()
        while value not in seen:
            seen.add(value)
            if value.producer.op in _RESHAPING_OPS:
                value = value.producer.inputs[0]
            else:
                value = self._passed.get(value, value)
        node = value.producer
        has_tensor = node.op == "Const" and "value" in node.proto.attr
        return node.proto.attr["value"].tensor if has_tensor else None

    def _keys(self, values: Iterable[Value]) -> list[bytes]:
        """Return the feature names that these constants hold."""
        keys = []
        for value in values:
            if (tensor := self._constant(value)) is None:
                raise LookupError("the graph computes the names of the features")
            keys += flat_values(tensor)
        return keys

    def features_of(self, node: Node) -> Iterator[tuple[str, FeatureSpec]]:
        """Yield the name and the spec of each feature that a parsing node reads."""
        attrs, inputs = node.attrs, list(node.inputs)
        first_default = len(inputs) - len(attrs["Tdense"])
        ragged: list[bytes] = []
        if node.op == "ParseSingleExample":
            sparse, dense = attrs["sparse_keys"], attrs["dense_keys"]
        elif node.op == "ParseExample":
            first_dense = 2 + attrs["Nsparse"]
            sparse = self._keys(inputs[2:first_dense])
            dense = self._keys(inputs[first_dense:first_default])
        else:
            sparse, dense, ragged = (self._keys([keys]) for keys in inputs[2:first_default])
        specs = [FeatureSpec("sparse", dtype, _ANY_LENGTH) for dtype in attrs["sparse_types"]]
        parts = zip(attrs["Tdense"], attrs["dense_shapes"], inputs[first_default:], strict=True)
        specs += [self._dense(*each) for each in parts]
        for dtype in attrs.get("ragged_value_types", ()):
            specs.append(FeatureSpec("ragged", dtype, _ANY_LENGTH))
        for key, spec in zip([*sparse, *dense, *ragged], specs, strict=True):
            if spec.dtype in VALUE_LISTS:
                yield key.decode(), spec

    def _dense(self, dtype: Any, shape: TensorShape, default: Value) -> FeatureSpec:
        """Return the spec of a dense feature, with its default if that is a constant."""
        tensor = self._constant(default)
        if tensor is None:
            return FeatureSpec("dense", dtype, shape)
        size = len(flat_values(tensor))
        if not size:  # An empty default marks a required feature.
            return FeatureSpec("dense", dtype, shape, required=True)
        default_shape = shape if shape.is_fully_defined() else TensorShape([])
        if tensor.dtype != dtype or size != default_shape.num_elements():
            return FeatureSpec("dense", dtype, shape)
        reshaped = copy_of(tensor)
        reshaped.tensor_shape.Clear()
        write_shape(default_shape, reshaped.tensor_shape)
        return FeatureSpec("dense", dtype, shape, default=tensor_value(reshaped))
