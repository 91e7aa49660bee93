"""Choosing one of a SavedModel's graphs by its tags."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from tfmsg.errors import DecodeError, InvalidArgumentError, NotFoundError, WrongTypeError
from tfmsg.schema import pb


class Choice(NamedTuple):
    """The position and the tags of a chosen meta graph, by which it is found again after edits."""

    position: int = 0
    tags: frozenset[str] = frozenset()

    def find(self, root: object) -> pb.MetaGraphDef:
        """Return the graph with these tags, or else the one at this position, or an empty one."""
        graphs = _graphs(root)
        for graph in graphs[self.position :] + graphs[: self.position]:
            if self.tags == set(graph.meta_info_def.tags):
                return graph
        return graphs[min(self.position, len(graphs) - 1)] if graphs else pb.MetaGraphDef()


def as_tags(tags: object) -> frozenset[str] | None:
    """Return tags as a set, from a list or from a string with commas. None stays None."""
    if tags is None:
        return None
    if isinstance(tags, str):
        return frozenset(tag.strip() for tag in tags.split(",")) - {""}
    names: list[Any] = list(tags) if isinstance(tags, Iterable) else [tags]
    if not all(isinstance(name, str) for name in names):
        raise WrongTypeError(f"tags must be a string or a list of strings, not {tags!r:.60}")
    return frozenset(names)


def choose_graph(root: Any, tags: frozenset[str] | None, label: str) -> Choice:
    """Choose the graph with these tags, or the only one. Errors name the file by `label`."""
    tag_sets = [choice.tags for choice in choices(root)]
    if not tag_sets:
        if isinstance(root, pb.SavedModel):
            raise DecodeError(f"{label} is a SavedModel without a graph; it may be truncated")
        if tags:
            raise InvalidArgumentError(
                f"{label} is a {root.DESCRIPTOR.name}, which has no tags; leave out tags= (--tags)"
            )
        return Choice()
    listing = ", ".join(repr(",".join(sorted(tag_set))) for tag_set in tag_sets)
    if tags is None and len(tag_sets) > 1:
        raise InvalidArgumentError(
            f"{label} has several tag sets; choose one with tags= (--tags): {listing}"
        )
    if tags is None:
        return Choice(0, tag_sets[0])
    if tags not in tag_sets:
        raise NotFoundError(
            f"{label} has no graph tagged {sorted(tags)}; its tag sets are {listing}"
        )
    return Choice(tag_sets.index(tags), tags)


def _graphs(root: object) -> list[pb.MetaGraphDef]:
    if isinstance(root, pb.SavedModel):
        return root.meta_graphs[:]
    return [root] if isinstance(root, pb.MetaGraphDef) else []


def served_graph(root: pb.SavedModel) -> pb.MetaGraphDef:
    """Return the meta graph that a server most likely loads: "serve", with the fewest tags."""

    def distance(meta_graph: pb.MetaGraphDef) -> tuple[bool, int]:
        return "serve" not in meta_graph.meta_info_def.tags, len(meta_graph.meta_info_def.tags)

    return min(root.meta_graphs, key=distance, default=pb.MetaGraphDef())


def served_signature_bytes(root: object) -> dict[str, bytes]:
    """Return a copy of the signatures that a server would offer, to compare with later."""
    signatures = served_graph(root).signature_def if isinstance(root, pb.SavedModel) else {}
    return {key: saved.SerializeToString(deterministic=True) for key, saved in signatures.items()}


def choices(root: object) -> list[Choice]:
    """Return the position and the tags of each meta graph in a model's top-level message."""
    graphs = enumerate(_graphs(root))
    return [Choice(position, frozenset(graph.meta_info_def.tags)) for position, graph in graphs]
