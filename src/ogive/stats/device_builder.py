"""Quantiles that stay on the GPU that computed them."""

from typing import Any

import numpy as np
import torch

from ogive.core import dtypes
from ogive.core.devices import upload
from ogive.core.dtypes import Array
from ogive.inputs.source import Source
from ogive.stats.builder import ResultBuilder
from ogive.stats.plan import PlanOutput
from ogive.stats.request import Request


class DeviceResultBuilder(ResultBuilder):
    """The GPU's rows plan gives tensors, which are joined without a copy to the host."""

    def __init__(self, source: Source, request: Request) -> None:
        super().__init__(source, request)
        self._parts: list[Any] = []

    def put(self, slices: slice | Array, output: PlanOutput) -> None:
        """Ranges of slices come in order, and either all give tensors or none does."""
        answers = output.tables["quantiles"]
        if isinstance(answers, np.ndarray):
            return super().put(slices, output)
        if self._request.nan_policy == "raise" or self.dtype.kind != "f":
            self._note(int(output.met))
        self._parts.append(answers)

    def device_quantiles(self) -> Any:
        if not self._parts:
            return None
        self._check_filled()
        request, order = self._request, self._source.order
        rows = torch.cat(self._parts, 1) if len(self._parts) > 1 else self._parts[0]
        if request.order is not None:
            rows = rows[upload(request.order, rows.device)]
        if order:
            rows = rows.reshape(len(rows), *self._source.shape).permute(0, *np.add(order, 1))
        rows = rows.reshape(self._shape if request.scalar else (len(rows), *self._shape))
        dtype = getattr(torch, self.dtype.name)
        return (rows.view(dtype) if self.dtype is dtypes.UINT64 else rows.to(dtype)).contiguous()
