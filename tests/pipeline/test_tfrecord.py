"""`readers.tfrecord` on sound, broken and remote files."""

import gzip
import zlib
from pathlib import Path

import numpy as np
import pytest
from shard_files import framed, record, write_tfrecord

import ogive as og
from ogive import fn
from ogive.compat import dali
from ogive.compat.dali import tfrecord

NUMBERED = [{"n": [i], "data": [bytes([i]) * (i + 1)]} for i in range(5)]


def pipeline_of(path, features=None, on_error="raise", **arguments):
    def graph():
        wanted = features or {"n": {"dtype": int, "shape": []}}
        return tuple(fn.readers.tfrecord(path=path, features=wanted, **arguments).values())

    return og.pipeline_def(graph, batch_size=4, on_error=on_error)()


def epoch(pipeline, output=0):
    return [x.tolist() for batch in pipeline for x in batch[output]]


def test_features(tmp_path):
    rng = np.random.default_rng(0)
    examples = [
        {
            "data": [rng.bytes(n * 100)],
            "boxes": rng.random(n * 4, np.float32).tolist(),
            "grid": rng.integers(-(2**63), 2**63, 6).tolist(),
        }
        for n in rng.integers(0, 4, 11)
    ]
    paths = [write_tfrecord(tmp_path / str(a), examples[a:b]) for a, b in [(0, 5), (6, 6), (5, 11)]]
    features = {
        "data": bytes,
        "boxes": {"dtype": "float32", "shape": [-1, 4]},
        "grid": {"dtype": np.int64, "shape": (2, 3)},
    }
    for index in None, [path + ".idx" for path in paths]:
        pipeline = pipeline_of(paths, features, index_path=index)
        assert epoch(pipeline, 0) == [list(x["data"][0]) for x in examples]
        assert epoch(pipeline, 1) == [np.reshape(x["boxes"], (-1, 4)).tolist() for x in examples]
        assert epoch(pipeline, 2) == [np.reshape(x["grid"], (2, 3)).tolist() for x in examples]


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("int64", []),
        ({"dtype": "int64", "default": []}, []),
        ({"dtype": "int64", "shape": [], "default": 2**62 + 1}, 2**62 + 1),
        ({"dtype": "float32", "shape": 2, "default": 1}, [1, 1]),
        ({"dtype": "float32", "shape": [2, 1], "default": [1, 2.5]}, [[1], [2.5]]),
        ({"dtype": "bytes", "default": "ab"}, [97, 98]),
    ],
)
def test_defaults(tmp_path, description, expected):
    path = write_tfrecord(tmp_path / "a", [{}, {"x": []}])
    assert epoch(pipeline_of(path, {"x": description})) == [expected] * 2


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


@pytest.mark.parametrize(
    ("broken", "said", "rest"),
    [
        (flipped(record(NUMBERED[1]), 20), "checksum of the record's data", [2]),
        (flipped(record(NUMBERED[1]), -1), "checksum of the record's data", [2]),
        (flipped(record(NUMBERED[1]), 1), "checksum of the record's length", []),
        (framed(bytes(1000))[:50], "truncated", []),
        (framed(b"\xff\xff"), "decoding it failed", [2]),
        (record({}), "lacks the feature 'n'", [2]),
        (record({"n": [1.0]}), "is float32, not int64", [2]),
        (record({"n": [1, 2]}), "has 2 values", [2]),
    ],
    ids=range(8),
)
def test_a_broken_record_is_named_and_can_be_skipped(tmp_path, broken, said, rest):
    first, path = record(NUMBERED[0]), tmp_path / "a"
    path.write_bytes(first + broken + record(NUMBERED[2]))
    with pytest.raises(OSError, match=f"a at index {len(first)}: .*{said}"):
        epoch(pipeline_of(path))
    pipeline = pipeline_of([path, write_tfrecord(tmp_path / "b", NUMBERED[3:])], on_error="skip")
    assert epoch(pipeline) == [0, *rest, 3, 4]
    assert list(pipeline.skipped) == [f"{path} at index {len(first)}"]


def test_a_wrong_index_gives_no_wrong_sample(tmp_path):
    path = write_tfrecord(tmp_path / "a", NUMBERED)
    index = Path(path + ".idx")
    lines = index.read_text("ascii").splitlines(keepends=True)
    for wrong in [], ["x"], lines[1:], lines[:-1], lines[::-1], [f"0 {10**30}"]:
        index.write_text("".join(wrong), "ascii")
        assert epoch(pipeline_of(path, index_path=index)) == [0, 1, 2, 3, 4]
    as_long = write_tfrecord(tmp_path / "b", NUMBERED[::-1]) + ".idx"
    with pytest.raises(OSError, match="the index is another file's"):
        epoch(pipeline_of(path, index_path=as_long))


@pytest.mark.parametrize("library", [gzip, zlib])
def test_compressed_files_are_refused(tmp_path, library):
    (tmp_path / "a").write_bytes(library.compress(record(NUMBERED[0])))
    with pytest.raises(OSError, match=f"compressed with {library.__name__}"):
        pipeline_of(tmp_path / "a", on_error="skip").run()


@pytest.mark.parametrize(
    "description",
    [
        "int32",
        None,
        {"type": "int64"},
        {"dtype": "int64", "shape": [2, -1]},
        {"dtype": "int64", "shape": [-1, 0]},
        {"dtype": "int64", "shape": [2**40]},
        {"dtype": "int64", "shape": [1.5]},
        {"dtype": "int64", "default": 0.5},
        {"dtype": "int64", "default": 2**63},
        {"dtype": "int64", "shape": [3], "default": [1, 2]},
        {"dtype": bytes, "shape": [2]},
        {"dtype": bytes, "default": 1},
    ],
)
def test_bad_descriptions(description):
    with pytest.raises(og.OgiveError, match=r"features\['x'\]"):
        pipeline_of("unread", {"x": description}).run()


def test_remote_files_are_read_in_ranges(tmp_path, s3):
    path = write_tfrecord(tmp_path / "a", [{"n": [i], "pad": [bytes(50_000)]} for i in range(30)])
    url, index = s3.upload(path), s3.upload(path + ".idx")
    assert epoch(pipeline_of(url)) == list(range(30))
    s3.proxy.reset()
    assert epoch(pipeline_of(url, index_path=index, sampler=[20, 3])) == [20, 3]
    assert sum(x.size for x in s3.proxy.downloads()) < 250_000


def test_features_as_dali_describes_them(tmp_path):
    features = {
        "n": tfrecord.VarLenFeature([1], tfrecord.int64, 0),
        "data": tfrecord.FixedLenFeature((), tfrecord.string, ""),
        "absent": tfrecord.FixedLenFeature([2], tfrecord.float32, 0.5),
    }
    with dali.Pipeline(1, 1, None) as pipeline:
        path = write_tfrecord(tmp_path / "a", NUMBERED[2:])
        pipeline.set_outputs(*dali.fn.readers.tfrecord(path=path, features=features).values())
    assert [x.at(0).tolist() for x in pipeline.run()] == [[[2]], [2, 2, 2], [0.5, 0.5]]
