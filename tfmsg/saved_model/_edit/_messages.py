"""Small edits of generated messages, which several changes need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tfmsg.graph import INPUT_SHAPES
from tfmsg.messages import unwrap
from tfmsg.schema import pb
from tfmsg.specs import encode_structure
from tfmsg.wire import copy_of


def structured(value: Any) -> pb.StructuredValue:
    """Return a Python structure as a generated message."""
    return unwrap(pb.StructuredValue, encode_structure(value))


def rename_keys(messages: Any, renames: Mapping[Any, Any]) -> None:
    """Rename entries of a map of messages, all at once."""
    moved = {new: copy_of(messages[old]) for old, new in renames.items() if old in messages}
    for old in renames.keys() & set(messages):
        del messages[old]
    for new, message in moved.items():
        messages[new].CopyFrom(message)


def reorder(messages: Any, order: Sequence[int]) -> None:
    """Reorder the first `len(order)` items of a repeated message field, in place.

    The item that was at position `order[i]` moves to position `i`.
    """
    for position, message in enumerate([copy_of(messages[old]) for old in order]):
        messages[position].CopyFrom(message)


def reorder_arguments(function: pb.FunctionDef, order: Sequence[int]) -> None:
    """Reorder a FunctionDef's first arguments, so that argument `order[i]` moves to `i`.

    Data that is stored by argument position, such as `_input_shapes`, is reordered too.
    """
    reorder(function.signature.input_arg, order)
    if INPUT_SHAPES in function.attr:
        shapes = function.attr[INPUT_SHAPES].list.shape
        if len(shapes) >= len(order):
            reorder(shapes, order)
    rename_keys(function.arg_attr, {old: new for new, old in enumerate(order)})


def sorted_order(keys: Sequence[Any]) -> list[int]:
    """Return the positions of the keys, in the order in which they sort. Equal keys keep theirs."""
    return sorted(range(len(keys)), key=keys.__getitem__)
