"""The operator's process: its tasks, its probes and its two ports."""

import asyncio
import contextlib
import gc
import socket
from dataclasses import dataclass
from ssl import SSLContext

from aiohttp import web
from kubernetes.aio import client, config
from prometheus_client.aiohttp import make_aiohttp_handler

from advisor_operator import metrics
from advisor_operator.admission import Admission
from advisor_operator.api import Api
from advisor_operator.leader import Election
from advisor_operator.options import SidecarSettings
from advisor_operator.reconcile import Reconciler
from advisor_operator.status import is_ready
from advisor_operator.tls import ServingCertificate
from advisor_operator.watch import Watch

WORKERS = 8
DRAIN_SECONDS = 5
WEBHOOK_PORT = 9443
METRICS_PORT = 8080


@dataclass(frozen=True)
class Install:
    """`name` is shared by the Service, the Lease and the webhook configurations."""

    name: str
    namespace: str
    watch_namespaces: tuple[str, ...]
    external_certificate: bool
    sidecar: SidecarSettings


async def run(install: Install) -> None:
    """Returns after SIGTERM. If any task fails, the process ends and the kubelet restarts it."""
    # Looking for a proxy and a .netrc would cost every call two trips through a thread pool.
    configuration = client.Configuration(client_session_kwargs={"trust_env": False})
    config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    async with client.ApiClient(configuration) as connection:
        api = Api(connection)
        reconciler = Reconciler(api, log_review_text=install.sidecar.log_review_text)
        watch = Watch(api, reconciler, install.watch_namespaces)
        certificate = ServingCertificate(
            api, install.namespace, install.name, external=install.external_certificate
        )
        admission = Admission(api, install.sidecar, install.watch_namespaces)
        election = Election(api, install.namespace, install.name, socket.gethostname())

        async def reconcile() -> None:
            async with asyncio.TaskGroup() as workers:
                for _ in range(WORKERS):
                    workers.create_task(reconciler.queue.work(reconciler.reconcile))

        async def stand_for_election() -> None:
            await watch.synced.wait()
            await election.run(reconcile)

        async def wind_down() -> None:
            for task in tasks:
                task.cancel()
            # Calls keep arriving until the Service forgets this pod. Each answer now ends its connection.
            admission.draining = True
            await asyncio.sleep(DRAIN_SECONDS)
            await servers.aclose()

        # Collections that walk the imported modules would show up as slow admissions.
        gc.freeze()
        async with contextlib.AsyncExitStack() as servers:
            await _serve(servers, _probes(reconciler, [certificate.loaded, watch.synced]), METRICS_PORT)
            await _serve(servers, admission.application(), WEBHOOK_PORT, certificate.context)
            await watch.wait_for_crd()
            async with asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(job)
                    for job in (certificate.run(), watch.relist(), stand_for_election())
                ]
                await watch.follow(wind_down)


def _probes(reconciler: Reconciler, needed: list[asyncio.Event]) -> web.Application:
    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def ready(_: web.Request) -> web.Response:
        if all(event.is_set() for event in needed):
            return web.Response(text="ok")
        return web.Response(status=503, text="starting; the log says what it is waiting for")

    routes = reconciler.routes.values.values()
    metrics.QUEUE.set_function(lambda: len(reconciler.queue))
    metrics.ROUTES.labels("true").set_function(lambda: sum(map(is_ready, routes)))
    metrics.ROUTES.labels("false").set_function(lambda: len(routes) - sum(map(is_ready, routes)))
    app = web.Application()
    app.add_routes(
        [web.get("/healthz", healthy), web.get("/readyz", ready), web.get("/metrics", make_aiohttp_handler())]
    )
    return app


async def _serve(
    servers: contextlib.AsyncExitStack, app: web.Application, port: int, tls: SSLContext | None = None
) -> None:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=10)
    await runner.setup()
    servers.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, port=port, ssl_context=tls).start()
