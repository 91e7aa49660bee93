# Generated from protos/ by `make protos`. Do not edit.

from collections.abc import Iterable, Mapping

from google.protobuf.internal import containers
from google.protobuf.message import Message

class Any(Message):
    type_url: str
    value: bytes
    def __init__(self, *, type_url: str | None = ..., value: bytes | None = ...) -> None: ...

class BoolValue(Message):
    value: bool
    def __init__(self, *, value: bool | None = ...) -> None: ...

class TensorShapeProto(Message):
    class Dim(Message):
        size: int
        name: str
        def __init__(self, *, size: int | None = ..., name: str | None = ...) -> None: ...

    dim: containers.RepeatedCompositeFieldContainer[TensorShapeProto.Dim]
    unknown_rank: bool
    def __init__(
        self, *, dim: Iterable[TensorShapeProto.Dim] | None = ..., unknown_rank: bool | None = ...
    ) -> None: ...

class SerializedDType(Message):
    datatype: int
    def __init__(self, *, datatype: int | None = ...) -> None: ...

class ResourceHandleProto(Message):
    class DtypeAndShape(Message):
        dtype: int
        shape: TensorShapeProto
        def __init__(
            self, *, dtype: int | None = ..., shape: TensorShapeProto | None = ...
        ) -> None: ...

    device: str
    container: str
    name: str
    hash_code: int
    maybe_type_name: str
    dtypes_and_shapes: containers.RepeatedCompositeFieldContainer[ResourceHandleProto.DtypeAndShape]
    def __init__(
        self,
        *,
        device: str | None = ...,
        container: str | None = ...,
        name: str | None = ...,
        hash_code: int | None = ...,
        maybe_type_name: str | None = ...,
        dtypes_and_shapes: Iterable[ResourceHandleProto.DtypeAndShape] | None = ...,
    ) -> None: ...

class TensorProto(Message):
    dtype: int
    tensor_shape: TensorShapeProto
    version_number: int
    tensor_content: bytes
    half_val: containers.RepeatedScalarFieldContainer[int]
    float_val: containers.RepeatedScalarFieldContainer[float]
    double_val: containers.RepeatedScalarFieldContainer[float]
    int_val: containers.RepeatedScalarFieldContainer[int]
    string_val: containers.RepeatedScalarFieldContainer[bytes]
    scomplex_val: containers.RepeatedScalarFieldContainer[float]
    int64_val: containers.RepeatedScalarFieldContainer[int]
    bool_val: containers.RepeatedScalarFieldContainer[bool]
    dcomplex_val: containers.RepeatedScalarFieldContainer[float]
    resource_handle_val: containers.RepeatedCompositeFieldContainer[ResourceHandleProto]
    variant_val: containers.RepeatedCompositeFieldContainer[VariantTensorDataProto]
    uint32_val: containers.RepeatedScalarFieldContainer[int]
    uint64_val: containers.RepeatedScalarFieldContainer[int]
    float8_val: bytes
    def __init__(
        self,
        *,
        dtype: int | None = ...,
        tensor_shape: TensorShapeProto | None = ...,
        version_number: int | None = ...,
        tensor_content: bytes | None = ...,
        half_val: Iterable[int] | None = ...,
        float_val: Iterable[float] | None = ...,
        double_val: Iterable[float] | None = ...,
        int_val: Iterable[int] | None = ...,
        string_val: Iterable[bytes] | None = ...,
        scomplex_val: Iterable[float] | None = ...,
        int64_val: Iterable[int] | None = ...,
        bool_val: Iterable[bool] | None = ...,
        dcomplex_val: Iterable[float] | None = ...,
        resource_handle_val: Iterable[ResourceHandleProto] | None = ...,
        variant_val: Iterable[VariantTensorDataProto] | None = ...,
        uint32_val: Iterable[int] | None = ...,
        uint64_val: Iterable[int] | None = ...,
        float8_val: bytes | None = ...,
    ) -> None: ...

class VariantTensorDataProto(Message):
    type_name: str
    metadata: bytes
    tensors: containers.RepeatedCompositeFieldContainer[TensorProto]
    def __init__(
        self,
        *,
        type_name: str | None = ...,
        metadata: bytes | None = ...,
        tensors: Iterable[TensorProto] | None = ...,
    ) -> None: ...

class AttrValue(Message):
    class ListValue(Message):
        s: containers.RepeatedScalarFieldContainer[bytes]
        i: containers.RepeatedScalarFieldContainer[int]
        f: containers.RepeatedScalarFieldContainer[float]
        b: containers.RepeatedScalarFieldContainer[bool]
        type: containers.RepeatedScalarFieldContainer[int]
        shape: containers.RepeatedCompositeFieldContainer[TensorShapeProto]
        tensor: containers.RepeatedCompositeFieldContainer[TensorProto]
        func: containers.RepeatedCompositeFieldContainer[NameAttrList]
        def __init__(
            self,
            *,
            s: Iterable[bytes] | None = ...,
            i: Iterable[int] | None = ...,
            f: Iterable[float] | None = ...,
            b: Iterable[bool] | None = ...,
            type: Iterable[int] | None = ...,
            shape: Iterable[TensorShapeProto] | None = ...,
            tensor: Iterable[TensorProto] | None = ...,
            func: Iterable[NameAttrList] | None = ...,
        ) -> None: ...

    s: bytes
    i: int
    f: float
    b: bool
    type: int
    shape: TensorShapeProto
    tensor: TensorProto
    list: AttrValue.ListValue
    func: NameAttrList
    placeholder: str
    def __init__(
        self,
        *,
        s: bytes | None = ...,
        i: int | None = ...,
        f: float | None = ...,
        b: bool | None = ...,
        type: int | None = ...,
        shape: TensorShapeProto | None = ...,
        tensor: TensorProto | None = ...,
        list: AttrValue.ListValue | None = ...,
        func: NameAttrList | None = ...,
        placeholder: str | None = ...,
    ) -> None: ...

class NameAttrList(Message):
    name: str
    attr: containers.MessageMap[str, AttrValue]
    def __init__(
        self, *, name: str | None = ..., attr: Mapping[str, AttrValue] | None = ...
    ) -> None: ...

class FullTypeDef(Message):
    type_id: int
    args: containers.RepeatedCompositeFieldContainer[FullTypeDef]
    s: str
    i: int
    def __init__(
        self,
        *,
        type_id: int | None = ...,
        args: Iterable[FullTypeDef] | None = ...,
        s: str | None = ...,
        i: int | None = ...,
    ) -> None: ...

class NodeDef(Message):
    class ExperimentalDebugInfo(Message):
        original_node_names: containers.RepeatedScalarFieldContainer[str]
        original_func_names: containers.RepeatedScalarFieldContainer[str]
        def __init__(
            self,
            *,
            original_node_names: Iterable[str] | None = ...,
            original_func_names: Iterable[str] | None = ...,
        ) -> None: ...

    name: str
    op: str
    input: containers.RepeatedScalarFieldContainer[str]
    device: str
    attr: containers.MessageMap[str, AttrValue]
    experimental_debug_info: NodeDef.ExperimentalDebugInfo
    experimental_type: FullTypeDef
    def __init__(
        self,
        *,
        name: str | None = ...,
        op: str | None = ...,
        input: Iterable[str] | None = ...,
        device: str | None = ...,
        attr: Mapping[str, AttrValue] | None = ...,
        experimental_debug_info: NodeDef.ExperimentalDebugInfo | None = ...,
        experimental_type: FullTypeDef | None = ...,
    ) -> None: ...

class OpDef(Message):
    class ArgDef(Message):
        name: str
        description: str
        type: int
        type_attr: str
        number_attr: str
        type_list_attr: str
        handle_data: containers.RepeatedCompositeFieldContainer[ResourceHandleProto.DtypeAndShape]
        is_ref: bool
        experimental_full_type: FullTypeDef
        def __init__(
            self,
            *,
            name: str | None = ...,
            description: str | None = ...,
            type: int | None = ...,
            type_attr: str | None = ...,
            number_attr: str | None = ...,
            type_list_attr: str | None = ...,
            handle_data: Iterable[ResourceHandleProto.DtypeAndShape] | None = ...,
            is_ref: bool | None = ...,
            experimental_full_type: FullTypeDef | None = ...,
        ) -> None: ...

    class AttrDef(Message):
        name: str
        type: str
        default_value: AttrValue
        description: str
        has_minimum: bool
        minimum: int
        allowed_values: AttrValue
        def __init__(
            self,
            *,
            name: str | None = ...,
            type: str | None = ...,
            default_value: AttrValue | None = ...,
            description: str | None = ...,
            has_minimum: bool | None = ...,
            minimum: int | None = ...,
            allowed_values: AttrValue | None = ...,
        ) -> None: ...

    name: str
    input_arg: containers.RepeatedCompositeFieldContainer[OpDef.ArgDef]
    output_arg: containers.RepeatedCompositeFieldContainer[OpDef.ArgDef]
    control_output: containers.RepeatedScalarFieldContainer[str]
    attr: containers.RepeatedCompositeFieldContainer[OpDef.AttrDef]
    deprecation: OpDeprecation
    summary: str
    description: str
    is_commutative: bool
    is_aggregate: bool
    is_stateful: bool
    allows_uninitialized_input: bool
    is_distributed_communication: bool
    def __init__(
        self,
        *,
        name: str | None = ...,
        input_arg: Iterable[OpDef.ArgDef] | None = ...,
        output_arg: Iterable[OpDef.ArgDef] | None = ...,
        control_output: Iterable[str] | None = ...,
        attr: Iterable[OpDef.AttrDef] | None = ...,
        deprecation: OpDeprecation | None = ...,
        summary: str | None = ...,
        description: str | None = ...,
        is_commutative: bool | None = ...,
        is_aggregate: bool | None = ...,
        is_stateful: bool | None = ...,
        allows_uninitialized_input: bool | None = ...,
        is_distributed_communication: bool | None = ...,
    ) -> None: ...

class OpDeprecation(Message):
    version: int
    explanation: str
    def __init__(self, *, version: int | None = ..., explanation: str | None = ...) -> None: ...

class OpList(Message):
    op: containers.RepeatedCompositeFieldContainer[OpDef]
    def __init__(self, *, op: Iterable[OpDef] | None = ...) -> None: ...

class FunctionDefLibrary(Message):
    function: containers.RepeatedCompositeFieldContainer[FunctionDef]
    gradient: containers.RepeatedCompositeFieldContainer[GradientDef]
    registered_gradients: containers.RepeatedCompositeFieldContainer[RegisteredGradient]
    def __init__(
        self,
        *,
        function: Iterable[FunctionDef] | None = ...,
        gradient: Iterable[GradientDef] | None = ...,
        registered_gradients: Iterable[RegisteredGradient] | None = ...,
    ) -> None: ...

class FunctionDef(Message):
    class ArgAttrs(Message):
        attr: containers.MessageMap[str, AttrValue]
        def __init__(self, *, attr: Mapping[str, AttrValue] | None = ...) -> None: ...

    signature: OpDef
    attr: containers.MessageMap[str, AttrValue]
    arg_attr: containers.MessageMap[int, FunctionDef.ArgAttrs]
    resource_arg_unique_id: containers.ScalarMap[int, int]
    node_def: containers.RepeatedCompositeFieldContainer[NodeDef]
    ret: containers.ScalarMap[str, str]
    control_ret: containers.ScalarMap[str, str]
    def __init__(
        self,
        *,
        signature: OpDef | None = ...,
        attr: Mapping[str, AttrValue] | None = ...,
        arg_attr: Mapping[int, FunctionDef.ArgAttrs] | None = ...,
        resource_arg_unique_id: Mapping[int, int] | None = ...,
        node_def: Iterable[NodeDef] | None = ...,
        ret: Mapping[str, str] | None = ...,
        control_ret: Mapping[str, str] | None = ...,
    ) -> None: ...

class GradientDef(Message):
    function_name: str
    gradient_func: str
    def __init__(
        self, *, function_name: str | None = ..., gradient_func: str | None = ...
    ) -> None: ...

class RegisteredGradient(Message):
    gradient_func: str
    registered_op_type: str
    def __init__(
        self, *, gradient_func: str | None = ..., registered_op_type: str | None = ...
    ) -> None: ...

class GraphDebugInfo(Message):
    class FileLineCol(Message):
        file_index: int
        line: int
        col: int
        func: str
        code: str
        def __init__(
            self,
            *,
            file_index: int | None = ...,
            line: int | None = ...,
            col: int | None = ...,
            func: str | None = ...,
            code: str | None = ...,
        ) -> None: ...

    class StackTrace(Message):
        file_line_cols: containers.RepeatedCompositeFieldContainer[GraphDebugInfo.FileLineCol]
        frame_id: containers.RepeatedScalarFieldContainer[int]
        def __init__(
            self,
            *,
            file_line_cols: Iterable[GraphDebugInfo.FileLineCol] | None = ...,
            frame_id: Iterable[int] | None = ...,
        ) -> None: ...

    files: containers.RepeatedScalarFieldContainer[str]
    frames_by_id: containers.MessageMap[int, GraphDebugInfo.FileLineCol]
    traces_by_id: containers.MessageMap[int, GraphDebugInfo.StackTrace]
    traces: containers.MessageMap[str, GraphDebugInfo.StackTrace]
    name_to_trace_id: containers.ScalarMap[str, int]
    def __init__(
        self,
        *,
        files: Iterable[str] | None = ...,
        frames_by_id: Mapping[int, GraphDebugInfo.FileLineCol] | None = ...,
        traces_by_id: Mapping[int, GraphDebugInfo.StackTrace] | None = ...,
        traces: Mapping[str, GraphDebugInfo.StackTrace] | None = ...,
        name_to_trace_id: Mapping[str, int] | None = ...,
    ) -> None: ...

class VersionDef(Message):
    producer: int
    min_consumer: int
    bad_consumers: containers.RepeatedScalarFieldContainer[int]
    def __init__(
        self,
        *,
        producer: int | None = ...,
        min_consumer: int | None = ...,
        bad_consumers: Iterable[int] | None = ...,
    ) -> None: ...

class GraphDef(Message):
    node: containers.RepeatedCompositeFieldContainer[NodeDef]
    versions: VersionDef
    version: int
    library: FunctionDefLibrary
    debug_info: GraphDebugInfo
    def __init__(
        self,
        *,
        node: Iterable[NodeDef] | None = ...,
        versions: VersionDef | None = ...,
        version: int | None = ...,
        library: FunctionDefLibrary | None = ...,
        debug_info: GraphDebugInfo | None = ...,
    ) -> None: ...

class TensorSliceProto(Message):
    class Extent(Message):
        start: int
        length: int
        def __init__(self, *, start: int | None = ..., length: int | None = ...) -> None: ...

    extent: containers.RepeatedCompositeFieldContainer[TensorSliceProto.Extent]
    def __init__(self, *, extent: Iterable[TensorSliceProto.Extent] | None = ...) -> None: ...

class VariableDef(Message):
    variable_name: str
    initial_value_name: str
    initializer_name: str
    snapshot_name: str
    save_slice_info_def: SaveSliceInfoDef
    is_resource: bool
    trainable: bool
    synchronization: int
    aggregation: int
    def __init__(
        self,
        *,
        variable_name: str | None = ...,
        initial_value_name: str | None = ...,
        initializer_name: str | None = ...,
        snapshot_name: str | None = ...,
        save_slice_info_def: SaveSliceInfoDef | None = ...,
        is_resource: bool | None = ...,
        trainable: bool | None = ...,
        synchronization: int | None = ...,
        aggregation: int | None = ...,
    ) -> None: ...

class SaveSliceInfoDef(Message):
    full_name: str
    full_shape: containers.RepeatedScalarFieldContainer[int]
    var_offset: containers.RepeatedScalarFieldContainer[int]
    var_shape: containers.RepeatedScalarFieldContainer[int]
    def __init__(
        self,
        *,
        full_name: str | None = ...,
        full_shape: Iterable[int] | None = ...,
        var_offset: Iterable[int] | None = ...,
        var_shape: Iterable[int] | None = ...,
    ) -> None: ...

class ValuesDef(Message):
    values: containers.RepeatedScalarFieldContainer[str]
    external_values: containers.ScalarMap[str, str]
    def __init__(
        self, *, values: Iterable[str] | None = ..., external_values: Mapping[str, str] | None = ...
    ) -> None: ...

class ControlFlowContextDef(Message):
    cond_ctxt: CondContextDef
    while_ctxt: WhileContextDef
    def __init__(
        self, *, cond_ctxt: CondContextDef | None = ..., while_ctxt: WhileContextDef | None = ...
    ) -> None: ...

class CondContextDef(Message):
    context_name: str
    pred_name: str
    pivot_name: str
    branch: int
    values_def: ValuesDef
    nested_contexts: containers.RepeatedCompositeFieldContainer[ControlFlowContextDef]
    def __init__(
        self,
        *,
        context_name: str | None = ...,
        pred_name: str | None = ...,
        pivot_name: str | None = ...,
        branch: int | None = ...,
        values_def: ValuesDef | None = ...,
        nested_contexts: Iterable[ControlFlowContextDef] | None = ...,
    ) -> None: ...

class WhileContextDef(Message):
    context_name: str
    parallel_iterations: int
    back_prop: bool
    swap_memory: bool
    pivot_name: str
    pivot_for_pred_name: str
    pivot_for_body_name: str
    loop_exit_names: containers.RepeatedScalarFieldContainer[str]
    loop_enter_names: containers.RepeatedScalarFieldContainer[str]
    values_def: ValuesDef
    maximum_iterations_name: str
    nested_contexts: containers.RepeatedCompositeFieldContainer[ControlFlowContextDef]
    def __init__(
        self,
        *,
        context_name: str | None = ...,
        parallel_iterations: int | None = ...,
        back_prop: bool | None = ...,
        swap_memory: bool | None = ...,
        pivot_name: str | None = ...,
        pivot_for_pred_name: str | None = ...,
        pivot_for_body_name: str | None = ...,
        loop_exit_names: Iterable[str] | None = ...,
        loop_enter_names: Iterable[str] | None = ...,
        values_def: ValuesDef | None = ...,
        maximum_iterations_name: str | None = ...,
        nested_contexts: Iterable[ControlFlowContextDef] | None = ...,
    ) -> None: ...

class FingerprintDef(Message):
    saved_model_checksum: int
    graph_def_program_hash: int
    signature_def_hash: int
    saved_object_graph_hash: int
    checkpoint_hash: int
    uuid: str
    version: VersionDef
    def __init__(
        self,
        *,
        saved_model_checksum: int | None = ...,
        graph_def_program_hash: int | None = ...,
        signature_def_hash: int | None = ...,
        saved_object_graph_hash: int | None = ...,
        checkpoint_hash: int | None = ...,
        uuid: str | None = ...,
        version: VersionDef | None = ...,
    ) -> None: ...

class StructuredValue(Message):
    none_value: NoneValue
    float64_value: float
    int64_value: int
    string_value: str
    bool_value: bool
    tensor_shape_value: TensorShapeProto
    tensor_dtype_value: int
    tensor_spec_value: TensorSpecProto
    type_spec_value: TypeSpecProto
    bounded_tensor_spec_value: BoundedTensorSpecProto
    list_value: ListValue
    tuple_value: TupleValue
    dict_value: DictValue
    named_tuple_value: NamedTupleValue
    tensor_value: TensorProto
    numpy_value: TensorProto
    def __init__(
        self,
        *,
        none_value: NoneValue | None = ...,
        float64_value: float | None = ...,
        int64_value: int | None = ...,
        string_value: str | None = ...,
        bool_value: bool | None = ...,
        tensor_shape_value: TensorShapeProto | None = ...,
        tensor_dtype_value: int | None = ...,
        tensor_spec_value: TensorSpecProto | None = ...,
        type_spec_value: TypeSpecProto | None = ...,
        bounded_tensor_spec_value: BoundedTensorSpecProto | None = ...,
        list_value: ListValue | None = ...,
        tuple_value: TupleValue | None = ...,
        dict_value: DictValue | None = ...,
        named_tuple_value: NamedTupleValue | None = ...,
        tensor_value: TensorProto | None = ...,
        numpy_value: TensorProto | None = ...,
    ) -> None: ...

class NoneValue(Message):
    def __init__(self) -> None: ...

class ListValue(Message):
    values: containers.RepeatedCompositeFieldContainer[StructuredValue]
    def __init__(self, *, values: Iterable[StructuredValue] | None = ...) -> None: ...

class TupleValue(Message):
    values: containers.RepeatedCompositeFieldContainer[StructuredValue]
    def __init__(self, *, values: Iterable[StructuredValue] | None = ...) -> None: ...

class DictValue(Message):
    fields: containers.MessageMap[str, StructuredValue]
    def __init__(self, *, fields: Mapping[str, StructuredValue] | None = ...) -> None: ...

class PairValue(Message):
    key: str
    value: StructuredValue
    def __init__(self, *, key: str | None = ..., value: StructuredValue | None = ...) -> None: ...

class NamedTupleValue(Message):
    name: str
    values: containers.RepeatedCompositeFieldContainer[PairValue]
    def __init__(
        self, *, name: str | None = ..., values: Iterable[PairValue] | None = ...
    ) -> None: ...

class TensorSpecProto(Message):
    name: str
    shape: TensorShapeProto
    dtype: int
    def __init__(
        self,
        *,
        name: str | None = ...,
        shape: TensorShapeProto | None = ...,
        dtype: int | None = ...,
    ) -> None: ...

class BoundedTensorSpecProto(Message):
    name: str
    shape: TensorShapeProto
    dtype: int
    minimum: TensorProto
    maximum: TensorProto
    def __init__(
        self,
        *,
        name: str | None = ...,
        shape: TensorShapeProto | None = ...,
        dtype: int | None = ...,
        minimum: TensorProto | None = ...,
        maximum: TensorProto | None = ...,
    ) -> None: ...

class TypeSpecProto(Message):
    type_spec_class: int
    type_state: StructuredValue
    type_spec_class_name: str
    num_flat_components: int
    def __init__(
        self,
        *,
        type_spec_class: int | None = ...,
        type_state: StructuredValue | None = ...,
        type_spec_class_name: str | None = ...,
        num_flat_components: int | None = ...,
    ) -> None: ...

class TrackableObjectGraph(Message):
    class TrackableObject(Message):
        class ObjectReference(Message):
            node_id: int
            local_name: str
            def __init__(
                self, *, node_id: int | None = ..., local_name: str | None = ...
            ) -> None: ...

        class SerializedTensor(Message):
            name: str
            full_name: str
            checkpoint_key: str
            def __init__(
                self,
                *,
                name: str | None = ...,
                full_name: str | None = ...,
                checkpoint_key: str | None = ...,
            ) -> None: ...

        class SlotVariableReference(Message):
            original_variable_node_id: int
            slot_name: str
            slot_variable_node_id: int
            def __init__(
                self,
                *,
                original_variable_node_id: int | None = ...,
                slot_name: str | None = ...,
                slot_variable_node_id: int | None = ...,
            ) -> None: ...

        children: containers.RepeatedCompositeFieldContainer[
            TrackableObjectGraph.TrackableObject.ObjectReference
        ]
        attributes: containers.RepeatedCompositeFieldContainer[
            TrackableObjectGraph.TrackableObject.SerializedTensor
        ]
        slot_variables: containers.RepeatedCompositeFieldContainer[
            TrackableObjectGraph.TrackableObject.SlotVariableReference
        ]
        registered_saver: RegisteredSaver
        has_checkpoint_values: BoolValue
        def __init__(
            self,
            *,
            children: Iterable[TrackableObjectGraph.TrackableObject.ObjectReference] | None = ...,
            attributes: Iterable[TrackableObjectGraph.TrackableObject.SerializedTensor]
            | None = ...,
            slot_variables: Iterable[TrackableObjectGraph.TrackableObject.SlotVariableReference]
            | None = ...,
            registered_saver: RegisteredSaver | None = ...,
            has_checkpoint_values: BoolValue | None = ...,
        ) -> None: ...

    nodes: containers.RepeatedCompositeFieldContainer[TrackableObjectGraph.TrackableObject]
    def __init__(
        self, *, nodes: Iterable[TrackableObjectGraph.TrackableObject] | None = ...
    ) -> None: ...

class RegisteredSaver(Message):
    name: str
    object_name: str
    def __init__(self, *, name: str | None = ..., object_name: str | None = ...) -> None: ...

class SavedObjectGraph(Message):
    nodes: containers.RepeatedCompositeFieldContainer[SavedObject]
    concrete_functions: containers.MessageMap[str, SavedConcreteFunction]
    def __init__(
        self,
        *,
        nodes: Iterable[SavedObject] | None = ...,
        concrete_functions: Mapping[str, SavedConcreteFunction] | None = ...,
    ) -> None: ...

class SavedObject(Message):
    children: containers.RepeatedCompositeFieldContainer[
        TrackableObjectGraph.TrackableObject.ObjectReference
    ]
    dependencies: containers.RepeatedCompositeFieldContainer[
        TrackableObjectGraph.TrackableObject.ObjectReference
    ]
    slot_variables: containers.RepeatedCompositeFieldContainer[
        TrackableObjectGraph.TrackableObject.SlotVariableReference
    ]
    user_object: SavedUserObject
    asset: SavedAsset
    function: SavedFunction
    variable: SavedVariable
    bare_concrete_function: SavedBareConcreteFunction
    constant: SavedConstant
    resource: SavedResource
    captured_tensor: CapturedTensor
    saveable_objects: containers.MessageMap[str, SaveableObject]
    registered_name: str
    serialized_user_proto: Any
    registered_saver: str
    def __init__(
        self,
        *,
        children: Iterable[TrackableObjectGraph.TrackableObject.ObjectReference] | None = ...,
        dependencies: Iterable[TrackableObjectGraph.TrackableObject.ObjectReference] | None = ...,
        slot_variables: Iterable[TrackableObjectGraph.TrackableObject.SlotVariableReference]
        | None = ...,
        user_object: SavedUserObject | None = ...,
        asset: SavedAsset | None = ...,
        function: SavedFunction | None = ...,
        variable: SavedVariable | None = ...,
        bare_concrete_function: SavedBareConcreteFunction | None = ...,
        constant: SavedConstant | None = ...,
        resource: SavedResource | None = ...,
        captured_tensor: CapturedTensor | None = ...,
        saveable_objects: Mapping[str, SaveableObject] | None = ...,
        registered_name: str | None = ...,
        serialized_user_proto: Any | None = ...,
        registered_saver: str | None = ...,
    ) -> None: ...

class SavedUserObject(Message):
    identifier: str
    version: VersionDef
    metadata: str
    def __init__(
        self,
        *,
        identifier: str | None = ...,
        version: VersionDef | None = ...,
        metadata: str | None = ...,
    ) -> None: ...

class SavedAsset(Message):
    asset_file_def_index: int
    def __init__(self, *, asset_file_def_index: int | None = ...) -> None: ...

class SavedFunction(Message):
    concrete_functions: containers.RepeatedScalarFieldContainer[str]
    function_spec: FunctionSpec
    def __init__(
        self,
        *,
        concrete_functions: Iterable[str] | None = ...,
        function_spec: FunctionSpec | None = ...,
    ) -> None: ...

class CapturedTensor(Message):
    name: str
    concrete_function: str
    def __init__(self, *, name: str | None = ..., concrete_function: str | None = ...) -> None: ...

class SavedConcreteFunction(Message):
    bound_inputs: containers.RepeatedScalarFieldContainer[int]
    canonicalized_input_signature: StructuredValue
    output_signature: StructuredValue
    def __init__(
        self,
        *,
        bound_inputs: Iterable[int] | None = ...,
        canonicalized_input_signature: StructuredValue | None = ...,
        output_signature: StructuredValue | None = ...,
    ) -> None: ...

class SavedBareConcreteFunction(Message):
    concrete_function_name: str
    argument_keywords: containers.RepeatedScalarFieldContainer[str]
    allowed_positional_arguments: int
    function_spec: FunctionSpec
    def __init__(
        self,
        *,
        concrete_function_name: str | None = ...,
        argument_keywords: Iterable[str] | None = ...,
        allowed_positional_arguments: int | None = ...,
        function_spec: FunctionSpec | None = ...,
    ) -> None: ...

class SavedConstant(Message):
    operation: str
    def __init__(self, *, operation: str | None = ...) -> None: ...

class SavedVariable(Message):
    dtype: int
    shape: TensorShapeProto
    trainable: bool
    synchronization: int
    aggregation: int
    name: str
    device: str
    experimental_distributed_variable_components: containers.RepeatedCompositeFieldContainer[
        SavedVariable
    ]
    def __init__(
        self,
        *,
        dtype: int | None = ...,
        shape: TensorShapeProto | None = ...,
        trainable: bool | None = ...,
        synchronization: int | None = ...,
        aggregation: int | None = ...,
        name: str | None = ...,
        device: str | None = ...,
        experimental_distributed_variable_components: Iterable[SavedVariable] | None = ...,
    ) -> None: ...

class FunctionSpec(Message):
    fullargspec: StructuredValue
    is_method: bool
    input_signature: StructuredValue
    jit_compile: int
    def __init__(
        self,
        *,
        fullargspec: StructuredValue | None = ...,
        is_method: bool | None = ...,
        input_signature: StructuredValue | None = ...,
        jit_compile: int | None = ...,
    ) -> None: ...

class SavedResource(Message):
    device: str
    def __init__(self, *, device: str | None = ...) -> None: ...

class SaveableObject(Message):
    save_function: int
    restore_function: int
    def __init__(
        self, *, save_function: int | None = ..., restore_function: int | None = ...
    ) -> None: ...

class SaverDef(Message):
    filename_tensor_name: str
    save_tensor_name: str
    restore_op_name: str
    max_to_keep: int
    sharded: bool
    keep_checkpoint_every_n_hours: float
    version: int
    def __init__(
        self,
        *,
        filename_tensor_name: str | None = ...,
        save_tensor_name: str | None = ...,
        restore_op_name: str | None = ...,
        max_to_keep: int | None = ...,
        sharded: bool | None = ...,
        keep_checkpoint_every_n_hours: float | None = ...,
        version: int | None = ...,
    ) -> None: ...

class MetaGraphDef(Message):
    class MetaInfoDef(Message):
        meta_graph_version: str
        stripped_op_list: OpList
        any_info: Any
        tags: containers.RepeatedScalarFieldContainer[str]
        tensorflow_version: str
        tensorflow_git_version: str
        stripped_default_attrs: bool
        function_aliases: containers.ScalarMap[str, str]
        def __init__(
            self,
            *,
            meta_graph_version: str | None = ...,
            stripped_op_list: OpList | None = ...,
            any_info: Any | None = ...,
            tags: Iterable[str] | None = ...,
            tensorflow_version: str | None = ...,
            tensorflow_git_version: str | None = ...,
            stripped_default_attrs: bool | None = ...,
            function_aliases: Mapping[str, str] | None = ...,
        ) -> None: ...

    meta_info_def: MetaGraphDef.MetaInfoDef
    graph_def: GraphDef
    saver_def: SaverDef
    collection_def: containers.MessageMap[str, CollectionDef]
    signature_def: containers.MessageMap[str, SignatureDef]
    asset_file_def: containers.RepeatedCompositeFieldContainer[AssetFileDef]
    object_graph_def: SavedObjectGraph
    def __init__(
        self,
        *,
        meta_info_def: MetaGraphDef.MetaInfoDef | None = ...,
        graph_def: GraphDef | None = ...,
        saver_def: SaverDef | None = ...,
        collection_def: Mapping[str, CollectionDef] | None = ...,
        signature_def: Mapping[str, SignatureDef] | None = ...,
        asset_file_def: Iterable[AssetFileDef] | None = ...,
        object_graph_def: SavedObjectGraph | None = ...,
    ) -> None: ...

class CollectionDef(Message):
    class NodeList(Message):
        value: containers.RepeatedScalarFieldContainer[str]
        def __init__(self, *, value: Iterable[str] | None = ...) -> None: ...

    class BytesList(Message):
        value: containers.RepeatedScalarFieldContainer[bytes]
        def __init__(self, *, value: Iterable[bytes] | None = ...) -> None: ...

    class Int64List(Message):
        value: containers.RepeatedScalarFieldContainer[int]
        def __init__(self, *, value: Iterable[int] | None = ...) -> None: ...

    class FloatList(Message):
        value: containers.RepeatedScalarFieldContainer[float]
        def __init__(self, *, value: Iterable[float] | None = ...) -> None: ...

    class AnyList(Message):
        value: containers.RepeatedCompositeFieldContainer[Any]
        def __init__(self, *, value: Iterable[Any] | None = ...) -> None: ...

    node_list: CollectionDef.NodeList
    bytes_list: CollectionDef.BytesList
    int64_list: CollectionDef.Int64List
    float_list: CollectionDef.FloatList
    any_list: CollectionDef.AnyList
    def __init__(
        self,
        *,
        node_list: CollectionDef.NodeList | None = ...,
        bytes_list: CollectionDef.BytesList | None = ...,
        int64_list: CollectionDef.Int64List | None = ...,
        float_list: CollectionDef.FloatList | None = ...,
        any_list: CollectionDef.AnyList | None = ...,
    ) -> None: ...

class TensorInfo(Message):
    class CooSparse(Message):
        values_tensor_name: str
        indices_tensor_name: str
        dense_shape_tensor_name: str
        def __init__(
            self,
            *,
            values_tensor_name: str | None = ...,
            indices_tensor_name: str | None = ...,
            dense_shape_tensor_name: str | None = ...,
        ) -> None: ...

    class CompositeTensor(Message):
        type_spec: TypeSpecProto
        components: containers.RepeatedCompositeFieldContainer[TensorInfo]
        def __init__(
            self,
            *,
            type_spec: TypeSpecProto | None = ...,
            components: Iterable[TensorInfo] | None = ...,
        ) -> None: ...

    name: str
    coo_sparse: TensorInfo.CooSparse
    composite_tensor: TensorInfo.CompositeTensor
    dtype: int
    tensor_shape: TensorShapeProto
    def __init__(
        self,
        *,
        name: str | None = ...,
        coo_sparse: TensorInfo.CooSparse | None = ...,
        composite_tensor: TensorInfo.CompositeTensor | None = ...,
        dtype: int | None = ...,
        tensor_shape: TensorShapeProto | None = ...,
    ) -> None: ...

class SignatureDef(Message):
    inputs: containers.MessageMap[str, TensorInfo]
    outputs: containers.MessageMap[str, TensorInfo]
    method_name: str
    defaults: containers.MessageMap[str, TensorProto]
    def __init__(
        self,
        *,
        inputs: Mapping[str, TensorInfo] | None = ...,
        outputs: Mapping[str, TensorInfo] | None = ...,
        method_name: str | None = ...,
        defaults: Mapping[str, TensorProto] | None = ...,
    ) -> None: ...

class AssetFileDef(Message):
    tensor_info: TensorInfo
    filename: str
    def __init__(
        self, *, tensor_info: TensorInfo | None = ..., filename: str | None = ...
    ) -> None: ...

class SavedModel(Message):
    saved_model_schema_version: int
    meta_graphs: containers.RepeatedCompositeFieldContainer[MetaGraphDef]
    def __init__(
        self,
        *,
        saved_model_schema_version: int | None = ...,
        meta_graphs: Iterable[MetaGraphDef] | None = ...,
    ) -> None: ...

class BundleHeaderProto(Message):
    num_shards: int
    endianness: int
    version: VersionDef
    def __init__(
        self,
        *,
        num_shards: int | None = ...,
        endianness: int | None = ...,
        version: VersionDef | None = ...,
    ) -> None: ...

class BundleEntryProto(Message):
    dtype: int
    shape: TensorShapeProto
    shard_id: int
    offset: int
    size: int
    crc32c: int
    slices: containers.RepeatedCompositeFieldContainer[TensorSliceProto]
    def __init__(
        self,
        *,
        dtype: int | None = ...,
        shape: TensorShapeProto | None = ...,
        shard_id: int | None = ...,
        offset: int | None = ...,
        size: int | None = ...,
        crc32c: int | None = ...,
        slices: Iterable[TensorSliceProto] | None = ...,
    ) -> None: ...

class SavedSliceMeta(Message):
    name: str
    shape: TensorShapeProto
    type: int
    slice: containers.RepeatedCompositeFieldContainer[TensorSliceProto]
    def __init__(
        self,
        *,
        name: str | None = ...,
        shape: TensorShapeProto | None = ...,
        type: int | None = ...,
        slice: Iterable[TensorSliceProto] | None = ...,
    ) -> None: ...

class SavedTensorSliceMeta(Message):
    tensor: containers.RepeatedCompositeFieldContainer[SavedSliceMeta]
    versions: VersionDef
    def __init__(
        self, *, tensor: Iterable[SavedSliceMeta] | None = ..., versions: VersionDef | None = ...
    ) -> None: ...

class SavedSlice(Message):
    name: str
    slice: TensorSliceProto
    data: TensorProto
    def __init__(
        self,
        *,
        name: str | None = ...,
        slice: TensorSliceProto | None = ...,
        data: TensorProto | None = ...,
    ) -> None: ...

class SavedTensorSlices(Message):
    meta: SavedTensorSliceMeta
    data: SavedSlice
    def __init__(
        self, *, meta: SavedTensorSliceMeta | None = ..., data: SavedSlice | None = ...
    ) -> None: ...

class Int64Value(Message):
    value: int
    def __init__(self, *, value: int | None = ...) -> None: ...

class BytesList(Message):
    value: containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, *, value: Iterable[bytes] | None = ...) -> None: ...

class FloatList(Message):
    value: containers.RepeatedScalarFieldContainer[float]
    def __init__(self, *, value: Iterable[float] | None = ...) -> None: ...

class Int64List(Message):
    value: containers.RepeatedScalarFieldContainer[int]
    def __init__(self, *, value: Iterable[int] | None = ...) -> None: ...

class Feature(Message):
    bytes_list: BytesList
    float_list: FloatList
    int64_list: Int64List
    def __init__(
        self,
        *,
        bytes_list: BytesList | None = ...,
        float_list: FloatList | None = ...,
        int64_list: Int64List | None = ...,
    ) -> None: ...

class Features(Message):
    feature: containers.MessageMap[str, Feature]
    def __init__(self, *, feature: Mapping[str, Feature] | None = ...) -> None: ...

class FeatureList(Message):
    feature: containers.RepeatedCompositeFieldContainer[Feature]
    def __init__(self, *, feature: Iterable[Feature] | None = ...) -> None: ...

class FeatureLists(Message):
    feature_list: containers.MessageMap[str, FeatureList]
    def __init__(self, *, feature_list: Mapping[str, FeatureList] | None = ...) -> None: ...

class Example(Message):
    features: Features
    def __init__(self, *, features: Features | None = ...) -> None: ...

class SequenceExample(Message):
    context: Features
    feature_lists: FeatureLists
    def __init__(
        self, *, context: Features | None = ..., feature_lists: FeatureLists | None = ...
    ) -> None: ...

class ExampleList(Message):
    examples: containers.RepeatedCompositeFieldContainer[Example]
    def __init__(self, *, examples: Iterable[Example] | None = ...) -> None: ...

class ExampleListWithContext(Message):
    examples: containers.RepeatedCompositeFieldContainer[Example]
    context: Example
    def __init__(
        self, *, examples: Iterable[Example] | None = ..., context: Example | None = ...
    ) -> None: ...

class Input(Message):
    example_list: ExampleList
    example_list_with_context: ExampleListWithContext
    def __init__(
        self,
        *,
        example_list: ExampleList | None = ...,
        example_list_with_context: ExampleListWithContext | None = ...,
    ) -> None: ...

class ModelSpec(Message):
    name: str
    version: Int64Value
    version_label: str
    signature_name: str
    def __init__(
        self,
        *,
        name: str | None = ...,
        version: Int64Value | None = ...,
        version_label: str | None = ...,
        signature_name: str | None = ...,
    ) -> None: ...

class Class(Message):
    label: str
    score: float
    def __init__(self, *, label: str | None = ..., score: float | None = ...) -> None: ...

class Classifications(Message):
    classes: containers.RepeatedCompositeFieldContainer[Class]
    def __init__(self, *, classes: Iterable[Class] | None = ...) -> None: ...

class ClassificationResult(Message):
    classifications: containers.RepeatedCompositeFieldContainer[Classifications]
    def __init__(self, *, classifications: Iterable[Classifications] | None = ...) -> None: ...

class ClassificationRequest(Message):
    model_spec: ModelSpec
    input: Input
    def __init__(
        self, *, model_spec: ModelSpec | None = ..., input: Input | None = ...
    ) -> None: ...

class ClassificationResponse(Message):
    model_spec: ModelSpec
    result: ClassificationResult
    def __init__(
        self, *, model_spec: ModelSpec | None = ..., result: ClassificationResult | None = ...
    ) -> None: ...

class SignatureDefMap(Message):
    signature_def: containers.MessageMap[str, SignatureDef]
    def __init__(self, *, signature_def: Mapping[str, SignatureDef] | None = ...) -> None: ...

class GetModelMetadataRequest(Message):
    model_spec: ModelSpec
    metadata_field: containers.RepeatedScalarFieldContainer[str]
    def __init__(
        self, *, model_spec: ModelSpec | None = ..., metadata_field: Iterable[str] | None = ...
    ) -> None: ...

class GetModelMetadataResponse(Message):
    model_spec: ModelSpec
    metadata: containers.MessageMap[str, Any]
    def __init__(
        self, *, model_spec: ModelSpec | None = ..., metadata: Mapping[str, Any] | None = ...
    ) -> None: ...

class Regression(Message):
    value: float
    def __init__(self, *, value: float | None = ...) -> None: ...

class RegressionResult(Message):
    regressions: containers.RepeatedCompositeFieldContainer[Regression]
    def __init__(self, *, regressions: Iterable[Regression] | None = ...) -> None: ...

class RegressionRequest(Message):
    model_spec: ModelSpec
    input: Input
    def __init__(
        self, *, model_spec: ModelSpec | None = ..., input: Input | None = ...
    ) -> None: ...

class RegressionResponse(Message):
    model_spec: ModelSpec
    result: RegressionResult
    def __init__(
        self, *, model_spec: ModelSpec | None = ..., result: RegressionResult | None = ...
    ) -> None: ...

class InferenceTask(Message):
    model_spec: ModelSpec
    method_name: str
    def __init__(
        self, *, model_spec: ModelSpec | None = ..., method_name: str | None = ...
    ) -> None: ...

class InferenceResult(Message):
    model_spec: ModelSpec
    classification_result: ClassificationResult
    regression_result: RegressionResult
    def __init__(
        self,
        *,
        model_spec: ModelSpec | None = ...,
        classification_result: ClassificationResult | None = ...,
        regression_result: RegressionResult | None = ...,
    ) -> None: ...

class MultiInferenceRequest(Message):
    tasks: containers.RepeatedCompositeFieldContainer[InferenceTask]
    input: Input
    def __init__(
        self, *, tasks: Iterable[InferenceTask] | None = ..., input: Input | None = ...
    ) -> None: ...

class MultiInferenceResponse(Message):
    results: containers.RepeatedCompositeFieldContainer[InferenceResult]
    def __init__(self, *, results: Iterable[InferenceResult] | None = ...) -> None: ...

class LogCollectorConfig(Message):
    type: str
    filename_prefix: str
    def __init__(self, *, type: str | None = ..., filename_prefix: str | None = ...) -> None: ...

class PerTaskSamplingConfig(Message):
    dc: str
    task_index: int
    sampling_rate: float
    def __init__(
        self,
        *,
        dc: str | None = ...,
        task_index: int | None = ...,
        sampling_rate: float | None = ...,
    ) -> None: ...

class SamplingConfig(Message):
    sampling_rate: float
    per_task_sampling_configs: containers.RepeatedCompositeFieldContainer[PerTaskSamplingConfig]
    attributes: int
    def __init__(
        self,
        *,
        sampling_rate: float | None = ...,
        per_task_sampling_configs: Iterable[PerTaskSamplingConfig] | None = ...,
        attributes: int | None = ...,
    ) -> None: ...

class LoggingConfig(Message):
    log_collector_config: LogCollectorConfig
    sampling_config: SamplingConfig
    custom_logging_config: Any
    def __init__(
        self,
        *,
        log_collector_config: LogCollectorConfig | None = ...,
        sampling_config: SamplingConfig | None = ...,
        custom_logging_config: Any | None = ...,
    ) -> None: ...

class LogMetadata(Message):
    model_spec: ModelSpec
    sampling_config: SamplingConfig
    saved_model_tags: containers.RepeatedScalarFieldContainer[str]
    timestamp_secs: int
    dc: str
    request_origin: str
    request_criticality: str
    safe_aggregation_privacy_key: int
    def __init__(
        self,
        *,
        model_spec: ModelSpec | None = ...,
        sampling_config: SamplingConfig | None = ...,
        saved_model_tags: Iterable[str] | None = ...,
        timestamp_secs: int | None = ...,
        dc: str | None = ...,
        request_origin: str | None = ...,
        request_criticality: str | None = ...,
        safe_aggregation_privacy_key: int | None = ...,
    ) -> None: ...

class PredictRequest(Message):
    class RequestOptions(Message):
        class Handshake(Message):
            estimated_payload_bytes: int
            def __init__(self, *, estimated_payload_bytes: int | None = ...) -> None: ...

        client_id: bytes
        deterministic_mode: int
        return_additional_arrays_from_prefill: bool
        return_stoptokens: containers.RepeatedScalarFieldContainer[int]
        return_all_stoptokens: bool
        max_cache_length: int
        handshake: PredictRequest.RequestOptions.Handshake
        def __init__(
            self,
            *,
            client_id: bytes | None = ...,
            deterministic_mode: int | None = ...,
            return_additional_arrays_from_prefill: bool | None = ...,
            return_stoptokens: Iterable[int] | None = ...,
            return_all_stoptokens: bool | None = ...,
            max_cache_length: int | None = ...,
            handshake: PredictRequest.RequestOptions.Handshake | None = ...,
        ) -> None: ...

    model_spec: ModelSpec
    inputs: containers.MessageMap[str, TensorProto]
    output_filter: containers.RepeatedScalarFieldContainer[str]
    predict_streamed_options: PredictStreamedOptions
    client_id: bytes
    request_options: PredictRequest.RequestOptions
    def __init__(
        self,
        *,
        model_spec: ModelSpec | None = ...,
        inputs: Mapping[str, TensorProto] | None = ...,
        output_filter: Iterable[str] | None = ...,
        predict_streamed_options: PredictStreamedOptions | None = ...,
        client_id: bytes | None = ...,
        request_options: PredictRequest.RequestOptions | None = ...,
    ) -> None: ...

class PredictStreamedOptions(Message):
    request_state: int
    split_dimensions: containers.ScalarMap[str, int]
    return_single_response: bool
    def __init__(
        self,
        *,
        request_state: int | None = ...,
        split_dimensions: Mapping[str, int] | None = ...,
        return_single_response: bool | None = ...,
    ) -> None: ...

class PredictResponse(Message):
    model_spec: ModelSpec
    outputs: containers.MessageMap[str, TensorProto]
    def __init__(
        self, *, model_spec: ModelSpec | None = ..., outputs: Mapping[str, TensorProto] | None = ...
    ) -> None: ...

class ClassifyLog(Message):
    request: ClassificationRequest
    response: ClassificationResponse
    def __init__(
        self,
        *,
        request: ClassificationRequest | None = ...,
        response: ClassificationResponse | None = ...,
    ) -> None: ...

class RegressLog(Message):
    request: RegressionRequest
    response: RegressionResponse
    def __init__(
        self, *, request: RegressionRequest | None = ..., response: RegressionResponse | None = ...
    ) -> None: ...

class PredictLog(Message):
    request: PredictRequest
    response: PredictResponse
    def __init__(
        self, *, request: PredictRequest | None = ..., response: PredictResponse | None = ...
    ) -> None: ...

class PredictStreamedLog(Message):
    request: containers.RepeatedCompositeFieldContainer[PredictRequest]
    response: containers.RepeatedCompositeFieldContainer[PredictResponse]
    def __init__(
        self,
        *,
        request: Iterable[PredictRequest] | None = ...,
        response: Iterable[PredictResponse] | None = ...,
    ) -> None: ...

class MultiInferenceLog(Message):
    request: MultiInferenceRequest
    response: MultiInferenceResponse
    def __init__(
        self,
        *,
        request: MultiInferenceRequest | None = ...,
        response: MultiInferenceResponse | None = ...,
    ) -> None: ...

class PredictionLog(Message):
    log_metadata: LogMetadata
    classify_log: ClassifyLog
    regress_log: RegressLog
    predict_log: PredictLog
    predict_streamed_log: PredictStreamedLog
    multi_inference_log: MultiInferenceLog
    def __init__(
        self,
        *,
        log_metadata: LogMetadata | None = ...,
        classify_log: ClassifyLog | None = ...,
        regress_log: RegressLog | None = ...,
        predict_log: PredictLog | None = ...,
        predict_streamed_log: PredictStreamedLog | None = ...,
        multi_inference_log: MultiInferenceLog | None = ...,
    ) -> None: ...
