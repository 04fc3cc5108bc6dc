"""An agent process, with a gate that lives as long as it does."""

import asyncio
import os
import signal
import subprocess
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

import click
from prometheus_client.registry import Collector

from advisor_gate.config.agent_env import USERS_KNOW_BETTER, agent_environment
from advisor_gate.config.load import Snapshot
from advisor_gate.config.reload import ConfigFiles
from advisor_gate.config.resolve import Gate
from advisor_gate.server.lifecycle import running
from advisor_gate.telemetry import log, metrics

_FORWARDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_AGENT_KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127


def environment(snapshot: Snapshot, gate: Gate, url: str) -> dict[str, str]:
    executor = gate.executor.upstream
    gate_holds_key = executor.auth != "passthrough"
    ours = agent_environment(
        url=url,
        model=gate.id,
        executor_model=gate.executor.model,
        kind=executor.protocol.kind,
        gate_holds_key=gate_holds_key,
        policy=gate.policy,
    )
    # The gate's keys are not the agent's, unless one is also the credential that it passes through.
    own_key = _AGENT_KEYS[executor.protocol.kind != "anthropic"]
    private = {*snapshot.key_variables, snapshot.server.client_tokens_env} - {own_key}
    inherited = {name: value for name, value in os.environ.items() if name not in private}
    env = inherited | ours | {name: inherited[name] for name in USERS_KNOW_BETTER if name in inherited}
    if snapshot.tokens and gate_holds_key:
        env[own_key] = snapshot.tokens[0]
    for name in ("NO_PROXY", "no_proxy"):  # or the agent would ask its proxy for our loopback port
        env[name] = ",".join(filter(None, [env.get(name) or env.get(name.swapcase()), "127.0.0.1"]))
    return env


def _keyboard_reaches_child() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


async def _wait_for(command: Sequence[str], env: dict[str, str]) -> int:
    def forward(number: signal.Signals) -> None:
        # A terminal sends Ctrl-C to the child too, and agents read a second one as "quit now".
        if not (number in _FROM_KEYBOARD and _keyboard_reaches_child()):
            child.send_signal(number)

    # The handlers come first, so that no signal can end the gate and leave its agent running.
    loop = asyncio.get_running_loop()
    for number in _FORWARDED:
        loop.add_signal_handler(number, forward, number)
    try:
        child = subprocess.Popen(command, env=env)
    except OSError as error:
        click.echo(f"advisor-gate: cannot run {command[0]!r}: {error.strerror}", err=True)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_EXECUTE
    else:
        status = await asyncio.to_thread(child.wait)
        return status if status >= 0 else 128 - status
    finally:
        for number in _FORWARDED:
            loop.remove_signal_handler(number)


def _totals(metric: Collector, label: str) -> Counter[str]:
    totals: Counter[str] = Counter()
    for family in metric.collect():
        for sample in family.samples:
            totals[sample.labels[label]] += int(sample.value)
    return +totals


def _summary(gate: Gate) -> str:
    verdicts, outcomes = _totals(metrics.VERDICTS, "verdict"), _totals(metrics.JUDGE_CALLS, "outcome")
    turns, reviews = _totals(metrics.DECISIONS, "source").total(), outcomes.total()
    if not turns:
        return f"no turn reached the gate as {gate.id}, so nothing was reviewed"
    del outcomes["decided"]
    failed = f"{outcomes.total()} failed" + (f" ({', '.join(outcomes)})" if outcomes else "")
    sent_back = "would be sent back" if gate.policy.mode == "shadow" else "sent back"
    return (
        f"{turns} turn{'s' * (turns != 1)}, {reviews} review{'s' * (reviews != 1)}: "
        f"{verdicts['approve']} approved, {verdicts['redo']} {sent_back} (REDO), {failed}"
        + (". Details: advisor-gate reviews" if reviews else "")
    )


async def supervise(
    command: Sequence[str],
    snapshot: Snapshot,
    files: ConfigFiles | None,
    gate: Gate,
    log_file: BinaryIO | None,
) -> int:
    # The terminal belongs to the agent.
    with log_file or open(os.devnull, "wb") as sink:
        log.send_to(sink)
        async with running(snapshot, files) as url:
            status = await _wait_for(command, environment(snapshot, gate, url))
    click.echo(f"advisor-gate: {_summary(gate)}", err=True)
    return status
