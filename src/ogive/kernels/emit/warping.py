"""The kernel of a warp, which takes each output pixel from a computed position in the source.

The output is covered in vertical strips, so that the source pixels of one row are still in cache for
the next at any angle. Each row of a strip takes two loops. The first finds the taps of eight pixels
at a time and saves them on the stack, and the second loads and blends them.

The processor cannot predict a slanted walk through the source, so the second loop also prefetches
the pixels of a later row. That saves a third of the time on images that are not in cache.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from math import prod

import numpy as np

from ogive.core.dtypes import FLOAT64, INT32, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import prefetch, store
from ogive.kernels.compiler.values import Value, fma, minimum, where
from ogive.kernels.compiler.vectors import bitmask
from ogive.kernels.emit.warp_pixels import ACCESSES, Loader, Plane, Saved, Tap, Warping
from ogive.kernels.emit.warp_taps import LANES, MAPPINGS, Extent, taps_at

_STRIP = 512


def _between(a: Value, b: Value, t: Value, finite: bool) -> Value:
    """Return the value a share `t` of the way from `a` to `b`. It is exact at both ends."""
    mixed = fma(b, t, fma(-a, t, a))
    # A NaN or an infinity must not spread through a weight of zero.
    return mixed if finite else where(t.eq(0), a, where(t.eq(1), b, mixed))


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
        self, code: Code, fields: Iterator[Value], kind: Warping, loops: ExitStack
    ) -> None:
        """Read the job, and enter the `loops` over its planes."""
        self.code, self.kind, self.stack = code, kind, _Stack(code)
        self.begin, self.end, self.real_size, self.ahead, channels = (
            next(fields) for _ in range(5)
        )
        if kind.access != "groups":
            channels = code.constant(kind.channels)
        source, output, fill = (next(fields) for _ in range(3))
        addresses = [source + code.arguments[4], output + code.arguments[3], fill]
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
            for real in self.kind.reals:
                with code.when(self.real_size.eq(real.itemsize)):
                    self._find_taps([index.to(FLOAT64) for index in (y, *z)], columns, real)
            with code.loop(0, columns, self.access.lanes or 1) as column, self.access.groups():
                # One pixel of a vector is enough, if each row takes another lane.
                lane = y & LANES - 1 if self.access.lanes else 0
                prefetch(
                    self.access.address(self.stack.places("cells", column + lane)) + self.ahead
                )
                self.access.store(row, self._x(left + column), self._pixels(column))

    def _x(self, x: Value) -> Value:
        """Move the last vector of a row back, so that it ends with the row."""
        return minimum(x, self.sizes[0] - LANES) if self.access.lanes else x

    def _find_taps(self, row: list[Value], columns: Value, real: DType) -> None:
        kind, stack = self.kind, self.stack
        positions = MAPPINGS[kind.mapping](self.parameters, row, real)
        with self.code.loop(0, columns, LANES) as column:
            x = stack.places(f"x as {real.name}", column)[0].read(LANES)
            axes = [
                taps_at(position, extent, kind.interpolation, kind.border)
                for position, extent in zip(positions(x), self.extents[real], strict=True)
            ]
            stack.save("cells", column, self.access.prepare([taps.cells for taps in axes]))
            for axis, taps in enumerate(axes):
                stack.save(f"weights {axis}", column, [w.to(kind.work) for w in taps.weights])
            if kind.border == "constant":
                shares = [taps.coverage.to(kind.work) for taps in axes]
                stack.save("coverage", column, [prod(shares[1:], start=shares[0])])

    def _pixels(self, column: Value) -> list[Value]:
        """Return the output's values at a column of the strip."""
        if self.kind.border != "constant":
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

        def mixed(value: Value, fill: Value) -> Value:
            fill = convert(fill, kind.work)
            if kind.interpolation == "linear":
                return _between(
                    fill, value, coverage, "f" not in kind.source.kind + kind.output.kind
                )
            return where(coverage.eq(1), value, fma(fill, 1 - coverage, value))

        def at_edge() -> list[Value]:
            return list(map(mixed, values, self.access.fill))

        return self._converted(self.code.choose(_any(coverage.ne(1)), at_edge, lambda: values))

    def _sampled(self, column: Value) -> list[Value]:
        weights = [
            [place.read(self.access.lanes) for place in self.stack.places(f"weights {i}", column)]
            for i in range(self.kind.rank)
        ]
        return self._blended(self.access.loader(self.stack.places("cells", column)), weights, ())

    def _blended(self, loader: Loader, weights: list[list[Value]], tap: Tap) -> list[Value]:
        """Blend along the axes that have `weights`, at the given `tap` of the later ones."""
        if not weights:
            return loader(tap)
        *earlier, own = weights
        if not own:
            return self._blended(loader, earlier, (0, *tap))
        parts = [
            [convert(x, self.kind.work) for x in self._blended(loader, earlier, (i, *tap))]
            for i in range(max(len(own), 2))
        ]
        finite = self.kind.source.kind != "f"
        if len(own) == 1:
            return [_between(a, b, own[0], finite) for a, b in zip(*parts, strict=True)]
        totals = [x.like(0) for x in parts[0]]
        for weight, part in zip(own, parts, strict=True):
            values = part if finite else [where(weight.eq(0), 0, x) for x in part]
            totals = [fma(x, weight, total) for x, total in zip(values, totals, strict=True)]
        return totals

    def _converted(self, values: list[Value]) -> list[Value]:
        kind = self.kind
        if kind.source is not kind.output:
            return [convert(value, kind.output) for value in values]
        if kind.interpolation.startswith("nn"):
            return values
        if kind.interpolation == "linear" and kind.output.kind == "u" and kind.output.itemsize < 4:
            # A blend lies between its pixels, so it needs rounding but no saturation.
            half = float(np.nextafter(np.float32(0.5), np.float32(0)))
            return [(value + half).to(INT32).to(kind.output) for value in values]
        return [convert(value, kind.output) for value in values]


@generated
def warp_kernel(kind: Warping) -> Code:
    code = Code(5)
    with code.rows(*code.arguments[:2]) as fields, ExitStack() as planes:
        _Job(code, fields, kind, planes).warp_plane()
    return code
