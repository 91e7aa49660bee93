"""A whole model in canonical form: what `digest` hashes and `diff` compares."""

from __future__ import annotations

import functools
from collections.abc import Container, Iterable
from typing import Any

from tfmsg.models._diff._entries import Entry, Part, by_name
from tfmsg.models._diff._files import asset_parts, equal_variables, variable_parts
from tfmsg.models._diff._functions import FunctionWriter
from tfmsg.models._diff._hashes import deep_hashes, hash_of
from tfmsg.models._diff._nodes import NodeWriter
from tfmsg.models._diff._objects import ObjectWriter, checkpoint_objects_text
from tfmsg.models._diff._parts import message_parts
from tfmsg.models._model import Model
from tfmsg.models._object_paths import savers_objects
from tfmsg.schema import pb


class Form:
    """`parts` is by kind and name. `functions` and their `hashes`, which cover callees, by name.

    What the form `like` has worked out is reused. The variables named in `skip`, and the object
    graph of the saver if `skip_saver`, are left out.
    """

    def __init__(
        self,
        model: Model,
        *,
        variables: bool,
        like: Form | None = None,
        skip: Container[str] = (),
        skip_saver: bool = False,
    ) -> None:
        self.model, meta_graph, library = model, model._meta_graph, model._library
        info = meta_graph.meta_info_def
        self.writer = writer = NodeWriter(library, model._graph, info.stripped_op_list)
        self._functions: FunctionWriter = FunctionWriter(writer, library, info.function_aliases)
        self._objects: ObjectWriter = like._objects if like else ObjectWriter()
        if like:
            self._functions.learn_from(like._functions)
        objects_text = functools.cache(checkpoint_objects_text)  # The saver's is the checkpoint's.

        self.nodes = writer.graph(model._graph)
        if (found := savers_objects(meta_graph)) and found[0] in self.nodes:
            self.nodes[found[0]].fields["attr value"] = "" if skip_saver else objects_text(found[1])

        self.functions = by_name(
            (f.signature.name, self._functions.function(f)) for f in library.function
        )
        self.hashes = deep_hashes(
            {name: f"{stem} {body.hash}" for name, (stem, body) in self.functions.items()},
            {name: body.calls for name, (_, body) in self.functions.items()},
        )

        root = model._root
        objects = root if isinstance(root, pb.SavedObjectGraph) else meta_graph.object_graph_def
        parts = [*self._objects.parts(objects, writer), *message_parts(model, writer)]
        parts += asset_parts(model)
        if variables:
            parts += variable_parts(model, objects_text, skip)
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


def forms_to_compare(a: Model, b: Model, *, variables: bool) -> tuple[Form, Form]:
    """Forms without the bulky things that are the same in both, byte for byte."""
    form = functools.partial(
        Form,
        variables=variables,
        skip=equal_variables(a, b) if variables else (),
        skip_saver=savers_objects(a._meta_graph) == savers_objects(b._meta_graph),
    )
    first = form(a)
    return first, form(b, like=first)


def _by_kind(parts: Iterable[Part]) -> dict[str, dict[str, Entry]]:
    grouped: dict[str, list[tuple[str, Entry]]] = {}
    for kind, name, entry in parts:
        if entry.fields or kind != "metadata":
            grouped.setdefault(kind, []).append((name, entry))
    return {kind: by_name(entries) for kind, entries in grouped.items()}
