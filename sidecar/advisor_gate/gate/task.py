"""Where a task begins: at a message of the user's own.

Agents send user-role messages too, and each one taken for the user's would renew the budget. So a
message begins a task only if the agent was waiting for the user, or has said that the user stepped in.
"""

import re
from bisect import bisect
from typing import NamedTuple

from msgspec import Struct

from advisor_gate.gate import agents
from advisor_gate.gate.actions import Actions
from advisor_gate.gate.conversation import visible_text
from advisor_gate.gate.outline import Outline, Role

_ASSENT = re.compile(r"\W*(?:y|yes|yeah|yep|no|ok|okay|sure|confirm\w*|go ahead)\b", re.IGNORECASE)
_MAY_START = bytes(role >= Role.OUTPUT for role in range(256))


class Task(Struct, frozen=True, omit_defaults=True):
    """A stored format."""

    id: str
    turns: int = 0  # served so far
    redos: int = 0  # of claims
    steps: int = 0  # sent back
    checked: bool = False  # it has had its checkpoint
    twinned: bool = False  # another run looked the same, and may have the same id


class Start(NamedTuple):
    at: int
    summarised: bool  # the task began earlier, in messages that this one stands for


def start(outline: Outline, actions: Actions, since: int = 0) -> Start | None:
    """The latest start among the messages from `since` on."""
    at, may_start = len(outline.roles), outline.roles.translate(_MAY_START)
    while (at := may_start.rfind(True, since, at)) >= 0:
        role = outline.roles[at]
        turn = bisect(outline.turns, (at, 0)) - 1
        if turn < 0:
            return Start(at, role == Role.SUMMARY)
        if _is_the_users(outline, actions, turn, at):
            return Start(at, False)
        at = outline.turns[turn][0]
    return None


def _is_the_users(outline: Outline, actions: Actions, turn: int, at: int) -> bool:
    """For the last message that could be, among those that follow `turn`."""
    begins, ends = outline.turns[turn]
    roles = outline.roles[ends : at + 1]
    if Role.INTERRUPTION in roles:
        return True
    if max(roles) == Role.OUTPUT:
        # A user may well begin with "Exit code", and tools have results of their own.
        return actions.has_tools and actions.move(outline.entries(turn)) == "reply"
    if (move := actions.move(outline.entries(turn))) != "reply":
        return move == "submission"
    # A harness says the same thing each time that its agent stops short of handing in the work. Where
    # any words are the way to finish there is nothing to nudge, and any user may keep agreeing.
    before = outline.roles.rfind(Role.USER, outline.opening, begins)
    repeated = (
        before >= 0 and outline.gists[before] == outline.gists[at] not in outline.gists[: outline.opening]
    )
    if not repeated or _ASSENT.match(said := outline.history[at][-1].text):
        return True
    reply = visible_text(outline.entries(turn))
    return actions.finishes_in_words() and not actions.lacks_final_word(reply, said)


def prompt(outline: Outline, actions: Actions) -> str:
    found = start(outline, actions)
    said = [entry.text for entry in outline.history[found.at] if entry.kind == "user"] if found else []
    return "\n".join([text for text in said if agents.voice(text) != "note"] or said)


def is_enforced(task: str, percent: int) -> bool:
    return percent == 100 or int(task[:8], 16) % 100 < percent
