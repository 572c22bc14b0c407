"""Where retained values are kept: in memory while it lasts, and then in a file.

The file has no name, so nothing is left behind however the process ends.
"""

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


class Budget:
    """The bytes that some stores may take together."""

    def __init__(self, memory: int, disk: int, folder: str | None) -> None:
        self.memory, self.disk, self.folder = memory, disk, folder
        self.stores: weakref.WeakSet[Store] = weakref.WeakSet()
        self.meters = 1
        """How many draw on it. Each has an equal part of the memory for a stage and for tails."""

    @contextmanager
    def without(self, stores: list["Store"]) -> Iterator[None]:
        """Count as free the room of stores that are about to be replaced."""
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
    size, dtype = len(rows) * table.shape[1], table.dtype
    out = np.empty(size, dtype) if use is None else scratch(use, size, dtype)[:size]
    table.file.move(out, table.offset + rows.start * table.shape[1] * dtype.itemsize, False)
    return out.reshape(len(rows), -1)


class Store:
    def __init__(self, budget: Budget, advice: str) -> None:
        """`advice` is what to do instead when there is no more room."""
        self._budget, self._advice = budget, advice
        self.mark = Mark()
        self.epoch = 0
        """Threads that an interrupt left running may keep nothing after the `rewind`."""
        self._file: _File | None = None
        self._lock = fork_safe_lock()
        budget.stores.add(self)

    def keep(self, table: Array, epoch: int) -> Array | Spilled:
        """Return a copy of a table, or where one was written."""
        budget = self._budget
        with self._lock:
            if epoch != self.epoch:
                return table
            marks = [store.mark for store in budget.stores]
            held, spilled = self.mark
            if sum(mark.held for mark in marks) + table.nbytes > budget.memory:
                if sum(mark.spilled for mark in marks) + table.nbytes > budget.disk:
                    raise WriteError(
                        "exact quantiles keep every value, and these have filled memory and "
                        f"disk={budget.disk:,} bytes; {self._advice}"
                    )
                self.mark = Mark(held, spilled + table.nbytes)
                return self._write(np.ascontiguousarray(table), spilled)
            self.mark = Mark(held + table.nbytes, spilled)
        return table.copy()

    def hold(self, nbytes: int, epoch: int) -> bool:
        """Count bytes that are kept elsewhere, such as on a GPU, unless memory has no room."""
        with self._lock:
            fits = sum(x.mark.held for x in self._budget.stores) + nbytes <= self._budget.memory
            if fits and epoch == self.epoch:
                self.mark = Mark(self.mark.held + nbytes, self.mark.spilled)
        return fits

    def _write(self, table: Array, offset: int) -> Spilled:
        try:
            if self._file is None or self._file.owner != os.getpid():
                self._file = _File(self._budget.folder)
            self._file.move(table, offset, True)
        except OSError as error:
            raise WriteError(
                "exact quantiles keep every value, and those past memory cannot be written to "
                f"{self._budget.folder or tempfile.gettempdir()}: {error.strerror or error}; "
                f"make room, choose another folder with a Meter's spill_dir, or {self._advice}"
            ) from error
        return Spilled(self._file, offset, table.shape, table.dtype)

    def rewind(self, mark: Mark) -> None:
        """Forget what was kept since `mark`."""
        with self._lock:
            self.epoch, self.mark = self.epoch + 1, mark
            if self._file is None:
                return
            if not mark.spilled:  # A process that shares the file since a fork can still read it.
                file, self._file = self._file, None
                file.close()
            elif self._file.owner == os.getpid():
                with suppress(OSError):
                    self._file.raw.truncate(mark.spilled)
