"""Measuring a dataset and surveying its samples in the same read."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ogive.core.block import Block, block_bytes
from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.core.pool import default_threads, share
from ogive.core.progress import Progress
from ogive.executors import driver
from ogive.executors.driver import Advance, Executor
from ogive.executors.threads import ThreadExecutor
from ogive.inputs.dask.files import ClusterFiles
from ogive.inputs.files import Files
from ogive.inputs.source import Chunking, Piece, Source
from ogive.kernels import finish, moments
from ogive.kernels.coding import coding
from ogive.kernels.tables import COUNT, MASKED, MOMENTS, NANS
from ogive.measure import dispatch
from ogive.report.survey import Form, Survey, affordable
from ogive.sources.sample import Slab
from ogive.stats.request import Request
from ogive.stats.result import Stats

_COLUMNS = 1 << 11
"""The slices in a thread's tally, which is shared by as many samples as fit."""


def alone(source: Files, request: Request) -> tuple[Stats, Form]:
    """Measure the one sample of `source`."""
    stats = dispatch.measure(source, request).stats()
    return stats, Form(source.first_shape, stats.dtype)


def together(source: Files, request: Request) -> tuple[Stats, Survey]:
    """Measure the samples of `source` pooled, and survey them.

    The survey takes one more read on a cluster, or if groups or weights divide the first pass.
    """
    samples = source.samples
    channels = affordable(len(samples), source.shape, request.memory)
    survey = Survey(samples, channels)
    if isinstance(source, ClusterFiles):
        stats = dispatch.measure(source, request).stats()
        _on_cluster(survey, source, request)
    elif source.grouped or source.weighted or source.equal_samples:
        stats = dispatch.measure(source, request).stats()
        with Progress(source.nbytes, request.progress, "comparing") as progress:
            _read(survey, source, request, request.threads or default_threads(), progress.advance)
    else:
        surveyors: list[_Surveyor] = []

        def new_executor(_: Source, __: Request, advance: Advance) -> Executor[Any]:
            nonlocal survey
            if surveyors:  # After a restart, all is read again.
                survey = Survey(samples, channels)
            source.on_block = surveyor = _Surveyor(survey, source, request.absolute)
            surveyors[:] = [surveyor]
            return ThreadExecutor(source, request, advance)

        stats = driver.measure(source, request, new_executor).stats()
        surveyors[0].close()
    survey.leave_out(stats.skipped)
    return stats, survey


@dataclass
class _Batch:
    """One thread's tally of the samples that it read last."""

    tally: Array
    places: dict[int, int] = field(default_factory=dict)
    """Each sample's first column."""


class _Surveyor:
    """Adds blocks to a survey as they go by. Many tiny samples share one table of moments."""

    def __init__(self, survey: Survey, source: Source, absolute: bool) -> None:
        self._survey, self._absolute, self._scale = survey, absolute, source.scale
        self._code = coding(source.dtype, absolute)
        self._room = max(1, _COLUMNS // max(survey.channels, 1))
        self._batches: dict[int, _Batch] = {}
        self._lock = threading.Lock()

    def __call__(
        self, index: int, slab: Slab, crop: Box, blocks: Iterator[Block]
    ) -> Iterator[Block]:
        self._survey.describe(index, Form(slab.shape, slab.dtype.name))
        tally, place = self._place(index)
        for block in blocks:
            first = block.first + (crop[0].start if crop else 0)
            if (wanted := self._survey.channels - first) > 0:
                moments.moments(_leading(block, wanted, place + first), self._absolute, tally)
            yield block

    def close(self) -> None:
        for batch in self._batches.values():
            self._flush(batch)

    def _place(self, index: int) -> tuple[Array, int]:
        thread, channels = threading.get_ident(), self._survey.channels
        if (batch := self._batches.get(thread)) is None:
            tally = np.zeros((MOMENTS, self._room * channels), np.int64)
            batch = self._batches[thread] = _Batch(tally)
        if index not in batch.places and len(batch.places) == self._room:
            self._flush(batch)
        return batch.tally, batch.places.setdefault(index, len(batch.places) * channels)

    def _flush(self, batch: _Batch) -> None:
        found = np.empty((3, batch.tally.shape[1]))
        finish.conclude(self._code, 0.0, batch.tally, found)
        rows, shape = list(batch.places), (self._room, self._survey.channels)
        moments = np.array([batch.tally[COUNT], *found[::2] / self._scale]).reshape(3, *shape)
        missing = batch.tally[[NANS, MASKED]].reshape(2, *shape).sum(2)
        with self._lock:
            self._survey.add(rows, moments[:, : len(rows)], missing[:, : len(rows)])
        batch.tally[:] = 0
        batch.places.clear()


def _leading(block: Block, slices: int, first: int) -> Block:
    """Return up to so many of a block's slices, numbered from `first`.

    Its groups are pooled, and its weights only tell which values count.
    """
    if block.values.shape[1] > slices:
        block = block.cut(np.s_[:, :slices])
    mask = block.mask
    if block.weights is not None:
        mask = block.weights > 0 if mask is None else (block.weights > 0) & mask
    return block.replace(mask=mask, first=first, weights=None, labels=None)


def _read(survey: Survey, source: Files, request: Request, threads: int, advance: Advance) -> None:
    """Read the samples for their survey alone."""

    def work(pieces: Iterator[tuple[int, Piece]]) -> None:
        for _, piece in pieces:
            deque(piece.blocks, 0)
            advance(piece.nbytes)

    source.on_block = surveyor = _Surveyor(survey, source, request.absolute)
    block = block_bytes(request.memory)
    size, most = (
        block // source.dtype.itemsize,
        request.memory // max(4 * block, source.thread_bytes),
    )
    share(source.pieces(Chunking(size, size, False)), work, min(threads, most))
    surveyor.close()


def _on_cluster(survey: Survey, source: ClusterFiles, request: Request) -> None:
    from ogive.executors.dask.passes import Pass

    if not survey.channels:
        return
    numbers = {(sample.path, sample.name): i for i, sample in enumerate(survey.samples)}

    def done(_: int, found: tuple[list[tuple[str, str]], Survey]) -> None:
        names, part = found
        for row, name in enumerate(names):
            if form := part.forms[row]:
                survey.describe(numbers[name], form)
        # A long sample's portions are samples of their own, and one partition may have several.
        rows = np.array([numbers[name] for name in names])
        left = np.arange(len(rows))
        while len(left):
            some = left[np.unique(rows[left], return_index=True)[1]]
            survey.add(rows[some].tolist(), part.moments[:, some], part.missing[:, some])
            left = np.setdiff1d(left, some)

    partitions = source.partitions(tuple(slice(0, survey.channels) for _ in source.shape))
    work = partial(_of_partition, survey.channels, request)
    with Progress(source.nbytes, request.progress, "comparing") as progress:
        Pass(source, request, progress.advance).each(work, partitions, done)


def _of_partition(
    channels: int, request: Request, opener: Callable[[], Files]
) -> tuple[list[tuple[str, str]], Survey]:
    """Survey a partition on a worker. Return its samples' paths and names, not the samples."""
    source = opener()
    survey = Survey(source.samples, channels)
    _read(survey, source, request, 1, driver.no_progress)
    survey.samples = ()
    return [(sample.path, sample.name) for sample in source.samples], survey
