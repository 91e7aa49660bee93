"""Nodes and library functions in canonical form."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

from tfmsg.functions._references import _NAMING_STRINGS, GRADIENT_OP_TYPE, INTERFACE, string_attr
from tfmsg.models._diff._counters import (
    CALLBACK_TOKEN,
    CAPTURE_COUNTER,
    GENERATED_SHARED_NAME,
    GRADIENT_COUNTER,
    INITIALIZER_SCOPE,
    INTERFACE_SUFFIX,
    LOAD_COUNTER,
    argument_stem,
    stem,
)
from tfmsg.models._diff._entries import Body, Entry, Function, by_name
from tfmsg.models._diff._hashes import exact_bytes, hash_text
from tfmsg.models._diff._text import LARGEST_SHARED, Writer
from tfmsg.ops import OpRegistry
from tfmsg.schema import pb

_USER_NAME = "_user_specified_name"


class GraphWriter(Writer):
    """Remembers what it wrote by its bytes: most nodes and many functions are like others."""

    def __init__(
        self,
        library: pb.FunctionDefLibrary,
        graph: pb.GraphDef,
        info: pb.MetaGraphDef.MetaInfoDef,
    ) -> None:
        self._signatures = {f.signature.name: f.signature for f in library.function}
        super().__init__(self._signatures)
        self._declared_ops, self._aliases = info.stripped_op_list, info.function_aliases
        self._ops = OpRegistry.from_model_ops(info.stripped_op_list)
        self._tables = _table_names(graph)
        self._defaults: dict[str, dict[str, str]] = {}
        self._nodes: dict[bytes, Entry] = {}
        self._bodies: dict[tuple[object, ...], Body] = {}
        self._gradients = {entry.function_name: entry.gradient_func for entry in library.gradient}
        self._registered = {
            entry.registered_op_type: entry.gradient_func for entry in library.registered_gradients
        }
        self._gradient_of = collections.defaultdict[str, set[str]](set)
        for op_type, function in self._registered.items():
            self._gradient_of[function].add(GRADIENT_COUNTER.sub("", op_type))
        peers = collections.defaultdict[str, set[str]](set)
        for function_def in library.function:
            peers[string_attr(function_def.attr, INTERFACE)].add(stem(function_def.signature.name))
        self._peers = {interface: ", ".join(sorted(names)) for interface, names in peers.items()}

    def learn_from(self, other: GraphWriter) -> None:
        """Take over what reads the same in both models, which is what names no function.

        Two exports by one script have most of that in common, whatever their counters.
        """
        if self._context() != other._context() or other._plain_names & self._signatures.keys():
            return
        self.tensors |= other.tensors
        self._texts |= {key: found for key, found in other._texts.items() if not found[1]}
        self._nodes |= {key: entry for key, entry in other._nodes.items() if not entry.calls}
        self._bodies |= {key: body for key, body in other._bodies.items() if not body.calls}
        self._plain_names |= other._plain_names

    def _context(self) -> list[object]:
        """What a node's text depends on, apart from the node and the names of functions."""
        return [exact_bytes(self._declared_ops), self._tables, set(self._registered), self._peers]

    def nodes(self, nodes: Any, arguments: Mapping[str, str] | None = None) -> dict[str, Entry]:
        """`arguments` gives the canonical names of a function's arguments. A graph has none."""
        found = []
        for node in nodes[:]:
            rest = pb.NodeDef()
            rest.CopyFrom(node)
            for field in "name", "input", "experimental_debug_info":
                rest.ClearField(field)
            key = rest.SerializePartialToString()
            if (shared := self._nodes.get(key)) is None:
                shared = self._node(rest)
                if len(key) <= LARGEST_SHARED:
                    self._nodes[key] = shared
            fields = {"inputs": _inputs(node.input[:], arguments), **shared.fields}
            found.append((node.name, Entry(fields, shared.calls)))
        return by_name(found)

    def _node(self, node: pb.NodeDef) -> Entry:
        entry = self.entry(node, skip=["op"])
        self.put_call(entry, "op", node.op)
        self._mend_attrs(entry, node.attr)
        for name, default in self._op_defaults(node.op).items():
            if entry.fields.get(name) == default:
                del entry.fields[name]
                entry.calls.pop(name, None)
        return entry

    def _op_defaults(self, name: str) -> dict[str, str]:
        if name not in self._defaults:
            op = self._ops.lookup(name) if name in self._ops else self._signatures.get(name)
            defaults = Entry({}, {})
            for attr in op.attr if op else ():
                if attr.HasField("default_value"):
                    self.put(defaults, f"attr {attr.name}", attr.default_value)
            self._defaults[name] = defaults.fields
        return self._defaults[name]

    def default(self, op: str, field: str) -> str | None:
        return self._op_defaults(op).get(field)

    def _mend_attrs(self, entry: Entry, attrs: Mapping[str, pb.AttrValue]) -> None:
        """Some strings hold a function's name, a counter or a random part."""
        for name in _NAMING_STRINGS:
            if name in attrs and self.is_function(string_attr(attrs, name)):
                self.put_call(entry, f"attr {name}", string_attr(attrs, name))
        if "_class" in attrs:
            entry.fields["attr _class"] = CAPTURE_COUNTER.sub("#", entry.fields["attr _class"])
        if table := self._tables.get(string_attr(attrs, "shared_name")):
            entry.fields["attr shared_name"] = f"that of {table}"
        elif "shared_name" in attrs:
            entry.fields["attr shared_name"] = LOAD_COUNTER.sub(
                "_load_#", entry.fields["attr shared_name"]
            )
        if CALLBACK_TOKEN.fullmatch(string_attr(attrs, "token")):
            self.put(entry, "attr token", "pyfunc_#")
        if op_type := string_attr(attrs, GRADIENT_OP_TYPE):
            self.put(entry, f"attr {GRADIENT_OP_TYPE}", GRADIENT_COUNTER.sub("", op_type))
            if op_type in self._registered:
                self.put_call(entry, "gradient", self._registered[op_type])
        if INTERFACE_SUFFIX.search(interface := string_attr(attrs, INTERFACE)):
            self.put(entry, f"attr {INTERFACE}", INTERFACE_SUFFIX.sub("", interface))
            entry.fields["implementations"] = self._peers.get(interface, "")

    def function(self, function: pb.FunctionDef) -> Function:
        name, nameless = function.signature.name, pb.FunctionDef()
        nameless.CopyFrom(function)
        nameless.signature.ClearField("name")
        about = self._said_of(name)
        key = (
            hash_text(nameless.SerializePartialToString()),
            *about.fields.items(),
            *about.calls.items(),
        )
        if key not in self._bodies:
            self._bodies[key] = self._body(function, about)
        return Function(stem(name), self._bodies[key])

    def _said_of(self, name: str) -> Entry:
        """What the rest of the model says of a function."""
        entry = Entry({}, {})
        if name in self._gradients:
            self.put_call(entry, "gradient", self._gradients[name])
        if name in self._gradient_of:
            entry.fields["gradient of"] = ", ".join(sorted(self._gradient_of[name]))
        if name in self._aliases:
            self.put(entry, "alias", self._aliases[name])
        return entry

    def _body(self, function: pb.FunctionDef, about: Entry) -> Body:
        signature = function.signature
        head = self.entry(function, skip=["signature", "node_def", "ret", "arg_attr"])
        self._mend_attrs(head, function.attr)
        rest = self.entry(signature, skip=["name", "input_arg", "output_arg", "control_output"])
        head.fields.update({f"signature {key}": text for key, text in rest.fields.items()})
        head.calls.update({f"signature {key}": calls for key, calls in rest.calls.items()})
        if signature.control_output:
            head.fields["control outputs"] = ", ".join(sorted(signature.control_output))
        inputs = self._arguments(head, "argument", signature.input_arg)
        outputs = self._arguments(head, "result", signature.output_arg)
        for output, source in function.ret.items():
            head.fields[f"source of {outputs.get(output, output)}"] = _inputs([source], inputs)
        self._argument_attrs(head, function, list(inputs.values()))
        head.fields.update(about.fields)
        head.calls.update(about.calls)
        return _without_scope_counter(Body(head, self.nodes(function.node_def, inputs)))

    def _arguments(self, head: Entry, role: str, args: Any) -> dict[str, str]:
        """Captured tensors are named with counters too, so arguments go by stem and position."""
        names, counts = {}, collections.Counter[str]()
        for arg in args[:]:
            counts[base := argument_stem(arg.name)] += 1
            name = names[arg.name] = f"${base}" if counts[base] == 1 else f"${base}#{counts[base]}"
            rest = pb.OpDef.ArgDef()
            rest.CopyFrom(arg)
            rest.ClearField("name")
            self.put(head, f"{role} {name}", rest)
        head.fields[f"{role}s"] = ", ".join(names.values())
        return names

    def _argument_attrs(self, head: Entry, function: pb.FunctionDef, names: list[str]) -> None:
        for index, holder in function.arg_attr.items():
            argument = names[index] if index < len(names) else index
            for name in (attrs := holder.attr):
                value = attrs[name]
                # A captured tensor's "name" is its number in the process that saved it.
                if name != _USER_NAME or not value.s.isdigit():
                    self.put(head, f"attr {name} of {argument}", value)


def _table_names(graph: pb.GraphDef) -> dict[str, str]:
    """A generated shared name says only which nodes share a table, and so does a node's name."""
    tables = sorted(
        (node.name, string_attr(node.attr, "shared_name"))
        for node in graph.node
        if "Table" in node.op
    )
    return {name: node for node, name in reversed(tables) if GENERATED_SHARED_NAME.fullmatch(name)}


def _without_scope_counter(body: Body) -> Body:
    """The function that fills a table has a counter in the names of its nodes."""
    scopes = set(INITIALIZER_SCOPE.findall(body.head.fields.get("control outputs", "")))
    if len(scopes) != 1:
        return body
    (scope,) = scopes

    def plain(text: str) -> str:
        return text.replace(scope, "key_value_init#/")

    def mended(entry: Entry) -> Entry:
        return entry._replace(fields={plain(k): plain(text) for k, text in entry.fields.items()})

    return Body(mended(body.head), {plain(k): mended(n) for k, n in body.nodes.items()})


def _inputs(inputs: list[str], arguments: Mapping[str, str] | None) -> str:
    """Control inputs have no order. In a graph, `x:0` is `x`."""
    if arguments is None:
        names = [name.removesuffix(":0") for name in inputs]
    else:
        names = [arguments.get(name) or _in_function(name, arguments) for name in inputs]
    text = ", ".join(names)
    if "^" not in text and text.count(",") < len(names):
        return text
    controls = sorted({name for name in names if name.startswith("^")})
    names = [name for name in names if not name.startswith("^")] + controls
    return ", ".join([name.replace(",", ",,") for name in names])


def _in_function(name: str, arguments: Mapping[str, str]) -> str:
    if name[:1] == "^":
        return f"^{arguments.get(name[1:], name[1:])}"
    source, colon, rest = name.partition(":")
    return arguments[source] + colon + rest if source in arguments else name
