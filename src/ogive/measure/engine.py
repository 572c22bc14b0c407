"""Measuring a source: group after group of slices, pass after pass, until every plan is done."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ogive.core.boxes import Box, boxes
from ogive.core.pool import default_threads, share
from ogive.measure import strategy
from ogive.measure.progress import Progress
from ogive.measure.request import Request
from ogive.measure.results import Results
from ogive.runners.source import Cutting, Restart, Source
from ogive.runners.threads import run_pass
from ogive.stats.plan import Findings, Plan, Question

_VALUES_PER_TALLY = 2048
"""A piece has this many values for each slice, to repay making and merging its tally."""
_PARTS = 4
"""The least pieces in a batch where their edges change the rounding, so cannot follow threads."""
_BUFFERS = 1 << 20
"""About what a thread needs beside its tallies: tiles, a page of keys and a read buffer."""


def measure(source: Source, request: Request, filler: Callable[..., None] | None = None) -> Results:
    kind = Results
    if source.resident and not request.moments:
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


def question_of(source: Source, request: Request) -> Question:
    """Return what is asked of all the slices, of which there are some."""
    slices = math.prod(source.shape)
    return Question(
        *(source.dtype, request.absolute, slices, source.size // slices),
        *(request.ascending, request.method, request.nan_policy == "propagate"),
        moments=request.moments,
        histogram=request.histogram,
        memory=strategy.share_of(request.memory, source),
        verify=not source.in_memory,
    )


def cutting_for(plans: Sequence[Plan[Any]], source: Source, request: Request) -> Cutting:
    block = strategy.block_bytes(request.memory) // source.dtype.itemsize
    whole = any(plan.whole for plan in plans)
    if source.resident:
        copied = request.memory // 8 // source.dtype.itemsize
        block = copied if any(plan.copies for plan in plans) else 1 << 62
        return Cutting(block, block, whole)
    if any(plan.ordered for plan in plans):
        return Cutting(
            block, max(block, _VALUES_PER_TALLY * math.prod(source.shape)), whole, _PARTS
        )
    return Cutting(block, block, whole, request.threads or default_threads())


def _unseen(nbytes: int) -> None:
    """Show no progress."""


def run(
    plans: Sequence[Plan[Any]],
    source: Source,
    cutting: Cutting,
    request: Request,
    threads: int | None = None,
    advance: Callable[[int], None] = _unseen,
) -> list[Any]:
    """Return the tallies of one pass, on as many threads as are of use and fit in memory."""
    threads = threads or request.threads or default_threads()
    each = sum(plan.footprint for plan in plans) + _BUFFERS
    useful = -(-source.size // cutting.piece) if source.in_memory else threads
    workers = 1 if source.resident else max(1, min(threads, useful, request.memory // (2 * each)))
    return run_pass(plans, source, cutting, workers, advance)


def fill(
    results: Results, source: Source, request: Request, advance: Callable[[int], None] = _unseen
) -> None:
    """Put into `results` what `request` asks of the source."""
    slices = math.prod(source.shape)
    if not slices or not (request.moments or len(request.q)):
        return
    question = question_of(source, request)
    makers, most = strategy.choose(question, source)
    threads = request.threads or default_threads()

    def settle(group: Source, first: int, threads: int) -> None:
        own = question._replace(slices=math.prod(group.shape))
        plans = [make(own, group) for make in makers]
        while plans:
            cutting = cutting_for(plans, group, request)
            tallies = run(plans, group, cutting, request, threads, advance)
            following: list[Plan[Any]] = []
            for plan in plans:
                outcome = plan.finish(tallies.pop(0))
                if isinstance(outcome, Findings):
                    results.put(first, own.slices, outcome)
                else:
                    following.append(outcome)
            plans = following

    if slices <= most:
        settle(source, 0, threads)
        return
    # Many groups in memory go one to a thread, so that finishing them is shared too.
    side_by_side = 1
    if source.in_memory and not source.resident and slices >= 2 * most * threads:
        side_by_side = min(threads, request.memory // (4 * question.memory))

    def work(groups: Iterator[tuple[int, Box]]) -> None:
        for _, box in groups:
            first = int(np.ravel_multi_index([part.start for part in box], source.shape))
            settle(source.crop(box), first, threads // side_by_side)

    share(boxes(source.shape, most), work, side_by_side)
