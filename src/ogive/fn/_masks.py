"""Searching a batch of masks on the thread pool, and the cache of the objects that were found."""

import ctypes
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ogive.core import dtypes, pool
from ogive.core.dtypes import Array
from ogive.core.ragged import sizes_of
from ogive.core.scratch import scratch
from ogive.graph.lazy import Lazy
from ogive.graph.run import current
from ogive.graph.stage import Stage
from ogive.kernels.cpu import segmentation as kernels
from ogive.kernels.cpu.segmentation import BOX, LABEL, SAMPLE

T = TypeVar("T")
_JOB_BYTES = 256 << 10
"""Small samples are searched together, about this many bytes to a call."""
_LEAST_CACHED = 16 << 10
"""A sample of fewer bytes is searched faster than Python could look it up."""
_CACHE_BYTES, _CACHE_ENTRIES = 32 << 20, 1 << 14


class Objects(NamedTuple):
    """The objects of a batch, sample by sample and in the order of their first pixels."""

    samples: Array
    labels: Array
    starts: Array
    ends: Array


class _Masks:
    """Some samples of a batch, as contiguous stretches of the one array that kernels take."""

    def __init__(self, x: Lazy, rows: Array) -> None:
        source = x.read()[0]
        self._origin = origin = source.origin  # This keeps the memory alive.
        base = origin.memory().ctypes.data if isinstance(origin, Stage) else 0
        addresses = np.broadcast_to(source.offsets + base, len(x.shapes))[rows]
        size, lowest = x.dtype.itemsize, int(addresses.min())
        self.dtype = dtypes.named(f"int{8 * size}")
        self.offsets, self.sizes = addresses - lowest, sizes_of(x.shapes[rows])
        self.nbytes = self.sizes * size
        length = -(-int((self.offsets + self.nbytes).max()) // size)
        memory: Any = _Memory.from_address(lowest)
        self.values: Array = np.ndarray((1, 1, length), self.dtype.numpy, memory)

    def in_jobs(self, work: Callable[[slice], T], least: int = _JOB_BYTES) -> list[T]:
        """Return `work` of each stretch of samples. One of `least` bytes or more is on its own."""
        jobs, alone = (np.cumsum(self.nbytes) - self.nbytes) // _JOB_BYTES, self.nbytes >= least
        cuts = np.flatnonzero((jobs[1:] != jobs[:-1]) | alone[1:] | alone[:-1]) + 1
        edges = [0, *cuts.tolist(), len(jobs)]
        return pool.each(work, list(map(slice, edges, edges[1:])), current().threads)

    def fingerprint(self, index: int) -> bytes:
        state, start = np.arange(1, kernels.HASH_LANES + 1), self.offsets[index]
        kernels.fingerprint(self.values[0, 0].view(np.uint8)[start:][: self.nbytes[index]], state)
        return state.tobytes() + bytes([self.dtype.itemsize])


_Memory = ctypes.c_char * (1 << 62)


class _Cache:
    """The objects of the masks that were seen last, up to a fixed amount of memory.

    It takes no lock, so that a fork is safe. Each step on the dictionary is atomic.
    """

    def __init__(self) -> None:
        self._tables: OrderedDict[bytes, Array] = OrderedDict()
        self._added = 0
        """At least the bytes that are held. They are counted again when this passes the limit."""

    def get(self, key: bytes, find: Callable[[], Array]) -> Array:
        if (table := self._tables.pop(key, None)) is None:
            table = find()
            self._added += table.nbytes
        self._tables[key] = table
        if self._added > _CACHE_BYTES or len(self._tables) > _CACHE_ENTRIES:
            self._shrink()
        return table

    def _shrink(self) -> None:
        """Forget the oldest entries until a quarter of the room is free."""
        held = sum(table.nbytes for table in list(dict.values(self._tables)))
        with suppress(KeyError):
            while 4 * held > 3 * _CACHE_BYTES or 4 * len(self._tables) > 3 * _CACHE_ENTRIES:
                held -= self._tables.popitem(last=False)[1].nbytes
        self._added = held


_cache = _Cache()


def objects_of(x: Lazy, rows: Array, backgrounds: Array, cached: bool) -> Objects:
    """Find the objects of the non-empty samples `rows`, which have a background label each."""
    masks, shapes = _Masks(x, rows), x.shapes[rows]
    # Runs lie along the last axis, so trailing axes of length 1 are left out of the search.
    ndim = int(np.flatnonzero((shapes != 1).any(axis=0)).max(initial=0)) + 1
    own = backgrounds.astype(x.dtype.numpy)
    columns = masks.offsets, masks.sizes, own == backgrounds, own.view(masks.dtype.numpy)
    table = np.column_stack([*columns, shapes[:, :ndim]])

    def search(job: slice) -> Array:
        if cached and masks.nbytes[job.start] >= _LEAST_CACHED:
            key = masks.fingerprint(job.start) + table[job.start, kernels.SIZE :].tobytes()
            found = _cache.get(key, lambda: _searched(masks, table[job], ndim)).copy()
        else:
            found = _searched(masks, table[job], ndim)
        found[:, SAMPLE] += job.start
        return found

    found = np.concatenate(masks.in_jobs(search, _LEAST_CACHED if cached else _JOB_BYTES))
    starts, ends = np.zeros((len(found), x.ndim), np.int64), np.ones((len(found), x.ndim), np.int64)
    starts[:, :ndim], ends[:, :ndim] = found[:, BOX : BOX + ndim], found[:, BOX + ndim :]
    labels = found[:, LABEL].astype(masks.dtype.numpy).view(x.dtype.numpy)
    return Objects(rows[found[:, SAMPLE]], labels, starts, ends)


def _searched(masks: _Masks, samples: Array, ndim: int) -> Array:
    """Return the table of some samples' objects, and take more room as often as the kernel asks."""
    state, width = np.empty((3, ndim), np.int64), BOX + 2 * ndim
    room, done, parts = 1 << 17, 0, []
    while done < len(samples):
        runs = scratch("runs of labels", 4 * room, np.int64)[: 4 * room].reshape(room, 4)
        length = room // 4 * width
        objects = scratch("objects", length, np.int64)[:length].reshape(-1, width)
        search = kernels.find_objects[masks.dtype]
        more, count = search(masks.values, samples[done:], runs, objects, state)
        parts.append(objects[:count].copy())
        parts[-1][:, SAMPLE] += done
        done += more
        if not more:  # A sample has at most as many runs and objects as values.
            room = min(8 * room, 4 * int(samples[done, kernels.SIZE]) + room)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def foreground_pixels(
    x: Lazy, rows: Array, least: Array, most: Array, draws: Array, picked: Array
) -> None:
    """Draw a value from `least` to `most` in each of the non-empty samples `rows`.

    Its flat index replaces the sample's entry in `picked`, which stays if there is no such value.
    The bounds have the dtype of `x`.
    """
    masks = _Masks(x, rows)
    flipped = np.iinfo(masks.dtype.numpy).max if x.dtype.kind == "f" else 0
    bits = np.stack([least, most]).view(masks.dtype.numpy)
    low, high = np.where(bits < 0, bits ^ flipped, bits)
    table, found = np.column_stack([masks.offsets, masks.sizes, low, high - low]), picked[rows]

    def search(job: slice) -> None:
        counts = np.empty(masks.sizes[job].max() // kernels.BLOCK + 1, np.int64)
        pick = kernels.pick_foreground[masks.dtype]
        pick(masks.values, table[job], flipped, draws[job], counts, found[job])

    masks.in_jobs(search)
    picked[rows] = found
