"""Saving a meter, and going on from there."""

import ast
import copy
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from oracles import noise

import ogive as og

SAMPLES = [Path(__file__).parents[2] / "data" / f"meter-format-{n}.txt" for n in (1, 2)]
STATES = {k: v for path in SAMPLES for k, v in ast.literal_eval(path.read_text()).items()}


def through_torch(meter, options):
    torch.save(meter.state_dict(), file := io.BytesIO())
    fresh = og.Meter(**options)
    fresh.update(np.ones((2, 7)))
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    return fresh


@pytest.mark.parametrize("copied", [through_torch, lambda m, _: pickle.loads(pickle.dumps(m))])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("f4", {"quantiles": []}),
        ("f4", {"memory": "1MiB", "nodata": np.nan}),
        ("f4", {"max_count": 200_000}),
        ("f4", {"rtol": 0.001}),
        ("u1", {}),
        ("i2", {}),
    ],
)
def test_a_copy_goes_on_alike(copied, dtype, options):
    options = {"per": 1, "quantiles": [0.05, 0.999], "histogram": True} | options
    x, meter = noise(dtype, (90_000, 2), kind="normal"), og.Meter(**options)
    with pytest.raises(og.NotComputableError):
        copied(meter, options).compute()
    meter.update(x, where=x != 3)
    meter.update(x[:3])
    other = copied(meter, options)
    for each in meter, other:
        each.update(x[::-1] + x)
    own, theirs = meter.compute().to_dict(), other.compute().to_dict()
    for name in "mean", "var", "std":
        np.testing.assert_allclose(own.pop(name), theirs.pop(name), rtol=1e-12)
    assert own == theirs


@pytest.mark.parametrize("name", STATES)
@pytest.mark.parametrize("memory", ["1GiB", "1MiB"])
def test_every_format_loads(name, memory):
    meter = og.Meter(**STATES[name]["settings"], memory=memory)
    meter.load_state_dict(STATES[name])
    stats = meter.compute()
    x = np.arange(24).reshape(12, 2) ** 2 / 4 - 9
    if name == "histogram":
        counts, edges = stats.histogram
        assert counts.tolist() == np.histogram(x, edges)[0].tolist()
        return
    for channel, values in enumerate(x.T):
        values = values[values != 0].astype(stats.dtype).astype(float)
        assert (stats.count[channel], stats.max[channel]) == (len(values), values.max())
        assert stats.std[channel] == pytest.approx(values.std(), 1e-12)
        expected = np.quantile(values, stats.q, method="lower")
        np.testing.assert_allclose(stats.quantiles[:, channel], expected, stats.rtol)
    if name != "tails":  # Which would pass its max_count.
        meter.update(x.astype(stats.dtype), where=x != 0)
        twice = meter.compute()
        np.testing.assert_array_equal(twice.count, 2 * stats.count)
        np.testing.assert_allclose([twice.mean, twice.std], [stats.mean, stats.std], 1e-12)


def spoiled(name, path, value):
    state = part = copy.deepcopy(STATES[name])
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value(part[path[-1]]) if callable(value) else value
    return name, state


PACKED = "data", "kept", "counters", "packed", 0


def filled(byte):
    return lambda pieces: [bytes([byte]) * len(pieces[0])]


@pytest.mark.parametrize(
    ("name", "state", "message"),
    [
        (*spoiled("values", ["format"], 5), "has format 5, .* upgrade"),
        ("values", {}, "no format number"),
        ("values", STATES["tails"], "max_count=20, but this meter has max_count=None"),
        (*spoiled("values", ["data", "kept"], {}), "damaged"),
        (*spoiled("values", ["data", "shape"], [3]), "damaged"),
        (*spoiled("values", ["data", "kept", "values", "chunks", 0, "first"], 1), "damaged"),
        (*spoiled("moments", ["data", "kept", "moments", "table", "dtype"], "O"), "damaged"),
        (*spoiled("tails", ["data", "kept", "tails", "sizes", "bytes"], filled(1)), "damaged"),
        (*spoiled("bytes", ["data", "kept", "counters", "places", "bytes"], filled(1)), "damaged"),
        (*spoiled("packed bytes", [*PACKED, "first"], 1), "damaged"),
        (*spoiled("packed bytes", [*PACKED, "starts", "bytes"], filled(1)), "damaged"),
        (*spoiled("packed bytes", [*PACKED, "counts", "bytes"], filled(1)), "damaged"),
        (*spoiled("packed bytes", [*PACKED, "words", "bytes"], filled(1)), "damaged"),
        (*spoiled("packed bytes", [*PACKED, "words", "bytes"], filled(0)), "damaged"),
        (*spoiled("packed bytes", [*PACKED, "words", "bytes"], filled(255)), "damaged"),
    ],
)
def test_a_refused_state_changes_nothing(name, state, message):
    meter = og.Meter(**STATES[name]["settings"])
    meter.load_state_dict(STATES[name])
    before = meter.compute()
    with pytest.raises(ValueError, match=f"Meter.load_state_dict: .*{message}"):
        meter.load_state_dict(state)
    assert meter.compute() == before


def test_loading_needs_room_only_for_the_new_values():
    meter = og.Meter(quantiles=[0.5], memory="1MiB", disk="1MB")
    meter.update(np.arange(300_001, dtype="f4"))
    meter.load_state_dict(meter.state_dict())
    assert meter.compute().quantiles == [150_000]


def test_a_state_lists_the_bins_between_given_edges_slice_by_slice():
    meter = og.Meter(per=1, histogram=[0, 5, 9])
    meter.update([[1, 6], [2, 7], [3, 10]])
    (stored,) = meter.state_dict()["data"]["kept"]["given_histogram"]["table"]["bytes"]
    assert np.frombuffer(stored, np.int64)[6:].tolist() == [0, 3, 0, 0, 0, 0, 2, 1]
    assert pickle.loads(pickle.dumps(meter)).compute() == meter.compute()
