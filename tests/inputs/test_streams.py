"""Streams as data: replayable, one-shot, and in groups as a pipeline gives them."""

import itertools
import threading

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import METHODS, assert_moments, assert_quantiles, noise, numbers

import ogive as og
from ogive.inputs.stream import Stream

X = noise("f4", (200_000, 3), kind="normal")
Q = [0.01, 0.5, 0.99]


@pytest.fixture(params=["replayable", "one-shot"])
def stream(request):
    """Turns a function that returns an iterator into either kind of stream."""
    return lambda function: function if request.param == "replayable" else function()


@settings(max_examples=30)
@given(
    dtype=st.sampled_from(["f4", "f8", "i8", "u1", "i2"]),
    kind=st.sampled_from(["bits", "normal", "ties"]),
    sizes=st.lists(st.integers(0, 3000), min_size=1, max_size=5),
    method=st.sampled_from(METHODS),
    once=st.booleans(),
    memory=st.sampled_from(["1MiB", "1GiB"]),
)
def test_streams_are_exact(dtype, kind, sizes, method, once, memory):
    x = noise(dtype, sum(sizes), kind=kind)
    parts = np.split(x, np.cumsum(sizes)[:-1])
    data = iter(parts) if once else lambda: parts
    stats = og.summarize(data, quantiles=Q, method=method, memory=memory)
    assert_quantiles(stats.quantiles, numbers(x), Q, method)
    assert_moments(stats, numbers(x))


def test_a_stream_may_reuse_its_buffer_and_runs_on_the_callers_thread(stream):
    def parts():
        buffer = np.empty_like(X)
        for part in np.split(X, [3, 10, 150_000, 150_020]):
            assert threading.current_thread() is threading.main_thread()
            buffer[: len(part)] = part
            yield buffer[: len(part)]
            buffer[:] = np.nan

    options = {"per": "C", "layout": "NC", "quantiles": Q, "method": "lower", "keepdims": True}
    stats = og.summarize(stream(parts), threads=3, **options)
    expected = np.quantile(X, Q, 0, method="lower", keepdims=True)
    np.testing.assert_array_equal(stats.quantiles, expected, strict=True)
    np.testing.assert_allclose(stats.std, X.std(0, np.float64, keepdims=True), rtol=1e-12)
    assert stats == og.summarize(stream(parts), threads=1, **options)


def test_options_and_result_types(stream):
    x = np.array([[1, -9, 3], [np.nan, 5, -7]], "f4")
    assert np.isnan(og.median(stream(lambda: iter(x))))
    options = {"nan_policy": "omit", "abs": True, "nodata": -9, "where": [False, True, True]}
    assert og.median(stream(lambda: iter(x)), **options) == 5
    with pytest.raises(ValueError, match="median: the data holds NaN"):
        og.median(stream(lambda: iter(x)), nan_policy="raise")
    found = og.median(stream(lambda: iter(torch.tensor([[1, 2, 9]]).bfloat16())), method="lower")
    assert (found.dtype, found.item()) == (torch.bfloat16, 2)
    assert og.summarize(stream(lambda: iter([x[:0]])), per=1).count.tolist() == [0, 0, 0]


@pytest.mark.parametrize(("dtype", "q", "passes"), [("f4", [], 1), ("i2", Q, 1), ("f4", Q, 2)])
def test_how_often_a_stream_is_read(dtype, q, passes):
    opened = []
    og.summarize(lambda: opened.append(1) or np.split(X.astype(dtype), 4), per=1, quantiles=q)
    assert len(opened) == passes


def test_more_slices_than_memory_takes_at_once():
    x = noise("f4", (200, 6, 7), kind="normal")
    parts = np.split(x, [1, 2, 3])
    found = og.quantile(lambda: parts, Q, per=(1, 2), method="lower", memory="1MiB")
    np.testing.assert_array_equal(found, np.quantile(x, Q, 0, method="lower"))


def test_a_replayable_stream_may_widen():
    parts = [np.array([1, 2], "f4"), np.array([2 + 1e-12]), np.array([3, 4], "f4")]
    assert og.median(lambda: iter(parts)) == 2 + 1e-12
    assert og.summarize(iter(parts)).dtype == "float64"


def test_a_stream_that_changes_is_refused():
    spent, draws, lengths = iter([X]), np.random.default_rng(0), itertools.count(900)
    for changing in (
        lambda: spent,
        lambda: [draws.random(900, "f4")],
        lambda: [X[: next(lengths)]],
    ):
        with pytest.raises(ValueError, match=r"changed between .* read once"):
            og.median(changing)
    assert og.median(lambda: [draws.permutation(X[:999, 0])]) == np.median(X[:999, 0])


@pytest.mark.parametrize("replayable", [True, False])
def test_groups_of_samples(replayable):
    sides = [*range(1, 200), *[30] * 100, 500, 2]
    samples = [noise("u1", (side, 9, 3), side) for side in sides]
    read = []

    def groups():
        read.append(True)
        yield from (samples[:3], [], samples[3:299], samples[299:])

    data = Stream(groups, replayable, lambda: "HWC" if read else None, lambda: ("a.jpg",))
    stats = og.summarize(data, per="C", quantiles=Q)
    assert (stats.skipped, read) == (("a.jpg",), [True])
    pixels = np.concatenate(samples).reshape(-1, 3)
    np.testing.assert_array_equal(stats.quantiles, np.quantile(pixels, Q, 0))
    np.testing.assert_allclose(stats.std, pixels.std(0), rtol=1e-10)


def test_a_data_loader():
    images = torch.arange(24.0).reshape(8, 3)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(images, images[:, 0]), 3)
    with pytest.raises(TypeError, match=r"\(batch\[0\] for batch in loader\)"):
        og.summarize(loader)
    assert og.summarize((batch[0] for batch in loader), per=1).mean.tolist() == [10.5, 11.5, 12.5]


@pytest.mark.parametrize(
    ("items", "options", "error", "message"),
    [
        ([], {}, ValueError, "gave no arrays"),
        ([{"id": "a", "x": X}], {}, TypeError, r"batch\['x'\] for batch"),
        ([X, 1.5], {}, TypeError, "the float 1.5"),
        ([X, X[:, :2]], {"per": 1}, ValueError, r"array 1 of the stream have shape \(2,\)"),
        ([X, np.arange(3)], {}, TypeError, "array 1 of the stream is int64"),
        ([X], {"axis": 0}, ValueError, "per names"),
        ([X], {"where": [X > 0]}, ValueError, "one mask"),
        ([X], {"return_index": True, "method": "lower"}, ValueError, "a stream or a Dask array"),
    ],
)
def test_bad_streams(stream, items, options, error, message):
    with pytest.raises(error, match=f"median: .*{message}"):
        og.median(stream(lambda: iter(items)), **options)


def test_bad_functions():
    with pytest.raises(TypeError, match="no arguments"):
        og.median(lambda size: [X])
    with pytest.raises(TypeError, match="returned a ndarray"):
        og.median(lambda: X)


def test_progress_without_a_total(stream, capsys):
    og.summarize(stream(lambda: iter([X])), progress=True)
    assert "2.4/? MB" in capsys.readouterr().err
