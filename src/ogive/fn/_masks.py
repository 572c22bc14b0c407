"""Searching a batch of masks on the thread pool, and the cache of the objects that were found."""

import ctypes
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from ogive.core import dtypes, pool
from ogive.core.dtypes import Array
from ogive.core.ragged import sizes_of
from ogive.core.scratch import scratch
from ogive.graph.lazy import Lazy
from ogive.graph.run import current
from ogive.graph.stage import Stage
from ogive.kernels.cpu.mask_draws import BLOCK, Rules, pick_foreground, pick_objects
from ogive.kernels.cpu.mask_objects import (
    BOX,
    HASH_LANES,
    LABEL,
    SHAPE,
    SIZE,
    find_objects,
    fingerprint,
)
from ogive.kernels.stages.launch import table_of

T = TypeVar("T")
_JOB_BYTES = 1 << 20
"""Small samples are searched together, about this many bytes to a call."""
_CACHE_BYTES, _CACHE_ENTRIES = 32 << 20, 1 << 14
_Memory = ctypes.c_char * (1 << 62)


class _Masks:
    """Some samples of a batch, as contiguous stretches of the one array that kernels take."""

    def __init__(self, x: Lazy, rows: Array) -> None:
        source = x.read()[0]
        self._origin = origin = source.origin  # This keeps the memory alive.
        base = origin.memory().ctypes.data if isinstance(origin, Stage) else 0
        addresses = source.offsets.take(rows, mode="wrap") + base
        size, lowest = x.dtype.itemsize, int(addresses.min())
        self.given, self.dtype = x.dtype.numpy, dtypes.named(f"int{8 * size}")
        self.offsets, self.sizes = addresses - lowest, sizes_of(x.shapes[rows])
        self.nbytes = self.sizes * size
        length = -(-int((self.offsets + self.nbytes).max()) // size)
        memory: Any = _Memory.from_address(lowest)
        self.values: Array = np.ndarray((1, 1, length), self.dtype.numpy, memory)

    def in_jobs(self, work: Callable[[slice], T]) -> list[T]:
        """Return `work` of each stretch of samples, computed on the thread pool."""
        jobs = (self.nbytes.cumsum() - self.nbytes) // _JOB_BYTES
        edges = [0, *((jobs[1:] != jobs[:-1]).nonzero()[0] + 1).tolist(), len(jobs)]
        return pool.each(work, list(map(slice, edges, edges[1:])), current().threads)

    def bits(self, labels: Array) -> tuple[Array, Array]:
        """Return labels as the kernels read them, and whether the masks' dtype holds each."""
        own = labels.astype(self.given)
        return own.view(self.dtype.numpy).astype(np.int64), own == labels


class _Cache:
    """The objects of the masks that were seen last, up to a fixed amount of memory.

    It takes no lock, so that a fork is safe. Each step on the dictionary is atomic.
    """

    def __init__(self) -> None:
        self._tables: OrderedDict[bytes, Array] = OrderedDict()
        self._added = 0
        """About the bytes that are held. They are counted again when this passes the limit."""

    def get(self, key: bytes) -> Array | None:
        if (table := self._tables.pop(key, None)) is not None:
            self._tables[key] = table
        return table

    def add(self, key: bytes, table: Array) -> None:
        self._tables[key] = table
        self._added += table.nbytes
        if self._added > _CACHE_BYTES or len(self._tables) > _CACHE_ENTRIES:
            held = sum(table.nbytes for table in list(dict.values(self._tables)))
            with suppress(KeyError):  # The oldest entries go, until a quarter of the room is free.
                while 4 * held > 3 * _CACHE_BYTES or 4 * len(self._tables) > 3 * _CACHE_ENTRIES:
                    held -= self._tables.popitem(last=False)[1].nbytes
            self._added = held


_cache = _Cache()


def drawn_objects(
    x: Lazy, rows: Array, backgrounds: Array, rules: Rules, cached: bool
) -> tuple[Array, Array, Array]:
    """Draw an object from each of the non-empty samples `rows`, to which the other rows belong.

    Return the samples that have an object to draw, its label, and its box as (2, axes) numbers.
    """
    masks, shapes = _Masks(x, rows), x.shapes[rows]
    # Runs lie along the last axis, so trailing axes of length 1 are left out of the search.
    ndim = int((shapes != 1).any(axis=0).nonzero()[0].max(initial=0)) + 1
    background, has_background = masks.bits(backgrounds)
    columns = [masks.offsets, masks.sizes, has_background, background, shapes[:, :ndim]]
    samples = table_of(len(rows), columns)
    classes, possible = masks.bits(rules.classes)
    least, weights = rules.least[:, :ndim].copy(), rules.weights * possible
    picked, search = np.empty(len(rows), np.int64), _recalled if cached else _searched

    def draw(job: slice) -> Array:
        objects, counts = search(masks, samples[job])
        own = Rules(least[job], classes[job], weights[job], rules.draws[job], rules.way, rules.most)
        pick_objects(objects, counts, own, np.empty((2, counts.max()), np.int64), picked[job])
        return np.asarray(objects[picked[job][picked[job] >= 0]])

    found, has_object = np.concatenate(masks.in_jobs(draw)), picked >= 0
    boxes = np.zeros((len(found), 2, x.ndim), np.int64)
    boxes[:, :, :ndim], boxes[:, 1, ndim:] = found[:, BOX:].reshape(-1, 2, ndim), 1
    labels = found[:, LABEL].astype(masks.dtype.numpy).view(masks.given)
    large = (rules.least[has_object, ndim:] <= 1).all(axis=1)
    return rows[has_object][large], labels[large], boxes[large]


def _recalled(masks: _Masks, samples: Array) -> tuple[Array, Array]:
    """Like `_searched`, but search only the samples that are not in the cache."""
    hashes, size = np.empty((len(samples), HASH_LANES), np.int64), masks.dtype.itemsize
    fingerprint(masks.values[0, 0].view(np.uint8), samples, size, hashes)
    described = table_of(len(samples), [hashes, samples[:, SIZE:], np.array([size])])
    keys = described.view(f"V{described.strides[0]}").ravel().tolist()
    tables: list[Any] = list(map(_cache.get, keys))
    if missing := [i for i, table in enumerate(tables) if table is None]:
        objects, counts = _searched(masks, samples[missing])
        for i, table in zip(missing, np.split(objects, counts.cumsum()[:-1]), strict=True):
            tables[i] = table.copy()
            _cache.add(keys[i], tables[i])
    counts = np.array(list(map(len, tables)), np.int64)
    return tables[0] if len(tables) == 1 else np.concatenate(tables), counts


def _searched(masks: _Masks, samples: Array) -> tuple[Array, Array]:
    """Return the table of some samples' objects, and how many each has.

    The table may be scratch memory. It grows as often as the kernel runs out of room.
    """
    ndim, search = samples.shape[1] - SHAPE, find_objects[masks.dtype]
    state, counts = np.empty((3, ndim), np.int64), np.empty(len(samples), np.int64)
    room, done, parts = 1 << 17, 0, list[Array]()
    while True:
        runs, objects = _room("runs", room, 4), _room("objects", room // 4, BOX + 2 * ndim)
        more, count = search(masks.values, samples[done:], runs, objects, state, counts[done:])
        if (done := done + more) == len(samples):
            return np.concatenate([*parts, objects[:count]]) if parts else objects[:count], counts
        parts.append(objects[:count].copy())
        if not more:  # A sample has at most as many runs and objects as values.
            room = min(8 * room, 4 * int(samples[done, SIZE]) + room)


def _room(use: str, rows: int, columns: int) -> Array:
    return scratch(f"{use} of masks", rows * columns, np.int64)[: rows * columns].reshape(rows, -1)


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
        counts = np.empty(masks.sizes[job].max() // BLOCK + 1, np.int64)
        pick = pick_foreground[masks.dtype]
        pick(masks.values, table[job], flipped, draws[job], counts, found[job])

    masks.in_jobs(search)
    picked[rows] = found
