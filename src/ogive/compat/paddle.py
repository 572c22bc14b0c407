"""`paddle.median`, for NumPy arrays, torch tensors and Paddle tensors."""

import sys
import warnings
from typing import Any

import numpy as np

from ogive.core.adopt import is_tensor
from ogive.core.errors import ArgumentError, ArgumentTypeError, AxisError
from ogive.measure import api

__all__ = ["median"]

_UNSET: Any = object()


class _ScalarAxisError(AxisError, AssertionError):
    """Paddle asserts that a 0-d input's axis is right."""


def median(
    x: Any = _UNSET,
    axis: int | None = _UNSET,
    keepdim: bool = False,
    mode: str = _UNSET,
    name: str | None = None,
    *,
    out: tuple[Any, Any] | None = None,
    input: Any = _UNSET,
    dim: int | None = _UNSET,
) -> Any:
    """Return the median of `x` along `axis`, by default all, as the same kind of array.

    Args:
        x: A NumPy array, a torch tensor, to which gradients flow, or a Paddle tensor.
        axis: An int or None.
        keepdim: Leave the reduced axes, with length 1.
        mode: "avg", the default, averages the middle two, in float64 for float64 and otherwise
            float32. "min" picks the lower, and with an axis returns `(values, indices)`.
        name: Ignored.
        out: A pair that receives the values and the indices; in "avg", those of both middles.
        input: An alias of `x`. Like `dim`, it makes "min" the default mode.
        dim: An alias of `axis`.

    >>> median(np.array([[7, 1, 4, 2]]), axis=1)
    array([3.], dtype=float32)
    >>> median(np.array([[7, 1, 4, 2]]), axis=1, mode="min")
    (array([2]), array([3]))
    """
    aliased = input is not _UNSET or dim is not _UNSET
    x, axis = _either("x", x, "input", input), _either("axis", axis, "dim", dim)
    if mode is _UNSET:
        mode = "min" if aliased else "avg"
        if aliased and not (is_tensor(x) and sys.modules["torch"].compiler.is_compiling()):
            warnings.warn('input= and dim= make mode="min" the default; pass mode', stacklevel=2)
    _check(x, axis, keepdim, mode, out)

    data = _from_paddle(x) if _is_paddle(x) else x
    if mode == "avg" and (data.is_complex() if is_tensor(data) else data.dtype.kind == "c"):
        data = data.real
    indices = None
    if mode == "avg":
        values = api.median(data, axis, keepdims=keepdim)
        if not _is_double(x):
            values = values.float() if is_tensor(values) else values.astype(np.float32)
        if out is not None:
            indices = _stack([_pick(data, axis, keepdim, side)[1] for side in ("lower", "higher")])
    elif axis is None:  # Ties then share the gradient, which an index would take whole.
        values = api.median(data, method="lower", keepdims=keepdim)
        indices = None if out is None else _pick(data, axis, keepdim, "lower")[1]
    else:
        values, indices = _pick(data, axis, keepdim, "lower")

    values, indices = _like(x, values, mode == "min"), _like(x, indices, False)
    if out is not None:
        values, indices = _overwrite(out[0], values), _overwrite(out[1], indices)
    return (values, indices) if mode == "min" and axis is not None else values


def _either(name: str, value: Any, alias: str, other: Any) -> Any:
    if value is not _UNSET and other is not _UNSET:
        raise ArgumentTypeError(f"paddle.median: give {name} or its alias {alias}, not both")
    return value if value is not _UNSET else None if other is _UNSET else other


def _check(x: Any, axis: Any, keepdim: Any, mode: Any, out: Any) -> None:
    if not (is_tensor(x) or _is_paddle(x) or isinstance(x, np.ndarray | np.generic)):
        raise ArgumentTypeError(
            f"paddle.median: x must be an array or a tensor, not {type(x).__name__}"
        )
    if x.ndim == 0 and not (axis is None or (isinstance(axis, int) and axis in (0, -1))):
        raise _ScalarAxisError(f"paddle.median: a 0-d input's axis is None, 0 or -1, not {axis!r}")
    if x.ndim and axis is not None and not (isinstance(axis, int) and -x.ndim <= axis < x.ndim):
        raise AxisError(
            f"paddle.median: axis must be None or an int from {-x.ndim} to {x.ndim - 1}, "
            f"not {axis!r}"
        )
    if mode not in ("avg", "min"):
        raise ArgumentError(f'paddle.median: mode must be "avg" or "min", not {mode!r}')
    if not isinstance(keepdim, bool | np.bool_):
        raise ArgumentTypeError(f"paddle.median: keepdim must be True or False, not {keepdim!r}")
    if out is not None and not (isinstance(out, tuple) and len(out) == 2):
        raise ArgumentError("paddle.median: out must be a tuple of two, for values and indices")
    for member in out or ():
        alike = is_tensor(member) == is_tensor(x) and _is_paddle(member) == _is_paddle(x)
        if not alike or not hasattr(member, "dtype") or isinstance(member, np.generic):
            raise ArgumentError(
                f"paddle.median: out must hold the same kind of array as x, not {type(member)}"
            )


def _pick(data: Any, axis: int | None, keepdim: bool, method: str) -> tuple[Any, Any]:
    values, indices = api.median(data, axis, method=method, return_index=True, keepdims=keepdim)
    return values, indices.clip(0)  # An empty slice has index 0.


def _stack(arrays: list[Any]) -> Any:
    return (sys.modules["torch"] if is_tensor(arrays[0]) else np).stack(arrays, -1)


def _is_double(x: Any) -> bool:
    return str(x.dtype).endswith(("float64", "f8"))


def _is_paddle(x: Any) -> bool:
    return "paddle" in sys.modules and isinstance(x, getattr(sys.modules["paddle"], "Tensor", ()))


def _from_paddle(x: Any) -> Any:
    if not x.stop_gradient:
        warnings.warn("no gradient flows through ogive to a Paddle tensor", stacklevel=3)
    x = x.detach()
    return np.from_dlpack(x.astype("float32") if str(x.dtype).endswith("bfloat16") else x)


def _like(x: Any, result: Any, picked: bool) -> Any:
    """Return a result as the kind of array that `x` is, and if `picked`, in its dtype."""
    if result is None or is_tensor(x):
        return result
    if _is_paddle(x):
        result = sys.modules["paddle"].to_tensor(np.asarray(result))
    return result.astype(x.dtype) if picked else result


def _overwrite(target: Any, source: Any) -> Any:
    if _is_paddle(target):
        source._share_underline_tensor_to(target)
        return target
    fits = target.shape == source.shape and target.dtype == source.dtype
    if is_tensor(target):
        if target._base is None:
            target.detach_()  # Gradients then flow to x alone, not to what it held.
        if not fits:
            target.data = source.new_empty(source.shape)
        return target.copy_(source)
    if not fits:
        raise ArgumentError(
            f"paddle.median: NumPy cannot reshape out; make this member {source.dtype} of shape "
            f"{source.shape}, not {target.dtype} of shape {target.shape}"
        )
    target[...] = source
    return target
