"""Settings from the command line. They override every gated model of every file, through reloads too."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from advisor_gate.config.resolve import BUILT_IN, BUILT_IN_KEY, validate
from advisor_gate.config.schema import Config

Table = dict[str, Any]
Calls = Literal["all", "advisors", "none"]
_ADDED_TO = ("submit_tools", "review_tools")
_KEY = ("auth", "api_key_env", "api_key_file")


@dataclass(frozen=True)
class Role:
    """What the flags say of the executor or the advisor."""

    model: str | None = None
    provider: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Flags:
    server: Mapping[str, object] = field(default_factory=dict)
    router: Mapping[str, Any] = field(default_factory=dict)
    executor: Role = Role()
    advisor: Role = Role()
    calls: Calls = "all"  # the providers that will be called, and so need their keys
    kept_names: Mapping[str, str] = field(default_factory=dict)  # by file, for its first gated model

    def apply(self, config: Config) -> Config:
        if self == Flags(self.server, kept_names=self.kept_names):
            return config
        table: Table = {"providers": {}, "routes": [], "models": []} | config.model_dump(exclude_unset=True)
        for model in table["models"]:
            router = model["router"]
            if router.get("gate_trigger") != self.router.get("gate_trigger", router.get("gate_trigger")):
                router.pop("gate_trigger_pattern", None)
                router.pop("gate_trigger_tool", None)
            router |= {
                key: router.get(key, []) + value if key in _ADDED_TO and isinstance(value, list) else value
                for key, value in self.router.items()
            }
            # A model that is gated under its executor's name stays so.
            if model["id"] == router["executor_target"]:
                model["id"] = self.executor.model or model["id"]
            for name, role in (("executor", self.executor), ("advisor", self.advisor)):
                if role != Role():
                    _retarget(table, model, name, role)
        if self.calls != "all":
            _without_keys(table, keep_advisors=self.calls == "advisors")
        return validate(table, "with the options")


def _retarget(table: Table, model: Table, name: str, role: Role) -> None:
    """The role gets a route and a provider of its own, which start as copies of those that it had."""
    key, routes = f"{name}_target", {route["model"]: route for route in table["routes"]}
    before = model["router"][key]
    wanted = role.model or before
    default = table.get("server", {}).get("default_provider", BUILT_IN)
    route = routes.get(wanted) or {
        "model": wanted,
        "provider": routes.get(before, {}).get("provider", default),
    }
    built_in = {"auth": "api_key", "api_key_env": BUILT_IN_KEY} if name == "advisor" else {}
    provider: Table = dict(table["providers"].get(route["provider"], built_in))
    if name == "executor" and "base_url" in role.provider:
        provider = {"kind": provider.get("kind", "anthropic")}  # the file's key was meant for the file's host
    if "auth" in role.provider:
        provider = {each: value for each, value in provider.items() if each not in _KEY}
    own = f"{name} of {model['id']}"
    table["providers"][own] = provider | dict(role.provider)
    clashes = name == "advisor" and wanted in (model["id"], model["router"]["executor_target"])
    model["router"][key] = target = f"{wanted}-as-advisor" if clashes else wanted
    routes[target] = route | {
        "model": target,
        "provider": own,
        "upstream_model": route.get("upstream_model", wanted),
    }
    if name == "advisor":
        # Or they would be served to clients, on the advisor's key.
        for unused in (before, *routes.get(before, {}).get("fallbacks", ())):
            if unused not in _in_use(table, routes, "executor_target", "advisor_target"):
                routes.pop(unused, None)
    table["routes"] = list(routes.values())


def _without_keys(table: Table, keep_advisors: bool) -> None:
    needed = set()
    if keep_advisors:
        routes = {route["model"]: route for route in table["routes"]}
        default = table.get("server", {}).get("default_provider", BUILT_IN)
        needed = {
            routes.get(name, {}).get("provider", default) for name in _in_use(table, routes, "advisor_target")
        }
    else:
        for model in table["models"]:  # one with no route would look for ANTHROPIC_API_KEY
            _retarget(table, model, "advisor", Role())
    for name, provider in table["providers"].items():
        if name not in needed and provider.get("auth") == "api_key":
            kept = {key: value for key, value in provider.items() if key not in (*_KEY, "ca_file")}
            table["providers"][name] = kept | {"auth": "none"}


def _in_use(table: Table, routes: Table, *keys: str) -> set[str]:
    targets = {model["router"][key] for model in table["models"] for key in keys}
    return targets.union(*(routes.get(target, {}).get("fallbacks", ()) for target in targets))
