"""The values that a FunctionBuilder returns for tensors, and the `"$T"` placeholders it accepts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tfmsg._wording import brief, suggestion
from tfmsg.errors import InvalidArgumentError, NotFoundError, OutOfRangeError, WrongTypeError
from tfmsg.graph import Node, Value, named_values
from tfmsg.ops import (
    AttrPlaceholder,
    FunctionRef,
    OpenType,
    as_text,
    attrs_of,
    base_type,
    checked_index,
    known_type,
)
from tfmsg.schema import DataType, pb


class BodyValue:
    """A tensor or a list of tensors in a FunctionBuilder. A list can be indexed.

    Attributes:
        name: How a node's input names it.
        dtype: Its data type, or the function's attr that gives it. None for a list of mixed types.
        dtypes: The types of such a list, or the function's attr that gives them.
        length: A list's length, or the attr that gives it. None if `dtypes` is an attr.
    """

    __slots__ = ("_node", "_type", "dtype", "dtypes", "length", "name")

    def __init__(self, node: Node, name: str, kind: OpenType) -> None:
        if isinstance(kind.dtype, DataType):
            kind = kind._replace(dtype=DataType(base_type(kind.dtype)))
        self._node = node
        self._type = kind
        self.name = name
        self.dtype = kind.dtype
        self.dtypes = kind.dtypes
        if isinstance(kind.dtypes, list):
            self.dtypes = list(map(known_type, kind.dtypes))
        self.length = kind.length if kind.is_list else None

    @property
    def node_name(self) -> str:
        """The name of the node or the argument that it comes from."""
        return self._node.name

    @property
    def is_list(self) -> bool:
        """Whether it is a list of tensors."""
        return self._type.is_list

    @property
    def type_spec(self) -> str:
        """Its type as text, such as `float32`, `$N * $T` or `[int32, bool]`."""
        return str(self._type)

    def may_be(self, declared: BodyValue) -> bool:
        """Return False if this value is known to have another type than `declared`."""
        if self.is_list != declared.is_list:
            return False
        return self.dtype is None or declared.dtype in (None, self.dtype)

    def __getitem__(self, index: int) -> BodyValue:
        if not self.is_list:
            raise WrongTypeError(f"{self.name!r} is one tensor, not a list of them")
        index = checked_index(index)
        if isinstance(self.length, int):
            if not -self.length <= index < self.length:
                raise OutOfRangeError(f"{self!r} has no element {index}")
            index %= self.length
        elif index < 0:
            raise OutOfRangeError(f"the length of {self.name!r} is open, so count from its start")
        return BodyValue(self._node, f"{self.name}:{index}", self._type.element(index))

    def __iter__(self) -> Iterator[BodyValue]:
        if not isinstance(self.length, int):
            raise WrongTypeError(f"{self!r} is not a list of known length")
        return map(self.__getitem__, range(self.length))

    def __repr__(self) -> str:
        return f"<{self.name}: {self.type_spec}>"

    def _in_graph(self) -> Value:
        """Return the Value in the builder's Graph that stands for this tensor or whole list."""
        return named_values(self._node, self.name.partition(":")[2], whole=self.is_list)[0]


class BodyOutputs:
    """The outputs of a node whose op has several, or none. Index by position or name, or unpack."""

    __slots__ = ("_node", "_values", "node_name")

    def __init__(self, node: Node, values: dict[str, BodyValue]) -> None:
        self._node, self._values, self.node_name = node, values, node.name

    def __getitem__(self, key: int | str) -> BodyValue:
        if isinstance(key, str):
            if key not in self._values:
                hint = suggestion(key, list(self._values))
                raise NotFoundError(f"{self!r} has no output {key!r}.{hint}")
            return self._values[key]
        if not isinstance(key, int) or not -len(self) <= key < len(self):
            raise OutOfRangeError(f"{self!r} has no output {brief(key)}")
        return list(self)[key]

    def __iter__(self) -> Iterator[BodyValue]:
        return iter(self._values.values())

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<node {self.node_name!r} with outputs ({', '.join(self._values)})>"


def resolve_placeholders(value: Any, function: pb.OpDef, declared: str | None = None) -> Any:
    """Convert each string like `"$T"` in an attr value to a reference to the function's attr T.

    The reference is an AttrPlaceholder. Raise if the function does not declare that attr.
    """
    if isinstance(value, str) and value.startswith("$"):
        value = AttrPlaceholder(value[1:])
    if isinstance(value, AttrPlaceholder):
        types = {attr.name: attr.type for attr in function.attr}
        if as_text("a placeholder's name", value.name) not in types:
            hint = suggestion(value.name, types)
            raise InvalidArgumentError(f"the function has no attr {value.name!r}.{hint}")
        if declared not in (None, types[value.name]):
            raise InvalidArgumentError(
                f"expected {declared}, but ${value.name} is {types[value.name]}"
            )
    elif isinstance(value, FunctionRef):
        attrs = attrs_of(value).items()
        return FunctionRef(value.name, {k: resolve_placeholders(v, function) for k, v in attrs})
    elif _is_list(value):
        # A list within a list is a shape or a tensor, and cannot contain a reference like "$T".
        value = [each if _is_list(each) else resolve_placeholders(each, function) for each in value]
        if any(isinstance(element, AttrPlaceholder) for element in value):
            raise InvalidArgumentError("a placeholder can stand for a list, but not be in one")
    return value


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) and not isinstance(value, FunctionRef | AttrPlaceholder)
