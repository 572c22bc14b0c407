"""The shortcut for the quantiles and moments of a whole array.

Selecting among 10,000 values takes only microseconds, as does checking a call's options.
So all that does not depend on the values is prepared once for each request and dtype. A long array
empties the caches, and planning would then hold the GIL for a twentieth of the call.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block, block_bytes, canonical
from ogive.core.claims import Claims
from ogive.core.dtypes import Array, DType
from ogive.core.pool import default_threads
from ogive.executors.driver import no_progress
from ogive.kernels import brackets, shared_blocks
from ogive.kernels.coding import key_dtype
from ogive.kernels.one_run import RunSelection, keys_needed
from ogive.kernels.tables import COUNT
from ogive.stats.fields import result_type
from ogive.stats.plan import PlanOutput, Reduction
from ogive.stats.planner import table_bytes
from ogive.stats.plans.bracket import Bracket, sample_size
from ogive.stats.plans.choice import MOST_BRACKETS, SMALL, bracket_bytes
from ogive.stats.request import Request, checked_request, is_immutable
from ogive.stats.statistics.base import decoded

MOST_COPIED = 1 << 15
"""The most values of an array that a shortcut may copy, whatever `memory` is."""
PLAIN = {dtype.storage: dtype for dtype in dtypes.ALL.values() if dtype.storage == dtype.numpy}
"""The dtypes of NumPy that kernels read as they are."""
_MOST_CACHED_LEVELS = 128
"""A selector has about 100 bytes of tables for each level, which a cache would keep alive."""
_OPTIONS = "method", "nan_policy", "absolute", "memory", "threads"


class Selector:
    """Finds the quantiles that one request asks of arrays of one dtype. Threads may share it."""

    def __init__(self, request: Request, dtype: DType) -> None:
        self._request, self._dtype = request, dtype
        absolute, picks = request.absolute, request.method.picks
        self._result = result_type(dtype, absolute, False, picks, len(request.q)).quantile.numpy
        self._word = decoded(np.empty(0, np.int64), dtype, absolute, picks).dtype
        self._select = RunSelection(
            dtype, absolute, request.method, request.ascending, self._word
        ).select
        self.fitting = table_bytes(request.memory, 0) // key_dtype(dtype).itemsize
        """How many keys fit in the memory that the planner gives to a small array's table."""

    def __call__(self, values: Array) -> Any:
        """Return the quantiles, or None if they are left to the plans, as errors are."""
        request, size = self._request, values.size
        if size <= MOST_COPIED or (values.flags.forc and keys_needed(size) <= self.fitting):
            count, found = self._select(one_run(values, self._dtype))
        elif (outcome := self._bracketed(values)) is not None:
            count, found = outcome
        else:
            return None
        if count != size and not (count and request.nan_policy == "omit"):
            if request.nan_policy != "propagate":
                return None
            found = np.full(len(request.q), np.nan)
        if request.scalar:
            return self._result.type(found.item(0))
        return (found if request.order is None else found[request.order]).astype(self._result)

    def _bracketed(self, values: Array) -> tuple[int, Array] | None:
        """Run the bracket plan, which keeps few of the keys."""
        request, dtype = self._request, self._dtype
        # The plans count narrower values, and have a better way for many quantiles.
        suits = dtype.itemsize > 2 and len(request.q) <= MOST_BRACKETS
        if not (suits and values.flags.forc):
            return None
        block = Block(values=one_run(values, dtype), dtype=dtype)
        reduction = Reduction(
            statistics=frozenset({"quantiles"}),
            dtype=dtype,
            absolute=request.absolute,
            slices=1,
            length=values.size,
            q=request.ascending,
            method=request.method,
            memory=table_bytes(request.memory, values.nbytes),
        )
        if bracket_bytes(reduction) > reduction.memory:
            return None
        sample = brackets.sample(block, request.absolute, sample_size(values.size))
        plan = Bracket(reduction, sample)
        tally = plan.scan_whole(block, _claims(values, request))
        if tally is None or not isinstance(output := plan.finish(tally), PlanOutput):
            return None
        return tally.counts.item(COUNT), output.tables["quantiles"][:, 0].view(self._word)


_cached_selector = lru_cache(maxsize=64)(Selector)


def selector(request: Request, dtype: DType) -> Selector:
    return (_cached_selector if len(request.q) <= _MOST_CACHED_LEVELS else Selector)(request, dtype)


def long_moments(values: Array, dtype: DType, request: Request) -> Array | None:
    """Return the plan's table of moments, if the array is contiguous and has several pieces."""
    if not values.flags.forc or dtype is dtypes.BOOL:
        return None
    block = Block(values=one_run(values, dtype), dtype=dtype)
    return shared_blocks.moments(block, request.absolute, _claims(values, request))


def _claims(values: Array, request: Request) -> Claims:
    """Share an array as the executor would: a thread needs a piece, and room for its buffers."""
    nbytes = block_bytes(request.memory)
    threads = min(-(-values.nbytes // nbytes), max(request.memory // SMALL, 1))
    threads = threads if threads == 1 else min(threads, request.threads or default_threads())
    return Claims(nbytes // values.itemsize, threads, no_progress)


def one_run(values: Array, dtype: DType) -> Array:
    """Return the values of a block that holds an array as one contiguous slice."""
    return canonical(values.ravel("K")[None, None], dtype)


@lru_cache(maxsize=64, typed=True)
def selector_for(dtype: np.dtype[Any], q: float, *options: Any) -> Selector:
    """Check the caller's values of `_OPTIONS`, and return the selector for an array of NumPy."""
    if not is_immutable(options):
        raise TypeError("a value that may change must not be cached")
    given: Any = dict(zip(_OPTIONS, options, strict=True))
    return selector(checked_request(q, given), PLAIN[dtype])
