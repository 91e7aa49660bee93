"""TensorFlow.js graph models: a GraphDef in JSON, whose constants keep their values in shards."""

from __future__ import annotations

import base64
import json
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor

from tfmsg.errors import DecodeError, Error
from tfmsg.files import Place
from tfmsg.formats._read._files import read_file
from tfmsg.formats._read._foreign import LAYERS_MODEL
from tfmsg.formats._read._resemblance import json_text
from tfmsg.formats._read._tfjs_weights import Shards
from tfmsg.messages import parse_json_value, place_of_fault
from tfmsg.ops import OpRegistry, arg_ports, attrs_with_defaults, find_op, find_port, producer
from tfmsg.schema import is_map, is_repeated, pb


class GraphModel(NamedTuple):
    graph: pb.GraphDef
    signatures: pb.MetaGraphDef
    weights: Shards
    notes: list[str]


class TableInitializer(NamedTuple):
    """A TensorFlow.js model's initializer graph, which fills its lookup tables.

    `feeds` maps each Placeholder of the main graph that takes a table to the initializer's node
    that makes the table.
    """

    graph: pb.GraphDef
    feeds: dict[str, str]


def read_graph_model(text: str, file: Place | None) -> GraphModel | None:
    """Parse the text of a TensorFlow.js `model.json`, or return None if it is other JSON.

    Error messages are worded to complete the sentence "<file> is ...".
    """
    try:
        document = json.loads(text)
        if "modelTopology" not in document:
            return None
        if "node" not in document["modelTopology"]:
            raise DecodeError(LAYERS_MODEL)
        try:
            graph, signatures = _messages(document)
        except DecodeError as error:
            place = place_of_fault(text, _messages)
            raise DecodeError(f"a damaged TensorFlow.js model: {place}{error}") from None
        weights = Shards(document.get("weightsManifest") or [], file)
    except Error:
        raise
    except json.JSONDecodeError as error:
        raise DecodeError(
            f"a damaged TensorFlow.js model: line {error.lineno}, column {error.colno}: {error.msg}"
        ) from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise DecodeError(f"a damaged TensorFlow.js model ({error!r:.100})") from None
    weights.adopt(graph)
    notes = weights.absences(graph)
    if _has_initializer(document):
        notes.append(
            "its modelInitializer, which fills its tables, joins the graph when that is written"
        )
    return GraphModel(graph, signatures, weights, notes)


def read_table_initializer(file: Place) -> TableInitializer | None:
    """Read the graph that fills a TensorFlow.js model's lookup tables, if it has one.

    `file` must be a `model.json` that `read_graph_model` has already accepted.
    """
    try:
        document = json.loads(json_text(read_file(file).data))
        if not _has_initializer(document):
            return None
        graph = _read(pb.GraphDef, document["modelInitializer"])
        made = _resource_ids((document.get("initializerSignature") or {}).get("outputs"))
        fed = _resource_ids((_signature(document) or {}).get("inputs"))
        makers = {resource: node for node, resource in made.items()}
        feeds = {node: makers[resource] for node, resource in fed.items()}
        weights = Shards(document.get("weightsManifest") or [], file)
    except (AttributeError, KeyError, TypeError, ValueError, DecodeError) as error:
        raise DecodeError(f"{file} has a damaged modelInitializer ({error!r:.100})") from None
    weights.adopt(graph)
    return TableInitializer(weights.whole(graph), feeds)


def _has_initializer(document: dict[str, Any]) -> bool:
    """Return whether a `model.json` has a `modelInitializer` graph with at least one node."""
    initializer = document.get("modelInitializer")
    return isinstance(initializer, dict) and bool(initializer.get("node"))


def _tables(tensors: dict[str, Any] | None) -> dict[str, Any]:
    """Return the inputs or outputs of a signature that are lookup tables (have a `resourceId`)."""
    return {
        key: each for key, each in (tensors or {}).items() if each.get("resourceId") is not None
    }


def _resource_ids(tensors: dict[str, Any] | None) -> dict[str, Any]:
    """Map the node name of each lookup table in a signature to the table's `resourceId`.

    If a signature's entry has no `name`, its key is used as the name.
    """
    tables = _tables(tensors).items()
    return {producer(each.get("name") or key): each["resourceId"] for key, each in tables}


def _read(cls: Any, value: Any) -> Any:
    return parse_json_value(cls, _standard(cls.DESCRIPTOR, value))


def _signature(document: dict[str, Any]) -> Any:
    return (document.get("userDefinedMetadata") or {}).get("signature") or document.get("signature")


def _messages(document: dict[str, Any]) -> tuple[pb.GraphDef, pb.MetaGraphDef]:
    signatures = pb.MetaGraphDef()
    if saved := _signature(document):
        signature = _read(pb.SignatureDef, _without_tables(saved))
        for infos in signature.inputs, signature.outputs:
            for key, info in infos.items():
                _complete(info, key)
        signatures = pb.MetaGraphDef(signature_def={"serving_default": signature})
    graph = _read(pb.GraphDef, document.get("modelTopology", {}))
    for function in graph.library.function:
        _name_output_args(function)
    return graph, signatures


def _name_output_args(function: pb.FunctionDef) -> None:
    """Respell `node:port`, which only TensorFlow.js takes in a function, as `node:arg:element`."""
    nodes, ops = {node.name: node for node in function.node_def}, OpRegistry()

    def respelled(text: str) -> str:
        name, _, port = text.partition(":")
        if not (port.isascii() and port.isdecimal() and name in nodes and nodes[name].op in ops):
            return text
        op = find_op(nodes[name].op, ops)
        args = arg_ports(op.output_arg, attrs_with_defaults(nodes[name], op))
        found = find_port(args, int(port))
        return f"{name}:{found[0].arg.name}:{found[1]}" if found else text

    for node in function.node_def:
        node.input[:] = [respelled(text) for text in node.input]
    function.ret.update({key: respelled(text) for key, text in function.ret.items()})


def _complete(info: pb.TensorInfo, key: str) -> None:
    """Fill in the name, port and shape that a TensorFlow.js signature may leave out.

    A name without a port gets ":0", and a missing shape becomes an unknown rank. Otherwise a
    SignatureDef would take the name for a node to run, and the missing shape for a scalar.
    """
    if info.WhichOneof("encoding") in ("name", None):
        name = info.name or key
        info.name = name if ":" in name else f"{name}:0"
    if not info.HasField("tensor_shape"):
        info.tensor_shape.unknown_rank = True


def _without_tables(signature: dict[str, Any]) -> dict[str, Any]:
    """Return a signature without its lookup table inputs, which have a `resourceId`.

    The model's initializer graph feeds those inputs, not the caller.
    """
    inputs = signature.get("inputs") or {}
    if not any("resourceId" in each for each in inputs.values()):
        return signature
    tables = _tables(inputs)
    kept = {
        key: {field: value for field, value in each.items() if field != "resourceId"}
        for key, each in inputs.items()
        if key not in tables
    }
    return signature | {"inputs": kept}


def _standard(descriptor: Any, value: Any) -> Any:
    """Convert a message from TensorFlow.js's JSON to standard protobuf JSON.

    For example, early converters wrote bytes as lists of numbers instead of base64.
    """
    if not isinstance(value, dict):
        return value
    result = {}
    for name, item in value.items():
        field = descriptor.fields_by_camelcase_name.get(name) or descriptor.fields_by_name.get(name)
        if not field or not isinstance(item, list | dict):
            result[name] = item
        elif isinstance(item, dict) and is_map(field):
            inner = field.message_type.fields_by_name["value"]
            result[name] = {key: _single(inner, each) for key, each in item.items()}
        elif is_repeated(field) and isinstance(item, list):
            result[name] = [_single(field, each) for each in item]
        else:
            result[name] = _single(field, item)
    return result


def _single(field: Any, value: Any) -> Any:
    if field.type == FieldDescriptor.TYPE_BYTES and isinstance(value, list):
        return base64.b64encode(bytes(value)).decode()
    return _standard(field.message_type, value) if field.message_type else value
