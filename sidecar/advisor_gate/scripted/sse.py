"""Server-sent events, framed as the providers frame them."""

import json

from advisor_gate.scripted.turns import Json


def encode(value: Json) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    # A lone surrogate has no UTF-8 form, and Python's escape for it is also JSON's.
    return text.encode(errors="backslashreplace")


def data(event: Json) -> bytes:
    return b"data: %b\n\n" % encode(event)


def named(event: Json) -> bytes:
    return b"event: %b\n%b" % (event["type"].encode(), data(event))
