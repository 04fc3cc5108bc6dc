"""The two admission webhooks. They read routes from the API server, so a pod may follow its route at once."""

import asyncio
import base64
import json
import time
from collections.abc import Awaitable, Callable
from functools import partial

import jsonpatch
from aiohttp import web

from advisor_operator import metrics
from advisor_operator.api import ACCESS_REVIEWS, ROUTES, Api, ApiError
from advisor_operator.inject import fixed_at_start, inject
from advisor_operator.names import ROUTE_LABEL, Object
from advisor_operator.options import SidecarSettings, checked_routes_of
from advisor_operator.render import render
from advisor_operator.route import Refused, Route, parse_route

# A review carries the old object and the new, and the API server takes 3 MiB of each.
MAX_REVIEW_BYTES = 8 * 2**20


class Admission:
    def __init__(self, api: Api, settings: SidecarSettings, namespaces: tuple[str, ...]) -> None:
        self._api, self._settings, self._namespaces = api, settings, namespaces
        self.draining = False

    def application(self) -> web.Application:
        app = web.Application(client_max_size=MAX_REVIEW_BYTES)
        app.router.add_post("/pods", partial(self._answer, "pod", self._review_pod))
        app.router.add_post("/routes", partial(self._answer, "route", self._review_route))
        return app

    async def _answer(
        self, resource: str, review: Callable[[Object], Awaitable[Object]], http: web.Request
    ) -> web.Response:
        started = time.perf_counter()
        try:
            request = (await http.json())["request"]
            uid, namespace = request["uid"], request["namespace"]
        except (ValueError, KeyError, TypeError):
            raise web.HTTPBadRequest(text="expected an AdmissionReview") from None
        try:
            if self._namespaces and namespace not in self._namespaces:
                raise Refused(f"namespace {namespace} is not served; add it to the chart's watchNamespaces")
            result, response = "allowed", {"allowed": True, **await review(request)}
        except Refused as error:
            result, response = "refused", {"allowed": False, "status": {"code": 400, "message": str(error)}}
        except ApiError as error:
            status = {
                "code": 503,
                "message": f"the operator could not ask the API server; try again: {error}",
            }
            result, response = "error", {"allowed": False, "status": status}
        metrics.ADMISSIONS.labels(resource, result).observe(time.perf_counter() - started)
        answer = web.json_response(
            {
                "apiVersion": "admission.k8s.io/v1",
                "kind": "AdmissionReview",
                "response": {"uid": uid, **response},
            }
        )
        if self.draining:
            answer.force_close()
        return answer

    async def _review_pod(self, request: Object) -> Object:
        pod = request["object"]
        if ROUTE_LABEL not in pod["metadata"].get("labels", {}):
            return {}
        if request["operation"] == "UPDATE":
            # The chart sends an update here only when it changes which routes the pod names.
            raise Refused(
                f"a pod cannot gain a sidecar or a route after it is created; put {ROUTE_LABEL} in its "
                "manifest, or in its workload's pod template, and create it again"
            )
        routes = await asyncio.gather(
            *(self._route(request["namespace"], name) for name in checked_routes_of(pod))
        )
        injection = inject(pod, routes, self._settings)
        response: Object = {"warnings": injection.warnings}
        if patch := jsonpatch.make_patch(pod, injection.pod).patch:
            response |= {
                "patchType": "JSONPatch",
                "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
            }
        return response

    async def _route(self, namespace: str, name: str) -> Route:
        resource = await self._api.find(ROUTES.path(namespace, name))
        if resource is None or "deletionTimestamp" in resource["metadata"]:
            raise Refused(
                f"there is no AdvisorRoute {name} in namespace {namespace}; apply it, or correct the name"
            )
        try:
            return parse_route(resource)
        except Refused as error:
            raise Refused(f"AdvisorRoute {name} is invalid; correct it first: {error}") from None

    async def _review_route(self, request: Object) -> Object:
        route = parse_route(request["object"])
        render(route)
        # Any edit could point an old Secret at a new URL, so all are checked every time.
        fields = {secret.name: field for field, secret in reversed(route.spec.secrets().items())}
        user = request["userInfo"]
        allowed = await asyncio.gather(*(self._may_read(user, request["namespace"], name) for name in fields))
        denied = [
            f"{field} names Secret {name}"
            for (name, field), ok in zip(fields.items(), allowed, strict=True)
            if not ok
        ]
        if denied:
            raise Refused(
                f"{' and '.join(denied)}, which {user.get('username')} may not read; a route sends its "
                "Secrets to its URLs, so its author needs `get` on each"
            )
        return {"warnings": _route_warnings(route, request.get("oldObject"))}

    async def _may_read(self, user: Object, namespace: str, secret: str) -> bool:
        spec = {
            "user": user.get("username"),
            "uid": user.get("uid"),
            "groups": user.get("groups"),
            "extra": user.get("extra"),
            "resourceAttributes": {
                "verb": "get",
                "version": "v1",
                "resource": "secrets",
                "namespace": namespace,
                "name": secret,
            },
        }
        review = await self._api.call("POST", ACCESS_REVIEWS.path(), {"spec": spec})
        return bool(review["status"]["allowed"])


def _route_warnings(route: Route, old: Object | None) -> list[str]:
    warnings = [
        f"{field}.baseURL is not https, so its key travels unencrypted"
        for field, endpoint in route.spec.endpoints().items()
        if endpoint.api_key_secret_ref and (endpoint.base_url or "").lower().startswith("http:")
    ]
    if old and old.get("status", {}).get("pods"):
        try:
            changed = fixed_at_start(parse_route(old)) != fixed_at_start(route)
        except Refused:
            changed = True
        if changed:
            warnings.append(
                "running agents cannot follow a new model name, executor kind or executor auth, and may go "
                "unreviewed; replace the pods in status.podsToReplace"
            )
    return warnings
