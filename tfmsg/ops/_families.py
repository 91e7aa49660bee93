"""Named sets of related ops, shared by shape rules, kernels, FLOP counts, passes and checks.

A set of ops that matters to only one rule is defined next to that rule instead.
"""

import re

from tfmsg.schema import pb


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


# A graph's inputs and outputs.
PLACEHOLDER_OPS = frozenset({"Placeholder", "PlaceholderV2"})
INPUT_OPS = PLACEHOLDER_OPS | {"PlaceholderWithDefault"}
PIPELINE_OPS = frozenset(
    {"IteratorGetNext", "IteratorGetNextSync"}
    | {f"QueueDequeue{how}{v}" for how in ("", "Many", "UpTo") for v in ("", "V2")}
)
"""Ops that return the next element of an input pipeline."""
ARG_OPS = frozenset({"_Arg", "_DeviceArg"})
RETURN_OPS = frozenset({"_Retval", "_DeviceRetval"})
IDENTITY_OPS = frozenset({"Identity", "IdentityN"})
SHAPE_OPS = frozenset({"Rank", "Shape", "ShapeN", "Size", "VariableShape"})
"""Ops that read only the shape of their input, and not its values."""

# Ops that run functions.
CALL_OPS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
CALL_SCOPE = re.compile(r"(Stateful)?PartitionedCall(_\d+)?")
"""The name that TensorFlow gives a call, which inlining makes a scope."""
BRANCH_OPS = frozenset({"If", "StatelessIf", "Case", "StatelessCase", "XlaIf"})
LOOP_OPS = frozenset({"While", "StatelessWhile", "For", "XlaWhile"})
XLA_MODULE_OP = "XlaCallModule"
"""The op that holds a whole function in StableHLO, as JAX exports it."""
CONTROL_FLOW_OPS = BRANCH_OPS | LOOP_OPS
CALLING_OPS = CALL_OPS | CONTROL_FLOW_OPS
PYTHON_OPS = _ops("EagerPyFunc PyFunc PyFuncStateless")
"""Ops that call back into the Python process that made the graph."""
GRAPH_ONLY_OPS = _ops("AccumulateNV2 ParallelConcat")
"""Ops without a kernel. TensorFlow replaces them, but not always inside a function."""
STATEFUL_FORMS = {
    "PartitionedCall": "StatefulPartitionedCall",
    "StatelessCase": "Case",
    "StatelessIf": "If",
    "StatelessWhile": "While",
}

# The ops from which TensorFlow 1 builds its loops and branches.
ENTER_OPS = frozenset({"Enter", "RefEnter"})
EXIT_OPS = frozenset({"Exit", "RefExit"})
SWITCH_OPS = frozenset({"Switch", "RefSwitch", "_SwitchN"})
MERGE_OPS = frozenset({"Merge", "RefMerge"})
BACK_EDGE_OPS = frozenset({"NextIteration", "RefNextIteration"})
FLOW_OPS = ENTER_OPS | SWITCH_OPS
"""Ops whose consumers are inside a loop's frame, or on a branch that may not run."""
OLD_CONTROL_FLOW_OPS = FLOW_OPS | EXIT_OPS | MERGE_OPS | BACK_EDGE_OPS | {"LoopCond"}

# Variables and tables.
VARIABLE_OPS = frozenset({"VarHandleOp", "Variable", "VariableV2"})
VALUE_READ_OPS = _ops("ReadVariableOp ResourceGather ResourceGatherNd")
"""Ops that return a variable's value, or a part of it."""
VARIABLE_READ_OPS = VALUE_READ_OPS | _ops(
    "DisableCopyOnRead IsVariableInitialized VarIsInitializedOp VariableShape"
)
"""Ops that take a variable and do not change it."""
OPTIMIZER_STEP = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]\w*")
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
"""Ops that set the whole content of a table."""
TABLE_INSERT_OPS = frozenset({"LookupTableInsert", "LookupTableInsertV2"})
TABLE_READ_OPS = frozenset(
    f"LookupTable{action}{version}"
    for action in ("Export", "Find", "Size")
    for version in ("", "V2")
)
ASSIGN_OPS = frozenset({"Assign", "AssignVariableOp"})
RESTORE_OPS = frozenset({"Restore", "RestoreSlice", "RestoreV2"})
TABLE_WRITE_OPS = TABLE_FILL_OPS | {
    *("InitializeTableFromDataset", "LookupTableInsert", "LookupTableInsertV2"),
    "LookupTableRemoveV2",
}

# Files and queues. Each pattern matches the start of an op's name, and so all of its versions.
READS_FILES = re.compile(
    "(Experimental)?(CSV|FixedLengthRecord|LMDB|Load|Sql|TextLine|TFRecord)Dataset"
    "|(Experimental)?MatchingFiles|(DTensor)?Restore|(List)?SnapshotChunk|ReadFile|ReaderRead"
    "|GenerateVocabRemapping|InitializeTableFromTextFile|LoadAndRemapMatrix|RecordInput"
)
WRITES_FILES = re.compile(
    "(Distributed)?Save|(Experimental)?DatasetToTFRecord|MergeV2Checkpoints|SnapshotDataset"
    "|Write|CreateSummary|ImportEvent|DumpTensor|CalibrationStatisticsSaver"
)
CHANGES_QUEUE = re.compile("Queue(Enqueue|Dequeue|Close)|(Ordered)?(Map)?(Stage|Unstage)(?!Size)")
PARSE_OPS = _ops("ParseExample ParseExampleV2 ParseSingleExample")

# The sets below are of ops that pass on, rearrange or create tensors, with no arithmetic.
CHECK_OPS = frozenset({"CheckNumerics", "CheckNumericsV2", "EnsureShape"})
"""Ops that return their input unchanged, or fail if it does not pass their check."""
UNIFORM_OPS = frozenset({"RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2"})
"""Ops that draw random floats in [0, 1). Their first input is the shape."""
GRADIENT_BARRIER_OPS = _ops("PreventGradient StopGradient")
PASSING_OPS = GRADIENT_BARRIER_OPS | _ops("""
    CheckNumerics CheckNumericsV2 CheckPinned Copy CopyHost CopyToMesh DebugGradientIdentity
    DebugGradientRefIdentity DebugIdentity DebugIdentityV2 DebugIdentityV3 DeepCopy GuaranteeConst
    Identity Print RefIdentity Relayout RelayoutLike Snapshot XlaSharding""")
"""Ops whose only output has the value of their first input."""
JOINING_OPS = _ops("Concat ConcatV2 Pack")
PAD_OPS = _ops("MirrorPad Pad PadV2")
SLICE_OPS = _ops("Slice StridedSlice")
SPLIT_OPS = _ops("Split SplitV Unpack")
LOOKUP_OPS = _ops("Gather GatherV2 ResourceGather")
HANDLE_OPS = VARIABLE_OPS | HASH_TABLE_OPS | {"Const", "Placeholder"}
"""Ops without inputs whose output is the same each time that they run."""
RESHAPE_OPS = frozenset({"ExpandDims", "Reshape", "Squeeze"})
IN_PLACE_OPS = frozenset({"InplaceAdd", "InplaceSub", "InplaceUpdate", "_ParallelConcatUpdate"})
"""Ops that overwrite their first input, although they are not marked stateful."""


# Elementwise ops.
ACTIVATION_OPS = _ops("Elu LeakyRelu Relu Relu6 Selu Sigmoid Softplus Softsign Tanh")
UNARY_MATH_OPS = ACTIVATION_OPS | _ops("""
    Abs Acos Acosh Angle Asin Asinh Atan Atanh Ceil Cos Cosh Digamma Erf Erfc Erfinv Exp Expm1 Floor
    Inv IsFinite IsInf IsNan Lgamma Log Log1p Neg Reciprocal Rint Round Rsqrt Sign Sin Sinh Sqrt
    Square Tan""")
UNARY_OPS = UNARY_MATH_OPS | _ops("""
    BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e
    BesselY0 BesselY1 Bucketize Cast ComplexAbs Conj Dawsn Expint FresnelCos FresnelSin Imag Invert
    LogicalNot Ndtri PopulationCount Real Spence""")
ADD_OPS = _ops("Add AddV2")
COMPARISON_OPS = _ops("Equal Greater GreaterEqual Less LessEqual NotEqual")
BINARY_MATH_OPS = (
    ADD_OPS
    | COMPARISON_OPS
    | _ops("""
    Atan2 Div DivNoNan FloorDiv FloorMod Maximum Minimum Mod Mul MulNoNan Pow RealDiv
    SquaredDifference Sub TruncateDiv TruncateMod Xdivy Xlog1py Xlogy""")
)
BINARY_OPS = BINARY_MATH_OPS | _ops("""
    BitwiseAnd BitwiseOr BitwiseXor Complex Igamma IgammaGradA Igammac LeftShift LogicalAnd
    LogicalOr NextAfter Polygamma RandomGammaGrad RightShift UniformQuantizedAdd Zeta""")
BROADCASTING_OPS = BINARY_OPS | {"SelectV2"}
COMMUTATIVE_OPS = _ops("AddV2 Equal LogicalAnd LogicalOr Mul NotEqual")
"""Ops whose two inputs can be swapped. Add is left out, because it also joins strings."""
STEP_OPS = COMPARISON_OPS | _ops(
    "Cast Ceil Floor FloorDiv FloorMod Mod Rint Round Sign TruncateDiv"
)
"""Discontinuous ops, whose result can jump when an input changes in its last bit."""
SAME_SHAPE_OPS = UNARY_OPS | _ops("CheckNumerics Identity LogSoftmax Snapshot Softmax StopGradient")
"""Common ops whose one output has the shape of their one input."""

# The sets below are of reduction ops, and of ops that implement a whole network layer.
REDUCTION_OPS = _ops("All Any Max Mean Min Prod Sum")
CUDNN_RNN_OPS = _ops("CudnnRNN CudnnRNNV2 CudnnRNNV3")
BATCH_NORM_OPS = _ops("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")

VIEW_OPS = frozenset(
    {
        *(*IDENTITY_OPS, *FLOW_OPS, *MERGE_OPS, *EXIT_OPS, *BACK_EDGE_OPS),
        *(*CHECK_OPS, *RESHAPE_OPS, *IN_PLACE_OPS, *GRADIENT_BARRIER_OPS, *SLICE_OPS, *SPLIT_OPS),
        *("Bitcast", "DebugGradientIdentity", "GuaranteeConst", "PlaceholderWithDefault", "Print"),
        # These ops forward their input's buffer when they are no-ops, like a Cast to the same type.
        *(*PAD_OPS, *REDUCTION_OPS, "AddN", "BroadcastTo", "Cast", "ConjugateTranspose", "Pack"),
        *("ReverseV2", "Tile", "Transpose"),
    }
)
"""Ops whose output may share its memory with an input."""

# Ops that are marked stateful, but have no effect that another op can observe.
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
    # A position past the last arg belongs to that arg, which is then a list.
    return bool(args) and args[min(position, len(args) - 1)].is_ref


def writes_variable(op: str, *, is_ref: bool) -> bool:
    """Return whether the op is known to change a variable that it takes, by reference or handle."""
    if is_ref:
        return op not in VARIABLE_READ_OPS and not op.startswith("Ref")
    return op.startswith(_WRITE_PREFIXES)


def knows_scalars(producer: int) -> bool:
    """Return whether a Placeholder's empty shape means a scalar in this GraphDef version."""
    return producer >= FIRST_WITH_SCALAR_SHAPES


def declared_shape(node: pb.NodeDef, producer: int) -> pb.TensorShapeProto | None:
    """Return the output shape in the attrs of a Const, an input node or a TF1 variable, or None."""
    op, attrs = node.op, node.attr
    if op == "Const" and "value" in attrs:
        return attrs["value"].tensor.tensor_shape
    if (op not in INPUT_OPS and op not in ("Variable", "VariableV2")) or "shape" not in attrs:
        return None
    shape = attrs["shape"].shape
    is_ambiguous = op == "Variable" or (op == "Placeholder" and not knows_scalars(producer))
    return None if is_ambiguous and not shape.dim else shape
