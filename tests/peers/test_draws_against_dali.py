"""Random operators draw from the same distributions as DALI's."""

import numpy as np
import pytest
from operator_examples import Example, as_dali_program
from scipy import stats

import ogive as og
from ogive import fn

dali = pytest.importorskip("nvidia.dali")
MANY = {"shape": [100_000]}


def _grey(value, dtype):
    return [og.Batch([np.full((100_000, 1), value, dtype)], "WC")]


def _assert_alike(found, expected):
    assert stats.ks_2samp(np.ravel(found), np.ravel(expected), method="asymp").pvalue > 1e-5


@pytest.mark.parametrize(
    ("name", "inputs", "arguments"),
    [
        ("random.normal", [], MANY | {"mean": 2.0, "stddev": 3.0}),
        ("random.normal", [], MANY | {"mean": 2.3, "stddev": 3.0, "dtype": "uint8"}),
        ("random.beta", [], MANY | {"alpha": 0.2, "beta": 0.2}),
        ("random.beta", [], MANY | {"alpha": 5.0, "beta": 1.5}),
        ("random.choice", [og.Batch(np.array([9]))], MANY),
        ("random.choice", [og.Batch(np.array([[4, 7, 9]]))], MANY | {"p": [0.1, 0.6, 0.3]}),
        ("noise.gaussian", _grey(250, "u1"), {"mean": -1.0, "stddev": 4.0}),
        ("noise.salt_and_pepper", _grey(0.5, "f4"), {"prob": 0.4, "salt_vs_pepper": 0.3}),
        ("noise.shot", _grey(200, "u1"), {"factor": 20.0}),
        ("noise.shot", _grey(200, "u1"), {"factor": 1.25}),
        ("noise.shot", _grey(-9, "f4"), {"factor": -2.0}),
    ],
)
def test_values(name, inputs, arguments):
    call = Example(inputs, arguments | {"seed": 1})
    _assert_alike(call.called(name, fn)[0], as_dali_program(dali, name, call)[0].numpy())


@pytest.mark.parametrize("shape", [(375, 500), (900, 200)])
def test_windows(shape):
    call = Example([og.Batch(np.tile(shape, (4000, 1)))], {"seed": 1})
    expected = as_dali_program(dali, "random_crop_generator", call)
    for own, other in zip(call.called("random_crop_generator", fn), expected, strict=True):
        for axis in range(2):
            _assert_alike(own.numpy()[:, axis], other.numpy()[:, axis])
