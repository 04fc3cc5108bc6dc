"""Carries out Review: reserve it, ask the advisor, and settle the budget."""

import asyncio
import secrets
import time
from dataclasses import dataclass
from functools import partial

from advisor_gate.config.resolve import Gate
from advisor_gate.engine.conversation import Conversation
from advisor_gate.engine.exchange import Exchange
from advisor_gate.gate import budget
from advisor_gate.gate.budget import Refusal, Reservation, Result
from advisor_gate.gate.events import NotReviewed, Reviewed, Turn
from advisor_gate.gate.question import Question
from advisor_gate.providers.advisor import Advisor
from advisor_gate.state.store import StoreError
from advisor_gate.telemetry.listeners import note_store_error
from advisor_gate.telemetry.traces import Span

_POLL_SECONDS = 0.1
_COPIES = 2  # of a transcript: ours, and the request's


@dataclass(slots=True)
class ReviewCall:
    exchange: Exchange
    gate: Gate
    conversation: Conversation
    turn: Turn
    _taken: int = 0

    async def run(self, parent: Span, wait: bool) -> Reviewed | NotReviewed:
        gate, background, started = self.gate, self.exchange.shared.background, time.perf_counter()
        try:
            if problem := await self._over_daily_limit():
                return Reviewed(outcome="budget_exhausted", advisor=gate.advisor.name, problem=problem)
            if not await self._find_room():
                return NotReviewed("overloaded")
            reservation, refusal = await self._reserve(wait)
            if refusal == "budget_exhausted":
                problem = (
                    f"the budget has made its {gate.policy.advisor_calls} advisor calls (max_judge_calls)"
                )
                result = Reviewed(outcome="budget_exhausted", advisor=gate.advisor.name, problem=problem)
            elif refusal:
                return NotReviewed(refusal)
            else:
                try:
                    result = await self._ask(parent)
                except BaseException:
                    background.start(self._settle(reservation, "abandoned"))
                    raise
                await background.finish(
                    self._settle(reservation, result.verdict.word if result.verdict else "failed")
                )
        except StoreError as error:
            note_store_error(error)
            return NotReviewed("store_failed")
        finally:
            self._take(0)
        result.seconds, result.ledger = time.perf_counter() - started, self.conversation.budget.ledger
        return result

    async def _over_daily_limit(self) -> str | None:
        limit, recorder = (
            self.gate.policy.max_cost_per_day,
            self.exchange.shared.recorders[self.exchange.snapshot.state],
        )
        if limit is None or await recorder.advisor_dollars_today(self.gate.id) < limit:
            return None
        return f"the advisor has cost ${limit:g} today (max_cost_per_day)"

    async def _find_room(self) -> bool:
        """The executor has been paid, so a review waits for memory and is not shed."""
        exchange, policy = self.exchange, self.gate.policy
        size = _COPIES * min(len(exchange.request.body), policy.transcript_max_chars)
        deadline = time.monotonic() + policy.judge_timeout_ms / 1000
        while not exchange.share.has_room(size):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(_POLL_SECONDS)
        self._take(size)
        return True

    def _take(self, size: int) -> None:
        self.exchange.share.adjust_copies(size - self._taken)
        self._taken = size

    async def _reserve(self, wait: bool) -> tuple[Reservation, Refusal | None]:
        policy = self.gate.policy
        while True:
            wanted = budget.reservation(policy, self.turn.trigger or "", secrets.token_hex(8), time.time())
            rule = partial(budget.reserve, policy=policy, wanted=wanted, now=time.time())
            try:
                refusal = await self.conversation.budget.change(rule)
            except (asyncio.CancelledError, StoreError):  # the write may have landed all the same
                self.exchange.shared.background.start(self._settle(wanted, "abandoned"))
                raise
            if refusal != "busy" or not wait:
                return wanted, refusal
            await asyncio.sleep(_POLL_SECONDS)

    async def _ask(self, parent: Span) -> Reviewed:
        gate = self.gate
        with parent.child("review", gate.advisor) as span:
            result = await Advisor(self.exchange.shared.upstreams, gate.policy, self._question, span).review(
                gate.advisor
            )
            answered = next(
                each for each in (*gate.advisor.fallbacks, gate.advisor) if each.name == result.advisor
            )
            span.answered(answered, result.usage)
            span.note(
                trigger=self.turn.trigger,
                outcome=result.outcome,
                verdict=result.verdict.word if result.verdict else None,
            )
            if result.verdict is None:
                span.failed(result.outcome)
        return result

    async def _question(self, most_chars: int) -> Question:
        conversation = self.conversation

        link, reading, redos = conversation.memory.link, conversation.reading, conversation.redos
        question = await self.exchange.compute(
            lambda: reading.question(link, redos, self.turn.entries, most_chars)
        )
        self._take(_COPIES * sum(map(len, question.parts)))
        return question

    async def _settle(self, reservation: Reservation, result: Result) -> None:
        advisor = self.gate.advisor_settings() if result == "failed" else ""
        await self.conversation.change(
            lambda ledger: budget.settle(ledger, self.gate.policy, reservation, result, advisor)
        )
