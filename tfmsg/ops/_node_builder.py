"""Building one node, with the attrs that its inputs imply."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeAlias

from google.protobuf.message import Message

from tfmsg._wording import count
from tfmsg.errors import Error, InvalidArgumentError, NotFoundError, OutOfRangeError, WrongTypeError
from tfmsg.messages import (
    FunctionDef,
    NodeDef,
    OpDef,
    is_message,
    unwrap,
    view,
    wrap,
)
from tfmsg.ops import _node_out
from tfmsg.ops._attr_types import attrs_equal, describe_attr
from tfmsg.ops._attr_values import AttrPlaceholder
from tfmsg.ops._attrs import AttrLike, write_attr
from tfmsg.ops._defaults import add_defaults
from tfmsg.ops._dtypes import base_type, is_ref, type_name
from tfmsg.ops._lookup import Ops, find_op, is_signature, signature_of
from tfmsg.ops._names import as_text, describe_node
from tfmsg.ops._node_out import OutputRef, checked_index, make_output_ref
from tfmsg.ops._node_types import node_types
from tfmsg.ops._ports import is_list_arg
from tfmsg.ops._validate import validate as validate_node
from tfmsg.schema import REF_OFFSET, pb
from tfmsg.tensors import DataTypeLike
from tfmsg.wire import StringLike, copy_of, serialize

InputLike: TypeAlias = (
    "_node_out.NodeOut | NodeDef | Message | tuple[NodeDef | Message, int]"
    " | tuple[StringLike, int, DataTypeLike]"
)
"""One tensor, as `Input` takes it."""


class NodeDefBuilder:
    """Builds one NodeDef, and infers the attrs that its inputs imply.

    Call `Input` once for each of the op's inputs, in order, and then `Finalize`. Mistakes are
    collected, and `Finalize` reports them all.

    Args:
        name: The node's name.
        op: The op's name, or its OpDef or FunctionDef.
        ops: Where to find ops by name: an OpRegistry, a FunctionLibrary or a function from a name
            to an OpDef. By default, among TensorFlow's own.

    >>> a = NodeDefBuilder.NodeOut("a", 0, "float32")
    >>> node = NodeDefBuilder("sum", "AddN").Input([a, a]).Device("/CPU:0").Finalize()
    >>> list(node.input()), node.attr()["N"].i()
    (['a', 'a'], 2)
    """

    # With slots, a mistake such as `builder.device = ...` raises instead of doing nothing.
    __slots__ = (
        "__weakref__",
        "_control_inputs",
        "_errors",
        "_inputs_given",
        "_node",
        "_op",
        "_ops",
    )

    NodeOut: TypeAlias = _node_out.NodeOut

    def __init__(
        self, name: StringLike, op: StringLike | OpDef | FunctionDef | Message, ops: Ops = None
    ) -> None:
        self._node = pb.NodeDef(name=as_text("a node's name", name))
        self._ops = ops
        self._op: pb.OpDef | None = None
        self._inputs_given = 0
        self._control_inputs: list[str] = []
        self._errors: list[str] = []
        if not isinstance(op, str) and is_signature(op):
            self._op = copy_of(signature_of(op))
            self._node.op = self._op.name
            return
        self._node.op = as_text("an op's name", op)
        try:
            self._op = find_op(self._node.op, ops)
        except NotFoundError as error:
            self._errors.append(str(error))

    def node_name(self) -> str:
        """Return the name of the node that is being built."""
        return self._node.name

    def op_def(self) -> OpDef:
        """Return the op's signature, read-only."""
        if self._op is None:
            raise NotFoundError(self._errors[0])
        return view(OpDef, self._op)

    def Input(
        self,
        source: InputLike | StringLike | Iterable[InputLike],
        index: int | None = None,
        data_type: DataTypeLike | None = None,
    ) -> Self:
        """Give the op's next input, and return self.

        Args:
            source: One tensor, or a list of them where the op takes a list. A tensor is a NodeOut,
                `(name, index, data_type)`, `(node_def, index)`, or a NodeDef for its first output.
            index: The output's index, if `source` is only a name or a NodeDef.
            data_type: The output's type, if `source` is only a name.
        """
        arg = self._next_arg()
        given: object = source
        if index is not None or data_type is not None:
            index = checked_index(index)
            given = (source, index) if data_type is None else (source, index, data_type)
        if isinstance(given, self.NodeOut) and _takes_list(arg) and _node_out.is_array(given):
            given = list(given)
        is_list = not _is_tensor(given)
        tensors = _each(given) if is_list else [given]
        sources = [self._source(tensor) for tensor in tensors]
        self._inputs_given += 1
        if arg is not None:
            self._connect(arg, sources, is_list)
        return self

    def ControlInput(self, node: StringLike | NodeDef | Message) -> Self:
        """Make the new node run after `node`, a NodeDef or a name without "^", and return self."""
        if is_message(pb.NodeDef, node):
            node = unwrap(pb.NodeDef, node).name
        self._control_inputs.append("^" + as_text("a control input's name", node))
        return self

    def Device(self, device: StringLike) -> Self:
        """Place the node on `device`, such as "/CPU:0", and return self."""
        self._node.device = as_text("a device", device)
        return self

    def Attr(self, name: StringLike, value: AttrLike) -> Self:
        """Set an attr, and return self. An attr can be set again only to an equal value.

        Args:
            name: The attr's name.
            value: An AttrValue, or a Python value, which is read as the type that the op declares.
                A Const's `value` takes the `dtype` that was set before it, or else sets it.
        """
        name = as_text("an attr's name", name)
        declarations = () if self._op is None else self._op.attr
        declared = next((attr.type for attr in declarations if attr.name == name), None)
        attr = pb.AttrValue()
        is_constant = name == "value" and self._node.op in ("Const", "HostConst")
        try:
            if is_constant and _is_array_like(value):
                self._write_constant(value, attr.tensor)
            else:
                write_attr(value, attr, declared)
        except Error as error:
            self._errors.append(f"attr {name!r}: {error}")
        else:
            self._set(name, attr)
        return self

    def Finalize(
        self,
        node: NodeDef | Message | None = None,
        consume: bool = False,
        *,
        validate: bool = False,
    ) -> NodeDef:
        """Return the node, with its op's default attrs. The builder can go on being used.

        Args:
            node: A NodeDef to fill, like C++'s out parameter. After an error it is unchanged.
            consume: Accepted for ported code. C++ may then empty the builder, and this never does.
            validate: Whether to run `ValidateNodeDef` too. Otherwise missing and disallowed attrs
                pass, as in TensorFlow.

        Raises:
            InvalidArgumentError: It lists every mistake that was made since the builder was
                created.
        """
        if node is not None:
            unwrap(pb.NodeDef, node, "the node to fill")
        errors = self._errors + self._input_count_errors()
        if errors or self._op is None:
            place = describe_node(self._node.name, self._node.op)
            if len(errors) == 1:
                raise InvalidArgumentError(f"{place}: {errors[0]}")
            raise InvalidArgumentError(f"{place} has {len(errors)} errors:", details=errors)
        built = copy_of(self._node)
        built.input.extend(self._control_inputs)
        add_defaults(built, self._op)
        if validate:
            validate_node(built, self._op)
        if isinstance(node, NodeDef):
            return node.put(built)
        if node is not None:  # `node` is a plain protobuf message, perhaps TensorFlow's own.
            node.ParseFromString(serialize(built))
        return wrap(NodeDef, built)

    def __repr__(self) -> str:
        return f"<NodeDefBuilder of {describe_node(self._node.name, self._node.op)}>"

    def _write_constant(self, value: object, out: pb.TensorProto) -> None:
        from tfmsg.tensors import write_tensor

        write_tensor(value, out, self._node.attr.get("dtype", pb.AttrValue()).type or None)
        self._set("dtype", pb.AttrValue(type=out.dtype))

    def _next_arg(self) -> pb.OpDef.ArgDef | None:
        if self._op is None or self._inputs_given >= len(self._op.input_arg):
            return None
        return self._op.input_arg[self._inputs_given]

    def _input_count_errors(self) -> list[str]:
        if self._op is None or self._inputs_given == len(self._op.input_arg):
            return []
        names = ", ".join(arg.name for arg in self._op.input_arg) or "none"
        needed = count(len(self._op.input_arg), "Input() call")
        return [f"the op needs {needed} ({names}), and got {self._inputs_given}"]

    def _source(self, tensor: Any) -> OutputRef:
        """Convert any accepted form of one tensor to its node's name, its port and its type."""
        if isinstance(tensor, self.NodeOut):
            return _node_out.output_ref_of(tensor)
        parts = tensor if isinstance(tensor, tuple) else (tensor, 0)
        if len(parts) == 3:
            return make_output_ref(*parts)
        if len(parts) != 2 or not is_message(pb.NodeDef, parts[0]):
            raise _not_a_tensor(tensor)
        node, index = unwrap(pb.NodeDef, parts[0]), checked_index(parts[1])
        types = node_types(node, self._ops).outputs
        if not 0 <= index < len(types):
            place = describe_node(node.name, node.op)
            raise OutOfRangeError(f"{place} has {count(len(types), 'output')}, so none at {index}")
        return make_output_ref(node.name, index, types[index])

    def _connect(self, arg: pb.OpDef.ArgDef, sources: Sequence[OutputRef], is_list: bool) -> None:
        """Add the tensors for one arg to the node's inputs, and infer the arg's length and type."""
        for node, port, _ in sources:
            if not node:
                self._fail(arg, "the node's name is empty")
            elif node.startswith("^"):
                self._fail(arg, f"{node!r} is a control input; give it to ControlInput()")
            self._node.input.append(f"{node}:{port}" if port > 0 else node)
        if is_list != _takes_list(arg):
            mismatch = "one tensor, got a list" if is_list else "a list, got one tensor"
            self._fail(arg, f"expected {mismatch}")
            return
        if arg.number_attr:
            self._set(arg.number_attr, pb.AttrValue(i=len(sources)), arg)
        types = self._infer_types(arg, [base_type(source.data_type) for source in sources])
        for (node, _, actual), expected in zip(sources, types, strict=True):
            if arg.is_ref and not is_ref(expected):
                expected += REF_OFFSET
            if expected not in (actual, base_type(actual)):
                self._fail(arg, f"expected {type_name(expected)}, {node!r} is {type_name(actual)}")

    def _infer_types(self, arg: pb.OpDef.ArgDef, given: list[int]) -> list[int]:
        """Set the arg's type attr, and return the type that each tensor must have."""
        if arg.type_list_attr and not arg.number_attr:
            types = pb.AttrValue.ListValue(type=given)
            self._set(arg.type_list_attr, pb.AttrValue(list=types), arg)
            return given
        if given and not arg.type:
            self._set(arg.type_attr, pb.AttrValue(type=given[0]), arg)
            return given[:1] * len(given)
        return [arg.type] * len(given)

    def _set(self, name: str, attr: pb.AttrValue, arg: pb.OpDef.ArgDef | None = None) -> None:
        """Set an attr, or record an error if it already has another value."""
        attrs = self._node.attr
        if name not in attrs:
            attrs[name].CopyFrom(attr)
        elif not attrs_equal(attrs[name], attr):
            cause = "Attr()" if arg is None else f"input {arg.name!r}"
            old, new = describe_attr(attrs[name]), describe_attr(attr)
            if new == old:
                new = "a different one"
            self._errors.append(f"attr {name!r} is {old} already, but {cause} makes it {new}")

    def _fail(self, arg: pb.OpDef.ArgDef, problem: str) -> None:
        self._errors.append(f"input {arg.name!r}: {problem}")


def _takes_list(arg: pb.OpDef.ArgDef | None) -> bool:
    return arg is not None and is_list_arg(arg)


def _is_array_like(value: object) -> bool:
    return not (is_message(pb.AttrValue, value) or isinstance(value, AttrPlaceholder))


def _is_tensor(value: object) -> bool:
    """Return whether an argument of `Input` is one tensor, and not a list of tensors."""
    if isinstance(value, tuple) and value:
        is_pair = len(value) == 2 and hasattr(value[1], "__index__")
        return is_pair or isinstance(value[0], StringLike)
    return isinstance(value, _node_out.NodeOut) or is_message(pb.NodeDef, value)


def _each(value: object) -> Iterable[object]:
    if isinstance(value, StringLike | set | dict) or not isinstance(value, Iterable):
        raise _not_a_tensor(value)
    return value


def _not_a_tensor(value: object) -> WrongTypeError:
    return WrongTypeError(
        "an input is a NodeOut, a (node, index, data_type) or a NodeDef, or a list of them; "
        f"got {type(value).__name__}"
    )
