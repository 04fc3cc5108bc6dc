"""What a replay shows of one gated model. These structs are the shape of `replay --json`."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence

from msgspec import Struct

from advisor_gate.config.prices import cost_of
from advisor_gate.config.resolve import Gate
from advisor_gate.gate.events import Reviewed
from advisor_gate.replay.play import Played
from advisor_gate.trail.comparison import Interval, wilson


class Figures(Struct):
    model: str
    runs: int
    reviewed: int
    failed: int
    caught: int
    passed: int
    sent_back: int
    cost_usd: float | None  # None if the advisor has no price


class Review(Struct):
    turn: int
    trigger: str
    verdict: str | None
    plan: str
    error: str


class Story(Struct):
    id: str
    passed: bool | None
    turns: int
    reviews: list[Review]

    @property
    def sent_back(self) -> bool:
        return any(review.verdict == "redo" for review in self.reviews)


class Details(Struct):
    model: str
    advisor: str
    caught_interval: Interval | None
    sent_back_interval: Interval | None
    reviews: int
    advisor_input_tokens: int
    paid_usd: float | None  # by this replay, and not an earlier one
    errors: dict[str, int]  # reviews with no verdict, by cause
    runs: list[Story]


class Score(Struct):
    figures: Figures
    details: Details


def score(gate: Gate, played: Sequence[Played], kept: Container[str], dry_run: bool) -> Score:
    advisors = {each.name: each for each in (*gate.advisor.fallbacks, gate.advisor)}
    reviews = [landed.review for run in played for landed in run.reviews]

    def dollars(reviews: Iterable[Reviewed]) -> float | None:
        calls = [call for each in reviews for call in each.calls or [(each.advisor, each.usage)]]
        costs = [cost_of(advisors.get(name, gate.advisor), usage) for name, usage in calls]
        return None if None in costs else sum(filter(None, costs), 0.0)

    def told(turn: int, trigger: str, review: Reviewed) -> Review:
        verdict = None if dry_run else review.verdict
        error = ": ".join(filter(None, (review.problem, review.detail)))
        return Review(
            turn, trigger, verdict.word if verdict else None, verdict.plan if verdict else "", error
        )

    stories = [
        Story(
            run.id,
            run.passed,
            run.turns,
            [told(each.turn, each.trigger, each.review) for each in run.reviews],
        )
        for run in played
    ]
    failed, passed = (
        [story.sent_back for story in stories if story.passed is label] for label in (False, True)
    )
    reviewed = sum(any(landed.review.verdict for landed in run.reviews) for run in played)
    return Score(
        Figures(
            gate.id,
            len(played),
            reviewed,
            len(failed),
            sum(failed),
            len(passed),
            sum(passed),
            dollars(reviews),
        ),
        Details(
            model=gate.id,
            advisor=gate.advisor.model,
            caught_interval=wilson(sum(failed), len(failed)) if failed and not dry_run else None,
            sent_back_interval=wilson(sum(passed), len(passed)) if passed and not dry_run else None,
            reviews=len(reviews),
            advisor_input_tokens=sum(review.usage.input for review in reviews),
            paid_usd=dollars(review for review in reviews if review.id not in kept and not dry_run),
            errors=Counter(review.problem for review in reviews if not review.verdict),
            runs=stories,
        ),
    )
