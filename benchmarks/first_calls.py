"""The first call after an install, which compiles its kernels, beside later ones."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import ogive
from benchmarks.report import duration, ratio
from benchmarks.timing import THREADS

ROUNDS = 7
LEVELS = "[0.01, 0.5, 0.99]"

CALLS = {
    "median of 100 values": ("100", "og.median(x)", "np.median(x)"),
    "median of 2^26 float32": ("2**26", "og.median(x)", "np.median(x)"),
    "median: (1048576, 64) along 1": ("(2**20, 64)", "og.median(x, 1)", "np.median(x, 1)"),
    "min, max, mean, std of 2^26 float32": (
        "2**26",
        "og.summarize(x).std",
        "(x.min(), x.max(), x.mean(), x.std())[-1]",
    ),
    "3 quantiles of the same, with a histogram": (
        "2**26",
        f"og.summarize(x, quantiles={LEVELS}, histogram=True).quantiles",
        f"(np.histogram(x, 256), np.quantile(x, {LEVELS}))[-1]",
    ),
}
"""The data's shape, ogive's call and NumPy's."""

PROGRAM = """
import json, os, time
import numpy as np

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{threads}])
x = np.random.default_rng(0).standard_normal({shape}, np.float32)
times = [time.perf_counter()]
import ogive as og
found = {ours}
times.append(time.perf_counter())
{ours}
times.append(time.perf_counter())
expected = {theirs}
times.append(time.perf_counter())
np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-7)
print(json.dumps(np.diff(times).tolist()))
"""


def _times(call: tuple[str, str, str], cache: str) -> list[float]:
    """Return the times of a new process's first and second calls, and of NumPy's."""
    shape, ours, theirs = call
    code = PROGRAM.format(threads=THREADS, shape=shape, ours=ours, theirs=theirs)
    environment = os.environ | {"OGIVE_CACHE_DIR": cache}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


def table() -> str:
    compileall.compile_dir(Path(ogive.__file__).parent, quiet=1)  # As pip does.
    lines = [
        "| Work | First ever | First of a later process | Next call | NumPy, over the first ever |",
        "| --- | --- | --- | --- | --- |",
    ]
    for work, call in CALLS.items():
        rounds = []
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory() as cache:
                (cold, _, numpy), (warm, steady, _) = _times(call, cache), _times(call, cache)
            rounds.append((cold, warm, steady, numpy))
        *ours, numpy = map(median, zip(*rounds, strict=True))
        peer = f"{duration(numpy)} (**{ratio(numpy / ours[0])}**)"
        lines.append(f"| {' | '.join([work, *map(duration, ours), peer])} |")
    return "\n".join(lines)
