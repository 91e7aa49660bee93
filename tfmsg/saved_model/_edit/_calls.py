"""What nodes and functions run, and the state that they share without an edge between them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from tfmsg.graph import bodies, shared_name
from tfmsg.ops import OpRegistry
from tfmsg.schema import pb

K = TypeVar("K")

CUSTOM_STATE = ("custom op",)
"""Stands for all that custom ops keep. One may find by any means what another has prepared."""


def shared_state(
    nodes: Sequence[pb.NodeDef], library: pb.FunctionDefLibrary, functions: Iterable[str] = ()
) -> set[Hashable]:
    """Return the shared names of the resources that these nodes and functions use, at any depth."""
    built_in = OpRegistry()
    found = list(bodies(nodes, library, functions, gradients=False))
    every_node = [node for body in found for node in body.nodes]
    state: set[Hashable] = {name for node in every_node if (name := shared_name(node))}
    ops = {node.op for node in every_node} - {body.name for body in found}
    return state if all(op in built_in for op in ops) else state | {CUSTOM_STATE}


def sharing(state: set[Hashable], candidates: Mapping[K, set[Hashable]]) -> list[K]:
    """Return the candidates that touch this state, or the state of another that does."""
    state, found = set(state), dict[K, None]()
    while new := [key for key, own in candidates.items() if key not in found and own & state]:
        found |= dict.fromkeys(new)
        state.update(*(candidates[key] for key in new))
    return list(found)
