import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from advisor_gate.gate.outline import Outline
from advisor_gate.gate.redo import Redo, restore
from advisor_gate.protocols import PROTOCOLS, rawjson
from advisor_gate.protocols.document import MAX_MESSAGES, TooComplex
from advisor_gate.protocols.request import Request
from tests.properties import seeded
from tests.properties.strategies import objects, randoms, spell_json, texts, values

protocols = st.sampled_from(list(PROTOCOLS.values()))
histories = st.lists(objects, max_size=4)
HOLE = "<hole>"


def with_hole(document, rng):
    """The bytes before and after the one value that is HOLE."""
    while (spelled := spell_json(document, rng)).count(marker := json.dumps(HOLE).encode()) != 1:
        pass
    return spelled.split(marker)


@seeded(100)
@given(protocols, objects, histories, texts, texts, randoms)
def test_renaming_a_request_changes_no_other_byte(protocol, others, history, old, new, rng):
    before, after = with_hole(others | {"model": HOLE, protocol.history_field: history}, rng)
    name = spell_json(old, rng, gaps=[""])
    request = Request(protocol, rng.choice([bytes, bytearray])(before + name + after))
    assert request.model == old
    assert b"".join(request.rewritten(old, None)) == before + name + after

    sent = b"".join(request.rewritten(new, None))
    assert sent.startswith(before) and sent.endswith(after)
    assert json.loads(sent[len(before) : -len(after)]) == new


@seeded(100)
@given(protocols, objects, histories, st.dictionaries(st.integers(0, 4), histories, max_size=3), randoms)
def test_restoring_adds_each_redo_once_in_its_place_and_changes_no_other_byte(
    protocol, others, history, added, rng
):
    before, after = with_hole(others | {"model": "m", protocol.history_field: HOLE}, rng)
    own = [spell_json(message, rng).strip() for message in history]
    added = {at: [spell_json(m, rng).strip() for m in turns] for at, turns in added.items() if at <= len(own)}
    request = Request(protocol, before + b"[ " + b" ,\n".join(own) + b"]" + after)

    redos = [Redo(at, tuple(turns)) for at, turns in added.items()]
    sent = b"".join(request.rewritten("m", restore(request.history.messages, redos)))

    expected = [message for at in range(len(own) + 1) for message in (*added.get(at, ()), *own[at : at + 1])]
    assert sent.startswith(before) and sent.endswith(after)
    assert rawjson.ARRAY.decode(sent[len(before) : -len(after)]) == list(map(Raw, expected))


@seeded(100)
@given(st.lists(st.tuples(texts, objects), min_size=1, max_size=3), values, randoms)
def test_a_splice_replaces_only_the_value_at_its_path(levels, old, rng):
    document = HOLE
    for name, others in reversed(levels):
        document = others | {name: document}
    before, after = with_hole(document, rng)
    spelled = before + spell_json(old, rng).strip() + after
    assert rawjson.splice(spelled, [name for name, _ in levels], b"[7]") == before + b"[7]" + after
    assert rawjson.splice(spelled, ["no such key"], b"[7]") == spelled


@seeded(50)
@given(protocols, st.sampled_from(["model", "stream", "messages", "input"]), randoms)
def test_a_key_that_appears_twice_is_refused_however_it_is_spelled(protocol, twice, rng):
    """The gate and the provider might otherwise read different ones."""
    fields = {"model": "m", "stream": True, "messages": [], "input": []}
    members = rng.sample([*fields.items(), (twice, fields[twice])], len(fields) + 1)
    body = b",".join(spell_json(name, rng) + b":" + spell_json(value, rng) for name, value in members)
    with pytest.raises(rawjson.Malformed, match="twice"):
        Request(protocol, b"{" + body + b"}")


@pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS)
def test_more_messages_than_any_context_holds_are_refused(protocol):
    def request(count):
        return Request(protocol, json.dumps({"model": "m", protocol.history_field: [{}] * count}).encode())

    assert len(request(MAX_MESSAGES).history) == MAX_MESSAGES
    with pytest.raises(TooComplex, match="send fewer"):
        assert request(MAX_MESSAGES + 1).history


def read_as(owner, protocol, body):
    """All that the gate takes from a request's structure, or its reason for refusing it."""
    try:
        request = Request(protocol, body, owner)
        messages, gists = list(map(bytes, request.history.messages)), Outline(request.history).gists
        return request.members, messages, gists, b"".join(request.rewritten("other", [Raw(b"{}")]))
    except rawjson.Malformed as error:
        return str(error)


def long_message(rng):
    return {"role": rng.choice(["user", "assistant"]), "content": 'é "],\\' * rng.choice([1, 90, 900])}


@seeded(300)
@given(protocols, objects, randoms)
def test_a_request_reads_the_same_whatever_its_sender_sent_before(protocol, others, rng):
    field = protocol.history_field
    decoy = {"extra": {field: [long_message(rng) for _ in range(rng.choice([0, 0, 0, 9]))]}}
    fields = rng.choice([{}, {}, decoy]) | others | {"model": "m", field: HOLE}
    before, after = json.dumps(fields).encode().split(json.dumps(HOLE).encode(), 1)
    gap, messages = rng.choice([b",", b", ", b"\n ,\t"]), []
    for _ in range(8):
        messages += [json.dumps(long_message(rng), ensure_ascii=False).encode() for _ in range(4)]
        if rng.random() < 0.2:
            del messages[rng.randrange(len(messages))]
        flaws = [
            b"7",
            b"{",
            b'{"a":"\xff"}',
            b'{"a":NaN}',
            b'{"a":"\\ud83d"}',
            b'{}],"%b":[' % field.encode(),
        ]
        flaw = [rng.choice(flaws)] if rng.random() < 0.3 else []
        body = before + b"[" + gap.join(messages + flaw) + b"]" + after
        assert read_as("one agent", protocol, body) == read_as(None, protocol, body)


def test_messages_that_a_caller_resends_are_not_read_again_but_another_callers_are():
    messages = [{"role": "user", "content": f"{number} {'x' * 5000}"} for number in range(20)]

    def known_of(owner, count):
        body = json.dumps({"model": "m", "messages": messages[:count]}).encode()
        history = Request(PROTOCOLS["chat"], body, owner).history
        known = len(history.gists)
        Outline(history)
        return known

    assert known_of("first", 18) == 0
    assert known_of("second", 20) == 0
    assert known_of("first", 20) >= 15
