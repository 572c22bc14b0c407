"""A fault gives the right answer or an error that names the object. Secrets appear nowhere."""

import pickle
import traceback

import numpy as np
import pytest
from object_store import npy

import ogive as og
from ogive.cli.app import run
from ogive.core.errors import StorageError


@pytest.fixture
def arrays(s3, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    for i in range(3):
        s3.put(f"{i}.npy", npy(np.arange(10_000.0) + 10_000 * i))
    return {"s3": s3.url, "http": [s3.web(f"{i}.npy") for i in range(3)]}


@pytest.mark.parametrize("protocol", ["s3", "http"])
@pytest.mark.parametrize("fault", ["drop", "cut", "short", 403, 503])
def test_a_failed_request_is_never_skipped(s3, arrays, protocol, fault):
    data = og.open(arrays[protocol], on_error="skip")
    s3.proxy.fail(fault, "1.npy")
    for read in (lambda: og.summarize(data), lambda: list(data)):
        with pytest.raises(StorageError, match=r"cannot read .*/1\.npy: "):
            read()
    s3.proxy.reset()
    assert og.summarize(data).mean == 14_999.5


@pytest.mark.parametrize("protocol", ["s3", "http"])
def test_a_refusal_is_not_a_missing_file(s3, arrays, protocol):
    s3.proxy.fail(403)
    s3.proxy.fail(403, method="HEAD")
    with pytest.raises(StorageError, match="access was refused"):
        og.open(arrays[protocol], on_error="skip")


@pytest.mark.parametrize("protocol", ["s3", "http"])
def test_an_object_that_changes_but_keeps_its_size(s3, arrays, protocol):
    data = og.open(arrays[protocol], on_error="skip")
    s3.put("2.npy", npy(np.zeros(10_000)))
    with pytest.raises(StorageError, match=r"2\.npy: it has changed") as caught:
        og.median(data)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("fault", ["drop", "cut"])
def test_s3fs_retries_a_broken_connection(s3, fault):
    data = og.open(s3.put("a.npy", npy(np.arange(10_000))))
    s3.proxy.fail(fault, times=1)
    assert data[0].tolist() == list(range(10_000))


def test_a_change_on_any_other_file_system(s3):
    import fsspec

    (memory := fsspec.filesystem("memory")).pipe(f"/{s3.name}.npy", npy(np.ones(10_000)))
    data = og.open(f"memory://{s3.name}.npy")
    memory.pipe(f"/{s3.name}.npy", npy(np.zeros(10_000)))
    with pytest.raises(StorageError, match="it has changed"):
        data[0]


def test_broken_and_deleted_objects_are_skipped(s3, arrays):
    s3.put("3.npy", b"nonsense")
    data = og.open(s3.url, on_error="skip")
    s3.delete("2.npy")
    stats = og.summarize(data)
    assert (stats.count, stats.skipped) == (20_000, (f"{s3.url}/2.npy", f"{s3.url}/3.npy"))


def signed(s3, key):
    return s3.web(key).replace("://", "://me:hunter2@") + "?Signature=hunter2"


@pytest.mark.parametrize("fault", ["drop", "cut", 403, 404])
def test_errors_hold_no_secret(s3, arrays, fault):
    options = {"key": "dummy", "secret": "hunter2"}
    datasets = og.open(signed(s3, "1.npy")), og.open(s3.url, storage_options=options)
    assert any(x.path.endswith("1.npy?Signature=hunter2") for x in s3.proxy.downloads())
    s3.proxy.fail(fault, "1.npy")
    for data in datasets:
        with pytest.raises(og.OgiveError, match=r"1\.npy") as caught:
            og.summarize(data)
        assert "hunter2" not in repr(data) + "".join(traceback.format_exception(caught.value))


def test_mistakes_hold_no_secret(s3, arrays, tmp_path):
    url = signed(s3, "1.npy")
    (tmp_path / "a.csv").write_text("a\n1\n")
    for call in (
        lambda: og.summarize([1], where=url),
        lambda: og.summarize(tmp_path / "a.csv", weights=url),
        lambda: og.summarize(url, where={"1.npy": url}),
        lambda: og.summarize([url, url + "3"]),
        lambda: og.summarize(signed(s3, "none.npy")),
        lambda: og.summarize("nonesuch://me:hun/ter2hunter2@host/a.npy"),
        lambda: og.Stats.load(url),
    ):
        with pytest.raises(og.OgiveError) as caught:
            call()
        assert "hunter2" not in str(caught.value)


def test_the_command_line_shows_and_stores_no_secret(s3, arrays, tmp_path, capsys):
    s3.put("3.npy", b"nonsense")
    outputs = [tmp_path / "a.json", tmp_path / "a.html"]
    flags = ["--skip-bad", "-o", str(outputs[0]), "--html", str(outputs[1])]
    assert run(["stats", signed(s3, "0.npy"), signed(s3, "3.npy"), *flags]) == 0
    assert og.Stats.load(outputs[0]).skipped == (s3.web("3.npy"),)
    assert run(["stats", s3.url, "-o", signed(s3, "a.npy")]) == 2
    assert run(["prune", s3.url, "--amount", "0.5", "-o", signed(s3, "a")]) == 2
    s3.upload(outputs[0])
    assert run(["export", "huggingface", signed(s3, "a.json"), str(tmp_path)]) == 1
    said = capsys.readouterr()
    assert said.err.count("cannot write to a URL") == 2
    assert "hunter2" not in said.out + said.err + "".join(x.read_text("utf-8") for x in outputs)


def test_a_signed_raster_is_read_without_asking_for_its_sidecar(s3, tmp_path):
    import tifffile

    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4), 7, np.int16))
    s3.upload(tmp_path / "a.tif")
    assert og.summarize(signed(s3, "a.tif")).mean == 7
    assert all("Signature" in x.path for x in s3.proxy.requests)
