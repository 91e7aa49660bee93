"""Freezing lookup tables: the graph itself fills each, from constants, before its first look-up.

TensorFlow ignores an import into a hash table that is filled already. A mutable table would be
filled anew in each run, so its import runs only while it is empty.
"""

from __future__ import annotations

import hashlib
import os
from typing import NamedTuple

from tfmsg import tensors
from tfmsg._wording import within
from tfmsg.checkpoint import Variables
from tfmsg.errors import Error, FailedPreconditionError
from tfmsg.files import content
from tfmsg.graph import Graph, Node, Value, graph_on, reorder, sorted_nodes, unchecked
from tfmsg.ops import (
    HASH_TABLE_OPS,
    TABLE_INSERT_OPS,
    TABLE_OPS,
    TABLE_READ_OPS,
    TABLE_WRITE_OPS,
    describe_node,
    free_name,
    to_node_name,
)
from tfmsg.saved_model import (
    AssetPath,
    Computed,
    ModelFiles,
    ModelState,
    Origin,
    Restored,
    TableContent,
    TableWrite,
    Vocabularies,
    require_content,
)
from tfmsg.schema import pb
from tfmsg.transforms._freeze._stored import constant_of, read_tensor
from tfmsg.transforms._freeze._vocabulary import read_vocabulary
from tfmsg.wire import serialize


class _Write(NamedTuple):
    """Keys and values that loading inserts into a table, or imports as its whole content."""

    keys: pb.TensorProto
    values: pb.TensorProto
    is_insert: bool


def freeze_tables(
    graph: Graph, state: ModelState, files: ModelFiles, checkpoint: Variables
) -> None:
    """Add nodes that fill each table with the content that loading the model would give it."""
    tables = [item for node in graph.find(TABLE_OPS) if (item := state.item(node))]
    if not tables:
        return
    writers = [node for body in graph.bodies() for node in body.find(TABLE_WRITE_OPS)]
    vocabularies = Vocabularies(state, files)
    for item in tables:
        if item.origin is None:
            require_content(item, graph)
            continue
        try:
            _check_only_read(item.node, writers)
            if not isinstance(item.origin, TableContent):
                raise FailedPreconditionError(_needs_initializer(item.origin))
            writes = [_read(item.node, w, vocabularies, checkpoint) for w in item.origin.writes]
            _fill(item.node, writes)
        except Error as error:
            raise within(f"the table {item.node.name!r}", error) from None
    reorder(graph, sorted_nodes(graph))


def _needs_initializer(origin: Origin) -> str:
    reason = f": it {origin.reason}" if isinstance(origin, Computed) else ""
    return f"it needs an initializer, and a frozen graph has none{reason}"


def _check_only_read(table: Node, writers: list[Node]) -> None:
    """Raise if one of the graph's table-writing nodes may write this table."""
    users = unchecked.output(table).consumers
    if writers and not all(user.op in TABLE_READ_OPS for user in users):
        writer = next((user for user in users if user in writers), writers[0])
        raise FailedPreconditionError(
            f"{describe_node(writer.name, writer.op)} may write it, and a frozen table cannot "
            "change. Export a signature that only reads it"
        )


def _read(
    table: Node, write: TableWrite, vocabularies: Vocabularies, checkpoint: Variables
) -> _Write:
    """Return the keys and values that one initializer or restore op puts into the table."""
    if "TextFile" not in write.node.op:
        keys, values = (_tensor(origin, checkpoint) for origin in write.origins)
        return _Write(keys, values, write.node.op in TABLE_INSERT_OPS)
    if isinstance(origin := write.origins[0], AssetPath):
        name, file = origin.filename, vocabularies.asset(origin.filename)
    else:
        name = os.fsdecode(b"".join(_tensor(origin, checkpoint).string_val))
        file = vocabularies.file(name)
    attrs = unchecked.add(graph_on(pb.GraphDef()), write.node).attrs
    types = table.attrs["key_dtype"], table.attrs["value_dtype"]
    keys, values = pb.TensorProto(), pb.TensorProto()
    try:
        columns = read_vocabulary(content(file)[:], attrs, *types)
        for column, tensor, dtype in zip(columns, (keys, values), types, strict=True):
            tensors.write_tensor(column, tensor, dtype)
    except Error as error:
        raise within(f"its file {name!r}", error) from None
    return _Write(keys, values, is_insert=False)


def _tensor(origin: Origin, checkpoint: Variables) -> pb.TensorProto:
    """Return a table's keys or values, from the checkpoint or from constants."""
    if isinstance(origin, Restored):
        return read_tensor(origin, checkpoint)
    return constant_of(origin, "its content")


def _fill(table: Node, writes: list[_Write]) -> None:
    """Add the nodes that perform these writes, and make every user of the table wait for them."""
    graph, users = table.graph, unchecked.output(table).consumers
    version = "V2" if table.op.endswith("V2") else ""

    def add(op: str, name: str, *inputs: Value | Node | int, **more: object) -> Node:
        name = free_name(to_node_name(f"{table.name}/{name}"), graph, {})
        return graph.add(op, *inputs, name=name, **more)  # type: ignore[arg-type]

    def add_write(write: _Write, after: list[Node]) -> Node:
        pair = [add("Const", "keys", value=write.keys), add("Const", "values", value=write.values)]
        if write.is_insert:
            return add(f"LookupTableInsert{version}", "insert", table, *pair, control_inputs=after)
        if len(write.keys.tensor_shape.dim) != 1:
            # Hide the keys' shape: a MutableDenseHashTable's kernel needs a matrix of keys, but
            # LookupTableImport's shape function accepts only a vector.
            pair[0] = add("PlaceholderWithDefault", "keys_of_any_shape", pair[0], shape=None)
        return add(f"LookupTableImport{version}", "fill", table, *pair, control_inputs=after)

    if table.op in HASH_TABLE_OPS:
        filled = add_write(writes[0], [])
    else:
        is_empty = add("Equal", "is_empty", add(f"LookupTableSize{version}", "size", table), 0)
        no, yes = add("Switch", "if_empty", is_empty, is_empty).outputs
        last = start = add("Identity", "start", yes)
        for write in writes:
            last = add_write(write, [last])
        filled = add("Merge", "filled", no, add("Identity", "end", start, control_inputs=[last]))
    for user in users:
        unchecked.add_control_inputs(user, [filled])
    # Graphs in one process share tables of the same name, so name the table after its content.
    data = b"".join(serialize(write.keys) + serialize(write.values) for write in writes)
    digest = hashlib.sha256(table.op.encode() + data).hexdigest()
    table.attrs["shared_name"] = f"frozen_table_{digest[:32]}"
