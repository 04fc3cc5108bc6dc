"""The demo, and its models and agent as separate commands."""

import asyncio
import os
import subprocess
import sys

import pytest

from advisor_gate.scripted import story
from tests.support import MODEL, only

COMMAND = [sys.executable, "-m", "advisor_gate"]


async def advisor_gate(*arguments, **env):
    options = {
        "env": {"PATH": os.environ["PATH"]} | env,
        "capture_output": True,
        "text": True,
        "timeout": 100,
    }
    return await asyncio.to_thread(subprocess.run, [*COMMAND, *arguments], **options)


@pytest.fixture
async def models_url():
    process = await asyncio.create_subprocess_exec(
        *COMMAND, "scripted-models", "--bind", "127.0.0.1:0", stdout=subprocess.PIPE
    )
    yield (await process.stdout.readline()).split()[-1].decode()
    process.terminate()
    assert await process.wait() == 0


async def test_the_demo_shows_a_redo_a_fix_and_an_approval_and_leaves_nothing_behind(tmp_path):
    folder = tmp_path / 'a "quoted" földer'
    folder.mkdir()

    result = await advisor_gate("demo", HOME=str(folder), TMPDIR=str(folder))

    assert (result.returncode, result.stderr) == (0, "")
    beats = [
        "scripted",
        story.CLAIM,
        "REDO",
        "advisor_redo",
        "replace(app/about.py",
        "APPROVE",
        "advisor_approve",
    ]
    places = [result.stdout.index(beat) for beat in beats]
    assert places == sorted(places)
    assert not list(folder.iterdir())


@only("anthropic")
async def test_one_pair_of_scripted_models_serves_many_agents(start_gate, models_url):
    gate = await start_gate(
        router={"max_reviews": 2},
        providers={name: {"base_url": models_url} for name in ("executor", "advisor")},
        routes=[
            {"model": name, "provider": name, "upstream_model": f"scripted-{name}"}
            for name in ("executor", "advisor")
        ],
    )

    agents = [
        advisor_gate("scripted-agent", ANTHROPIC_BASE_URL=gate.url, ANTHROPIC_MODEL=MODEL) for _ in range(3)
    ]

    for result in await asyncio.gather(*agents):
        assert result.returncode == 0
        assert f"{story.FINISH}  [advisor_approve]" in result.stdout
        assert story.CLAIM not in result.stdout


async def test_without_a_gate_the_agent_gets_the_premature_answer(models_url):
    result = await advisor_gate(
        "scripted-agent", ANTHROPIC_BASE_URL=models_url, ANTHROPIC_MODEL=story.EXECUTOR
    )

    assert f"{story.CLAIM}  [ungated]" in result.stdout


async def test_the_agent_fails_with_the_reason_when_its_model_is_unknown(models_url):
    result = await advisor_gate("scripted-agent", ANTHROPIC_BASE_URL=models_url, ANTHROPIC_MODEL="nobody")

    assert result.returncode == 1
    assert "404" in result.stderr and story.EXECUTOR in result.stderr
