"""One call to the executor: held in memory, or relayed live."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property

from aiohttp import ClientError, ClientResponse
from aiohttp.http_exceptions import HttpProcessingError
from msgspec import Raw

from advisor_gate.config.resolve import Target
from advisor_gate.gate.conversation import Entry
from advisor_gate.protocols.rawjson import Malformed
from advisor_gate.server.capacity import Share
from advisor_gate.server.client import Client
from advisor_gate.server.errors import GateError
from advisor_gate.server.pump import Step, pump
from advisor_gate.server.watchdog import Watchdog

BROKEN_CONNECTION = (ClientError, HttpProcessingError, ConnectionError)
MAX_WHOLE_BYTES = 32 * 2**20
# A connection can be used again only if its body was read to the end, which follows the last event.
_LINGER_SECONDS = 0.1


class Answer:
    """The executor's response, read through the protocol's `Reply`. A context manager that hangs up."""

    def __init__(
        self, target: Target, response: ClientResponse, wanted_stream: bool, model: str | None, share: Share
    ) -> None:
        self.target, self._response, self._share = target, response, share
        self.ok = 200 <= response.status < 300
        kind = response.headers.get("content-type", "")
        streamed = self.ok and ("json" not in kind if wanted_stream else "event-stream" in kind)
        self.reply = target.upstream.protocol.reply(streamed, model)
        self._kept = bytearray()

    def __enter__(self) -> "Answer":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._response.release()  # closes the connection unless the body is complete
        if isinstance(error, Malformed):
            raise GateError(502, f"the executor's reply is malformed: {error}", retry=True) from None

    @cached_property
    def messages(self) -> list[Raw]:
        try:
            return self.reply.messages(bytes(self._kept))
        except Malformed as error:
            raise GateError(502, f"the executor's reply is malformed: {error}", retry=True) from None

    @cached_property
    def entries(self) -> list[Entry]:
        return self.target.upstream.protocol.all_entries(self.messages)

    def _cut(self) -> GateError:
        if self.reply.error is not None:
            return GateError(502, "the executor reported an error", retry=True, detail=self.reply.error)
        return GateError(502, "the executor's turn ended before its terminal marker", retry=True)

    def _keep(self, data: bytes, limit: int, name: str) -> None:
        self._kept += data
        if len(self._kept) + self.reply.unfinished_bytes > limit:
            raise GateError(502, f"the executor's turn is over {limit} bytes ({name})")

    async def read_whole(
        self, watchdog: Watchdog, limit: int = MAX_WHOLE_BYTES, name: str = "the limit for a reply"
    ) -> None:
        try:
            while chunk := await self._response.content.readany():
                self._share.hold(len(chunk))
                self._keep(chunk, limit, name)
                watchdog.progress()
        except BROKEN_CONNECTION:
            raise self._cut() from None

    def _check_whole(self) -> None:
        if self.ok:
            self._kept[:] = self.reply.read_whole(bytes(self._kept))
            if not self.reply.finished:
                raise self._cut()

    async def hold(self, watchdog: Watchdog, limit: int, until_first_call: bool) -> None:
        """Reads the turn to its end, or to its first tool call, and sends nothing."""
        reply = self.reply
        watchdog.progress()
        if not reply.streamed:
            await (
                self.read_whole(watchdog, limit, "gated_max_bytes") if self.ok else self.read_whole(watchdog)
            )
            return self._check_whole()
        progress = 0

        def step(chunk: bytes) -> bool:
            nonlocal progress
            self._share.hold(len(chunk))
            self._keep(reply.feed(chunk), limit, "gated_max_bytes")
            if reply.error is not None:
                raise self._cut()
            if reply.progress != progress:
                progress = reply.progress
                watchdog.progress()
            return reply.finished or (until_first_call and reply.ending.called)

        # The watchdog hears of progress only when a chunk is read.
        await self._pump(step, 0 if until_first_call else min(_LINGER_SECONDS, watchdog.idle_seconds / 100))
        if reply.finished:
            self._kept += await self._linger()
        return None

    async def _pump(self, step: Step, patience: float = 0) -> None:
        with suppress(*BROKEN_CONNECTION):
            if await pump(self._response, step, patience):
                return
        raise self._cut()

    async def replay(self, client: Client) -> None:
        response = self._response
        await client.send(response.status, response.headers, bytes(self._kept), events=self.reply.streamed)

    async def relay(
        self,
        client: Client,
        watchdog: Watchdog,
        on_finished: Callable[[], Awaitable[None]] | None = None,
        keep: int = 0,
    ) -> None:
        """Sends the turn as it arrives, after anything already held.

        `on_finished` runs before the last event goes out, since the client may act on that at once.
        It can read a turn of up to `keep` bytes, and is not run for a longer one.
        """
        reply = self.reply
        if not reply.streamed:
            await self.read_whole(watchdog)
            self._check_whole()
            if on_finished and self.ok:
                await on_finished()
            return await self.replay(client)

        data, stream = bytes(self._kept), None

        def step(chunk: bytes) -> bool:
            """Stops at events that cannot simply be written: the first, the last, or for a slow client."""
            nonlocal data, on_finished
            watchdog.progress()
            if not (data := reply.feed(chunk)):
                self._share.hold(len(chunk))  # the framer keeps it until its event is whole
                return False
            if on_finished:
                try:
                    self._share.hold(len(data))
                    self._keep(data, keep, "gated_max_bytes")
                except GateError:
                    on_finished = None  # no bound applies to a live turn; it just cannot be kept
            return stream is None or reply.finished or reply.error is not None or not client.write_now(data)

        while True:
            if reply.finished and on_finished:
                await on_finished()
            if data:
                stream = stream or await client.open(self._response.status, self._response.headers)
                await stream.write(data)
            if stream and (reply.finished or reply.error is not None):
                return await stream.write_eof(await self._linger())
            await self._pump(step)

    async def _linger(self) -> bytes:
        content = self._response.content
        if content.at_eof():
            return b""
        rest = b""
        with suppress(TimeoutError, *BROKEN_CONNECTION):
            async with asyncio.timeout(_LINGER_SECONDS):
                while len(rest) < 4096 and (chunk := await content.readany()):
                    rest += self.reply.feed(chunk)
        return rest
