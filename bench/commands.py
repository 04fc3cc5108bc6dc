"""Each command as a user runs it, on an input and on ten times that: `python -m bench.commands`."""

import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import click
import tomli_w

from advisor_gate.scripted import chat
from advisor_gate.scripted.turns import Call, Json, Reply
from bench import report, trail
from bench.text import text

GATE = Path(sys.executable).with_name("advisor-gate")
EXECUTOR, ADVISOR = "claude-sonnet-4-6", "claude-opus-4-8"
TASKS = 2000
# A child's peak memory starts from its parent's, so a bare interpreter starts each command.
_TIMER = """
import os, sys, time
began = time.perf_counter()
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, used = os.wait4(pid, 0)
print(time.perf_counter() - began, used.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""
# A name, its smaller input, and the arguments. `{...}` is a file that `write_inputs` makes.
CASES = (
    ("--help", "", "--help"),
    ("demo", "", "demo"),
    ("check", "20 gated models", "check --config {models}"),
    ("run -- true", f"{TASKS:,} tasks stored", "run --config {trail} -- true"),
    ("tasks", f"{TASKS:,} tasks", "tasks --config {trail}"),
    ("tasks --json, listing all", f"{TASKS:,} tasks", "tasks --config {trail} --json --limit 1000000"),
    ("reviews", f"{TASKS:,} tasks", "reviews --config {trail}"),
    ("report", f"{TASKS:,} tasks", "report --config {trail}"),
    ("replay, many runs", "50 runs of 40 turns", "replay --config {trail} --dry-run {runs}"),
    ("replay, one long task", "2,000 turns", "replay --config {trail} --dry-run {task}"),
    ("replay, one long chat", "50 tasks of 4 turns", "replay --config {trail} --dry-run {chat}"),
)


def _config(folder: Path, models: int) -> str:
    router = {"type": "advisor", "executor_target": EXECUTOR, "advisor_target": ADVISOR}
    provider = {"kind": "anthropic", "base_url": "http://127.0.0.1:9", "auth": "none"}  # never called
    return tomli_w.dumps(
        {
            "server": {"default_provider": "models"},
            "state": {"url": f"sqlite://{folder}/state.db", "namespace": "bench", "keep_reviews": 10**6},
            "providers": {"models": provider},
            "models": [{"id": f"agent-{number}", "router": router} for number in range(models)],
        }
    )


def _run(rng: random.Random, tasks: int, turns: int) -> str:
    def said(reply: Reply) -> Json:
        return dict(chat.body(reply, {"model": EXECUTOR})["choices"][0]["message"])

    def task() -> Iterator[Json]:
        yield {"role": "user", "content": text(rng, "prose", 400)}
        for _ in range(turns - 1):
            call = Call("bash", {"command": text(rng, "code", 200)})
            yield said(Reply(text(rng, "prose", 100), [call]))
            yield {"role": "tool", "tool_call_id": call.id, "content": text(rng, "log", 1500)}
        yield said(Reply(f"Done. {text(rng, 'prose', 400)}"))

    return json.dumps({"messages": [message for _ in range(tasks) for message in task()]})


def write_inputs(folder: Path, scale: int) -> dict[str, Path]:
    async def fill() -> None:
        await (await trail.filled(f"sqlite://{folder}/state.db", "bench", TASKS * scale)).close()

    rng = random.Random(1)
    contents = {
        "models": _config(folder, 20 * scale),
        "trail": _config(folder, 1),
        "runs": "\n".join(_run(rng, 1, 40) for _ in range(50 * scale)),
        "task": _run(rng, 1, 2000 * scale),
        "chat": _run(rng, 50 * scale, 4),
    }
    # The gate watches its file's folder, which the store should stay out of.
    (inputs := folder / "inputs").mkdir(parents=True)
    for name, content in contents.items():
        (inputs / name).write_text(content)
    asyncio.run(fill())
    return {name: inputs / name for name in contents}


def measure(arguments: list[str], home: str, rounds: int) -> tuple[float, ...]:
    """The median seconds on the clock, and the median peak of memory in MiB."""
    command, samples = [sys.executable, "-IS", "-c", _TIMER, str(GATE), *arguments], []
    for _ in range(rounds):
        done = subprocess.run(command, env={"HOME": home, "PATH": os.defpath}, capture_output=True, text=True)
        if done.returncode:
            raise click.ClickException(f"{' '.join(arguments)} failed: {done.stderr[-600:]}")
        samples.append([float(figure) for figure in done.stdout.split()])
    return tuple(map(statistics.median, zip(*samples, strict=True)))


@click.command()
@click.option("--only", default="*", metavar="NAME", help="Time only the commands like this, as 'replay*'.")
@click.option("--rounds", default=3, show_default=True, type=click.IntRange(1))
def main(only: str, rounds: int) -> None:
    """Times each command from start to exit, on seeded inputs, and prints a Markdown table. Needs Linux."""
    print(f"{report.machine()}.\n")
    print("| Command | Input | Seconds | At 10x | MiB | At 10x |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="advisor-gate-bench-") as home:
        inputs = [write_inputs(Path(home, str(scale)), scale) for scale in (1, 10)]
        for name, size, arguments in CASES:
            if not fnmatch(name, only):
                continue
            seconds, mib = ["", ""], ["", ""]
            for at, files in enumerate(inputs if size else inputs[:1]):
                took, peak = measure([word.format_map(files) for word in arguments.split()], home, rounds)
                seconds[at], mib[at] = f"{took:.2f}", f"{peak:.0f}"
            print(f"| {' | '.join([name, size, *seconds, *mib])} |", flush=True)


if __name__ == "__main__":
    main()
