"""The advisor's bill on recorded runs, beside Switchyard's: `python -m bench.reviews FILES`."""

import asyncio
import os
import random
import signal
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import click
from msgspec import json

from advisor_gate.replay.files import runs_in
from advisor_gate.replay.run import BadRun
from bench import gates, process, report
from bench.claims import SUBMIT, Recording
from bench.gates import OURS, SWITCHYARD
from bench.playback import playing

CHARS_PER_TOKEN = 4
SHORTEST_CACHED = 1024 * CHARS_PER_TOKEN  # Providers cache no shorter prompt.
NO_LIMIT = 1000
# Chosen by looking at the published runs, so it flatters Switchyard on them.
DONE_WORDS = r"(?i)\b(complete|done|successfully|summary|verified|ha(s|ve) been)\b"
COLUMNS = (
    "Gate",
    "Claims reviewed",
    "Reviews a run",
    "Advisor tokens a run",
    "Of them, a cache can serve",
    "Evidence kept",
    "CPU ÷ ours",
)


@dataclass
class Tally:
    claims: int = 0
    reviews: int = 0
    chars: int = 0
    cached: int = 0
    evidence: list[bool] = field(default_factory=list)
    cpu_ms: float = 0

    def add(self, run: Recording, reviews: list[tuple[int, str]]) -> None:
        questions, by_turn = [question for _, question in reviews], dict(reviews)
        repeated = (len(os.path.commonprefix(pair)) for pair in pairwise(questions))  # noqa: RUF071
        self.claims += sum(at in by_turn for at in run.claims)
        self.reviews += len(reviews)
        self.chars += sum(map(len, questions))
        self.cached += sum(chars for chars in repeated if chars >= SHORTEST_CACHED)
        self.evidence += [run.evidence_is_in(by_turn[at], at) for at in run.submissions if at in by_turn]


def recordings(path: Path) -> Iterator[Recording]:
    for run in runs_in([path]):
        if run.request.protocol.kind != "chat":
            raise BadRun(f"{path}: run {run.id} is not in the Chat Completions format")
        messages = [json.decode(message) for message in run.request.history.messages]
        yield Recording(messages, [tool.name for tool in run.request.tools])


def switchyard_settings(runs: list[Recording]) -> dict[str, dict[str, object]]:
    """Its default, what its manual advises for coding agents, and the best that we found for such runs."""
    tools = any(run.tools for run in runs)
    pattern = {"gate_trigger": "pattern", "gate_trigger_pattern": DONE_WORDS if tools else SUBMIT}
    settings: dict[str, dict[str, object]] = {
        "default": {},
        "as advised": {"max_reviews": 3, "gate_stall_turns": 30, "gate_min_tool_results": 3},
        "fitted pattern": {"max_reviews": NO_LIMIT, **pattern},
    }
    if tools and any(run.replies for run in runs):
        settings["every reply"] = {"max_reviews": NO_LIMIT, "gate_min_tool_results": 1}
    return settings


async def measure(lanes: dict[str, gates.Gate], runs: list[Recording], sessions: bool) -> dict[str, Tally]:
    tallies = {name: Tally() for name in lanes}
    async with playing() as player, AsyncExitStack() as stack:
        running = [
            (tallies[name], await stack.enter_async_context(gates.started(gate, player.url, "chat", False)))
            for name, gate in lanes.items()
        ]
        began = [await process.settled_cpu_ms(gate.pid) for _, gate in running]
        for number, run in enumerate(runs):
            # The gates take turns, so that a busy moment of the machine falls on all of them.
            for tally, gate in running:
                tally.add(run, await player.play(gate, run, f"run-{number}" if sessions else None))
        for (tally, gate), before in zip(running, began, strict=True):
            tally.cpu_ms = await process.settled_cpu_ms(gate.pid) - before
    return tallies


def rows(tallies: dict[str, Tally], runs: list[Recording]) -> Iterator[tuple[str, ...]]:
    claims = sum(len(run.claims) for run in runs)
    for name, tally in tallies.items():
        yield (
            name,
            f"{tally.claims} of {claims}",
            f"{tally.reviews / len(runs):.2f}",
            f"{round(tally.chars / CHARS_PER_TOKEN / len(runs), -2):,.0f}",
            f"{tally.cached / tally.chars:.0%}" if tally.chars else "",
            f"{sum(tally.evidence)} of {len(tally.evidence)}" if tally.evidence else "",
            f"{tally.cpu_ms / tallies[OURS].cpu_ms:.2f}",
        )


@click.command()
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Play only N runs of each file.")
@click.option("--seed", default=1, show_default=True, help="Seed of the sample.")
@click.option("--max-chars", type=click.IntRange(256), help="Set transcript_max_chars on every gate.")
@click.option("--sessions/--no-sessions", default=True, help="Name each run in x-session-id, or do not.")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(
    files: tuple[Path, ...], sample: int | None, seed: int, max_chars: int | None, sessions: bool
) -> None:
    """Plays the runs in FILES through both real gates, and prints a table for each file. Needs Linux.

    FILES are as for `advisor-gate replay`, with messages in the Chat Completions format.
    """
    # Unwind as for Ctrl-C, so that no gate outlives the benchmark.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cap = {"transcript_max_chars": max_chars} if max_chars else {}
    print(f"{report.machine()}.")
    for path in files:
        try:
            every = list(recordings(path))
            runs = random.Random(seed).sample(every, min(sample or len(every), len(every)))
            lanes = {OURS: gates.ours(**cap)} | {
                f"{SWITCHYARD}, {name}": gates.switchyard(**settings, **cap)
                for name, settings in switchyard_settings(every).items()
            }
            tallies = asyncio.run(measure(lanes, runs, sessions))
        except (BadRun, gates.Failure) as error:
            raise click.ClickException(str(error)) from None
        turns, cpu = sum(len(run.turns) for run in runs), tallies[OURS].cpu_ms / len(runs)
        print(
            f"\n{path.name}: {len(runs)} of {len(every)} runs, {turns:,} turns, our CPU {cpu:.0f} ms a run.\n"
        )
        for cells in (COLUMNS, ["---"] * len(COLUMNS), *rows(tallies, runs)):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
