"""FunctionLibrary: the functions of a graph or a model, by name."""

import os
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Self

from tfmsg._wording import brief, count
from tfmsg.errors import AlreadyExistsError, NotFoundError, WrongTypeError
from tfmsg.functions._arguments import (
    message_bytes,
    named_function,
    names_and_nodes,
    refuse_op_name,
)
from tfmsg.functions._contents import Contents
from tfmsg.functions._engine import Instantiator
from tfmsg.functions._import import OnConflict, merge_libraries
from tfmsg.functions._references import gradients_of, registered_gradients_of
from tfmsg.functions._result import InstantiationResult, new_result
from tfmsg.messages import FunctionDef, FunctionDefLibrary, OpDef
from tfmsg.messages._bridge import is_message, view, wrap
from tfmsg.ops import OpRegistry
from tfmsg.schema import pb
from tfmsg.wire._parse import parse, serialize


class FunctionLibrary(Mapping[str, FunctionDef]):
    """Functions by name, their gradients, and the ops that their nodes may use.

    `source` is a FunctionDefLibrary or its bytes; later edits to it do not show. A function is
    decoded only when it is asked for, so damage within one shows only then. What is handed out is
    read-only.
    """

    def __init__(self, source: object = None, *, ops: OpRegistry | None = None) -> None:
        if ops is not None and not isinstance(ops, OpRegistry):
            raise WrongTypeError(f"ops must be an OpRegistry, not {type(ops).__name__}")
        if isinstance(source, FunctionLibrary):
            ops = OpRegistry(source.ops) if ops is None else ops
            source = source.SerializeToString()
        if isinstance(source, str | os.PathLike) or is_message(pb.GraphDef, source):
            raise WrongTypeError(
                f"the source must be a FunctionDefLibrary, not {type(source).__name__}; "
                "see graph.library() and tfmsg.load(path).library"
            )
        data = b"" if source is None else message_bytes(pb.FunctionDefLibrary, source, "the source")
        self._start(Contents.of(data, OpRegistry() if ops is None else ops))

    def _start(self, contents: Contents) -> None:
        self._contents = contents
        self._cached: Instantiator | None = None
        self._callers: dict[str, list[str]] | None = None

    def _edit(self) -> Contents:
        """The contents, no longer shared with any result, and with nothing derived from them."""
        self._start(self._contents.copy() if self._cached else self._contents)
        return self._contents

    def _instantiator(self) -> Instantiator:
        if self._cached is None or self._cached.revision != self._contents.ops._revision:
            self._cached = Instantiator(self._contents)
        return self._cached

    def instantiate(
        self, name: str, attrs: Mapping[str, object] | None = None
    ) -> InstantiationResult:
        """The function as the nodes of a graph. Values of `attrs` are Python's or AttrValues."""
        function = self._contents.encoded(name)
        return new_result(self._instantiator().run(function, attrs), function, self._contents)

    def __getitem__(self, name: str) -> FunctionDef:
        return view(FunctionDef, self._contents.function(name))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._contents.functions

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._contents.functions))  # A loop may add and remove.

    def __len__(self) -> int:
        return len(self._contents.functions)

    def get(self, name: str, default: Any = None) -> Any:
        # Mapping's own would build an error, suggestions and all, only to drop it.
        return self[name] if name in self else default  # noqa: SIM401

    @property
    def ops(self) -> OpRegistry:
        return self._contents.ops

    def signature(self, name: str) -> OpDef:
        """A function's signature, without decoding its body."""
        return view(OpDef, self._contents.signature(name))

    def get_function(self, op_name: str) -> OpDef:
        """The signature of a function or else of an op: the hook of `InstantiateFunction`."""
        return self.signature(op_name) if op_name in self else self.ops[op_name]

    def lookup(self, name: str) -> pb.OpDef:
        """`get_function` as a generated message. Borrowed: do not modify."""
        return self._contents.lookup(name)

    def add(self, function: object) -> None:
        """Add a FunctionDef, or its bytes. Adding an equal function again changes nothing."""
        name, message = named_function(function)
        if name in self and self[name] != message:
            raise AlreadyExistsError(
                f"the library has a different function named {name!r}; rename it or call replace()"
            )
        if name not in self:
            refuse_op_name(name, self.ops)
            self._edit().functions[name] = serialize(message)

    def replace(self, function: object) -> None:
        """Put a FunctionDef in the place of the one that has its name."""
        name, message = named_function(function)
        self._contents.require(name)
        self._edit().functions[name] = serialize(message)

    def remove(self, name: str) -> None:
        """Remove a function and the gradient entries that mention it. Its callers stay."""
        self._contents.require(name)
        rest = self._edit().rest
        del self._contents.functions[name]
        _delete(rest.gradient, lambda entry: name in (entry.function_name, entry.gradient_func))
        _delete(rest.registered_gradients, lambda entry: entry.gradient_func == name)

    def import_library(
        self, other: object, *, on_conflict: OnConflict = "rename"
    ) -> dict[str, str]:
        """Add another library's functions and gradients, and return the renames, old to new.

        Equal functions are kept once. A different one whose name is taken gets a new name, in every
        reference too; with `on_conflict="error"` that is an AlreadyExistsError instead.
        """
        theirs = other if isinstance(other, FunctionLibrary) else FunctionLibrary(other)
        merged = merge_libraries(self._contents, theirs._contents, on_conflict)
        self.ops.add([theirs.ops[name] for name in theirs.ops if name not in self.ops])
        self._start(merged.contents)
        return merged.renames.functions

    @property
    def gradients(self) -> Mapping[str, str]:
        """For each function that has a gradient function, the name of that."""
        return MappingProxyType(gradients_of(self._contents.rest))

    @property
    def registered_gradients(self) -> Mapping[str, str]:
        """For each value of the node attr `_gradient_op_type`, the name of a gradient function."""
        return MappingProxyType(registered_gradients_of(self._contents.rest))

    def add_gradient(self, name: str, gradient: str) -> None:
        """Make one of the library's functions the gradient of another."""
        self._contents.require(name, gradient)
        if (old := self.gradients.get(name)) is None:
            self._edit().rest.gradient.add(function_name=name, gradient_func=gradient)
        elif old != gradient:
            raise AlreadyExistsError(
                f"the gradient of {name!r} is already {old!r}; call replace_gradient() to change it"
            )

    def replace_gradient(self, name: str, gradient: str) -> None:
        self._contents.require(name, gradient)
        self.remove_gradient(name)
        self.add_gradient(name, gradient)

    def remove_gradient(self, name: str) -> None:
        """Remove the entry. The gradient function itself stays."""
        if not isinstance(name, str) or name not in self.gradients:
            raise NotFoundError(f"the library has no gradient for {brief(name)}")
        _delete(self._edit().rest.gradient, lambda entry: entry.function_name == name)

    def callees(self, name: str) -> list[str]:
        """The library's functions that this one names: as an op, or at any depth in an attr."""
        return self._contents.callees(name)

    def callers(self, name: str) -> list[str]:
        """The functions that have this one among their callees."""
        self._contents.require(name)
        if self._callers is None:
            callers: dict[str, list[str]] = {function: [] for function in self}
            for caller in self:
                for callee in self.callees(caller):
                    callers[callee].append(caller)
            self._callers = callers
        return list(self._callers[name])

    def reachable(self, *roots: object, gradients: bool = True) -> list[str]:
        """All the functions that the roots need, in the library's order.

        A root is a function's name, a NodeDef, a GraphDef, or an iterable of these. Besides callees
        come gradients, and the other implementations of an `api_implements` interface.
        """
        found = self._contents.reachable(*names_and_nodes(roots), gradients)
        return [name for name in self if name in found]

    def subset(self, *roots: object, gradients: bool = True) -> Self:
        """A new library of the functions that are `reachable` from the roots."""
        kept = self._contents.subset(set(self.reachable(*roots, gradients=gradients)))
        return type(self)(kept.to_bytes(), ops=OpRegistry(self.ops))

    def SerializeToString(self) -> bytes:
        """A FunctionDefLibrary's bytes, in which each function is encoded as it came."""
        return self._contents.to_bytes()

    def to_message(self) -> FunctionDefLibrary:
        return wrap(FunctionDefLibrary, parse(pb.FunctionDefLibrary, self.SerializeToString()))

    def __eq__(self, other: object) -> bool:
        """The same functions and gradients, in any order."""
        if not isinstance(other, FunctionLibrary):
            return NotImplemented
        ours, theirs = (
            (set(side), side.gradients, side.registered_gradients) for side in (self, other)
        )
        return ours == theirs and all(self[name] == other[name] for name in self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.SerializeToString(), OpRegistry(self.ops))

    def __repr__(self) -> str:
        return f"<FunctionLibrary of {count(len(self), 'function')}>"


def _restore(cls: type[FunctionLibrary], data: bytes, ops: OpRegistry) -> FunctionLibrary:
    return cls(data, ops=ops)


def _delete(entries: Any, unwanted: Callable[[Any], bool]) -> None:
    for position in reversed(range(len(entries))):
        if unwanted(entries[position]):
            del entries[position]
