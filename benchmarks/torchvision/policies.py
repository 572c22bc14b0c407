"""Augmentation policies in a loader, and MixUp and CutMix on a batch, beside torchvision."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torchvision.transforms import v2

from benchmarks.timing import Case
from benchmarks.torchvision.loaders import case, normalized, photos
from ogive.compat.torchvision import transforms


def with_policy(name: str, t: Any) -> Any:
    steps = [t.RandomResizedCrop(224), t.RandomHorizontalFlip(), getattr(t, name)()]
    return t.Compose([*steps, *normalized(t), t.RandomErasing(0.25)])


def _mixing(name: str, count: int, side: int, classes: int) -> Case:
    images, labels = torch.rand(count, 3, side, side), torch.randint(classes, (count,))
    ours, theirs = (
        partial(getattr(t, name)(num_classes=classes), images, labels) for t in (transforms, v2)
    )

    def check(result: Any) -> None:
        assert [(x.shape, x.dtype) for x in result] == [(x.shape, x.dtype) for x in theirs()]
        torch.testing.assert_close(result[0].sum(dim=0), images.sum(dim=0), rtol=1e-4, atol=0)

    return Case(f"{name} of {count} images of {side}x{side}", ours, {"torchvision": theirs}, check)


def cases() -> Iterator[Case]:
    with photos() as root:
        for name in ("TrivialAugmentWide", "RandAugment", "AutoAugment"):
            yield case(f"crop, flip, {name}, erase", partial(with_policy, name), root)
    for name in ("MixUp", "CutMix"):
        yield _mixing(name, 64, 224, 1000)
        yield _mixing(name, 128, 32, 10)
