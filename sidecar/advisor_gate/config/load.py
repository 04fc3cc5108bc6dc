"""Several files, joined into the one snapshot that a request uses from start to end."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

from advisor_gate.config.errors import ConfigError
from advisor_gate.config.flags import Flags
from advisor_gate.config.resolve import (
    MAX_FILE_BYTES,
    Gate,
    Target,
    Upstream,
    blaming,
    parse,
    path_in,
    resolve,
)
from advisor_gate.config.schema import Config, Server, State, is_loopback, split_bind

_STATE_FILES = ("password_file", "ca_file")


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    folder: Path
    config: Config
    data: bytes = b""

    @classmethod
    def of(cls, path: Path, data: bytes) -> "Source":
        return cls(str(path), path.parent, parse(data, str(path)), data)


@dataclass(frozen=True, slots=True)
class Snapshot:
    server: Server
    state: State
    default: Upstream
    gates: dict[str, Gate]
    routes: dict[str, Target]
    tokens: tuple[str, ...] = field(repr=False)
    hashes: tuple[str, ...]
    key_variables: frozenset[str]

    def named(self, model: str) -> Target | None:
        """The route of that name, or the executor that needs none because it is on the default provider."""
        executors = (gate.executor for gate in self.gates.values() if gate.executor.name == model)
        return self.routes.get(model) or next(executors, None)

    def sells(self, model: str, upstream: Upstream) -> bool:
        """Whether a key of the gate's may buy from a model that has no route. An advisor's may not."""
        advisors = [each for gate in self.gates.values() for each in (gate.advisor, *gate.advisor.fallbacks)]
        executors = [
            each for gate in self.gates.values() for each in (gate.executor, *gate.executor.fallbacks)
        ]
        reviewing = {each.model for each in advisors if each.upstream is upstream}
        working = {each.model for each in executors if each.upstream is upstream}
        return not reviewing or model in working or (bool(working) and bool(model) and model not in reviewing)


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}; check the path") from None


def load(paths: Sequence[Path], flags: Flags | None = None) -> Snapshot:
    return combine([Source.of(path, read(path)) for path in paths], flags or Flags())


def combine(sources: Sequence[Source], flags: Flags) -> Snapshot:
    """The first source gives [server] and [state]."""
    files, configs = [], []
    owners: dict[str, str] = {}
    for source in sources:
        with blaming(source.name):
            configs.append(config := flags.apply(source.config))
            # A file caught in the middle of a write must not turn the gate off.
            if not (config.models or config.routes or (len(sources) > 1 and config.model_fields_set)):
                raise ConfigError("models: the file defines nothing; add a [[models]] entry")
            files.append(resolve(config, source.folder))
            for name in files[-1].gates:
                if name in owners:
                    raise ConfigError(f"models: {owners[name]} has the id {name!r} too; rename one")
                owners[name] = source.name

    first = sources[0]
    server = first.config.server.model_copy(update=flags.server)
    with blaming(first.name):
        tokens, state = _client_tokens(server), state_of(first)
        _refuse_loops(server, configs)
        for key in _STATE_FILES:
            with blaming(f"state.{key}"):
                if path := getattr(state, key):
                    read(Path(path))
    gates = {name: gate for file in files for name, gate in file.gates.items()}
    for source, file in zip(sources, files, strict=True):
        if file.gates and (kept := flags.kept_names.get(source.name)):
            # Under its old id, so that conversations keep their plans and budgets.
            gates.setdefault(kept, replace(next(iter(file.gates.values())), id=kept))
    routes = {
        name: route for file in reversed(files) for name, route in file.routes.items() if name not in gates
    }
    hashes = tuple(sha256(source.data).hexdigest() for source in sources)
    variables = frozenset(
        p.api_key_env for config in configs for p in config.providers.values() if p.api_key_env
    )
    return Snapshot(server, state, files[0].default, gates, routes, tokens, hashes, variables)


def state_of(source: Source) -> State:
    """[state], with the files that it names found from the config's folder."""
    state = source.config.state
    paths = {name: getattr(state, name) for name in _STATE_FILES}
    found = {name: str(path_in(source.folder, path)) for name, path in paths.items() if path}
    return state.model_copy(update=found)


def _refuse_loops(server: Server, configs: list[Config]) -> None:
    """Easily done: a shell that points agents at the gate also gives `serve --executor` its default URL."""
    host, port = split_bind(server.bind)
    for name, provider in (item for config in configs for item in config.providers.items()):
        url = urlsplit(provider.base_url or "")
        if url.port == port and (url.hostname == host or (is_loopback(host) and url.hostname == "localhost")):
            raise ConfigError(
                f"providers.{name}.base_url: this is the gate's own address; name the provider's"
            )


def _client_tokens(server: Server) -> tuple[str, ...]:
    variable = server.client_tokens_env
    if variable is None:
        if not is_loopback(split_bind(server.bind)[0]):
            raise ConfigError(
                "server.bind: anyone who reaches this address could spend the gate's keys; "
                "bind to 127.0.0.1, or set server.client_tokens_env"
            )
        return ()
    tokens = tuple(os.environ.get(variable, "").replace(",", " ").split())
    if not tokens:
        raise ConfigError(f"server.client_tokens_env: {variable} is empty; set it to comma-separated tokens")
    return tokens
