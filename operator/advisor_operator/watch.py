"""Fills the reconciler's caches: kopf watches, and a periodic listing catches what a watch missed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, cast

import kopf

from advisor_operator.api import CONFIG_MAPS, PODS, ROUTES, Api, ApiError, Collection
from advisor_operator.cache import Cache, Key
from advisor_operator.names import GROUP, Object
from advisor_operator.reconcile import SELECTORS, Reconciler

log = logging.getLogger(__name__)

RELIST_SECONDS = 300


class Watch:
    def __init__(self, api: Api, reconciler: Reconciler, namespaces: tuple[str, ...]) -> None:
        self._api, self._namespaces = api, namespaces
        self._caches: dict[Collection, Cache[Any]] = {
            ROUTES: reconciler.routes,
            CONFIG_MAPS: reconciler.config_maps,
            PODS: reconciler.pods,
        }
        self.synced = asyncio.Event()

    async def wait_for_crd(self) -> None:
        """kopf looks for the resource once, and an install starts the operator and the CRD together."""
        while True:
            try:
                if any(group["name"] == GROUP for group in (await self._api.call("GET", "/apis"))["groups"]):
                    return
                log.warning("waiting for the AdvisorRoute CRD")
            except ApiError as error:
                log.warning("waiting for the API server: %s", error)
            await asyncio.sleep(1)

    async def follow(self, on_exit: Callable[[], Awaitable[None]]) -> None:
        """Returns on SIGTERM and raises when a watch dies, so the process never outlives its watches."""
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        kopf.on.login(registry=registry)(kopf.login_via_client)

        # kopf ends by cancelling every task that started after it, so ours get their turn first.
        @kopf.on.cleanup(registry=registry)
        async def cleanup(**_: Any) -> None:
            await on_exit()

        settings.posting.enabled = False
        # Scanning would need the right to list every namespace and CRD.
        settings.scanning.disabled = True
        settings.watching.connect_timeout = 10
        settings.watching.server_timeout = 300
        settings.watching.client_timeout = 330
        settings.watching.chunk_size = 200
        settings.queueing.idle_timeout = 0.5
        for collection, cache in self._caches.items():
            resource = (collection.api_version, collection.plural)
            # Event handlers are the only kind for which kopf adds no finalizer or annotation.
            kopf.on.event(*resource, id=collection.plural, param=cache, registry=registry)(_remember)
            if SELECTORS[collection]:
                settings.watching.label_selectors[resource] = SELECTORS[collection]
        await kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            # kopf would look up the user's name, which an arbitrary UID lacks.
            identity=cast(Any, "advisor-operator"),
            clusterwide=not self._namespaces,
            namespaces=self._namespaces,
        )

    async def relist(self) -> None:
        while True:
            try:
                for collection, cache in self._caches.items():
                    await cache.refill(self._listing(collection))
            except ApiError as error:
                log.warning("could not list %s: %s", collection.plural, error)
                await asyncio.sleep(5)
            else:
                self.synced.set()
                await asyncio.sleep(RELIST_SECONDS)

    async def _listing(self, collection: Collection) -> AsyncIterator[Object]:
        for namespace in self._namespaces or (None,):
            async for item in self._api.items(collection.path(namespace), SELECTORS[collection]):
                yield item


async def _remember(*, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
    resource = cast(Object, event["object"])
    if event["type"] == "DELETED":
        param.remove(Key.of(resource))
    else:
        param.put(resource)
