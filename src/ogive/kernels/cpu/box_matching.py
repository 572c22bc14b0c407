"""The kernel that matches anchors with boxes, as SSD does."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from ogive.core.dtypes import FLOAT32, INT32, Array
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arguments import ArrayType
from ogive.kernels.compiler.arrays import load, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import FloatTable, Ints

Singles: TypeAlias = Annotated[Array, lambda _: ArrayType(1, FLOAT32)]
SingleTable: TypeAlias = Annotated[Array, lambda _: ArrayType(2, FLOAT32)]
Labels: TypeAlias = Annotated[Array, lambda _: ArrayType(1, INT32)]
LabelTable: TypeAlias = Annotated[Array, lambda _: ArrayType(2, INT32)]
LANES = 16
_FORCED = 2.0
"""The score of a box's best anchor, which no true IoU can beat."""


class Anchors(NamedTuple):
    blocks: Singles
    """For each `LANES` anchors, a vector each of their left, top, right, bottom and area."""
    unmatched: Singles
    """The output of a sample without boxes."""
    shifts: FloatTable
    factors: FloatTable
    """A match is encoded as `(target - shift) * factor`, with a row of four for each anchor."""


@inline
def _score_box(
    anchors: Anchors, box: Singles, number: int, criteria: float, scores: Singles, owners: Labels
) -> None:
    """Give a box the anchors that overlap it enough, unless an earlier box overlaps them more.

    The box also takes its best anchor. Among equals, the last box and the last anchor win.
    """
    left, top = v.splat(box[0], scores, LANES), v.splat(box[1], scores, LANES)
    right, bottom = v.splat(box[2], scores, LANES), v.splat(box[3], scores, LANES)
    area = (right - left) * (bottom - top)
    best, places = v.splat(0.0, scores, LANES), v.splat(-1, owners, LANES)
    for i in range(0, len(scores), LANES):
        blocks, at = anchors.blocks, 5 * i
        width = v.minimum(load(blocks, at + 2 * LANES, LANES), right)
        width = v.maximum(width - v.maximum(load(blocks, at, LANES), left), 0.0)
        height = v.minimum(load(blocks, at + 3 * LANES, LANES), bottom)
        height = v.maximum(height - v.maximum(load(blocks, at + LANES, LANES), top), 0.0)
        common = width * height
        touching = common > 0.0
        if v.bitmask(touching):
            iou = common / (area + load(blocks, at + 4 * LANES, LANES) - common)
            better = touching & (iou >= best)
            best, places = v.where(better, iou, best), v.where(better, i, places)
            if v.bitmask(iou > criteria):
                held = load(scores, i, LANES)
                taken = (iou > criteria) & (iou >= held)
                store(scores, i, v.where(taken, iou, held))
                store(owners, i, v.where(taken, number, load(owners, i, LANES)))
    anchor = v.greatest(v.where(best >= v.greatest(best), places + v.iota(places), -1))
    if v.greatest(best) <= 0.0:
        anchor = len(anchors.shifts) - 1
    scores[anchor], owners[anchor] = _FORCED, number


@Kernel
def encode_boxes(
    anchors: Anchors,
    criteria: float,
    firsts: Ints,
    boxes: SingleTable,
    targets: FloatTable,
    labels: Labels,
    scores: Singles,
    owners: Labels,
    encoded: SingleTable,
    classes: LabelTable,
) -> None:
    """Write a row of `encoded` and of `classes` for each sample, whose boxes start at `firsts`.

    `scores` and `owners` are scratch space, with an element for each anchor of the padded blocks.
    """
    for sample in range(len(encoded)):
        for i in range(0, len(scores), LANES):
            store(scores, i, v.splat(0.0, np.float32, LANES))
        first, row, row_classes = firsts[sample], encoded[sample], classes[sample]
        for box in range(first, firsts[sample + 1]):
            _score_box(anchors, boxes[box], box - first, criteria, scores, owners)
        for i in range(len(row_classes)):
            store(row, 4 * i, load(anchors.unmatched, 4 * i, 4))
        for i in range(len(row_classes)):
            row_classes[i] = 0
        for i in range(0, len(scores), LANES):
            matched = v.bitmask(load(scores, i, LANES) > 0.0)
            while matched:
                anchor = i + v.first_bit(matched)
                matched &= matched - 1
                box = first + owners[anchor]
                row_classes[anchor] = labels[box]
                shifted = load(targets, 4 * box, 4) - load(anchors.shifts, 4 * anchor, 4)
                result = shifted * load(anchors.factors, 4 * anchor, 4)
                store(row, 4 * anchor, v.convert(result, np.float32))
