"""A reply on its way to the client: what each protocol's writer has in common.

Reasoning and text go out as they arrive. The first tool call is announced at once, so that a held turn can be
released, but arguments go out whole, at the end. Servers interleave them, send them in many dialects and
sometimes get them wrong, and no client can act on half of them.
"""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Literal

from msgspec import Struct

from advisor_gate.gate.conversation import Usage
from advisor_gate.protocols.rawjson import Malformed
from advisor_gate.protocols.translate.failure import Failure
from advisor_gate.protocols.translate.form import Json, Known, Prompt, Thought, call_ids
from advisor_gate.protocols.translate.stops import Stops

Stop = Literal["done", "length", "refusal"]
_QUIET_SECONDS = 5


class Piece(Struct):
    """One block, item or call of the reply."""

    kind: Literal["thought", "text", "call"]
    place: int
    texts: list[str] = []
    thoughts: list[Thought] = []
    id: str = ""
    tool: Known = Known("")

    @property
    def text(self) -> str:
        return "".join(self.texts)


class Writer(ABC):
    def __init__(self, prompt: Prompt, model: str, ping: bytes) -> None:
        self.model, self.streamed, self.streams_usage = model, False, prompt.streams_usage
        self.serial, self.created = secrets.token_hex(12), int(time.time())
        self.pieces: list[Piece] = []
        self.stop: Stop = "done"
        self.stops: Stops | None = None
        self.usage, self.reasoning_tokens = Usage(), 0
        self.out: list[bytes] = []
        self._ping, self._known = ping, prompt.tools.known
        self._ids = set(call_ids(prompt.messages))
        self._open: Piece | None = None
        self._unsent: list[str] = []  # of the open piece; what arrives together goes out as one delta
        self._blank: list[str] = []  # white space alone makes no text block
        self._after_call: list[Callable[[], None]] = []
        self._begun = self.announced = False
        self._last_sent = time.monotonic()

    @property
    def called(self) -> bool:
        return any(piece.kind == "call" for piece in self.pieces)

    def think(self, text: str) -> None:
        if self._in_call():
            self._after_call.append(partial(self.think, text))
        elif text:
            self._thought()
            self._unsent.append(text)

    def carry(self, thought: Thought) -> None:
        if self._in_call():
            self._after_call.append(partial(self.carry, thought))
        else:
            self._thought().thoughts.append(thought)

    def say(self, text: str) -> None:
        if self._in_call():
            self._after_call.append(partial(self.say, text))
        else:
            self._add_text(self.stops.push(text) if self.stops else text)

    def announce(self, call_id: str, name: str) -> None:
        """A name that is no tool's may be only the start of one, and can wait."""
        if not self.announced and name in self._known and self.streamed:
            self._begin_call(call_id, name)
        self.announced = True

    def call(self, call_id: str, name: str, arguments: str) -> None:
        piece = self._open if self._in_call() else self._begin_call(call_id, name)
        if piece is None:
            return
        if piece.tool != self._known.get(name, piece.tool):
            raise Malformed("a tool call changed its name")
        piece.texts.append(arguments)
        self._close()

    def finish(self, stop: Stop, usage: Usage, reasoning_tokens: int) -> None:
        if self._in_call():
            raise Malformed("a tool call began and was never completed")
        for step in self._after_call:
            step()
        self._end_text()
        self._close()
        self.stop = "done" if self.stops and self.stops.hit else stop
        self.usage, self.reasoning_tokens = usage, reasoning_tokens
        if self.streamed:
            self.begin()
            self._write_end()

    def begin(self) -> None:
        if not self._begun:
            self._begun = True
            self._write_start()

    def take(self) -> bytes:
        """The events since the last time. Clients hang up on a stream that is silent for long."""
        self._flush()
        now = time.monotonic()
        if not self.out:
            if now - self._last_sent < _QUIET_SECONDS:
                return b""
            if self._open:
                self._write_delta(self._open, "")
        events, self._last_sent = b"".join(self.out) or self._ping, now
        self.out.clear()
        return events

    def _in_call(self) -> bool:
        return self._open is not None and self._open.kind == "call"

    def _add_text(self, text: str) -> None:
        if self._open and self._open.kind == "text":
            self._unsent.append(text)
        elif text.strip():
            self._start(Piece("text", len(self.pieces)))
            self._unsent += [*self._blank, text]
            self._blank.clear()
        else:
            self._blank.append(text)

    def _end_text(self) -> None:
        if self.stops and (rest := self.stops.rest()):
            self._add_text(rest)

    def _thought(self) -> Piece:
        if self._open and self._open.kind == "thought":
            return self._open
        self._end_text()
        return self._start(Piece("thought", len(self.pieces)))

    def _begin_call(self, call_id: str, name: str) -> Piece | None:
        if self.stops and self.stops.hit:
            return None
        self._end_text()
        # Some servers number their calls afresh in each turn, and clients need ids that differ.
        if not call_id or call_id in self._ids:
            call_id = secrets.token_hex(5)[:9]  # the one form that Mistral takes
        self._ids.add(call_id)
        return self._start(
            Piece("call", len(self.pieces), id=call_id, tool=self._known.get(name, Known(name)))
        )

    def _start(self, piece: Piece) -> Piece:
        self._close()
        self._open = piece
        self.pieces.append(piece)
        if self.streamed:
            self.begin()
            self._write_open(piece)
        return piece

    def _flush(self) -> None:
        if self._unsent and self._open:
            self._open.texts.append(text := "".join(self._unsent))
            self._unsent.clear()
            if self.streamed and text:
                self._write_delta(self._open, text)

    def _close(self) -> None:
        self._flush()
        if self._open and self.streamed:
            self._write_close(self._open)
        self._open = None

    @abstractmethod
    def body(self) -> Json:
        """The finished reply, for a client that asked for no stream."""

    @abstractmethod
    def error_body(self, failure: Failure) -> bytes: ...

    @abstractmethod
    def write_error(self, failure: Failure) -> None: ...

    @abstractmethod
    def _write_start(self) -> None: ...

    @abstractmethod
    def _write_open(self, piece: Piece) -> None: ...

    @abstractmethod
    def _write_delta(self, piece: Piece, text: str) -> None: ...

    @abstractmethod
    def _write_close(self, piece: Piece) -> None: ...

    @abstractmethod
    def _write_end(self) -> None: ...
