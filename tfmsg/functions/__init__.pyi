from ._arguments import refuse_op_name as refuse_op_name
from ._attr_uses import attr_types as attr_types
from ._builder import FunctionBuilder as FunctionBuilder
from ._from_graph import Tensors as Tensors, cut_function as cut_function
from ._import import OnConflict as OnConflict, refuse_clashes as refuse_clashes
from ._instantiate import InstantiateFunction as InstantiateFunction
from ._library import (
    FunctionLibrary as FunctionLibrary,
    import_functions as import_functions,
    read_only_library as read_only_library,
)
from ._result import InstantiationResult as InstantiationResult
