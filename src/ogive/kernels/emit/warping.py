"""The kernel of a warp, which takes each output pixel from a computed position in the source.

The output is covered in vertical strips, so that the source pixels of one row are still in cache
for the next at any angle. Each row of a strip takes two loops. The first finds the taps of eight
pixels at a time and saves them on the stack, and the second loads and blends them.

The processor cannot predict a slanted walk through the source, so the second loop also prefetches
the pixels of a later row. That saves a third of the time on images that are not in cache.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod

from ogive.core.dtypes import FLOAT64, INT32, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import prefetch, store
from ogive.kernels.compiler.values import Value, minimum, where
from ogive.kernels.compiler.vectors import bitmask
from ogive.kernels.emit.jobs import StageCode
from ogive.kernels.emit.warp_blending import as_output, blended, with_fill
from ogive.kernels.emit.warp_pixels import ACCESSES, Plane, Saved, Warping
from ogive.kernels.emit.warp_shifts import can_shift, evened, write_shifted
from ogive.kernels.emit.warp_taps import FILLING, LANES, MAPPINGS, Extent, Line, Row, taps_at

_STRIP = 512


def _any(mask: Value) -> Value:
    return bitmask(mask).ne(0) if mask.lanes else mask


class _Stack:
    """Lists on the stack, each with a number for every column of a strip."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._lists: dict[str, list[Saved]] = {}

    def save(self, name: str, column: Value, vectors: Sequence[Value]) -> None:
        if name not in self._lists:
            room = self._code.buffer
            self._lists[name] = [Saved(room(_STRIP * x.dtype.itemsize), x.dtype) for x in vectors]
        for place, vector in zip(self.places(name, column), vectors, strict=True):
            store(place.address, vector)

    def places(self, name: str, column: Value) -> list[Saved]:
        return [Saved(at + column * dtype.itemsize, dtype) for at, dtype in self._lists[name]]


class _Job:
    """A row of the table: some rows of each output plane of one sample."""

    def __init__(
        self, code: StageCode, fields: Iterator[Value], kind: Warping, loops: ExitStack
    ) -> None:
        """Read the job, and enter the `loops` over its planes."""
        self.code, self.kind, self.stack = code, kind, _Stack(code)
        self.begin, self.end, self.real_size, self.ahead, channels = (
            next(fields) for _ in range(5)
        )
        if kind.access != "groups":
            channels = code.constant(kind.channels)
        source, output, fill = (next(fields) for _ in range(3))
        addresses = [source + code.operands[4], output + code.operands[3], fill]
        self.sizes, extents, strides = ([next(fields) for _ in range(kind.rank)] for _ in range(3))
        self.parameters = [next(fields).bits(FLOAT64) for _ in range(kind.parameters)]
        for count, *steps in [[next(fields) for _ in range(4)] for _ in range(kind.outer)]:
            index = loops.enter_context(code.loop(0, count))
            addresses = [at + index * step for at, step in zip(addresses, steps, strict=True)]
        source, self.output, fill = addresses
        self.plane = Plane(source, extents, strides, channels, fill)
        self.access = ACCESSES[kind.access](code, kind, self.plane)
        self.extents = {real: [Extent.of(n, real) for n in extents] for real in kind.reals}
        self.pixel = channels * kind.output.itemsize

    def warp_plane(self) -> None:
        code, (width, height, *depth) = self.code, self.sizes
        with ExitStack() as loops:
            left = loops.enter_context(code.loop(0, width, _STRIP))
            columns = minimum(width - left, _STRIP)
            with code.loop(0, columns, LANES) as column:
                x = self._x(left + column).to(INT32) + code.constant(range(LANES), INT32)
                for real in self.kind.reals:
                    self.stack.save(f"x as {real.name}", column, [x.to(real)])
            z = [loops.enter_context(code.loop(0, count)) for count in depth]
            y = loops.enter_context(code.loop(self.begin, self.end))
            row = self.output + (y + z[0] * height if z else y) * width * self.pixel
            self._warp_row(row, left, columns, [y, *z])

    def _warp_row(self, row: Value, left: Value, columns: Value, indices: list[Value]) -> None:
        code, kind = self.code, self.kind
        first, done = code.variable(columns), code.variable(columns.like(0))

        @contextmanager
        def remaining(step: int) -> Iterator[Value]:
            """Repeat the body for the columns that `write_shifted` has left."""
            with code.loop(0, columns - done.get(), step) as column:
                yield where(column < first.get(), column, column + done.get())

        for real in kind.reals:
            with code.when(self.real_size.eq(real.itemsize)):
                extents = self.extents[real]
                line = MAPPINGS[kind.mapping](
                    self.parameters, [i.to(FLOAT64) for i in indices], real
                )
                if isinstance(line, Line) and can_shift(kind):
                    line = evened(line, extents[0])
                    span = write_shifted(code, kind, self.plane, extents, line, row, left, columns)
                    first.set(span[0])
                    done.set(span[1])
                with remaining(LANES) as column:
                    self._find_taps(line, column, real)
        with remaining(self.access.lanes or 1) as column, self.access.groups():
            self._prefetch(column, indices[0])
            self.access.store(row, self._x(left + column), self._pixels(column))

    def _x(self, x: Value) -> Value:
        """Move the last vector of a row back, so that it ends with the row."""
        return minimum(x, self.sizes[0] - LANES) if self.access.lanes else x

    def _prefetch(self, column: Value, y: Value) -> None:
        """A few pixels of a vector are enough, because each row takes other lanes."""
        lanes = self.access.lanes or 1
        count = min(max(self.kind.channels * self.kind.source.itemsize // 2, 1), 4, lanes)
        for i in range(count):
            cells = self.stack.places("cells", column + (y + i * lanes // count & lanes - 1))
            prefetch(self.access.address(cells) + self.ahead)

    def _find_taps(self, positions: Row, column: Value, real: DType) -> None:
        kind, stack = self.kind, self.stack
        x = stack.places(f"x as {real.name}", column)[0].read(LANES)
        axes = [
            taps_at(position, extent, kind.interpolation, kind.border)
            for position, extent in zip(positions(x), self.extents[real], strict=True)
        ]
        stack.save("cells", column, self.access.prepare([taps.cells for taps in axes]))
        for axis, taps in enumerate(axes):
            stack.save(f"weights {axis}", column, [w.to(kind.work) for w in taps.weights])
        if kind.border in FILLING:
            shares = [taps.coverage.to(kind.work) for taps in axes]
            stack.save("coverage", column, [prod(shares[1:], start=shares[0])])

    def _pixels(self, column: Value) -> list[Value]:
        """Return the output's values at a column of the strip."""
        if self.kind.border not in FILLING:
            return self._converted(self._sampled(column))
        coverage = self.stack.places("coverage", column)[0].read(self.access.lanes)
        return self.code.choose(
            _any(coverage.ne(0)), lambda: self._filled(column, coverage), lambda: self.access.fill
        )

    def _filled(self, column: Value, coverage: Value) -> list[Value]:
        """Return values of which some may lie partly or wholly outside the image."""
        kind, values = self.kind, self._sampled(column)
        if kind.interpolation.startswith("nn"):
            pairs = zip(self._converted(values), self.access.fill, strict=True)
            return [where(coverage.ne(0), value, fill) for value, fill in pairs]

        def at_edge() -> list[Value]:
            pairs = zip(values, self.access.fill, strict=True)
            return [with_fill(kind, value, fill, coverage) for value, fill in pairs]

        return self._converted(self.code.choose(_any(coverage.ne(1)), at_edge, lambda: values))

    def _sampled(self, column: Value) -> list[Value]:
        weights = [
            [place.read(self.access.lanes) for place in self.stack.places(f"weights {i}", column)]
            for i in range(self.kind.rank)
        ]
        return blended(self.kind, self.access.loader(self.stack.places("cells", column)), weights)

    def _converted(self, values: list[Value]) -> list[Value]:
        return [as_output(self.kind, value) for value in values]


@generated
def warp_kernel(kind: Warping) -> Code:
    code = StageCode()
    with code.rows(*code.operands[:2]) as fields, ExitStack() as planes:
        _Job(code, fields, kind, planes).warp_plane()
    return code
