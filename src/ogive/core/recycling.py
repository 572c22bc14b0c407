"""Memory for outputs, used again once its last reference is gone: fresh pages are slow."""

from collections import deque
from contextlib import suppress

import numpy as np

from ogive.core.dtypes import Array

_SMALL = 64 << 10
"""Below this the allocator does as well."""
_ALIGNMENT = 64


class Recycler:
    """Keeps the last few blocks that were dropped, up to `limit` bytes.

    It takes no lock, since a block may come back from a finaliser on any thread at any moment.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._spare: deque[Array] = deque(maxlen=12)

    def take(self, nbytes: int) -> Array:
        """Return `nbytes` bytes that start on a cache line, and that nothing else refers to."""
        if nbytes < _SMALL:
            return np.empty(nbytes, np.uint8)
        with suppress(IndexError):
            for _ in range(len(self._spare)):
                block = self._spare.pop()
                if nbytes <= len(block) - _ALIGNMENT <= 2 * nbytes:
                    return np.asarray(_Loan(self, block, nbytes))
                self._spare.appendleft(block)
        # Sizes are rounded up by at most an eighth, so that ragged batches find one that fits.
        step = 1 << nbytes.bit_length() - 4
        block = np.empty(-(-nbytes // step) * step + _ALIGNMENT, np.uint8)
        return np.asarray(_Loan(self, block, nbytes))

    def give_back(self, block: Array) -> None:
        self._spare.append(block)
        with suppress(IndexError):
            while sum(map(len, self._spare.copy())) > self._limit:
                self._spare.popleft()


class _Loan:
    """The base of every view and tensor of a block, which therefore outlives them all."""

    def __init__(self, lender: Recycler, block: Array, nbytes: int) -> None:
        self._lender, self._block = lender, block
        address = block.ctypes.data
        self.__array_interface__ = {
            "version": 3,
            "shape": (nbytes,),
            "typestr": "|u1",
            "data": (address + -address % _ALIGNMENT, False),
        }

    def __del__(self) -> None:
        with suppress(Exception):  # The interpreter may be shutting down.
            self._lender.give_back(self._block)
