"""A listening port whose idle and half-spoken connections cannot use up the gate's memory.

aiohttp buffers headers and trailers before any handler can refuse them, and sets no limit on connections.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import chain
from typing import cast

from aiohttp import EMPTY_PAYLOAD, StreamReader, web
from aiohttp.http import RawRequestMessage

from advisor_gate.telemetry import metrics

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
_CONNECTION_BYTES = 2**14
_BYTES_AT_ONCE = 16 * 2**20
_COPIES = 2  # of each header: its bytes and its text


def head_bytes(http: web.BaseRequest) -> int:
    return _COPIES * sum(map(len, chain.from_iterable(http.raw_headers)))


class _Connection(web.RequestHandler):
    listener: "Listener"
    framing = 0  # the charge for what came with the latest chunked body but is not part of it
    _body: StreamReader = EMPTY_PAYLOAD
    _chunked = False
    _read = 0

    @property
    def has_queue(self) -> bool:
        return bool(self._messages)

    def data_received(self, data: bytes) -> None:
        outside_a_body = self._body.is_eof()
        super().data_received(data)
        if len(data) > _CONNECTION_BYTES:
            self.listener.pace(len(data))
        begins = self.has_queue and self._messages[-1][1] is not self._body
        if begins:
            message, self._body = self._messages[-1]
            self._chunked = isinstance(message, RawRequestMessage) and message.chunked
            self._read = self.framing = 0
        if self._chunked and (begins or not outside_a_body):
            self._charge_framing(len(data))
        if self._messages and not self._request_in_progress:
            return  # the request is about to be handled, and is charged there
        if data and outside_a_body:
            self.listener.charge(self, _COPIES * len(data))

    def _charge_framing(self, size: int) -> None:
        """The parser keeps trailers but shows them to nobody, so they are found by subtraction."""
        self._read += size
        if not self._reading_paused:  # a paused parser has more of the body to give
            before, self.framing = self.framing, _COPIES * (self._read - self._body.total_raw_bytes)
            self.listener.charge(self, self.framing - before)


class Listener(web.Server):
    """Connections share `allowance` bytes between requests. Past it, those that hold most are closed."""

    def __init__(self, handler: Handler, allowance: int, *, takes_bodies: bool) -> None:
        # Cancelling the handler when its client leaves is what cancels the upstream calls.
        super().__init__(self._handle, handler_cancellation=True)
        self._handler, self._room, self._takes_bodies = handler, allowance, takes_bodies
        self._charged: dict[web.RequestHandler, int] = {}
        self._just_read = 0
        self._paused: list[asyncio.Transport] = []

    def __call__(self) -> web.RequestHandler:
        connection = _Connection(
            self,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            max_headers=64,
            max_field_size=2**14,
            read_bufsize=2**15,
            auto_decompress=False,
            # Some clients read a refusal only once they have sent their whole body.
            lingering_time=10 if self._takes_bodies else 0,
        )
        connection.listener = self
        return connection

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self.charge(handler, _CONNECTION_BYTES)

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._refund(handler)

    def pace(self, size: int) -> None:
        """The loop reads every ready connection before it runs a handler, which might refuse the bytes."""
        if not self._just_read:
            asyncio.get_running_loop().call_soon(self._resume)
        self._just_read += size
        if self._just_read > _BYTES_AT_ONCE and not self._paused:
            self._paused = [c.transport for c in self.connections if c.transport and c.transport.is_reading()]
            for transport in self._paused:
                transport.pause_reading()

    def _resume(self) -> None:
        for transport in self._paused:
            if not transport.is_closing():
                transport.resume_reading()
        self._just_read, self._paused = 0, []

    def charge(self, connection: web.RequestHandler, size: int) -> None:
        if connection.transport is None:
            return
        self._charged[connection] = self._charged.get(connection, 0) + size
        self._room -= size
        while self._room < 0:
            # Headers of an ordinary size make no difference, and among equals the oldest goes.
            largest = max(self._charged, key=lambda each: self._charged[each] // _CONNECTION_BYTES)
            self._refund(largest)
            if largest.transport:
                largest.transport.abort()
                largest.connection_lost(None)  # the loop would first read every other connection
                metrics.DROPPED_CONNECTIONS.inc()

    def _refund(self, connection: web.RequestHandler) -> None:
        self._room += self._charged.pop(connection, 0)

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        connection = cast(_Connection, http.protocol)
        if not connection.has_queue:
            self._refund(connection)
            if connection.framing:
                self.charge(connection, connection.framing)
        try:
            return await self._handler(http)
        finally:
            # aiohttp keeps a connection's last request until the next one.
            self.charge(connection, _CONNECTION_BYTES + head_bytes(http))
