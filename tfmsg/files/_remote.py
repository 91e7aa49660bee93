"""Reads files behind URLs through fsspec, whose own configuration supplies the credentials."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote, urlsplit

from tfmsg import limits
from tfmsg.errors import (
    Error,
    MissingFileError,
    ResourceExhaustedError,
    UnavailableError,
    UnimplementedError,
)
from tfmsg.files._content import Content, as_stream, chunks_of, gather
from tfmsg.files._place import FOLDER, AccessDeniedError, Parts, Place, Sliceable, StorePath

_BLOCK_SIZE = 2**20


def locate_url(url: str) -> Place:
    """Return the place that a URL names. No request is made yet."""
    scheme, _, rest = url.partition("://")
    # fsspec chains URLs with "::", as in zip://model::s3://bucket/all.zip.
    path, chain, outer = rest.partition("::")
    if scheme.rpartition("::")[2] in ("http", "https"):
        store: Remote = Http(f"{scheme}://", rest)
    else:
        store = Remote(f"{scheme}://", chain + outer, tuple(path.rstrip("/").split("/")))
    with store.reach(store.start) as (files, path):
        if type(files).__name__ == "LocalFileSystem":
            return Path(path)
        # Drop fsspec's cached folder listings, so that a long-running process sees newly added
        # model versions.
        files.invalidate_cache()
    return StorePath(store, store.start)


class Remote:
    """A Store behind a URL. File sizes are cached, since each look-up costs a request.

    A file is read in ranges. If the server gives no length or ignores ranges, the file is
    downloaded whole, once.
    """

    origin: Path | None = None
    can_list = True

    def __init__(self, prefix: str, suffix: str, start: Parts) -> None:
        self.start = start  # The path components of the caller's URL.
        self._prefix = prefix
        self._suffix = suffix
        self._sizes: dict[Parts, int | None] = {}
        self._downloads: dict[Parts, Content] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def reach(self, parts: Parts) -> Iterator[tuple[Any, str]]:
        """Yield fsspec's file system and a file's path in it. Turn fsspec's errors into tfmsg's."""
        url = self.label(parts)
        try:
            from fsspec.core import url_to_fs
        except ImportError:
            raise UnimplementedError(
                f"reading {url} needs fsspec: pip install 'tfmsg[remote]'"
            ) from None
        try:
            yield url_to_fs(url)
        except Error:
            raise
        except ImportError as error:
            raise UnimplementedError(f"reading {url} needs another package: {error}") from None
        except Exception as error:  # Each back end has its own classes, with no common base.
            raise self._translated(error, url) from error

    def _translated(self, error: BaseException, url: str) -> Error:
        """Return the tfmsg error that stands for an exception from fsspec."""
        if isinstance(error, FileNotFoundError):
            return MissingFileError(f"{url}: no such file or folder")
        return UnavailableError(f"cannot read {url}: {str(error) or type(error).__name__}")

    def label(self, parts: Parts) -> str:
        return self._prefix + "/".join(parts) + self._suffix

    def size(self, parts: Parts) -> int | None:
        if parts not in self._sizes:
            try:
                with self.reach(parts) as (files, path):
                    size = self._stated_size(files.info(path))
                self._sizes[parts] = len(self._download(parts)) if size is None else size
            except MissingFileError:
                self._sizes[parts] = None
        return self._sizes[parts]

    def _stated_size(self, info: dict[str, Any]) -> int | None:
        """Return the size in fsspec's `info`: a number of bytes, FOLDER, or None if unknown."""
        return FOLDER if info["type"] == "directory" else info.get("size")

    def names(self, parts: Parts) -> list[str]:
        with self.reach(parts) as (files, path):
            listing = files.ls(path, detail=True)
        # Some storage services include the folder itself in its listing, so skip that entry.
        sizes = {
            name.rpartition("/")[2]: self._stated_size(info)
            for info in listing
            if (name := info["name"].strip("/")) != path.strip("/")
        }
        self._sizes.update({(*parts, name): n for name, n in sizes.items() if n is not None})
        return list(sizes)

    @contextlib.contextmanager
    def open(self, parts: Parts) -> Iterator[IO[bytes]]:
        if not self._reads_in_ranges(parts):
            yield as_stream(memoryview(self._download(parts)))
            return
        with (
            self.reach(parts) as (files, path),
            files.open(path, "rb", block_size=_BLOCK_SIZE) as stream,
        ):
            yield stream

    def view(self, parts: Parts) -> Sliceable:
        if self._reads_in_ranges(parts):
            return _Ranges(self, parts)
        return memoryview(self._download(parts))

    def _reads_in_ranges(self, parts: Parts) -> bool:
        # If the server states no length, `size` downloads the file and adds it to `_downloads`.
        self.size(parts)
        return parts not in self._downloads

    def _download(self, parts: Parts) -> Content:
        with self._lock:
            if parts not in self._downloads:
                self._downloads[parts] = gather(self._whole(parts))
            return self._downloads[parts]

    def _whole(self, parts: Parts) -> Iterator[bytes]:
        """Yield a file's content in chunks, up to a limit on its size."""
        # Limit the size, since a server that states no length could send data for ever.
        most = max(self._sizes.get(parts) or 0, limits.MAX_DECOMPRESSED_BYTES)
        size = 0
        with self.reach(parts) as (files, path), self._open_whole(files, path) as stream:
            for chunk in chunks_of(stream):
                size += len(chunk)
                if size > most:
                    raise ResourceExhaustedError(
                        f"{self.label(parts)} goes on past {most:,} bytes; download it yourself, "
                        "or raise tfmsg.limits.MAX_DECOMPRESSED_BYTES"
                    )
                yield chunk

    def _open_whole(self, files: Any, path: str) -> Any:
        return files.open(path, "rb")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sizes": {}, "_downloads": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())


class Http(Remote):
    """A Store on a web server, which cannot list folders and may ignore range requests."""

    can_list = False

    def __init__(self, prefix: str, rest: str) -> None:
        # The URL's query string may hold an access token, so it is appended to every file's URL.
        path, mark, query = rest.partition("?")
        spelled = path.rstrip("/").split("/")
        super().__init__(prefix, mark + query, tuple(map(unquote, spelled)))
        self._spellings = dict(zip(self.start, spelled, strict=True))
        self._has_ranges: dict[Parts, bool] = {}
        # Many servers answer 403 or 404 for a folder, so assume that the URL's folders exist.
        self._folders = {self.start[:depth] for depth in range(1, len(self.start))}
        if path.endswith("/") or len(self.start) == 1:
            self._folders.add(self.start)

    def label(self, parts: Parts) -> str:
        return super().label(tuple(self._spellings.get(part) or quote(part) for part in parts))

    def _translated(self, error: BaseException, url: str) -> Error:
        # fsspec raises FileNotFoundError from any request that fails. Its cause tells why.
        if isinstance(error, FileNotFoundError):
            error = error.__cause__ or error
        status = getattr(error, "status", None)
        if status is None or status in (404, 410):
            return super()._translated(FileNotFoundError() if status else error, url)
        kind = AccessDeniedError if status in (401, 403) else UnavailableError
        return kind(f"cannot read {url}: the server answered with status {status}")

    def size(self, parts: Parts) -> int | None:
        return FOLDER if parts in self._folders else super().size(parts)

    def _stated_size(self, info: dict[str, Any]) -> int | None:
        # Recognize a folder: a web server redirects its URL to one that ends in a slash, and
        # answers with an HTML page.
        is_page = info.get("mimetype") == "text/html"
        is_folder = is_page and urlsplit(info.get("url", "")).path.endswith("/")
        return FOLDER if is_folder else info.get("size")

    def names(self, parts: Parts) -> list[str]:
        raise UnimplementedError(
            f"cannot list the folder {self.label(parts)} over HTTP; give the URL of a file in it"
        )

    def _reads_in_ranges(self, parts: Parts) -> bool:
        """Return whether to read a file in ranges. A one-byte request tests the server for that."""
        # Range requests gain nothing for a small file, which takes only one request anyway.
        if (size := self.size(parts) or 0) <= _BLOCK_SIZE or parts in self._downloads:
            return False
        if parts not in self._has_ranges:
            with (
                self.reach(parts) as (files, path),
                files.open(path, "rb", size=size, cache_type="none") as stream,
            ):
                try:
                    stream.seek(1)
                    self._has_ranges[parts] = len(stream.read(1)) == 1
                except ValueError:
                    # fsspec raises ValueError when the server ignores the Range header.
                    self._has_ranges[parts] = False
        return self._has_ranges[parts]

    def _open_whole(self, files: Any, path: str) -> Any:
        return files.open(path, "rb", block_size=0)


class _Ranges:
    """A remote file as a Sliceable. Each slice is fetched with one range request."""

    def __init__(self, store: Remote, parts: Parts) -> None:
        self._store = store
        self._parts = parts

    def __len__(self) -> int:
        return self._store.size(self._parts) or 0

    def __getitem__(self, span: slice) -> memoryview:
        start, stop, _ = span.indices(len(self))
        with self._store.reach(self._parts) as (files, path):
            data = files.cat_file(path, start=start, end=stop) if start < stop else b""
        if len(data) == len(self):
            # The whole file came back: the server ignored the range, or the range covered
            # everything.
            return memoryview(data)[start:stop]
        if len(data) != stop - start:
            raise UnavailableError(
                f"cannot read {self._store.label(self._parts)}: asked for {stop - start:,} bytes "
                f"and got {len(data):,}; try again"
            )
        return memoryview(data)
