"""Many small remote files: few requests, which overlap, wherever an input path goes."""

import multiprocessing
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from object_store import npy

import ogive as og
from ogive import fn
from ogive.core.errors import StorageError


def downloads(s3):
    return Counter(x.path for x in s3.proxy.downloads())


@pytest.mark.parametrize("each", [False, True])
def test_images_take_one_request_each_and_overlap(s3, photos, each):
    url, s3.proxy.delay = s3.upload(photos), 0.03
    options = {"per": "C", "quantiles": [0.5], "each": each}
    assert og.summarize(url, threads=1, **options) == og.summarize(photos, threads=3, **options)
    assert list(downloads(s3).values()) == [1] * 23
    assert len(s3.proxy.requests) <= 23 + 4
    assert s3.proxy.most_active > 2


def test_headers_overlap(s3):
    urls = [s3.put(f"{i:02}.npy", npy([i])) for i in range(12)]
    for given in s3.url, urls:
        s3.proxy.reset()
        s3.proxy.delay = 0.03
        assert len(og.open(given)) == 12
        assert list(downloads(s3).values()) == [1] * 12
        assert s3.proxy.most_active > 2


def test_partners_take_one_request_each_and_get_the_storage_options(s3):
    values = np.random.default_rng(0).normal(size=(8, 50))
    for i, row in enumerate(values):
        s3.put(f"data/{i}.npy", npy(row))
        s3.put(f"masks/{i}.npy", npy(row > 0))
    options = {"config_kwargs": {"user_agent_extra": "mine"}}
    data = og.open(f"{s3.url}/data", storage_options=options)
    s3.proxy.reset()
    stats = og.summarize(data, where=f"{s3.url}/masks")
    assert stats.mean == pytest.approx(values[values > 0].mean())
    assert downloads(s3)[f"/{s3.name}/data/5.npy"] == 1
    assert downloads(s3)[f"/{s3.name}/masks/5.npy"] <= 2  # One may be for its header.
    assert all("mine" in headers["User-Agent"] for headers in s3.proxy.headers)


def test_downloads_stay_within_memory(s3):
    for i in range(40):
        s3.put(f"{i:02}.npy", npy(np.full(150_000, i, np.uint8)))
    data = og.open(s3.url)
    s3.proxy.reset()
    s3.proxy.delay = 0.02
    assert og.summarize(data, memory="4MiB", threads=1).mean == 19.5
    assert 1 < s3.proxy.most_active <= 14  # A quarter of the memory holds 7 files of two requests.


def _mean(data, results):
    results.put(float(og.summarize(data).mean))


def test_a_dataset_survives_pickling_and_a_fork(s3, photos):
    data, expected = og.open(s3.upload(photos)), float(og.summarize(photos).mean)
    assert og.summarize(pickle.loads(pickle.dumps(data))).mean == expected
    s3.proxy.delay = 0.05
    next(under_way := iter(data))
    context = multiprocessing.get_context("fork")
    child = context.Process(target=_mean, args=(data, results := context.Queue()), daemon=True)
    child.start()
    assert results.get(timeout=60) == expected
    assert len(list(under_way)) == 22


def test_dask_workers_read_the_versions_that_were_listed(s3, photos):
    from distributed import Client

    data = og.open(s3.upload(photos))
    address = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, **address) as client:
        s3.proxy.reset()
        assert og.summarize(data, client=client).mean == og.summarize(photos).mean
        assert len(s3.proxy.requests) == 23 + 1
        s3.upload(photos / "class 0" / "é00.png", "photos/class 2/é05.png")
        with pytest.raises(StorageError, match=r"é05\.png: it has changed"):
            og.summarize(data, client=client)


def epoch(**arguments):
    pipeline = og.pipeline_def(lambda: tuple(fn.readers.file(**arguments)))(batch_size=2)
    return [(x.tobytes(), int(y[0])) for batch in pipeline for x, y in zip(*batch, strict=True)]


def test_the_file_reader(s3, photos):
    url, s3.proxy.delay = s3.upload(photos), 0.02
    shuffled = {"random_shuffle": True, "seed": 1}
    assert epoch(file_root=url, **shuffled) == epoch(file_root=photos, **shuffled)
    assert len(downloads(s3)) == 23
    assert s3.proxy.most_active > 4
    s3.proxy.delay = 0
    names = ["class 1/é01.JPG", "class 0/é00.png"]
    expected = epoch(file_root=photos, files=names)
    assert epoch(file_root=url, files=names) == expected
    assert epoch(files=[f"{url}/{names[0]}", photos / names[1]]) == expected
    listing = s3.put("photos/list.txt", f"{names[0]} 0\n{url}/{names[1]} 1".encode())
    assert epoch(file_list=listing) == expected
    (photos / "urls.txt").write_text("\n".join(f"{url}/{name}" for name in names), "utf-8")
    assert epoch(file_list=photos / "urls.txt") == expected


def test_the_dali_layer(s3, photos):
    from ogive.compat import dali

    def first_batch(root):
        pipeline = dali.pipeline_def(lambda: dali.fn.readers.file(file_root=root)[0])
        built = pipeline(batch_size=3, num_threads=1, device_id=None)
        return [np.array(x).tobytes() for x in built.run()[0]]

    assert first_batch(s3.upload(photos)) == first_batch(str(photos))


def test_stats_load_from_a_url_but_are_not_saved_to_one(s3, tmp_path):
    (stats := og.summarize([1, 2])).save(tmp_path / "a.json")
    assert og.Stats.load(s3.upload(tmp_path / "a.json")) == stats
    with pytest.raises(FileNotFoundError, match=r"b\.json"):
        og.Stats.load(f"{s3.url}/b.json")
    with pytest.raises(ValueError, match="cannot write to a URL"):
        stats.save(f"{s3.url}/b.json")


def test_local_paths_import_no_fsspec(photos):
    code = "import ogive, sys; ogive.open(sys.argv[1])[0]; assert 'fsspec' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code, photos.as_uri()]).returncode == 0
