"""Lookup tables for TensorFlow.js, which fills them once, in a graph of their own.

A frozen graph fills its tables itself. Here that moves to the initializer graph, which shares each
table with the main graph by its node's name. These are the rules for a look-up:

    in the main graph  ->  the same on a vector with one spare key, and a Reshape
    in a function      ->  Equal against all keys, ArgMax and GatherNd

The runtime's look-up gives a flat vector, fails without keys, and finds no table in a function.
"""

# The result of a function of `raw_ops` has no static type.
# mypy: warn-return-any=False

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfmsg import raw_ops as op
from tfmsg.graph import Graph, Node, Value, callers, unchecked
from tfmsg.ops import ARG_OPS, HASH_TABLE_OPS, TABLE_WRITE_OPS
from tfmsg.schema import DataType, pb
from tfmsg.transforms._tfjs._flow import WHILE_OPS, functions_of, origin_of, passed_values

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SCALAR_TABLE_OPS = HASH_TABLE_OPS | {"MutableHashTable", "MutableHashTableV2"}
_FIND_OPS = frozenset({"LookupTableFind", "LookupTableFindV2"})
_SIZE_OPS = frozenset({"LookupTableSize", "LookupTableSizeV2"})


class Content(NamedTuple):
    keys: NDArray[Any]
    values: NDArray[Any]


def take_contents(graph: Graph, read: Callable[[Node], NDArray[Any] | None]) -> dict[str, Content]:
    """Remove the nodes that fill tables from constants. Return each table's content by its name.

    Args:
        graph: A frozen graph.
        read: Returns the value of a Const, and None for any other node.
    """
    contents = {}
    for table in graph.find(_SCALAR_TABLE_OPS):
        writers = [node for node in table.outputs[0].consumers if node.op in TABLE_WRITE_OPS]
        # `freeze` marks the tables that it fills. Other mutable tables may change in each run.
        is_fixed = table.op in HASH_TABLE_OPS or table.attrs["shared_name"].startswith(b"frozen_")
        if not is_fixed or (pairs := _pairs_written(writers, read)) is None:
            continue
        key_type, value_type = (table.attrs[n].numpy_dtype for n in ("key_dtype", "value_dtype"))
        contents[table.name] = Content(
            np.array(list(pairs), key_type), np.array(list(pairs.values()), value_type)
        )
        for node in writers:
            unchecked.set_inputs(node, [], [])
            unchecked.make_identity(node, [])
        for node in table.outputs[0].consumers:
            fills = [each for each in node.control_inputs if each.name.startswith(f"{table.name}/")]
            unchecked.set_inputs(node, node.inputs, set(node.control_inputs) - set(fills))
        if table.op.endswith("V2"):
            unchecked.set_op(table, "HashTableV2", keep=list(table.attrs))
    return contents


def _pairs_written(
    writers: list[Node], read: Callable[[Node], NDArray[Any] | None]
) -> dict[Any, Any] | None:
    """Return the keys and values that the nodes write, or None unless all are constants."""
    pairs: dict[Any, Any] = {}
    for node in writers:
        keys, values = (read(value.producer) for value in (node.inputs[1], node.inputs[-1]))
        if keys is None or values is None or len(node.inputs) != 3:
            return None
        pairs.update(zip(keys.flat, values.flat, strict=True))
    return pairs


def lower_lookups(graph: Graph, contents: dict[str, Content]) -> None:
    """Rewrite each table look-up into a form that TensorFlow.js computes correctly."""
    rule = functools.partial(_lower_lookup, contents)
    graph.rewrite(rule, op=_FIND_OPS | _SIZE_OPS, once=True, exact=True)


def _lower_lookup(contents: dict[str, Content], value: Value) -> Value | None:
    node = value.producer
    if (content := contents.get(_table_of(node.inputs[0]) or "")) is None:
        return None
    if node.op in _SIZE_OPS:
        return node.graph.constant(len(content.keys), DataType.DT_INT64).outputs[0]
    table, keys, default = node.inputs
    if not len(content.keys):
        return op.BroadcastTo(default, op.Shape(keys))
    if default.shape.rank not in (0, None):
        return None
    flat = op.Reshape(keys, [-1])
    if node.graph.name is None:
        found = node.graph.add(node.op, table, op.ConcatV2([flat, content.keys[:1]], 0), default)
        return op.Reshape(found.outputs[0][:-1], op.Shape(keys))
    # Compare each looked-up key with all keys of the table. A last column of ones is added, so that
    # for a missing key ArgMax picks the default value, which is appended to the values.
    matches = op.Cast(op.Equal(op.ExpandDims(flat, 1), content.keys), DstT="int32")
    places = op.ArgMax(op.PadV2(matches, [[0, 0], [0, 1]], 1), 1)
    values = op.ConcatV2([content.values, op.Reshape(default, [1])], 0)
    return op.Reshape(op.GatherNd(values, op.ExpandDims(places, 1)), op.Shape(keys))


def _table_of(handle: Value) -> str | None:
    """Return the name of the table in the main graph that a handle refers to, if it is known."""
    source = origin_of(handle, through_writes=False)
    function = source.producer.graph
    if function.name is None:
        return source.producer.name
    if source.producer.op not in ARG_OPS or len(calls := callers(function)) != 1:
        return None
    position, call = function.arguments.index(source), calls[0]
    if not functions_of(call):
        return None
    # Trace the table from the While's output, which works only if the loop body passes the same
    # table on to the next iteration.
    if call.op in WHILE_OPS:
        return _table_of(call.outputs[position])
    return _table_of(passed_values(call)[position])


def initializer_for(graph: Graph, contents: dict[str, Content]) -> Graph:
    """Return the graph that fills the tables in which the main graph still looks keys up."""
    initializer = Graph()
    for name, (keys, values) in contents.items():
        if name in graph and any(n.op in _FIND_OPS for n in graph[name].outputs[0].consumers):
            table = unchecked.add(initializer, pb.NodeDef(name=name, op=graph[name].op))
            table.proto.attr.MergeFrom(graph[name].proto.attr)
            fill = "LookupTableImportV2" if table.op.endswith("V2") else "LookupTableImport"
            initializer.add(fill, table, keys, values)
    return initializer
