"""The graph model: a GraphDef's nodes, or a function's body."""

from __future__ import annotations

import fnmatch
import operator
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import TYPE_CHECKING, Any

from tfmsg import messages
from tfmsg._wording import count
from tfmsg.errors import FailedPreconditionError, InvalidArgumentError, WrongTypeError
from tfmsg.graph import _build, _edits, _interface, _signature
from tfmsg.graph._colocation import Colocation
from tfmsg.graph._flow import Scopes
from tfmsg.graph._interface import GraphInputs, Outputs
from tfmsg.graph._library import Library
from tfmsg.graph._lookup import find_node, find_value
from tfmsg.graph._node import Argument, Missing, Node, Result
from tfmsg.graph._read import read_body
from tfmsg.graph._value import Value
from tfmsg.graph._write import checked_message
from tfmsg.ops import AttrLike, OpRegistry, Ops, as_names, as_text, free_name
from tfmsg.schema import pb
from tfmsg.wire import copy_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from tfmsg.files import PathLike
    from tfmsg.graph._rewriter import Rule
    from tfmsg.models import Source
    from tfmsg.tensors import DataTypeLike, ShapeLike, TensorShape


class Graph:
    """A graph, or a function's body, to read and to edit.

    Iterating gives its nodes. Edits keep edges, colocation, outputs and a function's results in
    step. A mistake raises at once and changes nothing, and what was not edited is written back as
    it was.

    Args:
        source: A model, a graph, a library or a function, in any form. The Graph works on its own
            copy; to change a model, use `model.edit()`. Without a source, the graph is empty.
        ops: A registry with any custom ops that the source does not declare itself.

    >>> g = Graph()
    >>> x = g.add("Placeholder", dtype="float32", shape=[None, 2], name="x")
    >>> g.add("Mul", x, 2, name="y").inputs[1].constant
    array(2., dtype=float32)
    """

    # `__init__`, `save` and `_shape_of` need modules that themselves import this one, so each of
    # these methods does its import when it is called.

    def __init__(self, source: Source | None = None, *, ops: OpRegistry | None = None) -> None:
        from tfmsg.models import read_into

        read_into(self, pb.GraphDef() if source is None else source, ops)

    def _read(self, message: pb.GraphDef | pb.FunctionDef, library: Library) -> None:
        """Set up this Graph on a message, and build its nodes and edges."""
        self._message = message
        self._function = message if isinstance(message, pb.FunctionDef) else None
        self._protos = message.node if isinstance(message, pb.GraphDef) else message.node_def
        self._library = library
        self._nodes: dict[Node, None] = {}
        # Nodes by name, including function arguments and stand-ins for missing nodes.
        self._named: dict[str, Node] = {}
        self._arguments: list[Argument] = []
        self._results: list[Result] = []
        self._control_result = Result(self, "control outputs")
        self._inputs, self._outputs = GraphInputs(self), Outputs(self)
        # For a GraphDef, one pseudo-node for each entry of `graph.outputs`. It takes the output as
        # its input, so that being an output counts as a use.
        self._held_results: dict[Result, None] = {}
        self._colocation = Colocation(self._nodes)
        self._counters: dict[str, int] = {}
        self._has_levels = False
        self._scopes: Scopes | None = None
        # While a rewrite rule runs, this lists the nodes that it has added.
        self._added: list[Node] | None = None
        # The nodes whose changed inputs have not been written to their NodeDefs yet.
        self._rewired: dict[Node, None] = {}
        self._is_reordered = False
        read_body(self)

    # The methods below read the graph, and change nothing.

    def __iter__(self) -> Iterator[Node]:
        """Yield the nodes in their order. The graph may be edited meanwhile."""
        nodes = sorted(self._nodes, key=operator.attrgetter("_position"))
        return filter(self._nodes.__contains__, nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def __contains__(self, node: object) -> bool:
        """Return whether the graph has this node, or a node of this name."""
        found = self._named.get(node) if isinstance(node, str) else node
        return isinstance(found, Node) and found in self._nodes

    def __getitem__(self, name: str) -> Node:
        """Return the node that has exactly this name."""
        return find_node(self, as_text("a node's name", name))

    def value(self, name: str) -> Value:
        """Return a tensor.

        Args:
            name: Such as `split:1`, or `relu` for `relu:0`, or the name of a function's argument.
                Leading scopes may be left out if only one node has that ending.
        """
        return find_value(self, as_text("a tensor's name", name), endings=True)

    def find(self, op: str | Iterable[str] = "*", name: str | Iterable[str] = "*") -> list[Node]:
        """Return the nodes that match, in their order. Functions are not searched; see `bodies`.

        Args:
            op: An op's name or a shell pattern such as `Conv*`, or several.
            name: A node's name or a shell pattern such as `*/dense/*`, or several.
        """
        ops = _matching({node._op for node in self._nodes}, as_names(op, "op"))
        nodes = [node for node in self if node._op in ops]
        names = _matching([node._name for node in nodes], as_names(name, "name"))
        return [node for node in nodes if node._name in names]

    @property
    def functions(self) -> Library:
        """The library's functions by name, each a Graph. A function shares its graph's library."""
        return self._library

    @property
    def ops(self) -> OpRegistry:
        """The ops that the graph knows: the built-in ones, and custom ops given or declared."""
        ops = self._library._ops
        return ops if isinstance(ops, OpRegistry) else OpRegistry()

    def bodies(self) -> list[Graph]:
        """Return this graph, and then every function of the library."""
        return [self, *(body for body in self._library.values() if body is not self)]

    @property
    def inputs(self) -> MutableMapping[str, Value]:
        """The tensors to feed, by key: a signature's, a FrozenGraph's or a function's arguments."""
        return self._inputs

    @property
    def outputs(self) -> MutableMapping[str, Value]:
        """The tensors to fetch, by key: a signature's, a FrozenGraph's or a function's results.

        An output counts as a use, so `replace_all_uses_with` moves it. Assign to a key to add or to
        change one. A plain GraphDef does not record its outputs, so it starts without any.
        """
        return self._outputs

    # The methods below add, replace and remove nodes.

    def add(
        self,
        op: str,
        /,
        *inputs: Value | Node | Iterable[Value | Node] | ArrayLike,
        name: str | None = None,
        device: str = "",
        control_inputs: Iterable[Node] = (),
        attrs: Mapping[str, AttrLike] | None = None,
        **more_attrs: AttrLike,
    ) -> Node:
        """Add a node, and return it.

        If an input is in a TensorFlow 1 loop, the other inputs are passed into that loop. In a
        function, a node with a side effect will run on every call, in order with the other uses
        of its resources.

        Args:
            op: The name of an op, or of a function of the library.
            inputs: Values, or nodes with one output. Arrays and numbers become constants of the
                type that the op needs. Where the op takes a list, give it whole or spread out.
            name: Its name. By default that is the op's, with a number if it is taken.
            device: The device that it asks for.
            control_inputs: The nodes that must run before it.
            attrs: Attrs whose names clash with these parameters.
            more_attrs: Its attrs, but for those that have defaults or follow from the inputs.
        """
        given = _build.attr_dict(attrs) | more_attrs
        return _build.add_node(self, op, inputs, given, name, device, control_inputs)

    def constant(
        self, value: ArrayLike, dtype: DataTypeLike | None = None, *, name: str | None = None
    ) -> Node:
        """Add a Const, and return it.

        Args:
            value: An array, a number, a string, or nested lists of them.
            dtype: Its data type. By default, Python's numbers are float32 and int32.
            name: Its name.
        """
        return _build.add_constant(self, value, dtype, name)

    def replace(self, old: Node, new: Node) -> None:
        """Put one node in the place of another, which is removed.

        Args:
            old: The node to remove.
            new: Takes over its name, its uses and its control edges, and its device and
                colocation if it has none. It also moves into its TensorFlow 1 loop and branch.
                The outputs that are in use must keep their types.
        """
        is_missing = isinstance(old, Missing) and self._named.get(old._name) is old
        _edits.replace(old if is_missing else self._own_node(old), self._own_node(new))

    def bypass(self, node: Node) -> None:
        """Remove a node, and give its users its first input in place of its output.

        Args:
            node: The node to remove. Whatever ran before it still runs before its users.
        """
        _edits.bypass(self._own_node(node))

    def remove(self, *nodes: Node) -> None:
        """Remove nodes that no other node uses or waits for.

        Args:
            nodes: The nodes to remove, which may use each other.
        """
        _edits.remove(self, [self._own_node(node) for node in nodes])

    def rewrite(
        self,
        *rules: Rule,
        op: str | Iterable[str] | None = None,
        once: bool = False,
        exact: bool = False,
        keep_names: bool = False,
    ) -> int:
        """Apply rules to the graph and its functions until nothing changes.

        A rule takes a Value and returns None, or what replaces it: a Value; or for the whole node a
        Node, or a tuple with a Value for each output (None for an unused one). The replacement
        takes over the name, the uses, the control edges, the device and the TensorFlow 1 loop and
        branch. Nodes that are no longer needed go, unless they have a side effect. A rule that
        only sets attrs returns the value that it was given.

        Args:
            rules: The rules. For each node, the first one that does not return None is applied.
            op: Give the rules only nodes with this op, or these, and read no other function.
            once: Give the rules each present node once, and none that they add.
            exact: Promise that each replacement has the type, shape and contents of the old value.
                Then nothing is checked, and all recorded shapes stay.
            keep_names: Leave an Identity where a node is replaced by the values of other nodes, so
                that it can still be fetched. The names of inputs and outputs always stay.

        Returns:
            The number of replacements.

        Raises:
            InvalidArgumentError: A replacement does not fit. Earlier replacements stay.
            FailedPreconditionError: The rules undo each other, and so would never end.
        """
        # Imported here so that code that only reads graphs does not load the rewriter.
        from tfmsg.graph._rewrite import rewrite

        ops = None if op is None else frozenset(as_names(op, "op"))
        return rewrite(self, rules, ops, once=once, exact=exact, keep_names=keep_names)

    def cleanup(self) -> None:
        """Remove the nodes and functions that no output needs, and put each node after its inputs.

        The inputs stay, and so does what fills the tables in use. A function keeps its side
        effects, and the graph of a model that is being edited keeps all that the model names.

        Raises:
            FailedPreconditionError: The graph has no outputs.
        """
        _interface.cleanup(self)

    # A function's arguments and results. A GraphDef has none.

    @property
    def name(self) -> str | None:
        """The function's name, or None for a GraphDef."""
        return None if self._function is None else self._function.signature.name

    @property
    def arguments(self) -> tuple[Value, ...]:
        """The function's arguments."""
        return tuple(argument._whole for argument in self._arguments)

    @property
    def results(self) -> MutableSequence[Value]:
        """The values that the function returns. Assign to an element to return another."""
        return _signature.Results(self)

    @property
    def control_outputs(self) -> MutableSequence[Node]:
        """The nodes that run whenever the function is called. Change it as you would a list."""
        return _signature.ControlOutputs(self)

    @control_outputs.setter
    def control_outputs(self, nodes: Iterable[Node]) -> None:
        _signature.set_control_outputs(self, nodes)

    def add_argument(self, name: str, dtype: DataTypeLike, shape: ShapeLike = None) -> Value:
        """Give the function one more argument, and return it.

        Each call then needs an input for it, as in `call.inputs.append(value)`.

        Args:
            name: Its name, such as `scale`.
            dtype: Its data type.
            shape: Its shape, if that is known.
        """
        return _signature.add_argument(self, as_text("an argument's name", name), dtype, shape)

    def remove_argument(self, argument: Value | str) -> None:
        """Remove an unused argument, and the matching input of each direct call of the function.

        Args:
            argument: The argument, or its name.
        """
        found = self.value(argument) if isinstance(argument, str) else self._own_value(argument)
        _signature.remove_argument(self, found._producer)

    def add_result(self, name: str, value: Value | Node) -> None:
        """Make the function return one more value. Each node that calls it gains an output.

        Args:
            name: The result's name, such as `hidden`.
            value: The value to return.
        """
        _signature.add_result(self, as_text("a result's name", name), self._own_value(value))

    def remove_result(self, result: int | str) -> None:
        """Remove a result that no caller uses, and the matching output of each direct call.

        Args:
            result: The result's position, or its name.
        """
        _signature.remove_result(self, result)

    # The methods below turn the graph into a message or a file.

    def to_message(self) -> Any:
        """Return a new GraphDef, or for a function a new FunctionDef.

        Raises:
            FailedPreconditionError: A call does not fit its function since one of them changed.
        """
        cls = messages.GraphDef if self._function is None else messages.FunctionDef
        return messages.wrap(cls, copy_of(checked_message(self)))

    def save(self, path: PathLike, *, format: str | None = None, force: bool = False) -> None:
        """Write the GraphDef, or the FunctionDef, to a file.

        Args:
            path: The file. Its suffix chooses the format.
            format: "binary", "text" or "json", to choose it yourself.
            force: Replace a file that exists.
        """
        from tfmsg.formats import save_message

        save_message(checked_message(self), path, format=format, force=force)

    def __reduce__(self) -> tuple[Any, ...]:
        sides = [{k: v.name for k, v in side.items()} for side in (self.inputs, self.outputs)]
        return _restore, (self.to_message(), self.ops, *sides)

    def __repr__(self) -> str:
        size = count(len(self), "node")
        if self._function is None:
            return f"<Graph of {size} and {count(len(self._library), 'function')}>"
        return f"<Graph of the function {self.name!r}, {size}>"

    # The methods below are private helpers for the other modules of this package.

    def _own_node(self, node: object) -> Node:
        """Return `node`, or raise if it is not a node of this graph."""
        if not isinstance(node, Node):
            raise WrongTypeError(f"expected a Node, not {type(node).__name__}")
        if node not in self._nodes:
            self._check_source(node)
            raise InvalidArgumentError(f"{node._name!r} is {node._stands_for}, not a node")
        return node

    def _own_value(self, value: object) -> Value:
        """Return `value`, or a node's only output. Raise if it is not a value of this graph."""
        if isinstance(value, Node):
            self._check_source(value)
            if len(outputs := value.outputs) != 1:
                raise InvalidArgumentError(
                    f"{value._name!r} has {count(len(outputs), 'output')}; give one of `outputs`"
                )
            return outputs[0]
        if not isinstance(value, Value):
            raise WrongTypeError(f"expected a Value or a Node, not {type(value).__name__}")
        self._check_source(value._producer)
        if value._producer._values.get(value._key) is not value:
            raise FailedPreconditionError(f"{value.name!r} is no longer an output of its node")
        return value

    def _own_sources(self, nodes: object) -> list[Node]:
        """Convert a user's control inputs (one or more Nodes or Values) to a list of Nodes."""
        is_one = isinstance(nodes, str | Value) or not isinstance(nodes, Iterable)
        given: Any = [nodes] if is_one else nodes
        found = [node._producer if isinstance(node, Value) else node for node in given]
        for node in found:
            if not isinstance(node, Node) or isinstance(node, Result):
                self._own_node(node)
            self._check_source(node)
        return found

    def _check_source(self, node: Node) -> None:
        """Raise if the node belongs to another graph, or was removed."""
        if node._graph is not self:
            raise InvalidArgumentError(f"{node._name!r} belongs to another graph or function")
        if self._named.get(node._name) is not node and not isinstance(node, Result):
            raise FailedPreconditionError(f"{node._name!r} was removed from the graph")

    def _attach(self, node: Node, name: str | None = None) -> Node:
        """Make a new node part of the graph, with a copy of its NodeDef, under a free name."""
        node._name = free_name(node._name if name is None else name, self._named, self._counters)
        node._position, node._is_new = len(self._protos), True
        proto = self._protos.add()
        proto.CopyFrom(node._proto)
        proto.name, node._proto = node._name, proto
        self._named[node._name] = node
        self._nodes[node] = None
        self._is_reordered = True
        self._colocation.add(node)
        self._library._note_calls(node)
        if self._added is not None:
            self._added.append(node)
        return node

    def _attach_copy(self, proto: pb.NodeDef, name: str | None) -> Node:
        return self._attach(Node(self, proto), name)

    def _shape_of(self, value: Value) -> TensorShape:
        """Infer a value's shape, using the cache that the graph and its functions share."""
        library = self._library
        if library._shapes is None:
            from tfmsg.shapes import ShapeTracker

            library._shapes = ShapeTracker()
        return library._shapes.shape(value)


def graph_on(
    message: pb.GraphDef | pb.FunctionDef, ops: Ops = None, graph: Graph | None = None
) -> Graph:
    """Return a Graph that edits `message` in place, without copying it.

    Some edits reach the message only when `message_of` is called. If `graph` is given, that
    uninitialized Graph is set up and returned instead of a new one.
    """
    graph = Graph.__new__(Graph) if graph is None else graph
    graph._read(message, Library(graph, message, ops))
    return graph


def _restore(
    message: Source, ops: OpRegistry, inputs: dict[str, str], outputs: dict[str, str]
) -> Graph:
    """Rebuild a Graph that was pickled or copied."""
    graph = Graph(message, ops=ops)
    if graph.name is None:
        graph.inputs.update({key: graph.value(name) for key, name in inputs.items()})
        graph.outputs.update({key: graph.value(name) for key, name in outputs.items()})
    return graph


def _matching(names: Iterable[str], patterns: list[str]) -> set[str]:
    """Return the names that match any of the shell patterns."""
    return {n for n in names if any(fnmatch.fnmatchcase(n, pattern) for pattern in patterns)}
