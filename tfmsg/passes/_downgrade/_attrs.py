"""Dropping the attrs that an older release lacks, and filling in those that it requires."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tfmsg.graph import Node
from tfmsg.ops import attrs_equal, history
from tfmsg.schema import pb

# No value of these changes what a run that succeeds computes.
_WITHOUT_EFFECT = {
    "debug_name",  # It appears in error messages.
    "metadata",  # A dataset's name, for the profiler.
    "validate_shape",  # It turns an assignment of another shape into an error.
    "sparse_gradient",  # The same gradient, as slices or as a dense tensor.
    *("grad_a", "grad_b", "grad_x", "grad_y"),  # They tell XLA that an operand is a gradient.
}


def fit_attrs(node: Node, older: pb.OpDef, defaults: Mapping[str, pb.AttrValue]) -> Iterator[str]:
    """Change the node's attrs to suit an older definition of its op, and yield each change."""
    attrs = node.proto.attr
    known = {attr.name: attr for attr in older.attr}
    for name in sorted(attrs.keys() - known.keys()):
        is_default = name in defaults and attrs_equal(attrs[name], defaults[name])
        if name in defaults and (is_default or _has_no_effect(node, name)):
            del attrs[name]
            yield f"dropped {name} of {node.op}"
    for name in sorted(known.keys() - attrs.keys()):
        if name in defaults and not known[name].HasField("default_value"):
            attrs[name].CopyFrom(defaults[name])
            yield f"set {name} of {node.op} to its default"


def newest_defaults(op: str) -> dict[str, pb.AttrValue]:
    """Return the op's default attrs in the newest release that has it."""
    newest = next(filter(None, reversed(history(op))))
    return {attr.name: attr.default_value for attr in newest.attr if attr.HasField("default_value")}


def _has_no_effect(node: Node, name: str) -> bool:
    if name == "exponential_avg_factor":  # It weighs the statistics of a training step.
        return node.attrs["is_training"] is False
    if name == "bad_indices_policy":
        return bool(node.attrs[name] == b"DEFAULT")
    return name in _WITHOUT_EFFECT
