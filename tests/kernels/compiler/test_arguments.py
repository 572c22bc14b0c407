"""An argument of the wrong kind is a TypeError in every mode, and the kernel does not run."""

import gc
import sys
import threading

import numpy as np
import pytest
from snippets import kernel_of, module_of

from ogive.core.dtypes import FLOAT32, FLOAT64
from ogive.kernels.compiler.kernel import Kernel

SOURCE = """
class Pair(NamedTuple):
    table: IntTable
    scale: float

def f(n: int, flag: bool, pair: Pair, values: Values, out: Floats) -> tuple[int, int]:
    out[0] = pair.table[1, 0] * pair.scale
    return n + flag, get(values, values.strides[2])
"""
TABLE = np.arange(6).reshape(2, 3)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def good():
    values = np.arange(8, dtype=np.int32).view(np.float32).reshape(1, 1, 8)[..., ::2]
    return {"n": 4, "flag": True, "pair": (TABLE, 0.5), "values": values, "out": np.zeros(1)}


@pytest.fixture(scope="module", params=[False, True], ids=["fast", "bounds mode"])
def f(request, tmp_path_factory):
    return kernel_of(SOURCE, tmp_path_factory.mktemp("kernel"), request.param, FLOAT32)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"n": np.int16(4), "flag": np.True_, "pair": (TABLE, np.float32(0.5))},
        {"pair": (read_only(TABLE).astype(np.longlong, copy=False).view(np.recarray), 0.5)},
    ],
)
def test_arguments_arrive(f, changes):
    arguments = good() | changes
    assert f(*arguments.values()) == (5, 2)
    assert arguments["out"][0] == 1.5


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("n", 1.5, "an integer that fits 64 bits as n, not 1.5"),
        ("n", 2**63, "an integer that fits 64 bits"),
        ("n", None, "as n, not None"),
        ("flag", 1, "a bool as flag, not 1"),
        ("flag", np.ones(1, bool), "a bool as flag"),
        ("pair", [TABLE, 0.5], "a tuple of 2 as pair"),
        ("pair", (TABLE,), "a tuple of 2 as pair, not a tuple of 1"),
        ("pair", (TABLE, "0.5"), "a float as pair.scale, not '0.5'"),
        ("pair", (TABLE.tolist(), 0.5), "2-D array of int64 as pair.table"),
        ("pair", (TABLE.ravel(), 0.5), "not a 1-D array of int64"),
        ("pair", (TABLE.T, 0.5), "contiguous 2-D .* not a strided"),
        ("pair", (TABLE.astype(np.int32), 0.5), "not a 2-D array of int32"),
        ("pair", (TABLE.astype(np.uint64), 0.5), "not a 2-D array of uint64"),
        ("pair", (TABLE.astype(object), 0.5), "not a 2-D array of object"),
        ("pair", (TABLE.astype(">i8"), 0.5), "not a 2-D array of >i8"),
        ("values", np.zeros((1, 1, 8), np.int32), "3-D array of float32 as values"),
        ("values", np.zeros((1, 1, 8), np.float16), "3-D array of float32 as values"),
        ("values", np.float32(1), "as values"),
        ("values", bytes(64), "as values"),
        ("values", 0, "as values, not 0"),
        ("out", read_only(np.zeros(1)), "a writable .* as out, not a read-only"),
    ],
)
def test_a_wrong_argument(f, name, value, message):
    arguments = good() | {name: value}
    with pytest.raises(TypeError, match=f"kernel f for float32 needs .*{message}"):
        f(*arguments.values())
    assert arguments["out"][0] == 0


def test_a_wrong_number_of_arguments(f):
    for arguments in [], [*good().values()][:-1], [*good().values(), 1]:
        with pytest.raises(TypeError, match="needs 5 arguments"):
            f(*arguments)
    with pytest.raises(TypeError, match="no keyword arguments"):
        f(**good())


def test_a_kernel_as_an_argument_must_be_one_of_the_right_types(tmp_path):
    source = """
    def first(values: Values, at: int) -> int:
        return get(values, at)

    def other(values: Values, at: float) -> int:
        return 0

    def f(values: AnyValues, read: OtherKernel) -> int:
        return call_kernel(read, 1, values, 0)[0]
    """
    module, values = module_of(source, tmp_path), np.full((1, 1, 1), 7, np.int32).view(np.float32)
    f, first = Kernel(module.f, checked=False), Kernel(module.first)
    assert f(values, first[FLOAT32]) == 7
    for wrong in id(values), len, first, None:
        with pytest.raises(TypeError, match="needs a kernel as read"):
            f(values, wrong)
    for wrong in first[FLOAT64], Kernel(module.other)[FLOAT32]:
        with pytest.raises(TypeError, match="takes other types, in kernel f"):
            f(values, wrong)


def test_calls_leak_no_references(f):
    arguments = good()
    before = [sys.getrefcount(arguments[name]) for name in ("pair", "values", "out")]
    for _ in range(100):
        f(*arguments.values())
        with pytest.raises(TypeError):
            f(*(arguments | {"out": arguments["values"]}).values())
    gc.collect()
    assert [sys.getrefcount(arguments[name]) for name in ("pair", "values", "out")] == before


def test_a_kernel_releases_the_gil(tmp_path):
    source = """
    def f(flags: Ints) -> int:
        flags[0], turns = 1, 0
        while not flags[1] and turns < 1 << 36:
            turns += 1
            flags[2 + (turns & 1)] = turns
        return flags[1]
    """
    f, flags, seen = kernel_of(source, tmp_path), np.zeros(4, np.int64), []
    thread = threading.Thread(target=lambda: seen.append(f(flags)))
    thread.start()
    while not flags[0]:
        pass
    flags[1] = 1
    thread.join()
    assert seen == [1]
