"""What a scripted model can answer: a text, a `Call`, a `Reply`, a `Raw`, or a function from the
request to any of these, plain or async. The functions here make the faulty ones.
"""

import asyncio
import socket
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from advisor_gate.scripted import sse
from advisor_gate.scripted.turns import Call, Reply
from advisor_gate.scripted.wires import render
from tests.support import rules


@dataclass
class Raw:
    """A response, byte for byte. A chunk is bytes or a step: a `Pause`, `STALL`, `CUT` or `RESET`.

    `chunks` may be a generator, async or not, and `before` is a step taken before the headers.
    """

    chunks: Iterable = ()
    status: int = 200
    headers: dict = field(default_factory=dict)
    before: object = None


class Pause:
    """A step that waits for `release()`."""

    def __init__(self):
        self.reached = asyncio.Event()
        self._released = asyncio.Event()

    def release(self):
        self._released.set()

    async def __call__(self, transport):
        self.reached.set()
        await self._released.wait()


async def STALL(transport):
    """Sends nothing more, and keeps the connection open."""
    await asyncio.Future()


async def CUT(transport):
    """Ends the body here, as if it were complete."""
    raise EOFError


async def RESET(transport):
    transport.get_extra_info("socket").setsockopt(
        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
    )
    transport.abort()
    raise ConnectionResetError


def as_raw(answer, request):
    """Renders a text, `Call` or `Reply` in the request's protocol, with its thinking signed."""
    match answer:
        case Raw():
            return answer
        case str():
            answer = Reply(answer)
        case Call():
            answer = Reply(calls=[answer])
    if answer.thinking:
        answer = replace(answer, signature=rules.signature(request.history, answer.thinking))
    content_type, chunks = render(request.wire, answer, request.json)
    return Raw(chunks, headers={"content-type": content_type})


def error(status, message="scripted failure", headers=None):
    """An error in the shape of the request's protocol."""

    def answer(request):
        body = sse.encode(request.wire.error(status, message))
        return Raw([body], status, {"content-type": "application/json"} | (headers or {}))

    return answer


def edited(reply, edit=list, headers=None):
    """`reply`, with its list of chunks (one for each event, or one JSON body) passed through `edit`."""

    def answer(request):
        raw = as_raw(reply, request)
        return Raw(edit(raw.chunks), headers=raw.headers | (headers or {}))

    return answer


def interrupted(reply, step, after=None):
    """Takes `step` before the headers, or after that many events (-1: all but the last).

    A JSON body has no events, so any `after` but 0 stands for its middle.
    """
    if after is None:
        return lambda request: replace(as_raw(reply, request), before=step)

    def insert(chunks):
        if len(chunks) == 1 and after:
            middle = len(chunks[0]) // 2
            return [chunks[0][:middle], step, chunks[0][middle:]]
        return [*chunks[:after], step, *chunks[after:]]

    return edited(reply, insert)
