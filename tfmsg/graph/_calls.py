"""Match the nodes that run functions (calls, branches, loops, datasets) with those functions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from tfmsg.errors import FailedPreconditionError, InvalidArgumentError
from tfmsg.graph import unchecked
from tfmsg.graph._references import funcs_in
from tfmsg.ops import (
    CALL_OPS,
    STATEFUL_FORMS,
    Passing,
    describe_node,
    direct_passing,
    passings,
    type_name,
)
from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value


def passings_of(node: Node) -> list[Passing]:
    """Return which of the node's inputs go to which functions. Empty if it runs no function."""
    if node._op in node._graph._library:
        return [direct_passing(len(node._inputs))]
    op = node.op_def
    return passings(node._proto, op) if op else []


def callees(node: Node, attrs: Sequence[str]) -> Iterator[Graph]:
    """Yield the library functions named by the node's attrs `attrs`, such as "then_branch".

    An empty string in `attrs` means the node's `op` field, which in a direct call is the function's
    name.
    """
    library = node._graph._library
    for attr in attrs:
        names = [func.name for func in funcs_in(node._proto.attr[attr])] if attr else [node._op]
        yield from (library[name] for name in names if name in library)


def callers(function: Graph) -> list[Node]:
    """Return the nodes, of the graph and of all its functions, that name this function."""
    return function._library._calls_of(function.name or "")


def is_plain_call(node: Node, function: Graph) -> bool:
    """Return whether the node does nothing but run this function once."""
    is_call = node._op in CALL_OPS and "f" in node._proto.attr
    return (node._proto.attr["f"].func.name if is_call else node._op) == function.name


def result_types(attrs: Mapping[str, pb.AttrValue], graph: Graph) -> list[int] | None:
    """Return the result types of the function that a call or a branch with these attrs runs."""
    for name in attrs.keys() & {"f", "then_branch", "branches"}:
        for func in funcs_in(attrs[name]):
            if function := graph._library._functions.get(func.name):
                return _plain_types(function.signature.output_arg)
    return None


def check_call(node: Node) -> None:
    """Raise unless the node's inputs and outputs are those of the functions that it runs."""
    for passing in passings_of(node):
        given = node._inputs[passing.inputs.start : passing.inputs.stop]
        for function in callees(node, passing.functions):
            wanted = _plain_types([argument._arg for argument in function._arguments])
            # Some ops, such as MapDataset, pass a dataset's element before the node's inputs. So
            # only the function's last arguments are compared with those inputs.
            if wanted and not passing.results:
                wanted = wanted[max(0, len(wanted) - len(given)) :]
            _check_types(node, "passes", given, f"{function.name!r} takes", wanted)
        for function in callees(node, passing.results):
            wanted = _plain_types([result._arg for result in function._results if result._arg])
            _check_types(node, "gives", node.outputs, f"{function.name!r} returns", wanted)


def note_call(node: Node) -> None:
    """Record that a node has changed. If it runs a function, it is checked when it is written."""
    node._graph._library._note_calls(node)
    if passings_of(node):
        node._graph._library._unchecked_calls[node] = None


def check_edited_calls(graph: Graph) -> None:
    """Raise if an edited call's inputs or outputs no longer match its function's signature."""
    pending = graph._library._unchecked_calls
    for node in pending:
        try:
            if node in node._graph:
                check_call(node)
        except InvalidArgumentError as error:
            raise FailedPreconditionError(f"{error}; change the one to fit the other") from None
    pending.clear()


def mark_stateful(function: Graph) -> None:
    """Set `is_stateful` on a function and its callers, so no call is merged or pruned."""
    pending = [function]
    for body in pending:
        if body._function is not None and not body._function.signature.is_stateful:
            body._function.signature.is_stateful = True
            for node in callers(body):
                if node._op in STATEFUL_FORMS:
                    unchecked.set_op(node, STATEFUL_FORMS[node._op], keep=list(node._proto.attr))
                pending.append(node._graph)


def _plain_types(args: Sequence[pb.OpDef.ArgDef]) -> list[int] | None:
    """Return the data types of a function's args, or None if any depends on an attr."""
    is_plain = all(arg.type and not arg.number_attr for arg in args)
    return [arg.type for arg in args] if is_plain else None


def _check_types(
    node: Node, verb: str, values: Sequence[Value], other: str, wanted: list[int] | None
) -> None:
    """Raise unless the values have the wanted types.

    `verb` and `other` are parts of the error message, such as "passes" and "'f' takes".
    """
    given = [value.dtype for value in values]
    if wanted is None or (len(given) == len(wanted) and all(map(_may_be, given, wanted))):
        return
    place = describe_node(node._name, node._op)
    raise InvalidArgumentError(
        f"{place} {verb} ({_type_names(given)}), but {other} ({_type_names(wanted)})"
    )


def _type_names(dtypes: Sequence[int | None]) -> str:
    return ", ".join(type_name(dtype) if dtype else "?" for dtype in dtypes)


def _may_be(given: int | None, wanted: int) -> bool:
    return given is None or given == wanted
