"""A JSON object, kept as the bytes that it came in, so that what we don't touch stays byte for byte."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from advisor_gate.protocols import rawjson, resent
from advisor_gate.protocols.rawjson import ABSENT, Bytes, Malformed, T

Piece = bytes | memoryview | Raw
Spans = dict[str, tuple[int, int]]

# Each JSON value takes memory to decode, however short it is. No context window holds this many.
MAX_COMMAS, MAX_MESSAGES = 2_000_000, 100_000
_SLICE = 2**20
BYTES_PER_VALUE, _WIDEST = 300, 4
_STAND_IN = b"[0"  # for the part of an array that is known
_NEXT_OBJECT = re.compile(rb"\s*+[,\[]\s*+(?=\{)")


class TooComplex(Malformed):
    pass


def _members(body: Bytes) -> tuple[Bytes, rawjson.Object]:
    """The members, and the bytes that they were read from, which have the length of `body`."""
    try:
        if not body.isascii():
            view, utf8 = memoryview(body), codecs.getincrementaldecoder("utf-8")()
            for at in range(0, len(body), _SLICE):
                utf8.decode(view[at : at + _SLICE])
        try:
            return body, rawjson.OBJECT.decode(body)
        except msgspec.DecodeError:
            # JavaScript cuts an output in the middle of an emoji, Python writes NaN, and servers take both.
            mended = rawjson.as_strict_json(body)
            return mended, rawjson.OBJECT.decode(mended)
    except UnicodeDecodeError:
        raise Malformed("the request body is not valid UTF-8") from None
    except RecursionError:
        raise Malformed("the request body is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise Malformed(f"the request body is not a JSON object: {error}") from None


def _spans_around(body: Bytes, name: str, opening: int, known: int) -> Spans | None:
    """The members' places, without a look at the `known` bytes of sound items that open the array `name`.

    None if the rest is not plainly sound, or so large that a copy would count.
    """
    if len(body) - known > _SLICE:
        return None
    rest = b"".join([body[:opening], _STAND_IN, body[opening + known :]])
    try:
        read, members = _members(rest)
        spans = rawjson.spans(read, members)
    except Malformed:
        return None
    if read is not rest or spans.get(name, (0, 0))[0] != opening:
        return None
    shift = known - len(_STAND_IN)
    return {
        member: (start + shift * (start > opening), end + shift * (end > opening))
        for member, (start, end) in spans.items()
    }


def decoded_size(data: Raw, enough: int = 0) -> int:
    """Roughly the memory that decoding takes. It looks no closer once it knows that `enough` will do.

    One wide character makes a whole string four times as big.
    """
    view = memoryview(data)
    if (worst := (_WIDEST + BYTES_PER_VALUE) * len(view)) <= enough:
        return worst

    def pieces(overlap: int = 0) -> Iterator[bytes]:
        return (bytes(view[at : at + _SLICE + overlap]) for at in range(0, len(view), _SLICE))

    values = BYTES_PER_VALUE * sum(piece.count(b"{") + piece.count(b"[") for piece in pieces())
    wide = values + _WIDEST * len(view)
    if wide <= enough or any(not piece.isascii() or b"\\u" in piece for piece in pieces(1)):
        return wide
    return values + len(view)


def array(items: Sequence[Raw]) -> list[Piece]:
    pieces: list[Piece] = [b","] * (2 * len(items) - 1)
    pieces[::2] = items
    return [b"[", *pieces, b"]"]


class Document:
    def __init__(self, body: Bytes, history_field: str = "", owner: bytes | None = None) -> None:
        """With an `owner`, the messages that it has sent before are not scanned again."""
        if len(body) > 2 * MAX_COMMAS and body.count(b",") > MAX_COMMAS:
            raise TooComplex(f"the request has more than {MAX_COMMAS} commas; send less text")
        self.body, self._history_field, self.owner = body, history_field, owner
        found = owner and resent.recall(owner, body, history_field)
        if found and (spans := _spans_around(body, history_field, found[0], found[1].ends[-1])):
            view, self._spans, self._note = memoryview(body), spans, found[1]
            self.members = {name: Raw(view[start:end]) for name, (start, end) in spans.items()}
        else:
            read, self.members = _members(body)
            self._spans, self._note = rawjson.spans(read, self.members), resent.Note.blank()

    def get(self, name: str) -> Raw:
        return self.members.get(name, ABSENT)

    def has(self, name: str) -> bool:
        return self.get(name) != ABSENT

    def required(self, name: str, decoder: Decoder[T], shape: str) -> T:
        try:
            return decoder.decode(self.get(name))
        except (ValueError, RecursionError):
            raise Malformed(f"`{name}` must be {shape}") from None

    def messages(self) -> Sequence[Raw]:
        name, note = self._history_field, self._note
        whole, known = self.get(name), len(note.ends)
        view, at = memoryview(whole), note.ends[-1] if known else 0
        try:
            new = rawjson.ARRAY.decode(_STAND_IN + view[at:])[1:] if known else rawjson.ARRAY.decode(whole)
        except (ValueError, RecursionError):
            raise Malformed(f"`{name}` must be an array") from None
        if known + len(new) > MAX_MESSAGES:
            del new  # or the traceback would keep them
            raise TooComplex(f"`{name}` has more than {MAX_MESSAGES} items; send fewer")
        for size in map(len, new):
            start = _NEXT_OBJECT.match(view, at)
            if start is None:
                raise Malformed(f"each item of `{name}` must be an object")
            note.starts.append(at := start.end())
            note.ends.append(at := at + size)
        if self.owner:
            resent.remember(self.owner, whole, note)
        return resent.Items(whole, note)

    def edited(self, values: Mapping[str, Sequence[Piece]]) -> list[Piece]:
        """The body in pieces, with new values for some of its members."""
        pieces: list[Piece] = []
        view, at = memoryview(self.body), 0
        for name in sorted(values, key=self._spans.__getitem__):
            start, end = self._spans[name]
            pieces += [view[at:start], *values[name]]
            at = end
        return [*pieces, view[at:]]
