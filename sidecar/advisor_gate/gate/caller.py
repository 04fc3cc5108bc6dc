"""Whose request this is: the agent's own work or a side request, and which budget it draws on."""

from collections.abc import Mapping
from functools import cached_property
from itertools import chain, takewhile
from typing import Literal, Protocol

import msgspec
from xxhash import xxh3_128_hexdigest

from advisor_gate.gate.conversation import Entry, History, is_assistant
from advisor_gate.gate.memory import key, prefixes
from advisor_gate.gate.policy import Policy

Skip = Literal["auxiliary", "compaction", "subagent"]
Headers = Mapping[str, str]
CREDENTIALS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


class Body(Protocol):
    """What a request's body gives away. Read only when the headers leave a doubt."""

    history: History

    def instructions(self) -> list[Entry]: ...
    def offers_tools(self) -> bool: ...
    def caches_before_the_end(self) -> bool: ...


class _CodexTurn(msgspec.Struct):
    request_kind: str = "turn"


def is_claude_code(headers: Headers) -> bool:
    return headers.get("user-agent", "").startswith("claude-cli/") or "x-claude-code-request-class" in headers


def _subagent(headers: Headers) -> str | None:
    if "x-openai-subagent" in headers:
        return headers.get("thread-id", "subagent")
    if "x-parent-session-id" in headers:  # opencode, whose subagents have sessions of their own
        return "subagent"
    hinted = headers.get("x-claude-code-request-class") == "subagent"
    return headers.get("x-claude-code-agent-id", "subagent" if hinted else None)


def _stated_class(headers: Headers) -> str | None:
    if metadata := headers.get("x-codex-turn-metadata"):
        try:
            return msgspec.json.decode(metadata, type=_CodexTurn).request_kind
        except (ValueError, RecursionError):
            return None
    return headers.get("x-claude-code-request-class") or None


def _looks_auxiliary(headers: Headers, body: Body) -> bool:
    """Only for clients known to make side requests: for any other, a call with no tools is real work."""
    if is_claude_code(headers):
        # Compaction and its kin copy the real request, but leave their own last message uncached.
        return not body.offers_tools() or body.caches_before_the_end()
    return headers.get("user-agent", "").startswith("opencode/") and not body.offers_tools()


def skip_reason(policy: Policy, headers: Headers, body: Body) -> Skip | None:
    stated = _stated_class(headers)
    if stated == "compaction":
        return "compaction"
    if stated not in (None, "main", "turn", "subagent"):
        return "auxiliary"
    if _subagent(headers) is not None and not policy.review_subagents:
        return "subagent"
    return "auxiliary" if stated is None and _looks_auxiliary(headers, body) else None


def session_id(policy: Policy, headers: Headers) -> str | None:
    for name in policy.session_headers:
        if value := headers.get(name):
            return value
    return None


class Identity:
    """Budgets are private to a model and a client token. REDOs are private to a credential as well."""

    def __init__(self, policy: Policy, model: str, client: str, headers: Headers, body: Body) -> None:
        self._policy, self._headers, self._body = policy, headers, body
        self._tenant = f"{model} {client}"
        self.owner = ascii([self._tenant, *map(headers.get, CREDENTIALS)])
        self.session = session_id(policy, headers)

    def budget_key(self) -> str | None:
        """None gives the request a budget of its own."""
        scope: tuple[str | None, ...]
        if self._policy.budget_scope == "conversation":
            length = len(self._opening())
            scope = (self.owner, prefixes(self._body.history, [length])[length])
        elif self.session is None:
            return None
        elif self._policy.budget_scope == "prompt":
            scope = (self._tenant, self.session, self._headers.get("x-claude-code-prompt-id"))
        else:
            scope = (self._tenant, self.session)
        return key("budget", *scope, _subagent(self._headers))

    @cached_property
    def bindings(self) -> list[str]:
        """What else makes a conversation the same one: first its system prompt, then its session."""
        if is_claude_code(self._headers):
            return [""]  # its system prompt never holds the task, and changes when a session is forked
        entries = chain(self._body.instructions(), *self._opening())
        system = key("system", [xxh3_128_hexdigest(e.text.encode()) for e in entries if e.kind == "system"])
        return [system, key("session", self.session)] if self.session else [system]

    def _opening(self) -> list[list[Entry]]:
        return list(takewhile(lambda message: not is_assistant(message), self._body.history))
