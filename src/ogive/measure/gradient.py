"""Gradients: each order statistic's weight is shared among the values equal to it."""

import math
import sys
from typing import Any

import numpy as np

from ogive.core.devices import download
from ogive.inputs.arrays import Arrays
from ogive.kernels import finish
from ogive.measure import order
from ogive.measure.dispatch import measure
from ogive.stats.request import Request


def backward(source: Arrays, request: Request, result: Any, upstream: Any, outs: list[Any]) -> None:
    """Fill `outs`, one for each array, given the quantiles and the gradient with respect to them.

    All are float64 if the source is, and otherwise float32. They are tensors if it lies on a GPU,
    and otherwise NumPy's arrays.
    """
    xp: Any = sys.modules["torch"] if source.on_device else np
    shape, slices = (len(request.q), *source.result_shape), math.prod(source.shape)
    arrays = [order.ties_of(span, request, source.dtype) for span in source.given]
    targets, shares = result.reshape(shape), upstream.reshape(shape)
    like = {"dtype": shares.dtype, "device": shares.device}
    counts = np.array([source.size // max(slices, 1)])
    filtered = any(span.where is not None or span.nodata is not None for span in source.given)
    if filtered or request.nan_policy == "omit":
        counted = xp.zeros((1, *shape[1:]), dtype=xp.int64, device=shares.device)
        for ties in arrays:
            ties.count(targets[:0], counted)
        counts = download(counted) if source.on_device else counted
        if request.nan_policy == "omit":
            shares = xp.where(counted > 0, shares, 0)

    if not request.method.picks:
        weights = finish.positions(request.method, counts.ravel(), request.q.copy())[1].T
        if weights.any():
            weights = weights.reshape(shape if counts.size > 1 else (-1,) + (1,) * len(shape[1:]))
            targets = _neighbours(source, request).reshape(2 * shape[0], *shape[1:])
            parts = [xp.asarray(part, **like) * shares for part in (1 - weights, weights)]
            shares = xp.concatenate(parts)

    wide = xp.int32 if source.size < 2**31 else xp.int64
    equal = xp.zeros(targets.shape, dtype=wide, device=shares.device)
    for ties in arrays:
        ties.count(targets, equal)
    shares = shares / xp.asarray(xp.clip(equal, 1, None, out=equal), **like)
    for ties, out in zip(arrays, outs, strict=True):
        ties.share_out(targets, shares, out)


def _neighbours(source: Arrays, request: Request) -> Any:
    """Return the order statistics below each quantile, and then those above."""
    places = 2 * np.searchsorted(request.ascending, request.q)
    paired = request.replace(
        q=np.tile(request.q, 2),
        scalar=False,
        ascending=np.repeat(request.ascending, 2),
        order=np.concatenate([places, places + 1]),
        method=request.method._replace(picks=True, paired=True),
    )
    results = measure(source, paired)
    return order.placed(results, source.home) if source.home else np.asarray(results.quantiles())
