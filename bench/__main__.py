"""The command line of `bench/run`."""

import asyncio
import gc
import json
import signal
import subprocess
import sys
import time
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import click

from bench import gates, models, report, venvs
from bench.cases import CASES, TABLES, Outcome
from bench.measure import Bench

FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command(epilog=f"\b\nCases:\n{click.wrap_text(', '.join(CASES), 76)}")
@click.option("--only", multiple=True, metavar="CASE", help="Run this case, or those like 'held-*'. Repeats.")
@click.option("--alone", is_flag=True, help="Run our gate without Switchyard.")
@click.option("--litellm", is_flag=True, help="Add LiteLLM: a large install, and a much longer run.")
@click.option(
    "--floor", is_flag=True, help="Add a bare aiohttp relay, to show what the library itself costs."
)
@click.option("--rounds", default=5, show_default=True, type=click.IntRange(1), help="Rounds after warm-up.")
@click.option("--seed", default=1, show_default=True, help="Seed of the conversations.")
@click.option("--batched", is_flag=True, help="Write an unpaced reply's events together, not one by one.")
@click.option("--json", "json_file", type=FILE, help="Also write the figures and every sample here.")
@click.option("--plot", type=FILE, help="Also draw CPU per turn in this image.")
@click.option(
    "--profile",
    type=click.Path(file_okay=False, path_type=Path),
    help="Sample our gate with py-spy, into this folder. Sampling slows it.",
)
def main(
    only: tuple[str, ...],
    alone: bool,
    litellm: bool,
    floor: bool,
    rounds: int,
    seed: int,
    batched: bool,
    json_file: Path | None,
    plot: Path | None,
    profile: Path | None,
) -> None:
    """Measures advisor-gate beside Switchyard and prints Markdown tables. Needs Linux.

    Exits 1 if our gate fails to do a case's work. A missed target only shows in the tables.
    """
    if sys.platform != "linux":
        raise click.UsageError("The benchmark reads CPU time and memory from Linux's process accounting.")
    for pattern in only:
        if not any(fnmatch(name, pattern) for name in CASES):
            raise click.BadParameter(f"no case is like {pattern!r}; --help lists them", param_hint="--only")
    names = [name for name in CASES if not only or any(fnmatch(name, pattern) for pattern in only)]
    for folder in (profile, json_file and json_file.parent, plot and plot.parent):
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
    plotter = venvs.installed("matplotlib") / "python" if plot else None
    field = [gates.ours(), *([] if alone else [gates.switchyard()]), *([gates.litellm()] if litellm else [])]
    field += [gates.floor()] if floor else []

    # Unwind as for Ctrl-C, so that no gate outlives the benchmark.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    outcomes = asyncio.run(_run(names, field, rounds, seed, batched, profile))

    rows = [row for outcome in outcomes.values() for row in outcome.rows]
    versions = ", ".join(f"{gate.name} {gate.version}" for gate in field)
    writes = "batched" if batched else "written one by one"
    print(f"{report.machine()}.\n{versions}.\nRounds: {rounds}. Seed: {seed}. Events {writes}.\n")
    print(report.markdown(TABLES, rows))
    document = json.dumps(
        _document(outcomes, field) | {"rounds": rounds, "seed": seed, "batched": batched}, indent=1
    )
    if json_file:
        json_file.write_text(document)
    if plot and plotter:
        # -P keeps this folder off the path, where its modules could hide matplotlib's imports.
        command: gates.Command = [plotter, "-P", Path(__file__).with_name("plot.py"), plot]
        if subprocess.run(command, input=document, text=True).returncode:
            sys.exit(1)
    sys.exit(any(isinstance(row.figures.get(gates.OURS), str) for row in rows))


async def _run(
    names: list[str], field: list[gates.Gate], rounds: int, seed: int, batched: bool, profile: Path | None
) -> dict[str, Outcome]:
    outcomes = {}
    gc.disable()  # A collection here would pass for a gate's latency.
    async with models.serving(batched=batched) as scripted:
        bench = Bench(scripted, field, rounds, seed)
        for name in names:
            began = time.monotonic()
            outcomes[name] = await CASES[name](replace(bench, profile=profile and profile / name))
            judged = ", ".join(report.number(row.judged) for row in outcomes[name].rows if row.judged)
            print(f"{name} ({time.monotonic() - began:.0f} s) {judged}", file=sys.stderr)
    return outcomes


def _document(outcomes: dict[str, Outcome], field: list[gates.Gate]) -> dict[str, Any]:
    return {
        "machine": report.machine(),
        "versions": {gate.name: gate.version for gate in field},
        "rows": [
            vars(row) | {"case": name, "table": row.table.title, "judged": row.judged, "met": row.met}
            for name, outcome in outcomes.items()
            for row in outcome.rows
        ],
        "lanes": {
            name: {lane: vars(result) for lane, result in outcome.results.items()}
            for name, outcome in outcomes.items()
        },
    }


main(prog_name="bench/run")
