"""The secrets that requests need, kept apart from the paths that are shown and stored."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from ogive.core.errors import ArgumentError
from ogive.sources import urls

_SHORTEST = 4
"""Hiding a shorter string wherever it occurs would garble a message."""
_IN_A_URL = re.compile(r"(?<=://)[^/\s]*@|(?<=[^\s?]\?)[^\s'\"]*=[^\s'\"]*")


class Credentials:
    """The storage options, and the passwords and query strings that were taken out of URLs."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = dict(options)
        self.hosts: set[str] = set()
        self._users: dict[str, str] = {}
        """The `user:password@` for each host."""
        self._queries: dict[str, str] = {}
        """The query of each HTTP URL that was given, which also holds for everything below it."""
        self._signed_folders: set[str] = set()
        """The folders of the URLs that have a query."""

    def admit(self, paths: Iterable[str]) -> list[str]:
        """Remember the secrets in some URLs, and return the paths without them.

        A path that an earlier call returned keeps its secrets.
        """
        queries: dict[str, str] = {}
        public = [self._admit(path, queries) if urls.is_url(path) else path for path in paths]
        for path, query in queries.items():
            self._queries[path] = query or self._queries.get(path, "")
        return public

    def _admit(self, url: str, queries: dict[str, str]) -> str:
        public, user, query = urls.parts_of(url)
        if re.search(r"://.*::\w+://", public):
            raise ArgumentError(
                f"a chain of URLs such as {public.partition('://')[0]}://...::... cannot be read; "
                "name an archive as if it were a folder, as in s3://bucket/data.zip/train"
            )
        if public.lower() in ("s3://", "http://", "https://"):
            raise ArgumentError(
                f"{public} names no bucket or host; add one, as in {public}name/data"
            )
        self.hosts.add(host := urls.host_of(public))
        if user and self._users.setdefault(host, user) != user:
            raise ArgumentError(f"{host} is given with two users or passwords; give it only one")
        if urls.is_web(public):
            fixed = urls.absolute(public)
            while re.search(r"[*\[]", urls.split(fixed)[2]):
                fixed = urls.parent(fixed)
            if queries.setdefault(fixed, query) != query:
                raise ArgumentError(
                    f"{fixed} is given with two different query strings, but a file is known "
                    "by its URL without one; open them separately"
                )
            if query:
                self._signed_folders.add(urls.parent(fixed))
        return public

    def whole(self, path: str) -> str:
        """Return `path` with its secrets."""
        scheme, host, rest = urls.split(path)
        return scheme + self._users.get(scheme + host, "") + host + rest + (self._query(path) or "")

    def lacks_signature(self, path: str) -> bool:
        """Tell whether `path` was not given, but lies beside a URL that needed a signature."""
        return urls.parent(path) in self._signed_folders and self._query(path) is None

    def _query(self, path: str) -> str | None:
        while self._queries and path not in self._queries and path != urls.parent(path):
            path = urls.parent(path)
        return self._queries.get(path)

    def hidden(self, text: str) -> str:
        """Return a library's message without any secret that it quotes."""
        secrets = {*_strings(self.options), *(query[1:] for query in self._queries.values())}
        for user in self._users.values():
            secrets.update([user, user[:-1].partition(":")[2]])
        secrets |= {form for secret in secrets for form in (quote(secret), unquote(secret))}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST:
                text = text.replace(secret, "***")
        return _IN_A_URL.sub("***", text)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)
