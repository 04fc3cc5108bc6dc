"""The cases, their targets, and the table rows that each one gives."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from bench import measure
from bench.conversations import CODE, LONG, SHORT
from bench.gates import NO_PROXY, OURS, Gate
from bench.measure import Bench, Result
from bench.report import Figure, Row, Table
from bench.workloads import KB, MB, Workload

CPU = Table("CPU per turn", "ms", against_peer=True)
PEAK = Table("Peak memory", "MiB", against_peer=True)
PLANS = Table("CPU per turn with stored plans", "times a plain turn's")
LATENCY = Table("Latency added to that with no proxy", "ms")
REST = Table("Memory at rest", "MiB")
START = Table("Start to ready", "ms")
SCALING = Table("Cost of ten times the input", "times")
STALL = Table("Longest stall of a live stream during one huge request", "ms")
TABLES = (CPU, PEAK, PLANS, LATENCY, REST, START, SCALING, STALL)

SMALL = Workload("held", 8 * KB, 50, turns=180)
HELD, LIVE = Workload("held"), Workload("live")
TO_CHAT = replace(HELD, translated_to="chat")
PACED = Workload("held", turns=6, gap=0.005, together=True)
# A real agent's turns come apart, so each starts with cold caches and is written to the trail by itself.
APART = 0.07

Results = dict[str, Result]


@dataclass(frozen=True)
class Outcome:
    rows: list[Row]
    results: Results


def _entries(gates: list[Gate], work: Workload, suffix: str = "") -> dict[str, tuple[Gate, Workload]]:
    """A lane for each gate that can do the work."""
    gates = [gate for gate in gates if gate.translates or not work.translated_to]
    return {g.name + suffix: (g, work) for g in gates if g.reviews or work.kind in ("held", "live", "passed")}


def _median(quantity: str) -> Callable[[Result], float]:
    return lambda result: result.median(quantity)


def _figure(read: Callable[..., float], *results: Result) -> Figure:
    return next((result.failure for result in results if result.failure), None) or read(*results)


def _figures(results: Results, quantity: str) -> dict[str, Figure]:
    return {name: _figure(_median(quantity), result) for name, result in results.items()}


def _multiple(quantity: str, result: Result, base: Result) -> Figure:
    # A growth of less than a page or two is noise, and may be zero.
    return _figure(lambda a, b: a.median(quantity) / max(b.median(quantity), 0.01), result, base)


def _added(read: Callable[[Result], float], results: Results) -> dict[str, Figure]:
    direct = results[NO_PROXY.name]
    proxied = {name: result for name, result in results.items() if result is not direct}
    return {name: _figure(lambda a, b: read(a) - read(b), result, direct) for name, result in proxied.items()}


async def cpu(label: str, work: Workload, target: float | None, bench: Bench) -> Outcome:
    results = await measure.interleave(bench, _entries(bench.gates, work))
    rows = [Row(CPU, label, _figures(results, "cpu_ms"), target)]
    if work.together and not work.gap:
        rows.append(Row(PEAK, label, _figures(results, "peak_mib"), 4))
    return Outcome(rows, results)


async def paced_live(label: str, bench: Bench) -> Outcome:
    """Also times each token, since a gate could save CPU by letting tokens pile up."""
    entries = _entries([*bench.gates, NO_PROXY], replace(PACED, kind="live"))
    results = await measure.interleave(bench, entries)
    figures = _figures(results, "cpu_ms")
    del figures[NO_PROXY.name]
    delays = _added(_median("token_delay_ms"), results)
    return Outcome(
        [Row(CPU, label, figures, 1.5), Row(LATENCY, "Each token of a live turn, p50", delays)], results
    )


async def plans(bench: Bench) -> Outcome:
    """Our gate against itself: the peers do not remember plans."""
    work = {
        "live": LIVE,
        "live beside plans": replace(LIVE, other_plans=300),
        "held": HELD,
        "held beside plans": replace(HELD, other_plans=300),
    }
    lanes = {name: (g, w) for g in bench.gates if g.name == OURS for name, w in work.items()}
    results = await measure.interleave(bench, lanes)
    rows = [
        Row(PLANS, label, {OURS: _multiple("cpu_ms", results[lane], results[plain])}, target)
        for label, lane, plain, target in (
            ("Live, 400 KB, 300 plans of other conversations", "live beside plans", "live", None),
            ("Held, 400 KB, 300 plans of other conversations", "held beside plans", "held", None),
        )
        if lanes
    ]
    return Outcome(rows, results)


async def latency(label: str, work: Workload, bench: Bench) -> Outcome:
    """From the request's first byte to the reply's last, one turn at a time, over all rounds' turns."""
    results = await measure.interleave(
        bench, _entries([*bench.gates, NO_PROXY], replace(work, turns=60, pause=APART))
    )
    rows = [
        Row(
            LATENCY,
            f"{label}, p{p}",
            _added(partial(Result.percentile, quantity="turn_ms", percent=p), results),
        )
        for p in (50, 99)
    ]
    return Outcome(rows, results)


async def start_up(bench: Bench) -> Outcome:
    results = await measure.afresh(bench, _entries(bench.gates, replace(SMALL, turns=6)), measure.start_up)
    rows = [
        Row(START, "From exec to a 200 from the health endpoint", _figures(results, "start_ms"), 600),
        Row(REST, "After start", _figures(results, "idle_mib"), 70),
        Row(REST, "After a few small turns", _figures(results, "used_mib"), 70),
    ]
    return Outcome(rows, results)


async def scaling(label: str, work: Workload, bench: Bench) -> Outcome:
    small, large = (replace(work, size=n * MB, events=n * 1000, turns=6) for n in (1, 10))
    entries = _entries(bench.gates, small, " 1 MB") | _entries(bench.gates, large, " 10 MB")
    results = await measure.afresh(replace(bench, rounds=min(bench.rounds, 3)), entries, measure.growth)
    names = _entries(bench.gates, work)
    rows = [
        Row(
            SCALING,
            f"{label}, 10 MB, not 1: {what}",
            {name: _multiple(quantity, results[f"{name} 10 MB"], results[f"{name} 1 MB"]) for name in names},
            10,
        )
        for what, quantity in (("CPU", "cpu_ms"), ("memory growth", "growth_mib"))
    ]
    return Outcome(rows, results)


async def scaling_redos(bench: Bench) -> Outcome:
    """Our gate alone, since the peers forget plans."""
    ours = next(gate for gate in bench.gates if gate.name == OURS)
    entries = {
        f"{count} REDOs": (ours, Workload("tasks", turns=5, earlier_tasks=count)) for count in (20, 200)
    }
    results = await measure.afresh(replace(bench, rounds=min(bench.rounds, 3)), entries, measure.cost)
    few, many = results.values()
    rows = [
        Row(SCALING, f"A task after 200 REDOs, not 20: {what}", {OURS: _multiple(quantity, many, few)}, 10)
        for what, quantity in (("CPU", "cpu_ms"), ("peak memory", "peak_mib"))
    ]
    return Outcome(rows, results)


async def stall(label: str, work: Workload, bench: Bench) -> Outcome:
    """The stall with no proxy is the benchmark's own, and is part of the other figures too."""
    outcome = Outcome([], {})
    # More short messages than this would be refused, at the limit of 100,000.
    for style, size in ((CODE, 100), (SHORT, 40), (LONG, 100)):
        gates = [gate for gate in bench.gates if gate.name == OURS]  # Switchyard refuses such a request.
        entries = _entries([*gates, NO_PROXY], replace(work, size=size * MB, turns=1, styles=(style,)))
        few = replace(bench, rounds=min(bench.rounds, 3))
        results = await measure.interleave(few, entries, measure.stall, warm_up=False)
        outcome.rows.append(
            Row(STALL, f"{label}, {size} MB, {style.name}", _figures(results, "stall_ms"), 250)
        )
        outcome.results.update({f"{name}, {style.name}": result for name, result in results.items()})
    return outcome


CASES: dict[str, Callable[[Bench], Awaitable[Outcome]]] = {
    "held-8k": partial(cpu, "Held, 8 KB, 50 events", SMALL, 4),
    "held-400k": partial(cpu, "Held, 400 KB, 400 events", HELD, 5),
    "held-4m": partial(cpu, "Held, 4 MB, 4,000 events", Workload("held", 4 * MB, 4000, turns=6), 5),
    "live-400k": partial(cpu, "Live, 400 KB", LIVE, 4),
    "passed": partial(cpu, "Not gated, 400 KB", Workload("passed"), None),
    "approve": partial(cpu, "Reviewed, APPROVE, 400 KB", Workload("approve"), 3),
    "redo": partial(cpu, "Reviewed, REDO, 400 KB", Workload("redo"), 3),
    "approve-later": partial(cpu, "APPROVE after earlier turns, 400 KB", Workload("approve", later=True), 3),
    "redo-later": partial(cpu, "REDO after earlier turns, 400 KB", Workload("redo", later=True), 3),
    "at-once": partial(cpu, "200 held at once, 400 KB", replace(HELD, turns=200, together=True), 4),
    "apart-8k": partial(cpu, "Held, 8 KB, turns apart", replace(SMALL, turns=18, pause=APART), None),
    "apart-400k": partial(cpu, "Held, 400 KB, turns apart", replace(HELD, turns=18, pause=APART), None),
    "paced-held": partial(cpu, "Held, an event every 5 ms", PACED, 2),
    "paced-live": partial(paced_live, "Live, an event every 5 ms"),
    "chat": partial(cpu, "Held, Chat Completions, 400 KB", replace(HELD, protocol="chat"), 3),
    "responses": partial(cpu, "Held, Responses, 400 KB", replace(HELD, protocol="responses"), 3),
    "messages-to-chat": partial(cpu, "Held, Messages to Chat, 400 KB", TO_CHAT, 2),
    "responses-to-chat": partial(
        cpu, "Held, Responses to Chat, 400 KB", replace(TO_CHAT, protocol="responses"), 2
    ),
    "chat-to-messages": partial(
        cpu, "Held, Chat to Messages, 400 KB", replace(HELD, protocol="chat", translated_to="anthropic"), 2
    ),
    "plans": plans,
    "latency-8k": partial(latency, "Held, 8 KB", SMALL),
    "latency-400k": partial(latency, "Held, 400 KB", HELD),
    "start-up": start_up,
    "scaling-held": partial(scaling, "Held", HELD),
    "scaling-reviewed": partial(scaling, "Reviewed", Workload("approve")),
    "scaling-translated": partial(scaling, "Messages to Chat", TO_CHAT),
    "scaling-redos": scaling_redos,
    "stall-passed": partial(stall, "Passed", HELD),
    "stall-reviewed": partial(stall, "Reviewed", Workload("approve")),
}
