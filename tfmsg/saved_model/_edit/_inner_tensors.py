"""A copy of a signature's function that returns tensors from inside it.

The tensors may lie several calls deep. Each function on the way is copied, made to return what
is wanted, and cut down to what that needs. The originals stay as they are.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import NamedTuple

from tfmsg._wording import within
from tfmsg.errors import InvalidArgumentError, NotFoundError
from tfmsg.graph import (
    GRADIENT_OP_TYPE,
    Graph,
    Node,
    Value,
    bodies,
    called_function,
    graph_on,
    message_of,
    string_attr,
    unchecked,
    upstream,
)
from tfmsg.network import TensorNames
from tfmsg.ops import (
    CALL_OPS,
    CALLING_OPS,
    UniqueNames,
    has_effect,
    producer,
    to_arg_name,
)
from tfmsg.saved_model._edit._draft import Draft
from tfmsg.saved_model._edit._messages import structured
from tfmsg.saved_model._edit._traces import add_copy, gradient_captures
from tfmsg.saved_model._edit._wrapper import Wrapper, describe_results
from tfmsg.saved_model._meta_graph import dense_parts
from tfmsg.schema import pb
from tfmsg.specs import TensorSpec
from tfmsg.wire import copy_of


class _InnerTensor(NamedTuple):
    """A tensor: the names of the calls that lead to its function, and its name there."""

    calls: tuple[str, ...]
    tensor: str


def with_outputs(draft: Draft, wrapper: Wrapper, outputs: Mapping[str, str]) -> Wrapper:
    """Return a copy of a signature's function that returns other tensors from inside it.

    `outputs` maps each output key to a tensor's name. The inputs stay the same. The copy, and the
    copied functions that it calls, are added to the model's library.
    """
    copies = _FunctionCopies(draft, wrapper.function)
    names = _tensor_names(copies.top, wrapper)
    places = {key: _find(names, outputs[key], draft.graph) for key in sorted(outputs)}
    top = copies.copy(copies.top, list(places.values()))
    old_results, specs = len(top.results), {}
    for key, place in places.items():
        value = _expose(top, place)
        if value.dtype is None:
            raise InvalidArgumentError(f"the type of {outputs[key]!r} is unknown; choose another")
        specs[key] = TensorSpec(_value_at(top, place).shape, value.dtype, key)
        _add_result(top, key, value)
    for _ in range(old_results):
        top.remove_result(0)
    copies.trim(top)

    record, bare = copy_of(wrapper.record), copy_of(wrapper.bare)
    captures = top.arguments[len(top.arguments) - len(record.bound_inputs) :]
    for position, argument in reversed(list(enumerate(captures))):
        if copies.remove_if_unused(top, argument):
            del record.bound_inputs[position]
    record.output_signature.CopyFrom(structured(specs))
    bare.concrete_function_name = top.name or ""
    copies.add_to_model()
    return Wrapper(message_of(top), record, bare)


def _tensor_names(top: Graph, wrapper: Wrapper) -> TensorNames:
    """Return a `TensorNames` that finds tensors in a signature's function by key or by name."""
    inputs = dict(zip(wrapper.bare.argument_keywords, top.arguments, strict=False))
    signature = pb.SignatureDef()
    describe_results(signature, wrapper, top.results)
    keys = [key for key, _ in dense_parts(signature.outputs)]
    return TensorNames(top, inputs, dict(zip(keys, top.results, strict=False)))


def _find(names: TensorNames, name: str, callers: Container[str]) -> _InnerTensor:
    """Find a tensor by name inside a signature's function, or in the functions that it calls.

    The name may start with that of a main-graph call in `callers`, as in
    "StatefulPartitionedCall/dense/Relu". That prefix is ignored.
    """
    first, _, rest = name.partition("/")
    if first in callers and rest and not names.is_key(name) and names.is_whole(rest):
        name = rest
    try:
        frame, value = names.find_tensor(name)
    except NotFoundError as error:
        raise within(
            f"the signature computes no tensor {name!r} outside its loops and branches", error
        ) from None
    return _InnerTensor(tuple(call.name for call in frame.calls), value.name)


def _callee(body: Graph, call: str) -> Graph:
    function = called_function(body[call])
    assert function is not None  # The path to an inner tensor consists only of call nodes.
    return function


def _value_at(body: Graph, place: _InnerTensor) -> Value:
    for call in place.calls:
        body = _callee(body, call)
    return body.value(place.tensor)


def _expose(body: Graph, place: _InnerTensor) -> Value:
    """Make each function on the way to a tensor return it, and return its value in `body`."""
    if not place.calls:
        return body.value(place.tensor)
    callee = _callee(body, place.calls[0])
    _add_result(callee, "inner", _expose(callee, place._replace(calls=place.calls[1:])))
    return body[place.calls[0]].outputs[-1]


def _add_result(body: Graph, stem: str, value: Value) -> None:
    signature = message_of(body).signature
    names = UniqueNames(arg.name for arg in (*signature.input_arg, *signature.output_arg))
    body.add_result(names.take(to_arg_name(stem)), value)


class _FunctionCopies:
    """A scratch library in which a function and its callees are copied and edited.

    The model's own library does not change until `add_to_model` is called.
    """

    def __init__(self, draft: Draft, function: pb.FunctionDef) -> None:
        library = draft.graph_def.library
        found = bodies(function.node_def, library, gradients=False)
        called = [body.function for body in found if body.function]
        graph_def = pb.GraphDef(versions=draft.graph_def.versions)
        graph_def.library.function.extend([function, *called])
        self._draft, self._library = draft, graph_def.library
        self._functions = graph_on(graph_def, draft.ops).functions
        self._names = UniqueNames([*self._functions, *(f.signature.name for f in library.function)])
        self._originals: dict[Graph, str] = {}
        self.top = self._functions[function.signature.name]

    def copy(self, body: Graph, places: list[_InnerTensor]) -> Graph:
        """Copy a function, and recursively each function that it calls to reach `places`."""
        function = copy_of(message_of(body))
        for node in function.node_def:
            inner = [p._replace(calls=p.calls[1:]) for p in places if p.calls[:1] == (node.name,)]
            if inner and (name := self.copy(_callee(body, node.name), inner).name):
                if node.op in CALL_OPS:
                    node.attr["f"].func.name = name
                else:
                    node.op = name
        original, function.signature.name = body.name or "", self._names.take(body.name or "")
        # Grappler may swap functions with the same `api_implements`. The copy will return different
        # tensors, so it must not be swapped.
        for attr in "api_implements", "api_preferred_device":
            function.attr.pop(attr, None)
        copy = self._functions.add(function)
        self._originals[copy] = original
        return copy

    def trim(self, body: Graph) -> None:
        """Remove unneeded nodes from the copied function `body`, and from its copied callees."""
        self._prune(body)
        for node in body:
            if (callee := called_function(node)) is not None and callee in self._originals:
                for value in reversed(node.outputs):
                    if not value.uses and value.port is not None:
                        callee.remove_result(value.port)
                self.trim(callee)
                for argument in callee.arguments:
                    self.remove_if_unused(callee, argument)
        self._prune(body)

    def remove_if_unused(self, body: Graph, argument: Value) -> bool:
        """Remove an argument if no node and no gradient uses it. Return whether it was removed."""
        node = argument.producer
        is_unused = not (
            argument.uses or node.control_consumers or node.name in self._captured(body)
        )
        if is_unused:
            body.remove_argument(argument)
        return is_unused

    def add_to_model(self) -> None:
        """Add the copied and edited functions to the model's function library."""
        for body, original in self._originals.items():
            add_copy(self._draft, message_of(body), original)

    def _prune(self, body: Graph) -> None:
        """Remove the nodes that no result, side effect or custom gradient of the function needs."""
        effects = [node for node in body.control_outputs if self._has_effect(node)]
        needed = upstream([*effects, *(value.producer for value in body.results)])
        needed |= upstream(body[name] for name in self._captured(body, needed) if name in body)
        body.control_outputs = [node for node in body.control_outputs if node in needed]
        unchecked.remove(body, [node for node in body if node not in needed])

    def _captured(self, body: Graph, nodes: set[Node] | None = None) -> set[str]:
        """Return the nodes and arguments that the custom gradients of these nodes capture."""
        captures = gradient_captures(self._draft, self._originals[body])
        users = body if nodes is None else nodes
        attrs = [node.proto.attr for node in users]
        types = {string_attr(each, GRADIENT_OP_TYPE) for each in attrs}
        return {producer(name) for t in types & captures.keys() for name in captures[t].values()}

    def _has_effect(self, node: Node) -> bool:
        """Return whether the node, or any function that it runs, writes or asserts something."""
        ops = self._draft.ops
        for body in bodies([node.proto], self._library, gradients=False):
            for inner in body.nodes:
                runs_functions = inner.op in self._functions or inner.op in CALLING_OPS
                if not runs_functions and has_effect(
                    ops.lookup(inner.op) if inner.op in ops else None
                ):
                    return True
        return False
