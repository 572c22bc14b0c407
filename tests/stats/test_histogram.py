from bisect import bisect_left

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from oracles import DTYPES, forced, noise, numbers

import ogive as og

LARGEST = np.finfo(np.float64).max


def assert_histogram(counts, edges, values):
    finite = [v for v in values if abs(v) != np.inf]
    places = [bisect_left(finite, edge) for edge in edges.tolist()]
    if edges[-1] == LARGEST:  # The true edge is not a float64.
        places[-1] = len(finite)
    assert counts.tolist() == np.diff(places).tolist()
    assert counts.sum() == len(finite)
    assert 1 <= len(counts) <= 256
    assert len(set(np.diff(edges[np.abs(edges) < LARGEST]))) <= 1


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_counts_are_exact_in_every_dtype(dtype):
    for kind in "bits", "normal", "ties":
        x = noise(dtype, 9000, kind=kind)
        for absolute in False, True:
            found = []
            for plan in "gather", "count":
                with forced(plan):
                    found.append(og.summarize(x, abs=absolute, histogram=True).histogram)
            assert_histogram(*found[0], numbers(x, absolute))
            np.testing.assert_equal(found[0], found[1])


@settings(max_examples=200)
@given(
    x=st.sampled_from(["f4", "f8", "i8", "u8", "u4"]).flatmap(
        lambda dtype: hnp.arrays(dtype, st.integers(1, 30))
    )
)
def test_order_and_batching_do_not_matter(x):
    whole = og.summarize(x, histogram=True).histogram
    assert_histogram(*whole, numbers(x))
    with forced("gather", block_bytes=8):
        for data in x, x[::-1].copy():
            np.testing.assert_equal(og.summarize(data, histogram=True).histogram, whole)


def test_a_range_that_grows_all_the_time():
    x = np.arange(300_000) ** 2.0 * np.resize([1, -0.3], 300_000)
    assert_histogram(*og.summarize(x, histogram=True).histogram, numbers(x))


def test_each_slice_has_its_own_edges():
    x = noise("f4", (5000, 2), kind="normal") * np.float32([1, 1e-3])
    counts, edges = og.summarize(x, per=1, histogram=True).histogram
    for c in range(2):
        assert_histogram(counts[c], edges[c], numbers(x[:, c]))
        assert np.count_nonzero(counts[c]) > 100


def test_bytes_get_a_bin_for_each_value():
    counts, edges = og.summarize(np.arange(256, dtype="u1"), histogram=True).histogram
    assert (counts.tolist(), edges.tolist()) == ([1] * 256, list(range(257)))
    assert og.summarize([1]).histogram is None
