"""`check` and `run`, as a user types them."""

import asyncio
import json
import os
import signal
import socket
import sys

import pytest
import tomli_w

from tests.support import configuration, error

AGENT = """
import anthropic, os
client = anthropic.Anthropic()
reply = client.messages.create(
    model=os.environ["ANTHROPIC_MODEL"], max_tokens=99, messages=[{"role": "user", "content": "Go."}]
)
print(reply.content[0].text, "ADVISOR_KEY" in os.environ)
raise SystemExit(7)
"""


@pytest.fixture
def start(tmp_path):
    async def start(*args, **env):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "ADVISOR_KEY": "sk-gate"} | env
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        command = [sys.executable, "-m", "advisor_gate", *args]
        return await asyncio.create_subprocess_exec(*command, env=env, start_new_session=True, **pipes)

    return start


@pytest.fixture
def cli(start):
    async def cli(*args, **env):
        process = await start(*args, **env)
        out, err = await process.communicate()
        assert b"Traceback" not in err
        return process.returncode, out.decode(), err.decode()

    return cli


@pytest.fixture
def config(upstream, tmp_path):
    path = tmp_path / "gate.toml"
    path.write_text(tomli_w.dumps(configuration(upstream, tmp_path, "anthropic")))
    return path


async def test_check_shows_the_routes_and_probes_only_targets_with_their_own_key(cli, config, advisor):
    status, out, _ = await cli("check", "--config", config)
    assert status == 0 and "reviewed (gated)" in out and "the gate's key" in out and not advisor.requests

    advisor.will("Hello.", error(401, "invalid key sk-gate"))
    status, out, _ = await cli("check", "--config", config, "--probe")
    assert status == 0 and "probe advisor: ok" in out and "probe executor: skipped" in out
    status, out, _ = await cli("check", "--config", config, "--probe")
    assert status == 1 and "answered 401" in out and "sk-gate" not in out


@pytest.fixture
def taken_address():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        yield f"127.0.0.1:{taken.getsockname()[1]}"


async def test_mistakes_are_named(cli, config, taken_address):
    mistakes = [
        (["serve"], "--config FILE"),
        (["serve", "--config", "missing.toml"], "missing.toml: No such file"),
        (["serve", "--config", config, "--executor", "a"], "cannot be used with --config"),
        (["serve", "--config", config, "--bind", taken_address], "cannot listen on"),
        (["serve", "--executor", "a", "--advisor", "b"], "set ANTHROPIC_API_KEY"),
        (["run", "--config", config, "--", "no-such-agent"], "cannot run 'no-such-agent'"),
    ]
    for args, cause in mistakes:
        status, _, err = await cli(*args)
        assert status != 0 and cause in err


async def test_run_gates_an_agent_and_passes_on_its_status(cli, upstream, executor, advisor):
    executor.will("Done.", "Fixed.")
    advisor.will("REDO Fix it.")
    flags = ["--executor", "executor", "--advisor", "advisor", "--advisor-key-env", "ADVISOR_KEY"]
    env = {"ANTHROPIC_BASE_URL": upstream.url, "ANTHROPIC_API_KEY": "sk-agent"}

    status, out, err = await cli("run", *flags, "--", sys.executable, "-c", AGENT, **env)

    assert (status, out) == (7, "Fixed. False\n")
    assert "1 review: 0 approved, 1 sent back (REDO), 0 failed" in err
    assert "sk-agent" in str(executor.last.headers) and advisor.last.headers["x-api-key"] == "sk-gate"


async def test_run_passes_on_signals_and_says_when_nothing_was_gated(start, config):
    agent = "import json, os, time; print(json.dumps(dict(os.environ)), flush=True); time.sleep(60)"
    process = await start("run", "--config", config, "--", sys.executable, "-c", agent)
    env = json.loads(await process.stdout.readline())
    process.terminate()
    _, err = await process.communicate()

    assert process.returncode == 128 + signal.SIGTERM and b"no turn reached the gate" in err
    assert (env["ANTHROPIC_MODEL"], env["CLAUDE_CODE_GATEWAY_HINT_HEADERS"]) == ("reviewed", "1")
