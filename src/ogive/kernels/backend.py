"""Choosing between the host's kernels and a GPU's."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from ogive.kernels.stages import draws, mapping, moments, resampling, spectral


class Planner(NamedTuple):
    """What plans each kind of stage. All devices take the arguments that the host's do.

    The host's return a `Launch`, and a GPU's a `Pending`.
    """

    map: Callable[..., Any]
    resample: Callable[..., Any]
    spectral: Callable[..., Any]
    peaks: Callable[..., Any]
    moments: Callable[..., Any]
    draws: Callable[..., Any]
    unlike_powers: Callable[..., Any] | None = None
    """The host leaves lines of unlike lengths to NumPy."""


_HOST = Planner(
    mapping.plan_map,
    resampling.plan_resample,
    spectral.plan_spectral,
    spectral.plan_peaks,
    moments.plan_moments,
    draws.plan_draws,
)


def planner_for(gpu: Any) -> Planner:
    return _HOST if gpu is None else _gpu_planner()


@cache
def _gpu_planner() -> Planner:
    from ogive.kernels.gpu.operators import draws, mapping, moments, peaks, resampling, spectral

    return Planner(
        mapping.plan_map,
        resampling.plan_resample,
        spectral.plan_spectral,
        peaks.plan_peaks,
        moments.plan_moments,
        draws.plan_draws,
        spectral.plan_unlike_powers,
    )
