"""Reading the MLIR bytecode in an XlaCallModule, without MLIR.

After a header, the bytecode is a series of sections. Most are tables: of strings, of op names, of
attributes and types, and of the properties of ops. The IR section holds the ops themselves, which
refer to those tables by index. See https://mlir.llvm.org/docs/BytecodeFormat/.

The ops are in the dialect "vhlo", the stable form of StableHLO: each op has a revision in its name,
as in `tanh_v2`, and a revision never changes.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tfmsg import limits
from tfmsg.errors import DecodeError, ResourceExhaustedError, UnimplementedError
from tfmsg.schema import DataType

T = TypeVar("T")

MAGIC = b"ML\xefR"

# The version of MLIR's bytecode format that introduced each feature.
_WITH_DIALECT_VERSIONS = 1
_WITH_NESTED_SECTIONS = 2
_WITH_USE_ORDERS = 3
_WITH_OPTIONAL_LOCATIONS = _WITH_OP_NAME_COUNT = 4
_WITH_PROPERTIES = 5
_NEWEST_FORMAT = 6

# The ids of the sections in MLIR bytecode.
_STRINGS, _DIALECTS, _ENTRIES, _ENTRY_SIZES, _IR, _PROPERTIES = 0, 1, 2, 3, 4, 8
_IS_ALIGNED = 0x80

# The bits of the mask byte that says which optional parts an encoded MLIR op has.
_HAS_ATTRS, _HAS_RESULTS, _HAS_OPERANDS, _HAS_SUCCESSORS = 0x01, 0x02, 0x04, 0x08
_HAS_REGIONS, _HAS_USE_ORDERS, _HAS_PROPERTIES = 0x10, 0x20, 0x40

# In the bytecode, each vhlo type or attribute starts with a numeric code. The code is an index into
# these lists of names.
_TYPE_NAMES = """bool complex bf16 f16 f32 f64 f8E4M3FN f8E5M2 func index i4 i8 i16 i32 i64 ui4 ui8
    ui16 ui32 ui64 tensor tensor token tuple quant unranked_tensor witness f8E4M3FNUZ f8E5M2FNUZ
    f8E4M3B11FNUZ quant_per_axis i2 ui2 none tf31 f8E4M3 f8E3M4 f4E2M1FN f6E2M3FN f6E3M2FN
    f8E8M0FNU buffer"""
_ATTRIBUTE_NAMES = """result_alias array bool comparison_direction comparison_type api_version dict
    fft_type float integer output_operand_alias precision rng_algorithm rng_distribution string
    tensor transpose type type_extensions result_accuracy_mode result_accuracy"""
_TYPES = dict(enumerate(_TYPE_NAMES.split()))
_ATTRIBUTES = dict(enumerate(_ATTRIBUTE_NAMES.split()))
_TENSOR_TYPE, _TENSOR_ATTRIBUTE = ("vhlo", 20), ("vhlo", 15)
_STRING_ATTRIBUTES, _DICT_ATTRIBUTE = (("vhlo", 14), ("builtin", 2)), ("builtin", 1)

_WEIGHT_TYPES = {
    "bf16": DataType.DT_BFLOAT16,
    "f16": DataType.DT_HALF,
    "f32": DataType.DT_FLOAT,
    "f64": DataType.DT_DOUBLE,
    "i8": DataType.DT_INT8,
    "ui8": DataType.DT_UINT8,
}
_LARGEST_RANK = 254


class ModuleWeight(NamedTuple):
    """A constant array of floats or bytes in a module, other than a scalar or a repeated value."""

    dtype: DataType
    shape: tuple[int, ...]
    data: memoryview

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return math.prod(self.shape)


class Bytecode(NamedTuple):
    """What the bytecode of a module holds.

    Attributes:
        format_version: The version of MLIR's container format.
        producer: What wrote it, such as "StableHLO_v1.15.0".
        ops: How often each op occurs, by a name such as "vhlo.tanh_v2".
        types: The names of its vhlo types, such as "f32". One without a known name is "#" and
            its code.
        attributes: The same for the kinds of vhlo attribute.
        custom_calls: The targets of its custom calls, which are code outside the module.
        weights: Its weights. Equal ones are stored only once.
        uses_shardy: Whether it has ops or annotations for the Shardy partitioner.
    """

    format_version: int
    producer: str
    ops: Mapping[str, int]
    types: frozenset[str]
    attributes: frozenset[str]
    custom_calls: frozenset[str]
    weights: tuple[ModuleWeight, ...]
    uses_shardy: bool


def read_bytecode(data: bytes) -> Bytecode:
    """Read a module's bytecode.

    Raises:
        DecodeError: It is damaged.
        UnimplementedError: It is not bytecode, or its format is newer than any that is known.
        ResourceExhaustedError: It is beyond a limit.
    """
    if not data.startswith(MAGIC):
        raise UnimplementedError("it is not MLIR bytecode")
    return _BytecodeReader(data).read()


class _ByteRange:
    """A position in a stretch of the bytecode, which reading moves forward."""

    __slots__ = ("data", "end", "position")

    def __init__(self, data: bytes, position: int, end: int) -> None:
        self.data, self.position, self.end = data, position, end

    def skip(self, size: int) -> int:
        """Move past some bytes, and return where they start."""
        start = self.position
        if size > self.end - start:
            raise DecodeError(f"it is cut short at byte {start:,}")
        self.position += size
        return start

    def take(self, size: int) -> _ByteRange:
        return _ByteRange(self.data, self.skip(size), self.position)

    def copy(self) -> _ByteRange:
        return _ByteRange(self.data, self.position, self.end)

    def rest(self) -> memoryview:
        return memoryview(self.data)[self.position : self.end]

    def byte(self) -> int:
        return self.data[self.skip(1)]

    def number(self) -> int:
        """Read a varint. Its first byte ends in one zero bit for each byte that follows."""
        first = self.byte()
        if first & 1:
            return first >> 1
        if first == 0:
            return int.from_bytes(self.take(8).rest(), "little")
        size = (first & -first).bit_length()
        start = self.skip(size - 1) - 1
        return int.from_bytes(self.data[start : start + size], "little") >> size

    def flagged(self) -> tuple[int, bool]:
        """Read a varint whose lowest bit is a flag."""
        number = self.number()
        return number >> 1, bool(number & 1)

    def section(self) -> tuple[int, _ByteRange]:
        """Read a section, and return its id and its content."""
        kind, size = self.byte(), self.number()
        if kind & _IS_ALIGNED:
            alignment = self.number()
            if alignment.bit_count() != 1:
                raise DecodeError(f"a section has the alignment {alignment}")
            self.skip(-self.position % alignment)
        return kind & ~_IS_ALIGNED, self.take(size)


class _TableEntry(NamedTuple):
    """An attribute or a type: its dialect and code, and what follows the code.

    The code is None if the entry is spelled as text.
    """

    kind: tuple[str, int | None]
    fields: _ByteRange


class _BytecodeReader:
    """Reads the tables of one module, and then walks through its ops."""

    def __init__(self, data: bytes) -> None:
        self._file = _ByteRange(data, len(MAGIC), len(data))
        self._items_left = limits.MAX_XLA_MODULE_ITEMS
        self._version = self._file.number()
        self._strings: list[str] = []
        self._dialects: list[str] = []
        self._op_names: list[str] = []
        self._attributes: list[_TableEntry] = []
        self._types: list[_TableEntry] = []
        self._properties: list[_ByteRange] = []
        self._ops = collections.Counter[str]()
        self._custom_calls: set[str] = set()

    def read(self) -> Bytecode:
        if self._version > _NEWEST_FORMAT:
            raise UnimplementedError(f"its bytecode has the unknown version {self._version}")
        producer = self._read_producer()
        sections = self._read_sections()
        self._read_strings(sections[_STRINGS])
        self._read_op_names(sections[_DIALECTS])
        self._read_entries(sections[_ENTRY_SIZES], sections[_ENTRIES])
        if table := sections.get(_PROPERTIES):
            self._properties = [
                table.take(table.number()) for _ in self._bounded_range(table.number())
            ]
        self._read_block(sections[_IR], depth=0)
        return Bytecode(
            self._version,
            producer,
            dict(self._ops),
            _vhlo_names(self._types, _TYPES),
            _vhlo_names(self._attributes, _ATTRIBUTES),
            frozenset(self._custom_calls),
            tuple(self._weights()),
            any(text == "sdy" or text.startswith(("sdy.", "xla.sdy.")) for text in self._strings),
        )

    def _bounded_range(self, count: int) -> range:
        """Return `range(count)`, and raise if the module exceeds the limit on its total items.

        Every loop whose count comes from the bytecode uses this, so that damage cannot hang it.
        """
        if count > self._file.end:
            raise DecodeError(f"it counts {count:,} items in {self._file.end:,} bytes")
        self._items_left -= count
        if self._items_left < 0:
            raise ResourceExhaustedError(
                "it has too many parts; if that is meant, raise "
                f"tfmsg.limits.MAX_XLA_MODULE_ITEMS from {limits.MAX_XLA_MODULE_ITEMS:,}"
            )
        return range(count)

    def _read_producer(self) -> str:
        file = self._file
        end = file.data.find(0, file.position)
        if end < 0:
            raise DecodeError("it is cut short in its header")
        return _text(file.take(end + 1 - file.position))

    def _read_sections(self) -> dict[int, _ByteRange]:
        sections: dict[int, _ByteRange] = {}
        while self._file.position < self._file.end:
            kind, content = self._file.section()
            if kind in sections:
                raise DecodeError(f"it has section {kind} twice")
            sections[kind] = content
        if missing := {_STRINGS, _DIALECTS, _ENTRIES, _ENTRY_SIZES, _IR} - sections.keys():
            raise DecodeError(f"it lacks section {min(missing)}")
        return sections

    def _read_strings(self, table: _ByteRange) -> None:
        sizes = [table.number() for _ in self._bounded_range(table.number())]
        self._strings = [_text(table.take(size)) for size in reversed(sizes)]

    def _read_op_names(self, table: _ByteRange) -> None:
        for _ in self._bounded_range(table.number()):
            if self._version < _WITH_DIALECT_VERSIONS:
                index = table.number()
            else:
                index, has_version = table.flagged()
                if has_version:
                    table.section()
            self._dialects.append(_at(self._strings, index))
        if self._version >= _WITH_OP_NAME_COUNT:
            table.number()
        for dialect in self._grouped_by_dialect(table):
            index = table.flagged()[0] if self._version >= _WITH_PROPERTIES else table.number()
            self._op_names.append(f"{dialect}.{_at(self._strings, index)}")

    def _grouped_by_dialect(self, table: _ByteRange) -> Iterator[str]:
        """Yield the dialect of each item in the rest of a table. The caller reads the item."""
        while table.position < table.end:
            self._bounded_range(1)
            dialect = _at(self._dialects, table.number())
            for _ in self._bounded_range(table.number()):
                yield dialect

    def _read_entries(self, sizes: _ByteRange, contents: _ByteRange) -> None:
        attribute_count, type_count = sizes.number(), sizes.number()
        entries = []
        for dialect in self._grouped_by_dialect(sizes):
            size, has_code = sizes.flagged()
            fields = contents.take(size)
            entries.append(_TableEntry((dialect, fields.number() if has_code else None), fields))
        if len(entries) != attribute_count + type_count:
            raise DecodeError("its attributes and types are miscounted")
        self._attributes, self._types = entries[:attribute_count], entries[attribute_count:]

    def _read_block(self, ir: _ByteRange, depth: int) -> None:
        op_count, has_arguments = ir.flagged()
        if has_arguments:
            arguments = self._bounded_range(ir.number())
            for _ in arguments:
                _type, has_location = ir.flagged()
                if has_location or self._version < _WITH_OPTIONAL_LOCATIONS:
                    ir.number()
            if self._version >= _WITH_USE_ORDERS and ir.byte():
                self._skip_use_orders(ir, len(arguments))
        for _ in self._bounded_range(op_count):
            self._read_op(ir, depth)

    def _read_op(self, ir: _ByteRange, depth: int) -> None:
        name, parts, _location = _at(self._op_names, ir.number()), ir.byte(), ir.number()
        self._ops[name] += 1
        attrs = _at(self._attributes, ir.number()) if parts & _HAS_ATTRS else None
        properties = _at(self._properties, ir.number()) if parts & _HAS_PROPERTIES else None
        if name.startswith("vhlo.custom_call_v"):
            self._custom_calls.add(self._call_target(attrs, properties))
        result_count = self._skip_list(ir) if parts & _HAS_RESULTS else 0
        if parts & _HAS_OPERANDS:
            self._skip_list(ir)
        if parts & _HAS_SUCCESSORS:
            self._skip_list(ir)
        if parts & _HAS_USE_ORDERS:
            self._skip_use_orders(ir, result_count)
        if parts & _HAS_REGIONS:
            self._read_regions(ir, depth + 1)

    def _read_regions(self, ir: _ByteRange, depth: int) -> None:
        if depth > limits.MAX_NESTING:
            raise ResourceExhaustedError(f"its ops are nested more than {limits.MAX_NESTING} deep")
        region_count, is_isolated = ir.flagged()
        if is_isolated and self._version >= _WITH_NESTED_SECTIONS:
            _, ir = ir.section()
        for _ in self._bounded_range(region_count):
            if block_count := ir.number():
                _value_count = ir.number()
                for _ in self._bounded_range(block_count):
                    self._read_block(ir, depth)

    def _skip_list(self, ir: _ByteRange) -> int:
        """Move past a count and as many numbers, and return the count."""
        return len([ir.number() for _ in self._bounded_range(ir.number())])

    def _skip_use_orders(self, ir: _ByteRange, value_count: int) -> None:
        """Skip an MLIR use-list order record, which stores the order of each value's uses.

        Each order is preceded by its value's index, unless `value_count` is 1.
        """
        has_indexes = value_count > 1
        for _ in self._bounded_range(ir.number() if has_indexes else 1):
            if has_indexes:
                ir.number()
            use_count, _is_in_pairs = ir.flagged()
            for _ in self._bounded_range(use_count):
                ir.number()

    def _call_target(self, attrs: _TableEntry | None, properties: _ByteRange | None) -> str:
        """Return a custom call's `call_target_name`. Old formats keep it among the other attrs."""
        if properties:
            fields = properties.copy()
            _api_version, _backend_config = fields.number(), fields.number()
            return self._string_attribute(fields.number())
        if attrs and attrs.kind == _DICT_ATTRIBUTE:
            fields = attrs.fields.copy()
            for _ in self._bounded_range(fields.number()):
                key, value = fields.number(), fields.number()
                if self._string_attribute(key) == "call_target_name":
                    return self._string_attribute(value)
        raise DecodeError("a custom call has no target")

    def _string_attribute(self, index: int) -> str:
        entry = _at(self._attributes, index)
        if entry.kind not in _STRING_ATTRIBUTES:
            raise DecodeError(f"attribute {index} should be a string")
        return _at(self._strings, entry.fields.copy().number())

    def _weights(self) -> Iterator[ModuleWeight]:
        for entry in self._attributes:
            if entry.kind != _TENSOR_ATTRIBUTE:
                continue
            fields = entry.fields.copy()
            dtype, shape = self._tensor_type(fields.number())
            data = fields.take(fields.number()).rest()
            # Skip splat constants. They store their one repeated value only once, so their data is
            # shorter than their shape implies.
            if dtype and shape and len(data) == math.prod(shape) * dtype.size:
                yield ModuleWeight(dtype, shape, data)

    def _tensor_type(self, index: int) -> tuple[DataType | None, tuple[int, ...]]:
        """Return the element type, if weights can have it, and the shape of a tensor type."""
        entry = _at(self._types, index)
        if entry.kind != _TENSOR_TYPE:
            return None, ()
        fields = entry.fields.copy()
        if (rank := fields.number()) > _LARGEST_RANK:
            raise DecodeError(f"a constant has {rank:,} axes")
        # Each dimension is a signed varint, whose lowest bit is the sign. Ignore that bit, since a
        # constant has no negative dimensions.
        shape = tuple(fields.flagged()[0] for _ in self._bounded_range(rank))
        dialect, code = _at(self._types, fields.number()).kind
        if dialect != "vhlo" or code is None:
            return None, shape
        return _WEIGHT_TYPES.get(_TYPES.get(code, "")), shape


def _at(table: Sequence[T], index: int) -> T:
    if index >= len(table):
        raise DecodeError(f"it refers to item {index:,} of a table of {len(table):,}")
    return table[index]


def _text(string: _ByteRange) -> str:
    """Decode a string without its closing zero. Only names matter here, so a long one is cut."""
    return str(string.rest()[:-1][:200], errors="backslashreplace")


def _vhlo_names(entries: list[_TableEntry], names: Mapping[int, str]) -> frozenset[str]:
    kinds = {entry.kind for entry in entries}
    codes = [code for dialect, code in kinds if dialect == "vhlo" and code is not None]
    return frozenset(names.get(code, f"#{code}") for code in codes)
