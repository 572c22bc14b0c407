"""Drawing the charts of docs/performance.md."""

import matplotlib.pyplot as plt

from benchmarks.report import DOCS, duration, ratio
from benchmarks.timing import Row

OURS, THEIRS = "#1f6feb", "#9aa4b2"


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
