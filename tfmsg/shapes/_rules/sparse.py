"""Ops on sparse tensors, which a graph passes as indices, values and a dense shape."""

from tfmsg.shapes._facts import with_items
from tfmsg.shapes._operands import Operands, Outputs, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._rules.reductions import reduced
from tfmsg.shapes._sizes import UNKNOWN, Shape, Size


@rule("SparseTensorDenseMatMul")
def _mat_mul(n: Operands) -> Shape:
    rows, inner = n.exactly(2, 2)[:: -1 if n.flag("adjoint_a") else 1]
    other, columns = n.ranked(3, 2)[:: -1 if n.flag("adjoint_b") else 1]
    n.merge(inner, other)
    return rows, columns


@rule("SparseFillEmptyRows")
def _fill_empty_rows(n: Operands) -> Outputs:
    (given, rank) = n.ranked(0, 2)
    count = Size()
    rows = (n.sizes(2) or [UNKNOWN])[0]
    rank, given = n.merge(rank, n.ranked(2, 1)[0]), n.merge(given, n.ranked(1, 1)[0])
    return [(count, rank), (count,), (rows,), (given,)]


@rule("SparseReshape")
def _reshape(n: Operands) -> Outputs:
    (rank,) = n.ranked(2, 1)
    sizes = n.inputs[2].items
    items = sizes and tuple(UNKNOWN if size == -1 else size for size in sizes)
    return [(n.ranked(0, 2)[0], rank), with_items((rank,), items, "int64")]


@rule("SparseConcat")
def _concat(n: Operands) -> Outputs:
    parts = len(n.inputs) // 3
    count = sum(n.merge(n.ranked(i, 2)[0], n.ranked(parts + i, 1)[0]) for i in range(parts))
    ranks = [n.ranked(i, 2)[1:] for i in range(parts)] + n.shapes(2 * parts)
    rank = n.merge_shapes(ranks) or ()
    return [(count, *rank), (count,), rank]


@rule("SparseSplit")
def _split(n: Operands) -> Outputs:
    (rank,) = n.ranked(3, 1)
    counts = [Size() for _ in range(n.output_count() // 3)]
    return [*[(k, rank) for k in counts], *[(k,) for k in counts], *[(rank,)] * len(counts)]


@rule("SparseReduceMax SparseReduceSum")
def _reduce(n: Operands) -> Shape:
    shape = n.sizes(2)
    return None if shape is None else reduced(n, shape, 3)


@rule("DenseCountSparseOutput DenseToDenseSetOperation DenseToSparseSetOperation")
def _from_dense(n: Operands) -> Outputs:
    if n.shape(0):
        shape = n.shape(0)
    # In DenseToSparseSetOperation, input 3 is the dense shape of the sparse operand `set2`.
    elif len(n.inputs) > 2:
        shape = n.sizes(3)
    elif "Set" in n.node.op:
        shape = n.shape(1)
    else:
        shape = None
    count = Size()
    rank = len(shape) if shape else UNKNOWN
    return [(count, rank), (count,), (rank,)]


patterns(
    {
        "_ =[S] -> [S]": "SparseToDense",
        "[n,r] [n] [r] -> [n,r] [n]": "SparseReorder",
        "[?,r] _ [r] -> [n,r] [n] [r]": "SparseAdd SparseSlice SparseToSparseSetOperation",
        "[?,r] _ [r] -> [n,r] [n]": "SparseSparseMaximum SparseSparseMinimum",
        "[n,?] [n] -> [n]": """
            SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul SparseSoftmax""",
        "_ _ _ [S] -> [S]": "SparseTensorDenseAdd",
        "[n] -> [n] []": "SparseFillEmptyRowsGrad",
        "-> [n,2] [n] [2]": "SparseCross SparseCrossHashed SparseCrossV2",
        "-> [n,r] [n] [r]": """
            DeserializeManySparse DeserializeSparse SparseReduceMaxSparse SparseReduceSumSparse
            TakeManySparseFromTensorsMap""",
        "[?,r] -> [n,r] [n] [r]": "SparseCountSparseOutput",
        "_ _ =[S,?] -> [S]": "SetSize",
        "[?] [?] -> [n,2] [n] [2]": "RaggedCountSparseOutput",
        "-> [3]": "SerializeSparse",
        "-> [?,3]": "SerializeManySparse",
        "-> [?]": "AddManySparseToTensorsMap",
        "-> []": "AddSparseToTensorsMap",
    }
)
