"""Whose request this is: the agent's own work or a side request, and which budget it draws on."""

from collections.abc import Mapping
from itertools import chain, takewhile
from typing import Literal, Protocol

import msgspec

from advisor_gate.gate.conversation import Entry, History, is_assistant
from advisor_gate.gate.memory import key, prefixes
from advisor_gate.gate.policy import Policy

Skip = Literal["auxiliary", "compaction", "subagent"]
Headers = Mapping[str, str]


class Signs(Protocol):
    """What a request's body gives away. Read only when the headers leave a doubt."""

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


def _looks_auxiliary(headers: Headers, signs: Signs) -> bool:
    """Only for clients known to make side requests: for any other, a call with no tools is real work."""
    if is_claude_code(headers):
        # Compaction and its kin copy the real request, but leave their own last message uncached.
        return not signs.offers_tools() or signs.caches_before_the_end()
    return headers.get("user-agent", "").startswith("opencode/") and not signs.offers_tools()


def skip_reason(policy: Policy, headers: Headers, signs: Signs) -> Skip | None:
    stated = _stated_class(headers)
    if stated == "compaction":
        return "compaction"
    if stated not in (None, "main", "turn", "subagent"):
        return "auxiliary"
    if _subagent(headers) is not None and not policy.review_subagents:
        return "subagent"
    return "auxiliary" if stated is None and _looks_auxiliary(headers, signs) else None


def session_id(policy: Policy, headers: Headers) -> str | None:
    for name in policy.session_headers:
        if value := headers.get(name):
            return value
    return None


def budget_key(policy: Policy, headers: Headers, history: History, tenant: str, owner: str) -> str | None:
    """None gives the request a budget of its own.

    `tenant` names the model and client token; `owner` adds the caller's credential.
    """
    scope: tuple[str | None, ...]
    if policy.budget_scope == "conversation":
        opening = next((at for at, message in enumerate(history) if is_assistant(message)), len(history))
        scope = (owner, prefixes(history, [opening])[opening])
    elif (session := session_id(policy, headers)) is None:
        return None
    elif policy.budget_scope == "prompt":
        scope = (tenant, session, headers.get("x-claude-code-prompt-id"))
    else:
        scope = (tenant, session)
    return key("budget", *scope, _subagent(headers))


def bindings(policy: Policy, headers: Headers, history: History, instructions: list[Entry]) -> list[str]:
    """What else makes a conversation the same one: its system prompt, or its session."""
    if is_claude_code(headers):
        return [""]  # its system prompt never holds the task, and changes when a session is forked
    opening = takewhile(lambda message: not is_assistant(message), history)
    system = [entry.text for entry in chain(instructions, *opening) if entry.kind == "system"]
    session = session_id(policy, headers)
    return [key("system", system), *([key("session", session)] if session else [])]
