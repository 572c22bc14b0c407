"""Scanning one large array in few, long pieces, for plans whose tallies merge exactly."""

from collections.abc import Iterator
from typing import TypeVar

from ogive.core.block import Block
from ogive.core.claims import Claims
from ogive.core.pool import share
from ogive.kernels.shared_blocks import has_long_runs
from ogive.stats.plan import Plan, Tally

T = TypeVar("T", bound=Tally)
_LONGEST = 16
"""A piece is at most so many of the usual ones, so that Ctrl-C is still noticed soon."""


class LongPieces(Plan[T]):
    """A plan that shares one array among threads by guided self-scheduling.

    Python holds the GIL between pieces, so these start long. They then shrink, so that all the
    threads finish together.
    """

    def scan_whole(self, block: Block, claims: Claims) -> T | None:
        outer, kept, inner = block.values.shape
        least = claims.piece // (outer * kept)
        if not (0 < least < inner and has_long_runs(block.cut((..., slice(least))))):
            return None

        def pieces() -> Iterator[Block]:
            start = 0
            while start < inner:
                length = min(max((inner - start) // (2 * claims.threads), least), _LONGEST * least)
                yield block.cut((..., slice(start, start + length)))
                start += length

        def work(own: Iterator[tuple[int, Block]]) -> T:
            tally = self.start()
            for _, piece in own:
                self.scan(tally, piece)
                claims.advance(piece.values.nbytes)
            return tally

        total, *others = share(pieces(), work, claims.threads)
        for other in others:
            total.merge(other)
        return total
