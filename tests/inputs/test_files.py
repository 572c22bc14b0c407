"""Measuring files: the answers of the same arrays in memory."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from oracles import assert_moments, assert_quantiles, noise, numbers
from PIL import Image
from safetensors.torch import save_file
from skimage import data as photos

import ogive as og
from ogive.executors import threads


def png(path, pixels, dtype="u1"):
    path.write_bytes(imagecodecs.png_encode(np.asarray(pixels, dtype)))


def raster(path, bands, nodata, **options):
    tags = [(42113, "s", 0, nodata, True)]
    tifffile.imwrite(path, bands, photometric="minisblack", extratags=tags, **options)


@pytest.fixture
def passes(monkeypatch):
    """The plans of each pass over the data."""
    seen, run = [], threads.scan_pieces
    monkeypatch.setattr(threads, "scan_pieces", lambda x, *a: seen.append(x) or run(x, *a))
    return seen


def test_images_of_any_size_in_one_read(tmp_path, passes):
    images = [noise("u1", (20 + 31 * i, 150 - 7 * i, 3), i, "normal") for i in range(12)]
    for i, image in enumerate(images):
        png(tmp_path / f"{i}.png", image)
    stats = og.summarize(tmp_path, per="C", quantiles=[0.01, 0.5], histogram=True)
    values = numbers(np.concatenate([image[..., 2].ravel() for image in images]))
    assert_moments(stats, values, 2)
    assert_quantiles(stats.quantiles[:, 2], values, [0.01, 0.5])
    assert len(passes) == 1


def test_black_and_white_images(tmp_path):
    png(tmp_path / "black.png", np.zeros((4, 4)))
    png(tmp_path / "white.png", np.full((4, 4), 255))
    stats = og.summarize(og.open(tmp_path, unit=True), quantiles=[1], method="lower")
    assert (stats.mean, stats.std, stats.var, stats.max, stats.quantiles[0]) == (
        0.5,
        0.5,
        0.25,
        1,
        1,
    )
    assert (stats.unit, stats.dtype) == (True, "uint8")


def test_grey_beside_colour(tmp_path):
    png(tmp_path / "grey.png", np.full((3, 3), 100))
    png(tmp_path / "rgb.png", np.tile([0, 50, 200], (3, 3, 1)))
    assert og.summarize(tmp_path, per="C").mean.tolist() == [50, 75, 150]
    with pytest.raises(ValueError, match=r"rgb\.png.*grey\.png"):
        og.summarize(og.open(tmp_path, color="unchanged"), per="C")


def test_sixteen_bits(tmp_path):
    png(tmp_path / "deep.png", [[0, 1000], [40000, 65535]], "u2")
    assert og.summarize(tmp_path).mean == 26633.75
    assert og.summarize(og.open(tmp_path, unit=True)).mean == pytest.approx(0.40641, abs=1e-5)


@pytest.mark.parametrize("other", [np.uint16([[13107]]), np.float32([[0.25]])])
@pytest.mark.parametrize("name", ["a.tif", "c.tif"])
def test_mixed_depths(tmp_path, other, name):
    png(tmp_path / "b.png", [[102, 255, 7]])
    tifffile.imwrite(tmp_path / name, other)
    with pytest.raises(ValueError, match="unit=True") as caught:
        og.summarize(tmp_path)
    assert name in str(caught.value)
    assert "b.png" in str(caught.value)
    stats = og.summarize(og.open(tmp_path, unit=True, color="gray"), quantiles=[0.5], nodata=7)
    least = 0.2 if other.dtype == np.uint16 else 0.25
    assert (stats.count, stats.min, stats.quantiles[0], stats.max) == (3, least, 0.4, 1)


def test_the_photographs_of_scikit_image():
    with pytest.raises(ValueError, match=r"16-bit.*unit=True") as caught:
        og.summarize(photos.__path__[0], threads=1)
    assert "chessboard_RGB.png" in str(caught.value)
    dataset = og.open(photos.__path__[0], unit=True)
    channels = np.concatenate([image.reshape(-1, 3) for image in dataset]).T.copy()
    stats = og.summarize(dataset, per="C", quantiles=[0.5])
    np.testing.assert_allclose(stats.std, channels.std(1, np.float64), rtol=1e-6)
    np.testing.assert_allclose(stats.quantiles[0], np.median(channels, 1), rtol=1e-6)


def test_nodata_tags(tmp_path):
    path, bands = tmp_path / "a.tif", np.float32([[[0.5, 65535]], [[65535, -0.5]]])
    raster(path, bands, "65535", planarconfig="separate")
    stats = og.summarize(path, per="C")
    assert (stats.mean.tolist(), stats.count.tolist()) == ([0.5, -0.5], [1, 1])
    assert og.summarize(path, per="C", nodata=0.5).count.tolist() == [0, 1]
    assert og.summarize(og.open(path, nodata=None)).count == 4
    raster(path, np.float32([[1, 3, np.finfo("f4").max]]), "3.402823466e38")
    assert og.summarize(path).mean == 2
    raster(path, np.uint8([[241, 1]]), "-9999")
    assert og.summarize(path).masked == 0


def test_each_file_has_its_own_nodata(tmp_path):
    raster(tmp_path / "a.tif", np.uint8([[0, 255]]), "0")
    raster(tmp_path / "b.tif", np.uint8([[0, 255, 3]]), "255")
    assert og.quantile(tmp_path, [0, 0.5, 1]).tolist() == [0, 3, 255]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("per", [None, 0, 2, (0, 2), (1, 2)])
def test_a_file_read_in_blocks(tmp_path, order, per):
    x = noise(">f4", (50, 700, 6), kind="normal")
    np.save(tmp_path / "x.npy", np.asarray(x, order=order))
    options = {"per": per, "quantiles": [0.2, 0.5], "where": x[0] > -10, "histogram": True}
    found = og.summarize(tmp_path / "x.npy", memory="1MiB", **options)
    expected = og.summarize(x, **options)
    np.testing.assert_equal(
        (found.quantiles, found.masked, found.histogram),
        (expected.quantiles, expected.masked, expected.histogram),
    )
    np.testing.assert_allclose(found.std, expected.std, rtol=1e-12)


def test_float32_needs_two_reads(tmp_path, passes):
    x, q = noise("f4", 3_000_001, kind="normal"), np.arange(1, 20) / 20
    np.save(tmp_path / "x.npy", x)
    found = og.quantile(tmp_path, q, method="lower", memory="16MiB")
    np.testing.assert_array_equal(found, np.quantile(x, q, method="lower"))
    assert len(passes) == 2


def test_a_file_that_changes_between_passes_is_refused(tmp_path, monkeypatch):
    x = noise("f4", (2, 400, 400), kind="normal")
    run = threads.scan_pieces

    def write():
        for i, image in enumerate(x):
            tifffile.imwrite(tmp_path / f"{i}.tif", image)

    def meddling(*args):
        tallies = run(*args)
        x[1, 0, 0] += 1
        write()
        return tallies

    write()
    monkeypatch.setattr(threads, "scan_pieces", meddling)
    with pytest.raises(ValueError, match="changed between"):
        og.median(tmp_path, memory="1MiB")


def test_later_images_far_larger_than_the_first_suggests(tmp_path):
    images = [
        noise("f4", (4, 4), kind="normal"),
        np.tile(noise("f4", 2000, 1, "normal"), (2000, 1)),
    ]
    tifffile.imwrite(tmp_path / "0.tif", images[0], description="x" * 500_000)
    tifffile.imwrite(tmp_path / "1.tif", images[1], compression="zlib")
    found = og.median(og.open(tmp_path, color="unchanged"), memory="8MiB")
    assert found == np.median(np.concatenate(images, None))


def test_a_checkpoint_of_mixed_floats(tmp_path):
    generator = torch.Generator().manual_seed(0)
    tensors = {
        "empty": torch.empty(0),
        "norm": torch.randn(300, generator=generator),
        "weight": torch.randn(900, 500, generator=generator).bfloat16(),
        "small": torch.randn(40, 50, generator=generator).to(torch.float8_e4m3fn),
    }
    save_file({**tensors, "steps": torch.tensor(10**6)}, tmp_path / "model.safetensors")
    pooled = torch.cat([x.float().ravel() for x in tensors.values()]).abs()
    for memory in "1GiB", "1MiB":
        found = og.quantile(tmp_path, 0.9, abs=True, method="lower", memory=memory)
        assert found == pooled.quantile(0.9, interpolation="lower").item()
    assert og.summarize(og.open(tmp_path, select="weight")).dtype == "bfloat16"
    with pytest.raises(TypeError, match=r"steps.*exclude"):
        og.summarize(og.open(tmp_path, select="*"))


@pytest.mark.parametrize("name", ["a.jpg", "c.jpg"])
def test_a_broken_file_is_named_or_skipped(tmp_path, name):
    png(tmp_path / "b.png", [[10, 20]])
    broken = tmp_path / name
    Image.fromarray(noise("u1", (64, 64, 3))).save(broken)
    broken.write_bytes(broken.read_bytes()[: broken.stat().st_size // 2])
    with pytest.raises(og.OgiveError, match=name):
        og.summarize(tmp_path)
    stats = og.summarize(og.open(tmp_path, on_error="skip"))
    assert (stats.mean, stats.skipped) == (15, (str(broken),))
    with pytest.raises(ValueError, match="skipped"):
        og.summarize(og.open(broken, on_error="skip"))


def test_a_file_that_breaks_midway_is_skipped_whole(tmp_path):
    np.save(tmp_path / "a.npy", np.ones(5))
    np.savez(tmp_path / "b.npz", first=np.full(9, 7.0), second=np.full(100_000, 7.0))
    damaged = bytearray((tmp_path / "b.npz").read_bytes())
    damaged[-5000] ^= 1
    (tmp_path / "b.npz").write_bytes(damaged)
    stats = og.summarize(og.open(tmp_path, on_error="skip"), quantiles=[1], memory="1MiB")
    assert (stats.count, stats.max, len(stats.skipped)) == (5, 1, 1)


def test_axis_needs_one_array(tmp_path):
    np.save(tmp_path / "a.npy", [[1, 2], [3, 6]])
    assert og.median(tmp_path, axis=0).tolist() == [2, 4]
    np.save(tmp_path / "b.npy", [[5, 7]])
    assert og.median([tmp_path / "a.npy", str(tmp_path / "b.npy")], per=1).tolist() == [3, 6]
    with pytest.raises(ValueError, match="per"):
        og.median(tmp_path, axis=0)


@pytest.mark.parametrize(
    "odd", [lambda x: x[:20] + b"\0\0" + x[20:], lambda x: x[:11] + b"\2" + x[12:]]
)
def test_an_odd_jpeg_header_hides_no_hole(tmp_path, odd):
    path = tmp_path / "a.jpg"
    Image.fromarray(noise("u1", (128, 128, 3))).save(path)
    whole, expected = path.read_bytes(), og.summarize(path).mean
    path.write_bytes(odd(whole))
    assert og.summarize(path).mean == expected
    path.write_bytes(odd(whole[: len(whole) // 3] + whole[-2:]))
    with pytest.raises(ValueError, match="damaged"):
        og.summarize(path)


def test_each_pixel_of_many_images_in_one_read(tmp_path, passes):
    stack = noise("u1", (40, 30, 20, 3))
    for i, image in enumerate(stack):
        png(tmp_path / f"{i}.png", image)
    np.testing.assert_array_equal(og.median(tmp_path, per="HWC"), np.median(stack, 0))
    assert len(passes) == 1
