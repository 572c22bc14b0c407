"""A wrapper that gives a GPU tensor the shape and indexing interface of a NumPy array."""

from collections.abc import Sequence
from typing import Any

from ogive.core import devices
from ogive.core.placement import take_over


class DeviceArray:
    """A GPU tensor, for code that only inspects and slices arrays. No method reads a value."""

    __slots__ = ("_stream", "shape", "size", "tensor")

    def __init__(self, tensor: Any, own: bool = False) -> None:
        """Wrap `tensor`.

        `own` means that ogive is writing the tensor on the current stream. The stream is remembered
        so that a later call on another stream can wait for it.
        """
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
        """The strides, in elements rather than bytes."""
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
        """Return the tensor, after making the current stream wait for the one that writes it."""
        take_over([self.tensor], self._stream, self.tensor.device)
        return self.tensor
