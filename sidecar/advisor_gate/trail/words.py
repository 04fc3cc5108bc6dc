"""The trail in words, for the command line and the pages alike. No I/O."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from advisor_gate.gate.conversation import Usage
from advisor_gate.state.review import Review
from advisor_gate.state.task import Step
from advisor_gate.trail.comparison import MIN_OUTCOMES, Arm, Comparison
from advisor_gate.trail.summary import Dollars, ReviewSummary, TaskSummary

# What moves a terminal's cursor or reorders text, and what UTF-8 cannot encode. Tab and newline are fine.
_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_CALL = re.compile(r"^([\w.:/-]+) (\{.*\})$", re.MULTILINE)
OUTCOMES = {
    "approved": "The advisor approved the answer.",
    "corrected": "The agent was sent back, and a later answer was approved.",
    "sent_back": "The agent was sent back, and its next answer went out with no approval.",
    "flagged": "The advisor would have sent the agent back, but the task ran in shadow.",
    "refused": "The answer had no approval, so the gate refused it.",
    "unreviewed": "The answer had no verdict.",
    "open": "The agent has given no final answer, or none since it was sent back.",
}
_REASONS = {
    "timeout": "the advisor did not answer in time",
    "oversized": "the advisor's reply was too large",
    "upstream_error": "the call to the advisor failed",
    "invalid_reply": "the advisor's reply held no verdict",
    "budget_exhausted": "max_judge_calls or max_cost_per_day was reached",
    "max_reviews": "the budget had no review left",
    "max_failed_consults": "too many reviews had failed",
    "busy": "other requests had reserved the reviews that were left",
    "rerun_live": "review_rerun is off",
    "store_failed": "the state store failed",
    "unreadable": "the gate could not read the request or the turn",
    "hidden_history": "the provider keeps the conversation",
    "overloaded": "the gate was overloaded",
    "client_left": "the client left",
    "shutdown": "the gate was stopped",
    "question": "the agent asked the user a question",
    "redo": "the advisor said REDO",
    "redo_dropped": "the advisor said REDO, but the agent could not be sent back",
}
Headline = tuple[str, str, str]  # a label, its figure, and what makes that up


def visible(text: str) -> str:
    """Spells out control characters, so that a model's text cannot pass for anything else."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def readable(turn: str) -> str:
    """Sets out each tool call with an argument to a line, in place of its escaped JSON."""

    def call(found: re.Match[str]) -> str:
        try:
            arguments = msgspec.json.decode(found[2], type=dict[str, Any])
            return "\n".join([found[1], *(_argument(*each) for each in arguments.items())])
        except (ValueError, RecursionError):
            return found[0]

    return _CALL.sub(call, turn)


def _argument(name: str, value: object) -> str:
    text = (
        value
        if isinstance(value, str)
        else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    )
    return f"  {name}:" + (f"\n{text}".replace("\n", "\n    ") if "\n" in text else f" {text}")


def gist(text: str, width: int) -> str:
    line = " ".join(visible(text[: 8 * width]).split())
    return line if len(line) <= width else f"{line[: width - 3]}..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def when(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")


def duration(milliseconds: int) -> str:
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"


def tokens(usage: Usage) -> str:
    parts = [f"{n:,} {how}" for n, how in ((usage.cached, "cached"), (usage.cache_write, "to cache")) if n]
    cached = f" ({', '.join(parts)})" if parts else ""
    return f"{usage.input:,} in{cached}, {usage.output:,} out"


def money(usd: float | None) -> str:
    if usd is None:
        return "unpriced"
    return f"${usd:,.2f}" if usd >= 1 or not usd else f"${usd:.4f}" if usd >= 0.0001 else "<$0.0001"


def total(cost_usd: Dollars, unpriced: Sequence[str]) -> str:
    known = sum(usd or 0 for usd in cost_usd.values())
    return money(known) if not unpriced else f"{money(known)} + unpriced" if known else "unpriced"


def roles(cost_usd: Dollars) -> str:
    return ", ".join(f"{role} {money(usd)}" for role, usd in cost_usd.items())


def because(reason: str | None) -> str:
    return f"{_REASONS[reason]} ({reason})" if reason in _REASONS else reason or ""


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _unreadable(count: int) -> list[Headline]:
    return [("Unreadable", f"{count:,}", "damaged, or from a newer release")] if count else []


def review_headlines(summary: ReviewSummary) -> list[Headline]:
    advisor, discarded, latency = summary.advisor_tokens, summary.discarded_tokens, summary.median_latency_ms
    lines = [
        ("Reviews", f"{summary.reviews:,}", "" if latency is None else f"median {duration(latency)}"),
        ("REDO rate", percent(summary.redo_rate), f"{summary.redo:,} redo, {summary.approve:,} approve"),
        ("Failed", f"{summary.failed:,}", _tally(summary.failures)),
        ("Advisor cost", total({"advisor": summary.cost_usd}, summary.unpriced), ""),
        ("Advisor tokens", f"{advisor.input + advisor.output:,}", tokens(advisor)),
        ("Discarded tokens", f"{discarded.input + discarded.output:,}", tokens(discarded)),
    ]
    if summary.setbacks:
        routes = ", ".join(f"{count:,} on {route}" for route, count in summary.setbacks.items())
        lines.insert(3, ("Failed attempts", f"{sum(summary.setbacks.values()):,}", routes))
    return lines + _unreadable(summary.unreadable)


def task_headlines(summary: TaskSummary) -> list[Headline]:
    lines = [
        ("Tasks", f"{summary.tasks:,}", _tally(summary.outcomes)),
        ("Unreviewed answers", f"{sum(summary.unreviewed.values()):,}", _tally(summary.unreviewed)),
        ("Cost", total(summary.cost_usd, summary.unpriced), roles(summary.cost_usd)),
    ]
    return lines + _unreadable(summary.unreadable)


def cost_notes(summary: TaskSummary) -> Iterator[str]:
    if summary.unpriced:
        yield f"No price is known for {', '.join(summary.unpriced)}. Set `price` on a route to count it."
    if models := sorted({each.model for each in summary.by_model if each.estimated}):
        yield f"Some replies of {', '.join(models)} reported no tokens, and are estimated from their size."


class Passage(NamedTuple):
    """A step of a task's story: what the agent wrote, and the review of it if there was one."""

    time: float
    kind: str
    title: str
    text: str
    review: Review | None = None


def passages(task: Mapping[str, Any]) -> Iterator[Passage]:
    reviews = {review.id: review for review in task["reviews"]}
    for step in task["steps"]:
        review = reviews.get(step.review)
        if step.kind in ("review", "checkpoint") and review:
            title = "Held turn" if step.kind == "review" else "Step held for review"
            yield Passage(step.time, step.kind, title, readable(review.held_text), review)
        else:
            yield Passage(step.time, step.kind, _title(step), readable(step.text))


def _title(step: Step) -> str:
    what = "That turn" if step.review else "The answer"
    match step.kind:
        case "answer" if step.verdict == "approve":
            return f"{what} went out, approved"
        case "answer" if step.verdict:
            return f"{what} went out despite the REDO"
        case "answer":
            return f"{what} went out unreviewed: {because(step.reason)}"
        case "withheld":
            return f"{what} had no verdict and did not go out: {because(step.reason)}"
        case "refused":
            return f"{what} was refused: {because(step.reason)}"
        case "error":
            return "The request failed"
        case "reply":
            return "The agent replied, with no claim to be done"
        case _:
            return "Further work"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def comparison_rows(compared: Comparison) -> list[Headline]:
    """For each figure its label, then its value for enforced tasks and for shadow ones."""

    def column(arm: Arm) -> dict[str, str]:
        def dollars(usd: float | None) -> str:
            return money(usd) if arm.passed else "-"

        low, high = arm.interval or (None, None)
        return {
            "Tasks": f"{arm.tasks:,}",
            "With a real outcome": f"{arm.passed + arm.failed:,}",
            "Passed": f"{arm.passed:,}",
            "Success (95% interval)": f"{percent(arm.success_rate)} ({percent(low)} to {percent(high)})"
            if arm.interval
            else "-",
            "Dollars per success": dollars(arm.cost_per_success_usd),
            "Without the advisor's": dollars(arm.cost_per_success_without_advisor_usd),
        }

    shadow = column(compared.shadow)
    return [(label, value, shadow[label]) for label, value in column(compared.enforce).items()]


def conclusion(compared: Comparison) -> str:
    arms = compared.enforce, compared.shadow
    if compared.conclusion == "too_few" or compared.interval is None:
        enforced, shadow = (arm.passed + arm.failed for arm in arms)
        advice = "" if all(arm.tasks for arm in arms) else " Set enforce_percent to run some tasks each way."
        if any(arm.tasks > arm.passed + arm.failed for arm in arms):
            advice += " Record outcomes with `advisor-gate outcome` or `run --check`."
        return (
            f"Too few to tell: {enforced:,} enforced and {shadow:,} shadow tasks have a real outcome, "
            f"and each side needs at least {MIN_OUTCOMES}.{advice}"
        )
    low, high = (100 * bound for bound in compared.interval)
    figures = f"{100 * (compared.difference or 0):+.1f} points (95% interval {low:+.1f} to {high:+.1f})"
    return {
        "enforce_better": f"Enforced tasks succeeded more often: {figures}.",
        "shadow_better": f"Enforced tasks succeeded less often: {figures}.",
        "no_clear_difference": f"Too few to tell which is better: the difference is {figures}.",
    }[compared.conclusion]
