"""Finding the writes to variables, proving which of them reach no output, and dropping them.

The proof searches backwards from the outputs, along data edges and through calls, branches and
loops. A variable that the search reaches is observed: its value may show in an output, in this
call or in a later one. The search then goes on from each write to that variable.

All calls of one function are taken together, which keeps the search linear. That can only make
more variables count as observed, never fewer.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from tfmsg.graph import (
    Graph,
    Guards,
    Node,
    NodeTest,
    Value,
    callees,
    must_run,
    node_references,
    passings_of,
    shared_name,
    string_attr,
    unchecked,
    upstream,
)
from tfmsg.ops import (
    CHECK_OPS,
    FLOW_OPS,
    IDENTITY_OPS,
    LOOP_OPS,
    MERGE_OPS,
    OLD_CONTROL_FLOW_OPS,
    SWITCH_OPS,
    VARIABLE_OPS,
    has_effect,
    takes_reference,
    writes_variable,
)
from tfmsg.schema import DataType, pb

_Item: TypeAlias = Value | Node | Graph
"""What an output can depend on: a tensor, what a node computes, or whether a function runs."""

# These write a variable, and return the value that it had before.
_FETCH_AND_ADD_OPS = frozenset({"CountUpTo", "ResourceCountUpTo", "RngReadAndSkip"})


class VariableWrites:
    """Finds the writes to variables that run when `outputs` are fetched, and what they affect.

    Args:
        outputs: The tensors that are fetched, and the nodes that are run for their effects.

    Attributes:
        targets: The variables that each writing node may change. A write through a handle of
            unknown origin is left out, and counts as any other side effect.
    """

    def __init__(self, outputs: Iterable[Value | Node]) -> None:
        self._outputs = list(outputs)
        self._nodes: list[Node] = []
        self._runners: dict[Graph, list[Node]] = defaultdict(list)
        # For each function argument, and each output of a call, If or While: the tensors that may
        # become its value.
        self._passed: dict[Value, list[Value]] = defaultdict(list)
        # The calls, branches and loops whose outputs can each be traced to their functions'
        # results.
        self._transparent: set[Node] = set()
        self._loop_causes: dict[Node, set[_Item]] = {}
        self._find_nodes()
        self._variables: dict[tuple[str, str], Node] = {}
        self._holders: dict[Value, set[Node]] = {}
        for node in self._nodes:
            if node.op in VARIABLE_OPS:
                self._variables.setdefault(_resource_name(node), node)
        self.targets = {node: found for node in self._nodes if (found := self._written_by(node))}

    def variable(self, node: Node) -> Node:
        """Return the one node that represents the variable of `node`.

        Nodes with the same container and shared name are one variable, and the first represents it.
        """
        return self._variables.get(_resource_name(node), node)

    def is_unobserved(self, write: Node) -> bool:
        """Return whether the node is a write that provably cannot affect any output."""
        return write in self.targets and write not in self._observed

    def may_end_loop(self, write: Node) -> bool:
        """Return whether a While around the write may go on for ever without it."""
        enclosing = [write]
        seen = {write.graph}
        for node in enclosing:
            runners = self._runners.get(node.graph, ())
            if any(write in self._deciding(runner) for runner in runners if runner.op in LOOP_OPS):
                return True
            enclosing += [runner for runner in runners if runner.graph not in seen]
            seen.update(runner.graph for runner in runners)
        return False

    def _deciding(self, loop: Node) -> set[_Item]:
        """Return the tensors, nodes and functions that decide how often a loop runs."""
        if loop not in self._loop_causes:
            self._loop_causes[loop] = self._causes([loop])
        return self._loop_causes[loop]

    def _find_nodes(self) -> None:
        """List the nodes that may run, and note how tensors pass into and out of functions."""
        ends = [end.producer if isinstance(end, Value) else end for end in self._outputs]
        if not ends:
            return
        needed = upstream(ends)
        self._nodes += [node for node in ends[0].graph if node in needed]
        if not (functions := ends[0].graph.functions):
            return
        for node in self._nodes:  # The list grows as the loop reaches more functions.
            names = [ref.name for ref in node_references(node.proto) if ref.name in functions]
            for name in dict.fromkeys(names):
                if functions[name] not in self._runners:
                    self._nodes += functions[name]
                self._runners[functions[name]].append(node)
            if names:
                self._note_passing(node)

    def _note_passing(self, node: Node) -> None:
        """Record which values a call, a branch or a loop passes into and out of its functions."""
        for passing in passings_of(node):
            given = node.inputs[passing.inputs.start : passing.inputs.stop]
            returned = [list(function.results) for function in callees(node, passing.results)]
            carried = returned if passing.is_loop else []
            for function in callees(node, passing.functions):
                # Pair the passed tensors with the function's arguments from the last backwards,
                # since the function may have extra leading arguments.
                for values in given, *carried:
                    self._pass(function.arguments[::-1], values[::-1])
            if returned and all(len(values) == len(node.outputs) for values in returned):
                self._transparent.add(node)
                # A loop that never runs its body outputs its inputs.
                sources = [given, *returned] if passing.is_loop else returned
                for values in sources:
                    self._pass(node.outputs, values)

    def _pass(self, receivers: Iterable[Value], values: Iterable[Value]) -> None:
        for receiver, value in zip(receivers, values, strict=False):
            self._passed[receiver].append(value)

    def _written_by(self, node: Node) -> list[Node]:
        """Return the variables that the node writes, or nothing unless all of them are known."""
        op = node.op_def
        if not has_effect(op) or op is None or passings_of(node):
            return []
        if writes_variable(node.op, is_ref=False) and not takes_reference(op, 0):
            handles = [value for value in node.inputs if value.dtype == DataType.DT_RESOURCE]
        elif writes_variable(node.op, is_ref=True):
            handles = [v for position, v in enumerate(node.inputs) if takes_reference(op, position)]
        else:
            return []
        found: list[Node] = []
        for handle in handles:
            if (variables := self._variables_behind(handle)) is None:
                return []
            found += sorted(variables, key=lambda variable: variable.name)
        return found

    def _variables_behind(self, handle: Value) -> set[Node] | None:
        """Return the variables that a handle may stand for, or None if it may be something else."""
        found: set[Node] = set()
        pending, seen = [handle], {handle}
        for value in pending:
            if known := self._holders.get(value):
                found |= known
            elif value.producer.op in VARIABLE_OPS:
                found.add(self.variable(value.producer))
            elif sources := self._passed.get(value) or _forwarded(value):
                pending += [source for source in sources if source not in seen]
                seen.update(sources)
            else:
                return None
        self._holders[handle] = found
        return found

    @functools.cached_property
    def _observed(self) -> set[_Item]:
        """The tensors, nodes and functions that may affect an output or a side effect."""
        return self._causes(self._roots())

    def _causes(self, roots: Iterable[_Item]) -> set[_Item]:
        """Return the roots and everything that they depend on, in this call or an earlier one."""
        writers: dict[_Item, list[Node]] = defaultdict(list)
        for node, variables in self.targets.items():
            for variable in variables:
                writers[variable].append(node)
        pending = list(dict.fromkeys(roots))
        found = set(pending)
        for item in pending:
            for other in *self._needs(item), *writers.get(item, ()):
                if other not in found:
                    found.add(other)
                    pending.append(other)
        return found

    def _roots(self) -> Iterator[_Item]:
        """Yield the outputs, loops, branch conditions, checks and other side effects."""
        yield from self._outputs
        # If an output is a node to run, such as a training op, then writing variables is its
        # purpose. So every node that it depends on counts as affecting the outputs.
        run = upstream(end for end in self._outputs if isinstance(end, Node))
        yield from run
        if any(node in run for runners in self._runners.values() for node in runners):
            yield from (write for write in self.targets if write.graph in self._runners)
        for node in self._nodes:
            if node in self._transparent:
                if passings_of(node)[0].is_loop:
                    yield node
            elif node.op in SWITCH_OPS:
                yield from node.inputs[1:]
            elif node.op in CHECK_OPS or self._has_other_effect(node):
                yield node

    def _has_other_effect(self, node: Node) -> bool:
        """Return whether the node has a side effect besides writing a known variable."""
        only_passes = node.op in VARIABLE_OPS or node.op.startswith("Ref")
        return has_effect(node.op_def) and not only_passes and node not in self.targets

    def _needs(self, item: _Item) -> Iterator[_Item]:
        """Yield the direct dependencies of a tensor, a node or a function."""
        if isinstance(item, Graph):
            yield from self._runners.get(item, ())
        elif isinstance(item, Value):
            node = item.producer
            yield from self._passed.get(item, ())
            if node.op == "IdentityN" and item.port is not None:
                yield from _forwarded(item)
            else:
                yield node
        else:
            yield item.graph
            yield from self._decisive_inputs(item)
            if item.op in VARIABLE_OPS:
                yield self.variable(item)

    def _decisive_inputs(self, node: Node) -> Iterator[Value]:
        """Yield the tensors that all of a node's outputs depend on."""
        if node in self._transparent:
            (passing,) = passings_of(node)
            yield from (v for at, v in enumerate(node.inputs) if at not in passing.inputs)
            conditions = [attr for attr in passing.functions if attr not in passing.results]
            functions = list(callees(node, conditions))
        else:
            yield from node.inputs
            library = node.graph.functions
            functions = [library[r.name] for r in node_references(node.proto) if r.name in library]
        for function in functions:
            yield from function.results


def _resource_name(variable: Node) -> tuple[str, str]:
    """Return the container and the name under which TensorFlow keeps a variable."""
    own_name = f"{variable.graph.name}:{variable.name}"
    return string_attr(variable.proto.attr, "container"), shared_name(variable.proto) or own_name


def _forwarded(value: Value) -> list[Value]:
    """Return the inputs that the producer of a value may pass on as that value."""
    node, port = value.producer, value.port or 0
    if node.op in IDENTITY_OPS:
        return list(node.inputs[port : port + 1])
    if node.op in MERGE_OPS:
        return list(node.inputs)
    if node.op in OLD_CONTROL_FLOW_OPS or (value.is_reference and takes_reference(node.op_def, 0)):
        return list(node.inputs[:1])
    return []


def drop_writes(writes: Iterable[Node]) -> None:
    """Make these nodes leave their variables as they are. Other side effects keep their order.

    AssignVariableOp(v, x), and any write whose result is unused  ->  NoOp
    Assign(v, x), and any write that returns its reference        ->  v
    RngReadAndSkip(v, ...), CountUpTo(v)                          ->  the value of v

    Any other write stays, since its result cannot be had without it.
    """
    by_body: dict[Graph, list[Node]] = defaultdict(list)
    for node in writes:
        by_body[node.graph].append(node)
    for body, nodes in by_body.items():
        guards = None if body.find(FLOW_OPS) else Guards(body, NodeTest(must_run))
        for node in nodes:
            _drop_write(node, guards)


def _drop_write(node: Node, guards: Guards | None) -> None:
    """Replace one write with a NoOp or a read that runs under the same conditions."""
    first, outputs = node.inputs[0], node.outputs
    returns_reference = bool(outputs) and outputs[0].is_reference
    if node.used_outputs and not returns_reference and node.op not in _FETCH_AND_ADD_OPS:
        return
    if guards is None:  # In TensorFlow 1's loops and branches, each input decides if a node runs.
        waited = [_as_control(value) for value in node.inputs]
    else:
        nearest = [guard for guard in guards.of(*node.inputs) if isinstance(guard, Node)]
        waited = sorted(nearest, key=lambda guard: guard.name)
    unchecked.add_control_inputs(node, waited)
    if not returns_reference and not node.used_outputs:
        unchecked.set_inputs(node, [])
        unchecked.make_identity(node, [])
        return
    dtype = outputs[0].dtype or 0
    unchecked.set_inputs(node, [first])
    if returns_reference:
        unchecked.set_op(node, "RefIdentity", T=dtype)
    elif first.is_reference:
        unchecked.set_op(node, "Identity", T=dtype)
    else:
        unchecked.set_op(node, "ReadVariableOp", dtype=dtype)


def _as_control(value: Value) -> Node:
    """Return a node that runs exactly when the value is produced, for use as a control input.

    A Switch runs whichever output it takes, so its output gets an Identity.
    """
    if value.producer.op not in SWITCH_OPS:
        return value.producer
    proto = pb.NodeDef(name=f"{value.producer.name}/taken")
    node = unchecked.add(value.producer.graph, proto, [value])
    unchecked.make_identity(node, [value.dtype or 0])
    return node
