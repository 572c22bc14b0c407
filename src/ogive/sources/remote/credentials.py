"""The secrets that requests need, kept apart from the paths that are shown and stored."""

import re
from collections.abc import Iterator, Mapping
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
        self._secrets: dict[str, tuple[str, str]] = {}
        """The user and the query of each URL that was given with either."""

    def admit(self, url: str) -> str:
        """Remember the secrets of a URL, and return it without them."""
        public, user, query = urls.parts_of(url)
        if re.search(r"://.*::\w+://", public):
            raise ArgumentError(
                f"a chain of URLs such as {public.partition('://')[0]}://...::... cannot be read; "
                "name an archive as if it were a folder, as in s3://bucket/data.zip/train"
            )
        if user or query:
            _, earlier = self._secrets.setdefault(urls.absolute(public), (user, query))
            if earlier != query:
                raise ArgumentError(
                    f"{public} is given with two different query strings, but a file is known "
                    "by its URL without one; open them separately"
                )
        return public

    def whole(self, path: str) -> str:
        """Return `path` with the secrets of the nearest URL that was given."""
        if not self._secrets:
            return path
        folder = path
        while folder not in self._secrets and folder != urls.parent(folder):
            folder = urls.parent(folder)
        scheme, host, rest = urls.split(path)
        user, query = self._secrets.get(folder) or self._on_host(scheme + host, path)
        return scheme + user + host + rest + query

    def _on_host(self, host: str, path: str) -> tuple[str, str]:
        """Return the secrets for a path that lies beside or above those that were given.

        A password holds for a whole host. A query holds only for the folders of its pattern.
        """
        for given, (user, query) in self._secrets.items():
            if given.startswith(host + "/"):
                fixed = urls.parent(re.split(r"[*\[]", given)[0])
                matched = fixed != urls.parent(given) or "*" in given
                if matched and (path + "/").startswith(fixed + "/"):
                    return user, query
                if user:
                    return user, ""
        return "", ""

    def hidden(self, text: str) -> str:
        """Return a library's message without any secret that it quotes."""
        secrets = set(_strings(self.options))
        for user, query in self._secrets.values():
            secrets.update([user, user[:-1].rpartition(":")[2], query[1:]])
        secrets |= {form(secret) for secret in secrets for form in (quote, unquote)}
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
