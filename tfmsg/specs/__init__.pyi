from ._built_in_specs import (
    DatasetSpec as DatasetSpec,
    IndexedSlicesSpec as IndexedSlicesSpec,
    IteratorSpec as IteratorSpec,
    OptionalSpec as OptionalSpec,
    PerReplicaSpec as PerReplicaSpec,
    RaggedTensorSpec as RaggedTensorSpec,
    RowPartitionSpec as RowPartitionSpec,
    SparseTensorSpec as SparseTensorSpec,
    TensorArraySpec as TensorArraySpec,
    VariableSpec as VariableSpec,
)
from ._decode import decode_structure as decode_structure
from ._encode import (
    Structure as Structure,
    encode_structure as encode_structure,
    is_named_tuple as is_named_tuple,
)
from ._function_spec import function_spec as function_spec, spec_of as spec_of
from ._match import (
    Arguments as Arguments,
    bind_call as bind_call,
    choose_trace as choose_trace,
    concrete_mismatch as concrete_mismatch,
)
from ._match_values import TensorArgument as TensorArgument
from ._signature import (
    make_signature as make_signature,
    parameter_name as parameter_name,
    python_signature as python_signature,
)
from ._tensor_text import (
    GivenSpec as GivenSpec,
    SpecLike as SpecLike,
    given_spec as given_spec,
    parse_spec as parse_spec,
    structure_text as structure_text,
    tensor_text as tensor_text,
)
from ._type_spec import TypeSpec as TypeSpec, leaves as leaves, tensor_paths as tensor_paths
from ._values import (
    BoundedTensorSpec as BoundedTensorSpec,
    OpaqueValue as OpaqueValue,
    TensorSpec as TensorSpec,
    TensorValue as TensorValue,
    dtype_name as dtype_name,
    named_tuple as named_tuple,
    stored_dtype as stored_dtype,
    stored_tensor as stored_tensor,
    tensor_value as tensor_value,
)
