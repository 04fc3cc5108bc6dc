"""Claude Code, and the Claude Agent SDK that runs it."""

from typing import Literal

from advisor_gate.gate.agents.base import Agent
from advisor_gate.gate.conversation import Body, Entry, Headers, Side

_CLASS = "x-claude-code-request-class"
_CLASSES: dict[str, Side | Literal["work"]] = {
    "main": "work",
    "subagent": "work",
    "auxiliary": "auxiliary",
    "compaction": "compaction",
}
PROMPT_ID = "x-claude-code-prompt-id"
# It replaces these with a model's name, and takes the suffix off one, before it sends a request.
ALIASES = ("sonnet", "opus", "haiku", "opusplan", "default", "best")
LONG_CONTEXT = "[1m]"
# It assumes a million tokens for a name that it does not know, and then compacts too late.
CONTEXT_TOKENS, _ALIAS_CONTEXT_TOKENS = "CLAUDE_CODE_MAX_CONTEXT_TOKENS", 200_000
# It takes the gate for Anthropic's own API, and asks for betas that Bedrock and Vertex refuse.
FEWER_BETAS = "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"


class ClaudeCode(Agent):
    notes = (
        r"<(?:system-reminder|task-notification|teammate-message|local-command-\w+|bash-\w+|tick)[ >]",
        r"<user-prompt-submit-hook>|\w+ hook feedback:|Base directory for this skill:",
        r"\[(?:SYSTEM NOTIFICATION|structured-output-enforce|Your previous response)",
        r"Output token limit hit|Your response (?:above )?was cut off|Continue from where you left off",
    )
    summaries = ("This session is being continued from a previous conversation",)
    interruptions = ("[Request interrupted by user", "The user sent a new message while you were working")

    def side(self, headers: Headers, body: Body) -> Side | Literal["work"] | None:
        if _CLASS in headers:
            return _CLASSES.get(headers[_CLASS], "work")
        if not is_caller(headers):
            return None
        # Compaction and its kin copy the real request, but leave their own last message uncached.
        return "auxiliary" if not body.tools or body.caches_before_the_end() else "work"

    def subagent(self, headers: Headers) -> str | None:
        return headers.get(
            "x-claude-code-agent-id", "subagent" if headers.get(_CLASS) == "subagent" else None
        )


def is_caller(headers: Headers) -> bool:
    return headers.get("user-agent", "").startswith("claude-cli/") or _CLASS in headers


def is_reminder(entry: Entry) -> bool:
    """A note that it puts into a user's message."""
    text, opening = entry.text, "<system-reminder>"
    if entry.kind != "user" or not text.startswith(opening):
        return False
    return text.rstrip().endswith("</system-reminder>") and text.count(opening) == 1


def environment(patience_ms: int, *, knows_the_model: bool) -> dict[str, str]:
    patience = str(min(patience_ms, 2**31 - 1))  # Node's timers overflow past 31 bits
    return {
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
        "API_TIMEOUT_MS": patience,
        "API_FORCE_IDLE_TIMEOUT": "0",
        "CLAUDE_STREAM_IDLE_TIMEOUT_MS": patience,
    } | ({} if knows_the_model else {CONTEXT_TOKENS: str(_ALIAS_CONTEXT_TOKENS)})
