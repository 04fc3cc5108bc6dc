"""The agent's environment: pointing it at the gate, and finding what would take it elsewhere."""

import json
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from advisor_gate.config.agent_env import agent_environment
from advisor_gate.config.resolve import PUBLIC_URLS
from advisor_operator.admission import guard
from advisor_operator.admission.options import CONTAINERS, INJECT_ENV
from advisor_operator.resources.base import Refused
from advisor_operator.resources.names import Object
from advisor_operator.resources.route import Route

BASE_URLS = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE")
MODELS = ("ANTHROPIC_MODEL", "OPENAI_MODEL")
# Each of these makes Claude Code ignore ANTHROPIC_BASE_URL.
OTHER_BACKENDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
OFF = ["", "0", "false"]
NO_PROXY = ("NO_PROXY", "no_proxy")
PROXY = ("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", *NO_PROXY)
LOOPBACK = ("127.0.0.1", "localhost")
# Where a container's own NO_PROXY goes when it is a reference, which nothing can be added to.
OWN = "ADVISOR_GATE_OWN_"


class Wanted(NamedTuple):
    value: str
    route: Route


def literal(text: str) -> str:
    """The kubelet would expand $(NAME) in a value."""
    return text.replace("$", "$$")


def wanted_by(routes: list[Route], port: int) -> dict[str, Wanted]:
    wanted: dict[str, Wanted] = {}
    for route in routes:
        executor = route.spec.executor
        environment = agent_environment(
            url=f"http://127.0.0.1:{port}",
            model=route.model,
            executor_model=executor.model,
            kind=route.agent_kind,
            gate_holds_key=route.gate_holds_key,
            policy=route.spec,
            translated=route.agent_kind != executor.kind,
            on_a_cloud=executor.platform is not None,
        )
        # The first route of each protocol family speaks for it.
        if not wanted.keys() & environment.keys():
            wanted |= {name: Wanted(literal(value), route) for name, value in environment.items()}
    return wanted


def _harmless(wanted: Mapping[str, Wanted]) -> dict[str, list[str]]:
    """The variables that decide where requests go, each with the values that lead to the gate."""
    backends = OTHER_BACKENDS if "ANTHROPIC_BASE_URL" in wanted else ()
    return {name: [wanted[name].value] for name in BASE_URLS if name in wanted} | dict.fromkeys(backends, OFF)


def point_at_gate(container: Object, wanted: Mapping[str, Wanted], routes: list[Route]) -> list[str]:
    """Add the agent environment, keeping the container's own values. Returns warnings."""
    own = {entry["name"]: entry for entry in container.get("env", [])}
    harmless, gated_models = _harmless(wanted), [literal(route.model) for route in routes]
    warnings = []
    for name, entry in own.items():
        value = None if "valueFrom" in entry else entry.get("value", "")
        if name in harmless and (value is None or guard.plain(value) not in harmless[name]):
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
    added = [{"name": name, "value": value} for name, (value, _) in wanted.items() if name not in own]
    container["env"] = added + container.get("env", [])
    _exempt_loopback(container)
    return warnings


def _exempt_loopback(container: Object) -> None:
    """Always, since a proxy may be named in a Secret or in the image, where we cannot look."""
    env: list[Object] = []
    for entry in container["env"]:
        name = entry["name"]
        if name in NO_PROXY and "valueFrom" in entry:
            env += [entry | {"name": OWN + name}, {"name": name, "value": _with_loopback(f"$({OWN}{name})")}]
        elif name in NO_PROXY:
            env.append({"name": name, "value": _with_loopback(entry.get("value", ""))})
        else:
            env.append(entry)
    own = {entry["name"]: entry["value"] for entry in env if entry["name"] in NO_PROXY}
    # The kubelet fills these from envFrom. One that it cannot fill stays as it is, and matches no host.
    inherited = [f"$({name})" for name in NO_PROXY if name not in own and any(_sources(container, name))]
    value = _with_loopback(",".join([*own.values(), *inherited]))
    container["env"] = env + [{"name": name, "value": value} for name in NO_PROXY if name not in own]


def _with_loopback(hosts: str) -> str:
    listed = [host.strip() for host in hosts.split(",")]
    if listed == ["*"]:
        return hosts
    return ",".join(filter(None, [hosts, *(host for host in LOOPBACK if host not in listed)]))


class _Source(NamedTuple):
    kind: str
    name: str
    key: str

    def reference(self, variable: str) -> Object:
        field = "secretKeyRef" if self.kind == "Secret" else "configMapKeyRef"
        return {
            "name": variable,
            "valueFrom": {field: {"name": self.name, "key": self.key, "optional": True}},
        }


def _sources(container: Object, variable: str) -> Iterator[_Source]:
    """The entries of `envFrom` that could set the variable."""
    for source in container.get("envFrom", []):
        prefix = source.get("prefix", "")
        for kind, field in (("Secret", "secretRef"), ("ConfigMap", "configMapRef")):
            if (
                (name := source.get(field, {}).get("name"))
                and variable.startswith(prefix)
                and variable != prefix
            ):
                yield _Source(kind, name, variable.removeprefix(prefix))


def config_maps_of(pod: Object) -> set[str]:
    containers = pod["spec"].get("initContainers", []) + pod["spec"].get("containers", [])
    sources = (source for container in containers for source in container.get("envFrom", []))
    return {name for source in sources if (name := source.get("configMapRef", {}).get("name"))}


def check_env_from(
    agents: list[Object], wanted: Mapping[str, Wanted], config_maps: Mapping[str, Mapping[str, str]]
) -> list[Object]:
    """Refuses what the ConfigMaps already show. Returns the sidecar's variables for the rest of the check."""
    checks: list[guard.Check] = []
    variables: dict[_Source, str] = {}
    for agent in agents:
        own = {entry["name"] for entry in agent["env"]}
        for name, harmless in _harmless(wanted).items():
            if name in wanted:
                # Replacing the route's own upstream changes nothing but the way there.
                executor = wanted[name].route.spec.executor
                harmless = [*harmless, "", guard.plain(executor.base_url or PUBLIC_URLS[executor.kind])]
            elif name in own:
                continue
            sources = [
                (f"{source.kind} {source.name}", variables.setdefault(source, f"AGENT_ENV_{len(variables)}"))
                for source in _sources(agent, name)
            ]
            if sources:
                checks.append(guard.Check(agent["name"], name, harmless, sources))
    known = {
        variable: config_maps[source.name][source.key]
        for source, variable in variables.items()
        if source.kind == "ConfigMap" and source.key in config_maps.get(source.name, {})
    }
    if found := guard.complaint(checks, known):
        raise Refused(guard.PREFIX + found)
    references = [source.reference(variable) for source, variable in variables.items()]
    return [*references, {"name": guard.CHECKS, "value": literal(json.dumps(checks))}] if checks else []


def proxy_of(container: Object) -> list[Object]:
    """Variables that give the sidecar this container's proxy. A later entry of the same name wins."""
    inherited = [source.reference(name) for name in PROXY for source in _sources(container, name)]
    return inherited + [
        entry for entry in container.get("env", []) if entry["name"].removeprefix(OWN) in PROXY
    ]
