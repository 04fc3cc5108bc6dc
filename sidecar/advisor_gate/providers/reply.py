"""One reply of the executor: held in memory, or followed as it arrives."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property

from aiohttp import ClientError, ClientResponse
from aiohttp.http_exceptions import HttpProcessingError
from msgspec import Raw

from advisor_gate.config.resolve import Target
from advisor_gate.errors import GateError
from advisor_gate.protocols.rawjson import Malformed
from advisor_gate.protocols.reader import Reader
from advisor_gate.providers.pump import Step, pump
from advisor_gate.providers.watchdog import Watchdog

BROKEN_CONNECTION = (ClientError, HttpProcessingError, ConnectionError)
MAX_WHOLE_BYTES = 32 * 2**20
# A connection can be used again only if its body was read to the end, which follows the last event.
_LINGER_SECONDS = 0.1
_AHEAD_BYTES = 2**12


class Cut(GateError):
    """The turn did not arrive whole, and another try may."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(502, message, retry=True, detail=detail)


class ProviderError(GateError):
    """A permanent error inside a 200. `body` gives it to the client, with none of the turn."""

    def __init__(self, body: bytes) -> None:
        super().__init__(502, "the executor reported a permanent error")
        self.body = body


def is_passing(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def retry_after(headers: Mapping[str, str]) -> float:
    """In seconds."""
    value = headers.get("retry-after", "").strip()
    try:
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
            return float(value)
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return 0


def is_stream(response: ClientResponse, wanted: bool) -> bool:
    kind = response.headers.get("content-type", "")
    return 200 <= response.status < 300 and ("json" not in kind if wanted else "event-stream" in kind)


class Reply:
    """A response, read through its protocol's `Reader`. A context manager that hangs up."""

    def __init__(
        self, target: Target, response: ClientResponse, reader: Reader, charge: Callable[[int], None]
    ) -> None:
        """`charge` counts bytes that stay in memory, and raises if there is no room for them."""
        self.target, self._response, self.reader, self._charge = target, response, reader, charge
        self.status, self.headers, self.ok = response.status, response.headers, 200 <= response.status < 300
        self._kept, self._keeping = bytearray(), True

    def __enter__(self) -> "Reply":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._response.release()  # closes the connection unless the body is complete
        if isinstance(error, Malformed):
            raise Cut(f"the executor's reply is malformed: {error}") from None

    @property
    def body(self) -> bytes:
        """What has been kept, as the client should get it."""
        return bytes(self._kept)

    @cached_property
    def messages(self) -> list[Raw] | None:
        """The finished turn as the client would add it to its history. None if the gate cannot read it."""
        if self._keeping:
            with suppress(Malformed):
                return self.reader.messages(self.body)
        return None

    def _cut(self) -> GateError:
        if self.reader.permanent_error is not None:
            return ProviderError(self.reader.permanent_error)
        if self.reader.error is not None:
            return Cut("the executor reported an error", self.reader.error)
        return Cut("the executor's turn ended before its terminal marker")

    def _keep(self, data: bytes, limit: int, name: str) -> None:
        self._kept += data
        if len(self._kept) + self.reader.unfinished_bytes > limit:
            raise GateError(502, f"the executor's turn is over {limit} bytes ({name})")

    async def read_whole(
        self, watchdog: Watchdog, limit: int = MAX_WHOLE_BYTES, name: str = "the limit for a reply"
    ) -> None:
        """For a reply that is no stream."""
        try:
            while chunk := await self._response.content.readany():
                self._charge(len(chunk))
                self._keep(chunk, limit, name)
                watchdog.progress()
        except BROKEN_CONNECTION:
            raise self._cut() from None
        if self.ok:
            self._kept[:] = self.reader.read_whole(self.body)
            if not self.reader.finished:
                raise self._cut()

    async def hold(self, watchdog: Watchdog, limit: int, until: Callable[[], bool] | None = None) -> None:
        """Reads the turn to its end, or `until` it may be released, and sends nothing."""
        reader = self.reader
        watchdog.progress()
        if not self.ok:
            return await self.read_whole(watchdog)
        if not reader.streamed:
            return await self.read_whole(watchdog, limit, "gated_max_bytes")
        progress = 0

        def step(chunk: bytes) -> bool:
            nonlocal progress
            self._charge(len(chunk))
            self._keep(self._feed(chunk), limit, "gated_max_bytes")
            if reader.error is not None:
                raise self._cut()
            if reader.progress != progress:
                progress = reader.progress
                watchdog.progress()
            return reader.finished or (until is not None and until())

        # The watchdog hears of progress only when a chunk is read.
        await self._pump(step, 0 if until else min(_LINGER_SECONDS, watchdog.idle_seconds / 100))
        if reader.finished:
            self._kept += await self.linger()
        return None

    async def follow(self, watchdog: Watchdog, take: Step, keep: int) -> None:
        """Gives whole events to `take` until that returns True, and keeps up to `keep` bytes of them."""
        paid_for = len(self._kept)

        def step(chunk: bytes) -> bool:
            nonlocal paid_for
            watchdog.progress()
            if not (events := self._feed(chunk)) and not self.reader.ended:
                self._charge(len(chunk))  # the framer keeps it until its event is whole
                return False
            if self._keeping and (size := len(self._kept) + len(events)) > paid_for:
                paid_for += self._find_room(size - paid_for, keep - paid_for)
            if self._keeping:
                self._kept += events
            return take(events)

        await self._pump(step)

    def _find_room(self, needed: int, allowed: int) -> int:
        """Charges for some events ahead. No bound ends a live turn; past one, it just cannot be kept."""
        if needed <= allowed:
            with suppress(GateError):
                self._charge(room := min(needed + _AHEAD_BYTES, allowed))
                return room
        self._keeping = False
        return 0

    def _feed(self, chunk: bytes) -> bytes:
        return self.reader.feed(chunk) if chunk else self.reader.end()

    async def _pump(self, step: Step, patience: float = 0) -> None:
        with suppress(*BROKEN_CONNECTION):
            if await pump(self._response, step, patience):
                return
            # The body has ended cleanly, which is how some servers end a turn.
            if step(b"") and self.reader.ended:
                return
        raise self._cut()

    async def linger(self) -> bytes:
        """Whatever follows the last event."""
        content = self._response.content
        if content.at_eof():
            return b""
        rest = b""
        with suppress(TimeoutError, *BROKEN_CONNECTION):
            async with asyncio.timeout(_LINGER_SECONDS):
                while len(rest) < 4096 and (chunk := await content.readany()):
                    rest += self.reader.feed(chunk)
        return rest
