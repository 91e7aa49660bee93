"""The `progress` argument, a callback through which a slow function reports how far it is."""

from collections.abc import Callable
from typing import TypeAlias

from tfmsg.errors import WrongTypeError

Progress: TypeAlias = Callable[[int, int], None]
"""A callback that receives the amount of work done so far, and the total amount."""


def as_progress(progress: Progress | None) -> Progress:
    """Check a `progress` argument, and replace None with a callback that does nothing."""
    if progress is not None and not callable(progress):
        raise WrongTypeError(f"progress must be a function of (done, total), not {progress!r}")
    return (lambda done, total: None) if progress is None else progress
