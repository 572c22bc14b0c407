"""The account of data that is seen once: behind a `Meter`, and behind a one-shot stream.

All of it is one `Book`, which a change replaces in a single step, so a change that fails or is
interrupted has not happened.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ogive.core import dtypes
from ogive.core.axes import Axes
from ogive.core.errors import DataError, DTypeError
from ogive.kernels.coding import coding
from ogive.kernels.tables import COUNT
from ogive.measure import engine
from ogive.measure.metering.counters import KeptCodes
from ogive.measure.metering.keepers import Keeper, KeptBins, KeptMoments, KeptTails, KeptValues
from ogive.measure.metering.saved import require
from ogive.measure.request import Request
from ogive.measure.results import Results, nan_error
from ogive.runners.intake import Entries, Form, Intake, Masks, finer, pooled
from ogive.runners.retained import Retained
from ogive.runners.source import Cutting, Source, unlike_shapes
from ogive.runners.store import Budget, Mark, Store
from ogive.runners.tensors import pool
from ogive.stats.coded import Coded, Exact, Rounded
from ogive.stats.plan import Findings, Question
from ogive.stats.tail import Tail, tail_depths

DISK = "8GiB"
_NOT_WORTH_SAVING = 4 << 20
_LONGEST_WHOLE = 1 << 24
"""The most values of a slice that are put in one block."""
_INSTEAD = (
    "give a Meter max_count=n (exact; it keeps only the tails) or rtol=r (bounded), or more disk"
)


def budget_of(request: Request, disk: int, folder: str | None) -> Budget:
    """Retained values get half the memory, and the passes over them the rest."""
    return Budget(request.memory // 2, disk, folder)


class Book(NamedTuple):
    intake: Intake
    keepers: tuple[Keeper, ...]
    """The first counts the values, and the last finds the quantiles."""
    allowed: float
    """At least how many more values each slice may take, not counting those staged."""
    staged: int = 0
    """The columns of the intake's stage that the keepers have yet to see."""


def _compacted(book: Book) -> Book:
    """Changes compact first: a thread that an interrupt leaves running then reads only old data."""
    last = book.keepers[-1].compacted()
    return book if last is book.keepers[-1] else book._replace(keepers=(*book.keepers[:-1], last))


class Ledger:
    def __init__(
        self,
        request: Request,
        axes: Axes,
        budget: Budget,
        rtol: float = 0,
        max_count: int | None = None,
        advice: str = _INSTEAD,
    ) -> None:
        """`advice` says what to do when exact quantiles run out of room."""
        self.request, self.axes, self.rtol, self.max_count = request, axes, rtol, max_count
        self._budget, self._advice = budget, advice
        self.book: Book | None = None

    @property
    def stores(self) -> list[Store]:
        keepers = self.book.keepers if self.book else ()
        return [keeper.store for keeper in keepers if keeper.store]

    def add(self, entries: Entries, masks: Masks) -> None:
        """Count a batch, and keep no reference to it."""
        book = self.book
        if book is None or not (columns := book.intake.columns(entries)):
            if not any(entry.values.size for _, entry in entries):
                form = book.intake.form if book else Form.of(entries, self.axes)
                pool(entries, masks, self.axes, None)  # For its errors.
                form.holding(entries, self.axes)
                return
            book = self._suiting(entries)
            columns = 0 if book is self.book else book.intake.columns(entries)
        # Only what cannot be refused may wait in the stage.
        waits = columns and self.request.nan_policy != "raise"
        if waits and book.staged + columns <= min(book.intake.room, book.allowed):
            book.intake.stage(entries, masks, book.staged)
            self.book = Book(*book[:3], book.staged + columns)
            return
        if book.staged and (waits or book.allowed < math.inf):
            with self._undoing(book):
                self.book = self._flushed(book, True)
            return self.add(entries, masks)
        with self._undoing(book):
            batch, cutting = book.intake.cut(entries, masks, partial(self._cutting, book))
            self.book = self._plus(book, batch, cutting, True)

    def _suiting(self, entries: Entries) -> Book:
        """Return the book, or a new one, in a form that holds the arrays."""
        if self.book is None:
            return self._blank(Form.of(entries, self.axes))
        form = self.book.intake.form.holding(entries, self.axes)
        return self._widened(self.book, form, "this batch")

    def _widened(self, book: Book, form: Form, name: str) -> Book:
        old = book.intake.form
        if form.dtype is old.dtype:
            return book
        self._check_convertible(old, form, name)
        blank = self._blank(form)
        return blank._replace(keepers=(blank.keepers[0].plus(self.settled(book)[0].tally()),))

    def _check_convertible(self, old: Form, new: Form, name: str) -> None:
        """Raise unless what was kept of one dtype serves for a wider one, as moments do."""
        biases = {coding(form.dtype, self.request.absolute).bias for form in (old, new)}
        if len(self.request.q) or self.request.histogram or len(biases) > 1:
            raise DTypeError(
                f"{name} needs {new.dtype}, but what was kept of the {old.dtype} data cannot be "
                f"widened; convert all the data to {new.dtype}"
            )

    def _blank(self, form: Form, tails: bool | None = None) -> Book:
        """Return the book of no data. `tails` overrides the choice between them and all values."""
        request = self.request
        question = engine.question_of(Retained(form), request)
        keepers: list[Keeper]
        allowed = math.inf
        if form.dtype.itemsize <= 2 and (len(request.q) or request.histogram):
            keepers = [self._counting(Exact(question))]
        else:
            keepers = [KeptMoments(question)]
            if request.histogram:
                keepers.append(KeptBins(question))
            if len(request.q):
                keepers.append(self._ranking(question, tails))
                allowed = self.max_count or allowed
        tallies = sum(keeper.plan.footprint for keeper in keepers)
        stage = request.memory // (16 * self._budget.meters)
        intake = Intake(form, self.axes, request.nodata, stage, tallies)
        return Book(intake, tuple(keepers), allowed)

    def _ranking(self, question: Question, tails: bool | None) -> Keeper:
        """Return the keeper for the quantiles of data of more than 16 bits."""
        if self.rtol:
            return self._counting(Rounded(question, self.rtol))
        if self.max_count is None:
            return KeptValues(question, Store(self._budget, self._advice))
        tail = Tail(question, self.max_count)
        needed = tail.nbytes * self._budget.meters
        if needed <= self.request.memory if tails is None else tails:
            return KeptTails(tail)
        advice = (
            f"give memory={needed:_} for the tails of max_count={self.max_count:_}, "
            "or rtol=r (bounded) in its place, or more disk"
        )
        return KeptValues(question, Store(self._budget, advice))

    def _counting(self, coded: Coded) -> Keeper:
        """Return the keeper of counters, which never refuses data for want of room."""
        question, meters, most_held = coded.question, self._budget.meters, math.inf
        if self.max_count and len(question.q):
            # It stays exact past max_count, so it cannot drop all but the tails. While there is
            # disk, it does keep to the memory that those of float32 would take.
            keys = question.slices * sum(tail_depths(question.q, self.max_count).values())
            most_held = max(4 * keys, _NOT_WORTH_SAVING // meters)
        spare = min(_NOT_WORTH_SAVING, self.request.memory // (32 * meters))
        return KeptCodes(coded, Store(self._budget, None, most_held), self.request, spare)

    def _cutting(self, book: Book, batch: Source) -> Cutting:
        plans = [keeper.plan for keeper in book.keepers]
        cutting = finer(engine.cutting_for(plans, batch, self.request), batch)
        last, slices = book.keepers[-1], book.intake.slices
        if isinstance(last, KeptCodes) and not (last.dense or batch.resident):
            # Blocks across many slices would have too few values of each to count them at once.
            enough, length = last.coded.worth_counting, batch.size // slices
            if cutting.block // slices < enough <= length <= _LONGEST_WHOLE:
                return cutting._replace(whole=True)
        return cutting

    def _plus(self, book: Book, batch: Source, cutting: Cutting, lasting: bool) -> Book:
        book = _compacted(book) if lasting else book
        plans = [keeper.scanning(lasting) for keeper in book.keepers]
        tallies = engine.run(plans, batch, cutting, self.request)
        return self._with(book, tallies, batch.size // book.intake.slices)

    def _with(self, book: Book, tallies: list[Any], length: float = math.inf) -> Book:
        """Return the book with tallies, which have at most `length` values in a slice."""
        keepers = tuple(
            keeper.plus(tally) for keeper, tally in zip(book.keepers, tallies, strict=True)
        )
        if self.request.nan_policy == "raise" and keepers[0].has_nan():
            raise nan_error()
        allowed = book.allowed if book.allowed == math.inf else book.allowed - length
        if allowed < 0:  # Unless some did not count.
            assert self.max_count is not None
            allowed = self.max_count - int(keepers[0].tally().counts[COUNT].max())
            if allowed < 0:
                raise DataError(
                    f"this would bring a slice to {self.max_count - allowed:,} values, past "
                    f"max_count={self.max_count:_}; measure again with a greater max_count"
                )
        return Book(book.intake, keepers, allowed, book.staged)

    def _flushed(self, book: Book, lasting: bool) -> Book:
        if not book.staged:
            return book
        stage = book.intake.staged(book.staged)
        return self._plus(book, stage, self._cutting(book, stage), lasting)._replace(staged=0)

    def settled(self, book: Book) -> tuple[Keeper, ...]:
        """Return keepers that have seen the stage too, and change nothing."""
        return self._flushed(book, False).keepers

    def dump(self) -> dict[str, Any] | None:
        """Return all that was kept, as plain values, arrays and iterators of them."""
        if self.book is None:
            return None
        form = self.book.intake.form
        return {
            "dtype": form.dtype.name,
            "shape": form.shape,
            "kept": {keeper.name: keeper.dump() for keeper in self.settled(self.book)},
        }

    def absorb(self, dump: Mapping[str, Any]) -> None:
        """Add the dump of a ledger that was asked the same."""
        shape, kept, name = tuple(dump["shape"]), dump["kept"], "the other meter"
        require(all(type(size) is int and size > 0 for size in shape), "the shape")
        form = Form(dtypes.named(dump["dtype"]), shape, shape, len(shape) > 0)
        book = self.book or self._blank(form, KeptTails.name in kept)
        own = book.intake.form
        if own.shape != shape:
            raise unlike_shapes(name, shape, "this one", own.shape)
        common = own._replace(dtype=pooled(own.dtype, form.dtype, name))
        if form.dtype is not common.dtype:
            self._check_convertible(form, common, "this meter")
        book = self._widened(book, common, name)
        if {KeptTails.name, KeptValues.name} <= {*kept, *(x.name for x in book.keepers)}:
            raise DataError(
                "one meter has the memory for the tails of max_count and the other keeps every "
                "value; give both the same memory"
            )
        with self._undoing(book):
            if book.staged and book.allowed < math.inf:
                self.book = book = self._flushed(book, True)
            book = _compacted(book)
            self.book = self._with(book, [x.read(kept[x.name]) for x in book.keepers])

    def clear(self) -> None:
        stores, self.book = self.stores, None
        for store in stores:
            store.rewind(Mark())

    def results(self, source: Source | None = None) -> Results:
        """Return the results so far, shaped for `source` if the batches came from one."""
        assert self.book is not None
        request, form = self.request, self.book.intake.form
        results, slices = Results(source or Retained(form), request), self.book.intake.slices
        keepers = self.settled(self.book)
        for keeper in keepers:
            if isinstance(keeper, KeptValues):
                ranks = replace(request, moments=False, histogram=False, memory=request.memory // 2)
                engine.fill(results, Retained(form, keeper.tally().chunks), ranks)
            elif isinstance(keeper, KeptCodes):
                keeper.fill(results, keepers[0])
            else:
                found = keeper.plan.finish(keeper.tally())
                assert isinstance(found, Findings)
                results.put(0, slices, found if request.moments else replace(found, moments=None))
        return results

    @contextmanager
    def _undoing(self, book: Book) -> Iterator[None]:
        """If a change to `book` fails, give back the storage that it took."""
        try:
            yield
        except BaseException:
            # An interrupt may come just after the change, and that must then stand.
            for keeper in (self.book or book).keepers:
                keeper.restore()
            raise
