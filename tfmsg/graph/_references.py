"""Find every place where a node, a function or a library names a function.

A Reference is a field of a generated message, so one search serves both reading and renaming. Names
are not checked here: most ops are not functions, and a `func` attr may name an op. `Reachability`
builds on references to tell which functions TensorFlow may run.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from google.protobuf.message import Message

from tfmsg.schema import pb

# String attrs that hold a function's name: the first on old TensorRT nodes, the others on the
# forward and backward halves of a function that was differentiated.
NAMING_STRINGS = {"segment_funcdef_name", "forward_function_name", "backward_function_name"}

GRADIENT_OP_TYPE = "_gradient_op_type"
"""A node's attr that picks one of the library's registered gradients."""

INTERFACE = "api_implements"
"""A function's attr. TensorFlow may run any function that has the same value in its place."""


class Reference(NamedTuple):
    """A field of a message that may hold a function's name.

    `path` has the attr names and list indices that lead to the field. It is empty for a node's op.
    """

    holder: Message
    field: str
    path: tuple[str | int, ...] = ()

    @property
    def name(self) -> str:
        """The name that the field holds."""
        value: str | bytes = getattr(self.holder, self.field)
        return value if isinstance(value, str) else value.decode(errors="replace")

    def rename(self, name: str) -> None:
        """Write another name into the field."""
        setattr(self.holder, self.field, name.encode() if self.field == "s" else name)


def funcs_in(value: pb.AttrValue) -> Sequence[pb.NameAttrList]:
    """Return the function, or the list of functions, that an attr value holds directly."""
    member = value.WhichOneof("value")
    if member == "func":
        return [value.func]
    return value.list.func if member == "list" else ()


def node_references(node: pb.NodeDef) -> Iterator[Reference]:
    """Yield the references in a node: its op, and then those in its attrs."""
    yield Reference(node, "op")
    yield from attr_references(node.attr)


def function_references(function: pb.FunctionDef) -> Iterator[Reference]:
    """Yield the references in a function's own attrs, its arguments' attrs and its defaults."""
    yield from attr_references(function.attr)
    for position in sorted(function.arg_attr):
        yield from attr_references(function.arg_attr[position].attr, (position,))
    yield from attr_references({attr.name: attr.default_value for attr in function.signature.attr})


def attr_references(
    attrs: Mapping[str, pb.AttrValue], path: tuple[str | int, ...] = ()
) -> Iterator[Reference]:
    """Yield the references in attrs and in the attrs of their functions, in a fixed order."""
    for name in sorted(attrs):
        value = attrs[name]
        if name in NAMING_STRINGS and value.s:
            yield Reference(value, "s", (*path, name))
        for position, func in enumerate(funcs_in(value)):
            here = (*path, name) if value.HasField("func") else (*path, name, position)
            yield Reference(func, "name", here)
            yield from attr_references(func.attr, here)


def gradients_of(library: pb.FunctionDefLibrary) -> dict[str, str]:
    """Return the name of each function's gradient function."""
    return {entry.function_name: entry.gradient_func for entry in library.gradient}


def registered_gradients_of(library: pb.FunctionDefLibrary) -> dict[str, str]:
    """Return the library's `registered_gradients` as a dict from op type to function name."""
    return {entry.registered_op_type: entry.gradient_func for entry in library.registered_gradients}


def string_attr(attrs: Mapping[str, pb.AttrValue], name: str) -> str:
    """Return the attr's text, or "". Unlike indexing, it never inserts the key."""
    return attrs[name].s.decode(errors="replace") if name in attrs else ""


class CallEdge(NamedTuple):
    """One way in which a graph or a function can make TensorFlow run the function `callee`.

    Attributes:
        node: The node that names the callee, or None if the calling function itself does.
        path: Where the name stands, as in a Reference; or "gradient" or "implementation".
        callee: The function's name.
    """

    node: str | None
    path: tuple[str | int, ...]
    callee: str


class Reachability:
    """Finds the functions that a graph or a function can make TensorFlow run.

    These are its callees, their gradient functions, and the functions with the same
    `api_implements` attr, which Grappler may swap in.

    Use a new one for each search, since the implementations of an interface are yielded only once.

    Args:
        gradients: A library whose gradient entries count as edges, or None to leave gradients out.
        implementations: Returns the names of the functions by their `api_implements` attr. It is
            called only if the search meets that attr.
    """

    def __init__(
        self,
        gradients: pb.FunctionDefLibrary | None,
        implementations: Callable[[], dict[str, list[str]]],
    ) -> None:
        entries = gradients or pb.FunctionDefLibrary()
        self._gradients = gradients_of(entries)
        self._registered = registered_gradients_of(entries)
        self._implementations = cache(implementations)

    def edges_from(
        self, nodes: Iterable[pb.NodeDef], function: pb.FunctionDef | None, among: Container[str]
    ) -> Iterator[CallEdge]:
        """Yield the edges from these nodes, and from their function, to a function in `among`."""
        for node in nodes:
            for reference in node_references(node):
                if reference.name in among:
                    yield CallEdge(node.name, reference.path, reference.name)
            if not self._registered:
                continue
            op_type = string_attr(node.attr, GRADIENT_OP_TYPE)
            gradient = self._registered.get(op_type, "")
            if op_type and gradient in among:
                yield CallEdge(node.name, ("gradient",), gradient)
        if function is not None:
            yield from (edge for edge in self._of_function(function) if edge.callee in among)

    def _of_function(self, function: pb.FunctionDef) -> Iterator[CallEdge]:
        """Yield the edges that start at a function's own attrs and gradient, not at a node."""
        for reference in function_references(function):
            yield CallEdge(None, reference.path, reference.name)
        if gradient := self._gradients.get(function.signature.name):
            yield CallEdge(None, ("gradient",), gradient)
        if interface := string_attr(function.attr, INTERFACE):
            for name in self._implementations().pop(interface, ()):
                yield CallEdge(None, ("implementation",), name)
