"""Conversions in generated kernels between every two dtypes, against exact arithmetic."""

import math
import os
import platform
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from ogive.core.dtypes import ALL, BOOL, FLOAT16, FLOAT32, FLOAT64
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.target import has_feature

DTYPES = [dtype for dtype in ALL.values() if dtype.storage == dtype.numpy]
LANES = (0, 4, 16)
HALVES = np.arange(1 << 16, dtype="u2").view("f2")


@generated
def kernel(source, targets, lanes):
    code = Code(2 + len(targets))
    start, length, *outs = code.arguments
    with code.sweep(length, lanes or 1) as i:
        value = load(start + i * source.itemsize, source, lanes)
        for out, target in zip(outs, targets, strict=True):
            store(out + i * target.itemsize, convert(value, target))
    return code


@cache
@np.errstate(all="ignore")
def samples(dtype):
    """Return the values around every limit and tie, and random ones."""
    if dtype is BOOL:
        return np.arange(32) % 3 == 0
    if dtype is FLOAT16:
        return HALVES
    rng = np.random.default_rng(0)
    noise = np.frombuffer(rng.bytes(2000 * dtype.itemsize), dtype.numpy)
    # A power of two is the limit of an integer type, and the second term is a float's tie.
    marks = {2**n + (2**n >> digits) for n in range(65) for digits in (11, 24, 53, 99)}
    marks = {m + step for m in marks | {65504, 65520} for step in range(-2, 3)} | set(range(300))
    if dtype.kind != "f":
        limits = np.iinfo(dtype.numpy)
        inside = [x for m in sorted(marks) for x in (m, -m) if limits.min <= x <= limits.max]
        return np.concatenate([np.array(inside, dtype.numpy), noise])
    whole, info = np.array(sorted(marks), "f8"), np.finfo(dtype.numpy)
    sizes = [whole, whole + 0.5, [info.tiny, info.max, np.inf, np.nan]]
    return np.concatenate([around(np.concatenate(sizes, dtype=dtype.numpy)), noise])


def around(sizes):
    sizes = np.concatenate([sizes, np.nextafter(sizes, -1), np.nextafter(sizes, np.inf)])
    return np.concatenate([sizes, -sizes])


def nearest_integer(x):
    if not math.isfinite(x):
        return 0 if math.isnan(x) else x
    numerator, denominator = abs(x).as_integer_ratio()
    size = (2 * numerator + denominator) // (2 * denominator)
    return -size if x < 0 else size


@cache
def integers(source):
    return np.array([nearest_integer(x) for x in samples(source).tolist()], object)


@cache
@np.errstate(all="ignore")
def expected(source, target):
    if target.kind in "fb":
        return samples(source).astype(target.numpy)
    limits = np.iinfo(target.numpy)
    return integers(source).clip(limits.min, limits.max).astype(target.numpy)


def check(values, source, wanted, lanes):
    """Convert to each dtype in `wanted` and compare the bits, though any NaN does for another."""
    outs = [np.empty(values.size, target.numpy) for target in wanted]
    addresses = [out.ctypes.data for out in outs]
    kernel(source, tuple(wanted), lanes)(values.ctypes.data, values.size, *addresses)
    for found, (target, want) in zip(outs, wanted.items(), strict=True):
        bits = f"u{target.itemsize}"
        wrong = (found.view(bits) != want.view(bits)) & ~(np.isnan(found) & np.isnan(want))
        assert not wrong.any(), (source, target, lanes, values[wrong], found[wrong], want[wrong])


def check_pairs(source, targets, lanes):
    check(samples(source), source, {target: expected(source, target) for target in targets}, lanes)


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_every_pair(source, lanes):
    check_pairs(source, DTYPES, lanes)


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize("source", [FLOAT32, FLOAT64], ids=str)
def test_around_every_float16_and_every_tie_between_two(source, lanes):
    exact = np.append(HALVES[:0x7C00].astype(source.numpy), source.numpy.type(65536))
    values = around(np.concatenate([exact, (exact[:-1] + exact[1:]) / 2]))
    with np.errstate(all="ignore"):
        check(values, source, {FLOAT16: values.astype("f2")}, lanes)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 processor")
def test_float16_without_its_instructions():
    environment = os.environ | {"OGIVE_CPU": "x86-64"}
    command = [sys.executable, __file__]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    assert not has_feature("f16c")
    for lanes in LANES:
        for source in DTYPES:
            check_pairs(source, DTYPES if source is FLOAT16 else [FLOAT16], lanes)
        for source in (FLOAT32, FLOAT64):
            test_around_every_float16_and_every_tie_between_two(source, lanes)
