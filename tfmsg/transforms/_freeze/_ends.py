"""The inputs and outputs of a frozen graph: nodes that are named after their keys."""

from __future__ import annotations

from tfmsg.errors import InvalidArgumentError, UnimplementedError
from tfmsg.graph import OUTPUT_SHAPES, Node, Value, unchecked
from tfmsg.models import Interface, node_of
from tfmsg.ops import UniqueNames, base_type, producer, to_node_name, type_name
from tfmsg.saved_model import dense_parts
from tfmsg.schema import DataType, pb


def add_output_nodes(interface: Interface) -> None:
    """Give each output that has a key a node of its own, which can be named after that key."""
    declared = dict(dense_parts(interface.signature.outputs))
    for key, end in interface.outputs.items():
        info = declared.get(key, pb.TensorInfo())
        dtype = 0
        if isinstance(end, Value):
            dtype = end.dtype or base_type(info.dtype)
        if dtype == DataType.DT_RESOURCE:
            raise UnimplementedError(f"its output {key!r} is a resource, not a value")
        if key not in interface.keys or (isinstance(end, Value) and not dtype):
            continue
        node = unchecked.add(interface.graph, pb.NodeDef(name="output", op="NoOp"))
        if isinstance(end, Node):
            unchecked.set_inputs(node, [], [end])
            interface.outputs[key] = node
            continue
        unchecked.make_identity(node, [dtype])
        unchecked.set_inputs(node, [end])
        if info.HasField("tensor_shape") and not info.tensor_shape.unknown_rank:
            node.proto.attr[OUTPUT_SHAPES].list.shape.append(info.tensor_shape)
        interface.outputs[key] = unchecked.output(node)


def add_defaults(interface: Interface) -> None:
    """Give each input the signature's default value, which a model server would otherwise feed."""
    for key in sorted(interface.inputs.keys() & set(interface.signature.defaults)):
        if key not in interface.specs:
            _add_default(interface.inputs[key].producer, key, interface.signature.defaults[key])


def name_after_keys(interface: Interface) -> None:
    """Name the input and output nodes after their keys, and rename the nodes that clash."""
    wanted: dict[Node, str] = {}
    for side in interface.inputs, interface.outputs:
        # Keys that are valid node names go first, so that a key whose invalid characters are
        # replaced cannot take one of their names.
        for key in sorted(side, key=lambda key: to_node_name(key) != key):
            node = node_of(side[key])
            if key in interface.keys:
                stem = key.removesuffix(":0") if interface.is_bare else key
                wanted.setdefault(node, to_node_name(stem))
            elif node.name.endswith(f"/{producer(key)}"):
                wanted.setdefault(node, producer(key))
            else:
                wanted.setdefault(node, node.name)
    unique = UniqueNames()
    names = {node: unique.take(name) for node, name in wanted.items()}
    spare = UniqueNames([*(node.name for node in interface.graph), *names.values()])
    for node in interface.graph:
        if node.name in unique:
            unchecked.set_name(node, spare.take(node.name))
    for node, name in names.items():
        unchecked.set_name(node, name)


def _add_default(node: Node, key: str, value: pb.TensorProto) -> None:
    """Turn a Placeholder into a PlaceholderWithDefault of this value."""
    if node.op != "Placeholder":
        return
    if value.dtype != (dtype := unchecked.output(node).dtype):
        raise InvalidArgumentError(
            f"its input {key!r} is {type_name(dtype or 0)}, "
            f"but has a default that is {type_name(value.dtype)}"
        )
    attrs = {"dtype": pb.AttrValue(type=value.dtype), "value": pb.AttrValue(tensor=value)}
    name = f"{to_node_name(key)}/default"
    constant = unchecked.add(node.graph, pb.NodeDef(name=name, op="Const", attr=attrs))
    unchecked.set_op(node, "PlaceholderWithDefault", keep={"dtype", "shape"})
    unchecked.set_inputs(node, [unchecked.output(constant)])
    if "shape" not in node.proto.attr:
        node.proto.attr["shape"].shape.unknown_rank = True
