"""Calls that reach every plan, input and executor, and a digest of the bits of each result.

`python tests/support/recorded_calls.py > tests/data/result-bits.json` records them again. Do that
only for a change that is meant to round differently, and with `OGIVE_CPU=x86-64-v3`.
"""

import hashlib
import json
import tempfile
from pathlib import Path

import dask.array
import numpy as np
from oracles import PLANS, forced

import ogive as og

EXACT, ROUNDED = ("count", "nans", "masked", "min", "max", "quantiles"), ("mean", "var", "std")
ALL = {"quantiles": [0.9, 0.01, 0.5], "histogram": True}
DTYPES = "u1", "i2", "f2", "i8", "f4", "f8"


def values(dtype, *shape):
    """Return bell-shaped noise from raw random bits, which no version of NumPy changes."""
    bits = np.random.PCG64(len(shape)).random_raw((3, *shape)) >> 40
    x = (bits.sum(axis=0) / 2**24 * 80).astype(dtype)
    if x.dtype.kind == "f":
        x.flat[::97] = np.nan
    return x


def with_plan(plan, dtype):
    with forced(plan):
        return og.summarize(values(dtype, 3, 9000), per=0, **ALL)


def of_files(dtype, **options):
    with tempfile.TemporaryDirectory() as folder:
        for i, part in enumerate(np.split(values(dtype, 120_000, 5), 3)):
            np.save(Path(folder, f"{i}.npy"), part)
        return og.summarize(folder, per=1, **ALL, **options)


def of_meter(dtype, **options):
    meter, other = (og.Meter(per=1, **options) for _ in range(2))
    for i, batch in enumerate(np.split(values(dtype, 90_000, 4), [7, 50, 40_000, 80_000])):
        (other if i == 3 else meter).update(batch)
    meter.merge(other)
    return meter.compute()


def of_dask(dtype, chunks, **options):
    array = dask.array.from_array(values(dtype, 60_000, 6), chunks)
    return og.summarize(array, per=1, **ALL, **options)


def calls(dtype):
    def batches():
        return iter(np.split(values(dtype, 100_000, 3), [10, 20, 60_000]))

    def summary(*shape, **options):
        return lambda: og.summarize(values(dtype, *shape), **ALL | options)

    yield from {f"{plan} plan": lambda x=plan: with_plan(x, dtype) for plan in PLANS}.items()
    yield "small", summary(100, histogram=False)
    yield "small, along an axis", lambda: og.median(values(dtype, 40, 9), 1, nan_policy="omit")
    yield "long", summary(1 << 21, abs=True, nodata=120)
    yield "percentiles", summary(1 << 20, quantiles=np.arange(1, 100) / 100, method="lower")
    yield "networks", summary(5000, 11, axis=1)
    yield "rows", summary(40, 3000, axis=1, ddof=1, keepdims=True)
    yield "masked", summary(30, 40, 50, per=(2, 0), where=values("u1", 40, 1) > 110)
    yield "ranges of slices", summary(30, 30_000, axis=0, memory="1MiB", nan_policy="propagate")
    yield "frames", lambda: og.summarize(list(values(dtype, 50, 20, 30)), axis=0, **ALL)
    yield "files", lambda: of_files(dtype)
    yield "files, little memory", lambda: of_files(dtype, memory="1MiB")
    yield "stream", lambda: og.summarize(batches, per=1, memory="2MiB", **ALL)
    yield "one-shot stream", lambda: og.summarize(batches(), per=1, **ALL)
    yield "meter of moments", lambda: of_meter(dtype)
    yield "meter", lambda: of_meter(dtype, **ALL)
    yield "meter of tails", lambda: of_meter(dtype, quantiles=[0.999], max_count=10**5)
    yield "meter with rtol", lambda: of_meter(dtype, quantiles=[0.5], rtol=0.01)
    yield "Dask", lambda: of_dask(dtype, (7000, 4))
    yield "Dask, little memory", lambda: of_dask(dtype, (25_000, 6), memory="1MiB")
    yield "Dask, whole slices", lambda: of_dask(dtype, (-1, 2))


def digest(result):
    """Return a digest of the fields that are exact, and one of the moments, which round."""
    if not isinstance(result, og.Stats):
        return _hashed([result])
    exact = [*(getattr(result, name) for name in EXACT), *(result.histogram or ())]
    return f"{_hashed(exact)} {_hashed(getattr(result, name) for name in ROUNDED)}"


def _hashed(arrays):
    hashed = hashlib.sha256()
    for array in map(np.asarray, arrays):
        # The sign and payload of a NaN mean nothing, and differ between processors.
        array = np.where(array == array, array, np.nan) if array.dtype.kind == "f" else array
        hashed.update(f"{array.dtype} {array.shape}".encode() + array.tobytes())
    return hashed.hexdigest()[:12]


def digests(dtype):
    return {name: digest(call()) for name, call in calls(dtype)}


if __name__ == "__main__":
    print(json.dumps({dtype: digests(dtype) for dtype in DTYPES}, indent=1))
