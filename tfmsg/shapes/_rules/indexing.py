"""Ops that gather, scatter, sort or search elements."""

from tfmsg.shapes._operands import Operands, Outputs, ShapeMismatch, axis_of, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import UNKNOWN, Dim, Shape, Size, concatenate, of_rank, replaced


def gathered(n: Operands, params: Shape, axis: int | None) -> Shape:
    """Return the shape of a gather from `params` along `axis`, with input 1 as the indices."""
    indices = n.dims(1)
    batch = n.number("batch_dims", 0)
    if params is None:
        return None
    if batch < 0:
        batch += len(indices)
    if axis is None:
        return of_rank(len(params) + len(indices) - batch - 1)
    axis = axis_of(axis or batch, len(params))
    if not 0 <= batch <= min(axis, len(indices)):
        raise ShapeMismatch(f"{batch} axes cannot be those of the batch")
    shared = n.merge_shapes([params[:batch], indices[:batch]])
    return concatenate(shared, params[batch:axis], indices[batch:], params[axis + 1 :])


def gathered_nd(n: Operands, params: Shape) -> Shape:
    """Return the shape of a GatherNd from `params`, with input 1 as the indices."""
    *outer, depth = n.dims(1, 1)
    if params is None or isinstance(depth, Size):
        return None
    if depth > len(params):
        raise ShapeMismatch(f"an index of {depth} numbers is too long for rank {len(params)}")
    return (*outer, *params[depth:])


@rule("Gather GatherV2")
def _gather(n: Operands) -> Shape:
    return gathered(n, n.shape(0), n.integer(2) if n.node.op == "GatherV2" else 0)


@rule("GatherNd")
def _gather_nd(n: Operands) -> Shape:
    return gathered_nd(n, n.shape(0))


@rule("Where")
def _where(n: Operands) -> Shape:
    shape = n.shape(0)
    return UNKNOWN, UNKNOWN if shape is None else len(shape)


@rule("DynamicPartition")
def _dynamic_partition(n: Operands) -> Outputs:
    return [(UNKNOWN, *n.dims(0)[len(n.dims(1)) :])] * n.output_count()


@rule("DynamicStitch ParallelDynamicStitch")
def _dynamic_stitch(n: Operands) -> Shape:
    count = len(n.inputs) // 2
    pairs = zip(n.shapes(0, count), n.shapes(count), strict=True)
    row = n.merge_shapes(
        data[len(indices) :] for indices, data in pairs if indices is not None and data is not None
    )
    indices = concatenate(*map(n.integers, range(count)))
    rows = UNKNOWN if indices is None else max((-1, *indices)) + 1  # type: ignore[type-var]
    return concatenate((rows,), row)


@rule("TopK TopKV2")
def _top_k(n: Operands) -> Outputs:
    *outer, total = n.dims(0, 1)
    k: Dim = n.number("k") if n.node.op == "TopK" else n.size(1)
    if isinstance(k, int) and isinstance(total, int) and k > total:
        raise ShapeMismatch(f"{total} elements have no top {k}")
    return [(*outer, k)] * 2


@rule("ApproxTopK")
def _approximate_top_k(n: Operands) -> Outputs:
    shape = n.dims(0, 1)
    k = n.number("k") if n.flag("aggregate_to_topk") else UNKNOWN
    return [replaced(shape, axis_of(n.number("reduction_dimension"), len(shape)), k)] * 2


@rule("UniqueV2 UniqueWithCountsV2")
def _unique_along(n: Operands) -> Outputs:
    shape = n.shape(0)
    axes = n.integers(1)
    count = Size()
    outputs: list[Shape] = [None if shape is None else of_rank(len(shape)), (UNKNOWN,), (count,)]
    if shape is not None and axes is not None:
        axis = axis_of(axes[0] if axes else 0, len(shape))
        outputs[:2] = replaced(shape, axis, count), (shape[axis],)
    return outputs[: n.output_count()]


patterns(
    {
        "[n] -> [u] [n]": "Unique",
        "[n] -> [u] [n] [u]": "UniqueWithCounts",
        "[?] [?] -> [n] [n]": "ListDiff",
        "[b,?] [b,n] -> [b,n]": "LowerBound UpperBound",
        "[B,?] -> [B]": "NthElement",
        "[b,?] [b] -> [b]": "InTopK InTopKV2",
        "_ _ =[S] -> [S]": "ScatterNd",
        "[S] -> [S] [S]": "IsotonicRegression",
        "[S] -> [S]": """
            ScatterNdNonAliasingAdd TensorScatterAdd TensorScatterMax TensorScatterMin
            TensorScatterSub TensorScatterUpdate""",
    }
)
