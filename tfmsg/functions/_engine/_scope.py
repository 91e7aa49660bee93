"""The Python engine's symbol table, which resolves a function's input names to typed tensors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, NoReturn, TypeAlias

from tfmsg import limits
from tfmsg.functions._engine._faults import EngineFault
from tfmsg.schema import pb
from tfmsg.wire import parse

Attrs: TypeAlias = Mapping[str, pb.AttrValue]

_INDEX = re.compile(r":(0|[1-9][0-9]{0,9})")


class Arg(NamedTuple):
    name: str
    type: int
    type_attr: str
    number_attr: str
    type_list_attr: str
    is_ref: bool


@dataclass(slots=True)
class CompiledSignature:
    """An OpDef in plain Python values, which are several times faster to read."""

    inputs: list[Arg]
    outputs: list[Arg]
    required: list[str]
    defaults: Attrs
    default_bytes: int

    @classmethod
    def of(cls, op: pb.OpDef) -> "CompiledSignature":
        inputs, outputs = (
            [Arg(*(getattr(arg, field) for field in Arg._fields)) for arg in args]
            for args in (op.input_arg, op.output_arg)
        )
        required = [attr.name for attr in op.attr if not attr.HasField("default_value")]
        optional = [attr for attr in op.attr if attr.HasField("default_value")]
        defaults = {attr.name: attr.default_value for attr in reversed(optional)}
        size = sum(len(attr.name) + attr.default_value.ByteSize() for attr in optional)
        return cls(inputs, outputs, required, defaults, size)


def compile_signature(op_def: bytes) -> CompiledSignature:
    return CompiledSignature.of(parse(pb.OpDef, op_def))


class Tensors(NamedTuple):
    """Consecutive tensors: the outputs of the node `nodes[0]`, from output index `first` on.

    For a function argument, `first` is None, and `nodes` has one `_Arg` node for each tensor.
    """

    nodes: list[str]
    first: int | None
    types: list[int]

    def inputs(self) -> list[str]:
        """Return the tensors as a graph names them."""
        if self.first is None:
            return self.nodes
        node, outputs = self.nodes[0], range(self.first, self.first + len(self.types))
        return [f"{node}:{output}" if output else node for output in outputs]

    def select(self, suffix: str) -> "Tensors | None":
        """Return the tensor that a suffix such as ":1" picks, or None. No suffix keeps them all."""
        if not suffix:
            return self
        if not _INDEX.fullmatch(suffix) or (index := int(suffix[1:])) >= len(self.types):
            return None
        if self.first is None:
            return Tensors([self.nodes[index]], None, [self.types[index]])
        return Tensors(self.nodes, self.first + index, [self.types[index]])


class SymbolTable:
    """Resolves inputs such as "x", "x:1", "node:y" and "node:y:1" within one function.

    It also holds `place`, the part of the function that a fault is reported in, and the budget that
    limits how far the function may grow.
    """

    def __init__(self, function_size: int) -> None:
        self.place = "function", ""
        self._items_left = limits.MAX_EXPANSION + function_size
        self._bytes_left = limits.MAX_MESSAGE_BYTES - function_size
        self._arguments: dict[str, Tensors] = {}
        # Maps each instantiated node's name to its outputs, or to None for `_Arg` and `_Retval`.
        self._nodes: dict[str, dict[str, Tensors] | None] = {}

    def fail(self, kind: str, *details: object) -> NoReturn:
        raise EngineFault(kind, *self.place, details)

    def spend(self, items: int, size: int) -> None:
        """Count `items` tensors and `size` bytes against the instantiation's limits, or raise.

        Call this before expanding a list, since a small function can ask for a huge one through an
        attr such as N.
        """
        self._items_left -= items
        self._bytes_left -= size
        if self._items_left < 0 or self._bytes_left < 0:
            self.fail("too_many" if self._items_left < 0 else "too_large")

    def types_of(self, arg: Arg, attrs: Attrs) -> list[int]:
        """Return the argument's types. As in C++, an attr of the wrong kind is 0 or empty."""
        if arg.type_list_attr:
            types: list[int] = list(self._needed(arg, attrs, arg.type_list_attr).list.type)
        else:
            length = self._needed(arg, attrs, arg.number_attr).i if arg.number_attr else 1
            if arg.number_attr and not 0 <= length <= limits.MAX_LIST_LENGTH:
                self.fail("bad_length", arg.number_attr, length)
            is_fixed = arg.type or not arg.type_attr
            dtype = arg.type if is_fixed else self._needed(arg, attrs, arg.type_attr).type
            types = [dtype] * length
        self.spend(len(types) or 1, 0)
        return types

    def _needed(self, arg: Arg, attrs: Attrs, name: str) -> pb.AttrValue:
        if name not in attrs:
            self.fail("untyped", arg.name, name)
        return attrs[name]

    def declare_argument(self, name: str, tensors: Tensors) -> None:
        if name in self._arguments:
            self.fail("duplicate", name)
        self._arguments[name] = tensors

    def declare_node(self, name: str, op: CompiledSignature, attrs: Attrs) -> None:
        all_types = [self.types_of(arg, attrs) for arg in op.outputs]
        outputs: dict[str, Tensors] = {}
        first = 0
        for arg, types in zip(op.outputs, all_types, strict=True):
            if arg.name in outputs:
                self.fail("duplicate", arg.name)
            outputs[arg.name] = Tensors([name], first, types)
            first += len(types)
        # In TensorFlow, a node without outputs is registered under its bare name, as a function
        # argument is, so the two names must differ.
        if not outputs and name in self._arguments:
            self.fail("duplicate", name)
        self.reserve(name)
        self._nodes[name] = outputs

    def reserve(self, name: str) -> None:
        """Claim a name for a node of the result, and fail if the name is taken."""
        if name in self._nodes:
            self.fail("duplicate", name)
        self._nodes[name] = None

    def find_tensors(self, reference: str) -> Tensors:
        found = self._resolve(reference, is_control=False) or self.fail("dangling", reference)
        self.spend(0, len(found.types) * len(reference))
        return found

    def find_control(self, reference: str) -> str:
        """Return the name of the node that an input such as "^node" waits for."""
        if not reference.startswith("^"):
            self.fail("surplus", reference)
        found = self._resolve(reference[1:], is_control=True) or self.fail("dangling", reference)
        return found.nodes[0]

    def _resolve(self, reference: str, *, is_control: bool) -> Tensors | None:
        name, colon, rest = reference.partition(":")
        if name in self._arguments and (found := self._arguments[name].select(colon + rest)):
            return found
        if (outputs := self._nodes.get(name)) is None:
            return None
        if not colon:
            return Tensors([name], 0, []) if is_control or not outputs else None
        output, colon, rest = rest.partition(":")
        return outputs[output].select(colon + rest) if output in outputs else None

    def check_types(self, reference: str, tensors: Tensors, arg: Arg, wanted: list[int]) -> None:
        for found, expected in zip(tensors.types, wanted, strict=True):
            if found != expected:
                self.fail("mistyped", reference, found, arg.name, expected)
