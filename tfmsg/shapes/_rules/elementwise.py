"""Ops that work on each element alone, or that otherwise keep their input's shape."""

import functools
from typing import TYPE_CHECKING

from tfmsg.ops import BINARY_OPS, PASSING_OPS, SAME_SHAPE_OPS
from tfmsg.shapes._facts import MAX_ITEMS, followed_type, with_items
from tfmsg.shapes._operands import Operands, Outputs, broadcast, rule, run_rule, shape_of
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import Shape, product

if TYPE_CHECKING:
    from tfmsg.shapes._engine import InferenceRun


@rule(PASSING_OPS)
def _pass_on(n: Operands) -> Outputs:
    return n.inputs[0]


@rule("IdentityN XlaOptimizationBarrier")
def _pass_all_on(n: Operands) -> Outputs:
    return list(n.inputs)


@rule(SAME_SHAPE_OPS - PASSING_OPS)
@rule("""
    ClipByValue CopyToMeshGrad Cumprod Cumsum CumulativeLogsumexp DataFormatDimMap
    DataFormatVecPermute Dequantize

    FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars
    FakeQuantWithMinMaxVarsPerChannel QuantizeAndDequantize QuantizeAndDequantizeV2
    QuantizeAndDequantizeV3 QuantizeAndDequantizeV4 UniformDequantize UniformQuantize
    UniformQuantizedClipByValue UniformRequantize

    CollectiveAllToAllV2 CollectiveAllToAllV3 CollectiveBcastSendV2 CollectivePermute
    CollectiveReduce CollectiveReduceV2 CollectiveReduceV3 CrossReplicaSum DTensorAllReduce
    NcclAllReduce NcclBroadcast NcclReduce XlaAllReduce XlaDynamicUpdateSlice XlaReducePrecision
    XlaScatter XlaSort

    RiscAbs RiscBinaryArithmetic RiscCast RiscCeil RiscCos RiscExp RiscFloor RiscImag RiscIsFinite
    RiscLog RiscLogicalNot RiscNeg RiscReal RiscSign RiscSort RiscUnary""")
def _same_shape(n: Operands) -> Outputs:
    return shape_of(n.inputs[0])


@rule("ZerosLike OnesLike")
def _filled_like(n: Operands) -> Outputs:
    shape = n.shape(0)
    dtype = followed_type(n.attr("T").type)
    count = product(shape)
    if not (dtype.startswith("int") and isinstance(count, int) and count <= MAX_ITEMS[dtype]):
        return shape_of(n.inputs[0])
    return with_items(shape, (int(n.node.op == "OnesLike"),) * count, dtype)


@rule(BINARY_OPS - {"Equal", "Minimum", "NotEqual"})
def _binary(n: Operands) -> Outputs:
    a, b = n.inputs[0], n.inputs[1]
    if a.shape == () or b.shape == ():
        return shape_of(b if a.shape == () else a)
    return broadcast(a.shape, b.shape)


@run_rule("Minimum")
def _minimum(run: "InferenceRun") -> Outputs:
    # Recognize min(n, max(n, count)), which is always n. Keras' CategoryEncoding computes the
    # number of bins for Bincount in this way.
    shape = _binary(run)
    limit = run.integer(0)
    other = run.node.inputs[1].producer
    if run.node.inputs[1] in run.fed:
        return shape
    if shape == () and other.op == "Maximum" and limit is not None and "int" in run.inputs[0].dtype:
        return run.inputs[0] if run.result.fact(other.inputs[0]).items == (limit,) else shape
    return shape


@rule("Equal NotEqual")
def _equal(n: Operands) -> Shape:
    a, b = n.shapes()
    if n.flag("incompatible_shape_error", True):
        return broadcast(a, b)
    # With `incompatible_shape_error=False`, Equal and NotEqual return a scalar for shapes that do
    # not broadcast. So the output shape is known only if broadcasting surely works or surely fails.
    if a is None or b is None:
        return None
    pairs = list(zip(reversed(a), reversed(b), strict=False))
    if all(x == y or 1 in (x, y) for x, y in pairs):
        return broadcast(a, b)
    clashes = any(type(x) is type(y) is int and x != y and 1 not in (x, y) for x, y in pairs)
    return () if clashes else None


@rule("SelectV2")
def _select_v2(n: Operands) -> Shape:
    return functools.reduce(broadcast, n.shapes())


@rule("Select")
def _select(n: Operands) -> Outputs:
    condition = n.shape(0) or ()
    shape = n.alike(n.inputs[1:], condition if len(condition) > 1 else None)
    # A condition of rank 1 selects whole rows, so its length must equal the first dimension.
    if len(condition) == 1 and isinstance(shape, tuple):
        return (n.merge(shape[0], condition[0]), *shape[1:])
    return shape


@rule("""
    AddN ApproximateEqual EluGrad InvGrad LeakyReluGrad LRNGrad ReciprocalGrad Relu6Grad
    ReluGrad RsqrtGrad SeluGrad SigmoidGrad SoftplusGrad SoftsignGrad SqrtGrad TanhGrad
    TPUReplicatedInput""")
def _all_alike(n: Operands) -> Outputs:
    return n.alike(n.inputs)


@rule("Betainc StringJoin")
def _alike_or_scalar(n: Operands) -> Shape:
    others = [shape for shape in n.shapes() if shape != ()]
    return n.merge_shapes(others) if others else ()


@rule("BoostedTreesBucketize")
def _bucketize_each(n: Operands) -> Outputs:
    return [n.ranked(index, 1) for index in range(n.output_count())]


@rule("QuantizeV2")
def _quantize(n: Operands) -> Outputs:
    return [n.shape(0), (), ()] if n.number("axis", -1) == -1 else n.shapes()


patterns(
    {
        "[S] -> [S]*": "TPUReplicatedOutput",
        "[S] [S] -> [S] [] []": "FakeQuantWithMinMaxVarsGradient",
    }
)
