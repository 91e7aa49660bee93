"""A node's attrs as a mapping of Python values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from tfmsg._read_only import read_only
from tfmsg._wording import suggestion, within
from tfmsg.errors import Error, InvalidArgumentError, NotFoundError
from tfmsg.graph import unchecked
from tfmsg.graph._calls import note_call, passings_of
from tfmsg.graph._colocation import COLOCATION
from tfmsg.graph._effects import note_state
from tfmsg.graph._recorded import (
    OUTPUT_SHAPES,
    forget_shapes,
    forget_unproved_arguments,
    forget_values,
)
from tfmsg.graph._references import funcs_in
from tfmsg.graph._types import check_node
from tfmsg.ops import (
    SAME_SHAPE_OPS,
    as_text,
    attrs_with_defaults,
    describe_node,
    read_attr,
    write_attr,
)
from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg.graph._node import Node
    from tfmsg.graph._op_layout import OpLayout

_IMMUTABLE = (int, float, bytes)


class Attrs(MutableMapping[str, Any]):
    """The mapping `node.attrs`. Its lists and arrays are read-only: assign new ones instead."""

    __slots__ = ("_node",)

    def __init__(self, node: Node) -> None:
        self._node = node

    def _all(self) -> Mapping[str, pb.AttrValue]:
        proto, op = self._node._proto, self._node.op_def
        return attrs_with_defaults(proto, op) if op else proto.attr

    def __len__(self) -> int:
        return len(self._all())

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._all()))

    def __contains__(self, name: object) -> bool:
        return self._find(name) is not None

    def __getitem__(self, name: str) -> Any:
        value = read_attr(self._find(name) or self._require(name))
        return value if isinstance(value, _IMMUTABLE) else read_only(value)

    def __setitem__(self, name: str, value: Any) -> None:
        node, name = self._node, as_text("an attr's name", name)
        if node.op == "Const" and name == "value":
            node.outputs[0].constant = value
            return
        attr = pb.AttrValue()
        try:
            write_given_attr(node._layout if node.op_def else None, name, value, attr)
        except Error as error:
            raise within(describe_node(node.name, node.op), error) from None
        self._store(name, attr)

    def __delitem__(self, name: str) -> None:
        """Remove an attr. If the op declares a default for it, that default applies again."""
        self._require(name)
        self._store(name, None)

    def _find(self, name: object) -> pb.AttrValue | None:
        """Return the stored value of an attr, or its default, or None."""
        if not isinstance(name, str):
            return None
        node = self._node
        try:
            return node._proto.attr.get(name) or node._layout.defaults.get(name)
        except ValueError:  # The name is not valid UTF-8.
            return None

    def _require(self, name: str) -> pb.AttrValue:
        if (attr := self._find(name)) is None:
            place = describe_node(self._node.name, self._node.op)
            raise NotFoundError(f"{place} has no attr {name!r}.{suggestion(str(name), self)}")
        return attr

    def _store(self, name: str, attr: pb.AttrValue | None) -> None:
        """Check and set an attr, or remove it if `attr` is None.

        Recorded shapes (`_output_shapes`) that the change may make wrong are removed.
        """
        node = self._node._graph._own_node(self._node)
        is_annotation = name.startswith("_")
        if not is_annotation and (op := node.op_def):
            attrs = {key: node._proto.attr[key] for key in node._proto.attr if key != name}
            check_node(node, op, attrs | ({name: attr} if attr else {}), node._inputs)
        if attr is None:
            node._proto.attr.pop(name, None)
        else:
            node._proto.attr[name].CopyFrom(attr)
        unchecked.note_change(node)
        if name == COLOCATION:
            node._graph._colocation.add(node)
        if name == OUTPUT_SHAPES:
            node._remember_shapes()
        if not is_annotation:
            note_call(node)
            if attr is not None and funcs_in(attr) and passings_of(node):
                note_state(node)
                forget_unproved_arguments(node)
            if node._op in SAME_SHAPE_OPS:
                forget_values(node.outputs)
            else:
                forget_shapes([node], keep=name)

    def __repr__(self) -> str:
        return repr(dict(self))


def write_given_attr(op: OpLayout | None, name: str, value: object, out: pb.AttrValue) -> None:
    """Fill `out` with a Python value, read as the type that the op declares for that attr."""
    declared = op.declared if op else {}
    if op and name not in declared and not name.startswith("_"):
        raise InvalidArgumentError(f"the op has no attr {name!r}.{suggestion(name, declared)}")
    try:
        write_attr(value, out, declared[name].type if name in declared else None)
    except Error as error:
        raise within(f"attr {name!r}", error) from None
