"""Reading a long trail: `python -m bench.trail`. It fills a store through the gate's own writer."""

import asyncio
import random
import secrets
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import islice

import click
import msgspec
from valkey import Valkey

from advisor_gate.config.schema import State
from advisor_gate.console import html
from advisor_gate.gate.conversation import Usage
from advisor_gate.gate.cost import Spend
from advisor_gate.state import open_store
from advisor_gate.state.records import DAY
from advisor_gate.state.review import Review
from advisor_gate.state.store import Store
from advisor_gate.state.task import Origin, Step, Update
from advisor_gate.trail import comparison, story, summary
from advisor_gate.trail.query import EVERYTHING, Query, ReviewQuery, TaskQuery
from advisor_gate.trail.search import search
from advisor_gate.trail.write import write
from bench import report

SHORT, ROUNDS = 10_000, 15
SHAPES = {"tasks": summary.tasks, "reviews": summary.reviews, "report": comparison.report}


def month_of(tasks: int) -> Iterator[Update]:
    """Three routes, both modes, and a mix of outcomes, evenly over the last 30 days."""
    chance, now = random.Random(1), time.time()
    for number in range(tasks):
        at, id = now - 30 * DAY * (1 - number / tasks), f"{chance.getrandbits(64):016x}"
        mode = chance.choice(["enforce", "shadow"])
        origin = Origin(route=f"agent-{chance.randrange(3)}", mode=mode, session=f"session-{number // 4}")
        verdicts = chance.choices([["approve"], ["redo", "approve"], ["redo"], [None]], [70, 15, 10, 5])[0]
        tokens, answer = Usage(chance.randrange(9000, 30_000), 200, 4000), "The tests pass. " * 10
        reviews = [
            Review(
                id=f"{chance.getrandbits(48):012x}",
                time=at,
                task=id,
                **msgspec.structs.asdict(origin),
                trigger="auto",
                outcome="decided" if verdict else "timeout",
                verdict=verdict,
                plan="Run the tests. " * 20 * (verdict == "redo"),
                held_text=answer,
                advisor="large",
                latency_ms=chance.randrange(2000, 9000),
                advisor_tokens=tokens,
                cost_usd=0.07,
            )
            for verdict in verdicts
        ]
        last = Step(at, "answer", answer, verdict=verdicts[-1], reason="" if verdicts[-1] else "timeout")
        spend = [Spend("executor", "small", tokens, 0.02), Spend("advisor", "large", tokens, 0.07)]
        yield Update(
            task=id,
            time=at,
            origin=origin,
            prompt="Fix the failing test. " * 5,
            turns=12,
            steps=(*map(story.review_step, reviews), last),
            reviews=tuple(reviews),
            spend=(*spend, *[Spend("discarded", "small", tokens, 0.01)] * ("redo" in verdicts)),
            success=chance.choice([True, False, None]),
        )


def reads(store: Store, oldest: str) -> dict[str, Callable[[], Awaitable[object]]]:
    def read(section: str, query: Query, page: bool = True) -> Callable[[], Awaitable[object]]:
        async def run() -> object:
            found = await search(store, query, every_result=page)
            assert found.sums.listed and (found.records or not query.limit), query
            shaped = SHAPES[section](found)
            return (
                html.page(section, shaped, found, query, EVERYTHING) if page else msgspec.json.encode(shaped)
            )

        return run

    return {
        "The page of tasks": read("tasks", TaskQuery()),
        "The same, for a week of one route's unreviewed": read(
            "tasks", TaskQuery(route="agent-1", outcome="unreviewed", since="7d")
        ),
        "The same, for the last day": read("tasks", TaskQuery(since="24h")),
        "The page of reviews": read("reviews", ReviewQuery()),
        "The oldest task's page, by id": read("tasks", TaskQuery(id=oldest)),
        "One session": read("tasks", TaskQuery(session="session-7")),
        "A month's totals": read("tasks", TaskQuery(since="30d", limit=0), page=False),
        "The report": read("report", TaskQuery(limit=0)),
    }


def cpu_seconds(url: str | None) -> float:
    """Ours, and the server's if there is one."""
    if url is None:
        return time.process_time()
    with Valkey.from_url(url) as server:
        used = server.info("cpu")
    return time.process_time() + used["used_cpu_user"] + used["used_cpu_sys"]


async def filled(url: str, namespace: str, tasks: int) -> Store:
    keep = {"keep_reviews": 2 * tasks, "keep_reviews_days": 31, "timeout_ms": 60_000}
    store, updates = open_store(State(url=url, namespace=namespace, **keep)), month_of(tasks)
    while batch := list(islice(updates, 500)):
        await write(store, batch)
    return store


async def measure(url: str | None, tasks: int) -> dict[str, tuple[float, float]]:
    """For each read, the mean milliseconds of CPU and the median on the clock."""
    with tempfile.TemporaryDirectory() as folder:
        store = await filled(url or f"sqlite://{folder}/state.db", f"bench-{secrets.token_hex(4)}", tasks)
        figures = {}
        for name, read in reads(store, next(month_of(tasks)).task).items():
            await read()
            samples, cpu = [], cpu_seconds(url)
            for _ in range(ROUNDS):
                began = time.perf_counter()
                await read()
                samples.append(1000 * (time.perf_counter() - began))
            figures[name] = 1000 * (cpu_seconds(url) - cpu) / ROUNDS, statistics.median(samples)
        await store.close()
    return figures


@click.command()
@click.option("--tasks", default=1_000_000, show_default=True, type=click.IntRange(SHORT))
@click.option("--url", help="A throw-away Valkey to fill, in place of a SQLite file. What is written stays.")
def main(tasks: int, url: str | None) -> None:
    """Times the reads of a trail of TASKS tasks, beside one of 10,000. A million take about 3 GB."""
    short, long = (asyncio.run(measure(url, size)) for size in (SHORT, tasks))
    print(f"{report.machine()}.\n")
    print(f"| Read, in ms | CPU, {SHORT:,} tasks | CPU, {tasks:,} | Ratio | On the clock, {tasks:,} |")
    print("|---|---|---|---|---|")
    for name, (cpu, clock) in long.items():
        print(f"| {name} | {short[name][0]:.1f} | {cpu:.1f} | {cpu / short[name][0]:.1f} | {clock:.1f} |")


if __name__ == "__main__":
    main()
