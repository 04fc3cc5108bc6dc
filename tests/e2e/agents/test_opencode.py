"""The real opencode."""

import json

from tests.e2e.agents.story import CLAIM, FINISH, REDO, WRITE_PROOF, plans_seen, reviewed
from tests.support import MODEL, Call, only


@only("anthropic")
async def test_opencode_is_sent_back_and_its_title_and_subagent_spend_nothing(
    gate, workspace, executor, advisor
):
    provider = {
        "npm": "@ai-sdk/anthropic",
        "options": {"baseURL": "{env:ANTHROPIC_BASE_URL}/v1", "apiKey": "{env:ANTHROPIC_API_KEY}"},
        "models": {MODEL: {}},
    }
    settings = {"model": f"gate/{MODEL}", "provider": {"gate": provider}}
    (workspace.project / "opencode.json").write_text(json.dumps(settings))
    workspace.point_at(gate)
    subagent = Call("task", {"description": "Check", "prompt": "Check it.", "subagent_type": "general"})
    work = iter(
        [subagent, "A report.", CLAIM, Call("bash", {"command": WRITE_PROOF, "description": "Prove"}), FINISH]
    )
    # The request for a title races the first turn.
    executor.always(lambda request: next(work) if request.json.get("tools") else "A title")
    advisor.will(REDO)

    assert (await workspace.run("opencode", "run", "Prove it.")).stdout.strip() == FINISH
    assert workspace.proof == "42"
    assert plans_seen(executor) == [0, 0, 0, 0, 1, 1]
    assert reviewed(advisor, CLAIM)
    assert not workspace.saw(CLAIM)
