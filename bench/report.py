"""Rows of figures, judged against their targets and set as Markdown."""

import os
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bench.gates import OURS, SWITCHYARD

Figure = float | str  # A string says why the gate has no figure.


@dataclass(frozen=True)
class Table:
    title: str
    unit: str
    against_peer: bool = False  # Targets are a least ratio of Switchyard's figure to ours, not a ceiling.


@dataclass(frozen=True)
class Row:
    table: Table
    label: str
    figures: dict[str, Figure]
    target: float | None = None

    @property
    def judged(self) -> float | None:
        """The number that the target is about."""
        ours, peer = self.figures.get(OURS), self.figures.get(SWITCHYARD)
        if not isinstance(ours, float):
            return None
        if not self.table.against_peer:
            return ours
        return peer / ours if isinstance(peer, float) else None

    @property
    def met(self) -> bool | None:
        if self.judged is None or self.target is None:
            return None
        return self.judged >= self.target if self.table.against_peer else self.judged <= self.target


def machine() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    cores, gib = (
        len(os.sched_getaffinity(0)),
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30,
    )
    return (
        f"{model[1] if model else platform.machine()}, {cores} cores, {gib:.0f} GiB, "
        f"Linux {platform.release()}, Python {platform.python_version()}"
    )


def markdown(tables: Iterable[Table], rows: list[Row]) -> str:
    groups = ([row for row in rows if row.table == table] for table in tables)
    return "\n\n".join(_table(group) for group in groups if group)


def number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def _table(rows: list[Row]) -> str:
    table = rows[0].table
    gates = list(dict.fromkeys(name for row in rows for name in row.figures))
    columns = {"Work": [row.label for row in rows]}
    columns |= {name: [_cell(row.figures.get(name)) for row in rows] for name in gates}
    if table.against_peer:
        columns[f"Less than {SWITCHYARD}"] = [f"{row.judged:.2f}x" if row.judged else "" for row in rows]
    bound = "≥ {:g}x" if table.against_peer else "≤ {:g}"
    columns["Target"] = [bound.format(row.target) if row.target else "" for row in rows]
    columns["Met"] = [{True: "yes", False: "**no**", None: ""}[row.met] for row in rows]
    filled = [[name, "---", *cells] for name, cells in columns.items() if any(cells)]
    lines = [f"| {' | '.join(cells)} |" for cells in zip(*filled, strict=True)]
    failures = dict.fromkeys(
        f"- {name} failed: {' '.join(figure.split())}"
        for row in rows
        for name, figure in row.figures.items()
        if isinstance(figure, str)
    )
    return "\n".join(
        [f"### {table.title} ({table.unit})", "", *lines, *([""] if failures else []), *failures]
    )


def _cell(figure: Figure | None) -> str:
    return "" if figure is None else "failed" if isinstance(figure, str) else number(figure)
