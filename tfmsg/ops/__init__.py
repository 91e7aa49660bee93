"""Op signatures, attr values, and the building and checking of nodes."""

from tfmsg.ops._attr_values import AttrPlaceholder, FunctionRef
from tfmsg.ops._attrs import from_attr_value, to_attr_value
from tfmsg.ops._defaults import node_attrs, with_default_attrs, without_default_attrs
from tfmsg.ops._inputs import FunctionInput, GraphInput, parse_function_input, parse_input
from tfmsg.ops._node_builder import NodeDefBuilder
from tfmsg.ops._node_types import NodeTypes, node_types
from tfmsg.ops._registry import OpRegistry
from tfmsg.ops._validate import ValidateNodeDef

__all__ = [
    "AttrPlaceholder",
    "FunctionInput",
    "FunctionRef",
    "GraphInput",
    "NodeDefBuilder",
    "NodeTypes",
    "OpRegistry",
    "ValidateNodeDef",
    "from_attr_value",
    "node_attrs",
    "node_types",
    "parse_function_input",
    "parse_input",
    "to_attr_value",
    "with_default_attrs",
    "without_default_attrs",
]
