"""Very many short slices have the same bits whichever executor takes them."""

import numpy as np
import pytest

import ogive as og
from ogive.executors import short_slices

NOISE = np.random.default_rng(0).uniform(0, 100, 1100 * 8300).astype("f4")


def noise(*shape):
    return NOISE[: np.prod(shape)].reshape(shape)


CASES = {
    "a last range of one slice": (lambda: noise(20, 16385), 0, {}),
    "several blocks in a range": (lambda: noise(200, 17000), 0, {}),
    "the longest slices": (lambda: noise(1024, 8300), 0, {}),
    "little memory": (lambda: noise(70, 9000), 0, {"memory": "1MiB"}),
    "rows": (lambda: noise(25000, 9), 1, {"abs": True}),
    "two kept axes": (lambda: noise(30, 90, 300), 0, {"keepdims": True}),
    "a reduced axis between": (lambda: noise(60, 70, 300), 1, {}),
    "a kept axis between": (lambda: noise(5, 20000, 6), (0, 2), {}),
    "transposed": (lambda: noise(30, 90, 300).T, 2, {}),
    "reversed": (lambda: noise(20, 20000)[::-1], 0, {}),
    "read-only": (lambda: np.broadcast_to(noise(20, 20000), (20, 20000)), 0, {}),
    "nodata": (lambda: noise(3, 20000).astype("u1") // 30, 0, {"nodata": 1}),
    "NaN": (lambda: np.where(noise(3, 20000) < 30, np.nan, noise(3, 20000)), 0, {}),
    "packed blocks": (lambda: noise(3000, 5, 7), 1, {}),
    "booleans": (lambda: noise(9, 20000) < 50, 0, {}),
    "swapped bytes": (lambda: noise(9, 20000).astype(">f4"), 0, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_same_bits_as_the_thread_executor(case, monkeypatch):
    make, axis, options = CASES[case]
    x = make()
    with monkeypatch.context() as patch:
        patch.delattr("ogive.measure.dispatch.ThreadExecutor")
        found = [og.summarize(x, axis, threads=threads, **options) for threads in (1, 3)]
    monkeypatch.setattr(short_slices, "suits", lambda _: False)
    assert found[0] == found[1] == og.summarize(x, axis, **options)


@pytest.mark.parametrize(
    ("x", "where"),
    [
        (noise(1100, 8300), None),
        (noise(9, 40000)[:, ::2], None),
        (noise(9, 20000), noise(9, 20000) >= noise(9, 20000)[0]),
    ],
    ids=["long", "strided", "masked"],
)
def test_what_does_not_suit_it(x, where):
    expected = x.mean(0, np.float64, where=True if where is None else where)
    np.testing.assert_allclose(og.summarize(x, 0, where=where).mean, expected, rtol=1e-12)


def test_an_error_in_a_range_reaches_the_caller():
    x = noise(100, 30000).copy()
    x[5, -1] = np.nan
    with pytest.raises(ValueError, match="holds NaN"):
        og.summarize(x, 0, nan_policy="raise", threads=2)
