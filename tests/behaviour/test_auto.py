"""Default settings: each claim of a task is reviewed, however the agent makes it."""

from itertools import count

import pytest

from tests.support import AUTO, Call, Reply, error, only, until

SHELL_AGENT = "Reply with exactly one bash block, and you will see its output.\n```bash\nls\n```"
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


@pytest.fixture(params=[True, None], ids=["session", "sessionless"])
def session(request):
    return request.param


@pytest.fixture
async def gate(start_gate):
    return await start_gate(router=AUTO)


def how(turn):
    return turn.source.removeprefix("advisor_")


async def test_each_task_has_its_answer_reviewed_and_a_question_is_no_answer(
    gate, executor, advisor, session
):
    agent = gate.agent(session=session)
    executor.will("Which file?", Call("bash"), "Done.", Call("bash"), "Fixed. Is that all?", "It is 4.")
    advisor.will("REDO Run the tests.", "APPROVE")

    turns = [await agent.say("Fix it."), await agent.say("app.py"), await agent.tool_result()]
    turns += [await agent.tool_result(), await agent.say("And 2 + 2?")]

    assert list(map(how, turns)) == ["pass", "pass", "redo", "exhausted", "approve"]
    first, second, also_second, still_second, third = (turn.headers["x-gateway-task"] for turn in turns)
    assert second == also_second == still_second and len({first, second, third}) == 3
    assert await gate.metric("advisor_gate_unreviewed_total", reason="max_reviews") == 1


async def test_a_rerun_is_reviewed_and_every_round_is_restored(
    start_gate, executor, advisor, stream, session
):
    agent = (await start_gate(router=AUTO | {"max_reviews": 3})).agent(stream=stream, session=session)
    executor.will(
        *(Reply(text, thinking="Hm.") for text in ("Claim one.", "Claim two.", "Proof.")), Call("bash")
    )
    advisor.will("REDO Plan one.", "REDO Plan two.", "APPROVE")

    turn = await agent.say("Go.")
    assert (how(turn), turn.text) == ("redo", "Proof.")
    approved = executor.last.history
    await agent.say("Next.")

    assert executor.last.history[: len(approved)] == approved
    assert all(text in executor.last.text for text in ("Claim one", "Plan one", "Claim two", "Plan two"))


async def test_a_call_that_hands_in_the_work_is_a_claim(start_gate, executor, advisor):
    gate = await start_gate(router=AUTO | {"submit_tools": ["ship_it"]})
    advisor.always("APPROVE")
    claims = [
        Call(name)
        for name in ("finish", "final_result_Report", "StructuredOutput", "mcp__x__submit", "ship_it")
    ]
    steps = [
        Call("submit_form"),
        Call("bash", {"command": "grep -r COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT ."}),
    ]
    for call in [*claims, Call("bash", {"command": SUBMIT}), *steps]:
        executor.will(call)
        assert how(await gate.agent().say("Go.")) == ("pass" if call in steps else "approve"), call


async def test_an_agent_that_writes_its_commands_as_text_has_only_its_submission_reviewed(
    gate, executor, advisor, session
):
    agent = gate.agent(session=session, tools=False)
    executor.will(*(f"Next.\n```bash\n{command}\n```" for command in ("ls", SUBMIT, "pytest", SUBMIT)))
    advisor.will("REDO Run the tests.")

    turns = [
        await agent.say(f"Fix it. {SHELL_AGENT}"),
        await agent.say("app.py"),
        await agent.say("1 passed"),
    ]

    assert list(map(how, turns)) == ["pass", "redo", "exhausted"]
    assert "[tool result]\n| app.py" in advisor.last.text and "Run the tests." in executor.last.text


@only("chat")
async def test_code_in_an_answer_is_no_command(gate, executor, advisor):
    executor.will("Run this:\n```bash\nls -a\n```")
    advisor.will("APPROVE")
    assert how(await gate.agent(tools=False).say("```bash\nls\n``` hides some files. Why?")) == "approve"


@only("chat")
async def test_an_approval_that_the_agent_works_past_leaves_the_real_answer_its_review(
    gate, executor, advisor, session
):
    agent = gate.agent(session=session)
    executor.will(Call("bash"), "That should do.", Call("final_answer"), "Handed in.")
    advisor.always("APPROVE")
    await agent.say("Go.")

    turns = [
        await agent.tool_result(),
        await agent.say("Tool call error: use a tool."),
        await agent.tool_result(),
    ]

    assert list(map(how, turns)) == ["approve", "approve", "pass"]
    assert len({turn.headers["x-gateway-task"] for turn in turns}) == 1


@only("chat")
@pytest.mark.parametrize("trigger", [None, "no_tool_call"])
@pytest.mark.parametrize(
    "rewrite",
    [
        lambda history, n: history,
        lambda history, n: [*history, {"role": "user", "content": f"You are at step {n}."}],
        lambda history, n: [{"role": "user", "content": f"Notes {n}."}, *history[-2:]],
        lambda history, n: [{"role": "user", "content": f"Here is a summary of the conversation: {n}"}],
    ],
    ids=["whole", "nudged", "windowed", "summarised"],
)
async def test_no_client_makes_redos_endless(start_gate, executor, advisor, session, trigger, rewrite):
    agent = (await start_gate(router={"gate_trigger": trigger, "max_reviews": 2})).agent(session=session)
    executor.always(lambda request: Call("bash") if "Try again" in request.history[-1].text else "Done.")
    advisor.always("REDO Try again.")

    turn = await agent.say("Go.")
    for step in count():
        if not turn.calls or step > 9:
            break
        result = {"role": "tool", "tool_call_id": turn.calls[0].id, "content": "ok"}
        agent.history = rewrite([*agent.history, result], step)
        turn = await agent.send()

    assert (turn.text, len(advisor.requests)) == ("Done.", 2)


async def test_a_request_with_no_tools_is_a_side_request_of_a_caller_that_has_tools(gate, executor, advisor):
    executor.always("Done.")
    advisor.always("APPROVE")
    bare, stranger = (gate.agent(session=None, tools=False, key=key) for key in ("sk-one", "sk-other"))

    assert how(await bare.say("Go.")) == "approve"
    await gate.agent(session=None, key="sk-one").say("Go.")
    assert [how(await agent.say("Sum it up.")) for agent in (bare, stranger)] == ["skipped", "approve"]
    assert how(await gate.agent(headers={"x-gateway-review": "skip"}).say("Go.")) == "skipped"
    assert how(await gate.agent(headers={"x-claude-code-request-class": "novel"}).say("Go.")) == "approve"
    await gate.reconfigure(review_without_tools=True)
    assert how(await bare.say("Again.")) == "approve"


@pytest.mark.parametrize("trigger", [None, "no_tool_call"])
async def test_watched_calls_are_reviewed_before_they_run_and_leave_the_claim_its_review(
    start_gate, executor, advisor, trigger
):
    agent = (await start_gate(router={"gate_trigger": trigger, "review_tools": ["cancel_*"]})).agent()
    executor.will(Call("cancel_trip"), Call("look_up"), Call("cancel_seat"), "Done.")
    advisor.will("REDO Check the policy first.", "APPROVE", "APPROVE")

    turns = [await agent.say("Go."), await agent.tool_result(), await agent.tool_result()]

    assert list(map(how, turns)) == ["redo", "approve", "approve"] and turns[0].calls[0].name == "look_up"


@only("anthropic")
async def test_a_checkpoint_counts_the_tasks_turns_and_leaves_the_claim_its_review(
    start_gate, executor, advisor
):
    agent = (await start_gate(router=AUTO | {"gate_stall_turns": 1})).agent()
    executor.will(*(Call("bash") for _ in range(4)), "Done.", Call("bash"))
    advisor.will("REDO Stop going in circles.", "APPROVE")

    turns = [await agent.say("Go."), *[await agent.tool_result() for _ in range(3)], await agent.say("Next.")]

    assert list(map(how, turns)) == ["pass", "redo", "pass", "approve", "pass"]


async def test_an_unapproved_claim_is_refused_and_so_is_each_retry(start_gate, executor, advisor, stream):
    gate = await start_gate(router=AUTO | {"require_approval": True, "max_reviews": 2})
    agent = gate.agent(stream=stream)
    executor.always("Trust me.")
    advisor.will("REDO Prove it.", "REDO Prove it.", error(401), "APPROVE")

    turns = [await agent.say("Go.") for _ in range(3)] + [await gate.agent().say("Go.")]

    assert {(turn.status, turn.headers["x-should-retry"]) for turn in turns} == {(400, "false")}
    assert all("require_approval" in turn.error and b"Trust" not in turn.raw for turn in turns)
    assert (len(executor.requests), len(advisor.requests)) == (4, 3)
    assert how(await agent.say("Another task.")) == "approve"


async def test_shadow_mode_reviews_the_same_turns_and_refuses_nothing(start_gate, executor, advisor, session):
    gate = await start_gate(
        router=AUTO | {"mode": "shadow", "require_approval": True, "review_tools": ["drop"]}
    )
    agent = gate.agent(session=session)
    executor.will("Which one?", Call("drop"), Call("finish"))
    advisor.always("REDO No.")

    turns = [await agent.say("Go."), await agent.say("That one."), await agent.tool_result()]

    await until(lambda: len(gate.logged("review", mode="shadow")) == 2)
    assert {how(turn) for turn in turns} == {"shadow"} and len(executor.requests) == 3
    assert {line["trigger"] for line in gate.logged("review")} == {"review_tool", "auto"}


@only("anthropic")
async def test_a_share_of_the_tasks_is_enforced_from_their_first_turn_to_their_last(
    start_gate, executor, advisor
):
    gate = await start_gate(router=AUTO | {"enforce_percent": 50})
    executor.always(lambda request: Call("bash") if len(request.history) == 1 else "Done.")
    advisor.always("APPROVE")

    agents = [gate.agent(session=str(number)) for number in range(20)]
    runs = [(how(await agent.say("Go.")), how(await agent.tool_result())) for agent in agents]

    assert set(runs) == {("pass", "approve"), ("shadow", "shadow")}


@only("anthropic")
async def test_a_later_review_repeats_the_earlier_one_and_marks_it_for_the_cache(
    start_gate, executor, advisor
):
    schema = {"format": {"type": "json_schema", "schema": {"title": "Report"}}}
    agent = (await start_gate(router=AUTO | {"max_reviews": 3})).agent(output_config=schema)
    executor.will(Call("bash"), "One.", Call("bash"), "Two.", "Three.")
    advisor.will("REDO More.", "REDO More.", "APPROVE")
    await agent.say("Go.")
    await agent.tool_result()
    await agent.tool_result()

    reviews = [request.json["messages"][0]["content"] for request in advisor.requests]
    texts = [[block["text"] for block in blocks] for blocks in reviews]
    assert texts[1][:1] == texts[0][:-1] and texts[2][:2] == texts[1][:-1]
    marks = [[at for at, block in enumerate(blocks) if "cache_control" in block] for blocks in reviews]
    assert marks == [[], [0, 1], [1, 2]]
    assert "[tools]\n| bash" in texts[0][0] and '"title":"Report"' in texts[0][0]


@only("chat")
async def test_conversations_that_share_a_session_are_each_reviewed_but_not_for_ever(gate, executor, advisor):
    executor.always(lambda request: Call("bash") if "Try again" in request.history[-1].text else "Done.")
    advisor.always("REDO Try again.")

    turns = [await gate.agent(session="one").say(f"Fix bug {number}.") for number in range(5)]

    assert list(map(how, turns)) == ["redo", "redo", "redo", "exhausted", "redo"]


@only("chat")
async def test_only_the_users_own_words_renew_the_budget(gate, executor, advisor, session):
    agent = gate.agent(session=session)
    executor.always("Done.")
    advisor.always("REDO Try again.")
    said = ["Fix it.", "Exit code should be 2.", "<system-reminder>Go on.</system-reminder>", "Now the docs."]

    turns = [await agent.say(text) for text in said]

    assert list(map(how, turns)) == ["redo", "redo", "exhausted", "redo"]


@only("chat")
async def test_a_prompt_that_is_run_again_is_a_new_task_and_so_is_reviewed(gate, executor, advisor, session):
    executor.always("Done.")
    advisor.always("REDO Try again.")

    turns = [await gate.agent(session=session and "nightly").say("Fix it.") for _ in range(3)]

    assert (
        list(map(how, turns)) == ["redo"] * 3 and len({turn.headers["x-gateway-task"] for turn in turns}) == 3
    )


@only("chat")
async def test_an_answer_that_is_forced_by_taking_the_tools_away_is_reviewed(gate, executor, advisor):
    agent = gate.agent()
    executor.will(Call("bash"), "Out of steps, so done.")
    advisor.will("APPROVE")
    await agent.say("Go.")

    del agent.fields["tools"]
    assert how(await agent.tool_result()) == "approve"


@only("chat")
async def test_a_rerun_cannot_slip_out_as_a_question_or_as_nothing(start_gate, executor, advisor):
    gate = await start_gate(router=AUTO | {"max_reviews": 2})
    executor.will("Done.", "It is 5. OK?", "It is 42.", *[Reply()] * 3)
    advisor.will("REDO Count.", "APPROVE", "REDO Count.")

    await gate.agent().say("Go.")
    assert "It is 5. OK?" in advisor.last.text
    assert (await gate.agent().say("Go.")).text == "It is 42."


@only("chat")
@pytest.mark.parametrize("id", ["", "call_0"])
async def test_a_plan_and_a_budget_need_neither_call_ids_nor_a_steady_system_prompt(
    gate, upstream, executor, advisor, id
):
    agent, upstream.strict = gate.agent(session=None), False
    executor.will("Done.", Call("bash", {"command": "ls"}, id), "Done.")
    advisor.will("REDO The plan.")
    await agent.send({"role": "system", "content": "It is 9:00."}, {"role": "user", "content": "Go."})

    agent.history[0]["content"] = "It is 9:01."
    assert how(await agent.tool_result()) == "exhausted" and "The plan." in executor.last.text


@only("chat")
async def test_runs_that_look_alike_keep_a_task_each(gate, executor, advisor):
    agents = [gate.agent(session=None) for _ in range(4)]
    executor.will(*[Call("bash", id="call_0")] * 4, *["Done."] * 4)
    advisor.always("APPROVE")

    first, last = (
        [await agent.say("Go.") for agent in agents],
        [await agent.tool_result() for agent in agents],
    )

    began, ended = ({turn.headers["x-gateway-task"] for turn in turns} for turns in (first, last))
    assert began == ended and len(ended) == 4


@only("chat")
async def test_a_request_for_a_summary_in_the_middle_of_the_work_is_a_side_request(gate, executor):
    agent = gate.agent()
    executor.will(Call("bash"), "A summary.")
    await agent.say("Go.")

    result = {"role": "tool", "tool_call_id": agent.calls[0].id, "content": "ok"}
    assert (
        how(await agent.send(result, {"role": "user", "content": "Summarize the conversation so far."}))
        == "skipped"
    )
