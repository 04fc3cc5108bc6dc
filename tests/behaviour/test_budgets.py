"""Who shares a budget, what spends it, and what a failed review does."""

import asyncio
import json

from tests.support import STALL, Pause, Raw, Reply, error, interrupted, only, until

CLAUDE_CODE = {"user-agent": "claude-cli/2.1.358 (external, sdk-cli)"}


async def sources(*agents):
    return [(await agent.say("Go.")).source.removeprefix("advisor_") for agent in agents]


async def test_each_session_has_a_budget_and_so_has_each_sessionless_request(gate, executor, advisor):
    executor.always("Done.")
    advisor.always("APPROVE")
    one, other, nobody = gate.agent(), gate.agent(), gate.agent(session=None)

    assert await sources(one, one, other) == ["approve", "exhausted", "approve"]
    assert await sources(nobody, nobody) == ["approve", "approve"]
    await gate.reconfigure(advisor_max_tokens=99)
    assert await sources(one) == ["exhausted"]
    await gate.restart()
    assert await sources(one, gate.agent()) == ["exhausted", "approve"]


async def test_racing_turns_at_two_gates_on_one_file_make_exactly_max_reviews(start_gate, executor, advisor):
    first = await start_gate(router={"max_reviews": 3})
    second = await start_gate(router={"max_reviews": 3}, state=first.config["state"])
    executor.always("Done.")
    advisor.always("APPROVE")

    agents = [gate.agent(session="shared") for gate in (first, second) * 25]
    turns = await asyncio.gather(*(agent.say("Go.") for agent in agents))

    assert len(advisor.requests) == [turn.source for turn in turns].count("advisor_approve") == 3
    assert {turn.text for turn in turns} == {"Done."}


async def test_a_failed_review_serves_the_turn_is_refunded_and_is_counted(start_gate, executor, advisor):
    gate = await start_gate(router={"judge_max_response_bytes": 2000})
    executor.always("Done.")
    failures = [
        ("upstream_error", error(401)),
        ("upstream_error", Raw(status=307, headers={"location": "/elsewhere"})),
        ("oversized", "APPROVE " + "x" * 2000),
        ("invalid_reply", *["I would APPROVE this."] * 2),
        ("invalid_reply", *[Raw([b"<html>"])] * 3),
        ("invalid_reply", Reply(thinking="APPROVE, I think", stop="max_tokens")),
    ]
    for outcome, *attempts in failures:
        agent, before = gate.agent(), await gate.metric("shunt_router_judge_calls_total", outcome=outcome)
        advisor.will(*attempts, "APPROVE")
        assert await sources(agent, agent) == ["fail_open", "approve"]
        assert await gate.metric("shunt_router_judge_calls_total", outcome=outcome) == before + 1
    await until(lambda: "advisor_max_tokens" in gate.logged("review", outcome="invalid_reply")[-1]["error"])


@only("anthropic")
async def test_a_slow_advisor_is_cut_off_before_or_after_its_headers(start_gate, executor, advisor):
    gate = await start_gate(router={"judge_timeout_ms": 500})
    executor.always("Done.")
    for after in (None, 1):
        advisor.will(interrupted("APPROVE", STALL, after=after))
        assert await sources(gate.agent()) == ["fail_open"]
        await until(advisor.last.hung_up.is_set)
    assert await gate.metric("shunt_router_judge_calls_total", outcome="timeout") == 2


async def test_three_failed_reviews_open_the_session(gate, executor, advisor):
    executor.always("Done.")
    advisor.always(error(404))

    assert await sources(*[gate.agent()] * 4) == ["fail_open"] * 3 + ["exhausted"]


async def test_a_closed_gate_stays_closed_through_retries(start_gate, executor, advisor, stream):
    gate = await start_gate(router={"fail_open": False, "max_judge_calls": 5})
    agent = gate.agent(stream=stream)
    executor.always("Unreviewed.")
    advisor.always("Secret musings.")

    turns = [await agent.say("Go.") for _ in range(7)]

    assert {(turn.status, turn.source) for turn in turns} == {(502, "gated_error")}
    assert [turn.headers.get("x-should-retry") for turn in turns] == [None] * 5 + ["false"] * 2
    assert "invalid_reply" in turns[0].error and "max_judge_calls" in turns[-1].error
    assert not any(b"Unreviewed" in turn.raw or b"Secret" in turn.raw for turn in turns)
    assert len(advisor.requests) == 5 * 2  # each review asks a second time
    assert await gate.metric("shunt_router_judge_calls_total", outcome="budget_exhausted") == 2


@only("anthropic")
async def test_a_closed_gate_opens_after_max_failed_consults_if_that_is_set(start_gate, executor, advisor):
    gate = await start_gate(router={"fail_open": False, "max_failed_consults": 3})
    executor.always("Done.")
    advisor.always(error(401))

    assert await sources(*[gate.agent()] * 4) == ["gated_error"] * 3 + ["exhausted"]


@only("anthropic")
async def test_no_turn_slips_past_a_closed_gate_beside_a_review_that_then_fails(
    start_gate, executor, advisor
):
    gate, review = await start_gate(router={"fail_open": False}), Pause()
    executor.always("Done.")
    advisor.will(interrupted("Hm.", review), "Hm.", "APPROVE")

    first = asyncio.create_task(gate.agent(session="s").say("Go."))
    await review.reached.wait()
    second = asyncio.create_task(gate.agent(session="s").say("Go."))
    await until(lambda: len(executor.requests) == 2 and b"message_stop" in executor.last.sent)
    await gate.get("/routes")
    review.release()

    assert [(await first).source, (await second).source] == ["gated_error", "advisor_approve"]


async def test_a_client_that_leaves_cancels_the_calls_and_keeps_its_review(start_gate, executor, advisor):
    gate = await start_gate(router={"max_failed_consults": 1})
    agent = gate.agent()
    executor.always("Done.")
    for model in (executor, advisor):
        model.will(interrupted("APPROVE", pause := Pause(), after=1))
        asking = asyncio.create_task(agent.say("Go."))
        await pause.reached.wait()
        asking.cancel()
        await until(model.last.hung_up.is_set)
    await until(lambda: len(gate.logged("request", status=499)) == 2)

    advisor.will("APPROVE")
    assert await sources(agent) == ["approve"]


@only("anthropic")
async def test_side_requests_and_subagents_spend_nothing(gate, executor, advisor):
    executor.always("Done.")
    advisor.will("APPROVE")
    codex = "x-codex-turn-metadata"
    side_requests = [
        {"headers": {"x-claude-code-request-class": "auxiliary"}},
        {"headers": {"x-claude-code-request-class": "compaction"}},
        {"headers": {"x-claude-code-request-class": "subagent"}},
        {"headers": CLAUDE_CODE | {"x-claude-code-agent-id": "a1"}},
        {"headers": CLAUDE_CODE, "tools": False},
        {"headers": {"user-agent": "opencode/1.19.5"}, "tools": False},
        {"headers": {"x-parent-session-id": "parent"}},
        {"headers": {codex: json.dumps({"request_kind": "compaction"})}},
        {"headers": {codex: json.dumps({"request_kind": "turn"}), "x-openai-subagent": "review"}},
    ]
    for options in side_requests:
        assert await sources(gate.agent(session="s", **options)) == ["skipped"], options

    search = gate.agent(session="s", headers=CLAUDE_CODE)
    search.fields["tools"] = [{"type": "web_search_20250305", "name": "web_search"}]
    cached = {"type": "text", "text": "Hello.", "cache_control": {"type": "ephemeral"}}
    messages = [{"role": "user", "content": [cached]}, {"role": "user", "content": "Sum it up."}]
    compaction = gate.agent(session="s", headers=CLAUDE_CODE, messages=messages)
    plain_client = gate.agent(session="s", tools=False)
    assert await sources(search, compaction, plain_client) == ["skipped", "skipped", "approve"]


@only("anthropic")
async def test_reviewed_subagents_each_have_a_budget(start_gate, executor, advisor):
    gate = await start_gate(router={"review_subagents": True})
    executor.always("Done.")
    advisor.always("APPROVE")
    one, two = (gate.agent(session="s", headers={"x-claude-code-agent-id": name}) for name in "ab")

    assert await sources(one, one, two, gate.agent(session="s")) == [
        "approve",
        "exhausted",
        "approve",
        "approve",
    ]


@only("anthropic")
async def test_a_budget_can_follow_a_prompt_or_another_header(start_gate, executor, advisor):
    gate = await start_gate(router={"budget_scope": "prompt", "session_headers": ["X-Job"]})
    executor.always("Done.")
    advisor.always("APPROVE")
    one, two = (gate.agent(session=None, headers={"x-job": "7", "x-claude-code-prompt-id": p}) for p in "ab")
    no_job = gate.agent()

    assert await sources(one, one, two) == ["approve", "exhausted", "approve"]
    assert await sources(no_job, no_job) == ["approve", "approve"]


async def test_a_budget_can_follow_a_conversation_that_has_no_session(start_gate, executor, advisor):
    gate = await start_gate(router={"budget_scope": "conversation"})
    executor.always("Done.")
    advisor.always("APPROVE")
    agent, stranger = gate.agent(session=None), gate.agent(session=None, key="sk-another")

    assert await sources(agent, agent, stranger) == ["approve", "exhausted", "approve"]
    assert (await gate.agent(session=None).say("Another task.")).source == "advisor_approve"


@only("anthropic")
async def test_a_token_count_goes_straight_to_the_executor(gate, executor, advisor):
    agent = gate.agent()
    body = {"model": "reviewed", "messages": [{"role": "user", "content": "Hi."}]}

    turn = await agent.post(body, "/v1/messages/count_tokens?beta=true")

    assert (turn.json, executor.last.query) == ({"input_tokens": 42}, "beta=true")
    assert not advisor.requests
