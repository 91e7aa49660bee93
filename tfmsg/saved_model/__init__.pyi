from ._describe import (
    arguments_text as arguments_text,
    named_arguments as named_arguments,
    signature_text as signature_text,
)
from ._edit._add_function import add_function as add_function
from ._edit._draft import Draft as Draft, Renamed as Renamed
from ._edit._export import keep_servable as keep_servable, set_only_signature as set_only_signature
from ._edit._function_specs import SpecLike as SpecLike, set_function_spec as set_function_spec
from ._edit._import import import_function as import_function
from ._edit._rename import (
    check_signature_key as check_signature_key,
    free_input_key as free_input_key,
    rename_signatures as rename_signatures,
)
from ._edit._signatures import add_signature as add_signature, remove_signature as remove_signature
from ._edit._slim import keep_signatures as keep_signatures
from ._edit._variables import EditedVariables as EditedVariables, apply_changes as apply_changes
from ._edit._verify import (
    computes_differently as computes_differently,
    drop_keras_metadata as drop_keras_metadata,
    has_keras_objects as has_keras_objects,
    verify as verify,
)
from ._features import (
    PARSE_OPS as PARSE_OPS,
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
from ._loading import (
    ASSETS_COLLECTION as ASSETS_COLLECTION,
    asset_files as asset_files,
    collection as collection,
    init_op as init_op,
)
from ._mentions import (
    VARIABLE_COLLECTIONS as VARIABLE_COLLECTIONS,
    captured_tensors as captured_tensors,
    named_functions as named_functions,
    named_tensors as named_tensors,
)
from ._needs import (
    asset_names as asset_names,
    file_beside as file_beside,
    has_variables as has_variables,
)
from ._objects import (
    AnyObject as AnyObject,
    edges as edges,
    linked_objects as linked_objects,
    trace_names as trace_names,
    walk_objects as walk_objects,
)
from ._older_loaders import (
    FIRST_WITH_CAPTURED_TENSORS as FIRST_WITH_CAPTURED_TENSORS,
    forget_gradients as forget_gradients,
    type_save_functions as type_save_functions,
)
from ._paths import ObjectPaths as ObjectPaths, join as join, quoted as quoted
from ._requests import (
    as_served as as_served,
    log_problems as log_problems,
    predict_problems as predict_problems,
)
from ._resolve import find_function as find_function, resolve_function as resolve_function
from ._signatures import (
    DEFAULT_SIGNATURE as DEFAULT_SIGNATURE,
    Signature as Signature,
    SignatureTensor as SignatureTensor,
    default_signature as default_signature,
    read_signatures as read_signatures,
    require_signature as require_signature,
    signature_keys as signature_keys,
    signature_objects as signature_objects,
    signature_tensor_text as signature_tensor_text,
    tensor_names as tensor_names,
)
from ._startup import (
    AssetPath as AssetPath,
    Filling as Filling,
    Origin as Origin,
    Restored as Restored,
    Startup as Startup,
    needs_asset as needs_asset,
)
from ._tags import (
    Choice as Choice,
    as_tags as as_tags,
    choose_graph as choose_graph,
    served_graph as served_graph,
)
from ._variables import (
    OBJECT_GRAPH_KEY as OBJECT_GRAPH_KEY,
    VariableRecord as VariableRecord,
    checkpoint_objects as checkpoint_objects,
    match_objects as match_objects,
    restored_tensors as restored_tensors,
    savers_objects as savers_objects,
    variable_defs as variable_defs,
    variable_records as variable_records,
)
from ._warmup import (
    MOST_REQUESTS as MOST_REQUESTS,
    follow_signatures as follow_signatures,
    read_warmup as read_warmup,
    with_warmup as with_warmup,
)
