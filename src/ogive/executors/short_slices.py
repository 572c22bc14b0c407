"""The executor for one ordered plan of one pass, over very many short slices of an array.

Each thread takes a range of slices at a time, as in `threads.py`. But cutting a range into blocks
takes a third as long as summing it, and holds the GIL. Ranges of one shape are cut alike, so only
the first is cut, and its blocks are shifted through the array's memory to give those of the others.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ogive.core.block import Block, block_bytes
from ogive.core.boxes import Box, boxes, shape_of
from ogive.core.pool import default_threads, share
from ogive.executors.driver import Executor
from ogive.executors.threads import chunking_for
from ogive.inputs.arrays import Arrays
from ogive.inputs.source import Source
from ogive.stats.accumulators.base import Put
from ogive.stats.plan import Plan, PlanOutput
from ogive.stats.planner import Strategy

_MANY = 1 << 13
"""The planner divides more slices than this into ranges."""
_SHORT = 1 << 10
"""A range of slices that are no longer than this is one piece, and so has one tally."""


def suits(source: Source) -> bool:
    slices = math.prod(source.shape)
    if not (slices > _MANY and source.size <= _SHORT * slices and type(source) is Arrays):
        return False
    if not source.one_array or source.equal_samples:
        return False
    return source.spans[0].is_bare and source.spans[0].values.flags.c_contiguous


class _Pattern(NamedTuple):
    """What the ranges of one shape have in common."""

    plan: Plan[Any]
    blocks: list[tuple[int, Block]] | None
    """The first one's blocks, with their bytes from its start; None if they are not all views."""


class _Range(NamedTuple):
    box: Box
    slices: slice
    start: int
    """The byte of the array at which it starts."""
    pattern: _Pattern


class ShortSliceExecutor(Executor[_Range]):
    source: Arrays

    def schedule(self, strategy: Strategy, complete: Callable[[list[_Range]], None]) -> None:
        source, request, span = self.source, self.request, self.source.unsimplified[0]
        strides = list(compress(span.values.strides, span.kept))
        patterns: dict[tuple[int, ...], _Pattern] = {}
        ranges, first = [], 0
        for box in boxes(source.shape, strategy.slices_at_once):
            start = sum(part.start * stride for part, stride in zip(box, strides, strict=True))
            if (shape := shape_of(box)) not in patterns:
                (plan,) = strategy.plans_for(math.prod(shape), source.crop(box))
                patterns[shape] = _Pattern(plan, self._views(self._cut(box, plan), start))
            stop = first + math.prod(shape)
            ranges.append(_Range(box, slice(first, stop), start, patterns[shape]))
            first = stop
        fitting = request.memory // (4 * strategy.reduction.memory)
        useful = min(len(ranges), -(-source.nbytes // block_bytes(request.memory)))
        self._threads = min(request.threads or default_threads(), fitting, useful)
        complete(ranges)

    def run_pass(self, jobs: list[_Range], put: Put) -> list[_Range]:
        slice_bytes = self.source.nbytes // math.prod(self.source.shape)

        def work(ranges: Iterator[tuple[int, _Range]]) -> None:
            for _, each in ranges:
                put(each.slices, self._measure(each))
                self.advance((each.slices.stop - each.slices.start) * slice_bytes)

        share(jobs, work, self._threads)
        return []

    def _measure(self, each: _Range) -> PlanOutput:
        plan, views = each.pattern
        tally = plan.start()
        for block in self._shifted(views, each.start) if views else self._cut(each.box, plan):
            plan.scan(tally, block)
        output = plan.finish(tally)
        assert isinstance(output, PlanOutput)
        return output

    def _cut(self, box: Box, plan: Plan[Any]) -> Iterable[Block]:
        """Return the blocks of a range, which are those that `ThreadExecutor` would scan."""
        cropped = self.source.crop(box)
        (piece,) = cropped.pieces(chunking_for([plan], cropped, self.request))
        blocks: Iterable[Block] = piece.blocks
        return blocks

    def _views(self, blocks: Iterable[Block], start: int) -> list[tuple[int, Block]] | None:
        memory, found = self.source.spans[0].values, []
        for block in blocks:
            if not np.may_share_memory(block.values, memory):
                return None
            found.append((block.values.ctypes.data - memory.ctypes.data - start, block))
        return found

    def _shifted(self, views: list[tuple[int, Block]], start: int) -> Iterator[Block]:
        memory = self.source.spans[0].values
        for offset, block in views:
            like = block.values
            values = np.ndarray(like.shape, like.dtype, memory, start + offset, like.strides)
            yield block.replace(values=values)
