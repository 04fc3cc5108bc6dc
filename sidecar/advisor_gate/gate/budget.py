"""A session's review budget.

A review is reserved before it is sent and settled afterwards. Each function maps one ledger to the
next, and the store swaps them atomically, so racing requests cannot overdraw it. A reservation
lapses by itself, which returns the review of a gate that died.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from advisor_gate.gate.memory import Undelivered
from advisor_gate.gate.policy import Policy

DEFAULT_FAILED_CONSULTS = 3
SETTLING_SECONDS = 5

# spent: no review is left. busy: the rest are reserved. no_calls: max_judge_calls is used up.
Refusal = Literal["spent", "busy", "no_calls"]
Result = Literal["decided", "failed", "abandoned"]


class Reservation(Struct, frozen=True):
    id: str
    lapses: float
    stall: bool


class Ledger(Struct, frozen=True, omit_defaults=True):
    reviews: int = 0
    failures: int = 0
    calls: int = 0
    stall_checked: bool = False
    reserved: tuple[Reservation, ...] = ()
    undelivered: Undelivered | None = None


def reservation(policy: Policy, id: str, now: float, stall: bool) -> Reservation:
    return Reservation(id, now + policy.judge_timeout_ms / 1000 + SETTLING_SECONDS, stall)


def is_open(ledger: Ledger, policy: Policy) -> bool:
    """Whether turns are still held. Reservations don't close the gate: they may yet be refunded."""
    # Clients retry a 502 by themselves, so a cap on failures would open a closed gate in seconds.
    cap = policy.max_failed_consults or (DEFAULT_FAILED_CONSULTS if policy.fail_open else None)
    return ledger.reviews < policy.max_reviews and (cap is None or ledger.failures < cap)


def reserve(ledger: Ledger, policy: Policy, wanted: Reservation, now: float) -> tuple[Ledger, Refusal | None]:
    live = tuple(held for held in ledger.reserved if held.lapses > now)
    if not is_open(ledger, policy) or (wanted.stall and ledger.stall_checked):
        return ledger, "spent"
    if ledger.reviews + len(live) >= policy.max_reviews or (wanted.stall and any(r.stall for r in live)):
        return ledger, "busy"
    if ledger.calls >= policy.max_judge_calls:
        return replace(ledger, failures=ledger.failures + 1), "no_calls"
    return replace(ledger, calls=ledger.calls + 1, reserved=(*live, wanted)), None


def settle(ledger: Ledger, held: Reservation, result: Result, redo: Undelivered | None = None) -> Ledger:
    """Only a verdict spends the review, and only the advisor's own failure counts against it."""
    if result == "abandoned" and held not in ledger.reserved:
        return ledger
    decided = result == "decided"
    return replace(
        ledger,
        reviews=ledger.reviews + decided,
        failures=ledger.failures + (result == "failed"),
        stall_checked=ledger.stall_checked or (decided and held.stall),
        reserved=tuple(other for other in ledger.reserved if other.id != held.id),
        undelivered=redo or ledger.undelivered,
    )


def deliver(ledger: Ledger, redo: Undelivered) -> Ledger:
    return replace(ledger, undelivered=None) if ledger.undelivered == redo else ledger
