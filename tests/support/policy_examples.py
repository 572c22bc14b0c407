"""Running one chosen augmentation of a policy, in ogive and in torchvision."""

import copy

import numpy as np

from ogive import Batch

POLICIES = "RandAugment", "TrivialAugmentWide", "AutoAugment"
RECORDED = [
    ("TrivialAugmentWide", {}, [(0, 20), (1, 7)]),
    ("AutoAugment", {"fill": [9, 99, 199]}, [(1, 6)]),
    ("RandAugment", {"interpolation": 2, "fill": 128}, [(0, 9)]),
    ("RandAugment", {"interpolation": 2}, [(1, 24)]),
    ("RandAugment", {"interpolation": 3}, [(0, 17)]),
]
"""Policies, their arguments, and the (sign, bin) at which each augmentation is recorded."""
RECORDED_SIZE = 19, 24
WARPS = "shear", "shift", "translate", "rotate"


def picture(height, width, channels=3, seed=0):
    """Return noise on a slope, so that a pixel out of place shows and the histograms are uneven."""
    random = np.random.default_rng(seed)
    slope = np.add.outer(np.linspace(0, 50, height), np.linspace(10, 70, width))[..., None]
    return (slope + random.random((height, width, channels)) ** 2 * 125).astype(np.uint8)


def recorded_cases():
    """Yield a key, the policy and its arguments, the layout and the choices of each recording."""
    from ogive.compat.torchvision import transforms

    for number, (policy, options, strengths) in enumerate(RECORDED):
        names = list(getattr(transforms, policy)._limits)
        if "interpolation" in options:
            names = [name for name in names if name.startswith(("shear", "rotate"))]
        choices = [(name, *strength) for name in names for strength in strengths]
        for layout in ["HWC"] if options.get("interpolation") == 3 else ["HWC", "CHW"]:
            yield f"{number} {layout}", policy, options, layout, choices


def chosen(transform, image, layout, choices):
    """Return the HWC results of each (augmentation, sign, bin) on an image given in `layout`."""
    names, forced = list(transform._limits), copy.copy(transform)
    numbers, signs, bins = np.array([(names.index(name), *rest) for name, *rest in choices]).T
    forced._parameters_for = lambda *_: transform._choices(numbers, 1 - signs, bins)[:, None]
    sample = image if layout == "HWC" else image.transpose(2, 0, 1).copy()
    results = forced(Batch([sample] * len(choices), layout)).numpy()
    return results if layout == "HWC" else results.transpose(0, 2, 3, 1)


def their_name(name):
    return name.replace("shift", "translate").title().replace("_", "")


def chosen_in_torchvision(transform, image, layout, choices):
    """Return what `chosen` does, for one of torchvision's policies."""
    import torch
    from PIL import Image

    grey = image.shape[2] == 1
    pil = Image.fromarray(image[..., 0] if grey else image)
    given = pil if layout == "HWC" else torch.from_numpy(image.transpose(2, 0, 1).copy())
    bins, results = getattr(transform, "num_magnitude_bins", 10), []
    for name, sign, level in choices:
        result = given
        if name != "identity":
            magnitudes, signed = transform._AUGMENTATION_SPACE[their_name(name)]
            values = magnitudes(bins, *image.shape[:2])
            magnitude = 0.0 if values is None else float(values[level]) * (-1) ** (signed and sign)
            result = transform._apply_image_or_video_transform(
                given, their_name(name), magnitude, transform.interpolation, transform._fill
            )
        result = np.atleast_3d(np.asarray(result))
        results.append(result if layout == "HWC" else result.transpose(1, 2, 0))
    return np.stack(results)


def far_shares(ours, theirs):
    """Return for each image the share of its values that differ by more than 2 levels."""
    return (np.abs(ours.astype(int) - theirs) > 2).mean(axis=(1, 2, 3))
