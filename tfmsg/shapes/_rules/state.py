"""Variables, checkpoints and lookup tables."""

from tfmsg.graph import require_op
from tfmsg.shapes._facts import Fact, Resource, holding
from tfmsg.shapes._operands import Operands, Outputs, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._rules.indexing import gathered, gathered_nd
from tfmsg.shapes._rules.sources import shape_as_tensor
from tfmsg.shapes._sizes import Shape, Size, concatenate


def held_shapes(n: Operands) -> tuple[Shape, ...]:
    """Return the shapes stored in the resource that the first input refers to, if known."""
    content = n.inputs[0].content
    return content.shapes if isinstance(content, Resource) else ()


def _held(n: Operands, position: int = 0) -> Shape:
    shapes = held_shapes(n)
    return shapes[position] if position < len(shapes) else None


@rule("VarHandleOp")
def _variable(n: Operands) -> Fact:
    return holding(Resource(n.node, (n.shape_attr("shape"),)))


@rule("ReadVariableOp")
def _read(n: Operands) -> Shape:
    return _held(n)


@rule("VariableShape")
def _variable_shape(n: Operands) -> Fact:
    return shape_as_tensor(n, _held(n))


@rule("ResourceGather")
def _gather(n: Operands) -> Shape:
    return gathered(n, _held(n), 0)


@rule("ResourceGatherNd")
def _gather_nd(n: Operands) -> Shape:
    return gathered_nd(n, _held(n))


@rule("AssignAddVariableOp AssignSubVariableOp AssignVariableOp")
def _assign_resource(n: Operands) -> Outputs:
    n.alike(n.inputs[1:], _held(n))
    return []


@rule("Assign AssignAdd AssignSub")
def _assign(n: Operands) -> Outputs:
    if n.node.op == "Assign" and not n.flag("validate_shape"):
        return n.alike(n.inputs[1:])  # The variable takes the shape of the new value.
    return n.alike(n.inputs)


_TENSORS_OF_OPTIMIZERS = {"accum", "accum_update", "delta", "grad", "linear", "m", "mg", "mom"}
_TENSORS_OF_OPTIMIZERS |= {"gradient_accumulator", "gradient_squared_accumulator", "ms", "v", "var"}
_OPTIMIZERS = """
    AdaMax Adadelta Adagrad AdagradDA AdagradV2 Adam AddSign CenteredRMSProp Ftrl FtrlV2
    GradientDescent Momentum PowerSign ProximalAdagrad ProximalGradientDescent
    RMSProp"""


@rule("ResourceApplyKerasMomentum")
@rule(" ".join(f"Apply{name} ResourceApply{name}" for name in _OPTIMIZERS.split()))
def _optimize(n: Operands) -> Outputs:
    """Infer an optimizer op such as ApplyAdam.

    The variable, its slots and the gradient must have one shape. All other inputs must be scalars.
    """
    op = require_op(n.node.graph, n.node.op)
    tensors = []
    for index, arg in enumerate(op.input_arg):
        if arg.name not in _TENSORS_OF_OPTIMIZERS:
            n.ranked(index, 0)
        elif arg.type_attr:
            tensors.append(n.inputs[index])
    shape = n.alike(tensors, _held(n))
    return [shape] * len(op.output_arg)


@rule("RestoreV2 SaveV2")
def _checkpoint(n: Operands) -> Outputs:
    count = len(n.attr("dtypes").list.type)
    n.ranked(0, 0)
    n.alike(n.inputs[1:3], (count,))
    constant = n.inputs[2].constant
    if n.node.op == "SaveV2" or constant is None:
        return []
    return [_slice_shape(text) for text in constant.proto.attr["value"].tensor.string_val[:count]]


def _slice_shape(text: bytes) -> Shape:
    """Return the shape of a part of a variable, which is written like `10 4 0,5:-`."""
    if not text:
        return None
    *sizes, parts = text.split()
    pairs = zip(sizes, parts.split(b":"), strict=True)
    return tuple(int(size if part == b"-" else part.split(b",")[1]) for size, part in pairs)


@rule("""
    AnonymousHashTable AnonymousMutableDenseHashTable AnonymousMutableHashTable
    AnonymousMutableHashTableOfTensors HashTableV2 MutableDenseHashTableV2
    MutableHashTableOfTensorsV2 MutableHashTableV2""")
def _table(n: Operands) -> Fact:
    key = n.shape(0) if n.inputs else ()
    return holding(Resource(n.node, (key, n.shape_attr("value_shape", ()))))


@rule("LookupTableFindV2")
def _find(n: Operands) -> Shape:
    keys = n.dims(1)
    key = _held(n)
    value = _held(n, 1)
    return None if key is None else concatenate(keys[: len(keys) - len(key)], value)


@rule("LookupTableExportV2")
def _export(n: Operands) -> Outputs:
    content = n.inputs[0].content
    count = (Size(),)
    # Leave the shapes unknown for a MutableDenseHashTable, which exports even scalar keys and
    # values as matrix rows, and for a table whose node is unknown.
    if not (content and content.node) or "Dense" in content.node.op:
        return []
    return [concatenate(count, shape) for shape in held_shapes(n)]


patterns(
    {
        "[S] -> [S]": """
            DestroyTemporaryVariable ScatterAdd ScatterDiv ScatterMax ScatterMin
            ScatterMul ScatterNdAdd ScatterNdSub ScatterNdUpdate ScatterSub ScatterUpdate
            SparseApplyProximalGradientDescent""",
        "[S] [S] -> [S]": """
            SparseApplyAdadelta SparseApplyAdagrad SparseApplyAdagradDA SparseApplyAdagradV2
            SparseApplyCenteredRMSProp SparseApplyFtrl SparseApplyFtrlV2 SparseApplyMomentum
            SparseApplyProximalAdagrad SparseApplyRMSProp""",
        "-> []": """
            AccumulatorNumAccumulated BoostedTreesEnsembleResourceHandleOp
            BoostedTreesQuantileStreamResourceHandleOp CountUpTo IsVariableInitialized
            LookupTableSize LookupTableSizeV2 MutexLock MutexV2 ResourceAccumulatorNumAccumulated
            ResourceCountUpTo VarIsInitializedOp""",
        "-> [2]": "HashTable MutableDenseHashTable MutableHashTable MutableHashTableOfTensors",
        "-> _": "LookupTableFind ParseTensor Restore RestoreSlice",
    }
)
