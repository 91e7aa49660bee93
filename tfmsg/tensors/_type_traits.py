"""C++'s templates that map between types and data types, and the C++ name of each data type.

Square brackets stand for C++'s angle brackets: `DataTypeToEnum["float"]`.
"""

from __future__ import annotations

import functools
import re
import struct
from typing import Any, ClassVar, Self

from tfmsg._wording import brief
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.messages import Pointer, ResourceHandleProto, VariantTensorDataProto
from tfmsg.schema import DataType
from tfmsg.tensors._tstring._string import TF_TString
from tfmsg.tensors._types import DataTypeLike, as_data_type, type_of_class
from tfmsg.wire import pointer_as_text

_CLASSES: dict[DataType, type] = {
    DataType.DT_STRING: TF_TString,
    DataType.DT_RESOURCE: ResourceHandleProto,
    DataType.DT_VARIANT: VariantTensorDataProto,
}


_CPP_TYPES = {
    DataType.DT_FLOAT: "float",
    DataType.DT_DOUBLE: "double",
    DataType.DT_BOOL: "bool",
    DataType.DT_STRING: "tensorflow::tstring",
    DataType.DT_COMPLEX64: "std::complex<float>",
    DataType.DT_COMPLEX128: "std::complex<double>",
    DataType.DT_HALF: "Eigen::half",
    DataType.DT_BFLOAT16: "Eigen::bfloat16",
    DataType.DT_QINT8: "Eigen::QInt8",
    DataType.DT_QINT16: "Eigen::QInt16",
    DataType.DT_QINT32: "Eigen::QInt32",
    DataType.DT_QUINT8: "Eigen::QUInt8",
    DataType.DT_QUINT16: "Eigen::QUInt16",
    DataType.DT_RESOURCE: "tensorflow::ResourceHandle",
    DataType.DT_VARIANT: "tensorflow::Variant",
}

_ALIASES = {
    "size_t": "unsigned long long",
    "uintptr_t": "unsigned long long",
    "ptrdiff_t": "long long",
    "intptr_t": "long long",
    "intN<4,signed char>": "int4",
    "intN<2,signed char>": "int2",
    "intN<4,unsigned char>": "uint4",
    "intN<2,unsigned char>": "uint2",
}
_INTEGER_CODES = {"char": "b", "short": "h", "": "i", "long": "l", "long long": "q"}


def cpp_type(dtype: DataType) -> str:
    """Return the C++ type of a data type's elements, such as "Eigen::half"."""
    if dtype in _CPP_TYPES:
        return _CPP_TYPES[dtype]
    is_standard = dtype.is_integer and dtype.is_numeric
    return f"{dtype.python_name}_t" if is_standard else f"tensorflow::{dtype.python_name}"


def type_of_name(name: str) -> DataType | None:
    """Return the data type of a C++ type. Its Python name, such as "float32", serves too."""
    name = re.sub(r" ?([<>,]|::) ?", r"\1", " ".join(name.split()))
    bare = _without_namespace(name)
    # std::string has no data type (DT_STRING is tstring). Only the Python name "string" is valid.
    if bare == "string" and name != bare:
        return None
    bare = _ALIASES.get(bare, bare)
    return _types_by_bare_name().get(_integer_name(bare.split()) or bare)


@functools.cache
def _types_by_bare_name() -> dict[str, DataType]:
    return {
        name: dtype
        for dtype in DataType
        if dtype and not dtype.is_ref
        for name in (_without_namespace(cpp_type(dtype)), dtype.python_name)
    }


def _without_namespace(name: str) -> str:
    return re.sub(r"^(::)?((std|tensorflow|tsl|Eigen|ml_dtypes|\w+_internal)::)*", "", name)


def _integer_name(words: list[str]) -> str | None:
    """Return a name such as "uint16" for `short unsigned int`, or None for plain `char`."""
    signs = [word for word in words if word in ("signed", "unsigned")]
    width = " ".join(word for word in words if word not in ("signed", "unsigned", "int"))
    if not words or len(signs) > 1 or words.count("int") > 1 or width not in _INTEGER_CODES:
        return None
    if width == "char" and (not signs or "int" in words):
        return None
    bits = 8 * struct.calcsize(_INTEGER_CODES[width])
    return f"uint{bits}" if "unsigned" in signs else f"int{bits}"


def _data_type_of(value: Any) -> DataType | None:
    """Return the data type for T in `DataTypeToEnum[T]`, or None if T has none.

    DT_INVALID and reference types, such as DT_FLOAT_REF, also give None.
    """
    value = pointer_as_text(value)
    if isinstance(value, str):
        return type_of_name(value)
    if isinstance(value, DataType) or hasattr(value, "as_datatype_enum"):
        dtype = as_data_type(value)
        return dtype if dtype and not dtype.is_ref else None
    own = next((dtype for dtype, cls in _CLASSES.items() if cls is value), None)
    return own or type_of_class(value)


class _CppTemplate(type):
    """The metaclass that makes `Class[T]` return the class's specialization for T."""

    def __getitem__(cls, argument: DataTypeLike) -> Any:
        return cls._specialize(argument)  # type: ignore[attr-defined]


@functools.cache
def _subclass(template: type, name: str, **members: object) -> Any:
    """Return the specialization `template[name]`: a cached subclass with the given members."""
    namespace = {"__slots__": (), "__module__": template.__module__, **members}
    return _CppTemplate(f"{template.__name__}[{name}]", (template,), namespace)


class IsValidDataType(Pointer[None], metaclass=_CppTemplate):
    """`IsValidDataType[T].value` says whether TensorFlow has a data type for T.

    T is a Python, NumPy or ctypes type, or the name of a C++ type. The bare class is the case of
    `float`. Instances are pointers to empty structs, as in JavaCPP.

    Args:
        size: The length of an array of such structs. By default there is a single one.

    >>> IsValidDataType.value, IsValidDataType["uint16_t"].value, IsValidDataType["char"].value
    (True, True, False)
    """

    __slots__ = ()
    value: ClassVar[bool] = True

    def __init__(self, size: int | None = None, /) -> None:
        if size is None:
            self._target = None
        else:
            self._allocate(size, lambda _: None)

    def put(self, other: Self, /) -> Self:
        if not isinstance(other, IsValidDataType):
            raise WrongTypeError(f"expected an IsValidDataType, not {type(other).__name__}")
        # There is nothing to copy, but these calls raise if either pointer was closed.
        self._cursor()
        other._cursor()
        return self

    @staticmethod
    def _specialize(argument: object) -> Any:
        dtype = _data_type_of(argument)
        if dtype is DataType.DT_FLOAT:
            return IsValidDataType
        return _subclass(IsValidDataType, cpp_type(dtype) if dtype else "void", value=bool(dtype))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(value={self.value})"


class DataTypeToEnum(metaclass=_CppTemplate):
    """`DataTypeToEnum[T].value` is the data type of any T for which `IsValidDataType` holds.

    >>> DataTypeToEnum["long long"].value, DataTypeToEnum[float].ref()
    (<DataType.DT_INT64: 9>, <DataType.DT_FLOAT_REF: 101>)
    """

    value: ClassVar[DataType] = DataType.DT_FLOAT

    @classmethod
    def v(cls) -> DataType:
        """Return the data type."""
        return cls.value

    @classmethod
    def ref(cls) -> DataType:
        """Return the data type's reference type."""
        return cls.value.ref_dtype

    @staticmethod
    def _specialize(argument: object) -> Any:
        if not (dtype := _data_type_of(argument)):
            raise WrongTypeError(
                f"TensorFlow has no data type for {brief(argument)}; ask IsValidDataType first"
            )
        return _subclass(DataTypeToEnum, cpp_type(dtype), value=dtype)


class EnumToDataType(metaclass=_CppTemplate):
    """`EnumToDataType[dtype].Type` is the type of an element, and `.cpp_type` its name in C++.

    >>> EnumToDataType[DataType.DT_HALF].Type, EnumToDataType[DataType.DT_HALF].cpp_type
    (<class 'numpy.float16'>, 'Eigen::half')
    """

    Type: ClassVar[Any]
    cpp_type: ClassVar[str]

    @staticmethod
    def _specialize(argument: DataTypeLike) -> Any:
        dtype = as_data_type(argument)
        if not dtype or dtype.is_ref:
            advice = "; use its base_dtype" if dtype else ""
            raise InvalidArgumentError(f"no values are of type {dtype.name}{advice}")
        element = _CLASSES.get(dtype) or (
            dtype.numpy_dtype if dtype.is_quantized else dtype.numpy_dtype.type
        )
        return _subclass(EnumToDataType, dtype.name, Type=element, cpp_type=cpp_type(dtype))
