"""The functions that a trace is building, and the values that they capture from around them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from tfmsg._wording import within
from tfmsg.errors import Error, FailedPreconditionError, InvalidArgumentError
from tfmsg.graph import (
    INPUT_SHAPES,
    PRODUCER,
    Builder,
    Graph,
    Node,
    Value,
    bodies,
    building,
    checked_message,
    current_builder,
    edit_library,
    graph_on,
    message_of,
    packed,
    record_shapes,
    reorder,
)
from tfmsg.ops import OpRegistry, UniqueNames, free_name, to_arg_name
from tfmsg.schema import DataType, pb
from tfmsg.specs import TensorValue, leaves, structure_text
from tfmsg.tensors import ShapeLike, TensorShape
from tfmsg.tracing._structures import CompositeValue, Path, map_leaves, specs_of
from tfmsg.wire import copy_of

# A branch or a loop body gets its own copy of an outer constant with at most this many elements. A
# larger constant is passed in as an argument.
_MOST_ELEMENTS_COPIED = 64


class Workspace:
    """A scratch graph in which a trace builds its functions, so a failure changes no model.

    Args:
        host: The graph that the functions are meant for. It is only read.
        ops: The ops that they may use.

    Attributes:
        graph: Holds the new functions, and a copy of each function that they call.
        host: The host, and once a frozen graph was called, a copy with that one's functions too.
        scopes: The new functions by name. The first is the outermost.
        graph_functions: The name of the function that was made of each graph that was called.
    """

    def __init__(self, host: pb.GraphDef, ops: OpRegistry) -> None:
        self.graph = graph_on(pb.GraphDef(versions=pb.VersionDef(producer=PRODUCER)), ops)
        self.host = host
        self.scopes: dict[str, Scope] = {}
        self.graph_functions: dict[Hashable, str] = {}
        self._name_counters: dict[str, int] = {}

    def free_function_name(self, stem: str) -> str:
        """Return a name like `stem` that no function has, in this workspace or in the model."""
        taken = {function.signature.name for function in self.host.library.function}
        return free_name(stem, taken | self.scopes.keys(), self._name_counters)

    def callee(self, name: str) -> Graph:
        """Return a function of the model, after copying it and its callees into this workspace."""
        if name not in self.graph.functions:
            library = self.host.library
            needed = {body.name for body in bodies([], library, [name], gradients=False)}
            needed.difference_update(self.graph.functions)
            new = [function for function in library.function if function.signature.name in needed]
            edit_library(self.graph, lambda message: message.library.function.extend(new))
        return self.graph.functions[name]

    def finish(self) -> pb.FunctionDefLibrary:
        """Order the side effects, and return the model's library plus the traced functions."""
        for scope in self.scopes.values():
            # Side effects are ordered by their nodes' positions, so first set those positions to
            # the order in which the nodes were traced.
            reorder(scope.graph, list(scope.graph))
        checked_message(self.graph)
        for scope in self.scopes.values():
            scope.tidy()
        message = message_of(self.graph)
        outermost = next(iter(self.scopes))
        used = {body.name for body in bodies([], message.library, [outermost])}
        library = copy_of(self.host.library)
        library.function.extend(scope.proto for name, scope in self.scopes.items() if name in used)
        return library


class Scope(Builder):
    """One function while it is traced: the user's, a branch, or a loop's condition or body.

    Args:
        workspace: Where the function is built.
        name: A stem for its name.
        outer: The function around it, whose values it may use.

    Attributes:
        name: Its name in the library.
        proto: Its FunctionDef.
        siblings: The functions that one node runs on the same inputs, this one among them.
        passed: For an inner function, the outer value that is passed for each argument.
        bound: For the outermost one, the argument for each object of the model that it uses.
    """

    def __init__(self, workspace: Workspace, name: str, outer: Scope | None = None) -> None:
        self.name = workspace.free_function_name(name)
        function = pb.FunctionDef(signature=pb.OpDef(name=self.name))
        function.attr[INPUT_SHAPES].list.SetInParent()
        super().__init__(workspace.graph.functions.add(function))
        workspace.scopes[self.name] = self
        self.workspace, self.outer = workspace, outer
        self.proto: pb.FunctionDef = message_of(self.graph)
        self.siblings = [self]
        self.passed: list[Value] = []
        self.bound: dict[int, Value] = {}
        self._captured: dict[Value, Value] = {}
        self._arg_names = UniqueNames()
        self._shapes: dict[Node, list[TensorShape]] = {}

    @property
    def outermost(self) -> Scope:
        """The Scope of the user's traced function, around all nested branches and loops."""
        return self if self.outer is None else self.outer.outermost

    def inner_pair(self, first: str, second: str) -> tuple[Scope, Scope]:
        """Return two nested functions with the same arguments, such as the branches of an If."""
        pair = Scope(self.workspace, first, self), Scope(self.workspace, second, self)
        for scope in pair:
            scope.siblings = list(pair)
        return pair

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a Python function with this function as the graph that receives new nodes.

        Return its result, with each leaf converted to a Value of this function.
        """
        with building(self):
            return self.tensors(function(*args, **kwargs))

    # The methods below add nodes to the function that is being traced.

    def accepts(self, graph: Graph) -> bool:
        return graph.functions is self.graph.functions

    def add(
        self, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str | None = None
    ) -> Node:
        """Add a node, and infer its shapes at once, so that a mistake raises where it is made."""
        node = None
        try:
            node = super().add(op, [self._own_input(each) for each in inputs], attrs, name)
            self._shapes[node] = [value.shape for value in node.outputs]
        except Error as error:
            if node is not None:
                self.graph.remove(node)
            raise within(f"{op}({', '.join(map(_input_text, inputs))})", error) from None
        return node

    def _own_input(self, given: Any) -> Any:
        if isinstance(given, list | tuple):
            return [self.capture(item) if isinstance(item, Value) else item for item in given]
        return self.capture(given) if isinstance(given, Value) else given

    def tensor(self, given: Any, dtype: DataType | None = None) -> Value:
        """Convert `given` to a Value of this function: capture a Value, or make a `dtype` Const."""
        given = packed(self, given)
        if isinstance(given, Value):
            return self.capture(given)
        if isinstance(given, TensorValue):
            return self.constant(given.numpy(), dtype or given.dtype)
        return self.constant(given, dtype)

    def tensors(self, structure: Any) -> Any:
        """Return a structure with Values of this function as leaves. None stays None."""

        def convert(path: Path, leaf: Any) -> Any:
            # Calling an op without outputs returns its Node, which is not a tensor.
            if leaf is None or isinstance(leaf, Node):
                return None
            if isinstance(leaf, CompositeValue):
                return CompositeValue(leaf.spec, tuple(map(self.capture, leaf.components)))
            try:
                return self.tensor(leaf)
            except Error as error:
                raise within(f"the value at {list(path)}" if path else "the value", error) from None

        return map_leaves(convert, structure)

    # The methods below give the traced function its arguments and results.

    def capture(self, value: Value) -> Value:
        """Return `value` as a tensor of this function, capturing it if it is from an outer one.

        A captured tensor becomes a new argument, except that a small constant is copied.
        """
        if value.producer.graph is self.graph:
            return value
        if self.outer is None:
            raise InvalidArgumentError(
                f"{value.name!r} belongs to another graph, or to a branch or a loop that has "
                "ended. A value leaves a branch or a loop only as its result"
            )
        if value not in self._captured:
            if _is_small_constant(value):
                self._captured[value] = self.constant(value.constant, value.dtype)
            else:
                outer_value = self.outer.capture(value)
                position = self.pass_in(outer_value, outer_value.shape)
                for scope in self.siblings:
                    scope._captured[value] = scope.argument(position)
        return self._captured[value]

    def argument(self, position: int) -> Value:
        """Return the argument at this position, without building the tuple of all arguments."""
        return self.graph.value(self.proto.signature.input_arg[position].name)

    def pass_in(self, outer_value: Value, shape: ShapeLike) -> int:
        """Add an argument that receives `outer_value`, and return its position.

        The function paired with this one (the other branch, or a loop's cond or body) gets it too.
        """
        assert self.outer is not None
        assert outer_value.dtype is not None
        declared = pb.OpDef.ArgDef(type=outer_value.dtype)
        if outer_value.op == "_Arg":
            position = self.outer.graph.arguments.index(outer_value)
            declared = self.outer.proto.signature.input_arg[position]
        for scope in self.siblings:
            scope.add_argument(outer_value.producer.name, declared, shape)
            scope.passed.append(outer_value)
        return len(self.passed) - 1

    def add_argument(self, stem: str, like: pb.OpDef.ArgDef, shape: ShapeLike) -> Value:
        """Add an argument with the type of `like` and, for a variable, its handle data."""
        # Record no shape for a resource handle: TensorFlow would read it as the variable's shape.
        shape = None if like.type == DataType.DT_RESOURCE else shape
        value = self.graph.add_argument(self._free_arg_name(stem), like.type, shape)
        self.proto.signature.input_arg[-1].handle_data.extend(like.handle_data)
        return value

    def add_results(self, values: Iterable[Value]) -> None:
        """Make these values results, each through an Identity, as in TensorFlow's functions."""
        for value in values:
            self.add_result(self.apply("Identity", value))

    def add_result(self, value: Value) -> None:
        """Make a value a result of the function, without an Identity."""
        self.graph.add_result(self._free_arg_name("output"), value)

    def _free_arg_name(self, stem: str) -> str:
        name = self._arg_names.take(to_arg_name(stem))
        while name in self.graph:
            name = self._arg_names.take(f"{name}_arg")
        return name

    def tidy(self) -> None:
        """Remove unused nodes, make resource users control outputs, and record output shapes."""
        self.graph.cleanup()
        # A later write, in the caller or in a loop's next iteration, waits only for this function's
        # control outputs. So a node that merely reads a variable or a table must be a control
        # output too.
        finished_first = dict.fromkeys(self.graph.control_outputs)
        finished_first.update(dict.fromkeys(filter(_uses_resource, self.graph)))
        self.graph.control_outputs = finished_first
        for node, shapes in self._shapes.items():
            if shapes and node in self.graph:
                record_shapes(node, shapes)


def current_scope(what: str) -> Scope:
    """Return the function that is being traced. `what` names the caller in the error."""
    scope = current_builder()
    if not isinstance(scope, Scope):
        raise FailedPreconditionError(
            f"{what} works only in a function that tfmsg.trace or edit.add_function is tracing. "
            "tfmsg builds graphs, and does not run them"
        )
    return scope


def _uses_resource(node: Node) -> bool:
    is_stateful = node.op_def is not None and node.op_def.is_stateful
    return is_stateful and any(value.dtype == DataType.DT_RESOURCE for value in node.inputs)


def _holds_values(structure: Any) -> bool:
    return any(isinstance(leaf, Value) for _, leaf in leaves(structure))


def _is_small_constant(value: Value) -> bool:
    return value.op == "Const" and (value.shape.num_elements() or 0) <= _MOST_ELEMENTS_COPIED


def _input_text(given: Any) -> str:
    """Describe an op's input for an error: a tensor by type and shape, other data by its repr."""
    if _holds_values(given):
        return structure_text(specs_of(given))
    if hasattr(given, "shape") and hasattr(given, "dtype"):
        return f"{given.dtype}{list(given.shape)}"
    text = repr(given)
    return text if len(text) <= 40 else f"{text[:37]}..."
