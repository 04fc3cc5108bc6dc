"""The scripted executor and advisor. They answer as the turn in flight says, and record what they saw.

Each event is written to the socket on its own, with TCP_NODELAY, as a real server does. Unless the turn
sets a gap they follow each other at once, so how many a gate takes in one read is up to the gate.
This needs asyncio's own event loop: uvloop would merge the writes.

A gate that keeps up is woken for nearly every event, and pays for the wake-ups whatever it does with the
bytes. `batched` takes that cost away from all gates alike, which leaves their decoding and copying.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from aiohttp import web

from bench import replies
from bench.turns import Piece, Turn

_CONVERSATION = re.compile(rb"\[conversation (\d{8})\]")


@dataclass
class Models:
    batched: bool
    url: str = ""
    in_flight: dict[int, Turn] = field(default_factory=dict)

    async def executor(self, request: web.Request) -> web.StreamResponse:
        turn, body = await self._receive(request)
        turn.executor_saw.append(body)
        if len(turn.executor_saw) > len(turn.replies):
            raise web.HTTPBadRequest(text="the executor was called too often")
        *events, last = turn.replies[len(turn.executor_saw) - 1]
        if self.batched and not turn.gap:
            events = [b"".join(events)]
        response = web.StreamResponse(headers={"content-type": "text/event-stream", "request-id": "req_1"})
        turn.written.clear()

        async def write(event: bytes) -> None:
            turn.written.append(Piece(time.perf_counter(), event))
            await response.write(event)

        with suppress(ConnectionError):  # The client's side reports a gate that hangs up.
            await response.prepare(request)
            for event in events:
                await write(event)
                if turn.gap and not (isinstance(turn.finish, asyncio.Event) and turn.finish.is_set()):
                    await asyncio.sleep(turn.gap)
            if turn.finish:
                await turn.finish.wait()
            await write(last)
            await response.write_eof()
        return response

    async def advisor(self, request: web.Request) -> web.Response:
        turn, body = await self._receive(request)
        turn.advisor_saw.append(body)
        verdict = replies.verdict(turn.protocol, redo=turn.verdict == "REDO")
        return web.Response(body=verdict, content_type="application/json")

    async def _receive(self, request: web.Request) -> tuple[Turn, list[bytes]]:
        # The body stays in pieces, since joining 100 MB would stall the other streams.
        pieces = [piece async for piece in request.content.iter_any()]
        opening = b""
        for piece in pieces:
            opening = opening[-32:] + piece
            if (mark := _CONVERSATION.search(opening)) and int(mark[1]) in self.in_flight:
                return self.in_flight[int(mark[1])], pieces
        raise web.HTTPBadRequest(text="the request lacks the task of any turn in flight")


@asynccontextmanager
async def serving(*, batched: bool = False) -> AsyncIterator[Models]:
    models, app = Models(batched), web.Application()
    app.router.add_post("/executor/{endpoint:.*}", models.executor)
    app.router.add_post("/advisor/{endpoint:.*}", models.advisor)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        models.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield models
    finally:
        await runner.cleanup()
