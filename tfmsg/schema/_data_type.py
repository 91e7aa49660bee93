"""The properties of each DataType: its names, size, kind and NumPy dtype."""

from __future__ import annotations

import enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

from tfmsg.errors import InvalidArgumentError, ReadOnlyError, WrongTypeError

if TYPE_CHECKING:
    import numpy as np

REF_OFFSET = 100


class _Traits(NamedTuple):
    python_name: str
    kind: str
    size: int
    is_builtin: bool = True  # False if the NumPy dtype comes from ml_dtypes.


_TRAITS = {
    "DT_INVALID": _Traits("invalid", "opaque", 0),
    "DT_RESOURCE": _Traits("resource", "opaque", 0),
    "DT_VARIANT": _Traits("variant", "opaque", 0),
    "DT_STRING": _Traits("string", "string", 0),
    "DT_BOOL": _Traits("bool", "bool", 1),
    "DT_HALF": _Traits("float16", "floating", 2),
    "DT_FLOAT": _Traits("float32", "floating", 4),
    "DT_DOUBLE": _Traits("float64", "floating", 8),
    "DT_COMPLEX64": _Traits("complex64", "complex", 8),
    "DT_COMPLEX128": _Traits("complex128", "complex", 16),
    "DT_INT8": _Traits("int8", "signed", 1),
    "DT_INT16": _Traits("int16", "signed", 2),
    "DT_INT32": _Traits("int32", "signed", 4),
    "DT_INT64": _Traits("int64", "signed", 8),
    "DT_UINT8": _Traits("uint8", "unsigned", 1),
    "DT_UINT16": _Traits("uint16", "unsigned", 2),
    "DT_UINT32": _Traits("uint32", "unsigned", 4),
    "DT_UINT64": _Traits("uint64", "unsigned", 8),
    "DT_QINT8": _Traits("qint8", "quantized", 1),
    "DT_QINT16": _Traits("qint16", "quantized", 2),
    "DT_QINT32": _Traits("qint32", "quantized", 4),
    "DT_QUINT8": _Traits("quint8", "quantized", 1),
    "DT_QUINT16": _Traits("quint16", "quantized", 2),
    "DT_BFLOAT16": _Traits("bfloat16", "floating", 2, False),
    "DT_FLOAT8_E5M2": _Traits("float8_e5m2", "floating", 1, False),
    "DT_FLOAT8_E4M3FN": _Traits("float8_e4m3fn", "floating", 1, False),
    "DT_FLOAT8_E4M3FNUZ": _Traits("float8_e4m3fnuz", "floating", 1, False),
    "DT_FLOAT8_E4M3B11FNUZ": _Traits("float8_e4m3b11fnuz", "floating", 1, False),
    "DT_FLOAT8_E5M2FNUZ": _Traits("float8_e5m2fnuz", "floating", 1, False),
    "DT_FLOAT4_E2M1FN": _Traits("float4_e2m1fn", "floating", 1, False),
    "DT_INT4": _Traits("int4", "signed", 1, False),
    "DT_INT2": _Traits("int2", "signed", 1, False),
    "DT_UINT4": _Traits("uint4", "unsigned", 1, False),
    "DT_UINT2": _Traits("uint2", "unsigned", 1, False),
}
_CPP_NAMES = {"float16": "half", "float32": "float", "float64": "double", "invalid": "INVALID"}


class DataTypeTraits(enum.IntEnum):
    """The behaviour of `DataType`, whose members are generated.

    A ref type has the size, kind and NumPy dtype of its base type.
    """

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        if not isinstance(value, int):
            raise WrongTypeError(
                f"DataType takes a number, not {type(value).__name__}; as_data_type takes more"
            )
        raise InvalidArgumentError(f"{value} is not the number of a data type")

    def __setattr__(self, name: str, value: object) -> None:
        # A cached property could otherwise be assigned, and the whole program would see that.
        if not name.startswith("_"):
            raise ReadOnlyError(f"cannot assign to DataType.{name}: data types are immutable")
        super().__setattr__(name, value)

    @cached_property
    def _traits(self) -> _Traits:
        return _TRAITS[self.base_dtype.name]

    @cached_property
    def python_name(self) -> str:
        """The name in TensorFlow's Python API, such as "float32" or "float32_ref"."""
        name = self._traits.python_name
        return f"{name}_ref" if self.is_ref else name

    @cached_property
    def cpp_name(self) -> str:
        """The name in C++'s messages and in op definitions, such as "float" or "float_ref"."""
        name = self._traits.python_name
        name = _CPP_NAMES.get(name, name)
        return f"{name}_ref" if self.is_ref else name

    @cached_property
    def size(self) -> int:
        """The size of one element in bytes; 0 for strings, resources and variants."""
        return self._traits.size

    @cached_property
    def is_ref(self) -> bool:
        return self > REF_OFFSET

    @cached_property
    def base_dtype(self) -> Self:
        return type(self)(self % REF_OFFSET)

    @cached_property
    def ref_dtype(self) -> Self:
        if not self:
            raise InvalidArgumentError("DT_INVALID has no ref type")
        return type(self)(self.base_dtype + REF_OFFSET)

    @cached_property
    def real_dtype(self) -> Self:
        """The type of a complex number's parts. Any other type is its own."""
        if not self.is_complex:
            return self
        return type(self)["DT_FLOAT" if self.size == 8 else "DT_DOUBLE"]

    @cached_property
    def is_bool(self) -> bool:
        return self._traits.kind == "bool"

    @cached_property
    def is_string(self) -> bool:
        return self._traits.kind == "string"

    @cached_property
    def is_floating(self) -> bool:
        return self._traits.kind == "floating"

    @cached_property
    def is_complex(self) -> bool:
        return self._traits.kind == "complex"

    @cached_property
    def is_integer(self) -> bool:
        """Whether this is a signed or unsigned integer type. Quantized types are not."""
        return self._traits.kind in ("signed", "unsigned")

    @cached_property
    def is_unsigned(self) -> bool:
        return self._traits.kind == "unsigned"

    @cached_property
    def is_quantized(self) -> bool:
        return self._traits.kind == "quantized"

    @cached_property
    def is_numeric(self) -> bool:
        """Whether TensorFlow counts this as a number type. 8-bit floats and narrower are not."""
        is_narrow = self.size == 1 and not self._traits.is_builtin
        return self.size > 0 and not (self.is_bool or is_narrow)

    @cached_property
    def is_numpy_compatible(self) -> bool:
        return self._traits.kind != "opaque"

    @cached_property
    def numpy_dtype(self) -> np.dtype[Any]:
        """The NumPy dtype: `object` for strings, and a one-integer record if quantized."""
        import numpy as np

        name = self._traits.python_name
        if not self.is_numpy_compatible:
            raise InvalidArgumentError(f"{self.name} has no NumPy dtype")
        if self.is_quantized:
            return np.dtype([(name, name.removeprefix("q"))])
        if self._traits.is_builtin:
            return np.dtype(object if self.is_string else name)
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar)
