"""The elementary functions of generated kernels, against NumPy in float64."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from ogive.core.dtypes import FLOAT32, FLOAT64, of
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.emit.elementary import FUNCTIONS

BINARY = ("pow", "atan2")
ULPS = dict.fromkeys(FUNCTIONS, 3) | {"sqrt": 0.5, "pow": 0.51, "cbrt": 1, "exp": 1.1, "log": 1.5}
each_function = pytest.mark.parametrize("name", FUNCTIONS)


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


@generated
def kernel(name, dtype, lanes):
    code = Code(4)
    out, length, *sources = code.arguments
    with code.sweep(length, lanes or 1) as i:
        at = i * dtype.itemsize
        operands = [load(start + at, dtype, lanes) for start in sources]
        store(out + at, FUNCTIONS[name](*operands[: 1 + (name in BINARY)]))
    return code


def run(name, *operands, lanes=8):
    operands = [np.ascontiguousarray(x) for x in operands]
    out = np.empty_like(operands[0])
    assert out.size >= lanes
    sources = operands[0].ctypes.data, operands[-1].ctypes.data
    kernel(name, of(out.dtype), lanes)(out.ctypes.data, out.size, *sources)
    return out


def oracle(name, *operands):
    wide = [x.astype("f8") for x in operands]
    return 1 / np.sqrt(*wide) if name == "rsqrt" else getattr(np, name)(*wide)


def special_values(dtype):
    info = np.finfo(dtype.numpy)
    edges = [0, info.smallest_subnormal, info.tiny, 0.5, 0.625, 1, 2, 3, 10, np.pi / 2, np.pi]
    edges += [88.72284, 89.415985, 103.97208, 709.782712893384, 745.1332191019411]
    edges += [2**23 + 1, 2**24, 2**31, 2**60, info.max, np.inf, np.nan]
    edges = np.array(edges, dtype.numpy)
    sizes = np.concatenate([edges, np.nextafter(edges, -1), np.nextafter(edges, np.inf)])
    return np.concatenate([sizes, -sizes])


def samples(name, dtype, count):
    """Return operands: special values in every pairing, random bits, and dense ranges."""
    rng, special = np.random.default_rng(0), special_values(dtype)

    def draw():
        bits = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype.numpy)
        dense = [rng.uniform(-top, top, count) for top in (1, 2, 110, 750, 2**25)]
        subnormal = rng.random(count) * np.finfo(dtype.numpy).tiny
        near_one = 1 + rng.uniform(-1, 1, count) ** 9
        right_angles = np.floor(2 ** rng.uniform(0, 25, count)) * (np.pi / 2)
        return np.concatenate([bits, *dense, subnormal, near_one, right_angles], dtype=dtype.numpy)

    if name not in BINARY:
        return [np.concatenate([special, draw()])]
    x, y = ([grid.ravel(), draw()] for grid in np.meshgrid(special, special))
    if name == "pow":  # Few random pairs have a power that is finite and not zero.
        base = draw()
        exponent = rng.uniform(-105, 90, base.size) / np.log(abs(base))
        x, y = [*x, base, abs(base)], [*y, exponent.round(), exponent]
    return [np.concatenate(parts, dtype=dtype.numpy) for parts in (x, y)]


def check(name, operands, ulps):
    found, exact = run(name, *operands), oracle(name, *operands)
    rounded, info = exact.astype(found.dtype), np.finfo(found.dtype)
    spacing = np.maximum(np.ldexp(float(info.eps), np.frexp(exact)[1] - 1), info.smallest_subnormal)
    close = np.isfinite(rounded) & (exact != 0) & (abs(found - exact) <= ulps * spacing)
    good = (close | (found == rounded)) & (np.signbit(found) == np.signbit(rounded))
    wrong = ~np.where(np.isnan(exact), np.isnan(found), good)
    assert not wrong.any(), ([x[wrong] for x in operands], found[wrong], exact[wrong])


@each_function
def test_float32_accuracy(name):
    check(name, samples(name, FLOAT32, 10_000), ULPS[name])


@each_function
def test_float64_accuracy(name):
    # The oracle has errors of the same size here, and so has the C library.
    check(name, samples(name, FLOAT64, 1000), 2 if name in ("exp", "log") else 6)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, FLOAT32) for name in FUNCTIONS), ("exp", FLOAT64), ("log", FLOAT64)],
)
def test_a_lane_depends_on_nothing_else(name, dtype):
    operands = samples(name, dtype, 500)
    order = np.random.default_rng(1).permutation(operands[0].size)
    alone = run(name, *operands, lanes=0)[order]
    for lanes in (3, 8, 32):
        found = run(name, *(x[order] for x in operands), lanes=lanes)
        assert found.tobytes() == alone.tobytes(), lanes


EXACT = [
    ("log2", 2.0 ** np.arange(-149, 128)),
    ("log10", 10.0 ** np.arange(11)),
    ("cbrt", np.arange(-256, 257) ** 3),
    ("rsqrt", 4.0 ** np.arange(-74, 64)),
    *((name, [0, -0.0] * 4) for name in ("exp", "cos", "cosh", "acos")),
    *((name, [1, -1] * 4) for name in ("log", "asin", "acos", "acosh")),
    *((name, [np.inf, -np.inf] * 4) for name in ("atan", "tanh")),
    ("atan", [1, -1] * 4),
    ("sin", np.arange(1, 17, 2) * np.pi / 2),
]


@pytest.mark.parametrize(("name", "operands"), EXACT)
def test_exact_results(name, operands):
    x = np.array(operands, "f4")
    np.testing.assert_array_equal(run(name, x), oracle(name, x).astype("f4"))


def test_exact_powers_of_integers():
    cases = [(x, y, x**y) for x in range(-300, 301) for y in range(25) if abs(x**y) <= 2**24]
    cases += [(2, y, 2.0**y) for y in range(-149, 128)] + [(x * x, 0.5, x) for x in range(4097)]
    x, y, power = np.array(cases, "f4").T
    np.testing.assert_array_equal(run("pow", x, y), power)


def test_exact_angles_of_axes_and_diagonals():
    y, x = np.meshgrid(*[np.array([0, -0.0, 1, -1, np.inf, -np.inf], "f4")] * 2)
    assert run("atan2", y, x).tobytes() == oracle("atan2", y, x).astype("f4").tobytes()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 processor")
def test_without_fused_multiply_add():
    environment = os.environ | {"OGIVE_CPU": "x86-64"}
    command = [sys.executable, __file__]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    np.seterr(all="ignore")
    for name in FUNCTIONS:
        test_float32_accuracy(name)
    for name in ("exp", "log"):
        test_float64_accuracy(name)
    for case in EXACT:
        test_exact_results(*case)
    test_exact_powers_of_integers()
    test_exact_angles_of_axes_and_diagonals()
