"""An S3 server on 127.0.0.1, behind a proxy that counts requests and adds delay and faults.

    def test_something(s3, photos):
        url = s3.upload(photos)                  # "s3://bucket-7/photos"
        s3.proxy.fail("short", "a.jpg", times=1)
        og.summarize(url)                        # The environment points at the proxy.
        assert len(s3.proxy.downloads()) == ...

`s3.web(key)` is the same object as an http:// URL.
"""

import http.client
import io
import itertools
import logging
import re
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np
import pytest

_NUMBERS = itertools.count()
_SIGNED = "AWS4-HMAC-SHA256 Credential=dummy/20200101/us-east-1/s3/aws4_request, Signature=0"


class Request(NamedTuple):
    method: str
    path: str
    """`/bucket/key`, with any query."""
    range: str | None
    size: int
    """The bytes in the body of the true reply."""


@dataclass
class Fault:
    what: str | int
    match: str
    method: str
    after: int
    times: float


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.lock = upstream, threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.active = self.first_bucket = 0
        self.reset()

    def reset(self):
        self.requests, self.faults = [], []
        self.headers = []
        self.delay = 0.0
        """Seconds that are added to each request."""
        self.most_active = 0
        """The most requests that were under way at once."""

    def fail(self, what, match="", *, method="GET", after=0, times=float("inf")):
        """Spoil the requests whose path contains `match`, once `after` of them have passed.

        `what` is an HTTP status, "drop" for no reply, "cut" for a connection that closes halfway
        through the body, or "short" for half of the body with a length that agrees with it.
        """
        self.faults.append(Fault(what, match, method, after, times))

    def downloads(self):
        """Return the GET requests for objects, which excludes those for listings."""
        return [x for x in self.requests if x.method == "GET" and "list-type" not in x.path]

    def is_stale(self, path):
        """Whether a request is for the bucket of an earlier test, whose prefetching may go on."""
        found = re.match(r"/bucket-(\d+)", path)
        return bool(found) and int(found[1]) < self.first_bucket

    def fault_for(self, method, path):
        for fault in self.faults:
            if fault.method == method and fault.match in path:
                fault.after -= 1
                if fault.after < 0 < fault.times:
                    fault.times -= 1
                    return fault.what
        return None

    def handle_error(self, request, client_address):
        """A client may hang up before the reply is complete."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        proxy, path = self.server, unquote(self.path)
        with proxy.lock:
            fault = None if proxy.is_stale(path) else proxy.fault_for(self.command, path)
            proxy.headers.append(self.headers)
            proxy.active += 1
            proxy.most_active = max(proxy.most_active, proxy.active)
        try:
            time.sleep(proxy.delay)
            status, headers, body = _ask(proxy.upstream, self.command, self.path, self.headers)
            if not proxy.is_stale(path):
                request = Request(self.command, path, self.headers["Range"], len(body))
                proxy.requests.append(request)
        finally:
            with proxy.lock:
                proxy.active -= 1
        self.close_connection = fault in ("drop", "cut")
        if fault == "drop":
            return
        if isinstance(fault, int):
            code = "AccessDenied" if fault == 403 else "ServiceUnavailable"
            body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            status, headers = fault, {"Content-Length": str(len(body))}
        elif fault:
            body = body[: len(body) // 2]
            if fault == "short":
                headers["Content-Length"] = str(len(body))
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() != "connection":
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


def _ask(port, method, path, headers=(), body=None):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        # moto checks no signature, but it refuses a request that has none.
        connection.request(method, path, body, {**dict(headers), "Authorization": _SIGNED})
        reply = connection.getresponse()
        return reply.status, dict(reply.getheaders()), reply.read()
    finally:
        connection.close()


class Bucket:
    """A new, empty bucket. Writing to it bypasses the proxy."""

    def __init__(self, proxy):
        from moto.s3.models import s3_backends

        self.proxy, self.name = proxy, f"bucket-{next(_NUMBERS)}"
        self.url = f"s3://{self.name}"
        self._store = s3_backends["123456789012"]["aws"]
        self._store.create_bucket(self.name, "us-east-1")

    def put(self, key, data):
        """Store bytes, and return their URL."""
        self._store.put_object(self.name, key, bytes(data))
        return f"{self.url}/{key}"

    def delete(self, key):
        self._store.delete_object(self.name, key)

    def upload(self, path, key=None):
        """Store a file or a whole folder, by default under its own name, and return its URL."""
        path = Path(path)
        key = key or path.name
        if path.is_file():
            return self.put(key, path.read_bytes())
        for file in filter(Path.is_file, path.rglob("*")):
            self.put(f"{key}/{file.relative_to(path)}", file.read_bytes())
        return f"{self.url}/{key}"

    def web(self, key):
        return f"{self.proxy.url}/{self.name}/{quote(key)}"


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    proxy = Proxy(server.get_host_and_port()[1])
    threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
    yield proxy
    proxy.shutdown()
    proxy.server_close()
    server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A `Bucket`. This process and its children reach it with no storage options."""
    for name, value in {
        "AWS_ENDPOINT_URL": s3_server.url,
        "AWS_ENDPOINT_URL_S3": s3_server.url,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        "AWS_MAX_ATTEMPTS": "1",  # botocore would wait for seconds. s3fs has retries of its own.
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    s3_server.reset()
    s3_server.first_bucket = next(_NUMBERS)
    return Bucket(s3_server)


def npy(values):
    """Return the bytes of a .npy file."""
    np.save(stream := io.BytesIO(), values)
    return stream.getvalue()
