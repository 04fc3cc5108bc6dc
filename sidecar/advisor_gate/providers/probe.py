"""One tiny call to a target and, if it fails, the right or setting that is missing."""

import asyncio
import re
from dataclasses import replace

from msgspec.json import encode
from multidict import CIMultiDict

from advisor_gate.config.resolve import Target
from advisor_gate.config.schema import CLOUD_AUTH
from advisor_gate.errors import GateError
from advisor_gate.gate.policy import Policy
from advisor_gate.gate.question import Question
from advisor_gate.protocols.rawjson import raw
from advisor_gate.providers.advisor import Advisor
from advisor_gate.providers.identity import NoCredential
from advisor_gate.providers.pool import Prepared, Upstreams, own_headers
from advisor_gate.providers.reply import BROKEN_CONNECTION

_SECONDS, _TOKENS, _ASK = 30, 16, "Say APPROVE."
# By cloud: a pattern for the status and the provider's words, and the fix. The first that matches is given.
_FIXES = {
    "aws": [
        ("on-demand throughput", "name an inference profile, such as us.{model} or global.{model}"),
        (
            "aws-marketplace",
            "allow aws-marketplace:Subscribe and ViewSubscriptions for the model's first call",
        ),
        ("use case|access to the model", "request access to the model in the Bedrock console of {region}"),
        (
            "security token|credential|signature|api key",
            "the credential is wrong, expired or of another region",
        ),
        ("^403", "allow {right} on the model and, for an inference profile, on each model behind it"),
        ("^404|model identifier", 'check the model id, and that region = "{region}" has it'),
    ],
    "google": [
        ("has not been used|disabled", "enable aiplatform.googleapis.com in the project"),
        ("serviceusage", "grant roles/serviceusage.serviceUsageConsumer on the quota project"),
        ("^403", "grant aiplatform.endpoints.predict (roles/aiplatform.user), and check `project`"),
        ("^404|not servable", "enable the model in Model Garden, and check its name and `region`"),
        ("^429", "ask for quota for the model in this region"),
    ],
    "azure": [
        ("^40[13].*(network|firewall|public access)", "let this network reach the resource"),
        ("^40[13].*(principal|data action|permission)", "assign {role} on the resource"),
        ("^401", "use this resource's tenant or key; Azure's keys go in api_key_header = \"api_key\""),
        ("deployment", "name the model by its deployment"),
        ("^404|api.version", "end base_url in /openai/v1, or in /openai/deployments/NAME?api-version=DATE"),
    ],
    "": [
        ("^401", "check `auth`, the key and `api_key_header`"),
        ("^403", "give this credential access to the model"),
        ("^404", "check `kind`, `base_url` and the model's name"),
        ("^429", "raise the rate limit or the quota"),
    ],
}


def _cloud(target: Target) -> str:
    upstream = target.upstream
    if upstream.auth in CLOUD_AUTH:
        return upstream.auth
    if upstream.region:
        return "google" if "/locations/" in upstream.base_url else "aws"
    return "azure" if upstream.key_header == "api_key" or ".azure." in upstream.origin else ""


def _explained(target: Target, status: int, words: str, right: str = "bedrock:InvokeModel") -> str:
    said = f"the provider answered {status}: {words!r}"
    is_messages = target.upstream.protocol.kind == "anthropic"
    role = "the role Cognitive Services User" if is_messages else "the role Cognitive Services OpenAI User"
    if "bedrock-mantle" in target.upstream.origin:
        right = "bedrock-mantle:CreateInference"
    for pattern, fix in (*_FIXES[_cloud(target)], *_FIXES[""]):
        if re.search(pattern, f"{status} {words}", re.IGNORECASE | re.DOTALL):
            fix = fix.format(model=target.model, region=target.upstream.region, right=right, role=role)
            return f"{said}\n  fix: {fix}"
    return said


async def probe(upstreams: Upstreams, target: Target, streams: bool) -> str | None:
    """What is wrong, or None. `streams` says that agents will stream from this target."""

    async def question(most_chars: int) -> Question:
        return Question("Answer in one word.", [raw(_ASK)])

    target = replace(target, fallbacks=())
    if target.upstream.auth in CLOUD_AUTH:
        try:
            await upstreams.identities.of(target.upstream).credential()
        except NoCredential as error:
            return f"{error.message}\n  its library says: {str(error.__cause__)[:1500]!r}"
    policy = Policy(advisor_max_tokens=_TOKENS, judge_timeout_ms=_SECONDS * 1000)
    result = await Advisor(upstreams, policy, question, needs_verdict=False).review(target)
    if result.answered:
        return await _stream(upstreams, target) if streams and target.upstream.platform == "bedrock" else None
    if result.status and result.status >= 300:
        return _explained(target, result.status, result.detail)
    return result.problem + (f": {result.detail!r}" if result.detail else "")


async def _stream(upstreams: Upstreams, target: Target) -> str | None:
    """On Bedrock, streaming is a right of its own."""

    def prepare(target: Target) -> Prepared:
        messages = [{"role": "user", "content": _ASK}]
        body = {"model": target.model, "stream": True, "max_tokens": _TOKENS, "messages": messages}
        return target.upstream.protocol.endpoint, own_headers(target.upstream, CIMultiDict()), [encode(body)]

    try:
        async with asyncio.timeout(_SECONDS):
            _, response = await upstreams.call(target, prepare)
            try:
                words = "" if response.ok else (await response.content.readany()).decode(errors="replace")
            finally:
                response.release()
    except GateError as error:
        return error.message
    except (TimeoutError, *BROKEN_CONNECTION):
        return "a streamed call got no reply"
    right = "bedrock:InvokeModelWithResponseStream"
    return None if response.ok else _explained(target, response.status, words[:500], right)
