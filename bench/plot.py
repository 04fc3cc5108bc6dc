"""Draws CPU per turn from the benchmark's JSON, in matplotlib's own environment: plot.py IMAGE < JSON."""

import json
import sys

from matplotlib.figure import Figure

OURS, PEER = "advisor-gate", "Switchyard"


def _compared(ratio: float) -> str:
    return f", {ratio:.1f}x less" if ratio >= 1 else f", {1 / ratio:.1f}x more"


def main() -> None:
    run = json.load(sys.stdin)
    rows = [row for row in run["rows"] if row["table"] == "CPU per turn" and row["judged"]]
    if not rows:
        sys.exit(f"Nothing to plot: no CPU case ran on both {OURS} and {PEER}.")
    figure = Figure(figsize=(9, 1.6 + 0.5 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for name, offset, colour in ((PEER, -0.2, "#b8bec6"), (OURS, 0.2, "#1f6fb2")):
        shares = [100 * row["figures"][name] / row["figures"][PEER] for row in rows]
        places = [place + offset for place in range(len(rows))]
        bars = axes.barh(places, shares, 0.38, color=colour, label=f"{name} {run['versions'][name]}")
        labels = [
            f"{row['figures'][name]:.3g} ms" + (_compared(row["judged"]) if name == OURS else "")
            for row in rows
        ]
        axes.bar_label(bars, labels, padding=4, fontsize=9)
    axes.set_yticks(range(len(rows)), [row["label"] for row in rows])
    axes.set(xlabel=f"CPU per turn, % of {PEER}'s (shorter is better)", ylim=(len(rows) - 0.5, -0.5))
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.supxlabel(run["machine"], fontsize=8, color="#666666")
    figure.savefig(sys.argv[1], dpi=130)


if __name__ == "__main__":
    main()
