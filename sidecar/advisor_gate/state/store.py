"""The store interface.

A store knows nothing of budgets: it offers an atomic swap, and the rules in `gate` run on top of it.
Every call ends within `[state] timeout_ms`, with its result or with StoreError. Keys and reviews are
private to `[state] namespace`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TypeVar

import msgspec

from advisor_gate.state.review import Review

T = TypeVar("T")
DAY_SECONDS = 24 * 3600
KEEP_SECONDS = 30 * DAY_SECONDS
# A full trail can be hundreds of megabytes, so it is read this many reviews at a time.
BATCH = 32
_REVIEW = msgspec.json.Decoder(Review)


class StoreError(Exception):
    pass


class Store(ABC):
    name: str  # the file or the URL, for messages

    @abstractmethod
    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        """A value lasts KEEP_SECONDS from its last read or write."""

    @abstractmethod
    async def put(self, key: str, value: bytes) -> None: ...

    @abstractmethod
    async def swap(self, key: str, old: bytes | None, new: bytes) -> bool:
        """Writes `new` only if the value is still `old`."""

    @abstractmethod
    async def record(self, review: Review) -> None:
        """Adds to the trail, which keeps `keep_reviews` entries for `keep_reviews_days`."""

    @abstractmethod
    def _batches(self) -> AsyncIterator[list[bytes]]:
        """The trail as stored, newest first. Each batch is a call of its own, with its own timeout."""

    @abstractmethod
    async def close(self) -> None: ...

    async def reviews(self) -> AsyncIterator[Review | None]:
        """The trail, newest first. None stands for an entry that cannot be read, which hides no other."""
        async for batch in self._batches():
            for stored in batch:
                try:
                    review = _REVIEW.decode(stored)
                except (ValueError, TypeError):
                    review = None
                yield review
            await asyncio.sleep(0)

    async def update(self, key: str, change: Callable[[bytes | None], tuple[bytes | None, T]]) -> T:
        """Applies `change` atomically. It may run more than once: a lost race means that another won."""
        while True:
            [old] = await self.get([key])
            new, result = change(old)
            if new is None or new == old or await self.swap(key, old, new):
                return result
