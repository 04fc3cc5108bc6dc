"""A client's request, kept as the bytes that it sent."""

import codecs
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from advisor_gate.gate.conversation import Entry, History
from advisor_gate.protocols import rawjson
from advisor_gate.protocols.rawjson import ABSENT, Bytes, Malformed, T

if TYPE_CHECKING:
    from advisor_gate.protocols.base import Protocol

Piece = bytes | memoryview | Raw

# Each JSON value takes memory to decode, however short it is. No context window holds this many.
MAX_COMMAS, MAX_MESSAGES = 2_000_000, 100_000
_SLICE = 2**20
BYTES_PER_VALUE = 300
_TEXT = Decoder(str)
_FLAG = Decoder(bool | None)


class TooComplex(Malformed):
    pass


def _members(body: Bytes) -> rawjson.Object:
    if len(body) > 2 * MAX_COMMAS and body.count(b",") > MAX_COMMAS:
        raise TooComplex(f"the request has more than {MAX_COMMAS} commas; send less text")
    try:
        if not body.isascii():
            view, utf8 = memoryview(body), codecs.getincrementaldecoder("utf-8")()
            for at in range(0, len(body), _SLICE):
                utf8.decode(view[at : at + _SLICE])
        return rawjson.OBJECT.decode(body)
    except UnicodeDecodeError:
        raise Malformed("the request body is not valid UTF-8") from None
    except RecursionError:
        raise Malformed("the request body is nested too deeply") from None
    except msgspec.DecodeError as error:
        if half := rawjson.lone_surrogate(body):
            raise Malformed(
                f"the request body has a lone surrogate, {half[0].decode()}, at byte {half.start()}"
            ) from None
        raise Malformed(f"the request body is not a JSON object: {error}") from None


def decoded_size(data: Raw) -> int:
    """Roughly the memory that decoding takes. One wide character makes a whole string four times as big."""
    view, width, values = memoryview(data), 1, 0
    for at in range(0, len(view), _SLICE):
        piece = bytes(view[at : at + _SLICE + 1])
        width = width if piece.isascii() and b"\\u" not in piece else 4
        values += piece.count(b"{") + piece.count(b"[")
    return width * len(view) + BYTES_PER_VALUE * values


class Request:
    def __init__(self, protocol: "Protocol", body: Bytes) -> None:
        self.protocol, self.body = protocol, body
        self.members = _members(body)
        self._spans = rawjson.spans(body, self.members)
        self.model = self.required("model", _TEXT, "a string")
        self.stream = bool(self.required("stream", _FLAG, "true or false"))
        self.history = History(protocol.messages(self), protocol.entries)

    def get(self, name: str) -> Raw:
        return self.members.get(name, ABSENT)

    def has(self, name: str) -> bool:
        return self.get(name) != ABSENT

    def required(self, name: str, decoder: Decoder[T], shape: str) -> T:
        try:
            return decoder.decode(self.get(name))
        except (ValueError, RecursionError):
            raise Malformed(f"`{name}` must be {shape}") from None

    def objects(self, name: str) -> list[Raw]:
        items = self.required(name, rawjson.ARRAY, "an array")
        if len(items) > MAX_MESSAGES:
            del items  # or the traceback would keep them
            raise TooComplex(f"`{name}` has more than {MAX_MESSAGES} items; send fewer")
        if not all([memoryview(item)[0] == 0x7B for item in items]):  # noqa: C419  # a list is faster
            raise Malformed(f"each item of `{name}` must be an object")
        return items

    def instructions(self) -> list[Entry]:
        return self.protocol.instructions(self)

    def offers_tools(self) -> bool:
        return self.protocol.offers_tools(self)

    def caches_before_the_end(self) -> bool:
        return self.protocol.caches_before_the_end(self)

    def rewritten(self, model: str, messages: Sequence[Raw] | None) -> list[Piece]:
        """The body in pieces, with only the model name, and perhaps the messages, replaced."""
        edits: list[tuple[tuple[int, int], list[Piece]]] = []
        if model != self.model:
            edits.append((self._spans["model"], [msgspec.json.encode(model)]))
        if messages is not None:
            array: list[Piece] = [b","] * (2 * len(messages) - 1)
            array[::2] = messages
            edits.append((self._spans[self.protocol.history_field], [b"[", *array, b"]"]))
        pieces: list[Piece] = []
        view, at = memoryview(self.body), 0
        for (start, end), new in sorted(edits):
            pieces += [view[at:start], *new]
            at = end
        return [*pieces, view[at:]]
