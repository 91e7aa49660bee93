"""Put nodes into the form that `diff` compares: no default attrs, no generated name suffixes."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tfmsg.analyses._diff._entries import Entry, by_name
from tfmsg.analyses._diff._generated_names import (
    GRADIENT_COUNTER,
    INTERFACE_SUFFIX,
    GeneratedNames,
    argument_stem,
    stem,
)
from tfmsg.analyses._diff._text import LARGEST_SHARED, TextWriter
from tfmsg.errors import Error
from tfmsg.graph import GRADIENT_OP_TYPE, INTERFACE, NAMING_STRINGS, string_attr
from tfmsg.ops import XLA_MODULE_OP, OpRegistry, parse_function_input
from tfmsg.schema import pb
from tfmsg.wire import copy_of


class LocalNames(NamedTuple):
    """Maps a function's argument and result names to names without TensorFlow's generated ids."""

    arguments: Mapping[str, str]
    results: Mapping[str, Mapping[str, str]]
    """For each node whose op is a function, the names of that function's results."""

    def canonical(self, reference: str) -> str:
        if reference in self.arguments:
            return self.arguments[reference]
        try:
            parts = parse_function_input(reference)
        except Error:
            return reference
        if parts.node in self.arguments:
            return str(parts._replace(node=self.arguments[parts.node]))
        if parts.output and (result := self.results.get(parts.node, {}).get(parts.output)):
            return str(parts._replace(output=result))
        return reference


def argument_names(args: Iterable[pb.OpDef.ArgDef]) -> dict[str, str]:
    """Map each argument or result name to one that stays the same when the model is saved again.

    Generated numbers are dropped, and repeats are numbered in order: `x_12` and `x_15` become `$x`
    and `$x#2`.
    """
    names, counts = {}, collections.Counter[str]()
    for arg in args:
        counts[base := argument_stem(arg.name)] += 1
        names[arg.name] = f"${base}" if counts[base] == 1 else f"${base}#{counts[base]}"
    return names


def inputs_text(inputs: list[str], local: LocalNames | None) -> str:
    """Return a node's inputs as text, with control inputs sorted. In a graph, `x:0` is `x`."""
    if local is None:
        names = [name.removesuffix(":0") for name in inputs]
    else:
        names = [local.canonical(name) for name in inputs]
    text = ", ".join(names)
    if "^" not in text and text.count(",") < len(names):
        return text
    controls = sorted({name for name in names if name.startswith("^")})
    names = [name for name in names if not name.startswith("^")] + controls
    return ", ".join([name.replace(",", ",,") for name in names])


_ATTRS_WITH_COUNTERS = {
    *NAMING_STRINGS,
    "_class",
    "shared_name",
    "token",
    GRADIENT_OP_TYPE,
    INTERFACE,
}


class NodeWriter(TextWriter):
    """Converts nodes to the text fields that `diff` compares.

    The text is computed once for nodes that differ only in name and inputs. `modules` maps the text
    written for each XLA module to the attr that holds the module.
    """

    def __init__(
        self, library: pb.FunctionDefLibrary, graph: pb.GraphDef, declared: pb.OpList
    ) -> None:
        self._signatures = {f.signature.name: f.signature for f in library.function}
        super().__init__(self._signatures)
        self._ops = OpRegistry.from_model_ops(declared)
        self._generated = GeneratedNames(graph, library)
        self._defaults: dict[str, dict[str, str]] = {}
        self._nodes: dict[bytes, Entry] = {}
        self.modules: dict[str, pb.AttrValue] = {}
        self._registered_gradients = {
            entry.registered_op_type: entry.gradient_func for entry in library.registered_gradients
        }
        self._implementations = collections.defaultdict[str, list[str]](list)
        for function in library.function:
            interface = string_attr(function.attr, INTERFACE)
            self._implementations[interface].append(function.signature.name)

    def graph(self, graph: pb.GraphDef) -> dict[str, Entry]:
        return self.nodes(map(copy_of, graph.node), None)

    def results_of_calls(self, function: pb.FunctionDef) -> dict[str, dict[str, str]]:
        """Return the canonical result names of each node whose op is a function, by node name."""
        return {
            node.name: argument_names(self._signatures[node.op].output_arg)
            for node in function.node_def[:]
            if node.op in self._signatures
        }

    def nodes(self, nodes: Iterable[pb.NodeDef], names: LocalNames | None) -> dict[str, Entry]:
        """Return each node's canonical entry, by name. Clears fields of `nodes` in place.

        `names` is None in the main graph.
        """
        found = []
        for node in nodes:
            name, inputs = node.name, inputs_text(node.input[:], names)
            node.ClearField("name")
            node.ClearField("input")
            node.ClearField("experimental_debug_info")
            key = node.SerializePartialToString()
            if (shared := self._nodes.get(key)) is None:
                shared = self._node(node)
                if len(key) <= LARGEST_SHARED:
                    self._nodes[key] = shared
            found.append((name, Entry({**shared.fields, "inputs": inputs}, shared.calls)))
        return by_name(found)

    def _node(self, node: pb.NodeDef) -> Entry:
        entry = self.entry(node, skip=["op"])
        self.put_call(entry, "op", node.op)
        self.normalize_attrs(entry, node.attr)
        if node.op == XLA_MODULE_OP and "module" in node.attr:
            self.modules[entry.fields["attr module"]] = node.attr["module"]
        for name, default in self._op_defaults(node.op).items():
            if entry.fields.get(name) == default:
                del entry.fields[name]
                entry.calls.pop(name, None)
        return entry

    def _op_defaults(self, name: str) -> dict[str, str]:
        if name not in self._defaults:
            if name in self._ops:
                op = self._ops.lookup(name)
            else:
                op = self._signatures.get(name, pb.OpDef())
            defaults = Entry({}, {})
            for attr in op.attr:
                if attr.HasField("default_value"):
                    self.put(defaults, f"attr {attr.name}", attr.default_value)
            self._defaults[name] = defaults.fields
        return self._defaults[name]

    def default(self, op: str, field: str) -> str | None:
        return self._op_defaults(op).get(field)

    def normalize_attrs(self, entry: Entry, attrs: Mapping[str, pb.AttrValue]) -> None:
        """Normalize the string attrs that hold a function's name, a generated number or a UUID."""
        if not _ATTRS_WITH_COUNTERS.isdisjoint(attrs):
            self._normalize_function_names(entry, attrs)
            self._normalize_counters(entry, attrs)

    def _normalize_function_names(self, entry: Entry, attrs: Mapping[str, pb.AttrValue]) -> None:
        for name in NAMING_STRINGS:
            if name in attrs and string_attr(attrs, name) in self.functions:
                self.put_call(entry, f"attr {name}", string_attr(attrs, name))
        if op_type := string_attr(attrs, GRADIENT_OP_TYPE):
            self.put(entry, f"attr {GRADIENT_OP_TYPE}", GRADIENT_COUNTER.sub("", op_type))
            if op_type in self._registered_gradients:
                self.put_call(entry, "gradient", self._registered_gradients[op_type])
        if INTERFACE_SUFFIX.search(interface := string_attr(attrs, INTERFACE)):
            self.put(entry, f"attr {INTERFACE}", INTERFACE_SUFFIX.sub("", interface))
            # The UUID that ends `api_implements` differs with each save. It only groups the
            # functions that can replace each other, so compare that group instead.
            group = sorted(self._implementations.get(interface, ()), key=stem)
            self.put_call(entry, "implementations", *group)

    def _normalize_counters(self, entry: Entry, attrs: Mapping[str, pb.AttrValue]) -> None:
        if "_class" in attrs:
            entry.fields["attr _class"] = self._generated.colocation(entry.fields["attr _class"])
        for name in "shared_name", "token":
            if name in attrs and (text := self._generated.label(string_attr(attrs, name))):
                entry.fields[f"attr {name}"] = text
