"""Adding new inputs to a state in batches, and saving it from time to time."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ogive.core.errors import DataError
from ogive.core.messages import argument
from ogive.core.progress import Progress
from ogive.inputs import stored_order
from ogive.inputs.attached.forms import Matched
from ogive.inputs.depth import Depth
from ogive.inputs.files import AllSkippedError
from ogive.inputs.spec import InputSpec
from ogive.measure.growing.additions import Additions
from ogive.measure.growing.listing import Lister
from ogive.measure.growing.state import Record, State
from ogive.measure.metering.files import TooNarrowError, add_files
from ogive.measure.metering.meter import Meter
from ogive.sources.archives.outline import outline_key
from ogive.sources.catalog import Catalog
from ogive.sources.dataset import Dataset, alike, catalog_of
from ogive.sources.faults import counted, note, note_skipped, some
from ogive.sources.filesystem import name_exists
from ogive.sources.sample import Sample
from ogive.stats.accumulators.values import ValuesAccumulator

BATCH_SAMPLES = 2048
BATCH_BYTES = 1 << 28
"""A batch ends at either bound. Neither depends on time or threads, so results repeat."""
_BATCH_PARTS, _PART_BYTES = 64, 4 << 20
"""The least parts in a batch that ends by its bytes, so that many threads have work."""
SECONDS_BETWEEN_SAVES = 2.0
_WORK_PER_SAVE = 20
"""A run works this many times as long as a save took, before it saves again."""

NewState = Callable[[Catalog, Mapping[str, Any]], State]
"""Makes an empty state, given its first batch with the mask, weights and labels of that."""


class Run:
    def __init__(
        self,
        path: str,
        state: State | None,
        lister: Lister,
        companions: Mapping[str, Any],
        new_state: NewState,
        memory: int,
    ) -> None:
        """The caller holds the lock of `path`, from which it has loaded any `state`."""
        self._path, self._state, self._lister = path, state, lister
        self._companions, self._new_state, self._memory = companions, new_state, memory
        self._least: Depth | None = None
        self._owed: set[str] = set()
        """After a fresh start, the inputs of the saved state that are still to be counted."""
        self._skipped = set(_skipped_by(state.meter) if state else ())
        self._unsaved = False
        self._next_save = time.monotonic() + SECONDS_BETWEEN_SAVES

    def complete(self, check: Callable[[Catalog], None]) -> State:
        """Count all that is new, and save. `check` sees each listing before any of it is read."""
        with _each_note_once():
            while True:
                new = Additions(self._record, self._lister, self._companions)
                check(new.data.catalog)
                if key := new.outdated:
                    self._start_again(new, f"the new files change what is read of {key}")
                    continue
                try:
                    self._add(new)
                    break
                except TooNarrowError as error:
                    self._least = error.depth
                    self._start_again(new, f"the new files need {error.depth.dtype}")
        if self._state is None or self._record is None or not self._record.counted:
            raise DataError(f"all {len(self._skipped)} files were skipped as broken")
        if absent := self._absent(new):
            note(
                f"the statistics include {counted(len(absent), 'input')} of earlier runs that "
                f"these paths do not hold ({some(absent)})"
            )
        self._save()
        return self._state

    @property
    def _record(self) -> Record | None:
        return self._state.record if self._state else None

    def _absent(self, new: Additions) -> list[str]:
        """Return the inputs that were counted, but were not found in this run."""
        assert self._record is not None
        inputs, found = self._record.counted, new.data.files.keys() | new.inputs.keys()
        found |= {
            other
            for key, own in inputs.items()
            if own.beside and key in found
            for other in own.beside
        }
        return sorted(inputs.keys() - found)

    def _start_again(self, new: Additions, reason: str) -> None:
        """Forget what was counted, if all of it can be read again."""
        assert self._state is not None
        assert self._record is not None
        if absent := self._absent(new):
            raise DataError(
                f"{reason}, so all the data must be measured again, but these paths do not hold "
                f"{some(absent)}; give the paths of all the inputs, or a new state"
            )
        note(f"{reason}, so all the data is measured again")
        self._owed |= self._record.counted.keys()
        self._state.meter.reset()
        self._state = self._state._replace(record=self._record.emptied())

    def _add(self, new: Additions) -> None:
        catalog = new.data.catalog
        self._update_skipped(new)
        broken = {error.path for error in catalog.skipped}
        samples = [sample for sample in new.samples if sample.path not in broken]
        self._owed &= {key for sample in samples for key in new.keys_of(sample)}
        catalog = replace(catalog, samples=tuple(samples), skipped=())
        # The columns of tables are settled among all the new files, and not in each batch.
        pooled = catalog_of(alike(Dataset(catalog))).samples if samples else ()
        # Batches follow the order in which archives store them, so that each is swept once.
        if samples and (order := stored_order.for_pass(catalog, self._memory)):
            samples, pooled = [samples[i] for i in order], tuple(pooled[i] for i in order)
        with Progress(sum(sample.nbytes for sample in samples), None) as progress:
            for batch in _batches(samples, new):
                part = replace(catalog, samples=pooled[batch])
                self._count(new, samples[batch], part, progress.advance)
                if self._record and not self._owed and time.monotonic() >= self._next_save:
                    self._record.archives |= new.outlines
                    self._save()
        if record := self._record:
            self._remember(record.archives, new.outlines)
            self._remember(record.left_out, new.left_out)

    def _remember(self, known: dict[str, Any], found: Mapping[str, Any]) -> None:
        self._unsaved |= any(known.get(key) != value for key, value in found.items())
        known |= found

    def _update_skipped(self, new: Additions) -> None:
        """Broken files are tried again in each run. Those that have been deleted are forgotten."""
        data, before = new.data, set(self._skipped)
        found = [*(file.path for file in data.files.values()), *data.outlines] if before else []
        folders = set(map(os.path.dirname, found))
        for path in before:
            if data.catalog.in_rows and data.key(path.rpartition(":")[0]) in data.unopened:
                continue  # It is a row of a table that has been counted, and so cannot change.
            is_gone = os.path.dirname(path) in folders and not name_exists(data.found.fs, path)
            key = data.key(path)
            if (
                is_gone
                or key in data.files
                or key in new.inputs
                or outline_key(path) in data.outlines
            ):
                self._skipped.remove(path)
        for error in data.catalog.skipped:
            note_skipped(error)
            self._skipped.add(error.path)

    def _count(
        self,
        new: Additions,
        samples: Sequence[Sample],
        catalog: Catalog,
        advance: Callable[[int], None],
    ) -> None:
        """Add one batch to the meter and to the record."""
        matched = {k: Matched([own[x] for x in samples]) for k, own in new.partners.items()}
        companions = {**self._companions, **matched}
        try:
            state = self._state or self._new_state(catalog, companions)
            reducer = state.meter._reducer
            add_files(reducer, Dataset(catalog), InputSpec(**companions), advance, self._least)
        except AllSkippedError:
            self._skipped |= {sample.path for sample in samples}
            return
        self._state, self._unsaved, record = state, True, state.record
        assert record is not None
        assert reducer.state is not None
        broken = {sample.path for sample in samples}.intersection(_skipped_by(state.meter))
        self._skipped |= broken
        record.linked |= new.linked
        for sample in samples:
            if sample.path in broken:
                continue
            for key in new.keys_of(sample):
                record.counted[key] = new.inputs[key]
                record.left_out.pop(key, None)
            record.samples += 1
            record.rows += getattr(sample, "rows", 0) if catalog.tables else 0
            if sample.family:
                record.families.add(sample.family)
        self._owed -= {key for sample in samples for key in new.keys_of(sample)}
        if isinstance(reducer.state.accumulators[-1], ValuesAccumulator):
            note(_note_on_values(self._path, state.meter))

    def _save(self) -> None:
        assert self._state is not None
        reducer, skipped = self._state.meter._reducer, tuple(sorted(self._skipped))
        if reducer.files and (self._unsaved or reducer.files.skipped != skipped):
            reducer.files, start = reducer.files._replace(skipped=skipped), time.monotonic()
            self._state.save(self._path)
            self._unsaved, now = False, time.monotonic()
            self._next_save = now + max(SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * (now - start))


def _skipped_by(meter: Meter) -> tuple[str, ...]:
    return meter._reducer.files.skipped if meter._reducer.files else ()


def _note_on_values(path: str, meter: Meter) -> str:
    assert meter._reducer.state is not None
    schema = meter._reducer.state.schema
    if schema.weighted:
        return f"exact quantiles with weights keep every value and its weight in {path}"
    start = f"exact quantiles of {schema.dtype} data keep every value in {path}"
    if meter._reducer.retention.max_count:
        return (
            start
            + ", as the tails of "
            + argument("max_count")
            + " need more "
            + argument("memory")
        )
    return start + "; " + argument("rtol") + " or " + argument("max_count") + " bounds a new state"


def _batches(samples: Sequence[Sample], new: Additions) -> Iterator[slice]:
    """Divide samples into batches, so that all the samples of an input are in one."""
    last = {key: index for index, sample in enumerate(samples) for key in new.keys_of(sample)}
    start = end = nbytes = parts = 0
    for index, sample in enumerate(samples):
        end = max(end, *(last[key] for key in new.keys_of(sample)))
        nbytes += sample.nbytes
        if parts < _BATCH_PARTS:
            parts += sum(1 for _ in sample.parts(_PART_BYTES))
        is_full = index + 1 - start >= BATCH_SAMPLES or (
            nbytes >= BATCH_BYTES and parts >= _BATCH_PARTS
        )
        if index == end and (is_full or index + 1 == len(samples)):
            yield slice(start, index + 1)
            start, nbytes, parts = index + 1, 0, 0


@contextmanager
def _each_note_once() -> Iterator[None]:
    """A run lists or counts several times where one call does so once, and repeats its notes."""
    logger, said = logging.getLogger("ogive"), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        known = (text := record.getMessage()) in said
        said.add(text)
        return not known

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
