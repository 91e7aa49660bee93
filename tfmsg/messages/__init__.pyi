from ._cell import Arena as Arena, Cell as Cell
from ._classes import *  # noqa: F403
from ._enum_names import (
    DataType_Name as DataType_Name,
    DataType_Parse as DataType_Parse,
    FullTypeId_Name as FullTypeId_Name,
    FullTypeId_Parse as FullTypeId_Parse,
    VariableAggregation_Name as VariableAggregation_Name,
    VariableAggregation_Parse as VariableAggregation_Parse,
    VariableSynchronization_Name as VariableSynchronization_Name,
    VariableSynchronization_Parse as VariableSynchronization_Parse,
)
from ._handle import (
    Handle as Handle,
    is_message as is_message,
    unwrap as unwrap,
    view as view,
    wrap as wrap,
)
from ._json import (
    format_json as format_json,
    parse_json as parse_json,
    parse_json_value as parse_json_value,
)
from ._json_place import place_of_fault as place_of_fault
from ._map import Map as Map
from ._message import MessageLite as MessageLite
from ._pointer import Block as Block, Cursor as Cursor, Pointer as Pointer, Unusable as Unusable
from ._reflection import Reflection as Reflection
from ._repeated import RepeatedField as RepeatedField
from ._serving_classes import *  # noqa: F403
from ._text import format_text as format_text, parse_text as parse_text
