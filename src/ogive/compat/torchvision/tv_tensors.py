"""Types that tell a transform which of its inputs are images, masks and boxes.

Given data in memory, each is a subclass of `torch.Tensor`. Given a pipeline's output or a `Batch`,
each returns a marked output or `Batch`, which every operator still takes.
"""

from collections.abc import Callable
from enum import Enum
from typing import Any, Self

import numpy as np

from ogive.compat.torchvision._missing import missing_from
from ogive.compat.torchvision._roles import Role, marked
from ogive.compat.torchvision._torch import torch
from ogive.core import checks
from ogive.core.batch import Batch
from ogive.core.errors import ArgumentError, ArgumentTypeError, LayoutError, named
from ogive.graph.node import Node

__all__ = ["BoundingBoxFormat", "BoundingBoxes", "Image", "Mask", "TVTensor", "wrap"]
__getattr__ = missing_from(__name__)

_KEEP_THE_TYPE = frozenset({"clone", "detach", "pin_memory", "requires_grad_", "to"})


class BoundingBoxFormat(Enum):
    """What a box's four numbers are: two corners, a corner and a size, or the centre and a size."""

    XYXY = "XYXY"
    XYWH = "XYWH"
    CXCYWH = "CXCYWH"


class TVTensor(torch.Tensor):  # type: ignore[misc]
    """The base of the marked tensors. Operations on them give plain tensors, except for copies."""

    @classmethod
    def _of(cls, data: Any, dtype: Any, device: Any, requires_grad: bool | None) -> Self:
        if hasattr(data, "getbands"):  # A PIL image.
            data = np.atleast_3d(np.array(data)).transpose(2, 0, 1)
        tensor: Self = torch.as_tensor(data, dtype=dtype, device=device).as_subclass(cls)
        return tensor if requires_grad is None else tensor.requires_grad_(requires_grad)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **kwargs or {})
        if getattr(function, "__name__", "") in _KEEP_THE_TYPE and isinstance(args[0], cls):
            return result if result is args[0] else wrap(result, like=args[0])
        return result

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.detach().clone().requires_grad_(self.requires_grad)


def _marked(data: Node | Batch, role: Role, *options: Any) -> Any:
    if any(option is not None for option in options):
        raise ArgumentTypeError(
            "dtype, device and requires_grad are for data in memory; convert a pipeline's output "
            "with fn.cast"
        )
    return marked(data, role)


class Image(TVTensor):
    """An image of shape (..., C, H, W).

    Args:
        data: A tensor, a PIL image, what `torch.as_tensor` takes, a pipeline's output or a `Batch`.
        dtype: The tensor's dtype, by default that of the data.
        device: The tensor's device, by default that of the data.
        requires_grad: Whether autograd records operations on the tensor.

    Examples:
        >>> tuple(Image(np.zeros((4, 6), np.uint8)).shape)
        (1, 4, 6)
    """

    def __new__(
        cls, data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool | None = None
    ) -> Any:
        if isinstance(data, Node | Batch):
            return _marked(data, Role("image"), dtype, device, requires_grad)
        image = cls._of(data, dtype, device, requires_grad)
        if image.ndim < 2:
            raise LayoutError(f"Image: shape {tuple(image.shape)} has no height and width")
        return image[None].as_subclass(cls) if image.ndim == 2 else image


class Mask(TVTensor):
    """Labels of shape (..., H, W), which move with their image and are never interpolated.

    Args:
        data: A tensor, a PIL image, what `torch.as_tensor` takes, a pipeline's output or a `Batch`.
        dtype: The tensor's dtype, by default that of the data.
        device: The tensor's device, by default that of the data.
        requires_grad: Whether autograd records operations on the tensor.

    Examples:
        >>> tuple(Mask(np.zeros((4, 6), np.uint8)).shape)
        (4, 6)
    """

    def __new__(
        cls, data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool | None = None
    ) -> Any:
        if isinstance(data, Node | Batch):
            return _marked(data, Role("mask"), dtype, device, requires_grad)
        return cls._of(data, dtype, device, requires_grad)


class BoundingBoxes(TVTensor):
    """Boxes of shape (N, 4), in pixels, which move with their image.

    Args:
        data: A tensor, what `torch.as_tensor` takes, a pipeline's output or a `Batch`.
        format: A `BoundingBoxFormat`, or its name.
        canvas_size: The image's (height, width). In a pipeline it may be an output, such as
            `images.shape()[:2]`.
        clamping_mode: "soft" or "hard" to keep the boxes inside the canvas, or None.
        dtype: The tensor's dtype, by default that of the data.
        device: The tensor's device, by default that of the data.
        requires_grad: Whether autograd records operations on the tensor.

    Examples:
        >>> BoundingBoxes([1, 2, 3, 4], format="xywh", canvas_size=(8, 8)).tolist()
        [[1, 2, 3, 4]]
    """

    format: BoundingBoxFormat
    canvas_size: tuple[int, int]
    clamping_mode: str | None

    def __new__(
        cls,
        data: Any,
        *,
        format: BoundingBoxFormat | str,
        canvas_size: Any,
        clamping_mode: str | None = "soft",
        dtype: Any = None,
        device: Any = None,
        requires_grad: bool | None = None,
    ) -> Any:
        with named("BoundingBoxes"):
            name = str(getattr(format, "name", format)).upper()
            format = BoundingBoxFormat[checks.choice("format", name, ("XYXY", "XYWH", "CXCYWH"))]
            if clamping_mode is not None:
                checks.choice("clamping_mode", clamping_mode, ("soft", "hard"))
            if isinstance(data, Node | Batch):
                role = Role("boxes", format, clamping_mode is not None, canvas_size)
                return _marked(data, role, dtype, device, requires_grad)
            boxes = cls._of(data, dtype, device, requires_grad)
            if boxes.ndim == 1:
                boxes = boxes.reshape(-1, len(boxes) or 4).as_subclass(cls)
            if boxes.ndim != 2 or boxes.shape[1] != 4:
                raise ArgumentError(f"the data must have shape (N, 4), not {tuple(boxes.shape)}")
        boxes.format, boxes.canvas_size, boxes.clamping_mode = format, canvas_size, clamping_mode
        return boxes


def wrap(wrappee: Any, *, like: Any, **kwargs: Any) -> Any:
    """Return a tensor as the same type as another, without a copy.

    Args:
        wrappee: The tensor.
        like: An `Image`, a `Mask` or `BoundingBoxes`.
        **kwargs: For boxes, a `format`, `canvas_size` or `clamping_mode` to replace that of `like`.

    Examples:
        >>> mask = Mask([[0, 1]])
        >>> type(wrap(mask + 1, like=mask)).__name__
        'Mask'
    """
    result = wrappee.as_subclass(type(like))
    vars(result).update(vars(like), **kwargs)
    return result
