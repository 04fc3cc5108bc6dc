"""Reading and writing Responses requests."""

from collections.abc import Mapping, Sequence

from msgspec import Raw
from msgspec.json import Decoder, encode
from msgspec.structs import replace

from advisor_gate.gate.agents import codex
from advisor_gate.gate.conversation import REFERENCE, Entry, Side
from advisor_gate.gate.events import Obstacle
from advisor_gate.gate.question import Question
from advisor_gate.gate.redo import Redo
from advisor_gate.protocols import openai, rawjson, sse
from advisor_gate.protocols.base import NO_TEXT, NOT_RUN, Fields
from advisor_gate.protocols.document import Document
from advisor_gate.protocols.rawjson import ABSENT, decode, decode_or, member, raw
from advisor_gate.protocols.responses.reader import ResponsesReader
from advisor_gate.protocols.responses.shapes import ANSWERED_IN_TEXT, ITEM, Item

_SERVER_SIDE_HISTORY = ("previous_response_id", "conversation")
_NAMES = ("type", "id", "call_id", "name", "role")
_TRUE, _FALSE = Raw(b"true"), Raw(b"false")


_TEXT = Decoder(str)


def _call_entry(item: Item) -> Entry:
    given = next(
        (v for v in (item.arguments, item.input, item.action, item.operation) if v != ABSENT), ABSENT
    )
    text = decode_or(_TEXT, given, None)
    arguments = rawjson.readable(given) if text is None else text
    return openai.call_entry(item.call_id, item.name or item.type, arguments)


def _rest(item: Raw) -> str:
    """All that an item says, beside what it is and what it was given."""
    fields = decode(rawjson.ANY, item)
    return rawjson.shown(
        {name: value for name, value in fields.items() if name not in (*_NAMES, "arguments")}
    )


def _said(role: str, text: str) -> bytes:
    part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
    return encode({"type": "message", "role": role, "content": [part]})


class Responses(openai.OpenAI):
    kind = "responses"
    endpoint = "/v1/responses"
    history_field = "input"
    instructions_field = "instructions"
    limit_fields = ("max_output_tokens",)
    reader = ResponsesReader

    def messages(self, request: Document) -> Sequence[Raw]:
        given = request.get("input")
        if memoryview(given)[0] == ord('"'):
            return [raw({"role": "user", "content": given})]
        if given == ABSENT and any(map(request.has, (*_SERVER_SIDE_HISTORY, "prompt"))):
            return []
        return request.messages()

    def _entries(self, message: Raw) -> list[Entry]:
        item = decode(ITEM, message)
        if item.type == "item_reference" or not (item.type or item.role):
            return [
                Entry("assistant", "(an earlier turn, which the provider keeps)", REFERENCE, item.id or "")
            ]
        if item.type in (None, "message"):
            return openai.content_entries(openai.ROLES.get(item.role, "system"), item.content)
        if item.type == "reasoning":
            return []
        if item.is_call():
            call = _call_entry(item)
            if item.waits_for_client():
                return [call]
            # The provider ran this one, and put the result into the same item.
            return [
                replace(call, id=item.id or call.id),
                Entry("result", _rest(message), id=item.id or call.id),
            ]
        if item.type == "computer_call_output":
            return [Entry("result", "(screenshot)", id=item.call_id or "")]
        if item.type in ("function_call_output", "custom_tool_call_output"):
            return [openai.result_entry(item.call_id, item.output)]
        if item.call_id or item.output != ABSENT:
            return [Entry("result", _rest(message), id=item.call_id or "")]
        return [Entry("system", f"({item.type}) {_rest(message)}")]

    def instructions(self, request: Document) -> list[Entry]:
        text = decode_or(_TEXT, request.get(self.instructions_field), "")
        return [Entry("system", text)] if text else []

    def obstacle(self, request: Document) -> Obstacle | None:
        for name in _SERVER_SIDE_HISTORY:
            if request.has(name):
                fix = f"remove `{name}` and send the whole conversation in `input`"
                return Obstacle(
                    "hidden_history", f"a review cannot see history that the provider keeps; {fix}"
                )
        if request.get("background") == _TRUE:
            return Obstacle(
                "hidden_history", "a background response is fetched with no review; remove `background`"
            )
        if request.has("prompt") and not request.has("input"):
            return Obstacle(
                "hidden_history", "a review cannot see a stored `prompt`; send the task in `input`"
            )
        return None

    def stated_side(self, request: Document, messages: Sequence[Raw]) -> Side | None:
        prewarm = member(request.get("prompt_cache_options"), "prewarm"), request.get("prewarm")
        if request.get("generate") == _FALSE or _TRUE in prewarm:
            return "auxiliary"
        return (
            "compaction" if messages and member(messages[-1], "type") == raw("compaction_trigger") else None
        )

    def redo(self, request: Document, messages: Sequence[Raw], discarded: list[Raw], feedback: str) -> Redo:
        stored = request.get("store") != _FALSE
        items = [(decode(ITEM, item), decode(rawjson.OBJECT, item)) for item in discarded]
        answered = {item.call_id for item, _ in items if item.call_id and not item.is_call()}
        turn: list[bytes] = []
        results: list[bytes] = []
        reasoning: list[bytes] = []  # valid only directly before the item that it led to
        for item, fields in items:
            if item.type == "reasoning":
                if stored or item.encrypted_content != ABSENT:
                    reasoning.append(encode(fields))
                continue
            if item.type in ANSWERED_IN_TEXT:
                results.append(
                    encode({"type": f"{item.type}_output", "call_id": item.call_id, "output": NOT_RUN})
                )
            if item.waits_for_client() and item.type not in ANSWERED_IN_TEXT and item.call_id not in answered:
                # Its output has a shape of its own, such as a screenshot, that we cannot make up.
                turn.append(_said("assistant", f"({item.type} {_call_entry(item).text}) {NOT_RUN}"))
            elif item.type != "message" or any(entry.text.strip() for entry in self.entries(raw(fields))):
                if not stored and not reasoning and item.type in ("message", *ANSWERED_IN_TEXT):
                    fields.pop("id", None)  # an id would ask for reasoning that nobody has
                turn += [*reasoning, encode(fields)]
            reasoning = []
        turn = turn or [_said("assistant", NO_TEXT)]
        return Redo(len(messages), (*turn, *results, _said("user", feedback)))

    def review_request(self, question: Question) -> dict[str, object]:
        items = [{"role": "user", "content": question.whole()}]
        return {"store": False, "instructions": question.instructions, "input": items}

    def ping(self, headers: Mapping[str, str]) -> bytes:
        # Codex's idle timer ignores comments, while the SDK refuses any event before response.created.
        if codex.is_caller(headers):
            return sse.event(b'{"type":"keepalive"}', "keepalive")
        return super().ping(headers)

    def error_event(self, status: int, message: str, fields: Fields) -> bytes:
        # The specification puts the fields at the top; the SDK raises only when they are under `error`.
        error = openai.error_fields(status, message, fields)
        event = {**error, "type": "error", "sequence_number": 0, "error": error}
        if not error["code"]:
            return sse.event(encode(event), "error")
        # Codex acts on a code only here.
        failed = {
            "type": "response.failed",
            "response": {"object": "response", "status": "failed", "error": error},
        }
        return sse.event(encode(event | failed), "response.failed")
