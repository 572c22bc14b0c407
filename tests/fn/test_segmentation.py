"""The operators on masks, against `scipy.ndimage.label` and a few lines of NumPy."""

from collections import Counter
from unittest import mock

import numpy as np
import pytest
from scipy import ndimage, stats

import ogive as og
from ogive import fn
from ogive.fn import _masks
from ogive.fn.segmentation import random_mask_pixel, random_object_bbox, select_masks

DRAWS = 3000
MASK = np.array(
    [[1, 0, 0, 2, 2, 0, 1], [0, 1, 0, 0, 0, 0, 1], [0, 1, 0, 3, 3, 0, 1], [2, 0, 0, 3, 0, 0, 0]],
    np.uint8,
)


def boxes_of(mask, label):
    found = ndimage.find_objects(ndimage.label(mask == label)[0])
    return [(*(x.start for x in box), *(x.stop for x in box)) for box in found]


def repeated(sample):
    return og.Batch(np.broadcast_to(sample, (DRAWS, *sample.shape)))


def assert_drawn_from(rows, weights):
    counts = Counter(map(tuple, rows.tolist()))
    assert counts.keys() == weights.keys()
    expected = np.array(list(weights.values())) * len(rows) / sum(weights.values())
    assert len(counts) == 1 or stats.chisquare([counts[x] for x in weights], expected)[1] > 1e-4


def assert_finds_every_object(masks, background=0, cached=False):
    tables, pick = [], _masks.pick_objects

    def recording(objects, counts, *rest):
        tables.extend(np.split(objects[:, 1:].copy(), counts.cumsum()[:-1]))
        pick(objects, counts, *rest)

    def graph():
        mask = fn.external_source([og.Batch(masks)])
        return random_object_bbox(mask, background=background, cache_objects=cached, format="box")

    with mock.patch.object(_masks, "pick_objects", recording):
        (drawn,) = og.pipeline_def(graph, batch_size=len(masks), threads=1, prefetch=0)().run()
    for mask, table, box in zip(masks, tables, drawn, strict=True):
        expected = [
            (label, *box)
            for label in set(np.unique(mask).tolist()) - {background}
            for box in boxes_of(mask, label)
        ]
        # The search leaves out trailing axes of length 1.
        missing, half = (1 + 2 * mask.ndim - table.shape[1]) // 2, (1 + table.shape[1]) // 2
        found = [
            (label, *row[1:half], *[0] * missing, *row[half:], *[1] * missing)
            for label, row in zip(
                table[:, 0].astype(mask.dtype).tolist(), table.tolist(), strict=True
            )
        ]
        assert sorted(found) == sorted(expected)
        assert tuple(box) in ({row[1:] for row in expected} or {(0,) * mask.ndim + mask.shape})


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i4", "i8"])
@pytest.mark.parametrize("ndim", [1, 2, 3, 4, 7])
def test_every_object_is_found(dtype, ndim):
    rng, masks = np.random.default_rng(ndim), []
    for density in 0.02, 0.3, 0.6, 0.9, 1:
        shape = rng.integers(1, 2 + int(1500 ** (1 / ndim)), ndim)
        mask = rng.choice([1, -1], shape, p=[0.8, 0.2]) * (rng.random(shape) < density)
        masks.append(mask.repeat(rng.choice([1, 1, 37]), -1).astype(dtype)[::-1])
    for background in 0, 1, 2**40:
        assert_finds_every_object(masks, background)
    assert_finds_every_object([mask[..., None] for mask in masks])


def test_more_objects_than_there_is_room_for_at_first():
    board = (np.indices((260, 256)).sum(axis=0) % 2).astype(np.uint8)
    stripes = np.indices((2200, 128), np.uint8)[1] % 2
    assert_finds_every_object([MASK, board, MASK, stripes])


def test_the_cache_changes_nothing_and_stays_bounded(monkeypatch):
    monkeypatch.setattr(_masks, "_cache", cache := _masks._Cache())
    monkeypatch.setattr(_masks, "_CACHE_BYTES", 20_000)
    rng = np.random.default_rng(0)
    mask = (rng.random((130, 131)) < 0.003).astype(np.uint8)
    for at in [-1, *rng.integers(mask.size, size=12)]:
        mask.flat[at] ^= 1
        assert_finds_every_object([mask, MASK, mask.reshape(131, 130), mask], cached=True)
        assert_finds_every_object([mask], background=1, cached=True)
        assert 0 < sum(table.nbytes for table in cache._tables.values()) <= 20_000
    monkeypatch.setattr(_masks, "_searched", None)
    assert_finds_every_object([mask], background=1, cached=True)


@pytest.mark.parametrize(
    ("arguments", "classes"),
    [
        ({}, {1: 1, 2: 1, 3: 1}),
        ({"background": 2}, {0: 1, 1: 1, 3: 1}),
        ({"classes": [0, 3, 9]}, {0: 1, 3: 1}),
        ({"class_weights": [1, 0, 3, 50]}, {1: 1, 3: 3}),
        ({"class_weights": [1, 2, 3], "background": 2}, {0: 1, 1: 2, 3: 3}),
        ({"classes": [3, 1], "class_weights": [1e-30, 4e-30]}, {3: 1, 1: 4}),
        ({"threshold": [2, 1], "foreground_prob": 0.6}, {1: 1, 3: 1}),
        ({"k_largest": 2}, {1: 1, 2: 1, 3: 1}),
        ({"k_largest": 1, "threshold": [1, 2]}, {2: 1, 3: 1}),
        ({"ignore_class": True}, {1: 1, 2: 1, 3: 1}),
        ({"ignore_class": True, "k_largest": 3}, {1: 1, 2: 1, 3: 1}),
    ],
    ids=str,
)
def test_the_distribution_of_boxes(arguments, classes):
    groups = [(boxes_of(MASK, label), weight) for label, weight in classes.items()]
    if arguments.get("ignore_class"):
        groups = [(sorted(box for boxes, _ in groups for box in boxes), 1)]
    chance, expected = arguments.get("foreground_prob", 1), Counter()
    for boxes, weight in groups:
        sides = {box: np.subtract(box[2:], box[:2]) for box in boxes}
        boxes = [box for box in boxes if (sides[box] >= arguments.get("threshold", 0)).all()]
        boxes = sorted(boxes, key=lambda box: -sides[box].prod())[: arguments.get("k_largest")]
        expected.update(dict.fromkeys(boxes, chance * weight / len(boxes)))
    expected[0, 0, *MASK.shape] += (1 - chance) * len(groups)
    drawn = random_object_bbox(repeated(MASK), format="box", seed=1, **arguments)
    assert_drawn_from(drawn.numpy(), +expected)


def test_arguments_for_each_sample_and_masks_without_objects():
    masks = og.Batch([MASK, MASK, np.zeros((0, 3), np.uint8), MASK, MASK])
    classes = og.Batch([np.int32(x) for x in ([3], [9, 8], [0], [], [2, 7, 7])])
    least = og.Batch(np.int32([[1], [1], [1], [1], [1]]))
    start, shape, label = random_object_bbox(
        masks, classes=classes, threshold=least, k_largest=1, output_class=True
    )
    assert start.numpy().tolist() == [[2, 3], [0, 0], [0, 0], [0, 0], [0, 3]]
    assert shape.numpy().tolist() == [[2, 2], [4, 7], [0, 3], [4, 7], [1, 2]]
    assert label.numpy().tolist() == [3, 0, -1, 0, 2]


def test_draws_depend_on_neither_batch_size_nor_threads():
    masks = np.random.default_rng(0).integers(0, 4, (6, 90, 100), np.uint8).repeat(30, axis=1)

    def draws(size, threads):
        def graph():
            mask = fn.external_source(list(masks), batch=False) + np.uint8(0)
            start, shape = random_object_bbox(mask)
            corner = fn.roi_random_crop(mask, crop_shape=9, roi_start=start, roi_shape=shape)
            return corner, random_mask_pixel(mask, foreground=1)

        pipeline = og.pipeline_def(graph, batch_size=size, threads=threads, seed=3)()
        return np.vstack([np.hstack(pipeline.run()) for _ in range(6 // size)])

    assert np.array_equal(draws(6, 3), draws(1, 1))


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "i2", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_a_pixel_is_uniform_over_the_foreground(dtype):
    values = [0, 1, 2, 127] + [-128, -1] * (dtype[0] in "if")
    values += [-0.0, 0.5, np.nan, -np.nan, np.inf, -np.inf] * (dtype[0] == "f")
    mask = np.array(values).astype(dtype).reshape(2, -1)
    levels = -1e30, -129, -128, -1, -0.5, -(2**-30), 0, 0.5, 1, 2, 126.5, 127, 257, 1e30
    for name, compare in ("threshold", np.greater), ("value", np.equal):
        for level in levels:
            chosen = compare(mask.astype(np.float64), level)
            places = np.argwhere(chosen | ~chosen.any()).tolist()
            drawn = random_mask_pixel(repeated(mask)[:300], foreground=1, seed=0, **{name: level})
            assert_drawn_from(drawn.numpy(), dict.fromkeys(map(tuple, places), 1))


def test_a_pixel_of_a_large_mask():
    mask = np.zeros((3, 50, 61), np.int16)
    mask.flat[[0, 31, 32, 4095, 4096, 8200, -1]] = 5
    wanted = og.Batch(np.arange(DRAWS) % 2)
    drawn = random_mask_pixel(repeated(mask), foreground=wanted, seed=0).numpy()
    assert_drawn_from(drawn[1::2], dict.fromkeys(map(tuple, np.argwhere(mask).tolist()), 1))
    assert_drawn_from(drawn[::2, :1], {(0,): 1, (1,): 1, (2,): 1})


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize(("start", "end", "crop"), [(1, 3, 5), (1, 8, 4), (7, 9, 4), (0, 9, 9)])
def test_a_window_is_uniform_over_those_that_cover_most(start, end, crop, bounded):
    places = range(9 - crop + 1) if bounded else range(-20, 20)
    covered = {at: min(end, at + crop) - max(start, at) for at in places}
    best = {(at,): 1 for at in places if covered[at] == max(covered.values())}
    drawn = fn.roi_random_crop(
        *[repeated(np.zeros(9))] * bounded,
        crop_shape=crop,
        roi_start=repeated(np.array([start])),
        roi_end=end,
        seed=0,
    )
    assert_drawn_from(drawn.numpy(), best)


def test_every_polygon_of_a_mask_is_selected():
    polygons = np.array([[4, 0, 3], [-1, 3, 7], [4, 7, 10], [2, 10, 13]])
    vertices = np.arange(26.0).reshape(13, 2)
    kept, points = select_masks([2, 4], polygons, vertices, reindex_masks=True)
    assert kept.tolist() == [[0, 0, 3], [1, 3, 6], [1, 6, 9]]
    assert np.array_equal(points, vertices[np.r_[10:13, 0:3, 7:10]])
    assert [x.shape for x in select_masks([], polygons[:0], vertices[:0])] == [(0, 3), (0, 2)]


def _window(**changes):
    return fn.roi_random_crop(MASK, **{"crop_shape": 2, "roi_start": 1, "roi_end": 3} | changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random_mask_pixel(MASK[:0]), r"sample 0: .*\(0, 7\) has no pixel"),
        (lambda: random_mask_pixel(MASK, value=1, threshold=1), "not both"),
        (lambda: random_object_bbox(MASK / 2), "integers or bool"),
        (lambda: random_object_bbox(np.array(1)), "no axes"),
        (lambda: random_object_bbox(MASK, classes=[0], background=0), "among the classes"),
        (lambda: random_object_bbox(MASK, classes=[1], class_weights=[1, 2]), "one number for"),
        (lambda: random_object_bbox(MASK, class_weights=[-1]), "negative"),
        (lambda: random_object_bbox(MASK, classes=[1.5]), "whole numbers"),
        (lambda: random_object_bbox(MASK, ignore_class=True, output_class=True), "not both"),
        (lambda: random_object_bbox(MASK, k_largest=0), "k_largest"),
        (lambda: random_object_bbox(MASK, threshold=[1, 1, 1]), "1 or 2 numbers"),
        (lambda: random_object_bbox(np.array([2**40]), output_class=True), "does not fit"),
        (lambda: _window(crop_shape=5), "larger than the input"),
        (lambda: _window(crop_shape=-1), "negative"),
        (lambda: _window(crop_shape=[1, 1, 1]), "1 or 2 numbers"),
        (lambda: _window(roi_end=5), "reaches outside"),
        (lambda: _window(roi_end=0), "ends before"),
        (lambda: _window(roi_end=None), "roi_end or roi_shape"),
        (lambda: _window(roi_start=1e30), "far too large"),
        (lambda: _window(in_shape=9), "not both"),
        (lambda: select_masks([1, 1], [[1, 0, 3]], np.eye(3)), "repeats 1"),
        (lambda: select_masks([2], [[1, 0, 3]], np.eye(3)), "sample 0: no polygon"),
        (lambda: select_masks([1], [[1, 0, 4]], np.eye(3)), "not a range"),
        (lambda: select_masks([2**32 + 1], [[1, 0, 3]], np.eye(3)), "int32"),
        (lambda: select_masks([1], [[1, 0]], np.eye(3)), "columns"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(og.OgiveError, match=message):
        call()
