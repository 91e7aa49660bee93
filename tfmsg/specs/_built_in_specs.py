"""The composite specs that TensorFlow has built in, with the same constructors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.schema import DataType, TypeSpecClass
from tfmsg.specs._encode import Structure
from tfmsg.specs._type_spec import TypeSpec, tensor_paths
from tfmsg.tensors import DataTypeLike, ShapeLike, TensorShape, as_data_type


class _TensorLikeSpec(TypeSpec):
    shape: TensorShape
    dtype: DataType


class SparseTensorSpec(_TensorLikeSpec):
    """The spec of a `tf.SparseTensor`.

    Args:
        shape: The dense shape.
        dtype: The type of the values.
    """

    _KIND = TypeSpecClass.SPARSE_TENSOR_SPEC
    _PARTS = (("shape", TensorShape), ("dtype", DataType))

    def __init__(self, shape: ShapeLike = None, dtype: DataTypeLike = "float32") -> None:
        self._init_built_in(TensorShape(shape), as_data_type(dtype))

    def _components(self) -> Iterator[str]:
        yield from (".indices", ".values", ".dense_shape")


class RaggedTensorSpec(_TensorLikeSpec):
    """The spec of a `tf.RaggedTensor`.

    Args:
        shape: The shape, with None for each ragged dimension.
        dtype: The type of the values.
        ragged_rank: How many times the values are partitioned. By default, the rank less one.
        row_splits_dtype: The type of the row splits: int32 or int64.
    """

    ragged_rank: int
    row_splits_dtype: DataType
    _KIND = TypeSpecClass.RAGGED_TENSOR_SPEC
    _PARTS = (*SparseTensorSpec._PARTS, ("ragged_rank", int), ("row_splits_dtype", DataType))

    def __init__(
        self,
        shape: ShapeLike = None,
        dtype: DataTypeLike = "float32",
        ragged_rank: int | None = None,
        row_splits_dtype: DataTypeLike = "int64",
    ) -> None:
        dims = TensorShape(shape)
        if ragged_rank is None:
            if dims.rank is None:
                raise InvalidArgumentError("a RaggedTensorSpec needs a ragged_rank or a known rank")
            ragged_rank = dims.rank - 1
        if not isinstance(ragged_rank, int):
            raise WrongTypeError(f"ragged_rank must be an int, not {ragged_rank!r}")
        if ragged_rank < 0 or (dims.rank is not None and ragged_rank >= dims.rank):
            raise InvalidArgumentError(f"ragged_rank {ragged_rank} does not fit the shape {dims}")
        self._init_built_in(dims, as_data_type(dtype), ragged_rank, as_data_type(row_splits_dtype))

    def _components(self) -> Iterator[str]:
        yield ".flat_values"
        yield from (f".nested_row_splits[{index}]" for index in range(self.ragged_rank))


class IndexedSlicesSpec(_TensorLikeSpec):
    """The spec of a `tf.IndexedSlices`.

    Args:
        shape: The dense shape.
        dtype: The type of the values.
        indices_dtype: The type of the indices.
        dense_shape_dtype: The type of the `dense_shape` tensor, or None if there is no such tensor.
        indices_shape: The shape of the indices, which has one dimension.
    """

    indices_dtype: DataType
    dense_shape_dtype: DataType | None
    indices_shape: TensorShape
    _KIND = TypeSpecClass.INDEXED_SLICES_SPEC
    _PARTS = (
        *SparseTensorSpec._PARTS,
        ("indices_dtype", DataType),
        ("dense_shape_dtype", DataType | None),
        ("indices_shape", TensorShape),
    )

    def __init__(
        self,
        shape: ShapeLike = None,
        dtype: DataTypeLike = "float32",
        indices_dtype: DataTypeLike = "int64",
        dense_shape_dtype: DataTypeLike | None = None,
        indices_shape: ShapeLike = None,
    ) -> None:
        self._init_built_in(
            TensorShape(shape),
            as_data_type(dtype),
            as_data_type(indices_dtype),
            None if dense_shape_dtype is None else as_data_type(dense_shape_dtype),
            TensorShape([None]).merge_with(indices_shape),
        )

    def _components(self) -> Iterator[str]:
        yield from (".values", ".indices")
        if self.dense_shape_dtype is not None:
            yield ".dense_shape"


class TensorArraySpec(TypeSpec):
    """The spec of a `tf.TensorArray`.

    Args:
        element_shape: The shape of each element.
        dtype: The type of the elements.
        dynamic_size: Whether the array can grow.
        infer_shape: Whether all elements must have the same shape.
    """

    element_shape: TensorShape
    dtype: DataType
    dynamic_size: bool
    infer_shape: bool
    _KIND = TypeSpecClass.TENSOR_ARRAY_SPEC
    _PARTS = (
        ("element_shape", TensorShape),
        ("dtype", DataType),
        ("dynamic_size", object),
        ("infer_shape", object),
    )

    def __init__(
        self,
        element_shape: ShapeLike = None,
        dtype: DataTypeLike = "float32",
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        shape = TensorShape(element_shape)
        self._init_built_in(shape, as_data_type(dtype), dynamic_size, infer_shape)


class VariableSpec(_TensorLikeSpec):
    """The spec of a `tf.Variable` that is passed as an argument.

    Args:
        shape: The variable's shape.
        dtype: The variable's type.
        trainable: Whether it is trainable.
        alias_id: A number that is the same for arguments that are the same variable, or None.
    """

    trainable: bool
    alias_id: int | None
    _KIND = TypeSpecClass.VARIABLE_SPEC
    _PARTS = (*SparseTensorSpec._PARTS, ("trainable", bool), ("alias_id", int | None))

    def __init__(
        self,
        shape: ShapeLike,
        dtype: DataTypeLike = "float32",
        trainable: bool = True,
        alias_id: int | None = None,
    ) -> None:
        self._init_built_in(TensorShape(shape), as_data_type(dtype), trainable, alias_id)


class _CollectionSpec(TypeSpec):
    @property
    def element_spec(self) -> Any:
        """A copy of the structure of specs that describes one element."""
        return self.state[0]


class DatasetSpec(_CollectionSpec):
    """The spec of a `tf.data.Dataset`.

    Args:
        element_spec: A structure of specs that describes one element.
        dataset_shape: The shape of a batch of datasets. A single dataset is a scalar.
    """

    dataset_shape: TensorShape
    _KIND = TypeSpecClass.DATA_DATASET_SPEC
    _PARTS = (("element_spec", object), ("dataset_shape", TensorShape))

    def __init__(self, element_spec: Structure, dataset_shape: ShapeLike = ()) -> None:
        self._init_built_in(element_spec, TensorShape(dataset_shape))


class _ElementSpec(_CollectionSpec):
    _PARTS = (("element_spec", object),)

    def __init__(self, element_spec: Structure) -> None:
        self._init_built_in(element_spec)


class IteratorSpec(_ElementSpec):
    """The spec of a `tf.data.Iterator`.

    Args:
        element_spec: A structure of specs that describes one element.
    """

    _KIND = TypeSpecClass.DATA_ITERATOR_SPEC


class OptionalSpec(_ElementSpec):
    """The spec of a `tf.experimental.Optional`.

    Args:
        element_spec: A structure of specs that describes the value, when there is one.
    """

    _KIND = TypeSpecClass.OPTIONAL_SPEC


class PerReplicaSpec(TypeSpec):
    """The spec of a distributed value, which has one part for each replica.

    Args:
        *value_specs: The spec of each replica's part.
    """

    _KIND = TypeSpecClass.PER_REPLICA_SPEC

    def __init__(self, *value_specs: Structure) -> None:
        self._init_built_in(*value_specs)

    def _components(self) -> Iterator[str]:
        return tensor_paths(self.state, ".values")


class RowPartitionSpec(TypeSpec):
    """The spec of a `tf.experimental.RowPartition`, which divides values into rows.

    Its state holds each of the three counts as a shape of one dimension.

    Args:
        nrows: The number of rows, or None if unknown.
        nvals: The number of values, or None if unknown.
        uniform_row_length: The length of every row, or None if rows differ or it is unknown.
        dtype: The type of the row splits: int32 or int64.
    """

    dtype: DataType
    _KIND = TypeSpecClass.ROW_PARTITION_SPEC
    _PARTS = (
        ("nrows", TensorShape),
        ("nvals", TensorShape),
        ("uniform_row_length", TensorShape),
        ("dtype", DataType),
    )

    def __init__(
        self,
        nrows: int | None = None,
        nvals: int | None = None,
        uniform_row_length: int | None = None,
        dtype: DataTypeLike = "int64",
    ) -> None:
        # nvals is nrows * uniform_row_length, so infer a missing count from the other two.
        length = uniform_row_length
        if nrows == 0 or length == 0:
            product: int | None = 0
        else:
            product = None if nrows is None or length is None else nrows * length
        nvals = product if nvals is None else nvals
        if nrows is None and nvals is not None and length:
            nrows = nvals // length
            product = nrows * length
        if product not in (None, nvals):
            raise InvalidArgumentError(f"{nvals} values do not make {nrows} rows of {length}")
        counts = [TensorShape([count]) for count in (nrows, nvals, length)]
        self._init_built_in(*counts, as_data_type(dtype))
