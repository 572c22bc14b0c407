"""Transforms that hold other transforms, or the user's own functions."""

from collections.abc import Callable, Sequence
from typing import Any

from ogive.compat.torchvision.transforms._base import (
    Transform,
)
from ogive.compat.torchvision.transforms._items import Item


class Compose(Transform):
    """Apply several transforms in turn."""

    def __init__(self, transforms: Sequence[Callable[..., Any]]) -> None:
        super().__init__()
        self.transforms = list(transforms)

    def _forward(self, items: list[Item]) -> list[Item]:
        for transform in self.transforms:
            items = transform._forward(items)
        return items
