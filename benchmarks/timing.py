"""Timing calls side by side, and measuring their memory."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive.core import scratch
from ogive.kernels import pages

THREADS = 2
Call = Callable[[], Any]


@dataclass
class Case:
    work: str
    ogive: Call
    peers: dict[str, Call]
    check: Callable[[Any], object]
    """Raises unless ogive's answer is right."""
    limit: Call | None = None
    nbytes: int = 0
    """The size of the input, against which extra memory is given."""
    repeat: int = 1
    """How many calls make one timing."""


@dataclass
class Row:
    work: str
    seconds: float
    limit: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    memory: float | None = None


def measure(
    case: Case, rounds: int = 15, patience: float = 2.0, extra: Callable[[Call], int] | None = None
) -> Row:
    """Check the answer, then time all in turn, so that a busy moment slows each alike.

    A call drops out after `patience` seconds, or thrice that in its first round. Times are medians.
    `extra` measures a call's memory, if that is not on the host.
    """
    case.check(case.ogive())
    calls = {"": case.ogive, **case.peers} | ({"limit": case.limit} if case.limit else {})
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            spent = sum(times[name])
            if spent < patience * (3 if len(times[name]) < 2 else 1):
                start = time.perf_counter()
                for _ in range(case.repeat):
                    call()
                times[name].append(time.perf_counter() - start)
    typical = {
        name: float(np.quantile(seconds, 0.5, method="lower")) / case.repeat
        for name, seconds in times.items()
    }
    memory = (extra or _extra_bytes)(case.ogive) / case.nbytes if case.nbytes else None
    return Row(case.work, typical.pop(""), typical.pop("limit", None), typical, memory)


def _extra_bytes(call: Call) -> int:
    """Return the peak of memory beyond the result, counting the buffers kept between calls."""
    scratch.forget()
    pages.forget()
    tracemalloc.start()
    result = call()
    scratch.forget()
    pages.forget()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return peak - kept
