"""Connections that are open but have no request in hand."""

import asyncio
import json
from contextlib import AsyncExitStack, closing, suppress
from urllib.parse import urlsplit

import pytest

from tests.support import Call, Pause, interrupted, only, until

pytestmark = only("anthropic")
DROPPED = "advisor_gate_dropped_connections_total"
HEADERS = {f"x-{number}": "x" * 16_000 for number in range(40)}
FIELDS = b"".join(f"{name}: {value}\r\n".encode() for name, value in HEADERS.items())
HEAD = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n" + FIELDS
TRAILERS = (
    b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    b"transfer-encoding: chunked\r\n\r\n1\r\n{\r\n0\r\n" + FIELDS
)


@pytest.fixture
async def dial():
    async with AsyncExitStack() as stack:

        async def send(url, data):
            reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
            stack.enter_context(closing(writer))
            writer.write(data)
            return reader

        yield send


async def closed(reader):
    with suppress(ConnectionError):
        await reader.read()


@pytest.mark.parametrize(
    ("port", "head"),
    [("url", HEAD), ("metrics_url", HEAD), ("url", TRAILERS)],
    ids=["gate", "metrics", "trailers"],
)
@pytest.mark.parametrize("end", [b"", b"\r\n"], ids=["unfinished", "answered and kept"])
async def test_headers_cannot_fill_memory_or_cost_a_turn(start_gate, http, dial, executor, port, head, end):
    gate = await start_gate(server={"metrics_bind": "127.0.0.1:0"})
    executor.will(interrupted(Call("bash"), pause := Pause()))
    held = asyncio.create_task(gate.agent().say("Go."))
    await until(lambda: executor.requests)

    for _ in range(60):
        await dial(getattr(gate, port), head + end)

    async def most_are_dropped():
        return await gate.metric(DROPPED) > 30

    await until(most_are_dropped)
    async with http.get(f"{getattr(gate, port)}/healthz") as response:
        assert response.status == 200
    pause.release()
    assert (await held).status == 200


async def test_the_oldest_idle_connections_make_way_for_a_probe(start_gate, http, dial):
    gate = await start_gate(server={"metrics_bind": "127.0.0.1:0"})
    oldest, *_, newest = [await dial(gate.metrics_url, b"") for _ in range(300)]

    await closed(oldest)
    async with http.get(f"{gate.metrics_url}/readyz") as response:
        assert response.status == 200
    assert not newest.at_eof()


async def test_a_crowd_of_large_requests_is_never_dropped(gate, executor):
    executor.always(Call("bash"))
    turns = await asyncio.gather(*(gate.agent().say("x" * 400_000) for _ in range(150)))
    assert {turn.status for turn in turns} == {200}
    assert await gate.metric(DROPPED) == 0


async def test_a_crowd_of_chunked_requests_is_never_dropped(gate, http, executor):
    executor.always(Call("bash"))
    agent = gate.agent()
    body = json.dumps(agent.body([{"role": "user", "content": "x" * 400_000}])).encode()

    async def chunks():
        for at in range(0, len(body), 1000):
            yield body[at : at + 1000]

    async def post():
        async with http.post(gate.url + agent.path, data=chunks()) as response:
            return response.status

    assert set(await asyncio.gather(*(post() for _ in range(150)))) == {200}
    assert await gate.metric(DROPPED) == 0


async def test_the_headers_of_a_request_count_as_its_bytes(start_gate):
    gate = await start_gate(server={"max_buffered_bytes": 500_000})
    turn = await gate.agent(headers=HEADERS).say("Go.")
    assert turn.status == 413 and "max_buffered_bytes" in turn.error
