"""Reading a Chat Completions reply."""

import re
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from advisor_gate.protocols import endings, runs, sse
from advisor_gate.protocols.chat import assembly
from advisor_gate.protocols.rawjson import ABSENT, Malformed, decode, raw
from advisor_gate.protocols.reader import DONE, Reader

_FAILURES = ("error", "abort")
_NOT_YET = (None, "", "null")


class _Choice(Struct, gc=False):
    delta: Any = None
    message: Any = None
    finish_reason: Any = None
    native_finish_reason: Any = None  # a router's upstream may know more reasons than the protocol has
    usage: Any = None
    error: Any = None


class _Chunk(Struct, gc=False):
    model: Raw = ABSENT
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None
    object: Any = None


class _Said(Struct, gc=False):
    delta: dict[str, Any] | None = None
    message: dict[str, Any] | None = None


class _Content(Struct, gc=False):
    choices: list[_Said] | None = None


_CHUNK, _CONTENT, _ANY = Decoder(_Chunk), Decoder(_Content), Decoder()


class ChatReader(Reader):
    run = runs.ALIKE

    def _read_run(self, run: re.Match[bytes]) -> bytes:
        """Each event names the model, before or after its text, so all get the change that their sum does."""
        head, tail, texts = run["head"], run["tail"], runs.texts(run)
        said = b"".join(texts)
        read = self._read_events(head + said + tail)
        if read.endswith(said + tail):
            head = read[: -len(said + tail)]
        else:
            tail = read[len(head + said) :]
        return head + (tail + head).join(texts) + tail

    def _read_event(self, block: bytes, data: bytes) -> bytes:
        if data.startswith(DONE):
            if self._opened or self.unreadable:
                self._finish()
            return block
        chunk = decode(_CHUNK, data)
        self._note(chunk, data)
        if chunk.choices is None and not chunk.usage:
            if sse.name(block) == "error":
                self._fail(decode(_ANY, data))
            self._foreign |= len(data) > len(b'{"type": "keepalive"}')
        return self._renamed(block, data, chunk.model, "model")

    def _read_body(self, body: bytes) -> Raw:
        whole = decode(_CHUNK, body)
        self._note(whole, body)
        self.unreadable = not any(choice.message or choice.delta for choice in whole.choices or ())
        return whole.model

    def _note(self, chunk: _Chunk, data: bytes) -> None:
        if chunk.error and endings.is_error(chunk.error):
            self._fail(chunk.error)
        elif chunk.object == "error":
            self._fail(decode(_ANY, data))
        for choice in chunk.choices or ():
            self.progress += 1
            self._opened = True
            if isinstance(said := choice.delta or choice.message, dict):
                self._note_said(said)
            if choice.finish_reason not in _NOT_YET or choice.error:
                self._note_stop(choice)
            if choice.usage:
                self.ending.usage = endings.openai_usage(choice.usage)
        if chunk.usage:
            self.ending.usage = endings.openai_usage(chunk.usage)

    def _note_said(self, said: dict[str, Any]) -> None:
        if not self.began:
            self.began = any(value for name, value in said.items() if name != "role")
        if not self.ending.called and (said.get("tool_calls") or said.get("function_call")):
            fragments = assembly.flat([said.get("tool_calls"), {"function": said.get("function_call")}])
            self.ending.called = any(map(assembly.is_call, fragments))
        if said.get("refusal"):
            self.ending.interrupted = True

    def _note_stop(self, choice: _Choice) -> None:
        reason = choice.finish_reason
        if endings.is_error(choice.error):
            self._fail(choice.error)
        elif reason in _FAILURES:
            self._fail(f"finish_reason is {reason}")
        self._stopped |= reason not in _NOT_YET
        self.ending.interrupted |= any(map(endings.interrupts, (reason, choice.native_finish_reason)))

    def _error_reply(self, error: dict[str, Any]) -> bytes:
        body = encode({"error": error})
        return sse.event(body) + sse.event(DONE) if self.streamed else body

    def _unwrap(self, body: bytes) -> list[Raw]:
        choices = decode(_CONTENT, body).choices or ()
        return [raw(assembly.message([choice.message or choice.delta or {} for choice in choices]))]

    def _assemble(self, sent: bytes) -> list[Raw]:
        choices = [choice for chunk in self._events(_CONTENT, sent) for choice in chunk.choices or ()]
        deltas = [choice.delta for choice in choices if choice.delta is not None]
        # A server that cannot stream may send the whole message as one event.
        whole = [choice.message for choice in choices if choice.message][-1:]
        if not deltas and not whole:
            raise Malformed("no choice has a delta")
        return [raw(assembly.message(deltas if any(deltas) else whole))]
