"""In bounds mode, a kernel raises wherever it would differ from Python or leave its arrays."""

import os
import subprocess
import sys

import numpy as np
import pytest
from snippets import function_of, kernel_of, module_of

from ogive.core.dtypes import FLOAT32
from ogive.kernels.compiler.kernel import Kernel

TOP, NAN = 2**63 - 1, float("nan")

# Each body runs with the first value of `a`, and fails with the second. There are ten `ints`.
CASES = [
    ("b = ints[a]", 9, 10, IndexError),
    ("b = ints[a]", 0, -1, IndexError),
    ("ints[a] = 1", 9, 10, IndexError),
    ("ints[a] += 1", 0, -1, IndexError),
    ("b = len(ints[a:])", 99, -1, IndexError),
    ("b = ints[2:][a]", 7, 8, IndexError),
    ("b = (1, 2)[a]", 1, 2, IndexError),
    ("b = (1, 2)[a]", 0, -1, IndexError),
    ("b = get(ints, a)", 9, 10, IndexError),
    ("put(ints, a, 1)", 0, -1, IndexError),
    ("load(ints, a, 8)", 2, 3, IndexError),
    ("load(ints, a, 8)", 0, TOP, IndexError),
    ("load_some(ints, 7, 8, a)", 3, 4, IndexError),
    ("store(ints, a, load(ints, 0, 8))", 2, 3, IndexError),
    ("compress(ints, a, load(ints, 0, 8), 255)", 2, 3, IndexError),
    ("v.lane(load(ints, 0, 8), a)", 7, 8, IndexError),
    ("load_some(ints, 7, 8, a)", 0, 5 - 2**32, IndexError),
    ("v.splat(0, np.int32, 8) < a", 2**31 - 1, 2**31, OverflowError),
    ("v.splat(0, np.int32, 8) >> a", 31, 32, ValueError),
    ("b = a + 1", TOP - 1, TOP, OverflowError),
    ("b = a * a", 2**31, 2**32, OverflowError),
    ("b = 1 << a", 62, 63, OverflowError),
    ("b = -a", -TOP, -TOP - 1, OverflowError),
    ("b = abs(a)", -TOP, -TOP - 1, OverflowError),
    ("b = a // (b - 1)", -TOP, -TOP - 1, OverflowError),
    ("b = wrapped((a + 1 >> 1) + a)", TOP - 1, TOP, OverflowError),
    ("b = int(a * 2.0)", 2**61, 2**62, OverflowError),
    ("b = a == x", 2**53, 2**53 + 1, OverflowError),
    ("x = a / 3", 2**53, 2**53 + 1, OverflowError),
    ("b = 5 % a", 1, 0, ZeroDivisionError),
    ("x = x / a", 1, 0, ZeroDivisionError),
    ("b = b >> a", 63, 64, ValueError),
    ("b = b >> a", 0, -1, ValueError),
    ("x = math.sqrt(a)", 0, -1, ValueError),
    ("for i in range(0, 3, a): pass", 1, -1, ValueError),
    ("b = (math.inf * a,) == (x,)", 1, 0, ValueError),
]


@pytest.mark.parametrize(("body", "good", "bad", "error"), CASES)
def test_a_check(body, good, bad, error, tmp_path):
    f = kernel_of(function_of(body), tmp_path, checked=True)
    assert f(good, 0, 1.0, np.zeros(10, np.int64)) == 0
    with pytest.raises(error, match=r"in kernel f at .*snippet_\d+\.py:11$"):
        f(bad, 0, 1.0, np.zeros(10, np.int64))


def test_each_axis_of_a_table_is_checked(tmp_path):
    f = kernel_of(
        function_of("t[i, j] = t[i][j] + 1", "t: IntTable, i: int, j: int"), tmp_path, True
    )
    table = np.zeros((2, 3), np.int64)
    f(table, 1, 2)
    for i, j in (2, 0), (0, 3), (1, -1):
        with pytest.raises(IndexError):
            f(table, i, j)
    assert table.tolist() == [[0, 0, 0], [0, 0, 1]]


def test_an_element_must_fit_but_put_keeps_its_low_bits(tmp_path):
    f = kernel_of(function_of("put(t, 0, n);; t[1] = n", "t: Bytes, n: int"), tmp_path, True)
    f(small := np.zeros(2, np.uint8), 255)
    with pytest.raises(OverflowError, match="does not fit uint8"):
        f(small, 257)
    assert small.tolist() == [1, 255]


def test_strided_values_are_checked_in_bytes(tmp_path):
    source = function_of("return get(values, at)", "values: Values, at: int")
    f = kernel_of(source, tmp_path, True, FLOAT32)
    backwards = np.arange(6, dtype=np.int32).view(np.float32).reshape(1, 2, 3)[:, ::-1]
    assert [f(backwards, at) for at in (-12, 0, 8)] == [0, 3, 5]
    for values, at in (backwards, -13), (backwards, 9), (backwards[:, :0], 0):
        with pytest.raises(IndexError, match="kernel f for float32"):
            f(values, at)


def test_a_failure_passes_through_routines_and_other_kernels(tmp_path):
    source = """
    @routine
    def read(ints, at):
        return ints[at]

    def inner(ints: Ints, at: int) -> int:
        return read(ints, at)

    def outer(other: OtherKernel, ints: Ints, at: int) -> int:
        ints[0] = call_kernel(other, 1, ints, at)[0]
        return 7
    """
    module, ints = module_of(source, tmp_path), np.arange(3)
    inner, outer = Kernel(module.inner, checked=True), Kernel(module.outer, checked=True)
    assert (outer(inner[None], ints, 2), ints[0]) == (7, 2)
    with pytest.raises(IndexError, match=r"in kernel inner at .*\.py:13"):
        outer(inner[None], ints, 3)


def test_without_it_integers_wrap_and_no_division_traps(tmp_path):
    f = kernel_of("def f(a: int, b: int) -> tuple[int, int]: return a + 1, a // b", tmp_path)
    assert f(TOP, 1) == (-TOP - 1, TOP)
    assert f(-TOP - 1, -1) == (-TOP, -TOP - 1)
    assert f(5, 0)[0] == 6


def test_the_environment_turns_it_on(tmp_path):
    code = """
import numpy as np
from ogive.kernels import methods
from ogive.kernels.cpu import ranks
short = np.empty((1, 1), np.int64)
ranks.positions(methods.METHODS["lower"], np.array([9]), np.ones(1), short, np.empty((1, 1)))
"""
    environment = os.environ | {"OGIVE_BOUNDSCHECK": "1", "OGIVE_CACHE_DIR": str(tmp_path)}
    for _ in ("compiled", "from the cache"):
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
        assert done.returncode == 1
        assert b"IndexError: an access is out of bounds, in kernel positions" in done.stderr
