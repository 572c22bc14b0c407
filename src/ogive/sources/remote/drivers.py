"""The requests that are made of fsspec: describing, listing and downloading.

A driver takes whole URLs and raises whatever its library raises. It bypasses fsspec's cache of
listings, which would hide new objects. S3 and HTTP have drivers of their own, because their replies
carry the object's version, so that a change is noticed without a second request.
"""

import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias
from urllib.parse import unquote

import fsspec
from fsspec.asyn import sync

from ogive.sources import urls
from ogive.sources.filesystem import FileInfo
from ogive.sources.ranges import Pieces
from ogive.sources.remote.downloads import THREADS

FOLDER = FileInfo("folder")
Listing: TypeAlias = Iterator[tuple[str, FileInfo | None]]
"""Paths relative to a folder. A file's info is None if the listing does not give its size."""

_VERSIONS = ("ETag", "etag", "generation", "blob_id", "Last-Modified", "mtime", "modify", "created")
_PIECE = 1 << 18  # The most that asyncio receives at once.
_MOST_WITHOUT_RANGES = 64 << 20


class ChangedError(Exception):
    """The object is no longer the one that was listed."""


class Driver:
    """Any file system that fsspec knows."""

    def __init__(self, fs: Any) -> None:
        self.fs = fs

    def info(self, url: str) -> FileInfo:
        self.fs.invalidate_cache()
        return _described(self.fs.info(_unchained(url)))

    def list(self, url: str) -> Listing:
        self.fs.invalidate_cache()
        return self._relative(url, self.fs.ls(_unchained(url), detail=True))

    def tree(self, url: str) -> Listing | None:
        """List all the files below a folder, or return None if each folder needs a request."""
        self.fs.invalidate_cache()
        # Without this, a folder that cannot be listed would look empty.
        found = self.fs.find(_unchained(url), detail=True, on_error="raise")
        return self._relative(url, found.values())

    def get(self, url: str, info: FileInfo, start: int, stop: int) -> Pieces:
        """Download a range of the object that `info` describes, or raise `ChangedError`."""
        data: bytes = self.fs.cat_file(_unchained(url), start=start, end=stop)
        if self.info(url) != info:
            raise ChangedError
        return [data]

    def _relative(self, url: str, found: Any) -> Listing:
        folder = self.fs._strip_protocol(_unchained(url)).strip("/")
        for details in found:
            name = details["name"].lstrip("/")
            if not folder or name.startswith(folder + "/"):
                yield name[len(folder) + bool(folder) :], _described(details)


class S3Driver(Driver):
    def info(self, url: str) -> FileInfo:
        return _described(self.fs.info(url, refresh=True))

    def list(self, url: str) -> Listing:
        return self._relative(url, self.fs.ls(url, detail=True, refresh=True))

    def tree(self, url: str) -> Listing:
        return self._relative(url, self.fs.find(url, detail=True).values())

    def get(self, url: str, info: FileInfo, start: int, stop: int) -> Pieces:
        from s3fs.core import _error_wrapper, version_id_kw

        bucket, key, version = self.fs.split_path(url)
        request = {"Bucket": bucket, "Key": key, **version_id_kw(version), **self.fs.req_kw}
        if stop - start < info.size:
            request["Range"] = f"bytes={start}-{stop - 1}"

        async def download() -> Pieces:
            reply = await self.fs._call_s3("get_object", self.fs.s3_additional_kwargs, **request)
            try:
                _check_reply(info, reply.get("ETag"), reply.get("ContentRange"), start)
                return await _received(reply["Body"], 0, stop - start + 1)
            finally:
                reply["Body"].close()

        # This is how s3fs retries a download that breaks off.
        data: Pieces = sync(self.fs.loop, _error_wrapper, download, retries=self.fs.retries)
        return data


class WebDriver(Driver):
    """HTTP, where a folder is a page of links."""

    def info(self, url: str) -> FileInfo:
        try:
            details = self.fs.info(url)
        except FileNotFoundError as error:
            # fsspec reports every failure as a missing file.
            if error.__cause__ and getattr(error.__cause__, "status", None) not in (404, 410):
                raise error.__cause__ from None
            raise
        if details.get("mimetype") == "text/html":
            path = urls.split(urls.shown(details.get("url", url)))[2]
            if not os.path.splitext(path)[1]:
                return FOLDER
        if details["size"] is None:
            raise ValueError("the server does not give its size; download it first")
        return _described(details)

    def list(self, url: str) -> Listing:
        address, mark, query = url.partition("?")
        folder = address.rstrip("/") + "/"
        self.fs.invalidate_cache()
        for link in self.fs.ls(folder + mark + query, detail=False):
            link = link.removeprefix(folder + mark + query).removeprefix(folder).lstrip("/")
            name = link.removeprefix("./").rstrip("/")
            if name and not any(mark in name for mark in "/?#"):
                if not any(mark in unquote(name) for mark in "/?#%"):
                    name = unquote(name)
                yield name, FOLDER if link.endswith("/") else None

    def tree(self, url: str) -> None:
        return None

    def get(self, url: str, info: FileInfo, start: int, stop: int) -> Pieces:
        options = dict(self.fs.kwargs)
        headers = {**options.pop("headers", {}), "Accept-Encoding": "identity"}
        if ranged := stop - start < info.size:
            headers["Range"] = f"bytes={start}-{stop - 1}"

        async def download() -> Pieces:
            session = await self.fs.set_session()
            async with session.get(self.fs.encode_url(url), headers=headers, **options) as reply:
                self.fs._raise_not_found_for_status(reply, url)
                version = reply.headers.get("ETag") or reply.headers.get("Last-Modified")
                _check_reply(info, version, reply.headers.get("Content-Range"), start)
                if not ranged or reply.status == 206:
                    return await _received(reply.content, 0, stop - start + 1)
                if info.size > _MOST_WITHOUT_RANGES:
                    raise ValueError("the server cannot send parts of a file; download it first")
                if reply.content_length not in (None, info.size):
                    raise ChangedError
                return await _received(reply.content, start, stop)

        data: Pieces = sync(self.fs.loop, download)
        return data


def connect(url: str, storage_options: Mapping[str, Any]) -> Driver:
    """Return the driver for a URL. fsspec shares one connection pool among equal options."""
    protocol, options = url.partition("://")[0], dict(storage_options)
    if protocol in ("s3", "s3a"):
        configured = fsspec.config.apply_config(fsspec.get_filesystem_class(protocol), options)
        own = configured.get("config_kwargs") or {}
        options["config_kwargs"] = {"max_pool_connections": 2 * THREADS, **own}
    scheme, host, path = urls.split(url)
    # fsspec would take a `::` in a key for a chain of file systems.
    fs, _ = fsspec.core.url_to_fs(scheme + host + path.partition("::")[0], **options)
    if protocol in ("http", "https"):
        return WebDriver(fs)
    return S3Driver(fs) if type(fs).__module__ == "s3fs.core" else Driver(fs)


def _unchained(url: str) -> str:
    """Return a URL without wrappers such as `simplecache::`, which only `connect` needs."""
    start, mark, rest = url.partition("://")
    return start.rpartition("::")[2] + mark + rest


def _described(details: Mapping[str, Any]) -> FileInfo:
    if details["type"] == "directory":
        return FOLDER
    version = next((details[key] for key in _VERSIONS if details.get(key)), None)
    if hasattr(version, "timestamp"):  # A driver may give one time both as a date and as a number.
        version = version.timestamp()  # type: ignore[union-attr]
    return FileInfo("file", details["size"], version and str(version).strip('"'))


async def _received(body: Any, start: int, stop: int) -> Pieces:
    """Return a range of a reply's body. Joining the pieces would cost as much as receiving them."""
    pieces, at = [], 0
    while at < stop and (piece := await body.read(_PIECE)):
        if at + len(piece) > start:
            pieces.append(piece[max(0, start - at) : stop - at])
        at += len(piece)
    return pieces


def _check_reply(
    info: FileInfo, version: str | None, content_range: str | None, start: int
) -> None:
    """Raise if a reply's headers show another version of the object, or another range of it."""
    if content_range and not content_range.partition("-")[0].endswith(f" {start}"):
        raise ValueError("the server sent another part of it than was asked for; download it first")
    total = (content_range or "").rpartition("/")[2]
    if total.isdigit() and int(total) != info.size:
        raise ChangedError
    if version and info.version and version.strip('"') != info.version:
        raise ChangedError
