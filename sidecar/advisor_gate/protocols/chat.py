"""OpenAI's Chat Completions API."""

from collections import defaultdict
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from advisor_gate.gate.conversation import Entry, Usage
from advisor_gate.gate.memory import Redo
from advisor_gate.protocols import openai, rawjson, sse
from advisor_gate.protocols.base import NO_TEXT, NOT_RUN
from advisor_gate.protocols.rawjson import ABSENT, Malformed, count, decode, decode_or, raw
from advisor_gate.protocols.reply import Reply, joined
from advisor_gate.protocols.request import Request

_INTERRUPTIONS = ("length", "content_filter")
# Servers that think want their reasoning back. Fields that only a reply may have are refused in a request.
_SENT_BACK = ("content", "tool_calls", "function_call", "reasoning_content", "reasoning", "reasoning_details")


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: str | None = None
    input: str | None = None  # a custom tool's free text


class _Call(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    custom: _Function | None = None
    extra_content: Raw = ABSENT  # Gemini's thought signature


class _Message(Struct, gc=False):
    role: str | None = None
    content: Raw = ABSENT
    refusal: str | None = None
    tool_call_id: str | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None


class _Choice(Struct, gc=False):
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Chunk(Struct, gc=False):
    model: Raw = ABSENT
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None


class _Delta(Struct, gc=False):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Raw] | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None


class _ContentChoice(Struct, gc=False):
    delta: _Delta | None = None
    message: Raw = ABSENT


class _Content(Struct, gc=False):
    choices: list[_ContentChoice] | None = None


_MESSAGE, _CHUNK, _CONTENT = Decoder(_Message), Decoder(_Chunk), Decoder(_Content)
_NUMBER: Decoder[float | None] = Decoder(float | None)


class _Reply(Reply):
    _stopped = False

    def _read_event(self, block: bytes, data: bytes) -> bytes:
        if data == b"[DONE]":
            self.finished = self._stopped
            return block
        chunk = self._decode(_CHUNK, block, data)
        if chunk is None:
            return block
        self._note(chunk)
        return self._renamed(block, data, chunk.model, "model")

    def _read_body(self, body: bytes) -> Raw:
        whole = decode(_CHUNK, body)
        self._note(whole)
        if self.error is None and not (whole.choices and whole.choices[0].message):
            raise Malformed("the reply has no message")
        return whole.model

    def _note(self, chunk: _Chunk) -> None:
        for choice in chunk.choices or ():
            self.progress += 1
            if said := choice.delta or choice.message:
                if said.tool_calls or said.function_call:
                    self.ending.called = True
                if said.refusal:
                    self.ending.interrupted = True
            if reason := choice.finish_reason:
                self._stopped = True
                self.ending.interrupted |= reason in _INTERRUPTIONS
                if reason in ("error", "abort"):
                    self._fail(f"finish_reason is {reason}")
        if usage := chunk.usage:
            cached = count(usage, "prompt_tokens_details", "cached_tokens")
            self.ending.usage = Usage(
                count(usage, "prompt_tokens"), count(usage, "completion_tokens"), cached
            )
        if chunk.error:
            self._fail(chunk.error)

    def _unwrap(self, body: bytes) -> list[Raw]:
        return [choice.message for choice in decode(_CONTENT, body).choices or ()][:1]

    def _assemble(self, sent: bytes) -> list[Raw]:
        chunks = self._events(_CONTENT, sent)
        deltas = [choice.delta for chunk in chunks for choice in chunk.choices or () if choice.delta]
        message: dict[str, object] = {"role": "assistant", "content": None}
        for field in ("content", "reasoning_content", "reasoning"):
            if text := joined(deltas, field):
                message[field] = text
        if details := [detail for delta in deltas for detail in delta.reasoning_details or ()]:
            message["reasoning_details"] = details
        calls: dict[object, list[_Call]] = defaultdict(list)
        for piece in (piece for delta in deltas for piece in delta.tool_calls or ()):
            calls[piece.id if piece.index is None else piece.index].append(piece)
        if calls:
            message["tool_calls"] = [_whole_call(pieces) for pieces in calls.values()]
        if legacy := [delta.function_call for delta in deltas if delta.function_call]:
            message["function_call"] = _whole_function(legacy, "arguments")
        return [raw(message)]


def _whole_function(pieces: list[_Function], field: str) -> dict[str, str]:
    name = next((piece.name for piece in pieces if piece.name), "")
    return {"name": name, field: joined(pieces, field)}


def _whole_call(pieces: list[_Call]) -> dict[str, object]:
    kind, field = ("custom", "input") if pieces[0].custom else ("function", "arguments")
    function = _whole_function([part for piece in pieces if (part := piece.custom or piece.function)], field)
    extra = next((piece.extra_content for piece in pieces if piece.extra_content is not ABSENT), None)
    return {"id": pieces[0].id, "type": kind, kind: function} | ({"extra_content": extra} if extra else {})


class Chat(openai.OpenAI):
    kind = "chat"
    endpoint = "/v1/chat/completions"
    reply = _Reply

    def _entries(self, message: Raw) -> list[Entry]:
        said = decode(_MESSAGE, message)
        if said.role in ("tool", "function"):
            return [openai.result_entry(said.tool_call_id, said.content)]
        entries = openai.content_entries(openai.ROLES.get(said.role or "assistant", "system"), said.content)
        for call in said.tool_calls or [_Call(function=said.function_call)]:
            if tool := call.function or call.custom:
                entries.append(openai.call_entry(call.id, tool.name, tool.arguments or tool.input or ""))
        return entries

    def why_ungateable(self, request: Request) -> str | None:
        if decode_or(_NUMBER, request.get("n"), 0) not in (None, 1):
            return "a gated model gives one choice per request; set `n` to 1"
        return None

    def redo(self, request: Request, discarded: list[Raw], feedback: str) -> Redo:
        said, fields = decode(_MESSAGE, discarded[0]), decode(rawjson.OBJECT, discarded[0])
        empty = (ABSENT, Raw(b"[]"), Raw(b'""'))
        turn = {name: fields[name] for name in _SENT_BACK if fields.get(name, ABSENT) not in empty}
        results: list[dict[str, object]] = [
            {"role": "tool", "tool_call_id": call.id, "content": NOT_RUN} for call in said.tool_calls or ()
        ]
        if said.function_call:
            results.append({"role": "function", "name": said.function_call.name, "content": NOT_RUN})
        if not any(entry.text.strip() for entry in openai.content_entries("assistant", said.content)):
            turn["content"] = ABSENT if results else raw(NO_TEXT)
        added = [{"role": "assistant", **turn}, *results, {"role": "user", "content": feedback}]
        return Redo(len(request.history), tuple(map(encode, added)))

    def review_request(self, system: str, transcript: Raw, max_tokens: int) -> dict[str, object]:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": transcript}]
        # Reasoning models refuse the older `max_tokens`.
        return {"max_completion_tokens": max_tokens, "messages": messages}

    def error_event(self, status: int, message: str) -> bytes:
        return sse.event(self.error_body(status, message))
