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
from ogive.sources.filesystem import LOCAL, local_contents, local_files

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
def test_sizes_and_bytes(paths, threads, limit, monkeypatch):
    monkeypatch.setattr(filesystem, limit, 3)
    before = len(os.listdir("/proc/self/fd"))
    files = local_files(LOCAL, paths, threads)
    assert files.sizes.tolist() == [os.stat(path).st_size for path in paths]
    out = np.empty(files.sizes.sum(), np.uint8)
    assert files.read_into(out, threads)
    assert out.tobytes() == b"".join(contents(paths))
    os.truncate(paths[3], 69_999)
    assert not files.read_into(out, threads)
    assert len(os.listdir("/proc/self/fd")) <= before


def test_anything_but_regular_local_files_is_declined(paths, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for odd in tmp_path, tmp_path / "pipe", tmp_path / "missing", paths[0] + "\0", "\ud800", "":
        assert local_files(LOCAL, [*paths, str(odd), *paths], 2) is None
    assert local_files(LOCAL, [], 2) is None
    assert local_files(ArchiveFileSystem(LOCAL), paths, 2) is None


def test_a_whole_file_is_read_or_left_empty(paths, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    odd = ["", *(str(tmp_path / name) for name in ("pipe", "missing", "."))]
    before, wanted = len(os.listdir("/proc/self/fd")), contents(paths)
    out = np.empty(sum(map(len, wanted)) + 1, np.uint8)
    found = local_contents(LOCAL, [*paths[:2], *odd, *paths[2:]], out)
    assert found == [*wanted[:2], *[b""] * len(odd), *wanted[2:]]
    # With no byte to spare, the last file may be longer than what was read.
    assert local_contents(LOCAL, paths, out[:-1]) == [*wanted[:-1], b""]
    assert local_contents(LOCAL, paths, out[:9000]) == [*wanted[:3], b"", *wanted[4:]]
    assert len(os.listdir("/proc/self/fd")) <= before
    for name in paths[0] + "\0", "\ud800":
        assert local_contents(LOCAL, [name, *paths], out) is None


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
    assert not files.read_into(np.empty(files.sizes.sum(), np.uint8), 1)
