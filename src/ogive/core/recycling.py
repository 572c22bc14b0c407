"""A pool of output buffers. Reusing them avoids the page faults of freshly allocated memory."""

from collections import deque
from contextlib import suppress

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.ragged import address_of

_SMALL = 64 << 10
"""Smaller requests go to NumPy, whose allocator is just as fast for them."""
_ALIGNMENT = 64


class Recycler:
    """Keeps the most recently released buffers for reuse, up to `limit` bytes in total.

    It takes no lock, because a finaliser may return a buffer on any thread at any moment.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._spare: deque[Array] = deque(maxlen=12)

    def take(self, nbytes: int) -> Array:
        """Return an unshared buffer of `nbytes` bytes, aligned to a cache line unless small."""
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
    """The base object of every view of a buffer.

    It returns the buffer once the last view is gone.
    """

    def __init__(self, lender: Recycler, block: Array, nbytes: int) -> None:
        self._lender, self._block = lender, block
        address = address_of(block)
        self.__array_interface__ = {
            "version": 3,
            "shape": (nbytes,),
            "typestr": "|u1",
            "data": (address + -address % _ALIGNMENT, False),
        }

    def __del__(self) -> None:
        with suppress(Exception):  # The interpreter may be shutting down.
            self._lender.give_back(self._block)
