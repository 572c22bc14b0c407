"""The colour, blur and erasing transforms beside real torchvision."""

import inspect

import numpy as np
import pytest
import torch
from jitter_cases import FORMS, assert_close, calls, in_form, picture
from PIL import Image

import ogive as og
from ogive.compat.torchvision import transforms

v2 = pytest.importorskip("torchvision.transforms.v2")


@pytest.mark.parametrize("form", [*FORMS, "float64"])
def test_pixels_match(form):
    image = in_form(picture(120, 131), form)
    for (name, ours), (_, theirs) in zip(calls(form), calls(form, v2), strict=True):
        assert_close(ours(image), theirs(image), name)


@pytest.mark.parametrize("shift", [-0.5, -0.1, 0.001, 0.3])
def test_the_hue_of_a_sixteenth_of_all_colours(shift):
    colours = np.arange(5, 1 << 24, 17, dtype="<u4").view(np.uint8).reshape(1, -1, 4)[..., :3]
    for image in (Image.fromarray(colours), in_form(colours, "uint8")):
        ours, theirs = (t.ColorJitter(hue=(shift, shift))(image) for t in (transforms, v2))
        assert_close(ours, theirs, type(image))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ColorJitter", (0.4, 1.5, (0.5, 0.6), 0.1)),
        ("ColorJitter", (0, (1, 1), None, (-0.5, 0))),
        ("Grayscale", (3,)),
        ("RandomGrayscale", ()),
        ("GaussianBlur", (5,)),
        ("GaussianBlur", ((3, 7), 1.5)),
        ("RandomSolarize", (128,)),
        ("RandomErasing", ()),
        ("RandomErasing", (1, (0.1, 0.2), (1, 2), "random")),
        ("RandomErasing", (1, (0.1, 0.2), (1, 2), (1, 2, 3), True)),
    ],
)
def test_arguments_and_attributes_match(name, arguments):
    ours, theirs = (getattr(t, name) for t in (transforms, v2))
    mine, wanted = (inspect.signature(kind).parameters for kind in (ours, theirs))
    assert [(k, x.default) for k, x in mine.items()] == [(k, x.default) for k, x in wanted.items()]
    for key in wanted:
        assert getattr(ours(*arguments), key) == getattr(theirs(*arguments), key), key


def test_erased_rectangles_are_distributed_alike():
    def boxes(images):
        rows, columns = images.any(axis=3)[:, 0], images.any(axis=2)[:, 0]
        return np.stack([rows.argmax(1), columns.argmax(1), rows.sum(1), columns.sum(1)], axis=1)

    torch.manual_seed(0)
    arguments, blank = (0.8, (0.1, 0.9), (0.3, 3.3), 1), np.zeros((4000, 1, 20, 30), np.uint8)
    ours = boxes(transforms.RandomErasing(*arguments)(og.Batch(blank, "CHW")).numpy())
    erase = v2.RandomErasing(*arguments)
    theirs = boxes(np.stack([erase(torch.from_numpy(x)) for x in blank]))
    levels = np.arange(30)[:, None, None]
    assert abs((ours <= levels).mean(axis=1) - (theirs <= levels).mean(axis=1)).max() < 0.045


def test_noise_in_bytes_is_distributed_alike():
    torch.manual_seed(0)
    image = torch.full((3, 200, 200), 100, dtype=torch.uint8)
    ours, theirs = (
        np.bincount(t.RandomErasing(1, (0.64, 0.64), (1, 1), "random")(image).ravel(), None, 256)
        for t in (transforms, v2)
    )
    assert abs(ours - theirs).max() < 0.01 * image.numel()
