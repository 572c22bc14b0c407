"""torchvision's geometric transforms and conversions."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision_geometry import CONVERSIONS, GEOMETRY, check_same, picture, results

import ogive as og
from ogive import fn
from ogive.compat.torchvision import transforms as t
from ogive.compat.torchvision import tv_tensors

RECORDED = np.load(Path(__file__).parents[1] / "data/torchvision/geometry_cases.npz")
IMAGES = [picture(18, 21), picture(30, 17, 1), picture(9, 40, 2), picture(16, 16, 3)]


def fed(samples, layout="HWC"):
    return fn.external_source(lambda: samples, layout=layout)


@pytest.mark.parametrize("name", GEOMETRY | CONVERSIONS)
def test_a_case_gives_what_torchvision_gave(name):
    ours = results(name, t, tv_tensors)
    check_same(name, ours, {key: RECORDED[f"{name}.{key}"] for key in ours})


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("validation", []),
        ("validation", [t.ToImage()]),
        ("resize_then_pad", []),
        ("nearest_then_pad", []),
    ],
)
def test_fusing_a_crop_into_a_resize_changes_no_bit(name, first):
    resize, crop = GEOMETRY[name](t).transforms
    transform = t.Compose([*first, resize, crop])
    pipeline = og.pipeline_def(lambda: transform(fed(IMAGES)))(batch_size=4)
    for found, image in zip(pipeline.run()[0], IMAGES, strict=True):
        assert np.array_equal(found, crop(t.Compose([*first, resize])(image)))


@pytest.mark.parametrize(
    ("steps", "stages"),
    [
        (
            [t.Resize(14), t.CenterCrop(11), t.RandomHorizontalFlip(), t.ToTensor()],
            "resample: Resize, CenterCrop -> map: RandomHorizontalFlip, ToTensor, Normalize",
        ),
        (
            [t.ToImage(), t.Resize(14), t.RandomCrop(11), t.ToDtype(torch.float32, scale=True)],
            "resample: ToImage, Resize, RandomCrop -> map: RandomCrop, ToDtype, Normalize",
        ),
    ],
)
def test_a_recipe_is_one_pass(steps, stages):
    transform = t.Compose([*steps, t.Normalize([0.5], [0.2])])
    pipeline = og.pipeline_def(lambda: transform(fed(IMAGES)))(batch_size=4)
    (only,) = pipeline.explain().splitlines()[1:]
    assert only.endswith(stages)


def test_a_resize_that_is_cropped_twice_serves_both():
    @og.pipeline_def(batch_size=4)
    def pipeline():
        resized = t.Resize(14)(fed(IMAGES))
        return t.CenterCrop(5)(resized), t.CenterCrop(11)(resized)

    for size, batch in zip((5, 11), pipeline().run(), strict=True):
        assert np.array_equal(batch, [t.CenterCrop(size)(t.Resize(14)(x)) for x in IMAGES])


def test_a_resized_window_sees_nothing_outside_it():
    image = np.full((20, 60, 3), 255, np.uint8)
    image[:, 20:40] = 0
    assert not t.RandomResizedCrop(7, scale=(2, 2), ratio=(1, 1))(image).any()


@pytest.mark.parametrize(
    "transform",
    [
        t.RandomResizedCrop(40, scale=(0.6, 1), interpolation=t.InterpolationMode.NEAREST),
        t.RandomCrop((36, 50), padding=3, pad_if_needed=True),
        t.RandomApply([t.Pad((5, 1)), t.RandomVerticalFlip()]),
        t.RandomChoice([t.RandomHorizontalFlip(), t.Resize(50, 0), t.RandomAffine(0, (0.2, 0.2))]),
    ],
    ids=lambda x: type(x).__name__,
)
def test_images_masks_and_boxes_share_their_draws(transform):
    masks = [np.zeros((30 + i, 40), np.uint8) for i in range(8)]
    for mask in masks:
        mask[10:19, 14:27] = 1

    @og.pipeline_def(batch_size=8, seed=3)
    def pipeline():
        images = fed([np.dstack([x * 200] * 3) for x in masks])
        boxes = fed([np.float32([[14, 10, 27, 19]] * (i % 3)).reshape(-1, 4) for i in range(8)], "")
        target = {
            "mask": tv_tensors.Mask(fed(masks, "HW")),
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=images.shape()[:2]),
        }
        images, target = transform(images, target)
        return images, target["mask"], target["boxes"]

    seen = set()
    for i, (image, mask, boxes) in enumerate(zip(*pipeline().run(), strict=True)):
        assert boxes.shape == (i % 3, 4)
        for rows, columns in np.nonzero(mask), np.nonzero(image[..., 0]):
            corners = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            assert np.abs(boxes - corners).max(initial=0) <= 1
        seen.add(corners)
    assert len(seen) > 1


def test_a_random_crop_reaches_every_position():
    batch = og.Batch(np.arange(1, 7, dtype=np.uint8).reshape(1, 2, 3, 1).repeat(400, 0), "HWC")
    torch.manual_seed(0)
    counts = np.bincount(t.RandomCrop(1, padding=(1, 0, 0, 0))(batch).numpy().ravel())
    np.testing.assert_allclose(counts, [100] + [50] * 6, rtol=0.4)


def test_fill_may_depend_on_the_type():
    pad = t.Pad(1, fill={tv_tensors.Mask: 255, "others": (1, 2, 3)})
    image, mask = pad(Image.fromarray(IMAGES[0]), tv_tensors.Mask(IMAGES[0][..., 0]))
    assert (image.getpixel((0, 0)), mask[0, 0]) == ((1, 2, 3), 255)


@pytest.mark.parametrize("name", ["validation", "rotate", "flips", "pad"])
def test_leading_axes_are_kept(name):
    transform = GEOMETRY[name](t)
    masks = torch.arange(2 * 3 * 1 * 18 * 21).reshape(2, 3, 1, 18, 21) + (1 << 60)
    found = transform(tv_tensors.Mask(masks))
    assert torch.equal(found[1, 2, 0], transform(tv_tensors.Mask(masks[1, 2, 0])))
    assert transform(tv_tensors.Mask(masks[0, :0, 0])).shape == (0, *found.shape[-2:])


def test_to_dtype_converts_by_type():
    convert = t.ToDtype({tv_tensors.Mask: torch.int64, "others": None}, scale=True)
    image, mask = convert(tv_tensors.Image([[1.5]]), tv_tensors.Mask([[-2.7, 2.7]]))
    assert (image.tolist(), mask.tolist(), mask.dtype) == ([[[1.5]]], [[-2, 2]], torch.int64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: t.Normalize([0], [1])(t.PILToTensor()(IMAGES[0])), "Normalize: .* uint8, but"),
        (lambda: t.Normalize([0, 0], [1])(t.ToTensor()(IMAGES[0])), "2 values for 3 channels"),
        (lambda: t.Normalize([0], [0]), "divided by 0"),
        (lambda: t.Resize(0), "Resize: size must be whole numbers"),
        (lambda: t.Resize(8, max_size=8), "one smaller number"),
        (lambda: t.Resize(None), "size or max_size"),
        (lambda: t.Resize(8, t.InterpolationMode.BOX), "BOX is not supported"),
        (lambda: t.Resize(8, 3, antialias=False)(torch.ones(1, 4, 4)), "needs antialias=True"),
        (lambda: t.Resize(10**6)(IMAGES[0]), "past the limit"),
        (lambda: t.Resize(10**6, 0)(IMAGES[0]), "past the limit"),
        (lambda: t.Resize((1, 10**8), 0)(IMAGES[0]), "past the limit of 16,777,216"),
        (lambda: t.Resize(4, 0)(IMAGES[0][:0]), "cannot be resized"),
        (lambda: t.RandomResizedCrop(4)(IMAGES[0][:0]), "cannot be resampled"),
        (lambda: t.RandomCrop(20)(IMAGES[0]), "RandomCrop: sample 0: .* larger than the image"),
        (lambda: t.RandomCrop(2)(IMAGES[0], tv_tensors.Mask(np.ones((4, 4)))), "one size"),
        (lambda: t.Pad(-10)(IMAGES[0]), "takes more than"),
        (lambda: t.Pad((1, 2, 3)), "1 or 2 or 4 numbers"),
        (lambda: t.Pad(1, fill={tv_tensors.Mask: 1})(IMAGES[0]), "no entry for Image"),
        (lambda: t.RandomRotation(-5), "at least 0"),
        (lambda: t.RandomAffine(0, scale=(0, 1)), "scale must be at least"),
        (lambda: t.RandomAffine(0, shear=(90, 90, 90, 90)), "shear must"),
        (lambda: t.RandomHorizontalFlip(2), "p must be from 0 to 1"),
        (lambda: t.ToDtype(None), "dtype must be"),
        (lambda: tv_tensors.BoundingBoxes([1], format="XYXY", canvas_size=(1, 1)), r"\(N, 4\)"),
        (lambda: t.ElasticTransform, "not support torchvision.transforms.ElasticTransform"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(og.OgiveError, match=message):
        call()
