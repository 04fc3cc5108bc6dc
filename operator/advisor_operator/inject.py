"""A pod with the gate added. A pod that would get round the gate, or reach its keys, is refused."""

import copy
import hashlib
import json
from dataclasses import dataclass

from advisor_gate.config.agent_env import agent_environment
from advisor_operator import sidecar
from advisor_operator.names import INJECTED, SIDECAR, STARTED_WITH, Object
from advisor_operator.options import (
    CONTAINERS,
    INJECT_ENV,
    METRICS_PORT,
    PORT,
    PodOptions,
    SidecarSettings,
    misspelt,
    pod_options,
)
from advisor_operator.route import Refused, Route

BASE_URLS = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE")
MODELS = ("ANTHROPIC_MODEL", "OPENAI_MODEL")
# Each of these makes Claude Code ignore ANTHROPIC_BASE_URL.
OTHER_BACKENDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
SHARED_NAMESPACES = {
    "hostNetwork": "every process on the node could spend the gate's keys",
    "hostPID": "the agent could read the gate's keys",
    "shareProcessNamespace": "the agent could read the gate's keys",
}


@dataclass(frozen=True)
class Injection:
    pod: Object
    warnings: list[str]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def fixed_at_start(route: Route) -> str:
    """A digest of the settings that the agent's environment depends on, which no reload changes."""
    return _digest([route.model, route.spec.executor.kind, route.gate_holds_key])


def inject(pod: Object, routes: list[Route], settings: SidecarSettings) -> Injection:
    """`routes` are those that the pod names, the label's first."""
    pod = copy.deepcopy(pod)
    spec, annotations = pod["spec"], pod["metadata"].setdefault("annotations", {})
    options = pod_options(annotations, settings)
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
    if options.inject_env:
        for agent in _agents(spec, others, options):
            warnings += _point_at_gate(agent, routes, options)
    _add_sidecar(pod, routes, options, settings)
    return Injection(pod, warnings)


def _add_sidecar(pod: Object, routes: list[Route], options: PodOptions, settings: SidecarSettings) -> None:
    spec, annotations = pod["spec"], pod["metadata"]["annotations"]
    container, volumes = sidecar.container(routes, options, settings), list(sidecar.volumes(routes).values())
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
    for field, harm in SHARED_NAMESPACES.items():
        if spec.get(field):
            raise Refused(f"with spec.{field}, {harm}; remove it")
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


def _literal(text: str) -> str:
    """The kubelet would expand $(NAME) in a value."""
    return text.replace("$", "$$")


def _point_at_gate(container: Object, routes: list[Route], options: PodOptions) -> list[str]:
    """Add the agent environment, keeping the container's own values. Returns warnings."""
    wanted: dict[str, str] = {}
    for route in routes:
        executor = route.spec.executor
        environment = agent_environment(
            url=f"http://127.0.0.1:{options.port}",
            model=route.model,
            executor_model=executor.model,
            kind=executor.kind,
            gate_holds_key=route.gate_holds_key,
            policy=route.spec,
        )
        # The first route of each protocol family speaks for it.
        if not wanted.keys() & environment.keys():
            wanted |= {name: _literal(value) for name, value in environment.items()}

    own = {entry["name"]: entry for entry in container.get("env", [])}
    gated_models = [_literal(route.model) for route in routes]
    warnings = []
    for name, entry in own.items():
        value = None if "valueFrom" in entry else entry.get("value", "")
        if name in wanted:
            address = (value or "").rstrip("/").replace("//localhost:", "//127.0.0.1:")
            bypass = name in BASE_URLS and address != wanted[name]
        else:
            bypass = (
                name in OTHER_BACKENDS and "ANTHROPIC_BASE_URL" in wanted and value not in ("", "0", "false")
            )
        if bypass:
            raise Refused(
                f"container {container['name']} sets {name}, so its agent would bypass the gate; remove it "
                "and put the upstream in the route's spec.executor.baseURL, or, if that is meant, use the "
                f'annotation {CONTAINERS} or {INJECT_ENV}: "false"'
            )
        if name in MODELS and name in wanted and value not in gated_models:
            warnings.append(
                f"container {container['name']} sets its own {name}; only requests for "
                f"{' or '.join(route.model for route in routes)} are reviewed"
            )
    # Ours come first, so that the container's own values can refer to them.
    added = [{"name": name, "value": value} for name, value in wanted.items() if name not in own]
    container["env"] = added + container.get("env", [])
    return warnings
