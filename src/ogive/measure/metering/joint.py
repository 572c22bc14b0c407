"""The statistics of one meter on each of several ranks.

Each rank adds up everyone's tallies in a ledger of its own. Values that a meter keeps stay where
they are: each rank runs the further passes over its own, and their tallies are merged in turn.
Counters are exchanged packed, for as many slices at a time as `memory` allows.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, NotComputableError, OgiveError
from ogive.kernels.pages import logged
from ogive.kernels.tables import COUNT
from ogive.measure import engine
from ogive.measure.metering.counters import KeptCodes
from ogive.measure.metering.keepers import KeptTails, KeptValues
from ogive.measure.metering.ledger import Ledger
from ogive.measure.metering.meter import Meter
from ogive.measure.request import Request
from ogive.runners.counted import CodeCounts, ranges
from ogive.runners.intake import Form
from ogive.runners.ranks import Ranks
from ogive.runners.retained import Chunk, Retained
from ogive.runners.store import Budget
from ogive.stats import apart
from ogive.stats.plan import Findings
from ogive.stats.result import Stats

Dump = Mapping[str, Any]


def joint_stats(meter: Meter, ranks: Ranks) -> Stats:
    """Return the statistics of the meters of all ranks, and leave them as they are."""
    check_meter(meter)
    with meter._lock:
        own = meter._ledger
        dump = own.dump()
        settings, memories, dumps = zip(
            *ranks.gather((meter._settings(), own.request.memory, dump and _without_values(dump))),
            strict=True,
        )
        _check_alike(settings)
        total = _summed(own, dumps)
        if (book := total.book) is None:
            raise NotComputableError("no rank's meter has seen any values; call update first")
        last = book.keepers[-1]
        if not isinstance(last, KeptValues | KeptTails | KeptCodes):
            return total.results().stats()
        total.book = book._replace(keepers=book.keepers[:-1])
        results, slices = total.results(), book.intake.slices
        # Every rank holds the tallies of all, and all must take the slices in the same groups.
        memory = min(memories) // (2 * len(dumps))
        if isinstance(last, KeptCodes):
            mine = own.settled(own.book)[-1] if own.book else last
            assert isinstance(mine, KeptCodes)
            # A message is copied several times on its way.
            for some in ranges(range(slices), max(1, memory // (32 * last.coded.packed_bytes))):
                everyones = last.plus(ranks.merged(CodeCounts(packed=mine.packed(some))))
                everyones.fill(results, book.keepers[0], some)
            return results.stats()
        length = int(book.keepers[0].tally().counts[COUNT].max())
        passes = _Passes(ranks, own.request, length, memory)
        if isinstance(last, KeptTails):
            results.put(0, slices, passes.over_tails(last, dump and dump["kept"][last.name]))
        else:
            chunks = own.settled(own.book)[-1].tally().chunks if own.book else []
            for group, found in passes.over(book.intake.form.dtype, slices, chunks):
                results.put(group.start, group.stop - group.start, found)
        return results.stats()


def check_meter(meter: object) -> None:
    if not isinstance(meter, Meter):
        raise ArgumentTypeError(
            f"meter must be an og.Meter, not a {type(meter).__name__}; "
            "give each rank's data to its own with update"
        )


def _without_values(dump: Dump) -> Dump:
    kept = dict(dump["kept"])
    if KeptValues.name in kept:
        kept[KeptValues.name] = {"chunks": []}
    if KeptCodes.name in kept:
        kept[KeptCodes.name] = {"chunks": [], "packed": []}
    if tails := kept.get(KeptTails.name):
        kept[KeptTails.name] = tails | {"sizes": tails["sizes"] * 0, "keys": tails["keys"][:0]}
    return {**dump, "kept": kept}


def _check_alike(settings: Sequence[Dump]) -> None:
    for rank, each in enumerate(settings):
        for key, first in settings[0].items():
            if each[key] != first and (first == first or each[key] == each[key]):  # Not both NaN.
                raise ArgumentError(
                    f"rank {rank} has {key}={each[key]!r}, but rank 0 has {key}={first!r}; "
                    "make every rank's meter with the same settings"
                )


def _summed(like: Ledger, dumps: Sequence[Dump | None]) -> Ledger:
    total = Ledger(like.request, like.axes, Budget(0, 0, None), like.rtol, like.max_count)
    for rank, dump in enumerate(dumps):
        try:
            if dump:
                total.absorb(dump)
        except OgiveError as error:
            raise type(error)(f"adding rank {rank}'s meter to those before it: {error}") from None
    return total


class _Passes:
    def __init__(self, ranks: Ranks, request: Request, length: int, memory: int) -> None:
        """`length` is the most values in a slice, and `memory` the bytes for one rank's tally."""
        self._ranks, self._length, self._memory = ranks, length, memory
        self._request = replace(request, moments=False, histogram=False)

    def over(
        self, dtype: dtypes.DType, slices: int, chunks: Sequence[Chunk], wanted: Array | None = None
    ) -> Iterator[tuple[slice, Findings]]:
        """Yield the quantiles of each group of slices, or the keys at `wanted[slice, i]`."""
        source = Retained(Form(dtype, (slices,), (slices,)), chunks)
        request = self._request if wanted is None else replace(self._request, absolute=False)
        question = engine.question_of(source, request)._replace(length=self._length)
        most = math.ceil(self._memory / apart.bytes_per_slice(question))
        for first in range(0, slices, most):
            group = slice(first, min(first + most, slices))
            part, asked = source.crop((group,)), question._replace(slices=group.stop - first)
            outcome: Any = apart.counting(asked, None if wanted is None else wanted[group])
            while not isinstance(outcome, Findings):
                cutting = engine.cutting_for([outcome], part, request)
                (tally,) = engine.run([outcome], part, cutting, request)
                outcome = outcome.finish(self._ranks.merged(tally))
            yield group, outcome

    def over_tails(self, keeper: KeptTails, own: Dump | None) -> Findings:
        """Return the quantiles, given everyone's counts and bounds and this rank's dump."""
        tails = apart.TailsApart(keeper.plan, self._total, self._search)
        tails.merge(keeper.tally())  # type: ignore[arg-type]
        if own:
            tails.lend([logged(own["keys"], own["sizes"])])
        return keeper.plan.finish(tails)

    def _total(self, counts: Array) -> Array:
        total: Array = np.sum(self._ranks.gather(counts), axis=0)
        return total

    def _search(self, keys: list[Array], wanted: Array) -> Array:
        chunks = [Chunk(i, each[None], None, None) for i, each in enumerate(keys) if len(each)]
        found = np.empty_like(wanted)
        for group, findings in self.over(dtypes.of(keys[0].dtype), len(keys), chunks, wanted):
            found[group] = findings.answers
        return found
