"""A whole model in canonical form: what `digest` hashes and `diff` compares."""

from __future__ import annotations

import functools
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from tfmsg.analyses._diff._entries import Entry, Part, by_name, deep_hashes, exact_bytes, hash_of
from tfmsg.analyses._diff._files import (
    asset_parts,
    equal_variables,
    only_one_has_files,
    variable_parts,
)
from tfmsg.analyses._diff._functions import FunctionWriter
from tfmsg.analyses._diff._nodes import NodeWriter
from tfmsg.analyses._diff._records import CanonicalObjects, checkpoint_objects_text, message_parts
from tfmsg.models import Model, parts_of
from tfmsg.saved_model import ObjectPaths, savers_objects


class EqualParts(NamedTuple):
    """The large parts that are identical in two models, so that the comparison can skip them."""

    variables: Container[str] = ()
    saver: bool = False
    """Whether their savers write the same object graph."""
    object_paths: ObjectPaths | None = None
    """The paths of their objects, if their object graphs differ only in the names of traces."""


class CanonicalModel:
    """A model as text fields.

    `parts` is keyed by kind and then by name. `functions` and `hashes` are keyed by the name in
    the library, and a hash covers everything that the function calls.
    """

    def __init__(
        self,
        model: Model,
        objects: CanonicalObjects,
        equal: EqualParts,
        *,
        variables: bool,
        assets: bool = True,
    ) -> None:
        self.model, stored = model, parts_of(model)
        meta_graph, graph, library = stored.meta_graph, stored.graph, stored.library
        info = meta_graph.info
        self.writer = writer = NodeWriter(library, graph, info.stripped_op_list)
        functions = FunctionWriter(writer, library, info.function_aliases)
        # The saver and the checkpoint usually hold the same object graph.
        objects_text = functools.cache(checkpoint_objects_text)

        self.nodes = writer.graph(graph)
        if (found := savers_objects(meta_graph)) and found[0] in self.nodes:
            text = "" if equal.saver else objects_text(found[1])
            self.nodes[found[0]].fields["attr value"] = text

        self.functions = by_name(
            (f.signature.name, functions.function(f)) for f in library.function
        )
        self.hashes = deep_hashes(
            {name: f"{stem} {body.hash}" for name, (stem, body) in self.functions.items()},
            {name: body.calls for name, (_, body) in self.functions.items()},
        )

        parts = [*objects.parts(writer, equal.object_paths), *message_parts(model, writer)]
        if assets:
            parts += asset_parts(model)
        if variables:
            parts += variable_parts(model, objects_text, equal.variables)
        self.parts = _by_kind(parts)

    def digest(self) -> str:
        def resolved(entry: Entry) -> Any:
            calls = {key: [self.hashes[n] for n in names] for key, names in entry.calls.items()}
            return entry.fields, calls

        sections = [
            {name: resolved(entry) for name, entry in entries.items()}
            for entries in (self.nodes, *(self.parts[kind] for kind in sorted(self.parts)))
        ]
        return hash_of([sorted(self.parts), sections, sorted(set(self.hashes.values()))])


def canonical_model(model: Model, *, variables: bool) -> CanonicalModel:
    return CanonicalModel(model, CanonicalObjects(model), EqualParts(), variables=variables)


def canonical_pair(a: Model, b: Model, *, variables: bool) -> tuple[CanonicalModel, CanonicalModel]:
    """Return both models in canonical form, leaving out the large parts that are identical."""
    ours, theirs = CanonicalObjects(a), CanonicalObjects(b)
    is_same = exact_bytes(ours.numbered) == exact_bytes(theirs.numbered)
    equal = EqualParts(
        variables=equal_variables(a, b) if variables else (),
        saver=savers_objects(parts_of(a).meta_graph) == savers_objects(parts_of(b).meta_graph),
        object_paths=ObjectPaths(ours.numbered) if is_same else None,
    )
    assets = not only_one_has_files(a, b)
    return (
        CanonicalModel(a, ours, equal, variables=variables, assets=assets),
        CanonicalModel(b, theirs, equal, variables=variables, assets=assets),
    )


def _by_kind(parts: Iterable[Part]) -> dict[str, dict[str, Entry]]:
    grouped: dict[str, list[tuple[str, Entry]]] = {}
    for kind, name, entry in parts:
        if entry.fields or kind != "metadata":
            grouped.setdefault(kind, []).append((name, entry))
    return {kind: by_name(entries) for kind, entries in grouped.items()}
