"""One pass on the thread pool. The number of threads never changes a bit of its tallies."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

from ogive.core.pool import share
from ogive.inputs.source import Chunking, Piece, Source
from ogive.stats.plan import Plan, Tally


class Tree:
    """Merges numbered tallies pairwise, as they arrive, in a tree that their numbers fix."""

    def __init__(self, waiting: dict[tuple[int, int], Tally] | None = None) -> None:
        """`waiting` has tallies by level and number."""
        self._waiting = waiting or {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self._waiting,)

    def add(self, index: int, tally: Tally, level: int = 0) -> None:
        while True:
            with self._lock:
                sibling = self._waiting.pop((level, index ^ 1), None)
                if sibling is None:
                    self._waiting[level, index] = tally
                    return
            tally, right = (sibling, tally) if index & 1 else (tally, sibling)
            tally.merge(right)
            level, index = level + 1, index >> 1

    def merge(self, other: "Tree") -> None:
        for (level, index), tally in other._waiting.items():
            self.add(index, tally, level)

    def total(self) -> Tally:
        """Return the tally of all, of which there are some, once they have arrived."""
        total, *rest = self.roots()
        for root in rest:
            total.merge(root)
        return total

    def roots(self) -> list[Tally]:
        """Return what is left once all have arrived, smallest first."""
        return [self._waiting[place] for place in sorted(self._waiting)]


def run_pass(
    plans: Sequence[Plan[Any]],
    source: Source,
    chunking: Chunking,
    threads: int,
    advance: Callable[[int], None],
) -> list[Any]:
    """Return each plan's tally of the source. Each block is read once, for all of them.

    A plan whose merge is exact has one tally for each thread, and any other one for each piece.
    """
    trees = {plan: Tree() for plan in plans if plan.ordered}
    shares: list[dict[Plan[Any], Tally]] = [{} for _ in range(threads)]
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
            idle[:] = shares
            count = len(pieces) if isinstance(pieces, list) else threads
            share(pieces, work, min(threads, count))
            done += count
    source.passed()
    tallies = []
    for plan in plans:
        parts = trees[plan].roots() if plan.ordered else [own[plan] for own in shares if own]
        tallies.append(parts[0] if parts else plan.start())
        for part in parts[1:]:
            tallies[-1].merge(part)
    return tallies
