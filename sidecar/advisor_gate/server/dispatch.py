"""Which handler gets a request for a provider's API."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from urllib.parse import unquote

from msgspec import Raw
from multidict import CIMultiDict

from advisor_gate.config.load import Snapshot
from advisor_gate.config.resolve import Gate, Target
from advisor_gate.engine import crossing, decoding
from advisor_gate.engine.capacity import Share
from advisor_gate.engine.client import Client
from advisor_gate.engine.conversation import Conversation
from advisor_gate.engine.exchange import Exchange, Shared, best_effort
from advisor_gate.engine.relay import relay
from advisor_gate.engine.turn import GatedTurn
from advisor_gate.errors import GateError
from advisor_gate.gate import caller
from advisor_gate.gate.reading import Reading
from advisor_gate.protocols import PROTOCOLS
from advisor_gate.protocols.document import Piece
from advisor_gate.protocols.rawjson import Bytes
from advisor_gate.protocols.request import Request
from advisor_gate.providers.reply import ProviderError
from advisor_gate.providers.watchdog import Watchdog
from advisor_gate.server.passthrough import destination, pass_through
from advisor_gate.state.store import Store
from advisor_gate.telemetry import metrics, sightings
from advisor_gate.telemetry.log import printable
from advisor_gate.telemetry.scene import Listener
from advisor_gate.telemetry.traces import Tracer

_TURNS = {protocol.endpoint: protocol for protocol in PROTOCOLS.values()}
# These carry a conversation, which must have its plans, and are no turn.
ENDPOINTS = _TURNS | {
    "/v1/messages/count_tokens": PROTOCOLS["anthropic"],
    "/v1/responses/input_tokens": PROTOCOLS["responses"],
    "/v1/responses/compact": PROTOCOLS["responses"],
}
_BYTES_PER_MESSAGE = 128  # for the view of it that a request keeps, and its gist
_WITHOUT_VERSION = re.compile(
    r"messages|chat|completions|responses|conversations|embeddings|moderations|rerank|audio|images|videos"
    r"|models|files|uploads|batches|vector_stores|containers|fine_tuning"
)


def api_path(path: str) -> str | None:
    """Clients differ on whether a base URL ends in /v1. None for a path that is not a provider's."""
    if path in ENDPOINTS:
        return path
    steps = [step for step in path.split("/") if step]
    if not steps or not {".", ".."}.isdisjoint(unquote(path).split("/")):
        return None
    if steps[0] != "v1" and not _WITHOUT_VERSION.fullmatch(steps[0]):
        return None
    return "/".join(["/v1", *dropwhile("v1".__eq__, steps)])


@dataclass(slots=True)
class Dispatch:
    shared: Shared
    tracer: Tracer
    snapshot: Snapshot
    store: Store
    listeners: Sequence[Listener]
    client: Client
    client_id: str
    path: str
    headers: CIMultiDict[str]
    share: Share
    line: dict[str, object]  # for the log

    @property
    def _path_and_query(self) -> str:
        query = self.client.http.rel_url.raw_query_string
        return f"{self.path}?{query}" if query else self.path

    async def handle(self, body: Bytes) -> None:
        received, client = time.perf_counter(), self.client
        owner = caller.owner(self.client_id, self.headers)
        try:
            request = await decoding.parse(body, lambda: Request(client.protocol, body, owner))
        except GateError:
            if self.path in _TURNS and client.http.method == "POST":
                raise
            return await self._pass_through("", lambda target: [memoryview(body)])
        self.line["model"] = printable(request.model)
        if self.path in _TURNS:
            sightings.note(request.model, request.protocol.kind)
        exchange = Exchange(
            self.shared,
            self.snapshot,
            self.store,
            self.listeners,
            client,
            self.client_id,
            self._path_and_query,
            self.headers,
            request,
            self.share,
            received,
        )
        if self.path not in ENDPOINTS:
            return await self._pass_through(
                request.model, lambda target: request.rewritten(target.model, None)
            )
        if gate := self.snapshot.gates.get(request.model):
            return await self._gated(exchange, gate)
        route = self.snapshot.named(request.model)
        if (
            route
            and self.path in _TURNS
            and (route.model != request.model or crossing.may_cross(route, request.protocol))
        ):
            return await _ungated(exchange, route)
        return await self._relay(exchange, route, None)

    async def _relay(self, exchange: Exchange, target: Target | None, messages: Sequence[Raw] | None) -> None:
        """For a conversation whose answer is not read. Across protocols, only its tokens can be counted."""
        request = exchange.request
        if target is None or target.upstream.protocol is request.protocol:
            own = await crossing.unsealed(exchange, messages)
            return await self._pass_through(request.model, lambda each: request.rewritten(each.model, own))
        if not self.path.endswith("_tokens"):
            raise GateError(
                400,
                f"{self.path} cannot be translated for a provider of kind {target.upstream.protocol.kind}",
            )
        return await crossing.count_tokens(exchange, target, messages)

    async def _pass_through(self, model: str, body: Callable[[Target], list[Piece]]) -> None:
        snapshot, client = self.snapshot, self.client
        target = destination(snapshot, client.http.method, self.path, self.headers, model)
        if model in snapshot.routes or model in snapshot.gates:  # any other name is the caller's text
            client.target = target.name
        watchdog = Watchdog("the reply", 502, ("live_idle_ms", snapshot.server.live_idle_ms))
        await pass_through(
            self.shared.upstreams, client, target, self._path_and_query, self.headers, body, watchdog
        )

    async def _gated(self, exchange: Exchange, gate: Gate) -> None:
        request, session = exchange.request, caller.session_id(gate.policy, self.headers)
        self.line["session"] = session and printable(session)
        self.client.target = gate.executor.name
        try:
            reading = await _read(exchange, gate)
        except GateError:
            foreign = gate.executor.upstream.protocol is not request.protocol
            if foreign or (gate.policy.mode != "shadow" and self.path in _TURNS):
                raise
            if self.path in _TURNS:
                metrics.series(metrics.UNREVIEWED, gate.id, "unreadable").inc()
            return await self._pass_through(gate.id, lambda target: request.rewritten(target.model, None))
        if self.path not in _TURNS:
            conversation = Conversation(exchange, gate, reading)
            await best_effort(conversation.load())
            return await self._relay(exchange, gate.executor, conversation.messages())
        with self.tracer.request(gate.id, self.headers) as span:
            return await GatedTurn(exchange, gate, reading, span).serve()


async def _read(exchange: Exchange, gate: Gate) -> Reading:
    request = exchange.request
    history, _ = await decoding.parse(request.body, lambda: (request.history, request.stream))
    exchange.share.take_for_request(_BYTES_PER_MESSAGE * len(history))
    return await exchange.compute(
        lambda: Reading.of(gate.policy, gate.id, exchange.client_id, exchange.headers, request)
    )


async def _ungated(exchange: Exchange, route: Target) -> None:
    """The one ungated reply that is read: to give it the route's name, or to translate it."""
    await decoding.parse(exchange.request.body, lambda: exchange.request.stream)
    async with exchange.live_watchdog() as watchdog:
        with await exchange.call(route) as reply:
            try:
                if not reply.reader.streamed:
                    await reply.read_whole(watchdog)
            except ProviderError as error:
                return await exchange.client.send(reply.status, reply.headers, error.body)
            return await relay(reply, exchange.client, watchdog)
