"""Prometheus metrics. Label values come from the config or from fixed sets, never from a caller."""

from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import Any, get_args

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from advisor_gate.config.load import Snapshot
from advisor_gate.gate.conversation import Usage
from advisor_gate.gate.cost import ROLES, Spend
from advisor_gate.gate.events import Outcome, Source

disable_created_metrics()  # type: ignore[no-untyped-call]

_MODEL_SECONDS = (0.1, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)
_OWN_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)

JUDGE_CALLS = Counter("shunt_router_judge_calls", "Reviews, by outcome", ["model", "algorithm", "outcome"])
DECISIONS = Counter(
    "shunt_router_decisions", "Turns, by how they were served", ["model", "algorithm", "target", "source"]
)
VERDICTS = Counter("advisor_gate_verdicts", "Verdicts, by trigger", ["model", "trigger", "verdict", "mode"])
REVIEW_SECONDS = Histogram(
    "advisor_gate_review_seconds", "Time that a review took", ["model"], buckets=_MODEL_SECONDS
)
HOLD_SECONDS = Histogram(
    "advisor_gate_hold_seconds",
    "Time that a turn was held, with its review",
    ["model"],
    buckets=_MODEL_SECONDS,
)
OVERHEAD_SECONDS = Histogram(
    "advisor_gate_overhead_seconds",
    "Time from a request's last byte to its executor call: parsing, the store and restoring plans",
    ["model"],
    buckets=_OWN_SECONDS,
)
TOKENS = Counter(
    "advisor_gate_tokens",
    "Tokens by role (served, discarded, advisor) and kind (input, output, cached); input includes cached",
    ["model", "role", "kind"],
)
DOLLARS = Counter(
    "advisor_gate_cost_dollars",
    "Dollars by role (executor, discarded, advisor) and the model that was paid",
    ["model", "role", "paid_model"],
)
UNPRICED = Counter(
    "advisor_gate_unpriced_tokens",
    "Tokens that are missing from the dollars",
    ["model", "role", "paid_model"],
)
TRAIL_LOST = Counter("advisor_gate_trail_lost", "Updates to the trail that were dropped")
CONSOLE_LOST = Counter("advisor_gate_console_lost", "Updates that will never reach the cluster's console")
CONSOLE_WAITING = Gauge("advisor_gate_console_waiting", "Updates on their way to the cluster's console")
HELD_BYTES = Gauge("advisor_gate_held_bytes", "Bytes of executor turns being held")
BUFFERED_BYTES = Gauge("advisor_gate_buffered_bytes", "Bytes that count towards max_buffered_bytes")
IN_FLIGHT = Gauge("advisor_gate_turns_in_flight", "Requests being served")
RESTORED_PLANS = Counter("advisor_gate_restored_plans", "REDOs put back into later requests", ["model"])
LOST_PLANS = Counter("advisor_gate_lost_plans", "REDOs that could no longer be put back", ["model", "reason"])
UNREVIEWED = Counter("advisor_gate_unreviewed", "Claims that ended with no verdict", ["model", "reason"])
SKIPPED = Counter("advisor_gate_skipped_requests", "Requests left unreviewed on purpose", ["model", "reason"])
ERRORS = Counter("advisor_gate_errors", "Errors that the gate itself answered with", ["status"])
DROPPED_CONNECTIONS = Counter(
    "advisor_gate_dropped_connections", "Connections closed between requests, to bound their memory"
)
UPSTREAM_RESPONSES = Counter(
    "advisor_gate_upstream_responses", "Upstream statuses, or `unreachable`", ["provider", "status"]
)
STORE_ERRORS = Counter("advisor_gate_store_errors", "Store calls that failed or timed out")
CONFIG_RELOADS = Counter("advisor_gate_config_reloads", "Config changes, applied or refused", ["outcome"])
CONFIG_REFUSED = Gauge("advisor_gate_config_refused", "Config files whose current text is not in force")
CONFIG_INFO = Gauge("advisor_gate_config_info", "The SHA-256 of each config file in force", ["hash"])


@cache
def series(metric: Counter | Histogram, *labels: object) -> Any:
    """Finding a series by its labels costs more than counting, so it is done once."""
    return metric.labels(*labels)


_TOKEN_KINDS = ("input", "output", "cached", "cache_write")


def count_tokens(model: str, role: str, usage: Usage) -> None:
    for kind in _TOKEN_KINDS:
        if tokens := getattr(usage, kind):
            series(TOKENS, model, role, kind).inc(tokens)


def count_dollars(model: str, spend: Iterable[Spend]) -> None:
    for each in spend:
        if each.usd is None:
            series(UNPRICED, model, each.role, each.model).inc(each.tokens.input + each.tokens.output)
        else:
            series(DOLLARS, model, each.role, each.model).inc(each.usd)


def announce(snapshot: Snapshot) -> None:
    CONFIG_INFO.clear()
    for digest in snapshot.hashes:
        CONFIG_INFO.labels(digest).set(1)
    # Prometheus cannot see a series rise unless it was first scraped at zero, and a pod may have one review.
    for model, gate in snapshot.gates.items():
        policy = gate.policy
        for source in get_args(Source):
            series(DECISIONS, model, "advisor", gate.executor.name, source)
        for outcome in get_args(Outcome):
            series(JUDGE_CALLS, model, "advisor", outcome)
        triggers = [policy.gate_trigger, *(["stall"] if policy.gate_stall_turns else [])]
        triggers += ["review_tool"] if policy.review_tools else []
        for trigger, verdict in product(triggers, ("approve", "redo")):
            series(VERDICTS, model, trigger, verdict, policy.mode)
        for role, kind in product(("served", "discarded", "advisor"), _TOKEN_KINDS):
            series(TOKENS, model, role, kind)
        for paid, counter in product(ROLES, (DOLLARS, UNPRICED)):
            first = gate.advisor if paid == "advisor" else gate.executor
            for target in (first, *first.fallbacks):
                series(counter, model, paid, target.model)
        for metric in (RESTORED_PLANS, REVIEW_SECONDS, HOLD_SECONDS, OVERHEAD_SECONDS):
            series(metric, model)
    for outcome in ("applied", "refused"):
        series(CONFIG_RELOADS, outcome)
