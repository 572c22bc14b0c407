"""The same JPEGs from files, WebDataset shards and TFRecord files, beside DALI."""

import io
import tarfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from nvidia.dali import tfrecord as dali_tfrecord
from PIL import Image
from tfrecord import TFRecordWriter
from tfrecord.tools.tfrecord2idx import create_index

from benchmarks.dali import Graph, both, endless
from benchmarks.timing import Case
from ogive import fn as ogive_fn
from ogive.compat.dali import tfrecord

BATCH, SHARDS, IN_A_SHARD = 64, 8, 128
FORMATS = ("file", "webdataset", "tfrecord")


def _jpeg(rng: Any) -> bytes:
    """Return a JPEG of about ImageNet's usual size and weight."""
    smooth = Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8)).resize((500, 375))
    pixels = (np.asarray(smooth) + rng.normal(0, 16, (375, 500, 1))).clip(0, 255)
    Image.fromarray(pixels.astype(np.uint8)).save(stream := io.BytesIO(), "JPEG", quality=90)
    return stream.getvalue()


def _write(folder: Path) -> list[bytes]:
    rng = np.random.default_rng(0)
    jpegs = [_jpeg(rng) for _ in range(BATCH)]
    for shard in range(SHARDS):
        (folder / str(shard)).mkdir()
        records = TFRecordWriter(f"{folder}/{shard}.tfrecord")
        with tarfile.open(folder / f"{shard}.tar", "w") as tar:
            for i in range(IN_A_SHARD):
                (path := folder / f"{shard}/{i}.jpg").write_bytes(jpeg := jpegs[i % BATCH])
                tar.add(path, path.name)
                (label := tarfile.TarInfo(f"{i}.cls")).size = 1
                tar.addfile(label, io.BytesIO(bytes([shard])))
                records.write({"jpeg": (jpeg, "byte"), "label": (shard, "int")})
        records.close()
        create_index(f"{folder}/{shard}.tfrecord", f"{folder}/{shard}.idx")
    return jpegs


def _graph(folder: Path, kind: str, decode: bool) -> Graph:
    def paths(extension: str) -> list[str]:
        return [f"{folder}/{shard}.{extension}" for shard in range(SHARDS)]

    def graph(fn: Any) -> Any:
        if kind == "file":
            jpegs, labels = fn.readers.file(file_root=str(folder), random_shuffle=True)
        elif kind == "webdataset":
            jpegs, labels = fn.readers.webdataset(
                paths=paths("tar"), ext=["jpg", "cls"], random_shuffle=True
            )
        else:
            tf: Any = tfrecord if fn is ogive_fn else dali_tfrecord
            features = {
                "jpeg": tf.FixedLenFeature([], tf.string, ""),
                "label": tf.FixedLenFeature([1], tf.int64, -1),
            }
            jpegs, labels = fn.readers.tfrecord(
                path=paths("tfrecord"),
                index_path=paths("idx"),
                features=features,
                random_shuffle=True,
            ).values()
        if decode:
            jpegs = fn.random_resized_crop(fn.decoders.image(jpegs), size=[224, 224])
        return jpegs, labels

    return graph


def cases() -> Iterator[Case]:
    with TemporaryDirectory() as name:
        jpegs = set(_write(folder := Path(name)))

        def check(outputs: Any) -> None:
            assert len(outputs[0]) == len(outputs[1]) == BATCH
            for x in outputs[0]:
                assert x.tobytes() in jpegs if x.ndim == 1 else x.shape == (224, 224, 3)

        for decode, work in (True, ", decoded, cropped and resized"), (False, " alone"):
            files = endless(both(_graph(folder, "file", decode), {}, BATCH)[0])
            for kind in FORMATS:
                ours, theirs = both(_graph(folder, kind, decode), {}, BATCH)
                peers = {"DALI": theirs} | ({} if kind == "file" else {"`readers.file`": files})
                title = f"{BATCH} JPEGs from `readers.{kind}`{work}"
                yield Case(title, endless(ours), peers, check, repeat=1 if decode else 16)
