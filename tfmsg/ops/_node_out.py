"""One output of a node, as NodeDefBuilder takes it."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple, Self, overload

from tfmsg.errors import FailedPreconditionError, OutOfRangeError, WrongTypeError
from tfmsg.messages import Block, Pointer
from tfmsg.ops._inputs import MAX_INDEX
from tfmsg.ops._names import as_text
from tfmsg.schema import DataType
from tfmsg.tensors import DataTypeLike, as_data_type
from tfmsg.wire import StringLike

_UNSET: Any = object()


class OutputRef(NamedTuple):
    node: str = ""
    port: int = 0
    data_type: DataType = DataType.DT_INVALID


def make_output_ref(node: object, index: Any, data_type: Any) -> OutputRef:
    return OutputRef(as_text("a node's name", node), checked_index(index), as_data_type(data_type))


def checked_index(index: Any) -> int:
    if isinstance(index, bool | DataType) or not isinstance(index, int | Integral):
        raise WrongTypeError(f"an output's index must be an int, not {type(index).__name__}")
    if not -MAX_INDEX - 1 <= int(index) <= MAX_INDEX:
        raise OutOfRangeError("an output's index must fit in 32 bits")
    return int(index)


def output_ref_of(out: NodeOut) -> OutputRef:
    """Return a NodeOut's node name, output index and dtype.

    For a JavaCPP-style array of NodeOuts, use the element at its current position.
    """
    return out._source()


def is_array(out: NodeOut) -> bool:
    """Return whether a NodeOut was made as an array, by `NodeOut(n)`."""
    return out._is_array()


class _SharedOutput:
    """The mutable state that a NodeOut shares with its aliases. `source` is None once closed."""

    __slots__ = ("source",)

    def __init__(self, source: OutputRef) -> None:
        self.source: OutputRef | None = source


class NodeOut(Pointer[_SharedOutput]):
    """One output of a node, as `NodeDefBuilder.Input` takes it.

    Each getter is also a setter that returns self. `NodeOut()` is empty, `NodeOut(other)` copies,
    `NodeOut(8)` is an array, and `NodeOut.cast(other)` is an alias.

    Args:
        node: The node's name.
        index: The output's index.
        data_type: The output's type.

    >>> out = NodeOut("split", 0, "float32")
    >>> out.index(1).data_type("int32")
    NodeOut('split', 1, DT_INT32)
    """

    __slots__ = ()

    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, size_or_other: int | NodeOut, /) -> None: ...
    @overload
    def __init__(self, node: StringLike, index: int, data_type: DataTypeLike) -> None: ...
    def __init__(self, node: Any = _UNSET, index: Any = _UNSET, data_type: Any = _UNSET) -> None:
        given = [value is not _UNSET for value in (node, index, data_type)]
        if all(given):
            self._target = _SharedOutput(make_output_ref(node, index, data_type))
        elif not any(given):
            self._target = _SharedOutput(OutputRef())
        elif any(given[1:]) or isinstance(node, StringLike):
            raise WrongTypeError("NodeOut needs all three of node, index and data_type")
        elif isinstance(node, NodeOut):
            self._target = _SharedOutput(node._source())
        else:
            self._allocate(node, lambda _: _SharedOutput(OutputRef()))

    def _source(self) -> OutputRef:
        source = self._target.source
        if source is None:
            raise FailedPreconditionError("this NodeOut was closed")
        return source

    def _free(self, block: Block[_SharedOutput]) -> None:
        for element in block.elements.values():
            element.source = None

    def _assign(self, source: OutputRef) -> Self:
        self._source()  # This call raises if the NodeOut has been closed.
        self._target.source = source
        return self

    def Reset(self, node: StringLike, index: int, data_type: DataTypeLike) -> None:
        """Set `node`, `index` and `data_type` at once."""
        self._assign(make_output_ref(node, index, data_type))

    @overload
    def node(self, /) -> str: ...
    @overload
    def node(self, node: StringLike, /) -> Self: ...
    def node(self, node: Any = _UNSET, /) -> str | Self:
        """Return the node's name, or set it to `node` and return self."""
        old = self._source()
        return old.node if node is _UNSET else self._assign(make_output_ref(node, *old[1:]))

    @overload
    def index(self, /) -> int: ...
    @overload
    def index(self, index: int, /) -> Self: ...
    def index(self, index: Any = _UNSET, /) -> int | Self:
        """Return the output's index, or set it to `index` and return self."""
        old = self._source()
        if index is _UNSET:
            return old.port
        return self._assign(old._replace(port=checked_index(index)))

    @overload
    def data_type(self, /) -> DataType: ...
    @overload
    def data_type(self, data_type: DataTypeLike, /) -> Self: ...
    def data_type(self, data_type: Any = _UNSET, /) -> DataType | Self:
        """Return the output's type, or set it to `data_type` and return self."""
        old = self._source()
        if data_type is _UNSET:
            return old.data_type
        return self._assign(old._replace(data_type=as_data_type(data_type)))

    def put(self, other: NodeOut, /) -> Self:
        if not isinstance(other, NodeOut):
            raise WrongTypeError(f"expected a NodeOut, not {type(other).__name__}")
        return self._assign(other._source())

    def _is_array(self) -> bool:
        return self._cursor().is_array

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, NodeOut):
            return NotImplemented
        if self.isNull() or other.isNull():
            return self.isNull() and other.isNull()
        return self._source() == other._source()

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Copy or pickle only the current element, as `NodeOut(other)` does."""
        return type(self), tuple(self._source())

    def __repr__(self) -> str:
        if self.isNull():
            return "<null NodeOut>"
        node, index, data_type = self._source()
        return f"NodeOut({node!r}, {index}, {data_type.name})"
