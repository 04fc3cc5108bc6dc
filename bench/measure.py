"""Runs lanes in interleaved rounds. A lane is one gate process with one workload."""

import asyncio
import gc
import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import aiohttp

from bench import process
from bench.gates import NO_PROXY, OURS, Failure, Gate, Running, started
from bench.models import Models
from bench.profiling import profiled
from bench.turns import Turn, play
from bench.verify import token_delays_ms, verify
from bench.workloads import KB, Sessions, Workload

Samples = dict[str, list[float]]


@dataclass
class Result:
    """A lane's samples, by quantity, or why there are none."""

    samples: Samples = field(default_factory=lambda: defaultdict(list))
    failure: str = ""

    def add(self, samples: Samples) -> None:
        for quantity, values in samples.items():
            self.samples[quantity] += values

    def median(self, quantity: str) -> float:
        return statistics.median(self.samples[quantity])

    def percentile(self, quantity: str, percent: int) -> float:
        return statistics.quantiles(self.samples[quantity], n=100, method="inclusive")[percent - 1]


@dataclass(frozen=True)
class Bench:
    models: Models
    gates: list[Gate]
    rounds: int
    seed: int
    profile: Path | None = None  # Where this case's profiles go, less the suffix.


@dataclass
class Lane:
    bench: Bench
    running: Running
    client: aiohttp.ClientSession
    sessions: Sessions

    async def play(self, turn: Turn, delay: float = 0) -> None:
        if delay:
            await asyncio.sleep(delay)
        self.bench.models.in_flight[turn.conversation] = turn
        try:
            await play(self.client, self.running.url, turn)
        finally:
            del self.bench.models.in_flight[turn.conversation]

    async def play_together(self, *plays: Awaitable[None]) -> None:
        tasks = [asyncio.ensure_future(one) for one in plays]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def play_checked(self, turns: list[Turn]) -> None:
        for turn in turns:
            await self.play(turn)
        self.verify(turns)

    def verify(self, turns: list[Turn]) -> None:
        for turn in turns:
            verify(turn, proxied=self.running.gate is not NO_PROXY)

    def another(self, workload: Workload) -> Sessions:
        return Sessions(workload, self.bench.seed, self.running.gate)


async def cost(lane: Lane) -> Samples:
    """One round: CPU per turn, peak memory, and each turn's time."""
    work, turns, pid = lane.sessions.workload, lane.sessions.round(), lane.running.pid
    await lane.play_checked([turn.earlier for turn in turns if turn.earlier])
    process.reset_peak(pid)
    before = await process.settled_cpu_ms(pid)
    if work.together:
        # Paced streams start out of step, or one wake-up would serve them all.
        await lane.play_together(*(lane.play(turn, n * work.gap * 7.25) for n, turn in enumerate(turns)))
    else:
        for turn in turns:
            await lane.play(turn, work.pause)
    cpu_ms = await process.settled_cpu_ms(pid) - before
    lane.verify(turns)
    samples = {
        "cpu_ms": [cpu_ms / len(turns)],
        "peak_mib": [process.peak_mib(pid)],
        "turn_ms": [turn.elapsed_ms for turn in turns],
    }
    if work.gap and work.kind == "live":
        samples["token_delay_ms"] = [statistics.median(token_delays_ms(turn)) for turn in turns]
    return samples


async def stall(lane: Lane) -> Samples:
    """One round: the longest that a live stream's tokens wait while the lane's own turn goes by."""
    [turn] = lane.sessions.round()
    work = lane.sessions.workload
    # Two minutes of tokens, which hurry to their end once the turn is over.
    sessions = lane.another(Workload("live", 8 * KB, 24_000, 1, styles=work.styles, gap=0.005))
    await lane.play_checked(sessions.preparation())
    over = asyncio.Event()
    bystander = replace(sessions.round()[0], finish=over)
    ended = 0.0

    async def interrupt() -> None:
        nonlocal ended
        await lane.play(turn, delay=0.2)
        ended = time.perf_counter() + 0.1
        await asyncio.sleep(0.3)
        over.set()

    await lane.play_together(lane.play(bystander), interrupt())
    lane.verify([turn, bystander])
    return {"stall_ms": [max(token_delays_ms(bystander, until=ended))], "turn_ms": [turn.elapsed_ms]}


async def interleave(
    bench: Bench,
    entries: dict[str, tuple[Gate, Workload]],
    measure: Callable[[Lane], Awaitable[Samples]] = cost,
    *,
    warm_up: bool = True,
) -> dict[str, Result]:
    results = {name: Result() for name in entries}
    async with AsyncExitStack() as stack:
        lanes: dict[str, Lane] = {}
        for name, (gate, workload) in entries.items():
            try:
                lane = await stack.enter_async_context(_lane(bench, gate, workload))
                await lane.play_checked(lane.sessions.preparation())
                if warm_up:
                    await measure(lane)
                lanes[name] = lane
            except Failure as failure:
                results[name].failure = str(failure)
        for name, lane in lanes.items():
            if bench.profile and lane.running.gate.name == OURS:
                await stack.enter_async_context(profiled(lane.running.pid, bench.profile, name))
        for number in range(bench.rounds):
            names = list(lanes)
            first = number % max(1, len(names))
            for name in names[first:] + names[:first]:
                gc.collect()
                try:
                    results[name].add(await measure(lanes[name]))
                except Failure as failure:
                    results[name] = Result(failure=str(failure))
                    del lanes[name]
    return results


async def start_up(lane: Lane) -> Samples:
    """A new process: its time to ready, and its memory at rest before and after some small turns."""
    gate, pid = lane.running.gate, lane.running.pid
    await process.settled_cpu_ms(pid)
    idle = process.resident_mib(pid)
    await lane.play_checked(lane.sessions.round())
    if gate.reviews:
        await lane.play_checked(lane.another(replace(lane.sessions.workload, kind="redo")).round())
    await process.settled_cpu_ms(pid)
    return {"start_ms": [lane.running.start_ms], "idle_mib": [idle], "used_mib": [process.resident_mib(pid)]}


async def growth(lane: Lane) -> Samples:
    """A new process: CPU per turn, and how far the turns raise its memory from where small ones left it."""
    await lane.play_checked(lane.another(replace(lane.sessions.workload, size=8 * KB, events=50)).round())
    before = process.resident_mib(lane.running.pid)
    samples = await cost(lane)
    return samples | {"growth_mib": [samples["peak_mib"][0] - before]}


async def afresh(
    bench: Bench, entries: dict[str, tuple[Gate, Workload]], measure: Callable[[Lane], Awaitable[Samples]]
) -> dict[str, Result]:
    """Like `interleave`, with a new process for every round, for what only a new process shows."""
    results = {name: Result() for name in entries}
    for _ in range(bench.rounds):
        for name, entry in entries.items():
            if not results[name].failure:
                once = await interleave(replace(bench, rounds=1), {name: entry}, measure, warm_up=False)
                results[name].add(once[name].samples)
                results[name].failure = once[name].failure
    return results


@asynccontextmanager
async def _lane(bench: Bench, gate: Gate, workload: Workload) -> AsyncIterator[Lane]:
    async with (
        started(
            gate, bench.models.url, workload.executor_protocol, live=workload.kind in ("live", "passed")
        ) as running,
        aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=3),
            timeout=aiohttp.ClientTimeout(total=120),
        ) as client,
    ):
        yield Lane(bench, running, client, Sessions(workload, bench.seed, gate))
