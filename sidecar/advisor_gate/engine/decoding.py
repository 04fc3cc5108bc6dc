"""Decoding a large request without stalling other streams or running out of memory."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import ref

from msgspec import Raw

from advisor_gate.errors import GateError
from advisor_gate.gate.conversation import Entry, History, abridged
from advisor_gate.protocols.document import BYTES_PER_VALUE, TooComplex, decoded_size
from advisor_gate.protocols.rawjson import Bytes, Malformed
from advisor_gate.protocols.request import Request

T = TypeVar("T")
_LARGE_BYTES = 2**20
_WORKING_COPIES = 2  # of the message in hand, while it is unescaped or hashed
# One at a time, so that one allowance bounds them all. More threads would only share the same GIL.
_WORKER = ThreadPoolExecutor(1, "decoding")
_keeping: Callable[[], History | None] = type(None)


async def _run(body: Bytes, work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_WORKER.submit(work)) if is_large(body) else work()


def is_large(body: Bytes) -> bool:
    return len(body) > _LARGE_BYTES


async def parse(body: Bytes, read: Callable[[], T]) -> T:
    """Runs a step that reads the body's structure, and may find fault with it."""
    try:
        return await _run(body, read)
    except Malformed as error:
        raise GateError(413 if isinstance(error, TooComplex) else 400, str(error)) from None


async def compute(request: Request, allowance: int, work: Callable[[], T]) -> T:
    """Runs a decision that may decode messages.

    Decoded text counts towards no share, so only one small request at a time keeps it for its next step.
    """
    global _keeping
    history = request.history
    if is_large(request.body):
        return await _run(request.body, lambda: _within(allowance, request, work))
    if (other := _keeping()) is not history:
        if other is not None:
            other.forget()
        _keeping = ref(history)
    return work()


def _within(allowance: int, request: Request, work: Callable[[], T]) -> T:
    history, spent = request.history, 0

    def check(data: Raw) -> None:
        room = allowance - spent - _WORKING_COPIES * len(data)
        if decoded_size(data, room) > room:
            raise GateError(413, f"the conversation decodes to over {allowance} bytes (max_buffered_bytes)")

    def read_within_allowance(message: Raw) -> list[Entry]:
        nonlocal spent
        check(message)
        entries = list(map(abridged, request.protocol.entries(message)))
        # The estimate allows for the worst. Most text is narrow, and an image leaves none.
        spent += BYTES_PER_VALUE + sum([sys.getsizeof(entry.text) + BYTES_PER_VALUE for entry in entries])
        return entries

    check(instructions := request.get(request.protocol.instructions_field))
    spent, history.read = decoded_size(instructions), read_within_allowance
    try:
        return work()
    finally:
        history.forget()
        history.read = request.protocol.entries  # or a cycle would keep the body until a collection
