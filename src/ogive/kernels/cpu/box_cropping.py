"""The kernel that draws crop windows until one overlaps a sample's boxes enough.

A box or a window is its start along each axis, then its end, as shares of the image's size.
"""

import math
from typing import NamedTuple

from ogive.core.hashing import GAMMA, LAST_SHIFT, ROUNDS
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import Floats, FloatTable, Ints

NO_CROP = -1.0
"""The threshold that stands for keeping the whole image."""
BY_CENTRE = -1.0
"""The pruning threshold that stands for keeping the boxes whose centres are in the window."""
_STEP = GAMMA - 2**64
(_SHIFT_1, _FACTOR_1), (_SHIFT_2, _FACTOR_2) = ((s, factor - 2**64) for s, factor in ROUNDS)


class Rules(NamedTuple):
    """What a window must satisfy. It is the same for all samples."""

    thresholds: Floats
    ratios: FloatTable
    """The range of aspect ratios for x/y, and in a volume for x/z and y/z."""
    least_scale: float
    most_scale: float
    attempts: int
    """The attempts for which one threshold is kept."""
    total_attempts: int
    iou: bool
    every_box: bool
    prune: float
    fixed: bool
    """Whether windows have a given size, and start at whole pixels."""


@inline
def _draw(state: int) -> tuple[float, int]:
    """Return SplitMix64's next draw from [0, 1), and its next state."""
    bits = wrapped((state ^ v.unsigned_shift(state, _SHIFT_1)) * _FACTOR_1)
    bits = wrapped((bits ^ v.unsigned_shift(bits, _SHIFT_2)) * _FACTOR_2)
    bits ^= v.unsigned_shift(bits, LAST_SHIFT)
    return v.unsigned_shift(bits, 12) * 2.0**-52, wrapped(state + _STEP)


@inline
def _fit_ratios(ratios: FloatTable, image: Floats, size: Floats) -> bool:
    """Give a relative size the aspect ratios that are fixed, and tell if it has the others.

    The longest side keeps its length in pixels, so the window may outgrow an oblong image.
    """
    ndim, before, after = len(size), 0.0, 0.0
    for axis in range(ndim):
        before = max(before, size[axis] * image[axis])
    for i in range(ndim):
        for j in range(i + 1, ndim):
            if ratios[i + j - 1, 0] == ratios[i + j - 1, 1]:
                size[j] = size[i] * image[i] / (ratios[i + j - 1, 0] * image[j])
    for axis in range(ndim):
        after = max(after, size[axis] * image[axis])
    for axis in range(ndim):
        if not size[axis] > 0.0:
            return False
        size[axis] = size[axis] / after * before
    for i in range(ndim):
        for j in range(i + 1, ndim):
            ratio = size[i] * image[i] / (size[j] * image[j])
            # The margin lets a fixed ratio pass although it was rounded.
            if not ratios[i + j - 1, 0] * (1 - 1e-6) <= ratio <= ratios[i + j - 1, 1] * (1 + 1e-6):
                return False
    return True


@inline
def _volumes(box: Floats, window: Floats) -> tuple[float, float, float]:
    """Return the volumes of the intersection, the box and the window."""
    ndim, common, own, whole = len(box) >> 1, 1.0, 1.0, 1.0
    for axis in range(ndim):
        end = min(box[ndim + axis], window[ndim + axis])
        common *= max(end - max(box[axis], window[axis]), 0.0)
        own *= box[ndim + axis] - box[axis]
        whole *= window[ndim + axis] - window[axis]
    return common, own, whole


@inline
def _overlap(
    rules: Rules, boxes: FloatTable, first: int, end: int, window: Floats, floor: float
) -> float:
    """Return the least or the greatest overlap with a box. A result below `floor` may be rough."""
    result = 1.0 if rules.every_box else 0.0
    for box in range(first, end):
        common, own, whole = _volumes(boxes[box], window)
        share = common / (own + whole - common if rules.iou else own) if common > 0.0 else 0.0
        result = min(result, share) if rules.every_box else max(result, share)
        if rules.every_box and result < floor:
            break
    return result


@inline
def _survives(box: Floats, window: Floats, prune: float) -> bool:
    if prune != BY_CENTRE:
        common, own, _ = _volumes(box, window)
        return common > 0.0 and common >= prune * own
    ndim = len(box) >> 1
    for axis in range(ndim):
        if not window[axis] <= (box[axis] + box[ndim + axis]) / 2 < window[ndim + axis]:
            return False
    return True


@inline
def _place(fixed: bool, image: Floats, size: Floats, window: Floats, state: int) -> int:
    """Put a window of `size` at a random place. One that is larger than the image covers it."""
    ndim = len(size)
    for axis in range(ndim):
        draw, state = _draw(state)
        if fixed:
            room = image[axis] - size[axis]
            start = min(room, 0.0) + math.floor(draw * (abs(room) + 1))
            window[axis] = start / image[axis]
            window[ndim + axis] = (start + size[axis]) / image[axis]
        else:
            window[axis] = draw * (1 - size[axis])
            window[ndim + axis] = window[axis] + size[axis]
    return state


@inline
def _search(
    rules: Rules,
    state: int,
    boxes: FloatTable,
    first: int,
    end: int,
    image: Floats,
    size: Floats,
    window: Floats,
    chosen: Floats,
) -> int:
    """Write a window to `chosen`. Return 1 if it is valid, 0 if it is not, and -1 for no crop."""
    best, threshold, remaining = -1.0, 0.0, 0
    for _ in range(rules.total_attempts):
        if remaining == 0:
            draw, state = _draw(state)
            threshold, remaining = (
                rules.thresholds[int(draw * len(rules.thresholds))],
                rules.attempts,
            )
            if threshold == NO_CROP:
                return -1
        remaining -= 1
        if not rules.fixed:
            for axis in range(len(size)):
                draw, state = _draw(state)
                size[axis] = rules.least_scale + draw * (rules.most_scale - rules.least_scale)
            if not _fit_ratios(rules.ratios, image, size):
                continue
        state = _place(rules.fixed, image, size, window, state)
        overlap = _overlap(rules, boxes, first, end, window, min(best, threshold))
        valid = first == end
        if overlap >= threshold:
            for box in range(first, end):
                valid = valid or _survives(boxes[box], window, rules.prune)
        if valid or overlap > best:
            best = overlap
            for i in range(len(window)):
                chosen[i] = window[i]
        if valid:
            return 1
    return 0


@Kernel
def crop_boxes(
    rules: Rules,
    keys: Ints,
    firsts: Ints,
    boxes: FloatTable,
    images: FloatTable,
    sizes: FloatTable,
    scratch: Floats,
    windows: FloatTable,
    counts: Ints,
    rows: Ints,
) -> tuple[int, int]:
    """Choose each sample's window, and move the boxes that survive it to the start of `boxes`.

    `windows` must start as the whole image. `counts` gets the number of each sample's survivors,
    and `rows` their old rows. Return the number of survivors, and of samples with no valid window.
    """
    ndim, kept, failures = images.shape[1], 0, 0
    for sample in range(len(keys)):
        first, end, window = firsts[sample], firsts[sample + 1], windows[sample]
        image, size = images[sample], sizes[sample]
        found = _search(rules, keys[sample], boxes, first, end, image, size, scratch, window)
        failures += found == 0
        if found < 0:
            for axis in range(ndim):
                window[axis], window[ndim + axis] = 0.0, 1.0
        counts[sample] = 0
        for box in range(first, end):
            if found < 0 or _survives(boxes[box], window, rules.prune):
                for axis in range(ndim):
                    start, extent = window[axis], window[ndim + axis] - window[axis]
                    for i in range(axis, 2 * ndim, ndim):
                        inside = min(max(boxes[box, i] - start, 0.0), extent)
                        boxes[kept, i] = inside / extent if inside > 0.0 else 0.0
                rows[kept] = box
                counts[sample] += 1
                kept += 1
    return kept, failures
