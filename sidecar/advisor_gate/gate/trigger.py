"""Which turns get a review."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice

from advisor_gate.gate.actions import Actions
from advisor_gate.gate.conversation import Ending, Entry, open_calls, visible_text
from advisor_gate.gate.events import Release, Trigger
from advisor_gate.gate.outline import Outline
from advisor_gate.gate.policy import Policy, compile_pattern

_LONGEST_QUESTION = 1500
_SENTENCE_END = re.compile(r"(?<=[.!?])[*_]*+\s++|(?<=[\uff1f\u3002])|\n++")
_LIST_ITEM = re.compile(r"^\s*+(?:[-*]|\d++\.)\s.*+(?<!\?)$", re.MULTILINE)
_ASKS = re.compile(
    r"\S[?\uff1f]\W*$|please (?:provide|confirm|specify|share|clarify|tell|send|choose|select|let me know)"
    r"|let me know (?:wh|how|your|the)|(?:i|i'll|i will) need (?:to know|your|the|a few|some)"
)
# These follow an answer, and ask for nothing that the task needs.
_OFFERS = re.compile(
    r"\b(?:anything|something) else|\b(?:further|other|more) (?:assistance|help|questions)|\bwant me to\b"
    r"|\blike me to\b|\b(?:does|did) (?:that|this) (?:help|work|answer|look|make)"
    r"|\bshall i\b|\bneed (?:any|more)"
    r"|\b(?:like|want) (?:an?|more|to (?:know|see|hear|learn))\b|what you think"
)
_CLAIMS = re.compile(
    r"\b(?:i|i've|i have|has been|have been|is now|are now) "
    r"(?:\w+ly )?(?:\w+[^e\W]ed|made|wrote|written|ran)\b"
    r"|^\W*(?:all )?(?:done|fixed|finished)\b|\b(?:is|are|all|'m) (?:now )?(?:done|complete|fixed)\b"
    r"|\btests? pass"
)


def is_question(text: str) -> bool:
    """When in doubt it is not, so that it is reviewed."""
    said = text.lower().replace("\u2019", "'")
    if (
        len(said) > _LONGEST_QUESTION
        or "```" in said
        or said.lstrip().startswith(("{", "["))
        or _CLAIMS.search(said)
    ):
        return False
    closing = list(filter(None, _SENTENCE_END.split(_LIST_ITEM.sub("", said))))[-2:]
    return any(_ASKS.search(each) and not _OFFERS.search(each) for each in closing)


def _reaches(count: int, things: Iterator[object]) -> bool:
    """Stops decoding the history as soon as the answer is known."""
    return sum(1 for _ in islice(things, count)) == count


@dataclass(slots=True)
class Triggers:
    """What would make the next turn of one request due a review."""

    policy: Policy
    outline: Outline
    actions: Actions
    task_turns: int  # that the task has had
    after_approval: bool  # the turn before was approved, and handed in the work
    rerun: bool

    def fired(self, turn: list[Entry], ending: Ending, checked: bool) -> Trigger | None:
        """`checked` says that the budget has had its checkpoint."""
        if ending.interrupted:
            return None
        if self._claims(turn, ending.called):
            return self.policy.gate_trigger
        if ending.called and self.watches(turn):
            return "review_tool"
        return "stall" if self._stall_is_due(checked) else None

    def release(self, checked: bool) -> Release:
        policy = self.policy
        if not policy.early_release or policy.review_tools or self._stall_is_due(checked):
            return "at_end"
        if policy.gate_trigger == "no_tool_call" or (policy.auto and not self.actions.may_submit_by_call()):
            return "at_first_call" if self._has_enough_results() else "at_start"
        return "at_end"

    def watches(self, turn: list[Entry]) -> bool:
        globs = self.policy.review_tools
        return bool(globs) and any(
            fnmatchcase(call.name, glob) for call in open_calls(turn) for glob in globs
        )

    def _claims(self, turn: list[Entry], called: bool) -> bool:
        match self.policy.gate_trigger:
            case "auto":
                move = self.actions.move(turn, called)
                return move == "submission" or (move == "reply" and self._is_final(turn))
            case "no_tool_call":
                return not called and self._has_enough_results()
            case "pattern":
                return self._matches(visible_text(turn))
            case "tool_call":
                calls = (entry for entry in turn if entry.kind == "call" and called)
                return any(c.name == self.policy.gate_trigger_tool and self._matches(c.text) for c in calls)

    def _is_final(self, reply: list[Entry]) -> bool:
        if self.after_approval or not self._has_enough_results():
            return False
        worked = self.task_turns or self.rerun or any(entry.kind == "call" for entry in reply)
        return bool(worked) or not is_question(visible_text(reply))

    def _has_enough_results(self) -> bool:
        results = (entry for message in self.outline.history for entry in message if entry.kind == "result")
        return _reaches(self.policy.gate_min_tool_results, results)

    def _stall_is_due(self, checked: bool) -> bool:
        if checked or not self.policy.gate_stall_turns:
            return False
        turns = self.task_turns if self.policy.scope == "task" else len(self.outline.turns)
        return turns >= self.policy.gate_stall_turns

    def _matches(self, text: str) -> bool:
        pattern = self.policy.gate_trigger_pattern
        return pattern is None or compile_pattern(pattern).search(text) is not None
