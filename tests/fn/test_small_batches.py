"""NumPy computes a small batch to the same bits as the kernels do."""

import numpy as np
import pytest

import ogive as og
from ogive.core import dtypes
from ogive.graph import small
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import apply, cast
from ogive.graph.run import Run, running

DTYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
NOT_FOR = dict.fromkeys("iu", ("truediv", "floor", "ceil")) | {
    "f": ("and_", "or_", "xor"),
    "b": ("add", "sub", "mul", "neg", "truediv", "floor", "ceil"),
}
"""The operations that operators never apply to a kind of dtype."""
_EDGES = [2**bits + step for bits in (0, 7, 8, 15, 16, 24, 31, 32, 53, 63) for step in (-1, 0, 1)]


def awkward(dtype, seed):
    """Return a batch of one sample, with the values at which rounding or saturation changes."""
    values = np.uint64(
        [*_EDGES, 2**63 + 2**39 + 1, 2**62 + 2**38 + 1, *(-x % 2**64 for x in _EDGES)]
    )
    if np.dtype(dtype).kind == "f":
        halves = [0.5, 1.5, 2.5, 254.5, 0.49999997, 0.49999999999999994, 2.0**64, 1e-40, 1e300]
        values = np.array([*_EDGES, *halves, np.inf, np.nan], float)
        values = np.concatenate([values, -values])
    with np.errstate(all="ignore"):
        return Lazy.of(
            og.Batch(np.random.default_rng(seed).permutation(values.astype(dtype))[None])
        )


def assert_same_bits(x, term):
    with running(Run(np.arange(1))):
        found, expected = small.values_of(x := x._replace(term=term)), x.batch().numpy()
    np.testing.assert_array_equal(found, expected, strict=True)
    assert found[found == found].tobytes() == expected[found == found].tobytes()


@pytest.mark.parametrize("source", DTYPES)
def test_casts(source):
    x = awkward(source, 0)
    for target in DTYPES:
        if target != "f2":
            assert_same_bits(x, cast(x.term, dtypes.of(np.dtype(target))))


@pytest.mark.parametrize("dtype", [x for x in DTYPES if x != "f2"])
def test_operations(dtype):
    # Every fourth pair of operands is equal.
    a, b = awkward(dtype, 0), awkward(dtype, 1)
    b = Lazy.of(og.Batch(np.where(np.arange(a.shape(0)[0]) % 4, b.origin[0], a.origin[0])[None]))
    for name, operation in small._EXACT.items():
        if name not in NOT_FOR[a.dtype.kind]:
            result = dtypes.BOOL if name in COMPARISONS else a.dtype
            assert_same_bits(a, apply(name, *(a.term, b.term)[: operation.nin], dtype=result))
