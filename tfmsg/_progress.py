"""The `progress` argument of long jobs."""

from collections.abc import Callable
from typing import TypeAlias

from tfmsg.errors import WrongTypeError

Progress: TypeAlias = Callable[[int, int], None]
"""Called now and then with the work done and the work in all."""


def as_progress(progress: Progress | None) -> Progress:
    if progress is not None and not callable(progress):
        raise WrongTypeError(f"progress must be a function of (done, total), not {progress!r}")
    return (lambda done, total: None) if progress is None else progress
