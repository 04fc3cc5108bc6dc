"""Shedding load before memory runs out.

A request is shed as it arrives, or not at all: what it needs once the executor has been paid may overdraw
the limit. Only a turn far larger than its request can reach the end of that as well.

A transcript or a translation is a copy, whose size its request bounds. Copies wait for as long as a model
thinks, so some of the overdraft is theirs, and keeps no new request out.
"""

from advisor_gate.config.schema import Server
from advisor_gate.errors import GateError

_FOR_COPIES, _FOR_TURNS = 1.75, 2  # how many times the limit may be in flight
_COPIES_TO_SEND = 3  # of a held turn: ours, the response's and the socket's


class Capacity:
    def __init__(self) -> None:
        self.requests = self.bytes = self.held_bytes = self.copied_bytes = 0
        self.peak_bytes = 0  # since the last ebb
        self.draining = False

    def has_ebbed(self, limits: Server) -> bool:
        """True once for each fall of a quarter of the limit."""
        if ebbed := self.peak_bytes - self.bytes > limits.max_buffered_bytes / 4:
            self.peak_bytes = self.bytes
        return ebbed

    def admit(self, limits: Server) -> "Share":
        if self.draining:
            raise GateError(503, "the gate is shutting down", retry=True)
        if self.requests >= limits.max_concurrent_requests:
            limit = limits.max_concurrent_requests
            raise GateError(503, f"{limit} requests are in flight (max_concurrent_requests)", retry=True)
        return Share(self, limits.max_buffered_bytes)


class Share:
    """What one request has taken. It goes back when the last user releases it."""

    def __init__(self, capacity: Capacity, limit: int) -> None:
        self._capacity, self._limit = capacity, limit
        self._bytes = self._held = 0
        self._users = 1
        capacity.requests += 1

    def take_for_request(self, size: int) -> None:
        """A request that would not fit into an idle gate is not worth a retry."""
        if self._bytes + size > self._limit:
            raise GateError(413, f"the request takes over {self._limit} bytes (max_buffered_bytes)")
        self._take(size, min(self._limit + self._capacity.copied_bytes, _FOR_COPIES * self._limit))

    def has_room(self, size: int) -> bool:
        """For a copy. The rest of the overdraft is left for turns, which cannot wait."""
        return self._capacity.bytes + size <= _FOR_COPIES * self._limit

    def adjust_copies(self, size: int) -> None:
        """Whoever adds a copy takes it off again."""
        self._capacity.bytes += size
        self._capacity.copied_bytes += size

    def _take(self, size: int, ceiling: float) -> None:
        if self._capacity.bytes + size > ceiling:
            raise GateError(503, f"{self._limit} bytes are in flight (max_buffered_bytes)", retry=True)
        self._capacity.bytes += size
        self._bytes += size

    def hold(self, size: int) -> None:
        self._take(_COPIES_TO_SEND * size, _FOR_TURNS * self._limit)
        self._capacity.held_bytes += size
        self._held += size

    def retain(self) -> None:
        self._users += 1

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            self._capacity.requests -= 1
            self._capacity.peak_bytes = max(self._capacity.peak_bytes, self._capacity.bytes)
            self._capacity.bytes -= self._bytes
            self._capacity.held_bytes -= self._held
