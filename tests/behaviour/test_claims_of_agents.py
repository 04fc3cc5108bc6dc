"""Where a task begins, and which call ends it, for agents that could be taken for one another."""

import pytest

from tests.support import AUTO, Call, only

pytestmark = only("chat")


def offering(gate, *names):
    agent = gate.agent()
    agent.fields["tools"] += [{"type": "function", "function": {"name": name}} for name in names]
    return agent


async def test_a_user_who_says_continue_again_has_that_answer_reviewed_too(start_gate, executor, advisor):
    agent = (await start_gate(router=AUTO)).agent()
    executor.always("Done.")
    advisor.always("REDO Try again.")

    turns = [await agent.say(text) for text in ("Fix it.", "continue", "continue", "continue")]

    assert [turn.source for turn in turns] == ["advisor_redo"] * 4
    assert len({turn.headers["x-gateway-task"] for turn in turns}) == 4


async def test_a_harness_that_keeps_asking_for_its_submit_tool_renews_no_budget(
    start_gate, executor, advisor
):
    agent = offering(await start_gate(router=AUTO), "finish")
    executor.always("Done.")
    advisor.always("REDO Try again.")

    turns = [await agent.say(text) for text in ("Fix it.", *["Call finish when you are done."] * 3)]

    assert [turn.source for turn in turns] == ["advisor_redo"] * 2 + ["advisor_exhausted"] * 2


@pytest.mark.parametrize("name", ["mcp__todoist__complete_task", "mcp__phone__answer", "mcp__ci__end_run"])
async def test_a_servers_own_business_leaves_the_answer_its_review(start_gate, executor, advisor, name):
    agent = offering(await start_gate(router=AUTO), name)
    executor.will(Call(name), "Done.")
    advisor.always("APPROVE")

    turns = [await agent.say("Go."), await agent.tool_result()]

    assert [turn.source for turn in turns] == ["advisor_pass", "advisor_approve"]


@pytest.mark.parametrize("tools", [True, False])
@pytest.mark.parametrize(
    ("task", "nudge"),
    [("Fix it. Reply with TERMINATE when you are done.", "Go on."), ("Fix it.", "Go on, or say ALL_DONE.")],
)
async def test_a_harness_that_waits_for_an_agreed_word_renews_no_budget(
    start_gate, executor, advisor, tools, task, nudge
):
    agent = (await start_gate(router=AUTO)).agent(tools=tools)
    executor.always("I have looked into it.")
    advisor.always("REDO Try again.")

    turns = [await agent.say(text) for text in (task, *[nudge] * 3)]

    assert [turn.source for turn in turns] == ["advisor_redo"] * 2 + ["advisor_exhausted"] * 2


@pytest.mark.parametrize(
    ("task", "answer"),
    [("Fix it, and end with DONE.", "Fixed. DONE"), ("Fix it. Always write the COMPLETE file.", "Fixed.")],
)
async def test_a_user_may_repeat_where_no_word_is_owed(start_gate, executor, advisor, task, answer):
    agent = (await start_gate(router=AUTO)).agent()
    executor.always(answer)
    advisor.always("REDO Try again.")

    turns = [await agent.say(text) for text in (task, *["continue"] * 3)]

    assert [turn.source for turn in turns] == ["advisor_redo"] * 4
