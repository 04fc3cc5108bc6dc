"""An advisor that answers, but not with a verdict."""

import pytest

from tests.support import AUTO, Raw


@pytest.mark.parametrize(
    "unclear", ["The tests were never run, which is a worry.", "REDO: No, the tests fail."]
)
async def test_an_advisor_that_gives_no_verdict_is_asked_for_one(start_gate, executor, advisor, unclear):
    agent = (await start_gate(router=AUTO)).agent()
    executor.will("Done.", "Tested.")
    advisor.will(unclear, "REDO Run the tests.")

    turn = await agent.say("Fix it.")

    assert (turn.source, turn.text) == ("advisor_redo", "Tested.")
    first, second = advisor.requests
    assert "had no verdict" in second.text and "had no verdict" not in first.text


async def test_it_is_asked_only_once_more_since_each_answer_is_paid_for(start_gate, executor, advisor):
    agent = (await start_gate(router=AUTO)).agent()
    executor.will("Done.")
    advisor.always("Who can say?")

    assert ((await agent.say("Fix it.")).source, len(advisor.requests)) == ("advisor_fail_open", 2)


async def test_a_proxys_page_in_place_of_a_reply_costs_no_review(start_gate, executor, advisor):
    agent = (await start_gate(router=AUTO)).agent()
    executor.will("Done.")
    advisor.will(Raw([b"<html>Back in a moment</html>"], headers={"content-type": "text/html"}), "APPROVE")

    assert (await agent.say("Fix it.")).source == "advisor_approve"
