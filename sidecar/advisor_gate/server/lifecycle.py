"""Starting the gate, following its config, and stopping without dropping a request."""

import asyncio
import gc
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from aiohttp import web

from advisor_gate.config.errors import ConfigError
from advisor_gate.config.load import Snapshot
from advisor_gate.config.reload import ConfigFiles
from advisor_gate.config.schema import split_bind
from advisor_gate.engine.background import report_failure
from advisor_gate.server import heap
from advisor_gate.server.gateway import Gateway
from advisor_gate.server.listener import Listener
from advisor_gate.state.store import StoreError
from advisor_gate.telemetry import metrics, scene
from advisor_gate.telemetry.log import capture_library_logs, log, log_internal_error

# For connections between requests: room for about 2,000 idle ones, and 250 on the metrics port.
_WAITING_BYTES, _WAITING_PROBE_BYTES = 32 * 2**20, 4 * 2**20
_RETRY_SECONDS = 2


@asynccontextmanager
async def _listen(key: str, bind: str, server: Listener) -> AsyncIterator[tuple[web.TCPSite, str]]:
    runner = web.ServerRunner(server, shutdown_timeout=0.5)
    await runner.setup()
    try:
        site = web.TCPSite(runner, *split_bind(bind), backlog=2048)
        try:
            await site.start()
        except OSError as error:
            raise ConfigError(
                f"server.{key}: cannot listen on {bind}: {error.strerror}; choose another"
            ) from None
        host, port = runner.addresses[0][:2]
        yield site, f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def running(
    snapshot: Snapshot, files: ConfigFiles | None, listeners: Sequence[scene.Listener] = (), run: str = ""
) -> AsyncIterator[str]:
    """Serves at the URL that it yields until the block ends, then drains."""
    capture_library_logs()
    async with AsyncExitStack() as stack:
        gateway, settings, metrics_url = Gateway(snapshot, listeners, run), snapshot.server, None
        stack.enter_context(gateway.tallier.kept())
        stack.push_async_callback(gateway.close)
        turns = Listener(gateway.handle, _WAITING_BYTES, takes_bodies=True)
        site, url = await stack.enter_async_context(_listen("bind", settings.bind, turns))
        if settings.metrics_bind:
            probes = Listener(gateway.handle_probe, _WAITING_PROBE_BYTES, takes_bodies=False)
            listening = _listen("metrics_bind", settings.metrics_bind, probes)
            _, metrics_url = await stack.enter_async_context(listening)
        log("listening", url=url, metrics_url=metrics_url, models=list(snapshot.gates))
        gc.freeze()  # what start-up made lives for ever, so no collection need look at it again
        heap.tune()
        if files:
            following = asyncio.create_task(_follow(files, gateway))
            following.add_done_callback(report_failure)
            stack.callback(following.cancel)
        yield url
        await _drain(gateway, site)


async def _drain(gateway: Gateway, site: web.TCPSite) -> None:
    gateway.capacity.draining = True
    await site.stop()
    log("draining", requests=gateway.capacity.requests)
    with suppress(TimeoutError):
        async with asyncio.timeout(gateway.snapshot.server.drain_timeout_ms / 1000):
            while gateway.capacity.requests or gateway.shared.background.tasks:
                await asyncio.sleep(0.02)
    gateway.shared.stopping = True
    log("stopped", unfinished=gateway.capacity.requests)


async def _follow(files: ConfigFiles, gateway: Gateway) -> None:
    reported: set[str] = set()

    def apply() -> None:
        nonlocal reported
        problems = set(files.refused.values())
        try:
            if files.snapshot is not gateway.snapshot:
                gateway.adopt(files.snapshot)
                metrics.series(metrics.CONFIG_RELOADS, "applied").inc()
                log("config_applied", config=files.snapshot.hashes)
            files.save()
        except StoreError as error:
            problems.add(f"state: {error}")
        except OSError as error:
            log("last_good_not_saved", error=str(error))
        for problem in problems - reported:
            metrics.series(metrics.CONFIG_RELOADS, "refused").inc()
            log("config_refused", error=problem)
        metrics.CONFIG_REFUSED.set(len(problems))
        reported = problems

    while True:
        try:
            apply()
            async for _ in files.changes():
                files.refresh()
                apply()
        except Exception as error:  # say a watched folder is gone; the next edit must still be seen
            log_internal_error(error)
            metrics.series(metrics.CONFIG_RELOADS, "refused").inc()
        await asyncio.sleep(_RETRY_SECONDS)
        with suppress(Exception):
            files.refresh()
