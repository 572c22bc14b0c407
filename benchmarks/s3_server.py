"""A read-only S3 server on 127.0.0.1, in a process of its own, whose one bucket is a folder.

moto reads a whole object to serve each range of it, so timings against it would be moto's.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

BUCKET = "s3://bucket"
_PAGE = 1000


@contextmanager
def serving(folder: str | Path, delay: float = 0.0) -> Iterator[dict[str, Any]]:
    """Serve a folder as `BUCKET`, adding `delay` seconds to each request. Yield storage options."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    command = [sys.executable, __file__, str(folder), str(delay)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            endpoint = f"http://127.0.0.1:{int(server.stdout.readline())}"
            yield {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"}
        finally:
            server.terminate()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    folder: Path
    delay: float

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client may hang up before the reply is complete."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        time.sleep(self.server.delay)
        url = urlsplit(self.path)
        key = unquote(url.path).removeprefix("/bucket").lstrip("/")
        if not key:
            self._list({name: values[0] for name, values in parse_qs(url.query).items()})
        elif (path := self.server.folder / key).is_file():
            self._send(path)
        else:
            self._reply(404, b"<Error><Code>NoSuchKey</Code></Error>")

    do_HEAD = do_GET

    def _send(self, path: Path) -> None:
        start, size = 0, path.stat().st_size
        stop, wanted = size, self.headers["Range"]
        self.send_response_only(206 if wanted else 200)
        if wanted:
            first, last = wanted.removeprefix("bytes=").split("-")
            start, stop = int(first), min(int(last or size) + 1, size)
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        self.send_header("Content-Length", str(stop - start))
        self.send_header("ETag", _etag(path))
        self.end_headers()
        if self.command == "GET" and stop > start:
            with path.open("rb") as file:
                self.connection.sendfile(file, start, stop - start)

    def _list(self, query: dict[str, str]) -> None:
        prefix, folder = query.get("prefix", ""), self.server.folder
        top = folder / os.path.dirname(prefix)
        found = top.glob("*") if "delimiter" in query else filter(Path.is_file, top.rglob("*"))
        keys = sorted(f"{path.relative_to(folder)}{'/' * path.is_dir()}" for path in found)
        after = query.get("continuation-token", "")
        keys = [key for key in keys if key.startswith(prefix) and key > after]
        page = keys[: int(query.get("max-keys", _PAGE))]
        items = [
            f"<CommonPrefixes><Prefix>{escape(key)}</Prefix></CommonPrefixes>"
            if key.endswith("/")
            else f"<Contents><Key>{escape(key)}</Key><ETag>{_etag(folder / key)}</ETag>"
            f"<Size>{(folder / key).stat().st_size}</Size></Contents>"
            for key in page
        ]
        if len(page) < len(keys):
            items.append("<IsTruncated>true</IsTruncated>")
            items.append(f"<NextContinuationToken>{escape(page[-1])}</NextContinuationToken>")
        body = f"<ListBucketResult><KeyCount>{len(page)}</KeyCount>{''.join(items)}"
        self._reply(200, f"{body}</ListBucketResult>".encode())

    def _reply(self, status: int, body: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


def _etag(path: Path) -> str:
    return f'"{path.stat().st_mtime_ns}"'


def main() -> None:
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.delay = Path(sys.argv[1]), float(sys.argv[2])
        print(server.server_port, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
