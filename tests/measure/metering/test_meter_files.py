"""A meter that takes files gives what `summarize` gives for all of them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import soundfile
import tifffile
from PIL import Image

import ogive as og
from ogive.core.errors import BadFileError

Q = [0.1, 0.5, 0.99]


def assert_same(found, wanted):
    found, wanted = found.to_dict(), wanted.to_dict()
    assert found.keys() == wanted.keys()
    close = {"mean", "var", "std", "weight", "skew", "kurtosis", "cov", "corr"}
    if wanted.get("weight") is not None:
        close |= {"quantiles"}
    for key, value in wanted.items():
        if key in close and value is not None:
            np.testing.assert_allclose(np.array(found[key], float), np.array(value, float), 1e-11)
        else:
            assert found[key] == value, key


def days(root, save, suffix, make, count=3):
    """Write a few files into each of two folders, which are returned."""
    random = np.random.default_rng(0)
    for day in "ab":
        (root / day).mkdir(parents=True)
        for number in range(count):
            save(root / day / f"{day}{number}{suffix}", make(random, number))
    return root / "a", root / "b"


def save_image(path, pixels):
    Image.fromarray(pixels).save(path)


def pixels(random, number):
    return random.integers(0, 256, (5 + number, 7, 3), np.uint8)


def metered(parts, **settings):
    meter = og.Meter(**settings)
    for part in parts:
        meter.update(part)
    return meter


@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"per": "C", "quantiles": Q, "histogram": True},
        {"per": -1, "cov": True, "moments": 4},
        {"per": "C", "equal_samples": True, "quantiles": Q, "cov": True},
        {"nodata": 7},
    ],
)
def test_images(tmp_path, settings, unit):
    folders = days(tmp_path, save_image, ".png", pixels)
    meter = metered([og.open(x, unit=unit) for x in folders], **settings)
    wanted = og.summarize(og.open(tmp_path, unit=unit), **settings)
    assert_same(meter.compute(), wanted)
    assert_same(pickle.loads(pickle.dumps(meter)).compute(), wanted)


@pytest.mark.parametrize("settings", [{}, {"max_count": 126}])
def test_each_raster_keeps_its_own_nodata(tmp_path, settings):
    def save(path, values):
        tag = 42113, "s", 0, str(values[0, 0]), True
        tifffile.imwrite(path, values, extratags=[tag])

    folders = days(tmp_path, save, ".tif", lambda r, n: r.integers(0, 5, (4, 6)).astype("f4"))
    found = metered(folders, quantiles=Q, **settings).compute()
    assert found.masked > 6
    assert_same(found, og.summarize(tmp_path, quantiles=Q))


@pytest.mark.parametrize(
    ("keywords", "equal"), [(["where"], False), (["weights", "by"], False), (["by"], True)]
)
def test_partners_in_other_files(tmp_path, keywords, equal):
    folders = days(tmp_path / "x", save_image, ".png", pixels)
    labels = days(tmp_path / "y", save_image, ".png", lambda r, n: pixels(r, n)[..., 0] % (n + 2))
    settings = {"per": "C", "quantiles": Q, "equal_samples": equal}
    meter = og.Meter(**settings)
    for folder, own in zip(folders, labels, strict=True):
        meter.update(folder, **dict.fromkeys(keywords, own))
    partners = dict.fromkeys(keywords, tmp_path / "y")
    assert_same(meter.compute(), og.summarize(tmp_path / "x", **settings, **partners))


def test_tables_are_matched_by_column_name(tmp_path):
    (tmp_path / "1.csv").write_text("x,y,city,remark\n1,10,Oslo,fine\n2,,Rome,late\n")
    (tmp_path / "2.csv").write_text("remark,city,y,x\n,Lima,30,3\n,Oslo,50,4\n")
    meter = og.Meter(per="C", quantiles=Q)
    for name in "1.csv", "2.csv":
        meter.update(tmp_path / name, by="city")
    assert_same(meter.compute(), og.summarize(tmp_path, per="C", quantiles=Q, by="city"))
    meter.update(pd.DataFrame({"y": [7.0], "x": [9.0], "city": ["Lima"]}), by="city")
    assert meter.compute()["Lima"].max.tolist() == [9, 30]
    (tmp_path / "3.csv").write_text("x,z,city\n1,2,Oslo\n")
    with pytest.raises(ValueError, match=r"1.csv has columns that 3.csv lacks \(y\)"):
        meter.update(tmp_path / "3.csv", by="city")


def test_a_table_of_integers_joins_earlier_floats(tmp_path):
    pd.DataFrame({"x": [0.5, 1.5]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"x": [4, 6]}).to_parquet(tmp_path / "2.parquet")
    meter = metered(sorted(tmp_path.iterdir()), per="C", quantiles=Q)
    assert_same(meter.compute(), og.summarize(tmp_path, per="C", quantiles=Q))


def test_bit_depths(tmp_path):
    save_image(narrow := tmp_path / "8.png", np.uint8([[0, 51, 255]]))
    save_image(wide := tmp_path / "16.png", np.uint16([[1, 1000, 60000]]))
    wanted = og.summarize(og.open(tmp_path, unit=True), quantiles=Q)
    for order in [[narrow, wide]], [wide, narrow]:
        assert_same(metered([og.open(x, unit=True) for x in order], quantiles=Q).compute(), wanted)
    with pytest.raises(TypeError, match="give the widest files first"):
        metered([og.open(x, unit=True) for x in (narrow, wide)])
    with pytest.raises(ValueError, match="different scales"):
        metered([narrow, wide])
    with pytest.raises(ValueError, match="different bit depths"):
        metered([narrow]).merge(metered([wide]))


def test_scaled_files_mix_with_nothing_else(tmp_path):
    save_image(path := tmp_path / "a.png", np.uint8([[0, 255]]))
    scaled, array = og.open(path, unit=True), np.uint8([3])
    for parts in [scaled, array], [array, scaled], [path, scaled], [scaled, path]:
        with pytest.raises(ValueError, match="opened with unit=True"):
            metered(parts)
        with pytest.raises(ValueError, match="opened with unit=True"):
            metered(parts[:1]).merge(metered(parts[1:]))
    assert metered([array, path, array]).compute().count == 8


def test_arrays_and_files_widen_moments(tmp_path):
    np.save(tmp_path / "a.npy", np.float64([1e-30, 2]))
    stats = metered([np.float32([1, 5]), tmp_path, np.float32([7])]).compute()
    assert (stats.dtype, stats.min, stats.mean) == ("float64", 1e-30, pytest.approx(3))


def test_recordings_must_share_a_rate(tmp_path):
    for rate in 8000, 16000:
        soundfile.write(tmp_path / f"{rate}.wav", np.zeros(80), rate)
    with pytest.raises(ValueError, match=r"at 8000 Hz, but 16000.wav before it"):
        metered(sorted(tmp_path.iterdir()))


def test_a_broken_file_changes_nothing_or_is_skipped(tmp_path):
    first, second = days(tmp_path, save_image, ".png", pixels)
    whole = (second / "b2.png").read_bytes()
    (second / "b2.png").write_bytes(whole[:60])
    meter = metered([first], per="C", quantiles=Q)
    before = meter.state_dict()
    with pytest.raises(BadFileError, match=r"b2.png"):
        meter.update(second)
    assert meter.state_dict() == before
    meter.update(og.open(second, on_error="skip"))
    wanted = og.summarize(og.open(tmp_path, on_error="skip"), per="C", quantiles=Q)
    assert len(wanted.skipped) == 1
    assert_same(meter.compute(), wanted)
    (second / "b2.png").write_bytes(whole)
    meter.update(second / "b2.png")
    assert_same(meter.compute(), og.summarize(tmp_path, per="C", quantiles=Q))


def test_max_count_holds_for_files_of_unknown_size(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((2, 2), "f4"))
    tifffile.imwrite(tmp_path / "b.tif", np.ones((99, 99), "f4"), compression="zlib")
    with pytest.raises(ValueError, match="29,415 values, past max_count=100"):
        metered([tmp_path], quantiles=[0.9], max_count=100)


def test_threads_change_no_bit(tmp_path):
    days(tmp_path, np.save, ".npy", lambda random, _: random.normal(size=(40_000, 3)))
    one, four = (metered([tmp_path], per=1, threads=n).compute() for n in (1, 4))
    assert one.to_dict() == four.to_dict()
