"""Whatever fails leaves a meter as it was, and leaves no file."""

import errno
import os
import tempfile

import numpy as np
import pytest
from oracles import noise

import ogive as og
from ogive.stats.accumulators.values import ValuesAccumulator

X = noise("f4", (100_000, 3), kind="normal")
"""More than the values' share of 1 MiB."""


@pytest.fixture
def files(monkeypatch, tmp_path):
    """The temporary files made; none may ever be seen in the folder."""
    made, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **k: made.append(make(**k)) or made[-1])
    yield made
    assert not list(tmp_path.iterdir())


def started(**options):
    meter = og.Meter(**{"per": 1, "quantiles": [0.9], "memory": "1MiB"} | options)
    meter.update(X)
    meter.update(X[:5])
    return meter


def assert_refused(meter, call, error, message):
    before = meter.compute()
    with pytest.raises(error, match=message):
        call()
    after = meter.compute()
    assert after.count.tolist() == before.count.tolist()
    assert after.quantiles.tolist() == before.quantiles.tolist()
    np.testing.assert_allclose(after.std, before.std, rtol=1e-13)


@pytest.mark.parametrize(
    ("options", "batch", "where", "error", "message"),
    [
        ({}, X[:4, :2], None, ValueError, r"shape \(2,\), but .* \(3,\)"),
        ({}, X[:0, :2], None, ValueError, r"shape \(2,\)"),
        ({}, [X[:4], X[:4, :2]], None, ValueError, "entry 1"),
        ({}, X[0], None, ValueError, "per=1 is out of range"),
        ({}, np.ones((2, 3), "i4"), None, TypeError, "int32"),
        ({}, np.ones((2, 3)), None, TypeError, "convert all the data to float64"),
        ({}, iter([X]), None, TypeError, "one at a time"),
        ({}, [X[:4], X[:5]], np.zeros((4, 1), bool), ValueError, "does not broadcast"),
        ({"nan_policy": "raise"}, X[:2] * np.nan, None, ValueError, "holds NaN"),
        ({"nan_policy": "raise"}, X * np.nan, None, ValueError, "holds NaN"),
        ({"max_count": 100_006, "memory": "1GiB"}, X[:2], None, ValueError, "100,007 values"),
        ({"disk": "1.5MB"}, X, None, OSError, "disk=1,500,000 .*max_count=n.*rtol=r"),
        ({"disk": "1.5MB", "max_count": 10**7}, X, None, OSError, "give memory=.*rtol=r"),
    ],
)
def test_a_refused_batch(options, batch, where, error, message, files):
    meter = started(**options)
    assert_refused(meter, lambda: meter.update(batch, where), error, f"Meter.update: .*{message}")
    meter.update(X[5:6])
    expected = og.quantile([X, X[:6]], [0.9], per=1)
    np.testing.assert_array_equal(meter.compute().quantiles, expected)


def test_a_refused_first_batch_fixes_nothing():
    meter = og.Meter(1, nan_policy="raise")
    with pytest.raises(ValueError, match="NaN"):
        meter.update(X * np.nan)
    meter.update(np.ones((1, 2), "u1"))
    assert meter.compute().count.tolist() == [1, 1]


def test_max_count_counts_only_what_counts():
    meter = og.Meter(quantiles=[1], max_count=3)
    for _ in range(3):
        meter.update(np.array([1, np.nan, 5], "f4"), where=[True, True, False])
    assert meter.compute().count == 3


@pytest.mark.parametrize(
    ("options", "batch", "error", "message"),
    [
        ({"quantiles": [0.5]}, X, ValueError, r"quantiles=\[0.5\], but this meter has"),
        ({"abs": True}, X, ValueError, "abs=True"),
        ({}, X[:, :2], ValueError, r"shape \(2,\)"),
        ({}, np.ones((2, 3), "i4"), TypeError, "int32"),
        ({}, np.ones((2, 3)), TypeError, "float64"),
        ({}, X, OSError, "disk="),
    ],
)
def test_a_refused_merge(options, batch, error, message):
    meter, other = started(disk="1.5MB"), og.Meter(**{"per": 1, "quantiles": [0.9]} | options)
    other.update(batch)
    assert_refused(meter, lambda: meter.merge(other), error, f"Meter.merge: .*{message}")
    assert_refused(meter, lambda: meter.merge(batch), TypeError, "must be a Meter")


def fill_disk(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "pwritev", full)


def test_a_full_disk(files, monkeypatch, tmp_path):
    meter = started(spill_dir=tmp_path)
    fill_disk(monkeypatch)
    assert_refused(meter, lambda: meter.update(X), OSError, f"{tmp_path}: No space .*spill_dir")
    with pytest.raises(og.OgiveError, match=r"median: .*No space .*pass a function"):
        og.median(iter([X]), memory="1MiB")
    meter.reset()
    assert all(file.closed for file in files)


def test_an_interrupted_update(files, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    meter = started()
    size, before = os.fstat(files[0].fileno()).st_size, meter.compute()
    with monkeypatch.context() as patch:
        patch.setattr(ValuesAccumulator, "add", interrupt)
        with pytest.raises(KeyboardInterrupt):
            meter.update(X)
    assert (os.fstat(files[0].fileno()).st_size, meter.compute()) == (size, before)
    del meter
    assert files[0].closed


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_a_stream_that_fails(error, files):
    def stream():
        yield X
        raise error

    with pytest.raises(error) as caught:
        og.median(stream(), memory="1MiB")
    assert [file.closed for file in files] == [True]
    assert error is KeyboardInterrupt or "given 1 arrays" in caught.value.__notes__[0]
