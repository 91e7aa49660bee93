"""Fitting branches, loops and tensor lists to the way that TensorFlow.js runs them.

The runtime differs from TensorFlow in ways that each step here answers:

- It has no Case.
- It takes a control input for one more data input, and its constants wait for nothing.
- It changes a list in place, and a reserved list starts empty instead of full of zeros.
- At a function's end it frees every tensor that is not a result, even one that a list holds.
- It finds a function's result by its node alone, and frees a constant that is one.
"""

# The result of a function of `raw_ops` has no static type.
# mypy: warn-return-any=False

from __future__ import annotations

from collections.abc import Iterator

from tfmsg import raw_ops as op
from tfmsg.graph import (
    Graph,
    Node,
    Value,
    callees,
    callers,
    funcs_in,
    message_of,
    unchecked,
    upstream,
)
from tfmsg.ops import ARG_OPS, MERGE_OPS, OLD_CONTROL_FLOW_OPS, SWITCH_OPS, free_name
from tfmsg.schema import DataType, pb
from tfmsg.wire import copy_of

IF_OPS = frozenset({"If", "StatelessIf"})
WHILE_OPS = frozenset({"While", "StatelessWhile"})
CASE_OPS = frozenset({"Case", "StatelessCase"})
LIST_WRITE_OPS = frozenset({"TensorListPushBack", "TensorListSetItem"})
_NEW_LIST_OPS = frozenset({"EmptyTensorList", "TensorListFromTensor", "TensorListReserve"})
_FUNCTION_ATTRS = dict.fromkeys(IF_OPS, ("then_branch", "else_branch")) | dict.fromkeys(
    WHILE_OPS, ("body", "cond")
)


def functions_of(node: Node) -> list[Graph]:
    """Return an If's two branches, or a While's body and condition. Other nodes have none."""
    return list(callees(node, _FUNCTION_ATTRS.get(node.op, ())))


def passed_values(node: Node) -> list[Value]:
    """Return the inputs that an If or a While passes to its functions."""
    return list(node.inputs[1:] if node.op in IF_OPS else node.inputs)


def _copy_function(function: Graph) -> Graph:
    copy = copy_of(message_of(function))
    copy.signature.name = free_name(copy.signature.name, function.functions, {})
    return function.functions.add(copy)


def _add_argument(function: Graph, dtype: DataType | None) -> Value:
    return function.add_argument(_free_arg_name(function), dtype or 0)


def _free_arg_name(function: Graph) -> str:
    return free_name(
        "extra", {*function.inputs, *function.outputs, *(n.name for n in function)}, {}
    )


def _identity(value: Value) -> Value:
    node = pb.NodeDef(name=f"{value.producer.name}/copy", op="Identity")
    node.attr["T"].type = value.dtype or 0
    return unchecked.output(unchecked.add(value.producer.graph, node, [value]))


# The functions below adapt branches to TensorFlow.js.


def case_to_if(value: Value) -> Node:
    """Case(i, [a, b, c]) -> If(i == 0, a, a function that runs Case(i - 1, [b, c]))."""
    node, graph = value.producer, value.producer.graph
    index, *inputs = node.inputs
    first, *others = callees(node, ["branches"])
    if len(others) > 1:
        first, rest = _copy_function(first), _without_body(first)
        _add_argument(first, DataType.DT_INT32)
        arguments = list(rest.arguments)
        next_index = rest.add("Sub", _add_argument(rest, DataType.DT_INT32), 1)
        names = [each.name for each in others]
        inner = rest.add(node.op, next_index, arguments, branches=names, Tout=node.attrs["Tout"])
        for result in inner.outputs:
            rest.add_result(_free_arg_name(rest), result)
        inputs, others = [*inputs, index], [rest]
    branches = {"then_branch": first.name, "else_branch": (others or [first])[0].name}
    return graph.add("If", op.Equal(index, 0), inputs, attrs=branches, Tout=node.attrs["Tout"])


def _without_body(function: Graph) -> Graph:
    """Add a function with the same arguments, and no nodes or results."""
    signature = pb.OpDef(input_arg=message_of(function).signature.input_arg)
    signature.name = free_name(f"{function.name}_else", function.functions, {})
    return function.functions.add(pb.FunctionDef(signature=signature))


def give_each_call_its_functions(body: Graph) -> None:
    """Copy the functions that several nodes run, so that each can change with its caller."""
    for node in body.find(_FUNCTION_ATTRS):
        seen = set()
        for attr in _FUNCTION_ATTRS[node.op]:
            for reference in funcs_in(node.proto.attr[attr]):
                function = body.functions[reference.name]
                if function in seen or len(callers(function)) > 1:
                    function = _copy_function(function)
                    node.attrs[attr] = function.name
                seen.add(function)
                give_each_call_its_functions(function)


# The functions below adapt control edges to TensorFlow.js.


def drop_control_edges(body: Graph) -> None:
    """Remove the control edges, but for those that place a node in a TensorFlow 1 branch or loop.

    A frozen graph has no state, so the other control edges have no effect on its results.
    """
    steered = _downstream(body.find(OLD_CONTROL_FLOW_OPS))
    for node in body:
        if node.control_inputs:
            kept = [each for each in node.control_inputs if each in steered]
            unchecked.set_inputs(node, node.inputs, kept)
    if body.name is not None:
        body.control_outputs = []


def _downstream(roots: list[Node]) -> set[Node]:
    found, pending = set(roots), list(roots)
    for node in pending:
        new = [each for each in dict.fromkeys(node.successors) if each not in found]
        found.update(new)
        pending += new
    return found


def move_control_edges_to_identities(body: Graph) -> None:
    """Move each node's control inputs to a new Identity next to the node.

    TensorFlow.js takes a control input for one more data input, and its constants wait for nothing.
    Identity, NoOp, Switch and Merge nodes are not harmed by that, and keep their control inputs.
    """
    for node in body:
        controls = list(node.control_inputs)
        if not controls or node.op in ("Identity", "NoOp", *SWITCH_OPS, *MERGE_OPS):
            continue
        unchecked.set_inputs(node, node.inputs, [])
        if node.inputs:
            waiter = _identity(node.inputs[0])
            unchecked.set_input(node, 0, waiter)
        else:
            uses, waiter = node.outputs[0].uses, _identity(node.outputs[0])
            for user, position in uses:
                unchecked.set_input(user, position, waiter)
            unchecked.replace_control_uses(node, [waiter.producer])
        unchecked.add_control_inputs(waiter.producer, controls)


# The functions below adapt tensor lists to TensorFlow.js.


def origin_of(value: Value, *, through_writes: bool) -> Value:
    """Trace a list or a table back within its body, through the nodes that only pass it on."""
    while True:
        node, port = value.producer, value.port or 0
        if node.op == "Identity" or (through_writes and node.op in LIST_WRITE_OPS):
            value = node.inputs[0]
            continue
        functions = functions_of(node)[:1] if node.op in WHILE_OPS else functions_of(node)
        positions = {_passed_on(each, port, through_writes) for each in functions}
        if len(positions) != 1 or (position := positions.pop()) is None:
            return value
        if node.op in WHILE_OPS and position != port:
            return value
        value = passed_values(node)[position]


def _passed_on(function: Graph, port: int, through_writes: bool) -> int | None:
    """Return the position of the argument that a function returns at `port`, or None."""
    source = origin_of(function.results[port], through_writes=through_writes)
    return function.arguments.index(source) if source.producer.op in ARG_OPS else None


def fill_reserved_list(value: Value) -> Value | None:
    """TensorListReserve with a known shape of elements -> TensorListFromTensor of zeros."""
    shape, count = value.producer.inputs
    sizes, dtype = shape.constant, value.producer.attrs["element_dtype"]
    if sizes is None or sizes.ndim != 1 or (sizes < 0).any() or dtype.is_string:
        return None
    zero = value.producer.graph.constant(dtype.numpy_dtype.type(0), dtype)
    return op.TensorListFromTensor(op.Fill(op.Pack([count, *sizes.tolist()]), zero), shape)


def count_unset_elements(value: Value) -> Value | None:
    """Make a TensorListStack or TensorListLength include the list's trailing unset elements.

    In TensorFlow, TensorListReserve(n) has n elements, and unset ones are zeros. In TensorFlow.js
    the list starts empty, so pad the stack with zeros, or raise the length, to n.
    """
    node = value.producer
    reserve = origin_of(node.inputs[0], through_writes=True).producer
    if reserve.op != "TensorListReserve":
        return None
    count = reserve.inputs[1]
    if node.op == "TensorListLength":
        return op.Maximum(value, count)
    if (count.constant is not None and count.constant <= 1) or value.dtype == DataType.DT_STRING:
        return None
    node.attrs["num_elements"] = -1
    shape = op.Shape(value)
    missing = op.ConcatV2([op.Maximum(count - shape[:1], 0), shape[1:]], 0)
    zero = node.graph.constant(False if value.dtype == DataType.DT_BOOL else 0, value.dtype)
    return op.ConcatV2([value, op.Fill(missing, zero)], 0)


def stack_by_gathering(value: Value) -> Value | None:
    """TensorListStack of a list that may be empty -> TensorListGather of all its elements.

    TensorFlow.js throws an error when it stacks no elements, but can gather none.
    """
    node = value.producer
    handle, shape = node.inputs
    if node.attrs["num_elements"] > 0 or value.dtype == DataType.DT_STRING:
        return None
    indices = op.Range(0, op.TensorListLength(handle), 1)
    gathered = op.TensorListGather(handle, indices, shape, element_dtype=value.dtype)
    if value.dtype == DataType.DT_FLOAT:
        return gathered
    # In TensorFlow.js, gathering no elements gives float32, whatever the type of the list.
    return op.Cast(gathered, DstT=value.dtype)


def unshare_new_lists(body: Graph) -> None:
    """Make a new list once for each of its uses, if any of them writes to it."""
    for node in body.find(_NEW_LIST_OPS):
        uses = node.outputs[0].uses
        if any(_writes(*use) for use in uses):
            for user, position in uses[1:]:
                copy = unchecked.add(body, node.proto, node.inputs, node.control_inputs)
                unchecked.set_input(user, position, unchecked.output(copy))


def _writes(user: Node, position: int) -> bool:
    """Return whether the node, or one that it hands the list to, changes the list that it takes."""
    if user.op in LIST_WRITE_OPS:
        return position == 0
    if user.op == "Identity":
        handed = [user.outputs[0]]
    else:
        index = position - 1 if user.op in IF_OPS else position
        handed = [function.arguments[index] for function in functions_of(user)]
    return any(_writes(*use) for value in handed for use in value.uses)


def overwritten_lists(body: Graph) -> Iterator[Node]:
    """Yield the nodes that change a list while another node may still need it as it was."""
    for value in (*body.arguments, *(each for node in body for each in node.used_outputs)):
        if value.dtype == DataType.DT_VARIANT and len(value.uses) > 1:
            for use in value.uses:
                if _writes(*use):
                    others = [each.node for each in value.uses if each != use]
                    if use.node in others or not upstream([use.node]).issuperset(others):
                        yield use.node


# The functions below adapt the results of functions to TensorFlow.js.


def return_stored_tensors(body: Graph) -> list[Value]:
    """Make each function return the tensors that it puts into lists, so that they are not freed.

    Return the tensors that this body stores, including those of its own branches and loops.
    """
    stored: list[Value] = []
    for node in body.find([*LIST_WRITE_OPS, *_FUNCTION_ATTRS]):
        if node.op in WHILE_OPS:
            stored += _return_from_loop(node)
        elif node.op in IF_OPS:
            stored += _return_from_branches(node)
        else:
            # Store an Identity of the element in the tensor list, so that no other list or function
            # result shares the stored tensor.
            stored.append(_identity(node.inputs[-1]))
            unchecked.set_input(node, len(node.inputs) - 1, stored[-1])
    return stored


def _return_from_loop(node: Node) -> Iterator[Value]:
    """Pass the tensors that a While's body stores out of the loop, as new loop variables."""
    body, condition = functions_of(node)
    # Loops inside the condition function must return their stored tensors too. The condition itself
    # returns no tensor list, so it needs no new results.
    return_stored_tensors(condition)
    for value in return_stored_tensors(body):
        _add_argument(body, value.dtype)
        _add_argument(condition, value.dtype)
        body.add_result(_free_arg_name(body), value)
        unchecked.set_inputs(node, [*node.inputs, _dummy(node.graph, value.dtype)])
        yield _add_output(node, "T", value.dtype)


def _return_from_branches(node: Node) -> Iterator[Value]:
    """Return from an If the tensors that a branch stores. The other branch returns dummies."""
    branches = functions_of(node)
    for value in [each for branch in branches for each in return_stored_tensors(branch)]:
        for branch in branches:
            result = value if value.producer.graph is branch else _dummy(branch, value.dtype)
            branch.add_result(_free_arg_name(branch), result)
        yield _add_output(node, "Tout", value.dtype)


def _dummy(body: Graph, dtype: DataType | None) -> Value:
    return body.constant(b"" if dtype == DataType.DT_STRING else False, dtype).outputs[0]


def _add_output(node: Node, types_attr: str, dtype: DataType | None) -> Value:
    attrs = node.proto.attr
    attrs[types_attr].list.type.append(dtype or 0)
    if attrs["output_shapes"].list.shape:
        attrs["output_shapes"].list.shape.add(unknown_rank=True)
    unchecked.note_change(node)
    return unchecked.output(node, len(attrs[types_attr].list.type) - 1)


def give_results_their_nodes(function: Graph) -> None:
    """Put an Identity before each result that is not an argument or an Identity already."""
    for value in dict.fromkeys(function.results):
        if value.producer.op not in ("Identity", *ARG_OPS):
            uses, own = [use for use in value.uses if use.node not in function], _identity(value)
            for result, position in uses:
                unchecked.set_input(result, position, own)


def give_outputs_their_nodes(graph: Graph) -> None:
    """Give each output a node of its own, which is neither an input nor a weight."""
    taken = set()
    for key, value in graph.outputs.items():
        node = value.producer
        if node in taken or not node.inputs or len(node.outputs) > 1 or node.op in _FUNCTION_ATTRS:
            graph.outputs[key] = _identity(value)
        taken.add(node)
