"""The environment that points an agent at the gate. `advisor-gate run` and the pod webhook share it."""

from advisor_gate.config.schema import Kind
from advisor_gate.gate.agents import claude_code
from advisor_gate.gate.policy import Policy

PLACEHOLDER_KEY = "advisor-gate-holds-the-key"
USERS_KNOW_BETTER = (claude_code.CONTEXT_TOKENS, claude_code.FEWER_BETAS)


def agent_environment(
    *,
    url: str,
    model: str,
    executor_model: str,
    kind: Kind,
    gate_holds_key: bool,
    policy: Policy,
    translated: bool = False,
    on_a_cloud: bool = False,
) -> dict[str, str]:
    """`url` is the gate's origin, such as http://127.0.0.1:3001, and `model` is the gated model's id."""
    if kind != "anthropic":
        env = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_BASE": f"{url}/v1", "OPENAI_MODEL": model}
        return env | ({"OPENAI_API_KEY": PLACEHOLDER_KEY} if gate_holds_key else {})

    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_MODEL": model}
    env |= claude_code.environment(
        policy.longest_request_ms, knows_the_model=model == executor_model and not translated
    )
    if on_a_cloud and not translated:
        env[claude_code.FEWER_BETAS] = "1"
    if gate_holds_key:
        env["ANTHROPIC_API_KEY"] = PLACEHOLDER_KEY
    return env
