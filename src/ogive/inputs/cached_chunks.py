"""Reusing the chunking of one batch for the next, if that has the same shape.

A long batch evicts Python's own code from the caches, and working out the chunks again would then
take a tenth as long as the scan.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.inputs.source import Chunking, Piece, Source


class _Cut(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    block: Block
    """The block without its values, so that it keeps no batch alive."""


class CachedChunks(Source):
    in_memory = True

    def __init__(self, pieces: list[tuple[int, list[_Cut]]], like: Source) -> None:
        self._pieces = pieces
        self.dtype, self.shape, self.size = like.dtype, like.shape, like.size
        self._values: Array | None = None

    @classmethod
    def learned(cls, source: Source, values: Array, chunking: Chunking) -> Self | None:
        """Return the cuts of a `source` of contiguous `values`, unless some block is a copy."""
        pieces, start = [], values.ctypes.data
        for piece in source.pieces(chunking):
            cuts = []
            for block in piece.blocks:
                part = block.values
                if not 0 <= (offset := part.ctypes.data - start) < values.nbytes:
                    return None
                cuts.append(
                    _Cut(offset, part.shape, part.strides, block.replace(values=np.empty(0)))
                )
            pieces.append((piece.nbytes, cuts))
        return cls(pieces, source)

    def of(self, values: Array) -> "CachedChunks":
        other = CachedChunks(self._pieces, self)
        other._values = values
        return other

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        return (Piece(nbytes, map(self._block, cuts)) for nbytes, cuts in self._pieces)

    def _block(self, cut: _Cut) -> Block:
        values = np.ndarray(cut.shape, self.dtype.storage, self._values, cut.offset, cut.strides)
        return cut.block.replace(values=values)
