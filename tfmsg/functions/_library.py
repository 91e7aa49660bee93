"""FunctionLibrary: the functions of a graph or a model, by name."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Self, TypeAlias

from tfmsg._wording import brief, count
from tfmsg.errors import AlreadyExistsError, NotFoundError, ReadOnlyError, WrongTypeError
from tfmsg.functions._arguments import (
    message_bytes,
    named_function,
    names_and_nodes,
    refuse_op_name,
)
from tfmsg.functions._contents import Contents
from tfmsg.functions._engine import Instantiator
from tfmsg.functions._import import OnConflict, Renames, merge_libraries
from tfmsg.functions._result import InstantiationResult, new_result
from tfmsg.graph import gradients_of, registered_gradients_of
from tfmsg.messages import (
    FunctionDef,
    FunctionDefLibrary,
    GraphDef,
    NodeDef,
    OpDef,
    is_message,
    view,
    wrap,
)
from tfmsg.ops import AttrLike, OpRegistry, registry_revision
from tfmsg.schema import pb
from tfmsg.wire import Buffer, parse, serialize

FunctionLike: TypeAlias = "FunctionDef | pb.FunctionDef | Buffer"
LibraryLike: TypeAlias = "FunctionLibrary | FunctionDefLibrary | pb.FunctionDefLibrary | Buffer"
Root: TypeAlias = "str | NodeDef | GraphDef | pb.NodeDef | pb.GraphDef"


class FunctionLibrary(Mapping[str, FunctionDef]):
    """Functions by name, their gradients, and the ops that their nodes may use.

    A function is decoded only when it is asked for, so damage within one shows only then. The
    functions that it hands out are read-only: change a copy, and pass that to `replace`.

    Args:
        source: A FunctionDefLibrary, its bytes or another FunctionLibrary. It is copied. By
            default the library is empty.
        ops: The ops that nodes may use. By default, the built-in ones.
    """

    _is_read_only = False

    def __init__(self, source: LibraryLike | None = None, *, ops: OpRegistry | None = None) -> None:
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

    def _require_writable(self) -> None:
        if self._is_read_only:
            raise ReadOnlyError(
                "model.library is read-only. For a copy to change, call "
                "tfmsg.FunctionLibrary(model.library). To change the model, use "
                "`with model.edit() as edit:` and edit.graph.functions or edit.add_function"
            )

    def _edit(self) -> Contents:
        """Return the library's Contents for editing, and drop its caches.

        The Contents are copied first if an InstantiationResult may still refer to them.
        """
        self._require_writable()
        self._start(self._contents.copy() if self._cached else self._contents)
        return self._contents

    def instantiate(
        self, name: str, attrs: Mapping[str, AttrLike] | None = None
    ) -> InstantiationResult:
        """Return a function as the nodes of a graph, with its attrs filled in.

        Args:
            name: The function's name.
            attrs: A value for each of the function's attrs, as a Python value or an AttrValue.

        Raises:
            NotFoundError: The function, one of its ops or a needed attr is missing.
            InvalidArgumentError: The function or an attr is not valid.
        """
        function = self._contents.encoded(name)
        return new_result(instantiator_of(self).run(function, attrs), function, self._contents)

    def __getitem__(self, name: str) -> FunctionDef:
        return view(FunctionDef, self._contents.function(name))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._contents.functions

    def __iter__(self) -> Iterator[str]:
        # Iterate over a copy, so that the caller's loop may add and remove functions.
        return iter(list(self._contents.functions))

    def __len__(self) -> int:
        return len(self._contents.functions)

    def get(self, name: str, default: Any = None) -> Any:
        """Return the function called `name`, or `default` if there is none."""
        # Mapping.get would build a NotFoundError with its costly suggestions, only to drop it.
        return self[name] if name in self else default  # noqa: SIM401

    @property
    def ops(self) -> OpRegistry:
        """The ops that the functions' nodes may use."""
        return self._contents.ops

    def signature(self, name: str) -> OpDef:
        """Return the signature of the function `name`, without decoding its body."""
        return view(OpDef, self._contents.signature(name))

    def get_function(self, op_name: str) -> OpDef:
        """Return the signature of the function or op `op_name`, as `InstantiateFunction` needs."""
        return self.signature(op_name) if op_name in self else self.ops[op_name]

    def lookup(self, name: str) -> pb.OpDef:
        """Return the OpDef of the op or function `name`, as a generated message. Only read it."""
        return self._contents.lookup(name)

    def add(self, function: FunctionLike) -> None:
        """Add a function. Adding an equal one again changes nothing.

        Args:
            function: A FunctionDef or its bytes.

        Raises:
            AlreadyExistsError: An op or a different function has its name.
        """
        name, message = named_function(function)
        if name in self and self[name] != message:
            raise AlreadyExistsError(
                f"the library has a different function named {name!r}; rename it or call replace()"
            )
        if name not in self:
            refuse_op_name(name, self.ops)
            self._edit().functions[name] = serialize(message)

    def replace(self, function: FunctionLike) -> None:
        """Put a function in the place of the one that has its name.

        Args:
            function: A FunctionDef or its bytes.

        Raises:
            NotFoundError: No function has its name.
        """
        name, message = named_function(function)
        self._contents.require(name)
        self._edit().functions[name] = serialize(message)

    def remove(self, name: str) -> None:
        """Remove the function `name` and the gradient entries that mention it. Callers stay."""
        self._contents.require(name)
        rest = self._edit().rest
        del self._contents.functions[name]
        _delete(rest.gradient, lambda entry: name in (entry.function_name, entry.gradient_func))
        _delete(rest.registered_gradients, lambda entry: entry.gradient_func == name)

    def import_library(
        self, other: LibraryLike, *, on_conflict: OnConflict = "rename"
    ) -> dict[str, str]:
        """Add another library's functions and gradients. Equal functions are kept once.

        Args:
            other: A FunctionLibrary, a FunctionDefLibrary or its bytes. It is not changed.
            on_conflict: What to do with a different function whose name is taken. "rename" gives
                it a new name, in every reference too, and "error" raises.

        Returns:
            The new name of each function of `other` that was renamed.

        Raises:
            AlreadyExistsError: A name is taken and `on_conflict` is "error", or the libraries give
                different gradients to a function that only one of them defines.
            InvalidArgumentError: A library has different functions of one name, or gives one
                function different gradients.
        """
        theirs = other if isinstance(other, FunctionLibrary) else FunctionLibrary(other)
        return import_functions(self, theirs, on_conflict).functions

    @property
    def gradients(self) -> Mapping[str, str]:
        """The name of the gradient function, for each function that has one."""
        return MappingProxyType(gradients_of(self._contents.rest))

    @property
    def registered_gradients(self) -> Mapping[str, str]:
        """For each value of the node attr `_gradient_op_type`, the name of a gradient function."""
        return MappingProxyType(registered_gradients_of(self._contents.rest))

    def add_gradient(self, name: str, gradient: str) -> None:
        """Make the function `gradient` the gradient of the function `name`, which has none."""
        self._contents.require(name, gradient)
        if (old := self.gradients.get(name)) is None:
            self._edit().rest.gradient.add(function_name=name, gradient_func=gradient)
        elif old != gradient:
            raise AlreadyExistsError(
                f"the gradient of {name!r} is already {old!r}; call replace_gradient() to change it"
            )

    def replace_gradient(self, name: str, gradient: str) -> None:
        """Make the function `gradient` the gradient of `name`, in place of the one it has."""
        self._contents.require(name, gradient)
        self.remove_gradient(name)
        self.add_gradient(name, gradient)

    def remove_gradient(self, name: str) -> None:
        """Leave the function `name` without a gradient. The gradient function itself stays."""
        if not isinstance(name, str) or name not in self.gradients:
            raise NotFoundError(f"the library has no gradient for {brief(name)}")
        _delete(self._edit().rest.gradient, lambda entry: entry.function_name == name)

    def callees(self, name: str) -> list[str]:
        """Return the functions that the function `name` uses as an op or names in an attr."""
        return self._contents.callees(name)

    def callers(self, name: str) -> list[str]:
        """Return the functions that have the function `name` among their callees."""
        self._contents.require(name)
        if self._callers is None:
            callers: dict[str, list[str]] = {function: [] for function in self}
            for caller in self:
                for callee in self.callees(caller):
                    callers[callee].append(caller)
            self._callers = callers
        return list(self._callers[name])

    def reachable(self, *roots: Root | Iterable[Root], gradients: bool = True) -> list[str]:
        """Return the names of all the functions that the roots need, in the library's order.

        That includes the other implementations of an `api_implements` interface.

        Args:
            *roots: Names of functions, NodeDefs, GraphDefs, or iterables of these.
            gradients: Whether a function needs its gradient function too.
        """
        found = self._contents.reachable(*names_and_nodes(roots), gradients)
        return [name for name in self if name in found]

    def subset(self, *roots: Root | Iterable[Root], gradients: bool = True) -> Self:
        """Return a new library of the functions that the roots need.

        Args:
            *roots: Names of functions, NodeDefs, GraphDefs, or iterables of these.
            gradients: Whether a function needs its gradient function too.
        """
        kept = self._contents.subset(set(self.reachable(*roots, gradients=gradients)))
        return type(self)(kept.to_bytes(), ops=OpRegistry(self.ops))

    def SerializeToString(self) -> bytes:
        """Return a FunctionDefLibrary's bytes, in which each function is encoded as it came."""
        return self._contents.to_bytes()

    def to_message(self) -> FunctionDefLibrary:
        """Return the library as a new FunctionDefLibrary."""
        return wrap(FunctionDefLibrary, parse(pb.FunctionDefLibrary, self.SerializeToString()))

    def __eq__(self, other: object) -> bool:
        """Return whether both have the same functions and gradients, in any order."""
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


def read_only_library(data: bytes, ops: OpRegistry) -> FunctionLibrary:
    """Return a library that refuses changes, for `Model.library`. Its copies accept them."""
    library = FunctionLibrary(data, ops=ops)
    library._is_read_only = True
    return library


def instantiator_of(library: FunctionLibrary) -> Instantiator:
    """Return the library's Instantiator, which is cached until the library or its ops change."""
    cached = library._cached
    if cached is None or cached.revision != registry_revision(library.ops):
        cached = library._cached = Instantiator(library._contents)
    return cached


def import_functions(
    ours: FunctionLibrary, theirs: FunctionLibrary, on_conflict: OnConflict
) -> Renames:
    """Import `theirs` into `ours`, and return the renames to apply to nodes that used `theirs`."""
    ours._require_writable()
    merged = merge_libraries(ours._contents, theirs._contents, on_conflict)
    ours.ops.add([theirs.ops[name] for name in theirs.ops if name not in ours.ops])
    ours._start(merged.contents)
    return merged.renames


def _restore(cls: type[FunctionLibrary], data: bytes, ops: OpRegistry) -> FunctionLibrary:
    return cls(data, ops=ops)


def _delete(entries: Any, unwanted: Callable[[Any], bool]) -> None:
    for position in reversed(range(len(entries))):
        if unwanted(entries[position]):
            del entries[position]
