"""Many small objects on a distant server: the one in `s3_server`, with a delay."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import fsspec
import simplejpeg

import ogive as og
from benchmarks.files import write_photos
from benchmarks.s3_server import BUCKET, serving
from benchmarks.timing import THREADS, Case

_COUNT, _DELAY = 2000, 0.03


def jpegs() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder, serving(folder, _DELAY) as options:
        write_photos(Path(folder), _COUNT, quality=90)
        summarize = partial(og.summarize, per="C", threads=THREADS, progress=False)
        fs = fsspec.filesystem("s3", **options)

        def loop() -> None:
            fs.invalidate_cache()
            for path in fs.find(BUCKET):
                with fs.open(path) as stream:
                    simplejpeg.decode_jpeg(stream.read())

        def check(stats: og.Stats) -> None:
            assert stats == summarize(folder)

        yield Case(
            f"{_COUNT:,} JPEGs on S3, with {_DELAY * 1000:.0f} ms added to each request",
            lambda: summarize(og.open(BUCKET, storage_options=options)),
            {"a loop over fsspec, decoding only": loop},
            check,
        )
