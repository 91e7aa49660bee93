"""Building the messages and weights of `model.json` from a converted graph.

- All weights share one namespace with every node, so the nodes of functions get unique names.
- A Const keeps its type and its shape, and its value becomes a weight of 32 bits.
- Every attr is written, since the runtime's defaults are not TensorFlow's.
- In a function, the runtime counts a node's outputs through all of its op's output args.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tfmsg.errors import DataLossError, Error
from tfmsg.formats import TfjsWeight
from tfmsg.graph import Graph, Node, Value, message_of, unchecked
from tfmsg.ops import IDENTITY_OPS, RESHAPE_OPS, SLICE_OPS, STEP_OPS, UniqueNames, to_node_name
from tfmsg.passes import Constants
from tfmsg.schema import pb
from tfmsg.tensors import TensorShape, write_shape
from tfmsg.transforms._tfjs._flow import IF_OPS, functions_of
from tfmsg.transforms._tfjs._runtime import RUNTIME_TYPES, UNNAMED_TYPES

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Ops such as Floor, whose result can jump when an input changes slightly. The constants that feed
# them are not quantized.
_EXACT_OPS = STEP_OPS | {"FloorMod", "LowerBound", "UpperBound"}
# These ops pass elements of their input on unchanged.
_PASSING_OPS = IDENTITY_OPS | RESHAPE_OPS | SLICE_OPS | {"Enter", "Switch", "Tile", "Transpose"}
_PASSING_OPS |= {"Gather", "GatherNd", "GatherV2", "Split", "SplitV", "Unpack"}


class Document:
    """The messages and the weights of a model. Building a Document renames the graphs' nodes.

    Attributes:
        inputs: The TensorFlow.js type and the shape of each input, by key.
        outputs: The same for the outputs.
    """

    def __init__(self, graph: Graph, initializer: Graph, constants: Constants) -> None:
        self._constants, self._initializer = constants, initializer
        self.signature = pb.SignatureDef()
        self.inputs = _describe(graph.inputs, self.signature.inputs)
        self.outputs = _describe(graph.outputs, self.signature.outputs)
        names = UniqueNames(node.name for node in graph)
        for body in (*graph.bodies()[1:], initializer):
            _rename_nodes(body, names, graph)
        bodies = (*graph.bodies(), initializer)
        self._weights = [node for body in bodies for node in body.find("Const")]
        self.graph, self.initializer = _spell_graph(graph), _spell_graph(initializer)

    def weights(self, quantize: str | None) -> Iterator[TfjsWeight]:
        """Read the constants one at a time."""
        for node in self._weights:
            value = node.outputs[0]
            array = self._constants.read(node) if node in self._constants.aside else value.constant
            if array is None:
                raise DataLossError(f"the constant {node.name!r} has no value")
            is_exact = not quantize or node.graph is self._initializer or _must_be_exact(value)
            narrow = _narrow(array, RUNTIME_TYPES[value.dtype])
            yield TfjsWeight(node.name, narrow, None if is_exact else quantize)


def _must_be_exact(constant: Value) -> bool:
    """Return whether a constant's elements are compared, rounded or cast to integers somewhere."""
    pending, seen = [constant], {constant}
    while pending:
        for user, position in pending.pop().uses:
            if user.op in _EXACT_OPS:
                return True
            if user.op == "Cast" and RUNTIME_TYPES[user.outputs[0].dtype] != "float32":
                return True
            if user.op in _PASSING_OPS or user.op == "Cast":
                passed = set(user.used_outputs)
            elif user.op in IF_OPS and position == 0:
                return True
            else:
                index = position - 1 if user.op in IF_OPS else position
                passed = {function.arguments[index] for function in functions_of(user)}
            pending += passed - seen
            seen |= passed
    return False


def _narrow(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Convert a constant to the type in which TensorFlow.js holds it."""
    # The only int64 values outside int32's range that get this far are slice bounds, which can be
    # clamped without changing the slice.
    if array.dtype == np.int64:
        array = np.asarray(np.clip(array, -(2**31), 2**31 - 1))
    return array if dtype == "string" else array.astype(dtype, copy=False)


def _describe(
    values: Mapping[str, Value], infos: Any
) -> dict[str, tuple[str, tuple[int | None, ...] | None]]:
    """Fill a signature's TensorInfo map, `infos`, from its input or output tensors, `values`.

    Return each key's type in TensorFlow.js, and its shape.
    """
    described = {}
    for key in sorted(values):
        value, info = values[key], infos[key]
        try:
            shape = value.shape
        except Error:
            # Shape inference can fail on a branch that never runs. Leave the shape unknown then.
            shape = TensorShape(None)
        info.name, info.dtype = value.name, UNNAMED_TYPES.get(value.dtype or 0, value.dtype)
        write_shape(shape, info.tensor_shape)
        described[key] = RUNTIME_TYPES[value.dtype], shape.dims
    return described


def _rename_nodes(body: Graph, names: UniqueNames, graph: Graph) -> None:
    """Give a body's nodes names that no other body has. A table keeps the name that it shares."""
    own = {*(node.name for node in body), *body.inputs}
    for node in body:
        if body.name is None and node.op.startswith("HashTable") and node.name in graph:
            continue
        name = names.take(node.name)
        while name != node.name and name in own:
            name = names.take(node.name)
        if name != node.name:
            unchecked.set_name(node, to_node_name(name))


def _spell_graph(graph: Graph) -> pb.GraphDef:
    source = message_of(graph)
    message = pb.GraphDef(versions=source.versions, node=map(_spell_node, graph))
    for body in graph.bodies()[1:]:
        original = message_of(body)
        function = message.library.function.add(signature=original.signature, ret=original.ret)
        function.node_def.extend(map(_spell_node, body))
        for arg in (*function.signature.input_arg, *function.signature.output_arg):
            arg.type = UNNAMED_TYPES.get(arg.type, arg.type)
            arg.ClearField("handle_data")
            arg.ClearField("experimental_full_type")
    return message


def _spell_node(node: Node) -> pb.NodeDef:
    """Return a node's message with every attr written out, and a Const without its value."""
    # TensorFlow.js takes an `If` for a plain op, and frees its tensors too early.
    op = "StatelessIf" if node.op == "If" else node.op
    proto, given = pb.NodeDef(name=node.name, op=op, input=node.proto.input), node.proto.attr
    for position, value in enumerate(node.inputs):
        if value.port and not proto.input[position].endswith(f":{value.port}"):
            proto.input[position] = value.name
    declared = node.op_def.attr if node.op_def else []
    for attr in declared:
        if node.op == "Const" and attr.name == "value":
            tensor = proto.attr["value"].tensor
            tensor.dtype = UNNAMED_TYPES.get(given["dtype"].type, given["dtype"].type)
            write_shape(node.outputs[0].shape, tensor.tensor_shape)
            continue
        written = proto.attr[attr.name]
        written.CopyFrom(given.get(attr.name, attr.default_value))
        if attr.type == "type":
            written.type = UNNAMED_TYPES.get(written.type, written.type)
        elif attr.type == "list(type)":
            written.list.type[:] = [UNNAMED_TYPES.get(each, each) for each in written.list.type]
    if op.startswith("Placeholder"):  # In old graphs, an empty shape means an unknown one.
        proto.attr["shape"].Clear()
        write_shape(node.outputs[0].shape, proto.attr["shape"].shape)
    return proto
