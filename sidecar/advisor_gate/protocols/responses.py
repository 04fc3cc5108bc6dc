"""OpenAI's Responses API. Its input items play the part of messages."""

from collections.abc import Mapping
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from advisor_gate.gate.conversation import Entry, Usage
from advisor_gate.gate.memory import Redo
from advisor_gate.protocols import openai, rawjson, sse
from advisor_gate.protocols.base import NO_TEXT, NOT_RUN
from advisor_gate.protocols.rawjson import ABSENT, Malformed, count, decode, decode_or, raw
from advisor_gate.protocols.reply import Reply
from advisor_gate.protocols.request import Request

_TERMINAL = ("response.completed", "response.incomplete", "response.failed")
_ANSWERED_IN_TEXT = ("function_call", "custom_tool_call")
_SERVER_SIDE_HISTORY = ("previous_response_id", "conversation", "prompt")
_TRUE, _FALSE = Raw(b"true"), Raw(b"false")


class _Item(Struct, gc=False):
    type: str | None = None
    role: str | None = None
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    execution: str | None = None
    content: Raw = ABSENT
    arguments: Raw = ABSENT
    input: Raw = ABSENT
    action: Raw = ABSENT
    operation: Raw = ABSENT
    output: Raw = ABSENT
    encrypted_content: Raw = ABSENT

    def is_call(self) -> bool:
        return (self.type or "").endswith("_call") or self.type == "mcp_approval_request"

    def waits_for_client(self) -> bool:
        if self.type == "mcp_approval_request":
            return True
        return self.is_call() and self.call_id is not None and self.execution != "server"


class _Typed(Struct, gc=False):
    type: str | None = None
    role: str | None = None


class _Response(Struct):
    model: Raw = ABSENT
    status: str | None = None
    output: list[Raw] | None = None
    usage: Any = None
    error: Any = None


class _Event(Struct):
    type: str = ""
    response: _Response | None = None
    item: Raw = ABSENT
    error: Any = None
    message: Any = None


_ITEM, _RESPONSE, _EVENT, _TEXT = Decoder(_Item), Decoder(_Response), Decoder(_Event), Decoder(str)
_TYPED_LIST = Decoder(list[_Typed])


class _Reply(Reply):
    deltas = tuple(
        b"event: response.%s.delta\n" % name
        for name in (
            b"output_text",
            b"function_call_arguments",
            b"custom_tool_call_input",
            b"reasoning_summary_text",
            b"reasoning_text",
        )
    )
    known_events = ("error", "response.created", "response.output_item.", *_TERMINAL)

    def __init__(self, streamed: bool, model: str | None) -> None:
        super().__init__(streamed, model)
        self._items: list[Raw] = []

    def _read_event(self, block: bytes, data: bytes) -> bytes:
        event = self._decode(_EVENT, block, data)
        if event is None:
            return block
        self.progress += event.type not in ("keepalive", "ping", "response.in_progress")
        if event.type == "response.output_item.added":
            # Other calls may turn out to be the server's own, which only their output shows.
            self.ending.called |= decode(_ITEM, event.item).type in _ANSWERED_IN_TEXT
        elif event.type == "response.output_item.done":
            self._items.append(event.item)
        elif event.type == "error" or (event.error and not event.type):
            self._fail(event.error or event.message)
        if event.response is None:
            return block
        if event.type in _TERMINAL:
            self._finish(event.response, event.type.removeprefix("response."))
            self.finished = self.error is None
        return self._renamed(block, data, event.response.model, "response", "model")

    def _read_body(self, body: bytes) -> Raw:
        response = decode(_RESPONSE, body)
        if response.output is None and not response.error:
            raise Malformed("the reply has no output")
        self._finish(response, response.status or "completed")
        return response.model

    def _finish(self, response: _Response, status: str) -> None:
        if response.error or status not in ("completed", "incomplete"):
            self._fail(response.error or f"the response is {status}")
        # Some servers send the items only in their own events, and some only here.
        self._items = self._items or response.output or []
        items = [decode(_ITEM, item) for item in self._items]
        answered = {item.call_id for item in items if item.call_id and not item.is_call()}
        self.ending.called = any(item.waits_for_client() and item.call_id not in answered for item in items)
        parts = (part for item in items for part in decode_or(_TYPED_LIST, item.content, []))
        incomplete = "incomplete" in (status, response.status)
        self.ending.interrupted = incomplete or any(part.type == "refusal" for part in parts)
        usage = response.usage
        cached = count(usage, "input_tokens_details", "cached_tokens")
        self.ending.usage = Usage(count(usage, "input_tokens"), count(usage, "output_tokens"), cached)

    def _assemble(self, sent: bytes) -> list[Raw]:
        return self._items

    def _unwrap(self, body: bytes) -> list[Raw]:
        return self._items


def _call_entry(item: _Item) -> Entry:
    given = next(
        (v for v in (item.arguments, item.input, item.action, item.operation) if v != ABSENT), ABSENT
    )
    text = decode_or(_TEXT, given, None)
    arguments = rawjson.readable(given) if text is None else text
    return openai.call_entry(item.call_id, item.name or item.type, arguments)


def _said(role: str, text: str) -> bytes:
    part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
    return encode({"type": "message", "role": role, "content": [part]})


class Responses(openai.OpenAI):
    kind = "responses"
    endpoint = "/v1/responses"
    history_field = "input"
    instructions_field = "instructions"
    reply = _Reply

    def messages(self, request: Request) -> list[Raw]:
        given = request.get("input")
        if memoryview(given)[0] == ord('"'):
            return [raw({"role": "user", "content": given})]
        if given == ABSENT and any(map(request.has, _SERVER_SIDE_HISTORY)):
            return []
        return request.objects("input")

    def _entries(self, message: Raw) -> list[Entry]:
        item = decode(_ITEM, message)
        if item.type in (None, "message"):
            return openai.content_entries(openai.ROLES.get(item.role, "system"), item.content)
        if item.type == "reasoning":
            return []
        if item.is_call():
            return [_call_entry(item)]
        if item.type == "computer_call_output":
            return [Entry("result", "(screenshot)", id=item.call_id or "")]
        if item.output != ABSENT:
            return [openai.result_entry(item.call_id, item.output)]
        return [Entry("system", f"({item.type})")]

    def instructions(self, request: Request) -> list[Entry]:
        text = decode_or(_TEXT, request.get(self.instructions_field), "")
        return [Entry("system", text)] if text else []

    def why_ungateable(self, request: Request) -> str | None:
        blind = "a review cannot see history that the provider keeps"
        for name in _SERVER_SIDE_HISTORY:
            if request.has(name):
                return f"{blind}; remove `{name}` and send the whole conversation in `input`"
        for item in decode_or(_TYPED_LIST, request.get("input"), []):
            if item.type == "item_reference" or not (item.type or item.role):
                return f"{blind}; send whole items, not an `item_reference` (set `store` to false)"
        if request.get("background") == _TRUE:
            return "a background response would be fetched without a review; remove `background`"
        return None

    def redo(self, request: Request, discarded: list[Raw], feedback: str) -> Redo:
        stored = request.get("store") != _FALSE
        items = [(decode(_ITEM, item), decode(rawjson.OBJECT, item)) for item in discarded]
        answered = {item.call_id for item, _ in items if item.call_id and not item.is_call()}
        turn: list[bytes] = []
        results: list[bytes] = []
        reasoning: list[bytes] = []  # valid only directly before the item that it led to
        for item, fields in items:
            if item.type == "reasoning":
                if stored or item.encrypted_content != ABSENT:
                    reasoning.append(encode(fields))
                continue
            if item.type in _ANSWERED_IN_TEXT:
                results.append(
                    encode({"type": f"{item.type}_output", "call_id": item.call_id, "output": NOT_RUN})
                )
            if (
                item.waits_for_client()
                and item.type not in _ANSWERED_IN_TEXT
                and item.call_id not in answered
            ):
                # Its output has a shape of its own, such as a screenshot, that we cannot make up.
                turn.append(_said("assistant", f"({item.type} {_call_entry(item).text}) {NOT_RUN}"))
            elif item.type != "message" or any(entry.text.strip() for entry in self.entries(raw(fields))):
                if not stored and not reasoning and item.type in ("message", *_ANSWERED_IN_TEXT):
                    fields.pop("id", None)  # an id would ask for reasoning that nobody has
                turn += [*reasoning, encode(fields)]
            reasoning = []
        turn = turn or [_said("assistant", NO_TEXT)]
        return Redo(len(request.history), (*turn, *results, _said("user", feedback)))

    def review_request(self, system: str, transcript: Raw, max_tokens: int) -> dict[str, object]:
        items = [{"role": "user", "content": transcript}]
        return {"max_output_tokens": max_tokens, "store": False, "instructions": system, "input": items}

    def ping(self, headers: Mapping[str, str]) -> bytes:
        # Codex's idle timer ignores comments, while the SDK refuses any event before response.created.
        if "x-codex-turn-metadata" in headers:
            return sse.event(b'{"type":"keepalive"}', "keepalive")
        return super().ping(headers)

    def error_event(self, status: int, message: str) -> bytes:
        # The specification puts the fields at the top; the SDK raises only when they are under `error`.
        fields = openai.error_fields(status, message)
        return sse.event(encode({**fields, "type": "error", "sequence_number": 0, "error": fields}), "error")
