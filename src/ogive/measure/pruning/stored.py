"""Pruning a checkpoint on disk into a copy of it, a piece at a time."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple, Self

import numpy as np

from ogive.core import atomic
from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.core.pool import default_threads, each
from ogive.core.progress import Progress
from ogive.measure.pruning import cuts, omitted, patterns, rule
from ogive.measure.pruning.choice import Patterns, choose
from ogive.measure.pruning.cuts import Cut, GroupCut
from ogive.measure.pruning.patterns import Pattern, fitted
from ogive.measure.pruning.weight import PIECE_BYTES, Weight
from ogive.sources.buffers import borrowed
from ogive.sources.catalog import Catalog
from ogive.sources.checkpoint import Checkpoint
from ogive.sources.dataset import Dataset
from ogive.sources.faults import reading, some
from ogive.sources.filesystem import FileSystem, Stamp, stamp_of
from ogive.sources.formats import Entry
from ogive.sources.raw import RawSample, fill, reopened


@dataclass(eq=False)
class Stored(Weight):
    """A tensor in a safetensors file."""

    entry: Entry

    @property
    def sample(self) -> RawSample:
        assert isinstance(self.entry, RawSample)
        return self.entry

    def pieces(self) -> list[range]:
        return _pieces(self.sample.offset, self.sample.offset + self.sample.nbytes)

    def grouped_pieces(self, axis: int, length: int) -> list[range]:
        unit = length * math.prod(self.shape[axis + 1 :]) * self.sample.header.dtype.itemsize
        return _pieces(self.sample.offset, self.sample.offset + self.sample.nbytes, unit)

    @contextmanager
    def bits(self, piece: range) -> Iterator[Array]:
        with _read(self.sample.fs, self.sample.path, self.sample.stamp, piece) as data:
            yield data.view(f"<i{self.sample.header.dtype.itemsize}")

    def equals(self, other: Self) -> bool:
        for mine, theirs in zip(self.pieces(), other.pieces(), strict=True):
            with self.bits(mine) as a, other.bits(theirs) as b:
                if not np.array_equal(a, b):
                    return False
        return True


class Totals(NamedTuple):
    """How many values there are, how many are removed, and how many are then zero."""

    size: int
    removed: int
    zeros: int


@dataclass(frozen=True)
class PruningPlan:
    """What pruning will remove from a checkpoint."""

    checkpoint: Checkpoint
    threshold: float | None
    """The largest magnitude that is removed. A pattern has none."""
    losses: list[tuple[list[Stored], rule.Loss]]
    """Each group of identical tensors, with what is removed from each tensor in it."""
    embeddings: list[str]
    whole: Totals
    """Over every tensor in the files, pruned or not."""


def plan(checkpoint: Checkpoint, goal: float | Pattern, globs: Patterns) -> PruningPlan:
    """Work out what every tensor loses. Nothing is written."""
    found = {entry.name: _stored(entry) for entry in checkpoint.entries}
    for alias, name in checkpoint.aliases.items():
        found[name].names = sorted([*found[name].names, alias])
    choice = choose(every := list(found.values()), globs)
    held = Counter(entry.name for entry in checkpoint.entries)
    if twice := [x.entry.name for group in choice.chosen for x in group if held[x.entry.name] > 1]:
        raise DataError(
            f"several shards of {checkpoint.path} hold {some(twice)}, and a loader might take "
            "any; save the model again"
        )
    chosen, threshold = choice.chosen, None
    if isinstance(goal, Pattern):
        chosen, axes = fitted(chosen, every, goal, {})
        weights = [group[0] for group in chosen]
        losses = patterns.losses(weights, axes, goal, default_threads(), on_copies=True)
    else:
        weights = [group[0] for group in chosen]
        threshold, losses = rule.losses(weights, goal, _pooled, default_threads(), None)
    pairs = list(zip(chosen, losses, strict=True))
    removed = sum(len(group) * loss.removed for group, loss in pairs)
    omitted.remark(choice.omitted, every, removed, _as_flags)
    pruned = {x for group in chosen for x in group}
    zeros = sum(len(group) * loss.zeros for group, loss in pairs)
    zeros += _zeros([x for x in every if x not in pruned and x.size])
    whole = Totals(sum(x.size for x in every), removed, zeros)
    return PruningPlan(checkpoint, threshold, pairs, choice.embeddings, whole)


def write_file(plan: PruningPlan, output: str) -> None:
    """Write a checkpoint of one file."""
    [path] = plan.checkpoint.shards.values()
    with _progress(plan.checkpoint.fs, [path]) as progress, atomic.new_file(output) as file:
        _copy(plan, path, file, progress)


def write_folder(plan: PruningPlan, output: str, companions: dict[str, str]) -> None:
    """Write the shards, their index and the `companions`, each under its own name."""
    paths = plan.checkpoint.shards | plan.checkpoint.index | companions
    with (
        _progress(plan.checkpoint.fs, list(paths.values())) as progress,
        atomic.new_folder(output) as new,
    ):
        for name, path in paths.items():
            with new(name) as file:
                _copy(plan, path, file, progress)


def _stored(entry: Entry) -> Stored:
    # Its shape is unknown, but such dtypes are used for matrices.
    if not isinstance(entry, RawSample):
        return Stored([entry.name], (0, 0), None, entry)
    dtype = entry.header.dtype
    return Stored([entry.name], entry.header.shape, dtype if dtype.kind == "f" else None, entry)


def _as_flags(globs: list[str]) -> str:
    return " ".join(f"--include {shlex.quote(glob)}" for glob in globs)


def _zeros(weights: Sequence[Stored]) -> int:
    """Count the zeros, of either sign, in tensors of any dtype."""

    def count(job: tuple[Stored, range]) -> int:
        weight, piece = job
        with weight.bits(piece) as bits:
            progress.advance(bits.nbytes)
            if weight.dtype:
                bits += bits  # Doubling drops a float's sign bit, in this copy alone.
            return bits.size - int(np.count_nonzero(bits))

    jobs = [(weight, piece) for weight in weights for piece in weight.pieces()]
    with Progress(sum(len(piece) for _, piece in jobs), None, "counting zeros") as progress:
        return sum(each(count, jobs, default_threads()))


def _pooled(weights: Sequence[Stored]) -> Dataset:
    samples = tuple(weight.sample for weight in weights)
    return Dataset(Catalog(samples, "checkpoint", None, "rgb", unit=False, skip=False, skipped=()))


def _copy(plan: PruningPlan, path: str, file: BinaryIO, progress: Progress) -> None:
    """Copy a file byte for byte, except for the weights that are zeroed."""
    own = [(x, loss) for group, loss in plan.losses for x in group if x.sample.path == path]
    fs = plan.checkpoint.fs
    stamp, reached = own[0][0].sample.stamp if own else _stamp(fs, path), 0

    def put(source: AbstractContextManager[Array], cut: Cut | GroupCut | None = None) -> None:
        with source as data:
            if cut:
                cuts.remove(data, cut)
            file.write(data.data)
            progress.advance(data.nbytes)

    def pass_on(stop: int) -> None:
        for piece in _pieces(reached, stop):
            put(_read(fs, path, stamp, piece))

    for weight, loss in sorted(own, key=lambda pair: pair[0].sample.offset):
        for piece, cut in loss.by_piece(weight):
            pass_on(piece.start)
            put(weight.bits(piece), cut)
            reached = piece.stop
    pass_on(stamp[0])


def _pieces(start: int, stop: int, unit: int = 1) -> list[range]:
    """Cut a range of bytes into pieces, each of a whole number of units."""
    size = max(PIECE_BYTES // unit, 1) * unit
    return [range(at, min(at + size, stop)) for at in range(start, stop, size)]


@contextmanager
def _read(fs: FileSystem, path: str, stamp: Stamp, piece: range) -> Iterator[Array]:
    with borrowed(len(piece)) as data:
        with reopened(fs, path, stamp) as stream:
            stream.seek(piece.start)
            fill(stream, data)
        yield data


def _stamp(fs: FileSystem, path: str) -> Stamp:
    with reading(path), fs.open(path) as stream:
        return stamp_of(fs, path, stream)


def _progress(fs: FileSystem, paths: Sequence[str]) -> Progress:
    return Progress(sum(_stamp(fs, path)[0] for path in paths), None, "writing")
