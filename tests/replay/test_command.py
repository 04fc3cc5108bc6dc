"""`advisor-gate replay`, as a user types it."""

import json

import pytest
import tomli_w

from tests.support import AUTO, Call, Reply, configuration, error

PRICE = {"input": 10, "output": 50}


@pytest.fixture
def config(upstream, tmp_path):
    """Two gated models. The executor's key is not set, since a replay never calls it."""
    router = {"type": "advisor", "executor_target": "executor", "advisor_target": "advisor"}
    table = configuration(
        upstream,
        tmp_path,
        "anthropic",
        router=AUTO,
        providers={"executor": {"auth": "api_key", "api_key_env": "UNSET"}},
        routes=[{"model": "advisor", "provider": "advisor", "price": PRICE}],
        models=[{"id": "strict", "router": router | {"criteria": "Trust nothing."}}],
    )
    (path := tmp_path / "gate.toml").write_text(tomli_w.dumps(table))
    return path


def verdict(request):
    strict = "Trust nothing." in request.json["system"]
    text = "REDO Look again." if strict or "NameError" in request.text else "APPROVE"
    return Reply(text, input_tokens=1000, output_tokens=100)


async def test_models_are_scored_side_by_side_and_nothing_is_paid_for_twice(cli, config, executor, advisor):
    advisor.will(error(401))
    advisor.always(verdict)

    status, _, err = await cli("replay", "--config", config, "--examples")
    assert status == 1 and "1 review failed" in err and "12/12" in err and len(advisor.requests) == 12

    status, out, _ = await cli("replay", "--config", config, "--examples", "--json")
    same = {"runs": 6, "reviewed": 6, "failed": 3, "passed": 3, "cost_usd": pytest.approx(6 * 0.015)}
    assert json.loads(out)["models"] == [
        same | {"model": "reviewed", "caught": 1, "sent_back": 0},
        same | {"model": "strict", "caught": 3, "sent_back": 3},
    ]
    assert (status, len(advisor.requests), executor.requests) == (0, 13, [])

    _, out, _ = await cli("replay", "--config", config, "--examples")
    assert "1 of 3: 33% (6% to 79%)" in out and "turn 4 redo" in out and len(advisor.requests) == 13


async def test_a_dry_run_needs_no_key_and_calls_nobody(cli, config, advisor):
    for flags in (["--config", config], ["--advisor", "claude-opus-4-1"]):
        status, out, _ = await cli("replay", *flags, "--examples", "--dry-run", "--json", ADVISOR_KEY="")
        found = json.loads(out)
        assert status == 0 and found["models"][0]["cost_usd"] > 0 and not advisor.requests
        assert all(run["reviews"][-1]["turn"] == run["turns"] for run in found["details"][0]["runs"])


async def test_a_dry_run_of_a_chat_past_the_cap_counts_about_what_is_sent(cli, config, advisor, tmp_path):
    task = [{"role": "user", "content": "Do more."}, {"role": "assistant", "content": "Done. " * 100}]
    messages = [each | {"content": f"{each['content']} {number}"} for number in range(40) for each in task]
    (path := tmp_path / "chat.jsonl").write_text(json.dumps({"messages": messages}))
    command = ["replay", "--config", config, "--set", "transcript_max_chars=8000", "--json", path]
    advisor.always(lambda asked: Reply("APPROVE", input_tokens=len(asked.json["system"] + asked.text) // 4))

    dry, real = [json.loads((await cli(*command, *flag))[1])["details"][0] for flag in (["--dry-run"], [])]
    assert dry["reviews"] == real["reviews"] == 40
    assert dry["advisor_input_tokens"] == pytest.approx(real["advisor_input_tokens"], rel=1 / 8)


async def test_a_bad_line_is_named_before_anything_is_paid_for(cli, config, advisor, tmp_path):
    good = json.dumps(
        {"messages": [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "Done."}]}
    )
    (path := tmp_path / "runs.jsonl").write_text(f"{good}\n\n{good[:-9]}\n")

    status, _, err = await cli("replay", "--config", config, path)
    assert status == 1 and "runs.jsonl:3: not valid JSON" in err and not advisor.requests


async def test_what_a_gate_recorded_is_played_task_by_task_with_its_real_outcome(
    cli, start_gate, executor, advisor
):
    gate = await start_gate(router=AUTO | {"record": True})
    agent = gate.agent()
    executor.will(Call("bash"), "The first is done.", "The second is done.")
    advisor.always("APPROVE")
    await agent.say("Do the first.")
    task = (await agent.tool_result("evidence")).headers["x-gateway-task"]
    await agent.say("Do the second.")
    await gate.stop()
    await cli("outcome", task, "fail", "--config", gate.path)

    advisor.always("REDO No.")
    _, out, _ = await cli("replay", "--config", gate.path, "--json")

    [figures] = json.loads(out)["models"]
    assert [figures[key] for key in ("runs", "reviewed", "failed", "caught", "passed")] == [2, 2, 1, 1, 0]
    live, replayed = advisor.requests[:2], advisor.requests[2:]
    assert sorted(request.text for request in replayed) == sorted(request.text for request in live)
