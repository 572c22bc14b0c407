"""Recipes that pad, crop and warp, beside torchvision's `DataLoader`."""

from collections.abc import Iterator
from typing import Any

from benchmarks.timing import Case
from benchmarks.torchvision.loaders import case, normalized, photos


def padded_crop(t: Any) -> Any:
    steps = [t.Resize(224), t.RandomCrop(224, padding=16), t.RandomHorizontalFlip()]
    return t.Compose([*steps, *normalized(t)])


def affine(t: Any) -> Any:
    warp = t.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), interpolation=t.InterpolationMode.BILINEAR)
    return t.Compose([t.Resize((224, 224)), warp, *normalized(t)])


def cases() -> Iterator[Case]:
    with photos() as root:
        yield case("resize, padded crop, flip", padded_crop, root)
        yield case("resize, affine", affine, root)
