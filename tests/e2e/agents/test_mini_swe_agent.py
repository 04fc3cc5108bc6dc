"""The real mini-swe-agent, which sends no session header and finishes with a tool call."""

from tests.e2e.agents.story import CLAIM, REDO, SUBMIT, WRITE_PROOF, plans_seen, reviewed
from tests.support import MODEL, Call, Reply, only

ROUTER = {
    "gate_trigger": "tool_call",
    "gate_trigger_tool": "bash",
    "gate_trigger_pattern": "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    "budget_scope": "conversation",
}


def bash(command, text=""):
    return Reply(text, [Call("bash", {"command": command})])


@only("chat")
async def test_a_premature_submission_is_sent_back(start_gate, workspace, executor, advisor):
    workspace.point_at(await start_gate(router=ROUTER))
    executor.will(bash("ls"), bash(SUBMIT, CLAIM), bash(WRITE_PROOF), bash("cat proof.txt"), bash(SUBMIT))
    advisor.will(REDO)

    await workspace.run(
        "mini", "--model", f"openai/{MODEL}", "--yolo", "--exit-immediately", "--task", "Prove it."
    )

    assert workspace.proof == "42"
    assert plans_seen(executor) == [0, 0, 1, 1, 1]
    assert reviewed(advisor, SUBMIT)
    assert not workspace.saw(CLAIM)
