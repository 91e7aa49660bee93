"""The older forms of stateless random ops, which draw the same numbers from the same seed."""

from __future__ import annotations

from collections.abc import Iterator

from tfmsg.graph import OUTPUT_SHAPES, Node, Value, unchecked
from tfmsg.ops import Release, find_release, free_name
from tfmsg.passes._downgrade._ops import Exposed, Forms
from tfmsg.schema import DataType

# Outside XLA, an op that is left to choose its algorithm takes Philox.
_PHILOX, _ANY_ALGORITHM = 1, 3
_FIRST_THAT_CHOOSES = "2.10"  # The oldest that was seen to. 2.6 fails.

_SEED_OPS = ("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
# Their inputs are the shape, the key, the counter, the algorithm, and any others.
_GENERATORS = (
    "StatelessRandomNormalV2",
    "StatelessRandomUniformFullIntV2",
    "StatelessRandomUniformIntV2",
    "StatelessRandomUniformV2",
    "StatelessTruncatedNormalV2",
)
_ALGORITHM = 3


def name_the_algorithm(node: Node, release: Release, exposed: Exposed) -> Iterator[str]:
    """Ask for Philox where a release would fail on "any algorithm", and yield that change."""
    if node.op in _GENERATORS and release < find_release(_FIRST_THAT_CHOOSES):
        algorithm = node.inputs[_ALGORITHM] if len(node.inputs) > _ALGORITHM else None
        if algorithm is not None and _number(algorithm, exposed) == _ANY_ALGORITHM:
            name = free_name(f"{node.name}/philox", node.graph, {})
            philox = node.graph.constant(_PHILOX, name=name)
            philox.control_inputs = [algorithm.producer]  # This keeps it in the same loop.
            unchecked.set_input(node, _ALGORITHM, philox.outputs[0])
            yield f"named the algorithm of {node.op}"


def _number(value: Value, exposed: Exposed) -> int | None:
    constant = exposed.constant(value)
    return None if constant is None or constant.shape else int(constant)


def _with_seed(node: Node, exposed: Exposed) -> bool:
    """The first versions take the seed itself, and make the key and the counter of it."""
    shape, key, counter, algorithm, *rest = node.inputs
    source = key.producer
    if any(value in exposed.fed for value in (key, counter, algorithm)):
        return False
    number = _number(algorithm, exposed)
    is_philox = algorithm.producer is source or number in (_PHILOX, _ANY_ALGORITHM)
    if source.op not in _SEED_OPS or [key, counter] != [*source.outputs[:2]] or not is_philox:
        return False
    (seed,) = source.inputs
    if shape.dtype is None or seed.dtype is None:
        return False
    unchecked.set_inputs(node, [shape, seed, *rest], [*node.control_inputs, *source.control_inputs])
    unchecked.set_op(
        node, node.op.removesuffix("V2"), keep=["dtype"], T=shape.dtype, Tseed=seed.dtype
    )
    if not source.successors and not any(value in exposed.fetched for value in source.outputs):
        unchecked.remove(node.graph, [source])
    return True


def _key_and_counter(node: Node, _: Exposed) -> bool:
    """The older op has the algorithm as a third output."""
    if node not in node.graph:
        return False
    node.proto.attr.pop(OUTPUT_SHAPES, None)
    unchecked.set_op(node, "StatelessRandomGetKeyCounterAlg", keep=["Tseed"])
    return True


def _algorithm(node: Node, _: Exposed) -> bool:
    unchecked.set_op(node, "Const", dtype=DataType.DT_INT32)
    tensor = node.proto.attr["value"].tensor
    tensor.dtype, tensor.int_val[:] = DataType.DT_INT32, [_PHILOX]
    return True


# In this order, since each rule looks at what the ones before it made or left.
RANDOM_FORMS: Forms = {
    ("StatelessRandomGetAlg", None): _algorithm,
    **{(op, None): _with_seed for op in _GENERATORS},
    ("StatelessRandomGetKeyCounter", None): _key_and_counter,
}
