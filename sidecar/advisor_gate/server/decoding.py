"""Decoding a large request without stalling other streams or running out of memory."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgspec import Raw

from advisor_gate.gate.conversation import Entry
from advisor_gate.protocols import Protocol
from advisor_gate.protocols.rawjson import Bytes, Malformed
from advisor_gate.protocols.request import Request, TooComplex, decoded_size
from advisor_gate.server.errors import GateError

T = TypeVar("T")
_LARGE_BYTES = 2**20
# One at a time, so that one allowance bounds them all. More threads would only share the same GIL.
_WORKER = ThreadPoolExecutor(1, "decoding")


async def _run(body: Bytes, work: Callable[[], T]) -> T:
    return work() if len(body) <= _LARGE_BYTES else await asyncio.wrap_future(_WORKER.submit(work))


async def parse(protocol: Protocol, body: Bytes) -> Request:
    try:
        return await _run(body, lambda: Request(protocol, body))
    except Malformed as error:
        raise GateError(413 if isinstance(error, TooComplex) else 400, str(error)) from None


async def compute(request: Request, allowance: int, work: Callable[[], T]) -> T:
    """Runs a decision that may decode messages. What it decodes is dropped when it returns."""
    history, spent = request.history, 0

    def charge(data: Raw) -> None:
        nonlocal spent
        spent += decoded_size(data)
        if spent > allowance:
            raise GateError(413, f"the conversation decodes to over {allowance} bytes (max_buffered_bytes)")

    def read_within_allowance(message: Raw) -> list[Entry]:
        charge(message)
        return request.protocol.entries(message)

    def run() -> T:
        if len(request.body) > _LARGE_BYTES:
            charge(request.get(request.protocol.instructions_field))
            history.read = read_within_allowance
        try:
            return work()
        finally:
            history.forget()

    return await _run(request.body, run)
