"""A tensor of a graph: one output of a node, or an argument of a function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmsg import tensors
from tfmsg._wording import within
from tfmsg.errors import Error, FailedPreconditionError
from tfmsg.graph import _edits, unchecked
from tfmsg.graph._operators import Operators
from tfmsg.graph._recorded import forget_shapes, forget_values
from tfmsg.ops import OpenType, base_type, describe_node, is_ref
from tfmsg.schema import DataType, pb
from tfmsg.tensors import TensorShape

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from tfmsg.graph._node import Node


class Use(NamedTuple):
    """A place where a value is used: `node.inputs[position]`."""

    node: Node
    position: int


class Value(Operators):
    """A tensor, which knows the node that makes it and the nodes that use it.

    Get one from `node.outputs`, `node.inputs` or `graph.value(name)`. A tensor is always the same
    object, so compare values with `is`.

    Arithmetic, `<`, `@` and NumPy's indexing add nodes, and give new values. In a `match`
    statement, `Value("Transpose", [x, Value("Const") as p])` matches its `op` and its `inputs`,
    and a third pattern its `attrs`.
    """

    __slots__ = ("_key", "_producer", "_uses")
    __match_args__ = ("op", "inputs", "attrs")

    def __init__(self, producer: Node, key: int | str) -> None:
        self._producer = producer
        # The output's port number. If the op is unknown, it may be the text after the node's name
        # in an input string, such as `output:0`.
        self._key = key
        self._uses: dict[tuple[Node, int], None] = {}

    @property
    def name(self) -> str:
        """The name by which TensorFlow feeds and fetches it, such as `split:1`."""
        return f"{self._producer._name}:{self._key}".removesuffix(":")

    @property
    def producer(self) -> Node:
        """The node that outputs this value. For a function's argument, it is an `_Arg` node."""
        return self._producer

    @property
    def op(self) -> str:
        """The producer's op, such as `TopKV2`. Any output but the first adds its port: `TopKV2:1`.

        So a pattern for an op's main result never matches another of its outputs by accident.
        """
        op = self._producer._op
        return op if self._key in (0, "") else f"{op}:{self._key}"

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The input values of the node that produces this value."""
        return tuple(self._producer._inputs)

    @property
    def attrs(self) -> Mapping[str, Any]:
        """Its producer's attrs, with the op's defaults. Strings come as bytes."""
        return self._producer.attrs

    @property
    def port(self) -> int | None:
        """The value's index among its node's outputs. None in a function if the op is unknown."""
        return self._key if isinstance(self._key, int) else None

    @property
    def uses(self) -> list[Use]:
        """The node inputs that read this value. Returning it counts as an input of a `_Retval`."""
        return [Use(*use) for use in self._uses]

    @property
    def consumers(self) -> list[Node]:
        """The nodes that take it as an input, each once."""
        return list(dict.fromkeys(node for node, _ in self._uses))

    @property
    def dtype(self) -> DataType | None:
        """Its data type, never a reference type. None if the op or an attr is unknown."""
        dtype = self._type.dtype
        if not isinstance(dtype, DataType):
            return None
        return DataType(base_type(dtype)) if is_ref(dtype) else dtype

    @property
    def is_reference(self) -> bool:
        """Whether it is a reference to a TensorFlow 1 variable, through which ops can write."""
        dtype = self._type.dtype
        return isinstance(dtype, int) and is_ref(dtype)

    @property
    def shape(self) -> TensorShape:
        """Its shape, as far as that can be inferred. It follows every edit.

        Reading it raises InvalidArgumentError if a node that it comes from cannot take its inputs.
        """
        return self._producer._graph._shape_of(self)

    @property
    def constant(self) -> NDArray[Any] | None:
        """The value of a Const's output as a read-only array, or None for any other tensor.

        Assign to it to change a Const's value. The data type stays, and the shape may change.
        """
        return _read_constant(self._producer)

    @constant.setter
    def constant(self, array: ArrayLike) -> None:
        _write_constant(self, array)

    def replace_all_uses_with(self, other: Value | Node) -> None:
        """Make the nodes that use this value use another.

        The nodes that `other` is computed from keep their inputs, so this also inserts a node:
        `x.replace_all_uses_with(graph.add("Neg", x))`.

        Args:
            other: A value of the same graph and type, or a node with one output.

        Raises:
            InvalidArgumentError: `other` has another type, or belongs to another graph.
        """
        _edits.replace_uses(self, self._producer._graph._own_value(other))

    @property
    def _type(self) -> OpenType:
        """The value's type as its op declares it: maybe a ref type, a list or an attr (`$T`)."""
        return self._producer._type_of(self._key)

    def __repr__(self) -> str:
        return f"<Value {self.name!r}: {self._type}>"


def _read_constant(node: Node) -> NDArray[Any] | None:
    """Return a Const's value as a read-only array, or None for any other node."""
    if node._op != "Const" or "value" not in node._proto.attr:
        return None
    try:
        array = tensors.read_tensor(node._proto.attr["value"].tensor, writable=False)
    except Error as error:
        raise within(describe_node(node._name, node._op), error) from None
    array.flags.writeable = False
    return array


def _write_constant(value: Value, array: Any) -> None:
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
