"""The agents that the gate recognises, one in each file, and what they have in common.

Few agents say who they are, so every request is read with the signs of all of them.
"""

import re
from collections.abc import Iterable
from typing import Literal

from advisor_gate.gate.agents.aider import Aider
from advisor_gate.gate.agents.claude_code import ClaudeCode
from advisor_gate.gate.agents.cline import Cline
from advisor_gate.gate.agents.codex import Codex
from advisor_gate.gate.agents.common import Common
from advisor_gate.gate.agents.langchain import LangChain
from advisor_gate.gate.agents.mini_swe_agent import MiniSweAgent
from advisor_gate.gate.agents.opencode import Opencode
from advisor_gate.gate.agents.openhands import OpenHands
from advisor_gate.gate.agents.pydantic_ai import PydanticAI
from advisor_gate.gate.agents.smolagents import Smolagents
from advisor_gate.gate.agents.strands import Strands
from advisor_gate.gate.agents.swe_agent import SweAgent
from advisor_gate.gate.agents.terminus import Terminus
from advisor_gate.gate.conversation import Body, Entry, Headers, Side

AGENTS = (
    *(Common(), ClaudeCode(), Codex(), Opencode(), Aider(), Cline(), MiniSweAgent(), SweAgent(), Terminus()),
    *(LangChain(), OpenHands(), PydanticAI(), Smolagents(), Strands()),
)
Voice = Literal["user", "interruption", "summary", "note", "output"]


def _any_of(groups: Iterable[tuple[str, ...]]) -> str:
    return "(?:" + "|".join(pattern for group in groups for pattern in group) + ")"


_OPENINGS = re.compile(
    rf"\s*+(?:(?P<summary>{_any_of(agent.summaries for agent in AGENTS)})"
    rf"|(?P<output>{_any_of(agent.outputs for agent in AGENTS)})"
    rf"|{_any_of(agent.notes for agent in AGENTS)})"
)
_INTERRUPTIONS = [sign for agent in AGENTS for sign in agent.interruptions]
_SIGN_CHARS = 4000
SUBMIT_TOOL = re.compile(_any_of(agent.submit_tools for agent in AGENTS), re.IGNORECASE)
SHELL_SUBMISSION = re.compile(_any_of(agent.shell_submissions for agent in AGENTS))
SUBMISSION = re.compile(
    _any_of(agent.shell_submissions + agent.submissions for agent in AGENTS), re.MULTILINE
)


def voice(text: str) -> Voice:
    """Who speaks in a user-role text."""
    if any(text.startswith(sign) or f"\n{sign}" in text[-_SIGN_CHARS:] for sign in _INTERRUPTIONS):
        return "interruption"
    found = _OPENINGS.match(text)
    if found is None:
        return "user"
    return "summary" if found["summary"] else "output" if found["output"] else "note"


def side(headers: Headers, body: Body) -> Side | Literal["work"] | None:
    return next(filter(None, (agent.side(headers, body) for agent in AGENTS)), None)


def subagent(headers: Headers) -> str | None:
    return next((name for agent in AGENTS if (name := agent.subagent(headers)) is not None), None)


def submits_with(body: Body) -> set[str]:
    return {name for agent in AGENTS for name in agent.submits_with(body)}


def as_written(turn: list[Entry]) -> list[Entry]:
    for agent in AGENTS:
        turn = agent.as_written(turn)
    return turn
