"""Transforms that change an image's type, dtype or scale."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ogive.compat.torchvision._roles import Role
from ogive.compat.torchvision._torch import torch
from ogive.compat.torchvision.transforms._base import Transform
from ogive.compat.torchvision.transforms._fill import for_kind
from ogive.compat.torchvision.transforms._items import IMAGE, Item
from ogive.core import checks, dtypes
from ogive.core.batch import ValueInfo
from ogive.core.dtypes import BOOL, FLOAT32, FLOAT64, UINT8, Array, DType
from ogive.core.errors import ArgumentError, DataError, DTypeError, LayoutError, named
from ogive.fn import _arguments as read
from ogive.fn._operands import per_channel, white
from ogive.graph import small, views
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import along, apply, cast, scalar
from ogive.graph.run import refuse
from ogive.kernels.stages.terms import Term

_MODES = ("L", "LA", "RGB", "RGBA")


class _Conversion(Transform):
    """Gives images another type, by default a tensor with its channels first."""

    _wrapper: ClassVar[str] = "Tensor"

    def _retyped(self, item: Item) -> Item:
        is_tensor = isinstance(item.given, torch.Tensor) and not item.is_pil
        if is_tensor and self._wrapper == "Tensor":
            return item
        return item._replace(role=IMAGE, wrapper=self._wrapper)

    def _image(self, x: Lazy, parameters: None) -> Lazy:
        return views.transposed(x, [2, 0, 1], "CHW") if x.layout == "HWC" else x


class ToTensor(_Conversion):
    """Turn a PIL image or an (H, W, C) array into a (C, H, W) tensor, with uint8 scaled to 0..1.

    Examples:
        >>> ToTensor()(np.uint8([[[0, 51, 255]]])).flatten()
        tensor([0.0000, 0.2000, 1.0000])
    """

    def _image(self, x: Lazy, parameters: None) -> Lazy:
        if x.layout != "HWC":
            return x
        x = super()._image(x, None)
        if x.dtype not in (UINT8, BOOL):
            return x
        term = apply("truediv", cast(x.term, FLOAT32), scalar(white(x.dtype), FLOAT32))
        return x._replace(term=term, info=ValueInfo(1))


class PILToTensor(_Conversion):
    """Turn a PIL image into a (C, H, W) tensor of the same dtype.

    Examples:
        >>> tuple(PILToTensor()(np.zeros((4, 6, 3), np.uint8)).shape)
        (3, 4, 6)
    """


class ToImage(_Conversion):
    """Turn a PIL image, an (H, W, C) array or a tensor into a `tv_tensors.Image`, without scaling.

    Examples:
        >>> type(ToImage()(np.zeros((4, 6, 3), np.uint8))).__name__
        'Image'
    """

    _wrapper = "Image"


class ToPILImage(_Conversion):
    """Turn a (C, H, W) tensor or an (H, W, C) array into a PIL image. Floats run from 0 to 1.

    Args:
        mode: None, or the mode that the number of channels implies: "L", "LA", "RGB" or "RGBA".

    Examples:
        >>> ToPILImage()(torch.zeros(3, 4, 6)).size
        (6, 4)
    """

    _wrapper = "PIL"

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        with named("ToPILImage"):
            self.mode = mode if mode is None else checks.choice("mode", mode, _MODES)

    def _changes(self, item: Item) -> bool:
        return super()._changes(item) and not item.is_pil

    def _image(self, x: Lazy, parameters: None) -> Lazy:
        if x.layout == "FCHW":
            raise LayoutError("the image must be (C, H, W); convert one image at a time")
        x = views.transposed(x, [1, 2, 0], "HWC") if x.layout == "CHW" else x
        counts = [_MODES.index(self.mode) + 1] if self.mode else [1, 2, 3, 4]
        refuse(
            ~np.isin(x.shapes[:, 2], counts),
            lambda i: f"{x.shapes[i, 2]} channels do not fit {self.mode or 'any mode'}",
            DataError,
        )
        if x.dtype.kind != "f":
            return x
        term = truncated(apply("mul", x.term, scalar(255, x.dtype)), UINT8)
        return x._replace(term=term, info=ValueInfo(255))


class ToDtype(Transform):
    """Convert tensors to another dtype. Floats are rounded towards zero, and integers saturate.

    Args:
        dtype: The dtype for images, or a dict from `tv_tensors` types and "others" to dtypes, in
            which None means no change.
        scale: Whether to scale images, so that white is 1 in floats and an integer's largest value.

    Examples:
        >>> ToDtype(torch.float32, scale=True)(torch.tensor([[[0, 51]]], dtype=torch.uint8))
        tensor([[[0.0000, 0.2000]]])
    """

    _kinds = ("image", "mask", "boxes")

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        super().__init__()
        with named("ToDtype"):
            for each in dtype.values() if isinstance(dtype, dict) else [dtype or "None"]:
                read.dtype_of(each)
            self.dtype, self.scale = dtype, read.switch("scale", scale)

    def _changes(self, item: Item) -> bool:
        is_wanted = item.role.kind == "image" or isinstance(self.dtype, dict)
        return is_wanted and not item.is_pil

    def _converted(self, x: Lazy, kind: str) -> Lazy:
        wanted = read.dtype_of(for_kind("dtype", self.dtype, kind, x.layout)) or x.dtype
        if wanted is x.dtype:
            return x
        if self.scale and kind == "image":
            return x._replace(term=_scaled(x.term, wanted), info=ValueInfo(white(wanted)))
        return x._replace(term=truncated(x.term, wanted))

    def _image(self, x: Lazy, parameters: None) -> Lazy:
        return self._converted(x, "image")

    def _mask(self, x: Lazy, parameters: None) -> Lazy:
        return self._converted(x, "mask")

    def _boxes(self, x: Lazy, canvas: Array, role: Role, parameters: None) -> list[Lazy]:
        return [self._converted(x, "boxes"), small.holding(canvas)]


def truncated(term: Term, dtype: DType) -> Term:
    """Cast as torch does, which drops a float's fraction."""
    if term.dtype.kind == "f" and dtype.kind in "iu":
        term = cast(term, dtypes.work(term.dtype))
        is_negative = apply("lt", term, scalar(0, term.dtype), dtype=BOOL)
        term = apply("where", is_negative, apply("ceil", term), apply("floor", term))
    return cast(term, dtype)


def _scaled(term: Term, dtype: DType) -> Term:
    """Convert pixels from the range of their dtype to that of `dtype`."""
    given = term.dtype
    if dtype.kind == "f":
        work = FLOAT64 if FLOAT64 in (given, dtype) else FLOAT32
        return cast(apply("mul", cast(term, work), scalar(1 / white(given), work)), dtype)
    if BOOL in (given, dtype):
        raise DTypeError(f"{given} cannot be scaled to {dtype}; pass scale=False")
    if given.kind == "f":
        work = dtypes.work(given) if dtype.itemsize <= 2 else FLOAT64
        # Each integer gets an equal share of the range, and 1 falls just short of the next.
        factor = scalar(white(dtype) + 1 - 1e-3, work)
        return truncated(apply("mul", cast(term, work), factor), dtype)
    # Between integers this is a shift by the difference in bits.
    before, after = (int(np.iinfo(each.numpy).max) + 1 for each in (given, dtype))
    if after > before:
        return apply("mul", cast(term, dtype), scalar(after // before, dtype))
    return cast(apply("floordiv", term, scalar(before // after, given)), dtype)


def check_float(dtype: Any, is_float: bool) -> None:
    if not is_float:
        raise DTypeError(
            f"the image is {dtype}, but must be float; put ToTensor() or "
            "ToDtype(torch.float32, scale=True) first"
        )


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
        check_float(x.dtype, x.dtype.kind == "f")
        if x.layout == "HWC":
            raise LayoutError("the image must be a (C, H, W) tensor; put ToTensor() first")
        work = dtypes.work(x.dtype)
        mean = along(x, *per_channel(x, "mean", self.mean), work)
        axis, std = per_channel(x, "std", self.std)
        term = apply("mul", apply("sub", cast(x.term, work), mean), along(x, axis, 1 / std, work))
        return x._replace(term=cast(term, x.dtype), info=ValueInfo())
