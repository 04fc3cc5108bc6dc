"""The real Codex CLI."""

import json
import sys

import pytest

from tests.e2e.agents.story import (
    CLAIM,
    FINISH,
    MOST_REFUSALS,
    PINGING_ROUTER,
    PLAN,
    REDO,
    REFUSING_ROUTERS,
    WRITE_PROOF,
    plans_seen,
    reviewed,
    slowly,
)
from tests.support import MODEL, Call, Reply, only

pytestmark = only("responses")


def shell(command, **reply):
    return Reply(calls=[Call("exec_command", {"cmd": command})], **reply)


def agent_tool(name, **arguments):
    call = {"type": "function_call", "id": f"fc_{name}", "call_id": name, "namespace": "multi_agent_v1"}
    return Reply(native=[call | {"name": name, "arguments": json.dumps(arguments)}])


@pytest.fixture
def codex(workspace):
    """Runs `codex exec`, and returns its final answer. Codex takes no base URL from the environment."""

    async def run(gate, *arguments, status=0):
        provider = f'model_providers.gate={{name="gate",base_url="{gate.url}/v1",env_key="OPENAI_API_KEY"}}'
        settings = ["-c", "model_provider=gate", "-c", provider, "-c", "analytics.enabled=false"]
        options = ["--model", MODEL, "--sandbox", "workspace-write", "--skip-git-repo-check"]
        result = await workspace.run("codex", "exec", *settings, *options, *arguments, status=status)
        return result.stdout.strip()

    return run


async def test_the_plan_lasts_until_compaction_and_only_final_turns_are_reviewed(
    start_gate, codex, workspace, executor, advisor
):
    gate = await start_gate(router={"max_reviews": 9})
    executor.will(Reply(CLAIM, thinking="That will do."), shell(WRITE_PROOF, thinking="Fair."), FINISH)
    advisor.will(REDO)
    advisor.always("APPROVE")
    assert await codex(gate, "Prove it.") == FINISH
    assert workspace.proof == "42"

    await gate.restart()
    session = executor.last.headers["session-id"]
    executor.will("Forked.", shell("true", input_tokens=900_000), "A summary.", "Compacted.")
    assert await codex(gate, "fork", session, "Another way.") == "Forked."
    assert await codex(gate, "resume", session, "Once more.") == "Compacted."

    assert plans_seen(executor) == [0, 1, 1, 1, 1, 1, 0]
    assert reviewed(advisor, CLAIM, FINISH, "Forked.", "Compacted.")
    assert not workspace.saw(CLAIM) and not workspace.saw(PLAN)


async def test_a_subagent_does_not_spend_the_review(gate, codex, executor, advisor):
    def wait(request):
        return agent_tool("wait_agent", targets=[json.loads(request.history[-1].text)["agent_id"]])

    # The two agents race, so each has a script of its own.
    main = iter([agent_tool("spawn_agent", message="Check it."), wait, FINISH])
    executor.always(lambda request: "A report." if "x-openai-subagent" in request.headers else next(main))
    advisor.will("APPROVE")

    assert await codex(gate, "Prove it.") == FINISH
    assert "A report." in executor.last.text
    assert reviewed(advisor, FINISH)


async def test_codex_reads_past_pings_and_retries_an_error_that_follows_them(
    start_gate, codex, workspace, executor, advisor
):
    gate = await start_gate(router=PINGING_ROUTER)
    executor.will(CLAIM, shell(WRITE_PROOF), CLAIM, FINISH)
    advisor.will(slowly(REDO), slowly("No verdict."), "Still none.", "APPROVE")

    assert await codex(gate, "Prove it.") == FINISH
    assert gate.logged("request", status=200, source="gated_error")
    assert not workspace.saw(CLAIM)


@pytest.mark.parametrize("router", REFUSING_ROUTERS.values(), ids=REFUSING_ROUTERS)
async def test_a_refusal_stops_codex(start_gate, codex, workspace, executor, advisor, router):
    gate = await start_gate(router=router)
    executor.will(shell("ls"))
    executor.always(CLAIM)
    advisor.always(slowly(REDO))

    await codex(gate, "Prove it.", status=1)

    assert reviewed(advisor, CLAIM)
    assert len(executor.requests) == 3
    assert 0 < len(gate.logged("request", source="gated_error")) <= MOST_REFUSALS
    assert not workspace.saw(CLAIM)


async def test_run_gates_codex_beside_its_own_settings_and_on_any_executor(
    protocol, workspace, upstream, executor, advisor
):
    workspace.env["ANTHROPIC_BASE_URL"] = upstream.url
    executor.will(CLAIM, shell(WRITE_PROOF), FINISH)
    advisor.will(REDO)
    run = [sys.executable, "-m", "advisor_gate", "run", "--executor", "executor", "--advisor", "advisor"]
    options = ["-c", "analytics.enabled=false", "--sandbox", "workspace-write", "--skip-git-repo-check"]

    result = await workspace.run(*run, "--", "codex", "exec", *options, "Prove it.")

    assert (result.stdout.strip(), workspace.proof) == (FINISH, "42") and "1 sent back" in result.stderr
