"""Reading a stream in the event loop's own callback.

A model sends one small event at a time, and waking a task for each costs more than the event does.
Without TLS, events that come in a burst are left to gather in the kernel, for a millisecond at most.
"""

import asyncio
import time
from collections.abc import Callable
from typing import cast

from aiohttp import ClientResponse, StreamReader

Step = Callable[[bytes], bool]
_BATCH_BYTES = 2**14
_BURST_SECONDS, _GATHER_SECONDS = 0.0003, 0.001
_GATHER_AFTER_BYTES = 2**13  # a shorter turn would lose more time than the pause saves


async def pump(response: ClientResponse, step: Step, patience: float = 0) -> bool:
    """Gives the body to `step` in chunks, until that returns True. False if the body ends first.

    A chunk may wait `patience` seconds for more to join it, but never past the end of the body.
    """
    content = response.content
    while not _feed(content, step):
        if content.at_eof():
            return False
        transport = response.connection and response.connection.transport
        if transport and not transport.is_closing():
            if await _Tap(transport, content, step, patience).run():
                return True
        elif (chunk := await content.readany()) and step(chunk):
            return True
    return True


def _feed(content: StreamReader, step: Step) -> bool:
    total = -1
    while total != content.total_bytes:  # reading lets a paused parser go on
        total = content.total_bytes
        if (chunk := content.read_nowait()) and step(chunk):
            return True
    return False


class _Tap(asyncio.Protocol):
    """Stands in front of aiohttp's protocol, which still does all the parsing."""

    _waiting: asyncio.TimerHandle | None = None
    _gathering: asyncio.TimerHandle | None = None
    _flushed_at_byte = 0
    _last_read = 0.0

    def __init__(
        self, transport: asyncio.Transport, content: StreamReader, step: Step, patience: float
    ) -> None:
        self._transport, self._content, self._step, self._patience = transport, content, step, patience
        self._inner = cast(asyncio.Protocol, transport.get_protocol())
        # A paused TLS transport reads on, and drops what it has not handed over if the connection ends.
        self._may_pause = transport.get_extra_info("sslcontext") is None
        self._loop = asyncio.get_running_loop()
        self._stop: asyncio.Future[bool] | None = None

    async def run(self) -> bool:
        """True if the step stopped it, and False if the body or the connection ended."""
        self._stop = self._loop.create_future()
        self._transport.set_protocol(self)
        try:
            return await self._stop
        finally:
            self._stop = None  # an error in it refers back to us, and would keep the turn in memory
            self._remove()

    def _remove(self) -> None:
        if self._waiting:
            self._waiting.cancel()
        self._resume()
        if not self._transport.is_closing() and self._transport.get_protocol() is self:
            self._transport.set_protocol(self._inner)

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)
        total = self._content.total_bytes
        if not self._patience or total - self._flushed_at_byte > _BATCH_BYTES or self._content.is_eof():
            self._flushed_at_byte = total
            self._flush()
        elif self._waiting is None:
            self._waiting = self._loop.call_later(self._patience, self._on_time)
        before, self._last_read = self._last_read, time.monotonic()
        burst = self._last_read - before < _BURST_SECONDS and total > _GATHER_AFTER_BYTES
        if burst and self._may_pause and len(data) < _BATCH_BYTES and self._stop and not self._stop.done():
            self._transport.pause_reading()  # so that the kernel gathers the events, and wakes us once
            self._gathering = self._loop.call_later(_GATHER_SECONDS, self._resume)

    def _on_time(self) -> None:
        self._waiting = None
        self._flush()

    def _resume(self) -> None:
        if self._gathering and not self._transport.is_closing():
            self._gathering.cancel()
            self._gathering, self._last_read = None, time.monotonic()
            self._transport.resume_reading()

    def _flush(self) -> None:
        if not self._stop or self._stop.done():
            return
        try:
            stopped = _feed(self._content, self._step)
            if not stopped and not self._content.is_eof():
                return
            self._stop.set_result(stopped)
        except Exception as error:
            self._stop.set_exception(error)
        self._remove()  # at the end of its body, a connection is back in the pool at once

    def connection_lost(self, error: Exception | None) -> None:
        self._flush()  # aiohttp would raise the error ahead of the bytes that came before it
        self._inner.connection_lost(error)
        if self._stop and not self._stop.done():
            self._stop.set_result(False)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()
