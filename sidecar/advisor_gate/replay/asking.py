"""Who answers a replay's questions: the advisor, with each verdict kept so that it is paid for once."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from msgspec import msgpack
from platformdirs import user_state_path
from xxhash import xxh3_128_hexdigest

from advisor_gate.config.resolve import Gate
from advisor_gate.config.schema import State
from advisor_gate.gate.caller import key
from advisor_gate.gate.events import Reviewed
from advisor_gate.gate.question import Question
from advisor_gate.providers.advisor import Advisor
from advisor_gate.providers.pool import Upstreams
from advisor_gate.state.sqlite import SQLiteStore
from advisor_gate.state.store import Store
from advisor_gate.state.values import decoded

_REVIEWED = msgpack.Decoder(Reviewed)


@dataclass(slots=True)
class Verdicts:
    upstreams: Upstreams
    store: Store
    fresh: bool  # ask again, whatever is kept
    kept: set[str] = field(default_factory=set)  # the ids of the reviews that an earlier replay paid for

    async def ask(self, gate: Gate, run: str, make: Callable[[int], Question]) -> Reviewed:
        policy, question = gate.policy, make(gate.policy.transcript_max_chars)
        advisors = [
            (t.model, t.upstream.base_url, t.extra_body) for t in (gate.advisor, *gate.advisor.fallbacks)
        ]
        asked = xxh3_128_hexdigest(question.whole()), question.instructions
        name = key(gate.id, run, advisors, asked, policy.advisor_max_tokens, policy.advisor_temperature)
        [stored] = await self.store.get([name])
        if not self.fresh and (review := decoded(_REVIEWED, stored)):
            self.kept.add(review.id)
            return review

        async def sized(most_chars: int) -> Question:
            return question if most_chars == policy.transcript_max_chars else make(most_chars)

        review = await Advisor(self.upstreams, policy, sized).review(gate.advisor)
        if review.verdict:  # a failure is tried again next time
            await self.store.update([name], lambda key, old: msgpack.encode(review), guess=stored)
        return review


@asynccontextmanager
async def opened(fresh: bool) -> AsyncIterator[Verdicts]:
    # A file of its own, so that trying an advisor writes nothing to a gate's store.
    store, upstreams = SQLiteStore(user_state_path("advisor-gate") / "replay.db", State()), Upstreams()
    try:
        yield Verdicts(upstreams, store, fresh)
    finally:
        await upstreams.close()
        await store.close()
