"""The request handler, and all that requests share."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from aiohttp import web

from advisor_gate.config.load import Snapshot
from advisor_gate.engine.capacity import Capacity
from advisor_gate.engine.client import Client
from advisor_gate.engine.exchange import Shared
from advisor_gate.errors import GateError
from advisor_gate.gate.events import Event
from advisor_gate.protocols import PROTOCOLS
from advisor_gate.providers.reply import BROKEN_CONNECTION
from advisor_gate.server import access, heap, pages
from advisor_gate.server.body import read_body
from advisor_gate.server.dispatch import ENDPOINTS, Dispatch, api_path
from advisor_gate.server.listener import head_bytes
from advisor_gate.server.tallying import Tallier
from advisor_gate.state import open_store
from advisor_gate.telemetry import metrics, tally
from advisor_gate.telemetry.listeners import count_and_log, note_store_error
from advisor_gate.telemetry.log import log, log_internal_error, printable
from advisor_gate.telemetry.scene import Listener, Scene
from advisor_gate.telemetry.tracing_setup import open_tracer
from advisor_gate.trail.courier import Courier
from advisor_gate.trail.recorder import Recorder

_CLIENT_LEFT = 499
_ERROR_SECONDS = 10


class Gateway:
    def __init__(self, snapshot: Snapshot, listeners: Sequence[Listener] = (), run: str = "") -> None:
        self.capacity, self.shared = Capacity(), Shared()
        self._courier, self._run = Courier.of_this_pod(), run
        self.adopt(snapshot)
        self._tracer = open_tracer()
        self._listeners = [count_and_log, self._record, *listeners]
        self.tallier = Tallier(lambda: self.snapshot.gates)
        metrics.IN_FLIGHT.set_function(lambda: self.capacity.requests)
        metrics.BUFFERED_BYTES.set_function(lambda: self.capacity.bytes)
        metrics.HELD_BYTES.set_function(lambda: self.capacity.held_bytes)

    def adopt(self, snapshot: Snapshot) -> None:
        """Requests in flight keep the snapshot and the store that they began with."""
        recorders = self.shared.recorders
        if snapshot.state not in recorders:
            store = open_store(snapshot.state, notice=note_store_error)
            recorders[snapshot.state] = Recorder(store, self._courier, self._run)
        self.snapshot, self.recorder = snapshot, recorders[snapshot.state]
        metrics.announce(snapshot)

    def _record(self, scene: Scene, event: Event) -> None:
        self.shared.recorders[scene.snapshot.state](scene, event)

    async def close(self) -> None:
        # What outlasted the drain ends now, so that the trail has it.
        unfinished = list(self.shared.background.tasks)
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        await self.shared.upstreams.close()
        for recorder in self.shared.recorders.values():
            await recorder.close()
            await recorder.store.close()
        self._tracer.close()
        if self._courier:
            await self._courier.close()

    async def handle_probe(self, http: web.BaseRequest) -> web.StreamResponse:
        """The metrics port, which the kubelet and Prometheus reach from outside the pod."""
        if http.path == tally.PATH:
            return web.Response(body=self.tallier.encoded(), content_type="application/json")
        return pages.probe(http, self.snapshot, self.capacity.draining) or web.Response(status=404)

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        if http.path in pages.HEALTH:
            return await self.handle_probe(http)
        started = time.perf_counter()
        path = api_path(http.rel_url.raw_path)
        client = Client(http, ENDPOINTS.get(path or "", PROTOCOLS["anthropic"]))
        line: dict[str, object] = {"method": printable(http.method), "path": printable(http.path)}
        try:
            await self._answer(client, path, line)
            line["status"] = client.response and client.response.status
        except BROKEN_CONNECTION:
            pass
        finally:
            client.stop_pings()
            line.setdefault("status", _CLIENT_LEFT)
            if client.error:
                line["error"] = client.error.message
            milliseconds = round((time.perf_counter() - started) * 1000, 1)
            log("request", **line, target=client.target, source=client.source, duration_ms=milliseconds)
        return client.response or web.Response(status=_CLIENT_LEFT)

    async def _answer(self, client: Client, path: str | None, line: dict[str, object]) -> None:
        try:
            return await self._dispatch(client, path, line)
        except GateError as error:
            # Its traceback holds the request's body, which must not outlive its share of the capacity.
            error.__traceback__ = error.__context__ = None
            client.fail(failure := error)
        except BROKEN_CONNECTION:
            raise
        except Exception as error:
            log_internal_error(error)
            client.fail(failure := GateError(500, "an internal error; see the gate's log"))
        if path is None and (page := pages.error_page(client.http, failure)) is not None:
            client.response = page
            return None
        # The failure may be that the client has stopped reading.
        with suppress(TimeoutError):
            async with asyncio.timeout(_ERROR_SECONDS):
                return await client.send_error(failure)
        return client.hang_up()

    async def _dispatch(self, client: Client, path: str | None, line: dict[str, object]) -> None:
        http, snapshot, store = client.http, self.snapshot, self.recorder.store
        client_id, headers = access.admit(http.headers, snapshot)
        if path is None or pages.lists_models(path, snapshot):
            client.response = await pages.page(http, path or http.path, snapshot, self.recorder, client_id)
            return
        if http.headers.get("upgrade", "").lower() == "websocket":
            # Codex tries a WebSocket first, and falls back at once only on a 426.
            raise GateError(426, "the gate speaks only HTTP")
        share = self.capacity.admit(snapshot.server)
        try:
            share.take_for_request(head_bytes(http))
            body = await read_body(http, snapshot.server, share)
            await Dispatch(
                self.shared,
                self._tracer,
                snapshot,
                store,
                self._listeners,
                client,
                client_id,
                path,
                headers,
                share,
                line,
            ).handle(body)
        finally:
            share.release()
            if self.capacity.has_ebbed(snapshot.server):
                asyncio.get_running_loop().call_soon(heap.give_back)  # once this request's body is gone too
