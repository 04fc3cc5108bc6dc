"""The store interface.

A store knows nothing of budgets: it offers an atomic swap, and the rules in `gate` run on top of it.
Every call ends within `[state] timeout_ms`, with its result or with StoreError. Keys and reviews are
private to `[state] namespace`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from advisor_gate.state.review import Review

T = TypeVar("T")
KEEP_SECONDS = 30 * 24 * 3600


class StoreError(Exception):
    pass


class Store(ABC):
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
    async def reviews(self) -> list[Review]:
        """The trail, newest first."""

    @abstractmethod
    async def close(self) -> None: ...

    async def update(self, key: str, change: Callable[[bytes | None], tuple[bytes | None, T]]) -> T:
        """Applies `change` atomically. It may run more than once: a lost race means that another won."""
        while True:
            [old] = await self.get([key])
            new, result = change(old)
            if new is None or new == old or await self.swap(key, old, new):
                return result
