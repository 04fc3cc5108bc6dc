"""Server-sent events: framing only, for any chunking and any of the three line endings."""

import re

from advisor_gate.protocols.rawjson import Malformed

MAX_EVENT_BYTES = 64 * 2**20
_BLANK_LINE = re.compile(rb"([\r\n](?:(?<=\r)\n)?+(?:\r\n?|\n))")
_BOM = b"\xef\xbb\xbf"
_DATA_LINE = re.compile(rb"((?:\A(?:%b)?|[\r\n])data: ?)[^\r\n]*" % _BOM)


def split(data: bytes) -> tuple[list[bytes], bytes]:
    """Blocks, and the glue that joins them back into `data`. The last block is unfinished, or empty."""
    if b"\r" in data:
        return _BLANK_LINE.split(data), b""  # the blank lines come back as blocks with no fields
    return data.split(b"\n\n"), b"\n\n"


class Framer:
    """Turns chunks into runs of whole events."""

    def __init__(self) -> None:
        self.unfinished = bytearray()

    def push(self, chunk: bytes) -> bytes:
        unfinished = self.unfinished
        if not unfinished and chunk.endswith(b"\n\n"):
            return chunk
        # Only new bytes are searched, so that one long event costs no more than many short ones.
        start = max(len(unfinished) - 1, 0)
        unfinished += chunk
        pairs = (b"\n\n", b"\n\r", b"\r\r") if unfinished.find(b"\r", start) >= 0 else (b"\n\n",)
        end = max(unfinished.rfind(pair, start) for pair in pairs) + 2
        if end < 2:
            if len(unfinished) > MAX_EVENT_BYTES:
                raise Malformed(f"one event is over {MAX_EVENT_BYTES} bytes")
            return b""
        end += unfinished[end - 1 : end + 1] == b"\r\n"
        whole = bytes(unfinished[:end])
        del unfinished[:end]
        return whole


def _field(block: bytes, name: bytes) -> list[bytes]:
    lines = block.removeprefix(_BOM).splitlines()
    return [line[len(name) :].removeprefix(b" ") for line in lines if line.startswith(name)]


def data(block: bytes) -> bytes:
    head, found, rest = block.partition(b"data: ")
    if found and b"\n" not in rest and b"\r" not in block and b"data:" not in head and head[-1:] in b"\n":
        return rest
    return b"\n".join(_field(block, b"data:"))


def name(block: bytes) -> str:
    return b"".join(_field(block, b"event:")[-1:]).decode(errors="replace")


def with_data(block: bytes, old: bytes, new: bytes) -> bytes:
    """Replaces the block's data and no other byte. `new` has no more lines than `old`."""
    if block.endswith(old):
        return block[: -len(old)] + new
    lines = iter(new.split(b"\n"))
    return _DATA_LINE.sub(lambda line: line[1] + next(lines, b""), block)


def event(payload: bytes, name: str = "") -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + payload + b"\n\n"
