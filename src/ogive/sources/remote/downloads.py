"""Ranges of remote files that are being downloaded, or are in memory while someone needs them."""

import os
import threading
import weakref
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from itertools import accumulate
from queue import SimpleQueue

from ogive.sources.ranges import Pieces

THREADS = 64
_BLOCKS_KEPT = 64


class Download:
    """One request. It is made by the first thread that wants its bytes, and at most once."""

    def __init__(
        self, file: "Downloads", start: int, stop: int, data: Pieces | None = None
    ) -> None:
        self.start, self.stop = start, stop
        self.failure: Exception | None = None
        self._file, self._data, self._lock = file, data, threading.Lock()
        self._starts: list[int] = []

    def has(self, offset: int) -> bool:
        return self.start <= offset < self.stop

    def data(self) -> Pieces:
        with self._lock:
            if self.failure:
                raise self.failure
            if self._data is None:
                try:
                    self._data = self._file.fetch(self.start, self.stop)
                except Exception as error:
                    self.failure = error
                    raise
            return self._data

    def views(self, start: int, stop: int) -> list[memoryview]:
        """Return what it has of a range that starts in it."""
        pieces = self.data()
        if not (starts := self._starts):
            starts = self._starts = list(accumulate(map(len, pieces), initial=self.start))
        first = bisect_right(starts, start) - 1
        return [
            memoryview(pieces[i])[max(0, start - starts[i]) : stop - starts[i]]
            for i in range(first, min(bisect_right(starts, stop - 1), len(pieces)))
        ]


class Downloads:
    """The downloads of one file, which its streams share. Each lasts while somebody keeps it."""

    def __init__(self, fetch: Callable[[int, int], Pieces]) -> None:
        self.fetch = fetch
        self._held: weakref.WeakSet[Download] = weakref.WeakSet()
        self._lock = threading.Lock()

    @classmethod
    def shared(cls, key: Hashable, fetch: Callable[[int, int], Pieces]) -> "Downloads":
        with _process.lock:
            return _process.files.setdefault(key, cls(fetch))

    def holding(self, offset: int) -> Download | None:
        """Return a download that has a byte. One that failed is left out, to be made again."""
        with self._lock:
            return next((x for x in self._held if x.has(offset) and not x.failure), None)

    def new(self, start: int, stop: int) -> Download:
        """Return a download that is made only when its bytes are asked for."""
        download = Download(self, start, stop)
        with self._lock:
            self._held.add(download)
        return download

    def block(self, start: int, stop: int) -> Download:
        """Like `new`, but it is kept for a while, as each part of a file reads the header again."""
        _process.blocks.append(download := self.new(start, stop))
        return download

    def covering(self, start: int, stop: int) -> Iterator[Download]:
        """Yield downloads that cover a range. Those that are new start on other threads."""
        while start < stop:
            if (download := self.holding(start)) is None:
                _process.begin(download := self.new(start, stop))
            yield download
            start = download.stop


class _Process:
    """What a process shares. Its threads are daemons, so that a stuck request never delays exit."""

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self.lock = threading.Lock()
        self.files: weakref.WeakValueDictionary[Hashable, Downloads] = weakref.WeakValueDictionary()
        self.blocks: deque[Download] = deque(maxlen=_BLOCKS_KEPT)
        self._queue: SimpleQueue[weakref.ref[Download]] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads = 0

    def begin(self, download: Download) -> None:
        self._queue.put(weakref.ref(download))
        with self.lock:
            if not self._idle.acquire(blocking=False) and self._threads < THREADS:
                threading.Thread(target=self._serve, name="ogive-download", daemon=True).start()
                self._threads += 1

    def _serve(self) -> None:
        while True:
            # A download that has been dropped is never made. Its reader reports a failure.
            if download := self._queue.get()():
                with suppress(Exception):
                    download.data()
            del download
            self._idle.release()


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.renew)
