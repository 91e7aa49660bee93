"""The tf.functions of a SavedModel, found in its object graph by their attribute paths."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tfmsg._wording import suggestion
from tfmsg.errors import NotFoundError
from tfmsg.saved_model._functions import Function
from tfmsg.saved_model._objects import NO_PARENT, ROOT, edges, walk_objects
from tfmsg.schema import pb

FUNCTION_KINDS = ("function", "bare_concrete_function")


class Functions(Mapping[str, Function]):
    """A model's tf.functions. Each is listed under its shortest path, and found by any path."""

    def __init__(self, objects: pb.SavedObjectGraph) -> None:
        self._objects = objects
        self._nodes = nodes = objects.nodes[:]
        self._by_id: dict[int, Function] = {}
        self._by_path: dict[str, Function] = {}
        aliases: dict[int, list[str]] = {
            index: []
            for index, node in enumerate(nodes)
            if node.WhichOneof("kind") in FUNCTION_KINDS
        }
        prefixes = {NO_PARENT: ""}
        steps = walk_objects([("", ROOT)], lambda index: edges(nodes[index]), len(nodes))
        for parent, name, child, is_new in steps:
            path = prefixes[parent] + name
            if is_new:
                prefixes[child] = "" if child == ROOT else f"{path}."
                if child in aliases and child != ROOT:
                    self._add(path, child, aliases[child])
            elif child in self._by_id:
                aliases[child].append(path)
        for index in aliases:
            if index not in self._by_id:
                self._add(f"<object {index}>", index, [])

    def _add(self, path: str, index: int, aliases: list[str]) -> None:
        # Two paths can be equal: an attribute named "a.b" looks like the attribute b of a.
        if path in self._by_path:
            path += f" <object {index}>"
        function = Function(path, self._nodes[index], self._objects, aliases)
        self._by_id[index] = self._by_path[path] = function

    def index_of(self, function: Function) -> int:
        """Return the function's position in the object graph."""
        return next(index for index, other in self._by_id.items() if other is function)

    def _follow(self, path: str) -> Function | None:
        """Return the function at a dotted attribute path, or None.

        An attribute's name can itself contain dots, so every way to split the path is tried.
        """
        pending, seen = [(ROOT, 0)] if self._nodes else [], set()
        while pending:
            index, start = step = pending.pop()
            if start > len(path) and index in self._by_id:
                return self._by_id[index]
            if step not in seen and 0 <= index < len(self._nodes):
                seen.add(step)
                pending += [
                    (child, start + len(name) + 1)
                    for name, child in edges(self._nodes[index])
                    if f"{path}.".startswith(f"{name}.", start)
                ]
        return None

    def __getitem__(self, path: str) -> Function:
        function = self._by_path.get(path) or self._follow(str(path))
        if function is None:
            raise NotFoundError(f"the model has no function {path!r}.{suggestion(str(path), self)}")
        return function

    def __contains__(self, path: object) -> bool:
        return path in self._by_path or self._follow(str(path)) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_path)

    def __len__(self) -> int:
        return len(self._by_path)

    def __repr__(self) -> str:
        return f"<Functions {list(self)}>"
