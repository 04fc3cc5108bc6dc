"""The admission of a route: it must work, and its author must be allowed to read its Secrets."""

import asyncio
from collections.abc import Mapping
from typing import Any

from advisor_operator.admission.inject import fixed_at_start
from advisor_operator.admission.pods import require_served
from advisor_operator.resources.base import Refused
from advisor_operator.resources.names import Key, Object
from advisor_operator.resources.render import render
from advisor_operator.resources.route import Route, in_route_words, parse_route
from advisor_operator.runtime.api import ACCESS_REVIEWS, Api
from advisor_operator.runtime.embedding import Cluster


async def admit_route(cluster: Cluster, resource: Object, old: Object, user: Mapping[str, Any]) -> list[str]:
    """Returns warnings."""
    if namespace := Key.of(resource).namespace:
        require_served(cluster, namespace)
    route = parse_route(resource)
    render(route)
    # Any edit could point an old Secret at a new URL, so all are checked every time.
    fields = {secret.name: field for field, secret in reversed(route.spec.secrets().items())}
    allowed = await asyncio.gather(*(_may_read(cluster.api, user, namespace, name) for name in fields))
    denied = [
        f"{field} names Secret {name}"
        for (name, field), ok in zip(fields.items(), allowed, strict=True)
        if not ok
    ]
    if denied:
        raise Refused(
            f"{' and '.join(denied)}, which {user.get('username')} may not read"
            f"{'' if namespace else ' in every namespace'}; a route sends its Secrets to its URLs, so its "
            "author needs `get` on each"
        )
    return _warnings(route, old)


async def _may_read(api: Api, user: Mapping[str, Any], namespace: str, secret: str) -> bool:
    """No namespace asks about them all."""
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
    review = await api.call("POST", ACCESS_REVIEWS.path(), {"spec": spec})
    return bool(review["status"]["allowed"])


def _warnings(route: Route, old: Object) -> list[str]:
    warnings = [in_route_words(warning) for warning in route.spec.warnings()]
    warnings += [
        f"{field}.baseURL is not https, so its key travels unencrypted"
        for field, endpoint in route.spec.endpoints().items()
        if endpoint.api_key_secret_ref and (endpoint.base_url or "").lower().startswith("http:")
    ]
    # An earlier CRD wrote this default into every route.
    was = old.get("spec", {})
    if route.spec.auto and was.get("gateTrigger", "auto") != "auto" and route.spec.budget_scope == "session":
        warnings.append(
            "budgetScope is still session; remove it to give each task its own reviews, as auto does"
        )
    if old.get("status", {}).get("pods"):
        try:
            changed = fixed_at_start(parse_route(old)) != fixed_at_start(route)
        except Refused:
            changed = True
        if changed:
            warnings.append(
                "running agents cannot follow a new protocol or executor auth, and may fail; "
                "replace the pods in status.podsToReplace"
            )
    return warnings
