"""Check the names and edges of a graph or function: inputs exist, fit, and form no cycle."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TypeVar

from tfmsg._wording import count
from tfmsg.analyses._check._report import Findings, Place
from tfmsg.analyses._check._usage import ANY, OpUse, TypedBody, Types, fits, types_of
from tfmsg.errors import Error, NotFoundError
from tfmsg.graph import colocated_with, take_upstream
from tfmsg.ops import (
    BACK_EDGE_OPS,
    MERGE_OPS,
    NODE_NAME_RULE,
    PLACEHOLDER_OPS,
    is_node_name,
    parse_function_input,
    parse_input,
    producer,
    type_name,
)
from tfmsg.schema import pb


class Wiring:
    """Checks the node names and edges of one graph or function, and looks up its tensors."""

    def __init__(self, body: TypedBody, out: Findings) -> None:
        self._body, self._out = body, out
        self.nodes: dict[str, OpUse] = {name: use for name, use, _ in reversed(body.nodes)}
        # A cache of the types of each input string, which starts with the function's arguments.
        self._known: dict[str, Types] = dict(body.arguments)
        self._argument_names = set(self._known)

    def check(self) -> None:
        self._check_names()
        sources = {
            name: self._check_inputs(name, use, node) for name, use, node in self._body.nodes
        }
        for cycle in cycles(self._without_back_edges(sources)):
            message = f"a cycle outside any loop: {cycle_text(cycle)}."
            self._out.error("cycle", message, *(Place(self._body.name, name) for name in cycle))
        if self._body.function:
            self._check_returns(self._body.function)
        else:
            self._check_colocation()

    def find(self, name: str, kind: str, place: Place) -> int:
        """Return the dtype of a tensor that a record such as a signature names.

        If the graph has no such tensor, report an error at `place`.
        """
        try:
            # A name without ":0" may name a node that is only run, and so need not have outputs.
            types = self._tensors(name) if ":" in name else self._node(name).outputs
        except Error as error:
            self._out.error(kind, f"{error}.", place)
            return ANY
        return types[0] if types else ANY

    @cached_property
    def messages(self) -> dict[str, pb.NodeDef]:
        return {name: node for name, _, node in reversed(self._body.nodes)}

    def unfed_placeholders(self, fetches: Iterable[str], feeds: Iterable[str]) -> list[str]:
        """Return the placeholders that the fetches need and that are not among the feeds."""
        unfed = dict(self.messages)
        for name in feeds:
            unfed.pop(producer(name), None)
        return [node.name for node in take_upstream(unfed, fetches) if node.op in PLACEHOLDER_OPS]

    def _tensors(self, reference: str) -> Types:
        """Return the types of the tensors that an input names, or raise if there are none."""
        if reference not in self._known:
            find = self._in_function if self._body.function else self._in_graph
            self._known[reference] = find(reference)
        return self._known[reference]

    def _node(self, name: str) -> OpUse:
        if name not in self.nodes:
            raise NotFoundError(f"no node is named {name!r}")
        return self.nodes[name]

    def _in_graph(self, reference: str) -> Types:
        name, port = parse_input(reference)
        return _element(self._node(name).outputs, port, f"node {name!r}", "output")

    def _in_function(self, reference: str) -> Types:
        name, _, suffix = reference.partition(":")
        if (use := self.nodes.get(name)) is None or name in self._argument_names:
            return self._resolve(reference)
        if suffix not in use.tensors:
            use.tensors[suffix] = self._resolve(reference)
        return use.tensors[suffix]

    def _resolve(self, reference: str) -> Types:
        name, output, element, _ = parse_function_input(reference)
        if output is None and name in self._argument_names:
            return _element(self._known[name], element, f"argument {name!r}", "tensor")
        args = self._node(name).output_args
        if output is None:
            raise NotFoundError(f"{reference!r} names a node, where a function needs 'node:output'")
        if args is not None and output not in args:
            raise NotFoundError(f"node {name!r} has no output {output!r}")
        types = None if args is None else types_of(args[output].type)
        return _element(types, element, f"output {output!r} of node {name!r}", "tensor")

    def _check_names(self) -> None:
        seen: set[str] = set()
        names = [name for name, _, _ in self._body.nodes]
        for name in [name for name, _ in self._body.arguments] + names:
            if name in seen:
                message = f"the name {name!r} is used more than once."
                self._out.error("duplicate-name", message, Place(self._body.name, name))
            seen.add(name)
        for name in names:
            # The runtime's own names start with "_", and it allows them in functions.
            if not is_node_name(name.lstrip("_") if self._body.function else name):
                self._out.error("invalid-name", f"{NODE_NAME_RULE}.", Place(self._body.name, name))

    def _check_inputs(self, name: str, use: OpUse, node: pb.NodeDef) -> list[str]:
        """Check the node's inputs, and return the names of the nodes that it depends on."""
        references = node.input[:]
        data = [reference for reference in references if reference[:1] != "^"]
        place = Place(self._body.name, name)
        parts = [self._follow(reference, place) for reference in data]
        if len(data) < len(references):
            if references[: len(data)] != data:
                self._out.error("input-count", "control inputs must come last.", place)
            for control in references:
                if control[:1] == "^" and control[1:] not in self._argument_names:
                    self._find_node(control[1:], place)
        if use.inputs is not None and None not in parts:
            self._check_types(use, use.inputs, data, [part or [] for part in parts], place)
        return list(map(producer, references))

    def _check_types(
        self, use: OpUse, wanted: list[int], data: list[str], parts: list[list[int]], place: Place
    ) -> None:
        if (given := sum(map(len, parts))) != len(wanted):
            message = f"{use.op!r} needs {count(len(wanted), 'input')} here, and is given {given}."
            self._out.error("input-count", message, place)
        elif [dtype for part in parts for dtype in part] != wanted:
            remaining = iter(wanted)
            for reference, part in zip(data, parts, strict=True):
                for found, expected in set(zip(part, remaining, strict=False)):
                    self._compare(reference, found, expected, place)

    def _follow(self, reference: str, place: Place) -> Types:
        try:
            return self._tensors(reference)
        except Error as error:
            self._out.error("dangling-input", f"{error}.", place)
            return None if self._body.function else [ANY]

    def _find_node(self, name: str, place: Place) -> None:
        try:
            self._node(name)
        except Error as error:
            self._out.error("dangling-input", f"{error}.", place)

    def _compare(self, reference: str, found: int, wanted: int, place: Place) -> None:
        if not fits(found, wanted):
            tensor = reference if self._body.function else str(parse_input(reference))
            message = f"{tensor!r} is {type_name(found)}, and is used as {type_name(wanted)}."
            self._out.error("type-mismatch", message, place)

    def _check_returns(self, function: pb.FunctionDef) -> None:
        for output, wanted in self._body.results:
            place = Place(self._body.name, item=f"output {output!r}")
            if (reference := function.ret.get(output)) is None:
                self._out.error("dangling-input", "an output is given no value.", place)
                continue
            found = self._follow(reference, place)
            if found is not None and wanted is not None:
                if len(found) == len(wanted):
                    self._compare(reference, found[0], wanted[0], place)
                else:
                    message = f"{reference!r} is {count(len(found), 'tensor')}, and is used as one."
                    self._out.error("input-count", message, place)
        for output, times in Counter(function.signature.control_output).items():
            place = Place(self._body.name, item=f"control output {output!r}")
            if output not in function.control_ret:
                self._out.error("dangling-input", "a control output is given no node.", place)
            if times > 1:
                self._out.error("duplicate-name", "a control output is listed twice.", place)
        for output, name in function.control_ret.items():
            self._find_node(name, Place(self._body.name, item=f"control output {output!r}"))

    def _check_colocation(self) -> None:
        for name, _, node in self._body.nodes:
            for other in colocated_with(node):
                self._find_node(other, Place(None, name, "attr '_class'"))

    def _without_back_edges(self, sources: dict[str, list[str]]) -> dict[str, list[str]]:
        nodes = self.nodes
        for name, found in sources.items():
            sources[name] = [source for source in found if source in nodes]
            if nodes[name].op in MERGE_OPS:
                sources[name] = [s for s in sources[name] if nodes[s].op not in BACK_EDGE_OPS]
        return sources


def _element(types: Types, index: int | None, owner: str, noun: str) -> Types:
    if index is None:
        return types
    if types is not None and not 0 <= index < len(types):
        raise NotFoundError(f"{owner} has {count(len(types), noun)}, so none is number {index}")
    return [ANY] if types is None else [types[index]]


Key = TypeVar("Key", str, int)

_MOST_SHOWN = 5


def cycle_text(cycle: list[str]) -> str:
    """Return a cycle as text, such as `'a' -> 'b' -> 'a'`."""
    steps = [repr(name) for name in cycle[:_MOST_SHOWN]]
    if len(cycle) > _MOST_SHOWN:
        steps.append("...")
    return " -> ".join([*steps, repr(cycle[0])])


def cycles(sources: Mapping[Key, list[Key]]) -> Iterator[list[Key]]:
    """Yield disjoint cycles, in data-flow order. `sources` maps each key to what it depends on."""
    entered: set[Key] = set()
    for start in sources:
        if start in entered:
            continue
        entered.add(start)
        trail, on_trail = [(start, iter(sources[start]))], {start}
        while trail:
            name = next(trail[-1][1], None)
            if name is None:
                on_trail.remove(trail.pop()[0])
            elif name in on_trail:
                cycle = []
                while name in on_trail:
                    cycle.append(trail.pop()[0])
                    on_trail.remove(cycle[-1])
                first = cycle.index(min(cycle))
                yield cycle[first:] + cycle[:first]
            elif name not in entered:
                entered.add(name)
                trail.append((name, iter(sources[name])))
                on_trail.add(name)
