"""Checking and comparing the settings of meters."""

import numbers
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ogive.core.checks import number
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.core.messages import argument
from ogive.kernels.rounding import LEAST_RTOL

if TYPE_CHECKING:
    from ogive.measure.metering.reducer import StreamingReducer

OPTIONAL = {"moments": 2, "cov": False, "equal_samples": False}
"""Settings that a state leaves out when they have their default values, which are given here."""


def settings_of(reducer: "StreamingReducer") -> dict[str, Any]:
    """Return the arguments that decide the results."""
    asked = reducer.request
    return {
        "per": sorted(reducer.axes.names) or sorted(reducer.axes.named),
        "quantiles": asked.q.tolist(),
        "rtol": reducer.retention.rtol,
        "max_count": reducer.retention.max_count,
        "method": asked.method_name,
        "ddof": asked.ddof,
        "moments": asked.moments,
        "cov": asked.cov,
        "histogram": asked.histogram if asked.edges is None else asked.edges.tolist(),
        "abs": asked.absolute,
        "equal_samples": reducer.equal_samples,
        "nodata": asked.nodata,
        "nan_policy": asked.nan_policy,
    }


def check_alike(reducer: "StreamingReducer", settings: Mapping[str, Any], name: str) -> None:
    """Raise unless `settings`, which are those of what is called `name`, are the reducer's."""
    settings, known = {**OPTIONAL, **settings}, settings_of(reducer)
    if unknown := [key for key in settings if key not in known]:
        raise ArgumentError(
            f"{name} has {unknown[0]}={settings[unknown[0]]!r}, a setting that this version "
            "of ogive does not have; upgrade ogive"
        )
    if key := first_difference(known, settings):
        raise ArgumentError(
            f"{name} has {key}={settings[key]!r}, but this meter has {key}={known[key]!r}; "
            "make both with the same settings"
        )


def arguments_of(reducer: "StreamingReducer") -> dict[str, Any]:
    """Return the arguments that decide no result."""
    return {
        "layout": reducer.axes.layout,
        "memory": reducer.request.memory,
        "threads": reducer.request.threads,
        "disk": reducer.retention.budget.disk,
    }


def first_difference(own: Mapping[str, Any], other: Mapping[str, Any]) -> str | None:
    """Return the name of a setting that differs. `nodata` may be NaN, which equals NaN here."""
    pairs = ((key, value, other[key]) for key, value in own.items())
    return next((key for key, a, b in pairs if a != b and (a == a or b == b)), None)


def checked_bounds(rtol: Any, max_count: Any) -> tuple[float, int | None]:
    rtol = number("rtol", rtol, numbers.Real, "a number")
    if rtol != 0 and not LEAST_RTOL <= rtol < 1:
        raise ArgumentError(
            argument("rtol")
            + f" must be 0, which is exact, or from {LEAST_RTOL:g} up to 1; not {rtol}"
        )
    if max_count is None:
        return float(rtol), None
    max_count = number("max_count", max_count, numbers.Real, "a whole number or None")
    if not 1 <= max_count <= 1 << 60 or max_count % 1:
        raise ArgumentError(
            argument("max_count") + f" must be a whole number from 1 to 2**60, not {max_count}"
        )
    if rtol:
        raise ArgumentError(
            "give "
            + argument("max_count", max_count)
            + " (exact) or "
            + argument("rtol", rtol)
            + " (for any count), not both"
        )
    return 0.0, int(max_count)


def checked_folder(spill_dir: Any) -> str | None:
    if spill_dir is None:
        return None
    if not isinstance(spill_dir, str | os.PathLike):
        raise ArgumentTypeError(f"spill_dir must be a path or None, not {spill_dir!r}")
    if not os.path.isdir(spill_dir):
        raise ArgumentError(f"spill_dir {os.fspath(spill_dir)!r} is not a folder; create it first")
    return os.path.abspath(spill_dir)


def checked_path(path: Any) -> str:
    """Return the path of a saved state."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError(f"path must be a file's path, not a {type(path).__name__}")
    from ogive.sources import urls

    if urls.is_url(name := os.fsdecode(path)):
        raise ArgumentError(
            f"{urls.shown(name)} is a URL, but a state is a local file; download or upload it"
        )
    return name
