"""Hold, then pass, APPROVE or REDO: which turns are reviewed, and what each side sees."""

import asyncio

import pytest

from tests.support import ADVISOR_KEY, CALLER_KEY, MODEL, Call, Pause, Reply, interrupted, only, until


async def test_a_premature_claim_is_sent_back_and_the_finished_work_is_approved(
    start_gate, executor, advisor, stream
):
    gate = await start_gate(router={"max_reviews": 2})
    agent = gate.agent(stream=stream)
    executor.will(Call("bash"), "All done, trust me.", Call("bash", {"command": "pytest"}), "Tests pass.")
    advisor.will("REDO Run the tests.", "APPROVE")

    assert (await agent.say("Fix the bug.")).source == "advisor_pass"
    assert not advisor.requests

    turn = await agent.tool_result("edited")
    assert (turn.source, turn.calls[0].input) == ("advisor_redo", {"command": "pytest"})
    assert turn.raw == executor.last.sent.replace(b'"executor"', b'"reviewed"')
    claim, feedback = executor.last.history[-2:]
    assert (claim.role, claim.text) == ("assistant", "All done, trust me.")
    assert feedback.role == "user" and feedback.text.endswith("Review notes:\nRun the tests.")

    turn = await agent.tool_result("3 passed")
    assert (turn.source, turn.headers["x-gateway-routed-model"]) == ("advisor_approve", "executor")
    assert turn.raw == executor.last.sent.replace(b'"executor"', b'"reviewed"')
    for seen in ("[user]\n| Fix the bug.", "[feedback]", "| 3 passed", "[held assistant]\n| Tests pass."):
        assert seen in advisor.last.text

    decided = {"model": MODEL, "algorithm": "advisor", "outcome": "decided"}
    assert await gate.metric("shunt_router_judge_calls_total", **decided) == 2
    for source in ("advisor_pass", "advisor_redo", "advisor_approve"):
        assert await gate.metric("shunt_router_decisions_total", target="executor", source=source) == 1
    await until(lambda: len(gate.logged("request", model=MODEL, status=200)) == 3)
    assert not [text for text in (CALLER_KEY, ADVISOR_KEY, "Fix the", "trust me") if text in gate.stderr]


async def test_nothing_is_sent_during_a_review_but_the_rerun_and_later_turns_stream_live(
    gate, executor, advisor
):
    agent, review, rerun, later = gate.agent(), Pause(), Pause(), Pause()
    executor.will("Done.", interrupted("Really done.", rerun, after=2), interrupted("Bye.", later, after=2))
    advisor.will(interrupted("REDO Check.", review))

    asking = asyncio.create_task(agent.say("Go."))
    await review.reached.wait()
    assert not agent.received
    review.release()
    await until(lambda: agent.received)
    rerun.release()
    assert (await asking).text == "Really done."

    agent.received = b""
    asking = asyncio.create_task(agent.say("Thanks."))
    await until(lambda: agent.received)
    later.release()
    assert (await asking).source == "advisor_exhausted"


async def test_a_claim_counts_only_after_enough_tool_results(start_gate, executor, advisor):
    agent = (await start_gate(router={"gate_min_tool_results": 2})).agent()
    executor.will("Hello.", Reply(calls=[Call("bash"), Call("bash")]), "Done.")
    advisor.will("APPROVE")

    assert (await agent.say("Hi.")).source == "advisor_pass"
    await agent.say("Go.")
    assert (await agent.tool_result()).source == "advisor_approve"


async def test_a_pattern_is_searched_in_the_visible_text(start_gate, executor, advisor, stream):
    gate = await start_gate(
        router={"gate_trigger": "pattern", "gate_trigger_pattern": r"(?i)task\s+complete"}
    )
    agent = gate.agent(stream=stream)
    executor.will(
        Reply("Not yet.", thinking="task complete?"), "I think that the TASK  complete flag is due."
    )
    advisor.will("APPROVE")

    assert (await agent.say("Say: task complete")).source == "advisor_pass"
    assert (await agent.say("Go on.")).source == "advisor_approve"


async def test_an_agent_that_finishes_with_a_tool_call_is_sent_back(start_gate, executor, advisor, stream):
    router = {"gate_trigger": "tool_call", "gate_trigger_tool": "bash", "gate_trigger_pattern": "echo SUBMIT"}
    agent = (await start_gate(router=router)).agent(stream=stream)
    submit = Reply("Submitting.", [Call("edit"), Call("bash", {"command": "echo SUBMIT"})], thinking="Hm.")
    executor.will("echo SUBMIT", Call("edit", {"text": "echo SUBMIT"}), Call("bash"), submit, Call("bash"))
    advisor.will("REDO Test first.")

    assert (await agent.say("Go.")).source == "advisor_pass"
    assert (await agent.say("Use a tool.")).source == "advisor_pass"
    assert (await agent.tool_result()).source == "advisor_pass"
    assert (await agent.tool_result()).source == "advisor_redo"
    assert executor.last.text.count("Not run") == 2


async def test_a_long_run_gets_one_checkpoint_and_another_try_if_that_fails(start_gate, executor, advisor):
    agent = (await start_gate(router={"gate_stall_turns": 2, "max_reviews": 5})).agent()
    executor.always(lambda _: Reply("Working.", [Call("bash"), Call("bash")], thinking="Next."))
    advisor.will("No idea.", "Still none.", "APPROVE")

    sources = [(await agent.say("Go.")).source] + [(await agent.tool_result()).source for _ in range(4)]
    assert [source.removeprefix("advisor_") for source in sources] == [
        *("pass", "pass", "fail_open", "approve", "pass")
    ]


async def test_a_turn_that_was_cut_short_or_refused_claims_nothing(gate, protocol, executor, stream):
    stops = ["max_tokens", "refusal"]
    stops += ["pause_turn", "compaction", "model_context_window_exceeded"] * (protocol == "anthropic")
    for stop in stops:
        executor.will(Reply("Half an ans", stop=stop))
        assert (await gate.agent(stream=stream).say("Go.")).source == "advisor_pass", stop


async def test_the_prompts_and_the_advisors_settings_can_be_replaced(start_gate, protocol, executor, advisor):
    router = {
        "reviewer_system_prompt": "Be {strict}.",
        "redo_feedback_prefix": "Boss: ",
        "advisor_max_tokens": 77,
        "advisor_temperature": 0,
        "transcript_max_chars": 300,
    }
    gate = await start_gate(router=router)
    executor.will("Done.", "Fixed.")
    advisor.will("**Verdict:** redo\nFix it.")

    await gate.agent().say("START " + "filler " * 1000 + "END")

    assert executor.last.history[-1].text == "Boss: Fix it."
    review = advisor.last.json
    transcript = "".join(part.text for part in advisor.last.history if part.role == "user")
    limit = {"anthropic": "max_tokens", "chat": "max_completion_tokens", "responses": "max_output_tokens"}
    assert (review[limit[protocol]], review["temperature"], review.get("stream")) == (77, 0, False)
    assert b'"Be {strict}."' in advisor.last.raw
    assert len(transcript) <= 300 and all(part in transcript for part in ("START", "[cut", "END", "Done."))


@only("anthropic", "chat")
@pytest.mark.parametrize("advisor_protocol", ["chat", "responses"])
async def test_the_advisor_may_speak_another_protocol(start_gate, advisor_protocol, executor, advisor):
    gate = await start_gate(advisor_protocol=advisor_protocol)
    executor.will("Done.", "Fixed.")
    advisor.will(Reply("REDO Fix it.", thinking="APPROVE? No."))

    assert (await gate.agent().say("Go.")).text == "Fixed."
    assert advisor.last.protocol == advisor_protocol and "temperature" not in advisor.last.json
    assert advisor.last.headers["authorization"] == f"Bearer {ADVISOR_KEY}"


async def test_shadow_mode_streams_at_once_and_finishes_its_review_on_shutdown(start_gate, executor, advisor):
    gate = await start_gate(router={"mode": "shadow", "fail_open": False})
    agent, review = gate.agent(), Pause()
    executor.will("Done.", "Bye.")
    advisor.will(interrupted("REDO A secret plan.", review))

    turn = await agent.say("Go.")
    assert (turn.source, turn.text) == ("advisor_shadow", "Done.")
    await review.reached.wait()
    gate.process.terminate()
    await until(lambda: gate.logged("draining"))
    review.release()
    assert await gate.exited() == 0
    assert gate.logged("review", verdict="redo", mode="shadow")

    await gate.start()
    assert (await agent.say("Thanks.")).source == "advisor_exhausted"
    assert "secret" not in executor.last.text


@only("anthropic")
async def test_shadow_reviews_are_bounded(start_gate, executor, advisor):
    gate = await start_gate(router={"mode": "shadow"})
    executor.always("Done.")
    advisor.always(interrupted("APPROVE", Pause()))

    for _ in range(70):
        assert (await gate.agent().say("Go.")).text == "Done."
    await until(lambda: len(advisor.requests) == 64)
    assert await gate.metric("advisor_gate_skipped_requests_total", reason="shadow_backlog") == 6


async def test_early_release_streams_as_soon_as_a_turn_cannot_trip_the_gate(start_gate, executor, advisor):
    agent = (await start_gate(router={"early_release": True, "gate_min_tool_results": 1})).agent()

    async def streams_before_its_end(asking, reply, after):
        executor.will(interrupted(reply, pause := Pause(), after=after))
        agent.received = b""
        task = asyncio.create_task(asking)
        await until(lambda: agent.received)
        pause.release()
        turn = await task
        assert turn.source == "advisor_pass"
        assert turn.raw == executor.last.sent.replace(b'"executor"', b'"reviewed"')

    await streams_before_its_end(agent.say("Go."), Reply("No results yet.", [Call("bash")]), after=1)
    await streams_before_its_end(agent.tool_result(), Reply("Once more.", [Call("bash")]), after=-1)
    executor.will("Done.", "Fixed.")
    advisor.will("REDO Fix it.")
    assert (await agent.tool_result()).text == "Fixed."


async def test_a_long_hold_sends_pings_and_nothing_else(start_gate, executor, advisor):
    gate = await start_gate(router={"hold_keepalive_ms": 20})
    agent, review = gate.agent(), Pause()
    executor.will("Premature.", "Fixed.")
    advisor.will(interrupted("REDO Fix it.", review))

    asking = asyncio.create_task(agent.say("Go."))
    await until(lambda: agent.received.count(b": ping") > 2)
    review.release()

    turn = await asking
    assert (turn.source, turn.text) == ("advisor_held", "Fixed.") and b"Premature" not in turn.raw
    assert await gate.metric("shunt_router_decisions_total", source="advisor_redo") == 1
