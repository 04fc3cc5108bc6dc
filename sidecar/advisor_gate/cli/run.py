"""`advisor-gate run`."""

from functools import partial
from typing import Any, BinaryIO

import click

from advisor_gate.cli.options import KINDS, clear_errors, configure, gate_options


@click.command(context_settings={"allow_interspersed_args": False})
@gate_options
@click.option("--agent-kind", type=KINDS, help="The agent's protocol.  [default: the executor's]")
@click.option("--model", metavar="ID", help="The gated model that the agent uses.  [default: the first]")
@click.option("--log", type=click.File("ab"), metavar="FILE", help="Append the gate's log to FILE.")
@click.option(
    "--check",
    metavar="COMMAND",
    help="A shell command to run afterwards. Its exit status is the last task's real outcome, for `report`.",
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    command: tuple[str, ...], model: str | None, log: BinaryIO | None, check: str | None, **options: Any
) -> None:
    """Run COMMAND behind a gate of its own.

    The gate listens on a free loopback port, and COMMAND finds it through the usual variables
    (ANTHROPIC_BASE_URL, OPENAI_BASE_URL). Signals and the exit status are passed on. A summary of
    the reviews goes to stderr.

    \b
      advisor-gate run --executor claude-sonnet-4-6 --advisor claude-opus-4-8 \\
        -- claude -p "Fix the failing test"
    """
    import asyncio

    from advisor_gate.cli.environment import environment, withheld
    from advisor_gate.cli.summary import Summary
    from advisor_gate.cli.supervise import supervise
    from advisor_gate.gate.agents import codex

    if codex.is_program(command):
        command = tuple(codex.pointed_at_gate(command))
        options["agent_kind"] = options["agent_kind"] or "responses"
    with clear_errors():
        snapshot, files = configure(options, {"bind": "127.0.0.1:0"})
        gate = snapshot.gates.get(model or next(iter(snapshot.gates), ""))
        if gate is None:
            raise click.UsageError(
                f"--model must be a gated model: {', '.join(snapshot.gates) or 'none is set'}"
            )
        kind = options["agent_kind"] or gate.executor.upstream.protocol.kind
        for warning in (*gate.policy.warnings(), *withheld(gate, kind)):
            click.echo(f"advisor-gate: warning: {warning}", err=True)
        env = partial(environment, snapshot, gate, kind, options["executor"] or "")
        summary = Summary(gate, kind)
        raise SystemExit(asyncio.run(supervise(command, snapshot, files, env, summary, log, check)))
