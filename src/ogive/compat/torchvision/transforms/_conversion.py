"""Transforms that change an image's type, dtype or scale."""

from collections.abc import Sequence
from typing import ClassVar

from ogive.compat.torchvision.transforms._base import Transform
from ogive.compat.torchvision.transforms._items import IMAGE, Item
from ogive.core import dtypes
from ogive.core.batch import ValueInfo
from ogive.core.dtypes import FLOAT32, UINT8
from ogive.core.errors import ArgumentError, DTypeError, LayoutError, named
from ogive.fn import _arguments as read
from ogive.fn._operands import per_channel
from ogive.graph import views
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import along, apply, cast, scalar


class _ToChannelsFirst(Transform):
    _wrapper: ClassVar[str] = "Tensor"

    def _forward(self, items: list[Item]) -> list[Item]:
        return [self._wrapped(item) for item in super()._forward(items)]

    def _wrapped(self, item: Item) -> Item:
        if item.role.kind not in self._kinds:
            return item
        return item._replace(role=IMAGE, wrapper=self._wrapper)

    def _image(self, x: Lazy, parameters: None) -> Lazy:
        return views.transposed(x, [2, 0, 1], "CHW") if x.layout == "HWC" else x


class ToTensor(_ToChannelsFirst):
    """Turn a PIL image or an (H, W, C) array into a (C, H, W) tensor, with uint8 scaled to 0..1.

    Examples:
        >>> ToTensor()(np.uint8([[[0, 51, 255]]])).flatten()
        tensor([0.0000, 0.2000, 1.0000])
    """

    def _image(self, x: Lazy, parameters: None) -> Lazy:
        if x.layout != "HWC":
            return x
        x = super()._image(x, None)
        if x.dtype is not UINT8:
            return x
        term = apply("truediv", cast(x.term, FLOAT32), scalar(255, FLOAT32))
        return x._replace(term=term, info=ValueInfo(1))


class Normalize(Transform):
    """Subtract a mean from a float tensor, and divide it by a standard deviation.

    Args:
        mean: One number for each channel, or one for all.
        std: One number for each channel, or one for all.
        inplace: Accepted for compatibility. The input is never changed.

    Examples:
        >>> Normalize([0.5], [0.25])(ToTensor()(np.uint8([[0, 255]])))
        tensor([[[-2.,  2.]]])
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> None:
        super().__init__()
        with named("Normalize"):
            self.mean, self.std = [
                read.ragged_rows(name, value)[0][0].tolist()
                for name, value in (("mean", mean), ("std", std))
            ]
            if not all(self.std):
                raise ArgumentError(f"std is {self.std}, and nothing can be divided by 0")
        self.inplace = inplace

    def _image(self, x: Lazy, parameters: None) -> Lazy:
        if x.dtype.kind != "f":
            raise DTypeError(
                f"the image is {x.dtype}, but must be float; put ToTensor() or "
                "ToDtype(torch.float32, scale=True) first"
            )
        if x.layout == "HWC":
            raise LayoutError("the image must be a (C, H, W) tensor; put ToTensor() first")
        work = dtypes.work(x.dtype)
        mean = along(x, *per_channel(x, "mean", self.mean), work)
        axis, std = per_channel(x, "std", self.std)
        term = apply("mul", apply("sub", cast(x.term, work), mean), along(x, axis, 1 / std, work))
        return x._replace(term=cast(term, x.dtype), info=ValueInfo())
