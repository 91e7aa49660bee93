"""The families of ops that passes treat alike, and which ops change state."""

from tfmsg.schema import pb

PLACEHOLDER_OPS = frozenset({"Placeholder", "PlaceholderV2"})
INPUT_OPS = PLACEHOLDER_OPS | {"PlaceholderWithDefault"}
PIPELINE_OPS = frozenset(
    {"IteratorGetNext", "IteratorGetNextSync"}
    | {f"QueueDequeue{how}{v}" for how in ("", "Many", "UpTo") for v in ("", "V2")}
)
"""These hand out the elements of an input pipeline."""
ARG_OPS = frozenset({"_Arg", "_DeviceArg"})
RETURN_OPS = frozenset({"_Retval", "_DeviceRetval"})
IDENTITY_OPS = frozenset({"Identity", "IdentityN"})
SHAPE_OPS = frozenset({"Rank", "Shape", "ShapeN", "Size", "VariableShape"})
"""These need only the shape of their input."""

# These run functions.
CALL_OPS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
BRANCH_OPS = frozenset({"If", "StatelessIf", "Case", "StatelessCase", "XlaIf"})
LOOP_OPS = frozenset({"While", "StatelessWhile", "For", "XlaWhile"})
CONTROL_FLOW_OPS = BRANCH_OPS | LOOP_OPS
CALLING_OPS = CALL_OPS | CONTROL_FLOW_OPS
STATEFUL_FORMS = {
    "PartitionedCall": "StatefulPartitionedCall",
    "StatelessCase": "Case",
    "StatelessIf": "If",
    "StatelessWhile": "While",
}

# TensorFlow 1 builds its loops and branches from these.
ENTER_OPS = frozenset({"Enter", "RefEnter"})
EXIT_OPS = frozenset({"Exit", "RefExit"})
SWITCH_OPS = frozenset({"Switch", "RefSwitch", "_SwitchN"})
MERGE_OPS = frozenset({"Merge", "RefMerge"})
BACK_EDGE_OPS = frozenset({"NextIteration", "RefNextIteration"})
FLOW_OPS = ENTER_OPS | SWITCH_OPS
"""What follows one of these is in the frame of a loop, or on a branch that may not run."""

VARIABLE_OPS = frozenset({"VarHandleOp", "Variable", "VariableV2"})
VARIABLE_READ_OPS = frozenset(
    {
        "DisableCopyOnRead",
        "IsVariableInitialized",
        "ReadVariableOp",
        "ResourceGather",
        "ResourceGatherNd",
        "VarIsInitializedOp",
        "VariableShape",
    }
)
HASH_TABLE_OPS = frozenset({"HashTable", "HashTableV2"})
TABLE_OPS = HASH_TABLE_OPS | {
    f"Mutable{kind}{version}"
    for kind in ("HashTable", "HashTableOfTensors", "DenseHashTable")
    for version in ("", "V2")
}
TABLE_FILL_OPS = frozenset(
    f"{op}{version}"
    for op in ("InitializeTable", "InitializeTableFromTextFile", "LookupTableImport")
    for version in ("", "V2")
)
"""These give a table all of its content."""
TABLE_WRITE_OPS = TABLE_FILL_OPS | {
    *("InitializeTableFromDataset", "LookupTableInsert", "LookupTableInsertV2"),
    "LookupTableRemoveV2",
}
CHECK_OPS = frozenset({"CheckNumerics", "CheckNumericsV2", "EnsureShape"})
"""These pass their input on, or fail."""
HANDLE_OPS = VARIABLE_OPS | HASH_TABLE_OPS | {"Const", "Placeholder"}
"""Without inputs, these give the same result whenever they run."""
RESHAPE_OPS = frozenset({"ExpandDims", "Reshape", "Squeeze"})
IN_PLACE_OPS = frozenset({"InplaceAdd", "InplaceSub", "InplaceUpdate", "_ParallelConcatUpdate"})
"""These overwrite their first input, although they are not marked stateful."""
VIEW_OPS = frozenset(
    {
        *(*IDENTITY_OPS, *FLOW_OPS, *MERGE_OPS, *EXIT_OPS, *BACK_EDGE_OPS),
        *(*CHECK_OPS, *RESHAPE_OPS, *IN_PLACE_OPS),
        *("Bitcast", "DebugGradientIdentity", "GuaranteeConst", "PlaceholderWithDefault"),
        *("PreventGradient", "Print", "StopGradient"),
        *("Slice", "Split", "SplitV", "StridedSlice", "Unpack"),
        # These copy nothing when they have nothing to do, as for a Cast to the same type.
        *("AddN", "BroadcastTo", "Cast", "ConjugateTranspose", "MirrorPad", "Pack", "Pad", "PadV2"),
        *("ReverseV2", "Tile", "Transpose", "All", "Any", "Max", "Mean", "Min", "Prod", "Sum"),
    }
)
"""An output of these may be the memory of an input."""

ACTIVATION_OPS = frozenset(
    {"Elu", "LeakyRelu", "Relu", "Relu6", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh"}
)
SAME_SHAPE_OPS = ACTIVATION_OPS | {
    *("Abs", "Cast", "Cos", "Erf", "Exp", "Floor", "Log", "Neg", "Rsqrt", "Sin", "Sqrt", "Square"),
    *("CheckNumerics", "Identity", "LogSoftmax", "Snapshot", "Softmax", "StopGradient"),
}
"""Common ops whose one output has the shape of their first input."""

# Stateful, but no other op can tell that they ran.
_OBSERVER_OPS = (HANDLE_OPS | VARIABLE_READ_OPS) - {"DisableCopyOnRead"} | {
    "LookupTableFindV2",
    "LookupTableSizeV2",
    "Multinomial",
    "RandomStandardNormal",
    "RandomUniform",
    "RandomUniformInt",
    "TruncatedNormal",
}

_WRITE_PREFIXES = (
    *("Assign", "ResourceScatter", "ResourceApply", "ResourceSparseApply", "Rng", "Stateful"),
    *("ResourceStridedSliceAssign", "ResourceCountUpTo", "DestroyResourceOp"),
)

FIRST_WITH_SCALAR_SHAPES = 22


def has_effect(op: pb.OpDef | None) -> bool:
    """Return whether running the op may change something. An unknown op (None) may."""
    if op is None:
        return True
    # Ops that write through a reference are not marked stateful.
    is_stateful = op.is_stateful or any(arg.is_ref for arg in op.input_arg)
    return is_stateful and op.name not in _OBSERVER_OPS


def takes_reference(op: pb.OpDef | None, position: int) -> bool:
    """Return whether the input is a reference to a variable, and not just the variable's value."""
    args = op.input_arg if op else ()
    return bool(args) and args[min(position, len(args) - 1)].is_ref  # Lists of them come last.


def writes_variable(op: str, *, is_ref: bool) -> bool:
    """Return whether the op is known to change a variable that it takes, by reference or handle."""
    if is_ref:
        return op not in VARIABLE_READ_OPS and not op.startswith("Ref")
    return op.startswith(_WRITE_PREFIXES)


def knows_scalars(producer: int) -> bool:
    """Return whether a Placeholder's empty shape means a scalar in this GraphDef version."""
    return producer >= FIRST_WITH_SCALAR_SHAPES


def declared_shape(node: pb.NodeDef, producer: int) -> pb.TensorShapeProto | None:
    """Return the output shape that a constant, an input or a reference variable states itself."""
    op, attrs = node.op, node.attr
    if op == "Const" and "value" in attrs:
        return attrs["value"].tensor.tensor_shape
    if (op not in INPUT_OPS and op not in ("Variable", "VariableV2")) or "shape" not in attrs:
        return None
    shape = attrs["shape"].shape
    is_ambiguous = op == "Variable" or (op == "Placeholder" and not knows_scalars(producer))
    return None if is_ambiguous and not shape.dim else shape
