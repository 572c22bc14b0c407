"""Writing the figures into docs/performance.md, and drawing its charts."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.timing import THREADS, Row

DOCS = Path(__file__).parents[1] / "docs"
PACKAGES = (
    "numba",
    "numpy",
    "torch",
    "pytorch-ignite",
    "polars",
    "opencv-python-headless",
    "nvidia-dali-cuda120",
)
OURS, THEIRS = "#1f6feb", "#9aa4b2"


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


def write(name: str, text: str, page: Path = DOCS / "performance.md") -> None:
    """Replace what lies between a pair of `<!-- name -->` comments in the page."""
    mark = f"<!-- {name} -->"
    before, _, after = page.read_text(encoding="utf-8").split(mark)
    page.write_text(f"{before}{mark}\n{text}\n{mark}{after}", encoding="utf-8")


def bars(rows: list[Row], name: str) -> None:
    heights = [len(row.peers) + 2 for row in rows]
    figure, panels = plt.subplots(
        len(rows), figsize=(7.5, 0.3 * sum(heights)), height_ratios=heights, layout="constrained"
    )
    for panel, row in zip(panels, rows, strict=True):
        times = {"ogive": row.seconds, **dict(sorted(row.peers.items(), key=lambda x: x[1]))}
        drawn = panel.barh(list(times), times.values(), color=[OURS] + [THEIRS] * len(row.peers))
        panel.bar_label(drawn, [duration(seconds) for seconds in times.values()], padding=4)
        panel.set_title(row.work, loc="left", fontsize=10, fontweight="bold")
        panel.set(xticks=[], xlim=(0, 1.12 * max(times.values())), frame_on=False)
        panel.tick_params(length=0)
        panel.invert_yaxis()
    figure.savefig(DOCS / f"{name}.png", dpi=100)


def curves(rows: list[Row]) -> str:
    """Plot the sweep of slice lengths; return a sentence on its closest point."""
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    for axis, panel in enumerate(panels):
        own = {int(row.work.split()[1]): row for row in rows if row.work.startswith(str(axis))}
        for peer in rows[0].peers:
            panel.plot(list(own), [1e3 * row.peers[peer] for row in own.values()], lw=1, label=peer)
        times = [1e3 * row.seconds for row in own.values()]
        panel.plot(list(own), times, color="black", lw=2.5, label="ogive")
        panel.set(title=f"median along axis {axis}", xlabel="slice length", yscale="log")
        panel.set_xscale("log", base=2)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("milliseconds")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(DOCS / "sweep.png", dpi=100)
    times_ours, peer, work = min(
        (seconds / row.seconds, peer, row.work)
        for row in rows
        for peer, seconds in row.peers.items()
    )
    axis_name, length = work.split()
    return (
        f"The closest that any peer comes is {peer}, for slices of {int(length):,} along axis "
        f"{axis_name}: it takes {ratio(times_ours)} as long."
    )
