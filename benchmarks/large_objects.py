"""Moments of one large object on S3, against only downloading it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import s3fs

import ogive as og
from benchmarks.s3_server import BUCKET, serving
from benchmarks.size import MIB, _table
from benchmarks.timing import THREADS, Case

_BYTES, _DELAY = 10**9, 0.03
_ROWS, _COLUMNS = 1 << 20, 8
"""The shape of a row group."""
_NAMES = {"data.npy": ".npy", "data.parquet": "Parquet"}
_PEAK = """
import json, re, sys, ogive as og
data = og.open(sys.argv[1], storage_options=json.loads(sys.argv[2]))
stats = og.summarize(data, per=1, threads=int(sys.argv[3]), progress=False)
print(stats.count.sum(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def _write(path: Path, nbytes: int) -> int:
    """Write about `nbytes` of float32, by repeating one row group. Return the number of values."""
    values = np.random.default_rng(0).standard_normal((_ROWS, _COLUMNS), np.float32)
    repeats = round(nbytes / values.nbytes)
    if path.suffix == ".npy":
        with path.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (repeats * _ROWS, _COLUMNS)}
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(repeats):
                values.tofile(file)
    else:
        table = pa.table({f"c{i}": column for i, column in enumerate(values.T.copy())})
        with pq.ParquetWriter(path, table.schema, use_dictionary=False) as writer:
            for _ in range(repeats):
                writer.write_table(table)
    return repeats * values.size


def _case(path: Path, options: dict[str, Any], work: str) -> Case:
    url, copy = f"{BUCKET}/{path.name}", path.with_name("copy")
    fs = s3fs.S3FileSystem(**options, config_kwargs={"max_pool_connections": 16})
    summarize = partial(og.summarize, per=1, threads=THREADS, progress=False)

    def download(**how: int) -> None:
        fs.get_file(url, str(copy), **how)
        copy.unlink()

    def check(stats: og.Stats) -> None:
        assert stats == summarize(path)

    peers = {
        "s3fs to a file": partial(download, max_concurrency=1),
        "s3fs to a file, 16 ranges at once": partial(
            download, chunksize=8 * MIB, max_concurrency=16
        ),
        "s3fs to /dev/null": partial(fs.get_file, url, os.devnull, max_concurrency=1),
    }
    return Case(work, lambda: summarize(og.open(url, storage_options=options)), dict(peers), check)


def moments(nbytes: int = _BYTES) -> Iterator[Case]:
    for name, kind in _NAMES.items():
        with tempfile.TemporaryDirectory() as folder:
            _write(path := Path(folder, name), nbytes)
            for delay in 0, _DELAY:
                late = f", with {delay * 1000:.0f} ms added to each request" if delay else ""
                with serving(folder, delay) as options:
                    yield _case(path, options, f"{nbytes / 1e9:g} GB of {kind} on S3{late}")


def memory(nbytes: int = _BYTES) -> str:
    """Return the peak resident size of a process that measures an object, and one ten times it."""
    sizes = nbytes, 10 * nbytes
    lines = [["Peak resident", *(f"{size / 1e9:g} GB" for size in sizes)]]
    for name, kind in _NAMES.items():
        lines.append([kind])
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder, serving(folder) as options:
                count = _write(Path(folder, name), size)
                arguments = f"{BUCKET}/{name}", json.dumps(options), str(THREADS)
                said = subprocess.check_output([sys.executable, "-c", _PEAK, *arguments])
            found, kibibytes = map(int, said.split())
            assert found == count
            lines[-1].append(f"{kibibytes / 1024:.0f} MiB")
    return _table(*lines)
