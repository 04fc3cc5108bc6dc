"""What OpenAI's Chat Completions and Responses APIs have in common."""

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from advisor_gate.gate.conversation import Entry, EntryKind
from advisor_gate.protocols import rawjson
from advisor_gate.protocols.base import Protocol
from advisor_gate.protocols.rawjson import ABSENT

ROLES: dict[str | None, EntryKind] = {"user": "user", "assistant": "assistant"}


class _Part(Struct, gc=False):
    type: str = ""
    text: str | None = None
    refusal: str | None = None
    image_url: Raw = ABSENT
    input_audio: Raw = ABSENT
    file: Raw = ABSENT
    file_id: Raw = ABSENT
    file_url: Raw = ABSENT
    file_data: Raw = ABSENT


_CONTENT: Decoder[str | list[_Part] | None] = Decoder(str | list[_Part] | None)


def content_entries(kind: EntryKind, content: Raw) -> list[Entry]:
    parts = rawjson.decode(_CONTENT, content)
    if not isinstance(parts, list):
        return [Entry(kind, parts)] if parts else []
    entries = []
    for part in parts:
        if text := part.text or part.refusal:
            entries.append(Entry(kind, text))
        elif part.text is None:
            sources = part.image_url, part.input_audio, part.file, part.file_id, part.file_url, part.file_data
            entries.append(Entry(kind, f"({part.type})", id=rawjson.fingerprint(*sources)))
    return entries


def result_entry(call_id: str | None, output: Raw) -> Entry:
    text = "\n".join([entry.text for entry in content_entries("result", output)])
    return Entry("result", text, id=call_id or "")


def call_entry(call_id: str | None, name: str | None, arguments: str) -> Entry:
    return Entry("call", rawjson.readable(arguments.encode()), name or "", call_id or "")


def error_fields(status: int, message: str) -> dict[str, object]:
    kind = (
        "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    )
    return {"message": message, "type": kind, "param": None, "code": None}


class OpenAI(Protocol):
    base_path = "/v1"

    def error_body(self, status: int, message: str) -> bytes:
        return encode({"error": error_fields(status, message)})
