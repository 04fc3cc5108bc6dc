"""An agent that asks the user a question has given no answer, so none went unreviewed."""

from tests.operator.samples import eventually, resource, status
from tests.operator.test_verdicts import ended, job, outcome, tasks
from tests.support import AUTO, Call, only


async def conversation(start_gate, tmp_path, *said):
    """The tasks, and the tally that the sidecar leaves."""
    gate = await start_gate(router=AUTO, env={"ADVISOR_GATE_TALLY": str(tmp_path / "tally")})
    agent = gate.agent()
    for text in said:
        await agent.say(text)
    listed = (await gate.get("/tasks"))["tasks"]
    await gate.stop()
    return [(task["outcome"], task["reason"]) for task in listed], (tmp_path / "tally").read_text()


@only("anthropic")
async def test_a_question_on_the_way_to_an_approved_answer_spoils_nothing(
    k8s, controller, start_gate, tmp_path, executor, advisor
):
    executor.will("Which file?", "Done.")
    advisor.will("APPROVE")
    listed, tally = await conversation(start_gate, tmp_path, "Fix it.", "app.py")
    k8s.put(resource())

    k8s.put(ended(tally))

    assert await eventually(lambda: outcome(k8s, "pods", "agent")) == "approved"
    assert (tasks(k8s), status(k8s)["Reviewing"]["status"]) == ({"approved": 1}, "True")
    assert listed == [("approved", None), ("open", "question")]


@only("anthropic")
async def test_a_job_that_only_asked_says_so_and_is_no_fault_of_the_routes(
    k8s, controller, start_gate, tmp_path, executor
):
    executor.will("Which file?")
    _, tally = await conversation(start_gate, tmp_path, "Fix it.")
    k8s.put(resource())

    k8s.put(ended(tally, job=job(k8s)))

    assert await eventually(lambda: outcome(k8s, "pods", "agent")) == "unreviewed"
    assert "question" in k8s.get("jobs", "fix")["metadata"]["annotations"]["advisor-gate.dev/outcome-reason"]
    assert (tasks(k8s), status(k8s)["Reviewing"]["status"]) == ({}, "Unknown")


@only("anthropic")
async def test_work_that_follows_a_question_and_is_left_unfinished_still_counts(
    k8s, controller, start_gate, tmp_path, executor
):
    executor.will("Which file?", Call("bash"))
    listed, tally = await conversation(
        start_gate, tmp_path, "Fix it.", "<system-reminder>Go on.</system-reminder>"
    )
    k8s.put(resource())

    k8s.put(ended(tally))

    assert (await eventually(lambda: tasks(k8s)), listed) == ({"unreviewed": 1}, [("open", None)])
