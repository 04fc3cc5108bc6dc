"""Stages the story: the scripted agent and models, with the real gate between them."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from advisor_gate.scripted import story
from advisor_gate.scripted.agent import AgentError, work
from advisor_gate.scripted.server import serve_models
from advisor_gate.scripted.turns import Reply

CONFIG = """\
server = {{ bind = "127.0.0.1:0", default_provider = "scripted" }}
state = {{ url = "sqlite://{folder}/state.db" }}
providers.scripted = {{ base_url = "http://127.0.0.1:{port}", auth = "none" }}
routes = [{{ model = "{executor}", provider = "scripted" }}, {{ model = "{advisor}", provider = "scripted" }}]

[[models]]
id = "reviewed"
router = {{ type = "advisor", executor_target = "{executor}", advisor_target = "{advisor}", max_reviews = 2 }}
"""


async def play(show: Callable[[str, str], None]) -> None:
    def overhear(model: str, reply: Reply) -> None:
        if model == story.ADVISOR:
            show("advisor", reply.text.replace("\n", ": "))
        elif not reply.calls:
            show("held", reply.text)

    async with serve_models("127.0.0.1", 0, overhear) as port, _gate(port) as url:
        answer = await work(url, "reviewed", "no-key", show)
    if answer != story.FINISH:
        raise AgentError("the gate let the premature answer through")


@asynccontextmanager
async def _gate(models_port: int) -> AsyncIterator[str]:
    with tempfile.TemporaryDirectory(prefix="advisor-gate-demo-") as folder:
        config = Path(folder, "gate.toml")
        escaped = json.dumps(folder, ensure_ascii=False)[1:-1]
        text = CONFIG.format(folder=escaped, port=models_port, executor=story.EXECUTOR, advisor=story.ADVISOR)
        config.write_text(text, encoding="utf-8")
        command = [sys.executable, "-m", "advisor_gate", "serve", "--config", str(config)]
        # A proxy named in the user's environment could not reach the scripted models.
        env = os.environ | {"no_proxy": "127.0.0.1"}
        gate = await asyncio.create_subprocess_exec(*command, env=env, stderr=asyncio.subprocess.PIPE)
        assert gate.stderr
        try:
            yield await _listening_url(gate.stderr)
        finally:
            with suppress(ProcessLookupError):
                gate.terminate()
            await gate.communicate()


async def _listening_url(log: asyncio.StreamReader) -> str:
    said = b""
    async for line in log:
        if b'"listening"' in line:
            return str(json.loads(line)["url"])
        said += line
    raise AgentError(f"the gate did not start:\n{said.decode(errors='replace')}")
