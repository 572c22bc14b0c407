"""Dask arrays, and files on a cluster: two worker processes on loopback, shared by every test."""

import itertools
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import ogive as og
from ogive.cli import scheduler
from ogive.cli.app import run
from ogive.executors import threads
from ogive.inputs import files
from ogive.inputs.dask.files import ClusterFiles

Q = [0.01, 0.5, 0.99]


def local_cluster(workers, **options):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=None,
        **options,
    )


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    # A stolen task takes its inputs along, which would make the bytes sent a matter of luck.
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        local_cluster(2, local_directory=tmp_path_factory.mktemp("workers")) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "cluster"])
def either(request):
    return request.getfixturevalue("client") if request.param == "cluster" else None


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "f4")


def saved(folder, arrays):
    folder.mkdir(exist_ok=True)
    for i, array in enumerate(arrays):
        np.save(folder / f"{i:03}.npy", array)
    return folder


def check(data, x, reduced=None, **options):
    """Compare with NumPy on `x`, in which NaN stands for all that is left out."""
    stats = og.summarize(data, quantiles=Q, method="lower", **options)
    assert_array_equal(stats.quantiles, np.nanquantile(x, Q, reduced, method="lower"))
    assert_array_equal(stats.count, np.sum(x == x, reduced))
    assert_array_equal([stats.min, stats.max], [np.nanmin(x, reduced), np.nanmax(x, reduced)])
    assert_allclose(stats.mean, np.nanmean(x.astype("f8"), reduced), rtol=1e-12, atol=1e-12)
    assert_allclose(stats.std, np.nanstd(x.astype("f8"), reduced), rtol=1e-12)
    return stats


def until(condition):
    for _ in range(1500):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("it never happened")


def test_ordered_chunks():
    assert og.median(da.arange(12, chunks=2, dtype="f4")) == 5.5
    quartiles = og.quantile(da.arange(1, 101, chunks=10, dtype="f4"), [0.25, 0.5, 0.75])
    assert quartiles.tolist() == [25.75, 50.5, 75.25]


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2), ()])
def test_axes_of_uneven_chunks(axis, either):
    x = noise(7, 6, 40)
    x[2, 3, 4] = np.nan if axis != () else 0
    chunks = (3, 0, 4), (6,), (25, 15)
    check(da.from_array(x, chunks), x, axis, axis=axis, client=either)


def test_long_slices_and_groups_that_cut_chunks(either):
    x = noise(3, 400_000)
    check(da.from_array(x, (2, 70_000)), x, 1, per="C", layout="Ct", client=either)
    check(da.from_array(x, (2, 150_000)), x, 1, per=0, memory="1MiB", client=either)
    x = noise(500, 9, 40)
    median = og.median(
        da.from_array(x, (300, 5, 30)), 0, memory="1MiB", keepdims=True, client=either
    )
    assert_allclose(median, np.median(x, 0, keepdims=True), rtol=1e-6, atol=1e-9, strict=True)


def test_what_is_left_out(either):
    x = noise(40, 6)
    x[::7], rows, some = -9999, np.arange(40)[:, None] % 3 > 0, noise(40, 6, seed=1) > -1
    data = da.from_array(x, (16, 4))
    for where in rows, some, da.from_array(some, 11), da.from_array(rows, 7), True:
        kept = np.where(np.asarray(where) & (x != -9999), abs(x), np.nan)
        check(data, kept, 0, per=1, where=where, nodata=-9999, abs=True, client=either)
    check(da.ma.masked_array(data, ~some), np.where(some, x, np.nan), client=either)
    check(data[data > 0], x[x > 0], client=either)


@pytest.mark.parametrize("axis", [0, (0, 1)])
def test_weights_and_groups(axis, either):
    x, rng = noise(200, 30, 4), np.random.default_rng(1)
    weights, by = rng.integers(0, 4, x.shape), rng.choice(["a", "b", "c"], (200, 1, 1))
    options = {"axis": axis, "quantiles": Q, "method": "inverted_cdf"}
    expected = og.summarize(x, weights=weights, by=by, **options)
    lazy = {"weights": da.from_array(weights, (70, 30, 3)), "by": da.from_array(by, 120)}
    for data, given in (da.from_array(x, (200, 16, 4)), lazy), (x, lazy | {"by": by}):
        stats = og.summarize(data, **given, **options, client=either)
        assert stats.groups == ("a", "b", "c")
        assert_array_equal(stats.weight, expected.weight)
        assert_array_equal(stats.quantiles, expected.quantiles)
        assert_allclose(stats.mean, expected.mean, atol=1e-13)


def test_bytes_with_a_histogram(either):
    x = np.random.default_rng(0).integers(0, 256, (900, 3), "u1")
    stats = check(da.from_array(x, (200, 2)), x, 0, per=1, histogram=True, client=either)
    for counts, edges, column in zip(*stats.histogram, x.T, strict=True):
        assert_array_equal(counts, np.histogram(column, edges)[0])


def test_nothing_to_count():
    assert np.isnan(og.median(da.zeros((0,), dtype="f4")))
    assert og.median(da.zeros((4, 0), dtype="f4", chunks=2), axis=0).shape == (0,)
    assert np.isnan(og.median(da.zeros((4, 0), dtype="f4", chunks=2), axis=1)).all()
    assert og.median(da.from_array(np.array(3, "f4"))) == 3


def test_each_chunk_is_computed_once_a_pass():
    calls = []

    def counted(chunk):
        calls.append(chunk.shape)
        return chunk

    for x, axis, passes in (noise(500, 900), 0, 1), (noise(1 << 21, 1), None, 2):
        data = da.from_array(x, (len(x) // 4, -1)).map_blocks(counted, meta=x[:0])
        calls.clear()
        og.median(data, axis, memory="1MiB" if axis == 0 else "1GiB")
        assert len(calls) == 4 * passes


def test_the_scheduler_never_changes_a_bit(client):
    data = da.from_array(noise(5000, 2) + 1000, (230, 2))
    stats = og.summarize(data, per=1, histogram=True, threads=1)
    assert stats == og.summarize(data, per=1, histogram=True, threads=3)
    with dask.config.set(scheduler=client):  # Its own scheduler, with chunks that live there.
        assert stats == og.summarize(data.persist(), per=1, histogram=True)


def test_an_array_that_changes_is_refused(either):
    data = da.zeros(1 << 21, chunks=1 << 19, dtype="f4")
    changing = data.map_blocks(lambda x: noise(len(x), seed=None), dtype="f4")
    with pytest.raises(ValueError, match="median: the data changed"):
        og.median(changing, client=either)


def test_bad_calls(client):
    data = da.ones((4, 4), chunks=2, dtype="f4")
    rows = data[data[:, 0] > 0]
    for error, message, x, options in [
        (TypeError, "must be a distributed.Client, not 'here'", data, {"client": "here"}),
        (ValueError, "files and Dask arrays, not this ndarray", noise(3), {"client": client}),
        (ValueError, "Dask array", data, {"return_index": True, "method": "lower"}),
        (ValueError, "compute_chunk_sizes", rows, {"per": 0}),
        (ValueError, "does not broadcast", data, {"where": np.ones(3, bool)}),
        (TypeError, "where must be boolean", data, {"where": data}),
        (TypeError, "complex", data.astype(complex), {}),
        (ValueError, "declares 2-d uint8", data.map_blocks(abs, meta=np.ones((0, 0), "u1")), {}),
        (ValueError, "holds NaN", data * np.nan, {"nan_policy": "raise"}),
    ]:
        with pytest.raises(error, match=f"^median: .*{message}") as caught:
            og.median(x, **options)
        assert isinstance(caught.value, og.OgiveError)


def test_a_missing_extra_is_named(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"median: .*\.\[dask\]"):
        og.median(saved(tmp_path, [noise(3)]), client=object())
    assert run(["stats", str(tmp_path), "--scheduler", "127.0.0.1:1"]) == 1
    assert ".[dask]" in capsys.readouterr().err


def test_workers_read_the_files(client, tmp_path, monkeypatch):
    arrays = [noise(n, 3, seed=n) for n in (500_000, 10, 0, 40_000, 7)]
    folder, x = saved(tmp_path, arrays), np.concatenate(arrays)
    monkeypatch.setattr(files.Files, "_read", None)  # In this process only.
    monkeypatch.setattr("ogive.sources.raw.RawSample._fetch", None)
    check(folder, x, client=client, threads=2)
    masks = [array > -1 for array in arrays]
    check(folder, np.where(x > -1, x, np.nan), 0, per=1, where=masks, client=client, memory="4MiB")


def test_workers_read_partners_and_number_the_samples(client, tmp_path):
    # With this memory, the first file is long enough for several tasks.
    cluster = {"client": client, "memory": "16MiB"}
    values = [noise(rows, 2, seed=rows) for rows in (300_000, 50, 70)]
    labels = [(x[:, 0] * 9).astype("i1") % 3 for x in values]
    data, by = saved(tmp_path / "data", values), saved(tmp_path / "labels", labels)
    arrays = [x[:, None] for x in labels]
    options = {"per": 1, "quantiles": Q, "equal_samples": True}
    expected = og.summarize(values, by=arrays, where=[x != 0 for x in arrays], **options)
    for given in by, arrays:
        stats = og.summarize(data, by=given, where=by, **cluster, **options)
        assert stats.groups == (0, 1, 2)
        assert_array_equal(stats.count, expected.count)
        assert_allclose(stats.mean, expected.mean, atol=1e-12)
        assert_allclose(stats.quantiles, expected.quantiles, 1e-6)
    each = og.summarize(data, by=by, each=True, **cluster)
    assert_array_equal(each["001.npy"].count, 2 * np.bincount(labels[1]))
    (by / "001.npy").write_bytes(b"broken")
    stats = og.summarize(og.open(data, on_error="skip"), by=by, **cluster)
    assert (stats.count.sum(), stats.skipped) == (600_140, (str(data / "001.npy"),))


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_workers_read_named_columns(client, tmp_path, form):
    x = noise(60_000).astype("f8")
    frame = pd.DataFrame(
        {"x": x, "w": np.arange(len(x)) % 3, "sign": np.where(x < 0, "neg", "pos")}
    )
    options = {"row_group_size": 10_000} if form == "parquet" else {}
    getattr(frame, f"to_{form}")(path := tmp_path / f"a.{form}", index=False, **options)
    stats = og.summarize(path, per="C", weights="w", by="sign", client=client)
    assert (stats.groups, stats.labels) == (("neg", "pos"), ("x",))
    means = [np.average(rows.x, weights=rows.w) for _, rows in frame.groupby("sign")]
    assert_allclose(stats.mean[:, 0], means)


def test_slices_of_files_in_groups(client, tmp_path):
    x = noise(20, 30, 10)
    check(saved(tmp_path, x), x, 0, per=(0, 1), memory="1MiB", client=client)


def test_more_values_than_the_first_file_suggests(client, tmp_path):
    arrays = [noise(30, 30), *(np.full((500, 500), i, "f4") for i in range(3))]
    for i, array in enumerate(arrays):
        tifffile.imwrite(tmp_path / f"{i}.tif", array, compression="zlib")
    x = np.concatenate([array.ravel() for array in arrays])
    check(og.open(tmp_path, color="gray"), x, memory="1MiB", client=client)


@pytest.fixture
def pictures(tmp_path):
    """Enough files for several shares."""
    x = np.random.default_rng(0).integers(0, 256, (80, 4, 5), "u1")
    for i, pixels in enumerate(x):
        Image.fromarray(pixels).save(tmp_path / f"{i:02}.png")
    return x


def test_broken_files(client, pictures, tmp_path, caplog):
    broken = tuple(str(tmp_path / f"{i:02}.png") for i in (0, 50))
    for path in broken:
        os.truncate(path, 40)
    data = og.open(tmp_path, color="gray", on_error="skip")
    assert check(data, np.delete(pictures, [0, 50], 0), client=client).skipped == broken
    assert [x.args[0] for x in caplog.records if x.name == "ogive"] == list(broken)
    os.remove(broken[0])
    with pytest.raises(OSError, match=r"summarize: cannot read .*50\.png"):
        og.summarize(tmp_path, client=client)


def test_mixed_depths(client, pictures, tmp_path):
    Image.fromarray(deep := np.array([[0, 1000, 65535]], "u2")).save(tmp_path / "60b.png")
    with pytest.raises(ValueError, match=r"8-bit but 60b.png is 16-bit.*unit=True"):
        og.summarize(tmp_path, client=client)
    x = np.concatenate([pictures.ravel() / 255, deep.ravel() / 65535])
    check(og.open(tmp_path, color="gray", unit=True), x, client=client)


def between_passes(monkeypatch, change):
    changes, learned = [change], ClusterFiles.record_skipped

    def learn(source, failed):
        learned(source, failed)
        while changes:
            changes.pop()()

    monkeypatch.setattr(ClusterFiles, "record_skipped", learn)


def test_files_that_change_between_passes(client, tmp_path, monkeypatch):
    x = noise(3, 700, 700)
    for i, band in enumerate(x):
        tifffile.imwrite(tmp_path / f"{i}.tif", band)
    data = og.open(tmp_path, color="gray", on_error="skip")
    between_passes(monkeypatch, lambda: tifffile.imwrite(tmp_path / "1.tif", x[1] + 1))
    with pytest.raises(ValueError, match="the data changed"):
        og.median(data, client=client)
    between_passes(monkeypatch, lambda: os.truncate(tmp_path / "1.tif", 9))
    assert check(data, x[::2], client=client).skipped == (str(tmp_path / "1.tif"),)


def test_a_file_that_breaks_in_one_share_is_left_out_of_all(client, tmp_path):
    np.savez(tmp_path / "a.npz", *noise(4, 70_000, seed=1))
    np.savez(tmp_path / "b.npz", x := noise(100))
    with open(tmp_path / "a.npz", "r+b") as archive:
        archive.seek(700_000)
        archive.write(b"damage")
    stats = check(og.open(tmp_path, on_error="skip"), x, client=client)
    assert stats.skipped == (str(tmp_path / "a.npz"),)


def bytes_sent(client, data):
    """Return the most that a worker sends to the others and to the client."""

    def totals():
        return client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)

    before = totals()
    og.summarize(data, quantiles=Q, client=client)
    return max(total - before[worker] for worker, total in totals().items())


def test_bytes_sent_do_not_grow_with_the_data(client, tmp_path):
    # Values this close are counted in both passes, as are those of any large float32 data.
    x = 1 + abs(noise(1 << 21)) / 4096
    np.save(tmp_path / "x.npy", x)

    def linked(copies):
        (folder := tmp_path / str(copies)).mkdir()
        for i in range(copies):
            os.link(tmp_path / "x.npy", folder / f"{i}.npy")
        return folder

    def chunked(copies):
        return da.zeros(copies * len(x), chunks=1 << 19).map_blocks(
            lambda chunk: np.load(tmp_path / "x.npy", "r")[: len(chunk)], dtype="f4"
        )

    for make in linked, chunked:
        small, large = (bytes_sent(client, make(copies)) for copies in (2, 8))
        # Which worker finishes a pass, and so need not send, varies. One tally is 1 MiB.
        assert max(small, large) < 1.2 * 2**20


def stall(chunk, folder):
    (folder / f"started-{os.getpid()}-{time.monotonic_ns()}").touch()
    until((folder / "go").exists)
    return chunk


def stall_or_fail(chunk, folder, fails):
    if fails and not os.listdir(folder):
        (folder / "failed").touch()
        raise ZeroDivisionError
    return stall(chunk, folder)


@pytest.mark.parametrize("ending", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interrupt_or_an_error_cancels_the_work(ending, client, tmp_path):
    def interrupt():
        until(lambda: os.listdir(tmp_path))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    fails, ones = ending is ZeroDivisionError, da.ones(99, chunks=1, dtype="f4")
    data = ones.map_blocks(stall_or_fail, tmp_path, fails, meta=noise(0))
    if not fails:
        threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(ending) as caught:  # It keeps the traceback, as a notebook does.
            og.summarize(data, client=client)
        until(lambda: not client.cluster.scheduler.tasks)
    finally:
        (tmp_path / "go").touch()
    assert len(os.listdir(tmp_path)) < 10
    del caught


def test_the_command_line(client, pictures, tmp_path, capsys):
    os.truncate(tmp_path / "50.png", 40)
    for flags in ["-q", "0.5"], ["--each", "--select", "5[01].png"]:
        command, shown = ["stats", str(tmp_path), "--json", "--skip-bad", *flags], []
        for more in [], ["--scheduler", client.scheduler.address]:
            assert run([*command, *more]) == 0
            shown.append(json.loads(capsys.readouterr().out))
        assert shown[0] == shown[1]
        assert shown[0]["skipped"] == [str(tmp_path / "50.png")]


def test_the_command_line_silences_the_tracebacks_that_dask_logs(client):
    with scheduler.connected(client.scheduler.address):
        names = [x for x in logging.root.manager.loggerDict if x.startswith("distributed")]
        assert [x for x in names if logging.getLogger(x).isEnabledFor(logging.ERROR)] == []


def test_ctrl_c_on_the_command_line_cancels_the_work(client, tmp_path):
    command = [sys.executable, "-m", "ogive", "stats", saved(tmp_path / "x", [noise(9)])]
    busy = [client.submit(stall, i, tmp_path, workers=[x]) for i, x in enumerate(client.nthreads())]
    until(lambda: len(list(tmp_path.glob("started*"))) == 2)
    tasks = client.cluster.scheduler.tasks
    with subprocess.Popen(
        [*command, "--scheduler", client.scheduler.address], stderr=-1
    ) as process:
        try:
            until(lambda: len(tasks) > 2)
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read()) == (130, b"")
            until(lambda: len(tasks) == 2)
        finally:
            process.kill()
            (tmp_path / "go").touch()
    client.gather(busy)


def test_a_scheduler_that_cannot_serve(tmp_path, capsys, monkeypatch):
    def refusal(address):
        status = run(["stats", str(tmp_path), "--scheduler", address])
        out, err = capsys.readouterr()
        assert (out, err.count("\n")) == ("", 1)
        return f"{status} {err}"

    saved(tmp_path, [noise(3)])
    monkeypatch.setattr(scheduler, "PATIENCE", 0.5)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        unreachable = f"1 error: cannot reach a Dask scheduler at {address}"
        assert refusal(address).startswith(f"{unreachable} (Connection refused)")
        port.listen()
        assert refusal(address).startswith(f"{unreachable} (no answer)")
    with local_cluster(0) as empty:
        assert "has no workers; start one with `dask worker" in refusal(empty.scheduler_address)
    for address in "", "127.0.0.1", "127.0.0.1:99999":
        assert refusal(address).startswith("2 error: --scheduler takes an address")


def die_in_a_scan(number, marker):
    """Make the first worker that reaches this many scans kill itself."""
    scans, scan = itertools.count(1), threads.scan_pieces

    def run(*arguments):
        if next(scans) == number:
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return scan(*arguments)
            os.kill(os.getpid(), signal.SIGKILL)
        return scan(*arguments)

    threads.scan_pieces = run


def test_a_worker_killed_in_the_middle(client, tmp_path):
    x = noise(32, 1 << 16)
    folder, workers = saved(tmp_path / "x", x), set(client.nthreads())
    client.run(die_in_a_scan, 10, tmp_path / "died")
    check(folder, x, client=client)
    assert (tmp_path / "died").exists()
    assert not workers <= set(client.nthreads())
    client.wait_for_workers(2)
