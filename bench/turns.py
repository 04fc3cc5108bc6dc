"""One turn: what the client sends, what the models will answer, and the record of what happened."""

import asyncio
import re
import socket
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import aiohttp

from bench.clients import Protocol
from bench.conversations import LAST_CALL, NEXT_CALL
from bench.gates import Failure

# A gate that translates may add to the id.
_CALL = re.compile(re.escape(NEXT_CALL[:-8].encode()) + rb'[^"]+')
Verdict = Literal["APPROVE", "REDO"]


class Piece(NamedTuple):
    """Bytes of a stream, and when they were written or read."""

    at: float
    data: bytes


@dataclass
class Turn:
    protocol: Protocol
    path: str
    headers: dict[str, str]
    body: bytes
    conversation: int

    replies: list[list[bytes]]  # The executor's events, for each call that it should get.
    verdict: Verdict | None = None  # None: the advisor should not be asked.
    held: bool = True
    plans: int = 0  # Earlier plans that the gate should restore.
    gap: float = 0  # Seconds between events.
    finish: asyncio.Barrier | asyncio.Event | None = None  # The executor's last event waits for this.
    earlier: "Turn | None" = None  # Of the same session. It is played first, and not measured.
    given: "dict[int, bytes] | None" = None  # By session, the id of the last call as the client got it.

    executor_saw: list[list[bytes]] = field(default_factory=list)
    advisor_saw: list[list[bytes]] = field(default_factory=list)
    written: list[Piece] = field(default_factory=list)
    read: list[Piece] = field(default_factory=list)
    elapsed_ms: float = 0


async def play(client: aiohttp.ClientSession, url: str, turn: Turn) -> None:
    """Sends the turn and records the reply. Checks wait until the round is over, to stay out of its way."""
    if turn.given is not None and (call := turn.given.get(turn.conversation)):
        turn.body = turn.body.replace(LAST_CALL.encode(), call)
    headers = turn.headers | {"content-length": str(len(turn.body))}
    began = time.perf_counter()
    try:
        async with client.post(url + turn.path, data=_upload(turn.body), headers=headers) as response:
            if response.status != 200:
                raise Failure(f"HTTP {response.status}: {(await response.text())[:200]}")
            _acknowledge(response)
            async for data in response.content.iter_any():
                turn.read.append(Piece(time.perf_counter(), data))
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Failure(f"{type(error).__name__}: {error}") from error
    turn.elapsed_ms = (time.perf_counter() - began) * 1000
    if turn.given is not None and (made := _CALL.search(b"".join(piece.data for piece in turn.read))):
        turn.given[turn.conversation] = made[0]


def _acknowledge(response: aiohttp.ClientResponse) -> None:
    """Switchyard's replies wait 40 ms for a delayed ACK (Nagle's algorithm), which this sends at once.

    Otherwise its latency would be mostly that wait, and it alone would start each turn with cold caches.
    """
    if response.connection and (transport := response.connection.transport):
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


async def _upload(body: bytes) -> AsyncIterator[memoryview]:
    """In slices, because copying a huge body in one go would stall this process's other streams."""
    for at in range(0, len(body), 2**20):
        yield memoryview(body)[at : at + 2**20]
