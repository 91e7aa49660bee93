from ._describe import (
    arguments_text as arguments_text,
    named_arguments as named_arguments,
    signature_text as signature_text,
)
from ._edit._add_function import (
    add_function as add_function,
    add_traced_function as add_traced_function,
)
from ._edit._callable import (
    CallableFunctions as CallableFunctions,
    CallableSignatures as CallableSignatures,
)
from ._edit._draft import Draft as Draft, Renamed as Renamed
from ._edit._export import keep_servable as keep_servable, set_only_signature as set_only_signature
from ._edit._function_specs import SpecLike as SpecLike, set_function_spec as set_function_spec
from ._edit._import import import_function as import_function
from ._edit._interface import EditedInterface as EditedInterface
from ._edit._rename import (
    check_signature_key as check_signature_key,
    free_input_key as free_input_key,
    rename_signatures as rename_signatures,
)
from ._edit._saver import serve_every_variable as serve_every_variable
from ._edit._signatures import (
    add_signature as add_signature,
    remove_signature as remove_signature,
    signature_values as signature_values,
)
from ._edit._slim import keep_signatures as keep_signatures
from ._edit._variables import EditedVariables as EditedVariables, apply_changes as apply_changes
from ._edit._verify import (
    computes_differently as computes_differently,
    drop_keras_metadata as drop_keras_metadata,
    verify as verify,
)
from ._edit._wrapper import can_serve as can_serve
from ._features import (
    VALUE_LISTS as VALUE_LISTS,
    FeatureSpec as FeatureSpec,
    example_problems as example_problems,
    feature_note as feature_note,
    feature_values as feature_values,
)
from ._files import (
    CHECKPOINT_PREFIX as CHECKPOINT_PREFIX,
    GRAPH_RECORDS as GRAPH_RECORDS,
    STANDARD_FOLDERS as STANDARD_FOLDERS,
    WARMUP_FILE as WARMUP_FILE,
    ModelFiles as ModelFiles,
    asset_names as asset_names,
    has_variables as has_variables,
)
from ._function_index import FUNCTION_KINDS as FUNCTION_KINDS, Functions as Functions
from ._functions import (
    NO_TRACES as NO_TRACES,
    Function as Function,
    Match as Match,
    Mismatch as Mismatch,
    Trace as Trace,
    function_record as function_record,
    trace_record as trace_record,
)
from ._meta_graph import (
    ASSETS_COLLECTION as ASSETS_COLLECTION,
    DEFAULT_SIGNATURE as DEFAULT_SIGNATURE,
    VARIABLE_COLLECTIONS as VARIABLE_COLLECTIONS,
    MetaGraph as MetaGraph,
    default_signature as default_signature,
    dense_parts as dense_parts,
    tensor_names as tensor_names,
)
from ._objects import (
    AnyObject as AnyObject,
    ObjectGraph as ObjectGraph,
    ObjectPaths as ObjectPaths,
    edges as edges,
    join as join,
    linked_objects as linked_objects,
    quoted as quoted,
    trace_names as trace_names,
    walk_objects as walk_objects,
)
from ._older_loaders import (
    FIRST_WITH_CAPTURED_TENSORS as FIRST_WITH_CAPTURED_TENSORS,
    forget_gradients as forget_gradients,
    strip_default_attrs as strip_default_attrs,
    type_save_functions as type_save_functions,
)
from ._origins import (
    AssetPath as AssetPath,
    Computed as Computed,
    ConstValue as ConstValue,
    Origin as Origin,
    Restored as Restored,
    TableContent as TableContent,
    TableWrite as TableWrite,
)
from ._requests import (
    as_served as as_served,
    log_problems as log_problems,
    predict_problems as predict_problems,
)
from ._resolve import (
    default_function as default_function,
    find_function as find_function,
    find_trace as find_trace,
    resolve_function as resolve_function,
    trace_of as trace_of,
)
from ._signatures import (
    Signature as Signature,
    SignatureTensor as SignatureTensor,
    read_signature_map as read_signature_map,
    read_signatures as read_signatures,
    signature_tensor_text as signature_tensor_text,
)
from ._state import ModelState as ModelState, require_content as require_content
from ._tags import (
    Choice as Choice,
    as_tags as as_tags,
    choices as choices,
    choose_graph as choose_graph,
    served_graph as served_graph,
)
from ._variables import (
    OBJECT_GRAPH_KEY as OBJECT_GRAPH_KEY,
    VariableRecord as VariableRecord,
    checkpoint_objects as checkpoint_objects,
    match_objects as match_objects,
    savers_objects as savers_objects,
    slot_keys as slot_keys,
    variable_records as variable_records,
)
from ._vocabularies import Vocabularies as Vocabularies
from ._warmup import (
    MOST_REQUESTS as MOST_REQUESTS,
    follow_signatures as follow_signatures,
    read_warmup as read_warmup,
    with_warmup as with_warmup,
)
