"""The options that say which gate to run, shared by `serve`, `run` and `check`."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import click

if TYPE_CHECKING:
    from advisor_gate.config.flags import Calls, Role
    from advisor_gate.config.load import Snapshot, Source
    from advisor_gate.config.reload import ConfigFiles

F = TypeVar("F", bound=Callable[..., Any])
KINDS = click.Choice(["anthropic", "chat", "responses"])
_OPTIONS = (
    click.option(
        "--config",
        "paths",
        type=click.Path(path_type=Path),
        multiple=True,
        metavar="FILE",
        help="A TOML file, which other options override. May repeat; the first has [server] and [state].",
    ),
    click.option("--executor", metavar="MODEL", help="The model that serves every turn."),
    click.option("--advisor", metavar="MODEL", help="The model that reviews."),
    click.option("--kind", type=KINDS, help="The executor's protocol.  [default: anthropic]"),
    click.option("--advisor-kind", type=KINDS, help="The advisor's protocol.  [default: as --kind]"),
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
        "--max-reviews",
        type=click.IntRange(1),
        metavar="N",
        help="Times a task can be sent back.  [default: 1]",
    ),
    click.option(
        "--shadow/--enforce", default=None, help="Only record verdicts, or act on them.  [default: enforce]"
    ),
    click.option(
        "--enforce-percent", type=click.IntRange(0, 100), metavar="N", help="Run the rest in shadow."
    ),
    click.option(
        "--trigger",
        "gate_trigger",
        type=click.Choice(["auto", "no_tool_call", "pattern", "tool_call"]),
        help="What fires a review.  [default: auto]",
    ),
    click.option("--trigger-pattern", "gate_trigger_pattern", metavar="RE2", help="For --trigger pattern."),
    click.option("--trigger-tool", "gate_trigger_tool", metavar="NAME", help="For --trigger tool_call."),
    click.option(
        "--submit-tool",
        "submit_tools",
        multiple=True,
        metavar="NAME",
        help="A tool that hands in the work. May repeat.",
    ),
    click.option(
        "--review-tool",
        "review_tools",
        multiple=True,
        metavar="GLOB",
        help="Review its calls before they run. May repeat.",
    ),
    click.option(
        "--stall-turns",
        "gate_stall_turns",
        type=click.IntRange(0),
        metavar="N",
        help="Add a checkpoint after N turns.",
    ),
    click.option(
        "--budget-scope",
        type=click.Choice(["task", "session", "prompt", "conversation"]),
        help="What shares --max-reviews.",
    ),
    click.option(
        "--require-approval/--no-require-approval",
        default=None,
        help="Refuse a claim that ends up unapproved.",
    ),
    click.option(
        "--fail-open/--fail-closed",
        default=None,
        help="Serve or refuse a turn whose review fails.  [default: open]",
    ),
    click.option(
        "--criteria", metavar="TEXT", help="Your own acceptance rules, added to the advisor's prompt."
    ),
    click.option(
        "--criteria-file", type=click.Path(resolve_path=True), metavar="FILE", help="The same, from a file."
    ),
    click.option("--record/--no-record", default=None, help="Keep whole conversations, for replay."),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        help="Any other key of [models.router]. May repeat.",
    ),
)
_ROLE_FLAGS = (
    "executor",
    "advisor",
    "kind",
    "agent_kind",
    "advisor_kind",
    "executor_url",
    "advisor_url",
    "advisor_key_env",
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
    options: dict[str, Any], server: dict[str, object], last_good: Path | None = None, calls: "Calls" = "all"
) -> tuple["Snapshot", "ConfigFiles | None"]:
    from advisor_gate.config.flags import Flags
    from advisor_gate.config.load import combine
    from advisor_gate.config.reload import ConfigFiles

    given = {name: value for name, value in options.items() if value not in (None, ())}
    paths, roles = given.pop("paths", ()), {name: given.pop(name) for name in _ROLE_FLAGS if name in given}
    server = {name: value for name, value in server.items() if value is not None}
    if "executor" in roles and roles.get("agent_kind", roles.get("kind", "anthropic")) == "anthropic":
        roles["executor"] = _as_it_is_asked_for(roles["executor"])
    kept = _kept_names(given.pop("keep_name", ()), paths)
    if paths:
        files = ConfigFiles(paths, Flags(server, _router(given), *_roles(roles), calls, kept), last_good)
        return files.snapshot, files
    if not {"executor", "advisor"} <= roles.keys():
        raise click.UsageError("give --config FILE, or both --executor MODEL and --advisor MODEL")
    if calls == "none":
        roles["advisor_key_env"] = ""
    return combine([_from_flags(roles)], Flags(server, _router(given))), None


def _kept_names(pairs: Sequence[str], paths: Sequence[Path]) -> dict[str, str]:
    kept = {}
    for pair in pairs:
        file, _, name = pair.partition("=")
        if Path(file) not in paths or not re.fullmatch(r"[!-~]{1,256}", name):
            raise click.UsageError(f"--keep-name {pair}: write FILE=MODEL, with a FILE that --config names")
        kept[str(Path(file))] = name
    return kept


def _as_it_is_asked_for(executor: str) -> str:
    from advisor_gate.gate.agents import claude_code

    name = executor.removesuffix(claude_code.LONG_CONTEXT)
    if name.lower() in claude_code.ALIASES:
        raise click.UsageError(
            f"--executor {name} is an alias, which Claude Code replaces before the gate sees it; "
            "give the model's full name, such as claude-sonnet-4-6"
        )
    return name


def _router(given: dict[str, Any]) -> dict[str, object]:
    import tomllib

    router: dict[str, object] = {}
    for setting in given.pop("settings", ()):
        key, found, value = setting.partition("=")
        if not found:
            raise click.UsageError(
                f"--set {setting}: write KEY=VALUE, such as --set transcript_max_chars=50000"
            )
        try:
            router[key.strip()] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            router[key.strip()] = value  # the shell has taken the quotes off
    if "shadow" in given:
        router["mode"] = "shadow" if given.pop("shadow") else "enforce"
    return router | {
        name: list(value) if isinstance(value, tuple) else value for name, value in given.items()
    }


def _key_from(variable: str) -> dict[str, object]:
    return {"auth": "api_key", "api_key_env": variable} if variable else {"auth": "none"}


def _roles(flags: dict[str, Any]) -> tuple["Role", "Role"]:
    from advisor_gate.config.flags import Role

    def provider(**keys: str) -> dict[str, object]:
        return {key: flags[flag] for key, flag in keys.items() if flag in flags}

    key = _key_from(flags["advisor_key_env"]) if "advisor_key_env" in flags else {}
    return (
        Role(flags.get("executor"), provider(kind="kind", base_url="executor_url")),
        Role(flags.get("advisor"), provider(kind="advisor_kind", base_url="advisor_url") | key),
    )


def _from_flags(flags: dict[str, Any]) -> "Source":
    """The gated model keeps the executor's name, so the agent's own settings stay as they are."""
    from advisor_gate.config.load import Source
    from advisor_gate.config.resolve import PUBLIC_URLS, validate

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
    executor_at, advisor_at = (
        provider(kind, flags.get("executor_url")),
        provider(advisor_kind, flags.get("advisor_url")),
    )
    if flags.get("agent_kind", kind) != kind:
        # The gate holds the key that an agent of the executor's kind would send, unless it is the advisor's.
        usual = f"{vendor(kind)}_API_KEY"
        hosts = {
            urlsplit(str(at["base_url"] or PUBLIC_URLS[str(at["kind"])])).netloc
            for at in (executor_at, advisor_at)
        }
        key = os.environ.get(usual)
        executor_at |= _key_from(
            usual if key and (len(hosts) == 1 or key != os.environ.get(variable)) else ""
        )
    route = advisor if advisor != executor else f"{advisor}-as-advisor"
    table = {
        "server": {"default_provider": "executor"},
        "providers": {
            "executor": executor_at,
            "advisor": advisor_at | _key_from(variable),
        },
        "routes": [{"model": route, "provider": "advisor", "upstream_model": advisor}],
        "models": [
            {
                "id": executor,
                "router": {"type": "advisor", "executor_target": executor, "advisor_target": route},
            }
        ],
    }
    return Source("the options", Path(), validate(table, "the options"))
