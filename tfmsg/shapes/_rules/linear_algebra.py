"""Products, diagonals and decompositions of matrices."""

from typing import Any

from tfmsg.shapes._operands import Operands, Outputs, ShapeMismatch, broadcast, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import (
    UNKNOWN,
    Dim,
    Dims,
    Shape,
    concatenate,
    describe,
    is_known,
    smaller,
)


def _matrix(shape: Dims, is_flipped: bool) -> Dims:
    return (shape[-1], shape[-2]) if is_flipped else shape[-2:]


@rule("MatMul SparseMatMul _FusedMatMul")
def _mat_mul(n: Operands) -> Shape:
    rows, inner = _matrix(n.ranked(0, 2), n.flag("transpose_a"))
    other, columns = _matrix(n.ranked(1, 2), n.flag("transpose_b"))
    n.merge(inner, other)
    return rows, columns


@rule("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _batch_mat_mul(n: Operands) -> Shape:
    if n.node.op == "BatchMatMul":  # The first version of the op does not broadcast.
        rank = len(n.shape(0) or n.dims(1))
        a, b = n.ranked(0, rank), n.ranked(1, rank)
        batch = n.merge_shapes([a[:-2], b[:-2]])
    else:
        a, b = n.dims(0, 2), n.dims(1, 2)
        batch = broadcast(a[:-2], b[:-2])
    (rows, inner), (other, columns) = _matrix(a, n.flag("adj_x")), _matrix(b, n.flag("adj_y"))
    n.merge(inner, other)
    return concatenate(batch, (rows, columns))


@rule("Einsum XlaEinsum")
def _einsum(n: Operands) -> Shape:
    given, _, result = n.text("equation").replace("...", ".").partition("->")
    sizes: dict[str, Dim] = {}
    batch: Shape = ()
    for index, labels in zip(range(len(n.inputs)), given.split(","), strict=True):
        before, has_batch, after = labels.partition(".")
        if not has_batch:
            shape = n.ranked(index, len(labels))
        elif n.shape(index) is None:
            batch = None
            continue
        else:
            shape = n.dims(index, len(labels) - 1)
            stop = len(shape) - len(after)
            batch = broadcast(batch, shape[len(before) : stop])
            shape = shape[: len(before)] + shape[stop:]
        for label, size in zip(before + after, shape, strict=True):
            sizes[label] = n.merge(sizes.get(label, UNKNOWN), size)
    return concatenate(*(batch if c == "." else (sizes.get(c, UNKNOWN),) for c in result))


@rule("MatrixTriangularSolve")
def _solve(n: Operands) -> Shape:
    a, b = n.dims(0, 2), n.dims(1, 2)
    return concatenate(broadcast(a[:-2], b[:-2]), (n.merge(n.merge(*a[-2:]), b[-2]), b[-1]))


@rule("Qr")
def _qr(n: Operands) -> Outputs:
    *batch, rows, columns = n.dims(0, 2)
    inner = rows if n.flag("full_matrices") else smaller(rows, columns)
    return [(*batch, rows, inner), (*batch, inner, columns)]


@rule("Svd")
def _svd(n: Operands) -> Outputs:
    *batch, rows, columns = n.dims(0, 2)
    least = smaller(rows, columns)
    is_full = n.flag("full_matrices")
    if not n.flag("compute_uv"):
        # With `compute_uv=False`, TensorFlow's shape function and kernel for Svd disagree on the
        # shapes of the outputs `u` and `v`, so those stay unknown.
        return [(*batch, least)]
    return [(*batch, least), *((*batch, k, k if is_full else least) for k in (rows, columns))]


@rule("Eig SelfAdjointEigV2")
def _eigen(n: Operands) -> Outputs:
    *batch, rows, columns = n.dims(0, 2)
    size = n.merge(rows, columns)
    return [(*batch, size), (*batch, size, size) if n.flag("compute_v") else None]


@rule("DiagPart")
def _diag_part(n: Operands) -> Shape:
    shape = n.dims(0, 2)
    return n.merge_shapes([shape[: len(shape) // 2], shape[len(shape) // 2 :]])


def _band(n: Operands) -> tuple[int, int] | None:
    """Return the lowest and the highest diagonal that a node works on."""
    k = n.integers(1) if len(n.inputs) > 1 else (0,)
    return (k[0], k[-1]) if k else None


@rule("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3")
def _matrix_diag_part(n: Operands) -> Shape:
    *batch, rows, columns = n.dims(0, 2)
    if (band := _band(n)) is None:
        return None
    low, high = band
    length = smaller(rows + min(high, 0), columns - max(low, 0))
    return (*batch, length) if low == high else (*batch, high - low + 1, length)


@rule("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
def _matrix_set_diag(n: Operands) -> Outputs:
    band = n.integers(2) if len(n.inputs) > 2 else (0,)
    if not band or n.shape(1) is None:
        return n.shape(0)
    diagonal_axes = 2 if band[0] < band[-1] else 1
    batch = n.dims(1, 1)[:-diagonal_axes]
    return n.alike(n.inputs[:1], (*batch, UNKNOWN, UNKNOWN))


@rule("MatrixDiagV2 MatrixDiagV3")
def _matrix_diag(n: Operands) -> Shape:
    if (band := _band(n)) is None:
        return None
    low, high = band
    diagonal_axes = 2 if low < high else 1
    shape = n.dims(0, diagonal_axes)
    least: Any = shape[-1] - min(high, 0), shape[-1] + max(low, 0)
    given: Dims = n.size(2), n.size(3)
    if given == (-1, -1):
        if is_known(least):
            side = max(least)
        elif least[0] is least[1]:
            side = least[0]
        else:
            side = UNKNOWN
        given = side, side
    elif UNKNOWN in given:
        # In MatrixDiag, an unknown `num_rows` or `num_cols` may be -1 at run time. A -1 in the
        # other of the two then has no known meaning, since -1 in both asks for a square matrix.
        given = tuple(UNKNOWN if size == -1 else size for size in given)
    sides = [a if b == -1 else b for a, b in zip(least, given, strict=True)]
    if is_known([*least, *sides]) and (sides[0] < least[0] or sides[1] < least[1]):
        raise ShapeMismatch(f"the diagonals do not fit in {describe(tuple(sides))}")
    return (*shape[:-diagonal_axes], *sides)


patterns(
    {
        "[S] -> [S,S]": "Diag",
        "[B,n] -> [B,n,n]": "MatrixDiag",
        "[S] -> [S]": "MatrixBandPart",
        "[B,n,n] -> [B,n,n]": """
            Cholesky CholeskyGrad MatrixExponential MatrixInverse MatrixLogarithm
            MatrixSquareRoot""",
        "[B,n,n] -> [B]": "MatrixDeterminant",
        "[B,n,n] -> [B] [B]": "LogMatrixDeterminant",
        "[B,n,n] -> [B,n,n] [B,n]": "Lu",
        "[B,n,n] [B,n,k] -> [B,n,k]": "MatrixSolve",
        "[B,m,n] [B,m,k] -> [B,n,k]": "MatrixSolveLs",
        "[B,3] [B,3] -> [B,3]": "Cross",
        "_ [S] -> [S]": "TridiagonalSolve",
        "_ _ _ [S] -> [S]": "TridiagonalMatMul",
    }
)
