"""Recognising a conversation in its next request.

Each turn that the gate serves leaves a link, filed under what the client will send back of that turn.
The link names the task, and the plans to put back. So a conversation is known by its latest turn, and
whatever the client does to older messages, it keeps both.

Two runs can give the same turn. Their links then meet under one key, and keep only what they share.
"""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from advisor_gate.gate import budget, task
from advisor_gate.gate.actions import Actions
from advisor_gate.gate.caller import Caller, key
from advisor_gate.gate.events import Round
from advisor_gate.gate.outline import Mark, Outline, Role
from advisor_gate.gate.policy import Policy
from advisor_gate.gate.task import Task

# Past this many unfinished REDOs, a caller's conversations are taken to be one that is being summarised.
_LONGEST_STREAK, _LONGEST_IN_A_SESSION = 64, 3
_MOST_TWINS = 256
_LOOKS_BACK = re.compile(
    r"summar|compact|recap|so far|continu|previous|earlier|progress|context|notes", re.IGNORECASE
)


class Plan(Struct, frozen=True, array_like=True):
    """Where a stored Redo belongs: before the turn that its re-run gave. A stored format."""

    key: str
    mark: Mark
    back: int  # how many turns that one lies before the link's own


class Link(Struct, frozen=True, omit_defaults=True):
    """A stored format."""

    conversation: str  # random, from its first turn
    task: Task
    caller: str = ""
    turns: int = 0
    redos: int = 0  # in the whole conversation, whether or not their plans still have a place
    plans: tuple[Plan, ...] = ()
    lost: int = 0  # plans given up when two runs met
    shared: bool = False
    tasks: tuple[str, ...] = ()  # of the runs that have met here, for each to take one on its way
    streak: int = 0  # the caller's `unfinished` when this conversation began
    reviewed: bool = False  # the advisor has seen this conversation
    approved: bool = False  # this turn handed in the work, and was approved


class Latest(Struct, frozen=True, omit_defaults=True):
    """A caller's newest task, for when a summary leaves no turn to know it by. A stored format."""

    link: Link
    unfinished: int = 0  # REDOs in a row after which no claim went out


def keys(
    caller: Caller, outline: Outline, turn: int, filing: bool = False, is_first: bool = False
) -> list[str]:
    """An exact key, which follows a fork into another session, and loose ones, which outlast edits.

    `filing` adds the key that the turn will have once a window has slid past the user's last words.
    `is_first` says that the turn is its conversation's first, and not just the first that is left.
    """
    mark = outline.mark(turn)
    if mark is None:
        return []
    before = outline.prefix(outline.turns[turn][0])
    exact = key("link", caller.owner, before, mark.exact, mark.unique or caller.system)
    if mark.unique:
        return [exact, key("link", caller.name, mark.loose)]
    # "Done." ends many conversations, so it counts only together with what led to it.
    previous = earlier.exact if turn and (earlier := outline.mark(turn - 1)) else None
    found = [exact, key("link", caller.name, mark.loose, previous, outline.opener() if previous else before)]
    if not is_first and (caller.session or previous):  # for a window that has slid past the opening
        asked = outline.roles.rfind(Role.USER, 0, outline.turns[turn][0])
        words = outline.gists[asked] if asked >= 0 and not _looks_back(outline, asked) else 0
        lead = None if caller.session else previous
        found += [
            key("link", caller.name, mark.exact, lead, each) for each in {words, 0 if filing else words}
        ]
    return found


def _looks_back(outline: Outline, at: int) -> bool:
    """Whether an opening message may stand for earlier ones."""
    return at < outline.opening and outline.opening_has(
        lambda: any(_LOOKS_BACK.search(entry.text, 0, 500) for entry in outline.history[at]), "looks back", at
    )


def choose(caller: Caller, found: Sequence[Link | None]) -> Link | None:
    """Among the links under a turn's keys: one that no other run has met, and then the caller's own."""
    ranked = (link for link in found if link)
    return min(ranked, key=lambda link: (link.shared, not caller.name.startswith(link.caller)), default=None)


def latest_key(caller: Caller) -> str:
    return key("latest", caller.name)


def resumed(
    caller: Caller, outline: Outline, actions: Actions, found: Link | Latest | None, linked: int, new_id: str
) -> Link:
    """Where the conversation stands before its next turn. A `found` link is that of turn `linked`."""
    start = task.start(outline, actions, outline.turns[linked][1] if isinstance(found, Link) else 0)
    if isinstance(found, Link):
        # Runs that have met must never again pass for one conversation.
        link = replace(found, conversation=new_id, shared=False, tasks=()) if found.shared else found
        if start is None:
            return link
    elif found and _goes_on(caller, found, start, outline):
        lost = len(found.link.plans)
        return replace(found.link, plans=(), lost=lost, streak=found.unfinished, approved=False)
    else:
        link = Link(new_id, Task(""), streak=found.unfinished if found else 0)
    at = start.at if start else -1
    worked = sum(begins > at for begins, _ in outline.turns)
    # A retry has the same id, and so the same budget. With no session or link, nothing shows a retry.
    # What the session did last tells a prompt that is run again from one that is retried.
    last = link.conversation if isinstance(found, Link) else ""
    if isinstance(found, Latest) and not worked:
        last = found.link.conversation
    whose = (caller.name, last) if caller.session else link.conversation
    id = key("task", whose, link.turns, caller.system, outline.prefix(at + 1))[:16]
    turns = worked + bool(start and start.summarised)
    return replace(link, task=Task(id, turns), approved=False)


def _goes_on(caller: Caller, latest: Latest, start: task.Start | None, outline: Outline) -> bool:
    """Whether a conversation that has no link is the caller's latest, with its history replaced."""
    rewritten = start.summarised if start else bool(outline.turns)
    if caller.session is None:
        return latest.unfinished >= (1 if rewritten else _LONGEST_STREAK)
    # A session is most often one conversation, so less of a sign will do.
    looks_back = start and latest.unfinished and _looks_back(outline, start.at)
    return rewritten or latest.unfinished >= (1 if looks_back or outline.turns else _LONGEST_IN_A_SESSION)


def advanced(link: Link, policy: Policy, rounds: Sequence[Round], retried: int) -> Link:
    """The link after a request. `retried` counts the REDOs that it took over from an earlier try."""
    verdicts = [
        (r.turn.trigger or "", r.review.verdict.word) for r in rounds if r.review and r.review.verdict
    ]
    sent_back = [trigger for trigger, word in verdicts if word == "redo"]
    steps = sum(budget.is_step(policy, trigger) for trigger in sent_back)
    redos, old = len(sent_back) - steps + retried, link.task
    checked = old.checked or any(each.turn.trigger == "stall" for each in rounds)
    last = rounds[-1]
    approved = last.turn.is_claim and last.turn.ending.called and verdicts[-1:] == [("auto", "approve")]
    return replace(
        link,
        task=replace(
            old, turns=old.turns + 1, redos=old.redos + redos, steps=old.steps + steps, checked=checked
        ),
        turns=link.turns + 1,
        redos=link.redos + redos,
        lost=0,
        reviewed=link.reviewed or any(each.turn.trigger for each in rounds),
        approved=approved,
    )


def latest_after(caller: Caller, before: Link, after: Link, claimed: bool) -> Latest | None:
    """None if the stored one will do."""
    if after.redos > before.redos and not claimed:
        return Latest(after, before.streak + 1)
    is_new = caller.session and (not before.task.turns or not before.turns)
    return Latest(replace(after, streak=0)) if is_new or (claimed and after.redos) else None


def merged(old: Link | None, new: Link) -> Link:
    if old is None:
        return new
    if (
        not old.shared
        and (old.conversation, old.caller) == (new.conversation, new.caller)
        and old.turns < new.turns
    ):
        return new  # one conversation, repeating itself
    plans = tuple(plan for plan in new.plans if plan in old.plans)
    return replace(
        new,
        task=replace(new.task, redos=min(old.task.redos, new.task.redos), twinned=True),
        redos=min(old.redos, new.redos),
        plans=plans,
        lost=max(len(old.plans), len(new.plans)) - len(plans),
        shared=True,
        tasks=(*(old.tasks if old.shared else [old.task.id]), new.task.id)[-_MOST_TWINS:],
        approved=old.approved and new.approved,
    )


def parted(link: Link) -> tuple[Link, Link]:
    """What stays under the key when one of the runs that met there goes on, and what that run takes."""
    *others, own = link.tasks or [link.task.id]
    return replace(link, tasks=tuple(others)), replace(link, task=replace(link.task, id=own))


def places(outline: Outline, linked: int, plans: Sequence[Plan]) -> list[int | None]:
    """The turn that each plan goes before. `linked` is the turn whose link they are from."""

    def place(plan: Plan) -> int | None:
        expected = linked - plan.back
        # If the client has dropped turns since then, ours can only have come nearer.
        nearer = range(max(expected, 0), linked + 1) if expected >= 0 or plan.mark.unique else ()
        there = outline.mark(expected) if expected >= 0 else None
        respelt = expected if there and there.loose == plan.mark.loose else None
        return next((turn for turn in nearer if outline.mark(turn) == plan.mark), respelt)

    return list(map(place, plans))
