"""What works without the gate works with it."""

import asyncio
import json
import platform

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from tests.support import (
    ADVISOR_KEY,
    AUTO,
    CUT,
    Call,
    Pause,
    Raw,
    edited,
    error,
    interrupted,
    only,
    until,
)


@pytest.fixture(params=[None, "no_tool_call"], ids=["held-rerun", "live-rerun"])
async def roomy_gate(request, start_gate):
    return await start_gate(router={"gate_trigger": request.param, "max_reviews": 2})


async def test_a_refused_rerun_gives_the_held_turn_and_leaves_no_plan(roomy_gate, executor, advisor, stream):
    agent = roomy_gate.agent(stream=stream)
    executor.will("Claim.", error(400, "prompt is too long"), Call("bash"))
    advisor.will("REDO The plan.")

    turn = await agent.say("Go.")
    assert (turn.source, turn.text) == ("advisor_fail_open", "Claim.")
    await agent.say("Continue.")
    assert "The plan." not in executor.last.text


@only("anthropic")
async def test_a_rerun_is_tried_three_times_before_the_held_turn_goes_out(roomy_gate, executor, advisor):
    advisor.always("REDO The plan.")
    executor.will("Claim.", error(529), interrupted("Fixed.", CUT, after=1), Call("bash"))
    assert (await roomy_gate.agent().say("Go.")).calls
    executor.will("Claim.", *[error(500)] * 3)
    assert (await roomy_gate.agent().say("Go.")).text == "Claim."


@only("anthropic")
async def test_a_closed_gate_lets_no_rejected_turn_out_when_its_rerun_is_refused(
    start_gate, executor, advisor
):
    agent = (await start_gate(router={"fail_open": False})).agent()
    executor.will("Claim.", error(400), "Better.")
    advisor.will("REDO The plan.", "APPROVE")

    turn = await agent.say("Go.")
    assert (turn.status, turn.headers["x-should-retry"]) == (502, "false") and b"Claim" not in turn.raw
    assert (await agent.say("Go.")).source == "advisor_approve"


async def test_a_restored_plan_never_fails_a_later_request(roomy_gate, executor, advisor):
    agent = roomy_gate.agent()
    executor.will("Claim.", Call("bash"))
    executor.always(lambda request: error(400, "too long") if "The plan." in request.text else Call("bash"))
    advisor.will("REDO The plan.")
    await agent.say("Go.")

    assert (await agent.tool_result()).calls and (await agent.tool_result()).calls
    assert [request.text.count("The plan.") for request in executor.requests] == [0, 1, 1, 0, 0]
    assert await roomy_gate.metric("advisor_gate_lost_plans_total", reason="refused") == 1


@only("chat")
async def test_no_user_message_follows_the_result_of_a_discarded_call(start_gate, executor, advisor):
    executor.will(Call("finish"), "Fixed.")
    advisor.will("REDO The plan.")
    await (await start_gate(router=AUTO)).agent().say("Go.")

    roles = [message["role"] for message in executor.last.json["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


@only("anthropic")
async def test_a_rerun_carries_no_resumption_token_and_a_thread_is_sent_whole(gate, executor, advisor):
    executor.will("Claim.", "Fixed.", "Done.")
    advisor.will("REDO The plan.")
    await gate.agent(resumption={"type": "enabled", "token": "t"}).say("Go.")
    assert executor.last.json["resumption"] == {"type": "enabled"}

    threaded = gate.agent(thread={"type": "continue", "previous_message_id": "msg_1"})
    turn = await threaded.say("Go.")
    assert (turn.status, turn.json["error"]["details"]) == (400, {"error_code": "thread_unsupported_request"})
    await gate.reconfigure(mode="shadow")
    assert (await threaded.say("Go.")).text == "Done."


@only("responses")
async def test_a_permanent_error_keeps_its_code_even_after_pings(start_gate, executor):
    gate = await start_gate(router={"hold_keepalive_ms": 200})
    overflow = {"code": "context_length_exceeded", "message": "Too long."}
    failed = {"type": "response.failed", "response": {"status": "failed", "error": overflow}}
    event = b"event: response.failed\ndata: %b\n\n" % json.dumps(failed).encode()
    executor.will(edited("Secret.", lambda chunks: [*chunks[:-1], event]))
    executor.will(
        Raw([json.dumps({"error": overflow}).encode()], status=400, before=lambda _: asyncio.sleep(0.5))
    )

    for _ in range(2):
        turn = await gate.agent().say("Go.")
        assert (turn.status, turn.events[-1]["response"]["error"]["code"]) == (200, "context_length_exceeded")
        assert b"Secret" not in turn.raw


@only("responses")
async def test_unfinished_turns_are_no_claims_and_references_are_no_obstacle(
    start_gate, upstream, executor, advisor
):
    upstream.strict, gate = False, await start_gate(router=AUTO)
    executor.always("Done.")
    advisor.will("APPROVE")
    task = {"role": "user", "content": "Go."}
    failed = {
        "type": "shell_call_output",
        "call_id": "c",
        "output": [{"stdout": "3 FAILED", "outcome": {"exit_code": 1}}],
    }
    mcp = {"type": "mcp_call", "id": "m", "name": "lookup", "arguments": "{}", "output": "no such user"}
    novel = {"type": "novel", "finding": "disk full", "encrypted_content": "SECRET"}

    assert (await gate.agent(generate=False).send(task)).source == "advisor_skipped"
    assert (await gate.agent().send(task, {"type": "compaction_trigger"})).source == "advisor_skipped"
    turn = await gate.agent().send(task, {"type": "item_reference", "id": "fc_1"}, failed, mcp, novel)
    assert turn.source == "advisor_approve" and "SECRET" not in advisor.last.text
    assert all(
        text in advisor.last.text for text in ("3 FAILED", '"exit_code":1', "no such user", "disk full")
    )


async def test_half_a_character_in_a_request_is_forwarded(gate, executor, advisor):
    agent = gate.agent()
    executor.will("Claim.", "Fixed.", "Bye.")
    advisor.will("REDO The plan.")

    await agent.say("Cut here: \ud83d")
    assert executor.last.text.count("The plan.") and b"\\ud83d" in executor.requests[0].raw
    assert (await agent.say("Thanks.")).text == "Bye."


async def test_a_turn_that_the_gate_cannot_read_follows_fail_open(gate, executor):
    executor.always(Raw([b'{"novel": true}'], headers={"content-type": "application/json"}))
    agent = gate.agent(stream=False)
    body = agent.body([{"role": "user", "content": "Go."}])

    turn = await agent.post(body)
    assert (turn.source, turn.json) == ("advisor_fail_open", {"novel": True})
    assert await gate.metric("advisor_gate_unreviewed_total", reason="unreadable") == 1
    await gate.reconfigure(fail_open=False)
    assert (await agent.post(body)).status == 502


@only("chat")
async def test_the_longest_turn_that_a_model_writes_is_held(gate, executor, advisor):
    executor.will(edited("Done, all of it.", lambda chunks: [chunks[0], chunks[1] * 128_000, *chunks[2:]]))
    advisor.will("APPROVE")
    async with gate.http.post(
        gate.url + "/v1/chat/completions", json=gate.agent().body([{"role": "user", "content": "Go."}])
    ) as response:
        assert response.headers["x-gateway-route-source"] == "advisor_approve"
        assert len(await response.read()) > 16 * 2**20


@only("anthropic")
async def test_a_request_that_was_admitted_is_not_shed(start_gate, executor, advisor):
    gate = await start_gate(server={"max_buffered_bytes": 2**20})
    executor.always(interrupted("Done.", pause := Pause()))
    advisor.always("APPROVE")
    asking = [asyncio.create_task(gate.agent().say("x" * 100_000)) for _ in range(12)]
    await until(lambda: len(executor.requests) + sum(task.done() for task in asking) == 12)
    pause.release()

    sources = [turn.source for turn in await asyncio.gather(*asking)]
    assert 0 < sources.count("advisor_approve") == len(executor.requests) < 12


@only("anthropic")
async def test_reviews_that_wait_for_the_advisor_keep_no_agent_out(start_gate, executor, advisor):
    gate = await start_gate(server={"max_buffered_bytes": 2**20}, router={"transcript_max_chars": 50_000})
    executor.always("Done.")
    advisor.always(interrupted("APPROVE", pause := Pause()))

    asking = []
    for number in range(1, 8):  # their requests fit the limit, but not with their transcripts
        asking.append(asyncio.create_task(gate.agent().say("x" * 100_000)))
        await until(lambda number=number: len(advisor.requests) == number or asking[-1].done())
    assert await gate.metric("advisor_gate_buffered_bytes") > 2**20
    pause.release()

    assert [turn.source for turn in await asyncio.gather(*asking)] == ["advisor_approve"] * 7


@only("anthropic")
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told what to keep")
async def test_the_memory_of_a_burst_goes_back(start_gate, executor):
    gate = await start_gate(server={"max_buffered_bytes": 2**27})
    executor.always(interrupted(Call("bash"), pause := Pause()))
    process = psutil.Process(gate.process.pid)
    idle = process.memory_info().rss

    asking = [asyncio.create_task(gate.agent().say("x" * 900_000)) for _ in range(120)]
    await until(lambda: len(executor.requests) == 120)
    assert process.memory_info().rss > idle + 100e6
    pause.release()
    await asyncio.gather(*asking)

    await until(lambda: process.memory_info().rss < idle + 70e6)


@pytest.fixture
async def provider():
    """Answers anything with what it was asked."""

    async def echo(request):
        said = {"method": request.method, "path": request.path_qs, "body": (await request.read()).decode()}
        return web.json_response(said | {"headers": dict(request.headers)}, status=207)

    async with RawTestServer(echo) as server:
        yield f"http://127.0.0.1:{server.port}/v1"


@only("responses")
async def test_what_is_not_reviewed_is_relayed_unread(start_gate, provider, http):
    gate = await start_gate(providers={"executor": {"base_url": provider}}, router={"mode": "shadow"})
    upload = {"content-type": "multipart/form-data; boundary=x"}
    for method, path, body, headers in [
        ("POST", "/v1/embeddings", '{"model": "small", "input": "Hi"}', {}),
        ("POST", "/v1/chat/completions", '{"model": "small", "messages": 7}', {}),
        ("POST", "/v1/responses", '{"model": "small", "background": true}', {}),
        ("POST", "/v1/files", "--x--", upload),
        ("GET", "/v1/responses/resp_1?stream=true", "", {}),
        ("DELETE", "/v1/files/f%2F1", "", {}),
    ]:
        headers |= {"authorization": "Bearer sk-mine"}
        async with http.request(
            method, URL(gate.url + path, encoded=True), data=body or None, headers=headers
        ) as response:
            seen = await response.json()
        assert (response.status, seen["method"], seen["path"], seen["body"]) == (207, method, path, body)
        assert headers.items() <= {name.lower(): value for name, value in seen["headers"].items()}.items()
    assert (await gate.agent().post({"model": "reviewed", "input": 7})).status == 207


@only("chat")
async def test_the_gates_own_keys_buy_only_inference_and_the_advisors_nothing(start_gate, provider, http):
    own = {"base_url": provider, "auth": "api_key", "api_key_env": "OWN"}
    gate = await start_gate(
        providers={"executor": own, "advisor": {"base_url": provider}}, env={"OWN": "sk-own"}
    )

    async def ask(method, path):
        async with http.request(
            method, URL(gate.url + path, encoded=True), json={"model": "small"}
        ) as response:
            return response.status, await response.text()

    status, seen = await ask("POST", "/v1/embeddings")
    assert status == 207 and "sk-own" in seen
    for method, path in [
        ("POST", "/v1/fine_tuning/jobs"),
        ("GET", "/v1/files"),
        ("POST", "/v1/embeddings/%2e%2e/files"),
    ]:
        assert (await ask(method, path))[0] in (403, 404)
    gate.config["server"]["default_provider"] = "advisor"
    await gate.reconfigure()
    status, seen = await ask("POST", "/v1/embeddings")
    assert status == 404 and ADVISOR_KEY not in seen


async def test_a_base_url_works_with_or_without_its_version(gate, executor, advisor):
    executor.always("Done.")
    advisor.always("APPROVE")
    for respell in (lambda path: path.removeprefix("/v1"), lambda path: f"/v1{path}/"):
        agent = gate.agent()
        agent.path = respell(agent.path)
        assert (await agent.say("Go.")).source == "advisor_approve"


@only("chat")
async def test_json_that_servers_take_is_taken_and_a_prefill_stays_last(gate, executor, advisor):
    executor.will(" 41.", " 42.")
    advisor.will("REDO Count again.")
    messages = [
        {"role": "user", "content": "NaN?"},
        {"role": "assistant", "content": "It is", "prefix": True},
    ]
    body = {"model": "reviewed", "messages": messages, "logit_bias": {"1": float("-inf")}, "stream": 0}

    assert (await gate.agent().post(b"\xef\xbb\xbf" + json.dumps(body).encode())).text == " 42."
    assert b"-Infinity" in executor.last.raw and executor.last.json["messages"][::3] == messages
