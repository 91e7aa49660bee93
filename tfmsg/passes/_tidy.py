"""Sort a frozen graph, and drop the edges that only served its variables and calls."""

from __future__ import annotations

import functools
from collections.abc import Container

from tfmsg.graph import (
    Graph,
    Guards,
    Node,
    NodeTest,
    must_run,
    reorder,
    sorted_nodes,
    unchecked,
)
from tfmsg.ops import CALLING_OPS, CHECK_OPS, FLOW_OPS, IN_PLACE_OPS

_INERT_OPS = frozenset({"Const", "Identity", "IdentityN", "NoOp", "Placeholder"})


def tidy(graph: Graph, keep: Container[Node]) -> None:
    """Sort the nodes, and bypass the leftovers of freezing that converters cannot read.

    Identity(Const), once the read of a variable          ->  the Const
    IdentityN(a, b), which joined the results of a call   ->  a and b
    A control edge from a node that does nothing          ->  no edge

    The nodes in `keep` are not bypassed.
    """
    nodes = sorted_nodes(graph)
    # In TensorFlow 1's loops and branches, any edge may be what decides whether a node runs.
    # Beside an in-place op, any edge may be what orders a read and a write.
    edges_matter = any(node.op in FLOW_OPS for node in nodes) or any(
        node.op in IN_PLACE_OPS for body in graph.bodies() for node in body
    )
    has_to_run = NodeTest(must_run)
    # `Guards` finds the side effects and checks that each node waits for. It is slow to build and
    # seldom needed, so build it on first use.
    guards = functools.cache(lambda: Guards(graph, has_to_run))
    pure: set[Node] = set()  # Nodes with no state or check anywhere upstream.
    idle: set[Node] = set()  # Nodes that do nothing, so control edges from them can be dropped.
    for node in nodes:
        inputs, controls = list(node.inputs), list(node.control_inputs)
        if not idle.isdisjoint(controls):
            controls = [other for other in controls if other not in idle]
            unchecked.set_inputs(node, inputs, controls)
        if controls:
            continue
        op = node.op_def
        is_stateless = op is not None and not op.is_stateful and not edges_matter
        is_check = node.op in CHECK_OPS or (node.op in CALLING_OPS and has_to_run(node))
        if is_stateless and not is_check and pure.issuperset(node.predecessors):
            pure.add(node)
        first = inputs[0].producer if inputs else node
        is_read = node.op == "Identity" and first.op == "Const" and first in idle
        if node.op in _INERT_OPS and (node in pure or is_read or not inputs):
            idle.add(node)
        if node not in keep and (is_read or (node.op == "IdentityN" and not edges_matter)):
            for value in node.used_outputs:
                # An IdentityN waits for all its inputs. So connect an output's consumers straight
                # to the matching input only if that input already waits for every assertion that
                # the other inputs do.
                source = dict(enumerate(inputs)).get(value.port or 0)
                if source is not None and (
                    len(inputs) == 1 or guards().covers(guards().of(source), guards().of(node))
                ):
                    unchecked.replace_all_uses_with(value, source)
    reorder(graph, nodes)
