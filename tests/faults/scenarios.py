"""Ways to ask too much of a gate, and a provider that costs too little to get in the way."""

import asyncio
import gzip
import itertools
import sys
import time
import zlib
from collections import Counter
from contextlib import asynccontextmanager, closing, suppress
from functools import cache

import aiohttp
from aiohttp import web

from advisor_gate.scripted import chat, messages, sse
from tests.support import ADVISOR_KEY, MODEL, Call, Reply

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MIB = 2**20
DAWDLE_SECONDS = 8
LIVE = "executor"  # a model that is not gated
_ASKED = {"model": "executor"}


def _text_stream(deltas):
    start, ping, block, _, *end = messages.stream(Reply("x"), _ASKED)
    return [start, ping, block, *deltas, *end]


def _delta(text):
    return sse.named(
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}
    )


@cache
def _answer(name):
    """The headers and chunks of the reply that a request's `x-answer` header asks for."""
    stream, whole = {"content-type": "text/event-stream"}, {"content-type": "application/json"}
    match name:
        case "approve":
            return whole, [sse.encode(messages.body(Reply("APPROVE"), _ASKED))]
        case "redo":
            return whole, [sse.encode(messages.body(Reply("REDO Test it."), _ASKED))]
        case "done":
            return stream, [b"".join(messages.stream(Reply("Done."), _ASKED))]
        case "done at length":
            return stream, [b"".join(_text_stream([_delta("It is done. ")] * 400))]
        case "call":
            return stream, [b"".join(messages.stream(Reply(calls=[Call("bash")]), _ASKED))]
        case "long":
            return stream, _text_stream([_delta("x" * 2**16)] * 112)
        case "many events":
            return stream, _text_stream([_delta("😀") * 1000] * 60)
        case "one event":
            return stream, _text_stream([_delta("x" * 45 * MIB)])
        case "whole":
            return whole, [sse.encode(messages.body(Reply("😀" + "x" * 30 * MIB), _ASKED))]
        case "bomb":
            return whole | {"content-encoding": "gzip"}, [_bomb("gzip")]


async def _provide(http):
    sent_back = slow = False
    async for chunk in http.content.iter_any():
        sent_back = sent_back or b"Send me back" in chunk
        slow = slow or b"Take your time" in chunk
    reviewing = http.headers.get("x-api-key") == ADVISOR_KEY
    asked_for = "done at length" if slow else http.headers.get("x-answer", "done")
    name = ("redo" if sent_back else "approve") if reviewing else asked_for
    if reviewing:
        await asyncio.sleep(DAWDLE_SECONDS if slow else 0.05)
    headers, chunks = _answer(name)
    response = web.StreamResponse(headers=headers)
    with suppress(ConnectionError):
        await response.prepare(http)
        for chunk in chunks:
            async for piece in _slices(chunk):
                await response.write(piece)
    return response


class Provider:
    @asynccontextmanager
    async def serving(self):
        server = web.Server(_provide, handler_cancellation=True, max_field_size=2**16)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        self._url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield self
        finally:
            await runner.cleanup()

    def base_url(self, protocol):
        return self._url


async def _slices(data):
    view = memoryview(data)
    for at in range(0, len(view), 2**18):
        yield view[at : at + 2**18]


def _request(listed, model=MODEL):
    return b'{"model":"%b","stream":true,"max_tokens":9,"messages":[%b]}' % (model.encode(), listed)


def saying(text, model=MODEL):
    return _request(b'{"role":"user","content":"%b"}' % text, model)


def _lines(mib):
    return b"a line of some text\\n" * int(mib * MIB / 21)


@cache
def _bomb(encoding):
    compress = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}[encoding]
    return compress(saying(b"x" * 600 * MIB))


class Load:
    """Sends requests, and counts how they end."""

    def __init__(self, http, gate, seconds):
        self.http, self.gate, self.seconds = http, gate, seconds
        self.url = gate.url + messages.PATH
        self.outcomes = Counter()

    async def post(self, body, answer="done", headers=None, dawdle=False):
        headers = {"content-type": "application/json", "x-answer": answer} | (headers or {})
        data = _slices(body) if isinstance(body, bytes) and len(body) > MIB else body
        try:
            async with self.http.post(self.url, data=data, headers=headers) as response:
                tail = b""
                if dawdle:  # reads nothing, and then leaves
                    await asyncio.sleep(DAWDLE_SECONDS)
                else:
                    async for chunk in response.content.iter_any():
                        tail = (tail + chunk)[-400:]
        except aiohttp.ClientError:
            outcome = "connection lost"
        except TimeoutError:
            outcome = "no answer"
        else:
            retry = "retry-after" in response.headers and "x-should-retry" not in response.headers
            outcome = "shed" if response.status == 503 and retry else str(response.status)
            if b"event: error" in tail:
                outcome = "shed in the stream" if b"overloaded_error" in tail else "error in the stream"
        self.outcomes[outcome] += 1
        return outcome

    async def burst(self, count, body, **options):
        """One request alone, which gets furthest, and then many at once."""
        await self.post(body, **options)
        await asyncio.gather(*(self.post(body, **options) for _ in range(count)))


async def slow_readers_of_live_turns(load):
    readers = (load.post(saying(b"Go", LIVE), "long", dawdle=True) for _ in range(1100))
    await asyncio.gather(*readers)


async def slow_readers_of_held_turns(load):
    async def read(number):
        await asyncio.sleep(number * 0.05)
        await load.post(saying(b"Go"), "long", dawdle=True)

    await asyncio.gather(*map(read, range(100)))


async def slow_uploads(load):
    body = saying(b"x" * MIB)

    async def upload():
        yield body[: MIB // 2]
        await asyncio.sleep(DAWDLE_SECONDS)
        yield body[MIB // 2 :]

    await asyncio.gather(*(load.post(upload(), "call") for _ in range(2000)))


async def huge_bodies(load):
    await load.burst(8, saying(b"x" * 120 * MIB), answer="call")


async def huge_text_sent_back(load):
    for size in (45, 120):
        await load.burst(4, saying(b"Send me back" + _lines(size)))


async def huge_astral_text_reviewed(load):
    for size, count in ((0.9, 200), (6, 32), (24, 4), (120, 4)):
        await load.burst(count, saying("Send me back 😀".encode() + _lines(size)))


async def huge_conversations_reviewed(load):
    for role, text, count in ((b"user", b"", 1200), (b"user", "😀".encode(), 330), (b"assistant", b"", 1)):
        message = b'{"role":"%b","content":"%b"}' % (role, text + _lines(0.1 if count > 1 else 40))
        await load.burst(4, _request(b",".join([b'{"role":"user","content":"Go"}', *[message] * count])))


async def compressed_bombs(load):
    for encoding in ("gzip", "deflate", "zstd"):
        await load.burst(900, _bomb(encoding), headers={"content-encoding": encoding})


async def tiny_messages(load):
    for count in (100_000, 900_000):
        await load.burst(8, _request(b",".join([b'{"role":"user","content":"ab"}'] * count)))
    await load.burst(16, _request(b",".join([b"{}"] * 1_900_000)))


async def tiny_blocks(load):
    for block, count in ((b"{}", 300_000), (b'{"type":"text","text":"ab"}', 900_000), (b"{}", 1_900_000)):
        await load.burst(8, _request(b'{"role":"user","content":[%b]}' % b",".join([block] * count)))


async def tiny_values_in_a_tool_call(load):
    call = b'{"type":"tool_use","id":"c","name":"n","input":{"a":[%b]}}'
    values = b",".join([b"[[[[{}]]]]"] * 1_900_000)
    await load.burst(4, _request(b'{"role":"assistant","content":[%b]}' % (call % values)))


async def huge_held_replies(load):
    for answer in ("many events", "one event", "whole", "bomb"):
        await load.burst(100, saying(b"Go"), answer=answer)


async def huge_live_replies(load):
    for answer in ("whole", "bomb", "one event"):
        await load.burst(16, saying(b"Go", LIVE), answer=answer)


async def _unfinished_headers(load, url, start=b"GET /healthz HTTP/1.1\r\n"):
    """The most that each header limit allows, on many connections. A turn must get through meanwhile."""

    async def send(head):
        _, writer = await asyncio.open_connection(*url.removeprefix("http://").split(":"))
        with closing(writer), suppress(ConnectionError):
            writer.write(start + head)
            await asyncio.sleep(DAWDLE_SECONDS)

    async def turn():
        await asyncio.sleep(DAWDLE_SECONDS / 2)
        await load.post(saying(b"Go"))

    for connections, headers, size in ((1000, 60, 16_000), (6000, 30, 1000), (6000, 15, 8000)):
        head = b"".join(b"x-%d: %b\r\n" % (number, b"x" * size) for number in range(headers))
        await asyncio.gather(turn(), *(send(head) for _ in range(connections)))


async def unfinished_headers(load):
    await _unfinished_headers(load, load.gate.url)


async def unfinished_probes(load):
    await _unfinished_headers(load, load.gate.metrics_url)


async def unfinished_trailers(load):
    head = b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    chunks = b"transfer-encoding: chunked\r\n\r\n1\r\n{\r\n0\r\n"
    await _unfinished_headers(load, load.gate.url, head + chunks)


async def distinct_sessions(load):
    """Each is reviewed, so each leaves a budget in the store. Every tenth also leaves a REDO."""
    numbers, ends = itertools.count(), time.monotonic() + load.seconds

    async def one_after_another():
        while (number := next(numbers)) < 1_000_000 and time.monotonic() < ends:
            task = b"%b %d" % (b"Go" if number % 10 else b"Send me back", number)
            await load.post(saying(task), headers={"x-session-id": str(number)})

    await asyncio.gather(*(one_after_another() for _ in range(200)))


async def busy_agents(load):
    """Not too much: 200 conversations of 400 KB, all under review at once. None may be shed."""
    step = b'{"role":"assistant","content":"Look."},{"role":"user","content":"%b"}' % _lines(0.004)
    body = _request(b",".join([b'{"role":"user","content":"Take your time"}', *[step] * 94]))

    async def agent(session, delay):
        await asyncio.sleep(delay)
        await load.post(body, headers={"x-session-id": session})

    for gap in (0, 0.02):  # together, and then each while the earlier ones are under review
        await asyncio.gather(*(agent(f"{gap} {number}", number * gap) for number in range(200)))
    verdicts = await load.gate.metric("advisor_gate_verdicts_total")
    assert load.outcomes == {"200": verdicts} == {"200": 400}, (load.outcomes, verdicts)


def translated(scenario):
    """The same requests from a Chat client. Its `x-answer` does not reach a provider of another kind."""

    async def run(load):
        load.url = load.gate.url + chat.PATH
        await scenario(load)

    return run


async def many_conversations(load):
    """Each leaves its middle in the translation's cache."""
    step = (
        b'{"role":"assistant","tool_calls":[{"id":"%b","function":{"name":"bash","arguments":"{}"}}]},'
        b'{"role":"tool","tool_call_id":"%b","content":"%b"}'
    )
    for number in range(1000):
        ids = [b"%d" % at + b"x" * (20_000 if number % 2 else 20) for at in range(20)]
        steps = [step % (id, id, _lines(0.02)) for id in ids]
        await load.post(_request(b",".join([b'{"role":"user","content":"Go %d"}' % number, *steps])))


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        slow_readers_of_live_turns,
        slow_readers_of_held_turns,
        slow_uploads,
        huge_bodies,
        huge_text_sent_back,
        huge_astral_text_reviewed,
        huge_conversations_reviewed,
        compressed_bombs,
        tiny_messages,
        tiny_blocks,
        tiny_values_in_a_tool_call,
        huge_held_replies,
        huge_live_replies,
        unfinished_headers,
        unfinished_probes,
        unfinished_trailers,
        distinct_sessions,
        busy_agents,
    )
} | {
    f"translated_{scenario.__name__}": translated(scenario)
    for scenario in (
        huge_bodies,
        huge_text_sent_back,
        huge_astral_text_reviewed,
        huge_conversations_reviewed,
        tiny_messages,
        many_conversations,
        busy_agents,
    )
}
