"""What `ogive stats` measures and prints."""

import json
import logging
import os
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from safetensors.numpy import save_file

import ogive as og
from ogive.cli import measuring
from ogive.cli.app import run

GEOREFERENCED = {"extratags": [(33550, "d", 3, (1.0, 1.0, 0.0))]}


def measured(ogive, *arguments):
    status, out, err = ogive("stats", *arguments, "--json")
    assert status == 0, err
    return og.Stats.from_dict(json.loads(out))


def test_images_get_channels_and_a_normalize_line(ogive, pictures):
    status, out, err = ogive("stats", pictures)
    assert (status, err) == (0, "")
    lines = out.splitlines()
    assert lines[0] == "2 images, uint8"
    assert [line.split()[:6] for line in lines[2:5]] == [
        ["R", "16", "0", "100", "50", "50"],
        ["G", "16", "50", "100", "75", "25"],
        ["B", "16", "100", "200", "150", "50"],
    ]
    assert lines[-1] == "Normalize(mean=[0.1961, 0.2941, 0.5882], std=[0.1961, 0.09804, 0.1961])"


def test_the_normalize_line_is_never_wrapped(ogive, pictures, monkeypatch):
    wide = ogive("stats", pictures).out.splitlines()[-1]
    monkeypatch.setenv("COLUMNS", "30")
    assert ogive("stats", pictures).out.splitlines()[-1] == wide


@pytest.mark.parametrize(
    ("top", "written", "flags", "label", "ending"),
    [
        (np.uint8(255), {}, [], "R", "0.5])"),
        (np.uint8(255), {}, ["--unit"], "R", "0.5])"),
        (np.uint8(255), {}, ["--abs"], "R", None),
        (np.uint8(255), {}, ["--per", "0"], "0", None),
        (np.uint8(255), {}, ["--color", "gray"], "0", "std=[0.5])"),
        (np.uint8(255), {}, ["--per", "none"], "12", "std=[0.5])"),
        (np.uint8(255), GEOREFERENCED, [], "0", "0.5])"),
        (np.uint16(65535), {}, [], "R", "0.5])  # of pixels / 65535"),
        (np.uint16(65535), GEOREFERENCED, [], "0", None),
        (np.uint16(65535), GEOREFERENCED, ["--unit"], "0", "0.5])"),
        (np.float32(1), GEOREFERENCED, [], "0", None),
        (np.float32(900), GEOREFERENCED, ["--unit"], "0", None),
    ],
)
def test_scale_and_colours_are_given_only_where_known(ogive, top, written, flags, label, ending):
    pixels = np.zeros((2, 2, 3), top.dtype)
    pixels[0] = top
    tifffile.imwrite("a.tif", pixels, photometric="rgb", **written)
    lines = ogive("stats", "a.tif", *flags).out.splitlines()
    assert lines[2].split()[0] == label
    if ending is None:
        assert "Normalize" not in lines[-1]
    else:
        assert lines[-1].startswith("Normalize(mean=[0.5")
        assert lines[-1].endswith(ending)


def test_twelve_bits_are_scaled_by_4095(ogive, tmp_path):
    pixels = np.full((8, 8), 4095, np.uint16)
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(pixels, 100, bitspersample=12))
    line = ogive("stats", "a.jpg").out.splitlines()[-1]
    assert line == "Normalize(mean=[1.0, 1.0, 1.0], std=[0.0, 0.0, 0.0])  # of pixels / 4095"


def test_skewness_and_kurtosis(ogive):
    np.save("x.npy", [0, 0, 0, 4])
    stats = measured(ogive, "x.npy", "--moments", 4)
    assert (stats.skew, stats.kurtosis) == pytest.approx((2 / 3**0.5, -2 / 3))
    status, out, _ = ogive("stats", "x.npy", "--moments", 4, "--each", "--html", "x.html")
    assert (status, out.split()[7:10]) == (0, ["std", "skew", "kurtosis"])
    assert ogive("stats", "x.npy", "--moments", 3).err.startswith("error: --moments must be 2")


@pytest.mark.parametrize(
    ("column", "expected"), [("max", "bcad"), ("-max", "acbd"), ("50%", "abcd"), ("count", "dabc")]
)
def test_sorting_the_samples(ogive, column, expected):
    np.savez("x.npz", a=[0.0, 0, 9], b=[1.0, 1, 1], c=[2.0, 2, 2], d=[np.nan])
    _, out, _ = ogive("stats", "x.npz", "--each", "-q", 0.5, "--sort", column, "--json")
    assert "".join(json.loads(out)["each"]) == expected


def test_sorting_needs_each_and_a_column(ogive):
    assert ogive("stats", "none.npy", "--sort", "max").err.endswith("add --each\n")
    status, _, err = ogive("stats", "none.npy", "--each", "-q", 0.9, "--sort", "skew")
    assert (status, err.split("var, ")[1]) == (2, "std, 90%; not 'skew'\n")


def test_covariances(ogive):
    Path("t.csv").write_text("x,y\n1,6\n2,4\n3,2\n")
    stats = measured(ogive, "t.csv", "--cov", "--ddof", 1)
    assert (stats.labels, stats.cov.tolist()) == (("x", "y"), [[1, -2], [-2, 4]])
    status, out, _ = ogive("stats", "t.csv", "--cov", "--html", "t.html")
    assert (status, out.split("correlations")[1].replace(".000", "").split()) == (
        0,
        ["x", "y", "x", "1", "-1", "y", "-1", "1"],
    )
    assert ogive("stats", "t.csv", "--cov", "--each").status == 2
    np.save("wide.npy", np.eye(20))
    assert "the first 16 of 20 channels" in ogive("stats", "wide.npy", "--cov", "--per", 1).out


def test_flags_mean_what_the_arguments_do(ogive):
    np.savez("a.npz", w=np.arange(-6.0, 6).reshape(4, 3), v=np.ones((1, 3)), x=np.zeros(2))
    flags = "--per -1 -q 0.9,0.1 -q 0.5 --method lower --ddof 1 --abs --nodata -6 --kind array"
    flags += " --select w --select [vx] --exclude x --memory 8MiB --threads 1"
    dataset = og.open("a.npz", select=["w", "v"], nodata=-6)
    options = {"method": "lower", "ddof": 1, "abs": True, "histogram": True}
    expected = og.summarize(dataset, per=1, quantiles=[0.9, 0.1, 0.5], **options)
    assert measured(ogive, "a.npz", *flags.split()) == expected
    assert expected.masked.tolist() == [1, 0, 0]
    assert measured(ogive, "a.npz").count == 17


def test_nodata_tags_can_be_ignored(ogive):
    tifffile.imwrite("a.tif", np.uint8([[1, 9]]), extratags=[(42113, "s", 0, "9")])
    assert measured(ogive, "a.tif").mean == [1]
    assert measured(ogive, "a.tif", "--nodata", "none").mean == [5]


def test_very_many_slices_have_no_histogram(ogive):
    np.save("a.npy", np.zeros((measuring.MOST_HISTOGRAMS + 1, 2), np.uint8))
    assert measured(ogive, "a.npy", "--per", 0).histogram is None
    assert measured(ogive, "a.npy", "--per", 1).histogram.counts.sum() == 8194


def test_the_saved_file_is_what_json_prints(ogive, pictures, tmp_path):
    assert "Normalize" in ogive("stats", pictures, "-o", "stats.json").out
    assert (tmp_path / "stats.json").read_text() == ogive("stats", pictures, "--json").out
    assert og.Stats.load("stats.json").mean.tolist() == [50, 75, 150]


def test_each_gives_every_tensor_a_row(ogive, monkeypatch):
    prefix = "encoder.layers.attention." * 3
    tensors = {f"{prefix}{i:02}": np.full(4, i, np.float32) for i in range(50)}
    save_file(tensors | {"half": np.ones(2, np.float16)}, "model.safetensors")
    assert max(map(len, ogive("stats", ".", "--each").out.splitlines())) <= 80
    monkeypatch.delenv("COLUMNS")
    rows = {x[0]: x[1:4] for x in map(str.split, ogive("stats", ".", "--each").out.splitlines())}
    assert [rows[name] for name in tensors] == [["float32", "4", str(i)] for i in range(50)]
    assert rows["half"] == ["float16", "2", "1"]


def test_each_saves_a_stats_for_every_name(ogive, pictures):
    (broken := pictures / "broken.png").write_bytes(b"")
    status, out, err = ogive("stats", pictures, "--each", "--skip-bad", "--json", "-o", "each.json")
    content = json.loads(out)
    assert (status, err) == (0, f"note: skipped {broken}: it is empty\n")
    assert (list(content["each"]), content["skipped"]) == (["color.png", "gray.png"], [str(broken)])
    for name, entry in content["each"].items():
        assert og.Stats.from_dict(entry) == og.summarize(pictures / name, per="C", histogram=True)
    with pytest.raises(og.OgiveError, match="from_dict"):
        og.Stats.load("each.json")


def test_skipped_files_are_listed(ogive, pictures):
    (broken := pictures / "broken.png").write_bytes(b"")
    status, out, err = ogive("stats", pictures, "--skip-bad")
    assert (status, err) == (0, f"note: skipped {broken}: it is empty\n")
    assert out.startswith("2 images")
    assert f"skipped {broken}" in out


def test_names_stay_text(ogive, pictures, monkeypatch):
    # pytest's workers cannot send it a captured log that holds undecodable names.
    monkeypatch.setattr(logging.getLogger("ogive"), "propagate", False)
    os.rename(pictures / "gray.png", pictures / "[bold]\x1b[2J\udcff.png")
    (pictures / "[red]\n\udcfe.png").write_bytes(b"")
    _, out, err = ogive("stats", pictures, "--each", "--skip-bad")
    assert r"[bold]\x1b[2J\xff.png" in out
    assert r"[red]\n\xfe.png" in err


def test_compiling_is_mentioned_once(pictures, monkeypatch, capsys):
    def compiling(*args, summarize=og.summarize, **options):
        logging.getLogger("ogive.compile").info("compiling a kernel")
        return summarize(*args, **options)

    monkeypatch.setattr(og, "summarize", compiling)
    assert run(["stats", str(pictures), "--each"]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "compiling kernels for the first time" in line


def test_warmup_leaves_nothing_to_compile(ogive, pictures, caplog):
    status, out, _ = ogive("warmup", "--dtype", "uint8")
    assert (status, out.split()[0]) == (0, "uint8:")
    caplog.clear()
    with caplog.at_level(logging.INFO, "ogive.compile"):
        og.summarize(pictures, per="C")
        og.median(np.ones((32, 768), np.uint8), 0)
        for shape in (9, 3), (300_000, 3):
            og.summarize(np.ones(shape, np.uint8), per=1, quantiles=[0.1, 0.9], histogram=True)
            og.median(np.ones(shape, np.uint8))
            og.median(np.ones(shape, np.uint8), weights=np.ones(shape))
            labels = np.arange(shape[0])[:, None] % 5
            og.summarize(np.ones(shape, np.uint8), per=1, by=labels, quantiles=[0.5])
            meter = og.Meter(quantiles=[0.5])
            meter.update(np.ones(shape, np.uint8), by=labels * 20)
            meter.compute()
    assert not caplog.messages
