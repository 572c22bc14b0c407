"""The `box_encoder` operator."""

from functools import lru_cache

import numpy as np

from ogive.core import pool
from ogive.core.dtypes import FLOAT32, Array
from ogive.core.errors import ArgumentError, DataError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, Numbers, ignore_float_errors
from ogive.fn._box_inputs import boxes_of, labels_of, packed
from ogive.graph.node import operator
from ogive.graph.run import current, refuse
from ogive.graph.stage import allocated
from ogive.kernels.cpu.box_matching import LANES, Anchors, encode_boxes

_LEAST_JOB = 1 << 19
"""A thread is worth waking for about this many pairs of an anchor and a box."""
_WRITING_COST = 8
"""Writing a sample's output takes about as long as matching this many boxes."""


@operator(outputs=lambda _: 2)
@ignore_float_errors
def box_encoder(
    boxes: Data,
    labels: Data,
    /,
    *,
    anchors: Numbers,
    criteria: float = 0.5,
    offset: bool = False,
    scale: float = 1.0,
    means: Numbers = (0.0, 0.0, 0.0, 0.0),
    stds: Numbers = (1.0, 1.0, 1.0, 1.0),
) -> tuple[Data, Data]:
    """Match a detector's anchors with an image's boxes, as SSD does.

    Each box takes the anchor with which its intersection over union (IoU) is greatest. Every other
    anchor takes its best box, if their IoU is above `criteria`. Among equals the last one wins.

    Args:
        boxes: A row (left, top, right, bottom) for each box, in the units of the anchors.
        labels: An integer for each box. Label 0 stands for the background.
        anchors: Left, top, right and bottom of each anchor, as rows or as one flat list.
        criteria: The IoU that a match must exceed.
        offset: Whether to give a box relative to its anchor: the distance between their centres
            over the anchor's size, and the logarithm of the ratio of their sizes.
        scale: A positive factor on both boxes and anchors, which cancels in the offsets.
        means: Four numbers to subtract from the offsets.
        stds: Four numbers to divide the offsets by then.

    Returns:
        A float32 row (centre x, centre y, width, height) and an int32 label for each anchor. An
        anchor without a match has the label 0, and its own box, or zeros if `offset`.

    Examples:
        >>> anchors, box = [[0, 0, 0.5, 1], [0.5, 0, 1, 1]], np.array([[0.5, 0, 1, 0.5]])
        >>> boxes, labels = box_encoder(box, np.array([7]), anchors=anchors)
        >>> boxes.tolist(), labels.tolist()
        ([[0.25, 0.5, 0.5, 1.0], [0.75, 0.25, 0.5, 0.5]], [0, 7])
    """
    criteria, offset = read.number("criteria", criteria), read.switch("offset", offset)
    if not 0 <= criteria <= 1:
        raise ArgumentError(f"criteria must be from 0 to 1, not {criteria}")
    if read.number("scale", scale) <= 0:
        raise ArgumentError(f"scale must be positive, not {scale}")
    corners = read.constant("anchors", anchors).astype(np.float32)
    prepared = _prepared(corners.tobytes(), offset, _four("means", means), _four("stds", stds))
    given = boxes_of(boxes, extents=False, relative=False)
    classes = _as_int32(labels_of(labels, given), given.counts)
    targets, firsts = _targets(given.values, offset), given.firsts
    run, count = current(), len(prepared.shifts)
    encoded = allocated(16 * count * run.size).view(np.float32).reshape(run.size, 4 * count)
    matched = allocated(4 * count * run.size).view(np.int32).reshape(run.size, count)
    work = count * (len(targets) + _WRITING_COST * run.size)
    jobs = min(1 + work // _LEAST_JOB, 2 * run.threads - 1, run.size)

    def encode(job: int) -> None:
        start, end = run.size * job // jobs, run.size * (job + 1) // jobs
        scores = np.empty(len(prepared.blocks) // 5, np.float32)
        inputs = firsts[start : end + 1], given.values, targets, classes
        outputs = scores, np.empty(len(scores), np.int32), encoded[start:end], matched[start:end]
        encode_boxes[FLOAT32](prepared, criteria, *inputs, *outputs)

    pool.each(encode, range(jobs), run.threads)
    shapes = np.full((run.size, 2), (count, 4))
    return packed(encoded, shapes), packed(matched, shapes[:, :1].copy())


def _four(name: str, value: Numbers) -> tuple[float, ...]:
    numbers = read.constant(name, value).ravel()
    if len(numbers) != 4 or not np.isfinite(numbers).all():
        raise ArgumentError(f"{name} must be 4 finite numbers, not {read.shown(numbers)}")
    return tuple(numbers.tolist())


def _as_int32(labels: Array, counts: Array) -> Array:
    if labels.size != len(labels):
        raise DataError(f"each box has labels of shape {labels.shape[1:]}; give it one label")
    narrow = labels.ravel().astype(np.int32)
    if (changed := narrow != labels.ravel()).any():
        row = changed.argmax()
        reason = f"label {labels.ravel()[row]} does not fit int32; number the classes from 1"
        refuse(counts.cumsum() > row, lambda _: reason, DataError)
    return narrow


def _targets(corners: Array, logarithms: bool) -> Array:
    """Return the centre and size of each box in float64, or its centre and the size's logarithm."""
    left, top, right, bottom = corners.T.astype(np.float64)
    sizes = np.array([right - left, bottom - top])
    centres = (left + right) / 2, (top + bottom) / 2
    return np.stack([*centres, *(np.log(sizes) if logarithms else sizes)], axis=1)


@lru_cache(8)
def _prepared(
    content: bytes, offset: bool, means: tuple[float, ...], stds: tuple[float, ...]
) -> Anchors:
    """Check the anchors, given as the bytes of float32, and lay them out for the kernel."""
    if not content or len(content) % 16:
        raise ArgumentError(f"anchors must hold 4 numbers for each anchor, not {len(content) // 4}")
    if not all(stds):
        raise ArgumentError(f"stds must not hold 0, as {list(stds)} does")
    corners = np.frombuffer(content, np.float32).reshape(-1, 4)
    sizes = corners[:, 2:] - corners[:, :2]
    sound = (np.isfinite(sizes) & (sizes > 0 if offset else sizes >= 0)).all(axis=1)
    if not sound.all():
        raise ArgumentError(
            f"anchor {sound.argmin()}, {read.shown(corners[sound.argmin()])}, has no finite, "
            "positive size; give left, top, right and bottom"
        )
    # The anchors that fill the last block have no area, so no box matches them.
    padded = np.pad(np.c_[corners, sizes.prod(axis=1)], [(0, -len(corners) % LANES), (0, 0)])
    blocks = padded.reshape(-1, LANES, 5).transpose(0, 2, 1).ravel()
    own = _targets(corners, offset)
    if not offset:
        return Anchors(
            blocks, own.astype(np.float32).ravel(), np.zeros_like(own), np.ones_like(own)
        )
    units = np.c_[sizes, np.ones(sizes.shape)]
    return Anchors(blocks, np.zeros(own.size, np.float32), own + units * means, 1 / (units * stds))
