"""Tensors on a GPU as one source. A pass over them is a few launches from one thread."""

import math
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np

from ogive.core.adopt import dtype_of
from ogive.core.axes import Axes
from ogive.core.block import Block
from ogive.core.companions import NO_COMPANIONS, Companions, unbroadcast
from ogive.core.device_array import DeviceArray
from ogive.core.devices import download, on_gpu, upload
from ogive.core.dtypes import DType
from ogive.core.spans import Span, simplified
from ogive.inputs.arrays import Arrays, Entries
from ogive.inputs.companions import broadcast
from ogive.inputs.concatenated import concatenated
from ogive.inputs.source import Chunking, Piece, Source
from ogive.kernels.backend import backend_for

_TRAITS = attrgetter("dtype", "layout", "is_nested")


def home_of(entries: Entries) -> Any:
    """Return the first GPU on which any of the arrays lies, or None."""
    for _, entry in entries:
        if isinstance(entry.values, DeviceArray):
            return entry.values.tensor.device
    return None


def pool(
    entries: Entries,
    companions: Sequence[Companions],
    axes: Axes,
    nodata: float | None,
    batch_of: DType | None = None,
    equal_samples: bool = False,
) -> Arrays:
    """Return the source of some arrays, wherever they lie. The arguments are those of `Arrays`."""
    _, weights, labels = companions[0]
    weighs_or_groups = equal_samples or weights is not None or labels is not None
    if weighs_or_groups and (home_of(entries) or any(map(_has_tensors, companions))):
        from ogive.inputs.downloaded import Downloaded

        return Downloaded(entries, companions, axes, nodata, batch_of, equal_samples)
    if any(own is not NO_COMPANIONS for own in companions):
        moved: dict[tuple[int, Any], Any] = {}
        companions = [
            own._replace(where=_beside(x.values, own.where, moved))
            for (_, x), own in zip(entries, companions, strict=True)
        ]
    if home_of(entries):
        return Tensors(entries, companions, axes, nodata, batch_of)
    return concatenated(Arrays(entries, companions, axes, nodata, batch_of, equal_samples))


def _has_tensors(companions: Companions) -> bool:
    where, weights, labels = companions
    return any(map(_device, (where, weights, labels and labels.codes)))


def masked_beside(span: Span) -> Span:
    """Return a span without weights, whose mask leaves out those of 0 and lies with its values."""
    values = span.values
    masks: list[Any] = [] if span.where is None else [unbroadcast(span.where)]
    if span.weights is not None:
        weights: Any = unbroadcast(span.weights)
        masks.append(
            DeviceArray(weights.tensor.bool()) if _device(weights) else weights.astype(bool)
        )
    if not masks:
        return span
    first, last = (_beside(values, mask, {}) for mask in (masks[0], masks[-1]))
    both = DeviceArray(first.tensor & last.tensor) if span.device else np.asarray(first & last)
    return span._replace(where=broadcast(both, values.shape, "the data"), weights=None)


def _beside(values: Any, mask: Any, moved: dict[tuple[int, Any], Any]) -> Any:
    """Return the mask on the device of the values. `moved` caches the copies."""
    device = _device(values)
    if mask is None or _device(mask) == device:
        return mask
    if (key := (id(mask), device)) not in moved:
        if device is None:
            moved[key] = download(mask.tensor)
        else:
            moved[key] = DeviceArray(
                mask.tensor.to(device) if _device(mask) else upload(mask, device)
            )
    return moved[key]


def _device(values: Any) -> Any:
    return values.tensor.device if isinstance(values, DeviceArray) else None


def device_piece(spans: Sequence[Span], dtype: DType, chunking: Chunking) -> Piece:
    """Return spans on GPUs, each of which has every slice, as one piece."""
    longest = max(1, chunking.block // math.prod(spans[0].sizes(True)))
    blocks = backend_for(spans[0].device).tensors.blocks_of(spans, dtype, longest)
    return Piece(sum(span.values.nbytes for span in spans), blocks)


class Tensors(Arrays):
    """Arrays of which some lie on a GPU. Others may lie on the host, or on other GPUs."""

    on_device = True

    @property
    def home(self) -> Any:
        return next(filter(None, (span.device for span in self.given)))

    @cached_property
    def device(self) -> Any:
        devices = {span.device for span in self._whole}
        return devices.pop() if len(devices) == 1 else None

    @cached_property
    def spans(self) -> list[Span]:
        return [span if span.device else simplified(span) for span in self._whole]

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        if spans := [span for span in self._whole if span.device]:
            piece = device_piece(spans, self.dtype, chunking)
            yield _in_one_segment(piece) if chunking.whole and len(spans) > 1 else piece
        if len(spans) < len(self._whole):
            rest = self._with([span for span in self._whole if not span.device], self.shape)
            yield from Arrays.pieces(rest, chunking.on_host())


def _in_one_segment(piece: Piece) -> Piece:
    blocks = list(piece.blocks)
    kernels = backend_for(blocks[0].device).tensors
    span = kernels.packed(blocks)
    return piece._replace(blocks=kernels.blocks_of([span], span.dtype))


class FlatTensors(Source):
    """Contiguous tensors of one dtype on one GPU, as one slice.

    A GPU reads a large tensor in less time than `Arrays` takes to describe it.
    """

    in_memory = on_device = True
    shape = ()

    def __init__(self, block: Block, tensors: Sequence[Any]) -> None:
        self.block, self.dtype, self.size, self.arrays = block, block.dtype, block.values.size, 1
        self.nbytes = self.size * self.dtype.itemsize
        self.device = self.home = tensors[0].device
        self.keepdims_shape = (1,) * tensors[0].ndim

    @classmethod
    def of(cls, tensors: Sequence[Any]) -> Self | None:
        """Return their source, or None if they need the general one."""
        if not tensors or not on_gpu(first := tensors[0]):
            return None
        torch, kind = sys.modules["torch"], sys.modules["torch"].Tensor
        if not (
            set(map(type, tensors)) <= {kind, torch.nn.Parameter}
            and set(map(_TRAITS, tensors)) == {(first.dtype, torch.strided, False)}
            and len(set(map(kind.get_device, tensors))) == 1
            and all(map(kind.is_contiguous, tensors))
            and not any(map(kind.is_neg, tensors))
        ):
            return None
        sizes, kernels = list(map(kind.numel, tensors)), backend_for(first.device).tensors
        if not all(sizes) or sum(sizes) > kernels.longest:
            return None
        if len(sizes) > 1 and sum(sizes) <= kernels.short:
            return None
        return cls(kernels.plain_block(tensors, sizes, dtype_of(first)), tensors)

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        yield Piece(self.nbytes, [self.block])
