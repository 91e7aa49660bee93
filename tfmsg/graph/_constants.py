"""The values of Const nodes, as arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tfmsg import tensors
from tfmsg._wording import within
from tfmsg.errors import Error, FailedPreconditionError
from tfmsg.graph import unchecked
from tfmsg.graph._recorded import forget_shapes, forget_values
from tfmsg.ops import describe_node
from tfmsg.schema import pb

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value


def read_constant(node: Node) -> NDArray[Any] | None:
    """Return a Const's value as a read-only array, or None for any other node."""
    if node._op != "Const" or "value" not in node._proto.attr:
        return None
    try:
        array = tensors.read_tensor(node._proto.attr["value"].tensor, writable=False)
    except Error as error:
        raise within(describe_node(node._name, node._op), error) from None
    array.flags.writeable = False
    return array


def write_constant(value: Value, array: Any) -> None:
    """Give a Const another value of its data type."""
    node = value._producer._graph._own_node(value._producer)
    place = describe_node(node._name, node._op)
    if node._op != "Const":
        raise FailedPreconditionError(
            f"{place} is not a Const; replace it with one from graph.constant()"
        )
    tensor = pb.TensorProto()
    try:
        tensors.write_tensor(array, tensor, value.dtype)
    except Error as error:
        raise within(place, error) from None
    stored = node._proto.attr["value"].tensor
    if stored.tensor_shape != tensor.tensor_shape:
        forget_shapes([node])
    else:
        forget_values([value])
    stored.CopyFrom(tensor)
    unchecked.note_change(node)
