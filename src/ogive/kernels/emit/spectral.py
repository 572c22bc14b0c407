"""The kernel of a spectral stage, which turns frames into features eight frames at a time.

A tile is a buffer with one vector per sample or bin, and one frame per lane. The stage is a chain
of links, such as an FFT and a matrix product. Each link reads one buffer and writes the other, and
only the last result goes to the output. A link's "fields" are its entries in the job table.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

from ogive.core.dtypes import FLOAT32, INT32, INT64
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import from_field
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import gather, load, prefetch, store
from ogive.kernels.compiler.values import Value, fma, maximum, minimum, transposed, where
from ogive.kernels.emit.access import located
from ogive.kernels.emit.formula import FormulaStep, evaluated
from ogive.kernels.emit.fourier import LANES, VECTOR, fourier_of, write_power
from ogive.kernels.emit.jobs import StageCode

_BINS_AT_ONCE = 4


class Power(NamedTuple):
    """The power spectrum of the zero-padded frame. Its field is the address of its FFT tables."""

    size: int
    root: bool


class Matrix(NamedTuple):
    """A product with a banded matrix. Its field is the address of its groups of rows.

    A group is its first column and its number of columns as int32, then their weights.
    """

    rows: int
    group: int


class Formula(NamedTuple):
    """An elementwise formula, whose leaves are "input", "scalar" and "bins".

    A "bins" leaf has two fields: the address of one value per bin, and their stride.
    """

    steps: tuple[FormulaStep, ...]


class Peak(NamedTuple):
    """The frame's greatest value, or 0."""


Link: TypeAlias = Power | Matrix | Formula | Peak


class Chain(NamedTuple):
    length: int
    """The length of a frame."""
    border: str | None
    """What lies outside the signal: "void" (zeros) or "reflect_101". None if it is not framed."""
    reads_rows: bool
    """Whether a frame's values are contiguous in memory. If not, adjacent frames are."""
    writes_rows: bool
    links: tuple[tuple[str, Link], ...]
    """Each link with its class name, since named tuples of different classes can compare equal."""
    preemphasis: float | None = None
    """As in `Frames`."""

    @property
    def buffer_bytes(self) -> int:
        vectors = [self.length]
        for _, link in self.links:
            if isinstance(link, Power):
                vectors.append(2 * fourier_of(link.size).length)
            elif isinstance(link, Matrix):
                vectors.append(link.rows + link.group)
        return (max(vectors) + 2 & -2) * VECTOR


class _Tile:
    def __init__(self, code: Code, chain: Chain, working: Value) -> None:
        self.code, self.count = code, chain.length
        self.given, self.wanted = working, working + chain.buffer_bytes
        self.ahead: list[tuple[Value, Value]] = []
        """The address and size of memory that the FFT should prefetch."""

    def vector(self, index: Value | int) -> Value:
        return load(self.given + index * VECTOR, FLOAT32, LANES)

    def put(self, index: Value | int, vector: Value) -> None:
        store(self.wanted + index * VECTOR, vector)

    def swap(self, count: int) -> None:
        self.given, self.wanted, self.count = self.wanted, self.given, count

    def read_rows(self, rows: list[Value], put: Callable[[Value, Value], None]) -> None:
        """Call `put` with each index along the rows, in order, and the rows' values there."""
        with self.code.loop(0, self.count & -8, 8) as at:
            for i, vector in enumerate(transposed([load(x + at * 4, FLOAT32, 8) for x in rows])):
                put(at + i, vector)
        with self.code.loop(self.count & -8, self.count) as at:
            put(at, gather([row + at * 4 for row in rows], FLOAT32))

    def read_frames(self, rows: list[Value], window: Value, preemphasis: float | None) -> None:
        def put_windowed(at: Value, vector: Value) -> None:
            self.put(at, vector * load(window + at * 4, FLOAT32))

        if preemphasis is None:
            self.read_rows(rows, put_windowed)
            return
        # The sum runs in order and nothing is fused, so that the rounding is kaldi-native-fbank's.
        # In a quiet frame with a large offset, that rounding shows in the lowest bins.
        total = self.code.variable(self.code.constant(0, FLOAT32, LANES))

        def put_summed(at: Value, vector: Value) -> None:
            total.set(total.get() + vector)
            self.put(at, vector)

        self.read_rows(rows, put_summed)
        mean = total.get() / self.count
        before = self.code.variable(load(self.wanted, FLOAT32, LANES) - mean)

        def emphasise(at: Value) -> None:
            centred = load(self.wanted + at * VECTOR, FLOAT32, LANES) - mean
            put_windowed(at, centred - before.get() * preemphasis)
            before.set(centred)

        with self.code.loop(0, self.count & -8, 8) as at:
            for i in range(8):
                emphasise(at + i)
        with self.code.loop(self.count & -8, self.count) as at:
            emphasise(at)

    def read_columns(self, frames: list[Value], stride: Value, full: Value) -> None:
        code = self.code
        with code.when(full, likely=True), code.loop(0, self.count) as at:
            self.put(at, load(frames[0] + at * stride, FLOAT32, LANES))
            prefetch(frames[0] + at * stride + 64)
        with code.when(~full), code.loop(0, self.count) as at:
            self.put(at, gather([frame + at * stride for frame in frames], FLOAT32))

    def write(self, frames: list[Value], stride: Value, full: Value, as_rows: bool) -> None:
        code, done = self.code, self.code.constant(self.count & -8)
        if as_rows:
            with code.loop(0, done, 8) as at:
                rows = transposed([self.vector(at + i) for i in range(8)])
                for frame, row in zip(frames, rows, strict=True):
                    store(frame + at * 4, row)
        else:
            done = where(full, done.like(self.count), 0)
            with code.loop(0, done) as at:
                store(frames[0] + at * stride, self.vector(at))
                prefetch(frames[0] + at * stride + 64)
        with code.loop(done, self.count) as at:
            vector = self.vector(at)
            for lane, frame in enumerate(frames):
                store(frame + at * stride, vector.lane(lane))

    def power(self, link: Power, tables: Value) -> None:
        with self.code.loop(self.count, link.size) as at:
            store(self.given + at * VECTOR, self.code.constant(0, FLOAT32, LANES))
        write_power(self.code, link.size, tables, link.root, self.given, self.wanted, self.ahead)
        self.swap(link.size // 2 + 1)

    def matrix(self, link: Matrix, bands: Value) -> None:
        code, band = self.code, self.code.variable(bands)
        with code.loop(0, link.rows, link.group) as row:
            first, count = (load(band.get() + at, INT32).to(INT64) for at in (0, 4))
            weights = band.get() + 8
            sums = [code.variable(code.constant(0, FLOAT32, LANES)) for _ in range(link.group)]
            with code.loop(0, count) as column:
                vector = self.vector(first + column)
                for i, total in enumerate(sums):
                    weight = load(weights + (column * link.group + i) * 4, FLOAT32)
                    total.set(fma(vector, weight, total.get()))
            for i, total in enumerate(sums):
                self.put(row + i, total.get())
            band.set(weights + count * (4 * link.group))
        self.swap(link.rows)

    def formula(self, link: Formula, fields: dict[int, list[Value]]) -> None:
        # Several bins at once hide the latency of a logarithm's polynomial.
        by_bin = any(step.name == "bins" for step in link.steps)
        bins = 1 if by_bin or self.count < _BINS_AT_ONCE else _BINS_AT_ONCE
        with self.code.sweep(self.code.constant(self.count), bins) as at:

            def leaf(i: int) -> list[Value]:
                name, dtype = link.steps[i][:2]
                if name == "scalar":
                    return [from_field(fields[i][0], dtype).spread(bins * LANES)]
                if name == "bins":
                    return [load(fields[i][0] + at * fields[i][1], dtype).spread(LANES)]
                return [load(self.given + at * VECTOR, FLOAT32, bins * LANES)]

            self.put(at, evaluated(link.steps, leaf)[0])
        self.swap(self.count)

    def peak(self) -> None:
        greatest = self.code.variable(self.code.constant(0, FLOAT32, LANES))
        with self.code.loop(0, self.count) as at:
            greatest.set(maximum(self.vector(at), greatest.get()))
        self.put(0, greatest.get())
        self.swap(1)

    def linked(self, link: Link, fields: Iterator[Value]) -> Callable[[], None]:
        """Read a link's fields, and return a function that emits its code."""
        if isinstance(link, Formula):
            counts = [{"scalar": 1, "bins": 2}.get(step.name, 0) for step in link.steps]
            own = {i: [next(fields) for _ in range(count)] for i, count in enumerate(counts)}
            return partial(self.formula, link, own)
        if isinstance(link, Power):
            return partial(self.power, link, next(fields))
        return partial(self.matrix, link, next(fields)) if isinstance(link, Matrix) else self.peak


class _Signal(NamedTuple):
    """The fields of a framed signal: its length, and the rest as in `Frames`."""

    size: Value
    lead: Value
    padded: Value
    window: Value


def _frame(
    code: Code, chain: Chain, source: Value, signal: _Signal, start: Value, room: Value
) -> Value:
    """Return the address of a frame.

    One that crosses an end of the signal is assembled in `room`.
    """

    def assembled() -> list[Value]:
        with code.loop(0, chain.length) as i:
            at = start + i
            if chain.border == "reflect_101":
                at = located(at, at.like(0), maximum(signal.size, signal.padded), "reflect_101")
            store(room + i * 4, code.constant(0, FLOAT32))
            with code.when((at >= 0) & (at < signal.size)):
                store(room + i * 4, load(source + at * 4, FLOAT32))
        return [room]

    inside = (start >= 0) & (start + chain.length <= signal.size)
    return code.choose(inside, lambda: [source + start * 4], assembled, likely=True)[0]


@generated
def spectral_kernel(chain: Chain) -> Code:
    code = StageCode()
    table, count, working, output_base, source_base = code.operands
    with code.rows(table, count) as fields:
        begin, end, planes = (next(fields) for _ in range(3))
        source, source_plane, source_frame, source_stride = (next(fields) for _ in range(4))
        output, output_plane, output_frame, output_stride = (next(fields) for _ in range(4))
        source, output = source + source_base, output + output_base
        signal = _Signal(*(next(fields) for _ in _Signal._fields)) if chain.border else None
        tile = _Tile(code, chain, working)
        links = [tile.linked(link, fields) for _, link in chain.links]
        starts = code.buffer(8 * LANES)
        with code.loop(0, planes) as plane, code.loop(begin, end, LANES) as first:
            # Lanes past the end repeat the last frame, and write the same values again.
            frames, full = [minimum(first + i, end - 1) for i in range(LANES)], first + LANES <= end
            given = [source + plane * source_plane + x * source_frame for x in frames]
            wanted = output + plane * output_plane + first * output_frame
            if signal is not None:
                following = given[-1] + (chain.length - signal.lead) * 4
                tile.ahead = [(following, source_frame * LANES)]
                if chain.writes_rows:
                    tile.ahead.append((wanted, output_frame * LANES))
                with code.loop(0, LANES) as i:
                    start = minimum(first + i, end - 1) * (source_frame >> 2) - signal.lead
                    room = tile.given + i * (4 * chain.length)
                    store(starts + i * 8, _frame(code, chain, source, signal, start, room))
                given = [load(starts + i * 8, INT64) for i in range(LANES)]
                tile.read_frames(given, signal.window, chain.preemphasis)
            elif chain.reads_rows:
                tile.read_rows(given, tile.put)
            else:
                tile.read_columns(given, source_stride, full)
            tile.swap(chain.length)
            for link in links:
                link()
            targets = [output + plane * output_plane + x * output_frame for x in frames]
            tile.write(targets, output_stride, full, chain.writes_rows)
    return code
