"""Run rewrite rules on one body. A rule names a replacement, and `Rewiring` puts it in place."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Sequence
from typing import TYPE_CHECKING, TypeAlias

from tfmsg import limits
from tfmsg._wording import count, listing, within
from tfmsg.errors import Error, FailedPreconditionError, InvalidArgumentError
from tfmsg.graph import unchecked
from tfmsg.graph._calls import mark_stateful
from tfmsg.graph._current import building
from tfmsg.graph._flow import STRUCTURAL_OPS
from tfmsg.graph._node import Node
from tfmsg.graph._order import sorted_nodes
from tfmsg.graph._rewiring import Rewiring
from tfmsg.graph._sharing import shared_name
from tfmsg.graph._types import check_uses
from tfmsg.graph._value import Value
from tfmsg.ops import ARG_OPS, HANDLE_OPS, INPUT_OPS, VARIABLE_OPS, VIEW_OPS, describe_node

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph

Replacement: TypeAlias = Value | Node | Sequence[Value | None]
"""A value for the one that a rule was given, or a node or a value for each output of its node."""

Rule: TypeAlias = Callable[[Value], Replacement | None]
"""Takes a value, and returns what replaces it, or None to leave it."""

# Nodes of these ops are fed, restored or identified by name. So when a rule inserts nodes after one
# of them, the new nodes do not take over its name.
_KEEP_THEIR_NAMES = INPUT_OPS | ARG_OPS | VARIABLE_OPS | HANDLE_OPS | STRUCTURAL_OPS


class Rewriter(Rewiring):
    """Applies rules to one body. `Graph.rewrite` makes one for the graph and for each function."""

    _sorted: Sequence[Node] = ()
    _sorted_at = -1  # The edit count `self.changes` at the time when `_sorted` was cached.

    def nodes(self, ops: Container[str] | None = None) -> list[Node]:
        """Return the nodes with these ops that rules may replace, in topological order."""
        if ops is not None and not any(node._op in ops for node in self.graph._nodes):
            return []
        if self._sorted_at != self.changes:
            self._sorted = [node for node in sorted_nodes(self.graph) if node not in self.pinned]
            self._sorted_at = self.changes
        return [node for node in self._sorted if ops is None or node._op in ops]

    def run_once(self, rules: Sequence[Rule], ops: Container[str] | None = None) -> int:
        """Try the rules once on each node now in the graph, and return the replacement count."""
        nodes = filter(self.graph._nodes.__contains__, self.nodes(ops))
        with building(self.graph):
            return sum(self._visit(node, rules) is not None for node in nodes)

    def run(self, rules: Sequence[Rule], ops: Container[str] | None = None) -> int:
        """Apply the rules until nothing changes, and return the number of replacements.

        Raises:
            FailedPreconditionError: The rules never come to an end.
        """
        counter, before = _ReplacementCounter(len(self.graph)), -1
        with building(self.graph):
            while before < counter.total:
                before = counter.total
                self._run_round(rules, ops, counter)
        return counter.total

    def _run_round(
        self, rules: Sequence[Rule], ops: Container[str] | None, counter: _ReplacementCounter
    ) -> None:
        """Try the rules on every node, and again on the neighbors of each replacement."""
        # The nodes to visit. The dict serves as a stack without duplicates, so the neighbors of a
        # replaced node are visited again right after the replacement.
        pending = dict.fromkeys(reversed(self.nodes(ops)))
        while pending:
            node, _ = pending.popitem()
            is_wanted = (ops is None or node._op in ops) and node not in self.pinned
            if is_wanted and node in self.graph._nodes and (done := self._visit(node, rules)):
                rule, touched = done
                counter.note(rule, node, touched)
                pending.update(dict.fromkeys(reversed(touched)))

    def _visit(self, node: Node, rules: Sequence[Rule]) -> tuple[Rule, list[Node]] | None:
        """Apply the first rule that changes the node. Return it, and the nodes to look at again."""
        values = self.values_for_rules(node)
        for rule in rules:
            for value in values:
                if (touched := self.apply_rule(rule, value)) is not None:
                    return rule, touched
        return None

    def values_for_rules(self, node: Node) -> Sequence[Value]:
        """Return the outputs to pass to rewrite rules: the used ones, or else the first.

        A node without outputs gets a dummy Value.
        """
        return node.used_outputs or node.outputs[:1] or [Value(node, 0)]

    def apply_rule(self, rule: Rule, value: Value) -> list[Node] | None:
        """Apply one rule to one value. If that changes anything, return the nodes around it."""
        graph, node, changes = self.graph, value._producer, self.changes
        function_count = len(graph._library._functions)
        added: list[Node] = []
        outer, graph._added = graph._added, added
        try:
            if (result := rule(value)) is None:
                return None
            neighbors = [*node.predecessors, *node.successors]
            try:
                self._apply(value, result, added)
            except Error as error:
                place = describe_node(node._name, node._op)
                raise within(f"rule {_name_of(rule)} cannot replace {place}", error) from None
            return [*added, node, *neighbors] if self.changes > changes else None
        finally:
            graph._added = outer
            if self.changes == changes:
                if added:
                    self._drop_unneeded(added, [])
                if len(graph._library._functions) > function_count:
                    _remove_functions(graph, list(graph._library)[function_count:])

    def _apply(self, value: Value, result: Replacement, added: list[Node]) -> None:
        """Check what a rule returned, and put it in place."""
        node = value._producer
        if result is value or result is node:  # The rule has edited the node itself.
            self.changes += 1
            self._drop_unneeded(added, [node])
            return
        pairs = self._paired(value, result)
        for old, new in pairs.items():
            if not self._exact:
                check_uses(old, new, list(old._uses))
        roots = [result] if isinstance(result, Node) else [v._producer for v in pairs.values()]
        self._drop_unneeded(added, roots)

        if not self._exact and self._makes_a_needed_copy(node) and not set(roots) <= set(added):
            return

        is_one_of_many = isinstance(result, Value) and (value.port or len(node.used_outputs) > 1)
        new_nodes = set(added)
        is_built_on_node = node in roots or any(node in each.predecessors for each in added)
        if not (is_one_of_many or is_built_on_node):
            self._replace(node, pairs, result if isinstance(result, Node) else None, added)
            return
        # A caller may feed this node, so its users must keep reading it.
        if node in self._feedable:
            return
        # The node cannot be replaced as a whole, since the replacement or other users still read
        # it. So the uses of each replaced output move to a new Identity, and that Identity is
        # replaced.
        moves = {
            old: [use for use in old._uses if use[0] not in new_nodes]
            for old, new in pairs.items()
            if new is not old
        }
        for old, uses in moves.items():
            self._check_place(node, [pairs[old]._producer], [user for user, _ in uses])
        if moves and is_built_on_node and self._can_pass_name_on(node):
            self._insert_after(node, pairs, added)
            return
        for old, uses in moves.items():
            stand_in = self._add_stand_in(old, pairs[old], uses)
            added.remove(stand_in)
            # With several replaced outputs, the rule's new nodes may be shared between them. So
            # none is passed to `_replace`, which would merge it into one output's Identity.
            own = added if len(moves) == 1 else []
            self._replace(stand_in, {stand_in._value(0): pairs[old]}, None, own)

    def _can_pass_name_on(self, node: Node) -> bool:
        """Return whether new nodes that a rule inserts after `node` should take over its name.

        If they do, fetching that name gives the rule's new result.
        """
        if node._op in _KEEP_THEIR_NAMES or shared_name(node._proto):
            return False
        outputs = node.outputs
        if any(value.port is None or not value.dtype for value in outputs):
            return False
        return len(outputs) == 1 or self.must_stay(node)

    def _insert_after(self, node: Node, pairs: dict[Value, Value], added: list[Node]) -> None:
        """Give the node's name and uses to new values that are computed from its outputs."""
        name, outputs, new_nodes = node._name, node.outputs, set(added)
        uses = [[use for use in old._uses if use[0] not in new_nodes] for old in outputs]
        needed = [port for port, old in enumerate(outputs) if uses[port] or old in pairs]
        olds = outputs[: max(needed) + 1]
        news = [pairs.get(old, old) for old in olds]

        stand_in = self._add_identity(olds, news)
        added.remove(stand_in)
        unchecked.set_name(node, self._free_name(f"{name}/{node._op}"))
        unchecked.set_name(stand_in, name)
        stand_in._proto.device, stand_in._level = node.device, node._level
        for port in needed:
            for user, position in uses[port]:
                unchecked.set_input(user, position, stand_in._value(port))
        self._replace(stand_in, dict(zip(stand_in.outputs, news, strict=True)), None, added)

    def _makes_a_needed_copy(self, node: Node) -> bool:
        """Return whether the node's output must stay a separate buffer because of in-place writes.

        That is so if an in-place op may overwrite the output, or an input that the node reads.
        """
        return node._op not in VIEW_OPS and (node in self._overwritten or node in self._readers)

    def _paired(self, value: Value, result: Replacement) -> dict[Value, Value]:
        """Return the outputs of the value's node that are replaced, each with its replacement."""
        graph, outputs = self.graph, value._producer.outputs
        if isinstance(result, Node):
            result = graph._own_node(result).outputs
        elif not isinstance(result, tuple | list):
            return {value: graph._own_value(result)}
        given = zip(outputs, result, strict=False)
        pairs = {old: graph._own_value(new) for old, new in given if new is not None}
        for old in outputs:
            if old._uses and old not in pairs:
                raise InvalidArgumentError(
                    f"{old.name!r} is in use, and has no replacement among the "
                    f"{count(len(result), 'value')} that the rule returned"
                )
        return pairs

    def _drop_unneeded(self, added: list[Node], roots: list[Node]) -> None:
        """Remove from the graph and from `added` the new nodes that `roots` do not depend on."""
        unneeded = {node for node in added if node in self.graph._nodes}
        # Also keep a new node that the rewrite rule itself connected to the existing graph, for
        # example by making it a control output of the function.
        pending = [*roots, *(node for node in unneeded if not unneeded.issuperset(node.successors))]
        unneeded.difference_update(pending)
        for node in pending:
            sources = unneeded.intersection(node.predecessors)
            unneeded -= sources
            pending += sources
        self.discard([node for node in added if node in unneeded])
        added[:] = [node for node in added if node in self.graph._nodes]
        if any(node in self.graph._library._new_state for node in added):
            mark_stateful(self.graph)

    def _add_stand_in(self, old: Value, new: Value, uses: list[tuple[Node, int]]) -> Node:
        """Add an Identity of `old`, and make these uses read it.

        The caller then replaces that Identity with `new`, which leaves other uses of `old` alone.
        """
        node, stand_in = old._producer, self._add_identity([old], [new])
        unchecked.set_name(stand_in, self._free_name(f"{node._name}/{new._producer._op}"))
        stand_in._proto.device, stand_in._level = node.device, node._level
        for user, position in uses:
            unchecked.set_input(user, position, stand_in._value(0))
        return stand_in


class _ReplacementCounter:
    """Counts replacements, and raises once they show that the rules will never end.

    A rule may move one node along the whole graph, step by step. So a chain of replacements that
    starts at one node may be about as long as the graph has nodes.
    """

    def __init__(self, node_count: int) -> None:
        self.total = 0
        self._most_for_one = node_count + limits.MAX_REWRITES_PER_NODE
        self._most_in_all = (node_count + 1) * limits.MAX_REWRITES_PER_NODE
        self._generations: dict[Node, int] = {}
        self._last_used: dict[str, int] = {}

    def note(self, rule: Rule, node: Node, touched: list[Node]) -> None:
        """Count one replacement of `node`, and raise if the rules seem to loop forever.

        `touched` lists the new nodes, then `node`, and then its neighbors.
        """
        self.total += 1
        self._last_used[_name_of(rule)] = self.total
        generation = self._generations.get(node, 0) + 1
        for new in touched[: touched.index(node) + 1]:
            self._generations[new] = generation
        if generation > self._most_for_one or self.total > self._most_in_all:
            since = self.total - limits.MAX_REWRITES_PER_NODE // 2
            names = [name for name, time in self._last_used.items() if time > since]
            raise FailedPreconditionError(
                f"rewriting does not end: {listing(names, 4)} still changed {node._name!r} after "
                f"{self.total} replacements. Make sure that no rule undoes another or matches its "
                "own result, or pass once=True"
            )


def _remove_functions(graph: Graph, names: list[str]) -> None:
    # Remove the newest function first, since it may call an older one.
    for name in reversed(names):
        del graph._library[name]


def _name_of(rule: Rule) -> str:
    function = rule.func if isinstance(rule, functools.partial) else rule
    return repr(getattr(function, "__name__", function))
