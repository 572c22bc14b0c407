"""Finding the elements of a tensor that equal its quantiles, for indices and gradients."""

import math
from typing import Any

import torch

from ogive.core import dtypes
from ogive.core.device_array import DeviceArray
from ogive.core.spans import Span
from ogive.kernels.gpu import layout, matching
from ogive.kernels.ties import TieOptions


class Ties:
    """Like `kernels.ties.Ties`. The per-slice arrays are tensors on the same GPU."""

    def __init__(self, span: Span, options: TieOptions) -> None:
        self._spans = [span] if span.values.size else []
        self._absolute, self._dtype = options.absolute, options.dtype
        self._slices = math.prod(span.sizes(True))

    def first(self, targets: Any) -> Any:
        found = torch.full(targets.shape, -1, dtype=torch.int64, device=targets.device)
        words, start = self._rows(targets[None]), 0
        for block in layout.blocks_of(self._spans, self._dtype, ordered=True):
            matching.find(block, self._absolute, start, words, found)
            start += block.values.size // self._slices
        return found

    def count(self, targets: Any, counts: Any) -> None:
        for block in layout.blocks_of(self._spans, self._dtype):
            matching.count(block, self._absolute, self._rows(targets), counts)

    def share_out(self, targets: Any, shares: Any, out: Any) -> None:
        output: Any = DeviceArray(out)
        spans = [span._replace(hidden=output) for span in self._spans]
        for block in layout.blocks_of(spans, self._dtype):
            matching.share_out(block, self._absolute, self._rows(targets), self._rows(shares))

    def _rows(self, values: Any) -> Any:
        """Return `[row, slice]` as the kernels take it, in memory of its own."""
        wide = torch.float64 if self._dtype is dtypes.FLOAT64 else torch.float32
        if self._dtype.kind != "f":
            wide = torch.int64
            values = values.view(wide) if values.dtype is torch.uint64 else values
        out = torch.empty((len(values), self._slices), dtype=wide, device=values.device)
        return out.copy_(values.reshape(out.shape))
