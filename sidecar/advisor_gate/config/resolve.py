"""From one file's text to the targets that it names."""

import ssl
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from advisor_gate.config import clouds, schema
from advisor_gate.config.errors import ConfigError, describe, suggestion
from advisor_gate.config.keys import Key, KeyFile
from advisor_gate.config.prices import cost_of
from advisor_gate.config.proxy import proxy_for
from advisor_gate.config.schema import Config, Router
from advisor_gate.gate import caller
from advisor_gate.gate.conversation import Usage
from advisor_gate.gate.cost import Price
from advisor_gate.protocols import PROTOCOLS, Protocol

BUILT_IN = "anthropic"
BUILT_IN_KEY = "ANTHROPIC_API_KEY"
_ADVISOR_KEYS = (
    *("advisor_max_tokens", "advisor_temperature", "transcript_max_chars", "reviewer_system_prompt"),
    *("judge_timeout_ms", "judge_max_response_bytes"),
)
MAX_FILE_BYTES = 2**22
PUBLIC_URLS = {
    "anthropic": "https://api.anthropic.com",
    "chat": "https://api.openai.com/v1",
    "responses": "https://api.openai.com/v1",
}


@dataclass(frozen=True, slots=True)
class Upstream:
    """A provider, ready to be called."""

    name: str
    protocol: Protocol
    base_url: str
    origin: str
    auth: schema.Auth
    key: Key | None = field(repr=False)
    key_header: schema.KeyHeader
    headers: dict[str, str] = field(repr=False)
    tls: ssl.SSLContext | bool
    proxy: str | None = field(repr=False)
    query: str = field(default="", repr=False)  # of the base_url in the file, added to every request
    platform: schema.Platform | None = None  # if it changes more than the URL, which is only for Messages
    region: str | None = None
    takes_any_key: bool = False  # the file says passthrough, so a caller of another kind sends its key too

    def takes_key_of(self, kind: str) -> bool:
        """Whether it gets the credential of a caller of this kind."""
        return self.takes_any_key or (self.auth == "passthrough" and kind == self.protocol.kind)


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    model: str  # its name at the provider
    upstream: Upstream
    fallbacks: tuple["Target", ...] = ()
    price: Price | None = None  # its route's own; see `prices.cost_of`
    extra_body: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Gate:
    id: str
    policy: Router
    executor: Target
    advisor: Target

    def advisor_settings(self) -> str:
        """A digest that changes when someone mends an advisor that has been failing."""
        access = []
        for target in (self.advisor, *self.advisor.fallbacks):
            u = target.upstream
            place = u.base_url, u.query, u.protocol.kind, u.platform, u.region
            credential = u.auth, u.key_header, u.headers, u.key and u.key.get()
            access.append((target.model, target.extra_body, place, credential))
        return caller.key(access, [getattr(self.policy, name) for name in _ADVISOR_KEYS])[:12]


@dataclass(frozen=True, slots=True)
class Resolved:
    default: Upstream
    routes: dict[str, Target]  # those that a client may ask for
    gates: dict[str, Gate]


def parse(data: bytes, source: str) -> Config:
    """Checks a file on its own, reading nothing else."""
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{source}: the file is over {MAX_FILE_BYTES} bytes; split it")
    try:
        table = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ConfigError(f"{source}: byte {error.start} is not UTF-8; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{source}: not valid TOML: {error}") from None
    return validate(table, source)


def validate(table: object, source: str) -> Config:
    try:
        return Config.model_validate(table)
    except ValidationError as error:
        raise ConfigError("\n".join(f"{source}: {describe(e, Config)}" for e in error.errors())) from None


@contextmanager
def blaming(where: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None


def resolve(config: Config, folder: Path) -> Resolved:
    """Reads the keys and certificates that `config` names. Relative paths start at `folder`."""
    return _Resolver(config, folder).resolved()


def path_in(folder: Path, name: str) -> Path:
    try:
        return folder / Path(name).expanduser()
    except RuntimeError:
        raise ConfigError(f"{name!r} starts with the home folder of no user; write ~/ for your own") from None


def _upstream(name: str, provider: schema.Provider, folder: Path) -> Upstream:
    key: Key | None = None
    if provider.api_key_env:
        with blaming(f"providers.{name}.api_key_env"):
            key = Key(provider.api_key_env)
    elif provider.api_key_file:
        with blaming(f"providers.{name}.api_key_file"):
            key = KeyFile(path_in(folder, provider.api_key_file))
    tls: ssl.SSLContext | bool = True
    if provider.ca_file:
        try:
            tls = ssl.create_default_context(cafile=path_in(folder, provider.ca_file))
        except (OSError, ValueError, ConfigError) as error:
            raise ConfigError(f"providers.{name}.ca_file: {error}; name a file of PEM certificates") from None
    if provider.auth in schema.CLOUD_AUTH:
        with blaming(f"providers.{name}.auth"):
            clouds.require_library(provider.auth)
    given, _, query = (provider.base_url or "").partition("?")
    base_url = (
        clouds.platform_url(provider, given) if provider.platform else given or PUBLIC_URLS[provider.kind]
    )
    if provider.kind == "anthropic" and base_url.endswith("/v1"):
        raise ConfigError(f'providers.{name}.base_url: remove the /v1, or set kind = "chat" or "responses"')
    url = urlsplit(base_url)
    is_messages = provider.kind == "anthropic"
    # Bedrock's newer endpoint speaks plain Messages.
    platform = provider.platform if is_messages and "bedrock-mantle" not in url.netloc else None
    return Upstream(
        name=name,
        protocol=PROTOCOLS[provider.kind],
        base_url=base_url,
        origin=f"{url.scheme}://{url.hostname}:{url.port or (443 if url.scheme == 'https' else 80)}",
        auth=provider.auth,
        key=key,
        key_header=provider.api_key_header or ("x_api_key" if is_messages and not platform else "bearer"),
        headers=provider.headers,
        tls=tls,
        proxy=proxy_for(base_url),
        query=query,
        platform=platform,
        region=provider.region,
        takes_any_key=provider.auth == "passthrough" and "auth" in provider.model_fields_set,
    )


def _with_criteria(router: Router, folder: Path) -> Router:
    if router.criteria_file is None:
        return router
    path = path_in(folder, router.criteria_file)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1).strip()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}; check the path") from None
    except ValueError:
        raise ConfigError(f"{path} is not UTF-8; save it as UTF-8") from None
    if not 0 < len(text) <= MAX_FILE_BYTES or "\0" in text:
        raise ConfigError(f"{path} must hold UTF-8 text, of 1 to {MAX_FILE_BYTES} characters")
    return router.model_copy(update={"criteria": "\n".join(filter(None, (router.criteria, text)))})


class _Resolver:
    def __init__(self, config: Config, folder: Path) -> None:
        self.config, self.folder = config, folder
        providers = {BUILT_IN: schema.Provider(), **config.providers}
        self.upstreams = {name: _upstream(name, provider, folder) for name, provider in providers.items()}
        with blaming("server.default_provider"):
            self.default = self._provider(config.server.default_provider)
        self.ids = _unique("models[{}].id", [model.id for model in config.models])
        _unique("routes[{}].model", [route.model for route in config.routes])

        plain: dict[str, Target] = {}
        for at, route in enumerate(config.routes):
            with blaming(f"routes[{at}].provider"):
                upstream = self._provider(route.provider)
            model = route.upstream_model or route.model
            plain[route.model] = Target(
                route.model, model, upstream, price=route.price, extra_body=route.extra_body
            )
        self.routes: dict[str, Target] = {}
        for at, route in enumerate(config.routes):
            first = plain[route.model]
            with blaming(f"routes[{at}].fallbacks"):
                fallbacks = tuple(self._fallback(name, first, plain) for name in route.fallbacks)
            self.routes[route.model] = replace(first, fallbacks=fallbacks)

    def resolved(self) -> Resolved:
        gates = {}
        for at, model in enumerate(self.config.models):
            with blaming(f"models[{at}].router.executor_target"):
                executor = self._executor(model)
            with blaming(f"models[{at}].router.advisor_target"):
                advisor = self._advisor(model.router.advisor_target)
            with blaming(f"models[{at}].router.criteria_file"):
                router = _with_criteria(model.router, self.folder)
            if model.router.max_cost_per_day is not None:
                with blaming(f"models[{at}].router.max_cost_per_day"):
                    _require_prices(advisor)
            if model.id in self.routes and model.id != executor.name:
                raise ConfigError(f"models[{at}].id: a route is named {model.id!r} too; rename one of them")
            gates[model.id] = Gate(model.id, router, executor, advisor)

        judges = {t.name for gate in gates.values() for t in (gate.advisor, *gate.advisor.fallbacks)}
        workers = {t.name for gate in gates.values() for t in (gate.executor, *gate.executor.fallbacks)}
        hidden = (judges - workers) | gates.keys()
        served = {name: target for name, target in self.routes.items() if name not in hidden}
        return Resolved(self.default, served, gates)

    def _provider(self, name: str) -> Upstream:
        if name not in self.upstreams:
            raise ConfigError(f"no provider is named {name!r}; {suggestion(name, self.upstreams)}")
        return self.upstreams[name]

    def _not_a_router(self, name: str) -> None:
        if name in self.ids:
            raise ConfigError(f"{name!r} is a gated model; name a route or a provider's model instead")

    def _fallback(self, name: str, first: Target, plain: dict[str, Target]) -> Target:
        self._not_a_router(name)
        if name not in plain:
            raise ConfigError(f"no route is named {name!r}; {suggestion(name, plain.keys() - {first.name})}")
        if name == first.name:
            raise ConfigError("a route cannot be its own fallback; remove it")
        return plain[name]

    def _executor(self, model: schema.Model) -> Target:
        name = model.router.executor_target
        if name != model.id:
            self._not_a_router(name)
        return self.routes.get(name) or Target(name, name, self.default)

    def _advisor(self, name: str) -> Target:
        self._not_a_router(name)
        target = self.routes.get(name) or Target(name, name, self._unrouted_advisor())
        for each in (target, *target.fallbacks):
            if each.upstream.auth == "passthrough":
                raise ConfigError(
                    f"{each.name!r} is on the passthrough provider {each.upstream.name!r}, but a review "
                    "never carries the caller's credential; route it to a provider with "
                    'auth = "api_key" or "none", or with a cloud\'s identity'
                )
        return target

    def _unrouted_advisor(self) -> Upstream:
        # Once the file chooses its own default, neither key nor transcript goes to the public API unasked.
        if self.default.name in self.config.providers:
            return self.default
        try:
            return _upstream(BUILT_IN, schema.Provider(auth="api_key", api_key_env=BUILT_IN_KEY), self.folder)
        except ConfigError:
            raise ConfigError(
                f"the advisor needs a key of its own; set {BUILT_IN_KEY}, or add a [[routes]] entry for it "
                'on a provider with auth = "api_key"'
            ) from None


def _require_prices(advisor: Target) -> None:
    for each in (advisor, *advisor.fallbacks):
        if cost_of(each, Usage()) is None:
            raise ConfigError(
                f"{each.name!r} has no price, so no limit could be reached; set its route's price"
            )


def _unique(key: str, names: list[str]) -> set[str]:
    seen: set[str] = set()
    for at, name in enumerate(names):
        if name in seen:
            raise ConfigError(f"{key.format(at)}: {name!r} appears twice; rename or remove one")
        seen.add(name)
    return seen
