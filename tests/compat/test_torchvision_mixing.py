"""MixUp and CutMix."""

import pickle

import numpy as np
import pytest
import torch

import ogive as og
from ogive import fn
from ogive.compat.torchvision import transforms as t
from ogive.compat.torchvision import tv_tensors
from ogive.compat.torchvision.transforms import _mixing

IMAGES = torch.from_numpy(np.random.default_rng(0).random((5, 3, 12, 17), np.float32))
LABELS = torch.tensor([3, 0, 0, 6, 2])
ROWS = torch.eye(7)[LABELS]
BOTH = pytest.mark.parametrize("kind", [t.MixUp, t.CutMix])


@pytest.fixture(params=["torch", "kernels"])
def engine(request, monkeypatch):
    if request.param == "kernels":
        monkeypatch.setattr(_mixing, "_FEW_VALUES", 0)


def check(kind, given, images, labels):
    share, previous = float(labels[0, 3]), given.roll(1, 0)
    torch.testing.assert_close(labels, ROWS * share + ROWS.roll(1, 0) * (1 - share))
    if kind is t.MixUp:
        torch.testing.assert_close(images, given * share + previous * (1 - share))
        return
    changed = (images != given).flatten(0, -3).any(dim=0)
    box = changed.any(dim=1, keepdim=True) & changed.any(dim=0)
    assert torch.equal(images, torch.where(box, previous, given))
    assert box.float().mean() == pytest.approx(1 - share, abs=1e-6)


@BOTH
def test_each_sample_is_mixed_with_the_one_before_it(kind, engine):
    mix, shares = pickle.loads(pickle.dumps(kind(num_classes=7))), set()
    last = IMAGES.contiguous(memory_format=torch.channels_last)
    for seed, given in enumerate([IMAGES, last, torch.stack([IMAGES, -IMAGES], 1)] * 3):
        torch.manual_seed(seed)
        images, labels = mix(given, LABELS)
        check(kind, given, images, labels)
        shares.add(float(labels[0, 3]))
        torch.manual_seed(seed)
        torch.testing.assert_close(kind()([given, ROWS]), [images, labels])
    assert len(shares) > 5


def test_cutmix_takes_bytes(engine):
    given = (IMAGES * 255).byte()
    check(t.CutMix, given, *t.CutMix(num_classes=7)(given, LABELS))


@pytest.mark.parametrize("alpha", [0.2, 4])
def test_the_weight_has_a_beta_distribution(alpha):
    torch.manual_seed(0)
    mix = t.MixUp(alpha=alpha, num_classes=7)
    shares = [float(mix(IMAGES, LABELS)[1][0, 3]) for _ in range(200)]
    assert np.mean(shares) == pytest.approx(0.5, abs=0.1)
    assert np.var(shares) == pytest.approx(1 / (8 * alpha + 4), rel=0.25)


@BOTH
def test_labels_are_found_in_a_nesting(kind):
    given = {"label_names": "abcde", "image": tv_tensors.Image(IMAGES), "Labels": LABELS}
    got = kind(num_classes=7)(given)
    assert (type(got["image"]), got["label_names"]) == (tv_tensors.Image, "abcde")
    check(kind, IMAGES, got["image"].as_subclass(torch.Tensor), got["Labels"])
    labels, images = kind(labels_getter=lambda inputs: inputs[0])(ROWS, IMAGES)
    check(kind, IMAGES, images, labels)


@BOTH
def test_in_a_pipeline(kind):
    @og.pipeline_def(batch_size=5, seed=1)
    def pipeline():
        images = fn.external_source([IMAGES.numpy()] * 3, layout="CHW")
        return kind(num_classes=7)(images, fn.external_source([LABELS.numpy()[:, None]] * 3))

    batches = [(images.torch(), labels.torch()) for images, labels in pipeline()]
    for images, labels in batches:
        check(kind, IMAGES, images, labels)
    assert len({float(labels[0, 3]) for _, labels in batches}) == 3


@BOTH
def test_batches_of_one_and_of_none_are_unchanged(kind):
    for count in (1, 0):
        got = kind(num_classes=7)(IMAGES[:count], LABELS[:count])
        torch.testing.assert_close(got, (IMAGES[:count], ROWS[:count]))


@BOTH
def test_gradients_reach_the_images(kind, engine):
    given = IMAGES.clone().requires_grad_()
    kind()(given, ROWS)[0].sum().backward()
    torch.testing.assert_close(given.grad, torch.ones_like(given))


@pytest.mark.parametrize(
    ("options", "inputs", "message"),
    [
        ({"alpha": 0}, (), "alpha must be above 0"),
        ({"labels_getter": None}, (), "labels_getter"),
        ({}, (IMAGES,), "labels must be a tensor"),
        ({}, (IMAGES[0], 3), "labels must be a tensor"),
        ({}, (IMAGES[0], ROWS), "after collating"),
        ({}, (IMAGES, LABELS), "give num_classes"),
        ({}, (IMAGES, ROWS[:4]), "do not pair up"),
        ({}, (IMAGES.byte(), ROWS), "must be float"),
        ({}, (IMAGES, ROWS.clone().requires_grad_()), "gradients"),
        ({}, (IMAGES, ROWS, tv_tensors.Mask(IMAGES)), "no masks"),
        ({"num_classes": 6}, (IMAGES, LABELS), "sample 3.*label 6"),
        ({"num_classes": 6}, (IMAGES, ROWS), "7 columns"),
        ({"num_classes": 7}, (IMAGES, LABELS.float()), "give an integer"),
    ],
)
def test_bad_input_is_refused(options, inputs, message):
    with pytest.raises(og.OgiveError, match=f"MixUp.*{message}"):
        t.MixUp(**options)(*inputs)
