"""The families of ops that passes treat specially, and which ops change something."""

from tfmsg.ops import OpRegistry

CALL_OPS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
VARIABLE_OPS = frozenset({"VarHandleOp", "Variable", "VariableV2"})

BACK_EDGE_OPS = frozenset({"NextIteration", "RefNextIteration"})
ENTER_OPS = frozenset({"Enter", "RefEnter"})
EXIT_OPS = frozenset({"Exit", "RefExit"})
FLOW_OPS = ENTER_OPS | {"Switch", "RefSwitch", "_SwitchN"}
"""With these, TensorFlow 1 puts nodes in the frame of a loop or on a branch that may be dead."""

HANDLE_OPS = VARIABLE_OPS | {"Const", "Placeholder", "HashTable", "HashTableV2"}
"""Without inputs, these give the same whenever they run."""

# Stateful, but no other op can tell that they ran.
_OBSERVERS = HANDLE_OPS | {
    "LookupTableFindV2",
    "LookupTableSizeV2",
    "Multinomial",
    "RandomStandardNormal",
    "RandomUniform",
    "RandomUniformInt",
    "ReadVariableOp",
    "ResourceGather",
    "ResourceGatherNd",
    "TruncatedNormal",
    "VarIsInitializedOp",
    "VariableShape",
}


def has_effect(op: str, ops: OpRegistry) -> bool:
    """An unknown op may have one. Ops that write through a reference are not marked stateful."""
    if op in _OBSERVERS:
        return False
    if op not in ops:
        return True
    signature = ops.lookup(op)
    return signature.is_stateful or any(arg.is_ref for arg in signature.input_arg)
