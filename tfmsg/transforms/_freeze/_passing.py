"""Rewriting a graph to pass each variable's value wherever it passed the variable's handle.

The handles are followed forwards from the variables. A node that forwards a handle changes its
type, a read changes its op, and a function gets a copy that takes the value. So a value is stored
once, however many loops and branches use it. Every other use of a handle is refused.

A variable that is written is called state. The nodes are visited in the order in which they run:
each write computes the variable's next value, and each read takes the latest value. Functions
return the final values of their state, and loops carry them as loop variables.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from tfmsg.errors import Error, InvalidArgumentError, UnimplementedError
from tfmsg.graph import (
    INPUT_SHAPES,
    INTERFACE,
    OUTPUT_SHAPES,
    Graph,
    Node,
    Value,
    funcs_in,
    message_of,
    passings_of,
    sorted_nodes,
    unchecked,
)
from tfmsg.ops import (
    OLD_CONTROL_FLOW_OPS,
    Passing,
    describe_node,
    free_name,
    takes_reference,
    writes_variable,
)
from tfmsg.schema import DataType, pb
from tfmsg.tensors import TensorShape, write_shape
from tfmsg.transforms._freeze._updates import updated_value
from tfmsg.wire import copy_of


class VariableHandle(NamedTuple):
    """A tensor that stands for a variable: a resource, or a TensorFlow 1 reference."""

    variable: str
    dtype: DataType
    shape: TensorShape
    is_ref: bool
    is_state: bool = False

    @property
    def kind(self) -> tuple[object, ...]:
        """The properties that two variables must share for a branch to choose between them."""
        return self.dtype, self.shape, self.is_ref, self.variable if self.is_state else None


def forget_handles(attrs: Any) -> None:
    """Drop attrs such as `_handle_dtypes`, which are wrong once a value replaces a handle."""
    for name in OUTPUT_SHAPES, "_handle_dtypes", "_handle_shapes", "_read_only_resource_inputs":
        attrs.pop(name, None)


def rewrite_read(node: Node, handle: VariableHandle) -> bool:
    """Make an op that reads a variable take the variable's value as its first input.

    Return False, and change nothing, if the op is not a read.
    """
    match node.op:
        case "ReadVariableOp" | "DisableCopyOnRead":
            unchecked.set_op(node, "Identity", T=handle.dtype)
        case "ResourceGatherNd":
            unchecked.set_op(node, "GatherNd", keep={"Tindices"}, Tparams=handle.dtype)
        case "VariableShape":
            unchecked.set_op(node, "Shape", keep={"out_type"}, T=handle.dtype)
        case "ResourceGather":
            axis = unchecked.add(node.graph, pb.NodeDef(name=f"{node.name}/axis"))
            tensor = _make_scalar(axis, DataType.DT_INT32, node.inputs[0].producer)
            tensor.int_val.append(node.attrs["batch_dims"])
            unchecked.set_inputs(node, [*node.inputs, unchecked.output(axis)])
            types = {"Tparams": handle.dtype, "Taxis": DataType.DT_INT32}
            unchecked.set_op(node, "GatherV2", keep={"Tindices", "batch_dims"}, **types)
        case "VarIsInitializedOp" | "IsVariableInitialized":
            # The Const gets a control edge from an Identity of the variable. One straight from a
            # Switch would fire in both branches.
            proto = pb.NodeDef(name=f"{node.name}/read")
            read = unchecked.add(node.graph, proto, node.inputs, node.control_inputs)
            unchecked.make_identity(read, [handle.dtype])
            _make_scalar(node, DataType.DT_BOOL, read).bool_val.append(True)
        case _:
            return False
    return True


def _make_scalar(node: Node, dtype: DataType, after: Node) -> pb.TensorProto:
    """Turn the node into a scalar Const, and return its TensorProto for the caller to fill in.

    A control edge from `after` keeps the Const in the same TensorFlow 1 loop.
    """
    unchecked.set_op(node, "Const", dtype=dtype)
    unchecked.set_inputs(node, [], [after])
    tensor = node.proto.attr["value"].tensor
    tensor.dtype = dtype
    tensor.tensor_shape.SetInParent()
    return tensor


# Variables, by their position among a node's inputs or a function's arguments.
_Handles = dict[int, VariableHandle]

# Ops that forward their input unchanged, and whose only type attr is `T`.
_CARRIER_OPS = {"Identity", "Enter", "Exit", "Switch", "Merge", "NextIteration", "StopGradient"}


_Role = Literal["loop body", "call", "other"]
"""How a function returns a written variable: as a loop variable, an extra result, or not at all."""


class _Copy(NamedTuple):
    """A copy of a function that takes variables' values in place of their handles.

    `results` says which of its results stand for variables.
    """

    name: str
    results: _Handles


def pass_values(
    graph: Graph, variables: Mapping[Node, VariableHandle], state: Mapping[str, Value]
) -> dict[str, Value]:
    """Rewrite every use of these variables to take a value, so that they can become constants.

    `state` has the initial value of each variable that is written. Return their final values.
    """
    handles = {unchecked.output(node): handle for node, handle in variables.items()}
    follower = _Follower(graph, handles, dict(state), _Copies(graph))
    # Calls can nest deeper than Python's recursion limit, so keep an explicit stack of generators.
    # Each generator pauses while a function that it calls is copied.
    stack = [follower.run()]
    while stack:
        if (callee := next(stack[-1], None)) is None:
            stack.pop()
        else:
            stack.append(callee)
    return follower.state


class _Copies:
    """Makes and caches the copies of functions that take variables' values in place of handles.

    A function gets one copy for each combination of arguments that are variables.
    """

    def __init__(self, graph: Graph) -> None:
        self.done: dict[object, _Copy] = {}
        self._functions = graph.functions
        self._active: set[str] = set()
        self._counters: dict[str, int] = {}

    def make(self, name: str, args: _Handles, role: _Role, key: object) -> Iterator[Any]:
        """Copy a function so that it takes values for `args`, and put the copy in `done`."""
        if name in self._active:
            variable = next(iter(args.values())).variable
            raise UnimplementedError(
                f"the variable {variable!r} goes into the function {name!r}, which calls itself"
            )
        self._active.add(name)
        function = copy_for_values(message_of(self._functions[name]), args)
        function.signature.name = free_name(f"{name}_frozen", self._functions, self._counters)
        body = self._functions.add(function)
        handles = {body.arguments[position]: handle for position, handle in args.items()}
        state = {handle.variable: value for value, handle in handles.items() if handle.is_state}
        follower = _Follower(body, handles, dict(state), self, name)
        yield follower.run()
        if state:
            follower.return_state(state, role)
        results = follower.handles_among(body.results)
        declared = message_of(body).signature
        for position, handle in results.items():
            declared.output_arg[position].type = handle.dtype
            declared.output_arg[position].ClearField("handle_data")
        self.done[key] = _Copy(declared.name, results)
        self._active.remove(name)


class _Follower:
    """Rewrites the uses of handles in one graph, or in the copy of the function `origin`."""

    def __init__(
        self,
        graph: Graph,
        handles: dict[Value, VariableHandle],
        state: dict[str, Value],
        copies: _Copies,
        origin: str = "",
    ) -> None:
        self._graph = graph
        self._handles = handles
        self._copies = copies
        self.state = state  # The latest value of each variable that is written.
        self._state_handles = {h.variable: h for h in handles.values() if h.is_state}
        self._handles |= {value: self._state_handles[name] for name, value in state.items()}
        self._place = f" in the function {origin!r}" if origin else ""

    def run(self) -> Iterator[Any]:
        """Rewrite each use of a handle. Yield a generator for each function to be copied first."""
        nodes = sorted_nodes(self._graph)
        for node in nodes:
            if self.state:
                self._give_latest_state(node)
            if given := self._variable_inputs(node):
                yield from self._follow(node, given)
        # Check that each Merge of variables has inputs of one type and shape. This needs a second
        # pass, since a loop's back edge is rewritten after its Merge.
        for node in nodes:
            if node.op == "Merge" and (given := self._variable_inputs(node)):
                kinds = {handle.kind for handle in given.values()}
                is_alike = len(given) == len(node.inputs) and len(kinds) == 1
                self._require_alike(node, is_alike, given[min(given)])

    def return_state(self, first: Mapping[str, Value], role: _Role) -> None:
        """Make the function return each written variable's final value.

        `first` has the arguments that hold the variables' initial values.
        """
        body = self._graph
        users = [user for value in dict.fromkeys(body.results) for user in value.consumers]
        for result in users:
            if result.op == "_Retval":
                self._give_latest_state(result)
        for name, value in self.state.items():
            if role == "call":
                taken = {*body.inputs, *body.outputs}
                body.add_result(free_name("state", taken, {}), value)
            elif role == "other" and value is not first[name]:
                raise UnimplementedError(
                    f"the variable {name!r} is written{self._place}, which cannot return its new "
                    "value. Write it outside loop conditions and datasets"
                )

    def _give_latest_state(self, node: Node) -> None:
        """Connect each input that is a written variable to that variable's latest value."""
        for position, handle in self.handles_among(node.inputs).items():
            if not handle.is_state:
                continue
            unchecked.set_input(node, position, self.state[handle.variable])
            # An Identity of a reference variable shares the variable's memory, so treat its output
            # as the variable too.
            if handle.is_ref and node.op == "Identity":
                self._handles[unchecked.output(node)] = handle

    def _rewrite_write(self, node: Node, handle: VariableHandle) -> None:
        """Replace a write with pure ops, and record their result as the variable's latest value."""
        new = updated_value(node) if handle.is_state else None
        if new is None:
            raise UnimplementedError(
                f"it writes the variable {handle.variable!r} with {self._describe(node)}, whose "
                "work no op can do on a constant. Export a signature that uses plain assignments"
            )
        holder = node
        if node.op == "RngReadAndSkip":  # This op outputs the value from before the write.
            holder = unchecked.add(self._graph, pb.NodeDef(name=f"{node.name}/next"))
            unchecked.set_inputs(node, node.inputs[:1])
            unchecked.make_identity(node, [handle.dtype])
        unchecked.set_inputs(holder, [new])
        unchecked.make_identity(holder, [handle.dtype])
        forget_handles(holder.proto.attr)
        self._handles[unchecked.output(holder)] = handle
        self.state[handle.variable] = unchecked.output(holder)

    def handles_among(self, values: Iterable[Value]) -> _Handles:
        """Return the values that stand for variables, by position."""
        return {at: self._handles[v] for at, v in enumerate(values) if v in self._handles}

    def _variable_inputs(self, node: Node) -> _Handles:
        """Return the inputs that the node takes as handles or references, by position."""
        return {
            position: handle
            for position, handle in self.handles_among(node.inputs).items()
            if not handle.is_ref or takes_reference(node.op_def, position)
        }

    def _follow(self, node: Node, given: _Handles) -> Iterator[Any]:
        """Rewrite a node that takes the variables `given`, whether or not it runs functions."""
        if not (passings := passings_of(node)):
            self._rewrite_op(node, given)
            return
        for position, handle in given.items():
            if handle.is_ref or not any(position in passing.inputs for passing in passings):
                raise self._unsupported(node, handle)
        for passing in passings:
            start = passing.inputs.start
            if passed := {at - start: h for at, h in given.items() if at in passing.inputs}:
                yield from self._rewrite_call(node, passing, passed)

    def _rewrite_op(self, node: Node, given: _Handles) -> None:
        """Rewrite a plain op that reads, writes or forwards a variable, or else raise."""
        position, handle = next(iter(given.items()))
        if writes_variable(node.op, is_ref=handle.is_ref):
            self._rewrite_write(node, handle)
            return
        if handle.is_state and node.op in OLD_CONTROL_FLOW_OPS:
            raise UnimplementedError(
                f"the variable {handle.variable!r} is written, and goes into a TensorFlow 1 loop "
                f"or branch at {self._describe(node)}. Read and write it outside of those"
            )
        forget_handles(node.proto.attr)
        if (op := node.op.removeprefix("Ref")) in _CARRIER_OPS:
            unchecked.set_op(node, op, keep=list(node.proto.attr), T=handle.dtype)
            output_count = 2 if op == "Switch" else 1
            self._handles |= {unchecked.output(node, port): handle for port in range(output_count)}
        elif node.op == "IdentityN":
            self._retype(node, "T", given)
            self._handles |= {unchecked.output(node, port): h for port, h in given.items()}
        elif node.op == "_ReadVariablesOp":
            self._require_alike(node, len(given) == len(node.inputs), handle)
            unchecked.make_identity(node, [h.dtype for h in given.values()])
        elif position or not rewrite_read(node, handle):
            raise self._unsupported(node, handle)

    def _rewrite_call(self, node: Node, passing: Passing, passed: _Handles) -> Iterator[Any]:
        """Point a call, a branch or a loop at function copies that take values, not handles."""
        first = next(iter(passed.values()))
        attrs = node.proto.attr
        outcomes = [passed] if passing.is_loop else []
        for attr in passing.functions:
            # A direct call has no function attr: its op is the function's name.
            funcs: Iterable[pb.NameAttrList | None] = funcs_in(attrs[attr]) if attr else [None]
            role = _role(attr, passing)
            for func in funcs:
                name = func.name if func else node.op
                copy = yield from self._copy(node, name, role, passing, passed)
                if func:
                    func.name = copy.name
                else:
                    unchecked.set_op(node, copy.name, keep=list(attrs))
                if attr in passing.results:
                    outcomes.append(copy.results)
                elif copy.results:
                    raise self._unsupported(node, first)
        results = outcomes[0] if outcomes else {}
        kinds = [{position: h.kind for position, h in outcome.items()} for outcome in outcomes]
        self._require_alike(node, all(kind == kinds[0] for kind in kinds), first)
        forget_handles(attrs)
        if passing.results and not passing.is_loop:
            _add_outputs(node, passing, len({h.variable for h in passed.values() if h.is_state}))
        self._retype(node, passing.input_types, passed)
        self._retype(node, passing.output_types, results)
        shapes = attrs["output_shapes"].list.shape if "output_shapes" in attrs else ()
        for port, handle in results.items():
            self._handles[unchecked.output(node, port)] = handle
            if handle.is_state:
                self.state[handle.variable] = unchecked.output(node, port)
            if port < len(shapes):
                write_shape(handle.shape, shapes[port])

    def _copy(
        self, node: Node, name: str, role: _Role, passing: Passing, passed: _Handles
    ) -> Generator[Any, None, _Copy]:
        """Return the copy of a function that takes values for `passed`, making it if necessary."""
        if name not in self._graph.functions:
            raise self._unsupported(node, next(iter(passed.values())))
        offset = len(self._graph.functions[name].arguments) - len(passing.inputs)
        args = {offset + position: handle for position, handle in passed.items()}
        kinds = [(position, handle.kind) for position, handle in args.items()]
        has_state = any(handle.is_state for handle in args.values())
        key = (name, role if has_state else None, *kinds)
        if key not in self._copies.done:
            yield self._copies.make(name, args, role, key)
        return self._copies.done[key]

    def _retype(self, node: Node, attr: str | None, handles: _Handles) -> None:
        """Put the variables' dtypes into a node's list-of-types attr, at their positions."""
        if attr is None:
            return
        for position, handle in handles.items():
            if position >= len(types := node.proto.attr[attr].list.type):
                raise InvalidArgumentError(f"{self._describe(node)} has too few types in {attr!r}")
            types[position] = handle.dtype

    def _require_alike(self, node: Node, is_alike: bool, handle: VariableHandle) -> None:
        """Raise unless the variables that a node chooses between have one type and shape."""
        if not is_alike:
            raise UnimplementedError(
                f"{self._describe(node)} chooses between the variable {handle.variable!r} and a "
                "resource of another type or shape. Read the variables before the choice"
            )

    def _describe(self, node: Node) -> str:
        return describe_node(node.name, node.op) + self._place

    def _unsupported(self, node: Node, handle: VariableHandle) -> Error:
        return UnimplementedError(
            f"the variable {handle.variable!r} goes into {self._describe(node)}, which may need "
            "more than its value. Read the variable first, and give that op the tensor"
        )


def _role(attr: str, passing: Passing) -> _Role:
    """Classify a node's function attr as a "loop body", a "call" or "other".

    That decides how the function can return the new values of variables that it writes. "other" is
    a function whose results are not the node's outputs, such as a While's condition.
    """
    if attr not in passing.results:
        return "other"
    return "loop body" if passing.is_loop else "call"


def _add_outputs(node: Node, passing: Passing, count: int) -> None:
    """Give a call or a branch more outputs, whose types and shapes are yet to be set."""
    attrs = node.proto.attr
    for _ in range(count):
        if passing.output_types:
            types = attrs[passing.output_types].list.type
            if "output_shapes" in attrs and len(attrs["output_shapes"].list.shape) == len(types):
                attrs["output_shapes"].list.shape.add()
            types.append(DataType.DT_RESOURCE)
        node.proto.ClearField("experimental_type")


# The copy of a function drops these attrs, which link it to functions that still take handles.
_PAIRINGS = INTERFACE, "api_preferred_device", "forward_function_name", "backward_function_name"


def copy_for_values(original: pb.FunctionDef, args: Mapping[int, VariableHandle]) -> pb.FunctionDef:
    """Return a copy of the function that is declared to take values at these positions."""
    copy = copy_of(original)
    for name in _PAIRINGS:
        copy.attr.pop(name, None)
    declared, results = copy.signature.input_arg, copy.signature.output_arg
    if any(arg.number_attr or arg.type_list_attr for arg in (*declared, *results)):
        raise UnimplementedError(
            f"the variable {next(iter(args.values())).variable!r} goes into the function "
            f"{original.signature.name!r}, which stays a call and has a list as an argument or a "
            "result. Read the variable first, and give that function the tensor"
        )
    shapes = copy.attr[INPUT_SHAPES].list.shape if INPUT_SHAPES in copy.attr else ()
    for position, handle in args.items():
        if not 0 <= position < len(declared) or declared[position].type != DataType.DT_RESOURCE:
            raise InvalidArgumentError(
                f"the function {original.signature.name!r} is given the variable "
                f"{handle.variable!r}, but does not declare a resource in that place"
            )
        declared[position].type = handle.dtype
        declared[position].ClearField("handle_data")
        copy.resource_arg_unique_id.pop(position, None)
        if position in copy.arg_attr:
            forget_handles(copy.arg_attr[position].attr)
        if position < len(shapes):
            write_shape(handle.shape, shapes[position])
    return copy
