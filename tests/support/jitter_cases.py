"""Calls of the colour and blur transforms with given parameters, in ogive and in torchvision."""

import itertools

import numpy as np
import torch
from PIL import Image

from ogive.compat.torchvision import transforms

ORDERS = list(itertools.permutations(range(4)))
"""Brightness, contrast, saturation and hue are 0 to 3."""
FORMS = "rgb", "grey", "uint8", "uint8 grey", "float32", "float32 grey", "frames"


def picture(height, width, seed=0):
    """Return noise with dull, dark, grey and pure colours among it, on which hues are touchy."""
    x = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    x[1::6] = x[1::6] // 8 + 100
    x[2::6] //= 16
    x[3::6, ::2] = x[3::6, ::2, :1]
    x[3::6, 1::2] = x[3::6, 1::2] // 128 * 255
    return x


def in_form(x, form):
    """Return HWC pixels as a PIL image ("rgb" or "grey"), or as a tensor."""
    if form in ("rgb", "grey"):
        return Image.fromarray(x if form == "rgb" else x[..., 0])
    tensor = torch.from_numpy(x).permute(2, 0, 1)[: 1 if "grey" in form else 3].contiguous()
    if form == "frames":
        return torch.stack([tensor, tensor // 2])
    return tensor if "uint8" in form else tensor.to(getattr(torch, form.split()[0])) / 255


class GivenJitter(transforms.ColorJitter):
    """A `ColorJitter` with a given order and given amounts for each sample."""

    def __init__(self, orders, amounts):
        super().__init__()
        self.given = np.array(orders, ndmin=2) + 1, np.array(amounts, float, ndmin=2)

    def _parameters_for(self, sizes, keys):
        return tuple(rows[: len(keys)] for rows in self.given)


def amounts_for(count, seed=0):
    return np.random.default_rng(seed).uniform([0.2] * 3 + [-0.5], [1.8] * 3 + [0.5], (count, 4))


def calls(form, v2=None):
    """Yield the name and transform of each call on a form: ogive's, or that of the module `v2`."""
    for order, amounts in zip(ORDERS, amounts_for(len(ORDERS)).tolist(), strict=True):
        name = "".join("bcsh"[step] for step in order)
        yield name, _their_jitter(v2, order, amounts) if v2 else GivenJitter(order, amounts)
    for name, *arguments in [
        ("Grayscale", 1),
        ("Grayscale", 3),
        ("RandomGrayscale", 1),
        ("RandomSolarize", 0.4 if "float" in form else 103.5, 1),
        ("GaussianBlur", (9, 3), 1.3),
        ("GaussianBlur", 11, 0.7),
    ]:
        yield f"{name}{arguments}", getattr(v2 or transforms, name)(*arguments)


def _their_jitter(v2, order, amounts):
    names = [f"{name}_factor" for name in ("brightness", "contrast", "saturation", "hue")]
    parameters = dict(zip(names, amounts, strict=True), fn_idx=order)
    return lambda image: v2.ColorJitter().transform(image, parameters)


def recorded_calls(v2=None):
    """Return groups of calls whose results are recorded, by name, each with its input."""
    groups = {}
    for form in FORMS:
        image, every = in_form(picture(12, 17), form), list(calls(form, v2))
        groups[form] = image, [every[15], *every[len(ORDERS) :]]
        if form in ("rgb", "uint8"):
            groups[f"{form} orders"] = image, every[: len(ORDERS)]
    return groups


def assert_close(ours, theirs, name):
    """Check that 99% of the values are the same, and that nearly all are within 2 levels."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), name
    errors = abs(ours.astype(float) - theirs)
    if ours.dtype.kind == "f":
        assert errors.max() < 2e-5, name
    else:
        assert (errors > 0).mean() < 0.01, name
        assert (errors > 2).mean() < 0.0002, name
