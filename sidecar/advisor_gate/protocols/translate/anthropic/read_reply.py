"""A Messages provider's reply."""

from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from advisor_gate.protocols.anthropic.reader import MessagesReader
from advisor_gate.protocols.rawjson import ABSENT, count, decode, decode_or
from advisor_gate.protocols.translate.form import Thought
from advisor_gate.protocols.translate.source import Source
from advisor_gate.protocols.translate.writer import Writer

_THINKING = ("thinking", "redacted_thinking")


class _Block(Struct, gc=False):
    """As a block and a delta have it."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    id: str | None = None
    name: str | None = None
    input: Raw = ABSENT


class _Event(Struct, gc=False):
    type: str | None = None
    delta: _Block | None = None
    content_block: _Block | None = None


class _Message(Struct):
    content: list[Raw]


_EVENT, _BLOCK, _MESSAGE = Decoder(_Event), Decoder(_Block), Decoder(_Message)


class MessagesSource(Source, MessagesReader):  # type: ignore[misc]  # `deltas` is shorter here
    def __init__(self, streamed: bool, writer: Writer) -> None:
        super().__init__(streamed, writer)
        # Events that the reader puts together: those of the thought in hand, and those that wait for the end.
        self._thought: list[bytes] = []
        self._rest: list[bytes] = []

    def _read_event(self, block: bytes, data: bytes) -> bytes:
        event = decode_or(_EVENT, data, None) or _Event()
        if event.type == "content_block_delta":
            self.progress += 1
        else:
            super()._read_event(block, data)
        said = event.content_block or event.delta or _Block()
        if said.type in _THINKING or said.thinking is not None or said.signature is not None:
            self.writer.think(said.thinking or "")
            self._thought.append(block)
            return block
        if self._thought and event.type != "ping":
            self._end_thought()
        if said.text is not None:
            self.writer.say(said.text)
        elif said.type != "citations_delta":
            self._rest.append(block)
            if said.type == "tool_use":
                self.writer.announce(said.id or "", said.name or "")
        return block

    def _note(self, stop_reason: object, usage: Any) -> None:
        super()._note(stop_reason, usage)
        self._reason = str(stop_reason or self._reason)
        self._reasoning_tokens = count(usage, "output_tokens_details", "thinking_tokens")

    def _end_thought(self) -> None:
        self._write(self._assemble(b"\n\n".join([*self._thought, b""])), shown=True)
        self._thought.clear()

    def _write_rest(self, body: bytes | None) -> None:
        self._write(self._assemble(b"\n\n".join([*self._rest, b""])) if body is None else self._unwrap(body))

    def _write(self, messages: list[Raw], *, shown: bool = False) -> None:
        for native in decode(_MESSAGE, messages[0]).content:
            block = decode(_BLOCK, native)
            if block.type in _THINKING:
                self.writer.think("" if shown else block.thinking or "")
                self.writer.carry(Thought("anthropic", native))
            elif block.type == "tool_use":
                self.writer.call(block.id or "", block.name or "", str(block.input, "utf-8", "replace"))
            elif block.text:
                self.writer.say(block.text)
