from ._absent import ABSENT as ABSENT, lacks_weights as lacks_weights
from ._arrays import (
    full_dims as full_dims,
    read_tensor as read_tensor,
    write_tensor as write_tensor,
)
from ._coerce import coerce as coerce
from ._convert import (
    TensorLike as TensorLike,
    flat_values as flat_values,
    from_numpy as from_numpy,
    nested_values as nested_values,
    to_numpy as to_numpy,
)
from ._encodings import read_values as read_values
from ._shape import (
    ShapeLike as ShapeLike,
    TensorShape as TensorShape,
    checked_length as checked_length,
    listed as listed,
    read_shape as read_shape,
    write_shape as write_shape,
)
from ._strings import as_bytes as as_bytes
from ._tstring._layout import TF_TString_Type as TF_TString_Type
from ._tstring._pointer import BytePointer as BytePointer
from ._tstring._string import TF_TString as TF_TString
from ._tstring._structs import (
    TF_TString_Large as TF_TString_Large,
    TF_TString_Offset as TF_TString_Offset,
    TF_TString_Raw as TF_TString_Raw,
    TF_TString_Small as TF_TString_Small,
    TF_TString_View as TF_TString_View,
)
from ._type_traits import (
    DataTypeToEnum as DataTypeToEnum,
    EnumToDataType as EnumToDataType,
    IsValidDataType as IsValidDataType,
)
from ._type_vector import DataTypeVector as DataTypeVector
from ._types import (
    DataTypeLike as DataTypeLike,
    DataTypeString as DataTypeString,
    as_data_type as as_data_type,
    type_of_class as type_of_class,
    types_by_name as types_by_name,
)
