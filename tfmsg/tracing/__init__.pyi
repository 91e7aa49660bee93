from ._calls import call_function as call_function, call_graph as call_graph
from ._control_flow import cond as cond, map_fn as map_fn, while_loop as while_loop
from ._scope import Scope as Scope, Workspace as Workspace, current_scope as current_scope
from ._structures import (
    CompositeValue as CompositeValue,
    as_match_argument as as_match_argument,
    from_tensors as from_tensors,
    tensors_for as tensors_for,
)
from ._trace import (
    trace as trace,
    trace_arguments as trace_arguments,
    trace_function as trace_function,
)
