"""A node of a graph, and the nodes that stand for a function's arguments and results."""

from __future__ import annotations

from collections.abc import Iterable, MutableMapping, MutableSequence
from typing import TYPE_CHECKING, Any

from tfmsg.graph import _edits
from tfmsg.graph._attrs import Attrs
from tfmsg.graph._edge_list import EdgeList
from tfmsg.graph._op_layout import OpLayout
from tfmsg.graph._recorded import makes_sizes
from tfmsg.graph._value import Value
from tfmsg.ops import (
    ArgPorts,
    OpenType,
    arg_ports,
    as_text,
    attrs_with_defaults,
    find_port,
    is_list_arg,
    port_count,
)
from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph


class Node:
    """One operation in a Graph. Get one from `graph[name]`, `graph.find` or `graph.add`.

    Its name, op, device, attrs and inputs can all be assigned. A mistake raises at once, and
    changes nothing.
    """

    __slots__ = (
        *("_graph", "_name", "_op", "_proto"),
        *("_inputs", "_controls", "_values", "_waiters"),
        *("_position", "_level", "_is_new"),
        *("_has_shapes", "_decides_shapes", "_is_reshaped"),
    )

    _stands_for = "a node"

    def __init__(self, graph: Graph, proto: pb.NodeDef, position: int = 0) -> None:
        self._graph = graph
        self._proto = proto
        self._name = proto.name
        self._op = proto.op
        self._inputs: list[Value] = []
        self._controls: dict[Node, None] = {}
        # The node's output Values by port, created lazily.
        self._values: dict[int | str, Value] = {}
        self._waiters: dict[Node, None] = {}  # The nodes that have this one as a control input.
        self._position = position  # The node's index in the file's list of nodes.
        # A topological rank, never below that of an input, which speeds up cycle checks.
        self._level = 0
        self._is_new = False
        # False once edits have removed the recorded shapes (`_output_shapes`) of this node and of
        # all nodes downstream.
        self._has_shapes = True
        # False once no recorded shape depends on the values of this node's inputs.
        self._decides_shapes = True
        # Whether an edit may have changed the shapes of this node's outputs.
        self._is_reshaped = False

    @property
    def name(self) -> str:
        """The node's name. Assigning a new one updates all inputs and attrs that refer to it."""
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        _edits.rename(self, as_text("a node's name", name))

    @property
    def op(self) -> str:
        """The name of the node's op, or of the function that it calls.

        It is empty for a stand-in for a node that the file lacks. Assigning another op keeps the
        inputs, and renames attrs to the new op's equivalents. That raises if an attr that affects
        the result would be lost.
        """
        return self._op

    @op.setter
    def op(self, op: str) -> None:
        _edits.set_op(self, as_text("an op's name", op))

    @property
    def device(self) -> str:
        """The node's requested device, or ""."""
        return self._proto.device

    @device.setter
    def device(self, device: str) -> None:
        self._graph._own_node(self)._proto.device = as_text("a device", device)

    @property
    def attrs(self) -> MutableMapping[str, Any]:
        """The node's attrs as Python values, with the op's defaults. Strings come as bytes."""
        return Attrs(self)

    @property
    def inputs(self) -> MutableSequence[Value]:
        """The node's input values, one for each tensor. Change the sequence as you would a list."""
        return _Inputs(self)

    @inputs.setter
    def inputs(self, values: Iterable[Value | Node]) -> None:
        _edits.set_inputs(self, values)

    @property
    def control_inputs(self) -> MutableSequence[Node]:
        """The nodes that must run before this one. Change the sequence as you would a list."""
        return _ControlInputs(self)

    @control_inputs.setter
    def control_inputs(self, nodes: Iterable[Node]) -> None:
        _edits.set_controls(self, nodes)

    @property
    def control_consumers(self) -> list[Node]:
        """The nodes that have it as a control input. See also `Graph.control_outputs`."""
        return [node for node in self._waiters if node is not self._graph._control_result]

    @property
    def outputs(self) -> tuple[Value, ...]:
        """The node's output values. If its op is unknown, they are deduced from the graph."""
        if (types := self._layout.types) is not None:
            if len(types) == 1:
                return (self._value(0),)
            return tuple(map(self._value, range(len(types))))
        args = self._output_args()
        count = None if args is None else port_count(args)
        if count is not None:
            return tuple(map(self._value, range(count)))
        if self._graph._function is None:
            self._value(0)
        return tuple(sorted(self._values.values(), key=lambda v: (v.port is None, v._key)))

    @property
    def used_outputs(self) -> list[Value]:
        """The node's outputs that another node reads, or that the function or graph returns."""
        return [value for value in self._values.values() if value._uses]

    @property
    def predecessors(self) -> list[Node]:
        """The nodes that feed this node's inputs and control inputs, one for each edge."""
        return [*[value._producer for value in self._inputs], *self._controls]

    @property
    def successors(self) -> list[Node]:
        """The nodes that take a value from it or wait for it, one for each edge.

        A result, an output or a control output counts as a node with the op `_Retval`.
        """
        users = [user for value in self._values.values() for user, _ in value._uses]
        users += self._waiters
        return users

    @property
    def is_used(self) -> bool:
        """Whether any data edge, control edge, function result or graph output uses this node."""
        for value in self._values.values():
            if value._uses:
                return True
        return bool(self._waiters)

    @property
    def op_def(self) -> pb.OpDef | None:
        """The generated OpDef of its op or function, for reading. None if that is unknown."""
        return self._graph._library._signature(self._op)

    @property
    def graph(self) -> Graph:
        """The graph or function that it belongs to."""
        return self._graph

    @property
    def proto(self) -> pb.NodeDef:
        """The generated NodeDef, for reading. Its `input` lags behind edits; use `inputs`."""
        return self._proto

    def __repr__(self) -> str:
        return f"<Node {self._name!r} ({self._op or 'missing'})>"

    def _value(self, key: int | str) -> Value:
        """Return the output with this port or name, which is the same object every time."""
        value = self._values.get(key)
        return self._values.setdefault(key, Value(self, key)) if value is None else value

    def _remember_shapes(self) -> None:
        """Mark this node and all nodes upstream as ones that a recorded shape depends on."""
        pending = [self]
        for node in pending:
            if not node._has_shapes:
                node._has_shapes = True
                pending += [value._producer for value in node._inputs]
                if makes_sizes(node):
                    node._remember_values()

    def _remember_values(self) -> None:
        """Mark this node and all upstream as nodes whose values may decide a recorded shape."""
        pending = [self]
        for node in pending:
            if not node._decides_shapes:
                node._decides_shapes = True
                pending += [value._producer for value in node._inputs]

    @property
    def _layout(self) -> OpLayout:
        op = self._op if type(self) is Node else ""
        try:
            return self._graph._library._layouts[op]
        except KeyError:
            return self._graph._library._layout(op)

    def _input_args(self) -> list[ArgPorts] | None:
        op = self.op_def
        return arg_ports(op.input_arg, attrs_with_defaults(self._proto, op)) if op else None

    def _output_args(self) -> list[ArgPorts] | None:
        op = self.op_def
        return arg_ports(op.output_arg, attrs_with_defaults(self._proto, op)) if op else None

    def _type_of(self, key: int | str, args: list[ArgPorts] | None = None) -> OpenType:
        """Return the type of the output with the port or name `key`.

        A caller that already has the result of `_output_args()` can pass it as `args`, to save
        time.
        """
        if isinstance(key, int) and not args:
            plain = self._layout.plain_type(key, self._proto.attr)
            if plain is not None:
                return plain
        args = args or self._output_args() or []
        if isinstance(key, int):
            found = find_port(args, key)
            return found[0].type.element(found[1]) if found else OpenType()
        name, _, element = self._qualified(key).partition(":")
        kind = next((each.type for each in args if each.arg.name == name), OpenType())
        return kind.element(int(element)) if is_index(element) else kind

    def _qualified(self, key: str) -> str:
        """Return an output's name as a function's inputs spell it after `node:`, such as `y:0`."""
        return key


class _Inputs(EdgeList[Node, Value]):
    """The list `node.inputs`."""

    __slots__ = ()

    def _items(self) -> list[Value]:
        return self._owner._inputs

    def _put(self, items: list[Value]) -> None:
        _edits.set_inputs(self._owner, items)

    def _put_one(self, index: int, item: Value) -> None:
        _edits.set_input(self._owner, index, self._owner._graph._own_value(item))


class _ControlInputs(EdgeList[Node, Node]):
    """The list `node.control_inputs`."""

    __slots__ = ()

    def _items(self) -> list[Node]:
        return list(self._owner._controls)

    def _put(self, items: list[Node]) -> None:
        _edits.set_controls(self._owner, items)


class Argument(Node):
    """Stands for an argument of a function, so that every value has a producer."""

    __slots__ = ("_arg", "_is_list")
    _stands_for = "an input"

    def __init__(self, graph: Graph, arg: pb.OpDef.ArgDef) -> None:
        super().__init__(graph, pb.NodeDef(name=arg.name, op="_Arg"), -1)
        self._arg = arg
        self._is_list = is_list_arg(arg)

    @property
    def _whole(self) -> Value:
        """The Value for this function argument. A list argument is one Value for the whole list."""
        return self._value("" if self._is_list else 0)

    def _output_args(self) -> list[ArgPorts]:
        return _declared(self._arg)

    def _qualified(self, key: str) -> str:
        return f"{self._arg.name}:{key}"


class Result(Node):
    """A pseudo-node that takes a function's result or a graph's output as its input.

    This makes returning a value count as a use of it. Each function also has one Result without an
    `arg`, whose control inputs are the function's control outputs.
    """

    __slots__ = ("_arg",)
    _stands_for = "a result"

    def __init__(self, graph: Graph, name: str, arg: pb.OpDef.ArgDef | None = None) -> None:
        super().__init__(graph, pb.NodeDef(name=name, op="_Retval"), -1)
        self._arg = arg

    def _input_args(self) -> list[ArgPorts]:
        return _declared(self._arg) if self._arg else []

    def _output_args(self) -> list[ArgPorts]:
        return []


class Missing(Node):
    """Stands for a node that inputs name and the graph lacks. Its op is empty."""

    __slots__ = ()
    _stands_for = "the name of a missing input"

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(graph, pb.NodeDef(name=name), -1)


def is_index(text: str) -> bool:
    """Return whether the text is a port, or a position in a list."""
    return text.isdecimal() and text.isascii() and len(text) <= 10


def _declared(arg: pb.OpDef.ArgDef) -> list[ArgPorts]:
    """Return the ports of a function's arg, leaving attrs symbolic, as in `$T` or `$N`."""
    names = arg.type_attr, arg.number_attr, arg.type_list_attr
    return arg_ports([arg], {name: pb.AttrValue(placeholder=name) for name in names if name})
