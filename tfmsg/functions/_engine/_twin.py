"""Instantiation in Python: the definition that the native engine follows step for step.

The order of the steps is TensorFlow's, since it decides which of several faults is reported.
"""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from tfmsg.errors import DecodeError
from tfmsg.functions._attr_uses import INTS_ON_DEVICE
from tfmsg.functions._engine._scope import Arg, Attrs, CompiledSignature, SymbolTable, Tensors
from tfmsg.functions._index import Encoded, concatenated
from tfmsg.graph import funcs_in
from tfmsg.schema import REF_OFFSET, DataType, pb
from tfmsg.wire import delimited, encode_tag, parse, serialize

Outcome: TypeAlias = tuple[bytes, list[int], list[int]]
"""The nodes as a GraphDef, the argument types and the return types."""

_KEY, _VALUE, _ATTR = encode_tag(1), encode_tag(2), encode_tag(5)
_ANNOTATIONS = {"experimental_debug_info": encode_tag(6), "experimental_type": encode_tag(7)}


def instantiate(
    function: Encoded, call: bytes, signatures: Mapping[str, CompiledSignature | None]
) -> Outcome:
    """Instantiate a function, or raise `EngineFault`. `call` is a NameAttrList of its attrs."""
    scope = SymbolTable(len(function))
    try:
        message = parse(pb.FunctionDef, function)
    except DecodeError as error:
        scope.fail("damaged", str(error))
    job = _Instantiation(message, dict(parse(pb.NameAttrList, call).attr), scope)
    arg_types = job.write_arguments()
    job.write_body(signatures)
    ret_types = job.write_returns()
    return concatenated(job.nodes), arg_types, ret_types


class _Instantiation:
    """Writes the encoded nodes of one instantiation: arguments, then the body, then results."""

    def __init__(self, function: pb.FunctionDef, given: Attrs, scope: SymbolTable) -> None:
        self.function, self.given, self.scope = function, given, scope
        self.signature = CompiledSignature.of(function.signature)
        for name in self.signature.required:
            scope.place = "attr", name
            if name not in given:
                scope.fail("missing")
        self.bindings = {**self.signature.defaults, **given}
        self.ints_on_device = any(
            INTS_ON_DEVICE in attrs and attrs[INTS_ON_DEVICE].b for attrs in (function.attr, given)
        )
        self.nodes: list[bytes] = []

    def write_arguments(self) -> list[int]:
        arg_types: list[int] = []
        for position, arg in enumerate(self.signature.inputs):
            self.scope.place = "argument", arg.name
            types = self._boundary_types(arg)
            extras = self.function.arg_attr.get(position) or pb.FunctionDef.ArgAttrs()
            attrs = dict(extras.attr)
            if position in self.function.resource_arg_unique_id:
                unique_id = self.function.resource_arg_unique_id[position]
                attrs["_resource_arg_unique_id"] = pb.AttrValue(i=unique_id)
            self.scope.spend(
                len(types) * len(attrs), len(types) * (len(arg.name) + extras.ByteSize())
            )
            names = _numbered(arg.name, len(types))
            self.scope.declare_argument(arg.name, Tensors(names, None, types))
            for name, dtype in zip(names, types, strict=True):
                self._write_boundary(pb.NodeDef(name=name), "Arg", arg, dtype, arg_types, attrs)
        return arg_types

    def write_returns(self) -> list[int]:
        ret_types: list[int] = []
        for arg in self.signature.outputs:
            self.scope.place = "output", arg.name
            if (source := self.function.ret.get(arg.name)) is None:
                self.scope.fail("unreturned")
            types = self._boundary_types(arg)
            tensors = self.scope.find_tensors(source)
            if len(tensors.types) != len(types):
                self.scope.fail("miscounted", source, len(tensors.types), len(types))
            self.scope.check_types(source, tensors, arg, types)
            self.scope.spend(0, len(types) * len(arg.name))
            names = _numbered(f"{arg.name}_RetVal", len(types))
            for name, tensor, dtype in zip(names, tensors.inputs(), types, strict=True):
                node = pb.NodeDef(name=name, input=[tensor])
                self._write_boundary(node, "Retval", arg, dtype, ret_types, {})
        return ret_types

    def _boundary_types(self, arg: Arg) -> list[int]:
        return self.scope.types_of(arg, self.given) or self.scope.fail("empty_list")

    def _write_boundary(
        self, node: pb.NodeDef, role: str, arg: Arg, dtype: int, so_far: list[int], others: Attrs
    ) -> None:
        """Write one `_Arg` or `_Retval` node, and append its type to `so_far`."""
        self.scope.reserve(node.name)
        on_device = self.ints_on_device and dtype == DataType.DT_INT32
        node.op = f"_Device{role}" if on_device else f"_{role}"
        shown = dtype + REF_OFFSET if arg.is_ref and dtype < REF_OFFSET else dtype
        own = {"T": pb.AttrValue(type=shown), "index": pb.AttrValue(i=len(so_far))}
        self.nodes.append(_encode(node, {**others, **own}))
        so_far.append(dtype)

    def write_body(self, signatures: Mapping[str, CompiledSignature | None]) -> None:
        """Write the body's nodes. It takes three passes, because inputs may name later nodes."""
        bound = []
        for node in self.function.node_def:
            self.scope.place = "node", node.name
            attrs = dict(node.attr)
            self._bind(attrs)
            op = signatures[node.op] or self.scope.fail("unknown_op", node.op)
            self.scope.spend(len(op.defaults), op.default_bytes)
            bound.append((node, op, {**op.defaults, **attrs}))
        for node, op, attrs in bound:
            self.scope.place = "node", node.name
            self.scope.declare_node(node.name, op, attrs)
        for node, op, attrs in bound:
            self.scope.place = "node", node.name
            inputs = self._inputs(node.input, op, attrs)
            head = pb.NodeDef(name=node.name, op=node.op, input=inputs, device=node.device)
            self.nodes.append(_encode(head, attrs, _annotations(node)))

    def _bind(self, attrs: Attrs) -> None:
        """Replace each `$T` placeholder by its value, in place and at any depth."""
        for name in sorted(attrs):
            value = attrs[name]
            member = value.WhichOneof("value")
            if member is None:
                self.scope.fail("unset", name)
            elif member == "placeholder":
                if value.placeholder not in self.bindings:
                    self.scope.fail("unbound", name, value.placeholder)
                self.scope.spend(0, self.bindings[value.placeholder].ByteSize())
                value.CopyFrom(self.bindings[value.placeholder])
            else:
                for func in funcs_in(value):
                    self._bind(func.attr)

    def _inputs(self, references: Iterable[str], op: CompiledSignature, attrs: Attrs) -> list[str]:
        """Return a node's inputs as a graph spells them, and check their types.

        One reference may stand for a whole list arg, and several references may fill one.
        """
        inputs, rest = [], iter(references)
        for arg in op.inputs:
            expected = self.scope.types_of(arg, attrs)
            filled = 0
            while lacking := len(expected) - filled:
                if (reference := next(rest, None)) is None:
                    self.scope.fail("starved", arg.name, lacking)
                tensors = self.scope.find_tensors(reference)
                if (count := len(tensors.types)) > lacking:
                    self.scope.fail("miscounted", reference, count, lacking)
                self.scope.check_types(reference, tensors, arg, expected[filled : filled + count])
                inputs += tensors.inputs()
                filled += count
        return inputs + [f"^{self.scope.find_control(reference)}" for reference in rest]


def _numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}_{index}" for index in range(count)]


def _annotations(node: pb.NodeDef) -> bytes:
    return b"".join(
        delimited(tag, getattr(node, field).SerializeToString())
        for field, tag in _ANNOTATIONS.items()
        if node.HasField(field)
    )


def _encode(head: pb.NodeDef, attrs: Attrs, tail: bytes = b"") -> bytes:
    """Return a serialized NodeDef. Attrs are written here to keep C++'s order."""
    parts = [head.SerializeToString()]
    for name in sorted(attrs):
        value = serialize(attrs[name], deterministic=any(f.attr for f in funcs_in(attrs[name])))
        parts.append(delimited(_ATTR, delimited(_KEY, name.encode()) + delimited(_VALUE, value)))
    return b"".join(parts) + tail
