"""Objects that refuse changes, because they are copies and a change would be lost."""

from __future__ import annotations

from typing import Any, NoReturn, TypeVar

from tfmsg.errors import ReadOnlyError

V = TypeVar("V")

_ADVICE = "To change a model, use `with model.edit() as edit:`"


class ReadOnly:
    """A base class whose public attributes cannot be set or deleted."""

    def __setattr__(self, name: str, value: object) -> None:
        self._refuse_if_public(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._refuse_if_public(name)
        super().__delattr__(name)

    def _refuse_if_public(self, name: str) -> None:
        # Only attributes that the class defines are protected. Callers may attach their own.
        if not name.startswith("_") and hasattr(type(self), name):
            raise ReadOnlyError(f"{type(self).__name__}.{name} is read-only. {_ADVICE}")


def _refuse(self: object, *args: object, **options: object) -> NoReturn:
    raise ReadOnlyError(
        "this is a copy, so a change to it would be lost. To change a node's attr, assign a new "
        f"value. {_ADVICE}"
    )


class ReadOnlyList(list[V]):
    """A list that raises ReadOnlyError on any change. Copying it gives a plain list."""

    append = clear = extend = insert = pop = remove = reverse = sort = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class ReadOnlyDict(dict[str, V]):
    """A dict that raises ReadOnlyError on any change. Copying it gives a plain dict."""

    clear = pop = popitem = setdefault = update = _refuse
    __setitem__ = __delitem__ = __ior__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def read_only(value: Any) -> Any:
    """Return a value with its nested lists and dicts as read-only copies.

    Arrays are not copied, but are marked read-only in place.
    """
    if type(value) is list:
        return ReadOnlyList(map(read_only, value))
    if type(value) is dict:
        return ReadOnlyDict({key: read_only(item) for key, item in value.items()})
    if isinstance(value, tuple):
        items = map(read_only, value)
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    # This detects an array without importing NumPy, which would slow start-up.
    if hasattr(value, "setflags"):
        value.setflags(write=False)
    return value
