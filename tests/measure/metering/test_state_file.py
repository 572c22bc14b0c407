"""Saving a meter to a file, and asking it for other quantiles."""

import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import ogive as og
from ogive.core.errors import BadFileError, OgiveError

DATA = Path(__file__).parents[2] / "data"
VALUES = np.random.default_rng(0).normal(0, 40, (3000, 2))
METERS = {
    "moments": ({"moments": 4, "cov": True, "histogram": True}, "f8", {}),
    "counters": ({"quantiles": [0.5], "histogram": [-9, 0, np.inf]}, "i2", {}),
    "values": ({"quantiles": [0.5], "nodata": np.nan}, "f4", {"where": VALUES > -30}),
    "rounded": ({"quantiles": [0.5], "rtol": 0.01}, "f4", {}),
    "tails": ({"quantiles": [0.05, 0.9], "max_count": 6000}, "f4", {}),
    "groups": ({"quantiles": [0.5]}, "u1", {"by": np.array(["a", "b", "c"] * 1000)[:, None]}),
    "weights": ({"quantiles": [0.5]}, "f8", {"weights": abs(VALUES)}),
}


def filled(name, **changes):
    settings, dtype, companions = METERS[name]
    meter = og.Meter(per=1, **settings | changes)
    meter.update(abs(VALUES).astype(dtype) if dtype == "u1" else VALUES.astype(dtype), **companions)
    return meter


@pytest.mark.parametrize("name", METERS)
def test_a_loaded_meter_goes_on(tmp_path, name):
    meter = filled(name)
    meter.save(tmp_path / "state")
    loaded = og.Meter.load(tmp_path / "state")
    assert repr(loaded) == repr(meter)
    assert loaded.compute().to_dict() == meter.compute().to_dict()
    loaded.merge(meter)
    np.testing.assert_array_equal(loaded.compute().count, 2 * meter.compute().count)
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_an_empty_meter_keeps_its_settings(tmp_path):
    og.Meter("C", layout="NC", quantiles=[0.5]).save(tmp_path / "state")
    meter = og.Meter.load(tmp_path / "state")
    meter.update([[1, 2], [3, 8]])
    assert meter.compute().quantile(0.5).tolist() == [2, 5]


def test_format_1_loads():
    stats = og.Meter.load(DATA / "state-format-1.ogive").compute()
    assert (stats.unit, stats.count.tolist(), stats.max.tolist()) == (True, [4] * 3, [0.2, 0.4, 1])
    assert stats.quantile(0.5).tolist() == pytest.approx([0.1, 0.4, 0.6])


def test_retained_values_are_streamed(tmp_path):
    values = np.random.default_rng(0).random(6 << 20, np.float32)
    meter = og.Meter(quantiles=[0.5], memory="4MiB", method="lower")
    meter.update(values)
    meter.save(tmp_path / "state")
    og.Meter.load(tmp_path / "state")  # This imports all that is needed.
    tracemalloc.start()
    try:
        meter.save(tmp_path / "state")
        loaded = og.Meter.load(tmp_path / "state")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 4
    assert loaded.compute().quantile(0.5) == np.quantile(values, 0.5, method="lower")


def test_any_damage_is_refused(tmp_path):
    whole, path = (DATA / "state-format-1.ogive").read_bytes(), tmp_path / "state"
    places = [*range(24), *range(24, len(whole), 29), *range(len(whole) - 12, len(whole))]
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in places]
    for damaged in [*flipped, *(whole[:at] for at in places), whole + b"\n"]:
        path.write_bytes(damaged)
        with pytest.raises(BadFileError, match=r"Meter.load: .*state"):
            og.Meter.load(path)
        assert path.read_bytes() == damaged


def test_wrong_paths_and_later_formats(tmp_path):
    whole = (DATA / "state-format-1.ogive").read_bytes()
    (tmp_path / "later").write_bytes(whole[:12] + struct.pack("<I", 2) + whole[16:])
    for path, message in [
        (tmp_path / "later", "has format 2, .* upgrade ogive"),
        (tmp_path / "none", "does not exist"),
        (tmp_path, "not a regular file"),
        (DATA / "stats-format-1.json", "no state that ogive saved"),
        ("memory://state", "local file"),
    ]:
        with pytest.raises(OgiveError, match=message):
            og.Meter.load(path)
    with pytest.raises(OSError, match="its folder does not exist"):
        og.Meter().save(tmp_path / "no" / "state")


@pytest.mark.parametrize("name", ["counters", "values", "rounded", "tails", "groups", "weights"])
@pytest.mark.parametrize("levels", [[0.999, 0, 0.08, 0.82, 0.999], 0.01, []])
def test_other_levels(name, levels):
    meter = filled(name)
    before = meter.compute().to_dict()
    found, wanted = meter.compute(quantiles=levels), filled(name, quantiles=levels).compute()
    np.testing.assert_array_equal(found.q, wanted.q)
    np.testing.assert_array_equal(found.quantiles, wanted.quantiles)
    np.testing.assert_allclose(found.mean, wanted.mean)
    assert meter.compute().to_dict() == before


@pytest.mark.parametrize("own", [[0.9], [0.1], [0.2, 0.95]])
@pytest.mark.parametrize("most", [100_000, 400_000, 2_000_000])
def test_tails_answer_exactly_or_refuse(own, most):
    values = np.random.default_rng(1).normal(size=100_000).round(3)
    meter, answered = og.Meter(quantiles=own, max_count=most, method="lower"), 0
    for batch in np.split(values, 5):
        meter.update(batch)
    for level in np.linspace(0, 1, 21):
        try:
            found = meter.compute([level]).quantiles[0]
        except RuntimeError as error:
            assert "kept only the tails" in str(error)  # noqa: PT017
        else:
            answered += 1
            assert found == np.quantile(values, level, method="lower")
    assert answered == 21 if most == 2_000_000 else answered >= 2


def test_moments_give_no_quantiles():
    with pytest.raises(RuntimeError, match="made without quantiles"):
        filled("moments").compute(quantiles=[0.5])
