"""What a turn does: it replies, it acts, or it hands in the work.

An action is a tool call, or a command in the text of an agent that has no tools. A block of code can as
well be part of an answer, so it counts only where the agent is known to run such blocks.
"""

import re
from functools import cached_property
from typing import Literal

from advisor_gate.gate import agents, forms
from advisor_gate.gate.conversation import Body, Entry, Tool, open_calls, visible_text
from advisor_gate.gate.outline import Outline, Role
from advisor_gate.gate.policy import Policy

Move = Literal["reply", "action", "submission"]

_TO_THE_USER = re.compile(r"respond|ask_\w+")
_WORD_BREAK = re.compile(r"[- ]|(?<=[a-z])(?=[A-Z])")
_ECHOED = re.compile(r"(?:echo|printf)\b[^;&|A-Z]{1,16}+([A-Z][A-Z_]{3,}+)")
_SHOUTED = re.compile(r"^\W*+([A-Z_]{4,}+)\W*+$", re.MULTILINE)
_FINISHING = re.compile("DONE|COMPLETE|SUBMIT|FINISH|FINAL|TERMINATE")
_TO_SAY = re.compile(
    r"\b(?i:say|reply|respond|answer|output|write|end\b[\w ]{0,30}? with)"
    r"(?: (?:with|only|just|exactly|the (?:single )?word))*+\W{1,4}([A-Z_]{4,}+)\b"
)
_RUNNING = re.compile(r"execut|\brun|observ|output", re.IGNORECASE)
_WANTS_SUMMARY = re.compile(
    r"\bsummar(?:y of|i[sz]e) (?:\w+ ){0,3}(?:conversation|context|history|session|so far)", re.IGNORECASE
)
# After a server's name, "stop", "answer" or "complete_task" is about a container, a call or a to-do list.
_HANDS_IN = re.compile(r"submit|final_?(?!i[sz]e)|^finish$|completion|structured", re.IGNORECASE)
_END_CHARS = 500
_MOST_CHARS = 2**17  # of the instructions; an agent explains itself long before that


def ends(command: str) -> str:
    """What a long command does shows at its ends. Its middle is the file that it writes."""
    return command if len(command) <= 2 * _END_CHARS else f"{command[:_END_CHARS]}\n{command[-_END_CHARS:]}"


class Actions:
    """Reads the turns of one request's agent."""

    def __init__(self, policy: Policy, body: Body, outline: Outline) -> None:
        self._policy, self._body, self._outline = policy, body, outline

    def move(self, turn: list[Entry], called: bool | None = None) -> Move:
        """`called` says whether the turn waits for a tool, where its reader has seen that."""
        calls = open_calls(agents.as_written(turn))
        if calls if called is None else called:
            return "submission" if any(map(self._submits, calls)) else "action"
        text = visible_text(turn)
        start = self.command_start(text)
        if start is None:
            return "reply"
        names = forms.names(text[start:])
        if any(map(_TO_THE_USER.fullmatch, names)):
            return "reply"
        submits = any(map(self._is_submit_name, names)) or agents.SUBMISSION.search(text, start)
        agreed = [*self._echoed(text[start:]), *_SHOUTED.findall(text)]
        return "submission" if submits or self._has_final_word(agreed) else "action"

    def command_start(self, text: str) -> int | None:
        if self._body.tools:
            return None
        runs = (start for start, sign in forms.written(text) if self._is_taught(sign) or sign in self._shown)
        return next(runs, None)

    def is_work_without_tools(self) -> bool:
        """An agent writes its commands as text, or has had its tools taken away so that it must answer.

        A request for a summary may quote either, but as the user.
        """
        outline = self._outline
        if outline.turns:
            if self.command_start(visible_text(outline.entries(len(outline.turns) - 1))) is not None:
                return True
            if {entry.kind for entry in outline.history[len(outline.history) - 1]} == {"result"}:
                return True
        return bool(forms.taught(self._opening("system"), ""))

    def asks_for_a_summary(self) -> bool:
        """In the middle of the work, where a user would not. Some clients leave the tools in that request."""
        outline, roles = self._outline, self._outline.roles.rstrip(b"\0")
        if not outline.turns or roles[-1] not in (Role.USER, Role.SUMMARY):
            return False
        said = "\n".join(entry.text for entry in outline.history[len(roles) - 1] if entry.kind == "user")
        return bool(_WANTS_SUMMARY.search(said, 0, 400)) and bool(
            open_calls(outline.entries(len(outline.turns) - 1))
        )

    @property
    def has_tools(self) -> bool:
        return bool(self._body.tools)

    def submit_tools(self) -> list[Tool]:
        tools = self._body.tools
        if known := [tool for tool in tools if self._is_submit_name(tool.name)]:
            return known
        named = agents.submits_with(self._body)
        return [tool for tool in tools if tool.name in named]

    def may_submit_by_call(self) -> bool:
        return bool(self.submit_tools()) or self._has_final_word(_ECHOED.findall(self._instructions))

    def finishes_in_words(self) -> bool:
        return not self.may_submit_by_call() and (self.has_tools or not self._taught)

    def lacks_final_word(self, reply: str, nudge: str) -> bool:
        """Some agents are told, at the start or by a nudge, to say an agreed word when they are done."""
        words = list(filter(_FINISHING.search, _TO_SAY.findall(f"{self._instructions}\n{ends(nudge)}")))
        return bool(words) and not any(word in reply for word in words)

    def _is_submit_name(self, name: str) -> bool:
        """Clients put a server's name before a tool's."""
        own = re.split(r"__|[.:/]", name)[-1]
        configured = not {name, own}.isdisjoint(self._policy.submit_tools)
        if own != name and not _HANDS_IN.search(own):
            return configured
        return configured or bool(agents.SUBMIT_TOOL.fullmatch(_WORD_BREAK.sub("_", own)))

    def _submits(self, call: Entry) -> bool:
        command = ends(call.text)
        if self._is_submit_name(call.name) or agents.SHELL_SUBMISSION.search(command):
            return True
        if call.name in agents.submits_with(self._body):
            return call.name in [tool.name for tool in self.submit_tools()]
        return self._has_final_word(self._echoed(command))

    def _echoed(self, command: str) -> list[str]:
        """Agents print a plain DONE for their own sake too, so that counts only if they were told to."""
        words = _ECHOED.findall(command)
        return [word for word in words if "_" in word or word in _ECHOED.findall(self._instructions)]

    def _has_final_word(self, words: list[str]) -> bool:
        """Some agents are told to print an agreed word when they are done."""
        return any(_FINISHING.search(word) and word in self._instructions for word in words)

    def _is_taught(self, sign: str) -> bool:
        return self._outline.opening_has(lambda: sign in self._taught, "teaches", sign, self._system)

    def _speaks_of_running(self) -> bool:
        return self._outline.opening_has(lambda: _RUNNING.search(self._instructions), "runs", self._system)

    @cached_property
    def _system(self) -> int:
        return self._body.instructions_digest()

    @cached_property
    def _taught(self) -> set[str]:
        return forms.taught(self._opening("system"), self._opening("user"))

    @cached_property
    def _shown(self) -> set[str]:
        """The form of the latest command that was answered with output."""
        outline = self._outline
        for turn in range(len(outline.turns) - 1, max(len(outline.turns) - 4, -1), -1):
            end = outline.turns[turn][1]
            if outline.roles[end : end + 1] == bytes([Role.OUTPUT]) and self._speaks_of_running():
                signs = [sign for _, sign in forms.written(visible_text(outline.entries(turn)))]
                return set() if any(map(self._is_taught, signs)) else set(signs[-1:])
        return set()

    @cached_property
    def _instructions(self) -> str:
        return self._opening("system", "user")

    def _opening(self, *kinds: str) -> str:
        history = self._outline.history
        entries = self._body.instructions() + [e for at in range(self._outline.opening) for e in history[at]]
        text = "\n".join([entry.text for entry in entries if entry.kind in kinds])
        return text if len(text) <= _MOST_CHARS else text[: _MOST_CHARS // 2] + text[-_MOST_CHARS // 2 :]
