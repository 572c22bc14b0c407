"""The executor for one process. The number of threads never changes a bit of a result."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from ogive.core.block import block_bytes
from ogive.core.boxes import Box, boxes
from ogive.core.claims import Claims
from ogive.core.pool import default_threads, share
from ogive.core.spans import observations_at_once
from ogive.executors import driver
from ogive.executors.driver import Advance, Executor
from ogive.executors.tallies import MergeTree
from ogive.inputs.source import Chunking, Piece, Source, slice_range
from ogive.stats.accumulators.base import Put
from ogive.stats.plan import Plan, PlanOutput, Tally
from ogive.stats.planner import Strategy
from ogive.stats.request import Request

_VALUES_PER_TALLY = 2048
"""A piece has this many values for each slice, to repay making and merging its tally."""
_VALUES_PER_PAIR = 32
"""The same for each pair of slices, if the tally compares them."""
_ACCOMPANIED_BLOCK = 1 << 19
"""The most values in a block with weights or labels, whose copies then fit the scratch buffers."""
_PARTS = 4
"""The least pieces in a batch if their bounds affect rounding, and so cannot follow the threads."""
_BUFFERS = 1 << 20
"""About what a thread needs beside its tallies: tiles, a page of keys and a read buffer."""


class Job(NamedTuple):
    slices: slice
    source: Source
    """The source of these slices alone."""
    plans: list[Plan[Any]]
    threads: int


class ThreadExecutor(Executor[Job]):
    def schedule(self, strategy: Strategy, complete: Callable[[list[Job]], None]) -> None:
        """A thread completes one range of slices before it starts another, to bound memory."""
        source = self.source.rejoined() if strategy.together else self.source
        slices, most = strategy.reduction.slices, strategy.slices_at_once
        threads = self.request.threads or default_threads()
        if slices <= most:
            complete([Job(slice(0, slices), source, strategy.plans_for(slices, source), threads)])
            return
        # With many ranges in memory, each thread takes its own, so that finishing is parallel too.
        at_once = 1
        if source.in_memory and not source.on_device and slices >= 2 * most * threads:
            at_once = min(threads, self.request.memory // (4 * strategy.reduction.memory))

        def job(box: Box) -> Job:
            cropped = source.crop(box)
            plans = strategy.plans_for(math.prod(cropped.shape), cropped)
            return Job(slice_range(box, source.shape), cropped, plans, threads // at_once)

        def work(ranges: Iterator[tuple[int, Box]]) -> None:
            for _, box in ranges:
                complete([job(box)])

        share(boxes(source.shape, most), work, at_once)

    def run_pass(self, jobs: list[Job], put: Put) -> list[Job]:
        (job,), following = jobs, []
        for outcome in driver.finish(job.plans, self._tallies(job)):
            if isinstance(outcome, PlanOutput):
                put(job.slices, outcome)
            else:
                following.append(outcome)
        return [job._replace(plans=following)] if following else []

    def _tallies(self, job: Job) -> list[Any]:
        return scan(job.plans, job.source, self.request, threads=job.threads, advance=self.advance)


def chunking_for(plans: Sequence[Plan[Any]], source: Source, request: Request) -> Chunking:
    block = block_bytes(request.memory) // source.dtype.itemsize
    whole = any(plan.whole for plan in plans)
    if source.on_device:
        copied = request.memory // 8 // source.dtype.itemsize
        block = copied if any(plan.copies for plan in plans) else 1 << 62
        return Chunking(block, block, whole)
    if source.weighted or source.grouped or source.equal_samples:
        block = min(block, _ACCOMPANIED_BLOCK)
    if any(plan.together for plan in plans):
        slices = math.prod(source.shape)
        block = max(block, slices * observations_at_once(slices))
        piece = max(block, _VALUES_PER_TALLY * slices, _VALUES_PER_PAIR * slices**2)
        return Chunking(block, piece, whole, _PARTS)
    if any(plan.ordered for plan in plans):
        usual = _VALUES_PER_TALLY * math.prod(source.shape) * len(source.groups or [None])
        piece = max(block, *(plan.least_piece or usual for plan in plans if plan.ordered))
        return Chunking(block, piece, whole, _PARTS)
    return Chunking(block, block, whole, request.threads or default_threads(), exact=True)


def scan(
    plans: Sequence[Plan[Any]],
    source: Source,
    request: Request,
    *,
    chunking: Chunking | None = None,
    threads: int | None = None,
    advance: Advance = driver.no_progress,
) -> list[Any]:
    """Return the tallies of one pass, on as many threads as are of use and fit in memory."""
    if not source.together and any(plan.together for plan in plans):
        source = source.rejoined()
    chunking = chunking or chunking_for(plans, source, request)
    threads = threads or request.threads or default_threads()
    each = sum(plan.footprint for plan in plans) + source.thread_bytes + _BUFFERS
    useful = -(-source.size // chunking.piece) if source.in_memory else threads
    alone = source.on_device or (source.in_memory and any(plan.threaded for plan in plans))
    workers = 1 if alone else max(1, min(threads, useful, request.memory // (2 * each)))
    return scan_pieces(plans, source, chunking, workers, advance)


def scan_pieces(
    plans: Sequence[Plan[Any]],
    source: Source,
    chunking: Chunking,
    threads: int,
    advance: Advance,
) -> list[Any]:
    """Return each plan's tally of the source. Each block is read once, for all of them.

    A plan whose merge is exact has one tally for each thread, and any other one for each piece.
    """
    # Several plans instead take small blocks in turn, while those are in the cache.
    if len(plans) == 1 and (whole := source.as_block()) is not None:
        tally = plans[0].scan_whole(whole, Claims(chunking.piece, threads, advance))
        if tally is not None:
            return [tally]
    trees = {plan: MergeTree() for plan in plans if plan.ordered}
    per_thread: list[dict[Plan[Any], Tally]] = [{} for _ in range(threads)]
    idle: list[dict[Plan[Any], Tally]] = []
    done = 0

    def work(pieces: Iterator[tuple[int, Piece]]) -> None:
        own = idle.pop()
        for index, piece in pieces:
            own |= {plan: plan.start() for plan in plans if plan not in own}
            for block in piece.blocks:
                first, last = plans[0], plans[-1]
                both = first is not last and last.scan_beside(own[last], own[first], block)
                for plan in plans[1:-1] if both else plans:
                    plan.scan(own[plan], block)
                del block  # The next image can then be decoded into the same, warm, memory.
            for plan, tree in trees.items():
                tree.add(done + index, own.pop(plan))
            advance(piece.nbytes)

    with closing(source.rounds(chunking)) as rounds:
        for pieces in rounds:
            idle[:] = per_thread
            count = len(pieces) if isinstance(pieces, list) else threads
            share(pieces, work, min(threads, count))
            done += count
    source.passed()
    tallies = []
    for plan in plans:
        parts = trees[plan].roots() if plan.ordered else [own[plan] for own in per_thread if own]
        tallies.append(parts[0] if parts else plan.start())
        for part in parts[1:]:
            tallies[-1].merge(part)
    return tallies
