"""Ops on ragged tensors, which a graph passes as row splits and flat values."""

from tfmsg.shapes._operands import Operands, Outputs, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import UNKNOWN, Dim, Shape, product


@rule("RaggedRange")
def _range(n: Operands) -> Outputs:
    vectors = [shape for shape in n.shapes() if shape != ()]
    rows = (n.merge_shapes(vectors) or [UNKNOWN])[0] if vectors else 1
    return [(rows + 1,), (UNKNOWN,)]


@rule("RaggedGather")
def _gather(n: Operands) -> Outputs:
    values = n.shape(-2)
    splits: list[Shape] = [(UNKNOWN,)] * (n.output_count() - 1)
    return [*splits, values and (UNKNOWN, *values[1:])]


@rule("RaggedTensorToTensor")
def _to_tensor(n: Operands) -> Shape:
    kinds = n.attr("row_partition_types").list.s[:]
    values = n.shape(1)
    # In RaggedTensorToTensor's `shape` input, a scalar means an unknown rank, and -1 means a size
    # that depends on the data.
    given = n.sizes(0) if n.shape(0) else None
    given = given and tuple(UNKNOWN if size == -1 else size for size in given)
    if values is None:
        return given
    rows: Dim
    if kinds[0] == b"FIRST_DIM_SIZE":
        rows = n.size(3)
        ragged = (UNKNOWN,) * (len(kinds) - 1)
    else:
        rows = n.ranked(3, 1)[0] - 1
        ragged = (UNKNOWN,) * len(kinds)
    if given is None:
        return (rows if n.shape(0) == () else UNKNOWN, *ragged, *values[1:])
    first = rows if (n.sizes(0) or given)[0] == -1 else UNKNOWN
    return n.merge_shapes([given, (first, *ragged, *values[1:])])


@rule("RaggedTensorToSparse")
def _to_sparse(n: Operands) -> Outputs:
    values = n.shape(-1)
    count = product(values)
    rank = UNKNOWN if values is None else len(values) + len(n.inputs) - 1
    return [(count, rank), (count,), (rank,)]


@rule("RaggedTensorToVariant")
def _to_variant(n: Operands) -> Shape:
    if not n.flag("batched_input"):
        return ()
    return (n.ranked(0, 1)[0] - 1,) if len(n.inputs) > 1 else n.dims(0, 1)[:1]


@rule("RaggedTensorFromVariant")
def _from_variant(n: Operands) -> Outputs:
    return [(UNKNOWN,)] * (n.output_count() - 1)


@rule("RaggedCross")
def _cross(n: Operands) -> Outputs:
    # The inputs begin with all ragged values and then their splits, and end with the dense ones.
    ragged, dense = (len(n.attr(name).list.type) for name in ("ragged_values_types", "dense_types"))
    splits = [n.ranked(index, 1) for index in range(ragged, 2 * ragged)]
    splits += [(n.ranked(index, 2)[0] + 1,) for index in range(-dense, 0)]
    return [(UNKNOWN,), n.merge_shapes(splits) or (UNKNOWN,)]


patterns({"[g] _ =[r] -> [n] [n] [r] [g]": "RaggedFillEmptyRows"})
