"""Calls that may go to a provider of another kind than the client's. The translator loads at the first."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from aiohttp import ClientResponse
from msgspec import Raw
from multidict import CIMultiDict, CIMultiDictProxy

from advisor_gate.config.resolve import Target
from advisor_gate.engine import decoding
from advisor_gate.errors import GateError
from advisor_gate.protocols.base import SEAL, Protocol
from advisor_gate.protocols.document import decoded_size
from advisor_gate.providers.pool import Prepared, crossing_headers
from advisor_gate.providers.reply import MAX_WHOLE_BYTES, Reply, is_stream
from advisor_gate.providers.watchdog import Watchdog
from advisor_gate.telemetry.traces import Span

if TYPE_CHECKING:
    from advisor_gate.engine.exchange import Exchange
    from advisor_gate.protocols.translate.bridge import Translating

T = TypeVar("T")
_COPIES = 2  # of a request, beside its decoded form, while it is encoded
_NO_KEY = (
    " (advisor-gate: your key is not sent to a provider of another kind; give that provider a key of its "
    'own or auth = "passthrough", or give `run` --agent-kind)'
)


def may_cross(first: Target, protocol: Protocol) -> bool:
    return any(target.upstream.protocol is not protocol for target in (first, *first.fallbacks))


async def unsealed(exchange: "Exchange", messages: Sequence[Raw] | None) -> Sequence[Raw] | None:
    """The messages for a provider of the client's own kind, less the reasoning of any other."""
    request, snapshot, mark = exchange.request, exchange.snapshot, SEAL.encode()
    served = (*(gate.executor for gate in snapshot.gates.values()), *snapshot.routes.values())
    if not any(may_cross(target, request.protocol) for target in served):
        return messages

    def strip() -> Sequence[Raw] | None:
        if mark not in request.body and not any(mark in bytes(message) for message in messages or ()):
            return messages
        from advisor_gate.protocols.translate.seal import without_seals

        return list(filter(None, map(without_seals, messages or request.history.messages)))

    return await decoding.parse(request.body, strip)


async def count_tokens(exchange: "Exchange", target: Target, messages: Sequence[Raw] | None) -> None:
    from advisor_gate.protocols.translate import bridge

    count = await _translate(exchange, target, lambda: bridge.count_tokens(exchange.request, messages))
    await exchange.client.send(200, {"content-type": "application/json"}, count)


async def call(exchange: "Exchange", first: Target, messages: Sequence[Raw] | None, span: Span) -> Reply:
    """As `Upstreams.call`. A fallback that the request cannot be translated for is passed over."""
    outcome: Reply | GateError = GateError(500, "no provider was called")
    with ExitStack() as failed:
        for target in (first, *first.fallbacks):
            try:
                reply = await _call_one(exchange, first, target, messages, span)
            except GateError as error:
                if error.status >= 500:
                    outcome = error.with_traceback(None)
                elif target is first:
                    raise
                continue
            failed.close()
            outcome = failed.enter_context(reply)
            if reply.status != 429 and reply.status < 500:
                break
        if isinstance(outcome, GateError):
            raise outcome
        failed.pop_all()
    return outcome


async def _call_one(
    exchange: "Exchange", first: Target, target: Target, messages: Sequence[Raw] | None, span: Span
) -> Reply:
    request, upstream = exchange.request, target.upstream
    if upstream.protocol is request.protocol:
        prepared = exchange.prepare(first, target, await unsealed(exchange, messages), span)
        return exchange.reply(target, await _send(exchange, target, prepared, 0))
    from advisor_gate.protocols.translate.bridge import Bridge
    from advisor_gate.protocols.translate.form import Destination

    learnt, key = exchange.shared.adjustments, (upstream.base_url, target.model)
    host = urlsplit(upstream.origin).hostname or ""
    to = Destination(upstream.protocol.kind, target.model, host, learnt.get(key, frozenset()))
    while True:
        bridge = await _translate(exchange, target, partial(Bridge, request, messages, exchange.headers, to))
        headers = crossing_headers(exchange.headers, upstream, first.upstream)
        span.propagate(headers)
        prepared = upstream.protocol.endpoint, headers, [bridge.body]
        response = await _send(exchange, target, prepared, len(bridge.body))
        reply = _Translated(
            target, response, bridge.reader(is_stream(response, request.stream)), exchange.share.hold
        )
        if reply.ok and to.adjustments:
            learnt[key] = to.adjustments
        if reply.status not in (400, 422):
            return reply
        with reply:
            await reply.read_whole(exchange.live_watchdog())  # under the caller's own watchdog
        if not (adjustment := bridge.adjustment_for(reply.body)):
            return reply
        to = to._replace(adjustments=to.adjustments | {adjustment})


async def _translate(exchange: "Exchange", target: Target, work: Callable[[], T]) -> T:
    from advisor_gate.protocols.translate.form import Untranslatable

    body, limit = exchange.request.body, exchange.snapshot.server.max_buffered_bytes

    def within_the_limit() -> T:
        room = limit - _COPIES * len(body)
        if decoding.is_large(body) and decoded_size(Raw(body), room) > room:
            raise GateError(
                413, f"translating the request would take over {limit} bytes (max_buffered_bytes)"
            )
        return work()

    try:
        return await decoding.parse(body, within_the_limit)
    except Untranslatable as error:
        kind = target.upstream.protocol.kind
        raise GateError(400, f"{error} cannot be translated for a provider of kind {kind}") from None


async def _send(exchange: "Exchange", target: Target, prepared: Prepared, size: int) -> ClientResponse:
    """`size` is the memory that the body takes beside the client's."""
    if size and not exchange.share.has_room(size):
        raise GateError(503, "no memory is left for the translated request (max_buffered_bytes)", retry=True)
    exchange.share.adjust_copies(size)
    try:
        return (await exchange.shared.upstreams.call(replace(target, fallbacks=()), lambda _: prepared))[1]
    finally:
        exchange.share.adjust_copies(-size)


class _Translated(Reply):
    """The reader translates a turn. This does the same for a refusal."""

    reader: "Translating"
    _is_read = False

    async def read_whole(
        self, watchdog: Watchdog, limit: int = MAX_WHOLE_BYTES, name: str = "the limit for a reply"
    ) -> None:
        if self._is_read:
            return
        self._is_read = True
        await super().read_whole(watchdog, limit, name)
        if self.ok:
            return
        upstream, headers = self.target.upstream, CIMultiDict(self.headers)
        keyless = self.status in (401, 403) and upstream.auth == "passthrough" and not upstream.takes_any_key
        # A client would follow a redirect in its own protocol, and with its own key.
        status = self.status if self.status >= 400 else 502
        self.status, self._kept[:] = self.reader.read_error(status, self.body, _NO_KEY if keyless else "")
        headers["content-type"] = "application/json"
        self.headers = CIMultiDictProxy(headers)
