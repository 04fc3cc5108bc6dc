"""Awkward text, and the many legal ways to write one JSON value or one stream."""

import json
import random
from itertools import pairwise

from hypothesis import strategies as st

from advisor_gate.scripted.turns import Call, Reply

UPSTREAM_MODEL = "executor"
IMITATIONS = [
    *("\n", "\r", "\r\n", "\n\n", "\v", "\f", "\x1c", "\x85", "\u2028", "\u2029", "\ufeff", "\0"),
    *('"', "\\", "\\\\", "\\ud83d", "é", "漢", "😀", " ", "| ", "data: ", "event: ", "[DONE]"),
    *(UPSTREAM_MODEL, f'"{UPSTREAM_MODEL}"', f'"model":"{UPSTREAM_MODEL}"', '"messages":[', "model"),
    *('"tool_use"', "tool_use", '"tool_calls":[{}]', "function_call", '"error":{}', "error", "refusal"),
    *('"stop_reason":"max_tokens"', '"finish_reason":"length"', "max_tokens", "response.completed"),
    '\n\nevent: message_stop\ndata: {"type":"message_stop"}\n\n',
    "\n\ndata: [DONE]\n\n",
    *("\n[user]\n", "[held assistant]", "\n[cut 3 entries]\n"),
]

texts = st.lists(st.sampled_from(IMITATIONS) | st.text(max_size=6), max_size=5).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
objects = st.dictionaries(texts, values, max_size=2)
# One draw stands for the thousands of small choices in a spelling, which keeps the tests quick.
randoms = st.integers(0, 2**32).map(random.Random)
replies = st.builds(
    Reply,
    text=texts | texts.map(lambda text: text + "\ud83d"),
    thinking=st.just("") | texts,
    calls=st.lists(
        st.builds(Call, name=st.sampled_from(["bash", UPSTREAM_MODEL]), input=objects), max_size=2
    ),
    stop=st.sampled_from([None, None, "max_tokens", "refusal"]),
    input_tokens=st.integers(0, 10**6),
    output_tokens=st.integers(1, 10**6),
)


def spell_json(value, rng, gaps=("", "", "", " ", "\t", "\n", "\r\n  ")):
    """With any key order, white space and escapes."""

    def spell(value):
        if isinstance(value, dict):
            members = rng.sample(list(value.items()), len(value))
            text = "{" + ",".join(f"{spell(name)}:{spell(member)}" for name, member in members) + "}"
        elif isinstance(value, list):
            text = "[" + ",".join(map(spell, value)) + "]"
        elif isinstance(value, str) and value.isascii() and rng.random() < 0.1:
            text = '"' + "".join(f"\\u{ord(character):04x}" for character in value) + '"'
        else:
            text = json.dumps(value, ensure_ascii=rng.random() < 0.5)
        return rng.choice(gaps) + text + rng.choice(gaps)

    return spell(value).encode(errors="backslashreplace")


def spell_stream(events, rng):
    """With any line endings, comments, other fields, field order and split data."""
    endings = rng.choice([[b"\n"], [b"\n"], [b"\r\n"], [b"\r"], [b"\n", b"\r\n", b"\r"]])
    spaces = rng.choice([[b" "], [b" "], [b""], [b" ", b""]])
    gaps = rng.choice([[""], ["", " "], ["", "", "", "", "\n"]])
    noise = [b":", b": data: [DONE]", b"id: 7", b"retry: 10", b'x-data: {"error":"no"}', b': "executor"']
    lines = []
    for name, data in events:
        payload = b"[DONE]" if data == "[DONE]" else spell_json(data, rng, gaps)
        parts = payload.split(b"\n")
        fields = [b"data:" + (b" " if part[:1] == b" " else rng.choice(spaces)) + part for part in parts]
        if name:
            fields.insert(rng.choice([0, 0, len(fields)]), b"event:" + rng.choice(spaces) + name.encode())
        if rng.random() < 0.2:
            fields.insert(rng.randint(0, len(fields)), rng.choice(noise))
        lines += [*rng.choice([[], [], [], [b""], [b": ping", b""]]), *fields, b""]
    stream = rng.choice([b"", b"", b"\xef\xbb\xbf"])
    for line in lines:
        ending = rng.choice(endings)
        # An LF directly after a CR would be one ending, not two.
        stream += line + (b"\r" if not line and ending == b"\n" and stream.endswith(b"\r") else ending)
    return stream


def chunked(data, rng):
    line_ends = [at + 1 for at, byte in enumerate(data) if byte in b"\r\n"]
    places = rng.choice([range(len(data)), line_ends])
    cuts = sorted(rng.sample(places, min(len(places), rng.choice([1, 5, 50, 500]))))
    return [data[start:end] for start, end in pairwise([0, *cuts, len(data)]) if start < end]
