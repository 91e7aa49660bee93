from . import unchecked as unchecked
from ._build import add_constant as add_constant, add_node as add_node, attr_dict as attr_dict
from ._calls import callees as callees, callers as callers, passings_of as passings_of
from ._colocation import (
    COLOCATION as COLOCATION,
    colocated_with as colocated_with,
    move_colocation as move_colocation,
)
from ._current import (
    Builder as Builder,
    builder_for as builder_for,
    building as building,
    current_builder as current_builder,
)
from ._graph import Graph as Graph, graph_on as graph_on
from ._guards import (
    Guards as Guards,
    NodeTest as NodeTest,
    is_impure as is_impure,
    must_run as must_run,
    overwritten_nodes as overwritten_nodes,
    works_in_place as works_in_place,
)
from ._interface import (
    Kept as Kept,
    Outputs as Outputs,
    drop_unused_functions as drop_unused_functions,
    set_keeper as set_keeper,
)
from ._library import FIRST_WITH_FUNCTIONS as FIRST_WITH_FUNCTIONS, PRODUCER as PRODUCER
from ._lookup import (
    advice as advice,
    bodies_with as bodies_with,
    find_node as find_node,
    find_output as find_output,
    find_target as find_target,
    find_value as find_value,
    missing_nodes as missing_nodes,
    refuse_missing as refuse_missing,
)
from ._nesting import (
    CallFrame as CallFrame,
    NestedNode as NestedNode,
    NestedValue as NestedValue,
    called_function as called_function,
    source_of as source_of,
)
from ._node import Node as Node
from ._operators import packed as packed
from ._order import reorder as reorder, sorted_nodes as sorted_nodes, upstream as upstream
from ._read import named_values as named_values, source_named as source_named
from ._recorded import (
    INPUT_SHAPES as INPUT_SHAPES,
    OUTPUT_SHAPES as OUTPUT_SHAPES,
    forget_inputs as forget_inputs,
    forget_shapes as forget_shapes,
    forget_values as forget_values,
    is_reshaped as is_reshaped,
    is_result_reshaped as is_result_reshaped,
    producer_version as producer_version,
    record_shapes as record_shapes,
    recorded_handle as recorded_handle,
    recorded_shape as recorded_shape,
)
from ._references import (
    GRADIENT_OP_TYPE as GRADIENT_OP_TYPE,
    INTERFACE as INTERFACE,
    NAMING_STRINGS as NAMING_STRINGS,
    Reachability as Reachability,
    Reference as Reference,
    attr_references as attr_references,
    funcs_in as funcs_in,
    function_references as function_references,
    gradients_of as gradients_of,
    node_references as node_references,
    registered_gradients_of as registered_gradients_of,
    string_attr as string_attr,
)
from ._rewriter import Replacement as Replacement, Rewriter as Rewriter, Rule as Rule
from ._sharing import frame_name as frame_name, keep_apart as keep_apart, shared_name as shared_name
from ._types import (
    default_attrs as default_attrs,
    output_dtypes as output_dtypes,
    require_op as require_op,
    type_of as type_of,
    wanted_dtype as wanted_dtype,
)
from ._value import Value as Value
from ._walk import (
    Call as Call,
    Visit as Visit,
    bodies as bodies,
    keep_functions as keep_functions,
    nodes_by_name as nodes_by_name,
    retain as retain,
    take_upstream as take_upstream,
    via_text as via_text,
)
from ._write import (
    checked_message as checked_message,
    edit_library as edit_library,
    message_of as message_of,
    spelling as spelling,
)
