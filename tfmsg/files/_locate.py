"""Turns a caller's path or URL into a Place. Remote stores are imported only for a URL."""

from __future__ import annotations

from tfmsg.files._links import TrustedPath
from tfmsg.files._paths import PathLike, as_path, is_url
from tfmsg.files._place import Place, StorePath


def locate(source: PathLike | StorePath, *, follow_links: bool = False) -> Place:
    """Return the place that a path or a URL names.

    With `follow_links`, links on disk that are found from this place may lead out of its folder.
    """
    if isinstance(source, StorePath):
        return source
    if isinstance(source, str) and source.startswith("file://"):
        from urllib.request import url2pathname

        source = url2pathname(source.removeprefix("file://").removeprefix("localhost"))
    elif isinstance(source, str) and is_url(source):
        from tfmsg.files._remote import locate_url

        return locate_url(source)
    path = as_path(source)
    return TrustedPath(path) if follow_links else path
