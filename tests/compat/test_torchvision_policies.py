"""RandAugment, TrivialAugmentWide and AutoAugment."""

import pickle
from pathlib import Path

import numpy as np
import policy_examples as examples
import pytest
import torch
from PIL import Image

import ogive as og
from ogive import fn
from ogive.compat.torchvision import transforms as t
from ogive.compat.torchvision import tv_tensors
from ogive.core import hashing

RECORDED = Path(__file__).parents[1] / "data/torchvision/policies.npz"
IMAGE = examples.picture(*examples.RECORDED_SIZE)
TENSOR = torch.from_numpy(IMAGE).permute(2, 0, 1)
KEYS = hashing.keys_of((1,), np.arange(100_000))


@pytest.mark.parametrize("case", list(examples.recorded_cases()), ids=lambda case: case[0])
def test_pixels_are_torchvisions(case):
    key, policy, options, layout, choices = case
    got = examples.chosen(getattr(t, policy)(**options), IMAGE, layout, choices)
    with np.load(RECORDED) as recorded:
        wanted = recorded[key]
    assert examples.far_shares(got, wanted).max() <= 0.01
    if "interpolation" not in options:
        assert np.abs(got.astype(int) - wanted).max() <= 1


def drawn(transform):
    """Return each round's augmentation, sign and bin."""
    rest, bins = np.divmod(transform._parameters_for(None, KEYS), transform.num_magnitude_bins)
    return *np.divmod(rest, 2), bins


def assert_uniform(values, count):
    np.testing.assert_allclose(np.bincount(values) * count / len(values), np.ones(count), atol=0.1)


def test_draws_are_uniform_and_independent():
    augmentations, signs, bins = drawn(t.TrivialAugmentWide(4))
    assert_uniform((augmentations * 8 + signs * 4 + bins)[:, 0] // 2, 56)
    assert_uniform(bins[:, 0], 4)
    augmentations, signs, bins = drawn(t.RandAugment(3, 5))
    assert bins.shape == (len(KEYS), 3)
    assert (bins == 5).all()
    assert_uniform(augmentations[:, 0] * 2 + signs[:, 0], 28)
    assert_uniform(augmentations[:, 1] * 2 + augmentations[:, 2] % 2, 28)


def test_auto_augment_takes_each_step_with_its_probability():
    transform = t.AutoAugment()
    names, (augmentations, _, bins) = np.array(list(transform._limits)), drawn(transform)
    # One pair of the 25 starts with a shear, of probability 0.6, and always equalises after it.
    sheared = names[augmentations[:, 0]] == "shear_x"
    assert sheared.mean() == pytest.approx(0.6 / 25, rel=0.08)
    assert set(bins[sheared, 0]) == {5}
    assert set(names[augmentations[sheared, 1]]) == {"equalize"}


def test_rounds_apply_in_turn_in_a_ragged_pipeline():
    images = [examples.picture(9 + i % 5, 20 - i % 7, seed=i) for i in range(24)]
    seen = []

    class Watched(t.RandAugment):
        def _parameters_for(self, sizes, keys):
            seen.append(super()._parameters_for(sizes, keys))
            return seen[-1]

    @og.pipeline_def(batch_size=len(images), seed=3)
    def pipeline():
        return Watched()(fn.external_source([images], layout="HWC"))

    (got,) = next(iter(pipeline()))
    plain, names = t.RandAugment(), list(t.RandAugment._limits)
    for image, choices, result in zip(images, next(filter(len, seen)), got, strict=True):
        for number, sign, level in zip(*np.unravel_index(choices, (14, 2, 31)), strict=True):
            (image,) = examples.chosen(plain, image, "HWC", [(names[number], sign, level)])
        np.testing.assert_array_equal(result, image)


@pytest.mark.parametrize("policy", examples.POLICIES)
def test_eager_calls_keep_the_type_and_follow_torchs_seed(policy):
    transform = pickle.loads(pickle.dumps(getattr(t, policy)()))
    for seed in range(6):
        torch.manual_seed(seed)
        image, label = transform(Image.fromarray(IMAGE), 7)
        assert (image.mode, label) == ("RGB", 7)
        torch.manual_seed(seed)
        np.testing.assert_array_equal(transform(IMAGE), image)
        torch.manual_seed(seed)
        video = transform(torch.stack([TENSOR, TENSOR // 2]))
        torch.manual_seed(seed)
        assert torch.equal(video[1], transform(TENSOR // 2))


def test_no_rounds_and_empty_images():
    assert torch.equal(t.RandAugment(0)(TENSOR), TENSOR)
    assert t.RandAugment()(TENSOR[:, :0]).shape == (3, 0, 24)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: t.RandAugment(magnitude=31), "magnitude must be from 0 to 30"),
        (lambda: t.RandAugment(-1), "num_ops"),
        (lambda: t.TrivialAugmentWide(1), "num_magnitude_bins"),
        (lambda: t.AutoAugment("mnist"), "policy must be"),
        (lambda: t.AutoAugment(interpolation=t.InterpolationMode.LANCZOS), "not supported"),
        (lambda: t.AutoAugment(interpolation=3)(TENSOR), "only for PIL images"),
        (lambda: t.RandAugment(fill=[1, 2])(IMAGE), "fill"),
        (lambda: t.RandAugment()(TENSOR.float()), "before ToTensor"),
        (lambda: t.RandAugment()(TENSOR[:2]), "2 channels"),
        (lambda: t.RandAugment()(TENSOR, tv_tensors.Mask(TENSOR[0])), "only the image"),
        (lambda: t.RandAugment()(Image.new("P", (4, 4))), "palette"),
    ],
)
def test_bad_input_is_refused_whatever_is_drawn(call, message):
    for _ in range(5):
        with pytest.raises(og.OgiveError, match=message):
            call()
