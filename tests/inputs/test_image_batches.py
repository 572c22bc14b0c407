"""Image files that are read a batch at a time give what they give one by one."""

import os
import tarfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import ogive as og
from ogive.core.errors import BadFileError, DataError
from ogive.inputs import files, image_batches
from ogive.inputs.source import Chunking, Restart
from ogive.inputs.spec import InputSpec

Q = [0.01, 0.5, 0.99]
UPRIGHT_AFTER_A_TURN = Image.Exif()
UPRIGHT_AFTER_A_TURN[0x0112] = 6


def save(path, seed, size=(40, 30), mode="RGB", **options):
    pixels = np.random.default_rng(seed).integers(0, 256, (*size[::-1], 4), np.uint8)
    Image.fromarray(pixels).convert("RGB" if mode == "CMYK" else mode).convert(mode).save(
        path, **options
    )


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Runs of plain images, between files of every sort that must be decoded by itself."""
    folder = tmp_path_factory.mktemp("mixed")
    unusual = {
        5: ("png", {}),
        6: ("png", {"mode": "L", "size": (90, 70)}),
        7: ("png", {"mode": "RGBA", "size": (90, 70)}),
        8: ("png", {"mode": "P"}),
        14: ("jpg", {"mode": "L"}),
        15: ("jpg", {"mode": "CMYK"}),
        20: ("jpg", {"exif": UPRIGHT_AFTER_A_TURN}),
        21: ("bmp", {}),
        22: ("webp", {}),
        30: ("jpg", {"format": "TIFF"}),
        31: ("jpg", {"size": (200, 150), "quality": 5}),  # More than a block of the least memory.
        40: ("png", {"size": (150, 100)}),  # A longer file than that memory reads at once.
    }
    for i in range(70):
        extension, options = unusual.get(i, ("jpg", {"size": (40 + i % 3, 30 + i % 7)}))
        save(folder / f"{i:02}.{extension}", i, **options)
    return folder


def pixels_of(dataset):
    return np.concatenate([image.reshape(-1, image.shape[2]) for image in dataset])


def blocks_of(data, chunking, **spec):
    pieces = files.open(data, InputSpec(**spec)).pieces(chunking)
    return [[block.values.size for block in piece.blocks] for piece in pieces]


@pytest.mark.parametrize("memory", [1 << 20, 1 << 30])
@pytest.mark.parametrize("per", [None, "C"])
@pytest.mark.parametrize("quantiles", [(), Q])
def test_batches_change_no_bit(mixed, monkeypatch, memory, per, quantiles):
    options = {"per": per, "quantiles": quantiles, "memory": memory}
    found = [og.summarize(mixed, threads=threads, **options) for threads in (1, 3, 64)]
    monkeypatch.setattr(image_batches, "are_plain_images", lambda _: False)
    assert found == [og.summarize(mixed, **options)] * 3


@pytest.mark.parametrize("color", ["rgb", "gray", "unchanged"])
def test_quantiles_are_those_of_the_pixels(mixed, color):
    dataset = og.open(mixed, color=color)
    values = np.concatenate([image.ravel() for image in dataset])
    stats = og.summarize(dataset, quantiles=Q)
    assert stats.count == len(values)
    assert_array_equal(stats.quantiles, np.quantile(values, Q))


def test_only_an_exact_pass_joins_images_and_lengthens_pieces(tmp_path):
    for i in range(200):
        save(tmp_path / f"{i:03}.jpg", i, (8, 8))
    apart = blocks_of(tmp_path, Chunking(1 << 22, 1 << 22, False), per="C")
    joined = blocks_of(tmp_path, Chunking(1 << 22, 1 << 22, False, exact=True), per="C")
    assert [size for piece in apart for size in piece] == [8 * 8 * 3] * 200
    assert sum(map(sum, joined)) == 200 * 8 * 8 * 3
    assert len(joined) < len(apart)
    assert all(len(piece) == 1 for piece in joined[1:])
    small = blocks_of(tmp_path, Chunking(500, 500, False, exact=True), per="C")
    assert max(map(max, small)) == 2 * 8 * 8 * 3


@pytest.mark.parametrize("quantiles", [(), Q])
@pytest.mark.parametrize("fault", ["cut", "emptied", "removed", "text"])
@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_a_broken_file_is_named_or_skipped(tmp_path, extension, fault, quantiles):
    paths = [tmp_path / f"{i}.{extension}" for i in range(6)]
    for i, path in enumerate(paths):
        save(path, i)
    strict, lenient, broken = og.open(tmp_path), og.open(tmp_path, on_error="skip"), paths.pop(3)
    data = {"cut": broken.read_bytes()[:-400], "text": b"no image at all"}.get(fault, b"")
    broken.write_bytes(data)
    if fault == "removed":
        broken.unlink()
    with pytest.raises(BadFileError, match=broken.name):
        og.summarize(strict, per="C", quantiles=quantiles)
    stats = og.summarize(lenient, per="C", quantiles=quantiles)
    assert stats.skipped == (str(broken),)
    assert_array_equal(stats.count, [5 * 40 * 30] * 3)
    np.testing.assert_allclose(stats.mean, pixels_of(og.open(paths)).mean(0), rtol=1e-13)


def test_a_file_that_breaks_after_it_was_counted_restarts_the_call(tmp_path):
    for i in range(6):
        save(tmp_path / f"{i}.jpg", i)
    source = files.open(og.open(tmp_path, on_error="skip"), InputSpec())
    chunking = Chunking(1 << 20, 1 << 20, False, exact=True)
    assert all(list(piece.blocks) for piece in source.pieces(chunking))
    source.passed()
    (tmp_path / "4.jpg").write_bytes(b"")
    assert all(list(piece.blocks) for piece in source.pieces(chunking))
    with pytest.raises(Restart):
        source.passed()


@pytest.mark.parametrize("native", [True, False])
def test_a_file_that_changed_since_it_was_listed_is_read_whole(tmp_path, monkeypatch, native):
    for i in range(6):
        save(tmp_path / f"{i}.jpg", i)
    dataset = og.open(tmp_path)
    save(tmp_path / "2.jpg", 9, (60, 50))
    save(tmp_path / "4.jpg", 9, (30, 30))
    if not native:
        monkeypatch.setattr(image_batches, "local_contents", lambda *_: None)
    stats = og.summarize(dataset, per="C", quantiles=Q)
    assert_array_equal(stats.count, [4 * 40 * 30 + 60 * 50 + 30 * 30] * 3)
    assert_array_equal(stats.quantiles, np.quantile(pixels_of(dataset), Q, axis=0))


def test_other_bands_and_depths_are_noticed_inside_a_batch(tmp_path):
    for i in range(5):
        save(tmp_path / f"{i}.jpg", i, mode="L" if i == 3 else "RGB")
    with pytest.raises(DataError, match=r"3\.jpg have shape \(1,\)"):
        og.summarize(og.open(tmp_path, color="unchanged"), per="C", quantiles=Q)
    Image.fromarray(np.full((4, 4), 1000, np.uint16)).save(tmp_path / "3.png")
    with pytest.raises(DataError, match="different scales"):
        og.summarize(tmp_path, per="C", quantiles=Q)
    dataset = og.open(tmp_path, unit=True)
    found = og.summarize(dataset, per="C", quantiles=Q).quantiles
    np.testing.assert_allclose(found, np.quantile(pixels_of(dataset), Q, axis=0), rtol=1e-6)


@pytest.mark.parametrize("name", ["all.tar", "all.tar.gz"])
def test_members_of_an_archive_are_read_in_batches_too(mixed, tmp_path, name):
    with tarfile.open(tmp_path / name, "w:gz" if name.endswith("gz") else "w") as archive:
        for member in sorted(os.listdir(mixed), reverse=True):
            archive.add(mixed / member, member)
    found = og.summarize(tmp_path / name, per="C", quantiles=Q)
    assert found == og.summarize(mixed, per="C", quantiles=Q)


def test_a_thread_that_keeps_its_turn_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(image_batches, "_LONGEST_WAIT", 0.01)
    for i in range(70):
        save(tmp_path / f"{i:02}.jpg", i, (8, 8))
    source = files.open(tmp_path, InputSpec())
    _, stopped, last = source.pieces(Chunking(1 << 20, 1 << 20, False))
    sizes = [next(stopped.blocks).values.size, *(block.values.size for block in last.blocks)]
    assert len(sizes) > 1
    assert set(sizes) == {8 * 8 * 3}
