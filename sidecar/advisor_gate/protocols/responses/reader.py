"""Reading a Responses reply."""

from typing import Any

from msgspec import Raw, Struct, structs
from msgspec.json import Decoder, encode

from advisor_gate.protocols import endings, rawjson, runs, sse
from advisor_gate.protocols.rawjson import ABSENT, decode, decode_or, raw
from advisor_gate.protocols.reader import DONE, Reader
from advisor_gate.protocols.responses.shapes import ANSWERED_IN_TEXT, ITEM, TYPED_LIST

_PINGS = ("keepalive", "ping", "response.in_progress")
_FAILED = ("failed", "cancelled")
_UNFINISHED = ("incomplete", "queued", "in_progress")
_TEXT_DELTA = "response.output_text.delta"


class _Response(Struct):
    id: Any = None
    created_at: Any = None
    model: Raw = ABSENT
    status: Any = None
    output: Raw = ABSENT
    incomplete_details: Any = None
    end_turn: Any = None
    usage: Any = None
    error: Any = None


class _Event(Struct):
    type: str | None = None
    response: _Response | None = None
    item: Raw = ABSENT
    error: Any = None


class _Delta(Struct, gc=False):
    type: Any = None
    delta: Any = None


_RESPONSE, _EVENT, _DELTA = Decoder(_Response), Decoder(_Event), Decoder(_Delta)
_FIELDS = Decoder(dict[str, Any])


class ResponsesReader(Reader):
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
    run = runs.of(deltas)
    last_events = ("response.completed", "response.incomplete", "response.failed", "response.done")
    known_events = ("message", "response.output_item.", *last_events)

    def __init__(self, streamed: bool, model: str | None) -> None:
        super().__init__(streamed, model)
        self._items: list[Raw] = []
        self._response = _Response()
        self._error_event = False

    def _read_event(self, block: bytes, data: bytes) -> bytes:
        if data.startswith(DONE):
            return block
        event = decode(_EVENT, data)
        kind = event.type or sse.name(block)
        self.progress += kind not in _PINGS
        self._opened |= kind.startswith("response.")
        self._foreign |= kind not in _PINGS
        self.began |= kind.startswith("response.output_item.") or kind.endswith(".delta")
        if kind == "response.output_item.added" and event.item != ABSENT:
            # Other calls may turn out to be the server's own, which only their output shows.
            self.ending.called |= decode(ITEM, event.item).type in ANSWERED_IN_TEXT
        elif kind == "response.output_item.done" and event.item != ABSENT:
            self._items.append(event.item)
        elif kind in ("error", "response.error") or (endings.is_error(event.error) and not kind):
            self._error_event = True
            # The specification has the fields at the top, and OpenAI itself has them under `error`.
            fields = decode(_FIELDS, data)
            self._fail(event.error or {name: fields.get(name) for name in ("code", "message", "param")})
        response = event.response or _Response()
        if event.response:
            self._response = _Response(response.id, response.created_at, response.model.copy())
        if kind in self.last_events:
            self._note(response, kind.removeprefix("response."), event.error)
            self._finish()
        return self._renamed(block, data, response.model, "response", "model")

    def _read_body(self, body: bytes) -> Raw:
        response = decode(_RESPONSE, body)
        self._response = _Response(response.id, response.created_at, response.model.copy())
        self.unreadable = response.output is ABSENT
        self._note(response, response.status)
        return response.model

    def _note(self, response: _Response, status: object, error: object = None) -> None:
        statuses = [status, response.status]
        self.ending.usage = endings.openai_usage(response.usage)
        if endings.is_error(error := response.error or error):
            self._fail(error)
        elif failed := [name for name in _FAILED if name in statuses]:
            self._fail(f"the response is {failed[0]}")
        self.ending.interrupted = (
            status in _UNFINISHED
            or response.status == "incomplete"
            or endings.is_error(response.incomplete_details)
            or response.end_turn is False
        )
        try:
            self._note_items([] if response.output == ABSENT else decode(rawjson.ARRAY, response.output))
        except rawjson.Malformed:
            self.unreadable = True

    def _note_items(self, output: list[Raw]) -> None:
        # Some servers send an item only in its own event, and some only in the last one.
        self._items = max(self._items, output, key=len)
        items = [decode(ITEM, item) for item in self._items]
        if searches := sum(item.is_web_search() for item in items):
            self.ending.usage = structs.replace(self.ending.usage, web_searches=searches)
        answered = {item.call_id for item in items if item.call_id and not item.is_call()}
        self.ending.called = any(item.waits_for_client() and item.call_id not in answered for item in items)
        parts = (part for item in items for part in decode_or(TYPED_LIST, item.content, []))
        only_compacted = {item.type for item in items} - {"reasoning"} == {"compaction"}
        self.ending.interrupted |= only_compacted or any(part.type == "refusal" for part in parts)

    def _error_reply(self, error: dict[str, Any]) -> bytes:
        known = self._response
        response = {"id": known.id, "object": "response", "created_at": known.created_at, "output": []}
        response["model"] = Raw(self._model) if self._model else known.model
        failed = {**response, "status": "failed", "error": error}
        if not self.streamed:
            return encode(failed)
        # The SDKs raise at an `error` event, and Codex reads the code only from `response.failed`.
        events = [
            ("response.created", {"response": {**response, "status": "in_progress", "error": None}}),
            *([("error", {**error, "error": error})] if self._error_event else []),
            ("response.failed", {"response": failed}),
        ]
        return b"".join(
            sse.event(encode({**fields, "type": name, "sequence_number": at}), name)
            for at, (name, fields) in enumerate(events)
        )

    def _assemble(self, sent: bytes) -> list[Raw]:
        items = self._unwrap(sent)
        if any(decode(ITEM, item).role for item in items) or _TEXT_DELTA.encode() not in sent:
            return items
        # The text came in deltas alone, and a client that shows them must not get it past the review.
        deltas = [event.delta for event in self._events(_DELTA, sent) if event.type == _TEXT_DELTA]
        part = {"type": "output_text", "text": "".join(text for text in deltas if isinstance(text, str))}
        return [*items, raw({"type": "message", "role": "assistant", "content": [part]})]

    def _unwrap(self, body: bytes) -> list[Raw]:
        return list(map(_as_input, self._items))


def _as_input(given: Raw) -> Raw:
    """A request needs what some servers' replies leave out, or give in another type."""
    item, mended = decode(ITEM, given), {}
    if item.type == "message" and not item.role:
        mended["role"] = raw("assistant")
    if item.type == "function_call" and memoryview(item.arguments)[0] != ord('"'):
        mended["arguments"] = raw("{}" if item.arguments == ABSENT else rawjson.readable(item.arguments))
    if item.type in ANSWERED_IN_TEXT and not item.call_id:
        mended["call_id"] = raw(item.id or f"call_{rawjson.fingerprint(given)}")
    return raw(decode(rawjson.OBJECT, given) | mended) if mended else given
