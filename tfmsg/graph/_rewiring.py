"""Put new values in the place of a node, without losing a name, an order or a condition.

A replaced node is not thrown away. It takes on the op, attrs and inputs of its replacement, and so
keeps its name, its users, its control edges and its recorded shapes. If the replacement was in the
graph already, the node becomes an Identity of it, which is then bypassed where that is safe.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Container, Iterable, Sequence
from typing import TYPE_CHECKING

from tfmsg.errors import Error
from tfmsg.graph import _flow, unchecked
from tfmsg.graph._calls import note_call
from tfmsg.graph._guards import (
    Guards,
    NodeTest,
    changes_something,
    is_impure,
    must_run,
    readers_of_mutable_memory,
)
from tfmsg.graph._node import Node
from tfmsg.graph._order import refuse_cycle
from tfmsg.graph._recorded import (
    OUTPUT_SHAPES,
    forget_contents,
    forget_shapes,
    may_be_a_shape,
    same_shape,
)
from tfmsg.graph._sharing import shared_name
from tfmsg.graph._value import Value
from tfmsg.ops import (
    ARG_OPS,
    ENTER_OPS,
    IDENTITY_OPS,
    INPUT_OPS,
    MERGE_OPS,
    OLD_CONTROL_FLOW_OPS,
    SWITCH_OPS,
    free_name,
    to_node_name,
)
from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph

# The attrs that say where a node runs and how it is compiled, whatever its op.
_PLACEMENT_ATTRS = ("_class", "_Xla", "_xla", "_tpu")
# Bypassing a node moves its control inputs to its users. Without this limit they would pile up
# along a chain of bypassed nodes, which takes quadratic time.
_MOST_MOVED_CONTROLS = 32


class Rewiring:
    """Replaces and removes the nodes of one body: a graph without its functions, or one function.

    Args:
        graph: The body.
        named: Nodes that something outside the body names. Each name keeps its outputs.
        pinned: Nodes that are never replaced or removed.
        feedable: Those of the named or pinned nodes that a caller may feed.
        overwritten: Nodes whose outputs an in-place op may overwrite.
        exact: Replacements keep every value's type, shape and contents, so none is checked.
        keep_names: A node that is replaced by other nodes' values stays, as an Identity of them.

    Attributes:
        changes: How many changes have been made.
        keeps_result_nodes: Never bypass the Identity that gives one of a function's results.
    """

    keeps_result_nodes = True

    def __init__(
        self,
        graph: Graph,
        *,
        named: Iterable[Node] = (),
        pinned: Iterable[Node] = (),
        feedable: Container[Node] = (),
        overwritten: Collection[Node] = (),
        exact: bool = False,
        keep_names: bool = False,
    ) -> None:
        self.graph = graph
        self.pinned = set(pinned)
        self.changes = 0
        self._named = named
        self._feedable = feedable
        self._overwritten = overwritten
        self._exact = exact
        self._keep_names = keep_names
        self.has_effect = NodeTest(changes_something)
        self._is_impure, self._must_run = NodeTest(is_impure), NodeTest(must_run)
        self._guards: Guards | None = None

    # Queries that rewrite rules and passes can make about a node.

    def must_stay(self, node: Node) -> bool:
        """Return whether the node must keep its name, since it is referred to from outside."""
        return node._name in self._names or node in self.pinned

    @functools.cached_property
    def _names(self) -> set[str]:
        return {node._name for node in self._named}

    def is_impure(self, node: Node) -> bool:
        """Return whether skipping or reordering the node could change what the graph does."""
        return node in self._readers or self._is_impure(node)

    @functools.cached_property
    def _readers(self) -> set[Node]:
        return readers_of_mutable_memory(self.graph, self._overwritten)

    @property
    def guards(self) -> Guards:
        """The side effects and branch conditions before each node."""
        if self._guards is None:
            self._guards = Guards(self.graph, self.is_impure, self._feedable)
        return self._guards

    def forget_guards(self) -> None:
        """Drop the cache of which side effects and branch conditions each node depends on.

        Call this only after removing a side effect or a branch, since the cache is slow to rebuild.
        """
        self._guards = None

    # The methods below move the uses of a value to its replacement.

    def _replace(
        self, node: Node, pairs: dict[Value, Value], whole: Node | None, added: list[Node]
    ) -> None:
        """Make the node compute the replacement values that `pairs` maps its outputs to.

        `whole` is the replacement Node, if the rewrite rule returned a node and not values.
        """
        values = list(pairs.values())
        if node._op in IDENTITY_OPS and values == node._inputs and not added:
            self._bypass(node)
            return
        if node._op == "NoOp" and whole is None and not values:
            self._bypass(node)
            return
        root = whole or (values[0]._producer if values else None)
        self._check_place(node, [whole] if whole else [v._producer for v in values], [node])
        if not self._exact:
            _forget_changed_shapes(node, pairs)
        self.changes += 1

        outputs = node.outputs
        ports = [outputs.index(old) if old.port is None else old.port for old in pairs]
        takes_its_place = (
            root in added
            and not root.is_used
            and all(v._producer is root and v.port == p for v, p in zip(values, ports, strict=True))
        )
        if root is None or not takes_its_place:
            # An output that has no replacement has no uses either, so any value can fill its port
            # in the IdentityN.
            olds = outputs[: max(ports, default=-1) + 1]
            root = self._add_identity([pairs.get(old, values[0]) for old in olds], olds)
            unchecked.add_control_inputs(root, [whole] if whole and not values else [])
        helpers = [each for each in added if each is not root and each in self.graph._nodes]
        self._take_over(node, root, helpers)
        if not takes_its_place:
            self._bypass(node)

    def _check_place(self, node: Node, sources: list[Node], users: list[Node]) -> None:
        """Raise if feeding `users` from `sources` instead of `node` would make the graph invalid.

        That is, if it would close a cycle, or cross a TensorFlow 1 loop or branch wrongly.
        """
        if self._exact:
            return
        for source in sources:
            refuse_cycle(source, users)
        if (scopes := _flow.scopes_of(self.graph)) and node._op not in _flow.STRUCTURAL_OPS:
            _flow.check_fit(scopes, scopes.before(node), (), sources)

    def _add_identity(self, values: Sequence[Value], like: Sequence[Value]) -> Node:
        """Add an Identity or IdentityN of the values. `like` supplies any type that they lack."""
        types = [value.dtype or other.dtype or 0 for value, other in zip(values, like, strict=True)]
        if len(values) == 1 and values[0].is_reference and like[0].is_reference:
            return self.graph.add("RefIdentity", values[0])
        if not all(types):  # In a polymorphic function, a type may be an attr such as `$T`.
            return self.graph.add("Identity" if len(values) == 1 else "IdentityN", *values)
        node = unchecked.add(self.graph, pb.NodeDef(name="Identity"), values)
        unchecked.make_identity(node, types)
        return node

    def _take_over(self, node: Node, root: Node, helpers: list[Node]) -> None:
        """Give the node the op, attrs and inputs of its replacement `root`.

        `helpers` are the other nodes that the rule added. They get the node's device, name prefix,
        TensorFlow 1 loop and branch, and control inputs.
        """
        graph, old_inputs, controls = self.graph, node._inputs, list(node._controls)
        scopes = _flow.scopes_of(graph)
        # A Merge suggests that the rewrite rule built its own TensorFlow 1 branch or loop, so the
        # new nodes are not moved into the old node's loop and branch.
        is_placed = any(each._op in MERGE_OPS for each in (node, root, *helpers))
        scope = scopes.before(node) if scopes and not is_placed else None
        taken = {value for each in (root, *helpers) for value in each._inputs}
        dropped = [value for value in old_inputs if value not in taken]

        for helper in helpers:
            helper._level = node._level
            helper._proto.device = helper.device or node.device
            if re.fullmatch(rf"{re.escape(to_node_name(helper._op))}(_\d+)?", helper._name):
                name = f"{node._name}/{helper._op}"
                unchecked.set_name(helper, self._free_name(name))
        self.become(node, root)
        waits = [*controls, *self._release_inputs(node, dropped)]

        # Of the new nodes, those that read no other new computation get the replaced node's control
        # inputs. The other new nodes depend on those, and so run after the control inputs too.
        computing = {each for each in helpers if each._op != "Const" and each._op not in ENTER_OPS}
        passed_on = node.predecessors if node._op in IDENTITY_OPS else ()
        for each in (*helpers, node):
            is_first = each in computing and computing.isdisjoint(each.predecessors)
            if is_first or each is node or (each in passed_on and each not in computing):
                unchecked.add_control_inputs(each, waits)
            if scope and (each in computing or each is node):
                self._put_in_scope(each, scope, computing)
            if self._guards and each in graph._nodes:
                self._guards.update(each)

    def _put_in_scope(self, node: Node, scope: _flow.FlowScope, moved: Container[Node]) -> None:
        """Move a new node into the TensorFlow 1 loop and branch `scope`.

        Inputs from the nodes in `moved` need no Enter, since those nodes are moved there too.
        """
        if node._op in _flow.STRUCTURAL_OPS:
            return
        inputs = []
        for value in node._inputs:
            origin = value
            while origin._producer._op in ENTER_OPS and origin._producer._inputs:
                origin = origin._producer._inputs[0]
            inputs.append(origin if origin._producer in moved else value)
        before = node.predecessors
        unchecked.set_inputs(node, *_flow.fit(self.graph, scope, inputs, list(node._controls)))
        self.release(before)

    def become(self, node: Node, new: Node) -> None:
        """Give the node the op, attrs and inputs of the unused node `new`, and remove `new`."""
        ours, theirs = node._proto, new._proto
        for name in ours.attr:
            if name.startswith(_PLACEMENT_ATTRS) and name not in theirs.attr:
                theirs.attr[name].CopyFrom(ours.attr[name])
        outputs, port_count = node.outputs, len(new.outputs)
        if OUTPUT_SHAPES in ours.attr and OUTPUT_SHAPES not in theirs.attr and new._op != "Const":
            shapes = ours.attr[OUTPUT_SHAPES].list.shape
            if 0 < port_count <= len(shapes):
                theirs.attr[OUTPUT_SHAPES].list.shape.extend(shapes[:port_count])
        theirs.device = theirs.device or ours.device
        if ours.HasField("experimental_debug_info"):
            theirs.experimental_debug_info.CopyFrom(ours.experimental_debug_info)

        # If the replacement is stateful, queue the node to get control edges that run and order it.
        # That is not needed if the old op was stateful in the same way, and so already has such
        # edges.
        noted = self.graph._library._new_state
        if new in noted:
            was_ordered = self.has_effect(node) if self.has_effect(new) else self._is_impure(node)
            if not was_ordered:
                noted[node] = None
        unchecked.swap_definitions(node, new)
        ports = {at if v.port is None else v.port: v for at, v in enumerate(outputs)}
        unchecked.renumber(node, {at: v for at, v in ports.items() if at < port_count})
        unchecked.set_inputs(node, new._inputs, [*node._controls, *new._controls])
        note_call(node)
        self.discard([new])

    def _release_inputs(self, node: Node, dropped: list[Value]) -> list[Node]:
        """Remove the nodes that only the `dropped` inputs needed, and return new control inputs.

        The control inputs keep the node dependent on the side effects and branch conditions that it
        used to depend on through the dropped inputs.
        """
        lost: list[Value | Node] = list(dropped)
        for each in lost:
            source = _node_of(each)
            is_guard = self._must_run(source) or _steers_flow(source)
            if not is_guard and self._is_spare(source):
                lost += [*source._inputs, *source._controls]
                self.discard([source])
        lost = [each for each in dict.fromkeys(lost) if _node_of(each) in self.graph._nodes]
        if not lost:
            return []
        guards = self.guards
        given = guards.of(*node._inputs, *node._controls)
        missed = [each for each in lost if not guards.covers(given, guards.of(each))]
        waits = self.anchors(missed) if node._op not in MERGE_OPS else []
        unchecked.add_control_inputs(node, waits)
        self.release(map(_node_of, lost))
        return waits

    def anchors(self, sources: Iterable[Value | Node]) -> list[Node]:
        """Return control inputs to put on a node that will no longer read these `sources`.

        With them, the node still runs after the same side effects and on the same TensorFlow 1
        branches.
        """
        found: list[Node] = []
        for source in sources:
            node = _node_of(source)
            if not self.guards.of(source):
                continue
            if node._op == "Const":
                found += node._controls
            elif node._op in SWITCH_OPS and isinstance(source, Value):
                # Depend on an Identity of this Switch output: a control edge from the Switch itself
                # would fire whichever branch is taken.
                pivot = unchecked.add(self.graph, pb.NodeDef(name=f"{node._name}/pivot"), [source])
                unchecked.make_identity(pivot, [source.dtype or 0])
                found.append(pivot)
            else:
                found.append(node)
        return found

    def merge(self, node: Node, twin: Node) -> None:
        """Remove `node`, and move its uses to `twin`, a node with the same op, attrs and inputs."""
        is_returned = any(user not in self.graph for v in node.used_outputs for user, _ in v._uses)
        if self.must_stay(node) or is_returned:
            return
        recorded = twin._proto.attr.get(OUTPUT_SHAPES)
        if twin._op != "Const" and recorded != node._proto.attr.get(OUTPUT_SHAPES):
            # The two merged nodes have different `_output_shapes`. Drop the attr from the one that
            # stays, since TensorFlow would apply it to the consumers of both.
            twin._proto.attr.pop(OUTPUT_SHAPES, None)
        for value in node.used_outputs:
            unchecked.replace_all_uses_with(value, unchecked.same_output(twin, value))
        unchecked.replace_control_uses(node, [twin])
        self.remove(node)

    # Bypassing Identity and NoOp nodes.

    def _bypass(self, node: Node) -> None:
        """Connect the consumers of an Identity or a NoOp directly to its inputs, where safe."""
        if self._keep_names or node in self._feedable:
            return
        if node._op == "NoOp":
            self._bypass_controls(node)
        elif node._op not in IDENTITY_OPS or self.is_impure(node):
            return
        elif self.must_stay(node) and node._op == "Identity":
            self._hand_over_name(node)
        else:
            for value in node.used_outputs:
                if value.port is not None and value.port < len(node._inputs):
                    self._bypass_value(value, node._inputs[value.port])
            if not (node.used_outputs or _steers_flow(node)):
                self._bypass_controls(node)
            self.release([node])

    def _bypass_value(self, value: Value, source: Value) -> None:
        """Give the users of an Identity's output its input `source`, and its control edges."""
        node, waits = value._producer, []
        if len(node._inputs) > 1 or node._controls:
            guards = self.guards
            if not guards.covers(guards.of(source), guards.of(node)):
                waits = list(node._controls)
                most = 1 if len(value._uses) > 1 else _MOST_MOVED_CONTROLS
                if len(node._inputs) > 1 or len(waits) > most:
                    return
        for user, position in list(value._uses):
            if self._can_take(user, source, waits):
                unchecked.set_input(user, position, source)
                unchecked.add_control_inputs(user, waits)
                self.changes += 1

    def _can_take(self, user: Node, source: Value, waits: list[Node]) -> bool:
        """Return whether `user` can skip an Identity and read its input `source` directly.

        `waits` are the Identity's control inputs, which `user` would have to take over.
        """
        if user in self.graph._nodes:
            # A control input on a Merge would apply to all its branches, not only to this one.
            return not (waits and user._op in MERGE_OPS)
        if waits or self.keeps_result_nodes or user in self.graph._held_results:
            return False
        # Loaders and converters expect each function result to come from a separate node, so keep
        # the Identity after an argument, a Const or a value that is already returned.
        op = source._producer._op
        return not (op in ARG_OPS or op == "Const" or source in self.graph.results)

    def _bypass_controls(self, node: Node) -> None:
        """Remove a node that only passes on control edges, and link its two sides directly.

        Each control consumer gets a control edge from each of the node's predecessors. Nothing is
        done if that would increase the number of edges.
        """
        sources, waiters = node.predecessors, list(node._waiters)
        are_too_many = len(sources) * len(waiters) > len(sources) + len(waiters)
        if self.must_stay(node) or are_too_many or len(sources) > _MOST_MOVED_CONTROLS:
            return
        if all(each in self.graph._nodes and each._op not in MERGE_OPS for each in waiters):
            unchecked.replace_control_uses(node, sources)
            self.remove(node)

    def _hand_over_name(self, node: Node) -> None:
        """Remove an Identity whose name must stay, and give that name to its input's node."""
        source = node._inputs[0]
        maker = source._producer
        if node._controls or source.port != 0 or maker not in self.graph._nodes:
            return
        if self.must_stay(maker) or maker._op in INPUT_OPS or shared_name(maker._proto):
            return
        # A SymbolicGradient must not take a name that may be fetched: TensorFlow then ignores a
        # StopGradient in the differentiated function.
        if maker._op in SWITCH_OPS or maker._op == "SymbolicGradient" or maker.op_def is None:
            return
        unchecked.replace_all_uses_with(node._value(0), source)
        unchecked.replace_control_uses(node, [maker])
        unchecked.hand_over_name(node, maker)
        self.changes += 1

    # The methods below remove the nodes that a replacement left unused.

    def remove(self, *nodes: Node) -> None:
        """Remove nodes that nothing else uses, and then all that only they used."""
        sources = [source for node in nodes for source in node.predecessors]
        self.discard(nodes)
        self.changes += 1
        self.release(sources)

    def release(self, nodes: Iterable[Node]) -> None:
        """Remove those of the nodes that nothing needs any more, and so on upstream."""
        pending = list(nodes)
        for node in pending:
            if self._is_spare(node):
                pending += node.predecessors
                self.discard([node])
                self.changes += 1

    def _is_spare(self, node: Node) -> bool:
        """Return whether the node can be removed.

        It must be unused, not referred to from outside, not a graph input, and without side
        effects.
        """
        if node not in self.graph._nodes or node.is_used or self.must_stay(node):
            return False
        return not (node._op in INPUT_OPS or node._op in ARG_OPS or self.has_effect(node))

    def discard(self, nodes: Collection[Node]) -> None:
        """Take nodes out of the graph. Every removal goes through here."""
        unchecked.remove(self.graph, nodes)

    def _free_name(self, name: str) -> str:
        return free_name(to_node_name(name), self.graph._named, self.graph._counters)


def _forget_changed_shapes(node: Node, pairs: dict[Value, Value]) -> None:
    """Remove recorded shapes that may be wrong once the node's outputs are replaced.

    `pairs` maps each replaced output to its replacement.
    """
    if not node._has_shapes:
        return
    if all(_keeps_shape(old, new) for old, new in pairs.items()):
        forget_contents(use for old in pairs for use in old._uses)
        if len(pairs) < len(node.outputs):
            node._proto.attr.pop(OUTPUT_SHAPES, None)
    else:
        forget_shapes([node])


def _keeps_shape(old: Value, new: Value) -> bool:
    """Return whether the recorded or the inferred shapes show that `new` has the shape of `old`."""
    if same_shape(old, new):
        return True
    try:
        return not may_be_a_shape(old) and old.shape.rank is not None and old.shape == new.shape
    except Error:
        # Shape inference fails on an invalid node, which the rewrite rule may be about to repair.
        return False


def _steers_flow(node: Node) -> bool:
    """Return whether the node is a TensorFlow 1 control-flow op, or an Identity of a Switch."""
    is_pivot = node._op in IDENTITY_OPS and any(v._producer._op in SWITCH_OPS for v in node._inputs)
    return is_pivot or node._op in OLD_CONTROL_FLOW_OPS


def _node_of(source: Value | Node) -> Node:
    return source._producer if isinstance(source, Value) else source
