"""Reading many local files at once gives what reading them one by one gives."""

import os
import sys

import numpy as np
import pytest

import ogive as og
from ogive import fn
from ogive.core.errors import BadFileError
from ogive.fn import _stored_files
from ogive.sources import filesystem
from ogive.sources.archives.filesystem import ArchiveFileSystem
from ogive.sources.filesystem import LOCAL, local_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loops call Linux's functions")


@pytest.fixture
def paths(tmp_path):
    rng = np.random.default_rng(0)
    paths = [tmp_path / f"{i} é \udcff.wav" for i in range(9)]
    for path, size in zip(paths, [5, 0, 1, 70_000, 4096, 3, 0, 1000, 77], strict=True):
        path.write_bytes(rng.bytes(size))
    (link := tmp_path / "link").symlink_to(paths[0])
    return list(map(str, [*paths, link]))


def contents(paths):
    return [filesystem.read_bytes(LOCAL, path) for path in paths]


def read(paths, **options):
    pipeline = og.pipeline_def(fn.readers.file, batch_size=len(paths), prefetch=0, **options)
    return [x.tobytes() for x in pipeline(files=paths).run()[0]]


@pytest.mark.parametrize("threads", [1, 3, 20])
@pytest.mark.parametrize("limit", ["_FILES_IN_A_CALL", "_BYTES_IN_A_CALL"])
def test_stamps_and_bytes(paths, threads, limit, monkeypatch):
    monkeypatch.setattr(filesystem, limit, 3)
    os.utime(paths[2], ns=(0, -1_500_000_001))
    before = len(os.listdir("/proc/self/fd"))
    files = local_files(LOCAL, paths, threads)
    assert files.sizes.tolist() == [os.stat(path).st_size for path in paths]
    assert files.versions.tolist() == [os.stat(path).st_mtime_ns for path in paths]
    for offsets, counts in (0, files.sizes), (files.sizes // 3, files.sizes // 2):
        out = np.empty(counts.sum(), np.uint8)
        assert files.read_into(out, counts, threads, offsets)
        ranges = zip(contents(paths), offsets + 0 * counts, counts, strict=True)
        assert out.tobytes() == b"".join(data[at : at + count] for data, at, count in ranges)
    counts = files.sizes + 1
    assert not files.read_into(np.empty(counts.sum(), np.uint8), counts, threads)
    assert len(os.listdir("/proc/self/fd")) <= before


def test_anything_but_regular_local_files_is_declined(paths, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for odd in tmp_path, tmp_path / "pipe", tmp_path / "missing", paths[0] + "\0", "\ud800", "":
        assert local_files(LOCAL, [*paths, str(odd), *paths], 2) is None
    assert local_files(LOCAL, [], 2) is None
    assert local_files(ArchiveFileSystem(LOCAL), paths, 2) is None


def test_a_time_that_may_not_fit_is_never_wrong(paths):
    os.utime(paths[0], (0, 10**10))
    files = local_files(LOCAL, paths, 1)
    assert files is None or files.versions[0] == os.stat(paths[0]).st_mtime_ns


def test_other_systems_read_the_same(paths, monkeypatch):
    assert read(paths) == contents(paths)
    monkeypatch.setattr(filesystem, "_c_library", lambda: None)
    assert read(paths) == contents(paths)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [(lambda path: os.truncate(path, 9), "shrank"), (os.remove, "No such file")],
)
def test_a_file_that_changes_before_it_is_read(paths, spoil, reason, monkeypatch):
    def then_spoilt(*arguments):
        files = local_files(*arguments)
        spoil(paths[3])
        return files

    monkeypatch.setattr(_stored_files, "local_files", then_spoilt)
    with pytest.raises(BadFileError, match=reason) as caught:
        read(paths)
    assert caught.value.path == paths[3]


def test_a_pipe_in_a_files_place_is_not_waited_for(paths):
    files = local_files(LOCAL, paths, 1)
    os.remove(paths[3])
    os.mkfifo(paths[3])
    assert not files.read_into(np.empty(files.sizes.sum(), np.uint8), files.sizes, 1)
