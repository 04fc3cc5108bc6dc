"""A conversation's middle is translated once, and that changes no byte of any later request."""

import json
import random
import tracemalloc

import pytest
from msgspec import Raw

from advisor_gate.protocols import PROTOCOLS, resent
from advisor_gate.protocols.request import Request
from advisor_gate.protocols.translate import bridge, middle
from advisor_gate.protocols.translate.form import Destination, Thought
from advisor_gate.protocols.translate.seal import sealed
from advisor_gate.scripted.turns import Reply
from advisor_gate.scripted.wires import WIRES
from tests.support import Call
from tests.translate.conversations import spelled
from tests.translate.crossing import asking, every_pair, received


def oddities(client, provider):
    """Messages that are dropped, moved or merged, or that change the tools."""
    seal = sealed([Thought(provider, Raw(b'{"reasoning_content":"Hm."}'))])
    added = {"type": "tool_addition", "tool": {"definition": {"name": "late"}}}
    own = {
        "anthropic": [
            {"role": "assistant", "content": [{"type": "thinking", "signature": seal}]},
            {"role": "system", "content": "For now.", "clear_at": "next_user_message"},
            {"role": "system", "content": [added]},
        ],
        "chat": [{"role": "assistant", "tool_calls": [{"id": f"x{seal}", "function": {"name": "bash"}}]}],
        "responses": [
            {"type": "reasoning", "encrypted_content": seal},
            {"type": "additional_tools", "tools": [{"type": "function", "name": "late"}]},
        ],
    }
    roles = ("user", "assistant", "system")
    return [{"role": role, "content": text} for role in roles for text in (" ", "Also.")] + own[client]


def step(client, number, size=3000, id_size=0):
    call = f"call_{number}".ljust(id_size, "x")
    meaning = [("assistant", "call", call, "bash", {"n": number}), ("user", "result", call, "x" * size)]
    return spelled(client, meaning)[PROTOCOLS[client].history_field]


def crossing(client, provider, history, owner, plan=None):
    body = json.dumps(asking(client, history=history) | {"model": "reviewed"}).encode()
    request = Request(PROTOCOLS[client], body, owner)
    messages = list(request.history.messages)
    restored = plan and [*messages[:3], Raw(json.dumps(plan).encode()), *messages[3:]]
    return bridge.Bridge(request, restored, {}, Destination(provider, "executor"))


@every_pair
def test_a_request_translates_the_same_whatever_its_sender_sent_before(client, provider):
    rng, odd = random.Random(1), oddities(client, provider)
    for run in range(30):
        history, plan = [{"role": "user", "content": f"Task {run}."}], None
        for number in range(15):
            for message in step(client, number, rng.choice([10, 3000, 9000])):
                history += [*rng.sample(odd, rng.choice([0, 0, 0, 1, 2])), message]
            if rng.random() < 0.1:
                del history[rng.randrange(len(history) - 1)]
            if rng.random() < 0.1:
                plan = {"role": "user", "content": f"Plan {number}."}
            kept, fresh = (crossing(client, provider, history, owner, plan) for owner in ("agent", None))
            assert kept.body == fresh.body


@every_pair
def test_the_middle_is_read_again_only_for_another_caller(client, provider, monkeypatch):
    parts, sizes = bridge._PARTS[client], []

    def read_request(request, messages):
        sizes.append(len(messages))
        return parts.read_request(request, messages)

    monkeypatch.setitem(bridge._PARTS, client, parts._replace(read_request=read_request))
    history = [{"role": "user", "content": "Go."}, *(each for n in range(40) for each in step(client, n))]
    for owner, length in (("first", -2), ("second", None), ("first", None)):
        crossing(client, provider, history[:length], owner)

    assert min(sizes[:2]) > 100_000 and sizes[2] < 20_000


@every_pair
def test_a_call_does_not_get_an_id_that_the_middle_has(client, provider):
    history = [{"role": "user", "content": "Go."}, *(each for n in range(9) for each in step(client, n))]
    crossing(client, provider, history[:-2], "counting")
    events = WIRES[provider].stream(Reply("", [Call("bash", {}, "call_3")]), {"model": "executor"})

    reader, sent = received(crossing(client, provider, history, "counting"), events)

    [call] = [e for e in PROTOCOLS[client].all_entries(reader.messages(sent)) if e.kind == "call"]
    assert call.id != "call_3"


@pytest.mark.parametrize("id_size", [0, 5000], ids=["usual ids", "long ids"])
def test_the_kept_middles_stay_within_their_limit(id_size, monkeypatch):
    limit = 2**20
    monkeypatch.setattr(middle, "_kept", resent.Shelf(limit))
    tracemalloc.start()
    try:
        for run in range(40):
            history = [{"role": "user", "content": f"Task {run}."}]
            for number in range(15):
                history += step("chat", number, id_size=id_size)
                crossing("chat", "anthropic", history, "agent")
        full, _ = tracemalloc.get_traced_memory()
        middle._kept = None
        held = full - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()

    assert limit / 2 < held < limit * 1.05
