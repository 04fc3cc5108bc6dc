"""What a provider charges besides plain tokens, and who is paid for what."""

import json

import pytest

from tests.support import AUTO, Reply, edited, only

SEARCH = {"type": "web_search_call", "id": "ws", "status": "completed", "action": {"type": "search"}}


def changed(change):
    def edit(chunks):
        change(body := json.loads(b"".join(chunks)))
        return [json.dumps(body).encode()]

    return edited(Reply("Done.", input_tokens=1000, output_tokens=100), edit)


async def dollars(gate, role):
    return (await gate.get("/tasks"))["summary"]["cost_usd"][role]


@only("anthropic")
async def test_an_hours_cache_and_a_search_cost_what_the_list_says(start_gate, upstream, advisor):
    route = {"model": "executor", "provider": "executor", "upstream_model": "claude-sonnet-4-6"}
    gate = await start_gate(router=AUTO, routes=[route])
    extras = {
        "cache_creation_input_tokens": 30_000,
        "cache_creation": {"ephemeral_5m_input_tokens": 10_000, "ephemeral_1h_input_tokens": 20_000},
        "server_tool_use": {"web_search_requests": 2},
    }
    upstream["claude-sonnet-4-6"].will(changed(lambda body: body["usage"].update(extras)))
    advisor.will("APPROVE")

    await gate.agent(stream=False).say("Look it up.")

    tokens = 1000 * 3 + 100 * 15 + 10_000 * 3.75 + 20_000 * 6
    assert await dollars(gate, "executor") == pytest.approx(tokens / 1e6 + 2 * 0.01)


@only("responses")
async def test_a_search_has_a_fee_and_opening_a_page_has_none(start_gate, executor, advisor):
    price = {"input": 0, "output": 0, "web_searches": 25}
    gate = await start_gate(
        router=AUTO, routes=[{"model": "executor", "provider": "executor", "price": price}]
    )
    items = [SEARCH, SEARCH | {"action": {"type": "open_page"}}]
    executor.will(changed(lambda body: body.update(output=items + body["output"])))
    advisor.will("APPROVE")

    await gate.agent(stream=False).say("Look it up.")

    assert await dollars(gate, "executor") == 0.025


@only("anthropic")
async def test_each_advisor_that_answers_is_paid_its_own_price(start_gate, upstream, executor, advisor):
    routes = [
        {
            "model": "advisor",
            "provider": "advisor",
            "price": {"input": 10, "output": 0},
            "fallbacks": ["spare"],
        },
        {"model": "spare", "provider": "advisor", "price": {"input": 1, "output": 0}},
    ]
    gate = await start_gate(router=AUTO, routes=routes)
    executor.will("Done.")
    advisor.will(Reply("Who can say?", input_tokens=1000))
    upstream["spare"].will(Reply("APPROVE", input_tokens=1000))

    await gate.agent().say("Fix it.")

    assert await dollars(gate, "advisor") == 0.011
