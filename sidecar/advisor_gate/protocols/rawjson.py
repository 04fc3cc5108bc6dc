"""Reading and editing JSON without re-encoding it, so that what we don't touch stays byte for byte."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Raw
from msgspec.json import Decoder
from xxhash import xxh3_128

T = TypeVar("T")
D = TypeVar("D")
Bytes = bytes | bytearray
Object = dict[str, Raw]

ABSENT = Raw(b"null")
OBJECT = Decoder(Object)
ARRAY = Decoder(list[Raw])
ANY = Decoder()
# Decoded, JSON can take forty times its size. A value this large is used as it was written.
_RESPELL_BYTES = 2**18
_MEMBER_START = re.compile(rb'\s*[{,]\s*"(?:[^"\\]++|\\.)*+"\s*:\s*')
_UNREAD = re.compile("encrypted|signature|cache_control")
_OPAQUE = re.compile(r"data:\w+/|[A-Za-z0-9+/]{2000}")
_STRING_OR_NAN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(-?Infinity|NaN)')
_OBJECT_END = re.compile(rb"\s*\}")
# Whole escapes are consumed in order, so that an escaped backslash never starts a false one.
_ESCAPE = re.compile(
    rb"\\(?:\\|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|(u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)


class Malformed(ValueError):
    """The bytes are not what the protocol promises. The message says how."""


def without_lone_surrogates(data: Bytes) -> bytes:
    """Each stand-in has the length of its escape, so that offsets still hold."""
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data)


def as_strict_json(data: Bytes) -> bytes:
    """What lenient parsers take, in the same number of bytes: half a character, NaN, or a byte order mark."""
    mended = _STRING_OR_NAN.sub(lambda found: b"0".ljust(len(found[1])) if found[1] else found[0], data)
    return without_lone_surrogates(b"   " + mended[3:] if mended.startswith(BOM_UTF8) else mended)


def _mend(data: bytes) -> bytes:
    return without_lone_surrogates(
        re.sub("[\udc80-\udcff]", "?", data.decode(errors="surrogateescape")).encode()
    )


def decode(decoder: Decoder[T], data: Bytes | Raw) -> T:
    """Models do emit half a character, and such a reply must still be judged and served."""
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except ValueError:
            return decoder.decode(_mend(bytes(data)))
    except ValueError as error:
        raise Malformed(str(error)) from None
    except RecursionError:
        raise Malformed("JSON is nested too deeply") from None


def decode_or(decoder: Decoder[T], data: Bytes | Raw, default: D) -> T | D:
    try:
        return decode(decoder, data)
    except Malformed:
        return default


def raw(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))


def member(value: Raw, *path: str) -> Raw:
    """What lies at `path`, or ABSENT."""
    for name in path:
        if value is ABSENT:  # the usual case, and a failed decode is slow
            break
        value = decode_or(OBJECT, value, {name: ABSENT}).get(name, ABSENT)
    return value


def readable(data: bytes | Raw) -> str:
    """JSON in one spelling, whatever the sender's. What Python cannot hold (1e999) stays as written."""
    try:
        if len(data) <= _RESPELL_BYTES:
            return msgspec.json.encode(ANY.decode(data), order="sorted").decode()
    except (ValueError, RecursionError):
        pass
    return str(data, errors="replace")


def shown(value: object) -> str:
    """Decoded JSON in a shape unknown to us, as the advisor should read it: all but its opaque data."""

    def plain(value: object) -> object:
        if isinstance(value, dict):
            return {name: plain(each) for name, each in value.items() if not _UNREAD.search(name)}
        if isinstance(value, list):
            return list(map(plain, value))
        return "(data)" if isinstance(value, str) and _OPAQUE.match(value) else value

    try:
        return msgspec.json.encode(plain(value), order="sorted").decode()
    except RecursionError:
        raise Malformed("JSON is nested too deeply") from None


def fingerprint(*values: Raw) -> str:
    digest = xxh3_128()
    for value in values:
        digest.update(readable(value).encode() if len(value) <= _RESPELL_BYTES else value)
    return digest.hexdigest()


def count(usage: Any, *path: str) -> int:
    """A token count. Servers differ in what they report, and no turn fails over that."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return usage if isinstance(usage, int) and 0 <= usage < 2**53 else 0


def spans(document: Bytes, members: Object) -> dict[str, tuple[int, int]]:
    """Where each value of `members`, as decoded from `document`, lies in it."""
    found, at = {}, 0
    for name, value in members.items():
        start = _MEMBER_START.match(document, at)
        if start is None or not document.startswith(value, start.end()):
            raise Malformed("a key appears twice in one object")
        at = start.end() + len(value)
        found[name] = (start.end(), at)
    if members and not _OBJECT_END.match(document, at):
        raise Malformed("a key appears twice in one object")
    return found


def splice(document: bytes, path: Sequence[str], value: bytes) -> bytes:
    """Replaces the value at `path`, if there is one."""
    start, end, mended = 0, len(document), _mend(document)
    for name in path:
        inner = mended[start:end]
        span = spans(inner, decode(OBJECT, inner)).get(name)
        if span is None:
            return document
        start, end = start + span[0], start + span[1]
    return document[:start] + value + document[end:]
