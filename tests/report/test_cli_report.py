"""`ogive stats --html`, read back as a tree. Nothing here needs a browser."""

import base64
import io
import json
import logging
import os
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tifffile
from PIL import Image
from report_pages import rows, texts
from safetensors.numpy import save_file

from ogive.core import atomic
from ogive.core.errors import WriteError
from ogive.sources.images.reader import ImageSample


def saved(arrays):
    os.mkdir("data")
    for number, array in enumerate(arrays):
        np.save(f"data/{number:03}.npy", array)
    return "data"


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def tiles(page):
    return {label: count for count, label in map(texts, page.find(".//nav"))}


def outliers(page):
    found = page.findall(".//ol/li")
    return [(x.find(".//b").text, float(x[-1].text.replace(",", ""))) for x in found]


def ranked(arrays):
    """The outliers of arrays that are measured along their last axis."""
    features = np.array([[np.nanmean(x, 0), np.nanstd(x, 0)] for x in arrays], float)
    gaps = abs(features - np.median(features, 0))
    scales = np.maximum(1.4826 * np.median(gaps, 0), 0.01 * np.median(features[:, 1], 0))
    distances = (gaps / scales).max((1, 2))
    order = np.argsort(-distances)[:8]
    return [(f"{i:03}.npy", pytest.approx(distances[i], abs=0.051)) for i in order]


def test_the_table_and_its_quantiles(page):
    found = page(saved([np.arange(101, dtype="u1").repeat(2).reshape(-1, 2)]), "--per", 1)
    assert rows(found, "table") == [
        ["count", "min", "max", "mean", "std", "1%", "50%", "99%"],
        *([f"channel {i}", "101", "0", "100", "50", "29.15", "1", "50", "99"] for i in range(2)),
    ]
    for chart in found.findall(".//svg[@class='histogram']"):
        marks = [(x[0].text, x.get("x1")) for x in chart.findall("line[@class='quantile']")]
        assert marks == [(f"{q}%", f"{(q + 0.5) / 102:.1%}") for q in (1, 50, 99)]  # 34 bars of 3.
    assert len(found.findall(".//svg[@class='histogram']")) == 2
    assert "takes three samples" in texts(found.find(".//*[@id='outliers']"))[1]


def test_bars_follow_the_counts(page):
    found = page(saved([np.repeat([3, 4, 6], [1000, 500, 1]).astype("u1")]), "-q", "0.9")
    # Each step is a bar's top, from 0 for the tallest, and its width. A lone value still shows.
    assert found.find(".//path[@class='bars']").get("d") == "M0 100V0h1V50h1V100h1V99h1V100z"
    assert [x.text for x in found.findall(".//line/title")] == ["90%"]


@pytest.mark.parametrize("flags", [(), ("--each",), ("--threads", 1), ("--memory", "1MiB")])
def test_outliers(page, flags):
    arrays = [noise(40_000 if i < 2 else 50 + i, 3) * (1 + i / 99) + i / 50 for i in range(20)]
    arrays[7][:, 2] += 9
    arrays[11][:, 0] *= 4
    arrays[3][:5] = np.nan
    found = page(saved(arrays), "--per", 1, *flags)
    assert outliers(found) == ranked(arrays)
    reasons = {x[0].text: x[1].text for x in found.findall(".//div[@class='why']")}
    assert reasons["007.npy"].startswith(f"mean of channel 2 is {arrays[7][:, 2].mean():.3f};")
    assert reasons["011.npy"].startswith("std of channel 0 is")
    assert tiles(found)["NaN"] == "15"


@pytest.mark.parametrize(("memory", "compared"), [("1GiB", 700), ("1MiB", 546)])
def test_many_channels_and_samples(page, memory, compared):
    arrays = noise(40, 9, 700)
    arrays[:, :, 699] = 5 * (compared < 700) or arrays[:, :, 699]
    found = page(saved(arrays), "--per", 1, "--memory", memory)
    assert outliers(found) == ranked(arrays[:, :, :compared])
    assert len(rows(found, "table")) - 1 == len(found.findall(".//figure/p")) == 512
    said = " ".join(texts(found))
    assert "Only the first 512 of 700 channels are shown" in said
    assert ("in only the first 546 of 700 channels" in said) == (compared < 700)
    assert rows(found, "constant")[1:] == [["channel 699", "5", "360"]] * (compared < 700)


def test_samples_that_differ_only_by_rounding_do_not_stray(page):
    arrays = [(x - x.mean()) / x.std() for x in noise(9, 99)]
    assert outliers(page(saved(arrays))) == []


def test_one_sample_among_equal_constants(page):
    found = page(saved([np.full(4, 0.1)] * 5 + [np.full(4, 0.7)]))
    assert outliers(found) == [("005.npy", 4.8)]
    assert len(rows(found, "constant")) == 1 + 6


def test_missing_infinite_and_constant_values(page):
    arrays = noise(4, 10, 5)
    arrays[..., 1:4] = np.nan, 3, np.inf
    arrays[1, 0, 0], arrays[2, :4, 4], arrays[3, :2, 3] = np.inf, -9, -np.inf
    found = page(saved(arrays), "--per", 1, "--nodata", -9)
    assert tiles(found) == {
        "samples": "4",
        "values": "156",
        "NaN": "40",
        "nodata": "4",
        "infinite": "41",
        "constant channel": "1",
        "skipped files": "0",
    }
    assert rows(found, "missing")[:7] == [
        ["channel", "NaN", "nodata", "missing", "infinite"],
        ["channel 1", "40", "0", "100%", "0"],
        ["channel 4", "0", "4", "10%", "0"],
        ["channel 0", "0", "0", "0%", "1"],
        ["channel 3", "0", "0", "0%", "40"],
        ["sample", "NaN", "nodata", "missing"],
        ["002.npy", "10", "4", "28%"],
    ]
    assert rows(found, "constant")[1:] == [["channel 2", "3", "40"]]
    blanks = [x.text for x in found.findall(".//div[@class='blank']")]
    assert blanks == ["no values", "always 3", "only infinities"]


@pytest.mark.parametrize(
    ("arrays", "flags"),
    [
        ([np.zeros((0, 3))], ("--per", 0)),
        ([np.zeros((0, 3))] * 3, ("--per", 0, "--each")),
        ([np.zeros((0, 3)), *noise(3, 2, 3)], ("--per", 1)),
        ([np.float64(3)] * 3, ()),
        (noise(5, 9) * 5e307, ()),
        (noise(5, 9) * 1e-320, ()),
        (np.array([[-1.7e308], [1.7e308], [1.6e308], [1.5e308]]), ()),
        (noise(1, 2, 4097), ("--per", 1)),
        ([noise(2, n) for n in (1, 2, 3)], ("--per", 1, "--each", "--ddof", 2)),
    ],
)
def test_awkward_data_gives_a_sound_page(page, arrays, flags):
    found = page(saved(arrays), *flags)
    assert next(iter(tiles(found).values())) == str(len(arrays))
    places = " ".join(
        value for svg in found.iter("svg") for x in svg.iter() for value in x.attrib.values()
    )
    assert not re.search("nan|inf", places)


def test_images_are_read_once_and_outliers_are_pictured(page, monkeypatch):
    os.mkdir("data")
    for i in range(12):
        Image.new("RGB", (6 + i % 2, 4), (100 + i, 50, 250 * (i == 5))).save(f"data/{i:02}.png")
    reads, read = [], ImageSample._read
    monkeypatch.setattr(ImageSample, "_read", lambda x, *a: reads.append(x.name) or read(x, *a))
    found = page("data")
    assert sorted(reads) == sorted([*os.listdir("data"), *dict(outliers(found))])
    assert texts(found.find(".//div[@class='why']")) == ["05.png", "mean of B is 250; usually 0"]
    png = base64.b64decode(found.find(".//img").get("src").partition(",")[2])
    assert Image.open(io.BytesIO(png)).getcolors() == [(28, (105, 50, 250, 255))]
    assert [row[:3] for row in rows(found, "shapes")[1:]] == [
        [f"4 \N{MULTIPLICATION SIGN} {width} \N{MULTIPLICATION SIGN} 3", "uint8", "6"]
        for width in (6, 7)
    ]
    assert found.find(".//pre").text.startswith("Normalize(mean=[0.41")


def test_a_deeper_image_restarts_the_survey(page):
    os.mkdir("data")
    for i, level in enumerate([51, 52, 53]):
        Image.new("L", (2, 2), level).save(f"data/{i}.png")
    Image.fromarray(np.full((2, 2), 65535, "u2")).save("data/3.png")
    found = page("data", "--unit", "--per", "none", "--threads", 1)
    assert texts(found.find(".//div[@class='why']")) == ["3.png", "mean is 1; usually 0.2059"]
    assert [row[1:3] for row in rows(found, "shapes")[1:]] == [["uint8", "3"], ["uint16", "1"]]


def test_a_raster_is_pictured_in_the_band_that_strays(page):
    os.mkdir("data")
    for i in range(4):
        bands = np.full((13, 32, 32), 100, "u2")
        bands[9, 16:], bands[:, :4] = 9000 if i == 2 else 100, 0
        options = {"photometric": "minisblack", "planarconfig": "separate", "tile": (16, 16)}
        tifffile.imwrite(f"data/{i}.tif", bands, extratags=[(42113, "s", 0, "0")], **options)
    found = page("data")
    assert [name for name, _ in outliers(found)] == ["2.tif"]
    png = base64.b64decode(found.find(".//img").get("src").partition(",")[2])
    pixels = np.asarray(Image.open(io.BytesIO(png)))
    assert pixels[[0, 8, 31], 20].tolist() == [[0, 0], [0, 255], [255, 255]]  # Grey, alpha.


def test_each_tensor_of_a_checkpoint(page):
    tensors = {f"layer{i}": (noise(4 + i, 9) * (1 + 50 * (i == 2))).astype("f4") for i in range(13)}
    save_file(tensors | {"steps": np.arange(3), "zero": np.zeros(3, "f2")}, "model.safetensors")
    found = page("model.safetensors", "--each")
    assert [row[0] for row in rows(found, "table")[1:]] == [*sorted(tensors), "zero"]
    assert outliers(found)[0][0] == "layer2"
    assert rows(found, "constant")[1:] == [["zero", "0", "3"]]
    assert rows(found, "shapes")[-1][:2] == ["4 others", "4"]
    assert "Dtypes: float32 (13), float16 (1)." in texts(found)
    assert "--select reads them" in found.find(".//*[@id='notes']//li").text


def test_tensors_are_compared_with_their_namesakes(page):
    tensors = {f"h.{i}.fc": noise(99) * (0.5 if i == 3 else 0.02) for i in range(12)}
    save_file(tensors | {f"h.{i}.norm": np.ones(9) for i in range(9)}, "model.safetensors")
    assert [name for name, _ in outliers(page("model.safetensors"))] == ["h.3.fc"]


def test_tables(page):
    os.mkdir("data")
    for i in range(4):
        Path(f"data/{i}.csv").write_text(f"<script>,one\n{i**5},1\n{i**5 + 1},1\n,1\n")
    pooled, apart = page("data"), page("data", "--each")
    assert texts(pooled.find(".//ol/li"))[1:3] == ["3.csv", "mean of <script> is 243.5; usually 17"]
    assert outliers(apart) == []
    for found in pooled, apart:
        assert [tiles(found)[x] for x in ("samples", "nodata", "constant column")] == [*"441"]
        assert rows(found, "missing")[1] == ["<script>", "0", "4", "33.3%", "0"]
        assert rows(found, "shapes")[1][0] == "3 \N{MULTIPLICATION SIGN} 2"


def test_recordings_with_unlike_channels_are_compared_whole(page):
    os.mkdir("data")
    for i in range(5):
        soundfile.write(f"data/{i}.wav", noise(800, 1 + i % 2) * 0.1 * (i != 3), 8000)
    assert page("data", "--each").find(".//div[@class='why']/span").text.startswith("std is 0;")


@pytest.mark.parametrize("each", [(), ("--each",)])
def test_skipped_files_and_other_outputs(ogive, page, pictures, each, monkeypatch):
    # pytest's workers cannot send it a captured log that holds undecodable names.
    monkeypatch.setattr(logging.getLogger("ogive"), "propagate", False)
    (pictures / os.fsdecode(b"\xff.png")).write_bytes(b"")
    flags = pictures, "--skip-bad", *each
    found = page(*flags, "-o", "stats.json")
    assert rows(found, "skipped")[1:] == [[f"{pictures}/\\xff.png", "it is empty"]]
    assert tiles(found)["samples"] == "2"
    assert json.loads(Path("stats.json").read_text()) == json.loads(
        ogive("stats", *flags, "--json").out
    )
    for more in (), ("--json",), ("-q", "0.3"):
        assert ogive("stats", *flags, *more, "--html", "a.html") == ogive("stats", *flags, *more)


def test_bad_destinations(ogive, pictures):
    os.link(pictures / "gray.png", "link.html")
    for flags, message in [
        (["link.html"], "--html link.html would overwrite the input"),
        ([pictures / "gray.png"], "names a data file; choose a name such as report.html"),
        (["--json"], "--html takes a file such as report.html, not '--json'"),
        (["nowhere/a.html"], "its folder does not exist"),
        (["a.html", "-o", "./a.html"], "-o and --html both name"),
    ]:
        status, out, err = ogive("stats", pictures, "--html", *flags)
        assert (status, out, message in err) == (2, "", True), err
    assert Image.open("link.html").size == (4, 2)


def test_a_failure_keeps_the_old_page_and_the_other_outputs(ogive, pictures, monkeypatch):
    Path("old.html").write_text("old")
    assert ogive("stats", pictures, "--per", 7, "--html", "old.html").status == 2
    assert Path("old.html").read_text() == "old"
    write = atomic.write_text

    def full(path, text):
        if path == "stats.json":
            raise WriteError("the disk is full")
        write(path, text)

    monkeypatch.setattr(atomic, "write_text", full)
    status, out, err = ogive("stats", pictures, "-o", "stats.json", "--html", "old.html")
    assert (status, err, out[:8]) == (1, "error: the disk is full\n", "2 images")
    assert Path("old.html").read_text().startswith("<!doctype html>")


def test_a_cluster_gives_the_same_page(page, scheduler):
    saved(noise(150_000 if i == 4 else 50, 3) * (1 + i) for i in range(6))
    Path("data/bad.npy").touch()
    for flags in ("--per", 1, "--memory", "8MiB"), ("--each",):
        there = page("data", "--skip-bad", *flags, "--scheduler", scheduler)
        assert texts(there) == texts(page("data", "--skip-bad", *flags))
        assert len(outliers(there)) == 6
