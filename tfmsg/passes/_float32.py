"""Making a graph compute in float32 wherever it computes in float16 or bfloat16.

Most nodes are *widened*: each 16-bit float type in their attrs becomes float32. The others *keep*
their types, because something outside the computation depends on them: a caller, a checkpoint, the
bytes of a string. A Cast goes on each edge between the two kinds. The rules:

    MatMul(T=half)                -> MatMul(T=float), and so for constants, lists, calls and loops
    Cast(x), once x has that type -> x
    Placeholder(half)             -> Cast(Placeholder(half), float), and so for a variable's value
    Bitcast(x)                    -> Bitcast(Cast(x, half)), and so for an assignment or an output
    f(half) -> half               -> f(float) -> float, unless a caller needs the old types
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from google.protobuf.message import Message

from tfmsg import messages
from tfmsg.errors import UnimplementedError
from tfmsg.graph import (
    GRADIENT_OP_TYPE,
    INTERFACE,
    Graph,
    Node,
    Value,
    attr_references,
    called_function,
    edit_library,
    funcs_in,
    message_of,
    node_references,
    record_shapes,
    recorded_shape,
    sorted_nodes,
    unchecked,
)
from tfmsg.ops import (
    ARG_OPS,
    PLACEHOLDER_OPS,
    PYTHON_OPS,
    RESTORE_OPS,
    RETURN_OPS,
    XLA_MODULE_OP,
    XlaModule,
    describe_node,
    free_name,
    producer,
)
from tfmsg.schema import DataType, pb
from tfmsg.wire import copy_of

_FLOAT = DataType.DT_FLOAT
_HALVES = frozenset({DataType.DT_HALF, DataType.DT_BFLOAT16})
_HALF_NAMES = {"DT_HALF": "DT_FLOAT", "DT_BFLOAT16": "DT_FLOAT"}
_HALF_NAMES |= {"TFT_HALF": "TFT_FLOAT", "TFT_BFLOAT16": "TFT_FLOAT"}

# A string, a resource or a variant can hold tensors whose type is fixed elsewhere, so ops on them
# keep their types. The lists and stacks of loops are the exception: the graph fills them itself.
_CONTAINERS = DataType.DT_STRING, DataType.DT_RESOURCE, DataType.DT_VARIANT
_LOOP_STORAGE = "TensorList", "EmptyTensorList", "TensorArray", "Stack"
# These ops pack tensors into variants. Their 16-bit types change to float32 only if no variant is
# shared with a dataset, a caller or anything else that stays in 16 bits.
_PACKING_OPS = {"OptionalFromValue", "OptionalGetValue", "OptionalHasValue", "OptionalNone"}
_PACKING_OPS |= {
    "RaggedTensorToVariant",
    "RaggedTensorFromVariant",
    "RaggedTensorToVariantGradient",
}
_KEEPING_OPS = (ARG_OPS | RETURN_OPS | PLACEHOLDER_OPS | PYTHON_OPS) | {
    *("Bitcast", "NextAfter", "ImmutableConst"),
    *("SerializeSparse", "SerializeManySparse", "DeserializeSparse"),
}
_CHECKPOINT_OPS = RESTORE_OPS | {"Save", "SaveSlices", "SaveV2"}


class Widening(NamedTuple):
    """What `to_float32` did.

    Attributes:
        changes: Each kind of change, in words, with the number of nodes that it was made to.
        widened: The functions whose arguments and results are now float32.
        adapters: For each widened function that a caller needs in 16 bits, its 16-bit wrapper.
    """

    changes: Counter[str]
    widened: set[str]
    adapters: dict[str, str]


def to_float32(
    graph: Graph,
    *,
    fed: Iterable[str] = (),
    fetched: Iterable[str] = (),
    entries: Collection[str] = (),
) -> Widening:
    """Make a graph and its functions compute in float32 in place of float16 and bfloat16.

    Args:
        graph: The graph to change. Its placeholders, and the nodes that nothing uses, keep their
            types in any case.
        fed: The names of other tensors that a caller gives, or reads from the node itself.
        fetched: The names of other tensors that a caller asks for.
        entries: The functions that are called from outside the graph.

    Raises:
        UnimplementedError: The types are out of reach, as inside an XLA module.
    """
    for body in graph.bodies():
        _refuse_hidden_types(body)
    ends = _nodes_of(graph, fetched) | {node for node in graph if not node.is_used}
    plan = _Plan(graph, _nodes_of(graph, fed), ends, entries)
    adapters = plan.add_adapters()

    changes = Counter[str]()
    for body in graph.bodies():
        changes["added a cast where a 16-bit type must stay"] += _add_casts(body, plan)
    for node in graph:
        if node in ends and node in plan.widened:
            changes["added a cast where a 16-bit type must stay"] += _keep_outputs(node)
    for node in plan.widened:
        changes["changed a node to float32"] += widen_types(node.proto)
        unchecked.note_change(node)
    widened = set(graph.functions) - plan.kept_functions
    edit_library(graph, lambda message: _widen_signatures(message.library, widened))
    if changes.total():
        changes["dropped a cast"] = graph.rewrite(_drop_idle_cast, op="Cast", exact=True)
    return Widening(+changes, widened, adapters)


def _nodes_of(graph: Graph, tensors: Iterable[str]) -> set[Node]:
    """Return the nodes that make these tensors. `check` reports a name that the graph lacks."""
    return {graph[name] for name in map(producer, tensors) if name in graph}


class _Plan:
    """Decides which nodes change to float32, and which functions keep their 16-bit signatures."""

    def __init__(
        self, graph: Graph, fed: set[Node], ends: set[Node], entries: Collection[str]
    ) -> None:
        self._graph = graph
        self._fed = fed
        self._ends = ends
        self._entries = entries
        # Save and restore functions stay unchanged, so that readers can still match variables to
        # checkpoint keys.
        self._savers = {
            name
            for name, body in graph.functions.items()
            if any(node.op in _CHECKPOINT_OPS for node in body)
        }
        self.widened: dict[Node, None] = {}
        self._keeping: list[Node] = []
        self.kept_functions = set(self._savers)
        for body in graph.bodies():
            for node in sorted_nodes(body):
                if self._keeps_types(node):
                    self._keeping.append(node)
                else:
                    self.widened[node] = None
        packing = [node for node in self._keeping if node.op in _PACKING_OPS]
        if packing and not self._shares_variants():
            self.widened |= dict.fromkeys(packing)

    def _shares_variants(self) -> bool:
        """Return whether a variant may pass to or from a node or caller that stays in 16 bits."""
        graph = self._graph
        values: list[Value] = []
        for node in self._keeping:
            if node.op not in _PACKING_OPS and node.op != "Identity":
                values += *node.inputs, *node.outputs
        for name in self._entries:
            if name in graph.functions:
                values += *graph.functions[name].arguments, *graph.functions[name].results
        values += [value for node in graph if node in self._ends for value in node.outputs]
        return any(value.dtype in (None, DataType.DT_VARIANT) for value in values)

    def _keeps_types(self, node: Node) -> bool:
        """Return whether a node must stay in 16 bits, and not change to float32.

        The same decision must already have been made for the nodes that feed it.
        """
        if node in self._fed or node.graph.name in self._savers:
            return True
        if (function := called_function(node)) is not None:
            is_served = node.graph.name is None and function.name in self._entries
            return is_served or function.name in self._savers
        if node.op == "Identity" and node.inputs:
            source = node.inputs[0].producer
            return source in node.graph and source not in self.widened
        return _op_keeps_types(node)

    def add_adapters(self) -> dict[str, str]:
        """Keep the 16-bit signatures that callers need, and return the adapters by function name.

        A function that must also be widened gets an adapter: a function with the old signature that
        calls the widened one.
        """
        functions = self._graph.functions
        by_keeping = [ref for node in self._keeping for ref in attr_references(node.proto.attr)]
        by_widened = {ref.name for node in self.widened for ref in node_references(node.proto)}
        adapters = {}
        for name in dict.fromkeys([*self._entries, *(ref.name for ref in by_keeping)]):
            if name not in functions or name in self._savers:
                continue
            body = functions[name]
            if not any(map(_is_half, (*body.arguments, *body.results))):
                continue
            # Custom gradient functions change to float32, so any of this function's arguments that
            # they capture must change too.
            if name in by_widened or any(GRADIENT_OP_TYPE in node.proto.attr for node in body):
                adapter = _add_adapter(body)
                self.widened |= dict.fromkeys(adapter)
                adapters[name] = str(adapter.name)
            self.kept_functions.add(adapters.get(name, name))
        for reference in by_keeping:
            reference.rename(adapters.get(reference.name, reference.name))
        return adapters

    def is_wide(self, node: Node) -> bool:
        """Return whether a node, an argument or a result will change from 16 bits to float32."""
        body = node.graph
        if node in body:
            return node in self.widened
        return body.name is not None and body.name not in self.kept_functions


def _op_keeps_types(node: Node) -> bool:
    """Return whether the node's op has no float32 form, or stores or exposes its 16-bit type."""
    op = node.op_def
    if op is None or node.op in _KEEPING_OPS:
        return True
    for attr in op.attr:
        allowed = attr.allowed_values.list.type
        if _HALVES.intersection(allowed) and _FLOAT not in allowed:
            return True
    if node.op.startswith(_LOOP_STORAGE):
        return False
    args = (*op.input_arg, *op.output_arg)
    return any(arg.is_ref or arg.type in _CONTAINERS or arg.type in _HALVES for arg in args)


def _refuse_hidden_types(body: Graph) -> None:
    """Raise if a node has 16-bit types that changing its attrs would not reach."""
    for node in body:
        attrs = node.proto.attr
        given = [
            value for each in attrs.values() for f in funcs_in(each) for value in f.attr.values()
        ]
        if node.op in body.functions:
            given += [attrs[name] for name in attrs if not name.startswith("_")]
        reason = None
        if node.op == XLA_MODULE_OP and XlaModule(attrs).may_use_16_bit_floats:
            reason = "its types are inside an XLA module; export the model again in float32"
        elif any(value.type in _HALVES for value in given):
            reason = "it passes a 16-bit type to a polymorphic function; inline the graph first"
        if reason:
            place = describe_node(node.name, node.op)
            raise UnimplementedError(f"{place} cannot be changed to float32: {reason}")


def _add_adapter(function: Graph) -> Graph:
    """Add a function with the same signature, which only calls this one."""
    proto: pb.FunctionDef = copy_of(message_of(function))
    signature, name = proto.signature, proto.signature.name
    signature.name = free_name(f"{name}_16_bit", function.functions, {})
    for field in ("node_def", "control_ret"):
        proto.ClearField(field)
    signature.ClearField("control_output")
    proto.attr.pop(INTERFACE, None)

    inputs = [arg.name for arg in signature.input_arg]
    call_name = free_name("call", inputs, {})
    op = "StatefulPartitionedCall" if signature.is_stateful else "PartitionedCall"
    call = proto.node_def.add(name=call_name, op=op, input=inputs)
    call.attr["f"].func.name = name
    for attr, args in ("Tin", signature.input_arg), ("Tout", signature.output_arg):
        call.attr[attr].list.CopyFrom(pb.AttrValue.ListValue(type=[arg.type for arg in args]))
    for port, arg in enumerate(signature.output_arg):
        proto.ret[arg.name] = f"{call_name}:output:{port}"
    if signature.is_stateful:
        signature.control_output.append(call_name)
        proto.control_ret[call_name] = call_name

    adapter = function.functions.add(messages.wrap(messages.FunctionDef, proto))
    record_shapes(adapter[call_name], map(recorded_shape, function.results))
    return adapter


def _add_casts(body: Graph, plan: _Plan) -> int:
    """Cast each 16-bit tensor that passes between a node changed to float32 and an unchanged one.

    Return the number of casts.
    """
    number = 0
    outputs = [value for node in body for value in node.used_outputs]
    for value in filter(_is_half, (*body.arguments, *outputs)):
        is_wide = plan.is_wide(value.producer)
        if uses := [use for use in value.uses if plan.is_wide(use.node) != is_wide]:
            cast = _cast(value, to_float=not is_wide)
            for node, position in uses:
                unchecked.set_input(node, position, cast)
            number += 1
    return number


def _keep_outputs(node: Node) -> int:
    """Cast a fetched node's float32 outputs back to 16 bits, and return the number of casts.

    A new Identity after the casts takes the node's name, so that fetching it gives the old types.
    """
    name, outputs = node.name, node.outputs
    halves = [value for value in outputs if _is_half(value)]
    if halves:
        values = [_cast(value, to_float=False) if value in halves else value for value in outputs]
        last = unchecked.add(node.graph, pb.NodeDef(name=f"{name}/float32"), values)
        unchecked.make_identity(last, [value.dtype or 0 for value in outputs])
        record_shapes(last, map(recorded_shape, outputs))
        inner_name = last.name
        unchecked.set_name(last, f"{inner_name}/swapping")
        unchecked.set_name(node, inner_name)
        unchecked.set_name(last, name)
    return len(halves)


def _cast(value: Value, *, to_float: bool) -> Value:
    """Add a Cast to float32 if `to_float`, or else back to the value's original 16-bit type."""
    source, half = value.producer, value.dtype or DataType.DT_HALF
    proto = pb.NodeDef(name=f"{source.name}/Cast", op="Cast")
    proto.attr["SrcT"].type = half if to_float else _FLOAT
    proto.attr["DstT"].type = _FLOAT if to_float else half
    proto.attr["Truncate"].b = False
    return unchecked.output(unchecked.add(source.graph, proto, [value]))


def _drop_idle_cast(value: Value) -> Value | None:
    """Replace a Cast from float32 to float32 with its input."""
    match value:
        case Value("Cast", [x]) if x.dtype == value.dtype == _FLOAT:
            return x
    return None


def _is_half(value: Value) -> bool:
    return value.dtype in _HALVES


def _widen_signatures(library: pb.FunctionDefLibrary, names: Collection[str]) -> None:
    """Change the 16-bit arguments and results of the named functions to float32."""
    for function in library.function:
        if function.signature.name in names:
            for arg in (*function.signature.input_arg, *function.signature.output_arg):
                if arg.type != DataType.DT_RESOURCE:  # Variables keep their types.
                    widen_types(arg)


def widen_types(message: Message) -> bool:
    """Make each 16-bit float type or tensor in a message float32. Return whether it had any."""
    if isinstance(message, pb.TensorProto):
        return _widen_tensor(message)
    has_changed = False
    for field, content in message.ListFields():
        if field.message_type is not None:
            for part in _messages_in(content):
                has_changed |= widen_types(part)
        elif (enum := field.enum_type) is not None:
            wider = {
                enum.values_by_name[half].number: enum.values_by_name[wide].number
                for half, wide in _HALF_NAMES.items()
                if half in enum.values_by_name
            }
            if isinstance(content, int) and content in wider:
                setattr(message, field.name, wider[content])
                has_changed = True
            elif not isinstance(content, int) and wider.keys() & content:
                content[:] = [wider.get(number, number) for number in content]
                has_changed = True
    return has_changed


def _messages_in(content: Message | Iterable[Message]) -> Iterator[Message]:
    """Yield the messages in a field that holds one, a list of them or a map."""
    if isinstance(content, Message):
        yield content
    else:
        parts = content.values() if isinstance(content, Mapping) else content
        yield from (part for part in parts if isinstance(part, Message))


def _widen_tensor(tensor: pb.TensorProto) -> bool:
    """Convert a 16-bit tensor to float32 in place, and return whether it was one.

    Only the stored elements are converted, since one may be repeated over a huge shape.
    """
    if tensor.dtype not in _HALVES:
        return False
    content = tensor.tensor_content
    bits = (
        np.frombuffer(content, "<u2", len(content) // 2) if content else np.array(tensor.half_val)
    )
    if tensor.dtype == DataType.DT_HALF:
        numbers = bits.astype("<u2").view("<f2").astype("<f4")
    else:  # A bfloat16 is the upper half of a float32.
        numbers = (bits.astype("<u4") << 16).view("<f4")
    tensor.dtype = _FLOAT
    tensor.ClearField("half_val")
    if content:
        tensor.tensor_content = numbers.tobytes()
    else:
        tensor.float_val[:] = numbers.tolist()
    return True
