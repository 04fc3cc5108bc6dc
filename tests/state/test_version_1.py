"""State written by the first release keeps its meaning: the schema, the keys and the values."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import only

pytestmark = only("anthropic")


@pytest.fixture
async def gate(start_gate, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript(Path(__file__).with_name("version_1.sql").read_text())
    return await start_gate(state={"url": f"sqlite://{tmp_path}/old.db"})


async def test_its_budget_is_still_spent_and_its_plan_is_restored(gate, executor):
    executor.will("Tests pass.")
    call = {"type": "tool_use", "id": "call_frozen", "name": "bash", "input": {}}
    turn = await gate.agent(session="delivered").send(
        {"role": "user", "content": "Fix it."},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_frozen", "content": "ok"}]},
    )
    assert turn.source == "advisor_exhausted"
    assert "Done, I think." in executor.last.text and "Run the tests." in executor.last.text


async def test_its_redo_whose_rerun_failed_is_taken_up_again(gate, executor):
    executor.will("The log shows a timeout.")
    assert (await gate.agent(session="undelivered").say("Find the cause.")).source == "advisor_redo"
    assert "Read the log." in executor.last.text


async def test_its_reviews_are_listed_below_new_ones(gate, executor, advisor):
    executor.will("Done.")
    advisor.will("APPROVE")
    await gate.agent(session="new").say("Fix it.")
    report = await gate.get("/reviews")
    assert [(entry["session"], entry["held_text"], entry["plan"]) for entry in report["reviews"]] == [
        ("new", "Done.", ""),
        ("undelivered", "All done.", "Read the log."),
        ("delivered", "Done, I think.", "Run the tests."),
    ]
    assert report["summary"]["discarded_tokens"] == {"input": 200, "output": 40, "cached": 0}
