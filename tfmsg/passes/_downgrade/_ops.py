"""The exact older forms of newer ops. Each rule returns whether it could rewrite its node."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tfmsg.graph import OUTPUT_SHAPES, Node, Value, unchecked
from tfmsg.ops import AttrLike, free_name
from tfmsg.schema import DataType

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Exposed(NamedTuple):
    """The tensors that callers reach by name, which a rewrite cannot see from the edges."""

    fed: Container[Value] = ()
    fetched: Container[Value] = ()

    def constant(self, value: Value) -> NDArray[Any] | None:
        """Return the value of a Const, unless a caller may feed another."""
        return None if value in self.fed else value.constant


Forms: TypeAlias = dict[tuple[str, str | None], Callable[[Node, Exposed], bool]]
"""Rules by an op and an attr. One applies if the release lacks that op, or else that attr."""

_INT32 = DataType.DT_INT32


def _beside(node: Node, op: str, *inputs: Value, **attrs: AttrLike) -> Node:
    """Add a helper for `node`: in its scope, on its device, and after the same nodes."""
    name, after = free_name(f"{node.name}/{op}", node.graph, {}), node.control_inputs
    return node.graph.add(
        op, *inputs, name=name, device=node.device, control_inputs=after, attrs=attrs
    )


def _cast(node: Node, value: Value, dtype: DataType) -> Value:
    return value if value.dtype == dtype else _beside(node, "Cast", value, DstT=dtype).outputs[0]


def _rename(op: str, node: Node, _: Exposed) -> bool:
    unchecked.set_op(node, op, keep=list(node.proto.attr))
    return True


def _disable_copy_on_read(node: Node, _: Exposed) -> bool:
    """It only saves memory while a variable is read. An Identity keeps all of its edges."""
    node.proto.attr.pop(OUTPUT_SHAPES, None)
    unchecked.set_op(node, "Identity", T=DataType.DT_RESOURCE)
    return True


def _batch_matmul(node: Node, _: Exposed) -> bool:
    """The third version casts both operands to the result's type, and then does as the second."""
    dtype = node.attrs["Tout"]
    if not isinstance(dtype, DataType):
        return False
    unchecked.set_inputs(node, [_cast(node, value, dtype) for value in node.inputs])
    unchecked.set_op(node, "BatchMatMulV2", keep=["adj_x", "adj_y"], T=dtype)
    return True


def _top_k(node: Node, _: Exposed) -> bool:
    """Older releases take `k` and give indices as int32, and refuse rows too long for that."""
    values, k = node.inputs
    types = node.attrs["T"], node.attrs["index_type"]
    if k.dtype == types[1] == _INT32 or not all(isinstance(each, DataType) for each in types):
        return False
    older = _beside(node, "TopKV2", values, _cast(node, k, _INT32), sorted=node.attrs["sorted"])
    unchecked.set_inputs(node, [older.outputs[0], _cast(node, older.outputs[1], types[1])])
    unchecked.make_identity(node, types)
    return True


def _set_item(node: Node, _: Exposed) -> bool:
    """Grow the list in a step of its own, as a TensorArray of dynamic size used to."""
    if node.attrs["resize_if_index_out_of_bounds"] is not True:
        return False

    def add(op: str, *inputs: Value) -> Value:
        return _beside(node, op, *inputs).outputs[0]

    items, index = node.inputs[:2]
    size = add(
        "Maximum", add("TensorListLength", items), add("AddV2", index, add("OnesLike", index))
    )
    unchecked.set_input(node, 0, add("TensorListResize", items, size))
    del node.proto.attr["resize_if_index_out_of_bounds"]
    return True


def _diagonal(node: Node, exposed: Exposed, position: int) -> bool:
    """The third versions add `align`, which matters only for a band of several diagonals."""
    band = exposed.constant(node.inputs[position])
    if node.attrs["align"] != b"LEFT_LEFT" and (band is None or len(set(band.flat)) != 1):
        return False
    unchecked.set_op(node, node.op.replace("V3", "V2"), keep=["T"])
    return True


def _projective_transform(node: Node, exposed: Exposed) -> bool:
    """The second version fills with zeros, and those have no minus sign."""
    *inputs, fill = node.inputs
    value = exposed.constant(fill)
    if value is None or any(value.tobytes()) or node.attrs["fill_mode"] == b"NEAREST":
        return False
    unchecked.set_inputs(node, inputs)
    return _rename("ImageProjectiveTransformV2", node, exposed)


OLDER_FORMS: Forms = {
    ("BatchMatMulV3", None): _batch_matmul,
    ("CheckNumericsV2", None): functools.partial(_rename, "CheckNumerics"),
    ("DisableCopyOnRead", None): _disable_copy_on_read,
    ("ImageProjectiveTransformV3", None): _projective_transform,
    ("MatrixDiagPartV3", None): functools.partial(_diagonal, position=1),
    ("MatrixDiagV3", None): functools.partial(_diagonal, position=1),
    ("MatrixSetDiagV3", None): functools.partial(_diagonal, position=2),
    ("StatelessCase", None): functools.partial(_rename, "Case"),
    ("TensorListSetItem", "resize_if_index_out_of_bounds"): _set_item,
    ("TopKV2", "index_type"): _top_k,
}
