"""Where retained values and packed counters are kept: in memory while it lasts, and then in a file.

The file has no name, so nothing is left behind however the process ends.
"""

import logging
import math
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import WriteError
from ogive.core.locks import fork_safe_lock
from ogive.core.scratch import scratch

_MOST_FILES = 512
"""Once a budget has this many files, counters stay in memory, to spare file descriptors."""
_SMALLEST_SLAB, _LARGEST_SLAB = 4 << 20, 16 << 20


class Budget:
    """The bytes that some stores may take together."""

    def __init__(self, memory: int, disk: int, folder: str | None) -> None:
        self.memory, self.disk, self.folder = memory, disk, folder
        self.stores: weakref.WeakSet[Store] = weakref.WeakSet()
        self.meters = 1
        """How many meters share it. Each gets an equal part for its buffer and its tails."""
        self.warned = False

    @contextmanager
    def without(self, stores: list["Store"]) -> Iterator[None]:
        """Leave out of the budget, for a while, stores that are about to be replaced."""
        self.stores.difference_update(stores)
        try:
            yield
        finally:
            self.stores.update(stores)


class Mark(NamedTuple):
    """The bytes in a store."""

    held: int = 0
    spilled: int = 0


class _File:
    def __init__(self, folder: str | None) -> None:
        self.raw: IO[bytes] = tempfile.TemporaryFile(buffering=0, prefix="ogive-", dir=folder)  # noqa: SIM115
        self.close = weakref.finalize(self, self.raw.close)
        self.owner = os.getpid()
        self._lock = fork_safe_lock()

    def move(self, array: Array, offset: int, write: bool) -> None:
        """Write or read a contiguous array. Threads and forked processes share no position."""
        view = array.reshape(-1).view(np.uint8).data
        while view:
            if hasattr(os, "preadv"):
                done = (os.pwritev if write else os.preadv)(self.raw.fileno(), [view], offset)
            else:
                with self._lock:
                    self.raw.seek(offset)
                    done = getattr(self.raw, "write" if write else "readinto")(view)
            if not done:
                raise OSError("the file of retained values ends early")
            view, offset = view[done:], offset + done


class Spilled(NamedTuple):
    """A table in a file."""

    file: _File
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def rows_of(table: Array | Spilled, rows: range, use: str | None = None) -> Array:
    """Return rows of what a store kept; if they must be read, into the scratch for `use`."""
    if not isinstance(table, Spilled):
        return table[rows.start : rows.stop]
    width, dtype = math.prod(table.shape[1:]), table.dtype
    size = len(rows) * width
    out = np.empty(size, dtype) if use is None else scratch(use, size, dtype)[:size]
    table.file.move(out, table.offset + rows.start * width * dtype.itemsize, False)
    return out.reshape(len(rows), *table.shape[1:])


class _Slab:
    """One allocation that holds many tables.

    NumPy asks Linux for huge pages for a large array, and those are twice as fast to fill.
    """

    def __init__(self, nbytes: int = 0) -> None:
        self._bytes, self._end = np.empty(nbytes, np.uint8), 0
        self._taken: list[tuple[int, int]] = []
        """For each table, the bytes that the store held before it, and where it starts."""
        self.writers = 0
        """How many tables are still being copied into it."""

    def has_room(self, nbytes: int) -> bool:
        return self._end + nbytes <= len(self._bytes)

    def take(self, like: Array, held: int) -> Array:
        start, stop = self._end, self._end + like.nbytes
        self._taken.append((held, start))
        self._end, self.writers = stop + -stop % 64, self.writers + 1
        return self._bytes[start:stop].view(like.dtype).reshape(like.shape)

    def rewound(self, held: int) -> "_Slab":
        """Return the slab to go on with, once the store is back to so many bytes.

        It is a new one if nothing is left here, or if a thread that an interrupt left running might
        still write here.
        """
        while self._taken and self._taken[-1][0] >= held:
            self._end = self._taken.pop()[1]
        return self if self._taken and not self.writers else _Slab()


class Store:
    def __init__(self, budget: Budget, advice: str | None, most_held: float = math.inf) -> None:
        """`advice` is what to do instead when there is no more room.

        A store without it never refuses, but goes on in memory. It also takes no room from those
        that would refuse: they do not count it. Past `most_held` bytes, a store prefers the disk.
        """
        self._budget, self._advice, self._most_held = budget, advice, most_held
        self.mark = Mark()
        self.overfull = False
        """Whether it has kept anything for which the budget had no room."""
        self._others, self._other_files = Mark(), 0
        self._epoch = 0
        self._file: _File | None = None
        self._slab = _Slab()
        self._lock = fork_safe_lock()
        budget.stores.add(self)

    def empty_like(self) -> "Store":
        return Store(self._budget, self._advice, self._most_held)

    def begin(self) -> int:
        """Start a change, during which no other store of the budget grows. Return its epoch.

        `rewind` ends the epoch, so that threads which an interrupt left running store no more.
        """
        held = spilled = files = 0
        for store in self._budget.stores:
            if store is not self and (store._advice or not self._advice):
                held, spilled = held + store.mark.held, spilled + store.mark.spilled
                files += store._file is not None
        self._others, self._other_files = Mark(held, spilled), files
        return self._epoch

    def keep(self, table: Array, epoch: int) -> Array | Spilled:
        """Return a copy of a table in memory, or its place in the file."""
        with self._lock:
            if epoch != self._epoch:
                return table
            fits = self._fits(table.nbytes)
            if not fits or self.mark.held + table.nbytes > self._most_held:
                try:
                    return self._spill(table)
                except OSError as error:
                    if not fits:
                        self._run_out(error)
            slab, held = self._slab_for(table.nbytes), self.mark.held
            self.mark = Mark(held + table.nbytes, self.mark.spilled)
            kept = slab.take(table, held) if slab else np.empty(table.shape, table.dtype)
        kept[...] = table
        if slab:
            with self._lock:
                slab.writers -= 1
        return kept

    def _slab_for(self, nbytes: int) -> _Slab | None:
        """Return a slab with room for a table of retained values, unless it would be small."""
        if not self._slab.has_room(nbytes):
            room = self._budget.memory - self._others.held - self.mark.held
            size = min(self.mark.held // 2, _LARGEST_SLAB, room)
            if not self._advice or size < max(_SMALLEST_SLAB, 2 * nbytes):
                return None
            self._slab = _Slab(size - size % nbytes)
        return self._slab

    def hold(self, nbytes: int, epoch: int) -> bool:
        """Count bytes that are kept elsewhere, such as on a GPU, unless memory has no room."""
        with self._lock:
            fits = self._fits(nbytes)
            if fits and epoch == self._epoch:
                self.mark = Mark(self.mark.held + nbytes, self.mark.spilled)
        return fits

    def _fits(self, nbytes: int) -> bool:
        return self._others.held + self.mark.held + nbytes <= self._budget.memory

    def _spill(self, table: Array) -> Spilled:
        """Write a table to the file, or raise an `OSError` whose text `_run_out` quotes."""
        budget, (held, offset) = self._budget, self.mark
        if self._others.spilled + offset + table.nbytes > budget.disk:
            raise OSError(f"these have filled memory and disk={budget.disk:,} bytes;")
        if not (self._advice or self._file) and self._other_files >= _MOST_FILES:
            raise OSError(f"these have filled memory and {_MOST_FILES} files;")
        try:
            if self._file is None or self._file.owner != os.getpid():
                self._file = _File(budget.folder)
            self._file.move(np.ascontiguousarray(table), offset, True)
        except OSError as error:
            raise OSError(
                f"those past memory cannot be written to {budget.folder or tempfile.gettempdir()}: "
                f"{error.strerror or error}; make room, choose another folder with a Meter's "
                "spill_dir, or"
            ) from error
        self.mark = Mark(held, offset + table.nbytes)
        return Spilled(self._file, offset, table.shape, table.dtype)

    def _run_out(self, error: OSError) -> None:
        """Raise an error for lack of room or, for counters, warn once that `memory` is exceeded."""
        if self._advice:
            message = f"exact quantiles keep every value, and {error} {self._advice}"
            raise WriteError(message) from error.__cause__
        self.overfull = True
        if not self._budget.warned:
            self._budget.warned = True
            logging.getLogger("ogive").warning(
                "a meter is taking more than its memory: it keeps a count of every value, and %s "
                "measure fewer slices at a time, or give it more memory or disk",
                error,
            )

    def rewind(self, mark: tuple[int, int] = (0, 0)) -> None:
        """Forget what was kept since `mark`; by default, everything."""
        with self._lock:
            self._epoch, self.mark = self._epoch + 1, Mark(*mark)
            self._slab = self._slab.rewound(self.mark.held)
            if self._file is None:
                return
            if not self.mark.spilled:  # A forked process that shares the file can still read it.
                file, self._file = self._file, None
                file.close()
            elif self._file.owner == os.getpid():
                with suppress(OSError):
                    self._file.raw.truncate(self.mark.spilled)
