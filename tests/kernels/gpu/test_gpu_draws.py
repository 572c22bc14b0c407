"""A GPU makes the CPU's draws, apart from the rounding of logarithms and sines."""

import numpy as np
import pytest
from operator_fixtures import batch_on_gpu, from_gpu

import ogive as og
from ogive import fn


def _values(dtype, top=255):
    rng = np.random.default_rng(0)
    shapes = [(41, 35, 3), (0, 2, 3), (1, 3, 3)]
    return og.Batch([rng.uniform(0, top, shape).astype(dtype) for shape in shapes], "HWC")


def assert_alike(found, expected, atol):
    assert (found.shapes, found.dtype) == (expected.shapes, expected.dtype)
    for own, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, wanted, rtol=0, atol=atol)


@pytest.mark.parametrize(
    ("name", "x", "arguments", "atol"),
    [
        ("random.normal", _values("u1"), {"mean": 1, "stddev": 2}, 1e-5),
        ("random.normal", _values("u1"), {"dtype": "float64"}, 1e-13),
        ("random.beta", _values("u1"), {"alpha": 0.3, "beta": 4, "dtype": "float64"}, 1e-12),
        ("noise.gaussian", _values("u1"), {"stddev": 20}, 1),
        ("noise.salt_and_pepper", _values("u1"), {"prob": 0.4}, 0),
        ("noise.shot", _values("u1"), {"factor": 3}, 0),
        ("noise.shot", _values("f8", 1e13), {"factor": 1}, 0),
        ("noise.shot", _values("f2"), {"factor": 0}, 0),
    ],
)
def test_draws(name, x, arguments, atol):
    space, name = name.split(".")
    draw = getattr(getattr(fn, space), name)
    found = from_gpu(draw(batch_on_gpu(x), seed=1, **arguments))
    assert_alike(found, draw(x, seed=1, **arguments), atol)


def test_choice():
    def graph():
        weighted = fn.random.choice([1.0, 2, 3], p=[0.2, 0, 0.8], shape=[2100])
        rows = fn.random.choice(np.eye(3), shape=[2100])
        return weighted, rows, fn.random.choice(3 << 60, shape=[2100])

    pipeline = og.pipeline_def(graph, batch_size=2, seed=1)
    for found, expected in zip(
        from_gpu(pipeline(device="cuda").run()), pipeline().run(), strict=True
    ):
        np.testing.assert_array_equal(found.numpy(), expected.numpy(), strict=True)
