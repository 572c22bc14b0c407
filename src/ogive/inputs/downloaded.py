"""Arrays with weights or labels, of which something lies on a GPU.

No GPU kernel reads weights or labels, so a pass downloads a block at a time and scans it on the
host. Plans see a source like that of files.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import Adopted, adopt
from ogive.core.axes import Axes
from ogive.core.block import Block
from ogive.core.boxes import boxes
from ogive.core.companions import Companions, repeated, unbroadcast
from ogive.core.device_array import DeviceArray
from ogive.core.dtypes import Array, DType
from ogive.core.placement import on_this_stream
from ogive.core.spans import Span, observation_boxes, simplified
from ogive.inputs.arrays import Arrays, Entries
from ogive.inputs.source import Chunking, Piece


class Downloaded(Arrays):
    """Each of a span's values, mask, weights and labels may lie on any GPU, or on the host."""

    in_memory = False

    def __init__(
        self,
        arrays: Entries,
        companions: Sequence[Companions],
        axes: Axes,
        nodata: float | None,
        batch_of: DType | None = None,
        equal_samples: bool = False,
    ) -> None:
        super().__init__(arrays, companions, axes, nodata, batch_of, equal_samples)
        self.one_array = self.across = False
        self.home = next(filter(None, (span.device for span in self.given)), None)
        parts: list[Any] = [x for span in self.given for x in span.arrays]
        devices = {x.tensor.device for x in parts if isinstance(x, DeviceArray)}
        # Other threads must wait for what the caller has queued, so they use the caller's streams.
        self._downloads = {device: on_this_stream(device, _download) for device in devices}

    @cached_property
    def spans(self) -> list[Span]:
        return self._whole

    def labels_only(self) -> Arrays:
        spans = []
        for span in self._whole:
            assert span.labels is not None
            codes = unbroadcast(span.labels)
            unread = np.broadcast_to(np.zeros((), self.dtype.storage), codes.shape)
            bare = Span(unread, None, None, (False,) * codes.ndim, self.dtype)
            spans.append(bare._replace(labels=codes, codebook=span.codebook))
        return self._with(spans, ())

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        parts: list[Span] = []
        size, limit = 0, chunking.block
        for span in self._whole:
            shape, kept = span.values.shape, span.kept
            for box in (
                observation_boxes(shape, kept, limit) if self.together else boxes(shape, limit)
            ):
                parts.append(span.cut(box) if box else span)
                size += parts[-1].values.size
                if 2 * size > chunking.piece:
                    yield self._piece(parts, chunking)
                    parts, size = [], 0
        if parts:
            yield self._piece(parts, chunking)

    def _piece(self, parts: list[Span], chunking: Chunking) -> Piece:
        def read() -> Iterator[Block]:
            for part in parts:
                on_host = self._with([simplified(self._on_host(part))], self.shape)
                for piece in Arrays.pieces(on_host, chunking):
                    yield from piece.blocks

        return Piece(sum(part.values.nbytes for part in parts), read())

    def _on_host(self, span: Span) -> Span:
        def moved(array: Any, convert: Callable[[Array, DType], Array] = lambda x, _: x) -> Any:
            distinct: Any = None if array is None else unbroadcast(array)
            if not isinstance(distinct, DeviceArray):
                return array
            values, dtype, _ = self._downloads[distinct.tensor.device](distinct.tensor)
            return repeated(convert(values, dtype), array.shape)

        return span._replace(
            values=moved(span.values),
            where=moved(span.where),
            weights=moved(span.weights, dtypes.to_numpy),
            labels=moved(span.labels, lambda x, _: x.view(np.uint8) if x.dtype == bool else x),
        )


def _download(tensor: Any) -> Adopted:
    return adopt(tensor.cpu())
