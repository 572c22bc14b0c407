"""The sums that `Stats` derives from its moments, and the labels that it saves and prints."""

import dataclasses
import json
import math
from fractions import Fraction

import numpy as np
import pytest
from oracles import noise

import ogive as og


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "f8"])
@pytest.mark.parametrize("ddof", [0, 1])
def test_sums_against_fractions(dtype, ddof):
    x = noise(dtype, (1001, 3), kind="normal")
    stats = og.summarize(x, per=1, ddof=ddof)
    for i, column in enumerate(x.T.tolist()):
        total, squares = sum(map(Fraction, column)), sum(Fraction(v) ** 2 for v in column)
        slack = 0 if x.dtype.kind != "f" else Fraction(1, 10**11)
        assert abs(Fraction(stats.sum[i]) - total) <= slack * sum(map(abs, column))
        assert abs(Fraction(stats.sum_squares[i]) - squares) <= slack * squares


def test_sums_of_unusual_slices():
    nan, inf = math.nan, math.inf
    stats = og.summarize([[nan, nan], [3, nan], [1, -inf], [inf, -inf]], axis=1, ddof=1)
    np.testing.assert_array_equal(stats.sum, [0, 3, -inf, nan])
    np.testing.assert_array_equal(stats.sum_squares, [0, 9, inf, inf])
    stats = og.summarize([1, nan], nan_policy="propagate")
    assert np.isnan([stats.sum, stats.sum_squares]).all()
    assert og.summarize([True, True, False]).sum == 2


def test_labels_are_saved_and_printed():
    labels = "año", 850, 0.5, math.inf, "inf"
    stats = dataclasses.replace(og.summarize(np.eye(5), per=1), labels=labels)
    content = json.loads(json.dumps(stats.to_dict(), allow_nan=False))
    assert (content["format"], og.Stats.from_dict(content).labels) == (1, labels)
    rows = [line.split()[0] for line in repr(stats).splitlines()[2:]]
    assert rows == ["año", "850", "0.5", "inf", "inf"]


@pytest.mark.parametrize("labels", ["ab", ["a"], ["a", None], ["a", {"number": "x"}]])
def test_damaged_labels(labels):
    content = og.summarize(np.eye(2), per=1).to_dict() | {"labels": labels}
    with pytest.raises(og.OgiveError, match='"labels" cannot be'):
        og.Stats.from_dict(content)
