"""Normalize the numbers and UUIDs in generated names, which change each time a model is saved.

A counter is such a number, like the 512 in `__inference_call_512`. Most are simply dropped. But the
counter in a `shared_name` or a py_func token tells which nodes share a resource. Those names get
stable labels, so that two variables never look like one.
"""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Iterator

from tfmsg.graph import string_attr
from tfmsg.saved_model import quoted
from tfmsg.schema import pb

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_COUNTERS = re.compile(r"(?:_[0-9]+)+(?=$|_grad|_rewritten)")
_ARGUMENT_COUNTERS = re.compile(r"_[0-9]+|(?<=key_value_init)[0-9]+")

GRADIENT_COUNTER = re.compile(r"-[0-9]+$")
INTERFACE_SUFFIX = re.compile(f"_{_UUID}$")
COLOCATION_WITH_COUNTER = re.compile(r"(?<='loc:@)((?:[^']*/)?)[0-9]+(?=')")
"""Matches the number by which a `_class` attr names a captured tensor."""
LOAD_COUNTER = re.compile(r"(?:_load_[0-9]+(?:_[0-9]+)?)+$")
"""Matches the suffix that loading a TensorFlow 1 model adds to a shared name."""
CALLBACK_TOKEN = re.compile(r"pyfunc_[0-9]+")
INITIALIZER_SCOPE = re.compile(r"key_value_init[0-9]+/")
GENERATED_SHARED_NAME = re.compile(f"(?:(?:hash_)?table_)?(?:[0-9]+|{_UUID})(?:_load_[0-9_]+)?")


@functools.lru_cache(4096)
def stem(name: str) -> str:
    """Return a generated name without the numbers that change each time the model is saved.

    >>> stem("__inference_dense_1_call_512"), stem("while_body_31_grad_77")
    ('__inference_dense_1_call', 'while_body_grad')
    """
    return _COUNTERS.sub("", name)


@functools.lru_cache(4096)
def argument_stem(name: str) -> str:
    """Return a function argument's name without generated numbers: `x_12_y_3` gives `x_y`."""
    return _ARGUMENT_COUNTERS.sub("", name)


def by_age(name: str) -> tuple[int, str]:
    """Return a sort key that orders generated names by their number: `f_9` before `f_10`."""
    return len(name), name


class GeneratedNames:
    """Replaces a model's generated `shared_name`s and py_func tokens by labels for comparing.

    The labels stay the same when the model is saved again. They are computed on first use.
    """

    def __init__(self, graph: pb.GraphDef, library: pb.FunctionDefLibrary) -> None:
        self._graph, self._library = graph, library

    def label(self, name: str) -> str | None:
        """Return a stable label for a `shared_name` or a py_func token that TensorFlow numbered.

        Return None for any other name.
        """
        if GENERATED_SHARED_NAME.fullmatch(name) and name in self._tables:
            return f"that of {self._tables[name]}"
        if LOAD_COUNTER.search(name):
            return self._loaded_names.get(name)
        return self._tokens.get(name) if CALLBACK_TOKEN.fullmatch(name) else None

    def colocation(self, text: str) -> str:
        """Replace generated ids in the text of a `_class` attr by "#": `loc:@123` becomes `loc:@#`.

        Such an id names a captured tensor. A number that is really a node's name is kept.
        """
        return COLOCATION_WITH_COUNTER.sub(
            lambda found: found[0] if found[0] in self._node_names else f"{found[1]}#", text
        )

    def _nodes(self) -> Iterator[tuple[str, pb.NodeDef]]:
        yield from (("", node) for node in self._graph.node)
        for function in self._library.function:
            yield from ((stem(function.signature.name), node) for node in function.node_def)

    @functools.cached_property
    def _node_names(self) -> set[str]:
        return {node.name for _, node in self._nodes()}

    @functools.cached_property
    def _tables(self) -> dict[str, str]:
        """Map each lookup table's `shared_name` to the first main-graph node that has it."""
        tables = [node for node in self._graph.node if "Table" in node.op]
        tables.sort(key=lambda node: node.name, reverse=True)
        return {string_attr(node.attr, "shared_name"): node.name for node in tables}

    @functools.cached_property
    def _loaded_names(self) -> dict[str, str]:
        """Map each `shared_name` with a suffix like `_load_12` to a label without that number.

        Names that then look alike are numbered in order of first use.
        """
        uses = [
            (function, node.name, by_age(name))
            for function, node in self._nodes()
            if LOAD_COUNTER.search(name := string_attr(node.attr, "shared_name"))
        ]
        names = [name for _, _, (_, name) in sorted(uses)]
        return _numbered({name: LOAD_COUNTER.sub("_load_", name) for name in names})

    @functools.cached_property
    def _tokens(self) -> dict[str, str]:
        """Map each py_func token, such as `pyfunc_7`, to a label based on its order among them."""
        tokens = {string_attr(node.attr, "token") for _, node in self._nodes()}
        in_order = sorted(filter(CALLBACK_TOKEN.fullmatch, tokens), key=by_age)
        return _numbered(dict.fromkeys(in_order, "pyfunc_"))


def _numbered(stems: dict[str, str]) -> dict[str, str]:
    """Return a unique label for each name, given a map from names to their unnumbered forms.

    The names that share the form "x" get the labels "x#", "x#2" and so on.
    """
    labels, counts = {}, collections.Counter[str]()
    for name, base in stems.items():
        counts[base] += 1
        labels[name] = quoted(f"{base}#{counts[base] if counts[base] > 1 else ''}")
    return labels
