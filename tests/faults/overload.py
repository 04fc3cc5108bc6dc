"""`python -m tests.faults.overload [SCENARIO...]`

Runs each scenario against a new gate, under the chart's memory limit and with the max_buffered_bytes
that the operator would give it. The gate must shed, stay alive and serve again. Needs Linux, and the
right to make a cgroup.
"""

import asyncio
import resource
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import click
import uvloop
import yaml
from kubernetes.utils import parse_quantity

from advisor_operator.admission.sidecar import BASE_MEMORY, MEMORY_PER_BUFFERED_BYTE
from tests.faults import cgroup
from tests.faults.gates import WatchedGate
from tests.faults.scenarios import MIB, SCENARIOS, Load, Provider, saying
from tests.support import configuration, until

VALUES = Path(__file__).parents[2] / "charts/advisor-gate/values.yaml"
# A retry cannot help a request or a reply that is over a limit of its own.
ACCEPTABLE = {"200", "shed", "shed in the stream", "413", "502"}


async def attempt(scenario, group, buffered, seconds, folder):
    """The gate's peak memory, how the requests ended, and what went wrong, if anything."""
    connector, patient = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=120)
    async with (
        Provider().serving() as provider,
        aiohttp.ClientSession(connector=connector, timeout=patient) as http,
    ):
        server = {"max_buffered_bytes": buffered, "metrics_bind": "127.0.0.1:0"}
        config = configuration(provider, folder, "anthropic", server=server)
        gate = WatchedGate(http, folder, config, env={"JOIN_CGROUP": str(group)})
        try:
            await gate.start()
            load = Load(http, gate, seconds)
            loading, dying = asyncio.create_task(scenario(load)), asyncio.create_task(gate.exited())
            await asyncio.wait([loading, dying], return_when=asyncio.FIRST_COMPLETED)
            if (await asyncio.wait([dying], timeout=1))[0]:
                loading.cancel()
                return "killed", load.outcomes, f"the gate died ({gate.process.returncode})"
            await loading

            async def empty():
                return not any((await gate.gauges()).values())

            await until(empty, seconds=120)
            problem = None
            if await Load(http, gate, seconds).post(saying(b"Go")) != "200":
                problem = "the gate did not recover"
            elif odd := load.outcomes.keys() - ACCEPTABLE:
                problem = f"requests ended with {sorted(odd)}"
            return f"{cgroup.peak_rss_mib(gate.process.pid)} MiB", load.outcomes, problem
        finally:
            await gate.kill()


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(SCENARIOS))
@click.option("--seconds", default=300, show_default=True, help="How long to make new sessions for.")
@click.option(
    "--parent",
    type=click.Path(exists=True, path_type=Path),
    default=cgroup.own,
    help="The cgroup to make ours in. Under cgroup v2, name one that delegates memory.",
)
def main(names, seconds, parent):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    limit = int(
        parse_quantity(yaml.safe_load(VALUES.read_text())["sidecar"]["resources"]["limits"]["memory"])
    )
    buffered = (limit - BASE_MEMORY) // MEMORY_PER_BUFFERED_BYTE
    print(f"memory limit {limit // MIB} MiB, max_buffered_bytes {buffered // MIB} MiB")
    failed = False
    for name in names or SCENARIOS:
        started = time.monotonic()
        with cgroup.limited(parent, limit) as group, tempfile.TemporaryDirectory() as folder:
            peak, outcomes, problem = uvloop.run(
                attempt(SCENARIOS[name], group, buffered, seconds, Path(folder))
            )
        took, failed = time.monotonic() - started, failed or bool(problem)
        print(f"{name:40} {peak:>8} {took:4.0f} s  {problem or 'ok'}  {dict(outcomes)}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
