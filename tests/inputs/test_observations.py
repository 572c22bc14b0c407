"""Files give every channel of an observation together, however they are stored."""

import re
import tracemalloc

import h5py
import nibabel
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import tifffile
import zarr
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import ogive as og
from ogive.core.errors import DataError
from ogive.inputs.streamed import Streamed

RNG = np.random.default_rng(0)
CUBE = ((RNG.standard_normal((6, 200, 150)) + RNG.standard_normal((200, 150))) * 9).astype("f4")
"""Channels first. With 1 MiB of memory, one channel is longer than one read."""
ROWS = CUBE.reshape(6, -1).T


def check(data, rows, per, **options):
    """`rows` has the observations that count."""
    expected = np.cov(np.asarray(rows, np.float64), rowvar=False, ddof=0)
    product = np.outer(*[np.sqrt(np.diag(expected))] * 2)
    for memory in options.pop("memories", ("1MiB", "1GiB")):
        one, many = (
            og.summarize(data, per=per, cov=True, memory=memory, threads=threads, **options)
            for threads in (1, 4)
        )
        assert one == many
        assert_allclose(one.cov / product, expected / product, rtol=0, atol=1e-12)
        usual = og.summarize(data, per=per, memory=memory, **options)
        for name in "count", "masked", "nans", "min", "max", "quantiles":
            assert_array_equal(getattr(one, name), getattr(usual, name))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_raw_arrays(tmp_path, axis, order):
    np.save(path := tmp_path / "a.npy", np.moveaxis(CUBE, 0, axis).astype(">f4", order))
    check(path, ROWS, axis)


def test_several_kept_axes_a_mask_and_quantiles(tmp_path):
    np.save(path := tmp_path / "a.npy", x := CUBE.reshape(2, 3, -1).transpose(0, 2, 1).copy())
    check(path, ROWS[(ROWS > -20).all(1)], (0, 2), where=x > -20, quantiles=[0.1, 0.5])


def test_more_channels_than_the_quantiles_take_at_once(tmp_path):
    np.save(path := tmp_path / "a.npy", x := CUBE.reshape(-1, 100))
    check(path, x, 1, quantiles=[0.5])


@pytest.mark.parametrize("chunks", [None, (1, 64, 64), (4, 33, 150), (1, 200, 150)], ids=str)
def test_hdf5(tmp_path, chunks):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=CUBE, chunks=chunks)
    check(path, ROWS, 0)


def test_a_lazy_array_that_is_too_large_to_load(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        lazy = file.create_dataset("x", data=np.tile(CUBE, (1, 3, 1)), chunks=(1, 64, 64))
        check(lazy, ROWS, 0)
        meter = og.Meter(per=0, cov=True, memory="1MiB")
        meter.update(lazy)
    assert_allclose(meter.compute().corr, np.corrcoef(ROWS.T), rtol=0, atol=1e-12)


def test_an_arrow_table_with_nulls():
    columns = {name: pa.array(x, mask=x > 20) for name, x in zip("abcdef", ROWS.T, strict=True)}
    check(pa.table(columns), ROWS[(ROWS <= 20).all(1)], "C")


def test_zarr(tmp_path):
    zarr.create_array(path := tmp_path / "a.zarr", data=CUBE, chunks=(4, 90, 90))
    check(path, ROWS, 0)


def test_packed_values(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        packed = file.create_dataset("x", data=CUBE.astype("i2"), chunks=(1, 100, 150))
        packed.attrs.update(scale_factor=0.5, add_offset=273.0, _FillValue=np.int16(7))
    rows = ROWS.astype("i2")
    check(path, rows[(rows != 7).all(1)] * 0.5, 0)


@pytest.mark.parametrize("options", [{}, {"tile": (64, 64), "compression": "zlib"}], ids=str)
def test_planar_tiff(tmp_path, options):
    x, nodata = CUBE.astype("i2"), [(42113, "s", 0, "7", True)]
    tifffile.imwrite(
        path := tmp_path / "a.tif", x, photometric="minisblack", planarconfig="separate",
        extratags=nodata, **options,
    )  # fmt: skip
    rows = ROWS.astype("i2")
    check(path, rows[(rows != 7).all(1)], "C")


def test_the_rows_of_a_tiled_image_as_channels(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", x := CUBE.reshape(40, -1), tile=(16, 256))
    check(path, x.T, "H", memories=["6MiB"])


def test_pictures_of_two_depths(tmp_path):
    x = (ROWS[:, :3] + 100).astype("u1").reshape(200, 150, 3)
    Image.fromarray(x).save(tmp_path / "a.png")
    check(og.open(tmp_path, unit=True), x.reshape(-1, 3) / 255, "C")
    tifffile.imwrite(tmp_path / "b.tif", x.astype("u2") * 100, photometric="rgb")
    rows = np.concatenate([x / 255, x * 100.0 / 65535]).reshape(-1, 3)
    check(og.open(tmp_path, unit=True), rows, "C")


def test_parquet_with_mixed_columns_and_nulls(tmp_path):
    rows = ROWS.astype("f8")
    rows[:, 3] = np.round(rows[:, 3])
    rows[::11, 0] = 0.1
    columns = {
        "a": rows[:, 0].astype("f4"),
        "b": pa.array(rows[:, 1], mask=rows[:, 1] > 20),
        "c": rows[:, 2].astype("f4"),
        "d": rows[:, 3].astype("i4"),
        "e": pa.FixedSizeListArray.from_arrays(rows[:, 4:].astype("f4").ravel(), 2),
    }
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet", row_group_size=17_000)
    check(path, rows[(rows[:, 1] <= 20) & (rows[:, 0] != 0.1)], "C", nodata=0.1, quantiles=[0.5])


def test_a_wide_parquet_file(tmp_path):
    x = CUBE.reshape(-1, 600)
    pq.write_table(pa.table({f"c{i}": x[:, i] for i in range(600)}), path := tmp_path / "a.parquet")
    check(path, x, "C", memories=["32MiB"])


def test_csv_and_audio(tmp_path):
    np.savetxt(table := tmp_path / "a.csv", ROWS[:5000], "%.17g", ",")
    check(table, ROWS[:5000], "C")
    soundfile.write(sound := tmp_path / "a.wav", ROWS / 128, 8000, "FLOAT")
    check(sound, ROWS / 128, "C")


@pytest.mark.parametrize("name", ["a.npz", "a.nii.gz"])
def test_a_compressed_stream_of_channels_needs_the_memory_that_its_error_names(tmp_path, name):
    path, x = tmp_path / name, CUBE.reshape(6, 20, 10, 150)
    if name == "a.npz":
        np.savez_compressed(path, x=x)
    else:
        nibabel.save(nibabel.Nifti1Image(x.T, np.eye(4)), path)
    per = 0 if name == "a.npz" else 3
    with pytest.raises(DataError, match="some channels at a time, so cov must hold") as error:
        og.summarize(path, per=per, cov=True, memory="1MiB")
    check(path, ROWS, per, memories=[re.search("memory='(.*)'", str(error.value))[1]])


def test_a_large_file_of_channels_keeps_to_memory(tmp_path):
    np.save(path := tmp_path / "a.npy", np.tile(CUBE, (1, 30, 1)))
    og.summarize(path, per=0, cov=True)
    tracemalloc.start()
    og.summarize(path, per=0, cov=True, memory="4MiB", threads=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20


def test_a_file_that_breaks_midway_is_left_out(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=ROWS.copy())
    np.savez_compressed(broken := tmp_path / "b.npz", x=ROWS.copy() * 2)
    data = bytearray(broken.read_bytes())
    data[-5000] ^= 0xFF
    broken.write_bytes(data)
    check(og.open(tmp_path, on_error="skip"), ROWS, 1)


def test_files_on_a_cluster(tmp_path):
    for i, part in enumerate(np.split(x := CUBE.reshape(-1, 100), 3)):
        np.save(tmp_path / f"{i}.npy", part.T.copy())
    pq.write_table(pa.table(dict(zip("abcdef", ROWS.T, strict=True))), tmp_path / "a.parquet")
    local = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    local |= {"processes": False, "protocol": "tcp"}  # The tasks are still serialised.
    with Client(n_workers=1, host="127.0.0.1", set_as_default=False, **local) as client:
        check(str(tmp_path / "*.npy"), x, 0, client=client, quantiles=[0.5])
        check(tmp_path / "a.parquet", ROWS, "C", client=client)


def test_a_source_that_cannot_rejoin_its_channels_gives_an_error(monkeypatch):
    monkeypatch.setattr(Streamed, "rejoined", lambda self: self)
    with pytest.raises(DataError, match=r"cov needs all 6 channels at once.* into an array"):
        og.summarize(lambda: iter([CUBE]), per=0, cov=True, memory="1MiB")
