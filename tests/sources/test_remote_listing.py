"""URLs name the same samples as the local paths of the same files."""

import io

import fsspec
import numpy as np
import pytest

import ogive as og


def npy(values):
    np.save(stream := io.BytesIO(), values)
    return stream.getvalue()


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
