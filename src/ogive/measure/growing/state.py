"""A meter together with the record of its inputs, and the file and lock that hold them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import filelock

from ogive.core.errors import ArgumentError, WriteError
from ogive.core.messages import argument
from ogive.measure.metering import state_file
from ogive.measure.metering.meter import Meter
from ogive.measure.metering.reducer import UNLIMITED_DISK
from ogive.measure.metering.settings import first_difference
from ogive.sources.archives.outline import Outline
from ogive.sources.faults import note


class Input(NamedTuple):
    """A file or a Zarr store that has been counted."""

    size: int
    version: str
    samples: int
    beside: list[str]
    """Other inputs that hold its values but that no search finds, such as an NRRD's data file."""
    partners: list[list[Any]]
    """The argument, key, size and version of each file of masks, weights or labels."""


@dataclass
class Record:
    """What a state has counted, and how. Inputs are known by the keys that `Listing` gives."""

    settings: dict[str, Any]
    """The options that change results, by the names of their arguments."""
    kind: str
    layout: str | None
    in_rows: bool = False
    """Whether the samples are images or recordings in the rows of tables."""
    counted: dict[str, Input] = field(default_factory=dict)
    left_out: dict[str, list[Any]] = field(default_factory=dict)
    """The size, version and name of files that gave no sample, so that they stay unopened."""
    archives: dict[str, Outline] = field(default_factory=dict)
    families: set[str] = field(default_factory=set)
    """The `Sample.family` of all that were counted."""
    linked: bool = False
    """Whether what one file gives has depended on others, so that all headers must be read."""
    samples: int = 0
    rows: int = 0
    bands: list[str] | None = None
    """If the data is rasters, the descriptions of the first one's bands."""

    def emptied(self) -> "Record":
        """Return a record with the same options that has counted nothing."""
        return Record(self.settings, self.kind, self.layout, self.in_rows, bands=self.bands)

    def saved(self) -> dict[str, Any]:
        return vars(self) | {"families": sorted(self.families)}

    @classmethod
    def of_saved(cls, saved: Mapping[str, Any]) -> Self:
        record = cls(**saved)
        record.counted = {key: Input(*row) for key, row in saved["counted"].items()}
        record.archives = {key: Outline(*row) for key, row in record.archives.items()}
        record.families = set(record.families)
        return record


class State(NamedTuple):
    meter: Meter
    record: Record | None
    """None if `Meter.save` wrote it."""

    @classmethod
    def load(cls, path: str, memory: int | str | None = None, threads: int | None = None) -> Self:
        with state_file.opened(path) as file:
            room = {"disk": UNLIMITED_DISK, "spill_dir": spill_folder(path)}
            meter = Meter._read(file, memory=memory, threads=threads, **room)
            return cls(meter, _record_in(file))

    def save(self, path: str) -> None:
        self.meter._save(path, inputs=self.record and self.record.saved())


def contents_of(path: str) -> tuple[Record | None, dict[str, Any]]:
    """Return the record of a saved state and its meter's settings, without loading the meter."""
    with state_file.opened(path) as file:
        return _record_in(file), file.index["meter"]["settings"]


def _record_in(file: state_file.StateFile) -> Record | None:
    saved = file.index.get("inputs")
    return None if saved is None else Record.of_saved(saved)


def spill_folder(path: str) -> str | None:
    """Return a state's own folder if it is writable, as the temporary one may be in memory."""
    folder = os.path.dirname(os.path.realpath(path))
    return folder if os.access(folder, os.W_OK) else None


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Be the only run that may change a state. The system frees the lock if the process dies."""
    folder, name = os.path.split(os.path.realpath(path))
    lock = filelock.FileLock(os.path.join(folder, f".{name}.lock"))
    try:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            note(f"waiting for another run that is using {path}")
            lock.acquire()
    except (OSError, NotImplementedError) as error:
        raise WriteError(
            f"cannot lock {path} ({error}); keep the state on a file system that has locks"
        ) from error
    try:
        yield
    finally:
        lock.release()


def check_same_settings(
    name: str, own: Mapping[str, Any], other_name: str, other: Mapping[str, Any], remedy: str
) -> None:
    """Raise if two states, or a state and a run, differ in an option. An absent one is unset."""
    unset = dict.fromkeys([*own, *other])
    own, other = {**unset, **own}, {**unset, **other}
    if key := first_difference(own, other):
        raise ArgumentError(
            f"{name} was measured with " + _option(key, own[key]) + f", but {other_name} has "
            + _option(key, other[key]) + f"; {remedy}"
        )  # fmt: skip


def _option(name: str, value: Any) -> str:
    if value is None or value is False or value == []:
        return "no " + argument(name)
    if isinstance(value, list) and not isinstance(value[0], str):
        return argument(name) + " " + ",".join(map(str, value))
    return argument(name, value)
