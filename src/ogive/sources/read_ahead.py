"""Downloading the parts of remote files before a pass reaches them, within a budget of memory."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TypeVar
from weakref import WeakSet

from ogive.sources.filesystem import FileSystem
from ogive.sources.ranges import LONGEST_REQUEST, Range, RangedStream, joined
from ogive.sources.sample import Part, Slab

T = TypeVar("T")

_MOST_AHEAD = 96 << 20
_LEAST_REQUESTS = 8
"""The budget has room for at least this many requests at once."""
_MOST_PARTS = 1024
"""How many parts may wait, however small they are."""


class _Batch:
    """Consecutive parts. Their ranges are joined, since each request has a cost."""

    def __init__(self) -> None:
        self.ranges: dict[tuple[FileSystem, str], list[Range]] = {}
        self.nbytes = self.unread = 0
        self.downloads: list[object] | None = None

    def add(self, part: Part, nbytes: int) -> None:
        for fs, path, ranges in part.extents:
            self.ranges.setdefault((fs, path), []).extend(ranges)
        self.nbytes += nbytes
        self.unread += 1

    def start(self, most: int) -> None:
        self.downloads = []
        for (fs, path), ranges in self.ranges.items():
            # If the file cannot be opened, the part's own reader will say so.
            with suppress(Exception), fs.open(path) as stream:
                if isinstance(stream, RangedStream):
                    self.downloads.append(stream.request(sorted(ranges), most))


def read_ahead(parts: Iterable[tuple[T, Part]], memory: int) -> Iterator[tuple[T, Part]]:
    """Yield numbered parts in their order, while the bytes of later ones are downloaded."""
    parts = iter(parts)
    for index, part in parts:
        if part.extents:  # Until then nothing is set up, so local files pay nothing.
            yield from _ReadAhead(memory).over(chain([(index, part)], parts))
        else:
            yield index, part


class _ReadAhead:
    """Serves one pass. Downloads start in the order of the parts, as earlier ones are released."""

    def __init__(self, memory: int) -> None:
        self._budget = min(memory // 4, _MOST_AHEAD)
        self._request = min(self._budget // _LEAST_REQUESTS, LONGEST_REQUEST)
        self._lock = threading.Lock()
        self._waiting: deque[_Batch] = deque()
        self._started: WeakSet[_Batch] = WeakSet()  # A part that is skipped is simply dropped.

    def over(self, parts: Iterable[tuple[T, Part]]) -> Iterator[tuple[T, Part]]:
        """Yield numbered parts in their order, having looked a budget's worth past each."""
        queue: deque[tuple[T, Part, int]] = deque()
        batch, queued = None, 0
        for index, part in parts:
            if not (part.extents or queue):
                yield index, part
                continue
            if nbytes := self._size(part):
                if batch is None or batch.nbytes >= self._request:
                    self._submit(batch)
                    batch = _Batch()
                batch.add(part, nbytes)
                part = Part(part.nbytes, partial(self._read, batch, part))
            queue.append((index, part, nbytes))
            queued += nbytes
            if len(queue) > _MOST_PARTS and batch is not None and queued <= batch.nbytes:
                self._submit(batch)  # No part may be read while its batch can still grow.
                batch = None
            while queued > self._budget or len(queue) > _MOST_PARTS:
                queued -= queue[0][2]
                yield queue.popleft()[:2]
        self._submit(batch)
        del batch
        while queue:
            yield queue.popleft()[:2]

    def _size(self, part: Part) -> int:
        """Return the bytes to download for a part, or 0 if it must stream them by itself."""
        requests = (x for _, _, own in part.extents for x in joined(sorted(own), self._request))
        nbytes = sum(stop - start for start, stop in requests)
        return nbytes if nbytes <= self._budget // 2 else 0

    def _submit(self, batch: _Batch | None) -> None:
        if batch is not None:
            with self._lock:
                self._waiting.append(batch)
                self._top_up()

    def _top_up(self) -> None:
        held = sum(batch.nbytes for batch in self._started)
        while self._waiting and held + self._waiting[0].nbytes <= self._budget:
            batch = self._waiting.popleft()
            if batch.unread and batch.downloads is None:
                held += batch.nbytes
                self._start(batch)

    def _start(self, batch: _Batch) -> None:
        self._started.add(batch)
        batch.start(self._request)

    def _read(self, batch: _Batch, part: Part) -> Iterator[Slab]:
        with self._lock:
            if batch.downloads is None:
                self._start(batch)
        try:
            yield from part.read()
        finally:
            with self._lock:
                batch.unread -= 1
                if not batch.unread:
                    batch.downloads = []
                    self._started.discard(batch)
                    self._top_up()
