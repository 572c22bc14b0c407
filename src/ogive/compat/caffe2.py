"""Caffe2's Summarize and Quantile operators. Neither has a gradient."""

import math
import os
from collections.abc import Sequence
from fractions import Fraction
from numbers import Real
from typing import Any, TextIO

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import as_tensor, is_array, is_tensor, locate
from ogive.core.errors import ArgumentError, OgiveError, WriteError
from ogive.measure import api

__all__ = ["quantile", "summarize"]


class _Refused(ArgumentError, RuntimeError):
    """Caffe2 raises RuntimeError for whatever it refuses."""


def summarize(x: Any, to_file: str | os.PathLike[str] | TextIO | None = None) -> Any:
    """Return float32 `[min, max, mean, std]` of a float32 array or tensor that is not empty.

    The standard deviation divides by n - 1, and is 0 for a single value. Any NaN makes all four
    NaN.

    Args:
        x: The values.
        to_file: A path or an open file, to which the four numbers are appended as one line.

    Examples:
        >>> summarize(np.float32([1, 2, 4]))
        array([1.       , 4.       , 2.3333333, 1.5275252], dtype=float32)
    """
    if to_file and not (isinstance(to_file, str | os.PathLike) or hasattr(to_file, "write")):
        raise _Refused(f"caffe2.summarize: to_file is a path or an open file, not {to_file!r}")
    size = _size("summarize", [x], dtypes.FLOAT32)
    stats = api.summarize(x, ddof=1, nan_policy="propagate")
    numbers = stats.min, stats.max, stats.mean, stats.std if size > 1 else 0
    if to_file:
        _log(" ".join(f"{number:g}" for number in numbers), to_file)
    with np.errstate(over="ignore"):
        result = np.array(numbers, np.float32)
    return as_tensor(result, dtypes.FLOAT32).to(x.device) if is_tensor(x) else result


def _log(line: str, target: Any) -> None:
    try:
        if hasattr(target, "write"):
            print(line, file=target, flush=True)
        else:
            with open(target, "a", encoding="ascii") as file:
                print(line, file=file)
    except OSError as error:
        raise WriteError(f"caffe2.summarize: cannot write to_file: {error}") from error


def quantile(tensors: Any, quantile: float, abs: bool = True, tol: float = 1e-3) -> Any:
    """Return the k-th smallest of all the tensors' values, as an array of shape (1,).

    Any NaN makes the result NaN.

    Args:
        tensors: One array or tensor, or several. They must be all float32 or all float64.
        quantile: Gives k as `ceil(n * quantile)`, computed from its decimal form, and at least 1.
        abs: Whether to use the magnitudes of the values.
        tol: Caffe2's tolerance. The result is exact, so it meets any.

    Examples:
        >>> quantile([np.float32([-4, 1]), np.float32([3, -2, 5])], 0.4)
        array([2.], dtype=float32)
    """
    if not isinstance(quantile, Real) or not 0 <= quantile <= 1:
        raise _Refused(f"caffe2.quantile: quantile must be a number in [0, 1], not {quantile!r}")
    if not isinstance(tol, Real) or not tol > 0:
        raise _Refused(f"caffe2.quantile: tol must be a positive number, not {tol!r}")
    if not np.isscalar(abs) or abs not in (0, 1):
        raise _Refused(f"caffe2.quantile: abs must be True or False, not {abs!r}")
    tensors = list(tensors) if hasattr(tensors, "__iter__") and not is_array(tensors) else [tensors]
    n = _size("quantile", tensors, dtypes.FLOAT32, dtypes.FLOAT64)
    k = max(math.ceil(n * Fraction(str(quantile + 0))), 1)
    # This level is half a rank away from both neighbours, so rounding cannot change the result.
    arrays = [x.detach() if is_tensor(x) else x if is_array(x) else np.asarray(x) for x in tensors]
    return api.quantile(arrays, [(k - 0.5) / n], method="inverted_cdf", abs=bool(abs))


def _size(call: str, tensors: Sequence[Any], *allowed: dtypes.DType) -> int:
    """Return how many values the tensors have, or raise unless Caffe2 would take them."""
    try:
        adopted = [locate(tensor) for tensor in tensors]
    except (OgiveError, ValueError) as error:
        raise _Refused(f"caffe2.{call}: {error}") from None
    found = list(dict.fromkeys(array.dtype for array in adopted))
    if len(found) > 1 or not set(found) <= set(allowed):
        raise _Refused(
            f"caffe2.{call}: the input must be all {' or all '.join(map(str, allowed))}, not "
            f"{' and '.join(map(str, found))}; convert it, or use ogive.{call}"
        )
    if any(array.hidden is not None for array in adopted):
        raise _Refused(f"caffe2.{call}: masked arrays need ogive.{call}")
    if not any(array.values.size for array in adopted):
        raise _Refused(f"caffe2.{call}: the input is empty; it needs at least one value")
    return sum(array.values.size for array in adopted)
