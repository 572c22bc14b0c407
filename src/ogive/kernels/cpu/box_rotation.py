"""The kernel that turns boxes with their image, and drops those that leave its canvas."""

from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import FloatTable, Ints, IntTable

_ROUNDING = 1e-9
"""The share of a box that may be lost to rounding without counting as outside the canvas."""


@inline
def _clipped(centre: float, side: float, limit: int) -> tuple[float, float]:
    """Return the start and end of the part of a side that lies from 0 to `limit`."""
    start, end = centre - side / 2, centre + side / 2
    return min(max(start, 0.0), float(limit)), min(max(end, 0.0), float(limit))


@Kernel
def rotate_boxes(
    firsts: Ints,
    boxes: FloatTable,
    turns: FloatTable,
    images: IntTable,
    canvases: IntTable,
    relative: bool,
    growth: float,
    least: float,
    counts: Ints,
    rows: Ints,
) -> int:
    """Turn boxes (left, top, right, bottom), and move those that survive to the start of `boxes`.

    Each sample has a cosine and a sine in `turns`, and a width and a height in `images` and
    `canvases`. `counts` gets the number of each sample's survivors, and `rows` their old rows.
    Return the number of survivors.
    """
    kept = 0
    for sample in range(len(counts)):
        cos, sin, image, canvas = (
            turns[sample, 0],
            turns[sample, 1],
            images[sample],
            canvases[sample],
        )
        unit_x, unit_y = (image[0], image[1]) if relative else (1, 1)
        new_x, new_y = (canvas[0], canvas[1]) if relative else (1, 1)
        counts[sample] = 0
        for row in range(firsts[sample], firsts[sample + 1]):
            box = boxes[row]
            x = ((box[0] + box[2]) * unit_x - image[0]) / 2
            y = ((box[1] + box[3]) * unit_y - image[1]) / 2
            width, height = (box[2] - box[0]) * unit_x, (box[3] - box[1]) * unit_y
            enclosing_width = abs(cos) * width + abs(sin) * height
            enclosing_height = abs(sin) * width + abs(cos) * height
            if abs(sin) > abs(cos):  # The image is nearer to lying on its side than to standing.
                width, height = height, width
            width += growth * (enclosing_width - width)
            height += growth * (enclosing_height - height)
            left, right = _clipped(cos * x + sin * y + canvas[0] / 2, width, canvas[0])
            top, bottom = _clipped(cos * y - sin * x + canvas[1] / 2, height, canvas[1])
            if (right - left) * (bottom - top) >= (least - _ROUNDING) * width * height:
                boxes[kept, 0], boxes[kept, 1] = left / new_x, top / new_y
                boxes[kept, 2], boxes[kept, 3] = right / new_x, bottom / new_y
                rows[kept] = row
                counts[sample] += 1
                kept += 1
    return kept
