"""What can happen to one gated request. The turn machine decides on these, and listeners record them."""

import secrets
from typing import Literal

from msgspec import Struct, field

from advisor_gate.gate.budget import Ledger
from advisor_gate.gate.conversation import Ending, Entry, Side, Usage
from advisor_gate.gate.verdict import Verdict

# Why a turn is due a review. The last two are steps in the work, and the others claim that it is done.
Trigger = Literal["auto", "no_tool_call", "pattern", "tool_call", "stall", "review_tool"]
STEPS = ("stall", "review_tool")
# The earliest moment at which a turn is known to be due no review.
Release = Literal["at_start", "at_first_call", "at_end"]
Failure = Literal["timeout", "oversized", "upstream_error", "invalid_reply", "budget_exhausted"]
Outcome = Literal["decided", Failure]
# Why a claim has no verdict.
Reason = Literal[
    Failure,
    "max_reviews",  # the budget has no review left
    "max_failed_consults",
    "busy",  # racing requests have reserved the reviews that are left
    "rerun_live",  # review_rerun is off
    "store_failed",
    "unreadable",  # the request or the turn is in a shape that the gate cannot read
    "hidden_history",  # the provider keeps the conversation, or the turn is fetched later
    "overloaded",
    "client_left",
    "shutdown",
]
# refused: the executor objects to the request itself. passing: another try may work. final: neither.
FailureKind = Literal["refused", "passing", "final"]
# The x-gateway-route-source header.
Source = Literal[
    "advisor_pass",
    "advisor_approve",
    "advisor_redo",
    "advisor_fail_open",
    "advisor_exhausted",
    "advisor_skipped",
    "advisor_shadow",
    "gated_error",
]


class Obstacle(Struct, frozen=True):
    """Why no turn of a request can be reviewed."""

    reason: Reason
    problem: str
    resend: dict[str, object] | None = None  # the error fields that make the client remove it by itself


class Turn(Struct):
    """One whole reply of the executor."""

    entries: list[Entry]
    ending: Ending
    trigger: Trigger | None = None
    unreadable: bool = False

    @property
    def is_claim(self) -> bool:
        return self.trigger is not None and self.trigger not in STEPS


class Arrived(Struct, kw_only=True):
    ledger: Ledger | None  # None if the store failed
    side: Side | None = None
    obstacle: Obstacle | None = None
    plans: int = 0  # of earlier requests, to be put back
    lost_plans: int = 0  # whose place in the conversation is gone
    retry: bool = False  # this very request was sent back before, and its re-run never arrived
    release: Release = "at_end"


class Held(Struct):
    turn: Turn
    target: str  # the route that answered


class Streamed(Struct):
    """The turn has reached the client, but for its last event."""

    turn: Turn
    target: str


class ExecutorFailed(Struct):
    kind: FailureKind
    problem: str
    target: str
    usage: Usage = Usage()
    began: bool = False  # the client has part of the turn
    retry_after: float = 0


class Reviewed(Struct, kw_only=True):
    """The advisor's verdict on the newest turn, or its failure."""

    id: str = field(default_factory=lambda: secrets.token_hex(6))
    outcome: Outcome
    advisor: str  # the route that answered, or was asked last
    verdict: Verdict | None = None
    problem: str = ""  # in our own words, so fit for a log or a client
    answered: bool = False  # a well-formed reply came, with or without a verdict
    status: int | None = None  # the advisor's last HTTP status
    detail: str = ""  # in the advisor's words, so fit only for the trail
    usage: Usage = Usage()  # of all its attempts
    # The route and the usage of each attempt, since they can differ in price.
    calls: tuple[tuple[str, Usage], ...] = ()
    seconds: float = 0
    retry_after: float = 0
    setbacks: tuple[tuple[str, str], ...] = ()  # the route and the problem of each attempt before the last
    ledger: Ledger | None = None  # once this review is settled


class NotReviewed(Struct):
    reason: Reason


class PlansDropped(Struct):
    """The executor refused the conversation with these plans, and took it without them."""

    plans: int


class Round(Struct):
    """One turn of the executor, and what became of it."""

    turn: Turn
    target: str
    review: Reviewed | None = None
    served: bool = False


class Ended(Struct, kw_only=True):
    """The last event of every request, also of one that failed or whose client left."""

    rounds: list[Round]
    source: Source | None  # None if the client left before any decision
    target: str = ""  # the route that was called last
    unreviewed: Reason | None = None  # why the last round, which was or may have been a claim, has no verdict
    refused: bool = False  # under require_approval
    error: str = ""  # what the client got in place of a turn, or why a REDO was given up


Event = Arrived | Held | Streamed | ExecutorFailed | Reviewed | NotReviewed | PlansDropped | Ended
