"""InstantiationResult: a function as nodes, with the types of its arguments and results."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

from tfmsg._wording import count
from tfmsg.errors import FailedPreconditionError, WrongTypeError
from tfmsg.functions._arguments import one_or_many
from tfmsg.functions._contents import Contents
from tfmsg.functions._engine._twin import Outcome
from tfmsg.functions._index import Encoded, concatenated
from tfmsg.functions._listing import listing
from tfmsg.functions._to_graph import make_runnable
from tfmsg.messages import Block, Cell, Cursor, GraphDef, NodeDef, Pointer, Unusable, unwrap, wrap
from tfmsg.ops import OpRegistry, type_name
from tfmsg.schema import pb
from tfmsg.tensors import DataTypeLike, DataTypeVector
from tfmsg.wire import OutString, fields, parse, serialize

_REPLACED = Unusable("this node is stale: its InstantiationResult was closed or got other nodes")


class _NodeArray:
    """The nodes of an encoded GraphDef, each decoded when it is first read.

    The caller may edit a decoded node, so a decoded node takes precedence over its bytes.
    """

    def __init__(self, graph: bytes) -> None:
        self._graph = graph
        self._spans = [(start, end) for _, _, _, start, end in fields(graph)]
        # A bound method would make a reference cycle, and keep a large graph alive until the next
        # garbage collection.
        self._block = Block(len(self._spans), functools.partial(_decode, graph, self._spans))

    def __len__(self) -> int:
        return len(self._spans)

    def pointer(self) -> NodeDef:
        """Return the nodes as a JavaCPP-style NodeDef array: a view that does not own them."""
        nodes = wrap(NodeDef, pb.NodeDef())
        nodes._point(Cursor(self._block, 0, len(self), is_array=True, owns=False))
        return nodes

    def to_bytes(self) -> bytes:
        """Return the GraphDef's bytes. Nodes that were only read keep their encoding."""
        edited = {
            index: serialize(cell.message, deterministic=True)
            # Copy the dict, because other threads may decode more nodes meanwhile.
            for index, cell in self._block.elements.copy().items()
            if wrap(NodeDef, _decode(self._graph, self._spans, index).message) != cell.message
        }
        if not edited:
            return self._graph
        return concatenated(
            edited.get(index, self._graph[start:end])
            for index, (start, end) in enumerate(self._spans)
        )

    def end(self) -> None:
        """Invalidate the nodes, so that any later use of a pointer to them raises."""
        for cell in self._block.elements.values():
            cell.end(_REPLACED)
        self._block.references = 0
        self._block.elements.clear()


def _decode(graph: bytes, spans: list[tuple[int, int]], index: int) -> Cell:
    start, end = spans[index]
    cell = Cell.root_of(parse(pb.NodeDef, graph[start:end]))
    cell.owner = "array"
    return cell


if TYPE_CHECKING:
    from tfmsg.functions._library import FunctionLibrary

_Nodes: TypeAlias = "NodeDef | pb.NodeDef | Iterable[NodeDef | pb.NodeDef]"

# The default argument of accessors, so that `nodes()` (get) differs from `nodes(None)` (set).
_GET: Any = object()
# Held while a result's nodes or type vectors are first built. Otherwise two threads could each
# build their own object, and edits to one of the two would be lost.
_BUILDING = threading.Lock()


class _State:
    """The data of one InstantiationResult. Type vectors and nodes are built on first use."""

    __slots__ = ("arg_types", "array", "contents", "function", "graph", "ret_types")

    def __init__(
        self,
        outcome: tuple[bytes, Sequence[int], Sequence[int]] = (b"", (), ()),
        function: Encoded = b"",
        contents: Contents | None = None,
    ) -> None:
        self.graph, self.arg_types, self.ret_types = outcome
        self.function, self.contents = function, contents
        self.array: _NodeArray | None = None

    def vector(self, name: str) -> DataTypeVector:
        with _BUILDING:
            if not isinstance(types := getattr(self, name), DataTypeVector):
                setattr(self, name, types := DataTypeVector(types))
            return types

    def nodes(self) -> _NodeArray:
        with _BUILDING:
            if self.array is None:
                self.array = _NodeArray(self.graph)
            return self.array

    def to_bytes(self) -> bytes:
        return self.graph if self.array is None else self.array.to_bytes()

    def set_graph(self, graph: bytes) -> None:
        if self.array is not None:
            self.array.end()
        self.graph, self.array = graph, None

    def close(self) -> None:
        self.set_graph(b"")
        for name in self.__slots__:
            delattr(self, name)
        self.__class__ = _Closed


class _Closed(_State):
    """The state of a closed result, on which every access raises.

    It is a subclass because a `__getattr__` on `_State` would slow down open results.
    """

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        raise FailedPreconditionError("this InstantiationResult was closed")


class InstantiationResult(Pointer[_State]):
    """An instantiated function: its nodes, and the types of its arguments and return values.

    As in JavaCPP, each accessor is a getter without an argument and a setter with one. A getter
    returns a reference, so an edit through it shows in the result. A setter copies its argument,
    and returns the result.

    Args:
        source: Another result to copy, or a length for an array of empty results. By default the
            result is empty.
    """

    __slots__ = ()

    def __init__(self, source: InstantiationResult | int | None = None, /) -> None:
        if source is None or isinstance(source, InstantiationResult):
            self._target = _State()
            if source is not None:
                self.put(source)
        else:
            self._allocate(source, lambda _: _State())

    def _free(self, block: Block[_State]) -> None:
        for state in block.elements.values():
            state.close()

    def put(self, other: InstantiationResult, /) -> Self:
        """Make this result a copy of `other`, and return it."""
        if not isinstance(other, InstantiationResult):
            raise WrongTypeError(f"expected an InstantiationResult, not {type(other).__name__}")
        ours, theirs = self._target, other._target
        if ours is not theirs:
            ours.set_graph(theirs.to_bytes())
            ours.function, ours.contents = theirs.function, theirs.contents
            self._set_types("arg_types", theirs.arg_types)
            self._set_types("ret_types", theirs.ret_types)
        return self

    def _set_types(self, name: str, types: Iterable[Any]) -> None:
        if isinstance(held := getattr(self._target, name), DataTypeVector):
            held[:] = types
        else:
            setattr(self._target, name, list(types))

    @overload
    def arg_types(self, /) -> DataTypeVector: ...
    @overload
    def arg_types(self, setter: Iterable[DataTypeLike], /) -> Self: ...
    def arg_types(self, setter: Iterable[DataTypeLike] = _GET, /) -> DataTypeVector | Self:
        """Return the type of each `_Arg` node, never a reference type, or set them to `setter`."""
        return self._types("arg_types", setter)

    @overload
    def ret_types(self, /) -> DataTypeVector: ...
    @overload
    def ret_types(self, setter: Iterable[DataTypeLike], /) -> Self: ...
    def ret_types(self, setter: Iterable[DataTypeLike] = _GET, /) -> DataTypeVector | Self:
        """Return the type of each `_Retval` node, never a reference, or set them to `setter`."""
        return self._types("ret_types", setter)

    def _types(self, name: str, setter: Iterable[DataTypeLike]) -> DataTypeVector | Self:
        if setter is _GET:
            return self._target.vector(name)
        self._set_types(name, DataTypeVector(setter))
        return self

    @overload
    def nodes(self, /) -> NodeDef: ...
    @overload
    def nodes(self, setter: _Nodes, /) -> Self: ...
    def nodes(self, setter: _Nodes = _GET, /) -> NodeDef | Self:
        """Return the nodes, or set them: first the arguments, then the body, then the results.

        Args:
            setter: One node, any iterable of nodes, or an array of them from its position on.

        Returns:
            Without `setter`, a NodeDef array that has a length and can be indexed and iterated.
        """
        state = self._target
        if setter is _GET:
            return state.nodes().pointer()
        nodes = (unwrap(pb.NodeDef, node, "a node") for node in one_or_many(setter))
        state.set_graph(concatenated(serialize(node, deterministic=True) for node in nodes))
        return self

    @overload
    def SerializeToString(self, *, deterministic: bool = False) -> bytes: ...
    @overload
    def SerializeToString(self, out: OutString, *, deterministic: bool = False) -> bool: ...
    def SerializeToString(
        self, out: OutString | None = None, *, deterministic: bool = False
    ) -> bytes | bool:
        """Return the nodes as a GraphDef's bytes.

        Args:
            out: As in C++, a buffer to fill. The method then returns True.
            deterministic: Write attrs in sorted order.
        """
        data = self._target.to_bytes()
        if out is None and not deterministic:
            return data
        graph = GraphDef.FromString(data)
        if out is None:
            return graph.SerializeToString(deterministic=True)
        return graph.SerializeToString(out, deterministic=deterministic)

    def to_graph(self, library: FunctionLibrary | None = None) -> GraphDef:
        """Return a new GraphDef that TensorFlow can import, with the functions that it needs.

        Arguments become Placeholders, and return values Identity nodes. A polymorphic function
        becomes a plain one for each set of attrs that it is called with.

        Args:
            library: Where to find the functions that the nodes call. By default, the library that
                made this result, as it was then.
        """
        state = self._target
        contents = state.contents if library is None else getattr(library, "_contents", None)
        if contents is None and library is not None:
            raise WrongTypeError(f"expected a FunctionLibrary, not {type(library).__name__}")
        graph = parse(pb.GraphDef, state.to_bytes())
        function = parse(pb.FunctionDef, state.function)
        make_runnable(graph, function, contents or Contents({}, b"", OpRegistry()))
        return wrap(GraphDef, graph)

    def _control_outputs(self) -> list[str]:
        """Return the names of the nodes that the function runs even if no result needs them."""
        return sorted(set(parse(pb.FunctionDef, self._target.function).control_ret.values()))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, InstantiationResult):
            return NotImplemented
        ours, theirs = (
            (
                list(side._target.arg_types),
                list(side._target.ret_types),
                GraphDef.FromString(side.SerializeToString()),
            )
            for side in (self, other)
        )
        return ours == theirs

    def __copy__(self) -> Self:
        return type(self)(self)

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self)

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._target
        outcome = state.to_bytes(), list(state.arg_types), list(state.ret_types)
        return new_result, (outcome, bytes(state.function), state.contents)

    def __str__(self) -> str:
        """Return one line for each node."""
        return repr(self) if self.isNull() else listing(parse(pb.GraphDef, self._target.to_bytes()))

    def __repr__(self) -> str:
        if self.isNull():
            return "<InstantiationResult: null>"
        state = self._target
        args, rets = map(_some_types, (state.arg_types, state.ret_types))
        return f"<InstantiationResult ({args}) -> ({rets}), {count(len(self.nodes()), 'node')}>"


def _some_types(types: Sequence[int], most: int = 8) -> str:
    more = f", +{len(types) - most} more" if len(types) > most else ""
    return ", ".join(map(type_name, types[:most])) + more


def new_result(
    outcome: Outcome, function: Encoded, contents: Contents | None
) -> InstantiationResult:
    """Wrap an engine's output for `function` in a result. `contents` holds its callees."""
    result = object.__new__(InstantiationResult)
    result._target = _State(outcome, function, contents)
    return result
