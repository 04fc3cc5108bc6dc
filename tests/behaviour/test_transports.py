"""Streams that arrive an event at a time, over plain and TLS connections, for any kind of client."""

import asyncio
import json
import ssl
import time
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest

from advisor_operator.runtime.certificate import KeyPair
from tests.support import CUT, RESET, Call, Pause, Upstream, edited, only

LONG = "One more word. " * 200


async def breathe(transport):
    await asyncio.sleep(0.002)


def slowly(reply, then=(), without=0):
    """`reply` with a gap after each event, less its last few, and then more steps."""
    return edited(
        reply,
        lambda events: [*(each for e in events[: len(events) - without] for each in (e, breathe)), *then],
    )


@pytest.fixture(params=["plain", "tls"])
async def gate_and_executor(request, start_gate, tmp_path):
    tls, provider = None, {}
    if request.param == "tls":
        pair = KeyPair.issue("localhost", datetime.now(UTC))
        (ca := tmp_path / "ca.pem").write_bytes(pair.certificate)
        (both := tmp_path / "both.pem").write_bytes(pair.certificate + pair.key)
        tls, provider = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), {"ca_file": str(ca)}
        tls.load_cert_chain(both)
    async with Upstream(tls=tls) as upstream:
        provider["base_url"] = upstream.url.replace("127.0.0.1", "localhost")
        yield await start_gate(providers={"executor": provider}), upstream["executor"]
    assert not upstream.complaints


@only("anthropic")
@pytest.mark.parametrize("mode", ["enforce", "shadow"], ids=["held", "live"])
async def test_slow_turns_arrive_whole_or_as_an_error_one_after_another(gate_and_executor, advisor, mode):
    gate, executor = gate_and_executor
    await gate.reconfigure(mode=mode)
    advisor.always("APPROVE")

    async def turn(answer):
        executor.will(answer)
        return await gate.agent().say("Go.")

    for answer in (slowly(LONG), LONG, slowly(LONG, then=[RESET])):
        assert (await turn(answer)).text == LONG
    for step in (CUT, RESET):
        assert "terminal marker" in (await turn(slowly("Done.", then=[step], without=1))).error
    assert (await turn(slowly(Call("bash")))).calls


@only("anthropic")
@pytest.mark.parametrize("mode", ["enforce", "shadow"], ids=["held", "live"])
async def test_a_burst_arrives_whole_though_the_connection_then_drops(gate_and_executor, advisor, mode):
    async def moment(transport):
        time.sleep(0.0001)

    async def drop(transport):
        transport.abort()

    gate, executor = gate_and_executor
    await gate.reconfigure(mode=mode)
    advisor.always("APPROVE")
    executor.always(edited(LONG, lambda events: [*(each for e in events for each in (moment, e)), drop]))

    for _ in range(10):
        assert (await gate.agent().say("Go.")).text == LONG


async def test_a_live_event_reaches_the_client_before_the_next_is_written(gate, http, executor):
    pauses = []

    def in_step(events):
        pauses.extend((event, Pause()) for event in events)
        return [each for pair in pauses for each in pair]

    executor.will(edited("Several events of text, one by one.", in_step))
    agent = gate.agent(model="executor")
    body = agent.body([{"role": "user", "content": "Go."}])
    async with http.post(gate.url + agent.path, json=body) as response:
        for event, pause in pauses:
            assert await response.content.readexactly(len(event)) == event
            pause.release()
    assert len(pauses) > 4


@only("anthropic")
async def test_a_client_of_http_1_0_gets_no_chunk_framing(gate, executor):
    executor.will(slowly("Several events of text, one by one."))
    body = json.dumps(gate.agent(model="executor").body([{"role": "user", "content": "Go."}])).encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(gate.url).port)
    head = b"POST /v1/messages HTTP/1.0\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n" % len(body)
    writer.write(head + body)

    assert (await reader.read()).partition(b"\r\n\r\n")[2] == executor.last.sent
    writer.close()
