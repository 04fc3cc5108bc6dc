"""What a review leaves behind: an entry in the trail, and a log line."""

import time

import pytest

from advisor_gate.state.review import MAX_TEXT_CHARS
from tests.support import Call, Reply, edited, error, only, until


async def test_a_review_is_recorded_and_logged_without_its_text(agent, gate, executor, advisor):
    executor.will(Reply("Done.", input_tokens=900, output_tokens=9), Call("bash"))
    advisor.will(Reply("REDO Run the tests.", input_tokens=500, output_tokens=5))
    started = time.time()
    await agent.say("Fix it.")

    [entry] = (await gate.get("/reviews"))["reviews"]
    [line] = await until(lambda: gate.logged("review"))
    facts = {
        "id": entry["id"],
        "route": "reviewed",
        "session": agent.session,
        "mode": "enforce",
        "trigger": "no_tool_call",
        "outcome": "decided",
        "verdict": "redo",
        "advisor": "advisor",
        "latency_ms": entry["latency_ms"],
        "advisor_tokens": {"input": 500, "output": 5, "cached": 0},
        "held_tokens": {"input": 900, "output": 9, "cached": 0},
    }
    assert facts.items() <= entry.items() and facts.items() <= line.items()
    assert (entry["held_text"], entry["plan"]) == ("Done.", "Run the tests.")
    assert started <= entry["time"] <= time.time()
    assert not any(text in gate.stderr for text in ("Fix it.", "Done.", "Run the tests."))


@only("anthropic")
async def test_text_is_logged_on_request_and_cannot_forge_a_line(start_gate, executor, advisor):
    gate = await start_gate(server={"log_review_text": True})
    executor.will(claim := 'Done.\n{"event": "forged"}\n', Call("bash"))
    advisor.will("REDO Run the tests.")
    await gate.agent().say("Fix it.")
    await gate.stop()
    [line] = gate.logged("review")
    assert (line["held_text"], line["plan"]) == (claim, "Run the tests.")
    assert not gate.logged("forged")


@only("anthropic")
@pytest.mark.parametrize(
    ("answer", "outcome"), [(error(403, "quoted words"), "upstream_error"), ("quoted words", "invalid_reply")]
)
async def test_a_failed_review_keeps_the_advisors_words_for_the_trail_alone(
    gate, executor, advisor, answer, outcome
):
    executor.will("Done.")
    advisor.always(answer)
    await gate.agent().say("Fix it.")
    [entry] = (await gate.get("/reviews?result=failed"))["reviews"]
    [line] = await until(lambda: gate.logged("review", outcome=outcome, verdict=None))
    assert "quoted words" in entry["error"] and line["error"] and "quoted words" not in gate.stderr


@only("anthropic")
async def test_a_long_turn_is_recorded_by_its_two_ends_and_a_plan_whole(gate, executor, advisor):
    text = f"Start{'.' * 40_000}end"
    executor.will(text, Call("bash"))
    advisor.will(f"REDO {text}")
    await gate.agent(stream=False).say("Fix it.")
    [entry] = (await gate.get("/reviews"))["reviews"]
    held = entry["held_text"]
    assert held.startswith("Start") and held.endswith("end") and len(held) <= MAX_TEXT_CHARS
    assert entry["plan"] == text


async def test_text_that_is_not_unicode_is_recorded_all_the_same(agent, gate, executor, advisor):
    def spoiled(text):
        return edited(text, lambda chunks: [chunk.replace(b"@", rb"\ud800") for chunk in chunks])

    executor.will(spoiled("Done @"), Call("bash"))
    advisor.will(spoiled("REDO Test @"))
    assert (await agent.say("Fix it.")).source == "advisor_redo"
    [entry] = (await gate.get("/reviews"))["reviews"]
    assert entry["held_text"].startswith("Done") and entry["plan"].startswith("Test")


@only("anthropic")
async def test_a_shadow_review_is_logged_before_a_short_job_ends(start_gate, executor, advisor):
    gate = await start_gate(router={"mode": "shadow"})
    executor.will("Done.")
    advisor.will("REDO Run the tests.")
    await gate.agent().say("Fix it.")
    await gate.stop()
    assert len(gate.logged("review", mode="shadow", verdict="redo")) == 1
