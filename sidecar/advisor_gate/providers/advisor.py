"""Asking the advisor: a fresh request on the gate's own key, with nothing of the caller's.

A passing failure is tried again, and a request that a server refuses is made to suit it, all within
`judge_timeout_ms`. However many attempts that takes, it is one review.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

import msgspec
from aiohttp import ClientResponse
from multidict import CIMultiDict

from advisor_gate.config.resolve import Target
from advisor_gate.errors import GateError
from advisor_gate.gate.conversation import Usage
from advisor_gate.gate.events import Failure, Reviewed
from advisor_gate.gate.policy import Policy
from advisor_gate.gate.question import Question
from advisor_gate.gate.verdict import read_verdict
from advisor_gate.protocols import endings
from advisor_gate.protocols.rawjson import Malformed
from advisor_gate.providers.pool import Prepared, Upstreams, own_headers
from advisor_gate.providers.reply import BROKEN_CONNECTION, is_passing, is_stream, retry_after
from advisor_gate.telemetry.traces import NO_SPAN, Span

Ask = Callable[[int], Awaitable[Question]]  # with a transcript of at most so many characters
_PAUSES = (0.25, 1.0)
_MOST_CHANGES, _FEWEST_CHARS = 8, 256
_REMEMBER_SECONDS = 3600
_SHORT_CHARS = 8000
_SIZE = re.compile(r"tokens?\b|length|too (?:long|large|big)|at least 1, got -", re.IGNORECASE)
_REMINDER = "\n\nYour first reply had no verdict. Begin this one with the word APPROVE or REDO."
_WINDOWS = [2**power for power in range(11, 17)]
_LIMIT_FIELD = re.compile(r"max_(?:completion_)?tokens")


@dataclass(slots=True)
class _Needs:
    """What a server's refusals have shown."""

    limit_fields: tuple[str, ...]
    chars: int = 2**31
    changes: int = 0  # of the limit fields, in the review at hand
    since: float = field(default_factory=time.monotonic)


_needs: dict[tuple[str, str], _Needs] = {}


def _needs_of(target: Target) -> _Needs:
    known = _needs.get(key := (target.upstream.base_url, target.model))
    if known is None or time.monotonic() - known.since > _REMEMBER_SECONDS:
        known = _needs[key] = _Needs(target.upstream.protocol.limit_fields)
    return known


@dataclass(slots=True)
class _Attempt:
    result: Reviewed
    passing: bool = False
    refusal: str = ""  # the server's words, if it objects to the request itself


@dataclass(slots=True)
class Advisor:
    upstreams: Upstreams
    policy: Policy
    question: Ask
    span: Span = NO_SPAN
    needs_verdict: bool = True  # a probe only wants an answer
    _results: list[Reviewed] = field(default_factory=list)

    async def review(self, first: Target) -> Reviewed:
        await self._try_each([replace(first, fallbacks=()), *first.fallbacks])
        *earlier, last = self._results
        last.calls = tuple((each.advisor, each.usage) for each in self._results if each.usage != Usage())
        last.usage = sum((each.usage for each in earlier), last.usage)
        last.setbacks = tuple((each.advisor, each.problem) for each in earlier)
        return last

    async def _try_each(self, targets: list[Target]) -> None:
        deadline = time.monotonic() + self.policy.judge_timeout_ms / 1000
        for pause in (*_PAUSES, None):
            waits: list[tuple[float, Target]] = []
            for at, target in enumerate(targets):
                # One that hangs leaves the others their share of the time.
                attempt = await self._suited(target, (deadline - time.monotonic()) / (len(targets) - at))
                # Each answer is paid for, so an advisor gets one second chance to give a verdict.
                again = attempt.passing and not (attempt.result.answered and self._has_answered(target))
                self._results.append(attempt.result)
                if attempt.result.verdict or (attempt.result.answered and not self.needs_verdict):
                    return
                if again and pause:
                    waits.append((max(pause, attempt.result.retry_after), target))
            waits = [(wait, target) for wait, target in waits if time.monotonic() + wait < deadline]
            if not waits:
                return
            soonest = min(wait for wait, _ in waits)
            targets = [target for wait, target in waits if wait == soonest]
            await asyncio.sleep(soonest)

    def _has_answered(self, target: Target) -> bool:
        return any(each.answered and each.advisor == target.name for each in self._results)

    async def _suited(self, target: Target, seconds: float) -> _Attempt:
        needs = replace(_needs_of(target), changes=0)
        try:
            async with asyncio.timeout(seconds):
                for _ in range(_MOST_CHANGES):
                    question = await self.question(min(self.policy.transcript_max_chars, needs.chars))
                    if self._has_answered(target):
                        question = _reminding(question)
                    attempt = await self._attempt(target, question, needs)
                    if attempt.result.answered and not attempt.refusal:
                        _needs[target.upstream.base_url, target.model] = needs
                    if not _suit(needs, attempt, question, target):
                        break
                return attempt
        except TimeoutError:
            return _failed("timeout", target, f"no reply in {round(seconds * 1000)} ms (judge_timeout_ms)")

    async def _attempt(self, target: Target, question: Question, needs: _Needs) -> _Attempt:
        policy, protocol = self.policy, target.upstream.protocol

        def prepare(target: Target) -> Prepared:
            body = {"model": target.model, "stream": False, **protocol.review_request(question)}
            body |= dict.fromkeys(needs.limit_fields, policy.advisor_max_tokens)
            if policy.advisor_temperature is not None:
                body["temperature"] = policy.advisor_temperature
            headers = CIMultiDict({**protocol.advisor_headers, "user-agent": "advisor-gate"})
            self.span.propagate(headers)
            return protocol.endpoint, own_headers(target.upstream, headers), [msgspec.json.encode(body)]

        limit = policy.judge_max_response_bytes
        try:
            _, response = await self.upstreams.call(target, prepare)
            body = await _read_just_over(limit, response)
        except GateError as error:
            return replace(_failed("upstream_error", target, error.message), passing=error.retry)
        except BROKEN_CONNECTION:
            return replace(_failed("upstream_error", target, "the advisor's reply was cut"), passing=True)

        if not 200 <= (status := response.status) < 300:
            attempt = _failed("upstream_error", target, f"the provider answered {status}", body)
            attempt.result.retry_after = retry_after(response.headers)
            attempt.passing = is_passing(status)
            attempt.refusal = "" if status == 429 else body.decode(errors="replace") or str(status)
        elif len(body) > limit:
            attempt = _failed(
                "oversized", target, f"the reply is over {limit} bytes (judge_max_response_bytes)"
            )
        else:
            attempt = _understand(body, is_stream(response, wanted=False), target, policy)
        attempt.result.status = status
        if _was_truncated(attempt.result.usage.input, question):
            problem = "the advisor's server cut the transcript to fit its context window"
            return _Attempt(
                msgspec.structs.replace(
                    attempt.result, outcome="invalid_reply", verdict=None, problem=problem
                ),
                refusal=problem,
            )
        return attempt


def _reminding(question: Question) -> Question:
    """In the last part, so that the cache marks stay where they were."""
    *history, held = question.parts
    last = msgspec.Raw(msgspec.json.encode(msgspec.json.decode(held) + _REMINDER))
    return msgspec.structs.replace(question, parts=[*history, last])


def _was_truncated(tokens: int, question: Question) -> bool:
    """Ollama cuts a prompt to its window with no error. The count gives it away: no token is this long."""
    return any(0 <= window - tokens < 8 for window in _WINDOWS) and sum(map(len, question.parts)) > 6 * tokens


def _suit(needs: _Needs, attempt: _Attempt, question: Question, target: Target) -> bool:
    """Changes `needs` to meet a refusal, and says whether that is worth another attempt."""
    refusal, status = attempt.refusal, attempt.result.status
    sent = min(needs.chars, sum(map(len, question.parts)))
    # Servers word an overflow in many ways, so any complaint about a length or tokens may be one.
    perhaps = status in (400, 422) and sent > _SHORT_CHARS and _SIZE.search(_LIMIT_FIELD.sub("", refusal))
    if status == 413 or perhaps or endings.is_overflow(refusal):
        needs.chars = max(sent // 2, _FEWEST_CHARS)
        return sent > _FEWEST_CHARS
    named = _LIMIT_FIELD.search(refusal)
    fields = target.upstream.protocol.limit_fields
    if status not in (400, 422) or not (named or status == 422) or len(fields) == 1:
        return False
    # Whichever field a server names first is most likely the one that it refuses.
    refused = needs.limit_fields if len(needs.limit_fields) == 1 else (named[0] if named else fields[0],)
    needs.limit_fields = tuple(name for name in fields if name not in refused)
    needs.changes += 1
    return needs.changes <= len(fields)


def _failed(outcome: Failure, target: Target, problem: str, body: bytes = b"") -> _Attempt:
    text, key = body.decode(errors="replace"), target.upstream.key
    detail = (text.replace(key.get(), "[key]") if key else text)[:500]
    return _Attempt(Reviewed(outcome=outcome, advisor=target.name, problem=problem, detail=detail))


async def _read_just_over(limit: int, response: ClientResponse) -> bytes:
    body = bytearray()
    try:
        while len(body) <= limit and (chunk := await response.content.readany()):
            body += chunk
    finally:
        response.release()
    return bytes(body)


def _understand(body: bytes, streamed: bool, target: Target, policy: Policy) -> _Attempt:
    protocol = target.upstream.protocol
    reader = protocol.reader(streamed, model=None)
    try:
        sent = reader.feed(body) + reader.end() if streamed else reader.read_whole(body)
        text = reader.answer(sent) if reader.finished else None
    except Malformed:
        attempt = _failed("invalid_reply", target, f"the reply is not in the {protocol.kind} format", body)
        return replace(attempt, passing=not reader.unreadable)  # it was cut, or is a proxy's page
    if text is None:
        attempt = _failed("upstream_error", target, "the advisor reported an error", body)
        return replace(attempt, passing=reader.permanent_error is None, refusal=reader.error or "")

    ending = reader.ending
    ending.interrupted |= ending.usage.output == policy.advisor_max_tokens  # llama.cpp does not say so
    if verdict := read_verdict(text, cut=ending.interrupted):
        return _Attempt(
            Reviewed(
                outcome="decided", advisor=target.name, verdict=verdict, usage=ending.usage, answered=True
            )
        )
    problem = "the reply does not plainly say APPROVE or REDO"
    if ending.interrupted:
        tokens = policy.advisor_max_tokens
        problem = (
            f"the advisor refused, or ran out of tokens before a verdict (advisor_max_tokens is {tokens})"
        )
    attempt = _failed("invalid_reply", target, problem, text.encode())
    attempt.result.usage, attempt.result.answered = ending.usage, True
    return replace(attempt, passing=not ending.interrupted)
