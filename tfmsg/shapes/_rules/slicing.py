"""Ops that take or replace a block of a tensor."""

from typing import Any

from tfmsg.shapes._attrs import strided_index
from tfmsg.shapes._operands import Operands, ShapeMismatch, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import UNKNOWN, Dim, Shape, Size, is_known


@rule("Slice")
def _slice(n: Operands) -> Shape:
    known = n.shape(0), n.sizes(1), n.sizes(2)
    rank = next((len(each) for each in known if each is not None), None)
    if rank is None:
        return None
    return tuple(map(_sliced, n.ranked(0, rank), n.exactly(1, rank), n.exactly(2, rank)))


def _sliced(total: Dim, start: Any, size: Any) -> Dim:
    if size == -1:
        return total - start  # type: ignore[no-any-return]
    if is_known([total, start, size]) and not 0 <= start <= total - size:
        raise ShapeMismatch(f"{size} elements from {start} on do not fit in {total}")
    return size  # type: ignore[no-any-return]


@rule("StridedSlice")
def _strided_slice(n: Operands) -> Shape:
    shape = n.dims(0)
    count = next((len(each) for each in map(n.sizes, (1, 2, 3)) if each is not None), None)
    if count is None:
        return None
    index = strided_index(n, n.exactly(1, count), n.exactly(2, count), n.exactly(3, count))
    skipped = len(shape) - (len(index) - 1 - index.count(None))
    if skipped < 0:
        raise ShapeMismatch(f"the index is too long for rank {len(shape)}")
    sizes: list[Dim] = []
    axis = 0
    for part in index:
        if part is None:
            sizes.append(1)
        elif part is ...:
            sizes += shape[axis : axis + skipped]
            axis += skipped
        else:
            if isinstance(part, slice):
                sizes.append(_length(shape[axis], part))
            elif is_known([part, total := shape[axis]]) and not 0 - total <= part < total:
                raise ShapeMismatch(f"there is no index {part} in {total} elements")
            axis += 1
    return tuple(sizes)


def _length(total: Dim, part: slice) -> Dim:
    """Return how many of `total` elements a slice takes."""
    start = part.start
    stop = part.stop
    step = part.step
    if step == 0:
        raise ShapeMismatch("a stride must not be 0")
    if isinstance(total, int) and is_known([start, stop, step]):
        return len(range(*part.indices(total)))
    is_to_end = stop is None or (stop is total and isinstance(stop, Size))
    if (step == 1 and start in (None, 0) and is_to_end) or part == slice(None, None, -1):
        return total
    return 0 if total == 0 else UNKNOWN


patterns(
    {
        "[S] -> [S]": """
            InplaceAdd InplaceSub InplaceUpdate StridedSliceAssign TensorStridedSliceUpdate""",
        "=[S] -> [S]": "StridedSliceGrad",
    }
)
