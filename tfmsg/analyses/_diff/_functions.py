"""Library functions in canonical form."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence

from tfmsg.analyses._diff._entries import CanonicalBody, CanonicalFunction, Entry, hash_text
from tfmsg.analyses._diff._generated_names import GRADIENT_COUNTER, INITIALIZER_SCOPE, stem
from tfmsg.analyses._diff._nodes import LocalNames, NodeWriter, argument_names, inputs_text
from tfmsg.schema import pb
from tfmsg.wire import copy_of

_USER_NAME = "_user_specified_name"


class FunctionWriter:
    """Puts functions into canonical form. Functions that differ only in name share one body."""

    def __init__(
        self, writer: NodeWriter, library: pb.FunctionDefLibrary, aliases: Mapping[str, str]
    ) -> None:
        self._writer, self._aliases = writer, aliases
        self._bodies: dict[tuple[object, ...], CanonicalBody] = {}
        self._gradients = collections.defaultdict[str, list[str]](list)
        for entry in library.gradient:
            if entry.gradient_func not in self._gradients[entry.function_name]:
                self._gradients[entry.function_name].append(entry.gradient_func)
        self._gradient_of = collections.defaultdict[str, set[str]](set)
        for registered in library.registered_gradients:
            op_type = GRADIENT_COUNTER.sub("", registered.registered_op_type)
            self._gradient_of[registered.gradient_func].add(op_type)

    def function(self, function: pb.FunctionDef) -> CanonicalFunction:
        name, nameless = function.signature.name, copy_of(function)
        nameless.signature.ClearField("name")
        facts = self._outside_facts(name)
        key = (
            hash_text(nameless.SerializePartialToString()),
            *facts.fields.items(),
            *facts.calls.items(),
        )
        if key not in self._bodies:
            self._bodies[key] = self._body(nameless, facts)
        return CanonicalFunction(stem(name), self._bodies[key])

    def _outside_facts(self, name: str) -> Entry:
        """Return a function's gradient entries and alias, stored outside its FunctionDef."""
        entry = Entry({}, {})
        if name in self._gradients:
            self._writer.put_call(entry, "gradient", *self._gradients[name])
        if name in self._gradient_of:
            entry.fields["gradient of"] = ", ".join(sorted(self._gradient_of[name]))
        if name in self._aliases:
            self._writer.put(entry, "alias", self._aliases[name])
        return entry

    def _body(self, function: pb.FunctionDef, facts: Entry) -> CanonicalBody:
        """Return a function's content in the form that `diff` compares.

        `facts` holds its gradient entries and alias. This clears fields of `function` in place.
        """
        signature = function.signature
        head = self._writer.entry(function, skip=["signature", "node_def", "ret", "arg_attr"])
        self._writer.normalize_attrs(head, function.attr)
        rest = self._writer.entry(signature, skip=["input_arg", "output_arg", "control_output"])
        head.fields.update({f"signature {key}": text for key, text in rest.fields.items()})
        head.calls.update({f"signature {key}": calls for key, calls in rest.calls.items()})
        if signature.control_output:
            head.fields["control outputs"] = ", ".join(sorted(signature.control_output))
        inputs = self._arguments(head, "argument", signature.input_arg)
        outputs = self._arguments(head, "result", signature.output_arg)
        names = LocalNames(inputs, self._writer.results_of_calls(function))
        for output, source in function.ret.items():
            head.fields[f"source of {outputs.get(output, output)}"] = inputs_text([source], names)
        self._argument_attrs(head, function, list(inputs.values()))
        head.fields.update(facts.fields)
        head.calls.update(facts.calls)
        return _without_scope_counter(
            CanonicalBody(head, self._writer.nodes(function.node_def[:], names))
        )

    def _arguments(self, head: Entry, role: str, args: Sequence[pb.OpDef.ArgDef]) -> dict[str, str]:
        """Add a function's input or output args to `head`, the entry of its non-node fields.

        Return a map from each arg's name to that name without TensorFlow's generated numbers.
        """
        names = argument_names(args)
        for arg in args[:]:
            name = names[arg.name]
            arg.ClearField("name")
            self._writer.put(head, f"{role} {name}", arg)
        head.fields[f"{role}s"] = ", ".join(names.values())
        return names

    def _argument_attrs(self, head: Entry, function: pb.FunctionDef, names: list[str]) -> None:
        for index, holder in function.arg_attr.items():
            argument = names[index] if index < len(names) else index
            for name in (attrs := holder.attr):
                value = attrs[name]
                # For a captured tensor, `_user_specified_name` is just an id from the process that
                # saved the model. It differs between saves, so leave it out.
                if name != _USER_NAME or not value.s.isdigit():
                    self._writer.put(head, f"attr {name} of {argument}", value)


def _without_scope_counter(body: CanonicalBody) -> CanonicalBody:
    """Replace the number in a table initializer's name scope, as in `key_value_init123/`, by #.

    TensorFlow generates the number, so it can differ between two saves of one model.
    """
    scopes = set(INITIALIZER_SCOPE.findall(body.head.fields.get("control outputs", "")))
    if len(scopes) != 1:
        return body
    (scope,) = scopes

    def plain(text: str) -> str:
        return text.replace(scope, "key_value_init#/")

    def renamed(entry: Entry) -> Entry:
        return entry._replace(fields={plain(k): plain(text) for k, text in entry.fields.items()})

    return CanonicalBody(renamed(body.head), {plain(k): renamed(n) for k, n in body.nodes.items()})
