"""The policies, MixUp and CutMix beside the real torchvision."""

import numpy as np
import policy_examples as examples
import pytest
import torch
from torchvision.transforms import v2

from ogive.compat.torchvision import transforms
from ogive.compat.torchvision.transforms._policies import _pairs


def check(policy, options, layout, shape, prefixes=""):
    ours, theirs = getattr(transforms, policy)(**options), getattr(v2, policy)(**options)
    image, bins = examples.picture(*shape), range(ours.num_magnitude_bins)
    for name in (name for name in ours._limits if name.startswith(prefixes)):
        choices = [(name, sign, level) for sign in (0, 1) for level in bins]
        got = examples.chosen(ours, image, layout, choices)
        far = examples.far_shares(
            got, examples.chosen_in_torchvision(theirs, image, layout, choices)
        )
        assert far.max() <= 0.01, choices[far.argmax()]


@pytest.mark.parametrize("shape", [(32, 32, 3), (37, 50, 1), (65, 48, 3), (2, 5, 3), (1, 1, 3)])
@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize("policy", examples.POLICIES)
def test_every_augmentation_at_every_magnitude(policy, layout, shape):
    check(policy, {}, layout, shape)


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_ties_between_pixels_at_the_usual_size(layout):
    check("TrivialAugmentWide", {}, layout, (224, 224, 1), ("shear", "rotate"))
    check("RandAugment", {}, layout, (224, 224, 1), ("shear", "translate"))


@pytest.mark.parametrize("fill", [None, 0, [9, 99.7, 199]])
@pytest.mark.parametrize(("layout", "mode"), [("HWC", 0), ("HWC", 2), ("HWC", 3), ("CHW", 2)])
def test_interpolation_and_fill(layout, mode, fill):
    options = {"interpolation": mode, "fill": fill, "num_magnitude_bins": 13}
    check("RandAugment", options, layout, (45, 60, 3), examples.WARPS)


def test_the_same_augmentations_are_drawn_from():
    for policy in examples.POLICIES:
        names = {examples.their_name(name) for name in getattr(transforms, policy)._limits}
        assert names == {"Identity", *getattr(v2, policy)._AUGMENTATION_SPACE}


@pytest.mark.parametrize("policy", v2.AutoAugmentPolicy)
def test_the_published_pairs(policy):
    ours = transforms.AutoAugment(policy)
    names = [examples.their_name(name) for name in ours._limits]
    got = [[(names[i], p, b) for i, p, b in pair if p] for pair in _pairs(ours.policy).tolist()]
    pairs = v2.AutoAugment(policy)._policies
    assert got == [[(name, p, b or 0) for name, p, b in pair if p] for pair in pairs]


@pytest.mark.parametrize("alpha", [0.2, 1.0])
@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_mixing_has_the_same_distribution(name, alpha):
    images, labels = torch.arange(3.0).reshape(3, 1, 1, 1).repeat(1, 1, 6, 9), torch.arange(3)
    means = []
    for module in (transforms, v2):
        torch.manual_seed(0)
        mix = getattr(module, name)(alpha=alpha, num_classes=3)
        results = [mix(images, labels) for _ in range(2000)]
        mixed, rows = (
            torch.stack(column)[:, 1].flatten(1) for column in zip(*results, strict=True)
        )
        means.append(torch.cat([mixed.mean(0), rows.mean(0), rows.std(0)]))
    np.testing.assert_allclose(*means, atol=0.06)
