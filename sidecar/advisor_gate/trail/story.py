"""From a request's events to the steps of its task, and from those to the task's outcome. No I/O.

The last claim decides the outcome. Reviews of steps in the work are in the story, and decide nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from advisor_gate.gate import cost
from advisor_gate.gate.conversation import as_text, visible_text
from advisor_gate.gate.events import STEPS, Ended, Round
from advisor_gate.gate.trigger import is_question
from advisor_gate.state.review import Review, clipped
from advisor_gate.state.task import Step, StepKind, Task, TaskOutcome, Update

# These bound a task, however long its agent works.
MAX_STEPS, MAX_WORK_STEPS, MAX_WORK_CHARS = 100, 20, 1000
_MAX_WRITERS = 32
QUESTION = "question"  # why a task is open: its agent waits for the user, so no answer is owed


class Standing(NamedTuple):
    outcome: TaskOutcome = "open"
    reason: str | None = None
    redos: int = 0


def decide(before: Standing, step: Step, shadow: bool) -> Standing:
    redos = before.redos
    if step.kind == "refused":
        return before if before.outcome == "refused" else Standing("refused", step.reason, redos)
    if step.kind in ("reply", "work") and before.outcome == "open" and not redos:
        return Standing("open", step.reason or None)
    if step.kind not in ("review", "answer", "withheld"):
        return before
    if step.verdict == "approve":
        return Standing("corrected" if redos else "approved", None, redos)
    if step.verdict == "redo" and shadow:
        return Standing("flagged", None, redos)
    if step.kind == "review":  # after a failed one, the end of the request tells what became of the claim
        return Standing("open", None, redos + 1) if step.verdict else before
    unanswered = redos > 0 and before.outcome != "corrected" and step.kind == "answer"
    return Standing("sent_back" if unanswered else "unreviewed", step.reason, redos)


def review_step(review: Review) -> Step:
    kind: StepKind = "checkpoint" if review.trigger in STEPS else "review"
    return Step(review.time, kind, review=review.id, verdict=review.verdict, pod=review.pod)


def closing_steps(ended: Ended, now: float, pod: str) -> Iterator[Step]:
    """What the client got, after the reviews of its request."""
    served = next((each for each in ended.rounds if each.served), None)
    last = served or (ended.rounds[-1] if ended.rounds else None)
    verdict = last.review.verdict if last and last.review else None

    def text(of: Round | None) -> str:
        return clipped(as_text(of.turn.entries)) if of else ""

    if ended.error and not ended.refused:
        yield Step(now, "error", clipped(ended.error, MAX_WORK_CHARS), pod=pod)
    if ended.refused:
        yield Step(now, "refused", text(last), reason=ended.unreviewed or "redo", pod=pod)
    elif served and served.turn.is_claim and verdict:
        reason = "redo_dropped" if verdict.word == "redo" else ""
        yield Step(now, "answer", text(served), verdict=verdict.word, reason=reason, pod=pod)
    elif ended.unreviewed and last:
        yield Step(now, "answer" if served else "withheld", text(last), reason=ended.unreviewed, pod=pod)
    elif served and served.turn.ending.called:
        yield Step(now, "work", clipped(as_text(served.turn.entries), MAX_WORK_CHARS), pod=pod)
    elif served:
        asks = not served.turn.ending.interrupted and is_question(visible_text(served.turn.entries))
        yield Step(now, "reply", text(served), reason=QUESTION if asks else "", pod=pod)


def is_repeat(task: Task | None, update: Update) -> bool:
    return task is not None and bool(update.writer) and update.number <= task.applied.get(update.writer, 0)


def applied(task: Task | None, update: Update) -> Task | None:
    """The task after an update that is no repeat. `task` may be changed in place."""
    if task is None:
        if update.origin is None:
            return None
        task = Task(id=update.task, time=update.time, updated=0, side=True, **structs.asdict(update.origin))
    if update.writer:
        task.applied.pop(update.writer, None)
        task.applied = dict([*task.applied.items(), (update.writer, update.number)][-_MAX_WRITERS:])
    task.updated = max(task.updated, update.time)
    if update.prompt is not None:
        task.side, task.prompt = False, task.prompt or update.prompt
        if update.origin:
            task.mode, task.pod = update.origin.mode, update.origin.pod
    if update.success is not None:
        task.success = update.success
    task.turns += update.turns
    if update.spend:
        task.spend = cost.merged([*task.spend, *update.spend])
    if update.reviews:
        task.reviews = list({review.id: review for review in (*task.reviews, *update.reviews)}.values())
    for step in update.steps:
        _add(task, step)
    return task


def _add(task: Task, step: Step) -> None:
    standing = Standing(task.outcome, task.reason, task.redos)
    task.outcome, task.reason, task.redos = decide(standing, step, task.mode == "shadow")
    if step.kind in ("answer", "reply"):
        task.answer = step.text
    if step.kind == "answer" and step.verdict is None:
        task.unreviewed[step.reason] = task.unreviewed.get(step.reason, 0) + 1
    if step.kind in ("answer", "withheld", "refused") and task.reviews:
        held = task.reviews[-1]
        if (held.held_text, held.pod) == (step.text, step.pod):
            step = structs.replace(step, text="", review=held.id)
    if step.kind == "work":
        if not any(review.verdict == "redo" for review in task.reviews):
            return
        if [each.kind for each in task.steps[-MAX_WORK_STEPS:]] == ["work"] * MAX_WORK_STEPS:
            task.omitted_steps += 1
            return
    task.steps.append(step)
    if len(task.steps) > MAX_STEPS:
        del task.steps[MAX_STEPS // 2]
        task.omitted_steps += 1
        told = {each.review for each in task.steps}
        task.reviews = [review for review in task.reviews if review.id in told]


def seen_by(task: Task, pod: str) -> Task:
    """Without the text that other pods added, when a task has been on several."""
    steps = [step for step in task.steps if step.pod == pod]
    if len(steps) == len(task.steps):
        return task
    answers = [step for step in task.steps if step.kind in ("answer", "reply")]
    return structs.replace(
        task,
        steps=steps,
        reviews=[review for review in task.reviews if review.pod == pod],
        answer=task.answer if answers and answers[-1].pod == pod else "",
    )
