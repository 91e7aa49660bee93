"""Find the attrs that a function accepts, including those that it uses without declaring them."""

from collections.abc import Iterator, Mapping

from tfmsg.graph import funcs_in
from tfmsg.schema import pb

INTS_ON_DEVICE = "experimental_ints_on_device"


def signature_attr_types(signature: pb.OpDef) -> dict[str, str]:
    """Return the type of each attr of a signature, by name.

    That includes attrs that an argument refers to, as in `x: T`, but that are not declared.
    """
    types = {attr.name: attr.type for attr in signature.attr}
    for arg in (*signature.input_arg, *signature.output_arg):
        uses = {arg.type_attr: "type", arg.number_attr: "int", arg.type_list_attr: "list(type)"}
        types |= {name: kind for name, kind in uses.items() if name and name not in types}
    return types


def attr_types(function: pb.FunctionDef) -> dict[str, str | None]:
    """Return the type of each attr that affects the function.

    The type is None for an undeclared attr that appears only in a node's attr value, as `$T`.
    """
    types: dict[str, str | None] = {**signature_attr_types(function.signature)}
    for node in function.node_def:
        for name in _placeholders(node.attr):
            types.setdefault(name)
    types.setdefault(INTS_ON_DEVICE, "bool")
    return types


def _placeholders(attrs: Mapping[str, pb.AttrValue]) -> Iterator[str]:
    """Yield the name of each `$T` placeholder in the attrs, and in the attrs of function values."""
    for value in attrs.values():
        if value.placeholder:
            yield value.placeholder
        for func in funcs_in(value):
            yield from _placeholders(func.attr)
