"""The scripted upstream and the agent, with no gate between them: other tests are only as strict as these."""

import asyncio

import aiohttp
import pytest

from tests.support import CUT, RESET, Agent, Call, Pause, Reply, error, interrupted, only, until


@pytest.fixture
def agent(http, upstream, protocol, stream):
    return Agent(http, upstream, protocol, model="executor", stream=stream)


async def test_a_conversation_with_thinking_and_parallel_calls_keeps_the_rules(agent, executor):
    calls = [Call("bash", {"command": "ls ünï"}), Call("bash", {"command": "pwd"})]
    executor.will(Reply("Looking\u2028around \ud83d.", calls, thinking="First, look."), "Done.")

    turn = await agent.say("Go.")
    assert (turn.text, turn.calls, turn.raw) == ("Looking\u2028around \ud83d.", calls, executor.last.sent)
    assert (await agent.tool_result("a.py")).text == "Done."
    assert [part.text for part in executor.last.history if part.kind == "result"] == ["a.py", "a.py"]


async def test_a_call_without_its_result_is_refused(agent, upstream, executor):
    executor.will(Call("bash"))
    await agent.say("Go.")

    assert (await agent.say("Never mind.")).status == 400
    assert "no result" in upstream.complaints.pop()


@only("anthropic", "responses")
async def test_thinking_is_refused_once_an_earlier_message_has_changed(agent, upstream, executor):
    executor.will(Reply("Hello.", thinking="Greet."))
    await agent.say("Hi.")
    agent.history[0]["content"] = "Bye."

    assert (await agent.say("Go.")).status == 400
    assert "signature" in upstream.complaints.pop()


async def test_faults_reach_the_client_as_faults(agent, executor):
    executor.will(
        error(429, "Slow down."), interrupted("Done.", RESET, after=2), interrupted("Done.", CUT, after=-1)
    )

    assert (await agent.say("Go.")).error == "Slow down."
    with pytest.raises(aiohttp.ClientError):
        await agent.say("Go.")
    with pytest.raises((AssertionError, ValueError)):
        (await agent.say("Go.")).read()


async def test_the_upstream_notices_a_caller_that_leaves(agent, executor):
    executor.will(interrupted("Done.", Pause(), after=2))
    asking = asyncio.create_task(agent.say("Go."))
    await until(lambda: agent.received)
    assert not executor.last.hung_up.is_set()

    asking.cancel()
    await until(executor.last.hung_up.is_set)


@only("anthropic")
@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        ([("user", "Hi."), ("assistant", []), ("user", "Go.")], "empty content"),
        ([("user", "Hi."), ("assistant", " "), ("user", "Go.")], "empty text"),
        ([("user", "Hi."), ("system", "Be brief."), ("user", "Go.")], "system message"),
        ([("user", [{"type": "text", "text": "Hi.", "cache_control": {}}] * 5)], "at most four"),
    ],
)
async def test_a_history_that_the_api_refuses_is_refused(agent, upstream, messages, complaint):
    turn = await agent.send(*({"role": role, "content": content} for role, content in messages))

    assert turn.status == 400
    assert complaint in upstream.complaints.pop()
