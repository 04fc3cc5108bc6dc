"""Brings one route's ConfigMap, pods and status in line with its spec. It writes only what differs."""

import asyncio
import logging
from datetime import UTC, datetime

from advisor_operator import metrics
from advisor_operator.api import CONFIG_MAPS, EVENTS, MERGE_PATCH, PODS, ROUTES, Api, ApiError
from advisor_operator.cache import Cache, Key, without_bookkeeping
from advisor_operator.names import (
    API_VERSION,
    KIND,
    ROUTE_LABEL,
    Object,
    config_map_name,
    config_version_annotation,
)
from advisor_operator.render import config_map, is_foreign, render
from advisor_operator.route import Refused, parse_route
from advisor_operator.status import Event, Failure, Pod, Rendered, events, next_status
from advisor_operator.workqueue import WorkQueue

log = logging.getLogger(__name__)

# The server filters by these, so the operator never hears of other pods or ConfigMaps.
SELECTORS = {ROUTES: "", CONFIG_MAPS: ROUTE_LABEL, PODS: ROUTE_LABEL}
PODS_AT_ONCE = 16


class Blocked(Exception):
    """The ConfigMap cannot be written until somebody acts. No watch reports that, so the route is retried."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _config_map_digest(resource: Object) -> Object:
    # A listing leaves these two out of its items.
    return without_bookkeeping(resource) | {"apiVersion": "v1", "kind": "ConfigMap"}


class Reconciler:
    def __init__(self, api: Api, *, log_review_text: bool) -> None:
        self._api, self._log_review_text = api, log_review_text
        self.queue = WorkQueue()
        self.routes = Cache(without_bookkeeping, lambda route: [route["metadata"]["name"]], self.queue.add)
        self.config_maps = Cache(
            _config_map_digest, lambda found: [found["metadata"]["labels"][ROUTE_LABEL]], self.queue.add
        )
        self.pods = Cache(Pod.of, lambda pod: pod.routes, self.queue.add)
        self._pod_slots = asyncio.Semaphore(PODS_AT_ONCE)

    async def reconcile(self, key: Key) -> None:
        resource = self.routes.values.get(key)
        if resource is None or "deletionTimestamp" in resource["metadata"]:
            return
        pods = [pod for pod in self.pods.of_route(key) if not pod.finished]
        try:
            route = parse_route(resource)
            text = render(route, log_review_text=self._log_review_text)
            version, wrote = await self._write_config_map(resource, text)
        except Refused as error:
            await self._report(resource, Failure("InvalidSpec", str(error)), pods)
            return
        except Blocked as blocked:
            # A namespace that is being deleted loses its ConfigMaps just before its routes.
            if "because it is being terminated" in blocked.failure.message:
                return
            await self._report(resource, blocked.failure, pods)
            raise ApiError(None, blocked.failure.message) from None

        annotation = config_version_annotation(key.name)
        behind = [pod for pod in pods if pod.has_sidecar and pod.annotations.get(annotation) != version]
        nudges = (self._nudge(Key(key.namespace, pod.name), {annotation: version}) for pod in behind)
        errors = await asyncio.gather(*nudges, return_exceptions=True)
        await self._report(resource, Rendered(route, text), pods, wrote)
        for failed in filter(None, errors):
            raise failed

    async def _write_config_map(self, resource: Object, text: str) -> tuple[str, bool]:
        """Returns the ConfigMap's version, and whether this call wrote it."""
        namespace, route = Key.of(resource)
        name = config_map_name(route)
        existing = self.config_maps.values.get(Key(namespace, name))
        if existing and existing == config_map(resource, text, existing):
            return existing["metadata"]["resourceVersion"], False
        try:
            written = await self._replace(resource, text, existing)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            # The cache is behind, or the ConfigMap has lost the label that the watch needs.
            existing = await self._api.find(CONFIG_MAPS.path(namespace, name))
            if existing and is_foreign(existing):
                message = f"ConfigMap {name} holds someone else's data; delete it, or rename the route"
                raise Blocked(Failure("ConfigMapConflict", message)) from None
            written = await self._replace(resource, text, existing)
        self.config_maps.put(written)
        metrics.WRITES.labels("configmap").inc()
        version = written["metadata"]["resourceVersion"]
        return version, existing is None or existing["metadata"]["resourceVersion"] != version

    async def _replace(self, resource: Object, text: str, existing: Object | None) -> Object:
        namespace, route = Key.of(resource)
        path = CONFIG_MAPS.path(namespace, config_map_name(route))
        try:
            if existing and existing.get("immutable"):
                await self._api.call("DELETE", path)
            elif existing:
                return await self._api.call("PUT", path, config_map(resource, text, existing))
            return await self._api.call("POST", CONFIG_MAPS.path(namespace), config_map(resource, text, None))
        except ApiError as error:
            # Such as a quota or a policy.
            if error.status in (400, 403, 422):
                raise Blocked(Failure("ConfigMapRefused", str(error))) from None
            raise

    async def _nudge(self, pod: Key, annotations: dict[str, str]) -> None:
        """The kubelet refreshes a mounted ConfigMap about once a minute, but at once when the pod changes."""
        patch = {"metadata": {"annotations": annotations}}
        try:
            async with self._pod_slots:
                patched = await self._api.call("PATCH", PODS.path(*pod), patch, MERGE_PATCH)
        except ApiError as error:
            if error.status != 404:
                raise
        else:
            metrics.WRITES.labels("pod").inc()
            # The pod may have gone, or lost its label, while the answer was on its way.
            if pod in self.pods.values and ROUTE_LABEL in patched["metadata"].get("labels", {}):
                self.pods.put(patched)

    async def _report(
        self, resource: Object, outcome: Rendered | Failure, pods: list[Pod], wrote: bool = False
    ) -> None:
        key, old = Key.of(resource), resource.get("status", {})
        new = next_status(resource, outcome, pods, _now())
        if new != old:
            # The UID keeps this status off a newer route of the same name.
            patch = {"metadata": {"uid": resource["metadata"]["uid"]}, "status": new}
            patched = await self._api.call("PATCH", f"{ROUTES.path(*key)}/status", patch, MERGE_PATCH)
            metrics.WRITES.labels("status").inc()
            if key in self.routes.values:
                self.routes.put(patched)
        for event in events(old, new, wrote_config_map=wrote):
            await self._post(resource, event)

    async def _post(self, resource: Object, event: Event) -> None:
        namespace, name = Key.of(resource)
        log.info("%s/%s: %s", namespace, name, event.message)
        subject = {"namespace": namespace, "name": name, "uid": resource["metadata"]["uid"]}
        body = {
            "metadata": {"generateName": f"{name}-"},
            "involvedObject": {"apiVersion": API_VERSION, "kind": KIND, **subject},
            "source": {"component": "advisor-operator"},
            "firstTimestamp": _now(),
            "lastTimestamp": _now(),
            "count": 1,
            **event._asdict(),
        }
        try:
            await self._api.call("POST", EVENTS.path(namespace), body)
            metrics.WRITES.labels("event").inc()
        except ApiError as error:
            log.warning("could not post an Event for %s/%s: %s", namespace, name, error)
