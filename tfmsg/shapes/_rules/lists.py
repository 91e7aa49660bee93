"""Tensor lists and TensorArrays.

A list is a value, which carries its Elements. A TensorArray is a handle, and its Elements go with
the `flow` that each write returns.
"""

from typing import TYPE_CHECKING

from tfmsg.shapes._facts import Elements, Fact, followed_type, holding, with_items
from tfmsg.shapes._operands import Operands, Outputs, rule, run_rule
from tfmsg.shapes._sizes import UNKNOWN, Dim, Shape, common, concatenate, refined, without_symbols

if TYPE_CHECKING:
    from tfmsg.shapes._engine import InferenceRun

_ANY = Elements(UNKNOWN, None, (None,))


def _elements(n: Operands, index: int = 0) -> Elements:
    """Return the content of the list or TensorArray in an input, which may be wholly unknown."""
    content = n.inputs[index].content
    return content if isinstance(content, Elements) else _ANY


def _given(n: Operands, index: int) -> Shape:
    """Return the element shape that an input holds. A scalar stands for an unknown rank."""
    sizes = n.sizes(index) if n.shape(index) else None
    return sizes and tuple([UNKNOWN if size == -1 else size for size in sizes])


def _element(elements: Elements, given: Shape = None) -> Shape:
    """Return an element's shape, combining the `given`, the declared and the written shapes."""
    return refined(refined(given, elements.declared), *(elements.written or [None]))


def _rows(n: Operands, index: int) -> tuple[Dim, Shape]:
    """Return how many rows an input has, and the shape of each."""
    if n.shape(index) is None:
        return UNKNOWN, None
    shape = n.dims(index, 1)
    return shape[0], shape[1:]


def _pieces(row: Shape) -> Shape:
    """Return the shape `[?, *row]`, that of a piece of a tensor that was split along axis 0."""
    return concatenate((UNKNOWN,), row)


@rule("EmptyTensorList TensorListReserve")
def _new_list(n: Operands) -> Fact:
    return holding(Elements(n.size(1) if n.node.op == "TensorListReserve" else 0, _given(n, 0)))


@rule("TensorListFromTensor")
def _from_tensor(n: Operands) -> Fact:
    length, row = _rows(n, 0)
    n.merge_shapes([row, _given(n, 1)])
    return holding(Elements(length, _given(n, 1), (row,)))


@rule("TensorListScatter TensorListScatterV2")
def _scatter(n: Operands) -> Fact:
    return holding(Elements(UNKNOWN, _given(n, 2), (_rows(n, 0)[1],)))


@rule("TensorListSplit")
def _split(n: Operands) -> Fact:
    return holding(Elements(n.ranked(2, 1)[0], _given(n, 1), (_pieces(_rows(n, 0)[1]),)))


@rule("TensorListSetItem")
def _set_item(n: Operands) -> Fact:
    elements = _elements(n).with_written(n.shape(2))
    n.merge_shapes([elements.declared, n.shape(2)])
    may_grow = n.flag("resize_if_index_out_of_bounds")
    return holding(elements._replace(length=UNKNOWN) if may_grow else elements)


@rule("TensorListScatterIntoExistingList")
def _scatter_into(n: Operands) -> Fact:
    elements = _elements(n).with_written(_rows(n, 1)[1])
    indices = n.integers(2)
    if indices is None or not isinstance(elements.length, int):
        return holding(elements._replace(length=UNKNOWN))
    return holding(elements._replace(length=max(elements.length - 1, -1, *indices) + 1))


@rule("TensorListPushBack")
def _push_back(n: Operands) -> Fact:
    elements = _elements(n).with_written(n.shape(1))
    return holding(elements._replace(length=elements.length + 1))


def _taken(n: "InferenceRun", index: int) -> Shape:
    """Return the shape of an element read from a TensorList. Input `index` is `element_shape`.

    TensorFlow uses `element_shape` only to make zeros for an element that was never written, and
    does not check it against written elements. So it may be out of date after a resize.
    """
    elements = _elements(n)
    stated = _element(elements, _given(n, index))
    return common(stated, _element(elements)) if n.is_stale and elements.written else stated


@run_rule("TensorListPopBack")
def _pop_back(n: "InferenceRun") -> Outputs:
    elements = _elements(n)
    return [holding(elements._replace(length=elements.length - 1)), _taken(n, 1)]


@rule("TensorListResize")
def _resize(n: Operands) -> Fact:
    return holding(_elements(n)._replace(length=n.size(1)))


@run_rule("TensorListGetItem")
def _get_item(n: "InferenceRun") -> Shape:
    return _taken(n, 2)


@rule("TensorListGather")
def _gather(n: Operands) -> Shape:
    return concatenate(n.ranked(1, 1), _element(_elements(n), _given(n, 2)))


@rule("TensorListStack")
def _stack(n: Operands) -> Shape:
    elements = _elements(n)
    stated = n.number("num_elements")
    length = elements.length if stated == -1 else n.merge(elements.length, stated)
    return concatenate((length,), _element(elements, _given(n, 1)))


@rule("TensorListConcat TensorListConcatV2")
def _concat(n: Operands) -> Outputs:
    given = _given(n, 1) if len(n.inputs) > 1 else n.shape_attr("element_shape")
    return _joined(_elements(n), given)


def _joined(elements: Elements, given: Shape) -> Outputs:
    """Return the outputs of concatenating a list: the joined tensor, and each element's length."""
    shape = _element(elements, given)
    return [shape and (shape[0] * elements.length, *shape[1:]), (elements.length,)]


@rule("TensorListLength TensorArraySizeV3")
def _length(n: Operands) -> Fact:
    return with_items((), (_elements(n).length,), "int32")


@rule("TensorListElementShape")
def _element_shape(n: Operands) -> Outputs:
    shape = _elements(n).declared
    if shape is None:
        return None
    # TensorListElementShape outputs -1 for an unknown size. So its elements must not share symbols
    # with the list's sizes, which would claim that they are equal.
    items = without_symbols(shape)
    return with_items((len(shape),), items, followed_type(n.attr("shape_type").type))


@rule("TensorArrayV3")
def _new_array(n: Operands) -> Outputs:
    length = UNKNOWN if n.flag("dynamic_size") else n.size(0)
    elements = Elements(length, n.shape_attr("element_shape"), (), n.node)
    return [holding(elements, (2,)), holding(elements)]


def _array(n: Operands) -> Elements:
    """Return the known length and element shapes of the TensorArray in the first input.

    The shapes written so far are tracked on the op's last input, `flow_in`.
    """
    made, flowing = _elements(n), _elements(n, -1)
    return flowing if flowing.node is made.node else made.with_written(None)


@rule("TensorArrayGradV3")
def _gradient_array(n: Operands) -> Outputs:
    # The elements of a gradient TensorArray have the shape of the forward array's elements.
    forward = _array(n)
    elements = Elements(forward.length, without_symbols(_element(forward)), (None,), n.node)
    return [holding(elements, (2,)), ()]


@rule("TensorArrayWriteV3")
def _write(n: Operands) -> Fact:
    n.merge_shapes([_array(n).declared, n.shape(2)])
    return holding(_array(n).with_written(n.shape(2)))


@rule("TensorArrayScatterV3")
def _scatter_array(n: Operands) -> Fact:
    n.merge_shapes([_array(n).declared, _rows(n, 2)[1]])
    return holding(_array(n).with_written(_rows(n, 2)[1]))


@rule("TensorArraySplitV3")
def _split_array(n: Operands) -> Fact:
    return holding(_array(n).with_written(_pieces(_rows(n, 1)[1])))


@rule("TensorArrayReadV3")
def _read(n: Operands) -> Shape:
    return _element(_array(n))


@rule("TensorArrayGatherV3")
def _gather_array(n: Operands) -> Shape:
    return concatenate(n.ranked(1, 1), _element(_array(n), n.shape_attr("element_shape")))


@rule("TensorArrayConcatV3")
def _concat_array(n: Operands) -> Outputs:
    return _joined(_array(n), _pieces(n.shape_attr("element_shape_except0")))
