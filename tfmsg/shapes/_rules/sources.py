"""Constants, inputs and random numbers, and the ops that convert between shapes and tensors."""

import math
from typing import TYPE_CHECKING

from tfmsg.graph import Node, producer_version, recorded_handle, unchecked
from tfmsg.ops import ARG_OPS, INPUT_OPS, declared_shape
from tfmsg.shapes._facts import (
    Fact,
    Resource,
    constant_fact,
    followed_type,
    holding,
    with_items,
    with_shape,
)
from tfmsg.shapes._operands import Operands, Outputs, ShapeMismatch, broadcast, rule, run_rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import UNKNOWN, Dim, Shape, Size, ceil_div, from_proto, is_known, product
from tfmsg.shapes._vectors import unless_wrapped

if TYPE_CHECKING:
    from tfmsg.shapes._engine import InferenceRun


@rule("Const HostConst")
def _constant(n: Operands) -> Fact:
    return constant_fact(n.node, n.attr("value").tensor)


@run_rule(" ".join(INPUT_OPS | ARG_OPS) + " Variable VariableV2")
def _declared(n: "InferenceRun") -> Outputs:
    if not n.is_stale and (held := recorded_handle(unchecked.output(n.node))) is not None:
        return holding(Resource(n.node, (from_proto(held),)))
    if n.is_stale and n.node.op.startswith("Variable") and _may_be_reshaped(n.node):
        return None
    # A PlaceholderWithDefault may be fed, so its default tells nothing.
    if n.find("shape") is None:
        return None
    declared = declared_shape(n.node.proto, producer_version(n.node.graph))
    return None if declared is None else n.shape_attr("shape")


def _may_be_reshaped(variable: Node) -> bool:
    """Return whether an Assign may give a reference variable another shape than it declares."""
    assigns = [user for user in unchecked.output(variable).consumers if user.op == "Assign"]
    return any(assign.attrs["validate_shape"] is not True for assign in assigns)


@rule("CollectiveBcastRecv ImmutableConst InfeedDequeue OutfeedDequeue TemporaryVariable")
def _stated(n: Operands) -> Shape:
    return from_proto(n.attr("shape").shape)


@rule("EnsureShape")
def _ensure_shape(n: Operands) -> Fact:
    return with_shape(n.inputs[0], n.merge_shapes([n.shape(0), n.shape_attr("shape")]))


def shape_as_tensor(n: Operands, shape: Shape) -> Fact:
    """Return the Fact of the vector that holds a shape."""
    if shape is None:
        return Fact((UNKNOWN,))
    dtype = followed_type(n.attr("out_type").type)
    overflows = dtype == "int32" and unless_wrapped(shape) is None
    return with_items((len(shape),), None if overflows else shape, dtype)


@rule("Shape ShapeN")
def _shape(n: Operands) -> Outputs:
    return [shape_as_tensor(n, fact.shape) for fact in n.inputs]


@rule("Size")
def _size(n: Operands) -> Fact:
    size = product(n.shape(0))
    dtype = followed_type(n.attr("out_type").type)
    fits = isinstance(size, Size) or size < 2 ** (31 if dtype == "int32" else 63)
    return with_items((), (size,) if fits else None, dtype)


@rule("Rank")
def _rank(n: Operands) -> Fact:
    shape = n.shape(0)
    return with_items((), None if shape is None else (len(shape),), "int32")


@rule("Fill Empty")
def _fill(n: Operands) -> Shape:
    return n.sizes(0)


@rule("Range")
def _range(n: Operands) -> Shape:
    start, limit, delta = map(n.size, range(3))
    if not is_known([start, limit, delta]):
        return (limit if start == 0 and delta == 1 else UNKNOWN,)
    if n.inputs[0].dtype.startswith("float"):
        return (_float_steps(start, limit, delta),)  # type: ignore[arg-type]
    span, step = (limit - start, delta) if delta > 0 else (start - limit, -delta)  # type: ignore[operator]
    if step == 0 or span < 0:  # type: ignore[operator]
        raise ShapeMismatch(f"steps of {delta} do not lead from {start} to {limit}")
    return (ceil_div(span, step),)


def _float_steps(start: float, limit: float, delta: float) -> Dim:
    """Return the length of a Range of floats, or UNKNOWN if rounding could change it."""
    steps = (limit - start) / delta
    is_whole = all(x.is_integer() and abs(x) < 2**20 for x in (start, limit, delta))
    # If the number of steps is nearly whole, the length depends on TensorFlow's rounding.
    is_clear = abs(steps - round(steps)) > 1e-5 * (abs(limit) + abs(start)) / abs(delta)
    return math.ceil(steps) if steps >= 0 and (is_whole or is_clear) else UNKNOWN


@rule("LinSpace")
def _lin_space(n: Operands) -> Shape:
    return (n.size(2),)


@rule("BroadcastArgs")
def _broadcast_args(n: Operands) -> Outputs:
    shape = broadcast(n.sizes(0), n.sizes(1))
    if shape is None:
        return (UNKNOWN,)
    return with_items((len(shape),), shape, followed_type(n.attr("T").type))


@rule("BroadcastGradientArgs")
def _broadcast_gradient_args(n: Operands) -> Outputs:
    a, b = n.integers(0), n.integers(1)
    if a is None or b is None:
        return [(UNKNOWN,), (UNKNOWN,)]
    rank = max(len(a), len(b))
    dtype = n.inputs[0].dtype
    ones = [[i for i, size in enumerate((1,) * (rank - len(s)) + s) if size == 1] for s in (a, b)]
    axes = [() if a == b else tuple(each) for each in ones]
    return [with_items((len(each),), each, dtype) for each in axes]


@rule("ConcatOffset")
def _concat_offset(n: Operands) -> Outputs:
    axis = n.integer(0)
    shapes = [n.sizes(index) for index in range(1, len(n.inputs))]
    dtype = next((fact.dtype for fact in n.inputs[1:] if fact.items), "")
    outputs: list[Fact] = []
    offset: Dim = 0
    for shape, fact in zip(shapes, n.inputs[1:], strict=True):
        if axis is None or not shape:
            return n.shapes(1)
        items = tuple(offset if i == axis % len(shape) else 0 for i in range(len(shape)))
        outputs.append(with_items(fact.shape, items, dtype))
        offset += shape[axis]
    return outputs


patterns({"[n] -> [n]": "InvertPermutation", "[S] [r] -> [r,S]": "UnravelIndex"})


patterns(
    {
        "=[S] -> [S]": """
            NonDeterministicInts ParameterizedTruncatedNormal RandomStandardNormal RandomUniform
            RandomUniformInt StatelessParameterizedTruncatedNormal StatelessRandomBinomial
            StatelessRandomGammaV2 StatelessRandomGammaV3 StatelessRandomNormal
            StatelessRandomNormalV2 StatelessRandomPoisson StatelessRandomUniform
            StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 StatelessRandomUniformInt
            StatelessRandomUniformIntV2 StatelessRandomUniformV2 StatelessTruncatedNormal
            StatelessTruncatedNormalV2 TruncatedNormal""",
        "_ _ =[S] -> [S]": """
            StatefulRandomBinomial StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform
            StatefulUniformFullInt StatefulUniformInt""",
        "=[S] [P] -> [S,P]": "RandomGamma RandomPoisson RandomPoissonV2",
        "[b,?] =[n] -> [b,n]": "Multinomial StatelessMultinomial",
        "[S] -> [S]": "RandomShuffle StatelessShuffle",
        "[2] -> [1] [2]": "StatelessRandomGetKeyCounter",
        "[2] -> [1] [2] []": "StatelessRandomGetKeyCounterAlg",
        "-> []": "StatelessRandomGetAlg",
        "-> [3]": "RngReadAndSkip",
    }
)
