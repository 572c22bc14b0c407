"""Both kinds of histogram with weights and by group, against NumPy and against single groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import DTYPES, forced, noise

import ogive as og
from ogive.core.errors import DataError

EDGES = [-30, -1, 0, 0.5, 2, 40]
EITHER = pytest.mark.parametrize("histogram", [True, EDGES], ids=["automatic", "given"])


def assert_same(found, expected):
    assert_array_equal(found.histogram.counts, expected.histogram.counts)
    assert_array_equal(found.histogram.edges, expected.histogram.edges)


@EITHER
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_integer_weights_repeat_values_and_groups_divide_them(dtype, histogram):
    weights, labels = noise("u1", 3000, 1) % 4, noise("u1", 3000, 2) % 3
    for kind, absolute in ("bits", False), ("ties", True):
        x, options = noise(dtype, 3000, kind=kind), {"histogram": histogram, "abs": absolute}
        with forced("chosen"):
            weighted = og.summarize(x, weights=weights, **options)
            grouped = og.summarize(x, by=labels, **options)
            both = og.summarize(x, by=labels, weights=weights, **options)
        own = labels == 1
        assert_same(weighted, og.summarize(np.repeat(x, weights), **options))
        assert_same(grouped[1], og.summarize(x[own], **options))
        assert_same(both[1], og.summarize(np.repeat(x[own], weights[own]), **options))
    assert (grouped.histogram.counts.dtype, both.histogram.counts.dtype) == (np.int64, np.float64)


@EITHER
def test_float_weights_of_channels_with_any_threads(histogram):
    x = noise("f4", (400_000, 3), kind="normal")
    x[5, 2], x[6, 2], weights = np.inf, np.nan, np.random.default_rng(0).random(len(x))
    stats = og.summarize(x, 0, weights=weights, histogram=histogram, threads=1)
    assert stats == og.summarize(x, 0, weights=weights, histogram=histogram, threads=3)
    assert stats == og.Stats.from_dict(stats.to_dict())
    for c, (counts, edges) in enumerate(zip(*stats.histogram, strict=True)):
        assert_allclose(counts, np.histogram(x[:, c], edges, weights=weights)[0], 0, 1e-7)


@EITHER
def test_thousands_of_groups_of_channels(histogram):
    x, labels = noise("f4", (60_000, 2), kind="normal"), noise("u2", (60_000, 1)) % 3000
    stats = og.summarize(x, 0, by=labels, histogram=histogram, memory="32MiB")
    assert stats.histogram.counts.shape[:2] == (3000, 2)
    for label in 0, 1500, 2999:
        assert_same(stats[label], og.summarize(x[labels[:, 0] == label], 0, histogram=histogram))


@EITHER
def test_a_bad_weight_is_refused(histogram):
    with pytest.raises(DataError, match="finite and not negative"):
        og.summarize([1.0, 2.0], weights=[1, -1], histogram=histogram)
