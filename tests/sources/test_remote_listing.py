"""URLs name the same samples as the local paths of the same files."""

import re
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import numpy as np
import pytest
from object_store import npy

import ogive as og


def assert_same(remote, local):
    assert remote.names == local.names
    for ours, theirs in zip(remote, local, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("rest", ["", "/", "/*/*.png", "/**/*1.JPG", "/class [01]", "/class ?/"])
def test_folders_and_patterns_on_s3(s3, photos, rest):
    assert_same(og.open(s3.upload(photos) + rest), og.open(f"{photos}{rest}"))


def test_other_protocols(s3, photos):
    fsspec.filesystem("memory").put(str(photos), f"/{s3.name}", recursive=True)
    assert_same(og.open(f"memory://{s3.name}"), og.open(photos))
    assert_same(og.open((photos / "class 1").as_uri()), og.open(photos / "class 1"))
    s3.put("a b.npy", npy(np.arange(5)))
    assert og.open(s3.web("a b.npy"))[0].tolist() == [0, 1, 2, 3, 4]


def test_a_list_mixes_paths_and_urls(s3, tmp_path):
    np.save(tmp_path / "a.npy", [1, 2])
    data = og.open([tmp_path / "a.npy", s3.put("a.npy", npy([3]))])
    assert [x.tolist() for x in data] == [[1, 2], [3]]
    assert len(set(data.names)) == 2


@pytest.mark.parametrize("rest", ["", "/*/*.png"])
def test_a_web_server_with_pages_of_links(photos, rest):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=photos.parent)) as server:
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/photos"
            assert_same(og.open(url + rest), og.open(f"{photos}{rest}"))
        finally:
            server.shutdown()


def test_a_listing_of_many_pages_is_whole_and_takes_few_requests(s3):
    names = [f"{i % 50:02}/{i:04}.png" for i in range(1100)]
    for name in names:
        s3.put(name, b"x")
    assert og.open(s3.url).names == tuple(sorted(names))
    assert len(s3.proxy.requests) <= 5


def test_a_page_that_fails_fails_the_listing(s3):
    for i in range(1001):
        s3.put(f"a/{i:04}.png", b"x")
    s3.proxy.fail(503, "continuation-token")
    with pytest.raises(og.OgiveError, match=f"cannot read {s3.url}/a: the request failed"):
        og.open(f"{s3.url}/a", on_error="skip")


def test_the_cache_of_listings_hides_nothing(s3):
    s3.put("a/1.npy", npy([1]))
    assert og.summarize(f"{s3.url}/a").count == 1
    s3.put("a/1.npy", npy([1, 2]))
    s3.put("a/b/2.npy", npy([3]))
    assert og.summarize(f"{s3.url}/a").count == 3


def test_folder_markers_and_odd_keys(s3):
    for key in "a/", "a/b/", "a/c":
        s3.put(key, b"")
    for i, key in enumerate(["a/b/1.npy", "a/b//2.npy", "a/c/x#y%20.npy", "ab/other.npy"]):
        s3.put(key, npy([i]))
    assert sorted(int(x[0]) for x in og.open(f"{s3.url}/a")) == [0, 1, 2]


def test_what_is_missing_is_named(s3):
    for url in f"{s3.url}/none", f"{s3.url}/*.npy", f"{s3.url}-none/a.npy", s3.web("a.npy"):
        with pytest.raises(FileNotFoundError, match=re.escape(url)):
            og.open(url)


def test_mistaken_urls_are_explained(monkeypatch):
    with pytest.raises(FileNotFoundError, match="pathlib drops"):
        og.open(Path("s3://bucket/a.npy"))
    with pytest.raises(ValueError, match="Protocol not known"):
        og.open("nonesuch://a.npy")
    with pytest.raises(ValueError, match="names no bucket"):
        og.open("s3://")
    with pytest.raises(TypeError, match="storage_options must be a dict"):
        og.open("memory://a.npy", storage_options="anon")
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(ImportError, match="gcsfs"):
        og.open("gs://bucket/a.npy")


def test_a_key_with_two_colons_is_no_chain(s3):
    assert og.summarize(s3.put("a::b.npy", npy(np.ones(3)))).count == 3


def test_an_object_with_the_name_of_a_prefix_gets_a_note(s3, caplog):
    s3.put("d/a.npy", npy(np.ones(3)))
    s3.put("d/a.npy/b.npy", npy(np.ones(4)))
    assert og.summarize(f"{s3.url}/d").count == 4
    assert caplog.text.count("a.npy is both an object and a prefix") == 1


def test_a_glob_stays_in_the_bucket_after_two_slashes(s3):
    for key in "d/a.npy", "d/e//b.npy", "d/e//f/c.npy":
        s3.put(key, npy(np.ones(1)))
    assert og.summarize(f"{s3.url}/d/**/*.npy").count == 3
