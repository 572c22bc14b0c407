"""Results that stay on the GPU whose data they describe: quantiles, and where they lie."""

import math
from typing import Any

import numpy as np
import torch

from ogive.core import dtypes
from ogive.core.device_array import DeviceArray
from ogive.core.devices import upload
from ogive.core.dtypes import Array, DType
from ogive.core.spans import Span
from ogive.inputs.source import Source
from ogive.kernels.gpu import layout, matching
from ogive.stats.builder import ResultBuilder
from ogive.stats.plan import PlanOutput
from ogive.stats.request import Request


class ResidentResults(ResultBuilder):
    """The answers of many slices are made on the device, and never visit the host."""

    def __init__(self, source: Source, request: Request) -> None:
        super().__init__(source, request)
        self._groups: list[Any] = []

    def put(self, first: int | Array, slices: int, found: PlanOutput) -> None:
        """Groups come in order, and either all have their answers on the device or none has."""
        answers: Any = found.answers
        if isinstance(answers, np.ndarray):
            return super().put(first, slices, found)
        if self._request.nan_policy == "raise" or self.dtype.kind != "f":
            self._note(int(found.met))
        self._groups.append(answers)

    def resident_quantiles(self) -> Any:
        if not self._groups:
            return None
        self._check_filled()
        request, order = self._request, self._source.order
        rows = torch.cat(self._groups, 1) if len(self._groups) > 1 else self._groups[0]
        if request.order is not None:
            rows = rows[upload(request.order, rows.device)]
        if order:
            rows = rows.reshape(len(rows), *self._source.shape).permute(0, *np.add(order, 1))
        rows = rows.reshape(self._shape if request.scalar else (len(rows), *self._shape))
        dtype = getattr(torch, self.dtype.name)
        return (rows.view(dtype) if self.dtype is dtypes.UINT64 else rows.to(dtype)).contiguous()


class ResidentTies:
    """Like `Ties`, for a tensor on a GPU and with per-slice tensors on the same."""

    def __init__(self, span: Span, request: Request, dtype: DType) -> None:
        """`dtype` holds the values of all the arrays that were pooled with this one."""
        self._spans = [span] if span.values.size else []
        self._absolute, self._dtype = request.absolute, dtype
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
