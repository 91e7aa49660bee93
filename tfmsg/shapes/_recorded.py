"""Refines inferred shapes with the shapes that a file records, such as `_output_shapes`.

Recorded shapes can say more than any rule, since Python's `set_shape` leaves no other trace. Once a
recorded shape contradicts a rule, those of all nodes downstream are ignored.
"""

from __future__ import annotations

import functools
import itertools
from typing import TYPE_CHECKING

from tfmsg.graph import OUTPUT_SHAPES, Value, recorded_handle, recorded_shape
from tfmsg.ops import CONTROL_FLOW_OPS
from tfmsg.schema import pb
from tfmsg.shapes._facts import Fact, Resource, holding, with_shape
from tfmsg.shapes._operands import Output
from tfmsg.shapes._sizes import (
    UNKNOWN,
    Shape,
    are_compatible,
    describe,
    from_proto,
    from_tensor_shape,
    refined,
)

if TYPE_CHECKING:
    from tfmsg.shapes._engine import InferenceRun


def refine_argument(argument: Value, given: Fact) -> tuple[Fact, bool]:
    """Refine an argument's Fact with its recorded shape. Also return whether the two agree."""
    if given.content is not None:
        return given, True
    if (held := recorded_handle(argument)) is not None:
        return holding(Resource(argument.producer, (from_proto(held),))), True
    recorded = from_tensor_shape(recorded_shape(argument))
    return with_shape(given, refined(given.shape, recorded)), are_compatible(given.shape, recorded)


def refine_outputs(run: InferenceRun, outputs: list[Output]) -> list[Output]:
    """Return the current node's outputs, refined with the shapes that the node records."""
    node = run.node
    attrs = run.stated
    if node.op in CONTROL_FLOW_OPS and "output_shapes" in attrs:
        outputs = _refine(run, outputs, "output_shapes")
    if OUTPUT_SHAPES in attrs and node not in run.stale:
        outputs = _refine(run, outputs, OUTPUT_SHAPES)
    return outputs


@functools.lru_cache(4096)
def _shapes_in(attr: bytes) -> list[Shape]:
    return list(map(from_proto, pb.AttrValue.FromString(attr).list.shape))


def _covers(recorded: Shape, shape: Shape) -> bool:
    """Return whether a recorded shape agrees with the inferred one and adds nothing to it.

    This is a quick test for the usual case. False only means that a full comparison is needed.
    """
    if recorded is None or shape is None:
        return recorded is None
    return len(recorded) == len(shape) and (
        recorded[1:] == shape[1:] and recorded[:1] in (shape[:1], (UNKNOWN,))
    )


def _refine(run: InferenceRun, outputs: list[Output], attr: str) -> list[Output]:
    """Refine outputs with the shapes in `attr`. On a conflict, note it and keep the outputs."""
    results: list[Output] = []
    records = _shapes_in(run.stated[attr].SerializeToString())
    if records == outputs:
        return outputs
    for output, recorded in itertools.zip_longest(outputs, records):
        fact = output if isinstance(output, Fact) else Fact(output)
        # For a handle, some writers record the shape of the content instead of the handle's own.
        if _covers(recorded, fact.shape) or fact.content is not None:
            results.append(fact)
        elif are_compatible(fact.shape, recorded):
            results.append(with_shape(fact, refined(fact.shape, recorded)))
        else:
            run.stale.add(run.node)
            run.result.misrecorded[run.node] = (
                f"gives {describe(fact.shape)}, but its {attr} records {describe(recorded)}"
            )
            return outputs
    return results
