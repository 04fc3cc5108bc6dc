"""Updates on their way to the store. They are written behind the turns, in batches and in order.

While the store fails they wait, within a limit. Whatever is dropped is counted and logged.
"""

import asyncio
import secrets
import time
from collections import deque
from contextlib import suppress
from itertools import islice

from msgspec import structs

from advisor_gate.state.store import Store, StoreError
from advisor_gate.state.task import Update
from advisor_gate.telemetry import metrics
from advisor_gate.telemetry.listeners import note_store_error
from advisor_gate.telemetry.log import log, log_internal_error
from advisor_gate.trail.write import adopt_old_reviews, write

MAX_CHARS = 16 * 2**20
_OVERHEAD_CHARS = 1000  # of an update with no text
# Less than a command takes to start, so one that runs straight after a reply finds it.
_GATHER_SECONDS = 0.05
# A batch blocks the event loop while it is folded, so it grows only when the backlog does.
_BATCH, _LARGEST_BATCH = 32, 256
_RETRY_SECONDS, _UPKEEP_SECONDS, _UPKEEP_PAUSE, _CLOSING_SECONDS = 1, 60, 0.01, 5


def _size(update: Update) -> int:
    texts = [update.prompt or "", *(step.text for step in update.steps)]
    texts += [text for review in update.reviews for text in (review.held_text, review.plan, review.error)]
    return _OVERHEAD_CHARS + sum(map(len, texts))


class Backlog:
    def __init__(self, store: Store) -> None:
        self._store, self._writer, self._number = store, secrets.token_hex(6), 0
        self.waiting: deque[Update] = deque()
        self._chars = self._unlogged = 0
        self._writing, self._due = asyncio.Lock(), asyncio.Event()
        self._behind: asyncio.Task[None] | None = None
        self._upkeep: asyncio.Task[None] | None = None

    def add(self, update: Update) -> None:
        size = _size(update)
        if self._chars + size > MAX_CHARS:
            return self._lose(1)
        self._number, self._chars = self._number + 1, self._chars + size
        self.waiting.append(structs.replace(update, writer=self._writer, number=self._number))
        if update.reviews:  # it has been paid for, and a gate may be killed as soon as it has answered
            self._due.set()
        if self._behind is None or self._behind.done():
            self._behind = _watched(asyncio.create_task(self._write_behind()))
        return None

    async def flush(self) -> None:
        """Writes all that is waiting now, or raises StoreError."""
        last = self._number
        while self.waiting and self.waiting[0].number <= last:
            async with self._writing:
                if self.waiting and self.waiting[0].number <= last:
                    await self._write_batch()
            await asyncio.sleep(0)

    async def _write_batch(self) -> None:
        batch = list(islice(self.waiting, min(max(_BATCH, len(self.waiting) // 4), _LARGEST_BATCH)))
        try:
            self._lose(await write(self._store, batch))
        except StoreError:
            raise
        except Exception as error:  # another try would fail too, and hold up all that comes after
            log_internal_error(error)
            self._lose(len(batch))
        for _ in batch:
            self._chars -= _size(self.waiting.popleft())

    def keep_up(self) -> None:
        """Starts the upkeep. Called once the store has answered, since a gate may start before its store."""
        self._upkeep = self._upkeep or _watched(asyncio.create_task(self._tidy()))

    async def close(self) -> None:
        tasks = [task for task in (self._behind, self._upkeep) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                while not await self._flushed():
                    await asyncio.sleep(_RETRY_SECONDS)
        self._lose(len(self.waiting))
        self._log_losses()

    async def _flushed(self) -> bool:
        try:
            await self.flush()
        except StoreError as error:
            note_store_error(error)
            return False
        finally:
            self._log_losses()
        return True

    async def _write_behind(self) -> None:
        while self.waiting:
            gathering = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._due.set)
            await self._due.wait()
            gathering.cancel()
            self._due.clear()
            if await self._flushed():
                self.keep_up()
            else:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _tidy(self) -> None:
        while True:
            began, more = time.monotonic(), False
            try:
                more = await adopt_old_reviews(self._store) | await self._store.records.tidy()
            except StoreError as error:
                note_store_error(error)
            # The pause leaves most of the time, and of a shared file's lock, to turns.
            await asyncio.sleep(_UPKEEP_PAUSE + time.monotonic() - began if more else _UPKEEP_SECONDS)

    def _lose(self, updates: int) -> None:
        if updates:
            metrics.TRAIL_LOST.inc(updates)
            self._unlogged += updates

    def _log_losses(self) -> None:
        if self._unlogged:
            log("trail_lost", updates=self._unlogged, store=self._store.name)
            self._unlogged = 0


def _watched(task: asyncio.Task[None]) -> asyncio.Task[None]:
    def report(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            log_internal_error(error)

    task.add_done_callback(report)
    return task
