"""The public names by topic, and the members of the public classes."""

import inspect
from typing import Any

import tfmsg

# Each topic's page, and its names.
TOPICS = {
    "Loading": ("loading.md", "load Model Source Signature SignatureTensor Function Trace"),
    "Specs": (
        "specs.md",
        "function_spec python_signature encode_structure decode_structure TensorSpec "
        "BoundedTensorSpec TypeSpec SparseTensorSpec RaggedTensorSpec IndexedSlicesSpec "
        "TensorArraySpec DatasetSpec IteratorSpec OptionalSpec PerReplicaSpec VariableSpec "
        "RowPartitionSpec TensorValue OpaqueValue",
    ),
    "Matching": ("specs.md#matching-a-call-to-a-trace", "Match Mismatch"),
    "Editing": ("editing.md", "Edit rename_signature slim export"),
    "Variables": (
        "variables.md",
        "load_checkpoint save_checkpoint Variables VariableInfo list_variables ListedVariable "
        "save_variables",
    ),
    "Graphs": (
        "graphs.md",
        "Graph Node Value select walk Visit Call inline inline_model KeptCall prune "
        "import_graph ImportedGraph",
    ),
    "Shapes and costs": (
        "shapes.md",
        "infer_shapes InferredShapes register_shape_rule summary Summary Layer",
    ),
    "Drawing": ("drawing.md", "draw Drawing"),
    "Freezing": ("freezing.md", "freeze FrozenGraph simplify"),
    "TensorFlow.js": ("tfjs.md", "save_tfjs TfjsModel"),
    "Checking": ("check.md", "check Report Finding Place retarget"),
    "Comparing": ("diff.md", "diff digest Change"),
    "Serving": (
        "serving.md",
        "FeatureSpec make_example read_example predict_request read_response served_signatures "
        "warmup read_records write_records proto_path",
    ),
    "Messages": (
        "messages.md",
        "MessageLite Arena AttrValue FunctionDef FunctionDefLibrary FunctionSpec GraphDef "
        "MetaGraphDef NameAttrList NodeDef OpDef OpList SavedModel SignatureDef StructuredValue "
        "TensorProto TensorShapeProto messages",
    ),
    "Streams": (
        "messages.md#bytes",
        "CodedInputStream CodedOutputStream ZeroCopyInputStream ZeroCopyOutputStream "
        "ArrayInputStream ArrayOutputStream StringOutputStream FileInputStream FileOutputStream "
        "LimitingInputStream",
    ),
    "Pointers": ("porting.md#pointer", "Pointer"),
    "Data types": (
        "tensors.md#datatype",
        "DataType as_data_type DataTypeString DataType_Name DataType_Parse DataTypeVector "
        "IsValidDataType DataTypeToEnum EnumToDataType TensorShape",
    ),
    "Tensors": ("tensors.md", "to_numpy from_numpy"),
    "Strings": (
        "tstring.md",
        "TF_TString TF_TString_Type TF_TString_Small TF_TString_Large TF_TString_Offset "
        "TF_TString_View TF_TString_Raw BytePointer",
    ),
    "Ops and nodes": (
        "ops.md",
        "OpRegistry NodeDefBuilder ValidateNodeDef node_types node_attrs with_default_attrs "
        "without_default_attrs to_attr_value from_attr_value FunctionRef AttrPlaceholder "
        "parse_input parse_function_input",
    ),
    "Functions": ("functions.md", "FunctionLibrary InstantiateFunction InstantiationResult"),
    "Building functions": (
        "building-functions.md",
        "trace raw_ops cond while_loop map_fn CompositeValue FunctionBuilder graph_to_function",
    ),
    "Limits and errors": (
        "limits.md",
        "limits Error AlreadyExistsError DataLossError DecodeError FailedPreconditionError "
        "InternalError InvalidArgumentError MissingFileError NotFoundError OutOfRangeError "
        "ReadOnlyError ResourceExhaustedError UnavailableError UnimplementedError WrongTypeError",
    ),
    "C extensions": ("native.md", "NATIVE"),
}

# tfmsg makes these, so their constructors are its own affair.
RESULTS = [
    "Edit",
    "FrozenGraph",
    "Function",
    "Map",
    "Model",
    "Node",
    "RepeatedField",
    "Trace",
    "Value",
    "Variables",
    "Visit",
]


def is_ours(value: object) -> bool:
    return getattr(value, "__module__", "").startswith("tfmsg")


def own_members(cls: type) -> dict[str, Any]:
    """Return the members that users meet in this class: those that no public base class has."""
    public = [getattr(tfmsg, name) for name in dir(tfmsg)]
    inherited = {base for other in cls.__mro__[1:] if other in public for base in other.__mro__}
    own = [base for base in reversed(cls.__mro__) if is_ours(base) and base not in inherited]
    fields = {name: None for base in own for name in inspect.get_annotations(base)}
    return fields | {name: value for base in own for name, value in vars(base).items()}
