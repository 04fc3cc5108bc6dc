"""The real Claude Code."""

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
from tests.support import ADVISOR_KEY, CALLER_KEY, MODEL, RESET, Call, Reply, error, interrupted

KNOWN_MODEL = "claude-sonnet-4-6"
CLAUDE = [
    "claude",
    "--allowedTools=Bash",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",
]


@pytest.fixture
def protocol():
    return "anthropic"


def bash(command, **reply):
    return Reply(calls=[Call("Bash", {"command": command})], **reply)


def outcome(result):
    return json.loads(result.stdout.splitlines()[-1])


async def claude(workspace, prompt, *flags, status=0):
    return outcome(await workspace.run(*CLAUDE, *flags, "-p", prompt, status=status))


@pytest.fixture(
    params=[(MODEL, "1"), (MODEL, "0"), (KNOWN_MODEL, "0")], ids=["hints", "no-hints", "known-name"]
)
async def roomy_gate(request, start_gate, workspace):
    """A gate with reviews to spare, so that a side request taken for real work would get one.

    Claude Code shapes its requests by whether it knows the model's name, and labels them only on request.
    """
    model, hints = request.param
    router = {"type": "advisor", "executor_target": "executor", "advisor_target": "advisor", "max_reviews": 9}
    gate = await start_gate(router=router, models=[{"id": KNOWN_MODEL, "router": router}])
    workspace.point_at(gate, model)
    workspace.env["CLAUDE_CODE_GATEWAY_HINT_HEADERS"] = hints
    return gate


async def test_run_sends_claude_code_back_to_work(workspace, upstream, executor, advisor):
    executor.will(CLAIM, bash(WRITE_PROOF), FINISH)
    advisor.will(REDO)
    models = ["--executor", "executor", "--advisor", "advisor"]
    urls = ["--executor-url", upstream.url, "--advisor-url", upstream.url]

    result = await workspace.run(
        sys.executable, "-m", "advisor_gate", "run", *models, *urls, "--", *CLAUDE, "-p", "Prove it."
    )

    assert outcome(result)["result"] == FINISH
    assert workspace.proof == "42"
    assert PLAN in executor.last.text
    assert CLAIM not in result.stdout
    assert "REDO" in result.stderr


@pytest.mark.parametrize("hints", ["1", "0"], ids=["hints", "no-hints"])
async def test_each_prompts_answer_is_reviewed_but_not_a_question(gate, workspace, executor, advisor, hints):
    workspace.point_at(gate)
    workspace.env["CLAUDE_CODE_GATEWAY_HINT_HEADERS"] = hints
    question, second = "Which file should the proof go in?", "It says 42."
    executor.will(question, bash("ls"), CLAIM, bash(WRITE_PROOF), FINISH, bash("cat proof.txt"), second)
    advisor.will(REDO, "APPROVE")

    first = await claude(workspace, "Prove it.")
    assert first["result"] == question
    resume = ["--resume", first["session_id"]]
    assert (await claude(workspace, "In proof.txt.", *resume))["result"] == FINISH
    assert (await claude(workspace, "Now read it back.", *resume))["result"] == second

    assert reviewed(advisor, CLAIM, second)
    assert plans_seen(executor) == [0, 0, 0, 1, 1, 1, 1]
    assert not workspace.saw(CLAIM) and not workspace.saw(PLAN)


async def test_structured_output_is_reviewed_before_claude_code_ends_on_it(
    gate, workspace, executor, advisor
):
    workspace.point_at(gate)
    schema = json.dumps({"type": "object", "properties": {"summary": {"type": "string"}}})
    claim, finish = (Call("StructuredOutput", {"summary": text}) for text in (CLAIM, FINISH))
    executor.will(bash("ls"), claim, bash(WRITE_PROOF), finish)
    advisor.will(REDO)

    result = await claude(workspace, "Prove it.", "--json-schema", schema)

    assert (result["structured_output"], workspace.proof) == ({"summary": FINISH}, "42")
    assert reviewed(advisor, CLAIM)
    assert plans_seen(executor) == [0, 0, 1, 1]
    assert not workspace.saw(CLAIM)


@pytest.mark.parametrize("flags", [[], ["--fallback-model", "ungated"]], ids=["alone", "with-a-fallback"])
@pytest.mark.parametrize("router", REFUSING_ROUTERS.values(), ids=REFUSING_ROUTERS)
async def test_a_refusal_stops_claude_code(start_gate, workspace, upstream, executor, advisor, router, flags):
    gate = await start_gate(router=router)
    workspace.point_at(gate)
    executor.will(bash("ls"))
    executor.always(CLAIM)
    upstream["ungated"].always(CLAIM)
    advisor.always(slowly(REDO))

    assert (await claude(workspace, "Prove it.", *flags, status=1))["is_error"]
    assert reviewed(advisor, CLAIM)
    assert len(executor.requests) == 3 and not upstream["ungated"].requests
    assert 0 < len(gate.logged("request", source="gated_error")) <= MOST_REFUSALS
    assert not workspace.saw(CLAIM)


async def test_the_plan_lasts_until_compaction_and_only_final_turns_are_reviewed(
    roomy_gate, workspace, executor, advisor
):
    subagent = Call(
        "Agent", {"description": "Check", "prompt": "Check the proof.", "run_in_background": False}
    )
    executor.will(
        bash("ls", thinking="Look around."),
        Reply(CLAIM, thinking="That will do."),
        bash(WRITE_PROOF, thinking="The reviewer is right."),
        subagent,
        "The subagent's report.",
        bash("cat proof.txt", thinking="One more look."),
        FINISH,
    )
    advisor.will(REDO, "APPROVE")
    first = await claude(workspace, "Prove it.")
    assert (first["result"], workspace.proof) == (FINISH, "42")
    assert plans_seen(executor) == [0, 0, 1, 1, 0, 1, 1]

    await roomy_gate.restart()
    workspace.env["ANTHROPIC_BASE_URL"] = roomy_gate.url
    resume = ["--resume", first["session_id"]]
    executor.will(
        bash("true", thinking="Again."), "Resumed.", "Forked.", "<summary>All proved.</summary>", "Compacted."
    )
    advisor.always("APPROVE")
    assert (await claude(workspace, "Once more.", *resume))["result"] == "Resumed."
    assert (await claude(workspace, "Another way.", *resume, "--fork-session"))["result"] == "Forked."
    await claude(workspace, "/compact", *resume)
    assert (await claude(workspace, "And now?", *resume))["result"] == "Compacted."

    assert plans_seen(executor)[7:] == [1, 1, 1, 1, 0]
    assert reviewed(advisor, CLAIM, FINISH, "Resumed.", "Forked.", "Compacted.")
    assert not workspace.saw(CLAIM) and not workspace.saw(PLAN)
    assert {request.headers["x-api-key"] for request in executor.requests} == {CALLER_KEY}
    assert {request.headers["x-api-key"] for request in advisor.requests} == {ADVISOR_KEY}


async def test_a_compaction_in_the_middle_of_the_work_is_not_reviewed(
    roomy_gate, workspace, executor, advisor
):
    executor.will(
        bash("ls"), bash(WRITE_PROOF, input_tokens=190_000), "<summary>Half done.</summary>", FINISH
    )
    advisor.always("APPROVE")

    assert (await claude(workspace, "Prove it."))["result"] == FINISH
    assert "Half done." in executor.last.text
    assert reviewed(advisor, FINISH)


async def test_claude_codes_retries_do_not_open_a_closed_gate(start_gate, workspace, executor, advisor):
    workspace.point_at(await start_gate(router={"fail_open": False}))
    workspace.env["CLAUDE_CODE_MAX_RETRIES"] = "3"
    executor.always(CLAIM)
    advisor.always(error(500))

    assert (await claude(workspace, "Prove it.", status=1))["is_error"]
    assert len(advisor.requests) > 3
    assert not workspace.saw(CLAIM)


async def test_claude_code_reads_past_pings_and_retries_an_error_that_follows_them(
    start_gate, workspace, executor, advisor
):
    gate = await start_gate(router=PINGING_ROUTER)
    workspace.point_at(gate)
    executor.will(CLAIM, bash(WRITE_PROOF), CLAIM, FINISH)
    advisor.will(slowly(REDO), slowly("No verdict."), "Still none.", "APPROVE")

    assert (await claude(workspace, "Prove it."))["result"] == FINISH
    assert gate.logged("request", status=200, source="gated_error")
    assert not workspace.saw(CLAIM)


@pytest.mark.parametrize(
    "mishap",
    [error(529), interrupted(FINISH, RESET, after=4), Reply("I will", stop="max_tokens"), Reply()],
    ids=["overloaded", "reset", "out-of-tokens", "empty"],
)
async def test_the_plan_outlives_a_re_run_that_goes_wrong(gate, workspace, executor, advisor, mishap):
    workspace.point_at(gate)
    executor.will(CLAIM, mishap, bash(WRITE_PROOF, thinking="Now properly."), FINISH)
    advisor.will(REDO)

    assert (await claude(workspace, "Prove it."))["result"] == FINISH
    assert plans_seen(executor) == [0, 1, 1, 1]
