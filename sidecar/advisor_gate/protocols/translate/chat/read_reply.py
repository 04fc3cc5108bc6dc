"""A Chat Completions provider's reply."""

from typing import Any

from advisor_gate.protocols import thinking
from advisor_gate.protocols.chat import assembly
from advisor_gate.protocols.chat.reader import ChatReader, _Chunk
from advisor_gate.protocols.chat.shapes import as_text
from advisor_gate.protocols.rawjson import Malformed, count, raw
from advisor_gate.protocols.translate import arguments
from advisor_gate.protocols.translate.chat.write_request import CALL_EXTRAS, REASONING_FIELDS
from advisor_gate.protocols.translate.form import Json, Thought
from advisor_gate.protocols.translate.source import Source
from advisor_gate.protocols.translate.writer import Writer

_REASONING = frozenset(REASONING_FIELDS)


class ChatSource(Source, ChatReader):
    def __init__(self, streamed: bool, writer: Writer) -> None:
        super().__init__(streamed, writer)
        self._thought: list[Json] = []  # the deltas of the thought in hand
        self._calls = assembly.Calls()
        self._whole: Json | None = None  # a message, which counts unless it only repeats the deltas
        self._heard = self._spoke = False
        self._owes_reasoning = False  # DeepSeek wants even an empty `reasoning_content` back with a call

    def _note(self, chunk: _Chunk, data: bytes) -> None:
        super()._note(chunk, data)
        for choice in chunk.choices or ():
            if isinstance(choice.delta, dict):
                self._hear(choice.delta)
            if isinstance(choice.message, dict):
                self._whole = choice.message
            if choice.finish_reason:
                self._reason += f" {choice.finish_reason} {choice.native_finish_reason}"
        if chunk.usage:
            self._reasoning_tokens = count(chunk.usage, "completion_tokens_details", "reasoning_tokens")

    def _hear(self, delta: Json) -> None:
        if not _REASONING.isdisjoint(delta):
            self._think(delta)
        if content := delta.get("content"):
            self._say(content)
        if refusal := delta.get("refusal"):
            self._reason = "refusal"
            self._say(refusal)
        if calls := delta.get("tool_calls"):
            self._call(calls)
        elif legacy := delta.get("function_call"):
            self._call({"function": legacy})

    def _call(self, fragments: Any) -> None:
        for fragment in fragments if isinstance(fragments, list) else (fragments,):
            if not isinstance(fragment, dict):
                raise Malformed("a tool call is not an object")
            call, _ = self._calls.add(fragment)
            if call.name and not call.place and not self.writer.announced:
                self._heard = True
                self._carry_for([call])
                self.writer.announce(call.id, call.name)

    def _think(self, delta: Json) -> None:
        if fields := {name: delta[name] for name in REASONING_FIELDS if delta.get(name)}:
            self._heard = True
            self._thought.append(fields)
            shown = fields.get("reasoning_content") or fields.get("reasoning") or fields.get("reasoning_text")
            self.writer.think(as_text(shown))
        elif not self.writer.pieces:
            self._owes_reasoning |= delta.get("reasoning_content") == ""

    def _say(self, content: Any) -> None:
        self._heard = True
        for part in content if isinstance(content, list) else (content,):
            if isinstance(part, dict) and (thinking.is_thinking(part.get("type")) or part.get("thought")):
                self.writer.think(thinking.spoken(part.get("thinking") or part.get("text")))
                continue
            if self._thought:
                self._end_thought()
            self._spoke = True
            self.writer.say(as_text(part.get("text") if isinstance(part, dict) else part))

    def _end_thought(self) -> None:
        whole = assembly.message(self._thought)
        self._thought.clear()
        if fields := {name: whole[name] for name in REASONING_FIELDS if whole.get(name)}:
            self._owes_reasoning = False
            self.writer.carry(Thought("chat", raw(fields)))

    def _carry_for(self, calls: list[assembly.Call]) -> None:
        """All reasoning so far. Gemini signs each call, and refuses a later turn without the signatures."""
        self._end_thought()
        extras = {call.place: extra for call in calls if (extra := call.extra.pop("extra_content", None))}
        fields: Json = {CALL_EXTRAS: extras} if extras else {}
        if self._owes_reasoning:
            fields["reasoning_content"], self._owes_reasoning = "", False
        if fields:
            self.writer.carry(Thought("chat", raw(fields)))

    def _write_rest(self, body: bytes | None) -> None:
        if self._whole and not self._heard:
            self._hear(self._whole)
        if calls := [call for call in self._calls.calls if call.name or call.text]:
            self._carry_for(calls)
        elif not self._spoke:  # no one needs reasoning that trails an answer, and clients show the last block
            self._end_thought()
        for call in calls:
            text = "".join(call.text)
            self.writer.call(
                call.id, call.name, arguments.wrap(text) if call.custom else text.strip() or "{}"
            )
