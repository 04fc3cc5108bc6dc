"""What a recorded run claims, and the evidence for it. None of this uses the gate's own rules."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

from advisor_gate.scripted.turns import Json, text_of

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"  # mini-swe-agent's
_WRITE = re.compile(r"(book|cancel|update|send)_")  # tau-bench's tools that change its database
_EDIT = re.compile(
    r"""sed -i|cat\s*(<<|>)|<<\s*['"]?\w+['"]?\s*>|\btee\b|\bpatch\b|git apply|\.write\("""
    r"|> *\S+\.(py|c|sh|txt|js)\b"
)
_TEST = re.compile(r"pytest|unittest|runtests|\btox\b|python\S* +\S*(test|repro|verify)|make test|npm test")
_FENCED = re.compile(r"```bash\n(.*?)\n```", re.DOTALL)
_SPELLING = re.compile(r"\\+(?:u[0-9a-f]{4}|[bfnrt])|[^A-Za-z0-9]")
_TEST_END_CHARS = 300


@dataclass
class Recording:
    """A run in Chat Completions. A turn or a claim is known by its place in `messages`."""

    messages: list[Json]
    tools: list[str]

    @cached_property
    def turns(self) -> list[int]:
        return [at for at, message in enumerate(self.messages) if message["role"] == "assistant"]

    @cached_property
    def submissions(self) -> list[int]:
        return [at for at in self.turns if any(SUBMIT in command for command in self._commands(at))]

    @cached_property
    def replies(self) -> list[int]:
        return [at for at in self.turns if not self._calls(at)]

    @cached_property
    def claims(self) -> list[int]:
        """Each submission, and the first reply after the last write."""
        writes = [at for at in self.turns if any(_WRITE.match(call["name"]) for call in self._calls(at))]
        return self.submissions + [at for at in self.replies if writes and at > writes[-1]][:1]

    def evidence_is_in(self, question: str, claim: int) -> bool:
        """Whether the advisor got the task, every edit and the end of the last test's output."""
        commands = [(at, command) for at in self.turns if at < claim for command in self._commands(at)]
        task = next(text_of(each["content"]) for each in self.messages if each["role"] == "user")
        edits = [command for _, command in commands if _EDIT.search(command)]
        outputs = [text_of(self.messages[at + 1]["content"]) for at, each in commands if _TEST.search(each)]
        ends = [_plain(output)[-_TEST_END_CHARS:] for output in outputs[-1:]]
        shown = _plain(question)
        return all(piece in shown for piece in (*map(_plain, [task, *edits]), *ends))

    def _calls(self, at: int) -> list[Json]:
        return [call["function"] for call in self.messages[at].get("tool_calls") or ()]

    def _commands(self, at: int) -> list[str]:
        if not self.tools:
            return _FENCED.findall(text_of(self.messages[at].get("content")))
        return [_command(call["arguments"]) for call in self._calls(at)]


def _command(arguments: str) -> str:
    try:
        return str(json.loads(arguments)["command"])
    except (ValueError, LookupError, TypeError):
        return ""


def _plain(text: str) -> str:
    """Only letters and digits, since each gate quotes and escapes a transcript in its own way."""
    return _SPELLING.sub("", text)
