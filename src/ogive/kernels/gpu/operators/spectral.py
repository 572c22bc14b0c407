"""Planning a spectral stage on a GPU: framing, cuFFT, then one launch per matrix product.

The power before a matrix and the formulas after it are fused into its launch. Without a matrix they
get one launch. Lines are processed in bounded chunks, so a long clip's whole spectrogram is never
in memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from ogive.core.dtypes import Array
from ogive.kernels.emit.fourier import is_direct
from ogive.kernels.emit.spectral import Formula, Matrix, Power
from ogive.kernels.gpu.layout import power_of_two
from ogive.kernels.gpu.operators.formula import GpuFormulaStep
from ogive.kernels.gpu.operators.jobs import Column, Jobs, base_of, bits_of, deferred
from ogive.kernels.gpu.operators.lines import Finish, finish, frame_means, lay_out
from ogive.kernels.stages.launch import cut
from ogive.kernels.stages.spectral import Frames, Transform, power
from ogive.kernels.stages.terms import Read, Scalar

_MOST_VALUES = 1 << 25
"""The approximate number of values in one chunk of lines."""
_TILE = 1024
_MEANS_AT_ONCE = 128
_BANDED = 16, 16
"""The lines and bins of a tile of a product."""


class _Lines(NamedTuple):
    """Dense lines of floats, with a row for each job."""

    addresses: Array
    length: int
    beside: Column = 1
    """The number of interleaved lines, which is the stride from one value of a line to the next."""
    memory: Any = None

    @property
    def in_rows(self) -> bool:
        return type(self.beside) is int


@dataclass
class _Segment:
    """The transforms that share a launch."""

    power: Power | None = None
    product: Transform | None = None
    formulas: list[Transform] = field(default_factory=list)


def _segments(transforms: Sequence[Transform]) -> list[_Segment]:
    segments: list[_Segment] = []
    for transform in transforms:
        if isinstance(transform.link, Power):
            segments.append(_Segment(transform.link))
        elif isinstance(transform.link, Formula):
            segments[-1].formulas.append(transform)
        elif segments and not (segments[-1].product or segments[-1].formulas):
            segments[-1].product = transform
        else:
            segments.append(_Segment(product=transform))
    return segments


def _starts(matrix: Array, link: Matrix) -> list[int]:
    """Return where each group of rows starts in a `banded` matrix."""
    words, starts = memoryview(matrix.data), [0]
    for _ in range((link.rows - 1) // link.group):
        starts.append(starts[-1] + 2 + link.group * words[starts[-1] + 1])
    return starts


class _Chunk:
    """A chunk: ranges of lines, each from one of `samples`, that go through the chain together."""

    def __init__(self, device: Any, samples: Array, begin: Array, end: Array) -> None:
        self.device, self.samples, self.begin, self.end = device, samples, begin, end
        ends = np.add.accumulate(end - begin)
        self.count, self.shifts = int(ends[-1]), ends - end

    def own(self, values: Array) -> Array:
        """Return each job's value, given each sample's, or one for all."""
        return values if len(values) == 1 else values[self.samples]

    def dense(self, addresses: Array, shapes: Array, axis: int) -> _Lines:
        last = axis + 1 == shapes.shape[1]
        beside = 1 if last else self.own(shapes[:, axis + 1 :].prod(axis=1))
        return _Lines(self.own(addresses), int(shapes[self.samples[0], axis]), beside)

    def rows(self, memory: Any, length: int) -> _Lines:
        return _Lines(memory.data_ptr() + 4 * length * self.shifts, length, memory=memory)

    def room(self, length: int) -> _Lines:
        floats = torch.empty(self.count * length, dtype=torch.float32, device=self.device)
        return self.rows(floats, length)

    def _jobs(self, source: _Lines, target: _Lines) -> Jobs:
        places = source.addresses, source.beside, target.addresses, target.beside
        return Jobs(len(self.samples), self.begin, self.end, *places)

    def _tiles(self, size: int, lines: int, bins: int) -> Array:
        return np.asarray(-((self.begin - self.end) // lines) * -(-size // bins))

    def _means(self, signals: _Lines, step: int) -> _Lines:
        """Return the mean of each frame, as lines of one value."""
        means = self.room(1)
        jobs, tiles = self._jobs(signals, means), self._tiles(1, _MEANS_AT_ONCE, 1)
        jobs.add(step)
        jobs.launch(frame_means, self.device, tiles, signals.length, lines=_MEANS_AT_ONCE)
        return means

    def fourier(self, source: _Lines, size: int, frames: Frames | None, signals: Array) -> _Lines:
        """Return the spectra of lines, or of the frames of signals whose lengths are `signals`."""
        # cuFFT makes a plan for each number of lines, so round that number up to one of a few.
        unit = max(power_of_two(self.count) // 16, 1)
        # For sizes with large prime factors, cuFFT may transform two real lines as one complex
        # line, which would mix their rounding errors and NaNs. Pass those as complex.
        real = is_direct(size)
        dtype, parts = (torch.float32, 1) if real else (torch.complex64, 2)
        rows = torch.empty(-(-self.count // unit) * unit, size, dtype=dtype, device=self.device)
        if len(rows) > self.count:
            rows[self.count :].zero_()
        jobs = self._jobs(source, self.rows(rows, parts * size))
        if frames is not None:
            jobs.add(self.own(signals), frames.step, frames.lead, frames.padded)
            jobs.attach(frames.window)
            if frames.preemphasis is not None:
                means = self._means(source, frames.step)
                jobs.add(means.addresses)
        bins = min(max(power_of_two(size), 8), 128 if source.in_rows else 32)
        jobs.launch(
            lay_out,
            self.device,
            self._tiles(size, _TILE // bins, bins),
            source.length,
            size,
            border=frames.border if frames else "",
            preemphasis=frames.preemphasis if frames else None,
            reads_rows=source.in_rows,
            parts=parts,
            lines=_TILE // bins,
            bins=bins,
        )
        spectra = (torch.fft.rfft if real else torch.fft.fft)(rows).contiguous()
        return self.rows(spectra, 2 * spectra.shape[1])

    def finish(self, segment: _Segment, source: _Lines, target: _Lines, axis: int) -> None:
        jobs, group = self._jobs(source, target), 0
        if segment.product is not None:
            link, matrices, chosen, _ = segment.product
            assert isinstance(link, Matrix)
            assert chosen is not None
            starts = np.array([_starts(matrix, link) for matrix in matrices], np.int32)
            firsts, chosen = np.cumsum([0, *(x.nbytes for x in matrices)]), self.own(chosen)
            jobs.attach(np.concatenate(matrices), firsts[chosen])
            jobs.attach(starts, chosen * starts.strides[0])
            group = link.group
        steps = [GpuFormulaStep("input", "float32", (), 0)]
        for formula in segment.formulas:
            self._extend(steps, jobs, formula, axis)
        lines, bins = _BANDED if group else (_TILE // 32, 32)
        exponent = 0 if segment.power is None else 2 - segment.power.root
        kind = Finish(exponent, group, tuple(steps), source.in_rows, target.in_rows, lines, bins)
        tiles = self._tiles(target.length, lines, bins)
        jobs.launch(finish, self.device, tiles, source.length, target.length, kind=kind)

    def _extend(
        self, steps: list[GpuFormulaStep], jobs: Jobs, formula: Transform, axis: int
    ) -> None:
        """Append a formula, whose input is the result of the last step."""
        assert isinstance(formula.link, Formula)
        given, places, leaves = len(steps) - 1, list[int](), iter(formula.leaves)
        for name, dtype, operands, _ in formula.link.steps:
            places.append(given if name == "input" else len(steps))
            if operands:
                steps.append(
                    GpuFormulaStep(name, dtype.name, tuple(places[i] for i in operands), 0)
                )
            elif name != "input":
                if isinstance(leaf := next(leaves), Scalar):
                    place = jobs.add(bits_of(self.own(leaf.values)))
                else:
                    place = jobs.add_address(leaf._replace(offsets=self.own(leaf.offsets)))
                    jobs.add(self.own(leaf.strides[:, axis]))
                steps.append(GpuFormulaStep(name, dtype.name, (), place))


def _chunks(device: Any, counts: Array, longest: int) -> Iterator[_Chunk]:
    """Cut the lines of each sample into ranges, and yield those that fit in memory together."""
    most, samples = max(_MOST_VALUES // longest, 1), np.flatnonzero(counts)
    ranges = np.zeros((len(samples), 2), np.int64)
    ranges[:, 1] = counts[samples]
    edges = [0, len(samples)]
    if counts.sum() > most:
        ranges, samples = cut(ranges, samples, 0, 1, -(-ranges[:, 1] // most), 1)
        turns = (np.cumsum(ranges[:, 1] - ranges[:, 0]) - 1) // most
        edges = [0, *(np.flatnonzero(np.diff(turns)) + 1).tolist(), len(samples)]
    for first, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        if first < end:
            yield _Chunk(device, samples[first:end], *ranges[first:end].T)


def _queue(
    output: Any,
    read: Read,
    given: Array,
    frames: Frames | None,
    transforms: Sequence[Transform],
    shapes: Array,
    axis: int,
    offsets: Array,
) -> None:
    segments, sources = _segments(transforms), read.offsets + base_of(read.origin)
    sizes = [x.link[0] for x in transforms if isinstance(x.link, Power | Matrix)]
    counts = shapes.prod(axis=1) // np.maximum(shapes[:, axis], 1)
    for chunk in _chunks(output.device, counts, max(sizes)):
        if frames is None:
            lines = chunk.dense(sources, given, axis)
        else:
            lines = _Lines(chunk.own(sources), len(frames.window))
        for segment in segments:
            size = lines.length
            if segment.power is not None:
                framed = frames if segment is segments[0] else None
                lines = chunk.fourier(lines, segment.power.size, framed, given.prod(axis=1))
                size = segment.power.size // 2 + 1
            if segment is segments[-1]:
                target = chunk.dense(offsets + output.data_ptr(), shapes, axis)
            elif segment.product is not None and isinstance(segment.product.link, Matrix):
                target = chunk.room(segment.product.link.rows)
            else:
                target = chunk.room(size)
            chunk.finish(segment, lines, target, axis)
            lines = target


plan_spectral = deferred(_queue)


@deferred
def plan_ragged_powers(
    output: Any, read: Read, given: Array, axis: int, root: bool, offsets: Array
) -> None:
    """Transform together the samples whose lines are equally long."""
    for size in set(given[:, axis].tolist()):
        shapes = given.copy()
        shapes[:, axis] = (given[:, axis] == size) * (size // 2 + 1)
        _queue(output, read, given, None, [power(size, root)], shapes, axis, offsets)
