"""Taking some samples of a batch, and merging the results of branches into one batch.

A kernel reads each sample at an address of its own, so neither step needs to move values that are
already in memory.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.batch import Batch, ValueInfo
from ogive.core.dtypes import Array
from ogive.core.errors import DTypeError, LayoutError, OgiveError
from ogive.core.ragged import dense_offsets, dense_strides, is_uniform
from ogive.core.samples import Sample
from ogive.graph.lazy import Lazy
from ogive.graph.passes import Pass, run_passes
from ogive.graph.run import Run, current, running
from ogive.graph.stage import Stage, allocated
from ogive.kernels.stages.terms import Read

_SMALL_SAMPLE = 256
"""Samples of up to this many bytes are copied by NumPy. They are mostly arguments, which operators
read fastest from one array.
"""


class Part(NamedTuple):
    """The result of one branch."""

    rows: Array
    """The places of its samples in the merged batch, in ascending order."""
    values: Lazy
    run: Run
    """The run over these samples alone."""


def taken(x: Lazy, rows: Array) -> Lazy:
    """Return the samples `rows` of `x`, in any order and with any repeats.

    Values that are in memory are read in place. Any others are first computed for all samples.
    """
    if not len(rows):
        return emptied(x)
    picked, info, term = rows.tolist(), x.info, x.term
    names = x.names and [x.names[i] for i in picked]
    if info.rates is not None:
        info = ValueInfo(info.scale, info.rates[rows])
    if x.origin is None and _is_view(x):
        assert isinstance(term, Read)
        offsets, strides = (a if len(a) == 1 else a[rows] for a in (term.offsets, term.strides))
        read = Read(term.dtype, term.origin, offsets, strides)
        return Lazy(
            read, x.shapes[rows], x.layout, None, x.operators, None, False, names, info, x.gpu
        )
    batch = x.origin if isinstance(x.origin, Batch) else x.batch()
    if isinstance(batch._whole, np.ndarray) and batch._whole[:1].nbytes <= _SMALL_SAMPLE:
        subset = Lazy.of(Batch._dense(np.ascontiguousarray(batch._whole[rows]), ""), own=True)
    else:
        samples = batch._samples if batch._whole is None else batch._whole
        samples = list(map((samples if x.ndim else batch).__getitem__, picked))
        at, strides = batch._offsets[rows], batch._strides[rows]
        subset = Lazy.of(_listed(x, samples, x.shapes[rows], at, strides))
    return subset._replace(layout=x.layout, names=names, info=info)


def emptied(x: Lazy) -> Lazy:
    """Return a batch without samples that has the dtype, rank and layout of `x`."""
    empty = Lazy.of(Batch(np.empty((0,) * (1 + x.ndim), x.dtype.numpy), x.layout))
    rates = x.info.rates
    return empty._replace(info=ValueInfo(x.info.scale, None if rates is None else rates[:0]))


def _is_view(x: Lazy) -> bool:
    return isinstance(x.term, Read) and x.term.box is None and isinstance(x.term.origin, Batch)


def _listed(like: Lazy, samples: list[Sample], shapes: Array, at: Array, strides: Array) -> Batch:
    """Return a batch of separate samples whose addresses and strides are already known."""
    batch = Batch.__new__(Batch)
    batch._dtype, batch._gpu, batch._layout, batch._shapes = like.dtype, like.gpu, "", shapes
    batch._samples, batch._offsets, batch._strides = samples, at, strides
    return batch


def difference(a: Lazy, b: Lazy) -> tuple[type[OgiveError], str, str, str] | None:
    """Return what keeps two branches from merging: the error, how each is, and the remedy.

    A branch without a layout takes that of the other.
    """
    if a.dtype is not b.dtype:
        return DTypeError, f"is {a.dtype}", f"is {b.dtype}", "cast them to one dtype"
    if a.ndim != b.ndim:
        return LayoutError, f"has {a.ndim} axes", f"has {b.ndim}", "give them as many axes"
    if a.layout != b.layout and a.layout and b.layout:
        return LayoutError, f"has layout {a.layout!r}", f"has {b.layout!r}", "transpose one"
    return None


def check_alike(parts: Sequence[Part], untaken: Sequence[Lazy] = ()) -> str:
    """Raise unless the branches can be merged, and return their layout.

    `untaken` describes branches that no sample of this batch takes.
    """
    first = next((part for part in parts if part.values.layout), parts[0])
    others: list[tuple[Lazy, Part | None]] = [(part.values, part) for part in parts]
    for x, other in others + [(x, None) for x in untaken]:
        if found := difference(first.values, x):
            error, this, that, remedy = found
            whose = "another branch" if other is None else f"in another branch {_first_of(other)}"
            raise error(f"{_first_of(first)} {this}, but {whose} {that}; {remedy}")
    return first.values.layout or next((x.layout for x in untaken if x.layout), "")


def _first_of(part: Part) -> str:
    part.run.names = part.values.names
    return part.run.sample(0)


def merged(parts: Sequence[Part], layout: str, gpu: Any, packed: bool = False) -> Lazy:
    """Compute the branches' results, and return them as one batch of contiguous samples.

    A sample that is already contiguous in memory stays where it is, unless the batch must be
    `packed` into one buffer.
    """
    like = parts[0].values
    shapes = np.empty((current().size, like.ndim), np.int64)
    for part in parts:
        shapes[part.rows] = part.values.shapes
    if gpu is not None or any(part.values.gpu is not None for part in parts):
        parts = [_placed(part, gpu) for part in parts]
    ends = dense_offsets(shapes, like.dtype.itemsize)
    if gpu is None and ends[1] <= _SMALL_SAMPLE and is_uniform(shapes):
        batch, packed = _copied(parts, shapes), True
    elif gpu is None and packed:
        batch = Batch._packed(_computed_into(parts, ends), like.dtype, shapes)
    else:
        batch, packed = _gathered(parts, shapes), False
    info = _merged_info(parts, len(shapes))
    return Lazy.of(batch, own=packed)._replace(layout=layout, names=_names(parts), info=info)


def _placed(part: Part, gpu: Any) -> Part:
    with running(part.run):
        return part._replace(values=part.values.placed(gpu))


def _copied(parts: Sequence[Part], shapes: Array) -> Batch:
    whole = np.empty((len(shapes), *shapes[0].tolist()), parts[0].values.dtype.numpy)
    for rows, x, run in parts:
        with running(run):
            whole[rows] = x.batch()._stacked()
    return Batch._dense(whole, "")


def _computed_into(parts: Sequence[Part], ends: Array) -> Array:
    """Return one buffer into which each branch has written its samples, at the offsets `ends`."""
    memory, passes = allocated(int(ends[-1])), []
    for rows, x, run in parts:
        with running(run):
            stage = x._stage()
            if stage._memory is not None or stage.shared:  # Others read it at its own offsets.
                stage = x._replace(whole=None)._stage()
            if stage.ends[-1]:
                passes.append(Pass({stage: memory}, len(ends) - 1, ends[rows]))
    run_passes(passes)
    return memory


def _gathered(parts: Sequence[Part], shapes: Array) -> Batch:
    """Return a batch that reads each sample where its branch has left it."""
    origins = []
    for _, x, run in parts:
        with running(run):
            origins.append(x.origin if _is_contiguous_batch(x) else x._stage())
    if parts[0].values.gpu is None:
        _compute_side_by_side(origins, [part.run for part in parts], len(shapes))
    samples: list[Sample] = [None] * len(shapes)
    addresses = np.empty(len(shapes), np.int64)
    for (rows, _, run), origin in zip(parts, origins, strict=True):
        with running(run):
            batch = origin if isinstance(origin, Batch) else origin.batch()
        addresses[rows] = batch._offsets
        for row, sample in zip(rows.tolist(), batch._samples, strict=True):
            samples[row] = sample
    like = parts[0].values
    return _listed(like, samples, shapes, addresses, dense_strides(shapes, like.dtype.itemsize))


def _is_contiguous_batch(x: Lazy) -> bool:
    # Mixing strides in one batch would make the next kernel depend on which branches were taken.
    if not isinstance(batch := x.origin, Batch):
        return False
    dense = batch._strides == dense_strides(x.shapes, x.dtype.itemsize)
    return bool((dense | (x.shapes == 1)).all())


def _compute_side_by_side(origins: Sequence[Any], runs: Sequence[Run], samples: int) -> None:
    """Run the stages among `origins` into one buffer, waking the threads only once."""
    waiting = {
        stage: run
        for stage, run in zip(origins, runs, strict=True)
        if isinstance(stage, Stage) and stage._memory is None and stage.ends[-1]
    }
    sizes = [int(stage.ends[-1]) for stage in waiting]
    memory, start = allocated(sum(size + 63 & -64 for size in sizes)), 0
    passes, memories = [], []
    for (stage, run), size in zip(waiting.items(), sizes, strict=True):
        memories.append(memory[start : start + size])
        start += size + 63 & -64
        with running(run):
            passes.append(Pass({stage: memories[-1]}, samples, stage.offsets))
    run_passes(passes)
    for stage, own in zip(waiting, memories, strict=True):
        stage.store(own)


def _names(parts: Sequence[Part]) -> list[str] | None:
    if not all(part.values.names for part in parts):
        return None
    names = [""] * current().size
    for rows, x, _ in parts:
        for row, name in zip(rows.tolist(), x.names or (), strict=True):
            names[row] = name
    return names


def _merged_info(parts: Sequence[Part], count: int) -> ValueInfo:
    """Return the metadata on which all branches agree."""
    scales, rates = {part.values.info.scale for part in parts}, None
    if all(part.values.info.rates is not None for part in parts):
        rates = np.empty(count)
        for part in parts:
            rates[part.rows] = part.values.info.rates
    return ValueInfo(scales.pop() if len(scales) == 1 else None, rates)
