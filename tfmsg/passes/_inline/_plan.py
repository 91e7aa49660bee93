"""The first half of inlining: decide which calls go, and prepare a Template for each.

Each function is looked at once, however often it is called, so refusals come before the work.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tfmsg import limits
from tfmsg._wording import within
from tfmsg.errors import Error, InvalidArgumentError, ResourceExhaustedError
from tfmsg.functions import FunctionLibrary
from tfmsg.graph import (
    Graph,
    Node,
    Value,
    attr_references,
    bodies,
    funcs_in,
    graph_on,
    shared_name,
    unchecked,
    upstream,
)
from tfmsg.messages import unwrap
from tfmsg.ops import CALL_OPS, CONTROL_FLOW_OPS, FLOW_OPS, cpu_fault, has_effect, releases
from tfmsg.schema import pb
from tfmsg.wire import parse

_Key = tuple[str, bytes]


class Template:
    """A function, instantiated once and ready to be copied into the place of each call.

    The instantiated `nodes` give the edges, but the function's own `protos` are what is copied.
    Instantiating adds default attrs, which an older TensorFlow would refuse, and drops unknown
    fields.
    """

    def __init__(
        self, function: pb.FunctionDef, attrs: Mapping[str, pb.AttrValue], library: FunctionLibrary
    ) -> None:
        self.name = function.signature.name
        result = library.instantiate(self.name, attrs)
        data = result.SerializeToString()
        self.arg_types, self.ret_types = list(result.arg_types()), list(result.ret_types())
        graph = graph_on(parse(pb.GraphDef, data))
        nodes, first, last = list(graph), len(self.arg_types), len(graph) - len(self.ret_types)
        self.args = [unchecked.output(node) for node in nodes[:first]]
        self.nodes, self.protos = nodes[first:last], function.node_def[:]
        self.returns = [node.inputs[0] for node in nodes[last:]]
        control_names = sorted(set(function.control_ret.values()))
        self.control_returns = [graph[name] for name in control_names if name in graph]
        self.has_flow = any(node.op in FLOW_OPS for node in self.nodes)
        for node, proto in zip(self.nodes, self.protos, strict=True):
            if attrs:  # Replace attr placeholders such as `$T` with the call's values.
                for name in list(proto.attr):
                    proto.attr[name].CopyFrom(node.proto.attr[name])
            # This resource is shared under its node's name. The inlined copies get other names, so
            # set `shared_name` to keep them one resource.
            if shared_name(proto) == node.name:
                proto.attr["shared_name"].s = node.name.encode()

        # `Planner` sets the following attributes once it has planned the calls inside this
        # function.
        self.calls: dict[str, Template] = {}
        self.has_effect = False
        self.awaited: list[Node] = []
        self.node_count, self.byte_count = len(self.nodes), len(data)


class KeptCall(NamedTuple):
    """A call that inlining leaves as it is.

    Attributes:
        caller: The function that has the call, or None for the graph.
        node: The name of the call's node.
        callee: The function that it calls.
        reason: Why it stays.
        requested: Whether the model asks for that, as with the mark `_noinline`.
    """

    caller: str | None
    node: str
    callee: str
    reason: str
    requested: bool = False

    def __str__(self) -> str:
        return f"{place_of(self.caller, self.node)} still calls {self.callee!r}: {self.reason}"


class _Obstacle(NamedTuple):
    """Why a call cannot be inlined. The fields are as in KeptCall."""

    reason: str
    requested: bool = False


def place_of(function: str | None, node: str) -> str:
    """Name a node, and its function if it has one, for a message."""
    return f"node {node!r}" if function is None else f"function {function!r}, node {node!r}"


def differentiated_functions(graph: pb.GraphDef) -> set[str]:
    """Return the functions that a SymbolicGradient differentiates, and all that they call.

    TensorFlow derives the gradient from their nodes as the graph runs, so they must stay as they
    are: a rewrite could lose a custom gradient or a StopGradient, or add an op without a gradient.
    """
    functions = graph.library.function
    everywhere = (graph.node, *(function.node_def for function in functions))
    gradients = [node for nodes in everywhere for node in nodes if node.op == "SymbolicGradient"]
    if not gradients:
        return set()
    if any("f" in node.attr and node.attr["f"].placeholder for node in gradients):
        # A SymbolicGradient's `f` attr is a placeholder such as `$f`, which a caller fills in. So
        # any function of the library may be the one that is differentiated.
        return {function.signature.name for function in functions}
    return {body.name for body in bodies(gradients, graph.library) if body.name is not None}


def functions_without_kernels(library: pb.FunctionDefLibrary) -> dict[str, str]:
    """Return the functions that hold an op without a CPU kernel, each with that op.

    A session finds a kernel for every node of its graph as it loads, but looks into a call only
    when that runs. Inlining such a function would make one failing signature stop all the others.
    It lowers branches and loops as it loads, so their ops count for the function around them.
    """
    found: dict[str, str] = {}
    owners: dict[str, list[str]] = defaultdict(list)
    for function in library.function:
        name = function.signature.name
        for node in function.node_def:
            fault = cpu_fault(node.op, node.attr, releases()[-1])
            if fault and not fault.is_layout:
                found.setdefault(name, node.op)
            elif node.op in CONTROL_FLOW_OPS:
                for reference in attr_references(node.attr):
                    owners[reference.name].append(name)
    pending = list(found)
    for name in pending:
        for owner in owners[name]:
            if owner not in found:
                found[owner] = found[name]
                pending.append(owner)
    return found


class Planner:
    """Decides which calls are inlined, and makes one Template for each function and set of attrs.

    Args:
        library: The functions.
        marks: A call stays if it or its function has one of these attrs.
        protected: Functions whose calls stay, each with the reason.
        without_kernels: Functions whose calls stay, each with its op that has no CPU kernel.
    """

    def __init__(
        self,
        library: FunctionLibrary,
        marks: Sequence[str],
        protected: Mapping[str, str],
        without_kernels: Mapping[str, str],
    ) -> None:
        self._without_kernels = without_kernels
        self.library, self._marks, self._protected = library, marks, protected
        self.kept: dict[KeptCall, None] = {}
        self._names = set(library)
        self._outcomes: dict[_Key, Template | _Obstacle] = {}
        self._effects: dict[str, bool] = {}
        self._instantiated = 0

    def calls(self, caller: str | None, nodes: Sequence[pb.NodeDef]) -> dict[str, Template]:
        """Return the template for each of these nodes that is to be inlined, by its name."""
        calls: dict[str, Template] = {}
        # Search the callees depth first, with an explicit stack in place of recursion. Each
        # generator pauses when it meets a function that has not been planned yet.
        stack = [self._search(caller, nodes, calls)]
        active: dict[str, tuple[_Key, Template]] = {}
        while stack:
            if (found := next(stack[-1], None)) is None:
                stack.pop()
                if active:
                    _, (key, template) = active.popitem()
                    self._outcomes[key] = self._finish(template)
                continue
            template = found[1]
            if template.name in active:
                raise _recursion([*active, template.name])
            active[template.name] = found
            stack.append(self._search(template.name, template.protos, template.calls))
        return calls

    def keep_all(self, caller: str | None, nodes: Sequence[pb.NodeDef], reason: str) -> None:
        """Record that every call among these nodes stays, for this reason."""
        for node in nodes:
            if node.op in self._names or node.op in CALL_OPS:
                callee, _ = _callee(node, self._names)
                self.kept[KeptCall(caller, node.name, callee, reason, requested=True)] = None

    def exclude_lists(self, body: Graph, calls: dict[str, Template]) -> None:
        """Remove from `calls`, the calls to inline, each that takes a list of unknown length."""
        if not body.name:
            return
        for name in list(calls):
            if any(map(_may_be_a_list, body[name].inputs)):
                reason = "one of its inputs is a list of unknown length"
                self.kept[KeptCall(body.name, name, calls.pop(name).name, reason)] = None

    def _search(
        self, caller: str | None, nodes: Sequence[pb.NodeDef], calls: dict[str, Template]
    ) -> Iterator[tuple[_Key, Template]]:
        """Add to `calls` each of these nodes that can be inlined, with its callee's Template.

        Yield each newly made Template, so that the caller can plan the calls inside it first.
        """
        for node in nodes:
            if node.op not in self._names and node.op not in CALL_OPS:
                continue
            callee, attrs = _callee(node, self._names)
            key = callee, pb.NameAttrList(attr=attrs).SerializeToString(deterministic=True)
            obstacle = self._requested(node.attr) or _unbound(callee, attrs)
            if obstacle is None and key not in self._outcomes:
                try:
                    started = self._start(callee, attrs)
                except Error as error:
                    raise within(place_of(caller, node.name), error) from None
                if isinstance(started, Template):
                    yield key, started
                else:
                    self._outcomes[key] = started
            if isinstance(outcome := obstacle or self._outcomes[key], Template):
                calls[node.name] = outcome
            else:
                self.kept[KeptCall(caller, node.name, callee, *outcome)] = None

    def _requested(self, attrs: Mapping[str, pb.AttrValue]) -> _Obstacle | None:
        """Return a reason not to inline, if one of the attrs forbids it, as `_noinline` does."""
        for name in self._marks:
            if name in attrs and (attrs[name].b or attrs[name].s):
                return _Obstacle(f"it is marked {name}", requested=True)
        return None

    def _start(self, callee: str, attrs: dict[str, pb.AttrValue]) -> Template | _Obstacle:
        """Instantiate a function, or return why its calls must stay."""
        if callee not in self._names and callee in self.library.ops:
            return _Obstacle("that is an op, which has no body")
        if callee in self._protected:
            return _Obstacle(self._protected[callee], requested=True)
        # The library decodes a new copy on each look-up, so this message may be edited.
        function = unwrap(pb.FunctionDef, self.library[callee])
        signature = function.signature
        if obstacle := self._requested(function.attr):
            return obstacle
        if op := self._without_kernels.get(callee):
            return _Obstacle(f"its op {op!r} has no CPU kernel, which would stop the whole graph")
        if any(arg.is_ref for arg in (*signature.input_arg, *signature.output_arg)):
            return _Obstacle("it takes or returns a reference")
        for op in sorted({node.op for node in function.node_def} - self._names):
            if op not in self.library.ops:
                return _Obstacle(f"its op {op!r} is unknown; declare it with ops= (--ops)")
        self._instantiated += len(function.node_def)
        check_size(self._instantiated, 0)
        defaults = {a.name: a.default_value for a in signature.attr if a.HasField("default_value")}
        return Template(function, defaults | attrs, self.library)

    def _finish(self, template: Template) -> Template | _Obstacle:
        """Work out a template's side effects and total size, once the calls inside it are planned.

        Return an obstacle instead if one of its side effects cannot be waited for.
        """
        effects = [node for node in template.nodes if self.has_effect(node.proto, template.calls)]
        controls = template.control_returns
        needed = upstream(v.producer for v in template.returns) if effects or controls else set()
        # A call runs every op with a side effect, even one that no result or control output depends
        # on, so the inlined call must wait for those ops too.
        ordered = needed | upstream(controls)
        loose = [node for node in effects if node not in ordered]
        if loose and template.has_flow:
            return _Obstacle(f"nothing can wait for its node {loose[0].name!r}, which may not run")
        template.has_effect = bool(effects)
        template.awaited = [node for node in controls if node not in needed] + loose
        if effects and len(template.returns) > 1:
            # Grappler prunes a call's unused results, along with the side effects that only they
            # depend on. So add control edges from the results that depend on such effects.
            makers = [*dict.fromkeys(value.producer for value in template.returns)]
            reached = [upstream([node]).intersection(effects) for node in makers]
            partial = needed.intersection(effects) - set.intersection(*reached)
            template.awaited += [n for n, own in zip(makers, reached, strict=True) if own & partial]
        template.node_count += sum(inner.node_count for inner in template.calls.values())
        template.byte_count += sum(inner.byte_count for inner in template.calls.values())
        return template

    def has_effect(self, node: pb.NodeDef, calls: Mapping[str, Template]) -> bool:
        """Return whether the node may have a side effect. `calls` are the ones to be inlined."""
        if node.name in calls:
            return calls[node.name].has_effect
        if (op := node.op) not in self._effects:
            ops = self.library.ops
            self._effects[op] = op in CALL_OPS or has_effect(ops.lookup(op) if op in ops else None)
        return self._effects[op]


def check_size(node_count: int, byte_count: int) -> None:
    """Raise if inlining would copy more nodes or bytes than the limits allow."""
    if node_count > limits.MAX_INLINED_NODES:
        amount = f"{node_count:,}" if node_count < 10**18 else "more than 10^18"
        raise ResourceExhaustedError(
            f"inlining would copy {amount} nodes; if that is meant, raise "
            f"tfmsg.limits.MAX_INLINED_NODES from {limits.MAX_INLINED_NODES:,}"
        )
    if byte_count > limits.MAX_MESSAGE_BYTES:
        raise ResourceExhaustedError(
            f"inlining would copy {byte_count:,} bytes, and a graph holds at most "
            f"{limits.MAX_MESSAGE_BYTES:,}; mark the largest functions _noinline"
        )


def _may_be_a_list(value: Value) -> bool:
    """Return whether an input may be a list of tensors, as "node:out" without an index may."""
    return value.port is None and not value.name.rpartition(":")[2].isdecimal()


def _callee(node: pb.NodeDef, functions: set[str]) -> tuple[str, dict[str, pb.AttrValue]]:
    """Return the name of the function that a call runs, and the attrs that it passes."""
    name, attrs = node.op, node.attr
    if name not in functions:
        value = attrs.get("f") or pb.AttrValue()
        name = f"${value.placeholder}" if value.placeholder else value.func.name
        attrs = value.func.attr
    return name, {key: attrs[key] for key in attrs if not key.startswith("_")}


def _unbound(callee: str, attrs: Mapping[str, pb.AttrValue]) -> _Obstacle | None:
    """Return a reason not to inline, if the callee or an attr is a placeholder such as `$T`."""
    pending = list(attrs.values())
    while pending and not pending[-1].placeholder:
        pending += [value for func in funcs_in(pending.pop()) for value in func.attr.values()]
    if pending or callee.startswith("$"):
        return _Obstacle("the call depends on an attr of its caller")
    return None


def _recursion(stack: list[str]) -> InvalidArgumentError:
    """Return the error for a stack of calls whose last function occurs in it twice."""
    cycle = stack[stack.index(stack[-1]) :]
    shown = cycle if len(cycle) <= 8 else [*cycle[:4], "...", *cycle[-3:]]
    return InvalidArgumentError(
        f"function {cycle[0]!r} calls itself ({' -> '.join(shown)}), so inlining would never end; "
        "mark it _noinline, and do not ignore the mark"
    )
