"""Writing a FunctionDef, polymorphic or not, one node at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from tfmsg._wording import count, within
from tfmsg.errors import Error, InvalidArgumentError, WrongTypeError
from tfmsg.functions._arguments import refuse_op_name
from tfmsg.functions._builder._values import BodyOutputs, BodyValue, resolve_placeholders
from tfmsg.graph import Node, add_constant, add_node, attr_dict, graph_on, message_of
from tfmsg.messages import FunctionDef, wrap
from tfmsg.ops import (
    AttrLike,
    AttrPlaceholder,
    Ops,
    add_defaults,
    arg_ports,
    as_text,
    attrs_with_defaults,
    find_op,
    is_list_arg,
    is_signature,
    parse_signature,
    signature_of,
    write_attr,
)
from tfmsg.schema import pb
from tfmsg.wire import copy_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from tfmsg.tensors import DataTypeLike

Result = BodyValue | BodyOutputs


class FunctionBuilder:
    """Build a function: declare its signature, add nodes, and call `build`.

    Args:
        name: The function's name.
        inputs: Its arguments, in the spec strings of `REGISTER_OP`, such as `"x: T"`.
        outputs: Its results, likewise.
        attrs: Its attrs, likewise, such as `"T: {float, int32}"`.
        ops: A registry or a library, with the custom ops and the functions that it may use.

    Attributes:
        inputs: A value for each argument.

    >>> f = FunctionBuilder("Twice", ["x: T"], ["y: T"], ["T: {float, int32}"])
    >>> (x,) = f.inputs
    >>> twice = f.build(f.node("Mul", x, 2))
    >>> twice.ret()["y"], twice.node_def(2).attr()["T"].placeholder()
    ('Mul:z:0', 'T')
    """

    def __init__(
        self,
        name: str,
        inputs: Iterable[str] = (),
        outputs: Iterable[str] = (),
        attrs: Iterable[str] = (),
        *,
        ops: Ops = None,
    ) -> None:
        self._signature = signature = parse_signature(name, inputs, outputs, attrs)
        refuse_op_name(signature.name)
        self._ops = ops
        self._known = {name: find_op(name, None) for name in ("Cast", "Const")}
        self._known[signature.name] = signature
        head = pb.OpDef(name=signature.name, input_arg=signature.input_arg)
        self._body = graph_on(pb.FunctionDef(signature=head), self._find)
        arguments = [value.producer for value in self._body.arguments]
        self.inputs = tuple(map(self._value_for_arg, arguments, signature.input_arg))

    def node(
        self,
        op: str | FunctionDef | Message,
        /,
        *inputs: Result | Iterable[BodyValue] | ArrayLike,
        name: str | None = None,
        device: str = "",
        after: Result | Iterable[Result] = (),
        attrs: Mapping[str, AttrLike] | None = None,
        **more_attrs: AttrLike,
    ) -> Any:
        """Add a node, and return its op's only output (a BodyValue) or else its BodyOutputs.

        Args:
            op: The name of an op or a function, or a FunctionDef.
            inputs: For each arg of the op: a value, a list of values, or a Python value that
                becomes a constant.
            name: The node's name.
            device: The device that it asks for.
            after: What `node` returned for the nodes that must run first.
            attrs: Attrs whose names clash with these parameters.
            more_attrs: Its attrs, but for those that the inputs imply. `"$T"` stands for the
                function's attr `T`.
        """
        with self._errors_in():
            signature = signature_of(op) if is_signature(op) else self._find(op)
            self._known[signature.name] = signature
            declared = {attr.name: attr.type for attr in signature.attr}
            given = {
                key: resolve_placeholders(value, self._signature, declared.get(key))
                for key, value in (attr_dict(attrs) | more_attrs).items()
            }
            lists = {i for i, arg in enumerate(signature.input_arg) if is_list_arg(arg)}
            values = [self._input(each, i in lists) for i, each in enumerate(inputs)]
            waits_for = self._nodes(after)
            node = add_node(self._body, signature.name, values, given, name, device, waits_for)
        self._signature.is_stateful |= signature.is_stateful
        return _outputs(node, signature)

    def constant(
        self,
        value: ArrayLike,
        dtype: DataTypeLike | AttrPlaceholder | None = None,
        *,
        name: str | None = None,
    ) -> BodyValue:
        """Add a constant, and return its value.

        Args:
            value: An array, a number, a string, or nested lists of them.
            dtype: Its data type. With one such as `"$T"`, a Cast follows the constant.
            name: The name of the node that gives the value.
        """
        with self._errors_in():
            resolved = resolve_placeholders(dtype, self._signature, "type")
            node = add_constant(self._body, value, resolved, name)
        result: BodyValue = _outputs(node, self._known[node.op])
        return result

    def build(
        self,
        *outputs: BodyValue,
        control_outputs: Result | Iterable[Result] = (),
        attrs: Mapping[str, AttrLike] | None = None,
    ) -> FunctionDef:
        """Return the function.

        Args:
            outputs: A value for each output that was declared.
            control_outputs: The nodes that must run even if no output needs them.
            attrs: Attrs of the function itself, such as `_noinline`.
        """
        function = copy_of(message_of(self._body))
        function.signature.CopyFrom(self._signature)
        for node in function.node_def:
            add_defaults(node, self._known[node.op])
        declared = self._signature.output_arg
        with self._errors_in():
            if len(outputs) != len(declared):
                raise InvalidArgumentError(
                    f"it has {count(len(declared), 'output')}, but build() got {len(outputs)}"
                )
            for effect in self._nodes(control_outputs):
                if effect not in self._body:
                    raise InvalidArgumentError(
                        f"control output {effect.name!r} is an input, not a node"
                    )
                function.signature.control_output.append(effect.name)
                function.control_ret[effect.name] = effect.name
        for arg, output in zip(declared, outputs, strict=True):
            with self._errors_in(f"output {arg.name!r}"):
                value = self._require_own(output)
                if not value.may_be(expected := self._value_for_arg(value._node, arg)):
                    raise InvalidArgumentError(f"expected {expected.type_spec}, got {value!r}")
                function.ret[arg.name] = value.name
        for name, attr in attr_dict(attrs).items():
            with self._errors_in(f"attr {name!r}"):
                write_attr(attr, function.attr[name])
        return wrap(FunctionDef, function)

    def __repr__(self) -> str:
        return f"<FunctionBuilder of {self._signature.name!r}, {count(len(self._body), 'node')}>"

    def _find(self, op: object) -> pb.OpDef:
        name = as_text("an op's name", op)
        return self._known.get(name) or find_op(name, self._ops)

    def _value_for_arg(self, node: Node, arg: pb.OpDef.ArgDef) -> BodyValue:
        """Return a BodyValue of the type declared by `arg`, a function input or output."""
        attrs = {attr.name: pb.AttrValue(placeholder=attr.name) for attr in self._signature.attr}
        return BodyValue(node, arg.name, arg_ports([arg], attrs)[0].type)

    def _input(self, given: object, takes_list: bool) -> object:
        """Convert one input of `node`: each BodyValue becomes a Value of the body's Graph."""
        if isinstance(given, list | tuple) or (takes_list and isinstance(given, BodyOutputs)):
            return [self._require_own(v)._in_graph() if isinstance(v, Result) else v for v in given]
        return self._require_own(given)._in_graph() if isinstance(given, Result) else given

    def _require_own(self, value: object) -> BodyValue:
        """Return `value`, or raise unless it is a single BodyValue that this builder made."""
        if isinstance(value, BodyOutputs):
            raise InvalidArgumentError(f"choose one output of {value!r} by indexing it")
        if not isinstance(value, BodyValue):
            raise WrongTypeError(f"expected a value of this builder, not {type(value).__name__}")
        self._nodes(value)
        return value

    def _nodes(self, results: object) -> list[Node]:
        """Return the distinct nodes behind a result of `self.node()`, or a list of results."""
        if isinstance(results, Result | str) or not isinstance(results, Iterable):
            results = [results]
        nodes: dict[Node, None] = {}
        for result in results:
            if not isinstance(result, Result):
                raise WrongTypeError(f"expected what node() returned, not {type(result).__name__}")
            if result._node.graph is not self._body:
                raise InvalidArgumentError(f"{result!r} belongs to another function")
            nodes[result._node] = None
        return list(nodes)

    @contextlib.contextmanager
    def _errors_in(self, *place: str) -> Iterator[None]:
        """Prefix any error raised in the block with the function's name and `place`."""
        try:
            yield
        except Error as error:
            raise within(", ".join([f"function {self._signature.name!r}", *place]), error) from None


def _outputs(node: Node, op: pb.OpDef) -> Any:
    """Return a node's only output arg as a BodyValue, or else all of them as BodyOutputs."""
    values = {
        arg.name: BodyValue(node, f"{node.name}:{arg.name}{'' if kind.is_list else ':0'}", kind)
        for arg, _, kind in arg_ports(op.output_arg, attrs_with_defaults(node.proto, op))
    }
    return values.popitem()[1] if len(values) == 1 else BodyOutputs(node, values)
