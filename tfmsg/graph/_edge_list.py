"""The base of `node.inputs`, `graph.results` and the other lists that edit a graph's edges."""

import abc
from collections.abc import Callable, Iterator, MutableSequence
from typing import Any, Generic, TypeVar, overload

from tfmsg.errors import OutOfRangeError

Owner = TypeVar("Owner")
T = TypeVar("T")


class EdgeList(MutableSequence[T], Generic[Owner, T]):
    """A live view of some of a node's or a graph's edges. Each change is checked."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Owner) -> None:
        self._owner = owner

    @abc.abstractmethod
    def _items(self) -> list[T]:
        """Return the elements as they are now."""

    @abc.abstractmethod
    def _put(self, items: list[T]) -> None:
        """Check the new elements, and store them in the graph."""

    def _put_one(self, index: int, item: T) -> None:
        """Replace one element. A subclass may do so in a time that does not grow with the list."""
        self._change(list.__setitem__, index, item)

    def __len__(self) -> int:
        return len(self._items())

    def __iter__(self) -> Iterator[T]:
        return iter(self._items()[:])

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: Any) -> Any:
        try:
            return self._items()[index]
        except IndexError:
            raise OutOfRangeError(f"there is no element {index} among {len(self)}") from None

    def __reversed__(self) -> Iterator[T]:
        return iter(self._items()[::-1])

    def __contains__(self, item: object) -> bool:
        return item in self._items()

    def __setitem__(self, index: Any, item: Any) -> None:
        self[index]  # Indexing raises IndexError if the index is out of range.
        if not isinstance(index, slice):
            self._put_one(index % len(self), item)
        else:
            self._change(list.__setitem__, index, item)

    def __delitem__(self, index: Any) -> None:
        self[index]  # Indexing raises IndexError if the index is out of range.
        self._change(list.__delitem__, index)

    def insert(self, index: int, item: T) -> None:
        self._change(list.insert, index, item)

    # The methods below store the whole new list in one step, so an edit that fails its checks
    # leaves the list unchanged.

    def extend(self, items: Any) -> None:
        self._change(list.extend, items)

    def reverse(self) -> None:
        self._change(list.reverse)

    def clear(self) -> None:
        self._put([])

    def _change(self, method: Callable[..., object], *args: Any) -> None:
        """Apply a method of `list` to a copy of the elements, and store the result."""
        items = self._items()[:]
        method(items, *args)
        self._put(items)

    def __add__(self, other: Any) -> list[T]:
        return [*self, *other]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EdgeList | list | tuple) and self._items() == list(other)

    def __repr__(self) -> str:
        return repr(self._items())
