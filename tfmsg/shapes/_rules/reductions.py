"""Ops that reduce along axes or over segments, and that count."""

from tfmsg.shapes._operands import Operands, axis_of, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import UNKNOWN, Dim, Shape, of_rank, replaced


@rule("All Any EuclideanNorm Max Mean Min Prod ReduceJoin Sum")
def _reduce(n: Operands) -> Shape:
    return reduced(n, n.dims(0), 1)


def reduced(n: Operands, shape: tuple[Dim, ...], index: int) -> Shape:
    """Return `shape` after a reduction along the axes that input `index` lists."""
    given = n.integers(index)
    keeps = n.flag("keep_dims")
    if given is None:
        if keeps:
            return tuple(1 if size == 1 else UNKNOWN for size in shape)
        return of_rank(len(shape) - 1) if n.shape(index) in ((), (1,)) else None
    axes = {axis_of(axis, len(shape)) for axis in given}
    if keeps:
        return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


@rule("ArgMax ArgMin")
def _arg_extreme(n: Operands) -> Shape:
    shape = n.dims(0)
    axis = n.integer(1)
    if axis is None or len(shape) <= 1:
        return of_rank(max(len(shape) - 1, 0))
    return replaced(shape, axis_of(axis, len(shape)))


@rule("""
    SegmentMaxV2 SegmentMinV2 SegmentProdV2 SegmentSumV2 UnsortedSegmentJoin UnsortedSegmentMax
    UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum""")
def _numbered_segments(n: Operands) -> Shape:
    ids = n.dims(1)
    shape = n.dims(0, len(ids))
    n.merge_shapes([shape[: len(ids)], ids])
    return (n.size(2), *shape[len(ids) :])


@rule("SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum")
@rule("SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum")
def _sorted_segments(n: Operands) -> Shape:
    ids = n.integers(-1)
    return (ids[-1] + 1 if ids else UNKNOWN, *n.dims(0, 1)[1:])


@rule("DenseBincount")
def _dense_bincount(n: Operands) -> Shape:
    return (*n.dims(0)[:-1], n.size(1))


@rule("RaggedBincount")
def _ragged_bincount(n: Operands) -> Shape:
    return n.ranked(0, 1)[0] - 1, n.size(2)


@rule("SparseBincount")
def _sparse_bincount(n: Operands) -> Shape:
    shape = n.sizes(2)
    return shape and (*shape[:-1], n.size(3))


patterns(
    {
        "-> []": "L2Loss",
        "_ =[n] -> [n]": "Bincount",
        "_ _ =[n] -> [n]": "HistogramFixedWidth",
        "[?,S] _ _ =[n] -> [n,S]": """
            SparseSegmentMeanGrad SparseSegmentMeanWithNumSegments SparseSegmentSqrtNGrad
            SparseSegmentSqrtNWithNumSegments SparseSegmentSumGrad
            SparseSegmentSumWithNumSegments""",
        "[?,S] -> [n,S] [n]": """
            SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2 SparseSegmentSumGradV2""",
    }
)
