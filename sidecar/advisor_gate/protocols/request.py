"""A client's request, read through its protocol. Each part is decoded only when something needs it."""

from collections.abc import Sequence
from functools import cached_property

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from advisor_gate.gate.conversation import Entry, History, Side, Tool
from advisor_gate.gate.outline import gist_of
from advisor_gate.protocols import rawjson
from advisor_gate.protocols.base import Protocol
from advisor_gate.protocols.document import Document, Piece, array
from advisor_gate.protocols.rawjson import Bytes

_TEXT = Decoder(str)
_FLAG = Decoder(bool | None, strict=False)


class Request(Document):
    def __init__(self, protocol: Protocol, body: Bytes, owner: str | None = None) -> None:
        # What is known of one caller's messages must never stand for another's.
        whose = None if owner is None else f"{protocol.kind} {owner}".encode()
        super().__init__(body, protocol.history_field, whose)
        self.protocol = protocol
        # A server that has one model needs no name for it.
        nameless = not self.has("model") and self.has(protocol.history_field)
        self.model = "" if nameless else self.required("model", _TEXT, "a string")

    @cached_property
    def stream(self) -> bool:
        return bool(self.required("stream", _FLAG, "true or false"))

    @cached_property
    def history(self) -> History:
        return History(self.protocol.messages(self), self.protocol.entries, self._note.gists)

    @cached_property
    def tools(self) -> list[Tool]:
        return self.protocol.tools(self)

    def instructions(self) -> list[Entry]:
        return self.protocol.instructions(self)

    def instructions_digest(self) -> int:
        return gist_of(self.get(self.protocol.instructions_field), self.instructions)

    def output_format(self) -> str:
        stated = self.protocol.output_format(self)
        return "" if stated is None else rawjson.readable(stated)

    def forces_a_call(self) -> bool:
        return self.protocol.forces_a_call(self)

    def caches_before_the_end(self) -> bool:
        return self.protocol.caches_before_the_end(self.history.messages)

    def stated_side(self) -> Side | None:
        return self.protocol.stated_side(self, self.history.messages)

    def rewritten(self, model: str, messages: Sequence[Raw] | None) -> list[Piece]:
        """The body in pieces, with only the model name, and perhaps the messages, replaced."""
        values: dict[str, Sequence[Piece]] = {}
        if model != self.model:
            values["model"] = [msgspec.json.encode(model)]
        if messages is not None:
            values |= {name: [value] for name, value in self.protocol.bound_to_history(self).items()}
            values[self.protocol.history_field] = array(messages)
        return self.edited(values)
