"""Whose request this is, and whether it is the agent's own work or a side request."""

from hashlib import sha256

from advisor_gate.gate import agents
from advisor_gate.gate.actions import Actions
from advisor_gate.gate.agents import claude_code
from advisor_gate.gate.conversation import Body, Headers, Side
from advisor_gate.gate.outline import Outline
from advisor_gate.gate.policy import Policy

CREDENTIALS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_LATELY_SECONDS, _MOST_CALLERS = 3600, 4096


def key(*parts: object) -> str:
    # `ascii` spells any text, even the lone surrogates that odd header bytes become.
    return sha256(ascii(parts).encode()).hexdigest()[:40]


def owner(tenant: str, headers: Headers) -> str:
    """Stored keys are made of this, so its spelling never changes."""
    return ascii([tenant, *map(headers.get, CREDENTIALS)])


def session_id(policy: Policy, headers: Headers) -> str | None:
    for name in policy.session_headers:
        if value := headers.get(name):
            return value
    return None


class Caller:
    """Everything stored is private to a gated model and a client token, which make up the tenant."""

    def __init__(
        self, policy: Policy, model: str, client: str, headers: Headers, body: Body, outline: Outline
    ) -> None:
        self.headers, self.tenant = headers, f"{model} {client}"
        self.owner = owner(self.tenant, headers)
        self.session, self.subagent = session_id(policy, headers), agents.subagent(headers)
        # Claude Code's system prompt never holds the task, and changes when a session is forked.
        self.system = (
            [] if claude_code.is_caller(headers) else [body.instructions_digest(), *outline.system()]
        )
        # A session outlives a credential, since tokens are refreshed.
        self.name = key(self.tenant, self.session, self.subagent) if self.session else key(self.owner)


class ToolUsers:
    """The callers that have lately offered tools. A gate that has forgotten one reviews too much."""

    def __init__(self) -> None:
        self._seen: dict[str, float] = {}

    def note(self, caller: Caller, now: float) -> None:
        self._seen.pop(caller.name, None)
        self._seen[caller.name] = now
        if len(self._seen) > _MOST_CALLERS:
            del self._seen[next(iter(self._seen))]

    def has(self, caller: Caller, now: float) -> bool:
        return self._seen.get(caller.name, -_LATELY_SECONDS) > now - _LATELY_SECONDS


def side(policy: Policy, caller: Caller, body: Body, actions: Actions, uses_tools: bool) -> Side | None:
    stated = agents.side(caller.headers, body)
    if stated is not None and stated != "work":
        return stated
    if caller.subagent is not None and not policy.review_subagents:
        return "subagent"
    if not stated and policy.auto and actions.asks_for_a_summary():
        return "compaction"
    if stated or policy.review_without_tools or body.tools:
        return None
    if policy.review_without_tools is False or (
        policy.auto and uses_tools and not actions.is_work_without_tools()
    ):
        return "auxiliary"
    return None
