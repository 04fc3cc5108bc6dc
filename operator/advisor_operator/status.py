"""What a route's status should say, and the Events that a change of status deserves."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from advisor_operator.inject import fixed_at_start
from advisor_operator.names import GROUP, SIDECAR, STARTED_WITH, Object, config_map_name
from advisor_operator.options import routes_of
from advisor_operator.route import Route
from advisor_operator.sidecar import mounted_secrets

MAX_LISTED_PODS = 20
MAX_MESSAGE = 1000


@dataclass(frozen=True)
class Pod:
    """The little that the operator remembers of a labelled pod."""

    name: str
    routes: list[str]
    annotations: dict[str, str]
    secrets: set[tuple[str, str]]
    has_sidecar: bool
    finished: bool

    @classmethod
    def of(cls, pod: Object) -> Self:
        annotations = pod["metadata"].get("annotations", {})
        return cls(
            name=pod["metadata"]["name"],
            routes=routes_of(pod),
            annotations={name: value for name, value in annotations.items() if f"{GROUP}/" in name},
            secrets=mounted_secrets(pod),
            has_sidecar=any(c["name"] == SIDECAR for c in pod["spec"].get("initContainers", [])),
            finished=pod.get("status", {}).get("phase") in ("Succeeded", "Failed"),
        )


def _stale(route: Route, pods: list[Pod]) -> Iterator[tuple[str, str]]:
    """Each pod that a reload cannot bring up to date, with the reason."""
    secrets, fixed = route.spec.secrets().values(), fixed_at_start(route)
    for pod in pods:
        entries = pod.annotations.get(STARTED_WITH, "").split(",")
        started_with = dict(entry.partition("=")[::2] for entry in entries).get(route.name)
        missing = next((secret for secret in secrets if (secret.name, secret.key) not in pod.secrets), None)
        if not pod.has_sidecar or started_with is None:
            yield pod.name, "it is not gated: it was created without this route's sidecar"
        elif missing:
            yield (
                pod.name,
                f"it lacks key {missing.key} of Secret {missing.name}, so keeps its last good config",
            )
        elif started_with != fixed:
            yield pod.name, "it started with another model name, executor kind or executor auth"


class Rendered(NamedTuple):
    route: Route
    text: str


class Failure(NamedTuple):
    reason: Literal["InvalidSpec", "ConfigMapConflict", "ConfigMapRefused"]
    message: str


class Event(NamedTuple):
    type: Literal["Normal", "Warning"]
    reason: str
    message: str


def next_status(resource: Object, outcome: Rendered | Failure, pods: list[Pod], now: str) -> Object:
    generation, old = resource["metadata"]["generation"], resource.get("status", {})
    conditions = _conditions(old)

    def set_condition(type_: str, holds: bool, reason: str, message: str) -> None:
        before = conditions.get(type_, {})
        conditions[type_] = {
            "type": type_,
            "status": str(holds),
            "reason": reason,
            "message": message[:MAX_MESSAGE],
            "observedGeneration": generation,
            "lastTransitionTime": before["lastTransitionTime"] if before.get("status") == str(holds) else now,
        }

    status: Object = old | {"observedGeneration": generation, "pods": len(pods)}
    if isinstance(outcome, Failure):
        # The rest still describes the last good config, which pods go on using.
        set_condition("Ready", False, *outcome)
        return status | {"conditions": list(conditions.values())}

    route, text = outcome
    name = config_map_name(route.name)
    set_condition("Ready", True, "Rendered", f"ConfigMap {name} holds this spec")
    stale = sorted(_stale(route, pods))
    listed = stale[:MAX_LISTED_PODS]
    if stale:
        more = f" and {len(stale) - len(listed)} more" if stale != listed else ""
        message = f"replace {', '.join(pod for pod, _ in listed)}{more}; status.podsToReplace says why"
        set_condition("PodsCurrent", False, "PodsNeedReplacing", message)
    else:
        set_condition("PodsCurrent", True, "PodsCurrent", "every pod can follow this spec")
    return status | {
        "model": route.model,
        "configMap": name,
        "configHash": hashlib.sha256(text.encode()).hexdigest(),
        "stalePods": len(stale),
        "podsToReplace": [{"name": pod, "reason": reason} for pod, reason in listed],
        "conditions": list(conditions.values()),
    }


def events(old: Object, new: Object, *, wrote_config_map: bool) -> list[Event]:
    before, after = _conditions(old), _conditions(new)
    found = []
    if wrote_config_map:
        name, generation = new["configMap"], new["observedGeneration"]
        if old.get("configHash") == new["configHash"]:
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


def is_ready(resource: Object) -> bool:
    return _conditions(resource.get("status", {})).get("Ready", {}).get("status") == "True"


def _conditions(status: Object) -> dict[str, Object]:
    return {condition["type"]: condition for condition in status.get("conditions", [])}
