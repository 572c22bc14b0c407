"""A quicker way for rows that an affine warp only shifts, as translations and shears along x do.

All pixels of such a row have the same weights, so its values are blended in whole vectors, straight
from memory. The bits are those that the general way would give.
"""

from ogive.core.dtypes import INT64
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import Value, clamp, intrinsic, where
from ogive.kernels.emit.warp_blending import as_output, blended
from ogive.kernels.emit.warp_pixels import Plane, Tap, Warping
from ogive.kernels.emit.warp_taps import FILLING, LANES, Extent, Line, taps_at

_RUN = 32


def can_shift(kind: Warping) -> bool:
    """Tell whether an affine kernel looks for shifted rows. Blending rounds 64-bit integers."""
    plain = kind.interpolation in ("nn", "linear") and kind.border in (*FILLING, "clamp")
    exact = kind.source.kind == "f" or kind.source.itemsize < 8
    return kind.rank == 2 and plain and exact


def evened(line: Line, width: Extent) -> Line:
    """Round the start of a row whose step is 1, so that no position inside the image is rounded."""
    start = line.starts[0]
    reach = intrinsic("copysign", width.length.lane(0), start)
    start = where(line.steps[0].eq(1), start + reach - reach, start)
    return Line(line.steps, [start, *line.starts[1:]])


def write_shifted(
    code: Code,
    kind: Warping,
    plane: Plane,
    extents: list[Extent],
    line: Line,
    row: Value,
    left: Value,
    columns: Value,
) -> list[Value]:
    """If `line` is a shift, write those of the `columns` from `left` on that lie inside the image.

    Return the first column that was written and their number, both multiples of `LANES`.
    """
    real, nothing = line.starts[0].dtype, [left.like(0)] * 2
    dense = plane.strides[0].eq(plane.channels * kind.source.itemsize)

    def column_at(position: Value) -> Value:
        """Return the first column whose source is not before `position`."""
        x = intrinsic("ceil", position - line.starts[0]) - left.to(real)
        return clamp(x, 0, columns.to(real)).to(INT64)

    def inside() -> list[Value]:
        first = column_at(code.constant(0.5, real)) + (LANES - 1) & -LANES
        count = column_at(extents[0].last.lane(0) - 0.5) - first & -LANES
        positions = line((left + first).to(real).spread(LANES))
        axes = [
            taps_at(position, extent, kind.interpolation, kind.border)
            for position, extent in zip(positions, extents, strict=True)
        ]
        length = count * plane.channels
        usable = length >= _RUN
        if kind.border in FILLING:
            usable &= axes[1].coverage.lane(0).eq(1)
        with code.when(usable):
            source = plane.address
            for taps, stride in zip(axes, plane.strides, strict=True):
                source += taps.cells[0].lane(0).to(INT64) * stride
            weights = [[x.lane(0).to(kind.work) for x in taps.weights] for taps in axes]
            output = row + (left + first) * plane.channels * kind.output.itemsize
            _write(code, kind, plane, source, output, length, weights)
        return [first, where(usable, count, 0)]

    return code.choose(line.steps[0].eq(1) & line.steps[1].eq(0) & dense, inside, lambda: nothing)


def _write(
    code: Code,
    kind: Warping,
    plane: Plane,
    source: Value,
    output: Value,
    length: Value,
    weights: list[list[Value]],
) -> None:
    """Write `length` values. The last axes are not blended while their weights are zero."""
    needed = length.like(0)
    for axis, own in enumerate(weights):
        if own:
            needed = where(own[0].ne(0), needed.like(axis + 1), needed)
    for count in range(3 if weights[0] else 1):
        with code.when(needed.eq(count)), code.sweep(length, _RUN) as at:

            def values(tap: Tap, at: Value = at) -> list[Value]:
                start = source + at * kind.source.itemsize
                steps = [stride * i for stride, i in zip(plane.strides, tap, strict=True)]
                return [load(sum(steps, start), kind.source, _RUN)]

            (value,) = blended(kind, values, weights[:count] + [[]] * (2 - count))
            store(output + at * kind.output.itemsize, as_output(kind, value))
