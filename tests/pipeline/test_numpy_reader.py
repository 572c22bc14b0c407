"""`readers.numpy` and `decoders.numpy`, against `np.load` and NumPy's slices."""

import os
import tarfile
import tracemalloc
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest

import ogive as og
from ogive import fn
from ogive.compat import dali
from ogive.core.errors import BadFileError, DTypeError

FORMS = {
    "plain": lambda x: x,
    "fortran": np.asfortranarray,
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "both": lambda x: np.asfortranarray(x.astype(x.dtype.newbyteorder())),
}
linux_only = pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="it reads /proc")


def saved(folder, arrays):
    paths = [folder / f"{i:03}.npy" for i in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    return paths


def encoded(array, **options):
    np.lib.format.write_array(file := BytesIO(), array, **options)
    return file.getvalue()


def read(size, **arguments):
    return og.pipeline_def(lambda: fn.readers.numpy(**arguments), batch_size=size)().run()[0]


def assert_same(batch, arrays):
    for found, expected in zip(batch, arrays, strict=True):
        native = np.asarray(expected, expected.dtype.newbyteorder("="))
        np.testing.assert_array_equal(found, native, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "i2", "f4"])
@pytest.mark.parametrize("dont_use_mmap", [False, True])
def test_whole_arrays(tmp_path, dtype, dont_use_mmap):
    rng = np.random.default_rng(0)
    shapes = (3, 5), (0, 4), (300, 230)
    arrays = [f(rng.integers(0, 3, x).astype(dtype)) for x in shapes for f in FORMS.values()]
    paths = saved(tmp_path, arrays)
    assert_same(read(12, files=paths, dont_use_mmap=dont_use_mmap), arrays)
    assert_same(read(10, files=paths[:10], dont_use_mmap=dont_use_mmap), arrays[:10])


@pytest.mark.parametrize(
    "sizes", [[0, 3, 500, 3], [0, 0], [3, 20_000, 600_000], [3, 16_352, 16_353]]
)
@pytest.mark.parametrize("form", FORMS)
def test_files_of_mixed_sizes(tmp_path, sizes, form):
    arrays = [FORMS[form](np.arange(size, dtype="i4").reshape(-1, 2 - size % 2)) for size in sizes]
    assert_same(read(4, files=saved(tmp_path, arrays)), arrays)


@linux_only
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.npy")
    with pytest.raises(BadFileError, match="not a regular file"):
        read(1, file_root=tmp_path)


def test_scalars(tmp_path):
    arrays = [np.array(1.5), np.array(2.5, ">f8")]
    assert_same(read(2, files=saved(tmp_path, arrays)), arrays)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dont_use_mmap", [False, True])
@pytest.mark.parametrize("policy", ["pad", "trim_to_shape"])
def test_a_region_for_each_sample(tmp_path, form, dont_use_mmap, policy):
    rng = np.random.default_rng(1)
    shapes = np.array([(4, 5, 6), (30, 31, 32), (3, 9, 2500), (2500, 3, 9)] * 4)
    arrays = [FORMS[form](rng.random(shape, "f4")) for shape in shapes]
    low, high = np.sort(rng.integers(-2, shapes + 3, (2, *shapes.shape)), axis=0)
    paths = saved(tmp_path, arrays)

    def graph():
        start, end = fn.external_source([(low, high)], num_outputs=2)
        region = {"roi_start": start, "roi_end": end, "out_of_bounds_policy": policy}
        return fn.readers.numpy(files=paths, fill_value=7, dont_use_mmap=dont_use_mmap, **region)

    if policy == "pad":
        whole, ends = [np.pad(x, 2, constant_values=7) for x in arrays], (low + 2, high + 2)
    else:
        whole, ends = arrays, (low.clip(0), high.clip(0))
    expected = [x[tuple(map(slice, a, b))] for x, a, b in zip(whole, *ends, strict=True)]
    assert_same(og.pipeline_def(graph, batch_size=16)().run()[0], expected)


@pytest.mark.parametrize(
    ("region", "index"),
    [
        ({"roi_start": 1}, np.s_[1:, 1:]),
        ({"roi_shape": [2, 3], "roi_axes": [-1, 0]}, np.s_[:3, :2]),
        ({"rel_roi_start": [0.25], "rel_roi_shape": [0.25], "roi_axes": [1]}, np.s_[:, 3:5]),
        ({"rel_roi_start": [0.5, 0.29], "rel_roi_end": [1, 0.78]}, np.s_[2:, 3:8]),
        ({"roi_start": [0, 2], "rel_roi_shape": [1, 0.37]}, np.s_[:, 2:6]),
        ({"out_of_bounds_policy": "pad"}, np.s_[:]),
    ],
)
def test_the_ways_to_give_a_region(tmp_path, region, index):
    array = np.arange(40).reshape(4, 10)
    assert_same(read(1, files=saved(tmp_path, [array]), **region), [array[index]])


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ({"roi_end": [5, 5]}, r"sample 0 \(.*000.npy\).*does not fit shape \(4, 10\)"),
        ({"roi_start": [3, 3], "roi_end": [2, 2]}, "before its start"),
        ({"roi_start": [1, 1, 1]}, "roi_start must hold 1 or 2 numbers"),
        ({"roi_end": 1, "roi_shape": 1}, "not both"),
        ({"roi_start": 1, "roi_axes": [2]}, "out of range"),
        ({"rel_roi_end": np.nan}, "finite"),
        ({"roi_shape": 10**9, "out_of_bounds_policy": "pad"}, "past the limit"),
        ({"out_of_bounds_policy": "wrap"}, "trim_to_shape"),
        ({"roi_strat": 1}, "did you mean 'roi_start'"),
    ],
)
def test_a_bad_region(tmp_path, region, message):
    with pytest.raises(og.OgiveError, match=f"readers.numpy.*{message}"):
        read(1, files=saved(tmp_path, [np.zeros((4, 10))]), **region)


def test_a_dali_program_draws_its_regions(tmp_path):
    paths = list(map(str, saved(tmp_path, [np.arange(100), np.arange(100, 200)])))

    @dali.pipeline_def(batch_size=3, num_threads=1, device_id=None)
    def pipe():
        start = dali.fn.random.uniform(range=[0, 90], shape=[1], dtype=dali.types.INT32)
        return dali.fn.readers.numpy(files=paths, roi_start=start, roi_shape=4.0, name="R"), start

    regions, starts = (pipeline := pipe()).run()
    expected = starts.as_array() + np.arange(4) + [[0], [100], [0]]
    np.testing.assert_array_equal(regions.as_array(), expected)
    assert pipeline.epoch_size("R") == 2


def test_finding_the_files(tmp_path):
    names = ["z.npy", "a/U.npy", "a/w.npy", "b/y.npy", "b/c/deep.npy", "Q.NPY", "a/._w.npy"]
    root = tmp_path / "data"
    for i, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encoded(np.array(i)))
    (root / "list.txt").write_bytes(b"b/y.npy\r\n\r\nz.npy")
    with tarfile.open(tmp_path / "data.tar", "w") as archive:
        for name in names:
            archive.add(root / name, name)
    assert read(9, file_root=root).numpy().tolist() == [0, 1, 2, 3]
    assert read(9, file_root=tmp_path / "data.tar").numpy().tolist() == [0, 1, 2, 3]
    assert read(9, file_root=root, file_filter="*.NPY").numpy().tolist() == [5]
    assert read(9, file_list=root / "list.txt").numpy().tolist() == [3, 0]
    assert read(9, file_root=root, files=names[4]).numpy().tolist() == [4]
    for nothing in {"file_root": root, "file_filter": "*.x"}, {"file_root": root / "z.npy"}:
        with pytest.raises(FileNotFoundError, match=r"No files found|must be a folder"):
            read(1, **nothing)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (encoded(np.zeros(50_000))[:-1], "truncated"),
        (encoded(np.zeros(5))[:-1], "truncated"),
        (encoded(np.zeros(5))[:40], "truncated"),
        (encoded(np.array([{}])), "never unpickled"),
        (encoded(np.zeros(2, complex)), "complex"),
        (b"", "empty"),
        (b"PK\3\4", "not a .npy file"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_named_and_can_be_skipped(tmp_path, content, reason):
    paths = saved(tmp_path, [np.ones(2)] * 3)
    paths[1].write_bytes(content)
    with pytest.raises(BadFileError, match=f"001.npy.*{reason}"):
        read(3, files=paths)
    with pytest.raises(BadFileError, match=reason):
        fn.decoders.numpy(content)
    define = og.pipeline_def(lambda: fn.readers.numpy(files=paths, roi_start=1), batch_size=3)
    assert define(on_error="skip").run()[0].shapes == [(1,), (1,)]


@pytest.mark.parametrize("other", [np.zeros(2, "f4"), np.zeros((2, 2))])
def test_files_that_make_no_batch(tmp_path, other):
    with pytest.raises(og.OgiveError, match=r"001\.npy.* but .*000\.npy"):
        read(2, files=saved(tmp_path, [np.zeros(2), other]))


@pytest.mark.parametrize("way", ["crop", "region", "region without a map"])
def test_a_patch_of_an_array_that_is_larger_than_memory(tmp_path, way):
    path = tmp_path / "sparse.npy"
    volume = np.lib.format.open_memmap(path, "w+", "u1", (8192, 8192, 8192))
    volume[5000:5002, 100:103, 7000:7004] = patch = np.arange(24, dtype="u1").reshape(2, 3, 4)
    del volume
    start, shape = [5000, 100, 7000], patch.shape

    def graph():
        if way == "crop":
            whole = fn.readers.numpy(files=[path])
            return fn.slice(whole, start=start, shape=shape, axes=[0, 1, 2])
        region = {"roi_start": start, "roi_shape": shape, "dont_use_mmap": way != "region"}
        return fn.readers.numpy(files=[path], **region)

    tracemalloc.start()
    try:
        assert_same(og.pipeline_def(graph, batch_size=1)().run()[0], [patch])
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()
        path.unlink()


@linux_only
def test_nothing_refers_to_a_file_after_its_batch(tmp_path):
    paths, seen = saved(tmp_path, [np.full(300_000, i, "f8") for i in range(4)]), []

    def graph():
        x = fn.readers.numpy(files=paths)
        kept = fn.python_function(x, function=lambda sample: seen.append(sample) or sample)
        return x, fn.reshape(x, shape=[100, -1]), x[5:], kept

    pipeline = og.pipeline_def(graph, batch_size=2, prefetch=0)()
    batches = list(pipeline)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    for path in paths:
        path.write_bytes(b"")
    assert [x.numpy().max() for x in batches[1]] == [3] * 4
    assert sorted(x.max() for x in seen) == [0, 1, 2, 3]
    with pytest.raises(BadFileError, match="empty"):
        list(pipeline)


def test_a_region_at_a_url_is_downloaded_without_the_rest(tmp_path, s3):
    array = np.random.default_rng(0).random((64, 128, 128), "f4")
    saved(tmp_path, [array, array[:4, :3, :5]])
    url = s3.upload(tmp_path, "volumes")
    assert_same(read(2, file_root=url), [array, array[:4, :3, :5]])
    s3.proxy.reset()
    found = read(1, files=[f"{url}/000.npy"], roi_start=[30, 8, 9], roi_shape=[4, 16, 16])
    assert_same(found, [array[30:34, 8:24, 9:25]])
    assert sum(x.size for x in s3.proxy.downloads()) < array.nbytes / 10


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_decoding(version):
    arrays = [form(np.arange(24, dtype="i4").reshape(2, 3, 4)) for form in FORMS.values()]
    # The values of the last file lie at an odd address.
    files = [np.frombuffer(b"?" + encoded(x, version=version), "u1")[1:] for x in arrays]
    files = [x.copy() for x in files] + files[:1]
    decoded = fn.decoders.numpy(og.Batch(files))
    assert_same(decoded, arrays + arrays[:1])
    assert not any(np.shares_memory(x, file) for x, file in zip(decoded, files, strict=True))


def test_decoding_files_of_several_dtypes():
    arrays = np.array([-3.5, 2.5, 300.7], "f4"), np.array([2**40, 7], ">i8")
    files = og.Batch([np.frombuffer(encoded(x), "u1") for x in arrays])
    assert [x.tolist() for x in fn.decoders.numpy(files, dtype="u1")] == [[0, 3, 255], [255, 7]]
    with pytest.raises(DTypeError, match="pass dtype"):
        fn.decoders.numpy(files)


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r"), ("utf-16", "\r\n")])
def test_a_file_list_from_any_editor(tmp_path, encoding, end):
    np.save(tmp_path / "é b.npy", 7)
    (tmp_path / "list.txt").write_bytes((f"é b.npy{end}" * 2).encode(encoding))
    assert read(9, file_list=tmp_path / "list.txt").numpy().tolist() == [7, 7]
