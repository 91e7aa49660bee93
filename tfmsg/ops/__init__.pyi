from . import _builtin as _builtin
from ._attr_types import (
    attrs_equal as attrs_equal,
    check_attr as check_attr,
    check_attr_type as check_attr_type,
    describe_attr as describe_attr,
    filled_fields as filled_fields,
    split_type as split_type,
)
from ._attr_values import (
    AttrPlaceholder as AttrPlaceholder,
    FunctionRef as FunctionRef,
    attrs_of as attrs_of,
)
from ._attrs import (
    AttrLike as AttrLike,
    from_attr_value as from_attr_value,
    read_attr as read_attr,
    to_attr_value as to_attr_value,
    write_attr as write_attr,
)
from ._calls import Passing as Passing, direct_passing as direct_passing, passings as passings
from ._defaults import (
    ATTRS_WITHOUT_EFFECT as ATTRS_WITHOUT_EFFECT,
    add_defaults as add_defaults,
    attrs_with_defaults as attrs_with_defaults,
    node_attrs as node_attrs,
    strip_defaults as strip_defaults,
    with_default_attrs as with_default_attrs,
    without_default_attrs as without_default_attrs,
)
from ._devices import is_for_cpu as is_for_cpu, merge_devices as merge_devices
from ._dtypes import (
    base_type as base_type,
    is_ref as is_ref,
    is_value_type as is_value_type,
    known_type as known_type,
    type_name as type_name,
)
from ._families import (
    ACTIVATION_OPS as ACTIVATION_OPS,
    ADD_OPS as ADD_OPS,
    ARG_OPS as ARG_OPS,
    ASSIGN_OPS as ASSIGN_OPS,
    BACK_EDGE_OPS as BACK_EDGE_OPS,
    BATCH_NORM_OPS as BATCH_NORM_OPS,
    BINARY_MATH_OPS as BINARY_MATH_OPS,
    BINARY_OPS as BINARY_OPS,
    BRANCH_OPS as BRANCH_OPS,
    BROADCASTING_OPS as BROADCASTING_OPS,
    CALL_OPS as CALL_OPS,
    CALL_SCOPE as CALL_SCOPE,
    CALLING_OPS as CALLING_OPS,
    CHANGES_QUEUE as CHANGES_QUEUE,
    CHECK_OPS as CHECK_OPS,
    COMMUTATIVE_OPS as COMMUTATIVE_OPS,
    CONTROL_FLOW_OPS as CONTROL_FLOW_OPS,
    CUDNN_RNN_OPS as CUDNN_RNN_OPS,
    ENTER_OPS as ENTER_OPS,
    EXIT_OPS as EXIT_OPS,
    FIRST_WITH_SCALAR_SHAPES as FIRST_WITH_SCALAR_SHAPES,
    FLOW_OPS as FLOW_OPS,
    GRADIENT_BARRIER_OPS as GRADIENT_BARRIER_OPS,
    GRAPH_ONLY_OPS as GRAPH_ONLY_OPS,
    HANDLE_OPS as HANDLE_OPS,
    HASH_TABLE_OPS as HASH_TABLE_OPS,
    IDENTITY_OPS as IDENTITY_OPS,
    IN_PLACE_OPS as IN_PLACE_OPS,
    INPUT_OPS as INPUT_OPS,
    JOINING_OPS as JOINING_OPS,
    LOOKUP_OPS as LOOKUP_OPS,
    LOOP_OPS as LOOP_OPS,
    MERGE_OPS as MERGE_OPS,
    OLD_CONTROL_FLOW_OPS as OLD_CONTROL_FLOW_OPS,
    OPTIMIZER_STEP as OPTIMIZER_STEP,
    PAD_OPS as PAD_OPS,
    PARSE_OPS as PARSE_OPS,
    PASSING_OPS as PASSING_OPS,
    PIPELINE_OPS as PIPELINE_OPS,
    PLACEHOLDER_OPS as PLACEHOLDER_OPS,
    PYTHON_OPS as PYTHON_OPS,
    READS_FILES as READS_FILES,
    REDUCTION_OPS as REDUCTION_OPS,
    RESHAPE_OPS as RESHAPE_OPS,
    RESTORE_OPS as RESTORE_OPS,
    RETURN_OPS as RETURN_OPS,
    SAME_SHAPE_OPS as SAME_SHAPE_OPS,
    SHAPE_OPS as SHAPE_OPS,
    SLICE_OPS as SLICE_OPS,
    SPLIT_OPS as SPLIT_OPS,
    STATEFUL_FORMS as STATEFUL_FORMS,
    STEP_OPS as STEP_OPS,
    SWITCH_OPS as SWITCH_OPS,
    TABLE_FILL_OPS as TABLE_FILL_OPS,
    TABLE_INSERT_OPS as TABLE_INSERT_OPS,
    TABLE_OPS as TABLE_OPS,
    TABLE_READ_OPS as TABLE_READ_OPS,
    TABLE_WRITE_OPS as TABLE_WRITE_OPS,
    UNARY_MATH_OPS as UNARY_MATH_OPS,
    UNARY_OPS as UNARY_OPS,
    UNIFORM_OPS as UNIFORM_OPS,
    VALUE_READ_OPS as VALUE_READ_OPS,
    VARIABLE_OPS as VARIABLE_OPS,
    VARIABLE_READ_OPS as VARIABLE_READ_OPS,
    VIEW_OPS as VIEW_OPS,
    WRITES_FILES as WRITES_FILES,
    XLA_MODULE_OP as XLA_MODULE_OP,
    declared_shape as declared_shape,
    has_effect as has_effect,
    knows_scalars as knows_scalars,
    takes_reference as takes_reference,
    writes_variable as writes_variable,
)
from ._inputs import (
    parse_function_input as parse_function_input,
    parse_input as parse_input,
    producer as producer,
)
from ._kernels import CpuFault as CpuFault, cpu_fault as cpu_fault
from ._lookup import (
    Ops as Ops,
    find_op as find_op,
    is_signature as is_signature,
    signature_of as signature_of,
)
from ._names import (
    NODE_NAME_RULE as NODE_NAME_RULE,
    UniqueNames as UniqueNames,
    as_names as as_names,
    as_text as as_text,
    describe_node as describe_node,
    free_name as free_name,
    is_arg_name as is_arg_name,
    is_node_name as is_node_name,
    to_arg_name as to_arg_name,
    to_node_name as to_node_name,
)
from ._node_builder import NodeDefBuilder as NodeDefBuilder
from ._node_out import checked_index as checked_index
from ._node_types import node_types as node_types
from ._op_spec import parse_signature as parse_signature
from ._ports import (
    ArgPorts as ArgPorts,
    Open as Open,
    OpenType as OpenType,
    arg_ports as arg_ports,
    find_port as find_port,
    is_list_arg as is_list_arg,
    port_count as port_count,
)
from ._registry import (
    OpRegistry as OpRegistry,
    encoded_op as encoded_op,
    is_custom_op as is_custom_op,
    registry_revision as registry_revision,
)
from ._releases import (
    Release as Release,
    find_release as find_release,
    has_op as has_op,
    history as history,
    op_names as op_names,
    releases as releases,
)
from ._sources import OpDefs as OpDefs
from ._validate import (
    ValidateNodeDef as ValidateNodeDef,
    check_attrs as check_attrs,
    check_declared_attr as check_declared_attr,
)
from ._xla import (
    WITH_DISABLED_CHECKS as WITH_DISABLED_CHECKS,
    WITH_SHAPE_ASSERTIONS as WITH_SHAPE_ASSERTIONS,
    XlaModule as XlaModule,
    XlaSupport as XlaSupport,
    xla_support as xla_support,
)
