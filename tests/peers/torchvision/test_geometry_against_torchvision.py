"""The geometric transforms and conversions beside torchvision's own."""

import inspect

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision_geometry import CONVERSIONS, GEOMETRY, check_same, picture, results

from ogive.compat.torchvision import transforms, tv_tensors

v2 = pytest.importorskip("torchvision.transforms.v2")
their_tensors = pytest.importorskip("torchvision.tv_tensors")
pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")


@pytest.mark.parametrize("name", GEOMETRY | CONVERSIONS)
def test_a_case_matches_at_many_sizes(name):
    for size in [(18, 21), (64, 64), *np.random.default_rng(1).integers(30, 150, (8, 2)).tolist()]:
        ours = results(name, transforms, tv_tensors, *size)
        check_same(name, ours, results(name, v2, their_tensors, *size))


@pytest.mark.parametrize("name", [x for x in transforms.__all__ if x != "InterpolationMode"])
def test_a_class_has_the_same_arguments(name):
    def arguments(module):
        found = inspect.signature(getattr(module, name).__init__).parameters.values()
        named = [x for x in found if x.kind is x.POSITIONAL_OR_KEYWORD or x.kind is x.KEYWORD_ONLY]
        return [(x.name, getattr(x.default, "value", x.default)) for x in named]

    ours, theirs = arguments(transforms), arguments(v2)
    assert [x for x in ours if not callable(x[1])] == [x for x in theirs if not callable(x[1])]
    assert [name for name, _ in ours] == [name for name, _ in theirs]


@pytest.mark.parametrize("mode", ["NEAREST", "NEAREST_EXACT"])
def test_nearest_takes_the_same_pixels(mode):
    for given, size in np.random.default_rng(0).integers(1, 600, (150, 2)).tolist():
        row = np.arange(given, dtype=np.int32)[None]
        for image in Image.fromarray(row), torch.from_numpy(row)[None]:
            ours, theirs = (
                t.Resize((2, size), t.InterpolationMode[mode]) for t in (transforms, v2)
            )
            assert np.array_equal(ours(image), theirs(image))


@pytest.mark.parametrize("mode", ["L", "P", "1", "RGBA", "CMYK", "F", "I"])
@pytest.mark.parametrize("name", ["resize", "center_crop", "flips", "to_tensor"])
def test_a_pil_image_keeps_its_mode(mode, name):
    image = Image.fromarray(picture()).convert(mode)
    ours, theirs = ((GEOMETRY | CONVERSIONS)[name](t)(image) for t in (transforms, v2))
    if name != "to_tensor":
        assert (ours.mode, ours.getpalette()) == (theirs.mode, theirs.getpalette())
    np.testing.assert_allclose(np.asarray(ours) * 1.0, np.asarray(theirs) * 1.0, atol=1)


@pytest.mark.parametrize("form", ["XYXY", "XYWH", "CXCYWH"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
@pytest.mark.parametrize("name", ["validation", "flips", "affine", "central_window"])
def test_boxes_of_each_format_match(form, dtype, name):
    values = torch.tensor([[6, 6, 10, 8], [8, 4, 12, 6]], dtype=dtype)
    boxes = their_tensors.BoundingBoxes(values, format=form, canvas_size=(18, 21))
    ours, theirs = (GEOMETRY[name](t)(boxes) for t in (transforms, v2))
    assert (type(ours), ours.dtype, ours.format) == (type(theirs), theirs.dtype, theirs.format)
    np.testing.assert_allclose(ours, theirs, atol=1e-4 if dtype.is_floating_point else 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda t: t.RandomResizedCrop(8),
        lambda t: t.RandomResizedCrop(8, scale=(0.7, 1), ratio=(0.5, 1.2)),
        lambda t: t.RandomCrop((40, 20), padding=(1, 2, 3, 0), pad_if_needed=True),
        lambda t: t.RandomRotation(40),
        lambda t: t.RandomAffine(20, (0.1, 0.3), (0.5, 1.5), (-5, 20, 0, 10)),
        lambda t: t.RandomChoice([t.Pad(1), t.RandomVerticalFlip(0.3)], [1, 3]),
    ],
)
def test_the_draws_have_the_same_distribution(make):
    stats = pytest.importorskip("scipy.stats")
    box = their_tensors.BoundingBoxes(
        [3.0, 4, 20, 11], format="XYXY", canvas_size=(30, 50), clamping_mode=None
    )
    torch.manual_seed(0)
    ours, theirs = (
        np.concatenate([transform(box) for _ in range(1000)]).round(2)
        for transform in (make(transforms), make(v2))
    )
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > 1e-3


def test_one_of_their_transforms_in_a_container_moves_masks_and_boxes():
    pixels = torch.arange(12, dtype=torch.uint8).reshape(1, 3, 4)
    boxes = tv_tensors.BoundingBoxes([0, 0, 1, 2], format="XYXY", canvas_size=(3, 4))
    mixed = transforms.Compose(
        [transforms.ToImage(), v2.RandomHorizontalFlip(1), transforms.Pad(0)]
    )
    image, mask, boxes = mixed(pixels, tv_tensors.Mask(pixels), boxes)
    assert image.tolist() == mask.tolist() == pixels.flip(2).tolist()
    assert boxes.tolist() == [[3, 0, 4, 2]]
