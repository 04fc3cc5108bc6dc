"""What one pod's tally means: its counts for a route, its outcome, and its news of reviewing."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from advisor_gate.telemetry.tally import Count, Dollars, ModelTally, Review, Tally
from advisor_gate.trail.story import QUESTION
from advisor_operator.controller.pods import Pod
from advisor_operator.resources.names import COST_ROLES, OUTCOMES
from advisor_operator.resources.route import Route

REVIEWED = "Reviewed"
# These keep a review from even being tried. A spent budget is the route's own choice, and no fault.
_FAULTS = ("store_failed", "unreadable", "hidden_history", "overloaded")


class Counts(msgspec.Struct, omit_defaults=True):
    """A pod's share of a route's status. The pod's annotation holds what has been added so far."""

    tasks: dict[str, Count] = {}
    usd: dict[str, Dollars] = {}
    unpriced: Count = 0
    final: bool = False

    @classmethod
    def read(cls, text: str | None) -> "Counts":
        try:
            return msgspec.json.decode(text or "{}", type=cls)
        except msgspec.DecodeError:
            return cls()

    def __str__(self) -> str:
        return msgspec.json.encode(self, order="sorted").decode()


class News(NamedTuple):
    time: str
    reason: str
    message: str


class Verdict(NamedTuple):
    outcome: str
    reason: str | None


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def worst(*outcomes: str | None) -> str | None:
    return next((outcome for outcome in reversed(OUTCOMES) if outcome in outcomes), None)


def _share(pod: Pod, tally: Tally, route: Route) -> list[ModelTally]:
    """A pod's only route has all of its tasks, under whatever model names that route has had."""
    names = route.model, pod.first_models.get(route.name)
    return [each for model, each in tally.models.items() if len(pod.routes) == 1 or model in names]


def _outcomes(pod: Pod, models: list[ModelTally]) -> Counter[str]:
    found: Counter[str] = Counter()
    for model in models:
        found.update({outcome: model.outcomes.get(outcome, 0) for outcome in OUTCOMES})
        # A Job's open task will never be reviewed. That of a server that is replaced goes on elsewhere.
        if pod.finished and (pod.job or not pod.leaving):
            found["unreviewed"] += model.outcomes.get("open", 0)
    return +found


def _ended_idle(pod: Pod, tally: Tally | None) -> bool:
    models = list(tally.models.values()) if tally else []
    return pod.finished and not _outcomes(pod, models) and not any(QUESTION in m.outcomes for m in models)


def counts(pod: Pod, tally: Tally | None, route: Route, before: Counts) -> Counts:
    if tally and (models := _share(pod, tally, route)):
        usd = {role: round(sum(model.cost_usd.get(role, 0) for model in models), 6) for role in COST_ROLES}
        now = Counts(
            dict(_outcomes(pod, models)),
            {role: dollars for role, dollars in usd.items() if dollars},
            sum(model.unpriced for model in models),
        )
    else:
        now = Counts(before.tasks, before.usd, before.unpriced)
    # A pod that ran to its end with no task counts as one. An idle pod that was deleted does not.
    if not now.tasks and _ended_idle(pod, tally) and not pod.leaving and pod.routes[0] == route.name:
        now.tasks = {"unreviewed": 1}
    now.final = pod.finished
    return now


def verdict(pod: Pod, tally: Tally | None, route: Route, counted: Counts) -> Verdict | None:
    """Over all of the pod's routes. None while it runs and has no outcome yet."""
    models = list(tally.models.values()) if tally else []
    outcome = worst(*_outcomes(pod, models), *counted.tasks) or ("unreviewed" if pod.finished else None)
    if outcome is None or not (tally or pod.finished):
        return None
    return Verdict(
        outcome, _why_unreviewed(pod, tally, models, route)[1] if outcome == "unreviewed" else None
    )


def news(pod: Pod, tally: Tally | None, route: Route, now: float) -> News | None:
    """The latest that this pod shows of whether the route's work gets reviewed."""
    models = _share(pod, tally, route) if tally else []
    review, outcomes = _last_review(models), _outcomes(pod, models)
    speaks_for_pod = pod.routes[0] == route.name
    if review and review.failure:
        at, (reason, message) = review.at, _failure(review)
    elif (
        pod.finished
        and not pod.leaving
        and (outcomes["unreviewed"] or (speaks_for_pod and _ended_idle(pod, tally)))
    ):
        # The kubelet gives whole seconds, and this must not lose to an earlier review in the same one.
        at = min(pod.ended_at + 1, now) if pod.ended_at else now
        reason, message = _why_unreviewed(pod, tally, models, route)
    elif (fault := _last_fault(models)) and fault.unreviewed_at > (review.at if review else 0):
        at, reason, message = (
            fault.unreviewed_at,
            "Unreviewed",
            f"a task went unreviewed: {fault.unreviewed_because}",
        )
    elif review:
        at, reason, message = review.at, REVIEWED, "its latest review succeeded"
    elif (
        speaks_for_pod and tally and tally.other_model and not any(m.outcomes for m in tally.models.values())
    ):
        at, (reason, message) = tally.other_model.at, _other_model(tally.other_model.name, route)
    else:
        return None
    return News(timestamp(at), reason, f"pod {pod.key}: {message}")


def _last_review(models: list[ModelTally]) -> Review | None:
    return max(filter(None, (model.last_review for model in models)), key=lambda r: r.at, default=None)


def _last_fault(models: list[ModelTally]) -> ModelTally | None:
    faulty = (model for model in models if model.unreviewed_because in _FAULTS)
    return max(faulty, key=lambda model: model.unreviewed_at, default=None)


def _why_unreviewed(pod: Pod, tally: Tally | None, models: list[ModelTally], route: Route) -> tuple[str, str]:
    review = _last_review(models)
    if not pod.has_sidecar:
        return "NotGated", "it was created without the sidecar"
    if tally is None:
        return "NoReport", "its sidecar left no report; it never started, or its node was lost"
    if review and review.failure:
        return _failure(review)
    if because := next((model.unreviewed_because for model in models if model.unreviewed_because), None):
        return "Unreviewed", f"a task went unreviewed: {because}"
    if {outcome for model in models for outcome in model.outcomes} == {QUESTION}:
        return "Unreviewed", "its agent asked a question, and gave no answer to review"
    if any(model.outcomes for model in models):
        return "Unreviewed", "it ended with a task that had no verdict"
    if tally.other_model:
        return _other_model(tally.other_model.name, route)
    return "NoRequests", "its agent never called the gate; check that it uses the injected base URL"


def _other_model(name: str, route: Route) -> tuple[str, str]:
    return "OtherModel", f"its agent asks for the model {name}, and only {route.model} is reviewed"


def _failure(review: Review) -> tuple[str, str]:
    if review.status in (401, 403):
        return "AdvisorRefusedKey", f"the advisor answered {review.status}; check spec.advisor's key"
    if review.status == 404:
        return "AdvisorModelNotFound", "the advisor answered 404; check spec.advisor's model and baseURL"
    if review.status >= 300:
        return (
            "AdvisorError",
            f"the advisor answered {review.status}; check spec.advisor, and its provider's status",
        )
    if review.failure == "upstream_error" and not review.status:
        return "AdvisorUnreachable", f"the advisor gave no answer: {review.problem}"
    return "ReviewFailed", f"its latest review failed: {review.problem or review.failure}"
