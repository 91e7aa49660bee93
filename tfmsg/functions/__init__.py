"""Function libraries, the references between functions, building and instantiation."""

from tfmsg.functions._builder import FunctionBuilder
from tfmsg.functions._builder._values import BodyOutputs, BodyValue
from tfmsg.functions._from_graph import graph_to_function
from tfmsg.functions._instantiate import InstantiateFunction
from tfmsg.functions._library import FunctionLibrary
from tfmsg.functions._result import InstantiationResult

__all__ = [
    "BodyOutputs",
    "BodyValue",
    "FunctionBuilder",
    "FunctionLibrary",
    "InstantiateFunction",
    "InstantiationResult",
    "graph_to_function",
]
