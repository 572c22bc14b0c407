"""The values, indices and gradient of `paddle.median`, once its arguments are checked."""

import sys
from typing import Any, NamedTuple

import numpy as np

from ogive.core.adopt import is_tensor
from ogive.core.axes import Axes
from ogive.core.dtypes import Array
from ogive.inputs.in_memory import arrays_of
from ogive.measure import api, gradient
from ogive.stats.request import checked_request

__all__: list[str] = []
_DEFAULTS: Any = {"nan_policy": "propagate", "absolute": False, "memory": "1GiB", "threads": None}


class Median(NamedTuple):
    """One call's arguments."""

    axis: int | None
    keepdim: bool
    mode: str
    indexed: bool
    """Whether indices are wanted."""

    def measure(self, data: Any) -> tuple[Any, Any]:
        """Return the values of an array or a torch tensor, and the indices or None."""
        if self.mode == "min" and self.axis is not None:
            return self._pick(data, "lower")
        if self.mode == "min":  # Ties then share the gradient, which an index would take whole.
            values = api.median(data, method="lower", keepdims=self.keepdim)
            return values, self._pick(data, "lower")[1] if self.indexed else None
        is_double = str(data.dtype).endswith(("float64", "f8"))
        if data.is_complex() if is_tensor(data) else data.dtype.kind == "c":
            data = data.real
        values = api.median(data, self.axis, keepdims=self.keepdim)
        if not is_double:
            values = values.float() if is_tensor(values) else values.astype(np.float32)
        if not self.indexed:
            return values, None
        middles = [self._pick(data, side)[1] for side in ("lower", "higher")]
        return values, (sys.modules["torch"] if is_tensor(data) else np).stack(middles, -1)

    def _pick(self, data: Any, method: str) -> tuple[Any, Any]:
        values, indices = api.median(
            data, self.axis, method=method, return_index=True, keepdims=self.keepdim
        )
        return values, indices.clip(0)  # An empty slice has index 0.

    def gradient(self, data: Array, values: Array, indices: Array, upstream: Array) -> Array:
        """Return the gradient for `data`, given what it measured and the gradient for that."""
        if not data.size or not data.ndim:
            return np.full(data.shape, upstream if data.size else 0, data.dtype)
        if self.mode == "min" and self.axis is not None:
            shape, result = list(data.shape), np.zeros(data.shape, data.dtype)
            shape[self.axis] = 1
            np.put_along_axis(result, indices.reshape(shape), upstream.reshape(shape), self.axis)
            return result
        method = "lower" if self.mode == "min" else "linear"
        real = data
        if data.dtype not in (np.float32, np.float64):  # Then `values` may have been rounded.
            real = data.real.astype(np.float64)
            values = np.asarray(api.median(real, self.axis, method=method))
        source = arrays_of(real, Axes.parse(self.axis, None, None), None, None)
        result = np.empty(real.shape, real.dtype)
        request = checked_request(0.5, _DEFAULTS | {"method": method})
        gradient.backward(source, request, values, upstream.astype(real.dtype), [result])
        return result.astype(data.dtype, copy=False)
