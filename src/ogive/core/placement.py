"""Choosing the GPU on which operators run, and keeping their work on the caller's stream.

A "place" is where work runs: a torch device, or None for the host.
"""

import re
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

from ogive.core import devices
from ogive.core.errors import ArgumentError, missing_extra

T = TypeVar("T")


def _runtime() -> Any:
    return getattr(import_module("torch"), devices.GPU)


def has_gpu() -> bool:
    """Tell whether there is a GPU, and all that operators need to use it."""
    return bool(find_spec("torch") and find_spec("triton") and _runtime().is_available())


def place_of(device: object) -> Any:
    """Return the place that "cpu", "cuda", "cuda:1" or a torch device names."""
    if (name := str(device)) == "cpu":
        return None
    if not (match := re.fullmatch(r"cuda(:\d+)?", name)):
        raise ArgumentError(f'device must be "cpu", "cuda" or one like "cuda:1", not {device!r}')
    if not find_spec("torch"):
        raise missing_extra(f"device={name!r} needs torch and Triton", "cuda")
    count = _runtime().device_count() if _runtime().is_available() else 0
    if int((match[1] or ":0")[1:]) >= count:
        raise ArgumentError(
            f"device is {name!r}, but torch sees {count} GPU{'s' * (count != 1)}; "
            f'pass device="{"cuda" if count else "cpu"}"'
        )
    return sys.modules["torch"].empty(0, device=devices.GPU + (match[1] or "")).device


def name_of(place: Any) -> str:
    return "cpu" if place is None else f"cuda:{place.index or 0}"


def stream_of(place: Any) -> Any:
    """Return this thread's current stream on the device, or None for the host."""
    return None if place is None else devices.current_stream(place)


def on_this_stream(place: Any, work: Callable[..., T]) -> Callable[..., T]:
    """Wrap `work` so that other threads run it on this thread's stream, not the default one."""
    if (stream := stream_of(place)) is None:
        return work
    cuda = _runtime()

    def moved(*arguments: Any) -> T:
        # Select the device too, or leaving the stream would initialise CUDA on the thread's default
        # GPU.
        with cuda.device(place), cuda.stream(stream):
            return work(*arguments)

    return moved


def borrow(tensors: Iterable[Any]) -> None:
    """Keep torch from reusing the tensors' memory until the current stream has finished with it."""
    stream = None
    for tensor in tensors:
        if tensor.is_cuda:
            tensor.record_stream(stream := stream or stream_of(tensor.device))


def take_over(tensors: Iterable[Any], stream: Any, place: Any) -> None:
    """Make tensors that are being written on `stream` safe to use on the current one."""
    if stream is not None and (current := stream_of(place)) != stream:
        current.wait_stream(stream)
        borrow(tensors)
