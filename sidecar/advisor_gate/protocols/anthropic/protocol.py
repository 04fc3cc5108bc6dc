"""Reading and writing Messages requests."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from advisor_gate.gate.conversation import Entry, EntryKind, Tool
from advisor_gate.gate.events import Obstacle
from advisor_gate.gate.question import Question
from advisor_gate.gate.redo import Redo
from advisor_gate.protocols import rawjson, sse
from advisor_gate.protocols.anthropic.reader import MessagesReader
from advisor_gate.protocols.base import NO_TEXT, NOT_RUN, Fields, Protocol
from advisor_gate.protocols.document import Document
from advisor_gate.protocols.rawjson import ABSENT, decode, decode_or, member, raw

_THINKING = ("thinking", "redacted_thinking")
_ROLES: dict[str, EntryKind] = {"user": "user", "assistant": "assistant", "system": "system"}
_ATTACHMENTS = ("image", "document")
_SERVER_TOOLS = ("web_", "code_execution", "tool_search", "mcp_toolset", "advisor")
# Claude Code knows this code, and answers it by sending the whole conversation from then on.
_NO_THREADS = Obstacle(
    "hidden_history",
    "a review cannot see a thread that the provider keeps; send the whole conversation, without `thread`",
    {"details": {"error_code": "thread_unsupported_request"}},
)
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    405: "invalid_request_error",
    408: "timeout_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    529: "overloaded_error",
}


class _Block(Struct, gc=False):
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    is_error: bool | None = None
    input: Raw = ABSENT
    content: "str | list[_Block] | rawjson.Object | None" = None
    source: Raw = ABSENT
    cache_control: Raw = ABSENT


class _Message(Struct, gc=False):
    role: str = ""
    content: str | list[_Block] = ""


class _RawMessage(Struct):
    role: str = ""
    content: str | list[rawjson.Object] = ""


class _Tool(Struct, gc=False):
    name: str = ""
    type: str | None = None
    description: Raw = ABSENT
    input_schema: Raw = ABSENT


_BLOCK, _TOOLS = Decoder(_Block), Decoder(list[_Tool])
_MESSAGE, _RAW_MESSAGE = Decoder(_Message), Decoder(_RawMessage)
_CONTENT: Decoder[str | list[_Block] | None] = Decoder(str | list[_Block] | None)


def _content_entries(
    kind: EntryKind, content: str | list[_Block] | None, source: Callable[[], Raw]
) -> list[Entry]:
    """`source` gives the content as it was sent, which only a block unknown to us needs."""
    if not isinstance(content, list):
        return [Entry(kind, content)] if content else []
    entries: list[Entry] = []
    sent: list[Any] = []

    def whole(at: int) -> Any:
        if not sent:
            sent.extend(decode(rawjson.ANY, source()))
        return sent[at]

    for at, block in enumerate(content):
        if block.type == "text":
            if block.text:
                entries.append(Entry(kind, block.text))
        elif block.type.endswith("tool_use"):
            entries.append(Entry("call", rawjson.readable(block.input), block.name, block.id))
        elif block.text or block.type not in _THINKING:
            entries.append(_block_entry(kind, block, partial(whole, at)))
    return entries


def _block_entry(kind: EntryKind, block: _Block, whole: Callable[[], object]) -> Entry:
    if block.type.endswith("tool_result"):
        return Entry(
            "result", _result_text(block, whole), "error" if block.is_error else "", block.tool_use_id
        )
    if block.type == "compaction":
        return Entry(kind, _result_text(block, whole))
    if block.type in _ATTACHMENTS:
        return Entry(kind, f"({block.type})", id=rawjson.fingerprint(block.source, raw("")))
    return Entry(kind, rawjson.shown(whole()))


def _result_text(block: _Block, whole: Callable[[], Any]) -> str:
    content = block.content
    if isinstance(content, list):
        parts = None if all(part.type in ("text", *_ATTACHMENTS) for part in content) else whole()["content"]
        return "\n".join(
            [
                part.text
                if part.type == "text"
                else f"({part.type})"
                if parts is None or part.type in _ATTACHMENTS
                else rawjson.shown(parts[at])
                for at, part in enumerate(content)
            ]
        )
    if isinstance(content, dict):  # server tools answer with objects of their own
        return rawjson.shown(whole()["content"])
    return content or ""


def _has_cache_mark(message: Raw) -> bool:
    content = decode_or(_MESSAGE, message, _Message()).content
    return isinstance(content, list) and any(block.cache_control != ABSENT for block in content)


def _raw_blocks(message: Raw) -> list[rawjson.Object]:
    content = decode(_RAW_MESSAGE, message).content
    blocks = [{"type": raw("text"), "text": raw(content)}] if isinstance(content, str) else content
    # The client may already use every cache mark that the API allows.
    return [{name: value for name, value in block.items() if name != "cache_control"} for block in blocks]


class Anthropic(Protocol):
    kind = "anthropic"
    endpoint = "/v1/messages"
    base_path = ""
    advisor_headers: ClassVar[Mapping[str, str]] = {"anthropic-version": "2023-06-01"}
    limit_fields = ("max_tokens",)
    reader = MessagesReader

    def _entries(self, message: Raw) -> list[Entry]:
        decoded = decode(_MESSAGE, message)
        kind = _ROLES.get(decoded.role, "system")
        return _content_entries(kind, decoded.content, lambda: member(message, "content"))

    def instructions(self, request: Document) -> list[Entry]:
        system = request.get(self.instructions_field)
        return _content_entries("system", decode_or(_CONTENT, system, None), lambda: system)

    def obstacle(self, request: Document) -> Obstacle | None:
        return _NO_THREADS if member(request.get("thread"), "type") == raw("continue") else None

    def bound_to_history(self, request: Document) -> dict[str, bytes]:
        resumes = member(request.get("resumption"), "token") != ABSENT
        return {"resumption": b'{"type":"enabled"}'} if resumes else {}

    def tools(self, request: Document) -> list[Tool]:
        tools = decode_or(_TOOLS, request.get("tools"), [])
        own = (tool for tool in tools if not (tool.type or "").startswith(_SERVER_TOOLS))
        return [Tool(tool.name, tool.description, tool.input_schema) for tool in own]

    def forces_a_call(self, request: Document) -> bool:
        return member(request.get("tool_choice"), "type") in (raw("any"), raw("tool"))

    def output_format(self, request: Document) -> Raw | None:
        stated = member(request.get("output_config"), "format"), request.get("output_format")
        return next((each for each in stated if each != ABSENT), None)

    def caches_before_the_end(self, messages: Sequence[Raw]) -> bool:
        marked = map(_has_cache_mark, reversed(messages[-3:]))
        return not next(marked, True) and any(marked)

    def redo(self, request: Document, messages: Sequence[Raw], discarded: list[Raw], feedback: str) -> Redo:
        at, replaces, blocks = len(messages), 0, _raw_blocks(discarded[0])
        if messages and decode(_MESSAGE, messages[-1]).role == "assistant":
            blocks = _raw_blocks(messages[-1]) + blocks
            if any(entry.kind == "call" for entry in self.entries(messages[-1])):
                replaces = 1  # a resumed pause: the server tool's call and result share one message
            else:
                at -= 1  # a prefill stays last, because the client expects its continuation

        read = [decode_or(_BLOCK, encode(block), _Block()) for block in blocks]
        answered = {block.tool_use_id for block in read}
        kept = [
            (block, fields)
            for block, fields in zip(read, blocks, strict=True)
            if (block.type != "text" or block.text.strip())
            and (not block.type.endswith("_tool_use") or block.id in answered)
        ]
        turn: list[object] = [fields for _, fields in kept]
        if not kept or kept[-1][0].type in _THINKING:
            turn.append({"type": "text", "text": NO_TEXT})
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": NOT_RUN, "is_error": True}
            for block in read
            if block.type == "tool_use"
        ]
        notes = [*results, {"type": "text", "text": feedback}] if results else feedback
        added = (encode({"role": "assistant", "content": turn}), encode({"role": "user", "content": notes}))
        return Redo(at, added, replaces)

    def review_request(self, question: Question) -> dict[str, object]:
        blocks: list[dict[str, object]] = [{"type": "text", "text": part} for part in question.parts]
        if question.cache:
            # The held turn will not be repeated. The mark before ours finds what the last review wrote.
            for block in blocks[-3:-1]:
                block["cache_control"] = {"type": "ephemeral"}
        content = blocks if len(blocks) > 1 else question.parts[0]
        return {"system": question.instructions, "messages": [{"role": "user", "content": content}]}

    def ping(self, headers: Mapping[str, str]) -> bytes:
        return sse.event(b'{"type": "ping"}', "ping")

    def error_body(self, status: int, message: str, fields: Fields) -> bytes:
        error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message, **fields}
        return encode({"type": "error", "error": error})

    def error_event(self, status: int, message: str, fields: Fields) -> bytes:
        return sse.event(self.error_body(status, message, fields), "error")
