"""The options of `simplify`, kept apart so that checking them imports none of the passes."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from tfmsg._wording import suggestion
from tfmsg.errors import InvalidArgumentError
from tfmsg.ops import as_names

PASSES = (
    *("inline", "dead", "branches", "asserts", "fold", "reshapes", "layers", "keras"),
    *("identities", "dropout", "controls", "weights", "duplicates", "converters", "names"),
)
"""The names of the passes, in their order."""


class Names(NamedTuple):
    """The names of the nodes in one graph or function that a signature or a caller refers to.

    Attributes:
        fetched: Each name must go on giving the same first output, from whatever node.
        pinned: These stay as they are, and nothing is assumed of their values: they may be fed.
    """

    fetched: Collection[str] = ()
    pinned: Collection[str] = ()


class Options(NamedTuple):
    """How to simplify.

    Attributes:
        skip: The names of the passes to leave out.
        strip_asserts: Also remove the assertions that may fail.
        ignore_noinline: Also inline the calls that are marked to stay.
        trainable: Gradients may still be taken, so calls and the marks that steer them stay.
        is_inlined: The graph has just been inlined, so only the calls that passes make are left.
    """

    skip: Collection[str] = ()
    strip_asserts: bool = False
    ignore_noinline: bool = False
    trainable: bool = False
    is_inlined: bool = False

    @classmethod
    def of(cls, skip: str | Iterable[str], strip_asserts: bool) -> Options:
        """Build Options from the arguments of `simplify` or `freeze`. Raise for an unknown pass."""
        names = as_names(skip, "skip")
        if unknown := [name for name in names if name not in PASSES]:
            name, advice = unknown[0], suggestion(unknown[0], PASSES)
            raise InvalidArgumentError(
                f"there is no pass {name!r} to skip.{advice} The passes are {', '.join(PASSES)}"
            )
        return cls(names, strip_asserts)
