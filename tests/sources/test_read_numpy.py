""".npy and .npz."""

import io
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from file_checks import LFS_POINTER, assembled, noise, refused, same, sample_of, written

import ogive as og
from ogive.core.errors import ArgumentError, BadFileError

SAVERS = {"a.npy": np.save, "a.npz": np.savez, "z.npz": np.savez_compressed}


@pytest.fixture(params=SAVERS)
def save(request, tmp_path):
    def save(values):
        SAVERS[request.param](tmp_path / request.param, values)
        return tmp_path / request.param

    return save


def header(shape):
    stream = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["bool", "i1", ">u2", ">i4", "u8", "f2", ">f4", "f8"])
def test_values_whole_and_in_parts(save, dtype, order):
    values = np.asarray(noise((3, 5, 7), dtype), order=order)
    path = save(values)
    dataset, sample = og.open(path), sample_of(path)
    same(dataset[0], values)
    assert dataset[0].flags.c_contiguous
    assert dataset.layout is None
    assert (sample.shape, sample.dtype.name) == (values.shape, values.dtype.name)
    for limit in (16, 100, 1 << 20):
        same(assembled(sample, limit), values)


def test_scalars_and_empty_arrays(save):
    path = save(np.uint8(51))
    same(og.open(path)[0], np.uint8(51))
    same(assembled(sample_of(path), 64), np.uint8(51))
    assert isinstance(og.open(path, unit=True)[0], np.ndarray)
    path = save(np.zeros((3, 0), "f4"))
    same(og.open(path)[0], np.zeros((3, 0), "f4"))
    assert not [slab for part in sample_of(path).parts(64) for slab in part.read()]


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions(tmp_path, version):
    with open(tmp_path / "a.npy", "wb") as stream:
        np.lib.format.write_array(stream, np.arange(3), version)
    same(og.open(tmp_path)[0], np.arange(3))


def test_parts_share_no_buffer_while_in_use(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(64_000))
    parts = list(sample_of(tmp_path).parts(8000))
    list(parts[0].read())
    first, second = parts[0].read(), parts[1].read()
    assert [slab.values[0] for slab in (next(first), next(second))] == [0, 1000]
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda part: sum(slab.values.sum() for slab in part.read()), parts)
    assert sum(sums) == np.arange(64_000).sum()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_objects_are_never_unpickled(save, tmp_path):
    path = save(np.array([Trap(str(tmp_path / "sprung"))]))
    refused(path, "Python objects")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("dtype", "word"), [("c8", "complex"), ("U2", "text"), ("i4,f4", "records"), ("M8[s]", "dates")]
)
def test_other_dtypes_are_named(save, dtype, word):
    with pytest.raises(TypeError, match=word):
        og.open(save(np.zeros(2, dtype)))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (header((10**15,)) + bytes(8), "claims 4,000,000,000,000,000 bytes"),
        (header((-1, -2)) + bytes(8), "impossible shape"),
        (header((2,))[:40], "truncated"),
        (header((2,)).replace(b"shape", b"shap!") + bytes(8), r"damaged \(its header"),
        (header((2,)).replace(b"<f4", b"<f1") + bytes(8), "a type that NumPy lacks"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "truncated"),
        (b"", "empty"),
        (LFS_POINTER, "git lfs pull"),
    ],
    ids=range(8),
)
def test_a_bad_header(tmp_path, data, reason):
    refused(written(tmp_path / "a.npy", data), reason)


def test_a_cut_file(save):
    path = save(noise(1000))
    refused(written(path, path.read_bytes()[:600]), "truncated")


def test_a_file_that_changes_after_listing(save):
    dataset = og.open(save(np.ones(100, "f4")))
    save(np.ones(50, "i4"))
    with pytest.raises(BadFileError, match="changed"):
        dataset[0]


def test_arrays_appended_to_a_npy_are_noted(tmp_path, caplog):
    written(tmp_path / "a.npy", 2 * (header((2,)) + bytes(8)))
    assert len(og.open(tmp_path)) == 1
    assert "after its first array" in caplog.text


@pytest.mark.parametrize("saver", [np.savez, np.savez_compressed])
def test_a_flipped_bit_in_an_archive(tmp_path, saver):
    saver(tmp_path / "a.npz", noise(100_000))
    data = bytearray((tmp_path / "a.npz").read_bytes())
    data[70_000] ^= 1
    refused(written(tmp_path / "a.npz", data), r"damaged \(its contents do not match")


def test_an_archive_that_another_program_packed(tmp_path, caplog):
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header((2,)) + bytes(8))
        archive.writestr("y", header((2,)) + bytes(8))
        archive.writestr("__MACOSX/._x.npy", b"\0\5\26\7")
    assert og.open(path).names == ("x", "y")
    assert not caplog.messages
    for field, value, what in ("compress_type", 9, "method 9"), ("flag_bits", 1, "encrypted"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("x.npy", header((2,)) + bytes(8))
            setattr(archive.getinfo("x.npy"), field, value)
        refused(path, f"valid, but .*{what}")


def test_a_member_that_claims_too_much(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", header((10**12,)))
    refused(tmp_path / "a.npz", "claims")
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", header((10**12,)))
        archive.getinfo("x.npy").file_size = 10**13
    refused(tmp_path / "a.npz", "claims")


def test_keys_are_selected_and_qualified(tmp_path, caplog):
    path = tmp_path / "a.npz"
    np.savez(path, x=[1], label=["cat"], **{"y[0]": [2]})
    assert og.open(path).names == ("x", "y[0]")
    assert "label" in caplog.text
    assert og.open(path, select="y[0]").names == og.open(path, exclude="x").names == ("y[0]",)
    with pytest.raises(TypeError, match="'label' holds text"):
        og.open(path, select="l*")
    with pytest.raises(ArgumentError, match=r"'z\*' matches nothing; names are x, label"):
        og.open(path, select=["x", "z*"])
    np.savez(tmp_path / "b.npz", x=[3])
    assert og.open(tmp_path, select="x").names == ("a.npz:x", "b.npz:x")
    assert og.open(tmp_path, select="b.npz:*").names == ("b.npz:x",)
