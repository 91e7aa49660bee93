"""Finding the functions that differ only in their names, so that each is looked into only once.

Keras saves several functions for each layer. Of ResNet50's 695, about a hundred are different.
"""

from __future__ import annotations

from collections.abc import Mapping

from tfmsg.analyses._check._usage import TypedBody
from tfmsg.ops import CALL_OPS
from tfmsg.wire import copy_of

_MOST_NODES = 100  # Larger functions seldom repeat.


def find_twins(functions: Mapping[str, TypedBody]) -> dict[str, str]:
    """Return for each function the one that stands for it. Each comes after those that it calls."""
    calls = {name: _calls(body) for name, body in functions.items()}
    twins: dict[str, str] = {}
    firsts: dict[object, str] = {}
    started, pending = set(), list(functions)
    while pending:
        if (name := pending.pop()) in functions and name not in started:
            started.add(name)
            pending += [name, *(callee for callee in calls[name].values() if callee not in started)]
        elif name in started and name not in twins:
            renamed = {position: twins.get(f, f) for position, f in calls[name].items()}
            twins[name] = firsts.setdefault(_without_names(functions[name], renamed), name)
    return twins


def _calls(body: TypedBody) -> dict[int, str]:
    """Return the function of each plain call, by the node's position."""
    return {
        position: use.attrs["f"].func.name
        for position, (_, use, _) in enumerate(body.nodes)
        if use.op in CALL_OPS and "f" in use.attrs
    }


def _without_names(body: TypedBody, callees: Mapping[int, str]) -> object:
    if body.function is None or len(body.nodes) > _MOST_NODES:
        return body.name
    copy = copy_of(body.function)
    copy.signature.name = ""
    for holder in copy.arg_attr.values():
        holder.attr.pop("_user_specified_name", None)
    for position, callee in callees.items():
        copy.node_def[position].attr["f"].func.name = callee
    return copy.SerializeToString(deterministic=True)
