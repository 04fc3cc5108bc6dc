"""How to configure and start each contestant. Every setting not written here keeps its default."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import tomli_w

from bench import venvs
from bench.clients import KEY, MODEL, Protocol

EXECUTOR, ADVISOR = "executor-model", "advisor-model"
Command = list[str | Path]


class Failure(Exception):
    """A gate did not do the work, so it gets no figure."""


@dataclass(frozen=True)
class Site:
    """Where one gate process runs, and what it stands in front of."""

    folder: Path
    port: int
    models_url: str
    protocol: Protocol
    live: bool

    def base_url(self, role: str) -> str:
        return f"{self.models_url}/{role}" + ("" if self.protocol == "anthropic" else "/v1")

    def write(self, name: str, content: str) -> Path:
        (self.folder / name).write_text(content)
        return self.folder / name


@dataclass(frozen=True)
class Gate:
    name: str
    version: str
    command: Callable[[Site], Command] | None
    ready_path: str = ""
    reviews: bool = True
    holds: bool = True
    translates: bool = True


@dataclass(frozen=True)
class Running:
    gate: Gate
    url: str
    pid: int
    start_ms: float = 0


NO_PROXY = Gate("no proxy", "", command=None, reviews=False, holds=False)
OURS, SWITCHYARD, LITELLM = "advisor-gate", "Switchyard", "LiteLLM"


def ours(**settings: object) -> Gate:
    home = Path(sys.executable).parent

    def command(site: Site) -> Command:
        key = {"auth": "api_key", "api_key_env": "MODEL_KEY"}
        router = {"type": "advisor", "executor_target": EXECUTOR, "advisor_target": ADVISOR}
        config = {
            "server": {"bind": f"127.0.0.1:{site.port}", "default_provider": "executor"},
            "state": {"url": f"sqlite://{site.folder}/state.db"},
            "providers": {
                role: {"kind": site.protocol, "base_url": site.base_url(role)} | key
                for role in ("executor", "advisor")
            },
            "routes": [
                {"model": EXECUTOR, "provider": "executor"},
                {"model": ADVISOR, "provider": "advisor"},
            ],
            "models": [{"id": MODEL, "router": router | settings}],
        }
        # The gate watches its file's folder, which the log and the store should stay out of.
        (site.folder / "config").mkdir()
        return [home / OURS, "serve", "--config", site.write("config/gate.toml", tomli_w.dumps(config))]

    return Gate(OURS, venvs.version(home, OURS), command, "/readyz")


def switchyard(**settings: object) -> Gate:
    home = venvs.installed("switchyard")
    formats = {"anthropic": "anthropic_messages", "chat": "openai_chat", "responses": "openai_responses"}
    # Its package has no command, only this class, which serves from threads of its own.
    script = (
        "import signal, sys; from switchyard_rust.server import Server; "
        "server = Server(sys.argv[1], int(sys.argv[2])); signal.pause()"
    )

    def command(site: Site) -> Command:
        client = {"format": formats[site.protocol], "api_key_env": "MODEL_KEY"}
        targets = {"executor": EXECUTOR, "advisor": ADVISOR}
        route = {"id": MODEL, "type": "advisor", "executor_target": "executor", "advisor_target": "advisor"}
        config = {
            "schema_version": 1,
            "llm_clients": {role: client | {"base_url": site.base_url(role)} for role in targets},
            "targets": {role: {"id": model, "llm_client": role} for role, model in targets.items()},
            "routes": {
                MODEL: route | settings,
                "plain": {"id": EXECUTOR, "type": "passthrough", "target": "executor"},
            },
        }
        return [home / "python", "-c", script, site.write("gate.toml", tomli_w.dumps(config)), str(site.port)]

    return Gate(SWITCHYARD, venvs.version(home, "nemo-switchyard"), command, "/health")


def floor() -> Gate:
    def command(site: Site) -> Command:
        names = [f"{site.models_url}/executor", MODEL, EXECUTOR, "live" if site.live else "hold"]
        return [sys.executable, "-P", Path(__file__).with_name("floor.py"), str(site.port), *names]

    return Gate("bare aiohttp", aiohttp.__version__, command, "/", reviews=False, translates=False)


def litellm() -> Gate:
    """LiteLLM has no advisor gate: it only relays the executor's turn."""
    home = venvs.installed("litellm")

    def command(site: Site) -> Command:
        provider = "anthropic" if site.protocol == "anthropic" else "openai"
        target = {"model": f"{provider}/{EXECUTOR}", "api_base": site.base_url("executor"), "api_key": "key"}
        models = [{"model_name": MODEL, "litellm_params": target}]
        config = json.dumps({"model_list": models, "general_settings": {"master_key": KEY}})
        address = ["--host", "127.0.0.1", "--port", str(site.port)]
        return [home / "litellm", "--config", site.write("proxy.yaml", config), *address]

    return Gate(
        LITELLM, venvs.version(home, "litellm"), command, "/health/liveliness", reviews=False, holds=False
    )


@asynccontextmanager
async def started(gate: Gate, models_url: str, protocol: Protocol, live: bool) -> AsyncIterator[Running]:
    if gate.command is None:
        yield Running(gate, f"{models_url}/executor", os.getpid())
        return
    with tempfile.TemporaryDirectory(prefix="advisor-gate-bench-") as folder:
        site = Site(Path(folder), _free_port(), models_url, protocol, live)
        command, log = gate.command(site), site.folder / "log"
        # The last variable stops LiteLLM from downloading a price list.
        env = {"HOME": folder, "PATH": os.defpath, "MODEL_KEY": KEY, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        began = time.perf_counter()
        with log.open("wb") as output:
            child = subprocess.Popen(command, env=env, cwd=folder, stdout=output, stderr=output)
        try:
            url = f"http://127.0.0.1:{site.port}"
            if not await _became_ready(child, url + gate.ready_path):
                raise Failure(f"did not start: {log.read_text()[-600:]}")
            yield Running(gate, url, child.pid, (time.perf_counter() - began) * 1000)
        finally:
            child.kill()
            child.wait()


async def _became_ready(child: subprocess.Popen[bytes], url: str) -> bool:
    deadline = time.monotonic() + 120
    async with aiohttp.ClientSession(raise_for_status=True) as client:
        while child.poll() is None and time.monotonic() < deadline:
            try:
                async with client.get(url):
                    return True
            except aiohttp.ClientError:
                await asyncio.sleep(0.005)
    return False


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
