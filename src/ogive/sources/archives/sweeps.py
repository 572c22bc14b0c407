"""Reading at any offset of a stream that can only be decompressed from its start.

The blocks that were decompressed last are kept. Threads that read neighbouring members therefore
share one sweep of the stream, whichever of them comes first. A read further back continues the
nearest sweep that has not got that far, and starts a new one only if there is none. So a reader
that goes through each member twice, or reads its footer first, costs two sweeps in all.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from io import BufferedIOBase

from ogive.core.pool import default_threads
from ogive.sources.archives.windows import copy_from

BLOCK = 1 << 18


@dataclass(eq=False)
class _Sweep:
    key: Hashable
    stream: BufferedIOBase | None = None
    block: int = 0
    """The number of the block that it gives next."""
    busy: bool = False


class Sweeps:
    """The sweeps in progress, and about `limit` bytes of their blocks. Threads may share it."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._blocks: OrderedDict[tuple[Hashable, int], bytes] = OrderedDict()
        self._sweeps: list[_Sweep] = []  # Both have the least recently used first.
        self._most_sweeps = max(8, 3 * default_threads())
        self._progress = threading.Condition(threading.Lock())

    def read_at(
        self, key: Hashable, start: Callable[[], BufferedIOBase], offset: int, view: memoryview
    ) -> int:
        """Read from the stream that `key` stands for. `start` opens it at its beginning."""
        number, into = divmod(offset, BLOCK)
        while not isinstance(found := self._block_or_sweep(key, number), bytes):
            reached, block = found.block, self._advance(found, start)
            if reached == number:
                return copy_from(block, into, view)
            if len(block) < BLOCK:
                return 0
        return copy_from(found, into, view)

    def _block_or_sweep(self, key: Hashable, number: int) -> bytes | _Sweep:
        """Return a block if it is kept. Otherwise reserve the sweep that is nearest to it."""
        with self._progress:
            while len(self._blocks) * BLOCK > self.limit:
                self._blocks.popitem(last=False)
            while (key, number) not in self._blocks:
                behind = [x for x in self._sweeps if x.key == key and x.block <= number]
                if not behind:
                    idle = [x for x in self._sweeps if not x.busy]
                    if idle and len(self._sweeps) >= self._most_sweeps:
                        self._sweeps.remove(idle[0])
                    behind = [_Sweep(key)]
                    self._sweeps += behind
                sweep = max(behind, key=lambda x: (x.block, x.busy))
                if not sweep.busy:
                    sweep.busy = True
                    return sweep
                self._progress.wait()
            self._blocks.move_to_end((key, number))
            return self._blocks[key, number]

    def _advance(self, sweep: _Sweep, start: Callable[[], BufferedIOBase]) -> bytes:
        """Decompress a sweep's next block, without the lock. A sweep that fails is dropped."""
        block = b""
        try:
            sweep.stream = sweep.stream or start()
            block = sweep.stream.read(BLOCK)
        finally:
            with self._progress:
                if block:
                    self._blocks[sweep.key, sweep.block] = block
                self._sweeps.remove(sweep)
                if len(block) == BLOCK:
                    self._sweeps.append(sweep)
                sweep.block, sweep.busy = sweep.block + 1, False
                self._progress.notify_all()
        return block
