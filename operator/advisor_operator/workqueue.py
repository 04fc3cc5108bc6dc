"""Routes that need a look. Many changes to one route make one entry, and one worker has it at a time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from advisor_operator import metrics
from advisor_operator.api import ApiError
from advisor_operator.cache import Key

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.1
LAST_RETRY_SECONDS = 30


class WorkQueue:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[Key] = asyncio.Queue()
        self._waiting: set[Key] = set()
        self._running: set[Key] = set()
        self._delays: dict[Key, float] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, key: Key) -> None:
        if key not in self._waiting and key not in self._running:
            self._queue.put_nowait(key)
        self._waiting.add(key)

    async def work(self, handle: Callable[[Key], Awaitable[None]]) -> None:
        while True:
            key = await self._queue.get()
            self._waiting.remove(key)
            self._running.add(key)
            try:
                await handle(key)
            except asyncio.CancelledError:
                self._waiting.add(key)
                raise
            except Exception as error:
                self._retry(key, error)
            else:
                self._delays.pop(key, None)
                metrics.RECONCILES.labels("ok").inc()
            finally:
                self._running.remove(key)
                if key in self._waiting:
                    self._queue.put_nowait(key)
            # A handler with nothing to do never waits, and admission shares this loop.
            await asyncio.sleep(0)

    def _retry(self, key: Key, error: Exception) -> None:
        # A conflict only means that the cache was behind.
        conflict = isinstance(error, ApiError) and error.status == 409
        metrics.RECONCILES.labels("conflict" if conflict else "error").inc()
        if not conflict:
            log.warning(
                "could not reconcile %s/%s: %s", *key, error, exc_info=not isinstance(error, ApiError)
            )
        delay = self._delays.get(key, FIRST_RETRY_SECONDS)
        self._delays[key] = min(2 * delay, LAST_RETRY_SECONDS)
        asyncio.get_running_loop().call_later(delay, self.add, key)
