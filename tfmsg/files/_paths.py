"""Checks and converts the paths that callers and model files give, and reports failed reads."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

from tfmsg.errors import (
    Error,
    InvalidArgumentError,
    MissingFileError,
    UnavailableError,
    WrongTypeError,
)

PathLike: TypeAlias = str | os.PathLike[str]


def is_url(text: str) -> bool:
    """Return whether `text` is a URL, such as `s3://bucket/model` or `simplecache::s3://b/model`."""
    return bool(re.match(r"(\w+::)*[A-Za-z][\w+.-]+://", text))


def as_path(value: PathLike) -> Path:
    """Return a caller's argument as a local path, or raise if it is not one."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise WrongTypeError(f"expected a path, not {type(value).__name__}")
    if not text or "\0" in text:
        raise InvalidArgumentError(f"{text!r:.60} is not a path")
    if is_url(text):
        raise InvalidArgumentError(f"{text} is a URL, but only a path on this machine will do here")
    try:
        os.fsencode(text)
    except UnicodeError:  # The locale lacks one of the characters.
        return Path(name_on_disk(text))
    return Path(text)


def name_on_disk(name: str) -> str:
    """Return the str with which Python opens a file whose name TensorFlow wrote.

    TensorFlow writes names in UTF-8, whereas Python encodes them as the locale says.
    """
    try:
        return os.fsdecode(name.encode(errors="surrogateescape"))
    except UnicodeError:
        raise InvalidArgumentError(f"{name!r:.60} is not a path") from None


def relative_name(text: str) -> str | None:
    """Normalize a relative path to forward slashes. Return None if it could leave its folder."""
    # PureWindowsPath accepts both kinds of slash, and drive letters.
    parsed = PureWindowsPath(text)
    if parsed.anchor or ".." in parsed.parts or "\0" in text:
        return None
    return parsed.as_posix()


def names_folder(value: PathLike) -> bool:
    """Return whether the path is a folder, or ends in a slash, which `Path` forgets."""
    return as_path(value).is_dir() or os.fspath(value).endswith(("/", os.sep))


def real(path: Path) -> Path:
    """Resolve links. `Path.resolve` raises on a loop of them in some versions of Python."""
    return Path(os.path.realpath(path))


@contextlib.contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn an OSError in the block into a MissingFileError or an UnavailableError about `path`."""
    try:
        yield
    except Error:
        raise
    except (FileNotFoundError, NotADirectoryError):
        raise MissingFileError(f"{path}: no such file or folder") from None
    except OSError as error:
        place = error.filename or path
        raise UnavailableError(f"cannot read {place}: {error.strerror or error}") from None
