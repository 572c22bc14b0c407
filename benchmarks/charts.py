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


def by_size(rows: list[Row]) -> str:
    """Plot the sweep of sizes; return a sentence on where each call is ahead."""
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    sentences = []
    for work, panel in zip(dict.fromkeys(r.work.split(": ")[0] for r in rows), panels, strict=True):
        own = {int(row.work.split(": ")[1]): row for row in rows if row.work.startswith(work)}
        for peer in next(iter(own.values())).peers:
            times = {n: 1e9 * row.peers[peer] / n for n, row in own.items() if peer in row.peers}
            panel.plot(list(times), list(times.values()), lw=1, label=peer)
        ours = [1e9 * row.seconds / n for n, row in own.items()]
        panel.plot(list(own), ours, color="black", lw=2.5, label="ogive")
        panel.set(title=work, xlabel="float32 values", xscale="log", yscale="log")
        panel.grid(alpha=0.3)
        panel.legend(frameon=False)
        sentences.append(f"- **{work}:** {_lead(own)}")
    panels[0].set_ylabel("nanoseconds for each value")
    figure.savefig(DOCS / "sizes.png", dpi=100)
    return "\n".join(sentences)


def _lead(rows: dict[int, Row]) -> str:
    """Say from which size ogive beats the best peer at every size, and by how much."""
    leads = {size: min(row.peers.values()) / row.seconds for size, row in rows.items()}
    last_loss = max((size for size, lead in leads.items() if lead < 1), default=0)
    ahead = {size: lead for size, lead in leads.items() if size > last_loss}
    if not ahead:
        return "a peer is faster at the largest size."
    closest = min(ahead, key=ahead.__getitem__)
    text = (
        f"from {min(ahead):,} values up, the best peer takes {ratio(ahead[closest])} as long "
        f"(at {closest:,}) to {ratio(max(ahead.values()))}."
    )
    worst = min(leads, key=leads.__getitem__)
    loss = f" Below that ogive loses, by most at {worst:,} values: {ratio(leads[worst])}."
    return text + loss * bool(last_loss)
