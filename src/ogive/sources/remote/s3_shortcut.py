"""Repeating a request that s3fs has made, for another key of the same bucket.

botocore takes about 2 ms to build a request and parse its reply, which is longer than decoding a
photograph, and it holds the GIL. Most of that work is the same for every key. A shortcut copies the
address and the headers of a request that succeeded, and uses botocore only for its credentials,
its signature and its connections. It never retries: after any failure, s3fs makes the request.
"""

import base64
import re
import zlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest

from ogive.sources.ranges import Pieces

_SCOPE = re.compile(r"AWS4-HMAC-SHA256 Credential=[^/]+/\d+/([^/]+)/s3/aws4_request")
_MADE_BY_SIGNING = ("x-amz-date", "x-amz-content-sha256", "x-amz-security-token")


class Shortcut:
    def __init__(
        self, client: Any, start: str, headers: dict[str, str], region: str | None
    ) -> None:
        """`start` is the URL before the key. `region` is None if requests are not signed."""
        self._client, self._start, self._headers, self._region = client, start, headers, region

    @classmethod
    def after(cls, client: Any, key: str, reply: Any) -> "Shortcut | None":
        """Return a shortcut like the request behind a reply of s3fs, if that was a usual one."""
        response = getattr(reply["Body"], "raw_stream", reply["Body"])
        if (sent := getattr(response, "request_info", None)) is None:
            return None
        url, signature = str(sent.url), sent.headers.get("Authorization")
        scope = _SCOPE.match(signature or "")
        if not url.endswith("/" + _quoted(key)) or "?" in url or (signature and not scope):
            return None
        headers = {
            name: value
            for name, value in sent.headers.items()
            if name.lower().startswith(("x-amz-", "user-agent"))
            and name.lower() not in _MADE_BY_SIGNING
        }
        return cls(client, url.removesuffix(_quoted(key)), headers, scope[1] if scope else None)

    async def get(self, key: str, wanted_range: str | None) -> Any:
        """Send the request, and return aiohttp's response, which the caller must release."""
        headers = self._headers | ({"Range": wanted_range} if wanted_range else {})
        request = AWSRequest("GET", self._start + _quoted(key), headers, stream_output=True)
        if self._region is not None:
            credentials = await self._client._get_credentials().get_frozen_credentials()
            S3SigV4Auth(credentials, "s3", self._region).add_auth(request)
        return (await self._client._endpoint.http_session.send(request.prepare())).raw


def matches_checksum(headers: Mapping[str, str], pieces: Pieces) -> bool:
    """Check a whole object against its CRC-32, if the reply has one."""
    if not (stored := headers.get("x-amz-checksum-crc32")) or "-" in stored:  # That is of parts.
        return True
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return base64.b64decode(stored) == checksum.to_bytes(4, "big")


def _quoted(key: str) -> str:
    return quote(key, safe="/~")
