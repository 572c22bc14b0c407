"""Reading a remote archive in large ranges, although its headers and members are small."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import TypeAlias

from ogive.sources.archives.windows import copy_from

BLOCK = 4 << 20
_AHEAD, _KEPT = 3, 6

Fetch: TypeAlias = Callable[[int, int], bytes]
"""Downloads the bytes at an offset, given their number."""


class Downloads:
    """The last few blocks that were requested. Threads may share it.

    A read near the one before it is taken to be part of a sweep. It fetches a whole block, and the
    next few on threads of their own. Any other read fetches only what it asks for.
    """

    def __init__(self) -> None:
        self._blocks: OrderedDict[tuple[Hashable, int], Future[bytes]] = OrderedDict()
        self._ends: dict[Hashable, int] = {}
        self._lock = threading.Lock()

    def read_at(self, key: Hashable, fetch: Fetch, size: int, offset: int, view: memoryview) -> int:
        """Read from the file of `size` bytes that `key` stands for."""
        number, into = divmod(offset, BLOCK)
        with self._lock:
            near = abs(offset - self._ends.get(key, -BLOCK)) < BLOCK // 4
            near |= (key, number) in self._blocks  # Threads take neighbouring parts in any order.
            self._ends[key] = offset + len(view)
            for each in range(number, min(number + 1 + _AHEAD, -(-size // BLOCK))) if near else ():
                self._request(key, each, fetch, min(BLOCK, size - each * BLOCK))
            block = self._blocks.get((key, number))
        if block is None:
            return copy_from(fetch(offset, len(view)), 0, view)
        try:
            return copy_from(block.result(), into, view)
        except Exception:
            with self._lock:  # A later read tries again.
                self._blocks.pop((key, number), None)
            raise

    def _request(self, key: Hashable, number: int, fetch: Fetch, count: int) -> None:
        if (key, number) in self._blocks:
            self._blocks.move_to_end((key, number))
            return
        future = self._blocks[key, number] = Future[bytes]()
        if len(self._blocks) > _KEPT:
            self._blocks.popitem(last=False)

        def download() -> None:
            try:
                future.set_result(fetch(number * BLOCK, count))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=download, name="ogive-archive", daemon=True).start()
