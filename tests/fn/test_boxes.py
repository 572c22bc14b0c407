"""The operators on boxes, against plain NumPy."""

import numpy as np
import pytest
from operator_examples.boxes import labelled_boxes, random_boxes

import ogive as og
from ogive import fn
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError

BOX, LABEL = np.float32([[0.1, 0.2, 0.5, 0.7]]), np.int32([3])
FREE = {"scaling": [0.3, 1], "aspect_ratio": [0.5, 2], "allow_no_crop": False, "seed": 1}
CALLS = {
    "bb_flip": lambda boxes, _: (fn.bb_flip(boxes, ltrb=True),),
    "bbox_paste": lambda boxes, _: (fn.bbox_paste(boxes, ratio=2, ltrb=True),),
    "bbox_rotate": lambda *x: fn.bbox_rotate(*x, angle=10, input_shape=[40, 60]),
    "random_bbox_crop": lambda *x: fn.random_bbox_crop(*x, **FREE)[2:],
    "box_encoder": lambda *x: fn.box_encoder(*x, anchors=[0, 0, 1, 1]),
}


def volumes(boxes):
    starts, ends = np.split(boxes, 2, -1)
    return (ends - starts).clip(0).prod(-1)


def common(a, b):
    half = a.shape[-1] // 2
    corners = np.maximum(a, b)[..., :half], np.minimum(a, b)[..., half:]
    return volumes(np.concatenate(corners, -1))


def iou(a, b):
    return common(a, b) / (volumes(a) + volumes(b) - common(a, b))


@pytest.mark.parametrize(("count", "grid"), [(1, 4), (16, 4), (37, 8), (8732, None)])
def test_anchors_take_their_best_boxes_and_the_last_of_equals(count, grid):
    rng = np.random.default_rng(count)
    anchors = random_boxes(rng, count, grid=grid)
    boxes = [random_boxes(rng, n, grid=grid) for n in (100, 0, 1, 5, 30)]
    numbers = [np.arange(1, len(x) + 1) for x in boxes]
    outputs = fn.box_encoder(og.Batch(boxes), og.Batch(numbers), anchors=anchors)
    for given, encoded, labels in zip(boxes, *outputs, strict=True):
        scores = iou(given[:, None], anchors)
        scores[np.arange(len(given)), count - 1 - scores[:, ::-1].argmax(1)] = 2
        scores = np.vstack([scores[::-1], np.zeros(count)])
        expected = np.where(scores.max(0) > 0.5, len(given) - scores.argmax(0), 0)
        np.testing.assert_array_equal(labels, expected)
        corners = anchors.copy()
        corners[expected > 0] = given[expected[expected > 0] - 1]
        starts, ends = corners[:, :2], corners[:, 2:]
        np.testing.assert_array_equal(encoded, np.c_[(starts + ends) / 2, ends - starts])


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("prune", [None, 0, 0.6])
@pytest.mark.parametrize(("kind", "every"), [("iou", False), ("overlap", True)])
def test_windows_keep_the_rules_and_boxes_move_into_them(ndim, prune, kind, every):
    rng = np.random.default_rng(ndim)
    boxes = [random_boxes(rng, n, ndim, grid=3) for n in rng.integers(1, 4, 20)]
    outputs = fn.random_bbox_crop(
        og.Batch(boxes),
        og.Batch([np.arange(len(x)) + 10 for x in boxes]),
        thresholds=0.2,
        threshold_type=kind,
        all_boxes_above_threshold=every,
        bbox_prune_threshold=prune,
        output_bbox_indices=True,
        **FREE,
    )
    for given, anchor, shape, moved, labels, indices in zip(boxes, *outputs, strict=True):
        window, centres = np.r_[anchor, anchor + shape], (given[:, :ndim] + given[:, ndim:]) / 2
        assert shape.min() >= 0.3
        assert shape.max() <= 2 * shape.min()
        assert window.min() >= 0
        assert window.max() <= 1
        shares = common(given, window) / volumes(given)
        assert (shares.min() if every else iou(given, window).max()) >= 0.2
        centred = ((centres >= anchor) & (centres < anchor + shape)).all(1)
        kept = np.flatnonzero(centred if prune is None else shares > prune)
        assert len(kept)
        assert indices.tolist() == kept.tolist() == (labels - 10).tolist()
        expected = ((given[kept] - np.tile(anchor, 2)) / np.tile(shape, 2)).clip(0, 1)
        np.testing.assert_allclose(moved, expected, atol=1e-6)


def test_fixed_windows_start_at_every_pixel_that_they_can():
    anchors, shapes, _ = fn.random_bbox_crop(
        og.Batch(np.zeros((300, 0, 4))),
        crop_shape=[7, 4],
        input_shape=[5, 7],
        shape_layout="HW",
        seed=0,
    )
    assert set(map(tuple, anchors)) == {(x, y) for x in range(4) for y in (-2, -1, 0)}
    assert set(map(tuple, shapes)) == {(4, 7)}


def test_layouts_only_rearrange_the_columns():
    boxes = random_boxes(np.random.default_rng(0), 9)

    def rearranged(x):
        return np.c_[x[:, 2:] - x[:, :2], x[:, 1], x[:, 0]]

    found = fn.random_bbox_crop(rearranged(boxes), bbox_layout="WHyx", **FREE)[2]
    np.testing.assert_allclose(found, rearranged(fn.random_bbox_crop(boxes, **FREE)[2]), atol=1e-6)


def test_an_impossible_search_ends_with_the_best_window():
    with pytest.warns(RuntimeWarning, match="100,000 attempts"):
        anchor, shape, _ = fn.random_bbox_crop(
            BOX, crop_shape=[4, 4], input_shape=[10, 10], thresholds=1, seed=0
        )
    assert iou(BOX, np.r_[anchor, anchor + shape] / 10) == pytest.approx(0.8)
    impossible = {**FREE, "scaling": 1, "aspect_ratio": [2, 3], "quiet": True}
    assert fn.random_bbox_crop(BOX, **impossible)[1].tolist() == [1, 1]


@pytest.mark.parametrize("angle", [30, -100, 180])
def test_turned_boxes_enclose_the_turned_pixels(angle):
    image = np.zeros((100, 200, 1), np.uint8)
    image[20:70, 20:100] = 255
    turned = fn.rotate(image, angle=angle, fill_value=0)[..., 0]
    points = np.argwhere(turned > 127)[:, ::-1]
    box = fn.bbox_rotate(BOX, angle=angle, input_shape=image.shape)[0]
    expected = np.r_[points.min(0), points.max(0) + 1]
    np.testing.assert_allclose(box * np.tile(turned.shape[::-1], 2), expected, atol=1.5)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("shape", [(0, 4), (0,)])
def test_images_without_boxes_pass_through(name, shape):
    outputs = CALLS[name](np.zeros(shape, np.float32), LABEL[:0])
    if name == "box_encoder":
        assert [x.tolist() for x in outputs] == [[[0.5, 0.5, 1, 1]], [0]]
    else:
        assert not any(x.size for x in outputs)


@pytest.mark.parametrize("name", CALLS)
def test_strides_and_graphs_change_nothing_and_inputs_stay_as_they_are(name):
    boxes, labels = labelled_boxes(np.random.default_rng(2))
    copies = og.Batch([np.asfortranarray(x, np.float64) for x in boxes])

    @og.pipeline_def(batch_size=len(boxes))
    def graph():
        return CALLS[name](fn.external_source([copies]), fn.external_source([labels]))

    for found, expected in zip(graph().run(), CALLS[name](boxes, labels), strict=True):
        assert all(map(np.array_equal, found, expected))
    assert all(map(np.array_equal, boxes, copies))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("box", "fault"),
    [
        ([0, np.nan, 1, 1], "box 0, .* not finite"),
        ([0.6, 0, 0.5, 1], "box 0, .* ends before it starts"),
        ([0, 0, 30, 40], "box 0, .* outside the range"),
        ([0, 0, 1], "shape"),
    ],
)
def test_bad_boxes_name_the_operator_and_the_sample(name, box, fault):
    inputs = og.Batch([BOX, BOX[:0], np.float32([box])]), og.Batch([LABEL, LABEL[:0], LABEL])
    if name == "box_encoder" and "range" in fault:  # Its boxes may be in any unit.
        assert CALLS[name](*inputs)[1][2].tolist() == [3]
        return
    with pytest.raises(DataError, match=f"{name}: sample 2: .*{fault}"):
        CALLS[name](*inputs)


@pytest.mark.parametrize("name", ["bbox_rotate", "random_bbox_crop", "box_encoder"])
def test_each_box_needs_a_label(name):
    with pytest.raises(DataError, match=f"{name}: sample 1: there are 2 labels for 1 boxes"):
        CALLS[name](og.Batch([BOX, BOX]), og.Batch([LABEL, LABEL.repeat(2)]))


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("bbox_paste", {"ratio": 0.5}),
        ("bbox_paste", {"paste_x": 2}),
        ("bbox_rotate", {"input_shape": [0, 4]}),
        ("bbox_rotate", {"input_shape": [4]}),
        ("bbox_rotate", {"size": [4, 4], "keep_size": True}),
        ("bbox_rotate", {"bbox_layout": "xyXH"}),
        ("random_bbox_crop", {"bbox_layout": np.ones(2)}),
        ("random_bbox_crop", {"shape_layout": 3}),
        ("random_bbox_crop", {"output_bbox_indices": "no"}),
        ("random_bbox_crop", {"thresholds": []}),
        ("random_bbox_crop", {"thresholds": np.nan}),
        ("random_bbox_crop", {"scaling": [1, 0.5]}),
        ("random_bbox_crop", {"crop_shape": [4, 4]}),
        ("random_bbox_crop", {"num_attempts": 0}),
        ("box_encoder", {"anchors": [0, 0, 1]}),
        ("box_encoder", {"stds": [1, 1, 1, 0]}),
        ("box_encoder", {"criteria": 2}),
    ],
)
def test_bad_arguments_are_named(name, wrong):
    needed = {
        "bbox_paste": {"ratio": 2},
        "bbox_rotate": {"angle": 0, "input_shape": [4, 4]},
        "box_encoder": {"anchors": [0, 0, 1, 1]},
    }
    inputs = [BOX] if name == "bbox_paste" else [BOX, LABEL]
    with pytest.raises((ArgumentError, ArgumentTypeError), match=f"{name}: .*{next(iter(wrong))}"):
        getattr(fn, name)(*inputs, **needed.get(name, {}) | wrong)
