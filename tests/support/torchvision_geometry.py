"""Geometric transforms and conversions whose results do not depend on their draws.

Each case is built from a `transforms` module, so it runs in ogive and in torchvision alike.
"""

import numpy as np
import torch
from PIL import Image

BOXES = [[2, 3, 11, 9], [0.5, 7.25, 20, 16], [9, 1, 12, 5]]
GEOMETRY = {
    "resize": lambda t: t.Resize(10),
    "enlarge": lambda t: t.Resize((23, 31)),
    "resize_limited": lambda t: t.Resize(14, max_size=15),
    "resize_longer": lambda t: t.Resize(None, max_size=13),
    "resize_aliased": lambda t: t.Resize((7, 9), antialias=False),
    "resize_nearest": lambda t: t.Resize((12, 14), t.InterpolationMode.NEAREST),
    "resize_exact": lambda t: t.Resize((12, 14), t.InterpolationMode.NEAREST_EXACT),
    "resize_bicubic": lambda t: t.Resize(10, t.InterpolationMode.BICUBIC),
    "resize_lanczos": lambda t: t.Resize(10, t.InterpolationMode.LANCZOS),
    "validation": lambda t: t.Compose([t.Resize(14), t.CenterCrop(11)]),
    "resize_then_pad": lambda t: t.Compose([t.Resize(10), t.CenterCrop((13, 8))]),
    "nearest_then_pad": lambda t: t.Compose([t.Resize(10, 0), t.Pad(2, fill=7)]),
    "center_crop": lambda t: t.CenterCrop((13, 18)),
    "center_crop_larger": lambda t: t.CenterCrop((21, 16)),
    "pad": lambda t: t.Pad((1, 2, 3, 0), fill=9),
    "pad_negative": lambda t: t.Pad((-2, 1)),
    "pad_edge": lambda t: t.Pad((3, 1), padding_mode="edge"),
    "pad_reflect": lambda t: t.Pad(2, padding_mode="reflect"),
    "pad_symmetric": lambda t: t.Pad(2, padding_mode="symmetric"),
    "flips": lambda t: t.Compose([t.RandomHorizontalFlip(1), t.RandomVerticalFlip(1)]),
    "central_window": lambda t: t.RandomResizedCrop(9, scale=(2, 2), ratio=(0.5, 0.6)),
    "central_exact": lambda t: t.RandomResizedCrop(
        9, (2, 2), (2, 3), t.InterpolationMode.NEAREST_EXACT
    ),
    "rotate": lambda t: t.RandomRotation((17, 17), fill=5),
    "rotate_expanded": lambda t: t.RandomRotation((-37, -37), expand=True),
    "rotate_quarter": lambda t: t.RandomRotation((90, 90), expand=True),
    "rotate_off_centre": lambda t: t.RandomRotation((21, 21), center=(4, 7)),
    "rotate_bilinear": lambda t: t.RandomRotation((17, 17), 2, fill=1),
    "affine": lambda t: t.RandomAffine((11, 11), scale=(1.2, 1.2), shear=(7, 7, -9, -9)),
    "affine_bilinear": lambda t: t.RandomAffine(
        (-31, -31), scale=(0.8, 0.8), shear=(5, 5), interpolation=2, center=(9, 6)
    ),
}
CONVERSIONS = {
    "to_tensor": lambda t: t.ToTensor(),
    "normalize": lambda t: t.Compose([t.ToTensor(), t.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])]),
    "pil_to_tensor": lambda t: t.PILToTensor(),
    "unscaled": lambda t: t.Compose([t.ToImage(), t.ToDtype(torch.float32)]),
    "half": lambda t: t.Compose([t.ToImage(), t.ToDtype(torch.float16, scale=True)]),
    "widened": lambda t: t.Compose([t.ToImage(), t.ToDtype(torch.int16, scale=True)]),
    "narrowed": lambda t: t.Compose(
        [t.ToTensor(), t.ToDtype(torch.int16, scale=True), t.ToDtype(torch.uint8, scale=True)]
    ),
    "to_pil": lambda t: t.Compose([t.ToTensor(), t.ToPILImage()]),
}
_BOXES_OFF_THEIR_IMAGE = {"resize_then_pad", "center_crop_larger", "rotate_expanded"}
"""The cases in which torchvision leaves boxes and their canvas up to a pixel off the image."""


def picture(height=18, width=21, seed=0):
    """Return waves with noise on them, so that a shift of part of a pixel shows."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((height, width))[..., None]
    waves = 70 * np.sin(x * rng.uniform(0.2, 0.9, 3) + y * rng.uniform(-0.9, 0.9, 3))
    return (128 + waves + rng.uniform(-25, 25, waves.shape)).astype(np.uint8)


def results(name, transforms, tv_tensors, height=18, width=21):
    """Return a case's results as arrays, for each type of input."""
    pixels = picture(height, width)
    if name in CONVERSIONS:
        return {"pil": np.asarray(CONVERSIONS[name](transforms)(Image.fromarray(pixels[:5, :6])))}
    transform = GEOMETRY[name](transforms)
    mask = tv_tensors.Mask((np.arange(height * width) % 251).reshape(height, width))
    boxes = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=(height, width))
    if getattr(transform, "padding_mode", "constant") == "constant":
        image, mask, boxes = transform(Image.fromarray(pixels), mask, boxes)
    else:  # torchvision refuses boxes with any other padding.
        image, mask = transform(Image.fromarray(pixels), mask)
    tensor = transform(torch.from_numpy(pixels[..., :1]).permute(2, 0, 1))
    found = {"pil": image, "tensor": tensor, "mask": mask, "boxes": boxes}
    return {key: np.asarray(x) for key, x in (found | {"canvas": boxes.canvas_size}).items()}


def check_same(name, ours, theirs):
    """Assert that one case's results agree as closely as is promised."""
    warps = name.startswith(("rotate", "affine"))
    for key, expected in theirs.items():
        found = ours[key]
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype), key
        errors = np.abs(found.astype(float) - expected)
        if name in CONVERSIONS:
            assert errors.max() <= 1e-6
        elif key in ("boxes", "canvas"):
            assert errors.max() <= 1e-3 + (name in _BOXES_OFF_THEIR_IMAGE), (key, found, expected)
        elif warps:
            assert (errors <= (key != "mask") * 2).mean() >= 0.99, key
        else:
            filters = key in ("pil", "tensor") and "exact" not in name and "nearest" not in name
            assert errors.max() <= 2 * filters, key
            if key == "pil" and not name.startswith("central"):
                assert (errors == 0).mean() >= 0.95
