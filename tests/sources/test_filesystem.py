"""Every reader goes through a `FileSystem`. `tests/data/formats` has a tiny file of each format."""

import ast
import errno
import io
import os
import pickle
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pytest
import zarr
from file_checks import same

import ogive as og
from ogive import fn
from ogive.core.errors import BadFileError
from ogive.measure.pruning import stored
from ogive.measure.pruning.choice import Patterns
from ogive.sources import checkpoint
from ogive.sources.dataset import alike, listed
from ogive.sources.filesystem import FileInfo
from ogive.sources.formats import FORMATS, format_of
from ogive.sources.options import Options

DATA = Path(__file__).parents[1] / "data"
NAMES = sorted(x.name for x in (DATA / "formats").iterdir() if x.suffix not in (".xml", ".msk"))
PICKLES = pickle.loads((DATA / "pickles-1" / "datasets.pickle").read_bytes())
"""The first release's `Dataset` of each file, with relative paths."""
PICKLED_MTIME = 10**18
ROOT = "/in-memory"


class MemoryEntry(NamedTuple):
    name: str
    path: str
    folder: bool

    def is_dir(self):
        return self.folder

    def is_file(self):
        return not self.folder

    def is_symlink(self):
        return False


class MemoryFileSystem:
    """A copy of a folder, at `ROOT`."""

    def __init__(self, folder):
        files = (x for x in folder.rglob("*") if x.is_file())
        self.files = {f"{ROOT}/{x.relative_to(folder)}": x.read_bytes() for x in files}

    def open(self, path):
        self.info(path)
        return io.BytesIO(self.files[path])

    def list(self, path):
        start = os.path.join(path, "")
        below = [x.removeprefix(start).partition("/") for x in self.files if x.startswith(start)]
        if not below:
            raise FileNotFoundError(errno.ENOENT, "no such file or folder", path)
        return {MemoryEntry(name, start + name, bool(rest)) for name, _, rest in below}

    def info(self, path):
        if path in self.files:
            return FileInfo("file", len(self.files[path]), self.files[path])
        self.list(path)
        return FileInfo("folder")

    def local_path(self, path):
        return None


@pytest.fixture
def memory():
    return MemoryFileSystem(DATA / "formats")


def opened(fs, name, kind=None):
    return alike(listed(f"{ROOT}/{name}", kind, None, None, Options(fs=fs), False, "raise"))


def assert_alike(found, expected):
    assert (found.names, found.layout) == (expected.names, expected.layout)
    for actual, wanted in zip(found, expected, strict=True):
        same(actual, wanted)
    assert og.summarize(found, quantiles=[0.5]) == og.summarize(expected, quantiles=[0.5])


def test_there_is_a_file_of_every_format():
    assert {format_of(x.name) for x in (DATA / "formats").rglob("*")} >= set(FORMATS)


@pytest.mark.parametrize("name", NAMES)
def test_a_file_in_memory_reads_as_on_disk(memory, name):
    assert_alike(pickle.loads(pickle.dumps(opened(memory, name))), og.open(DATA / "formats" / name))


@pytest.mark.parametrize("pattern", ["", "*.csv", "image.[bp]*", "**/*.safetensors", "*/*.json"])
def test_searches_in_memory_find_the_same_files(memory, pattern):
    kind = "image" if not pattern else None
    arguments = kind, None, None, Options(), False, "raise"
    expected = listed(str(DATA / "formats" / pattern), *arguments)
    found = listed(f"{ROOT}/{pattern}", kind, None, None, Options(fs=memory), False, "raise")
    assert found.names == expected.names


@pytest.mark.parametrize("name", ["array.npy", "arrays.h5", "table.parquet", "video.mp4"])
def test_a_change_in_memory_is_noticed(memory, name):
    dataset = opened(memory, name)
    memory.files[f"{ROOT}/{name}"] = memory.files[f"{ROOT}/{name}"][::-1]
    with pytest.raises(BadFileError, match="has changed"):
        dataset[0]


def test_a_short_blosc_chunk_in_memory_is_refused(memory):
    chunk = f"{ROOT}/blosc.zarr/c.0.0.0"
    memory.files[chunk] = memory.files[chunk][:-1]
    with pytest.raises(BadFileError, match="shorter than its header"):
        opened(memory, "blosc.zarr")[0]


@pytest.mark.parametrize("how", ["link", "virtual", "external"])
def test_hdf5_follows_references_only_on_a_disk(tmp_path, how):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["own"] = [3, 4]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["own"] = [1, 2]
        if how == "link":
            file["x"] = h5py.ExternalLink("other.h5", "own")
        elif how == "virtual":
            layout = h5py.VirtualLayout((2,), int)
            layout[:] = h5py.VirtualSource("other.h5", "own", (2,))
            file.create_virtual_dataset("x", layout)
        else:
            file.create_dataset("x", data=[3, 4], external=str(tmp_path / "x.raw"))
    dataset = opened(MemoryFileSystem(tmp_path), "a.h5")
    same(dataset[0], [1, 2])
    with pytest.raises(BadFileError, match="refers to other files"):
        dataset[1]


def test_a_checkpoint_in_memory_is_pruned_as_on_disk(memory, tmp_path):
    found = checkpoint.find(f"{ROOT}/sharded", memory), checkpoint.find(f"{DATA}/formats/sharded")
    for name, each in zip("ab", found, strict=True):
        plan = stored.plan(each, 0.5, Patterns(["*"], [], []))
        stored.write_folder(plan, str(tmp_path / name), each.companions()[0])
    files = MemoryFileSystem(tmp_path / "a").files
    assert len(files) == 3
    assert files == MemoryFileSystem(tmp_path / "b").files


@pytest.mark.parametrize("source", [{"file_root": ROOT}, {"file_list": f"{ROOT}/list.txt"}])
def test_the_file_reader_in_memory(memory, monkeypatch, source):
    memory.files = {f"{ROOT}/a/x.png": b"xx", f"{ROOT}/b/y.png": b"y"}
    memory.files[f"{ROOT}/list.txt"] = b"\xef\xbb\xbfa/x.png 0\rb/y.png 1\r\n"
    monkeypatch.setattr("ogive.fn._file_reader.LOCAL", memory)

    @og.pipeline_def(batch_size=2)
    def pipeline():
        return fn.readers.file(**source)

    files, labels = pipeline().run()
    assert [files[i].tobytes() for i in range(2)] == [b"xx", b"y"]
    assert labels.numpy().tolist() == [[0], [1]]


@pytest.mark.parametrize("case", PICKLES)
def test_a_dataset_that_the_first_release_pickled(tmp_path, monkeypatch, case):
    name, _, variant = case.partition(", ")
    if name.endswith(".zarr") and zarr.__version__ != "3.1.6":
        pytest.skip("the pickle holds a zarr.Array, which is private to its version of zarr")
    monkeypatch.chdir(shutil.copytree(DATA / "formats", tmp_path / "formats"))
    for path in Path().rglob("*"):
        os.utime(path, ns=(PICKLED_MTIME, PICKLED_MTIME))
    old = pickle.loads(PICKLES[case])
    if variant == "skipping":
        assert og.summarize(old).skipped == ("broken.npy",)
        same(old[0], np.load(name))
    else:
        assert_alike(old, og.open(name, **{"sample_rate": 4000, "mono": True} if variant else {}))


DIRECT = re.compile(
    r"(io\.|gzip\.|os\.)?open|io\.FileIO|(glob|mmap|pathlib|shutil)\..*"
    r"|os\.([fl]?stat|scandir|listdir|walk|access|readlink)"
    r"|os\.path\.(is(file|dir|link)|l?exists|get(size|.time)|realpath|samefile)"
    r"|numpy\.(fromfile|load|loadtxt|memmap)|PIL\.Image\.open"
)
"""Calls that open or inspect a file by themselves."""
BY_PATH = re.compile(r"h5py\.File|av\.open|torch\.load|pyarrow\.(OSFile|memory_map)|.*LocalStore")
"""Libraries that may be given a path, which must come from `local_path`."""


def direct_calls(source):
    nodes, imported = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {x.asname or x.name: prefix + x.name for x in node.names}
    found = []
    for node in nodes:
        # A memfd is a file in memory, which libsndfile reads by its descriptor.
        if isinstance(node, ast.Call) and "memfd_create" not in ast.unparse(node):
            first, dot, rest = ast.unparse(node.func).partition(".")
            name = imported.get(first, first) + dot + rest
            if DIRECT.fullmatch(name) or (BY_PATH.fullmatch(name) and ".local_path(" not in source):
                found.append(name)
    return found


def test_no_other_module_touches_a_file():
    package = Path(og.__file__).parent
    modules = [*package.glob("sources/**/*.py"), *package.glob("fn/**/*.py")]
    guilty = {str(x.relative_to(package)) for x in modules if direct_calls(x.read_text("utf-8"))}
    # The decoder of AAC gives PyAV a stream, never a path.
    assert guilty == {"sources/filesystem.py", "sources/audio/aac.py"}


@pytest.mark.parametrize(
    "source",
    [
        "open(x)",
        "from io import FileIO as F; F(x)",
        "import numpy as np; np.fromfile(x)",
        "from os import path; path.isfile(x)",
        "import av; av.open(x)",
    ],
)
def test_the_check_sees_direct_calls(source):
    assert direct_calls(source)
