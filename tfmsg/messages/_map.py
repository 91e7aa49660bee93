"""Map fields: C++'s Map, which is also a Python mapping."""

from __future__ import annotations

import copy
from collections.abc import ItemsView, Iterator, Mapping
from typing import Any, TypeVar, overload

from tfmsg._wording import suggestion
from tfmsg.errors import InvalidArgumentError, NotFoundError
from tfmsg.messages._container import Container
from tfmsg.messages._field import MAPPINGS, Field
from tfmsg.messages._handle import child_handle
from tfmsg.wire import BytePointerBase

K = TypeVar("K")
V = TypeVar("V")
T = TypeVar("T")


class MapField(Field):
    """A map field. `check` converts its values, and `keys.check` its keys."""

    keys: Field

    def fill(self, message: Any, value: Any) -> None:
        if not isinstance(value, MAPPINGS):
            raise self.wrong_type("a dict", value)
        stored = getattr(message, self.name)
        for key, item in value.items():
            if self.is_message:
                self.fill_message(stored[self.keys.check(key)], item)
            else:
                stored[self.keys.check(key)] = self.check(item)


class Map(Container, Mapping[K, V]):
    """A map field of a message, iterated in key order: read-only from `x()`, else writable.

    Reading never inserts a key, with one exception taken from C++: indexing a writable map of
    messages creates a missing entry, as in `node.mutable_attr()["T"].set_type(...)`.
    """

    __slots__ = ()
    _field: MapField

    def at(self, key: K | BytePointerBase) -> V:
        """Return the value of `key`, or raise NotFoundError."""
        value = self._found(self._field.keys.check(key))
        if value is None:
            near = suggestion(key, self._stored()) if isinstance(key, str) else ""
            raise NotFoundError(f"{self._field.label} has no key {key!r}.{near}")
        return value  # type: ignore[no-any-return]

    def _found(self, checked: Any) -> Any:
        """Return the value for `checked`, an already validated key, or None if the map lacks it."""
        cell, field = self._cell, self._field
        stored = getattr(cell.message, field.name).get(checked)
        if stored is None:
            return None
        if not field.is_message:
            return field.read(stored)
        return child_handle(field.cls, cell, (field.name, checked), stored, self._writable)

    @overload
    def get(self, key: K | BytePointerBase) -> V | None: ...
    @overload
    def get(self, key: K | BytePointerBase, default: T) -> V | T: ...
    def get(self, key: K | BytePointerBase, default: Any = None) -> Any:
        """Return the value of `key`, or `default` if there is none."""
        try:
            value = self._found(self._field.keys.check(key))
        except InvalidArgumentError:  # The key is out of range or not UTF-8, so it is absent.
            value = None
        return default if value is None else value

    def find(self, key: K | BytePointerBase) -> V | None:
        """Return the value of `key`, or None if it is absent (where C++ returns `end()`)."""
        return self.get(key)

    def contains(self, key: K | BytePointerBase) -> bool:
        """Return whether the map has `key`."""
        return key in self

    def count(self, key: K | BytePointerBase) -> int:
        """Return 1 if the map has `key`, and else 0."""
        return int(key in self)

    def insert(self, key: K | BytePointerBase, value: V) -> bool:
        """Add a copy of `value` under `key`, unless the key is taken. Return whether it did."""
        self._edit()
        if key in self:
            return False
        self[key] = value
        return True

    def erase(self, key: K | BytePointerBase) -> int:
        """Remove `key`, and return how many entries were removed: 0 or 1."""
        stored, checked = self._edit(), self._field.keys.check(key)
        if checked not in stored:
            return 0
        self._leave_behind([stored[checked]])
        del stored[checked]
        self._cell.drop((self._field.name, checked))
        self._cell.reclaim()
        return 1

    def pop(self, key: K | BytePointerBase, *default: Any) -> Any:
        """Remove `key` and return a copy of its value, or `default` if given and there is none."""
        self._edit()
        value = default[0] if default and key not in self else copy.copy(self.at(key))
        self.erase(key)
        return value

    def update(self, entries: Mapping[K, V]) -> None:
        """Assign copies of the values in `entries`: all of them, or none if one is wrong."""
        self._edit()
        field = self._field
        if not isinstance(entries, Mapping):
            raise field.wrong_type("a dict", entries)
        checked = [(field.keys.check(key), field.check(value)) for key, value in entries.items()]
        for key, value in checked:
            self._overwrite(key, value)

    def __getitem__(self, key: K | BytePointerBase) -> V:
        if self._writable and self._field.is_message:
            self._stored().get_or_create(self._field.keys.check(key))
        return self.at(key)

    def __setitem__(self, key: K | BytePointerBase, value: V) -> None:
        self.update({key: value})  # type: ignore[dict-item]

    def __delitem__(self, key: K | BytePointerBase) -> None:
        if not self.erase(key):
            self.at(key)  # Raises the NotFoundError that suggests a similar key.

    def __contains__(self, key: object) -> bool:
        try:
            return self._field.keys.check(key) in self._stored()
        except InvalidArgumentError:
            return False

    def __iter__(self) -> Iterator[K]:
        return iter(sorted(self._stored()))

    def items(self) -> ItemsView[K, V]:
        """Return the keys and their values, in key order."""
        # Build a dict, because the inherited `Mapping.items` reads lazily with [], which would
        # insert a key again after the caller erased it.
        return {key: self.at(key) for key in self}.items()

    def values(self) -> list[V]:  # type: ignore[override]
        """Return the values, in key order."""
        return [self.at(key) for key in self]

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy or pickle as a plain dict of copies."""
        return dict, ({key: copy.copy(value) for key, value in self.items()},)

    def __repr__(self) -> str:
        return repr(dict(self.items()))
