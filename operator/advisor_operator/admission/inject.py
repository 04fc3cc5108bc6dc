"""A pod with the gate added. A pod that would get round the gate, or reach its keys, is refused."""

import copy
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from advisor_operator.admission import environment, identity, sidecar
from advisor_operator.admission.options import (
    CONTAINERS,
    METRICS_PORT,
    PORT,
    PodOptions,
    SidecarSettings,
    misspelt,
    opts_out,
    pod_options,
)
from advisor_operator.resources.base import Refused
from advisor_operator.resources.names import (
    INJECT,
    INJECTED,
    OUTCOME,
    OUTCOME_REASON,
    ROUTE_LABEL,
    SIDECAR,
    SIDECAR_IMAGE,
    STARTED_WITH,
    Object,
    counted_annotation,
)
from advisor_operator.resources.route import Route

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
# For the gate to record a review that took all of its time, and to stop.
WIND_DOWN_SECONDS = 10
SHARED_NAMESPACES = {
    "hostNetwork": "every process on the node could spend the gate's keys",
    "hostPID": "the agent could read the gate's keys",
    "shareProcessNamespace": "the agent could read the gate's keys",
}


@dataclass(frozen=True)
class Surroundings:
    """What else in the pod's namespace bears on it."""

    limit_ranges: Sequence[Object] = ()
    # The data of those that its `envFrom` names.
    config_maps: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Injection:
    pod: Object
    warnings: list[str]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def fixed_at_start(route: Route) -> str:
    """A digest of the settings that the agent's environment depends on, which no reload changes."""
    return _digest([route.agent_kind, route.gate_holds_key])


def inject(pod: Object, routes: list[Route], settings: SidecarSettings, around: Surroundings) -> Injection:
    """`routes` are those that the pod names, the label's first."""
    pod = copy.deepcopy(pod)
    spec, annotations = pod["spec"], pod["metadata"].setdefault("annotations", {})
    options = pod_options(annotations, settings, around.limit_ranges)
    others = [c for c in spec.get("initContainers", []) if c["name"] != SIDECAR] + spec.get("containers", [])
    _check_routes(routes)
    _check_isolation(spec, others)
    _check_ports(others, options)

    warnings = misspelt(annotations) + _key_warnings(spec, others, routes)
    warnings += [
        f"the state of AdvisorRoute {route.name} is not used; the pod follows that of {routes[0].name}"
        for route in routes[1:]
        if route.spec.state not in (None, routes[0].spec.state)
    ]
    if opts_out(pod):
        warnings.append(f'{INJECT}: "false" has no effect beside the pod\'s own label {ROUTE_LABEL}')
    agents, variables = _agents(spec, others, options), []
    if options.inject_env:
        wanted = environment.wanted_by(routes, options.port)
        for agent in agents:
            warnings += environment.point_at_gate(agent, wanted, routes)
        variables += environment.check_env_from(agents, wanted, around.config_maps)
    uses_identity = any(route.uses_cloud_identity for route in routes)
    if options.use_proxy and agents:
        variables += environment.proxy_of(agents[0]) + (identity.PAST_THE_PROXY if uses_identity else [])
    _add_sidecar(pod, routes, sidecar.container(routes, options, settings, variables, pod), settings)
    if uses_identity:
        identity.share([*agents, *others], next(c for c in spec["initContainers"] if c["name"] == SIDECAR))
    _leave_time_to_finish(spec, routes, settings)
    # A copy of a pod has yet to earn its verdict.
    for name in (OUTCOME, OUTCOME_REASON, *(counted_annotation(route.name) for route in routes)):
        annotations.pop(name, None)
    return Injection(pod, warnings)


def _leave_time_to_finish(spec: Object, routes: list[Route], settings: SidecarSettings) -> None:
    """A Job's agent exits as its review begins, and the sidecar then has only the pod's grace period."""
    needed = [route.spec.judge_timeout_ms // 1000 + WIND_DOWN_SECONDS for route in routes if route.shadows]
    needed += [WIND_DOWN_SECONDS] if settings.console else []
    if needed and spec.get("restartPolicy", "Always") != "Always":
        spec["terminationGracePeriodSeconds"] = max(spec.get("terminationGracePeriodSeconds", 30), *needed)


def _add_sidecar(pod: Object, routes: list[Route], container: Object, settings: SidecarSettings) -> None:
    spec, annotations = pod["spec"], pod["metadata"]["annotations"]
    volumes = list(sidecar.volumes(routes, settings).values())
    annotations[SIDECAR_IMAGE] = settings.image
    # The sidecar's emptyDir is no reason to keep a node.
    evictable = filter(None, [*annotations.get(SAFE_TO_EVICT, "").split(","), sidecar.STATE_VOLUME])
    annotations[SAFE_TO_EVICT] = ",".join(dict.fromkeys(evictable))
    annotations[STARTED_WITH] = ",".join(f"{route.name}={fixed_at_start(route)}" for route in routes)
    init = spec.get("initContainers", [])
    digest = _digest([container, volumes])
    # On a second pass, what other webhooks did to the sidecar stays. In a copy of an old pod, it is replaced.
    if annotations.get(INJECTED) == digest and any(c["name"] == SIDECAR for c in init):
        return
    annotations[INJECTED] = digest
    spec["initContainers"] = [container, *(c for c in init if c["name"] != SIDECAR)]
    spec["volumes"] = [
        v for v in spec.get("volumes", []) if not sidecar.is_sidecar_volume(v["name"])
    ] + volumes
    for secret in settings.image_pull_secrets:
        if secret not in spec.setdefault("imagePullSecrets", []):
            spec["imagePullSecrets"].append(secret)


def _check_routes(routes: list[Route]) -> None:
    served: dict[str, str] = {}
    for route in routes:
        if (first := served.setdefault(route.model, route.name)) != route.name:
            raise Refused(
                f"AdvisorRoutes {first} and {route.name} both serve the model {route.model}; "
                "use only one of them, or change its spec.model"
            )


def _check_isolation(spec: Object, containers: list[Object]) -> None:
    for name, harm in SHARED_NAMESPACES.items():
        if spec.get(name):
            raise Refused(f"with spec.{name}, {harm}; remove it")
    for container in containers:
        if container["name"] == SIDECAR:
            raise Refused(f"the container name {SIDECAR} is the sidecar's; rename yours")
        for mount in container.get("volumeMounts", []):
            if sidecar.is_sidecar_volume(mount["name"]):
                raise Refused(
                    f"container {container['name']} mounts {mount['name']}, which is for the sidecar alone; "
                    "remove the mount, or rename your volume"
                )


def _check_ports(containers: list[Object], options: PodOptions) -> None:
    ours = {options.port: PORT, options.metrics_port: METRICS_PORT}
    for container in containers:
        for port in container.get("ports", []):
            number = port.get("containerPort")
            if number in ours and port.get("protocol", "TCP") == "TCP":
                raise Refused(
                    f"container {container['name']} uses port {number}, which the sidecar needs; "
                    f"move the sidecar with the annotation {ours[number]}"
                )


def _key_warnings(spec: Object, containers: list[Object], routes: list[Route]) -> list[str]:
    """The pod's author may hand the agent any Secret, but the advisor's is seldom meant."""
    keys = {
        (secret.name, secret.key)
        for route in routes
        for advisor in route.spec.advisor.endpoints()
        if (secret := advisor.api_key_secret_ref)
    }
    mounted = {v["name"]: v["secret"].get("secretName") for v in spec.get("volumes", []) if "secret" in v}
    warnings = []
    for container in containers:
        whole = [source.get("secretRef", {}).get("name") for source in container.get("envFrom", [])]
        whole += [mounted.get(mount["name"]) for mount in container.get("volumeMounts", [])]
        single = [entry.get("valueFrom", {}).get("secretKeyRef", {}) for entry in container.get("env", [])]
        warnings += [
            f"container {container['name']} reads Secret {name}, which holds the advisor's key"
            for name, key in sorted(keys)
            if name in whole or any((ref.get("name"), ref.get("key")) == (name, key) for ref in single)
        ]
    return warnings


def _agents(spec: Object, containers: list[Object], options: PodOptions) -> list[Object]:
    if options.containers is None:
        return list(spec.get("containers", []))
    by_name = {container["name"]: container for container in containers}
    for name in options.containers:
        if name not in by_name:
            raise Refused(
                f"annotation {CONTAINERS}: there is no container {name!r}; choose from {', '.join(by_name)}"
            )
    return [by_name[name] for name in options.containers]
