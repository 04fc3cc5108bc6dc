"""`advisor-gate serve`."""

from pathlib import Path
from typing import Any

import click

from advisor_gate.cli.options import clear_errors, configure, gate_options


def _address(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    from advisor_gate.config.schema import split_bind

    try:
        if value is not None:
            split_bind(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return value


@click.command()
@gate_options
@click.option("--bind", metavar="HOST:PORT", callback=_address, help="Overrides server.bind.")
@click.option("--metrics-bind", metavar="HOST:PORT", callback=_address, help="Overrides server.metrics_bind.")
@click.option(
    "--max-buffered-bytes", type=click.IntRange(1), metavar="N", help="Overrides server.max_buffered_bytes."
)
@click.option(
    "--last-good",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keep each accepted config here, and start from that copy if the file has since gone bad.",
)
@click.option(
    "--keep-name",
    multiple=True,
    metavar="FILE=MODEL",
    help="Go on gating MODEL, as the first gated model of FILE, whatever an edit renames that to.",
)
def serve(
    bind: str | None,
    metrics_bind: str | None,
    max_buffered_bytes: int | None,
    last_good: Path | None,
    **options: Any,
) -> None:
    """Run the gate until it is told to stop.

    Config files are reloaded when they change. SIGTERM or Ctrl-C lets requests in flight finish; a
    second one stops at once. Logs are JSON lines on stderr.

    \b
      advisor-gate serve --config gate.toml
      advisor-gate serve --executor claude-sonnet-4-6 --advisor claude-opus-4-8
    """
    import asyncio
    import resource
    import signal
    from contextlib import suppress

    import uvloop

    from advisor_gate.server.lifecycle import running

    async def until_signalled() -> None:
        loop, stop, signals = asyncio.get_running_loop(), asyncio.Event(), (signal.SIGTERM, signal.SIGINT)
        for number in signals:
            loop.add_signal_handler(number, stop.set)
        async with running(snapshot, files):
            await stop.wait()
            for number in signals:
                signal.signal(number, signal.SIG_DFL)

    with clear_errors():
        overrides: dict[str, object] = {
            "bind": bind,
            "metrics_bind": metrics_bind,
            "max_buffered_bytes": max_buffered_bytes,
        }
        snapshot, files = configure(options, overrides, last_good)
        # Each request takes two sockets, and the usual soft limit is 1,024 files.
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        uvloop.run(until_signalled())
