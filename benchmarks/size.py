"""Data too large for one process: Dask, the bytes that workers send, and files past `memory`."""

import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import ogive as og
from benchmarks.timing import THREADS, Case
from ogive.executors.dask import tasks

SEVERAL = [0.01, 0.5, 0.99]
PERCENTILES = [i / 100 for i in range(1, 100)]
FILES = 32
MIB = 1 << 20


@contextmanager
def _cluster() -> Iterator[Any]:
    with (
        LocalCluster(
            n_workers=THREADS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=None,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _noise(size: int, chunk: int = 1 << 24) -> Any:
    return da.random.default_rng(0).standard_normal(size, chunks=chunk, dtype="f4")


def percentiles() -> Iterator[Case]:
    """The chunks are in memory already, so that neither side is timed making them."""
    ordered = np.sort(_noise(1 << 28).compute())

    def case(work: str, x: Any, q: list[float], client: Any = None) -> Case:
        scheduler = {"scheduler": client} if client else {"num_workers": THREADS}
        ours = {"client": client} if client else {"threads": THREADS}
        theirs = da.percentile(x, np.multiply(q, 100), method="lower")
        wanted = ordered[np.floor(np.multiply(q, len(ordered) - 1)).astype(np.int64)]
        return Case(
            work,
            partial(og.quantile, x, q, method="lower", progress=False, **ours),
            {"dask.array.percentile": partial(theirs.compute, **scheduler)},
            partial(assert_array_equal, wanted),
        )

    x = _noise(1 << 28).persist()
    yield case("median of 2^28 float32 in 16 chunks, on threads", x, [0.5])
    yield case("99 percentiles of the same", x, PERCENTILES)
    with _cluster() as client:
        x = client.persist(_noise(1 << 28))
        yield case("median, on two worker processes", x, [0.5], client)
        yield case("99 percentiles, on the same", x, PERCENTILES, client)


def _table(*lines: list[str]) -> str:
    rows = [lines[0], ["---"] * len(lines[0]), *lines[1:]]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _write(folder: Path, nbytes: int) -> None:
    folder.mkdir()
    for i in range(FILES):
        values = np.random.default_rng(i).standard_normal(nbytes // 4 // FILES, "f4")
        np.save(folder / f"{i:02}.npy", values)


def _check(folder: Path, answers: dict[float, set[float]]) -> None:
    """Count, file by file, the values below each answer and those equal to it."""
    assert all(len(values) == 1 for values in answers.values()), answers
    found = np.array([min(values) for values in answers.values()], "f4")
    below = through = count = 0
    for path in folder.iterdir():
        (x := np.load(path)).sort()
        below, through = below + x.searchsorted(found), through + x.searchsorted(found, "right")
        count += len(x)
    ranks = np.floor(np.multiply(list(answers), count - 1))
    assert np.all((below <= ranks) & (ranks < through))


# A child starts with its parent's peak, so this small process stands between. Linux's count of the
# bytes that a process has read includes those of the children that it has waited for.
_WATCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
print(peak, open("/proc/self/io").read().split()[1], file=sys.stderr)
"""


def _command(folder: Path, q: list[float]) -> tuple[list[float], int, int]:
    """Return `ogive stats`'s quantiles, peak resident size and bytes read."""
    command = [sys.executable, "-c", _WATCHER, sys.executable, "-m", "ogive", "stats", str(folder)]
    command += ["-q", ",".join(map(str, q)), "--method", "lower", "--memory", "256MiB", "--json"]
    done = subprocess.run([*command, "--threads", str(THREADS)], capture_output=True, check=True)
    peak, read = map(int, done.stderr.split()[-2:])
    return json.loads(done.stdout)["quantiles"], peak, read


def _sent(client: Any, folder: Path, q: list[float]) -> tuple[list[float], int]:
    """Return the quantiles, and what all the workers sent each other and the client."""

    def total() -> int:
        each = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(each.values())

    before = total()
    stats = og.summarize(folder, quantiles=q, method="lower", client=client, progress=False)
    return stats.quantiles.tolist(), total() - before


def files() -> str:
    lines = [["Files", "Quantiles", "Reads", "Peak resident", "Sent by two workers"]]
    for nbytes in (8 << 30) // 10, 8 << 30:
        with tempfile.TemporaryDirectory() as scratch:
            _write(folder := Path(scratch, "data"), nbytes)
            # The program reads its own modules too; this run also compiles.
            _write(tiny := Path(scratch, "tiny"), 8 * MIB)
            own = _command(tiny, SEVERAL)[2] - 2 * 8 * MIB
            runs = [(q, *_command(folder, q)) for q in (SEVERAL, PERCENTILES)]
            answers: dict[float, set[float]] = {}
            with _cluster() as client:
                for q, found, peak, read in runs:
                    again, sent = _sent(client, folder, q)
                    for level, *values in zip(q, found, again, strict=True):
                        answers.setdefault(level, set()).update(np.float32(values).tolist())
                    reads = f"{(read - own) / nbytes:.2f}"
                    figures = f"{peak / MIB:.0f} MiB", f"{sent / MIB:.2f} MiB"
                    lines.append([f"{nbytes / 2**30:.1f} GiB", str(len(q)), reads, *figures])
            _check(folder, answers)
    return _table(*lines)


def _tally_sizes(x: Any, **options: Any) -> list[int]:
    """Return the bytes in the merged tally of each pass."""
    sizes, finish = [], tasks.finish

    def weighed(parcel: bytes, *parts: Any) -> Any:
        sizes.append(len(tasks.merge(1 << 62, *parts)))
        return finish(parcel, *parts)

    with patch.object(tasks, "finish", weighed):
        og.summarize(x, progress=False, **options)
    return sizes


def _decimal(nbytes: float) -> str:
    power = min(int(math.log10(nbytes / 0.9995)) // 3, 3)
    return f"{nbytes / 1000**power:.3g} {('B', 'kB', 'MB', 'GB')[power]}"


def tallies() -> str:
    """A terabyte fills every bin that holds a rank. Here the values crowd into few bins instead."""
    rng = da.random.default_rng(0)
    uniform = rng.random(1 << 25, chunks=1 << 22, dtype="f4")
    pixels = rng.integers(0, 256, (1 << 20, 3), "u1", chunks=(1 << 17, 3))
    crowded = 1 + uniform * np.float32(127 / 512)  # 127 bins of the first pass.
    cases = {
        "float32: moments": _tally_sizes(uniform),
        "uint8, 3 channels: any quantiles": _tally_sizes(pixels, per=1, quantiles=SEVERAL),
        "16 bits: any quantiles": _tally_sizes(uniform.astype("f2"), quantiles=SEVERAL),
        "float32: 3 quantiles": _tally_sizes(crowded, quantiles=SEVERAL),
        "float32: 99 quantiles": _tally_sizes(crowded, quantiles=PERCENTILES),
    }
    lines = [["Asked", "Tally of each pass", "Sent by 100 workers", "Of a terabyte"]]
    for name, sizes in cases.items():
        # Every worker's tally moves once, a merged one moves for each three more, and a count
        # past 2^32 triples it. The moments of up to 4,096 shares travel apart.
        most = sizes[0] * 4096 if name.endswith("moments") else sum(sizes) * (100 + 3 * 33)
        lines.append([name, ", ".join(map(_decimal, sizes)), _decimal(most), f"{most / 1e12:.4%}"])
    return _table(*lines)
