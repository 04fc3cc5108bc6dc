"""Reading a Messages reply."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from advisor_gate.gate.conversation import Usage
from advisor_gate.protocols import endings, rawjson, runs, sse
from advisor_gate.protocols.rawjson import ABSENT, Malformed, count, decode, decode_or, raw
from advisor_gate.protocols.reader import DONE, Reader

_SENT_WHOLE = ("signature", "encrypted_content")


class _Body(Struct):
    model: Raw = ABSENT
    content: Raw = ABSENT
    stop_reason: Any = None
    usage: Any = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str | None = None
    index: int | str | None = None
    delta: Any = None
    message: Raw = ABSENT
    content_block: Raw = ABSENT
    incomplete: Any = None
    usage: Any = None
    error: Any = None


class _Typed(Struct, gc=False):
    type: str | None = None


_BODY, _EVENT, _ANY, _TEXT = Decoder(_Body), Decoder(_Event), Decoder(), Decoder(str)
_TYPED, _TYPED_LIST = Decoder(_Typed), Decoder(list[_Typed])
_CONTENT: Decoder[str | list[Raw] | None] = Decoder(str | list[Raw] | None)


class MessagesReader(Reader):
    deltas = (b"event: content_block_delta\n",)
    run = runs.of(deltas)
    known_events = ("message", "content_block_")
    last_events = ("message_stop",)

    def __init__(self, streamed: bool, model: str | None) -> None:
        super().__init__(streamed, model)
        self._usage: Mapping[str, Any] = {}
        self._calls = 0
        self._in_call = self._has_stop_reason = False

    def _read_event(self, block: bytes, data: bytes) -> bytes:
        if data.startswith(DONE):
            if self._has_stop_reason:  # a proxy that ends every stream as Chat does
                self._finish()
            return block
        event = decode(_EVENT, data)
        kind = event.type or sse.name(block)
        if kind == "ping":
            return block
        self.progress += 1
        if kind == "message_start":
            self._opened = True
            message = decode(_BODY, event.message)
            self._note_message(message)  # it has content when a server tool's code calls the client's tools
            return self._renamed(block, data, message.model, "message", "model")
        if kind == "content_block_start":
            self._opened = self.began = True
            self._in_call = decode(_TYPED, event.content_block).type == "tool_use"
            self._count_calls(self._in_call)
        elif kind == "content_block_stop":
            self._count_calls(-(self._in_call and event.incomplete is True))
        elif kind == "message_delta":
            self._note(event.delta.get("stop_reason") if isinstance(event.delta, dict) else None, event.usage)
        elif kind == "message_stop":
            if self._opened:
                self._finish()
        elif kind == "error" or endings.is_error(event.error):
            self._fail(event.error or decode(_ANY, data))
        else:
            self._foreign = True
        return block

    def _read_body(self, body: bytes) -> Raw:
        message = decode(_BODY, body)
        if endings.is_error(message.error):
            self._fail(message.error)
        else:
            self._note_message(message)
            self.unreadable = message.content is ABSENT
        return message.model

    def _count_calls(self, more: int) -> None:
        self._calls += more
        self.ending.called = self._calls > 0

    def _note_message(self, message: _Body) -> None:
        blocks = decode_or(_TYPED_LIST, message.content, [])
        self.began |= bool(blocks)
        self._count_calls(sum(block.type == "tool_use" for block in blocks))
        self._note(message.stop_reason, message.usage)

    def _note(self, stop_reason: object, usage: Any) -> None:
        self._has_stop_reason |= bool(stop_reason)
        self.ending.interrupted |= endings.interrupts(stop_reason)
        if isinstance(usage, dict):
            # Each count is a running total, and a later event may leave some out.
            self._usage = {**self._usage, **{name: n for name, n in usage.items() if n}}
            self.ending.usage = usage_of(self._usage)

    def _error_reply(self, error: dict[str, Any]) -> bytes:
        body = encode({"type": "error", "error": error})
        return sse.event(body, "error") if self.streamed else body

    def _unwrap(self, body: bytes) -> list[Raw]:
        return [_message([decode(rawjson.OBJECT, block) for block in _blocks(body)])]

    def _assemble(self, sent: bytes) -> list[Raw]:
        blocks: list[tuple[Raw, list[dict[str, Any]]]] = []
        at_index: dict[object, list[dict[str, Any]]] = {}  # a server may use one index for several blocks
        for event in self._events(_EVENT, sent):
            if event.type == "content_block_delta" or (event.delta and event.index is not None):
                if not isinstance(event.delta, dict):
                    continue
                if event.index not in at_index:
                    blocks.append((_missing_start(event.delta), at_index.setdefault(event.index, [])))
                at_index[event.index].append(event.delta)
            elif event.content_block is not ABSENT and event.type != "content_block_stop":
                at_index[event.index] = []
                blocks.append((event.content_block, at_index[event.index]))
            elif event.incomplete is True:
                del blocks[-1:]
            elif event.message is not ABSENT and event.type in ("message_start", None):
                blocks += [(block, []) for block in _blocks(event.message)]
        return [_message([_whole_block(start, deltas) for start, deltas in blocks])]


def usage_of(usage: Mapping[str, Any]) -> Usage:
    cached, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    total = Usage(
        count(usage, "input_tokens") + cached + written,
        count(usage, "output_tokens"),
        cached,
        written,
        count(usage, "cache_creation", "ephemeral_1h_input_tokens") if written else 0,
        count(usage, "server_tool_use", "web_search_requests"),
    )
    steps = usage.get("iterations")
    for step in steps if isinstance(steps, list) else ():
        if isinstance(step, dict) and step.get("type") == "compaction":  # billed, but not in the totals
            total += usage_of(step)
    return total


def _blocks(message: bytes | Raw) -> list[Raw]:
    content = decode(_CONTENT, decode(_BODY, message).content) or []
    return [raw({"type": "text", "text": content})] if isinstance(content, str) else content


def _missing_start(delta: dict[str, Any]) -> Raw:
    for kind in ("text", "thinking"):
        if kind in delta:
            return raw({"type": kind, kind: ""})
    raise Malformed("a content block has deltas but no start")


def _arguments(text: str) -> Raw:
    parsed = decode_or(rawjson.OBJECT, text.strip().encode() or b"{}", None)
    return raw({"unparsed": text} if parsed is None else parsed)


def _whole_block(start: Raw, deltas: list[dict[str, Any]]) -> rawjson.Object:
    """A delta adds to the block's field of the same name, which also holds for kinds that we do not know."""
    block = decode(rawjson.OBJECT, start)
    fields: dict[str, list[Any]] = defaultdict(list)
    for delta in deltas:
        for name, value in delta.items():
            if value is not None and value != "":
                fields[name].append(value)
    fields.pop("type", None)
    for name, values in fields.items():
        if name == "citation":
            block["citations"] = raw([*decode_or(rawjson.ARRAY, block.get("citations", ABSENT), []), *values])
        elif name in _SENT_WHOLE or set(map(type, values)) != {str}:
            block["input" if name == "partial_json" else name] = raw(values[-1])
        elif name == "partial_json":
            block["input"] = _arguments("".join(values))
        else:
            block[name] = raw(decode_or(_TEXT, block.get(name, ABSENT), "") + "".join(values))
    return block


def _message(blocks: list[rawjson.Object]) -> Raw:
    """A request may not have the nulls that a reply may, but for a compaction that came to nothing."""
    content = []
    for block in blocks:
        kind = decode_or(_TEXT, block.get("type", ABSENT), "")
        if kind == "tool_use" and memoryview(given := block.get("input", ABSENT))[0] != ord("{"):
            block["input"] = _arguments(
                "" if given == ABSENT else decode_or(_TEXT, given, str(given, "utf-8", "replace"))
            )
        content.append({name: v for name, v in block.items() if v != ABSENT or name == "content"})
    return raw({"role": "assistant", "content": content})
