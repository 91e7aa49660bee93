"""Turn variables into constants, after dealing with the ops that write to them.

A write is refused with an error, dropped, or exposed as an extra input and output of the graph.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from tfmsg.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from tfmsg.graph import Node, Value, message_of, unchecked
from tfmsg.models import Interface
from tfmsg.ops import VARIABLE_OPS, describe_node, free_name, knows_scalars
from tfmsg.passes import VariableWrites, drop_writes
from tfmsg.saved_model import ModelState, Restored
from tfmsg.schema import pb
from tfmsg.tensors import TensorShape, as_data_type, read_shape, write_shape
from tfmsg.transforms._freeze._passing import VariableHandle, pass_values
from tfmsg.transforms._freeze._stored import constant_of

Writes: TypeAlias = Literal["refuse", "drop", "expose"]


class VariableWritten(FailedPreconditionError):
    """A write to a variable may reach an output."""


class PassedVariables(NamedTuple):
    """The result of `pass_variables`: the graph's variables, and the keys of the written ones.

    With `writes="expose"`, `state_keys` has each written variable's input key and output key.
    """

    handles: dict[Node, VariableHandle]
    state_keys: dict[str, tuple[str, str]]


def pass_variables(interface: Interface, mode: Writes) -> PassedVariables:
    """Rewrite the graph to take each variable as a value, and refuse, drop or expose each write.

    In the mode "refuse", raise VariableWritten if a write may reach an output.
    """
    graph, message = interface.graph, message_of(interface.graph)
    handles = {node: _handle(node.proto, message) for node in graph.find(VARIABLE_OPS)}
    writes = VariableWrites(interface.outputs.values())
    if mode == "expose":
        return _expose(interface, handles, writes)
    if mode == "refuse":
        _refuse_observed(writes)
    else:
        _refuse_endless_loops(writes)
    drop_writes(writes.targets)
    pass_values(graph, handles, {})
    return PassedVariables(handles, {})


def _refuse_observed(writes: VariableWrites) -> None:
    """Raise if any write may change an output."""
    for node, variables in writes.targets.items():
        if not writes.is_unobserved(node):
            place = f" in the function {node.graph.name!r}" if node.graph.name else ""
            raise VariableWritten(
                f"it writes the variable {variables[0].name!r}, with "
                f"{describe_node(node.name, node.op)}{place}, and that may change its outputs"
            )


def _refuse_endless_loops(writes: VariableWrites) -> None:
    """Raise if dropping a write could keep a loop from ending."""
    for node, variables in writes.targets.items():
        if writes.may_end_loop(node):
            raise FailedPreconditionError(
                f"a loop writes the variable {variables[0].name!r}, on which its condition "
                "depends, so it might never end without the write. Give writes='expose' "
                "(--writes expose)"
            )


def _expose(
    interface: Interface, handles: dict[Node, VariableHandle], writes: VariableWrites
) -> PassedVariables:
    """Give each written variable an input for its value, and an output for its new value."""
    written = {variable for variables in writes.targets.values() for variable in variables}
    first: dict[str, Value] = {}
    for node, handle in handles.items():
        if (variable := writes.variable(node)) in written:
            handles[node] = handle._replace(variable=variable.name, is_state=True)
        if node in written:
            first[node.name] = _state_input(handle, node)
    last = pass_values(interface.graph, handles, first)

    keys = {}
    for name, value in first.items():
        variable = interface.graph[name]
        unchecked.set_inputs(value.producer, [unchecked.output(variable)])
        output = unchecked.add(interface.graph, pb.NodeDef(name=f"{name}_out"), [last[name]])
        unchecked.make_identity(output, [handles[variable].dtype])
        input_key = free_name(f"{name}_in", interface.inputs, {})
        output_key = free_name(f"{name}_out", interface.outputs, {})
        interface.inputs[input_key] = value
        interface.outputs[output_key] = unchecked.output(output)
        interface.keys |= {input_key, output_key}
        keys[name] = input_key, output_key
    return PassedVariables(handles, keys)


def _state_input(handle: VariableHandle, variable: Node) -> Value:
    """Add a PlaceholderWithDefault for a variable. The caller connects its default later."""
    proto = pb.NodeDef(name=f"{variable.name}_in", op="PlaceholderWithDefault")
    proto.attr["dtype"].type = handle.dtype
    write_shape(handle.shape, proto.attr["shape"].shape)
    return unchecked.output(unchecked.add(variable.graph, proto))


def _handle(node: pb.NodeDef, graph: pb.GraphDef) -> VariableHandle:
    """Describe a variable node. In old graphs, an empty shape means an unknown one."""
    if "dtype" not in node.attr or "shape" not in node.attr:
        raise InvalidArgumentError(f"the variable {node.name!r} has no dtype or no shape")
    shape = read_shape(node.attr["shape"].shape)
    is_old = node.op == "Variable" or not knows_scalars(graph.versions.producer)
    return VariableHandle(
        node.name,
        as_data_type(node.attr["dtype"].type),
        TensorShape(None) if is_old and shape.rank == 0 else shape,
        is_ref=node.op != "VarHandleOp",
    )


def make_constants(variables: Iterable[Node], state: ModelState) -> dict[Node, Restored]:
    """Turn variables into constants, and return those whose values are still in the checkpoint."""
    restored = {}
    for node in variables:
        item = state.item(node)
        if item is None or item.origin is None:
            raise NotFoundError(
                f"the variable {node.name!r} has no value: loading neither restores nor sets "
                "it. Save the model again with that variable"
            )
        unchecked.set_op(node, "Const")
        unchecked.set_inputs(node, (), ())
        node.proto.CopyFrom(pb.NodeDef(name=node.name, op="Const"))
        if isinstance(item.origin, Restored):
            restored[node] = item.origin
            continue
        tensor = constant_of(item.origin, f"the variable {node.name!r}")
        node.proto.attr["dtype"].type = tensor.dtype
        node.proto.attr["value"].tensor.CopyFrom(tensor)
    return restored
