"""One run through the gate's own decisions. The recording cannot react to a REDO, so it plays in shadow."""

import copy
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from msgspec import Raw, Struct

from advisor_gate.gate import budget, memory
from advisor_gate.gate.actions import Actions
from advisor_gate.gate.budget import Ledger
from advisor_gate.gate.caller import Caller
from advisor_gate.gate.conversation import Ending, History, open_calls
from advisor_gate.gate.events import Arrived, NotReviewed, Reviewed, Streamed, Turn
from advisor_gate.gate.machine import Machine, Review
from advisor_gate.gate.memory import Link
from advisor_gate.gate.outline import Outline
from advisor_gate.gate.policy import Policy
from advisor_gate.gate.question import Question
from advisor_gate.gate.reading import Reading
from advisor_gate.replay.run import Run

# From a way to make the question, with a transcript of at most so many characters, to the advisor's answer.
Ask = Callable[[Callable[[int], Question]], Awaitable[Reviewed]]


class Landed(Struct):
    turn: int  # counted from 1
    trigger: str
    review: Reviewed


class Played(Struct):
    id: str
    passed: bool | None
    turns: int
    reviews: list[Landed]


def _readings(run: Run, policy: Policy, whole: Outline) -> Iterator[Reading]:
    """The request before each turn. One history grows, since a copy for each turn takes quadratic time."""
    headers = dict.fromkeys(policy.session_headers[:1], run.id)
    messages: list[Raw] = []
    request = copy.copy(run.request)
    request.history = History(messages, whole.history.read)
    outline, caller = Outline(request.history), Caller(policy, "", "", headers, run.request, whole)
    for start, end in whole.turns:
        outline.gists += whole.gists[len(messages) : start]
        messages += whole.history.messages[len(messages) : start]
        outline.roles = whole.roles[:start]
        yield Reading(policy, request, outline, Actions(policy, request, outline), caller)
        outline.turns.append((start, end))


async def play(run: Run, policy: Policy, ask: Ask) -> Played:
    whole = Outline(run.request.history)
    played = Played(run.id, run.passed, len(whole.turns), [])
    ledgers: dict[str | None, Ledger] = {}
    link: Link | None = None
    for number, reading in enumerate(_readings(run, policy, whole)):
        link = memory.resumed(reading.caller, reading.outline, reading.actions, link, number - 1, run.id)

        key = reading.budget_key(link)
        ledger = budget.renewed(ledgers.get(key, Ledger()), "", reading.shown(link))
        entries = run.request.protocol.all_entries(whole.history.messages[slice(*whole.turns[number])])
        turn = Turn(entries, Ending(called=bool(open_calls(entries))))
        if number >= run.first_turn:
            turn.trigger = reading.triggers(link).fired(entries, turn.ending, ledger.stall_checked)

        machine = Machine(policy, link.task.id, shadow=True)
        machine.handle(Arrived(ledger=ledger))
        if isinstance(machine.handle(Streamed(turn, "")), Review):
            assert turn.trigger
            wanted = budget.reservation(policy, turn.trigger, "", 0)
            ledger, refusal = budget.reserve(ledger, policy, wanted, 0)
            if refusal:
                machine.handle(NotReviewed(refusal))
            else:
                review = await ask(partial(reading.question, link, [], entries))
                ledger = budget.settle(
                    ledger, policy, wanted, review.verdict.word if review.verdict else "failed"
                )
                played.reviews.append(Landed(number + 1, turn.trigger, review))
                machine.handle(review)
        if key:
            ledgers[key] = ledger
        link = memory.advanced(link, policy, machine.rounds, 0)
    return played
