"""Samples our gate with py-spy during the measured rounds.

A thread that waits for a core counts as running, so a busy machine makes socket writes look dear.
"""

import asyncio
import re
import signal
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bench import venvs


@asynccontextmanager
async def profiled(pid: int, stem: Path, lane: str) -> AsyncIterator[None]:
    """Writes folded stacks, which speedscope and flamegraph.pl read, and prints the busiest frames."""
    output = stem.with_name(re.sub(r"\W+", "-", f"{stem.name} {lane}") + ".folded")
    options = [
        "--pid",
        str(pid),
        "--rate",
        "500",
        "--nonblocking",
        "--format",
        "raw",
        "--output",
        str(output),
    ]
    spy = await asyncio.create_subprocess_exec(
        venvs.installed("py-spy") / "py-spy", "record", *options, stdout=asyncio.subprocess.PIPE
    )
    assert spy.stdout
    if not await spy.stdout.readline():  # Its first line says that it has attached.
        sys.exit("py-spy could not attach to the gate. It needs permission to use ptrace.")
    try:
        yield
    finally:
        spy.send_signal(signal.SIGINT)
        await spy.communicate()
    print(f"\n{output}\n{_summary(output.read_text())}\n", file=sys.stderr)


def _summary(folded: str) -> str:
    own: Counter[str] = Counter()
    within: Counter[str] = Counter()
    for line in folded.splitlines():
        stack, _, samples = line.rpartition(" ")
        frames = stack.split(";")
        own[frames[-1]] += int(samples)
        within.update({re.sub(r":\d+\)$", ")", frame): int(samples) for frame in frames})
    lines = [f"{own.total()} samples. The event loop's reads and writes count under the line that runs it."]
    for title, counts in (("On the line itself", own), ("In the function and its callees", within)):
        lines += [title, *(f"{n / own.total():7.1%}  {frame}" for frame, n in counts.most_common(25))]
    return "\n".join(lines)
