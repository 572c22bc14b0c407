"""What limits the use of many cores: the GIL, and the cost of each thread."""

import json
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

from benchmarks import gil
from benchmarks.report import duration
from benchmarks.timing import THREADS

MANY = 64


def _cost(job: str, folder: str, threads: int) -> tuple[float, int]:
    """Return a job's seconds and the peak resident bytes, from a process of its own."""
    command = [sys.executable, "-m", "benchmarks.cores", job, folder, str(threads)]
    seconds, resident = json.loads(subprocess.check_output(command))
    return seconds, resident


def table() -> str:
    from benchmarks.files import write_photos

    names = "Work", "Holds the GIL", "Bound on speed-up", "1 thread", f"{THREADS} threads"
    lines = [[*names, f"{MANY} threads"], ["---"] * 6]
    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root, "photos")).mkdir()
        write_photos(folder, gil.PHOTOS, quality=90)
        for job, (work, _) in gil.JOBS.items():
            share = sum(gil.stacks(job, root).values())
            costs = (_cost(job, root, threads) for threads in (1, THREADS, MANY))
            cells = [f"{duration(seconds)}, {resident >> 20} MiB" for seconds, resident in costs]
            lines.append([work, f"{share:.1%}", f"{1 / share:.0f}x", *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _peak_resident() -> int:
    """Return this process's own peak. `ru_maxrss` would include that of its parent."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


if __name__ == "__main__":
    call = gil.JOBS[sys.argv[1]][1](sys.argv[2], int(sys.argv[3]))
    call()
    rounds = 5 if timeit.timeit(call, number=1) > 0.1 else 51
    seconds = statistics.median(timeit.repeat(call, number=1, repeat=rounds))
    print(json.dumps([seconds, _peak_resident()]))
