"""Checking a call's options, before any data is read."""

import numbers
import re
import reprlib
from functools import lru_cache
from typing import Any, TypedDict

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import adopt
from ogive.core.checks import MOST_THREADS, choice, flag, number
from ogive.core.devices import on_gpu
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, OgiveError
from ogive.core.messages import argument
from ogive.core.record import Record
from ogive.kernels.methods import METHODS, Method, Robust

NAN_POLICIES = ("propagate", "omit", "raise")
LEAST_MEMORY = 1 << 20
_ONLY_QUANTILES = object()
"""Stands for `moments` in the calls that have no such keyword."""


class Options(TypedDict, total=False):
    """The keywords of a public call, as the caller gave them. `summarize` describes them."""

    method: Any
    nan_policy: Any
    absolute: Any
    keepdims: Any
    nodata: Any
    memory: Any
    threads: Any
    progress: Any
    moments: Any
    ddof: Any
    histogram: Any
    cov: Any


class Request(Record):
    """What a call asks for, once it is checked."""

    q: Array
    """The quantile levels in the caller's order, as a read-only array with one axis."""
    scalar: bool
    """Whether `q` was a number, which adds no axis to the result."""
    ascending: Array
    order: Array | None
    """`q` is `ascending[order]`; None where they are the same."""
    method: Method
    method_name: str
    nan_policy: str
    absolute: bool
    keepdims: bool
    nodata: float | None
    memory: int
    threads: int | None
    progress: bool | None
    moments: int
    """The highest moment that is wanted, or 0 for a call that gives only quantiles."""
    ddof: float
    histogram: bool
    """Whether a histogram is wanted in bins that ogive chooses."""
    edges: Array | None
    """The read-only edges of a histogram in the caller's own bins."""
    cov: bool
    robust: Robust | None = None
    """What `mad` or `trim_mean` asks for."""


def checked_request(q: Any, options: Options) -> Request:
    """Check a call's options. The result is cached if they are plain, immutable values."""
    if type(q) is list:
        q = tuple(q)
    if type(q) is float or (type(q) is tuple and _FLOAT.issuperset(map(type, q))):
        try:
            return _cached(q, tuple(options), *options.values())
        except TypeError:  # Some value is not plain, or is wrong. The call below tells which.
            pass
    return _checked(q, **options)


@lru_cache(maxsize=64, typed=True)
def _cached(q: Any, names: tuple[str, ...], *values: Any) -> Request:
    if not is_immutable(values):
        raise TypeError("a value that may change, such as a tensor, must not be cached")
    return _checked(q, **dict(zip(names, values, strict=True)))


def is_immutable(values: tuple[Any, ...]) -> bool:
    return _PLAIN.issuperset(map(type, values))


def _checked(
    q: Any,
    *,
    method: Any,
    nan_policy: Any,
    absolute: Any,
    memory: Any,
    threads: Any,
    keepdims: Any = False,
    nodata: Any = None,
    progress: Any = None,
    moments: Any = _ONLY_QUANTILES,
    ddof: Any = 0,
    histogram: Any = False,
    cov: Any = False,
) -> Request:
    levels = _fields_of_levels(q)
    if threads is not None:
        threads = number("threads", threads, numbers.Integral, "a whole number or None")
        if not 1 <= threads <= MOST_THREADS:
            raise ArgumentError(
                argument("threads") + f" must be from 1 to {MOST_THREADS}, not {threads}"
            )
    ddof = number("ddof", ddof, numbers.Real, "a number")
    if not 0 <= ddof < 2**63:
        raise ArgumentError(
            argument("ddof") + f" must be 0 or more (1 gives the sample deviation), not {ddof}"
        )
    edges = None if isinstance(histogram, bool | np.bool_) else _edges(histogram)
    return Request(
        **levels,
        method=METHODS[choice("method", method, tuple(METHODS))],
        method_name=method,
        nan_policy=choice("nan_policy", nan_policy, NAN_POLICIES),
        absolute=flag("abs", absolute),
        keepdims=flag("keepdims", keepdims),
        nodata=None if nodata is None else number("nodata", nodata, numbers.Real, "a number"),
        memory=_memory(memory),
        threads=threads,
        progress=None if progress is None else flag("progress", progress),
        moments=0 if moments is _ONLY_QUANTILES else _moments(moments),
        ddof=ddof,
        histogram=edges is None and bool(histogram),
        edges=edges,
        cov=flag("cov", cov),
    )


def with_levels(request: Request, q: Any) -> Request:
    """Return a request for other quantiles."""
    return request.replace(**_fields_of_levels(q))


def _fields_of_levels(q: Any) -> dict[str, Any]:
    levels = _levels(q)
    ascending, order = np.unique(levels.ravel(), return_inverse=True)
    asked = levels.reshape(-1)
    asked.flags.writeable = False
    return {
        "q": asked,
        "scalar": levels.ndim == 0,
        "ascending": ascending,
        "order": None if np.array_equal(ascending, asked) else order,
    }


_FLOAT = frozenset({float})
_PLAIN = frozenset({bool, int, float, str, type(None)})


def _levels(q: Any) -> Array:
    try:
        values, dtype, _ = adopt(q.cpu() if on_gpu(q) else q)
    except OgiveError:
        values = None
    if values is None or values.ndim > 1 or dtype is dtypes.BOOL:
        raise ArgumentTypeError(
            f"quantiles are a number or a sequence of numbers in [0, 1], not {reprlib.repr(q)}"
        )
    levels = dtypes.to_numpy(values, dtype).astype(np.float64)
    if (outside := levels[~((levels >= 0) & (levels <= 1))]).size:
        hint = f"; for that percentile use {outside[0] / 100:g}" if 1 < outside[0] <= 100 else ""
        raise ArgumentError(
            argument("quantiles") + f" must lie in [0, 1], but one is {outside[0]:g}{hint}"
        )
    return levels


def _edges(histogram: Any) -> Array:
    try:
        values, dtype, hidden = adopt(histogram.cpu() if on_gpu(histogram) else histogram)
    except OgiveError:
        values = None
    name = argument("histogram")
    if values is None or values.ndim != 1 or dtype is dtypes.BOOL or hidden is not None:
        raise ArgumentTypeError(
            name + " must be True or False, or the edges of the bins, such as "
            f"np.linspace(0, 1, 11); not {reprlib.repr(histogram)}"
        )
    given = dtypes.to_numpy(values, dtype)
    edges = given.astype(np.float64)
    if len(edges) < 2:
        raise ArgumentError(name + f" needs at least two edges, not {edges.tolist()}")
    if len(wrong := np.flatnonzero(~(edges[:-1] <= edges[1:]))):
        before, after = edges[wrong[0] :][:2]
        raise ArgumentError(name + f" needs ascending edges, but {after} follows {before}")
    if dtype.kind != "f" and (rounded := [x for x in given.tolist() if float(x) != x]):
        raise ArgumentError(
            name + f" has the edge {rounded[0]}, which float64 cannot hold; give the nearest float"
        )
    edges.flags.writeable = False
    return edges


def _moments(moments: Any) -> int:
    allowed = "2 (mean and variance) or 4 (also skew and kurtosis)"
    if (highest := number("moments", moments, numbers.Integral, allowed)) not in (2, 4):
        raise ArgumentError(argument("moments") + f" must be {allowed}, not {highest}")
    return int(highest)


def size_in_bytes(name: str, size: Any) -> int:
    pattern = r"\s*(\d+(?:\.\d*)?(?:e\+?\d\d?)?)\s*(?:([kmgt])(i?))?b?\s*"
    if not (match := re.fullmatch(pattern, str(size).lower())):
        raise ArgumentError(
            argument(name) + f' is bytes, or a size like "256MiB" or "2GB", not {size!r}'
        )
    count, prefix, binary = match.groups()
    unit = (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    return min(int(min(float(count), 1e30) * unit), 1 << 60)


def _memory(memory: Any) -> int:
    if (nbytes := size_in_bytes("memory", memory)) < LEAST_MEMORY:
        raise ArgumentError(argument("memory") + f" must be at least 1MiB, not {memory!r}")
    return nbytes
