"""The options that say which gate to run, shared by `serve`, `run` and `check`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from advisor_gate.config.load import Snapshot, Source
    from advisor_gate.config.reload import ConfigFiles

F = TypeVar("F", bound=Callable[..., Any])
_KINDS = click.Choice(["anthropic", "chat", "responses"])
_OPTIONS = (
    click.option(
        "--config",
        "paths",
        type=click.Path(path_type=Path),
        multiple=True,
        metavar="FILE",
        help="A TOML file. May repeat; the first gives [server] and [state].",
    ),
    click.option("--executor", metavar="MODEL", help="With no file: the model that serves every turn."),
    click.option("--advisor", metavar="MODEL", help="With no file: the model that reviews."),
    click.option("--kind", type=_KINDS, help="The protocol of agent and executor.  [default: anthropic]"),
    click.option("--advisor-kind", type=_KINDS, help="The advisor's protocol.  [default: as --kind]"),
    click.option(
        "--executor-url",
        metavar="URL",
        help="The executor's API.  [default: $ANTHROPIC_BASE_URL or $OPENAI_BASE_URL, else the public API]",
    ),
    click.option("--advisor-url", metavar="URL", help="The advisor's API.  [default: likewise]"),
    click.option(
        "--advisor-key-env",
        metavar="NAME",
        help="Where the advisor's key is; '' for none.  [default: ANTHROPIC_API_KEY or OPENAI_API_KEY]",
    ),
    click.option(
        "--max-reviews", type=click.IntRange(1), metavar="N", help="Reviews per session.  [default: 1]"
    ),
    click.option("--shadow", is_flag=True, default=None, help="Only record verdicts; hold nothing."),
)


def gate_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@contextmanager
def clear_errors() -> Iterator[None]:
    from advisor_gate.config.errors import ConfigError
    from advisor_gate.state.store import StoreError

    try:
        yield
    except (ConfigError, StoreError) as error:
        raise click.ClickException(str(error)) from None


def configure(
    options: dict[str, Any], overrides: dict[str, object], last_good: Path | None = None
) -> tuple["Snapshot", "ConfigFiles | None"]:
    from advisor_gate.config.load import combine
    from advisor_gate.config.reload import ConfigFiles

    flags = {name: value for name, value in options.items() if name != "paths" and value is not None}
    overrides = {name: value for name, value in overrides.items() if value is not None}
    if options["paths"]:
        if flags:
            raise click.UsageError(f"--{next(iter(flags)).replace('_', '-')} cannot be used with --config")
        files = ConfigFiles(options["paths"], overrides, last_good)
        return files.snapshot, files
    if not {"executor", "advisor"} <= flags.keys():
        raise click.UsageError("give --config FILE, or both --executor MODEL and --advisor MODEL")
    return combine([_from_flags(flags)], overrides), None


def _from_flags(flags: dict[str, Any]) -> "Source":
    """The gated model keeps the executor's name, so the agent's own settings stay as they are."""
    from advisor_gate.config.load import Source
    from advisor_gate.config.resolve import validate

    def provider(kind: str, url: str | None) -> dict[str, object]:
        return {"kind": kind, "base_url": url or os.environ.get(f"{vendor(kind)}_BASE_URL") or None}

    def vendor(kind: str) -> str:
        return "ANTHROPIC" if kind == "anthropic" else "OPENAI"

    executor, advisor, kind = flags["executor"], flags["advisor"], flags.get("kind", "anthropic")
    advisor_kind = flags.get("advisor_kind", kind)
    variable = flags.get("advisor_key_env", f"{vendor(advisor_kind)}_API_KEY")
    if variable and not os.environ.get(variable):
        raise click.ClickException(
            f"the advisor needs a key: set {variable}, name another variable with --advisor-key-env, "
            "or pass --advisor-key-env '' for a server that takes none"
        )
    auth = {"auth": "api_key", "api_key_env": variable} if variable else {"auth": "none"}
    route = advisor if advisor != executor else f"{advisor}-as-advisor"
    router = {"type": "advisor", "executor_target": executor, "advisor_target": route}
    tuning = {
        "max_reviews": flags.get("max_reviews", 1),
        "mode": "shadow" if "shadow" in flags else "enforce",
    }
    table = {
        "server": {"default_provider": "executor"},
        "providers": {
            "executor": provider(kind, flags.get("executor_url")),
            "advisor": provider(advisor_kind, flags.get("advisor_url")) | auth,
        },
        "routes": [{"model": route, "provider": "advisor", "upstream_model": advisor}],
        "models": [{"id": executor, "router": router | tuning}],
    }
    return Source("the options", Path(), validate(table, "the options"))
