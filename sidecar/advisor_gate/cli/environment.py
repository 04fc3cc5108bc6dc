"""The environment of an agent under `advisor-gate run`."""

import os

from advisor_gate.config.agent_env import PLACEHOLDER_KEY, USERS_KNOW_BETTER, agent_environment
from advisor_gate.config.load import Snapshot
from advisor_gate.config.resolve import Gate
from advisor_gate.config.schema import Kind
from advisor_gate.gate.agents.claude_code import LONG_CONTEXT

# The variables that agents take their credential from, the usual one first.
_CREDENTIALS = {"anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "openai": ("OPENAI_API_KEY",)}


def _credentials(kind: str) -> tuple[str, ...]:
    return _CREDENTIALS["anthropic" if kind == "anthropic" else "openai"]


def _misdirected(gate: Gate, kind: Kind) -> list[str]:
    """The agent's credentials that are an advisor's key, and would go to another host."""
    executor = gate.executor.upstream
    advisors = [each.upstream for each in (gate.advisor, *gate.advisor.fallbacks)]
    foreign = {each.key.get() for each in advisors if each.key and each.origin != executor.origin}
    foreign -= {each.key.get() for each in advisors if each.key and each.origin == executor.origin}
    names = _credentials(kind) if executor.takes_key_of(kind) else ()
    return [name for name in names if os.environ.get(name, "").strip() in foreign]


def withheld(gate: Gate, kind: Kind) -> list[str]:
    return [
        f"{name} holds the advisor's key, so {gate.executor.upstream.origin} gets a placeholder. If it "
        f"needs a key, put that in {name}, and name the advisor's variable with --advisor-key-env"
        for name in _misdirected(gate, kind)
    ]


def environment(snapshot: Snapshot, gate: Gate, kind: Kind, typed_executor: str, url: str) -> dict[str, str]:
    executor = gate.executor.upstream
    gate_holds_key = not executor.takes_key_of(kind)
    ours = agent_environment(
        url=url,
        model=gate.id,
        executor_model=gate.executor.model,
        kind=kind,
        translated=kind != executor.protocol.kind,
        on_a_cloud=executor.platform is not None,
        gate_holds_key=gate_holds_key,
        policy=gate.policy,
    )
    if typed_executor == gate.id + LONG_CONTEXT:
        ours["ANTHROPIC_MODEL"] = typed_executor
    ours |= dict.fromkeys(_misdirected(gate, kind), PLACEHOLDER_KEY)
    # The gate's keys are not the agent's, unless one is also the credential that it passes through.
    own_key = _credentials(kind)[0]
    private = {*snapshot.key_variables, snapshot.server.client_tokens_env} - {own_key}
    inherited = {name: value for name, value in os.environ.items() if name not in private}
    env = inherited | ours | {name: inherited[name] for name in USERS_KNOW_BETTER if name in inherited}
    if snapshot.tokens and gate_holds_key:
        env[own_key] = snapshot.tokens[0]
    for name in ("NO_PROXY", "no_proxy"):  # or the agent would ask its proxy for our loopback port
        env[name] = ",".join(filter(None, [env.get(name) or env.get(name.swapcase()), "127.0.0.1"]))
    return env
