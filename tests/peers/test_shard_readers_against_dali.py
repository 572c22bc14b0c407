"""`readers.webdataset` and `readers.tfrecord` give what DALI's do, on random files."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from nvidia import dali as theirs
from shard_files import tar_index, write_tar, write_tfrecord

from ogive.compat import dali as ours


def assert_alike(graph):
    """Compare over several epochs of `graph(dali)`, which returns a list of outputs."""

    def run(dali):
        with dali.Pipeline(5, 1, None) as pipeline:
            outputs = graph(dali)
            pipeline.set_outputs(*outputs, dali.fn.get_property(outputs[0], key="source_info"))
        batches = (batch for _ in range(10) for batch in pipeline.run())
        return [np.array(x) for batch in batches for x in batch], pipeline.reader_meta("Reader")

    (found, meta), (expected, expected_meta) = run(ours), run(theirs)
    assert meta == expected_meta
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(own, other, strict=True)


def order(rng):
    shards = int(rng.integers(1, 4))
    return {
        "name": "Reader",
        "num_shards": shards,
        "shard_id": int(rng.integers(shards)),
        "stick_to_shard": rng.random() < 0.5,
        "pad_last_batch": rng.random() < 0.5,
    }


@pytest.mark.parametrize("seed", range(20))
def test_webdataset(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def members():
        for key in range(rng.integers(6, 12)):
            for extension in rng.permutation(["id", "c", *rng.choice(["a", "A", "b", "l.b"], 3)]):
                yield f"d.{key // 2}/{key % 2}.{extension}", rng.bytes(4 * rng.integers(1, 300))

    arguments = order(rng) | {
        "paths": [write_tar(tmp_path / f"{i}.tar", members()) for i in range(3)],
        # DALI would skip a sample in which one member serves two outputs.
        "ext": ["id", "a", "l.b;b", "b" if seed % 3 < 2 else "c"],
        "missing_component_behavior": ["", "empty", "skip"][seed % 3],
        "case_sensitive_extensions": bool(seed % 2),
    }
    if seed >= 10:
        arguments["index_paths"] = [path + ".idx" for path in arguments["paths"]]
        for path in arguments["paths"]:
            Path(path + ".idx").write_text("".join(tar_index(path)), "ascii")

    def graph(dali):
        types = [getattr(dali.types, x) for x in ("UINT8", "INT16", "UINT8", "INT32")]
        return dali.fn.readers.webdataset(dtypes=types, **arguments)

    assert_alike(graph)


@pytest.mark.parametrize("seed", range(20))
def test_tfrecord(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def examples():
        for count in rng.integers(1, 5, rng.integers(3, 9)):
            yield {
                "text": [rng.bytes(count * 50)],
                "one": [int(rng.integers(-(2**63), 2**63))],
                "grid": rng.random(6).tolist(),
                "boxes": rng.random(4 * count).tolist(),
                "labels": rng.integers(0, 9, count - 1).tolist(),
            }

    paths = [write_tfrecord(tmp_path / str(i), examples()) for i in range(3)]
    arguments = order(rng) | {"path": paths, "index_path": [x + ".idx" for x in paths]}

    def graph(dali):
        tf = import_module(f"{dali.__name__}.tfrecord")
        features = {
            "text": tf.FixedLenFeature([], tf.string, ""),
            "one": tf.FixedLenFeature([1] * (seed % 2), tf.int64, 0),
            "grid": tf.FixedLenFeature([2, 3], tf.float32, 0.0),
            "boxes": tf.VarLenFeature([4], tf.float32, 0.0),
            "labels": tf.VarLenFeature(tf.int64, -1),
        }
        return list(dali.ops.readers.TFRecord(features=features, **arguments)().values())

    assert_alike(graph)


def test_the_tests_write_an_index_as_dali_does(tmp_path):
    path = write_tar(tmp_path / "a.tar", [("0.x", b"12"), ("0.l.y", b""), ("d/1.x", bytes(700))])
    script = Path(sys.executable).with_name("wds2idx")
    subprocess.run([sys.executable, script, path, tmp_path / "a.idx"], check=True)
    assert (tmp_path / "a.idx").read_text("ascii") == "".join(tar_index(path))
