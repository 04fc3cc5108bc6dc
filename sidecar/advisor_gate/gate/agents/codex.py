"""OpenAI's Codex CLI."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Literal

import msgspec

from advisor_gate.gate.agents.base import Agent
from advisor_gate.gate.conversation import Body, Headers, Side

_METADATA = "x-codex-turn-metadata"
_KINDS: dict[str, Side] = {"compaction": "compaction", "prewarm": "auxiliary", "memory": "auxiliary"}


class _Turn(msgspec.Struct):
    request_kind: str = "turn"


class Codex(Agent):
    notes = (
        r"<(?:environment_context|subagent_notification|skill|hook_prompt|codex_internal_context)[ >]",
        r"<startup_context>|# AGENTS\.md instructions|Continue working toward the active thread goal",
        r"Warning: (?:apply_patch was requested|The maximum number of unified exec)",
    )
    summaries = ("Another language model started to solve this problem",)
    interruptions = ("<turn_aborted>",)

    def side(self, headers: Headers, body: Body) -> Side | Literal["work"] | None:
        if not is_caller(headers):
            return None
        try:
            return _KINDS.get(msgspec.json.decode(headers[_METADATA], type=_Turn).request_kind, "work")
        except (ValueError, RecursionError):
            return None

    def subagent(self, headers: Headers) -> str | None:
        return headers.get("thread-id", "subagent") if "x-openai-subagent" in headers else None


def is_caller(headers: Headers) -> bool:
    return _METADATA in headers


def is_program(command: Sequence[str]) -> bool:
    return PurePath(command[0]).name == "codex"


def pointed_at_gate(command: Sequence[str]) -> list[str]:
    """It ignores the variables that name the gate, so a shell turns them into its settings."""
    script = (
        'exec "$0" -c model="$OPENAI_MODEL" -c model_provider=gate -c model_providers.gate.name=gate'
        ' -c model_providers.gate.base_url="$OPENAI_BASE_URL" -c model_providers.gate.env_key=OPENAI_API_KEY'
        ' "$@"'
    )
    return ["sh", "-c", script, *command]
