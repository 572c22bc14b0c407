"""torchvision's policies and mixing on a GPU give what they give on the CPU."""

import numpy as np
import policy_examples as examples
import pytest
from operator_fixtures import _through_gpu  # noqa: F401

import ogive as og
from ogive.compat.torchvision import transforms

IMAGE = examples.picture(7, 10)
WARPS = [("shear_x", 0, 20), ("rotate", 1, 13)]
OTHERS = [("color", 0, 20), ("sharpness", 1, 9), ("equalize", 0, 0)]


@pytest.mark.parametrize(
    ("layout", "mode", "choices"),
    [("CHW", 0, WARPS + OTHERS), ("CHW", 2, WARPS), ("HWC", 2, WARPS), ("HWC", 3, WARPS)],
)
def test_each_rule_of_sampling(layout, mode, choices, request):
    transform = transforms.TrivialAugmentWide(interpolation=mode, fill=[9, 99, 199])
    expected = examples.chosen(transform, IMAGE, layout, choices)
    request.getfixturevalue("_through_gpu")
    found = examples.chosen(transform, IMAGE, layout, choices)
    np.testing.assert_allclose(found.astype(int), expected, atol=1 if mode else 0)


@pytest.mark.parametrize("kind", [transforms.MixUp, transforms.CutMix])
def test_mixing(kind):
    images = np.random.default_rng(0).random((3, 2, 6, 7), np.float32)

    @og.pipeline_def(batch_size=3, seed=1, prefetch=0)
    def graph():
        labels = og.fn.external_source([np.arange(3)])
        return kind(num_classes=3)(og.fn.external_source([images], layout="CHW"), labels)

    for found, expected in zip(graph(device="cuda").run(), graph().run(), strict=True):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=1e-6)
