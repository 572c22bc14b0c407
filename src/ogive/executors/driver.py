"""Measuring a source: group after group of slices, pass after pass, until every plan is done."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ogive.core.boxes import Box, boxes
from ogive.core.pool import default_threads, share
from ogive.core.progress import Progress
from ogive.executors.threads import run_pass
from ogive.inputs.source import Chunking, Restart, Source
from ogive.stats import planner
from ogive.stats.builder import ResultBuilder
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.request import Request

_VALUES_PER_TALLY = 2048
"""A piece has this many values for each slice, to repay making and merging its tally."""
_PARTS = 4
"""The least pieces in a batch where their edges change the rounding, so cannot follow threads."""
_BUFFERS = 1 << 20
"""About what a thread needs beside its tallies: tiles, a page of keys and a read buffer."""


def measure(
    source: Source, request: Request, filler: Callable[..., None] | None = None
) -> ResultBuilder:
    kind = ResultBuilder
    if source.on_device and not request.moments:
        from ogive.measure.resident import ResidentResults as kind
    with Progress(source.nbytes, request.progress) as progress:
        while True:
            try:
                results = kind(source, request)
                (filler or fill)(results, source, request, progress.advance)
                return results
            except Restart:
                source.restarted()
                progress.restart()


def reduction_of(source: Source, request: Request) -> Reduction:
    """Return what is asked of all the slices, of which there are some."""
    slices = math.prod(source.shape)
    return Reduction(
        *(source.dtype, request.absolute, slices, source.size // slices),
        *(request.ascending, request.method, request.nan_policy == "propagate"),
        moments=request.moments,
        histogram=request.histogram,
        memory=planner.share_of(request.memory, source),
        verify=not source.in_memory,
    )


def chunking_for(plans: Sequence[Plan[Any]], source: Source, request: Request) -> Chunking:
    block = planner.block_bytes(request.memory) // source.dtype.itemsize
    whole = any(plan.whole for plan in plans)
    if source.on_device:
        copied = request.memory // 8 // source.dtype.itemsize
        block = copied if any(plan.copies for plan in plans) else 1 << 62
        return Chunking(block, block, whole)
    if any(plan.ordered for plan in plans):
        return Chunking(
            block, max(block, _VALUES_PER_TALLY * math.prod(source.shape)), whole, _PARTS
        )
    return Chunking(block, block, whole, request.threads or default_threads())


def _unseen(nbytes: int) -> None:
    """Show no progress."""


def run(
    plans: Sequence[Plan[Any]],
    source: Source,
    chunking: Chunking,
    request: Request,
    threads: int | None = None,
    advance: Callable[[int], None] = _unseen,
) -> list[Any]:
    """Return the tallies of one pass, on as many threads as are of use and fit in memory."""
    threads = threads or request.threads or default_threads()
    each = sum(plan.footprint for plan in plans) + _BUFFERS
    useful = -(-source.size // chunking.piece) if source.in_memory else threads
    workers = 1 if source.on_device else max(1, min(threads, useful, request.memory // (2 * each)))
    return run_pass(plans, source, chunking, workers, advance)


def fill(
    results: ResultBuilder,
    source: Source,
    request: Request,
    advance: Callable[[int], None] = _unseen,
) -> None:
    """Put into `results` what `request` asks of the source."""
    slices = math.prod(source.shape)
    if not slices or not (request.moments or len(request.q)):
        return
    reduction = reduction_of(source, request)
    makers, most = planner.choose(reduction, source)
    threads = request.threads or default_threads()

    def settle(group: Source, first: int, threads: int) -> None:
        own = reduction._replace(slices=math.prod(group.shape))
        plans = [make(own, group) for make in makers]
        while plans:
            chunking = chunking_for(plans, group, request)
            tallies = run(plans, group, chunking, request, threads, advance)
            following: list[Plan[Any]] = []
            for plan in plans:
                outcome = plan.finish(tallies.pop(0))
                if isinstance(outcome, PlanOutput):
                    results.put(first, own.slices, outcome)
                else:
                    following.append(outcome)
            plans = following

    if slices <= most:
        settle(source, 0, threads)
        return
    # Many groups in memory go one to a thread, so that finishing them is shared too.
    side_by_side = 1
    if source.in_memory and not source.on_device and slices >= 2 * most * threads:
        side_by_side = min(threads, request.memory // (4 * reduction.memory))

    def work(groups: Iterator[tuple[int, Box]]) -> None:
        for _, box in groups:
            first = int(np.ravel_multi_index([part.start for part in box], source.shape))
            settle(source.crop(box), first, threads // side_by_side)

    share(boxes(source.shape, most), work, side_by_side)
