"""What a route's status should say, and the Events that a change of status deserves."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from advisor_gate.telemetry.tally import Tally
from advisor_operator.admission.inject import fixed_at_start
from advisor_operator.controller.ledger import Ledger
from advisor_operator.controller.pods import Pod
from advisor_operator.controller.verdicts import REVIEWED, timestamp
from advisor_operator.resources.names import SIDECAR_IMAGE, STARTED_WITH, Key, Object, config_map_name
from advisor_operator.resources.route import Route

MAX_LISTED_PODS = 20
MAX_MESSAGE = 1000
# For this long, a running pod's failure counts against the route though other pods succeed.
RECENT_SECONDS = 600
# Nothing that a watch reports ends these, so kopf retries the route.
BLOCKED = ("ConfigMapConflict", "ConfigMapRefused")


class Condition(NamedTuple):
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str


class Event(NamedTuple):
    type: Literal["Normal", "Warning"]
    reason: str
    message: str


def rendered(route: Route) -> Condition:
    return Condition("True", "Rendered", f"ConfigMap {config_map_name(route.name)} holds this spec")


def _stale(route: Route, pods: list[Pod], image: str) -> Iterator[tuple[Key, str]]:
    """Each pod that a reload cannot bring up to date, with the reason."""
    secrets, fixed = route.spec.secrets().values(), fixed_at_start(route)
    for pod in pods:
        entries = pod.annotations.get(STARTED_WITH, "").split(",")
        started_with = dict(entry.partition("=")[::2] for entry in entries).get(route.name)
        missing = next((secret for secret in secrets if (secret.name, secret.key) not in pod.secrets), None)
        if not pod.has_sidecar or started_with is None:
            yield pod.key, "it is not gated: it was created without this route's sidecar"
        elif missing:
            yield (
                pod.key,
                f"it lacks key {missing.key} of Secret {missing.name}, so keeps its last good config",
            )
        # The annotation, since another webhook may point the container at a mirror.
        elif pod.annotations.get(SIDECAR_IMAGE) != image:
            yield pod.key, f"its sidecar is from another release than {image}"
        elif started_with != fixed:
            yield pod.key, "it started with another protocol or executor auth"


def pods_current(key: Key, route: Route, pods: list[Pod], image: str) -> tuple[Condition, Object]:
    stale = sorted(_stale(route, pods, image))
    listed = [
        {"name": pod.name if key.namespace else str(pod), "reason": reason}
        for pod, reason in stale[:MAX_LISTED_PODS]
    ]
    condition = Condition("True", "PodsCurrent", "every pod can follow this spec")
    if stale:
        more = f" and {len(stale) - len(listed)} more" if len(stale) > len(listed) else ""
        message = f"replace {', '.join(pod['name'] for pod in listed)}{more}; status.podsToReplace says why"
        condition = Condition("False", "PodsNeedReplacing", message)
    return condition, {"stalePods": len(stale), "podsToReplace": listed}


def reviewing(
    pods: list[Pod],
    ledger: Ledger,
    polled: Mapping[str, Tally | None],
    failed_mounts: Mapping[str, str],
    now: float,
) -> Condition:
    """`pods` are those that have not finished. `polled` has None for one that did not answer."""
    pods = sorted((pod for pod in pods if not pod.leaving), key=lambda pod: pod.key)
    for pod in pods:
        if not pod.has_sidecar:
            return Condition(
                "False", "NotGated", f"pod {pod.key} was created without the sidecar; replace it"
            )
        if pod.trouble:
            return Condition("False", "SidecarDown", f"pod {pod.key}: {pod.trouble}")
        if pod.unstarted and "secret" in (cause := failed_mounts.get(pod.uid, "")):
            return Condition("False", "SecretMissing", f"pod {pod.key} cannot start: {cause}")
    for news in sorted(ledger.news, reverse=True):
        if news.reason != REVIEWED and news.time > timestamp(now - RECENT_SECONDS):
            return Condition("False", news.reason, news.message)
    last = ledger.status["lastReport"]
    if last and last["reason"] != REVIEWED:
        return Condition("False", last["reason"], last["message"])
    for pod in pods:
        if pod.uid in polled and polled[pod.uid] is None:
            message = f"pod {pod.key} does not answer the operator; let it reach the sidecar's metrics port"
            return Condition("Unknown", "PodUnreachable", message)
    if last:
        return Condition("True", REVIEWED, "the latest review succeeded")
    for pod in pods:
        tally = polled.get(pod.uid)
        if pod.tally_url and not (tally and any(model.outcomes for model in tally.models.values())):
            return Condition("Unknown", "NoRequests", f"pod {pod.key}: no call from its agent so far")
    return Condition("Unknown", "NoReviews", "no pod has reported a review yet")


def next_status(resource: Object, fields: Object, conditions: Mapping[str, Condition], now: float) -> Object:
    """What is not given stays: after a failure, it still describes the last good config."""
    generation, old = resource["metadata"]["generation"], resource.get("status", {})
    merged = conditions_of(old)
    for type_, (status, reason, message) in conditions.items():
        before = merged.get(type_, {})
        flipped = before.get("status") != status
        merged[type_] = {
            "type": type_,
            "status": status,
            "reason": reason,
            "message": message[:MAX_MESSAGE],
            "observedGeneration": generation,
            "lastTransitionTime": f"{timestamp(now)[:19]}Z" if flipped else before["lastTransitionTime"],
        }
    new = old | fields | {"observedGeneration": generation, "conditions": list(merged.values())}
    return {name: value for name, value in new.items() if value not in (None, {})}


def merge_patch(old: Object, new: Object) -> Object:
    patch: Object = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        if value != old.get(name):
            both_maps = isinstance(value, dict) and isinstance(old.get(name), dict)
            patch[name] = merge_patch(old[name], value) if both_maps else value
    return patch


def events(old: Object, new: Object, *, wrote_config_map: bool) -> list[Event]:
    before, after = conditions_of(old), conditions_of(new)
    found = []
    if wrote_config_map:
        name, generation = new["configMap"], new["observedGeneration"]
        if "configHash" in old and old["configHash"] == new["configHash"]:
            found.append(
                Event("Warning", "Repaired", f"restored ConfigMap {name}, which was changed or deleted")
            )
        else:
            found.append(Event("Normal", "Rendered", f"wrote generation {generation} to ConfigMap {name}"))
    for type_, condition in after.items():
        was = before.get(type_, {})
        news = any(was.get(key) != condition[key] for key in ("reason", "observedGeneration"))
        if condition["status"] == "False" and news:
            found.append(Event("Warning", condition["reason"], condition["message"]))
    return found


def generation_done(resource: Mapping[str, Any]) -> int | None:
    ready = conditions_of(resource.get("status") or {}).get("Ready", {})
    return None if ready.get("reason") in BLOCKED else ready.get("observedGeneration")


def conditions_of(status: Object) -> dict[str, Object]:
    return {condition["type"]: condition for condition in status.get("conditions", [])}
