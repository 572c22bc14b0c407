"""Moments of tables, against only reading them with pyarrow or NumPy."""

import gzip
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
from numpy.testing import assert_allclose

import ogive as og
from benchmarks.timing import THREADS, Case


def _mixed(rows: int, columns: int) -> pa.Table:
    """Floats, of which a few are null, and every fourth column integers."""
    rng, arrays = np.random.default_rng(0), {}
    for i in range(columns):
        values = rng.integers(0, 1000, rows) if i % 4 == 3 else rng.normal(i, 1, rows).round(6)
        arrays[f"c{i}"] = pa.array(values, mask=rng.random(rows) < 0.01 if i % 4 == 1 else None)
    return pa.table(arrays)


def _lists(rows: int, width: int) -> pa.Table:
    values = np.random.default_rng(0).standard_normal(rows * width, np.float32)
    return pa.table({"state": pa.ListArray.from_arrays(np.arange(rows + 1) * width, values)})


def _case(work: str, table: pa.Table, path: Path, read: Callable[[Path], Any]) -> Case:
    def check(stats: og.Stats) -> None:
        first = table.column(0).combine_chunks()
        first = first.flatten()[:: len(first[0])] if first.type.num_fields else first
        assert_allclose(stats.std[0], first.to_numpy().std(dtype=float), rtol=1e-9)
        assert stats.masked.sum() == sum(column.null_count for column in table.columns)

    measure = partial(og.summarize, path, per="C", threads=THREADS, progress=False)
    return Case(work, measure, {"pyarrow reading only": partial(read, path)}, check)


def _wide(rows: int, columns: int, path: Path) -> Case:
    values = np.random.default_rng(0).random((rows, columns)).round(4)
    header = ",".join(f"c{i}" for i in range(columns))
    np.savetxt(path, values, "%.4f", ",", header=header, comments="")
    return Case(
        f"CSV, {rows:,} rows of {columns:,} columns",
        partial(og.summarize, path, per="C", threads=THREADS, progress=False),
        {"np.loadtxt reading only": partial(np.loadtxt, path, delimiter=",", skiprows=1)},
        lambda stats: assert_allclose(stats.std, values.std(0), rtol=1e-9),
    )


def cases() -> Iterator[Case]:
    pa.set_cpu_count(THREADS)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.parquet")
        for work, make in {
            "2M rows of 8 columns": partial(_mixed, 2_000_000, 8),
            "20,000 rows of 500 columns": partial(_mixed, 20_000, 500),
            "500,000 lists of 14 float32": partial(_lists, 500_000, 14),
        }.items():
            pq.write_table(table := make(), path)
            yield _case(f"Parquet, {work}", table, path, pq.read_table)
        path = Path(folder, "table.csv")
        for rows, columns in (1_000_000, 8), (20_000, 500):
            pyarrow.csv.write_csv(table := _mixed(rows, columns), path)
            work = f"CSV, {rows:,} rows of {columns} columns"
            yield _case(work, table, path, pyarrow.csv.read_csv)
        for rows in 20, 400:
            yield _wide(rows, 50_000, path)
        pyarrow.csv.write_csv(table := _mixed(1_000_000, 8), path)
        (packed := Path(folder, "table.csv.gz")).write_bytes(gzip.compress(path.read_bytes(), 1))
        yield _case(
            "CSV with gzip, 1,000,000 rows of 8 columns", table, packed, pyarrow.csv.read_csv
        )
        pyarrow.feather.write_feather(table, path := Path(folder, "table.feather"))
        yield _case("Feather, 1,000,000 rows of 8 columns", table, path, pyarrow.feather.read_table)
