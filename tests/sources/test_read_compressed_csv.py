"""A compressed CSV reads as the plain file does, and is unpacked once for each pass."""

import bz2
import gzip
import lzma
import pickle

import numpy as np
import pyarrow as pa
import pytest
from file_checks import assembled, noise, refused, same, sample_of, written

import ogive as og
from ogive.sources.tables import batch_cache, compressed, records

PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
VALUES = noise((20_000, 3), "int16").astype(float)
TEXT = ("a,b,c\n" + "".join(f"{a},{b},{c}\n" for a, b, c in VALUES)).encode()
every_codec = pytest.mark.parametrize("codec", PACKERS)


@pytest.fixture
def sweeps(monkeypatch):
    """Make the blocks and their cache small, and count how often a file is unpacked."""
    found, unpacking = [], compressed._unpacking
    monkeypatch.setattr(compressed, "_BLOCK", 1 << 12)
    monkeypatch.setattr(records, "_AT_ONCE", 1 << 12)
    monkeypatch.setattr(batch_cache, "_MOST_BYTES", 5 << 15)
    monkeypatch.setattr(compressed, "_unpacking", lambda *x: found.append(x) or unpacking(*x))
    return found


@every_codec
def test_every_codec_and_joined_streams(tmp_path, sweeps, codec):
    data = PACKERS[codec](TEXT[:70_001]) + PACKERS[codec](TEXT[70_001:])
    path = written(tmp_path / f"t.CSV.{codec}", data)
    same(pickle.loads(pickle.dumps(og.open(tmp_path)))[0], VALUES)
    same(assembled(sample_of(path), 1 << 17), VALUES)


@pytest.mark.parametrize(
    "text",
    [
        "Title\n\na;b\r\n1,5;2\r\n;4".encode("utf-16"),
        b'a\tb\n1\t"x\ny"\n2\tz\n\x1a',
        b'a,b\n1,5" pipe\n2,z\n',
        *(b"a\n" + b"1\n" * rows for rows in range(2046, 2051)),
    ],
    ids=len,
)
def test_dialects_and_notes_are_those_of_the_plain_file(tmp_path, sweeps, caplog, text):
    plain = og.open(written(tmp_path / "t.csv", text))
    notes = caplog.messages
    caplog.clear()
    packed = og.open(written(tmp_path / "t.csv.gz", gzip.compress(text)))
    assert [x.replace(".gz", "") for x in caplog.messages] == notes
    assert packed.channels == plain.channels
    same(packed[0], plain[0])


def test_each_pass_unpacks_the_file_once(tmp_path, sweeps):
    path = written(tmp_path / "t.csv.gz", gzip.compress(TEXT))
    table, sample = og.open(path), sample_of(path)
    sweeps.clear()
    assert sum(len(slab.values) for x in sample.parts(1 << 13) for slab in x.read()) == len(VALUES)
    assert len(sweeps) == 1
    options = {"per": "C", "quantiles": [0.5], "memory": "4MiB"}
    stats = og.summarize(table, threads=4, **options)
    assert stats == og.summarize(table, threads=1, **options)
    same(stats.quantiles[0], np.median(VALUES, 0))


@every_codec
def test_broken_files_are_named(tmp_path, codec):
    data = PACKERS[codec](TEXT)
    for cut in 1, len(data) // 2:
        refused(written(tmp_path / f"{cut}.csv.{codec}", data[:-cut]), "truncated")
    refused(written(tmp_path / f"t.csv.{codec}", data[:6] + bytes(99) + data[105:]), "damaged")
    refused(written(tmp_path / f"e.csv.{codec}", PACKERS[codec](b"")), "empty")


def test_a_file_that_was_unpacked_but_not_renamed(tmp_path):
    same(og.open(written(tmp_path / "t.tsv.gz", b"a\tb\n1\t2\n"))[0], [[1.0, 2.0]])


def test_it_gives_way_to_a_plain_file(tmp_path, caplog):
    written(tmp_path / "a.csv", b"a\n1\n")
    written(tmp_path / "b.csv.gz", gzip.compress(b"a\n2\n"))
    assert og.open(tmp_path).names == ("a.csv",)
    assert "b.csv.gz" in caplog.text


def test_every_xz_stream_is_read_or_refused(tmp_path):
    first, second = lzma.compress(b"a\n1\n"), lzma.compress(b"2\n")
    path = written(tmp_path / "padded.csv.xz", first + bytes(8) + second)
    assert og.open(path)[0].tolist() == [[1], [2]]
    refused(written(tmp_path / "damaged.csv.xz", first + b"?" + second[1:]), "damaged")
