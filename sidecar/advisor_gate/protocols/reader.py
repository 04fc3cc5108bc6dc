"""A model's reply, read as it arrives.

The bytes pass through with only the model name changed, whether or not we understand them. Text deltas,
which are most of a stream, are recognised by their event line and stay undecoded until a review needs the
content.
"""

import json
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, ClassVar

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder

from advisor_gate.gate.conversation import Ending
from advisor_gate.protocols import endings, rawjson, runs, sse, thinking
from advisor_gate.protocols.rawjson import ABSENT, Malformed, T

DONE = b"[DONE]"
_LONGER_THAN_A_PING = 256
_CR = ord("\r")
_DATA_LINES = re.compile(rb"\ndata:(?! ?\[DONE\])([^\n]*)")


class _Message(Struct, gc=False):
    role: Any = None
    phase: Any = None
    content: Raw = ABSENT


_ANY, _MESSAGE = Decoder(), Decoder(_Message)


def _is_json(data: bytes) -> bool:
    """By the lenient rules of Python's own parser, which is what Python servers and clients use."""
    try:
        json.loads(data.decode("utf-8-sig", errors="replace"), parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


class Reader(ABC):
    # Events that start like this say nothing about how the turn ends.
    deltas: ClassVar[tuple[bytes, ...]] = ()
    run: ClassVar[re.Pattern[bytes]]  # of deltas that `_read_run` takes together
    # If an event whose name starts like this does not parse, the turn is unreadable. Any other is skipped.
    known_events: ClassVar[tuple[str, ...]] = ("message",)
    last_events: ClassVar[tuple[str, ...]] = ()

    def __init__(self, streamed: bool, model: str | None) -> None:
        """`model` is the name that the client should see, or None to leave the upstream's."""
        self.streamed = streamed
        self.ending = Ending()
        self.began = False  # content has started, and not only a preamble or pings
        self.finished = False  # the provider has said that the turn is whole
        self.unreadable = False  # some of it is in a shape unknown to us
        self.error: str | None = None  # the upstream reported a failure inside its 200
        # If another try cannot help: a body with that error as the provider gave it, and none of the turn.
        self.permanent_error: bytes | None = None
        self.progress = 0  # grows with everything but pings
        self._opened = False  # the stream has shown that it speaks this protocol
        self._stopped = False  # it needs no last event, if the body ends cleanly
        self._foreign = False  # it has events that are neither this protocol's nor pings
        self._model = None if model is None else msgspec.json.encode(model)
        self._framer = sse.Framer()

    @property
    def ended(self) -> bool:
        return self.finished or self.error is not None

    @property
    def unfinished_bytes(self) -> int:
        return 0 if self.finished else len(self._framer.unfinished)

    def feed(self, chunk: bytes) -> bytes:
        """Takes any piece of a stream, and returns the events that are now whole."""
        if self.finished:
            return chunk
        whole = self._framer.push(chunk)
        # A model that is slower than the gate sends one delta at a time, and that is most calls.
        if whole.startswith(self.deltas) and whole.find(b"\n\n") == len(whole) - 2 and _CR not in whole:
            self.progress += 1
            self.began = True
            return whole
        if not whole:
            self.progress += len(self._framer.unfinished) > _LONGER_THAN_A_PING
            return whole
        whole = runs.rewritten(whole, self.run, self._read_run, self._read_events)
        return whole + self._framer.unfinished if self.finished else whole

    def end(self) -> bytes:
        """Takes the clean end of a stream that has not `finished`, and returns what is still unsent."""
        if self.finished:
            return b""
        rest = bytes(self._framer.unfinished)
        self._framer.unfinished.clear()
        if data := sse.data(rest):
            if not (data.startswith(DONE) or _is_json(data)):
                return b""  # cut in the middle of an event
            rest = self._read_block(rest, data)
        if self._foreign and not self._opened:  # we would not know its last event if we saw it
            self.unreadable = self._stopped = True
        if self._stopped:
            self._finish()
        return rest if self.ended else b""

    def read_whole(self, body: bytes) -> bytes:
        """Takes a reply that was not streamed. Raises if it is not complete JSON."""
        old = ABSENT
        try:
            old = self._read_body(body)
        except Malformed:
            if not _is_json(body):
                raise
            self.unreadable = True
        self.began = True
        self._finish()
        return self._renamed(body, body, old, "model")

    def messages(self, sent: bytes) -> list[Raw]:
        """The finished reply as the client would add it to its history."""
        if self.unreadable:
            raise Malformed("the reply is in a shape that the gate does not know")
        try:
            return self._assemble(sent) if self.streamed else self._unwrap(sent)
        except Malformed:
            self.unreadable = True
            raise

    def answer(self, sent: bytes) -> str:
        """What the finished reply says in the end, without its thinking or its commentary on the way."""
        said = [rawjson.decode(_MESSAGE, message) for message in self.messages(sent)]
        said = [message for message in said if message.role == "assistant"]
        final = [message for message in said if message.phase != "commentary"] or said
        texts = (thinking.spoken(rawjson.decode(_ANY, message.content)) for message in final)
        return "\n".join(filter(None, texts))

    def _read_run(self, run: re.Match[bytes]) -> bytes:
        self.progress += 1
        self.began = True
        return run[0]

    def _read_events(self, whole: bytes) -> bytes:
        blocks, glue = sse.split(whole)
        deltas, changed = self.deltas, False
        others = [at for at, block in enumerate(blocks) if block and not block.startswith(deltas)]
        if skipped := len(blocks) - len(others) - blocks.count(b""):
            self.progress += skipped
            self.began = True
        for at in others:
            block = blocks[at]
            if (data := sse.data(block)) and not self.finished:
                blocks[at] = self._read_block(block, data)
                changed = changed or blocks[at] is not block
        return glue.join(blocks) if changed else whole

    def _read_block(self, block: bytes, data: bytes) -> bytes:
        try:
            return self._read_event(block, data)
        except Malformed:
            name = sse.name(block)
        if name == "error":
            self._fail(data.decode(errors="replace"))
        elif self._matters(name, data):
            self.unreadable = self.began = self._foreign = True
            self.progress += 1
        if name in self.last_events:
            self._finish()
        return block

    def _matters(self, name: str, data: bytes) -> bool:
        """Whether an event that does not parse may have held a part of the turn."""
        return name.startswith(self.known_events) if name else data.lstrip().startswith((b"{", b"["))

    def _renamed(self, block: bytes, data: bytes, old: Raw, *path: str) -> bytes:
        if self._model is None or old is ABSENT:
            return block
        # A value that occurs once can only be the model name, which saves finding its place.
        if block.count(name := bytes(old)) == 1:
            return block.replace(name, self._model)
        try:
            return sse.with_data(block, data, rawjson.splice(data, path, self._model))
        except Malformed:  # a key appears twice, so the name has no one place
            return block

    def _events(self, decoder: Decoder[T], sent: bytes) -> list[T]:
        if _CR not in sent and sent[:1].isascii():
            with suppress(ValueError, RecursionError):  # a stream in the usual spelling takes one call
                return decoder.decode_lines(b"\n".join(_DATA_LINES.findall(b"\n" + runs.joined(sent))))
        events = []
        for block in sse.split(sent)[0]:
            if (data := sse.data(block)) and not data.startswith(DONE):
                try:
                    events.append(rawjson.decode(decoder, data))
                except Malformed:
                    if self._matters(sse.name(block), data):
                        raise
        return events

    def _finish(self) -> None:
        self.finished = self.error is None

    def _fail(self, error: Any) -> None:
        """Keeps the upstream's own wording: clients recover by matching it."""
        if self.error is not None:
            return
        fields = dict(error) if isinstance(error, dict) else {"message": str(error or "")}
        fields.pop(
            "failed_generation", None
        )  # Groq's copy of the turn, which some clients take as the answer
        words = ": ".join(str(fields[key]) for key in ("type", "code", "message") if fields.get(key))
        self.error = (words or "no reason given")[:1000]
        if endings.is_permanent(fields):
            self.permanent_error = self._error_reply(fields)

    @abstractmethod
    def _read_event(self, block: bytes, data: bytes) -> bytes:
        """Notes what one event says, and returns it as the client should get it."""

    @abstractmethod
    def _read_body(self, body: bytes) -> Raw:
        """Notes what a whole reply says, and returns its model name."""

    @abstractmethod
    def _error_reply(self, error: dict[str, Any]) -> bytes: ...

    @abstractmethod
    def _assemble(self, sent: bytes) -> list[Raw]: ...

    @abstractmethod
    def _unwrap(self, body: bytes) -> list[Raw]: ...
