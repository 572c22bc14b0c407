"""The kernel that gives an RGB image the losses of a 4:2:0 JPEG, with libjpeg-turbo's results.

It skips the entropy coding, which loses nothing and takes much of a real round trip's time.
"""

from typing import NamedTuple

from ogive.core.dtypes import INT16, INT32, INT64, UINT8
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, prefetch, store
from ogive.kernels.compiler.values import Value, clamp, minimum, pick
from ogive.kernels.emit.jpeg_blocks import distort_block, rounded_shift

LANES = 16
"""The pixels that are converted at a time, which is the width of a block of chroma."""


class _Plane(NamedTuple):
    """Y, Cb or Cr. It has room for whole blocks, and for one more value before and after a row."""

    start: Value
    pitch: Value
    height: Value
    width: Value

    def row(self, y: Value) -> Value:
        return self.start + y * self.pitch


@generated
def jpeg_kernel() -> Code:
    """Distort one contiguous image.

    The arguments are the addresses of the input, the output, the tables for luma and chroma, and
    room for each plane. The planes' pitch, and the image's height and width follow.
    """
    code = Code(9)
    source, output, tables, *rooms, pitch, height, width = code.arguments
    luma = _Plane(rooms[0], pitch, height, width)
    chroma = [_Plane(room, pitch, height + 1 >> 1, width + 1 >> 1) for room in rooms[1:]]
    _split(code, source, luma, chroma)
    for plane, table in zip([luma, *chroma], [tables, tables + 512, tables + 512], strict=True):
        _distort(code, plane, table)
    _join(code, output, luma, chroma)
    return code


def _split(code: Code, source: Value, luma: _Plane, chroma: list[_Plane]) -> None:
    """Convert to YCbCr, and average the chroma of each 2x2 pixels. The last pixels are repeated."""
    width, room = luma.width, code.buffer(3 * LANES)

    def pixels(row: Value, x: Value) -> list[Value]:
        def padded() -> list[Value]:
            with code.loop(0, 3 * LANES) as i:
                store(room + i, load(row + 3 * minimum(x + i / 3, width - 1) + i % 3, UINT8))
            return [room]

        (at,) = code.choose(x + LANES <= width, lambda: [row + 3 * x], padded, likely=True)
        prefetch(at + 12 * width)
        vectors = [load(at + i * LANES, UINT8, LANES) for i in range(3)]
        return [pick(vectors, range(c, 3 * LANES, 3)).to(INT32) for c in range(3)]

    with code.loop(0, chroma[0].height) as pair, code.loop(0, width, LANES) as x:
        blues, reds = [], []
        for y in (2 * pair, 2 * pair + 1):
            r, g, b = pixels(source + minimum(y, luma.height - 1) * width * 3, x)
            # These are JFIF's weights, with 16 fractional bits.
            r, b = r - g, b - g
            store(luma.row(y) + x, (g + rounded_shift(r * 19595 + b * 7471, 16)).to(UINT8))
            blues.append((b << 15) - r * 11059 + 32767 >> 16)
            reds.append((r << 15) - b * 5329 + 32767 >> 16)
        for plane, (upper, lower) in zip(chroma, (blues, reds), strict=True):
            left, right = (pick([upper + lower], range(i, LANES, 2)) for i in (0, 1))
            # Ties go down and up in turn.
            mean = left + right + code.constant([1, 2] * (LANES // 4), INT32) >> 2
            store(plane.row(pair) + (x >> 1), (mean + 128).to(UINT8))


def _distort(code: Code, plane: _Plane, table: Value) -> None:
    last = plane.row(plane.height - 1)
    with code.loop(plane.height, plane.height + 7 & -8) as y, code.loop(0, plane.width, 8) as x:
        store(plane.row(y) + x, load(last + x, UINT8, 8))
    with code.loop(0, plane.height, 8) as y, code.loop(0, plane.width, 8) as x:
        distort_block(plane.row(y) + x, plane.pitch, table)
    # The interpolation of chroma reads one value past each end of a row.
    with code.loop(0, plane.height) as y:
        first, end = plane.row(y), plane.row(y) + plane.width
        store(first - 1, load(first, UINT8))
        store(end, load(end - 1, UINT8))


def _join(code: Code, output: Value, luma: _Plane, chroma: list[_Plane]) -> None:
    width, room = luma.width, code.buffer(3 * LANES)
    order = [c * LANES + x for x in range(LANES) for c in range(3)]
    with code.loop(0, luma.height) as y, code.loop(0, width, LANES) as x:
        blue, red = (_enlarged(plane, y, x).to(INT32) - 128 for plane in chroma)
        grey = load(luma.row(y) + x, UINT8, LANES).to(INT32)
        changes = red * 91881, blue * -22554 - red * 46802, blue * 116130
        rgb = [clamp(grey + rounded_shift(change, 16), 0, 255).to(UINT8) for change in changes]
        at, fits = output + (y * width + x) * 3, x + LANES <= width
        (place,) = code.choose(fits, lambda: [at], lambda: [room])
        prefetch(at + 1024)
        for i in range(0, 3 * LANES, LANES):
            store(place + i, pick(rgb, order[i : i + LANES]))
        with code.when(~fits), code.loop(0, 3 * (width - x)) as byte:
            store(at + byte, load(room + byte, UINT8))


def _enlarged(plane: _Plane, y: Value, x: Value) -> Value:
    """Interpolate chroma linearly at a row of pixels. libjpeg only repeats it in a narrow image."""
    reach = (plane.width > 2).to(INT64)
    rows = y >> 1, clamp((y >> 1) + (2 * (y & 1) - 1) * reach, 0, plane.height - 1)

    def column(start: Value) -> Value:
        near, far = (load(plane.row(row) + start, UINT8, LANES // 2).to(INT16) for row in rows)
        return 3 * near + far

    centre = 3 * column(x >> 1)
    even, odd = centre + column((x >> 1) - reach) + 8, centre + column((x >> 1) + reach) + 7
    return pick([even, odd], [i // 2 + i % 2 * LANES // 2 for i in range(LANES)]) >> 4
