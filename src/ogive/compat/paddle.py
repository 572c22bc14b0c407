"""`paddle.median`, for NumPy arrays, torch tensors and Paddle tensors."""

import sys
import warnings
from types import SimpleNamespace
from typing import Any

import numpy as np

from ogive.compat import _paddle_operators
from ogive.compat._median import Median
from ogive.core.adopt import is_tensor
from ogive.core.errors import ArgumentError, ArgumentTypeError, AxisError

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
        x: A NumPy array, a torch tensor, a Paddle tensor, or a value in a static graph. Gradients
            flow to all but the first.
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

    paired = mode == "min" and axis is not None
    call = Median(axis, bool(keepdim), mode, paired or out is not None)
    if _is_paddle(x):
        values, indices = _paddle_operators.median(x, call)
    else:
        values, indices = call.measure(x)
        values = values.astype(x.dtype) if mode == "min" and not is_tensor(x) else values
    if out is not None:
        values, indices = _overwrite(out[0], values), _overwrite(out[1], indices)
    return (values, indices) if paired else values


# This is the mark of `paddle.jit.not_to_static`, made without importing Paddle. Otherwise
# `to_static` would rewrite the source of `median` and of all that it calls.
vars(median)["___jit_transform_options___"] = SimpleNamespace(
    need_transform=lambda mode: mode.name != "AST", need_capture_control_flow=lambda: False
)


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


def _is_paddle(x: Any) -> bool:
    """Tell whether `x` is a Paddle tensor or a static graph's value, without importing Paddle."""
    paddle: Any = sys.modules.get("paddle")
    return hasattr(paddle, "pir") and isinstance(x, (paddle.Tensor, paddle.pir.Value))


def _overwrite(target: Any, source: Any) -> Any:
    if _is_paddle(target):
        return _paddle_operators.overwrite(target, source)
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
