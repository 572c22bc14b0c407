"""Tensors that stay on their GPU, described as NumPy describes its arrays."""

from collections.abc import Sequence
from typing import Any

from ogive.core import devices
from ogive.core.placement import take_over


class DeviceArray:
    """Stands where spans and checks expect an array. Nothing here reads a value."""

    __slots__ = ("_stream", "shape", "size", "tensor")

    def __init__(self, tensor: Any, own: bool = False) -> None:
        """If it is ogive's `own`, the current stream is making it, and a later call may use it."""
        self.tensor, self.shape, self.size = tensor, tuple(tensor.shape), tensor.numel()
        self._stream = devices.current_stream(tensor.device) if own else None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return int(self.tensor.nbytes)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return tuple(self.tensor.stride())

    def transpose(self, order: Sequence[int]) -> "DeviceArray":
        return DeviceArray(self.tensor.permute(order))

    def __getitem__(self, index: Any) -> "DeviceArray":
        return DeviceArray(self.ready()[index])

    def broadcast_to(self, shape: tuple[int, ...]) -> "DeviceArray":
        try:
            return DeviceArray(self.tensor.expand(shape))
        except RuntimeError as error:
            raise ValueError(str(error)) from None

    def ready(self) -> Any:
        """Return the tensor, for work on the current stream, whichever made it."""
        take_over([self.tensor], self._stream, self.tensor.device)
        return self.tensor
