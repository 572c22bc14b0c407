"""Weights and labels with tensors on a GPU. The host's answers are the oracle."""

import itertools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from oracles import noise
from statistics_fixtures import placed

import ogive as og
from ogive.inputs import downloaded

SHAPE = 30, 4, 50
X = noise("f4", SHAPE, kind="normal")
GIVEN = {
    "data": X,
    "where": X < 50,
    "weights": np.random.default_rng(0).integers(0, 4, (30, 1, 50)).astype("f4"),
    "by": np.random.default_rng(1).integers(-2, 3, 50),
}


@pytest.fixture
def downloads(monkeypatch):
    """The bytes of each download."""
    sizes, download = [], downloaded._download
    monkeypatch.setattr(downloaded, "_download", lambda x: sizes.append(x.nbytes) or download(x))
    return sizes


def assert_alike(found, expected):
    assert found.groups == expected.groups
    for name in "count", "masked", "min", "max", "weight":
        assert_array_equal(getattr(found, name), getattr(expected, name))
    for name in "mean", "std", "quantiles":
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("moved", [*itertools.combinations(GIVEN, 1), tuple(GIVEN)], ids="+".join)
@pytest.mark.parametrize("per", [None, 1, (0, 2)], ids=str)
def test_any_part_may_lie_on_the_gpu(moved, per, downloads):
    given = GIVEN | {name: placed(GIVEN[name]) for name in moved}
    options = {"per": per, "quantiles": [0.1, 0.5]}
    assert_alike(og.summarize(**given, **options), og.summarize(**GIVEN, **options))
    assert downloads


def test_downloads_are_bounded(downloads):
    x = noise("f4", (500, 600), kind="normal").T
    options = {"per": 1, "memory": "1MiB", "quantiles": [0.5]}
    found = og.summarize(placed(x), weights=placed(abs(x)), by=placed(x > 0), **options)
    assert_alike(found, og.summarize(x, weights=abs(x), by=x > 0, **options))
    assert 0 < max(downloads) <= 1 << 17


def test_covariances_get_whole_observations():
    given, options = {name: placed(x) for name, x in GIVEN.items()}, {"per": 1, "cov": True}
    assert_allclose(og.summarize(**given, **options).cov, og.summarize(**GIVEN, **options).cov)


def test_equal_samples_of_mixed_widths_partly_on_the_host():
    parts = [noise(dtype, n, n, "normal") for dtype, n in [("f2", 9), ("f4", 200), ("f4", 31)]]
    parts.append(np.array(3, "f4"))
    options = {"equal_samples": True, "quantiles": [0.3]}
    found = og.summarize([placed(parts[0]), parts[1], *map(placed, parts[2:])], **options)
    assert_alike(found, og.summarize(parts, **options))


@pytest.mark.parametrize("moved", [("data",), ("weights",), ("data", "weights")], ids="+".join)
def test_medians_and_their_indices(moved, device):
    given = {"data": X.round(), "weights": GIVEN["weights"], "where": GIVEN["where"]}
    options = {"axis": 2, "method": "inverted_cdf", "return_index": True}
    found = og.median(**given | {name: placed(given[name]) for name in moved}, **options)
    for own, expected in zip(found, og.median(**given, **options), strict=True):
        assert own.device == (device if "data" in moved else "cpu")
        assert_array_equal(torch.as_tensor(own).cpu(), expected)


def test_bfloat16_values_and_weights_along_an_axis():
    x, weights = placed(X).bfloat16(), placed(GIVEN["weights"][:, 0, 0]).bfloat16()
    wide = [tensor.float().cpu().numpy() for tensor in (x, weights)]
    expected = og.quantile(wide[0], [0.2, 0.7], 0, weights=wide[1])
    assert_array_equal(og.quantile(x, [0.2, 0.7], 0, weights=weights).cpu(), expected)


@pytest.mark.parametrize("moved", [("data",), ("weights", "by"), tuple(GIVEN)], ids="+".join)
def test_a_meter(moved):
    meter, options = og.Meter(per=1, quantiles=[0.5]), {"per": 1, "quantiles": [0.5]}
    for rows in slice(10), slice(10, 12), slice(12, None):
        batch = {name: x[rows] if x.ndim == 3 else x for name, x in GIVEN.items()}
        batch |= {name: placed(batch[name]) for name in moved}
        meter.update(batch.pop("data"), **batch)
    assert_alike(meter.compute(), og.summarize(**GIVEN, **options))


@pytest.mark.parametrize("replayable", [False, True])
@pytest.mark.parametrize("moved", [("data",), ("weights", "by")], ids="+".join)
def test_a_stream(moved, replayable):
    given = {"data": X, "weights": GIVEN["weights"][0], "by": GIVEN["by"]}
    expected = og.summarize(**given, quantiles=[0.5])
    given |= {name: placed(given[name]) for name in moved}
    rows = given.pop("data")
    stream = (lambda: iter(rows)) if replayable else iter(rows)
    assert_alike(og.summarize(stream, **given, quantiles=[0.5]), expected)


@pytest.mark.parametrize("replayable", [False, True])
def test_equal_samples_of_a_stream(replayable):
    parts, options = [X[:3], X[3:4], X[4:]], {"per": 1, "equal_samples": True, "quantiles": [0.3]}
    tensors = list(map(placed, parts))
    found = og.summarize((lambda: iter(tensors)) if replayable else iter(tensors), **options)
    assert_alike(found, og.summarize(parts, **options))


@pytest.mark.parametrize("kind", ["file", "dask", "xarray", "frame"])
def test_other_kinds_of_data_with_weights_and_labels_on_the_gpu(kind, tmp_path):
    x, weights, by = X[:, 0], GIVEN["weights"][:, 0], np.arange(30)[:, None] % 3 > 0
    np.save(path := tmp_path / "x.npy", x)
    data = {
        "file": path, "dask": da.from_array(x, 20),
        "xarray": xr.DataArray(x), "frame": pd.DataFrame(x),
    }[kind]  # fmt: skip
    found = og.summarize(data, weights=placed(weights), by=placed(by), quantiles=[0.5])
    assert_alike(found, og.summarize(x, weights=weights, by=by, quantiles=[0.5]))
