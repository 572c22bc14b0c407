"""Large files at a URL: the same results as on disk, from few requests and few spare bytes."""

import threading
import tracemalloc
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

import av
import fsspec
import h5py
import nibabel
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import soundfile
import tifffile
import torch
import zarr
from file_checks import noise, same
from hypothesis import given, settings
from hypothesis import strategies as st

import ogive as og
from ogive.core.errors import BadFileError, StorageError
from ogive.sources.dataset import catalog_of
from ogive.sources.ranges import joined
from ogive.sources.remote.stream import RemoteStream
from ogive.sources.sample import slabs_of

KB, MB = 1 << 10, 1 << 20
VALUES = noise((1024, 1024), "float32")
TENSORS = {f"t{i}": part for i, part in enumerate(np.split(VALUES, 4))}
TABLE = pa.table({f"t{i}": part.ravel() for i, part in enumerate(TENSORS.values())})
SOUND = VALUES.reshape(-1, 2) / 8


def hdf5(path, **options):
    with h5py.File(path, "w") as file:
        for name, values in TENSORS.items():
            file.create_dataset(name, data=values, **options)


def zarr_group(path, **options):
    group = zarr.create_group(path)
    for name, values in TENSORS.items():
        group.create_array(name, data=values, **options)


def pytorch(path, **options):
    torch.save({name: torch.tensor(x) for name, x in TENSORS.items()}, path, **options)


def nifti(path):
    nibabel.save(nibabel.Nifti1Image(VALUES.reshape(64, 128, 128), np.eye(4)), path)


def sharded(path):
    path.mkdir()
    names = {name: f"model-{i // 2}.safetensors" for i, name in enumerate(TENSORS)}
    for shard in set(names.values()):
        own = {name: x for name, x in TENSORS.items() if names[name] == shard}
        safetensors.numpy.save_file(own, path / shard)
    index = str({"weight_map": names}).replace("'", '"')
    (path / "model.safetensors.index.json").write_text(index)


def video(path):
    with av.open(path, "w") as file:
        stream = file.add_stream("mjpeg", 25, width=128, height=128, pix_fmt="yuvj420p")
        stream.options = {"qmax": "2"}
        for pixels in noise((100, 128, 128, 3)):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        file.mux(stream.encode())


WRITERS = {
    "a.npy": lambda path: np.save(path, VALUES),
    "stored.npz": lambda path: np.savez(path, **TENSORS),
    "deflated.npz": lambda path: np.savez_compressed(path, **TENSORS),
    "plain.h5": hdf5,
    "chunked.h5": partial(hdf5, chunks=(64, 128), compression="lzf"),
    "chunked.zarr": partial(zarr_group, chunks=(128, 512)),
    "shards.zarr": partial(zarr_group, chunks=(128, 512), shards=(256, 1024)),
    "a.safetensors": lambda path: safetensors.numpy.save_file(TENSORS, path),
    "sharded": sharded,
    "zipped.pt": pytorch,
    "legacy.pt": partial(pytorch, _use_new_zipfile_serialization=False),
    "a.nii": nifti,
    "a.nii.gz": nifti,
    "strips.tif": lambda path: tifffile.imwrite(path, VALUES, rowsperstrip=4),
    "tiles.tif": lambda path: tifffile.imwrite(path, VALUES, tile=(64, 64), compression="zstd"),
    "a.wav": lambda path: soundfile.write(path, SOUND, 16000, "DOUBLE"),
    "a.flac": lambda path: soundfile.write(path, SOUND, 16000, "PCM_24"),
    "a.mkv": video,
    "a.mov": video,
    "a.parquet": lambda path: pq.write_table(TABLE, path, 1 << 16, use_dictionary=False),
    "a.csv": lambda path: pyarrow.csv.write_csv(TABLE[: 1 << 16], path),
}
SELECTABLE = [name for name in WRITERS if not name.startswith(("a.", "strips", "tiles"))]
READS = {"a.mkv": 3.4, "a.mov": 2.4, "a.csv": 2, "a.flac": 2, "strips.tif": 2, "tiles.tif": 2}
"""Frames and rows are counted first, and the first slab of a small file is most of it."""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranges")

    def path_of(name):
        if not (folder / name).exists():
            WRITERS[name](folder / name)
        return folder / name

    return path_of


def size_of(path):
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def downloaded(s3):
    return sum(request.size for request in s3.proxy.downloads())


@pytest.mark.parametrize("name", WRITERS)
def test_a_pass_downloads_a_file_once_in_few_requests(s3, saved, name):
    path = saved(name)
    assert og.summarize(s3.upload(path)) == og.summarize(path)
    assert downloaded(s3) <= READS.get(name, 1.1) * size_of(path) + 512 * KB
    assert len(s3.proxy.downloads()) <= (32 if name in ("chunked.zarr", "a.mkv") else 16)


@pytest.mark.parametrize("name", [*SELECTABLE, "a.safetensors", "a.parquet"])
def test_one_entry_costs_little_more_than_itself(s3, saved, name):
    path = saved(name)
    found = og.summarize(og.open(s3.upload(path), select="t2"))
    assert found == og.summarize(og.open(path, select="t2"))
    assert downloaded(s3) <= MB + 600 * KB


@pytest.mark.parametrize("name", ["a.npy", "deflated.npz", "shards.zarr"])
def test_a_sample_is_loaded_as_on_disk(s3, saved, name):
    same(og.open(s3.upload(saved(name)))[-1], og.open(saved(name))[-1])


@pytest.mark.parametrize("name", ["a.npy", "a.parquet", "tiles.tif"])
def test_little_memory_gives_the_same_quantiles(s3, saved, name):
    options = {"quantiles": [0.5], "memory": "8MiB"}
    assert og.summarize(s3.upload(saved(name)), **options) == og.summarize(saved(name), **options)


def test_covariance_across_the_first_axis_reads_each_row_by_ranges(s3, tmp_path):
    np.save(path := tmp_path / "a.npy", VALUES.reshape(4, -1))
    options = {"per": 0, "cov": True, "memory": "32MiB"}
    assert og.summarize(s3.upload(path), **options) == og.summarize(path, **options)
    assert downloaded(s3) <= 1.2 * size_of(path)


def test_views_and_odd_tensors_of_a_checkpoint(s3, tmp_path):
    base = torch.arange(600.0).reshape(20, 30)
    tensors = {"a": base, "b": base.T, "c": base[::2, 1::3], "empty": torch.zeros(0)}
    tensors |= {f"bytes{n}": torch.arange(n, dtype=torch.uint8) for n in (1, 30, 31)}
    torch.save({**tensors, "sparse": torch.eye(9).to_sparse()}, path := tmp_path / "a.pt")
    dataset = og.open(s3.upload(path), select=list(tensors))
    assert list(dataset.names) == list(tensors)
    for found, tensor in zip(dataset, tensors.values(), strict=True):
        same(found, tensor.numpy())


@pytest.mark.parametrize("name", ["a.npy", "a.parquet", "chunked.h5", "a.nii.gz"])
def test_requests_overlap_even_for_one_thread(s3, saved, name):
    dataset = og.open(s3.upload(saved(name)))
    s3.proxy.reset()
    s3.proxy.delay = 0.05
    og.summarize(dataset, threads=1, memory="16MiB")
    assert s3.proxy.most_active >= 3


def test_reading_ahead_stays_within_memory(tmp_path):
    np.save(path := tmp_path / "a.npy", np.tile(VALUES, (16, 1)))
    url = f"memory://{tmp_path.name}/a.npy"
    fsspec.filesystem("memory").pipe(url, path.read_bytes())
    expected = og.summarize(path, memory="16MiB")
    dataset = og.open(url)
    tracemalloc.start()
    try:
        assert og.summarize(dataset, memory="16MiB") == expected
        assert tracemalloc.get_traced_memory()[1] < 16 * MB
    finally:
        tracemalloc.stop()
        fsspec.filesystem("memory").rm(url)


FAULTY = ["a.npy", "chunked.h5", "chunked.zarr", "a.parquet", "a.wav", "a.mkv", "zipped.pt"]


@pytest.mark.filterwarnings("error")  # An exception in a library's callback would be a warning.
@pytest.mark.parametrize(("name", "fault"), list(zip(FAULTY, cycle(["short", 403]))))
def test_a_failed_range_names_the_object(s3, saved, capfd, name, fault):
    dataset = og.open(url := s3.upload(saved(name)), on_error="skip")
    s3.proxy.fail(fault, "/c/" if name.endswith(".zarr") else name, after=1)
    with pytest.raises(StorageError, match=url):
        og.summarize(dataset, memory="16MiB")
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", ["chunked.h5", "a.parquet", "a.mkv", "zipped.pt", "tiles.tif"])
def test_a_failure_in_a_header_is_not_taken_for_damage(s3, saved, name):
    s3.proxy.fail(403, name, after=1)
    with pytest.raises(StorageError, match="access was refused"):
        og.summarize(og.open(s3.upload(saved(name)), on_error="skip"))


@pytest.mark.parametrize("fault", ["drop", "cut"])
def test_a_broken_connection_is_retried(s3, saved, fault):
    dataset = og.open(s3.upload(saved("a.npy")))
    s3.proxy.fail(fault, "a.npy", times=2)
    assert og.summarize(dataset) == og.summarize(saved("a.npy"))


def test_a_dataset_can_be_read_once_the_server_has_recovered(s3, saved):
    dataset, expected = og.open(s3.upload(saved("a.npy"))), og.summarize(saved("a.npy"))
    s3.proxy.fail(503, "a.npy")
    with pytest.raises(StorageError, match=r"a\.npy"):
        og.summarize(dataset)
    s3.proxy.reset()
    assert og.summarize(dataset) == expected


@pytest.mark.parametrize(
    ("name", "web"), [("a.npy", True), ("chunked.h5", False), ("a.parquet", False)]
)
def test_an_object_that_changes_between_passes_is_refused(s3, saved, name, web):
    url = s3.upload(saved(name))
    dataset = og.open(s3.web(name) if web else url)
    og.summarize(dataset)
    data = bytearray(saved(name).read_bytes())
    data[MB] ^= 1
    s3.put(name, data)
    with pytest.raises(StorageError, match=f"{name}: it has changed"):
        og.summarize(dataset)


def test_an_object_that_changes_within_a_pass_is_refused(s3, saved):
    slabs = slabs_of(catalog_of(og.open(s3.upload(saved("a.npy")))).samples[0], MB)
    next(slabs)
    s3.put("a.npy", saved("a.npy").read_bytes()[:-1] + b"\0")
    with pytest.raises(StorageError, match="it has changed"):
        next(slabs)


def test_the_sidecars_of_a_tiff_are_looked_for_once(s3, saved):
    dataset = og.open(s3.upload(saved("tiles.tif")))
    og.summarize(dataset)
    s3.proxy.reset()
    og.summarize(dataset)
    assert s3.proxy.requests == s3.proxy.downloads()


def test_a_zarr_chunk_that_is_deleted_does_not_become_the_fill_value(s3, saved):
    dataset = og.open(s3.upload(saved("chunked.zarr")))
    og.summarize(dataset)
    s3.delete("chunked.zarr/t2/c/1/1")
    with pytest.raises(BadFileError, match="has changed"):
        og.summarize(dataset)


@pytest.mark.parametrize("name", ["a.npy", "a.parquet"])
def test_a_server_that_ignores_range_gives_the_right_answer(saved, monkeypatch, name):
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *args):
            pass

    path = saved(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=path.parent)) as server:
        server.handle_error = lambda *args: None  # The client hangs up once it has its range.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        try:
            assert og.summarize(url, memory="32MiB") == og.summarize(path, memory="32MiB")
            monkeypatch.setattr("ogive.sources.remote.drivers._MOST_WITHOUT_RANGES", MB)
            with pytest.raises(StorageError, match="cannot send parts"):
                og.summarize(url)
        finally:
            server.shutdown()


DATA = VALUES.tobytes()[:MB]
PLACES = st.integers(0, len(DATA) + 9)
RANGES = st.lists(st.tuples(PLACES, PLACES), max_size=5)
COUNTS = st.integers(0, 300) | st.integers(0, MB // 2)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.none() | PLACES, COUNTS, st.none() | RANGES)), PLACES, st.booleans())
def test_a_stream_reads_the_same_bytes_whatever_it_expects(steps, head, into):
    def fetch(start, stop):
        assert 0 <= start < stop <= len(DATA)
        return [DATA[at : min(at + 50_000, stop)] for at in range(start, stop, 50_000)]

    with RemoteStream(fetch, len(DATA), DATA[: head // 8]) as stream:
        for place, count, ranges in steps:
            if ranges is not None:
                stream.expect(ranges, 200_000)
            at, buffer = stream.tell() if place is None else stream.seek(place), bytearray(count)
            found = buffer[: stream.readinto(buffer)] if into else stream.read(count)
            assert found == DATA[at : at + count]
            assert stream.tell() == at + len(found)


@given(RANGES, st.integers(1000, MB))
def test_joined_ranges_cover_the_given_ones(ranges, most):
    covered = np.zeros(len(DATA) + 9, bool)
    for start, stop in joined(ranges, most):
        assert 0 < stop - start <= 1.25 * most
        covered[start:stop] = True
    assert all(covered[start:stop].all() for start, stop in ranges)
