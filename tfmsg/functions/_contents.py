"""The functions and gradients of a library, kept as bytes and decoded on demand."""

import functools
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from tfmsg._wording import suggestion, within
from tfmsg.errors import DecodeError, NotFoundError, WrongTypeError
from tfmsg.functions._index import (
    Encoded,
    all_functions,
    concatenated,
    function_name,
    index_library,
    signature_bytes,
)
from tfmsg.graph import INTERFACE, Reachability, function_references, node_references, string_attr
from tfmsg.ops import OpRegistry, encoded_op
from tfmsg.schema import pb
from tfmsg.wire import M, copy_of, parse, serialize


class Contents:
    """The state of a FunctionLibrary: its encoded functions, its gradients and its ops.

    An InstantiationResult refers to the Contents that it came from. So after an instantiation, the
    library copies its Contents before editing them. `others` holds the library's encoded fields
    other than its functions, and `source` the bytes that the library was first read from.
    """

    def __init__(
        self, functions: dict[str, Encoded], others: bytes, ops: OpRegistry, source: bytes = b""
    ) -> None:
        self.functions = functions
        self.ops = ops
        self._others = others
        self._source = source

    @classmethod
    def of(cls, library: bytes, ops: OpRegistry) -> "Contents":
        return cls(*index_library(library), ops, library)

    def __reduce__(self) -> tuple[Any, ...]:
        return Contents.of, (self.to_bytes(), OpRegistry(self.ops))

    @functools.cached_property
    def rest(self) -> pb.FunctionDefLibrary:
        """The FunctionDefLibrary without its functions: gradient entries and unknown fields."""
        return parse(pb.FunctionDefLibrary, self._others)

    def copy(self) -> "Contents":
        return Contents(dict(self.functions), serialize(self.rest), self.ops, self._source)

    def ambiguous_names(self) -> list[str]:
        """Return the names that the library's original bytes give to two different functions.

        A name is left out if its function has been replaced or removed since.
        """
        by_name: dict[str, list[Encoded]] = {}
        for encoded in all_functions(self._source):
            by_name.setdefault(function_name(encoded), []).append(encoded)
        return [
            name
            for name, (*earlier, last) in by_name.items()
            if earlier and self.functions.get(name) == last
            if any(parse(pb.FunctionDef, other) != self.function(name) for other in earlier)
        ]

    def encoded(self, name: str) -> Encoded:
        """Return the bytes of a function, or raise NotFoundError."""
        if not isinstance(name, str):
            raise WrongTypeError(f"a function's name is a str, not {type(name).__name__}")
        if name not in self.functions:
            advice = suggestion(name, self.functions) if self.functions else " It is empty."
            raise NotFoundError(f"the library has no function named {name!r}.{advice}")
        return self.functions[name]

    def require(self, *names: str) -> None:
        """Raise NotFoundError unless the library has all of these functions."""
        for name in names:
            self.encoded(name)

    def function(self, name: str) -> pb.FunctionDef:
        return _parse_part(pb.FunctionDef, self.encoded(name), name)

    def signature(self, name: str) -> pb.OpDef:
        return _parse_part(pb.OpDef, signature_bytes(self.encoded(name)), name)

    def lookup(self, name: str) -> pb.OpDef:
        is_function = isinstance(name, str) and name in self.functions
        return self.signature(name) if is_function else self.ops.lookup(name)

    def find_op(self, name: str) -> bytes | None:
        """Return the encoded OpDef for a node's op. As in TensorFlow, functions hide ops."""
        if name in self.functions:
            return serialize(self.signature(name))
        return encoded_op(self.ops, name)

    def op_names(self) -> Iterator[str]:
        return chain(self.ops, self.functions)

    def to_bytes(self) -> bytes:
        return concatenated(self.functions.values()) + serialize(self.rest)

    def callees(self, name: str) -> list[str]:
        """Return the library's functions that this function uses as an op or names in an attr."""
        function = self.function(name)
        references = chain.from_iterable(map(node_references, function.node_def))
        return self._present(ref.name for ref in chain(references, function_references(function)))

    def _present(self, names: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if name in self.functions]

    def reachable(
        self, names: Iterable[str], nodes: Iterable[pb.NodeDef], gradients: bool
    ) -> set[str]:
        """Return the named functions, and every function that they or `nodes` may call."""
        reachability = Reachability(self.rest if gradients else None, self.by_interface)
        found: set[str] = set()
        pending = [
            *names,
            *(edge.callee for edge in reachability.edges_from(nodes, None, self.functions)),
        ]
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                function = self.function(name)
                onward = reachability.edges_from(function.node_def, function, self.functions)
                pending += [edge.callee for edge in onward]
        return found

    def by_interface(self) -> dict[str, list[str]]:
        """Return the names of the functions that have each value of `api_implements`."""
        groups: dict[str, list[str]] = {}
        for name, encoded in self.functions.items():
            # Searching the bytes first avoids decoding most functions.
            if re.search(INTERFACE.encode(), encoded):
                groups.setdefault(string_attr(self.function(name).attr, INTERFACE), []).append(name)
        return groups

    def subset(self, names: set[str]) -> "Contents":
        """Return only these functions, and the gradient entries among them."""
        rest = copy_of(self.rest)
        del rest.gradient[:], rest.registered_gradients[:]
        rest.gradient.extend(
            g for g in self.rest.gradient if {g.function_name, g.gradient_func} <= names
        )
        rest.registered_gradients.extend(
            g for g in self.rest.registered_gradients if g.gradient_func in names
        )
        functions = {name: data for name, data in self.functions.items() if name in names}
        return Contents(functions, serialize(rest), self.ops)


def _parse_part(cls: type[M], data: Encoded, function_name: str) -> M:
    try:
        return parse(cls, data)
    except DecodeError as error:
        raise within(f"function {function_name!r}", error) from None
