"""Looking bytes up in a table for each sample and channel."""

import numpy as np
import pytest

import ogive as og
from ogive import fn
from ogive.fn._operands import operand
from ogive.graph import pointwise
from ogive.graph.node import operator


@operator()
def looked_up(data, /, *, tables):
    """`tables` is a batch, or a function that returns an array."""
    x = operand(data)
    tables = tables() if callable(tables) else operand(tables).staged()
    return pointwise.looked_up(x, tables, x.layout.index("C"))


def expected(sample, tables, axis):
    channel = np.indices(sample.shape)[axis]
    return tables[channel % len(tables), sample]


@pytest.mark.parametrize(
    ("layout", "shapes", "channels", "dtype", "staged"),
    [
        ("HWC", [(9, 80, 3), (0, 2, 3), (2, 5, 3)], 1, "u1", False),
        ("HWC", [(9, 80, 3), (0, 2, 3), (2, 5, 3)], 3, "u1", False),
        ("HWC", [(9, 80, 3)] * 2, 3, "i1", True),
        ("CHW", [(4, 3, 3), (4, 1, 1)], 4, "u1", False),
        ("HWC", [(1, 1, 2)], 2, "u1", False),
        ("HWC", [(7, 9, 6), (7, 9, 2)], 6, "u1", True),
        ("HWC", [(7, 9, 3)] * 2, 3, "f4", False),
    ],
)
def test_each_value_takes_its_entry(layout, shapes, channels, dtype, staged):
    rng = np.random.default_rng(0)
    samples = [rng.permutation(np.prod(shape)).astype("u1").reshape(shape) for shape in shapes]
    tables = rng.integers(0, 256, (len(shapes), channels, 256)).astype(dtype)
    given = og.Batch(tables) if staged else lambda: tables
    found = looked_up(og.Batch(samples, layout), tables=given)
    for own, sample, table in zip(found, samples, tables, strict=True):
        np.testing.assert_array_equal(own, expected(sample, table, layout.index("C")), strict=True)


def test_views_fuse_with_a_lookup():
    rng = np.random.default_rng(1)
    images = rng.integers(0, 256, (2, 6, 70, 3), np.uint8)
    tables = rng.integers(0, 256, (1, 3, 256), np.uint8)

    def graph():
        x = looked_up(fn.external_source([images], layout="HWC"), tables=lambda: tables)
        x = fn.crop(fn.flip(x), crop=[8, 80], out_of_bounds_policy="pad")
        return fn.transpose(x, perm=[2, 0, 1])

    for own, image in zip(og.pipeline_def(graph, batch_size=2)().run()[0], images, strict=True):
        padded = np.pad(expected(image, tables[0], 2)[:, ::-1], [(1, 1), (5, 5), (0, 0)])
        np.testing.assert_array_equal(own, padded.transpose(2, 0, 1))
