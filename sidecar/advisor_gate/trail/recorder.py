"""The listener that turns each request's events into news of its task, with its tokens in dollars."""

import asyncio
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import structs

from advisor_gate.config import prices
from advisor_gate.config.resolve import Gate, Target
from advisor_gate.gate import cost
from advisor_gate.gate.conversation import Usage, as_text
from advisor_gate.gate.cost import Role, Spend
from advisor_gate.gate.events import Arrived, Ended, Event, ExecutorFailed, Reviewed, Turn
from advisor_gate.state.review import Review, clipped
from advisor_gate.state.store import Store, StoreError
from advisor_gate.state.task import Origin, Update
from advisor_gate.telemetry import metrics
from advisor_gate.telemetry.log import log_internal_error, printable
from advisor_gate.telemetry.scene import Scene
from advisor_gate.trail import story
from advisor_gate.trail.backlog import Backlog
from advisor_gate.trail.courier import Courier
from advisor_gate.trail.own import OWN, LastReview

_NO_TOKENS = Usage()


class _Charge(NamedTuple):
    role: Role
    target: Target
    tokens: Usage
    estimated: bool = False

    def priced(self) -> Spend:
        usd = prices.cost_of(self.target, self.tokens)
        return Spend(self.role, self.target.model, self.tokens, usd, self.estimated)


class Recorder:
    def __init__(self, store: Store, courier: Courier | None = None, run: str = "") -> None:
        """`run` names a gate that serves one agent, and stands where a pod's name would."""
        self.store, self.courier, self._backlog = store, courier, Backlog(store)
        self._place = {
            field: printable(os.environ.get(variable, ""))
            for field, variable in (
                ("namespace", "POD_NAMESPACE"),
                ("workload", "POD_WORKLOAD"),
                ("pod", "POD_NAME"),
            )
        }
        self.pod = self._place["pod"] = run or self._place["pod"]
        # An agent can call its own gate. A pod's default file is its own, but any other state is shared.
        self.shares_store = bool(run or (self.pod and store.settings.url))
        self._name = secrets.token_hex(6)
        self._list: asyncio.Future[None] | None = None  # the loading of list prices

    def __call__(self, scene: Scene, event: Event, /) -> None:
        try:
            self._hear(scene, event)
        except Exception as error:  # no fault of the trail's may cost a client its turn
            log_internal_error(error)
            metrics.TRAIL_LOST.inc()

    def _hear(self, scene: Scene, event: Event) -> None:
        match event:
            case Arrived(side=None) if scene.task not in OWN.tasks:
                self._add(self._update(scene, prompt=clipped(scene.prompt())))
                self._load_prices(_targets(scene.gate))
            case Reviewed():
                self._reviewed(scene, event)
            case ExecutorFailed() if event.usage != _NO_TOKENS:
                self._charge(
                    self._update(scene), [_Charge("discarded", _named(scene.gate, event.target), event.usage)]
                )
            case Ended():
                self._ended(scene, event)

    async def flush(self) -> None:
        """Before a read, so that it finds all that this gate has done. A store that takes no writes may
        still be read, so a failure ends only the wait."""
        await self._prices_loaded()
        with suppress(StoreError, TimeoutError):  # the backlog tries again, and reports it
            async with asyncio.timeout(self.store.settings.timeout_ms / 1000):
                await self._backlog.flush()

    def keep_up(self) -> None:
        self._backlog.keep_up()

    async def close(self) -> None:
        await self._prices_loaded()
        await self._backlog.close()

    async def advisor_dollars_today(self, route: str) -> float:
        """Of all gates on the store. Raises StoreError."""
        from advisor_gate.trail.search import advisor_dollars_today  # most gates never search

        await self._prices_loaded()
        stored = await advisor_dollars_today(self.store, route)
        reviews = [review for update in self._backlog.waiting for review in update.reviews]
        return stored + sum(review.cost_usd or 0 for review in reviews if review.route == route)

    def _update(self, scene: Scene, prompt: str | None = None) -> Update:
        origin = Origin(
            route=scene.gate.id,
            mode="shadow" if scene.shadow else "enforce",
            session=scene.session and printable(scene.session),
            client=scene.client,
            **self._place,
        )
        now, task = time.time(), scene.task
        if not task:  # side requests with no task share a record for each minute
            origin = structs.replace(origin, session=None)
            task = f"side {self._name} {now // 60:.0f} {scene.gate.id} {scene.client}"
        return Update(task=task, time=now, origin=origin, prompt=prompt)

    def _reviewed(self, scene: Scene, event: Reviewed) -> None:
        update, held = self._update(scene), scene.rounds[-1].turn
        assert update.origin and held.trigger
        held_tokens, plan = _tokens(scene, held), event.verdict.plan if event.verdict else ""
        tokens = event.usage
        if estimated := event.verdict is not None and tokens == _NO_TOKENS:
            tokens = cost.estimate(
                min(scene.request_bytes, scene.gate.policy.transcript_max_chars), len(plan) + 1
            )
        review = Review(
            id=event.id,
            time=update.time,
            task=scene.task,
            **structs.asdict(update.origin),
            trigger=held.trigger,
            outcome=event.outcome,
            verdict=event.verdict.word if event.verdict else None,
            plan=plan,
            held_text=clipped(as_text(held.entries)),
            error=f"{event.problem}: {event.detail}" if event.detail else event.problem,
            advisor=event.advisor,
            setbacks=event.setbacks,
            latency_ms=round(event.seconds * 1000),
            advisor_tokens=tokens,
            held_tokens=held_tokens,
            cost_usd=0.0 if tokens == _NO_TOKENS else None,
        )
        OWN.routes[review.route].last_review = LastReview(
            review.time, event.outcome, event.problem, event.status
        )
        calls = event.calls or [(event.advisor, tokens)]
        charges = [_Charge("advisor", _named(scene.gate, name), used, estimated) for name, used in calls]
        update = structs.replace(update, steps=(story.review_step(review),), reviews=(review,))
        self._charge(update, charges if tokens != _NO_TOKENS else [])

    def _ended(self, scene: Scene, event: Ended) -> None:
        update = self._update(scene)
        if not scene.side:
            steps = tuple(story.closing_steps(event, update.time, self.pod))
            update = structs.replace(update, turns=1, steps=steps)
        charges = [
            _Charge(
                "executor" if each.served else "discarded",
                _named(scene.gate, each.target),
                _tokens(scene, each.turn),
                each.turn.ending.usage == _NO_TOKENS,
            )
            for each in event.rounds
        ]
        self._charge(update, charges)

    def _charge(self, update: Update, charges: list[_Charge]) -> None:
        loading = self._load_prices(charge.target for charge in charges)
        if loading is None:
            return self._add(_with_dollars(update, charges))
        # The story does not wait for the prices. Its reviews are sent again with their dollars.
        self._add(update)
        rest = structs.replace(update, turns=0, steps=())
        return loading.add_done_callback(lambda _: self._add(_with_dollars(rest, charges)))

    def _add(self, update: Update) -> None:
        self._backlog.add(update)
        if self.courier:
            self.courier.add(update)
        if update.origin:
            metrics.count_dollars(update.origin.route, update.spend)
        OWN.add(update)

    def _load_prices(self, targets: Iterator[Target]) -> asyncio.Future[None] | None:
        """What to wait for, unless all of them can be priced at once."""
        if (self._list and self._list.done()) or not any(map(prices.needs_list, targets)):
            return None
        self._list = self._list or asyncio.get_running_loop().run_in_executor(None, prices.load)
        return self._list

    async def _prices_loaded(self) -> None:
        if self._list:
            await asyncio.wait([self._list])


def _targets(gate: Gate) -> Iterator[Target]:
    for first in (gate.executor, gate.advisor):
        yield first
        yield from first.fallbacks


def _named(gate: Gate, name: str) -> Target:
    return next(target for target in _targets(gate) if target.name == name)


def _tokens(scene: Scene, turn: Turn) -> Usage:
    if turn.ending.usage != _NO_TOKENS:
        return turn.ending.usage
    return cost.estimate(scene.request_bytes, sum(len(entry.text) for entry in turn.entries))


def _with_dollars(update: Update, charges: list[_Charge]) -> Update:
    spend = tuple(charge.priced() for charge in charges)
    reviews = tuple(structs.replace(review, cost_usd=cost.total(spend)) for review in update.reviews)
    return structs.replace(update, spend=spend, reviews=reviews)
