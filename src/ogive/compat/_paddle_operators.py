"""The median as a Paddle operator, with its gradient, for dynamic mode and for static graphs.

It is called only with Paddle's objects, so Paddle is then imported already.
"""

import sys
from functools import cache
from typing import Any

import numpy as np

from ogive.compat._median import Median
from ogive.core.dtypes import Array

__all__: list[str] = []


def median(x: Any, call: Median) -> tuple[Any, Any]:
    """Return the values and the indices of a tensor, or of a static graph's value."""
    paddle = sys.modules["paddle"]
    if x.dtype == paddle.bfloat16:  # NumPy has no such dtype, and float32 holds all its values.
        values, indices = median(x.astype("float32"), call)
        return values.astype(x.dtype) if call.mode == "min" else values, indices
    if paddle.in_dynamic_mode():
        return _measure(x, call) if x.stop_gradient else _layer().apply(x, call)
    return _added_to_graph(x, call)


def overwrite(target: Any, source: Any) -> Any:
    """Give `target` the shape, dtype and values of `source`, and its place in autograd."""
    paddle = sys.modules["paddle"]
    if paddle.in_dynamic_mode():
        target.detach_()
        paddle.empty_like(source)._share_underline_tensor_to(target)
    return paddle.assign(source, target)


def _measure(x: Any, call: Median) -> tuple[Any, Any]:
    data = _array(x)
    values, indices = call.measure(data)
    values = values.astype(data.dtype) if call.mode == "min" else values
    return _tensor(values, x), _tensor(np.empty(0, np.int64) if indices is None else indices, x)


def _differentiate(x: Any, values: Any, indices: Any, upstream: Any, call: Median) -> Any:
    return _tensor(call.gradient(*map(_array, (x, values, indices, upstream))), x)


def _array(x: Any) -> Array:
    return np.from_dlpack(x.detach().cpu())


def _tensor(array: Any, like: Any) -> Any:
    # This must copy. To free NumPy's memory, an executor's thread needs the GIL, which the thread
    # that waits for it may hold.
    return sys.modules["paddle"].to_tensor(np.asarray(array), place=like.place)


@cache
def _layer() -> Any:
    """Return the operator for dynamic mode."""
    paddle = sys.modules["paddle"]

    class OgiveMedian(paddle.autograd.PyLayer):  # type: ignore[misc,name-defined]
        @staticmethod
        def forward(ctx: Any, x: Any, call: Median) -> tuple[Any, Any]:
            values, indices = _measure(x, call)
            ctx.save_for_backward(x)
            ctx.mark_non_differentiable(indices)
            ctx.call, ctx.results = call, (values.clone(), indices.clone())
            return values, indices

        @staticmethod
        def backward(ctx: Any, upstream: Any, _: Any) -> Any:
            (x,), (values, indices) = ctx.saved_tensor(), ctx.results
            return _differentiate(x, values, indices, upstream, ctx.call)

    return OgiveMedian


def _added_to_graph(x: Any, call: Median) -> tuple[Any, Any]:
    paddle = sys.modules["paddle"]
    measure, weigh = _graph_operators(call)
    values, indices = measure(x.detach())
    values.stop_gradient = indices.stop_gradient = True
    if x.stop_gradient or not paddle.is_floating_point(x):
        return values, indices
    weights = weigh(x.detach(), values, indices)
    weights.stop_gradient = True

    def zeros_of(x: Any) -> Any:
        zeros = paddle.zeros_like(x)
        zeros.stop_gradient = False
        return zeros

    # A Python operator has no gradient. So the values are joined with a weighted sum of zeros that
    # pass their gradient on to `x`. Subtracting it keeps the sign of a median of -0.
    zeros = paddle.static.nn.static_pylayer(zeros_of, [x], lambda upstream: -upstream)
    zeros.stop_gradient = False
    total = paddle.sum(zeros * weights, call.axis, keepdim=call.keepdim)
    return values - total.astype(values.dtype), indices


@cache
def _graph_operators(call: Median) -> tuple[Any, Any]:
    """Return a static graph's operators: for the results, and for each element's share in them."""
    paddle = sys.modules["paddle"]
    meta, register = paddle.static.MetaTensor, paddle.static.register_op

    def results_of(x: Any) -> tuple[Any, Any]:
        reduced = range(len(x.shape)) if call.axis is None else [call.axis % (len(x.shape) or 1)]
        shape = [1 if i in reduced else n for i, n in enumerate(x.shape)]
        shape = [n for i, n in enumerate(shape) if call.keepdim or i not in reduced]
        dtype = x.dtype if call.mode == "min" or x.dtype == paddle.float64 else paddle.float32
        places = [0] if not call.indexed else shape if call.mode == "min" else [*shape, 2]
        return meta(dtype=dtype, shape=shape), meta(dtype=paddle.int64, shape=places)

    name = "_".join(["ogive_median", *map(str, call)]).replace("-", "minus")
    measure = register(
        lambda x: _measure(x, call),
        name=name,
        infer_meta=results_of,
        input_names=["x"],
        output_names=["values", "indices"],
    )
    weigh = register(
        lambda x, values, indices: _differentiate(
            x, values, indices, paddle.ones_like(values), call
        ),
        name=f"{name}_weights",
        infer_meta=lambda x, values, indices: meta(dtype=x.dtype, shape=x.shape),
        input_names=["x", "values", "indices"],
        output_names=["weights"],
    )
    return measure, weigh
