"""Writing the figures into docs/performance.md."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

from benchmarks.timing import THREADS, Row

DOCS = Path(__file__).parents[1] / "docs"
MAIN, OPERATORS = DOCS / "performance.md", DOCS / "operator-performance.md"
PACKAGES = (
    "llvmlite",
    "numpy",
    "torch",
    "pytorch-ignite",
    "polars",
    "opencv-python-headless",
    "nvidia-dali-cuda120",
)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def ratio(value: float) -> str:
    return f"{value:.0f}x" if value >= 20 else f"{value:.1f}x" if value >= 2 else f"{value:.2f}x"


def cells(row: Row) -> dict[str, str]:
    peers = sorted(row.peers.items(), key=lambda peer: peer[1])
    return {
        "Work": row.work,
        "ogive": duration(row.seconds),
        "Over the limit": ratio(row.seconds / row.limit) if row.limit else "",
        "Extra memory": "" if row.memory is None else f"{row.memory:.1%}",
        "Peers, and their time over ogive's": ", ".join(
            f"{name} {duration(seconds)} (**{ratio(seconds / row.seconds)}**)"
            for name, seconds in peers
        ),
    }


def shown(row: Row) -> Row:
    print(" | ".join(cells(row).values()).replace("**", ""), flush=True)
    return row


def table(rows: list[Row]) -> str:
    body = [cells(row) for row in rows]
    names = [name for name in body[0] if any(row[name] for row in body)]
    lines = [names, ["---"] * len(names), *([row[name] for name in names] for row in body)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def summary(rows: list[Row]) -> str:
    """Return the README's table: each row beside its fastest peer."""
    lines = ["| Work | ogive | Fastest peer |", "|---|---|---|"]
    for row in rows:
        name, seconds = min(row.peers.items(), key=lambda peer: peer[1])
        peer = f"{name}, {ratio(seconds / row.seconds)} as long"
        lines.append(f"| {row.work} | {duration(row.seconds)} | {peer} |")
    return "\n".join(lines)


def growth(sizes: list[int]) -> str:
    second, last, most = (f"{size / 2**20:,.0f} MiB" for size in (sizes[1], sizes[-1], max(sizes)))
    return (
        f"With prefetching, the benchmarks' whole process held {second} after the JPEGs' second "
        f"epoch, "
        f"{last} after the {len(sizes)}th, and at most {most} after any."
    )


def machine() -> str:
    info = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    model = match[1] if (match := re.search(r"model name\s*: (.*)", info)) else platform.machine()
    vectors = "AVX-512" if "avx512f" in info else "AVX2" if "avx2" in info else "other vectors"
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return (
        f"{model} ({vectors}), {THREADS} threads, Python {platform.python_version()}, {packages}."
    )


def write(name: str, text: str, page: Path = MAIN) -> None:
    """Replace what lies between a pair of `<!-- name -->` comments in the page."""
    mark = f"<!-- {name} -->"
    before, _, after = page.read_text(encoding="utf-8").split(mark)
    page.write_text(f"{before}{mark}\n{text}\n{mark}{after}", encoding="utf-8")
