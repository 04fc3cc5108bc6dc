"""The gate sends a cloud what that cloud's official SDK would, and reads its replies as the SDK does."""

import asyncio
import base64
import json

import anthropic
import openai
import pytest
from aiohttp import web

from tests.dialects.said import Said
from tests.e2e.services.clouds.cloud import API_KEY, REGION, frame, frames
from tests.support import CALLER_KEY, MODEL, until

KEY = {"auth": "api_key", "api_key_env": "CLOUD_KEY"}
BEDROCK = {"platform": "bedrock", "region": REGION}
VERTEX = {"platform": "vertex", "region": "us-east5", "project": "acme"}
AZURE = {"kind": "responses", "base_url": "/openai/v1", "auth": "azure"}
DEPLOYMENT = {"kind": "chat", "base_url": "/openai/deployments/small?api-version=2024-10-21"}
FORMS = {
    "irsa": (BEDROCK, "irsa"),
    "eks pod identity": (BEDROCK, "pod identity"),
    "bedrock key": (BEDROCK | KEY, "key"),
    "bedrock key in aws's variable": (BEDROCK, "bedrock key"),
    "bedrock chat": (BEDROCK | {"kind": "chat"}, "irsa"),
    "vertex": (VERTEX, "google"),
    "vertex responses": (VERTEX | {"kind": "responses"}, "google"),
    "azure": (AZURE, "azure"),
    "azure key": (DEPLOYMENT | KEY | {"api_key_header": "api_key"}, "key"),
    "foundry": ({"base_url": "/anthropic", "auth": "azure"}, "azure"),
}
ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-haiku-4-5-20251001-v1:0"
HISTORY = [{"role": "user", "content": "Répare le bug 🐛"}]
WORK = Said("Checking.", "Pondering.", [("bash", {"command": "ls"})], input=30, output=5, cached=9)


@pytest.mark.parametrize("form", FORMS)
async def test_a_claim_is_sent_back_with_both_models_in_a_cloud(start_on, cloud, form):
    provider, pod = FORMS[form]
    gate = await start_on(provider, pod, router={"max_reviews": 1})

    for stream in (True, False):
        cloud.answers += [Said("Done."), Said("REDO Run the tests."), Said("They pass.")]
        turn = await gate.agent(protocol=provider.get("kind", "anthropic"), stream=stream).say("Fix the bug.")

        assert (turn.source, turn.text, turn.streamed) == ("advisor_redo", "They pass.", stream)
        assert "Run the tests." in json.dumps(cloud.calls[-1]["body"])
    first = {"bedrock": "bedrock-2023-05-31", "vertex": "vertex-2023-10-16"}.get(provider.get("platform"))
    assert cloud.calls[1]["body"].get("anthropic_version") == (None if "kind" in provider else first)
    assert len({call["caller"] for call in cloud.calls}) == 1
    assert not any(CALLER_KEY in value for call in cloud.calls for value in call["headers"].values())
    assert cloud.calls[-1]["caller"] not in gate.stderr


@pytest.mark.parametrize(
    ("client", "form"),
    [
        ("chat", "irsa"),
        ("responses", "irsa"),
        ("chat", "vertex"),
        ("anthropic", "azure"),
        ("anthropic", "azure key"),
    ],
)
async def test_an_agent_of_another_protocol_works_in_a_cloud(start_on, cloud, client, form):
    gate = await start_on(*FORMS[form])

    for stream in (True, False):
        agent = gate.agent(protocol=client, stream=stream)
        cloud.answers += [Said("Done."), Said("REDO Run the tests."), WORK, Said("They pass.")]
        work, answer = await agent.say("Fix the bug."), await agent.tool_result()

        assert (work.source, len(work.calls), answer.text) == ("advisor_redo", 1, "They pass.")
        assert "Run the tests." in json.dumps(cloud.calls[-1]["body"])
    assert not any(CALLER_KEY in value for call in cloud.calls for value in call["headers"].values())


def sent(call, *headers):
    body = call["body"]
    if "invokeModel" in body.get("input", ()):
        body = json.loads(base64.b64decode(body["input"]["invokeModel"]["body"]))
    return call["path"], body, [call["headers"].get(name) for name in ("content-type", "accept", *headers)]


@pytest.mark.parametrize("platform", ["bedrock", "vertex"])
async def test_messages_go_out_and_come_back_as_with_the_clouds_own_sdk(start_on, cloud, platform):
    if platform == "bedrock":
        cloud.issued["sdk"], model = float("inf"), ARN
        gate = await start_on(BEDROCK, "irsa", model)
        keys = {"aws_access_key": "sdk", "aws_secret_key": "secret-sdk", "aws_session_token": "session"}
        direct = anthropic.AsyncAnthropicBedrock(base_url=cloud.url, aws_region=REGION, **keys)
    else:
        model = "claude-haiku-4-5@20251001"
        gate = await start_on(VERTEX, "google", model)
        place = {"region": "us-east5", "project_id": "acme", "base_url": f"{cloud.url}/v1"}
        direct = anthropic.AsyncAnthropicVertex(access_token=API_KEY, **place)
    request = {
        "messages": HISTORY,
        "betas": ["context-1m-2025-08-07", "interleaved-thinking-2025-05-14"],
        "thinking": {"type": "enabled", "budget_tokens": 2000},
        "extra_headers": {"anthropic-user-profile-id": "someone"},
    }

    async def talk(client, model):
        cloud.answers += [WORK, WORK]
        async with client:
            api = client.beta.messages
            whole = await api.create(model=model, max_tokens=3000, **request)
            async with api.stream(model=model, max_tokens=3000, **request) as events:
                streamed = await events.get_final_message()
            count = await api.count_tokens(model=model, **request)
        replies = [reply.model_dump(exclude={"model"}, warnings=False) for reply in (whole, streamed)]
        return replies, count.input_tokens, [sent(call, "anthropic-beta") for call in cloud.calls[-3:]]

    expected = await talk(direct, model)
    for name in (MODEL, "executor"):
        assert await talk(anthropic.AsyncAnthropic(base_url=gate.url, api_key=CALLER_KEY), name) == expected


async def test_chat_goes_to_an_azure_deployment_as_with_its_own_sdk(start_on, cloud):
    gate = await start_on(*FORMS["azure key"])
    direct = openai.AsyncAzureOpenAI(azure_endpoint=cloud.url, api_version="2024-10-21", api_key=API_KEY)
    gated = openai.AsyncOpenAI(
        base_url=f"{gate.url}/v1", api_key=CALLER_KEY, default_query={"api-version": "1"}
    )

    for client, model in ((direct, "small"), (gated, MODEL)):
        cloud.answers.append(WORK)
        async with client:
            await client.chat.completions.create(model=model, messages=HISTORY)

    assert sent(cloud.calls[0], "api-key") == sent(cloud.calls[1], "api-key")
    assert "authorization" not in cloud.calls[1]["headers"]


async def test_bedrocks_failures_reach_the_client_as_those_of_messages(start_on, cloud):
    gate = await start_on(*FORMS["bedrock key"])
    whole, too_long = frames(Said("Secret.")), {"message": "Input is too long for requested model."}

    def exception(name, payload):
        return [*whole[:4], frame(payload, **{"message-type": "exception", "exception-type": name})]

    failures = [
        (web.json_response(too_long, status=400), 400, "prompt is too long"),
        (web.json_response({"message": "Too many requests."}, status=429), 429, "Too many requests."),
        (exception("validationException", too_long), 200, "prompt is too long"),
        (exception("throttlingException", {"message": "Slow down."}), 502, "Slow down."),
        ([*whole[:-1], whole[-1][:-1]], 502, "terminal marker"),
        ([*whole[:3], whole[3].replace(b"abc", b"abd"), *whole[4:]], 502, "terminal marker"),
    ]
    for answer, status, words in failures:
        cloud.answers.append(answer)
        turn = await gate.agent().say("Fix the bug.")
        assert turn.status == status and words in turn.error and b"_delta" not in turn.raw


async def test_a_request_that_has_no_form_on_a_platform_never_reaches_it(start_on, cloud):
    gate = await start_on(*FORMS["bedrock key"], server={"default_provider": "cloud"})
    refused = [
        ("/v1/messages", json.dumps({"model": "..", "messages": HISTORY})),
        ("/v1/messages", "not JSON"),
        ("/v1/embeddings", json.dumps({"model": "small"})),
        ("/v1/messages/batches", json.dumps({"model": "small"})),
    ]
    for path, body in refused:
        async with gate.http.post(gate.url + path, data=body) as reply:
            assert 400 <= reply.status < 500 and "advisor-gate" in await reply.text(), (path, body)
    assert not cloud.calls


async def test_a_credential_is_renewed_while_turns_go_on_with_the_old_one(start_on, cloud):
    cloud.lifetime = 190
    gate = await start_on(VERTEX, "google")

    async def caller():
        assert (await gate.agent(model="executor").say("Go.")).status == 200
        await asyncio.sleep(0.2)
        return cloud.calls[-1]["caller"]

    first = await caller()
    cloud.issuing.clear()
    asked = len(cloud.asked)
    while len(cloud.asked) == asked:
        assert await caller() == first
    assert await caller() == first
    cloud.issuing.set()

    async def renewed():
        return await caller() != first

    await until(renewed)


@pytest.mark.parametrize(
    ("provider", "setting"),
    [(BEDROCK, "role-arn"), (VERTEX, "GOOGLE_APPLICATION_CREDENTIALS"), (AZURE, "client-id")],
)
async def test_a_pod_with_no_identity_is_told_what_to_set(start_on, cloud, provider, setting):
    gate = await start_on(provider, "none")

    turn = await gate.agent(protocol=provider.get("kind", "anthropic")).say("Go.")

    assert turn.status == 502 and setting in turn.error and not cloud.calls
