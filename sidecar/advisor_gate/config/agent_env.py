"""The environment that points an agent at the gate. `advisor-gate run` and the pod webhook share it."""

from advisor_gate.config.schema import Kind
from advisor_gate.gate.policy import Policy

PLACEHOLDER_KEY = "advisor-gate-holds-the-key"
# Claude Code assumes a million tokens for a name it does not know, and then compacts too late.
ALIAS_CONTEXT_TOKENS = 200_000
USERS_KNOW_BETTER = ("CLAUDE_CODE_MAX_CONTEXT_TOKENS",)


def agent_environment(
    *, url: str, model: str, executor_model: str, kind: Kind, gate_holds_key: bool, policy: Policy
) -> dict[str, str]:
    """`url` is the gate's origin, such as http://127.0.0.1:3001, and `model` is the gated model's id."""
    if kind != "anthropic":
        env = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_BASE": f"{url}/v1", "OPENAI_MODEL": model}
        return env | ({"OPENAI_API_KEY": PLACEHOLDER_KEY} if gate_holds_key else {})

    # One request can span a held turn, its review and a re-run. Node's timers overflow past 31 bits.
    patience = str(min(2 * policy.gated_max_duration_ms + policy.judge_timeout_ms, 2**31 - 1))
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_MODEL": model,
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
        "API_TIMEOUT_MS": patience,
        "API_FORCE_IDLE_TIMEOUT": "0",
        "CLAUDE_STREAM_IDLE_TIMEOUT_MS": patience,
    }
    if model != executor_model:
        env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(ALIAS_CONTEXT_TOKENS)
    if gate_holds_key:
        env["ANTHROPIC_API_KEY"] = PLACEHOLDER_KEY
    return env
